from typing import Any

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array, Frozen, Tensor, Values
from bayes_est.base.lazy import pm, pt
from bayes_est.conjugate.scalar import BetaLaw
from bayes_est.distributions.counts import negative_binomial
from bayes_est.distributions.predictive import beta_negative_binomial
from bayes_est.families.chance import CHANCE, ChanceFamily
from bayes_est.families.parameters import COUNTS, Example, scale_free
from bayes_est.families.rate import power_of
from bayes_est.statistics.rows import Rows
from bayes_est.statistics.tally import Tally
from bayes_est.statistics.totals import Trials, log_factorial


def _log_rising(n: Tensor, k: Tensor) -> Tensor:
    """log Γ(n + k) − log Γ(n), by Stirling's series where the two would cancel."""
    large = pt.maximum(n, 1e4)
    series = (large + k - 0.5) * pt.log1p(k / large) + k * (pt.log(large) - 1)
    series -= k / (large + k) / (12 * large)
    return pt.switch(pt.gt(n, 1e4), series, pt.gammaln(n + k) - pt.gammaln(n))


class NegativeBinomial(ChanceFamily):
    """Failures before the nth success, or counts more variable than a Poisson's:
    y ~ NegativeBinomial(n, p). The default priors are p ~ Beta(1, 1) and ∝ 1/n.
    """

    parameters = (scale_free("n"), CHANCE)
    support = COUNTS
    kind = "count"
    needs = "a count above 0, and for the MLE of an unknown n, a variance above the mean"
    suggestion = "p=Prior('Beta', alpha=, beta=) with n known"
    examples = (
        Example("Beta", "NegativeBinomial(n=2.5, p=Beta(alpha=2, beta=3))", [3, 0, 9, 2, 5, 1, 14]),
    )

    @property
    def why_no_statistics(self) -> str | None:
        return self.without_statistics_unless_known("n")

    def statistics(self, rows: Rows) -> Trials | Tally:
        if (n := self.known.get("n")) is None:
            return Tally.of(rows.y, rows, -rows.total(log_factorial(rows.y)))
        ways, count = -special.betaln(n, rows.y + 1) - np.log(n + rows.y), rows.count()
        return Trials(count, rows.total(ways), n * count, rows.total(rows.y))

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        return pm.NegativeBinomial("y", n=theta["n"], p=theta["p"], observed=rows.y, **options)

    def collapsed(self, theta: Values, s: Trials | Tally) -> Tensor:
        if isinstance(s, Trials):
            return super().collapsed(theta, s)
        n = theta["n"][..., None]
        ways = (s.weights * _log_rising(n, s.values)).sum(axis=-1)
        failures = (s.weights * s.values).sum(axis=-1)
        return ways + super().collapsed(
            theta, Trials(s.count, s.log_base, theta["n"] * s.count, failures)
        )

    def guess(self, s: Trials | Tally) -> Values:
        if isinstance(s, Trials):
            return super().guess(s)
        mean = s.average(s.values) + 0.5 / (s.count + 1)
        variance = s.average((s.values - mean[..., None]) ** 2)
        p = self.known.get("p", mean / np.maximum(variance, 1.1 * mean))
        return {"n": mean * p / (1 - p), "p": p}

    def improper(self, s: Trials | Tally) -> Array:
        if isinstance(s, Trials) or (power := power_of(self.priors["n"])) is None:
            return super().improper(s)
        # Near n = 0 each count above zero gives a factor of n. Far out the counts are as good as
        # Poisson, with 1 − p near their mean / n, so only the prior on p holds n back.
        improper = power + (s.weights * (s.values > 0)).sum(axis=-1) <= -1
        if "p" in self.priors and (beta := self.as_beta(self.priors["p"])):
            improper = improper | (power - beta.beta >= -1)
        return super().improper(s) | improper

    def conjugate(self, width: int) -> BetaLaw:
        self.require_known("n")
        return super().conjugate(width)

    def predict_from(self, law: BetaLaw, **conditions: Array) -> Frozen:
        return beta_negative_binomial(self.known["n"], law.alpha, law.beta)

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return negative_binomial(theta["n"], theta["p"])
