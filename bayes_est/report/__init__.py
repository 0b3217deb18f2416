"""Self-contained HTML reports.

The package is also the function `be.report(fits, path)`, because importing it binds that name.
"""

import sys
from types import ModuleType
from typing import Any


class _Report(ModuleType):
    def __call__(self, fits: Any, path: Any, seed: Any = None) -> Any:
        """Write one page that shows several fits of one data set, given by name, side by side."""
        from bayes_est.report.comparison import write_comparison

        return write_comparison(fits, path, seed)


sys.modules[__name__].__class__ = _Report
