"""SciPy's frozen distributions under PyMC's names."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_est.errors import ModelError

type Reading = tuple[str, Callable[..., dict[str, Any]]]

# Each function takes SciPy's shapes, then whichever of `loc` and `scale` PyMC can express.
_READINGS: dict[str, Reading] = {
    "beta": ("Beta", lambda a, b: {"alpha": a, "beta": b}),
    "cauchy": ("Cauchy", lambda loc, scale: {"alpha": loc, "beta": scale}),
    "chi2": ("Gamma", lambda df, scale: {"alpha": df / 2, "beta": 0.5 / scale}),
    "expon": ("Exponential", lambda scale: {"lam": 1 / scale}),
    "exponnorm": ("ExGaussian", lambda K, loc, scale: {"nu": K * scale, "mu": loc, "sigma": scale}),
    "gamma": ("Gamma", lambda a, scale: {"alpha": a, "beta": 1 / scale}),
    "gumbel_r": ("Gumbel", lambda loc, scale: {"mu": loc, "beta": scale}),
    "halfcauchy": ("HalfCauchy", lambda scale: {"beta": scale}),
    "halfnorm": ("HalfNormal", lambda scale: {"sigma": scale}),
    "invgamma": ("InverseGamma", lambda a, scale: {"alpha": a, "beta": scale}),
    "invgauss": ("Wald", lambda mu, scale: {"mu": mu * scale, "lam": scale}),
    "jf_skew_t": (
        "SkewStudentT",
        lambda a, b, loc, scale: {"a": a, "b": b, "mu": loc, "sigma": scale},
    ),
    "laplace": ("Laplace", lambda loc, scale: {"mu": loc, "b": scale}),
    "laplace_asymmetric": (
        "AsymmetricLaplace",
        lambda kappa, loc, scale: {"mu": loc, "b": 1 / scale, "kappa": kappa},
    ),
    "logistic": ("Logistic", lambda loc, scale: {"mu": loc, "s": scale}),
    "lognorm": ("LogNormal", lambda s, scale: {"mu": np.log(scale), "sigma": s}),
    "moyal": ("Moyal", lambda loc, scale: {"mu": loc, "sigma": scale}),
    "norm": ("Normal", lambda loc, scale: {"mu": loc, "sigma": scale}),
    "pareto": ("Pareto", lambda b, scale: {"alpha": b, "m": scale}),
    "rice": ("Rice", lambda b, scale: {"b": b, "sigma": scale}),
    "skewnorm": ("SkewNormal", lambda a, loc, scale: {"alpha": a, "mu": loc, "sigma": scale}),
    "t": ("StudentT", lambda df, loc, scale: {"nu": df, "mu": loc, "sigma": scale}),
    "triang": (
        "Triangular",
        lambda c, loc, scale: {"lower": loc, "upper": loc + scale, "c": loc + c * scale},
    ),
    "truncnorm": (
        "TruncatedNormal",
        lambda a, b, loc, scale: {
            "mu": loc,
            "sigma": scale,
            "lower": loc + a * scale,
            "upper": loc + b * scale,
        },
    ),
    "uniform": ("Uniform", lambda loc, scale: {"lower": loc, "upper": loc + scale}),
    "weibull_min": ("Weibull", lambda c, scale: {"alpha": c, "beta": scale}),
}
_MULTIVARIATE: dict[str, Reading] = {
    "dirichlet_frozen": ("Dirichlet", lambda d: {"a": d.alpha}),
    "invwishart_frozen": ("InverseWishart", lambda d: {"nu": d.df, "psi": d.scale}),
    "multivariate_normal_frozen": ("MvNormal", lambda d: {"mu": d.mean, "cov": d.cov}),
    "multivariate_t_frozen": ("MvStudentT", lambda d: {"nu": d.df, "mu": d.loc, "scale": d.shape}),
    "wishart_frozen": ("Wishart", lambda d: {"nu": d.df, "V": d.scale}),
}
_DEFAULTS = {"loc": 0.0, "scale": 1.0}


def is_scipys(value: object) -> bool:
    """Also one of our own marginals that is one of SciPy's, so a posterior can be a prior."""
    return type(value).__module__.startswith("scipy.stats") or (
        hasattr(value, "rvs") and hasattr(value, "kwds")
    )


def describe_frozen(frozen: Any) -> tuple[str, dict[str, Any]]:
    if reading := _MULTIVARIATE.get(type(frozen).__name__):
        return reading[0], reading[1](frozen)
    if not hasattr(frozen, "kwds"):
        raise ModelError(
            "Of SciPy's distributions, a prior is a frozen one that PyMC has too, such as "
            f"scipy.stats.beta(2, 3), not {type(frozen).__name__}."
        )
    if (title := frozen.dist.name) not in _READINGS:
        raise ModelError(
            f"PyMC has no prior like SciPy's {title}. These convert: {', '.join(_READINGS)}."
        )
    name, read = _READINGS[title]
    order = [*(frozen.dist.shapes or "").replace(",", " ").split(), *_DEFAULTS]
    given = _DEFAULTS | dict(zip(order, frozen.args, strict=False)) | frozen.kwds
    given = {k: np.array(v, float) if isinstance(v, list | tuple) else v for k, v in given.items()}
    if not np.all(np.greater(given["scale"], 0)):
        raise ModelError(f"The scale of SciPy's {title} must be positive, not {given['scale']}.")
    for key in _DEFAULTS.keys() - set(read.__code__.co_varnames):
        if np.any(given.pop(key) != _DEFAULTS[key]):
            raise ModelError(f"PyMC's {name} has no {key}, so leave it out of SciPy's {title}.")
    return name, read(**given)
