from typing import Any

import numpy as np
from scipy import stats

from bayes_est.base.arrays import Array, Frozen, Tensor, Values
from bayes_est.base.lazy import pm, pt
from bayes_est.conjugate.normal import SPREAD_POWER, InverseGammaLaw
from bayes_est.distributions.predictive import half_student
from bayes_est.families.parameters import NON_NEGATIVE, Example
from bayes_est.families.scale import ScaleFamily
from bayes_est.families.spread import spread_is_improper
from bayes_est.model.parameters import Spread
from bayes_est.statistics.rows import Rows
from bayes_est.statistics.totals import Events

_DATA = [0.9, 0.6, 1.8, 1.3, 0.1, 0.2, 2.2, 0.9]


class HalfNormal(ScaleFamily):
    """Sizes of errors: y ~ HalfNormal(sigma). The default prior is ∝ 1/variance.

    State the spread as one of `sigma`, `variance` (sigma²) or `tau`.
    """

    parameters = (Spread(),)
    scale = "variance"
    support = NON_NEGATIVE
    compared = {"sigma": "spread"}
    needs = "a value above 0"
    suggestion = "variance=Prior('InverseGamma', alpha=, beta=)"
    examples = (
        Example("InverseGamma", "HalfNormal(variance=InverseGamma(alpha=3, beta=4))", _DATA),
        Example("Gamma on tau", "HalfNormal(tau=Gamma(alpha=3, beta=4))", _DATA),
    )

    @property
    def powers(self) -> dict[str, float]:
        return SPREAD_POWER

    def statistics(self, rows: Rows) -> Events:
        count = rows.count()
        return Events(count, count * np.log(2 / np.pi) / 2, count / 2, rows.total(rows.y**2) / 2)

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        return pm.HalfNormal("y", sigma=theta["sigma"], observed=rows.y, **options)

    def collapsed(self, theta: Values, s: Events) -> Tensor:
        return -s.events * pt.log(theta["variance"]) - s.exposure / theta["variance"]

    def improper(self, s: Events) -> Array:
        form = self.scale_form
        spread = spread_is_improper(form, self.priors[form], s.count, s.count, s.exposure)
        return super().improper(s) | spread

    def predict_from(self, law: InverseGammaLaw, **conditions: Array) -> Frozen:
        return half_student(2 * law.alpha, scale=np.sqrt(law.beta / law.alpha))

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return stats.halfnorm(scale=theta["sigma"])
