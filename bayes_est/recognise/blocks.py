"""From the observed variables of a graph to the observations of a block."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors

from bayes_est.base.arguments import generator
from bayes_est.base.arrays import Array, Tensor, Values
from bayes_est.compiler.names import MOVERS, VIEWS, operation
from bayes_est.conjugate.block import Binding, Block, Observation
from bayes_est.conjugate.law import Law
from bayes_est.model.family import Family
from bayes_est.recognise.graph import ModelGraph
from bayes_est.recognise.links import Links
from bayes_est.recognise.pieces import Mismatch, Piece
from bayes_est.recognise.rows import design
from bayes_est.statistics.rows import Rows

SHARED_COEFFICIENTS = "rows with different spreads, not all known, share a coefficient"


@dataclass(frozen=True, eq=False)
class Recipe:
    """How the rows of one observed variable, old or new, are put to its family."""

    priors: dict[str, Any]
    coefficients: dict[Tensor, int] | None = None
    """Of a linear mean: its unknowns, and how many elements each has in one group."""

    def apply(self, piece: Piece, links: Links) -> tuple[Piece, Family, Values, Array]:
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
        return piece, *piece.estimator(self.priors), np.asarray(codes)


@dataclass(frozen=True, eq=False)
class ReadObservation(Observation):
    """With the way it was read, which new rows follow."""

    estimator: Family
    rows: Rows
    piece: Piece
    recipe: Recipe


def block_of(
    graph: ModelGraph,
    unknowns: list[Binding],
    groups: int,
    prior: Law,
    pieces: list[tuple[Piece, Recipe]],
) -> Block:
    observations = []
    for piece, recipe in pieces:
        piece, estimator, columns, codes = recipe.apply(piece, graph.links)
        y, log_jacobian = piece.standardised(graph.trace.known[piece.rv])
        rows = piece.rows(estimator, columns, y, codes, groups)
        with np.errstate(all="ignore"):
            statistic = estimator.statistics(rows)
        statistic = statistic.take(0) if groups == 1 else statistic
        observations.append(
            ReadObservation(piece.rv.name, estimator, statistic, rows, log_jacobian, piece, recipe)
        )
    block = Block(unknowns, () if groups == 1 else (groups,), piece.width, prior, observations)
    return replace(block, forms=list(_forms(graph, block))) if np.all(block.law.proper) else block


# Two functions made of these alone that agree at a few random points agree everywhere.
_ARITHMETIC = {"Add", "Sub", "Mul", "TrueDiv", "Pow", "Sqrt", "Sqr", "Reciprocal", "MatrixInverse"}
_ANALYTIC = MOVERS | VIEWS | _ARITHMETIC | {"DimShuffle"}


def _forms(graph: ModelGraph, block: Block) -> Iterator[Binding]:
    """Deterministics that are a form of a parameter which the law knows, such as sqrt(variance)."""
    trace, own = graph.trace, {graph.model[b.name] for b in block.unknowns}
    candidates = [
        variable
        for variable in graph.derived
        if trace.sources(variable) <= own
        and all(
            operation(step) in _ANALYTIC
            for step in ancestors([variable], blockers=[*trace.unknown, *trace.known])
            if trace.sources(step) and step not in own
        )
    ]
    if not candidates:
        return
    drawn, marginals = block.law.draw(generator(0), (3,)), block.law.marginals()
    forms = block.observations[-1].estimator.complete(drawn)
    values = graph.derive(block.named(drawn, (3,)), candidates)
    for name in (variable.name for variable in candidates):
        for key in forms.keys() & marginals.keys():
            ours, theirs = values[name], forms[key]
            if ours.size == theirs.size and np.allclose(ours.ravel(), theirs.ravel(), 1e-12, 0):
                index = np.arange(ours[0].size).reshape(ours.shape[1:])
                yield Binding(name, key, theirs.shape[1 + len(block.batch) :], index)
                break
