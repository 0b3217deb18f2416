"""Any statistic of positive amounts, with the count of the zeros beside them."""

from __future__ import annotations

from dataclasses import dataclass, fields, make_dataclass
from functools import cache
from typing import Any, ClassVar, Self

from bayes_est.base.arrays import Array
from bayes_est.statistics.base import Statistic
from bayes_est.statistics.totals import Trials

SUFFIX = "WithZeros"


@dataclass(frozen=True, eq=False)
class Hurdled(Statistic):
    """Counts all rows. A subclass from `with_zeros` adds the fields of the amounts' statistic."""

    zeros: Array
    positives: Array

    kind: ClassVar[type[Statistic]]

    @staticmethod
    def of(amounts: Statistic, zeros: Array) -> Any:
        counts = {"count": amounts.count + zeros, "zeros": zeros, "positives": amounts.count}
        kind: Any = type(amounts)
        return with_zeros(kind)(**amounts.arrays() | counts)

    @property
    def amounts(self) -> Any:
        own = {field.name: getattr(self, field.name) for field in fields(self.kind)}
        return self.kind(**own | {"count": self.positives})

    @property
    def trials(self) -> Trials:
        return Trials(self.count, 0 * self.count, self.positives, self.zeros)

    def merge(self, other: Self) -> Self:
        return self.of(self.amounts.merge(other.amounts), self.zeros + other.zeros)

    def matches(self, other: Self) -> bool:
        return self.trials.matches(other.trials) and self.amounts.matches(other.amounts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Hurdled.of, (self.amounts, self.zeros)


@cache
def with_zeros(kind: Any) -> Any:
    own = [(field.name, Any) for field in fields(kind)[len(fields(Statistic)) :]]
    constants = {"kind": kind, "empty_values": kind.empty_values}
    return make_dataclass(
        kind.__name__ + SUFFIX, own, bases=(Hurdled,), namespace=constants, frozen=True, eq=False
    )
