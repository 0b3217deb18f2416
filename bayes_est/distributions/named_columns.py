"""A distribution of vectors that reads data frames by the names of their columns."""

from typing import Any

import numpy as np

from bayes_est.base.arrays import Frozen
from bayes_est.base.labelled import axes_of, hides_labels, order_of
from bayes_est.errors import DataError, listing

_TAKE_ROWS = frozenset({"logpdf", "pdf", "logpmf", "pmf", "cdf", "sf", "logsf", "whiten"})


class NamedColumns:
    """Has the methods of `distribution`. Rows without names follow the order of `labels`."""

    def __init__(self, distribution: Frozen, labels: tuple[Any, ...]) -> None:
        self.distribution, self.labels = distribution, labels

    def _in_order(self, x: Any) -> Any:
        if hides_labels(x):
            return [self._in_order(row) for row in x]
        if not (axes := axes_of(x)):
            return x
        if (order := order_of(axes[-1], self.labels)) is not None:
            return np.asarray(x, dtype=float)[..., order]
        if axes[-1] and self.labels != tuple(range(len(self.labels))):
            raise DataError(
                f"The columns are {listing(map(repr, axes[-1]))}, but the fit has "
                f"{listing(map(repr, self.labels))}. Select those, or pass an array in that order."
            )
        return np.asarray(x, dtype=float)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "distribution":
            raise AttributeError(name)
        found = getattr(self.distribution, name)
        return (lambda x: found(self._in_order(x))) if name in _TAKE_ROWS else found

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *dir(self.distribution)]

    def __repr__(self) -> str:
        return f"{type(self.distribution).__name__} over {listing(self.labels)}"
