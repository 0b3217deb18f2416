"""Names and arguments of a PyMC distribution, read back from its graph."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from bayes_est.base.arrays import Array, Tensor
from bayes_est.compiler.names import class_name
from bayes_est.compiler.unroll import evaluate
from bayes_est.errors import ModelError
from bayes_est.priors.signatures import SIGNATURES

type Reading = str | Callable[..., dict[str, Array]]

# By the class of the operation: PyMC's name, and the arguments in the order that the graph holds
# them, or a function where the graph holds something else. "_" is a location fixed at zero.
_READINGS: dict[str, tuple[str, Reading]] = {
    "AsymmetricLaplaceRV": ("AsymmetricLaplace", "b kappa mu"),
    "BetaRV": ("Beta", "alpha beta"),
    "BetaClippedRV": ("Beta", "alpha beta"),
    "CauchyRV": ("Cauchy", "alpha beta"),
    "DeterminantPowerRV": ("PowerLaw", lambda power, _: {"power": power}),
    "DirichletRV": ("Dirichlet", "a"),
    "ExGaussianRV": ("ExGaussian", "mu sigma nu"),
    "ExponentialRV": ("Exponential", lambda scale: {"lam": 1 / scale}),
    "FlatRV": ("Flat", ""),
    "GammaRV": ("Gamma", lambda alpha, scale: {"alpha": alpha, "beta": 1 / scale}),
    "GumbelRV": ("Gumbel", "mu beta"),
    "HalfCauchyRV": ("HalfCauchy", "beta"),
    "HalfFlatRV": ("HalfFlat", ""),
    "HalfNormalRV": ("HalfNormal", "_ sigma"),
    "HalfStudentTRV": ("HalfStudentT", "nu sigma"),
    "InvGammaRV": ("InverseGamma", "alpha beta"),
    "InverseWishartRV": ("InverseWishart", "nu psi"),
    "InverseDistanceRV": ("InverseDistance", "origin"),
    "KumaraswamyRV": ("Kumaraswamy", "a b"),
    "LaplaceRV": ("Laplace", "mu b"),
    "LogisticRV": ("Logistic", "mu s"),
    "LogitNormal": ("LogitNormal", "mu sigma"),
    "LogNormalRV": ("LogNormal", "mu sigma"),
    "MoyalRV": ("Moyal", "mu sigma"),
    "MvNormalRV": ("MvNormal", "mu cov"),
    "MvStudentTRV": ("MvStudentT", "nu mu scale"),
    "NormalRV": ("Normal", "mu sigma"),
    "ParetoRV": ("Pareto", "alpha m"),
    "PowerLawRV": ("PowerLaw", "power"),
    "RiceRV": ("Rice", "b sigma"),
    "SkewNormalRV": ("SkewNormal", "mu sigma alpha"),
    "SkewStudentTRV": ("SkewStudentT", "a b mu sigma"),
    "StudentTRV": ("StudentT", "nu mu sigma"),
    "TriangularRV": ("Triangular", "lower c upper"),
    "TruncatedNormalRV": ("TruncatedNormal", "mu sigma lower upper"),
    "UniformRV": ("Uniform", "lower upper"),
    "VonMisesRV": ("VonMises", "mu kappa"),
    "WaldRV": ("Wald", "mu lam _"),
    "WeibullBetaRV": ("Weibull", "alpha beta"),
    "WishartRV": ("Wishart", lambda nu, factor: {"nu": nu, "V": factor @ factor.mT}),
}


def is_random(variable: Tensor) -> bool:
    return isinstance(getattr(variable.owner, "op", None), RandomVariable | SymbolicRandomVariable)


def describe_distribution(dist: Tensor) -> tuple[str, dict[str, Any]]:
    """The name and arguments of `pm.Something.dist(...)`; a mixture's components are such pairs."""
    kind = class_name(getattr(dist.owner, "op", None))
    if kind == "MixtureRV":
        return _describe_mixture(dist)
    if kind not in _READINGS:
        raise ModelError(
            f"Cannot read {dist} as a prior. State it by name, as in Prior('Truncated', "
            "dist=Prior('StudentT', nu=3), lower=0); a prior must be continuous."
        )
    name, reading = _READINGS[kind]
    parameters = [v for v in dist.owner.op.dist_params(dist.owner) if hasattr(v.type, "dtype")]
    if any(map(is_random, ancestors(parameters))):
        raise ModelError(
            f"This {name} has random arguments. State hyperpriors with Prior, as in "
            "Prior('Normal', mu=Prior('Normal', mu=0, sigma=5), sigma=1)."
        )
    cores = getattr(dist.owner.op, "ndims_params", None) or [0] * len(parameters)
    values = [_unpadded(v, core) for v, core in zip(evaluate(parameters, {}), cores, strict=True)]
    if callable(reading):
        return name, reading(*values)
    arguments = dict(zip(reading.split(), values, strict=True))
    if np.any(arguments.pop("_", 0)):
        raise ModelError(f"A shifted {name} cannot be used as a prior.")
    return name, arguments


def _describe_mixture(dist: Tensor) -> tuple[str, dict[str, Any]]:
    weights, *components = dist.owner.op.dist_params(dist.owner)
    if any(map(is_random, ancestors([weights]))):
        raise ModelError("This Mixture has random weights. State them with Prior.")
    w = _unpadded(evaluate([weights], {})[0], 1)
    described = [describe_distribution(component) for component in components]
    if len(described) == 1:  # the components lie along the last batch axis of one distribution
        ((name, arguments),) = described
        own = SIGNATURES[name].argument_ndim

        def component(key: str, position: int) -> Array:
            value, axis = arguments[key], -1 - own.get(key, 0)
            if value.ndim < -axis:
                return value
            return np.take(value, min(position, value.shape[axis] - 1), axis)

        described = [(name, {k: component(k, i) for k in arguments}) for i in range(w.shape[-1])]
    return "Mixture", {"w": w, "comp_dists": described}


def _unpadded(value: Array, core_ndim: int) -> Array:
    """Without the leading axes of length one that PyTensor adds for broadcasting."""
    value = np.asarray(value, dtype=float)
    while value.ndim > core_ndim and len(value) == 1:
        value = value[0]
    return value
