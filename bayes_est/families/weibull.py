from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from bayes_est.base.arrays import Array, Frozen, Tensor, Values
from bayes_est.base.lazy import pm, pt
from bayes_est.conjugate.normal import InverseGammaLaw
from bayes_est.errors import ModelError
from bayes_est.families.censoring import CensoredFamily
from bayes_est.families.parameters import POSITIVE_NUMBERS, Example, scale_free
from bayes_est.families.rate import power_of, shape_is_improper
from bayes_est.families.scale import ScaleFamily
from bayes_est.model.parameters import POSITIVE, Parameter
from bayes_est.priors.prior import Prior
from bayes_est.statistics.rows import Rows
from bayes_est.statistics.tally import Tally
from bayes_est.statistics.totals import Events

_DATA = [0.8, 2.9, 1.1, 1.7, 3.0, 0.6, 2.2, 3.0]


@dataclass(frozen=True)
class _Scale(Parameter):
    @property
    def forms(self) -> tuple[str, ...]:
        return ("beta", "theta", "lam")


class Weibull(CensoredFamily, ScaleFamily):
    """Lifetimes: y ~ Weibull(alpha, beta), with the shape alpha and the scale beta.

    The default prior is ∝ 1/(alpha beta). With alpha known, the scale may be stated as
    `theta` = beta^alpha or as `lam` = 1/theta. `censored=` is true for a row still running.
    """

    parameters = (scale_free("alpha"), _Scale("beta", POSITIVE, Prior("ScaleFree")))
    scale = "beta"
    support = POSITIVE_NUMBERS
    compared = {
        "beta": "characteristic life: That life, beta, is the time by which 63% have ended."
    }
    needs = "two uncensored times that differ (one is enough when alpha is known)"
    suggestion = "lam=Prior('Gamma', alpha=, beta=) or theta=Prior('InverseGamma') with alpha known"
    examples = (
        Example(
            "InverseGamma on theta",
            "Weibull(alpha=1.5, theta=InverseGamma(alpha=3, beta=4))",
            _DATA,
        ),
        Example(
            "Gamma on lam",
            "Weibull(alpha=1.5, lam=Gamma(alpha=3, beta=4))",
            _DATA,
            {"censored": [0, 0, 0, 0, 1, 0, 0, 1]},
        ),
    )

    def _check_together(self) -> None:
        super()._check_together()
        if self.scale_form != "beta" and "alpha" not in self.stated_values:
            raise ModelError(f"{self.scale_form}= needs a known alpha; otherwise state beta=.")

    @property
    def powers(self) -> dict[str, float]:
        return {"beta": 1 / float(self.stated_values["alpha"]), "theta": 1.0, "lam": -1.0}

    def derive(self, form: str, value: Array) -> Values:
        if form in ("alpha", "beta"):
            return {form: value}
        return {"beta": value ** (self.powers["beta"] / self.powers[form]), form: value}

    def in_form(self, form: str, value: Array) -> Array:
        return value ** (self.powers[form] / self.powers["beta"])

    def structure(self) -> tuple[Any, ...]:
        return (*super().structure(), self.scale_form != "beta" and self.powers["beta"])

    @property
    def why_no_statistics(self) -> str | None:
        return self.without_statistics_unless_known("alpha")

    def statistics(self, rows: Rows) -> Events | Tally:
        logs, ended = np.log(rows.y), 1 - rows.columns["censored"]
        if (alpha := self.known.get("alpha")) is None:
            return Tally.of(logs, rows, -rows.total(ended * logs), ended)
        log_base = rows.total(ended * (np.log(alpha) + (alpha - 1) * logs))
        return Events(rows.count(), log_base, rows.total(ended), rows.total(rows.y**alpha))

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        arguments = {"alpha": theta["alpha"], "beta": theta["beta"]}
        return self.observe_times(pm.Weibull, arguments, rows, **options)

    def collapsed(self, theta: Values, s: Events | Tally) -> Tensor:
        alpha, log_scale = theta["alpha"], pt.log(theta["beta"])
        if isinstance(s, Events):
            return -s.events * alpha * log_scale - s.exposure * pt.exp(-alpha * log_scale)
        z = alpha[..., None] * (s.values - log_scale[..., None])
        terms = (s.events * z - s.weights * pt.exp(z)).sum(axis=-1)
        return s.events.sum(axis=-1) * pt.log(alpha) + terms

    def guess(self, s: Events | Tally) -> Values:
        if isinstance(s, Events):
            return super().guess(s)
        sd = np.sqrt(s.average((s.values - s.average(s.values)[..., None]) ** 2))
        alpha = np.pi / np.sqrt(6) / np.where(s.values[..., -1] > s.values[..., 0], sd, 1.0)
        weights = np.where(s.count[..., None] > 0, s.weights, 1.0)
        log_total = special.logsumexp(alpha[..., None] * s.values, b=weights, axis=-1)
        beta = np.exp((log_total - np.log(s.events.sum(axis=-1) + 0.5)) / alpha)
        return {"alpha": alpha, "beta": beta}

    def improper(self, s: Events | Tally) -> Array:
        if isinstance(s, Events):
            return super().improper(s)
        scale = self.priors.get("beta")
        power = None if scale is None else power_of(scale)
        # The likelihood rises with alpha for ever when nothing ends before the last time.
        earlier = (s.events * (s.values < s.values[..., -1:])).sum(axis=-1)
        constant = (earlier == 0) & (scale is not None)
        on_rate = None if power is None else -2 - power
        events = s.events.sum(axis=-1)
        return super().improper(s) | shape_is_improper(
            self.priors["alpha"], on_rate, events, constant
        )

    def predict_from(self, law: InverseGammaLaw, **conditions: Array) -> Frozen:
        alpha = self.known["alpha"]
        return stats.burr12(alpha, law.alpha, scale=law.beta ** (1 / alpha))

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return stats.weibull_min(theta["alpha"], scale=theta["beta"])
