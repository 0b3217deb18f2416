"""Moments of each class's rows, taken in pieces that stay in the processor's cache."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_est.base.arrays import LOG_2PI, Array
from bayes_est.classify.core import compiled
from bayes_est.classify.core.targets import Targets
from bayes_est.classify.table.features import require_finite
from bayes_est.classify.table.tails import TailMoments
from bayes_est.errors import DataError
from bayes_est.families.mvnormal import MvNormal
from bayes_est.statistics.base import Statistic
from bayes_est.statistics.digest import Labels
from bayes_est.statistics.moments import Moments, VectorMoments
from bayes_est.statistics.rows import Rows

_CELLS_IN_CACHE = 1 << 15
_FEWEST_ROWS = 1024


def mapped[S: Statistic](statistic: S, change: Callable[[Array], Array]) -> S:
    return replace(statistic, **{name: change(a) for name, a in statistic.arrays().items()})


def _joined[S: Statistic](parts: list[S]) -> S:
    names = parts[0].arrays()
    return replace(parts[0], **{k: np.concatenate([getattr(p, k) for p in parts]) for k in names})


def _is_finite(s: Moments) -> bool:
    return bool(np.isfinite(s.scatter).all() and np.isfinite(s.offset).all())


def _by_class[S: Moments](values: Array, targets: Targets, summarise: Callable[[Rows], S]) -> S:
    size, width = len(targets.classes), values.shape[1]
    small = targets.codes.astype(np.int16) if size < 2**15 else targets.codes  # sorts by radix
    order = np.argsort(small, kind="stable")
    edges = np.searchsorted(small[order], np.arange(size + 1))
    step = max(_FEWEST_ROWS, _CELLS_IN_CACHE // max(width, 2))

    def of(rows: Array) -> S:
        weights = None if targets.weights is None else targets.weights[rows]
        taken = values.take(rows, axis=0) if values.flags.c_contiguous else values[rows]
        return summarise(Rows({"y": taken}, weights, width=width))

    classes = [of(order[:0]).take(slice(0))]
    for members in np.split(order, edges)[1:-1]:
        total = of(members[:step])
        # A few pieces at a time: merging them together is quick, and memory stays small.
        for first in range(step, len(members), 16 * step):
            starts = range(first, min(first + 16 * step, len(members)), step)
            total = _joined([total, *(of(members[i : i + step]) for i in starts)]).pooled()
        classes.append(total)
    return _joined(classes)


def _checked[S: Moments](moments: S, values: Array, names: Labels) -> S:
    if not (_is_finite(moments) and _is_finite(moments.pooled())):
        require_finite(values, names)
        raise DataError("The values are too large: their sums overflow. Change their units.")
    return moments


def _of_columns(rows: Rows) -> TailMoments:
    present = ~np.isnan(rows.y)
    if present.all() and len(rows):
        whole = TailMoments.of(rows.y, rows)
        return mapped(whole, lambda array: np.broadcast_to(array, (1, rows.width)))
    row, column = np.nonzero(present)
    weights = None if rows.weights is None else rows.weights[row]
    cells = Rows({"y": rows.y[present]}, weights, column, rows.width)
    return mapped(TailMoments.of(cells.y, cells), lambda array: array[None])


def _pieces(kernel: str, values: Array, targets: Targets, step: int) -> list[Array]:
    """A kernel's statistics of each piece of `step` rows."""
    weights = np.empty(0) if targets.weights is None else targets.weights
    run, size = getattr(compiled.kernels(), kernel), len(targets.classes)

    def of(first: int, last: int) -> Any:
        return run(values[first:last], targets.codes[first:last], weights[first:last], size, step)

    return [*map(np.concatenate, zip(*compiled.by_stretches(of, len(values)), strict=True))]


def _pays(values: Array, targets: Targets) -> bool:
    return compiled.pays(values.size * 4) and 0 < len(targets.classes) <= compiled.MOST_CLASSES


def _compiled_moments(values: Array, targets: Targets) -> TailMoments | None:
    """None where the units put fourth powers out of a float's range."""
    step = max(4096, 64 * len(targets.classes))
    count, *centre, scatter, cubes, fourths = _pieces("moments", values, targets, step)
    unit = np.where(scatter > 0, scatter, 1.0)
    if ((unit < 1e-100) | (unit > 1e100)).any():
        return None
    tails = cubes / (unit * np.sqrt(unit)), fourths / (unit * unit)
    return (
        TailMoments(count, np.zeros_like(count), centre[0], centre[1], scatter, *tails)
        .pooled()
        .take(0)
    )


def column_moments(values: Array, targets: Targets, names: Labels) -> TailMoments:
    """Of every observed cell, with fields of the shape (classes, columns)."""
    with np.errstate(over="ignore", invalid="ignore"):
        moments = _compiled_moments(values, targets) if _pays(values, targets) else None
        return _checked(moments or _by_class(values, targets, _of_columns), values, names)


def _compiled_scatters(values: Array, targets: Targets) -> VectorMoments | None:
    """None where a row is incomplete, or a sum overflows."""
    step = max(4096, 256 * len(targets.classes))
    count, *rest = _pieces("scatters", values, targets, step)
    found = VectorMoments(count, -LOG_2PI / 2 * values.shape[1] * count, *rest)
    return found.pooled().take(0) if _is_finite(found) else None


def vector_moments(values: Array, targets: Targets, names: Labels) -> tuple[VectorMoments, int]:
    """Of each class's complete rows, and how many rows were incomplete."""
    incomplete, summarise = 0, MvNormal().statistics

    def of_complete(rows: Rows) -> VectorMoments:
        nonlocal incomplete
        if _is_finite(moments := summarise(rows)):
            return moments
        complete = ~np.isnan(rows.y).any(axis=1)
        if np.isinf(rows.y).any():
            require_finite(values, names)
        incomplete += len(rows) - int(complete.sum())
        return summarise(rows[complete])

    with np.errstate(over="ignore", invalid="ignore"):
        pays = _pays(values, targets) and 0 < values.shape[1] <= compiled.MOST_JOINT_COLUMNS
        moments = _compiled_scatters(values, targets) if pays else None
        moments = moments or _by_class(values, targets, of_complete)
        return _checked(moments, values, names), incomplete
