from typing import Any

import numpy as np
from scipy import stats

from bayes_est.base.arrays import Array, Frozen, Tensor, Values
from bayes_est.base.lazy import pm
from bayes_est.conjugate.scalar import BetaLaw
from bayes_est.families.chance import ChanceFamily
from bayes_est.families.parameters import BINARY, Example
from bayes_est.statistics.rows import Rows
from bayes_est.statistics.totals import Trials


class Bernoulli(ChanceFamily):
    """Yes-or-no outcomes: y ~ Bernoulli(p). The default prior is p ~ Beta(1, 1)."""

    support = BINARY
    kind = "count"
    examples = (Example("Beta", "Bernoulli(p=Beta(alpha=2, beta=3))", [1, 0, 1, 1, 0, 1, 1, 1]),)

    def statistics(self, rows: Rows) -> Trials:
        count = rows.count()
        return Trials(count, np.zeros_like(count), rows.total(rows.y), rows.total(1 - rows.y))

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        return pm.Bernoulli("y", p=theta["p"], observed=rows.y.astype(int), **options)

    def predict_from(self, law: BetaLaw, **conditions: Array) -> Frozen:
        return stats.bernoulli(law.alpha / (law.alpha + law.beta))

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return stats.bernoulli(theta["p"])
