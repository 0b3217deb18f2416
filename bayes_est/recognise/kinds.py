"""PyMC's distributions as its graphs hold them: what each argument does, and SciPy's twin."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from scipy import stats

from bayes_est.base.arrays import Frozen, Tensor
from bayes_est.compiler.names import class_name, class_names
from bayes_est.distributions.counts import binomial, negative_binomial, poisson
from bayes_est.distributions.multivariate import Choice, CountVector, MultivariateT
from bayes_est.distributions.truncated import truncated_normal
from bayes_est.engine.internals import printed_name
from bayes_est.priors.convert import is_random

_CORE_NDIM = {"centre": 1, "shares": 1, "covariance": 2}


@dataclass(frozen=True)
class Kind:
    """Roles: a `location` shifts the data and a `scale` stretches it; a `mean` is positive and
    grows with it; `lower` and `upper` bound it, as does the positive `least`. The others only say
    what the argument may be."""

    signature: str
    """Each argument as name:role, in the order of the graph."""
    frozen: Callable[..., Frozen] | None = None
    logged: bool = False
    """Whether the roles describe the logarithm of the data."""

    @property
    def names(self) -> list[str]:
        return [part.split(":")[0] for part in self.signature.split()]

    @property
    def roles(self) -> list[str]:
        return [part.split(":")[1] for part in self.signature.split()]

    @property
    def core_ndims(self) -> list[int]:
        return [_CORE_NDIM.get(role, 0) for role in self.roles]


_PLACED = "mu:location sigma:scale"
KINDS = {
    "NormalRV": Kind(_PLACED, stats.norm),
    "LogNormalRV": Kind(_PLACED, lambda mu, s: stats.lognorm(s, scale=np.exp(mu)), logged=True),
    "StudentTRV": Kind(f"nu:positive {_PLACED}", stats.t),
    "CauchyRV": Kind("alpha:location beta:scale", stats.cauchy),
    "LaplaceRV": Kind("mu:location b:scale", stats.laplace),
    "LogisticRV": Kind("mu:location s:scale", stats.logistic),
    "GumbelRV": Kind("mu:location beta:scale", stats.gumbel_r),
    "MoyalRV": Kind(_PLACED, stats.moyal),
    "SkewNormalRV": Kind(f"{_PLACED} alpha:real", lambda mu, s, a: stats.skewnorm(a, mu, s)),
    "SkewStudentTRV": Kind(f"a:positive b:positive {_PLACED}", stats.jf_skew_t),
    "ExGaussianRV": Kind(f"{_PLACED} nu:mean", lambda mu, s, nu: stats.exponnorm(nu / s, mu, s)),
    "AsymmetricLaplaceRV": Kind("b:positive kappa:positive mu:location"),
    "TruncatedNormalRV": Kind(
        f"{_PLACED} lower:lower upper:upper",
        lambda mu, s, low, high: truncated_normal((low - mu) / s, (high - mu) / s, mu, s),
    ),
    "HalfNormalRV": Kind("loc:fixed sigma:scale", stats.halfnorm),
    "HalfCauchyRV": Kind("beta:scale", lambda beta: stats.halfcauchy(scale=beta)),
    "HalfStudentTRV": Kind("nu:positive sigma:scale"),
    "ExponentialRV": Kind("scale:scale", lambda scale: stats.expon(scale=scale)),
    "GammaRV": Kind("alpha:positive scale:scale", lambda a, scale: stats.gamma(a, scale=scale)),
    "InvGammaRV": Kind("alpha:positive beta:scale", lambda a, b: stats.invgamma(a, scale=b)),
    "WeibullBetaRV": Kind("alpha:positive beta:scale", lambda a, b: stats.weibull_min(a, scale=b)),
    "WaldRV": Kind("mu:mean lam:mean alpha:fixed"),
    "ParetoRV": Kind("alpha:positive m:least", lambda alpha, m: stats.pareto(alpha, scale=m)),
    "UniformRV": Kind("lower:lower upper:upper", lambda low, high: stats.uniform(low, high - low)),
    "BetaRV": Kind("alpha:positive beta:positive", stats.beta),
    "BetaClippedRV": Kind("alpha:positive beta:positive", stats.beta),
    "BernoulliRV": Kind("p:unit", stats.bernoulli),
    "BinomialRV": Kind("n:fixed p:unit", binomial),
    "BetaBinomialRV": Kind("n:fixed alpha:positive beta:positive", stats.betabinom),
    "GeometricRV": Kind("p:unit", stats.geom),
    "NegBinomialRV": Kind("n:positive p:unit", negative_binomial),
    "PoissonRV": Kind("mu:mean", poisson),
    "CategoricalRV": Kind("p:shares", Choice),
    "MultinomialRV": Kind("n:fixed p:shares", CountVector),
    "MvNormalRV": Kind("mu:centre cov:covariance", MultivariateT),
    "MvStudentTRV": Kind(
        "nu:positive mu:centre scale:covariance", lambda nu, mu, scale: MultivariateT(mu, scale, nu)
    ),
}

_FIRST_ROLES = {"ZeroSumNormalRV": "scale", "DirichletRV": "positive"}
"""Of distributions of which only the range of one argument matters."""


def op_name(rv: Tensor) -> str:
    return class_name(rv.owner.op)


def is_improper(rv: Tensor) -> bool:
    return not class_names(rv.owner.op).isdisjoint({"FlatRV", "HalfFlatRV", "_ImproperRV"})


def title(rv: Tensor) -> str:
    """The distribution's name, for messages."""
    return printed_name(rv) or op_name(rv).removesuffix("RV")


def arguments(rv: Tensor) -> list[Tensor]:
    """The inputs besides the random generator and the size."""
    try:
        found = rv.owner.op.dist_params(rv.owner)
    except (AttributeError, TypeError, ValueError):  # an operation that declares no signature
        found = rv.owner.inputs
    return [variable for variable in found if isinstance(variable.type, pt.TensorType)]


def uncensored(rv: Tensor) -> Tensor:
    return arguments(rv)[0] if op_name(rv) == "CensoredRV" else rv


@dataclass(frozen=True, eq=False)
class Component:
    """A plain distribution within a variable: itself, or what it mixes, censors or truncates."""

    kind: Kind
    slots: list[Tensor]

    def slot(self, *roles: str) -> Tensor | None:
        pairs = zip(self.kind.roles, self.slots, strict=True)
        return next((slot for role, slot in pairs if role in roles), None)


def parts(rv: Tensor) -> Iterator[Component]:
    name, op = op_name(rv), rv.owner.op
    if name == "TruncatedRV" and (kind := KINDS.get(class_name(op.base_rv_op))):
        yield Component(kind, arguments(rv)[-2 - len(kind.roles) : -2])
    elif name == "CensoredRV":
        yield from parts(uncensored(rv))
    elif name == "MixtureRV":
        weights, *components = arguments(rv)
        yield Component(Kind("w:shares"), [weights])
        for component in filter(is_random, components):
            yield from parts(component)
    elif name == "RandomWalkRV":
        scales = (part.slot("scale") for each in rv.owner.inputs[:2] for part in parts(each))
        yield from (Component(Kind("sigma:scale"), [s]) for s in scales if s is not None)
    elif role := _FIRST_ROLES.get(name):
        yield Component(Kind(f"first:{role}"), arguments(rv)[:1])
    elif kind := KINDS.get(name):
        yield Component(kind, arguments(rv))
