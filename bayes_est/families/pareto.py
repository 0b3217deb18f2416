from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import stats

from bayes_est.api.estimator import Estimator
from bayes_est.base.arrays import Array, Frozen, Numbers, Tensor, Values
from bayes_est.base.lazy import pm, pt
from bayes_est.conjugate.ends import PowerUpTo
from bayes_est.conjugate.law import Law, ratio
from bayes_est.conjugate.scalar import GammaLaw
from bayes_est.distributions.predictive import Exponentiated
from bayes_est.families.parameters import POSITIVE_NUMBERS, Example, scale_free
from bayes_est.families.rate import power_of, shape_and_rate, shape_is_improper
from bayes_est.priors.prior import format_value
from bayes_est.statistics.extremes import Excess
from bayes_est.statistics.rows import Rows

_DATA = [2.6, 3.4, 2.2, 7.3, 2.9, 4.2, 2.4, 2.3]
_NO_LIMIT = 1e150  # on m in a group without rows: every group's range needs the same kind of end


class Pareto(Estimator):
    """Amounts above a threshold: y ~ Pareto(alpha, m), with the tail index alpha and y ≥ m.

    The default prior is ∝ 1/(alpha m). The MLE of m is the least value.
    """

    parameters = (scale_free("alpha"), scale_free("m"))
    support = POSITIVE_NUMBERS
    kind = "continuous"
    needs = "values that differ from each other, or from a known m"
    suggestion = (
        "alpha=Prior('Gamma', alpha=, beta=) with m known, or m=Prior('Uniform', lower=0, upper=) "
        "with alpha known"
    )
    examples = (
        Example("Gamma on alpha", "Pareto(alpha=Gamma(alpha=3, beta=1), m=2)", _DATA),
        Example("Uniform on m", "Pareto(alpha=2.5, m=Uniform(lower=0, upper=5))", _DATA),
    )

    def check_rows(self, columns: Values) -> tuple[Array, Callable[[int], str]] | None:
        if (m := self.known.get("m")) is None:
            return None
        return columns["y"] < m, lambda _: f"at least m = {format_value(m)}"

    def statistics(self, rows: Rows) -> Excess:
        return Excess.of(rows.y, rows)

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        return pm.Pareto("y", alpha=theta["alpha"], m=theta["m"], observed=rows.y, **options)

    def collapsed(self, theta: Values, s: Excess) -> Tensor:
        alpha, m = theta["alpha"], theta["m"]
        excess = s.excess + s.count * (pt.log(s.least) - pt.log(m))
        return pt.switch(pt.le(m, s.least), s.count * pt.log(alpha) - alpha * excess, -np.inf)

    def bounds(self, s: Excess) -> Mapping[str, tuple[Numbers, Numbers]]:
        return {"m": (np.zeros_like(s.least), np.where(s.count > 0, s.least, _NO_LIMIT))}

    def guess(self, s: Excess) -> Values:
        least = np.where(s.count > 0, s.least, 1.0)
        excess = s.above(self.known.get("m", least))
        alpha = self.known.get("alpha", (s.count + 0.5) / np.where(excess > 0, excess, 1.0))
        return {"alpha": alpha, "m": least * np.exp(-1 / (1 + s.count * alpha))}

    def improper(self, s: Excess) -> Array:
        floor = self.priors.get("m")
        power = None if floor is None else power_of(floor)
        constant = s.above(self.known.get("m", s.least)) == 0
        shape = self.priors.get("alpha")
        return super().improper(s) | shape_is_improper(shape, power, s.count, constant)

    def conjugate(self, width: int) -> Law:
        if "m" in self.known:
            return GammaLaw("alpha", *shape_and_rate(self.priors["alpha"]) or self.decline("alpha"))
        if "alpha" not in self.known:
            self.decline("alpha", "m is unknown too")
        prior = self.priors["m"]
        if (power := power_of(prior)) is not None:
            return PowerUpTo("m", power + 1, np.array(np.inf))
        if prior.name != "Uniform" or np.any(prior.get("lower", 0)):
            self.decline("m")
        return PowerUpTo("m", np.array(1.0), np.asarray(prior.get("upper", 1.0)))

    def update_law(self, prior: Law, s: Excess) -> Law:
        if isinstance(prior, GammaLaw):
            return GammaLaw("alpha", prior.shape + s.count, prior.rate + s.above(self.known["m"]))
        assert isinstance(prior, PowerUpTo)
        a = prior.a + s.count * self.known["alpha"]
        return PowerUpTo("m", a, np.minimum(prior.top, s.least))

    def log_remainder(self, prior: Law, s: Excess) -> Numbers:
        if isinstance(prior, GammaLaw):
            return 0.0
        log_total = s.excess + s.count * np.log(s.least)
        return s.count * np.log(self.known["alpha"]) - self.known["alpha"] * log_total

    def predict_from(self, law: Law, **conditions: Array) -> Frozen:
        if isinstance(law, GammaLaw):
            return Exponentiated(stats.lomax(law.shape, np.log(self.known["m"]), law.rate))
        assert isinstance(law, PowerUpTo)
        # log(y / top) is the difference of two exponentials, with the rates alpha and a.
        alpha, a = self.known["alpha"], law.a
        logs = stats.laplace_asymmetric(np.sqrt(alpha / a), np.log(law.top), (alpha * a) ** -0.5)
        first, second = (ratio(a * alpha, (a + k) * (alpha - k), alpha > k) for k in (1, 2))
        mean = law.top * first if alpha > 1 else np.inf
        return Exponentiated(logs, mean, law.top**2 * (second - first**2) if alpha > 2 else np.inf)

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return stats.pareto(theta["alpha"], scale=theta["m"])
