"""What the reader of a fit wants to know."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from bayes_est.errors import ModelError, listing
from bayes_est.inference.from_family import FamilyStatement
from bayes_est.inference.null import fixings, known_instead
from bayes_est.inference.statement import Statement
from bayes_est.results.decision import controls_of, sign_of
from bayes_est.results.named import unknown


@dataclass(frozen=True)
class Question:
    better: str | Mapping[str, str] | None = None
    control: Any = None
    null: Mapping[str, Any] | None = None
    rope: Mapping[str, tuple[float, float]] | None = None
    hdi: bool = False

    def keywords(self) -> str:
        """As further arguments of `report`."""
        given = ((each.name, getattr(self, each.name), each.default) for each in fields(self))
        return "".join(f", {k}={_literal(v)!r}" for k, v, default in given if v is not default)

    def directions(self, statement: Statement) -> Mapping[str, str]:
        """For each result that a decision is wanted on, which way is better."""
        if isinstance(self.better, Mapping) or self.better is None:
            return self.better or {}
        sign_of(self.better)
        names = grouped(statement)
        if chosen := [k for k in meanings(statement) if k in names] or names * (len(names) == 1):
            return dict.fromkeys(chosen, self.better)
        if not names:
            raise ModelError("better= compares groups. Fit with by=, or --by on the command line.")
        raise ModelError(
            f"Say which of {listing(names)} is better {self.better}: better={{{names[0]!r}: "
            f"{self.better!r}}}, or --better {names[0]}={self.better} on the command line."
        )

    def check(self, statement: Statement) -> None:
        """Before any long work starts."""
        for what, given in (("null", self.null), ("rope", self.rope)):
            if not isinstance(given, Mapping | None):
                raise ModelError(f"{what}= is a dict by the name of an unknown, not {given!r}.")
        directions, layout, shapes = self.directions(statement), statement.layout, statement.shapes
        for name, better in directions.items():
            sign_of(better)
            if name not in (names := grouped(statement)):
                raise ModelError(
                    f"{name!r} does not differ by group; {listing(names) or 'nothing'} does."
                )
            if self.control is not None:
                controls_of(groups_of(statement, name), self.control)
        if self.control is not None and not directions:
            raise ModelError("A control needs better= (--better), to say which way is a gain.")
        if self.null:
            known_instead(statement, fixings(statement, self.null))
        for label, ends in (self.rope or {}).items():
            if layout.locate(label, shapes) is None:
                raise unknown(label, layout, shapes)
            numbers = np.shape(ends) == (2,) and np.asarray(ends).dtype.kind in "iuf"
            if not (numbers and ends[0] < ends[1]):
                raise ModelError(f"The rope of {label} is a lower and an upper end, not {ends!r}.")


def _literal(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _literal(each) for key, each in value.items()}
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def grouped(statement: Statement) -> list[str]:
    """The results with one number for each group, or else along any one dimension."""
    vectors = [name for name, shape in statement.shapes.items() if len(shape) == 1]
    if not isinstance(statement, FamilyStatement):
        return vectors
    return [name for name in vectors if statement.layout.dims.get(name) == ("group",)]


def groups_of(statement: Statement, name: str) -> Any:
    (dim,) = statement.layout.dims_of(name, 1)
    return statement.layout.coords.get(dim) or range(*statement.shapes[name])


def meanings(statement: Statement) -> dict[str, str]:
    """In words, the results that the family is usually compared on."""
    if not isinstance(statement, FamilyStatement):
        return {}
    compared, subject = statement.estimator.compared, statement.digest.name
    return {name: words.format(y=subject) for name, words in compared.items()}
