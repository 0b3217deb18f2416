"""Priors that PyMC lacks."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import PositiveContinuous
from pymc.distributions.dist_math import check_parameters, multigammaln
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.distributions.transforms import CholeskyCovTransform
from pytensor.tensor.random.op import RandomVariable

from bayes_est.base.arrays import Array, Tensor
from bayes_est.conjugate import mvnormal
from bayes_est.engine.internals import set_default_transform
from bayes_est.errors import ImproperPrior


def _log_determinant(factor: Tensor) -> Tensor:
    return 2 * pt.log(pt.diagonal(factor, axis1=-2, axis2=-1)).sum(axis=-1)


def _filled(matrix: Tensor, size: Tensor) -> Tensor:
    return matrix if rv_size_is_none(size) else pt.full((*size, *matrix.shape[-2:]), matrix)


class _ImproperRV(RandomVariable):
    dtype = "floatX"

    @classmethod
    def rng_fn(cls, *_: Any) -> Array:
        raise ImproperPrior("An improper prior cannot be drawn from.")


class PowerLawRV(_ImproperRV):
    name, signature = "power_law", "()->()"
    _print_name = ("PowerLaw", "\\operatorname{PowerLaw}")


class PowerLaw(PositiveContinuous):
    """The improper density x^power on positive numbers."""

    rv_op = PowerLawRV()

    @classmethod
    def dist(cls, power: Any, **kwargs: Any) -> Tensor:
        return super().dist([pt.as_tensor(power).astype("float64")], **kwargs)

    def support_point(rv: Tensor, size: Tensor, power: Tensor) -> Tensor:
        return pt.ones(power.shape if rv_size_is_none(size) else size)

    def logp(value: Tensor, power: Tensor) -> Tensor:
        return pt.switch(pt.lt(value, 0), -np.inf, power * pt.log(value))


class InverseDistanceRV(_ImproperRV):
    name, signature = "inverse_distance", "()->()"
    _print_name = ("InverseDistance", "\\operatorname{InverseDistance}")


class InverseDistance(pm.Continuous):
    """The improper density 1/|x − origin|: the default prior of one end of a uniform."""

    rv_op = InverseDistanceRV()

    @classmethod
    def dist(cls, origin: Any, **kwargs: Any) -> Tensor:
        return super().dist([pt.as_tensor(origin).astype("float64")], **kwargs)

    def support_point(rv: Tensor, size: Tensor, origin: Tensor) -> Tensor:
        return origin + 1 if rv_size_is_none(size) else pt.full(size, origin + 1)

    def logp(value: Tensor, origin: Tensor) -> Tensor:
        return -pt.log(abs(value - origin))


class DeterminantPowerRV(_ImproperRV):
    name, signature = "determinant_power", "(),(p,p)->(p,p)"
    _print_name = ("DeterminantPower", "\\operatorname{DeterminantPower}")


class DeterminantPower(pm.Continuous):
    """The improper density det(X)^power on n × n positive definite matrices."""

    rv_op = DeterminantPowerRV()

    @classmethod
    def dist(cls, power: Any, n: int, **kwargs: Any) -> Tensor:
        return super().dist([pt.as_tensor(power).astype("float64"), np.eye(n)], **kwargs)

    def support_point(rv: Tensor, size: Tensor, power: Tensor, identity: Tensor) -> Tensor:
        return _filled(identity, size)

    def logp(value: Tensor, power: Tensor, identity: Tensor) -> Tensor:
        return power * _log_determinant(pt.linalg.cholesky(value))


class InverseWishartRV(RandomVariable):
    name, signature, dtype = "inverse_wishart", "(),(p,p)->(p,p)", "floatX"
    _print_name: ClassVar = ("InverseWishart", "\\operatorname{InverseWishart}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, nu: Array, psi: Array, size: Any) -> Array:
        batch = np.broadcast_shapes(np.shape(nu), psi.shape[:-2]) if size is None else tuple(size)
        psi = np.broadcast_to(psi, batch + psi.shape[-2:])
        return mvnormal.InverseWishartLaw("cov", np.broadcast_to(nu, batch), psi).draw(rng, ())[
            "cov"
        ]


class InverseWishart(pm.Continuous):
    """The inverse Wishart, for PyMC models: `nu` degrees of freedom and a (d, d) scale `psi`.

    >>> be.InverseWishart.dist(nu=4.5, psi=np.eye(2)).type.shape
    (2, 2)
    """

    rv_op = InverseWishartRV()

    @classmethod
    def dist(cls, nu: Any, psi: Any, **kwargs: Any) -> Tensor:
        return super().dist([pt.as_tensor(v).astype("float64") for v in (nu, psi)], **kwargs)

    def support_point(rv: Tensor, size: Tensor, nu: Tensor, psi: Tensor) -> Tensor:
        return _filled(psi / (nu + psi.shape[-1] + 1)[..., None, None], size)

    def logp(value: Tensor, nu: Tensor, psi: Tensor) -> Tensor:
        d = psi.shape[-1].astype("float64")
        factor, scale = pt.linalg.cholesky(value), pt.linalg.cholesky(psi)
        trace = (pt.linalg.solve_triangular(factor, scale, lower=True) ** 2).sum(axis=(-2, -1))
        constant = nu * (_log_determinant(scale) - d * np.log(2)) - 2 * multigammaln(nu / 2, d)
        twice = constant - (nu + d + 1) * _log_determinant(factor) - trace
        return check_parameters(twice / 2, nu > d - 1, msg="nu > d - 1")


def _covariance_transform(op: Any, rv: Tensor) -> Any:
    matrix = rv.owner.inputs[-1]
    return CholeskyCovTransform(matrix.type.shape[-1] or matrix.shape[-1])


set_default_transform(DeterminantPowerRV, _covariance_transform)
set_default_transform(InverseWishartRV, _covariance_transform)


def lkj_covariance(
    name: str, eta: Tensor, sd: Callable[..., Tensor], sd_args: list[Tensor], **options: Any
) -> Tensor:
    """A covariance with LKJ(eta) correlations and standard deviations from `sd(*sd_args)`.

    It is the distribution of L Lᵀ under PyMC's LKJCholeskyCov, whose density takes no batch
    axes and loses the smaller columns when they differ much in scale.
    """
    d = options["shape"][-1]

    def logp(cov: Tensor, _: Tensor, eta: Tensor, *args: Tensor) -> Tensor:
        log_sd = pt.log(pt.diagonal(cov, axis1=-2, axis2=-1)) / 2
        log_det = _log_determinant(pt.linalg.cholesky(cov)) - 2 * log_sd.sum(axis=-1)
        half = eta + (d - 1) / 2  # the correlations of a Wishart(2 half) matrix are LKJ(eta)
        correlations = (eta - 1) * log_det + d * pt.gammaln(half) - multigammaln(half, d)
        sds = pm.logp(sd(*args), pt.exp(log_sd)) - np.log(2) - d * log_sd
        return correlations + sds.sum(axis=-1)

    def dist(identity: Tensor, eta: Tensor, *rest: Tensor) -> Tensor:
        *args, size = rest
        batch = () if rv_size_is_none(size) else tuple(size)
        wishart = pm.Wishart.dist(nu=2 * eta + d - 1, V=identity, shape=(*batch, d, d))
        sds = sd(*args, shape=(*batch, d)) / pt.sqrt(pt.diagonal(wishart, axis1=-2, axis2=-1))
        return wishart * sds[..., None] * sds[..., None, :]

    def support_point(rv: Tensor, size: Tensor, identity: Tensor, *_: Tensor) -> Tensor:
        return _filled(identity, size)

    return pm.CustomDist(
        name,
        np.eye(d),
        eta,
        *(argument * np.ones(d) for argument in sd_args),
        logp=logp,
        dist=dist,
        support_point=support_point,
        signature=f"(p,p),(){',(p)' * len(sd_args)}->(p,p)",
        class_name="LKJCovariance",
        default_transform=CholeskyCovTransform(d),
        **options,
    )
