"""Independent laws as one. With none at all, it is the law of a model without unknowns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Frozen, Values
from bayes_est.conjugate.law import Law


@dataclass(frozen=True, eq=False)
class Product(Law):
    parts: tuple[Law, ...] = ()

    def _map(self, change: Callable[[Array], Array]) -> Product:
        return Product(tuple(part._map(change) for part in self.parts))

    def _joined(self, of: Callable[[Law], dict[str, Any]]) -> dict[str, Any]:
        return {name: value for part in self.parts for name, value in of(part).items()}

    @property
    def unimodal(self) -> bool:  # type: ignore[override]
        return all(part.unimodal for part in self.parts)

    @property
    def proper(self) -> Array:
        return reduce(np.logical_and, (part.proper for part in self.parts), np.array(True))

    def log_normaliser(self) -> Array:
        return sum((part.log_normaliser() for part in self.parts), np.zeros(()))

    def logpdf(self, values: Values) -> Array:
        return sum((part.logpdf(values) for part in self.parts), np.zeros(()))

    def marginals(self) -> dict[str, Frozen]:
        return self._joined(lambda part: part.marginals())

    def mode(self) -> Values:
        return self._joined(lambda part: part.mode())

    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        return self._joined(lambda part: part.draw(rng, size))

    def uniforms(self, values: Values) -> Values:
        return self._joined(lambda part: part.uniforms(values))
