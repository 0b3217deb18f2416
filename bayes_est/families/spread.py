"""What the families built on a normal have in common."""

import numpy as np

from bayes_est.arrays import Array, Values, expand
from bayes_est.families.base import Conditional
from bayes_est.families.rate import power_of, shape_and_rate
from bayes_est.laws.normal import SPREAD_POWER, InverseGamma
from bayes_est.priors import Prior
from bayes_est.statistics.moments import Moments

_DENSITY_ABOVE_ZERO_AT_ZERO = frozenset(
    {"Cauchy", "Exponential", "HalfCauchy", "HalfNormal", "HalfStudentT", "Laplace", "Normal",
     "StudentT", "TruncatedNormal", "Uniform"}
)  # fmt: skip


def has_mass_at_zero(prior: Prior) -> bool:
    ends = prior.support()
    return prior.name in _DENSITY_ABOVE_ZERO_AT_ZERO and bool(ends and np.all(ends[0] <= 0))


def mean_and_precision(prior: Prior) -> tuple[Array, Array] | None:
    """The prior as a normal distribution or its flat limit, if it is."""
    if prior.name == "Flat":
        return np.float64(0), np.float64(0)
    if prior.name == "Normal":
        precision = prior.get("tau", prior.get("sigma", 1.0) ** -2.0)
        return np.asarray(prior.get("mu", 0.0)), np.asarray(precision)
    return None


def alpha_and_beta(prior: Prior) -> tuple[Array, Array] | None:
    """The prior as an inverse gamma distribution or a limit of one, if it is."""
    if (power := power_of(prior)) is not None:
        return -power - 1, np.float64(0)
    match prior.name, dict(prior.arguments):
        case "InverseGamma", {"alpha": alpha}:
            return alpha, np.asarray(prior.get("beta", 1.0))
        case "InverseGamma", {"mu": mu, "sigma": sigma}:
            return 2 + (mu / sigma) ** 2, mu * (1 + (mu / sigma) ** 2)
    return None


def variance_law(form: str, prior: Prior) -> InverseGamma | None:
    """The inverse gamma law of the variance that a prior on one form of the spread implies."""
    if (power := power_of(prior)) is not None:
        return InverseGamma(form, -(power + 1) * SPREAD_POWER[form], np.float64(0))
    found = {"variance": alpha_and_beta, "tau": shape_and_rate}.get(form, lambda _: None)(prior)
    return InverseGamma(form, *found) if found else None


def blend(mean: Array, weight: Array, s: Moments, data_weight: Array) -> tuple[Array, Array]:
    """The weighted mean of a prior mean and the data's, and the scatter between the two."""
    total = weight + data_weight
    share = data_weight / np.where(total > 0, total, 1.0)
    gap, pull = s.deviation(mean), expand(share, s.axes)
    # Starting from the heavier of the two keeps its digits.
    blended = np.where(pull > 0.5, s.origin + (s.offset - (1 - pull) * gap), mean + pull * gap)
    return blended, s.weighted_square(weight * share, gap)


def normal_gamma_conditionals(form: str, arguments: Values) -> dict[str, Conditional]:
    spread = {"alpha": arguments["alpha"], "beta": arguments["beta"]}
    mu, kappa = arguments["mu"], arguments["kappa"]
    return {
        form: lambda _: ("Gamma" if form == "tau" else "InverseGamma", spread),
        "mu": lambda theta: ("Normal", {"mu": mu, "sigma": (theta["variance"] / kappa) ** 0.5}),
    }
