"""A conjugate block: some unknowns, the observed variables that use them, and their joint law."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.arrays import Tensor
from bayes_est.base.arrays import Values
from bayes_est.recognise.links import Links
from bayes_est.recognise.pieces import Mismatch
from bayes_est.recognise.pieces import Piece
from bayes_est.recognise.rows import design
from bayes_est.model.family import Estimator
from bayes_est.conjugate.law import Law
from bayes_est.statistics.rows import Rows

if TYPE_CHECKING:
    from bayes_est.recognise.graph import ModelGraph

SHARED_COEFFICIENTS = "rows with different spreads, not all known, share a coefficient"


@dataclass(frozen=True, eq=False)
class Binding:
    """Where a user's variable lies within the law's variable `key`."""

    rv: Tensor
    key: str
    index: Array
    """With the shape of the user's variable: positions in the law's, flattened."""
    core: tuple[int, ...]
    """The shape of the law's variable in one group."""


@dataclass(frozen=True, eq=False)
class Recipe:
    """How the rows of one observed variable, old or new, are put to its family."""

    priors: dict[str, Any]
    coefficients: dict[Tensor, int] | None = None
    """Of a linear mean: its unknowns, and how many elements each has in one group."""

    def apply(self, piece: Piece, links: Links) -> tuple[Piece, Estimator, Values, Array]:
        """The estimator, the columns beside the data, and each row's group."""
        members = [
            links.whole_members(link.terms[0], link.shape, len(link.shape) - 1)
            for slot, link in piece.links.items()
            if slot != piece.linear_slot
        ]
        codes, *others = members or [np.zeros(1, dtype=np.intp)]
        if any(np.any(other != codes) for other in others):
            raise Mismatch(f"the parameters of {piece.rv.name} are indexed by different groups")
        if (sizes := self.coefficients) is not None and piece.linear_slot is not None:
            mean = piece.links[piece.linear_slot]
            if any(
                np.any((t.index // sizes[t.source] != codes) & (t.coefficient != 0))
                for t in mean.terms
            ):
                raise Mismatch(SHARED_COEFFICIENTS)
            terms = tuple(
                replace(term, index=term.index % sizes[term.source]) for term in mean.terms
            )
            columns = {(rv, 1.0): np.arange(size) for rv, size in sizes.items()}
            table = design(replace(mean, terms=terms), columns)
            piece = replace(piece, columns=piece.columns | {"X": table}, width=table.shape[1])
        return piece, *piece.estimator(self.priors), codes


@dataclass(frozen=True, eq=False)
class Observation:
    """One observed variable."""

    piece: Piece
    recipe: Recipe
    estimator: Estimator
    rows: Rows
    statistic: Any
    log_jacobian: Array
    """For each row, or one for all: what its log density gains in the user's own units."""


@dataclass(frozen=True, eq=False)
class Block:
    bindings: list[Binding]
    groups: int
    """How many independent copies of the law there are. One has no axis."""
    prior: Law
    evidence: list[Observation]

    @classmethod
    def of(
        cls,
        graph: ModelGraph,
        bindings: list[Binding],
        groups: int,
        prior: Law,
        pieces: list[tuple[Piece, Recipe]],
    ) -> Block:
        evidence = []
        for piece, recipe in pieces:
            piece, estimator, columns, codes = recipe.apply(piece, graph.links)
            y, log_jacobian = piece.standardised(graph.trace.known[piece.rv])
            rows = piece.rows(estimator, columns, y, codes, groups)
            with np.errstate(all="ignore"):
                statistic = estimator.statistics(rows)
            statistic = statistic.take(0) if groups == 1 else statistic
            evidence.append(Observation(piece, recipe, estimator, rows, statistic, log_jacobian))
        return cls(bindings, groups, prior, evidence)

    @property
    def batch(self) -> tuple[int, ...]:
        return () if self.groups == 1 else (self.groups,)

    def after(self, evidence: Iterable[Observation], prior: Law | None = None) -> Law:
        law = self.prior if prior is None else prior
        for each in evidence:
            law = each.estimator.updated(law, each.statistic)
        return law

    @cached_property
    def law(self) -> Law:
        return self.after(self.evidence)

    @cached_property
    def log_evidence(self) -> float:
        total = 0.0
        for position, each in enumerate(self.evidence):
            before = self.after(self.evidence[:position])
            total += np.sum(each.estimator.log_evidence(before, each.statistic))
            total += np.broadcast_to(each.log_jacobian, each.piece.count).sum()
        return float(total)

    def to_user(self, values: Values, lead: tuple[int, ...] = ()) -> Values:
        """From the law's variables to the user's. Both lead with `lead`."""
        return {
            b.rv.name: np.broadcast_to(values[b.key], lead + self.batch + b.core).reshape(
                *lead, -1
            )[..., b.index]
            for b in self.bindings
        }

    def to_law(self, values: Values, lead: tuple[int, ...] = ()) -> Values:
        stated = {b.key: np.empty(lead + self.batch + b.core) for b in self.bindings}
        for b in self.bindings:
            stated[b.key].reshape(*lead, -1)[..., b.index] = values[b.rv.name]
        return stated
