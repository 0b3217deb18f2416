"""What is left of a posterior when the data fit perfectly: all its mass at one point."""

from dataclasses import dataclass

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.arrays import Frozen
from bayes_est.base.arrays import Values
from bayes_est.conjugate.law import Law
from bayes_est.distributions.base import Distribution


class PointMass(Distribution):
    def __init__(self, value: Array) -> None:
        self.value = np.asarray(value, dtype=float)

    def mean(self) -> Array:
        return self.value.copy()[()]

    def std(self) -> Array:
        return np.zeros_like(self.value)[()]

    def ppf(self, q: Array) -> Array:
        return np.where((np.asarray(q) >= 0) & (np.asarray(q) <= 1), self.value, np.nan)[()]

    def cdf(self, x: Array) -> Array:
        return 1.0 * (x >= self.value)

    def logpdf(self, x: Array) -> Array:
        return np.where(x == self.value, np.inf, -np.inf)[()]


@dataclass(frozen=True, eq=False)
class Certain(Law):
    values: Values

    @property
    def proper(self) -> Array:
        return np.True_

    def log_normaliser(self) -> Array:
        return 0.0

    def logpdf(self, values: Values) -> Array:
        hits = [
            np.all(values[k] == v, axis=tuple(range(-v.ndim, 0))) for k, v in self.mode().items()
        ]
        return np.where(np.all(hits, axis=0), np.inf, -np.inf)

    def marginals(self) -> dict[str, Frozen]:
        return {name: PointMass(value) for name, value in self.values.items()}

    def mode(self) -> Values:
        return {name: np.asarray(value) for name, value in self.values.items()}

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        return {name: np.full(size + value.shape, value) for name, value in self.mode().items()}

    def uniforms(self, values: Values) -> Values:
        return {}
