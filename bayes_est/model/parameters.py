"""How a family declares its parameters and its columns."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from bayes_est.base.arrays import Array, Tensor, Values, diagonal, inverse
from bayes_est.base.lazy import pt
from bayes_est.conjugate.normal import SPREAD_POWER
from bayes_est.errors import ModelError
from bayes_est.priors.prior import Prior, as_constant, as_covariance, format_value


@dataclass(frozen=True)
class Domain:
    """The values that a parameter can take."""

    description: str
    lower: float = -math.inf
    upper: float = math.inf
    ndim: int = 0
    constraint: str | None = None
    """"simplex" or "covariance", where the entries are tied together."""

    def flat(self) -> Prior:
        if self.constraint == "covariance":
            return Prior("PowerLaw", power=0)
        if self.constraint == "simplex":
            return Prior("Dirichlet", a=1)
        if self.upper == 1:
            return Prior("Uniform", lower=0, upper=1)
        return Prior("HalfFlat" if self.lower == 0 else "Flat")

    def known(self, value: Any, name: str) -> Array:
        array = as_constant(value, name)
        if self.constraint == "covariance":
            array = as_covariance(array, name)
        inside = (array > self.lower) & (array < self.upper)
        if self.constraint == "simplex":
            inside &= abs(array.sum() - 1) < 1e-8
        if array.ndim > self.ndim or not inside.all():
            raise ModelError(f"{name} must be {self.description}, not {format_value(array)[:200]}.")
        return array

    def check_prior(self, prior: Prior, name: str) -> None:
        if self.constraint == "covariance":
            fits = prior.ndim == 2 or prior.name in ("Flat", "PowerLaw", "ScaleFree")
            example = "InverseWishart, Wishart or LKJCholeskyCov"
        elif self.constraint == "simplex":
            parts = prior.get("comp_dists", (prior,))
            fits = all(p.name in ("Dirichlet", "StickBreakingWeights", "Flat") for p in parts)
            example = "Dirichlet"
        else:
            ends = prior.support() or (-math.inf, math.inf)
            overlaps = np.all(ends[0] < self.upper) and np.all(ends[1] > self.lower)
            special = prior.name in ("Dirichlet", "InverseDistance")
            fits = prior.ndim <= self.ndim and bool(overlaps) and not special
            example = "a distribution on that range"
        if not fits:
            raise ModelError(f"{name} is {self.description}, which {prior} is not. Use {example}.")


REAL = Domain("a number")
POSITIVE = Domain("a positive number", lower=0)
UNIT = Domain("a probability between 0 and 1", lower=0, upper=1)
VECTOR = Domain("a vector", ndim=1)
SIMPLEX = Domain("a vector of shares that sum to 1", 0, 1, ndim=1, constraint="simplex")
COVARIANCE = Domain("a positive definite matrix", ndim=2, constraint="covariance")


@dataclass(frozen=True)
class Parameter:
    name: str
    domain: Domain
    default: Prior | None
    """None for a parameter that the user must state."""

    @property
    def forms(self) -> tuple[str, ...]:
        """The keywords under which it can be stated."""
        return (self.name,)

    def derive(self, form: str, value: Array) -> Values:
        """Every version that results offer, from one form. Works on arrays and on tensors."""
        return {form: value}

    def in_form(self, form: str, value: Array) -> Array:
        """The value under `name`, restated as `form`."""
        return value


@dataclass(frozen=True)
class Spread(Parameter):
    """A normal's spread, stated as `variance`, `sigma` or `tau`."""

    name: str = "variance"
    domain: Domain = POSITIVE
    default: Prior | None = field(default_factory=lambda: Prior("ScaleFree"))

    @property
    def forms(self) -> tuple[str, ...]:
        return tuple(SPREAD_POWER)

    def derive(self, form: str, value: Array) -> Values:
        power = 1 / SPREAD_POWER[form]
        return {"sigma": value ** (power / 2), "variance": value**power} | {form: value}

    def in_form(self, form: str, value: Array) -> Array:
        return value ** SPREAD_POWER[form]


def symmetric_inverse(matrix: Tensor) -> Tensor:
    """Averaging with the transpose shows the compiler that no pivoting is needed. It also keeps
    PyMC from its shortcut for `MvNormal(tau=)`, whose density is wrong for more than one row."""
    inverted = pt.linalg.inv((matrix + matrix.mT) / 2)
    return (inverted + inverted.mT) / 2


@dataclass(frozen=True)
class Covariance(Parameter):
    """A covariance matrix, stated as `cov` or as its inverse, `tau`."""

    name: str = "cov"
    domain: Domain = COVARIANCE
    default: Prior | None = field(default_factory=lambda: Prior("ScaleFree"))

    @property
    def forms(self) -> tuple[str, ...]:
        return ("cov", "tau")

    def derive(self, form: str, value: Array) -> Values:
        if isinstance(value, np.ndarray):
            cov = value if form == "cov" else inverse(value)
            variance = diagonal(cov)
        else:
            cov = value if form == "cov" else symmetric_inverse(value)
            variance = pt.diagonal(cov, axis1=-2, axis2=-1)
        return {"cov": cov, "sigma": variance**0.5, "variance": variance} | {form: value}

    def in_form(self, form: str, value: Array) -> Array:
        return value if form == "cov" else inverse(value)


class Restriction(Protocol):
    """The values that a column of data can take, besides being finite."""

    @property
    def description(self) -> str: ...

    @property
    def allows(self) -> Callable[[Array], Array] | None: ...


@dataclass(frozen=True)
class Extra:
    """A column that `fit` takes beside the data. Without a default it is required."""

    support: Restriction
    default: float | None = None
    conditions: bool = True
    """Whether the predictive takes it too."""


class Demonstration(Protocol):
    """A conjugate pair as text, with a little data."""

    @property
    def prior(self) -> str: ...

    @property
    def model(self) -> str: ...

    @property
    def data(self) -> Any: ...

    @property
    def extras(self) -> Mapping[str, Any]: ...
