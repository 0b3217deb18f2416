"""What a classifier keeps: its mergeable training state, and what it has worked out from that."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Protocol, Self

from sklearn.exceptions import NotFittedError

from bayes_est.classify.core.targets import ClassTally
from bayes_est.errors import BayesEstError
from bayes_est.statistics.digest import Labels


class NotFitted(BayesEstError, NotFittedError):  # type: ignore[misc]
    """Something was asked of a model that has seen no data."""


class Summary(Protocol):
    """What a classifier keeps of its training rows, by class."""

    def with_classes(self, classes: Labels) -> Self:
        """The same, among more classes."""

    def merge(self, other: Self) -> Self:
        """Both have the same classes."""


@dataclass(frozen=True, eq=False)
class Training:
    tally: ClassTally
    summary: Any
    """A `Summary`."""

    def with_classes(self, classes: Labels) -> Training:
        if classes == self.tally.classes:
            return self
        return Training(self.tally.with_classes(classes), self.summary.with_classes(classes))

    def merge(self, other: Training) -> Training:
        tally = self.tally.merge(other.tally)
        first, second = (part.with_classes(tally.classes).summary for part in (self, other))
        return Training(tally, first.merge(second))


class Memo(dict[Hashable, Any]):
    """What follows from the training data, worked out when first needed. Copies start empty."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()
