"""MLE, MAP, exact and sampled posteriors from one PyMC model, with a verdict on whether they agree.

The public names are listed in __init__.pyi. Each is imported when first used.
"""

import lazy_loader

from bayes_est.base.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
