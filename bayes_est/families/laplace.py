from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from bayes_est.base.arrays import Array, Frozen, Tensor, Values
from bayes_est.base.lazy import pm, pt
from bayes_est.conjugate.normal import InverseGammaLaw
from bayes_est.distributions.predictive import plateau
from bayes_est.families.parameters import NUMBERS, Example, scale_free
from bayes_est.families.scale import ScaleFamily
from bayes_est.families.spread import spread_is_improper
from bayes_est.model.parameters import REAL, Parameter
from bayes_est.priors.prior import Prior
from bayes_est.statistics.rows import Rows
from bayes_est.statistics.tally import Tally
from bayes_est.statistics.totals import Events


class Laplace(ScaleFamily):
    """Measurements with heavier tails than a normal's: y ~ Laplace(mu, b).

    The default prior is ∝ 1/b. The MLE of mu is the median.
    """

    parameters = (Parameter("mu", REAL, Prior("Flat")), scale_free("b"))
    scale = "b"
    kinked = ("mu",)
    support = NUMBERS
    compared = {"mu": "median {y}"}
    needs = "values that differ"
    suggestion = "b=Prior('InverseGamma', alpha=, beta=) with mu known"
    examples = (
        Example(
            "InverseGamma",
            "Laplace(mu=5, b=InverseGamma(alpha=3, beta=2))",
            [4.1, 5.6, 3.2, 8.3, 5, 5.2, 2.8, 5.9],
        ),
    )

    @property
    def why_no_statistics(self) -> str | None:
        return self.without_statistics_unless_known("mu")

    def statistics(self, rows: Rows) -> Events | Tally:
        count = rows.count()
        if (mu := self.known.get("mu")) is None:
            return Tally.of(rows.y, rows, -np.log(2) * count)
        return Events(count, -np.log(2) * count, count, rows.total(abs(rows.y - mu)))

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        return pm.Laplace("y", mu=theta["mu"], b=theta["b"], observed=rows.y, **options)

    @staticmethod
    def _distance(s: Events | Tally, mu: Any) -> Array:
        if isinstance(s, Events):
            return s.exposure
        return (s.weights * abs(s.values - mu[..., None])).sum(axis=-1)

    def collapsed(self, theta: Values, s: Events | Tally) -> Tensor:
        return -s.count * pt.log(theta["b"]) - self._distance(s, theta["mu"]) / theta["b"]

    def without_ties(self, s: Events | Tally) -> Events | Tally:
        """Between the two middle values the likelihood is level. A term in |mu − median| picks
        their midpoint, and changes nothing there."""
        if isinstance(s, Events) or self.is_shared("mu"):
            return s
        prior, median = self.priors["mu"], s.median()
        if prior.name not in ("Flat", "HalfFlat", "Uniform") or not (ends := prior.support()):
            return s
        weight = s.weights.max(axis=-1) * ((ends[0] <= median) & (median <= ends[1]))
        none = np.zeros_like(s.count)
        return s.merge(replace(s, count=none, log_base=none, **_one(median, weight)))

    def guess(self, s: Events | Tally) -> Values:
        if isinstance(s, Events):
            return super().guess(s)
        distance = self._distance(s, s.median())
        return {"mu": s.median(), "b": np.where(distance > 0, distance / (s.count + 0.5), 1.0)}

    def improper(self, s: Events | Tally) -> Array:
        if "b" not in self.priors:
            return super().improper(s)
        free = isinstance(s, Tally)
        flat = free and not self.priors["mu"].proper
        distance = self._distance(s, s.median() if isinstance(s, Tally) else None)
        # The likelihood falls with b as a normal's does with sigma.
        spread = spread_is_improper(
            "sigma", self.priors["b"], s.count - flat, s.count - free, distance
        )
        return super().improper(s) | spread

    def predict_from(self, law: InverseGammaLaw, **conditions: Array) -> Frozen:
        return plateau(law.alpha, 1, 0, 1, self.known["mu"], law.beta)

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return stats.laplace(theta["mu"], theta["b"])


def _one(value: Array, weight: Array) -> Values:
    return {"values": value[..., None], "weights": weight[..., None], "events": weight[..., None]}
