"""Numeric columns that are independent normals within a class, all handled at once."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from bayes_est.api.fit import Fit
from bayes_est.base.arrays import LOG_2PI, Array, Values
from bayes_est.classify.core import compiled
from bayes_est.classify.core.parts import Method, Part
from bayes_est.classify.core.targets import Targets
from bayes_est.classify.table.defaults import normal_inverse_gamma
from bayes_est.classify.table.factors import ColumnFactor, Draws, grouped
from bayes_est.classify.table.features import FeatureTable, require_finite
from bayes_est.classify.table.left_out import of_columns
from bayes_est.classify.table.moments import mapped
from bayes_est.classify.table.shrinkage import class_scales, diagonal_prior, spherical_prior
from bayes_est.classify.table.tails import TailMoments
from bayes_est.conjugate.normal import NormalInverseGamma
from bayes_est.distributions.univariate import log_half_step
from bayes_est.families.normal import Normal
from bayes_est.statistics.digest import Digest, Labels
from bayes_est.statistics.rows import Rows

FARTHEST = 1e100
"""In standard deviations. Values beyond are moved here, where their squares still exist."""
NORMAL_DF = 2.0**200
"""Student's t with this many degrees of freedom is the normal, to rounding."""
_CELLS_IN_CACHE = 1 << 15
_SERIES_DF = 2000


class NormalColumns(ColumnFactor):
    """A mean and a variance for each class and column, under the default prior."""

    def __init__(
        self, columns: Labels, classes: Labels, moments: TailMoments, method: Method, counts: Array
    ) -> None:
        self.columns, self.classes, self.method, self._counts = columns, classes, method, counts
        self.tails = moments
        self.moments = replace(moments.plain, log_base=-LOG_2PI / 2 * moments.count)

    def read(self, table: FeatureTable) -> Array:
        return table.numbers(self.columns)

    def descriptions(self) -> Iterator[tuple[Any, str]]:
        return ((column, "Normal") for column in self.columns)

    def marginal(self, columns: Collection[Any]) -> ColumnFactor:
        kept = [j for j, name in enumerate(self.columns) if name in columns]
        names, tails = (
            tuple(self.columns[j] for j in kept),
            mapped(self.tails, lambda a: a[:, kept]),
        )
        return NormalColumns(names, self.classes, tails, self.method, self._counts)

    # The posterior, as arrays of the shape (classes, columns)

    @cached_property
    def _prior(self) -> NormalInverseGamma:
        return diagonal_prior(self.tails)

    @cached_property
    def _law(self) -> Any:
        prior = Normal().flat.prior_law(0) if self.method.rule == "mle" else self._prior
        return Normal().updated(prior, self.moments)

    def _digest(self, index: Any, groups: Labels) -> Digest:
        statistic = self.moments.take(index)
        n = float(statistic.count.sum())
        return Digest(statistic, n, round(n), 0, groups, None, None)

    @cached_property
    def parts(self) -> list[Part]:
        parts = []
        for j, column in enumerate(self.columns):
            estimator = Normal(prior=normal_inverse_gamma(self._prior.take((..., j))))
            fit = Fit.of(estimator, self._digest((slice(None), j), self.classes))
            parts.append(Part(str(column), fit, self.method))
        return parts

    def _stacked(self, values: list[Values]) -> Values:
        return {name: np.stack([each[name] for each in values], -1) for name in values[0]}

    def _mode(self) -> Values:
        mode: Values = self._law.mode()
        return mode

    def _point(self) -> Values:
        mode = self._mode()
        undefined = np.isnan(mode["mu"] + mode["variance"]) & (self._counts > 0)[:, None]
        for index, j in np.argwhere(undefined)[:1]:
            column = f"column {self.columns[j]!r}"
            seen = self.moments.count[index, j] > 0
            self.refuse(index, f"{column} {'is constant' if seen else 'has no value'} within it")
        if self.method.engine == "pymc":
            return self._stacked([part.point for part in self.parts])
        return mode

    # Densities

    @cached_property
    def _student(self) -> tuple[Array, ...]:
        """The log density of a cell is peak − power × log(1 + ((x − loc) × rate)²)."""
        if self.method.plugs_in:
            distribution = Normal().likelihood(Normal().complete(self._point()))
            df, (loc, scale) = NORMAL_DF, distribution.args
        else:
            distribution = Normal().predictive(self._law)
            df, loc, scale = distribution.args
        peak = log_half_step(df / 2) - LOG_2PI / 2 - np.log(scale)
        terms = loc, 1 / (scale * np.sqrt(df)), (df + 1) / 2, peak
        return tuple(np.array(term, order="C") for term in np.broadcast_arrays(*terms))

    def tamed(self, reading: Array) -> Array:
        require_finite(reading, self.columns)
        pooled = self.moments.pooled().take(0)
        reach = FARTHEST * np.sqrt(pooled.scatter / pooled.count)
        return np.clip(reading, pooled.mean - reach, pooled.mean + reach)

    def log_density(self, reading: Array) -> Array:
        if self.method.engine == "pymc" and not self.method.plugs_in:
            return self.averaged(reading)
        sums = self._sums(reading)
        if np.isinf(sums).any():
            sums = self._sums(self.tamed(reading))
        sums[np.isnan(self._student[3]).any(axis=1)] = np.nan
        return sums.T

    def _sums(self, reading: Array) -> Array:
        loc, rate, power, peak = self._student
        if compiled.pays(reading.size * len(loc)) and np.median(power) > _SERIES_DF / 2:
            sums, kernel = np.zeros((len(loc), len(reading))), compiled.kernels().student_sums
            compiled.by_stretches(partial(kernel, reading, *self._student, sums), len(reading))
            return sums
        sums, step = np.empty((len(loc), len(reading))), max(16, _CELLS_IN_CACHE // loc.shape[1])
        for start in range(0, len(reading), step):
            x = np.array(reading[start : start + step].T, order="C")
            missing = np.isnan(x)
            gaps = bool(missing.any())
            peaks = peak @ ~missing if gaps else peak.sum(axis=1, keepdims=True)
            for k in range(len(loc)):
                with np.errstate(over="ignore"):
                    z = x - loc[k, :, None]
                    z *= rate[k, :, None]
                    np.log1p(np.square(z, out=z), out=z)
                if gaps:
                    z[missing] = 0
                sums[k, start : start + step] = peaks[k] - power[k] @ z
        return sums

    def left_out(self, reading: Array, truth: Array, weights: Array) -> Array:
        logs, within = np.empty((len(reading), len(self.classes))), class_scales(self.moments)[1]
        for rows in self._chunks(len(reading), 32 * len(self.columns)):
            some = reading[rows], truth[rows], weights[rows]
            logs[rows] = of_columns(self.moments, self._prior, within, *some)
        return logs

    def draw(self, rng: np.random.Generator, size: tuple[int, int]) -> Draws:
        if self.method.engine == "pymc":
            return super().draw(rng, size)
        values = self._law.draw(rng, size)
        return [{k: v[..., j] for k, v in values.items()} for j in range(len(self.columns))]

    def given(self, draws: Draws, reading: Array) -> Array:
        x = reading[:, None, :]
        logs = Normal().likelihood(Normal().complete(self._stacked(draws))).logpdf(x)
        return np.where(np.isnan(x), 0.0, logs)

    def rows_of_parts(self, reading: Array, targets: Targets) -> Iterator[Rows]:
        return (grouped(Rows({"y": y}), targets)[~np.isnan(y)] for y in reading.T)

    def simulate(self, draws: Draws, column: Any, codes: Array, rng: np.random.Generator) -> Array:
        theta, j = self._stacked(draws), self.columns.index(column)
        mu, variance = np.broadcast_arrays(theta["mu"], theta["variance"])
        return rng.normal(mu[:, 0, codes, j], np.sqrt(variance[:, 0, codes, j]))


class SphericalColumns(NormalColumns):
    """One variance for each class. A part is a class, and its groups are the columns."""

    def descriptions(self) -> Iterator[tuple[Any, str]]:
        return ((column, "Normal, one variance for each class") for column in self.columns)

    def marginal(self, columns: Collection[Any]) -> ColumnFactor:
        return self  # every column bears on the one variance

    @cached_property
    def parts(self) -> list[Part]:
        law, parts = spherical_prior(self.tails), []
        for k, label in enumerate(self.classes):
            prior = normal_inverse_gamma(replace(law, kappa=law.kappa[k], beta=law.beta[k]))
            fit = Fit.of(Normal(prior=prior, shared="variance"), self._digest(k, self.columns))
            parts.append(Part(str(label), fit, self.method))
        return parts

    def _stacked(self, values: list[Values]) -> Values:
        mu = np.stack([each["mu"] for each in values], axis=-2)
        return {"mu": mu, "variance": np.stack([v["variance"] for v in values], -1)[..., None]}

    def _laws(self) -> list[Any]:
        return [part.closed_form for part in self.parts]

    def _mode(self) -> Values:
        return self._stacked([law.mode() for law in self._laws()])

    def log_density(self, reading: Array) -> Array:
        if self.method.plugs_in or self.method.engine == "pymc":
            return super().log_density(reading)
        # A common variance that is unknown ties the columns into one multivariate t.
        reading, result = self.tamed(reading), np.empty((len(reading), len(self.classes)))
        students = [Normal().predictive(law).args for law in self._laws()]
        for rows in self._chunks(len(reading), len(self.columns)):
            x = reading[rows]
            seen = ~np.isnan(x)
            d = seen.sum(axis=1)
            for k, (df, loc, scale) in enumerate(students):
                distance = np.nansum(np.square((x - loc) / scale), axis=1)
                volume = seen @ np.log(scale) + d / 2 * np.log(df[0] * np.pi)
                half = np.maximum(d, 1) / 2
                gammas = np.where(d > 0, special.gammaln(half) - special.betaln(df[0] / 2, half), 0)
                result[rows, k] = gammas - volume - (df[0] + d) / 2 * np.log1p(distance / df[0])
        return result

    def draw(self, rng: np.random.Generator, size: tuple[int, int]) -> Draws:
        return ColumnFactor.draw(self, rng, size)

    def given(self, draws: Draws, reading: Array) -> Array:
        return super().given(draws, reading).sum(axis=-1, keepdims=True)

    def rows_of_parts(self, reading: Array, targets: Targets) -> Iterator[Rows]:
        for k in range(len(self.classes)):
            row, column = np.nonzero(~np.isnan(reading) & (targets.codes == k)[:, None])
            weights = None if targets.weights is None else targets.weights[row]
            yield Rows({"y": reading[row, column]}, weights, column, len(self.columns))
