"""The maximum of a wide covariance. A search would take the whole matrix of second derivatives,
again and again, so the closed form gives it and PyMC's density confirms it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from bayes_est.base.arrays import Values
from bayes_est.conjugate.law import Law
from bayes_est.results.estimate import Estimate
from bayes_est.results.outcomes import Outcomes

if TYPE_CHECKING:
    from bayes_est.inference.target import Target

MOST_SEARCHED = 300  # unknowns that depend on each other
_DIRECTIONS, _STEP, _TOLERANCE = 3, 1e-3, 1e-4  # the last two in standard errors


def closed_maximum(
    method: str,
    law: Law | None,
    target: Target,
    complete: Callable[[Values], Values],
    outcomes: Outcomes,
) -> Estimate | None:
    """None where a search is quick, or where this way cannot vouch for the answer."""
    size = target.density.size
    if size <= MOST_SEARCHED or law is None or target.left_out or not np.all(law.proper):
        return None
    if (errors := law.mode_errors()) is None:
        return None
    mode, drawn = law.mode(), law.draw(np.random.default_rng(0), (_DIRECTIONS,))
    # A draw lies about √size standard errors from the mode.
    steps = np.multiply.outer([0, 1, -1], np.full(_DIRECTIONS, _STEP / size**0.5))
    points = {k: v + np.einsum("sd,d...->sd...", steps, drawn[k] - v) for k, v in mode.items()}
    prior, likelihood = target.terms(points, steps.shape)
    top, ahead, behind = likelihood + (prior if method == "MAP" else 0)
    with np.errstate(invalid="ignore"):
        distance = abs(ahead - behind) / 2 / np.sqrt(2 * top - ahead - behind)
    if not np.all(distance < _TOLERANCE):
        return None
    values, shapes = complete(mode), target.shapes
    return Estimate(
        method,
        {name: values[name] for name in shapes},
        se={name: errors[name] for name in shapes},
        boundary={name: np.zeros(shape, dtype=bool) for name, shape in shapes.items()},
        log_density=float(top[0].sum()),
        variables=target.variables,
        _layout=target.layout,
        _outcomes=outcomes,
        searched=False,
    )
