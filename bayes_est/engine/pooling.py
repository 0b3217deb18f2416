"""Coordinates in which a hierarchy has no funnel.

The centred form has one when groups hold little data, and the non-centred form when they hold
much. Here each group's parameter is measured from where its prior and its data together would put
it, in units of the spread that they would leave. That is the non-centred form for a weak group and
the centred one for a strong group. It is only a change of variables, so the approximations in it
affect speed and never the posterior.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayes_est.base.arrays import Array, Tensor, Values
from bayes_est.engine.density import Objective
from bayes_est.engine.frame import scales
from bayes_est.engine.small_matrices import product, solved, upper_factor

type Shape = Callable[[Values], tuple[Tensor, Tensor]]
"""From a prior's arguments to its rough centre and variance on the unconstrained scale."""


def _location_and(scale: str, location: str = "mu") -> Shape:
    def shape(a: Values) -> tuple[Tensor, Tensor]:
        precision = a.get("tau", a.get("lam"))
        return a.get(location, 0.0), a.get(scale, 1.0) ** 2 if precision is None else 1 / precision

    return shape


def _beta(a: Values) -> tuple[Tensor, Tensor]:
    if "mu" in a:
        size = a["nu"] if "nu" in a else a["mu"] * (1 - a["mu"]) / a["sigma"] ** 2 - 1
        a = {"alpha": a["mu"] * size, "beta": (1 - a["mu"]) * size}
    return pt.log(a["alpha"] / a["beta"]), 1 / a["alpha"] + 1 / a["beta"]


def _gamma(a: Values) -> tuple[Tensor, Tensor]:
    if "mu" in a:
        return pt.log(a["mu"]), (a["sigma"] / a["mu"]) ** 2
    return pt.log(a["alpha"] / a["beta"]), 1 / a["alpha"]


def _inverse_gamma(a: Values) -> tuple[Tensor, Tensor]:
    if "mu" in a:
        return _gamma(a)
    return pt.log(a.get("beta", 1.0) / a["alpha"]), 1 / a["alpha"]


# By the prior's name and the kind of range that it has when nothing narrows it.
SHAPES: dict[tuple[str, str], Shape] = {
    ("Normal", "free"): _location_and("sigma"),
    ("StudentT", "free"): _location_and("sigma"),
    ("Laplace", "free"): _location_and("b"),
    ("Logistic", "free"): _location_and("s"),
    ("Cauchy", "free"): _location_and("beta", "alpha"),
    ("LogNormal", "log"): _location_and("sigma"),
    ("LogitNormal", "logodds"): _location_and("sigma"),
    ("Beta", "logodds"): _beta,
    ("Gamma", "log"): _gamma,
    ("InverseGamma", "log"): _inverse_gamma,
}


def curvatures(objective: Objective, x: Array, bounded: Array) -> Array:
    """Roughly, the precision of each coordinate with the others held; 0 where it is flat."""
    steps, found = scales(objective, x, bounded), np.empty_like(x)
    for column in range(x.shape[1]):
        move = np.zeros_like(x)
        move[:, column] = steps[:, column] / 2
        _, (ahead, behind) = objective(np.stack([x + move, x - move]))
        found[:, column] = (behind - ahead)[:, column] / steps[:, column]
    return np.where(np.isfinite(found) & (found > 0), found, 0.0)


class Pooled(Transform):
    """`link` takes the variable to an unconstrained scale. There the log likelihood alone is about
    pull × value − precision × value² / 2."""

    name, ndim_supp = "pooled", 0

    def __init__(
        self, link: Any, prior: tuple[Tensor, Tensor], pull: Tensor, precision: Tensor
    ) -> None:
        centre, variance = prior
        odds = variance * precision
        self._link = link
        self._centre = (centre + variance * pull) / (1 + odds)
        self._spread = pt.sqrt(variance / (1 + odds))

    def _linked(self, value: Tensor) -> Tensor:
        return self._centre + self._spread * value

    def forward(self, value: Tensor, *_: Tensor) -> Tensor:
        return ((self._link.forward(value) if self._link else value) - self._centre) / self._spread

    def backward(self, value: Tensor, *_: Tensor) -> Tensor:
        return self._link.backward(self._linked(value)) if self._link else self._linked(value)

    def log_jac_det(self, value: Tensor, *_: Tensor) -> Tensor:
        of_link = self._link.log_jac_det(self._linked(value)) if self._link else 0 * value
        return of_link + pt.log(self._spread)


class PooledVectors(Transform):
    """The same for correlated effects, centre + root × v, which `places` arranges as (groups, k).
    The variable is the effects themselves, or with no centre, the standard normal v."""

    name = "pooled"

    def __init__(
        self, places: Array, centre: Tensor | None, root: Tensor, pull: Tensor, precision: Tensor
    ) -> None:
        self._places, self._centre, self._root = places, centre, root
        self._k = k = places.shape[1]
        if centre is not None:
            pull = pull - product(precision, centre[..., None], k)[..., 0]
        # An upper factor, so that the effects' own axes do not turn as their correlation moves.
        self._factor = upper_factor(np.eye(k) + product(product(root.T, precision, k), root, k), k)
        self._score = solved(self._factor, product(pull, root, k), k, lower=False)

    def _restored(self, rows: Tensor, like: Tensor) -> Tensor:
        return rows.ravel()[np.argsort(self._places.ravel())].reshape(like.shape)

    def forward(self, value: Tensor, *_: Tensor) -> Tensor:
        v = value.ravel()[self._places]
        if self._centre is not None:
            v = solved(self._root, v - self._centre, self._k, lower=True)
        return self._restored((self._factor * v[..., None]).sum(axis=-2) - self._score, value)

    def backward(self, value: Tensor, *_: Tensor) -> Tensor:
        moved = value.ravel()[self._places] + self._score
        v = solved(self._factor.mT, moved, self._k, lower=True)
        if self._centre is not None:
            v = self._centre + product(v, self._root.T, self._k)
        return self._restored(v, value)

    def log_jac_det(self, value: Tensor, *_: Tensor) -> Tensor:
        total = -pt.log(pt.diagonal(self._factor, axis1=-2, axis2=-1)).sum()
        if self._centre is None:
            return total
        return total + len(self._places) * pt.log(abs(pt.diag(self._root))).sum()
