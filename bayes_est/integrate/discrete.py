"""Discrete unknowns of finite range, summed out in the graph itself, so that NUTS can run on it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph
from scipy import special

from bayes_est.base.arrays import Array, Frozen, Tensor, Values
from bayes_est.compiler.copies import replaced
from bayes_est.compiler.stable import stabilised
from bayes_est.compiler.trace import Trace
from bayes_est.compiler.unroll import evaluate
from bayes_est.distributions.univariate import Finite
from bayes_est.engine.density import Density
from bayes_est.engine.logp import log_densities
from bayes_est.errors import LimitExceeded, ModelError, listing
from bayes_est.integrate.groups import owners, summand
from bayes_est.integrate.marginal import Conditionals, Integral, Marginal
from bayes_est.recognise.graph import ModelGraph
from bayes_est.recognise.kinds import arguments, op_name, title
from bayes_est.recognise.pieces import Mismatch

MAX_STATES, MAX_LABELS, _MOST_CELLS = 5000, 30, 20_000_000


def finite_range(graph: ModelGraph, rv: Tensor) -> range:
    trace, slots = graph.trace, arguments(rv)
    known: dict[str, Callable[[], Any]] = {
        "BernoulliRV": lambda: (0, 1),
        "CategoricalRV": lambda: (0, trace.shape(slots[0])[-1] - 1),
        "DiscreteUniformRV": lambda: slots,
        "TruncatedRV": lambda: slots[-2:],
        "BinomialRV": lambda: (0, slots[0]),
        "BetaBinomialRV": lambda: (0, slots[0]),
        "HyperGeometricRV": lambda: (0, slots[2]),
    }
    ends = list(map(pt.as_tensor, known.get(op_name(rv), lambda: (-np.inf, np.inf))()))
    lower, upper = np.min(trace.value(ends[0])), np.max(trace.value(ends[1]))
    lower = max(lower, 0) if op_name(rv) == "TruncatedRV" and lower == -np.inf else lower
    if trace.sources_of(ends) or not np.isfinite(1.0 * upper - lower):
        raise ModelError(
            f"{rv.name} is discrete, and its {title(rv)} prior has no known last value, so it "
            "cannot be summed out. Bound it with pm.Truncated, or use pm.DiscreteUniform."
        )
    return range(int(np.ceil(lower)), int(upper) + 1)


def joint_states(graph: ModelGraph, unknowns: list[Tensor]) -> list[Array]:
    """Every combination of their elements' values: for each, an array along the combinations."""
    shapes = [graph.trace.shape(rv) for rv in unknowns]
    sizes = [int(np.prod(shape)) for shape in shapes]
    ranges = [finite_range(graph, rv) for rv in unknowns]
    if np.dot(sizes, np.log([len(each) for each in ranges])) > np.log(MAX_STATES + 0.5):
        raise LimitExceeded(
            f"A sum runs over at most {MAX_STATES:,} states, or {MAX_LABELS} for each row; "
            f"{listing(rv.name for rv in unknowns)} would need more. pm.sample takes such models."
        )
    table = np.array(
        list(product(*(r for r, n in zip(ranges, sizes, strict=True) for _ in range(n))))
    )
    columns = np.split(table, np.cumsum(sizes)[:-1], axis=1)
    return [each.reshape(-1, *shape) for each, shape in zip(columns, shapes, strict=True)]


class Sum(Integral):
    """Its inputs are the log density in each state, as (rows, states). Labels have a row each, and
    other unknowns share one."""

    how = "by a sum over every value"
    has_a_row_each = False
    """Whether each label bears on one row of each term, and no other."""

    def __init__(self, graph: ModelGraph, unknowns: list[Tensor]) -> None:
        model, trace, self.unknowns = graph.model, graph.trace, unknowns
        drawn = [*model.free_RVs, *model.observed_RVs]
        drawn = [rv for rv in drawn if rv in unknowns or set(trace.parents(rv)) & set(unknowns)]
        potentials = [term for term in model.potentials if trace.sources(term) & set(unknowns)]
        self.terms = [rv for rv in drawn if rv not in unknowns] + potentials
        given = {rv: rv.type() for rv in model.free_RVs} | model.rvs_to_values
        logs = log_densities(given)
        terms = [logs[rv] for rv in drawn] + replaced(list(map(summand, potentials)), given)
        own = Trace({given[rv]: value for rv, value in trace.unknown.items()}, {})
        self._ranges = [finite_range(graph, rv) for rv in unknowns]
        self._shapes, stand_ins = (
            [trace.shape(rv) for rv in unknowns],
            [given[rv] for rv in unknowns],
        )
        table = None
        with suppress(Mismatch):
            at = {given[rv]: np.asarray(graph.scattered[rv.name][0]) for rv in model.free_RVs}
            table = self._tested(self._by_row(own, stand_ins, terms), at, stand_ins, terms)
        self.by_row = table is not None
        if table is None:
            self._states, self._rows = joint_states(graph, unknowns), 1
            if len(self._states[0]) * sum(np.size(own.value(term)) for term in terms) > _MOST_CELLS:
                raise LimitExceeded(
                    f"Summing out {listing(rv.name for rv in unknowns)} would take over "
                    f"{_MOST_CELLS:,} terms at each step. Give it fewer values."
                )
            total = stabilised([pt.add(0.0, *(term.sum() for term in terms))])[0]
            every = (
                pt.constant(s, dtype=v.dtype) for s, v in zip(self._states, stand_ins, strict=True)
            )
            table = vectorize_graph(total, dict(zip(stand_ins, every, strict=True)))[None]
        (table,) = replaced([table], {given[rv]: rv for rv in model.free_RVs if rv not in unknowns})
        self.inputs, self.total = table.ravel(), pt.logsumexp(table, axis=1)
        self.cells, self.seconds = 4 * self._rows * len(self._states[0]), 0.0

    def _by_row(self, trace: Trace, labels: list[Tensor], terms: list[Tensor]) -> Tensor:
        (shape, *others), count = {*self._shapes}, np.prod([len(each) for each in self._ranges])
        if others or len(shape) != 1 or count > MAX_LABELS:
            raise Mismatch("they are not one label for each row")
        rows = np.arange(shape[0])
        places = [owners(trace, dict.fromkeys(labels, rows), term).ravel() for term in terms]
        self.has_a_row_each = all(term.ndim == 1 for term in terms) and all(
            np.array_equal(where, rows) for where in places
        )
        terms = [term.sum(axis=tuple(range(1, term.ndim))) for term in terms]
        total = pt.add(
            0.0,
            *(
                term if np.array_equal(where, rows) else pt.zeros(shape, "float64")[where].inc(term)
                for term, where in zip(terms, places, strict=True)
            ),
        )
        states = np.array(list(product(*self._ranges)))
        self._states, self._rows = list(states.T), shape[0]
        each = (
            {v: pt.constant(np.full(shape, k, v.dtype)) for v, k in zip(labels, state, strict=True)}
            for state in states
        )
        return pt.stack([replaced([total], state)[0] for state in each], axis=1)

    def _tested(
        self, table: Tensor, at: dict[Tensor, Array], labels: list[Tensor], terms: list[Tensor]
    ) -> Tensor:
        """The density test: with the labels mixed at random, the rows must still add up."""
        (logs,), rng = evaluate([table], at), np.random.default_rng(0)
        chosen = np.where(np.isfinite(logs), rng.random(logs.shape), -1).argmax(axis=1)
        mixed = {v: states[chosen] for v, states in zip(labels, self._states, strict=True)}
        joint = sum(each.sum() for each in evaluate(terms, at | mixed))
        if not np.isclose(joint, logs[np.arange(self._rows), chosen].sum(), 1e-9, 1e-9):
            raise Mismatch("a row depends on the labels of others")
        return table

    def _log_chances(self, inputs: Array) -> Array:
        logs = inputs.reshape(len(inputs), self._rows, -1)
        return special.log_softmax(np.where(np.isnan(logs), -np.inf, logs), axis=-1)

    def log_value(self, inputs: Array, slopes: bool) -> tuple[Array, Array]:
        logs = special.logsumexp(inputs.reshape(len(inputs), self._rows, -1), axis=-1)
        return logs.sum(axis=1), np.exp(self._log_chances(inputs)).reshape(inputs.shape)

    def _named(self, chosen: Array) -> Values:
        triples = zip(self.unknowns, self._states, self._shapes, strict=True)
        return {rv.name: states[chosen].reshape(-1, *shape) for rv, states, shape in triples}

    def draw(self, inputs: Array, rng: np.random.Generator) -> Values:
        logs = self._log_chances(inputs)
        return self._named((logs + rng.gumbel(size=logs.shape)).argmax(axis=-1))

    def mode(self, inputs: Array) -> Values:
        return self._named(self._log_chances(inputs).argmax(axis=-1))

    def log_chance(self, inputs: Array, values: Values) -> Array:
        """Of these values of its unknowns, given the others."""
        logs = self._log_chances(inputs)
        for rv, states in zip(self.unknowns, self._states, strict=True):
            found = values[rv.name].reshape(len(inputs), self._rows, 1, -1)
            logs = np.where((found == states.reshape(len(states), -1)).all(axis=-1), logs, -np.inf)
        return logs.max(axis=-1).sum(axis=1)

    def conditionals(self, inputs: Array) -> dict[str, Conditionals]:
        chances, found = np.exp(self._log_chances(inputs)), {}
        for rv, states, shape, own in zip(
            self.unknowns, self._states, self._shapes, self._ranges, strict=True
        ):
            each = np.tensordot(chances, 1.0 * (states[..., None] == np.array(own)), 1)
            found[rv.name] = partial(_finite, own.start, each.reshape(len(inputs), *shape, -1))
        return dict(found)


def _finite(first: int, chances: Array, where: Any) -> Frozen:
    return Finite(first, chances[where])


def sums(graph: ModelGraph) -> list[Sum]:
    """One for each set of discrete unknowns that share a term."""
    model, trace = graph.model, graph.trace
    discrete = [rv for rv in model.free_RVs if rv.name in graph.discrete]
    reached = [{rv, *trace.parents(rv)} for rv in (*model.free_RVs, *model.observed_RVs)]
    sets: list[set[Tensor]] = []
    for own in (
        set(each) & set(discrete) for each in (*reached, *map(trace.sources, model.potentials))
    ):
        sets = [each for each in sets if not each & own] + [
            own.union(*(s for s in sets if s & own))
        ]
    return [Sum(graph, [rv for rv in discrete if rv in each]) for each in sets if each]


@dataclass(frozen=True, eq=False)
class Summed(Marginal):
    """Its program holds the sums, so nothing is left to add."""

    objective, levels, terms = Density.objective, Density.levels, Density.terms
