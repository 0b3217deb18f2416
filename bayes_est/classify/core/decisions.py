"""From joint log densities to probabilities, and from probabilities and losses to a choice."""

from collections.abc import Mapping
from math import isnan
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.classify.core.compiled import by_stretches
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.priors.prior import as_constant, format_value
from bayes_est.statistics.digest import Labels

type Rule = Literal["bayes", "map", "mle", "gibbs"]
RULES: tuple[Rule, ...] = get_args(Rule.__value__)

_CELLS_IN_CACHE = 1 << 15


def require_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ModelError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def require_possible(highest: Array, first_row: int = 0) -> None:
    """`highest` is each row's largest joint log density."""
    if not np.isfinite(highest).all():
        row = first_row + int(np.argmin(np.isfinite(highest)))
        error = DataError(
            f"Row {row} (counting from 0) is impossible under every class: each gives one of its "
            "values a probability of zero. rule='bayes' gives unseen values some probability."
        )
        error.row, error.problem = row, "the values are impossible under every class."
        raise error


def normalised(joint: Array, log: bool = False) -> Array:
    """Probabilities, or their logs, from joint log densities of shape (rows, classes)."""
    result = np.empty(joint.shape)
    step = max(1, _CELLS_IN_CACHE // joint.shape[1])

    def fill(first: int, last: int) -> None:
        for rows in (slice(i, min(i + step, last)) for i in range(first, last, step)):
            # With classes first, each reduction runs along whole rows of memory.
            chunk = np.array(joint[rows].T, order="C")
            highest = chunk.max(axis=0)
            require_possible(highest, rows.start)
            chunk -= highest
            if log:
                chunk -= np.log(np.exp(chunk).sum(axis=0))
            else:
                np.exp(chunk, out=chunk)
                chunk /= chunk.sum(axis=0)
            result[rows] = chunk.T

    by_stretches(fill, len(joint))
    return result


def sample_codes(probabilities: Array, rng: np.random.Generator, lead: tuple[int, ...]) -> Array:
    """Positions of classes drawn from each row's probabilities, of shape lead + (rows,)."""
    chance = rng.random((*lead, len(probabilities)))
    codes = np.zeros(chance.shape, dtype=np.intp)
    for edge in np.cumsum(probabilities, axis=1).T[:-1]:
        codes += edge <= chance
    return codes


def _as_mapping(given: Any) -> Any:
    if hasattr(given, "iloc"):
        return given.to_dict("index") if given.ndim == 2 else given.to_dict()
    return given


def _by_class(given: Any, classes: Labels, what: str) -> Any:
    """A mapping's values in the order of the classes; anything else as it is."""
    if not isinstance(given := _as_mapping(given), Mapping):
        return given
    if strangers := [label for label in given if label not in classes]:
        raise ModelError(
            f"{what} names {listing(map(repr, strangers))}, but the classes are "
            f"{listing(map(repr, classes))}. A class without rows is declared with classes=."
        )
    if lacking := [label for label in classes if label not in given]:
        raise ModelError(f"{what} has no entry for the class {listing(map(repr, lacking))}.")
    return [given[label] for label in classes]


def _loss_rows(loss: Any, classes: Labels) -> Any:
    """In a row given by name, the right choice costs nothing unless it says otherwise."""
    rows = _by_class(loss, classes, "loss")
    if not isinstance(rows, list | tuple) or len(rows) != len(classes):
        return rows
    return [
        _by_class({label: 0.0, **row}, classes, f"loss[{label!r}]")
        if isinstance(row, Mapping)
        else row
        for label, row in zip(classes, map(_as_mapping, rows), strict=True)
    ]


def stated_shares(class_prior: Any, classes: Labels) -> Array | None:
    if class_prior is None:
        return None
    if isinstance(class_prior, str):
        require_choice("A class_prior given as text", class_prior, ("uniform",))
        return np.full(len(classes), 1 / len(classes))
    shares = as_constant(_by_class(class_prior, classes, "class_prior"), "class_prior")
    if shares.shape != (len(classes),) or (shares < 0).any() or abs(shares.sum() - 1) > 1e-6:
        raise ModelError(
            f"class_prior must be {len(classes)} shares that sum to 1, one for each of "
            f"{listing(map(repr, classes))}; it is {format_value(shares)[:200]}."
        )
    return shares / shares.sum()


def loss_matrix(loss: Any, classes: Labels) -> Array:
    """loss[true][chosen]. Without one, every error costs 1."""
    if loss is None:
        return 1 - np.eye(len(classes))
    matrix = as_constant(_loss_rows(loss, classes), "loss")
    if matrix.shape != (len(classes),) * 2:
        raise ModelError(
            f"loss must have a row (true class) and a column (chosen class) for each of "
            f"{listing(map(repr, classes))}, but its shape is {matrix.shape}."
        )
    return matrix


def cost_of_rejecting(reject_cost: Any) -> float:
    if reject_cost is None:
        return np.inf
    if isinstance(reject_cost, bool) or not isinstance(reject_cost, Real) or isnan(reject_cost):
        raise ModelError(f"reject_cost must be a number, not {reject_cost!r}.")
    return float(reject_cost)
