"""Rows that have only the form of data, for questions that are asked before there are any."""

from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.errors import ModelError
from bayes_est.model import intake
from bayes_est.model.family import Family


def placeholder_rows(estimator: Family, n: int, columns: dict[str, Any]) -> Any:
    """Valid rows, whose values are to play no part. A multinomial's `trials` leave `columns`."""
    if estimator.takes_predictors:
        raise ModelError(f"{estimator.family} needs its predictors: pass data=X, y=y.")
    example = np.asarray(estimator.examples[0].data)
    if estimator.label_dim:
        example = _of_the_priors_width(estimator, example, columns.pop("trials", 20))
    elif "trials" in estimator.extras:  # no count may exceed them
        example = np.zeros(1)
    elif estimator.kind == "continuous" and estimator.check_rows({"y": example}):
        # Known parameters may rule the example out, as a Pareto's m does.
        guess = estimator.complete(estimator.guess(intake.digest(estimator, example[:0]).shaped))
        example = np.atleast_1d(estimator.likelihood(guess | estimator.known).ppf(0.75))
    return example[np.arange(n) % len(example)]


def _of_the_priors_width(estimator: Family, example: Array, trials: int) -> Array:
    if declared := estimator.arguments.get("categories"):
        return np.array(declared, dtype=object)
    arrays = [*estimator.stated_values.values()]
    arrays += [value for prior in estimator.all_priors for value in prior.arguments.values()]
    widths = [array.shape[-1] for array in arrays if isinstance(array, np.ndarray) and array.ndim]
    if not widths:
        raise ModelError(
            f"The priors do not say how many {estimator.label_dim} values there are: pass data=."
        )
    return np.arange(widths[0]) if example.ndim == 1 else np.eye(widths[0]) * trials
