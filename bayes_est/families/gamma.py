from typing import Any

import numpy as np
from scipy import special, stats

from bayes_est.arrays import Array, Frozen, Tensor, Values
from bayes_est.families.base import Estimator
from bayes_est.families.parameters import POSITIVE_NUMBERS, Example, scale_free
from bayes_est.families.rate import power_of, shape_and_rate, shape_is_improper
from bayes_est.laws import scalar
from bayes_est.lazy import pm, pt
from bayes_est.statistics.rows import Rows
from bayes_est.statistics.totals import Sums

_DATA = [2.1, 5.6, 1.2, 7.3, 3.9, 4.2, 0.8, 2.9]


class GammaFamily(Estimator):
    """A likelihood of (beta x)^alpha exp(−beta x) / (Γ(alpha) y), where x is y or 1/y."""

    parameters = (scale_free("alpha"), scale_free("beta"))
    support = POSITIVE_NUMBERS
    kind = "continuous"
    needs = "values that differ (one row is enough when alpha is known)"
    suggestion = "beta=Prior('Gamma', alpha=, beta=) with alpha known"

    def sums(self, x: Array, rows: Rows) -> Sums:
        return Sums(rows.count(), -rows.total(np.log(rows.y)), rows.total(x), rows.total(np.log(x)))

    def collapsed(self, theta: Values, s: Sums) -> Tensor:
        alpha, beta = theta["alpha"], theta["beta"]
        powers = alpha * (s.count * pt.log(beta) + s.log_total)
        return powers - beta * s.total - s.count * pt.gammaln(alpha)

    def guess(self, s: Sums) -> Values:
        gap = np.where(s.log_gap > 0, s.log_gap, 0.5)
        alpha = self.known.get("alpha", (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap))
        return {"alpha": alpha, "beta": alpha / s.mean}

    def improper(self, s: Sums) -> Array:
        rate = self.priors.get("beta")
        power = None if rate is None else power_of(rate)
        constant = (s.log_gap == 0) & (power is not None)
        shape = self.priors.get("alpha")
        return super().improper(s) | shape_is_improper(shape, power, s.count, constant)

    def conjugate(self, width: int) -> scalar.Gamma:
        self.require_known("alpha")
        return scalar.Gamma("beta", *shape_and_rate(self.priors["beta"]) or self.decline("beta"))

    def update_law(self, prior: scalar.Gamma, s: Sums) -> scalar.Gamma:
        shape = prior.shape + s.count * self.known["alpha"]
        return scalar.Gamma("beta", shape, prior.rate + s.total)

    def log_remainder(self, prior: scalar.Gamma, s: Sums) -> Array:
        return self.known["alpha"] * s.log_total - s.count * special.gammaln(self.known["alpha"])


class Gamma(GammaFamily):
    """Positive amounts: y ~ Gamma(alpha, beta), with the shape alpha and the rate beta.

    The default prior is ∝ 1/(alpha beta).
    """

    examples = (Example("Gamma", "Gamma(alpha=2.5, beta=Gamma(alpha=3, beta=2))", _DATA),)

    def statistics(self, rows: Rows) -> Sums:
        return self.sums(rows.y, rows)

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        return pm.Gamma("y", alpha=theta["alpha"], beta=theta["beta"], observed=rows.y, **options)

    def predict_from(self, law: scalar.Gamma, **conditions: Array) -> Frozen:
        return stats.betaprime(self.known["alpha"], law.shape, scale=law.rate)

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return stats.gamma(theta["alpha"], scale=1 / np.asarray(theta["beta"]))


class InverseGamma(GammaFamily):
    """Amounts whose reciprocal is gamma: y ~ InverseGamma(alpha, beta), with the scale beta.

    The default prior is ∝ 1/(alpha beta).
    """

    examples = (Example("Gamma", "InverseGamma(alpha=2.5, beta=Gamma(alpha=3, beta=1))", _DATA),)

    def statistics(self, rows: Rows) -> Sums:
        return self.sums(1 / rows.y, rows)

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        alpha, beta = theta["alpha"], theta["beta"]
        return pm.InverseGamma("y", alpha=alpha, beta=beta, observed=rows.y, **options)

    def predict_from(self, law: scalar.Gamma, **conditions: Array) -> Frozen:
        return stats.betaprime(law.shape, self.known["alpha"], scale=1 / law.rate)

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return stats.invgamma(theta["alpha"], scale=theta["beta"])
