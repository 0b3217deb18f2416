"""What is left of a posterior when the data fit perfectly: all its mass at one point."""

from dataclasses import dataclass

import numpy as np

from bayes_est.base.arrays import Array, Frozen, Values
from bayes_est.conjugate.law import Law
from bayes_est.distributions.derived import PointMass


@dataclass(frozen=True, eq=False)
class Certain(Law):
    values: Values

    @property
    def proper(self) -> Array:
        return np.array(True)

    def log_normaliser(self) -> Array:
        return np.zeros(())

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
