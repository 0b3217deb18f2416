from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import stats

from bayes_est.arrays import LOG_2PI, Array, Frozen, Tensor, Values
from bayes_est.errors import ModelError
from bayes_est.families.base import Conditional, Estimator
from bayes_est.families.parameters import (
    NUMBERS,
    POSITIVE_NUMBERS,
    REAL,
    Example,
    Extra,
    Parameter,
    Spread,
)
from bayes_est.families.spread import (
    blend,
    has_mass_at_zero,
    mean_and_precision,
    normal_gamma_conditionals,
    variance_law,
)
from bayes_est.laws.base import Law
from bayes_est.laws.normal import Gaussian, InverseGamma, NormalInverseGamma
from bayes_est.lazy import pm, pt
from bayes_est.priors import Prior, as_constant, is_distribution
from bayes_est.statistics.moments import Moments
from bayes_est.statistics.rows import Rows

PER_ROW = "per_row"
_DATA = [4.1, 5.6, 3.2, 6.3, 4.9, 5.2, 2.8, 5.9]


class Normal(Estimator):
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
    kind = "continuous"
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

    @property
    def spread(self) -> str:
        return self.form_of(self.parameter("variance"))

    @property
    def per_row(self) -> bool:
        return isinstance(self.arguments.get("sigma"), str)

    def _checked(self, key: str, value: Any) -> Any:
        if key == "sigma" and isinstance(value, str) and value == PER_ROW:
            return value
        if key in Spread().forms and not is_distribution(value):
            spread = as_constant(value, key)
            if spread.ndim == 1:
                if (spread <= 0).any():
                    raise ModelError(f"Every value of {key} must be positive.")
                return spread
        return super()._checked(key, value)

    @cached_property
    def known(self) -> Values:
        # Rows of unequal spread are weighted by their precision, which leaves a unit variance.
        unit = self.complete({"sigma": np.array(1.0)}) if self.per_row else {}
        return self.complete(self.stated_values) | unit

    @property
    def extras(self) -> Mapping[str, Extra]:
        return {"sigma": Extra(POSITIVE_NUMBERS)} if self.per_row else {}

    def with_row_values(self, extras: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        if np.ndim(sigma := self.known.get("sigma", 0.0)) == 0:
            return self, extras
        return self.replace(**{self.spread: None} | {"sigma": PER_ROW}), {"sigma": sigma} | extras

    def statistics(self, rows: Rows) -> Moments:
        log_base = -LOG_2PI / 2 * rows.count()
        if self.per_row:
            sigma = rows.columns["sigma"]
            log_base -= rows.total(np.log(sigma))
            rows = replace(rows, weights=rows.frequencies / sigma**2)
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
        improper = super().improper(s)
        if (prior := self.priors.get(self.spread)) is None:
            return improper
        if law := variance_law(self.spread, prior):
            improper = improper | (law.alpha + s.count / 2 <= 0)
            unchecked = (law.beta == 0) & (s.count > 0)
        else:
            # Each row that equals the mean exactly adds a factor of 1/sigma.
            exact_rows = s.count - ("mu" not in self.known)
            enough = exact_rows >= (1 if self.spread == "sigma" else 2)
            unchecked = enough & (self.spread != "tau" and has_mass_at_zero(prior))
        scatter = s.scatter_about(self.known["mu"]) if "mu" in self.known else s.scatter
        return improper | (unchecked & (scatter == 0))

    def conjugate(self, width: int) -> Law:
        if joint := self.joint:
            return NormalInverseGamma(self.spread, *joint.arguments.values())
        if "variance" in self.known:
            normal = mean_and_precision(self.priors["mu"])
            return Gaussian("mu", *normal) if normal else self.decline("mu")
        spread = variance_law(self.spread, self.priors[self.spread]) or self.decline(self.spread)
        if "mu" in self.known:
            return spread
        if self.priors["mu"].name != "Flat":
            self.decline("mu", "the spread is unknown, and the prior on mu does not scale with it")
        # A flat mean is the limit kappa → 0, less the variance^(−1/2) of its normaliser.
        return NormalInverseGamma(self.spread, 0.0, 0.0, spread.alpha - 0.5, spread.beta)

    def updated(self, prior: Law, s: Moments) -> Law:
        if isinstance(prior, Gaussian):
            weight = s.count / self.known["variance"]
            mean, _ = blend(prior.mean, prior.precision, s, weight)
            return Gaussian("mu", mean, prior.precision + weight)
        if isinstance(prior, InverseGamma):
            scatter = s.scatter_about(self.known["mu"])
            return InverseGamma(self.spread, prior.alpha + s.count / 2, prior.beta + scatter / 2)
        assert isinstance(prior, NormalInverseGamma)
        mean, conflict = blend(prior.mean, prior.kappa, s, s.count)
        alpha, beta = prior.alpha + s.count / 2, prior.beta + (s.scatter + conflict) / 2
        return NormalInverseGamma(self.spread, mean, prior.kappa + s.count, alpha, beta)

    def log_remainder(self, prior: Law, s: Moments) -> Array:
        if not isinstance(prior, Gaussian):
            return 0.0
        variance = self.known["variance"]
        _, conflict = blend(prior.mean, prior.precision, s, s.count / variance)
        return -(s.count * np.log(variance) + s.scatter / variance + conflict) / 2

    def predictive(self, law: Law, **conditions: Array) -> Frozen:
        if isinstance(law, Gaussian):
            sigma = (self.known | conditions)["sigma"]
            return stats.norm(law.mean, np.sqrt(sigma**2 + 1 / law.precision))
        if isinstance(law, InverseGamma):
            return stats.t(2 * law.alpha, self.known["mu"], np.sqrt(law.beta / law.alpha))
        assert isinstance(law, NormalInverseGamma)
        return stats.t(2 * law.alpha, law.mean, np.sqrt(law.beta / law.alpha * (1 + 1 / law.kappa)))

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return stats.norm(theta["mu"], conditions.get("sigma", theta["sigma"]))
