"""What every sufficient statistic can do."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from bayes_est.base.arrays import Array, Values, subscript


@dataclass(frozen=True, eq=False)
class Statistic:
    """Named arrays whose leading axis, if any, runs over groups. Merging adds them by default."""

    count: Array
    """Total weight of the rows."""
    log_base: Array
    """The part of the log likelihood that no parameter touches."""

    empty_values: ClassVar[dict[str, float]] = {}
    """Fields that are not 0 when there are no rows."""
    labelled_axes: ClassVar[dict[str, int]] = {}
    """For each field, how many trailing axes run over categories or features."""

    def arrays(self) -> Values:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _map(self, change: Callable[[str, Array], Array]) -> Self:
        return type(self)(**{name: change(name, array) for name, array in self.arrays().items()})

    def merge(self, other: Self) -> Self:
        return self._map(lambda name, array: array + getattr(other, name))

    def matches(self, other: Self) -> bool:
        """Whether both could come from the same rows, allowing for rounding."""
        theirs = other.arrays()
        return all(
            mine.shape == theirs[name].shape and np.allclose(mine, theirs[name], 1e-9, _slack(name))
            for name, mine in self.arrays().items()
        )

    def take(self, index: Any) -> Self:
        return self._map(lambda _, array: array[index])

    def spread(self, positions: Array, size: int) -> Self:
        """Move the groups to `positions` among `size` groups; the others are empty."""

        def placed(name: str, array: Array) -> Array:
            result = np.full((size, *array.shape[1:]), self.empty_values.get(name, 0.0))
            result[positions] = array
            return result

        return self._map(placed)

    def relabel(self, positions: Array, size: int) -> Self:
        """Move the categories or features to `positions` among `size`."""

        def placed(name: str, array: Array) -> Array:
            axes = self.labelled_axes.get(name, 0)
            if not axes:
                return array
            result: Array = np.zeros(array.shape[:-axes] + (size,) * axes)
            result[subscript(..., *np.ix_(*[positions] * axes))] = array
            return result

        return self._map(placed)

    def pooled(self) -> Self:
        """All groups merged into one."""
        merged = self
        while (size := len(merged.count)) != 1:
            even = merged.spread(np.arange(size), max(2, size + size % 2))
            merged = even.take(slice(0, None, 2)).merge(even.take(slice(1, None, 2)))
        return merged


def _slack(field: str) -> float:
    """Only `log_base` sums terms of both signs, so only it may differ absolutely."""
    return 1e-6 if field == "log_base" else 0.0
