from typing import Any

import numpy as np
from scipy import stats

from bayes_est.base.arrays import Array, Frozen, Tensor, Values
from bayes_est.base.lazy import pm
from bayes_est.conjugate.scalar import GammaLaw
from bayes_est.families.censoring import CensoredFamily
from bayes_est.families.parameters import NON_NEGATIVE, Example
from bayes_est.families.rate import RateFamily
from bayes_est.model.parameters import POSITIVE, Parameter
from bayes_est.priors.prior import Prior
from bayes_est.statistics.rows import Rows
from bayes_est.statistics.totals import Events


class Exponential(CensoredFamily, RateFamily):
    """Waiting times: y ~ Exponential(lam). The default prior is ∝ 1/lam.

    `censored=` is true for a row that was still running at its time.
    """

    parameters = (Parameter("lam", POSITIVE, Prior("ScaleFree")),)
    rate = "lam"
    support = NON_NEGATIVE
    kind = "continuous"
    compared = {"lam": "hazard rate: A lower rate means longer times."}
    needs = "at least one uncensored row and a time above 0"
    suggestion = "lam=Prior('Gamma', alpha=, beta=)"
    examples = (
        Example(
            "Gamma",
            "Exponential(lam=Gamma(alpha=2, beta=3))",
            [0.8, 2.9, 0.1, 1.7, 4.0, 0.6, 4.0],
            {"censored": [0, 0, 0, 0, 1, 0, 1]},
        ),
    )

    def statistics(self, rows: Rows) -> Events:
        count, ended = rows.count(), 1 - rows.columns["censored"]
        return Events(count, np.zeros_like(count), rows.total(ended), rows.total(rows.y))

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        return self.observe_times(pm.Exponential, {"lam": theta["lam"]}, rows, **options)

    def predict_from(self, law: GammaLaw, **conditions: Array) -> Frozen:
        return stats.lomax(law.shape, scale=law.rate)

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        with np.errstate(divide="ignore"):
            return stats.expon(scale=1 / np.asarray(theta["lam"]))
