"""Numeric columns that are jointly normal within a class."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Values, cholesky, count_of, diagonal, invert_factor
from bayes_est.base.text import counted
from bayes_est.classify.core import compiled
from bayes_est.classify.core.targets import Targets
from bayes_est.classify.table.factors import Draws, TermFactor, grouped
from bayes_est.classify.table.features import FeatureTable, require_finite
from bayes_est.classify.table.gaps import directions
from bayes_est.classify.table.normals import FARTHEST, NORMAL_DF
from bayes_est.distributions.multivariate import MultivariateT
from bayes_est.distributions.univariate import log_rising
from bayes_est.statistics.rows import Rows

_CELLS_IN_CACHE = 1 << 14


class VectorColumns(TermFactor):
    """A missing value is marginalised, by leaving its row and column out of the covariance."""

    def read(self, table: FeatureTable) -> Array:
        return table.numbers(self.columns)

    @property
    def parameters(self) -> int:
        return 4 * len(self.columns) ** 2

    @property
    def _shared(self) -> bool:
        return self.term.estimator.is_shared("cov")

    def descriptions(self) -> Iterator[tuple[Any, str]]:
        kind = "one covariance for all classes" if self._shared else "a covariance for each class"
        kind = "known covariance" if "cov" in self.term.estimator.known else kind
        return ((column, f"MvNormal, {kind}") for column in self.columns)

    def cause(self, index: int) -> str:
        s: Any = self.digest.statistic
        scatter = s.scatter.sum(axis=0) if self._shared else s.scatter[index]
        whose = "the shared covariance" if self._shared else "its covariance"
        rows, means = (s.count.sum(), (s.count > 0).sum()) if self._shared else (s.count[index], 1)
        if rows - means < len(self.columns):
            sizes = f"{counted(rows, 'row')} for {counted(len(self.columns), 'column')}"
            return f"{whose} is singular, with only {sizes}"
        for j in np.flatnonzero(diagonal(scatter) == 0)[:1]:
            return f"{whose} is singular, because column {self.columns[j]!r} is constant within it"
        return f"{whose} is singular, because the columns are collinear"

    def _likelihood(self, values: Values) -> MultivariateT:
        """With a class axis in both the mean and the covariance."""
        estimator = self.part.estimator
        own = {
            name: np.expand_dims(value, -1 - estimator.parameter(name).domain.ndim)
            if estimator.is_shared(name)
            else value
            for name, value in values.items()
        }
        distribution: Any = estimator.likelihood(self.part.theta(own))
        return distribution

    @cached_property
    def _distribution(self) -> MultivariateT:
        """With exactly one axis, of classes."""
        if self.method.plugs_in:
            found: Any = self._likelihood(self.point(self.digest.statistic.count > 0))
        else:
            found = self.part.estimator.predictive(self.part.law)
        size, d = len(self.classes), len(self.columns)
        loc, shape = (
            np.broadcast_to(found.loc, (size, d)),
            np.broadcast_to(found.shape, (size, d, d)),
        )
        return MultivariateT(loc, shape, np.broadcast_to(found.df, size))

    @cached_property
    def _student(self) -> tuple[Array, ...]:
        """The log density is peak − power × log(1 + |whitening (x − loc)|²)."""
        found = self._distribution
        df = np.minimum(found.df, NORMAL_DF)
        whitening = invert_factor(cholesky(found.shape)) / np.sqrt(df)[:, None, None]
        return found.loc, whitening, (df + found.dim) / 2, found.logpdf(found.loc)

    def tamed(self, reading: Array) -> Array:
        require_finite(reading, self.columns)
        pooled: Any = self.digest.statistic.pooled().take(0)
        spread = np.sqrt(diagonal(pooled.scatter) / max(pooled.count, 1e-300))
        reach = FARTHEST * np.where(spread > 0, spread, 1.0)
        with np.errstate(over="ignore"):
            excess = np.nan_to_num(abs(reading) / reach, posinf=1e308).max(axis=1, keepdims=True)
        # Scaling the whole row keeps its direction, which is all that decides so far out.
        return np.clip(reading / np.maximum(excess, 1.0), -reach, reach)

    def log_density(self, reading: Array) -> Array:
        if self.part.law is None and not self.method.plugs_in:
            return self.averaged(reading)
        loc, whitening, power, peak = self._student
        known = ~np.isnan(peak)[:, None]  # a class without an estimate gets NaN from its peak
        loc, whitening = np.where(known, loc, 0), np.where(known[..., None], whitening, 0)
        logs, finite = _distances(reading, loc, whitening), np.empty(len(reading), dtype=bool)

        def finish(first: int, last: int) -> None:
            some = logs[:, first:last]
            np.isfinite(some).all(axis=0, out=finite[first:last])
            np.log1p(some, out=some)
            some *= -power[:, None]
            some += peak[:, None]

        compiled.by_stretches(finish, len(reading))
        awkward = np.flatnonzero(~finite)
        if len(awkward):
            require_finite(reading, self.columns)
            for rows in self._chunks(len(awkward), len(self.columns)):
                logs[:, awkward[rows]] = self._with_gaps(self.tamed(reading[awkward[rows]])).T
        return logs.T

    def _with_gaps(self, x: Array) -> Array:
        """A common pattern of gaps has its own matrices factorised. For a rare one it is quicker
        to project each row."""
        found, absent, d = self._distribution, np.isnan(x), x.shape[1]
        lacking, which = absent.sum(axis=1), _patterns(x)
        rare = (np.bincount(which)[which] * lacking**2 <= d**2) & (lacking > 0) & (lacking < d)
        logs = np.full((len(x), len(self.classes)), np.nan)
        whole = MultivariateT(found.loc[None, None], found.shape[None, None], found.df)
        logs[~rare] = _marginal(whole, x[~rare])[0]
        x, absent, rare = x[rare], absent[rare], np.flatnonzero(rare)
        for k, (loc, whitening, power, peak) in enumerate(zip(*self._student, strict=True)):
            if np.isnan(peak):
                continue
            white = np.where(absent, 0.0, x - loc) @ whitening.T
            for some, basis, volume in directions(whitening, absent):
                rest = white[some] - np.matvec(basis, np.vecmat(white[some], basis))
                half = basis.shape[-1] / 2
                top = peak - log_rising(power - half, half) + half * np.log(np.pi) - volume / 2
                logs[rare[some], k] = top - (power - half) * np.log1p(np.vecdot(rest, rest))
        return logs

    def given(self, draws: Draws, reading: Array) -> Array:
        logs = _marginal(self._likelihood(draws[0]), reading)
        return np.broadcast_to(logs, (*logs.shape[:2], len(self.classes)))[..., None]

    def rows_of_parts(self, reading: Array, targets: Targets) -> Iterator[Rows]:
        rows = grouped(Rows({"y": reading}, width=len(self.columns)), targets)
        yield rows[~np.isnan(reading).any(axis=1)]

    def simulate(self, draws: Draws, column: Any, codes: Array, rng: np.random.Generator) -> Array:
        found, j = self._likelihood(draws[0]), self.columns.index(column)
        shape = (count_of(draws[0]), 1, len(self.classes))
        mu, variance = (
            np.broadcast_to(a, shape) for a in (found.loc[..., j], found.shape[..., j, j])
        )
        return rng.normal(mu[:, 0, codes], np.sqrt(variance[:, 0, codes]))


def _distances(reading: Array, loc: Array, whitening: Array) -> Array:
    if compiled.pays(reading.size * len(loc)) and loc.shape[1] <= compiled.MOST_JOINT_COLUMNS:
        spare, distances = (0, -loc.shape[1] % 4), np.zeros((len(loc), len(reading)))
        given = reading, loc, np.pad(whitening, ((0, 0), spare, spare)), distances
        compiled.by_stretches(partial(compiled.kernels().distances, *given), len(reading))
        return distances
    distances, step = np.empty((len(loc), len(reading))), max(256, _CELLS_IN_CACHE // loc.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, len(reading), step):
            x = np.array(reading[start : start + step].T, order="C")
            for k in range(len(loc)):
                z = whitening[k] @ (x - loc[k, :, None])
                np.einsum("ji,ji->i", z, z, out=distances[k, start : start + step])
    return distances


def _patterns(x: Array) -> Array:
    """A number for each row, which those with the same gaps share."""
    packed = np.ascontiguousarray(np.packbits(np.isnan(x), axis=1))
    return np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]


def _marginal(whole: MultivariateT, x: Array) -> Array:
    """Log densities (draws, rows, classes) of the values that are present. The parameters lead
    with (draws, 1 or rows, classes), less any leading axes along which they do not vary."""
    loc, shape = np.array(whole.loc, ndmin=4, copy=None), np.array(whole.shape, ndmin=5, copy=None)
    logs = np.zeros((max(len(loc), len(shape)), len(x), max(loc.shape[2], shape.shape[2])))
    which = _patterns(x)
    order = np.argsort(which, kind="stable")
    for rows in np.split(order, np.cumsum(np.bincount(which))[:-1]) if len(x) else ():
        if not len(seen := np.flatnonzero(~np.isnan(x[rows[0]]))):
            continue
        mean, spread = (a if a.shape[1] == 1 else a[:, rows] for a in (loc, shape))
        part = MultivariateT(mean[..., seen], spread[..., seen[:, None], seen], whole.df)
        logs[:, rows] = part.logpdf(x[rows[:, None], seen][:, None, :])
    return logs
