"""What the families with a likelihood of rate^events exp(−rate × exposure) have in common."""

from typing import ClassVar

import numpy as np

from bayes_est.api.estimator import Estimator
from bayes_est.base.arrays import Array, Tensor, Values
from bayes_est.base.lazy import pt
from bayes_est.conjugate.scalar import GammaLaw
from bayes_est.families.chance import times
from bayes_est.priors.prior import Prior
from bayes_est.statistics.totals import Events


def power_of(prior: Prior) -> Array | None:
    """k, for an improper prior with a density of x^k."""
    powers = {"Flat": 0.0, "HalfFlat": 0.0, "ScaleFree": -1.0, "PowerLaw": prior.get("power")}
    return None if (power := powers.get(prior.name)) is None else np.asarray(power)


def shape_and_rate(prior: Prior) -> tuple[Array, Array] | None:
    """The prior as a gamma distribution or a limit of one, if it is."""
    if (power := power_of(prior)) is not None:
        return power + 1, np.array(0.0)
    match prior.name, dict(prior.arguments):
        case "Gamma", {"alpha": alpha, "beta": beta}:
            return alpha, beta
        case "Gamma", {"mu": mu, "sigma": sigma}:
            return (mu / sigma) ** 2, mu / sigma**2
        case "Exponential", _:
            return np.array(1.0), np.asarray(prior.get("lam", 1 / prior.get("scale", 1.0)))
    return None


def shape_is_improper(
    shape: Prior | None, rate_power: Array | None, events: Array, constant: Array
) -> Array:
    """For a likelihood near (alpha × rate^alpha)^events at small rates and shapes alpha: whether
    the posterior is known not to integrate. `rate_power` is that of an improper prior on the rate.
    Where the data are `constant`, the likelihood keeps rising with alpha."""
    improper: Array = np.array(False)
    if shape is None:
        return improper
    if rate_power is not None:
        least = np.maximum((shape.support() or (0.0,))[0], 0)
        improper = (least * events + rate_power < -1) | ((rate_power == -1) & (events == 0))
    if (power := power_of(shape)) is not None:
        improper = improper | constant | (power + events - (rate_power == -1) <= -1)
    return improper


class RateFamily(Estimator):
    rate: ClassVar[str]
    """The parameter that is the rate."""

    def collapsed(self, theta: Values, s: Events) -> Tensor:
        rate = theta[self.rate]
        return times(s.events, pt.log(rate)) - rate * s.exposure

    def guess(self, s: Events) -> Values:
        return {self.rate: (s.events + 0.5) / np.where(s.exposure > 0, s.exposure, 1.0)}

    def conjugate(self, width: int) -> GammaLaw:
        gamma = shape_and_rate(self.priors[self.rate])
        return GammaLaw(self.rate, *gamma) if gamma else self.decline(self.rate)

    def update_law(self, prior: GammaLaw, s: Events) -> GammaLaw:
        return GammaLaw(self.rate, prior.shape + s.events, prior.rate + s.exposure)
