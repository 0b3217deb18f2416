"""What the families built on a normal have in common."""

import numpy as np

from bayes_est.base.arrays import Array, Values, expand, inverse
from bayes_est.conjugate.normal import SPREAD_POWER, InverseGammaLaw
from bayes_est.families.rate import power_of, shape_and_rate
from bayes_est.model.family import Conditional
from bayes_est.priors.prior import Prior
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
        return np.array(0.0), np.array(0.0)
    if prior.name == "Normal":
        precision = prior.get("tau", prior.get("sigma", 1.0) ** -2.0)
        return np.asarray(prior.get("mu", 0.0)), np.asarray(precision)
    return None


def vector_normal(prior: Prior, width: int) -> tuple[Array, Array] | None:
    """The mean and precision matrix of a prior on a vector, if it is normal or flat."""
    ones = np.ones(width)
    if independent := mean_and_precision(prior):
        mean, precision = independent
        return mean * ones, (precision * ones)[..., None] * np.eye(width)
    if prior.name != "MvNormal":
        return None
    chol = np.tril(prior.get("chol", np.eye(width)))
    return prior.get("mu", 0.0) * ones, prior.get("tau", inverse(prior.get("cov", chol @ chol.mT)))


def alpha_and_beta(prior: Prior) -> tuple[Array, Array] | None:
    """The prior as an inverse gamma distribution or a limit of one, if it is."""
    if (power := power_of(prior)) is not None:
        return -power - 1, np.array(0.0)
    match prior.name, dict(prior.arguments):
        case "InverseGamma", {"alpha": alpha}:
            return alpha, np.asarray(prior.get("beta", 1.0))
        case "InverseGamma", {"mu": mu, "sigma": sigma}:
            return 2 + (mu / sigma) ** 2, mu * (1 + (mu / sigma) ** 2)
    return None


def inverse_gamma_law(form: str, prior: Prior, powers: dict[str, float]) -> InverseGammaLaw | None:
    """The inverse gamma law of theta, if a prior on theta^powers[form] implies one."""
    found: tuple[Array, Array] | None = None
    if (power := power_of(prior)) is not None:
        found = -(power + 1) * powers[form], np.array(0.0)
    elif abs(powers[form]) == 1:
        found = alpha_and_beta(prior) if powers[form] > 0 else shape_and_rate(prior)
    return InverseGammaLaw(form, *found, tuple(powers.items())) if found else None


def variance_law(form: str, prior: Prior) -> InverseGammaLaw | None:
    return inverse_gamma_law(form, prior, SPREAD_POWER)


def spread_is_improper(
    form: str, prior: Prior, count: Array, exact_rows: Array, squares: Array
) -> Array:
    """Whether the posterior of a spread is known not to integrate, far out or at zero.

    Far out the likelihood falls as sigma^(−count). Where `squares` is zero, it rises towards zero
    by a factor of 1/sigma for each of `exact_rows`.
    """
    if law := variance_law(form, prior):
        unchecked = (law.beta == 0) & (law.alpha + exact_rows / 2 >= 0)
        return (law.alpha + count / 2 <= 0) | (unchecked & (squares == 0))
    enough = exact_rows >= (1 if form == "sigma" else 2)
    return enough & (form != "tau" and has_mass_at_zero(prior)) & (squares == 0)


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
