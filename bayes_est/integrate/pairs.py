"""A conjugate pair under a population, such as beta rates: exact, for all groups at once.

Given its population, the unknown has a log prior that is linear in a few functions of it. The pair
is conjugate if the log likelihood is linear in the same ones. The coefficients are the statistics.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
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

_MOST_SHARES = 200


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
    tried: Array
    """Values that settle the coefficients, and then values far apart that must confirm them."""

    def statistics(self, logs: Array) -> Array:
        """From log likelihoods (tried, groups), each group's constant and coefficients."""
        design = np.column_stack([np.ones(len(logs)), *self.functions(self.tried)])
        if not np.isfinite(logs).all():
            raise Mismatch("its likelihood rules out some of its values")
        first = slice(design.shape[1])
        found = np.linalg.solve(design[first], logs[first])
        found[1:] = np.where(abs(found[1:]) < 1e-13 * abs(logs[first]).max(axis=0), 0, found[1:])
        allowed = 1e-9 * (abs(design) @ abs(found)) + 1e-9 + 1e-13 * abs(design).sum(1)[:, None]
        if (abs(design @ found - logs) > allowed).any() or (found[1:] < 0).any():
            raise Mismatch("its likelihood is not conjugate to it")
        return found.T


_POSITIVE = np.array([0.5, 1.0, 3.0, 1e-6, 40.0, 1e6])
_BETA = Conjugate(
    lambda p: [np.log(p), np.log1p(-p)],
    _of_shares,
    stats.beta,
    lambda a, b: np.where((a > 1) & (b > 1), (a - 1) / (a + b - 2), 1.0 * (a > b)),
    np.array([0.2, 0.5, 0.8, 1e-6, 0.37, 1 - 1e-6]),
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
        if graph.ranges.is_changed(rv) or not self.terms:
            raise Mismatch("its prior is no conjugate one")
        self._kind, prior = self._read(rv)
        if rv in trace.sources_of(others) or any(trace.parents(y) != [rv] for y in self.terms):
            raise Mismatch("its likelihood holds other unknowns")
        totals: Any = sum(self._statistics(graph, rv, y) for y in self.terms)
        self._log_base, self._s = totals[:, 0].sum(), np.maximum(totals[:, 1:], 0)
        self._width = self._s.shape[1]
        shared = np.size(trace.value(prior)) == self._width
        whole = (*self._groups, self._width)
        self.inputs = (prior if shared else pt.broadcast_to(prior, whole)).astype("float64").ravel()
        self._distinct, self._counts = self._s, np.ones(len(self._s), dtype=np.intp)
        if shared:
            self._distinct, self._counts = np.unique(self._s.round(11), axis=0, return_counts=True)
        self.cells, self.drawn_cells = 2 * self._distinct.size, 2 * self._s.size
        self.seconds = 1e-6 + 2e-7 * self._distinct.size

    def _read(self, rv: Tensor) -> tuple[Conjugate, Tensor]:
        """With the prior's arguments along a last axis."""
        if op_name(rv) not in CONJUGATE:
            raise Mismatch("its prior is no conjugate one")
        return CONJUGATE[op_name(rv)], pt.stack(pt.broadcast_arrays(*hyperparameters(rv)), axis=-1)

    @property
    def _groups(self) -> tuple[int, ...]:
        return self._shape[: len(self._shape) + 1 - self._kind.tried.ndim]

    def _statistics(self, graph: ModelGraph, rv: Tensor, y: Tensor) -> Array:
        """For each group, the constant and the coefficients."""
        trace, tried = graph.trace, self._kind.tried
        links = [graph.links(slot) for slot in arguments(y) if trace.sources(slot)]
        term = links[0].monomial if len(links) == 1 else None
        if term is None or term.source is not rv:
            raise Mismatch("it reaches the likelihood through a link")
        shape = trace.shape(y)[: y.ndim - getattr(y.owner.op, "ndim_supp", 0)]
        groups = np.broadcast_to(term.index, links[0].shape) // tried[0].size
        try:
            groups = np.broadcast_to(groups, shape + tried.shape[1:]).reshape(-1, tried[0].size)
        except ValueError:
            raise Mismatch("a row holds several of its groups") from None
        if (groups != groups[:, :1]).any():
            raise Mismatch("a row holds several of its groups")
        draws = {
            k.name: np.broadcast_to(v, (len(tried), *v.shape)) for k, v in trace.unknown.items()
        }
        everywhere = tried.reshape(len(tried), *[1] * len(self._groups), *tried.shape[1:])
        draws[rv.name] = everywhere * np.ones(self._shape)
        logs = graph.densities.of_rows(y, np.arange((shape or (1,))[0]), draws)
        count = int(np.prod(self._groups))
        return self._kind.statistics(
            np.stack([np.bincount(groups[:, 0], row, count) for row in logs])
        )

    def log_value(self, inputs: Array, slopes: bool) -> tuple[Array, Array]:
        prior = inputs.reshape(len(inputs), -1, self._width)
        value, slope = self._kind.evidence(np.where(prior > 0, prior, np.nan), self._distinct)
        slope = self._counts @ slope if prior.shape[1] == 1 else slope
        return self._log_base + value @ self._counts, slope.reshape(inputs.shape)

    def _posterior(self, inputs: Array) -> Array:
        """The two arguments of each element's distribution."""
        both = inputs.reshape(len(inputs), -1, self._width) + self._s
        return np.moveaxis(both, -1, 0).reshape(2, -1, *self._shape)

    def draw(self, inputs: Array, rng: np.random.Generator) -> Values:
        a, b = self._posterior(inputs)
        return {self._name: self._kind.frozen(a, b).rvs(size=a.shape, random_state=rng)}

    def probe(self, inputs: Array, rng: np.random.Generator) -> tuple[Values, Array]:
        a, b = self._posterior(inputs)
        values = (each := self._kind.frozen(a, b)).ppf(rng.uniform(0.3, 0.7, a.shape))
        return {self._name: values}, each.logpdf(values).reshape(len(inputs), -1).sum(axis=1)

    def mode(self, inputs: Array) -> Values:
        return {self._name: self._kind.mode(*self._posterior(inputs))}

    def conditionals(self, inputs: Array) -> dict[str, Conditionals]:
        return {self._name: partial(self._at, self._posterior(inputs))}

    def _at(self, both: Array, where: tuple[Array, ...]) -> Frozen:
        return self._kind.frozen(both[0][where], both[1][where])


class SharesPair(Pair):
    """Dirichlet shares, of which each is a beta."""

    def _read(self, rv: Tensor) -> tuple[Conjugate, Tensor]:
        if (count := self._shape[-1]) > _MOST_SHARES:
            raise Mismatch("it has too many shares")
        far = np.exp(np.random.default_rng(0).uniform(-10, 0, (3, count)))
        tried = np.vstack([1 + count * np.eye(count + 1, count), far])
        tried /= tried.sum(axis=1, keepdims=True)
        kind = replace(_BETA, functions=lambda p: list(np.log(p).T), tried=tried)
        return kind, arguments(rv)[0]

    def _counts_at(self, inputs: Array) -> Array:
        return (inputs.reshape(len(inputs), -1, self._width) + self._s).reshape(-1, *self._shape)

    def _posterior(self, inputs: Array) -> Array:
        a = self._counts_at(inputs)
        return np.stack([a, a.sum(axis=-1, keepdims=True) - a])

    def draw(self, inputs: Array, rng: np.random.Generator) -> Values:
        a = self._counts_at(inputs)
        logs = stats.loggamma.rvs(a, size=a.shape, random_state=rng)  # a gamma could underflow
        return {self._name: special.softmax(logs, axis=-1)}

    def probe(self, inputs: Array, rng: np.random.Generator) -> tuple[Values, Array]:
        a = self._counts_at(inputs)
        shares = special.softmax(np.log(a) + rng.uniform(-1, 1, a.shape) / np.sqrt(1 + a), axis=-1)
        logs = ((a - 1) * np.log(shares) - special.gammaln(a)).sum(-1) + special.gammaln(a.sum(-1))
        return {self._name: shares}, logs.reshape(len(inputs), -1).sum(axis=1)

    def mode(self, inputs: Array) -> Values:
        a = self._counts_at(inputs)
        above = np.maximum(a - 1, 0)
        above = np.where(above.any(-1, keepdims=True), above, a == a.max(-1, keepdims=True))
        return {self._name: above / above.sum(axis=-1, keepdims=True)}


def pair(graph: ModelGraph, rv: Tensor) -> Pair:
    return (SharesPair if op_name(rv) == "DirichletRV" else Pair)(graph, rv)
