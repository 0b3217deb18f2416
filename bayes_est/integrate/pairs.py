"""A conjugate pair under a population, such as beta rates: exact, for all groups at once.

Given its population, the unknown has a log prior that is linear in a few functions of it. The pair
is conjugate if the log likelihood is linear in the same ones. The coefficients are the statistics.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy import special, stats

from bayes_est.base.arrays import Array, Frozen, Tensor, Values
from bayes_est.distributions.univariate import log_rising
from bayes_est.integrate.marginal import Conditionals, Integral
from bayes_est.recognise.graph import ModelGraph
from bayes_est.recognise.kinds import arguments, op_name
from bayes_est.recognise.pieces import Mismatch


def _of_shares(prior: Array, s: Array) -> tuple[Array, Array]:
    """The log evidence, and its slopes in the prior's arguments, which run along the last axis."""
    total, count = prior.sum(axis=-1, keepdims=True), s.sum(axis=-1, keepdims=True)
    value = log_rising(prior, s).sum(axis=-1) - log_rising(total, count)[..., 0]
    common = special.psi(total + count) - special.psi(total)
    return value, special.psi(prior + s) - special.psi(prior) - common


def _of_rate(prior: Array, s: Array) -> tuple[Array, Array]:
    (a, b), (events, exposure) = np.moveaxis(prior, -1, 0), s.T
    gain = np.log1p(exposure / b)
    value = log_rising(a, events) - a * gain - events * np.log(b + exposure)
    slopes = (
        special.psi(a + events) - special.psi(a) - gain,
        (a * exposure / b - events) / (b + exposure),
    )
    return value, np.stack(np.broadcast_arrays(*slopes), axis=-1)


@dataclass(frozen=True)
class Conjugate:
    functions: Callable[[Array], list[Array]]
    evidence: Callable[[Array, Array], tuple[Array, Array]]
    frozen: Callable[..., Frozen]
    mode: Callable[[Array, Array], Array]
    tried: tuple[float, ...]
    """Values that settle the coefficients, and then values far apart that must confirm them."""

    def statistics(self, logs: Array) -> Array:
        """From log likelihoods (tried, groups), each group's constant and two coefficients."""
        design = np.column_stack([np.ones(len(logs)), *self.functions(np.array(self.tried))])
        if not np.isfinite(logs).all():
            raise Mismatch("its likelihood rules out some of its values")
        found = np.linalg.solve(design[:3], logs[:3])
        found[1:] = np.where(abs(found[1:]) < 1e-13 * abs(logs[:3]).max(axis=0), 0, found[1:])
        allowed = 1e-9 * (abs(design) @ abs(found)) + 1e-9 + 1e-13 * abs(design).sum(1)[:, None]
        if (abs(design @ found - logs) > allowed).any() or (found[1:] < 0).any():
            raise Mismatch("its likelihood is not conjugate to it")
        return found.T


_POSITIVE = (0.5, 1.0, 3.0, 1e-6, 40.0, 1e6)
_BETA = Conjugate(
    lambda p: [np.log(p), np.log1p(-p)],
    _of_shares,
    stats.beta,
    lambda a, b: np.where((a > 1) & (b > 1), (a - 1) / (a + b - 2), 1.0 * (a > b)),
    (0.2, 0.5, 0.8, 1e-6, 0.37, 1 - 1e-6),
)
_GAMMA = Conjugate(
    lambda x: [np.log(x), -x],
    _of_rate,
    lambda a, b: stats.gamma(a, scale=1 / b),
    lambda a, b: np.maximum(a - 1, 0) / b,
    _POSITIVE,
)
CONJUGATE = {
    "BetaRV": _BETA,
    "BetaClippedRV": _BETA,
    "GammaRV": _GAMMA,
    "ExponentialRV": _GAMMA,
    "InvGammaRV": Conjugate(
        lambda x: [-np.log(x), -1 / x],
        _of_rate,
        lambda a, b: stats.invgamma(a, scale=b),
        lambda a, b: b / (a + 1),
        _POSITIVE,
    ),
}


def hyperparameters(rv: Tensor) -> tuple[Tensor, Tensor]:
    """As the evidence takes them: a gamma's shape and rate."""
    *a, b = arguments(rv)
    return a[0] if a else pt.constant(1.0), 1 / b if CONJUGATE[op_name(rv)] is _GAMMA else b


class Pair(Integral):
    how = "exactly, being conjugate given its population"

    def __init__(self, graph: ModelGraph, rv: Tensor) -> None:
        model, trace = graph.model, graph.trace
        self.unknowns, self._name, self._shape = [rv], rv.name, trace.shape(rv)
        self.terms = [each for each in model.observed_RVs if rv in trace.parents(each)]
        others = [v for each in model.free_RVs for v in each.owner.inputs] + model.potentials
        if op_name(rv) not in CONJUGATE or graph.ranges.is_changed(rv) or not self.terms:
            raise Mismatch("its prior is no conjugate one")
        if rv in trace.sources_of(others) or any(trace.parents(y) != [rv] for y in self.terms):
            raise Mismatch("its likelihood holds other unknowns")
        self._kind = CONJUGATE[op_name(rv)]
        totals: Any = sum(self._statistics(graph, rv, y) for y in self.terms)
        self._log_base, self._s = totals[:, 0].sum(), np.maximum(totals[:, 1:], 0)
        a, b = hyperparameters(rv)
        shared = np.size(trace.value(a)) == np.size(trace.value(b)) == 1
        each = [v if shared else pt.broadcast_to(v, self._shape) for v in (a, b)]
        self.inputs = pt.stack([v.astype("float64").ravel() for v in each], axis=-1).ravel()
        self._distinct, self._counts = self._s, np.ones(len(self._s), dtype=np.intp)
        if shared:
            self._distinct, self._counts = np.unique(self._s.round(11), axis=0, return_counts=True)
        self.cells, self.drawn_cells = 4 * len(self._distinct), 4 * len(self._s)
        self.seconds = 1e-6 + 4e-7 * len(self._distinct)

    def _statistics(self, graph: ModelGraph, rv: Tensor, y: Tensor) -> Array:
        """For each group, the constant and the two coefficients."""
        trace, size = graph.trace, int(np.prod(self._shape))
        links = [graph.links(slot) for slot in arguments(y) if trace.sources(slot)]
        term = links[0].monomial if len(links) == 1 else None
        if term is None or term.source is not rv or getattr(y.owner.op, "ndim_supp", False):
            raise Mismatch("it reaches the likelihood through a link")
        tried = np.array(self._kind.tried)
        draws = {
            k.name: np.broadcast_to(v, (len(tried), *v.shape)) for k, v in trace.unknown.items()
        }
        draws[rv.name] = np.multiply.outer(tried, np.ones(self._shape))
        logs = graph.densities.of_rows(y, np.arange((trace.shape(y) or (1,))[0]), draws)
        groups = np.broadcast_to(term.index, trace.shape(y)).ravel()
        logs = np.stack([np.bincount(groups, row, size) for row in logs])
        return self._kind.statistics(logs)

    def log_value(self, inputs: Array, slopes: bool) -> tuple[Array, Array]:
        prior = inputs.reshape(len(inputs), -1, 2)
        value, slope = self._kind.evidence(np.where(prior > 0, prior, np.nan), self._distinct)
        slope = self._counts @ slope if prior.shape[1] == 1 else slope
        return self._log_base + value @ self._counts, slope.reshape(inputs.shape)

    def _posterior(self, inputs: Array) -> Array:
        both = inputs.reshape(len(inputs), -1, 2) + self._s
        return np.moveaxis(both, -1, 0).reshape(2, -1, *self._shape)

    def draw(self, inputs: Array, rng: np.random.Generator) -> Values:
        a, b = self._posterior(inputs)
        return {self._name: self._kind.frozen(a, b).rvs(size=a.shape, random_state=rng)}

    def mode(self, inputs: Array) -> Values:
        return {self._name: self._kind.mode(*self._posterior(inputs))}

    def conditionals(self, inputs: Array) -> dict[str, Conditionals]:
        return {self._name: partial(self._at, self._posterior(inputs))}

    def _at(self, both: Array, where: tuple[Array, ...]) -> Frozen:
        return self._kind.frozen(both[0][where], both[1][where])
