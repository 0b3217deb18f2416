from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from bayes_est.base.arrays import Array, Frozen, Tensor, Values
from bayes_est.base.lazy import pm
from bayes_est.conjugate.law import Law
from bayes_est.conjugate.normal import Gaussian
from bayes_est.distributions.predictive import Exponentiated
from bayes_est.families.normal import Normal
from bayes_est.families.parameters import POSITIVE_NUMBERS, Example
from bayes_est.statistics.moments import Moments
from bayes_est.statistics.rows import Rows


def _example(prior: str, arguments: str) -> Example:
    return Example(prior, f"LogNormal({arguments})", [2.1, 5.6, 1.2, 9.3, 3.9, 4.2, 0.8, 2.9])


class LogNormal(Normal):
    """Positive measurements whose logarithm is Normal(mu, sigma), with the priors of `Normal`.

    Densities, the evidence and predictions are on the scale of the data, not of its logarithm.
    """

    support = POSITIVE_NUMBERS
    compared = {"mu": "mean log {y}"}
    examples = (
        _example("Normal", "mu=Normal(mu=0, sigma=2), sigma=0.7"),
        _example("InverseGamma", "mu=1, variance=InverseGamma(alpha=3, beta=1)"),
        _example("Gamma on tau", "mu=1, tau=Gamma(alpha=3, beta=1)"),
        _example(
            "NormalInverseGamma", "prior=NormalInverseGamma(mu=0, kappa=0.5, alpha=3, beta=1)"
        ),
        _example("NormalGamma", "prior=NormalGamma(mu=0, kappa=0.5, alpha=3, beta=1)"),
    )

    def statistics(self, rows: Rows) -> Moments:
        logs = np.log(rows.y)
        moments = super().statistics(replace(rows, columns=rows.columns | {"y": logs}))
        return replace(moments, log_base=moments.log_base - rows.total(logs))

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        sigma = rows.columns.get("sigma", theta["sigma"])
        return pm.LogNormal("y", mu=theta["mu"], sigma=sigma, observed=rows.y, **options)

    def predict_from(self, law: Law, **conditions: Array) -> Frozen:
        logs = super().predict_from(law, **conditions)
        if isinstance(law, Gaussian):
            return stats.lognorm(logs.std(), scale=np.exp(logs.mean()))
        return Exponentiated(logs)

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return stats.lognorm(conditions.get("sigma", theta["sigma"]), scale=np.exp(theta["mu"]))
