"""Standard errors from the curvature of a law at its mode, as `fit.mle().se` gives them.

The engine measures them one fit at a time. A study needs them for every replicate at once, and
leaves a law that is not listed here to the engine.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Values, diagonal, expand, inverse, outer
from bayes_est.conjugate.ends import BothEnds, End, PowerUpTo
from bayes_est.conjugate.mvnormal import InverseWishartLaw, MvGaussian, NormalInverseWishart
from bayes_est.conjugate.normal import Gaussian, InverseGammaLaw, NormalInverseGamma
from bayes_est.conjugate.regression import Coefficients, CoefficientsAndNoise
from bayes_est.conjugate.scalar import BetaLaw, DirichletLaw, GammaLaw


def _share(share: Array, count: Array) -> Array:
    return np.sqrt(share * (1 - share) / count)


def _spread(mode: Values, log_error: Array, powers: Iterable[tuple[str, float]]) -> Values:
    """Each form that is a power of one quantity, from the standard error of its log."""
    return {form: abs(power) * log_error * mode[form] for form, power in powers if form in mode}


def _inverse_gamma(law: InverseGammaLaw, mode: Values) -> Values:
    return _spread(mode, np.sqrt(law.variance_in(mode) / law.beta), law.powers)


def _inverse_wishart(law: Any, mode: Values) -> Values:
    count = law.psi[..., :1, 0] / mode["variance"][..., :1]
    matrices = {
        form: np.sqrt((mode[form] ** 2 + outer(diagonal(mode[form]))) / expand(count, 1))
        for form in ("cov", "tau")
        if form in mode
    }
    return matrices | _spread(mode, np.sqrt(2 / count), [("variance", 1), ("sigma", 0.5)])


def _at_an_end(law: Any, mode: Values) -> Values:
    return {name: np.zeros_like(value) for name, value in mode.items()}


STANDARD_ERRORS: dict[type, Callable[[Any, Values], Values]] = {
    BetaLaw: lambda law, mode: {law.variable: _share(mode[law.variable], law.alpha + law.beta - 2)},
    DirichletLaw: lambda law, mode: {
        law.variable: _share(mode[law.variable], (law.a - 1).sum(axis=-1, keepdims=True))
    },
    GammaLaw: lambda law, mode: {law.variable: np.sqrt(mode[law.variable] / law.rate)},
    Gaussian: lambda law, mode: {law.variable: law.precision**-0.5},
    InverseGammaLaw: _inverse_gamma,
    NormalInverseGamma: lambda law, mode: (
        _inverse_gamma(law.spread, mode) | {"mu": np.sqrt(mode["variance"] / law.kappa)}
    ),
    Coefficients: lambda law, mode: {"beta": law.sd},
    CoefficientsAndNoise: lambda law, mode: (
        _inverse_gamma(law.spread, mode) | {"beta": expand(mode["sigma"], 1) * law.unit.sd}
    ),
    **dict.fromkeys([End, BothEnds, PowerUpTo], _at_an_end),
    MvGaussian: lambda law, mode: {law.variable: np.sqrt(diagonal(inverse(law.precision)))},
    InverseWishartLaw: _inverse_wishart,
    NormalInverseWishart: lambda law, mode: (
        _inverse_wishart(law, mode) | {"mu": np.sqrt(mode["variance"] / expand(law.kappa, 1))}
    ),
}
"""From a law and its mode in every form. Zero where the mode is on a boundary."""
