"""What the families with a likelihood of p^successes (1 − p)^failures have in common."""

from typing import ClassVar

import numpy as np

from bayes_est.api.estimator import Estimator
from bayes_est.base.arrays import Tensor, Values
from bayes_est.base.lazy import pt
from bayes_est.conjugate.scalar import BetaLaw
from bayes_est.model.parameters import UNIT, Parameter
from bayes_est.priors.prior import Prior
from bayes_est.statistics.totals import Trials

CHANCE = Parameter("p", UNIT, Prior("Beta", alpha=1, beta=1))


def times(count: Tensor, log_value: Tensor) -> Tensor:
    """count × log_value, taking 0 × −∞ as 0."""
    return pt.switch(pt.eq(count, 0), 0.0, count * log_value)


class ChanceFamily(Estimator):
    parameters: ClassVar[tuple[Parameter, ...]] = (CHANCE,)
    suggestion = "p=Prior('Beta', alpha=, beta=)"
    compared = {"p": "chance of success"}
    needs = "at least one trial"

    def collapsed(self, theta: Values, s: Trials) -> Tensor:
        p = theta["p"]
        return times(s.successes, pt.log(p)) + times(s.failures, pt.log1p(-p))

    def guess(self, s: Trials) -> Values:
        return {"p": (s.successes + 0.5) / (s.successes + s.failures + 1)}

    def conjugate(self, width: int) -> BetaLaw:
        return self.as_beta(self.priors["p"]) or self.decline("p")

    @staticmethod
    def as_beta(prior: Prior) -> BetaLaw | None:
        one = np.array(1.0)
        match prior.name, dict(prior.arguments):
            case "Beta", {"alpha": alpha, "beta": beta}:
                return BetaLaw("p", alpha, beta)
            case "Beta", {"mu": mu, "nu": size}:
                return BetaLaw("p", mu * size, (1 - mu) * size)
            case "Beta", {"mu": mu, "sigma": sigma}:
                size = mu * (1 - mu) / sigma**2 - 1
                return BetaLaw("p", mu * size, (1 - mu) * size)
            case "Uniform", _ if prior.spans(0, 1):
                return BetaLaw("p", one, one)
            case "Flat" | "HalfFlat", _:
                return BetaLaw("p", one, one)
        return None

    def update_law(self, prior: BetaLaw, s: Trials) -> BetaLaw:
        return BetaLaw("p", prior.alpha + s.successes, prior.beta + s.failures)
