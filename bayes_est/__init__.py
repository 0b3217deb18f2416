"""MLE, MAP, exact and sampled posteriors from one PyMC model, with a verdict on whether they agree.

Each public name is imported when first used, so importing the package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayes_est.checks.calibration import calibrate as calibrate
    from bayes_est.checks.comparison import compare as compare
    from bayes_est.checks.crosscheck import CrossCheck as CrossCheck
    from bayes_est.checks.study.run import study as study
    from bayes_est.classify.table.gaussian import GaussianClassifier as GaussianClassifier
    from bayes_est.classify.core.hypotheses import Hypotheses as Hypotheses
    from bayes_est.classify.table.naive import NaiveBayes as NaiveBayes
    from bayes_est.classify.text.classifier import TextClassifier as TextClassifier
    from bayes_est.classify.table.whitener import Whitener as Whitener
    from bayes_est.catalogue.loading import load as load
    from bayes_est.tables.options import ReadOptions as ReadOptions
    from bayes_est.tables.tables import read_frame as read_frame
    from bayes_est.reporting.comparison import write_comparison
    from bayes_est.inference.from_graph import from_pymc as from_pymc

    report = write_comparison
    from bayes_est.engine.distributions import InverseWishart as InverseWishart
    from bayes_est.errors import *  # noqa: F403
    from bayes_est.families import *  # noqa: F403
    from bayes_est.model.text import parse as parse
    from bayes_est.inference.problem import Fit as Fit
    from bayes_est.priors.prior import Prior as Prior
    from bayes_est.results.estimate import Estimate as Estimate
    from bayes_est.results.posterior import Posterior as Posterior


_HOMES = {
    "CrossCheck": "checks.crosscheck",
    "Evaluation": "classify.evaluation",
    "NotFitted": "classify.training",
    "UnknownCategoryWarning": "classify.evaluation",
    "Estimate": "results.estimate",
    "Estimator": "families",
    "Fit": "fit",
    "InverseWishart": "engine.distributions",
    "Posterior": "results.posterior",
    "Prior": "priors",
    "parse": "families.text",
    "GaussianClassifier": "classify.gaussian",
    "Hypotheses": "classify.hypotheses",
    "NaiveBayes": "classify.naive",
    "TextClassifier": "classify.text",
    "Whitener": "classify.whitener",
    "calibrate": "checks.calibration",
    "compare": "checks.comparison",
    "from_pymc": "user_model",
    "load": "io.loading",
    "read_frame": "io.tables",
    "ReadOptions": "io.options",
    "study": "checks.study",
}


def _module(name: str) -> Any:
    return importlib.import_module(f"{__name__}.{name}")


def _errors() -> dict[str, Any]:
    return {k: v for k, v in vars(_module("errors")).items() if _is_exception(v)}


def _is_exception(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Exception)


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if name == "report":
        return _module("report")
    if name in _HOMES:
        return getattr(_module(_HOMES[name]), name)
    if name[:1].isupper() and (
        found := _errors().get(name) or _module("families").REGISTRY.get(name)
    ):
        return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, "report", *_errors(), *_module("families").REGISTRY])
