"""How much of a classifier a report cross-checks: all of it, or as much as is quick to sample."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from bayes_est.classify.core.crosscheck import largest_copy, unknowns
from bayes_est.classify.core.rules import Rules
from bayes_est.errors import LimitExceeded, listing
from bayes_est.statistics.digest import Labels

_UNKNOWNS, _JOINT_UNKNOWNS, _PARTS, _COLUMNS_TRIED = 400, 40, 12, 24


@dataclass(frozen=True, eq=False)
class Scope:
    classifier: Rules
    """What is to be checked."""
    member: str | None = None
    columns: Labels | None = None
    """Where the others are marginalised."""

    @classmethod
    def of(cls, classifier: Any) -> Scope:
        """The whole if that is quick, or else the heaviest member or some columns that are.
        Raises LimitExceeded if nothing is."""
        if _is_quick(classifier):
            return cls(classifier)
        members = getattr(classifier, "members_", {})
        names = sorted(members, key=lambda name: -classifier.weights_[name])
        for name, member in [(name, members[name]) for name in names] or [(None, classifier)]:
            if name is not None and _is_quick(member):
                return cls(member, name)
            columns: Labels = ()
            for column in member._separable()[:_COLUMNS_TRIED]:
                columns += (column,) * _is_quick(member._marginal((*columns, column)))
            if columns:
                return cls(member._marginal(columns), name, columns)
        raise LimitExceeded(
            f"Sampling even a part of this model is slow, since a report waits for {_UNKNOWNS} "
            f"unknowns at most, {_JOINT_UNKNOWNS} of them joint. It is left to clf.crosscheck()."
        )

    def __str__(self) -> str:
        whole = f"the {self.member} member" if self.member else "the model"
        if self.columns is None:
            return whole
        return f"{whole}, on {listing(map(str, self.columns), _PARTS)}"

    @property
    def is_whole(self) -> bool:
        return self.member is None and self.columns is None


def _is_quick(classifier: Rules) -> bool:
    method = classifier._method("bayes")
    parts = classifier._parts(method)
    return (
        len(parts) <= _PARTS
        and sum(map(unknowns, parts)) + len(classifier._labels) <= _UNKNOWNS
        and max(map(largest_copy, parts), default=0) <= _JOINT_UNKNOWNS
    )
