"""The closed-form posterior of a recognised model, under the user's own names."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors

from bayes_est.base.arrays import Array
from bayes_est.base.arrays import Frozen
from bayes_est.base.arrays import Tensor
from bayes_est.base.arrays import Values
from bayes_est.compiler.names import MOVERS
from bayes_est.compiler.names import VIEWS
from bayes_est.compiler.names import operation
from bayes_est.recognise.blocks import Block
from bayes_est.recognise.blocks import Observation
from bayes_est.recognise.graph import ModelGraph
from bayes_est.recognise.links import Links
from bayes_est.recognise.pieces import Mismatch
from bayes_est.recognise.pieces import read
from bayes_est.errors import DataError, ImproperPrior, NoOptimum, listing
from bayes_est.distributions.averaged import Empirical
from bayes_est.conjugate.law import Law
from bayes_est.distributions.base import as_distribution
from bayes_est.results.estimate import by_name
from bayes_est.results.layout import Layout
from bayes_est.results.posterior import Posterior, about_rows, generator, resolved
from bayes_est.statistics.leave_one_out import leave_one_out
from bayes_est.distributions.derived import Restored
from bayes_est.distributions.derived import elements
from bayes_est.recognise.outcomes import ModelOutcomes

SIMULATED_DRAWS = 200_000
_CELLS = 20_000_000
# Two functions made of these alone that agree at a few random points agree everywhere.
_ARITHMETIC = {"Add", "Sub", "Mul", "TrueDiv", "Pow", "Sqrt", "Sqr", "Reciprocal", "MatrixInverse"}
_ANALYTIC = MOVERS | VIEWS | _ARITHMETIC | {"DimShuffle"}


class RecognisedPosterior(Posterior):
    """A Deterministic without a closed form is not among the keys, but can be looked up: it comes
    from independent draws, and is listed in `simulated`."""

    source = "exact"
    outcomes: ModelOutcomes

    def __init__(self, blocks: list[Block], layout: Layout, outcomes: ModelOutcomes) -> None:
        self.blocks, self._graph = blocks, outcomes.graph
        marginals = {}
        for block in blocks:
            own = block.law.marginals()
            for b in block.bindings:
                marginals[b.rv.name] = elements(own[b.key], block.batch + b.core, b.index)
            marginals |= dict(_other_forms(self._graph, block))
        named = [v.name for v in (*self._graph.model.free_RVs, *self._graph.derived)]
        self.simulated = tuple(name for name in named if name not in marginals)
        super().__init__({k: marginals[k] for k in named if k in marginals}, layout, outcomes)

    def __getitem__(self, name: str) -> Frozen:
        return Empirical(self._many[name]) if name in self.simulated else super().__getitem__(name)

    def __contains__(self, name: object) -> bool:
        return name not in self.simulated and super().__contains__(name)

    @cached_property
    def _many(self) -> Values:
        cells = sum(np.size(self._graph.trace.value(v)) for v in self._graph.derived)
        cells += sum(map(np.size, self._graph.trace.unknown.values()))
        count = int(np.clip(_CELLS // cells, 4000, SIMULATED_DRAWS))
        return {k: v[0] for k, v in self.draw_values(generator(0), 1, count).items()}

    def _many_draws(self, name: str) -> Array:
        return self._many[name]

    def group_marginals(self, name: str) -> Callable[[Array], Frozen] | None:
        for block in self.blocks:
            for b in block.bindings:
                if b.rv.name == name and b.index.shape == (block.groups, *b.core) and block.batch:
                    return partial(_marginal_of_groups, block.law, b.key)
        return None

    @cached_property
    def mode(self) -> Mapping[str, Array]:
        mode = {k: v for b in self.blocks for k, v in b.to_user(b.law.mode()).items()}
        if all(np.isnan(value).all() for value in mode.values()):
            raise NoOptimum("The posterior has no single mode: its density is unbounded or flat.")
        complete = self._graph.derive({name: value[None] for name, value in mode.items()})
        return by_name({name: value[0] for name, value in complete.items()})

    @property
    def log_evidence(self) -> float:
        if improper := self._graph.improper:
            raise ImproperPrior(
                f"The evidence is undefined, because the prior of {listing(improper)} is improper. "
                "State a proper one."
            )
        fixed = [rv for rv in self.outcomes.variables if not self._graph.trace.parents(rv)]
        rest = sum(float(self._fixed_rows(rv).sum()) for rv in fixed)
        size = sum(abs(each.statistic.log_base).sum() for b in self.blocks for each in b.evidence)
        return resolved(sum(block.log_evidence for block in self.blocks) + rest, size)

    def _fixed_rows(self, rv: Tensor) -> Array:
        """The log densities of a variable that depends on no unknown."""
        rows = np.arange((self.outcomes.shapes[rv] or (1,))[0])
        point = {leaf.name: value[None] for leaf, value in self._graph.trace.unknown.items()}
        return self._graph.densities.of_rows(rv, rows, point)[0]

    def _evidence_of(self, rv: Tensor) -> tuple[Block, Observation] | None:
        pairs = ((block, each) for block in self.blocks for each in block.evidence)
        return next((pair for pair in pairs if pair[1].piece.rv is rv), None)

    def predictive(self, X: Any = None, **conditions: Any) -> Frozen:
        conditions |= {} if X is None else {"X": X}
        rows = self.outcomes.new_rows(**conditions)
        if (found := self._evidence_of(rows.observed)) is None:
            return self.outcomes.plug_in(dict(self.mode), **conditions)
        (block, evidence), batch = found, rows.batch
        links, linear = Links(rows.trace, self._graph.links.positive), evidence.piece.linear_slot
        try:
            piece = read(rows.observed, rows.slots, links, batch, linear is not None, new=True)
            piece, estimator, columns, codes = evidence.recipe.apply(piece, links)
        except Mismatch as reason:
            raise DataError(f"These values have no closed-form predictive: {reason}.") from None

        def arranged(column: Array) -> Array:
            core = np.shape(column)[1:]
            return np.broadcast_to(column, (piece.count, *core)).reshape(batch + core)

        law = block.law.take(arranged(codes)) if block.batch else block.law
        given = {name: arranged(column) for name, column in columns.items()}
        rules = [*estimator.condition_rules(), *(["X"] if linear is not None else [])]
        inner = estimator.predictive(law, **{name: given[name] for name in rules})
        if piece.is_plain:
            return as_distribution(inner)
        return Restored(
            as_distribution(inner), arranged(piece.shift), arranged(piece.stretch), piece.logged
        )

    def left_out(self, data: Any, columns: dict[str, Any]) -> tuple[Array, str]:
        """Exact. A row without which the posterior is improper is NaN; a warning lists it."""
        outcomes = self.outcomes
        outcomes.require_own_rows(data, columns)
        if outcomes.shares_rows and any(len(block.evidence) > 1 for block in self.blocks):
            densities = sum(map(self._shared_rows_left_out, self.blocks))
            fixed = (rv for rv in outcomes.variables if self._evidence_of(rv) is None)
            densities = densities + sum(map(self._fixed_rows, fixed))
        else:
            parts = [
                _left_out(*found) if (found := self._evidence_of(rv)) else self._fixed_rows(rv)
                for rv in outcomes.variables
            ]
            densities = sum(parts) if outcomes.shares_rows else np.concatenate(parts)
        return densities, about_rows(
            np.isnan(densities), "the posterior of the other rows is improper: NaN"
        )

    def _shared_rows_left_out(self, block: Block) -> Array:
        """Where one row spans several variables of a block, by the chain rule: each is predicted
        from all the other rows, and from the variables before it in its own."""
        total: Array = 0.0
        for position, evidence in enumerate(block.evidence):
            total = total + _left_out(block, evidence, block.evidence[position + 1 :])
        return total

    def draw_values(self, rng: np.random.Generator, chains: int, draws: int) -> Values:
        lead = (chains * draws,)
        drawn = {
            k: v for b in self.blocks for k, v in b.to_user(b.law.draw(rng, lead), lead).items()
        }
        values = self._graph.derive({rv.name: drawn[rv.name] for rv in self._graph.model.free_RVs})
        return {k: v.reshape(chains, draws, *v.shape[1:]) for k, v in values.items()}

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        heading, rows = super()._tabulate(most)
        return heading + f"; {listing(self.simulated)} by draws" * bool(self.simulated), rows


def _marginal_of_groups(law: Law, key: str, groups: Array) -> Frozen:
    return law.take(groups).marginals()[key]


def _left_out(block: Block, evidence: Observation, also: list[Observation] | None = None) -> Array:
    """Each row's log density without that row of this variable, or of those in `also`."""
    estimator, rows, also = evidence.estimator, evidence.rows, also or []
    prior = block.after(
        each for each in block.evidence if each is not evidence and each not in also
    )
    if block.batch:  # so that every hyperparameter has an axis over the groups
        prior = estimator.updated(prior, estimator.statistics(rows[:0]))
    rests = [_rest_by_row(each, rows.codes) for each in also]
    densities = np.empty(len(rows))
    for positions, others in leave_one_out(rows, estimator.statistics):
        part = rows[positions]
        law = prior.take(part.codes) if block.batch else prior
        for each, rest in zip(also, rests, strict=True):
            law = each.estimator.updated(law, rest.take(positions))
        law = estimator.updated(law, others).masked()
        predictive = estimator.predictive(law, **estimator.conditions(part))
        densities[positions] = estimator.row_log_density(predictive, part)
    return densities + evidence.log_jacobian


def _rest_by_row(evidence: Observation, codes: Array) -> Any:
    """For each row, the statistic of this variable in the group `codes` names, without that row."""
    rows, summarise = evidence.rows, evidence.estimator.statistics
    elsewhere = np.flatnonzero(rows.codes != codes)
    rest = summarise(rows).take(codes[elsewhere]).spread(elsewhere, len(rows))
    for positions, others in leave_one_out(rows, summarise):
        own = np.flatnonzero(rows.codes[positions] == codes[positions])
        rest = rest.merge(others.take(own).spread(positions[own], len(rows)))
    return rest


def _other_forms(graph: ModelGraph, block: Block) -> Iterator[tuple[str, Frozen]]:
    """Deterministics that are a form of a parameter which the law knows, such as sqrt(variance)."""
    trace, own = graph.trace, {binding.rv for binding in block.bindings}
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
    forms = block.evidence[-1].estimator.complete(drawn)
    values = graph.derive(block.to_user(drawn, (3,)), candidates)
    for name in (variable.name for variable in candidates):
        for key in forms.keys() & marginals.keys():
            ours, theirs = values[name], forms[key]
            if ours.size == theirs.size and np.allclose(ours.ravel(), theirs.ravel(), 1e-12, 0):
                index = np.arange(ours[0].size).reshape(ours.shape[1:])
                yield name, elements(marginals[key], theirs.shape[1:], index)
                break
