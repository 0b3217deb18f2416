from typing import Any

import numpy as np
from scipy import stats

from bayes_est.base.arrays import Array, Frozen, Tensor, Values
from bayes_est.base.lazy import pm
from bayes_est.conjugate.scalar import BetaLaw
from bayes_est.distributions.predictive import beta_negative_binomial
from bayes_est.families.chance import ChanceFamily
from bayes_est.families.parameters import POSITIVE_COUNTS, Example
from bayes_est.statistics.rows import Rows
from bayes_est.statistics.totals import Trials


class Geometric(ChanceFamily):
    """Trials up to and including the first success: y ~ Geometric(p), from 1.

    The default prior is p ~ Beta(1, 1).
    """

    support = POSITIVE_COUNTS
    kind = "count"
    examples = (Example("Beta", "Geometric(p=Beta(alpha=2, beta=3))", [1, 4, 2, 1, 7, 3, 1, 2]),)

    def statistics(self, rows: Rows) -> Trials:
        count = rows.count()
        return Trials(count, np.zeros_like(count), count, rows.total(rows.y - 1))

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        return pm.Geometric("y", p=theta["p"], observed=rows.y, **options)

    def predict_from(self, law: BetaLaw, **conditions: Array) -> Frozen:
        return beta_negative_binomial(1, law.alpha, law.beta, loc=1)

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return stats.geom(theta["p"])
