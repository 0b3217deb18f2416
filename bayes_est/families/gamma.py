from typing import Any

import numpy as np
from scipy import special, stats

from bayes_est.api.estimator import Estimator
from bayes_est.base.arrays import LOG_2PI, Array, Frozen, Numbers, Tensor, Values
from bayes_est.base.lazy import pm, pt
from bayes_est.conjugate import scalar
from bayes_est.families.parameters import POSITIVE_NUMBERS, Example, scale_free
from bayes_est.families.rate import power_of, shape_and_rate, shape_is_improper
from bayes_est.statistics.ratios import Ratios
from bayes_est.statistics.rows import Rows

_DATA = [2.1, 5.6, 1.2, 7.3, 3.9, 4.2, 0.8, 2.9]


def _peak(alpha: Tensor) -> Tensor:
    """alpha log alpha − alpha − log Γ(alpha), by Stirling's series where the terms would cancel."""
    large = pt.maximum(alpha, 100.0)
    series = (pt.log(large) - LOG_2PI) / 2 - (1 - (1 - 2 / (7 * large**2)) / (30 * large**2)) / (
        12 * large
    )
    return pt.switch(pt.gt(alpha, 100), series, alpha * (pt.log(alpha) - 1) - pt.gammaln(alpha))


class GammaFamily(Estimator):
    """A likelihood of (beta x)^alpha exp(−beta x) / (Γ(alpha) y), where x is y or 1/y."""

    parameters = (scale_free("alpha"), scale_free("beta"))
    support = POSITIVE_NUMBERS
    kind = "continuous"
    needs = "values that differ (one row is enough when alpha is known)"
    suggestion = "beta=Prior('Gamma', alpha=, beta=) with alpha known"

    def collapsed(self, theta: Values, s: Ratios) -> Tensor:
        # Arranged so that no two large terms cancel when alpha is large.
        alpha, some = theta["alpha"], pt.gt(s.count, 0)
        ratio = pt.switch(some, theta["beta"] * s.mean / alpha, 1.0)
        return s.count * _peak(alpha) - alpha * (s.count * (ratio - 1 - pt.log(ratio)) + s.gap)

    def guess(self, s: Ratios) -> Values:
        gap = np.where(s.gap > 0, s.gap / np.where(s.gap > 0, s.count, 1.0), 0.5)
        alpha = self.known.get("alpha", (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap))
        return {"alpha": alpha, "beta": alpha / np.where(s.count > 0, s.mean, 1.0)}

    def improper(self, s: Ratios) -> Array:
        rate = self.priors.get("beta")
        power = None if rate is None else power_of(rate)
        constant = (s.gap == 0) & (power is not None)
        shape = self.priors.get("alpha")
        return super().improper(s) | shape_is_improper(shape, power, s.count, constant)

    def conjugate(self, width: int) -> scalar.GammaLaw:
        self.require_known("alpha")
        return scalar.GammaLaw("beta", *shape_and_rate(self.priors["beta"]) or self.decline("beta"))

    def update_law(self, prior: scalar.GammaLaw, s: Ratios) -> scalar.GammaLaw:
        shape = prior.shape + s.count * self.known["alpha"]
        return scalar.GammaLaw("beta", shape, prior.rate + s.count * s.mean)

    def log_remainder(self, prior: scalar.GammaLaw, s: Ratios) -> Numbers:
        alpha, log_total = self.known["alpha"], special.xlogy(s.count, s.mean) - s.gap
        return alpha * log_total - s.count * special.gammaln(alpha)


class Gamma(GammaFamily):
    """Positive amounts: y ~ Gamma(alpha, beta), with the shape alpha and the rate beta.

    The default prior is ∝ 1/(alpha beta).
    """

    examples = (Example("Gamma", "Gamma(alpha=2.5, beta=Gamma(alpha=3, beta=2))", _DATA),)

    def statistics(self, rows: Rows) -> Ratios:
        return Ratios.of(rows.y, rows, -rows.total(np.log(rows.y)))

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        return pm.Gamma("y", alpha=theta["alpha"], beta=theta["beta"], observed=rows.y, **options)

    def predict_from(self, law: scalar.GammaLaw, **conditions: Array) -> Frozen:
        return stats.betaprime(self.known["alpha"], law.shape, scale=law.rate)

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return stats.gamma(theta["alpha"], scale=1 / np.asarray(theta["beta"]))


class InverseGamma(GammaFamily):
    """Amounts whose reciprocal is gamma: y ~ InverseGamma(alpha, beta), with the scale beta.

    The default prior is ∝ 1/(alpha beta).
    """

    examples = (Example("Gamma", "InverseGamma(alpha=2.5, beta=Gamma(alpha=3, beta=1))", _DATA),)

    def statistics(self, rows: Rows) -> Ratios:
        return Ratios.of(1 / rows.y, rows, -rows.total(np.log(rows.y)))

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        alpha, beta = theta["alpha"], theta["beta"]
        return pm.InverseGamma("y", alpha=alpha, beta=beta, observed=rows.y, **options)

    def predict_from(self, law: scalar.GammaLaw, **conditions: Array) -> Frozen:
        return stats.betaprime(law.shape, self.known["alpha"], scale=1 / law.rate)

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return stats.invgamma(theta["alpha"], scale=theta["beta"])
