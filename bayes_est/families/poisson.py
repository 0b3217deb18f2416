from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array, Frozen, Tensor, Values
from bayes_est.base.lazy import pm
from bayes_est.conjugate.scalar import GammaLaw
from bayes_est.distributions.counts import poisson
from bayes_est.distributions.univariate import gamma_poisson
from bayes_est.families.parameters import COUNTS, POSITIVE_NUMBERS, Example
from bayes_est.families.rate import RateFamily
from bayes_est.model.parameters import POSITIVE, Extra, Parameter
from bayes_est.priors.prior import Prior
from bayes_est.statistics.rows import Rows
from bayes_est.statistics.totals import Events, log_factorial


class Poisson(RateFamily):
    """Counts of events: y ~ Poisson(mu × exposure). The default prior is ∝ mu^(−1/2)."""

    parameters = (Parameter("mu", POSITIVE, Prior("PowerLaw", power=-0.5)),)
    rate = "mu"
    support = COUNTS
    fit_keywords = ("exposure",)
    kind = "count"
    compared = {"mu": "rate of {y}"}
    needs = "at least one row"
    suggestion = "mu=Prior('Gamma', alpha=, beta=)"
    examples = (
        Example(
            "Gamma",
            "Poisson(mu=Gamma(alpha=3, beta=1.5))",
            [2, 0, 7, 3, 1, 4],
            {"exposure": [1, 0.5, 2.5, 1, 1, 2]},
        ),
    )

    @property
    def extras(self) -> Mapping[str, Extra]:
        return {"exposure": Extra(POSITIVE_NUMBERS, default=1.0)}

    def extras_used(self, s: Events) -> tuple[str, ...]:
        return () if np.allclose(s.exposure, s.count, rtol=1e-9, atol=0) else ("exposure",)

    def notation(self) -> str:
        return "Poisson(mu × exposure)"

    def statistics(self, rows: Rows) -> Events:
        exposure = rows.columns["exposure"]
        base = -log_factorial(rows.y)
        if (exposure != 1).any():
            base += special.xlogy(rows.y, exposure)
        return Events(rows.count(), rows.total(base), rows.total(rows.y), rows.total(exposure))

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        exposure = rows.columns["exposure"]
        mean = theta["mu"] if (exposure == 1).all() else theta["mu"] * exposure
        return pm.Poisson("y", mu=mean, observed=rows.y, **options)

    def predict_from(self, law: GammaLaw, **conditions: Array) -> Frozen:
        return gamma_poisson(law.shape, conditions["exposure"] / law.rate)

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return poisson(theta["mu"] * conditions["exposure"])
