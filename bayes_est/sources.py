"""Where a fit's data comes from."""

from typing import Any

from bayes_est.estimator_fit import EstimatorFit
from bayes_est.families.base import Estimator


def fit_source(estimator: Estimator, data: Any, **columns: Any) -> EstimatorFit:
    return EstimatorFit.of(estimator, data, **columns)
