"""What every conjugate prior and posterior can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from bayes_est.base.arrays import Array, Frozen, Values, expand


@dataclass(frozen=True, eq=False)
class Law(ABC):
    """A joint distribution of a family's unknowns. A posterior has the type of its prior.

    Array fields are hyperparameters; in a posterior all of them lead with the batch axes
    (groups, rows or replicates). Improper priors are the limits of these forms. Densities and
    modes refer to the variables on which the prior was stated.
    """

    unimodal: ClassVar[bool] = True
    """Whether a search from one starting point is enough."""

    @property
    @abstractmethod
    def proper(self) -> Array:
        """For each member of the batch, whether it integrates to one."""

    @abstractmethod
    def log_normaliser(self) -> Array:
        """Log integral of the kernel; the evidence is a ratio of two of these."""

    @abstractmethod
    def logpdf(self, values: Values) -> Array: ...

    @abstractmethod
    def marginals(self) -> dict[str, Frozen]: ...

    @abstractmethod
    def mode(self) -> Values:
        """The joint mode, NaN where there is no single finite one. Defined for improper laws."""

    def mode_errors(self) -> Values | None:
        """Standard errors of every form from the curvature at the mode, where they are known."""
        return None

    @abstractmethod
    def draw(self, rng: np.random.Generator, size: tuple[int, ...]) -> Values:
        """Draws of shape size + batch + the variable's own."""

    @abstractmethod
    def uniforms(self, values: Values) -> Values:
        """Conditional CDFs, which are independent uniforms if and only if values follow the law."""

    @classmethod
    def geometric_mean(cls, laws: list[Any], shares: Array) -> Self:
        """The law ∝ ∏ law^share. By default the hyperparameters are natural, and so average."""
        averages = {
            name: sum(
                expand(share, np.ndim(getattr(law, name)) - np.ndim(share)) * getattr(law, name)
                for law, share in zip(laws, shares, strict=True)
            )
            for name in laws[0].hyperparameters()
        }
        mean: Self = replace(laws[0], **averages)
        return mean

    def hyperparameters(self) -> Values:
        everything = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: value for name, value in everything.items() if not isinstance(value, str | tuple)
        }

    def _map(self, change: Callable[[Array], Array]) -> Self:
        return replace(self, **{k: change(v) for k, v in self.hyperparameters().items()})

    def take(self, index: Any) -> Self:
        return self._map(lambda array: np.asarray(array)[index])

    def without_own_group(self, prior: Law) -> Law:
        """For each group, what the prior and the other groups' rows say of it."""
        return prior

    def masked(self) -> Self:
        """The same posterior with NaN in place of its improper members."""
        proper = np.asarray(self.proper)
        if proper.all():
            return self
        return self._map(lambda a: np.where(expand(proper, np.ndim(a) - proper.ndim), a, np.nan))


def ratio(numerator: Array, denominator: Array, defined: Array) -> Array:
    """The quotient where it is defined, and NaN elsewhere."""
    return np.where(defined, numerator / np.where(defined, denominator, 1.0), np.nan)
