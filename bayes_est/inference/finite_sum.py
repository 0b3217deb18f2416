"""The exact posterior of discrete unknowns, and of rates that are conjugate given them."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial

import numpy as np
from scipy import special

from bayes_est.base.arguments import generator
from bayes_est.base.arrays import Array, Frozen, Tensor, Values, count_of
from bayes_est.compiler.trace import Trace
from bayes_est.distributions.averaged import Average
from bayes_est.distributions.derived import Postponed
from bayes_est.distributions.univariate import Finite
from bayes_est.errors import DataError
from bayes_est.inference.statement import Statement
from bayes_est.integrate.discrete import finite_range, joint_states
from bayes_est.integrate.pairs import CONJUGATE, hyperparameters
from bayes_est.recognise.graph import ModelGraph
from bayes_est.recognise.kinds import arguments, op_name
from bayes_est.recognise.links import Links
from bayes_est.recognise.pieces import Mismatch
from bayes_est.results.layout import merged_chains
from bayes_est.results.posterior import Posterior
from bayes_est.results.sampled import SampledPosterior, of_draws

_DRAWS, _MOST_RATES, _MOST_CELLS = 20_000, 12, 500_000_000


def _require_one_rate_a_row(graph: ModelGraph, rates: list[Tensor], states: Values) -> None:
    """In every state, each row's parameter must be a multiple of a power of one of them."""
    model, trace = graph.model, graph.trace
    for rv in rates:
        plain = op_name(rv) in CONJUGATE and not graph.ranges.is_changed(rv)
        if not plain or trace.parents(rv) or rv in trace.sources_of(model.potentials):
            raise Mismatch(f"the prior of {rv.name} is not conjugate")
    discrete = [model[name] for name in states]
    slots = [v for rv in (*model.observed_RVs, *discrete) for v in arguments(rv)]
    slots = [slot for slot in slots if trace.sources(slot) & set(rates)]
    for state in zip(*states.values(), strict=True) if slots else ():
        known = trace.known | dict(zip(discrete, map(np.asarray, state), strict=True))
        links = Links(Trace({rv: trace.unknown[rv] for rv in rates}, known), rates)
        for link in map(links, slots):
            used = sum((term.coefficient != 0) * 1 for term in link.terms) + (link.offset != 0)
            if np.max(used) > 1 or any(term.source not in rates for term in link.terms):
                raise Mismatch("a row depends on them through a link")


class FiniteSumPosterior(SampledPosterior):
    """Marginals and the evidence are exact. What needs several unknowns at once is from draws."""

    source = "exact"

    def __init__(self, statement: Statement, mode: Callable[[], Mapping[str, Array]]) -> None:
        self._statement, self._find_mode, graph = statement, mode, statement.graph
        discrete = [graph.model[name] for name in graph.discrete]
        self._rates = [rv for rv in graph.model.free_RVs if rv not in discrete]
        self._ends = graph.ends(statement.shapes)
        states = dict(zip(graph.discrete, joint_states(graph, discrete), strict=True))
        size = sum(np.size(graph.trace.value(rv)) for rv in self._rates)
        count = len(states[graph.discrete[0]])
        if size > _MOST_RATES or 6 * (size + 1) * count * statement.n > _MOST_CELLS:
            raise Mismatch("the sum is too long")
        base = {rv.name: np.full(graph.trace.shape(rv), 0.5) for rv in self._rates}
        _require_one_rate_a_row(graph, self._rates, states)
        possible = np.isfinite(self._log_likelihood(states, base))
        if not possible.any():
            raise DataError(f"The data rule out every value of {', '.join(graph.discrete)}.")
        self._states = {name: value[possible] for name, value in states.items()}
        logs = self._updated(base)
        self.log_total, self.log_total_se = float(special.logsumexp(logs)), 0.0
        self._weights = special.softmax(logs)
        marginals = {name: self._marginal(name) for name in statement.shapes}
        Posterior.__init__(self, marginals, statement)

    def _log_likelihood(self, states: Values, rates: Values) -> Array:
        """With the prior of each state."""
        graph, count = self._statement.graph, count_of(states)
        given = {k: np.broadcast_to(v, (count, *v.shape)) for k, v in rates.items()}
        names = [*graph.discrete, *(rv.name for rv in graph.model.observed_RVs)]
        with np.errstate(all="ignore"):
            return graph.log_joint(states | given, names)[0]

    def _updated(self, base: Values) -> Array:
        """Each state's log evidence. It leaves the rates' posteriors, as (2, states, ...)."""
        trace, rng = self._statement.graph.trace, generator(0)
        level = self._log_likelihood(self._states, base)
        test = {
            name: 0.1 + 0.8 * np.asarray(rng.random(value.shape)) for name, value in base.items()
        }
        logs, at_test, self._laws = level.copy(), level.copy(), {}
        for rv in self._rates:
            kind, own = CONJUGATE[op_name(rv)], base[rv.name]
            priors = np.stack(
                [np.broadcast_to(trace.value(v), own.shape) for v in hyperparameters(rv)], -1
            )
            self._laws[rv.name] = np.empty((2, len(level), *own.shape))
            for index in np.ndindex(own.shape):
                one = np.zeros(own.shape, dtype=bool)
                one[index] = True
                tried = (base | {rv.name: np.where(one, value, own)} for value in kind.tried)
                found = kind.statistics(
                    np.stack([self._log_likelihood(self._states, v) for v in tried])
                )
                logs += found[:, 0] - level + kind.evidence(1.0 * priors[index], found[:, 1:])[0]
                at_test += found[:, 0] - level + found[:, 1:] @ kind.functions(test[rv.name][index])
                self._laws[rv.name][:, :, *index] = (priors[index] + found[:, 1:]).T
        # The density test: moved all at once, their effects must add up.
        if not np.allclose(at_test, self._log_likelihood(self._states, test), 1e-10, 1e-8):
            raise Mismatch("they are not independent given the discrete unknowns")
        return logs

    def _law(self, name: str, where: tuple[Array, ...]) -> Frozen:
        kind = CONJUGATE[op_name(self._statement.graph.model[name])]
        return kind.frozen(*(each[where] for each in self._laws[name]))

    def _marginal(self, name: str) -> Frozen:
        graph, shape = self._statement.graph, self._statement.shapes[name]
        if name in self._states:
            values = np.array(finite_range(graph, graph.model[name]))
            return Finite(values[0], 1.0 * (self._states[name][..., None] == values)).averaged(
                self._weights
            )
        if name not in self._laws:
            return Postponed(partial(self._from_draws, name))
        each = np.indices(shape, sparse=True)
        return Average(lambda index: self._law(name, (index, *each)), self._weights, shape)

    def _from_draws(self, name: str) -> Frozen:
        return of_draws(self.sample[name], None)

    @cached_property
    def sample(self) -> Values:  # type: ignore[override]
        return merged_chains(self.draw_values(generator(0), 1, _DRAWS))

    @property
    def _evidence(self) -> tuple[float, float]:
        self._statement.require_evidence()
        return self.log_total, 0.0

    @property
    def method(self) -> str:
        return f"The posterior is a sum of closed forms over {len(self._weights):,} states."

    def draw_values(self, rng: np.random.Generator, chains: int, draws: int) -> Values:
        chosen = rng.choice(len(self._weights), (chains, draws), p=self._weights)
        values = {name: value[chosen] for name, value in self._states.items()}
        values |= {k: self._law(k, (chosen,)).rvs(random_state=rng) for k in self._laws}
        return self._statement.complete(values)
