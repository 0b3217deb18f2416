"""Numbers that came with labels, which are kept until the data say in which order they belong."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_est.arrays import Array

type Axes = tuple[tuple[Any, ...], ...]
"""The labels along each axis; none where it goes by position."""

TAG = "labelled"


class Labelled(np.ndarray[Any, Any]):
    """An array with `axes`. Arrays computed from it have none."""

    axes: Axes = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return with_axes, (np.asarray(self), self.axes)

    def __deepcopy__(self, memo: Any) -> Any:
        return with_axes(np.array(self), self.axes)


def with_axes(array: Array, axes: Axes) -> Array:
    if not any(axes):
        return array
    labelled = array.view(Labelled)
    labelled.axes = axes
    return labelled


def axes_of(value: Any) -> Axes:
    """Of a pandas, xarray or Polars object. A default RangeIndex holds positions, not labels."""
    if isinstance(value, Labelled):
        return value.axes
    if hasattr(value, "iloc"):
        return tuple(map(_labels, value.axes))
    if hasattr(value, "dims") and hasattr(value, "indexes"):
        return tuple(_labels(value.indexes[d]) if d in value.indexes else () for d in value.dims)
    return ((), tuple(value.columns)) if hasattr(value, "columns") else ()


def _labels(index: Any) -> tuple[Any, ...]:
    default = getattr(index, "start", None) == 0 and getattr(index, "step", None) == 1
    return () if default else tuple(index.tolist())


def split_labels(value: Any) -> tuple[Any, Axes]:
    """The numbers and the labels of a container, or of the text form [TAG, axes, numbers]."""
    if not isinstance(value, list | tuple) or not value:
        return value, axes_of(value)
    if isinstance(value[0], str) and value[0] == TAG:
        _, axes, numbers = value
        return numbers, tuple(map(tuple, axes))
    return value, ()


def hides_labels(value: Any) -> bool:
    """Whether this is a list with labelled rows, whose labels NumPy would drop."""
    return isinstance(value, list | tuple) and any(
        not isinstance(row, float | int) and (any(axes_of(row)) or hides_labels(row))
        for row in value
    )


def order_of(given: Sequence[Any], wanted: Sequence[Any]) -> list[int] | None:
    """Where each wanted label is among those given; None unless both have the same labels."""
    where = {label: position for position, label in enumerate(given)}
    if len(given) != len(wanted) or set(where) != set(wanted):
        return None
    return [where[label] for label in wanted]
