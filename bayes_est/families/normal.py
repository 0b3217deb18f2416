from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import stats

from bayes_est.base.arrays import Array, Frozen, Numbers, Tensor, Values
from bayes_est.base.lazy import pm, pt
from bayes_est.conjugate.law import Law
from bayes_est.conjugate.normal import Gaussian, InverseGammaLaw, NormalInverseGamma
from bayes_est.families.noise import NoiseFamily
from bayes_est.families.parameters import NUMBERS, Example
from bayes_est.families.spread import (
    blend,
    mean_and_precision,
    normal_gamma_conditionals,
)
from bayes_est.model.family import Conditional
from bayes_est.model.parameters import REAL, Parameter, Spread
from bayes_est.priors.prior import Prior
from bayes_est.statistics.moments import Moments
from bayes_est.statistics.rows import Rows

_DATA = [4.1, 5.6, 3.2, 6.3, 4.9, 5.2, 2.8, 5.9]


class Normal(NoiseFamily):
    """Measurements: y ~ Normal(mu, sigma). The default prior is ∝ 1/variance.

    State the spread as one of `sigma`, `variance` or `tau`. A known spread may be an array with
    one value for each row; after `sigma="per_row"`, `fit` and `update` take it as `sigma=`.
    """

    parameters = (Parameter("mu", REAL, Prior("Flat")), Spread())
    joint_priors: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "NormalInverseGamma": ("mu", "variance"),
        "NormalGamma": ("mu", "tau"),
    }
    support = NUMBERS
    compared = {"mu": "mean {y}"}
    needs = "values that differ (one row is enough when the spread is known)"
    suggestion = (
        "prior=Prior('NormalInverseGamma', mu=, kappa=, alpha=, beta=), a Normal prior on mu with "
        "a known spread, or an InverseGamma prior on variance with mu known or left flat"
    )
    examples: ClassVar[tuple[Example, ...]] = (
        Example("Normal", "Normal(mu=Normal(mu=3, sigma=2), sigma=1.5)", _DATA),
        Example("InverseGamma", "Normal(mu=5, variance=InverseGamma(alpha=3, beta=4))", _DATA),
        Example("Gamma on tau", "Normal(mu=5, tau=Gamma(alpha=3, beta=4))", _DATA),
        Example(
            "NormalInverseGamma",
            "Normal(prior=NormalInverseGamma(mu=3, kappa=0.5, alpha=3, beta=4))",
            _DATA,
        ),
        Example(
            "NormalGamma", "Normal(prior=NormalGamma(mu=3, kappa=0.5, alpha=3, beta=4))", _DATA
        ),
    )

    def statistics(self, rows: Rows) -> Moments:
        rows, log_base = self.by_precision(rows)
        return replace(Moments.of(rows.y, rows), log_base=log_base)

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        sigma = rows.columns.get("sigma", theta["sigma"])
        return pm.Normal("y", mu=theta["mu"], sigma=sigma, observed=rows.y, **options)

    def collapsed(self, theta: Values, s: Moments) -> Tensor:
        variance = theta["variance"]
        return -(s.count * pt.log(variance) + s.scatter_about(theta["mu"]) / variance) / 2

    def conditionals(self, arguments: Values) -> dict[str, Conditional]:
        return normal_gamma_conditionals(self.spread, arguments)

    def guess(self, s: Moments) -> Values:
        scatter = s.scatter_about(self.known["mu"]) if "mu" in self.known else s.scatter
        return {"mu": s.mean, "variance": np.where(scatter > 0, scatter / (s.count + 1), 1.0)}

    def improper(self, s: Moments) -> Array:
        scatter = s.scatter_about(self.known["mu"]) if "mu" in self.known else s.scatter
        fitted = ("mu" not in self.known) & (s.count > 0)
        flat = "mu" in self.priors and not self.priors["mu"].proper
        return super().improper(s) | self.improper_spread(s.count, fitted, scatter, flat)

    def conjugate(self, width: int) -> Law:
        if joint := self.joint:
            return NormalInverseGamma(self.spread, *joint.arguments.values())
        if "variance" in self.known:
            normal = mean_and_precision(self.priors["mu"])
            return Gaussian("mu", *normal) if normal else self.decline("mu")
        spread = self.spread_law(width)
        if "mu" in self.known:
            return spread
        if self.priors["mu"].name != "Flat":
            self.decline("mu", "the spread is unknown, and the prior on mu does not scale with it")
        # A flat mean is the limit kappa → 0, less the variance^(−1/2) of its normaliser.
        return NormalInverseGamma(
            self.spread, np.zeros(()), np.zeros(()), spread.alpha - 0.5, spread.beta
        )

    def update_law(self, prior: Law, s: Moments) -> Law:
        if isinstance(prior, Gaussian):
            weight = s.count / self.known["variance"]
            mean, _ = blend(prior.mean, prior.precision, s, weight)
            return Gaussian("mu", mean, prior.precision + weight)
        if isinstance(prior, InverseGammaLaw):
            scatter = s.scatter_about(self.known["mu"])
            return InverseGammaLaw(self.spread, prior.alpha + s.count / 2, prior.beta + scatter / 2)
        assert isinstance(prior, NormalInverseGamma)
        mean, conflict = blend(prior.mean, prior.kappa, s, s.count)
        alpha, beta = prior.alpha + s.count / 2, prior.beta + (s.scatter + conflict) / 2
        return NormalInverseGamma(self.spread, mean, prior.kappa + s.count, alpha, beta)

    def log_remainder(self, prior: Law, s: Moments) -> Numbers:
        if not isinstance(prior, Gaussian):
            return 0.0
        variance = self.known["variance"]
        _, conflict = blend(prior.mean, prior.precision, s, s.count / variance)
        return -(s.count * np.log(variance) + s.scatter / variance + conflict) / 2

    def predict_from(self, law: Law, **conditions: Array) -> Frozen:
        if isinstance(law, Gaussian):
            sigma = (self.known | conditions)["sigma"]
            return stats.norm(law.mean, np.sqrt(sigma**2 + 1 / law.precision))
        if isinstance(law, InverseGammaLaw):
            return stats.t(2 * law.alpha, self.known["mu"], np.sqrt(law.beta / law.alpha))
        assert isinstance(law, NormalInverseGamma)
        return stats.t(2 * law.alpha, law.mean, np.sqrt(law.beta / law.alpha * (1 + 1 / law.kappa)))

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return stats.norm(theta["mu"], conditions.get("sigma", theta["sigma"]))
