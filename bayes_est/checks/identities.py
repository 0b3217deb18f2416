"""Tests of draws that need no reference, only the density. They can refute, and never confirm.

Under the posterior, a Metropolis move is accepted as often as its reverse. For a small move that
is a score identity: the slope of the log density has mean zero. Unlike a slope, the chance of
acceptance is bounded, and the identity holds at walls and jumps.
"""

import numpy as np

from bayes_est.base.arrays import Array, Values
from bayes_est.checks.draws import Comparison, Comparisons, mean_of
from bayes_est.engine.frame import scales
from bayes_est.inference.target import Target

_SECONDS, _FEWEST, _MOST = 2.0, 8, 200
_DRAWS = 1500  # of each chain
_STRETCH = 1.5


def identities(target: Target, draws: Values) -> Comparisons:
    density, program = target.live, target.live.program
    step = 1 + next(iter(draws.values())).shape[1] // (_DRAWS + 1)
    x = target.locate({name: value[:, ::step] for name, value in draws.items()}, lead=2)
    if not np.isfinite(x).all():  # a draw that has been rounded to the end of its range
        return Comparisons([], 0)
    # Draws do not say where they were along a simplex's spare coordinate.
    labels = {
        column: f"{name}{list(index) or ''}"
        for name, columns in program.coordinates.unpack(np.arange(density.size)).items()
        for index, column in np.ndenumerate(columns)
        if name not in program.simplexes
    }
    most = np.clip(_SECONDS / (4 * x[..., 0].size * density.seconds), _FEWEST, _MOST)
    rows: list[Comparison] = []
    with np.errstate(all="ignore"):
        centre, here = np.median(x, axis=(0, 1)), density.heights(x)
        widths = scales(density.objective(jacobian=True), centre, program.bounded)
        widths = np.minimum(widths, x.std(axis=(0, 1)))

        def accepted(column: int, moved: Array, log_jacobian: float = 0.0) -> Array:
            there = x.copy()
            there[..., column] = moved
            return np.exp(np.fmin(density.heights(there) + log_jacobian - here, 0))

        for column in _spread_over(program.coordinates.slices, labels, int(most)):
            own, middle, width = x[..., column], centre[:, column], widths[:, column]
            wider, narrower = (
                accepted(column, middle + (own - middle) * factor, np.log(factor))
                for factor in (_STRETCH, 1 / _STRETCH)
            )
            shifts = accepted(column, own + width) - accepted(column, own - width)
            for move, series in (("shift", shifts), ("stretch", wider - narrower)):
                for copy in range(min(density.copies, _FEWEST)):
                    one, label = series[..., copy], f"{move} of {labels[column]}"
                    rows.append(mean_of("identity", label, one, 0.0, max(one.std(), 1e-3)))
    return Comparisons(rows, len(rows))


def _spread_over(slices: dict[str, slice], among: dict[int, str], most: int) -> list[int]:
    """Some coordinates, taken from each variable in turn."""
    ranks = {
        c: c - where.start for where in slices.values() for c in range(where.start, where.stop)
    }
    return sorted(sorted(among, key=ranks.__getitem__)[:most])
