"""The density of some unknowns, with the others integrated out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Frozen, Tensor, Values, count_of
from bayes_est.base.threads import stretches
from bayes_est.engine.density import CALLS_IN_A_SEARCH, Density, Objective

_CELLS_AT_ONCE = 1 << 16

type Conditionals = Callable[[Any], Frozen]
"""From positions among some values of the other unknowns, to a variable's distribution at each."""


class Integral(ABC):
    """The likelihood of some observed variables, averaged over some unknowns. It depends on the
    other unknowns through one vector, `inputs`. Its methods take rows of that."""

    unknowns: list[Tensor]
    terms: list[Tensor]
    """The observed variables and Potentials that it accounts for."""
    inputs: Tensor
    how: str
    """To follow "integrated out"."""
    cells: int
    """That one row keeps in memory for its value."""
    drawn_cells: int = 0
    """And for its unknowns, if that is more."""
    seconds: float
    slowest = 0.03
    """Seconds, past which NUTS on the whole model is far quicker than importance sampling."""

    @abstractmethod
    def log_value(self, inputs: Array, slopes: bool) -> tuple[Array, Array]:
        """With its gradient in the inputs, if `slopes`."""

    def log_values(self, parts: list[Array], slopes: bool) -> list[tuple[Array, Array]]:
        return [self.log_value(part, slopes) for part in parts]

    @abstractmethod
    def draw(self, inputs: Array, rng: np.random.Generator) -> Values:
        """One for each row, from the unknowns' conditional posterior."""

    @abstractmethod
    def mode(self, inputs: Array) -> Values: ...

    def probe(self, inputs: Array, rng: np.random.Generator) -> tuple[Values, Array]:
        """For the density test: likely values, and their conditional log density."""
        raise NotImplementedError

    def conditionals(self, inputs: Array) -> dict[str, Conditionals]:
        """Of the unknowns that have a closed form."""
        return {}

    def error(self, inputs: Array) -> Array:
        """Of `log_value`."""
        return np.zeros(len(inputs))

    def likely(self) -> Array | None:
        """Inputs near those that maximise it, with NaN for any that it cannot guess."""
        return None


def in_parts(rows: Array, cells: int) -> list[Array]:
    return [rows[part] for part in stretches(len(rows), max(1, _CELLS_AT_ONCE // cells))]


@dataclass(frozen=True, eq=False)
class Marginal(Density):
    """Its program holds the rest of the model, and a term that is linear in the integrals'
    inputs. With their slopes as its data, that term carries them back to the coordinates."""

    integrals: Sequence[tuple[Integral, slice]] = ()

    @property
    def seconds(self) -> float:
        return super().seconds + sum(integral.seconds for integral, _ in self.integrals)

    @property
    def is_left_to_nuts(self) -> bool:
        largest = max((integral for integral, _ in self.integrals), key=lambda each: each.seconds)
        return self.seconds > largest.slowest

    def _inputs(self, values: Values, batch: tuple[int, ...]) -> Array:
        packed = self.program.declared.pack(values, (*batch, 1))
        return self.program.to_hidden(packed, self.data).reshape(-1, self.integrals[-1][1].stop)

    def inputs_at(self, values: Values) -> list[tuple[Integral, Array]]:
        """For values along a first axis, without one of copies."""
        declared = {name: values[name][:, None] for name in self.program.declared.shapes}
        inputs = self._inputs(declared, (count_of(declared),))
        return [(integral, inputs[:, where]) for integral, where in self.integrals]

    def _integrated(
        self, values: Values, batch: tuple[int, ...], slopes: bool = False
    ) -> tuple[Array, Array]:
        inputs = self._inputs(values, batch)
        usable = np.flatnonzero(np.isfinite(inputs).all(axis=1))
        total, gradient = np.full(len(inputs), -np.inf), np.zeros_like(inputs)
        total[usable] = 0.0
        with np.errstate(all="ignore"):
            for integral, where in self.integrals:
                parts = in_parts(usable, integral.cells)
                found = integral.log_values([inputs[rows, where] for rows in parts], slopes)
                for rows, (value, slope) in zip(parts, found, strict=True):
                    total[rows] += value
                    gradient[rows, where] = slope
        return np.where(np.isfinite(total), total, -np.inf).reshape(*batch, 1), gradient

    def objective(self, jacobian: bool) -> Objective:
        kernel = self.program.sampling_objective if jacobian else self.program.mode_objective
        rest = super().objective(jacobian)

        def objective(x: Array) -> tuple[Array, Array]:
            value, slopes = self._integrated(self.values(x), x.shape[:-2], slopes=True)
            gradient = kernel(x.reshape(1, -1, self.size), slopes, calls=CALLS_IN_A_SEARCH)[..., 1:]
            gradient = gradient.reshape(x.shape)
            return np.where(
                np.isfinite(gradient).all(axis=-1), rest(x)[0] + value, -np.inf
            ), gradient

        return objective

    def levels(self, x: Array, jacobian: bool) -> Array:
        return super().levels(x, jacobian) + self._integrated(self.values(x), x.shape[:-2])[0]

    def terms(self, values: Values, batch: tuple[int, ...] = ()) -> tuple[Array, Array]:
        prior, likelihood = super().terms(values, batch)
        return prior, likelihood + self._integrated(values, batch)[0]

    def recovered(self, values: Values, rng: np.random.Generator | None) -> Values:
        """The integrated unknowns at each of these values: drawn, or else at their mode."""
        found: Values = {}
        with np.errstate(all="ignore"):
            for integral, inputs in self.inputs_at(values):
                parts = [
                    integral.mode(rows) if rng is None else integral.draw(rows, rng)
                    for rows in in_parts(inputs, max(integral.cells, integral.drawn_cells))
                ]
                found |= {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}
        return found
