from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from bayes_est.api.estimator import Estimator
from bayes_est.base.arrays import Array, Frozen, Numbers, Tensor, Values
from bayes_est.base.lazy import pm, pt
from bayes_est.conjugate.ends import BothEnds, End
from bayes_est.conjugate.law import Law
from bayes_est.distributions.predictive import plateau
from bayes_est.errors import ModelError
from bayes_est.families.parameters import NUMBERS, Example
from bayes_est.families.rate import power_of
from bayes_est.families.spread import has_mass_at_zero
from bayes_est.model.parameters import REAL, Parameter
from bayes_est.priors.prior import Prior, format_value
from bayes_est.statistics.extremes import Extremes
from bayes_est.statistics.rows import Rows

_OTHER = {"lower": "upper", "upper": "lower"}


class Uniform(Estimator):
    """Values spread evenly: y ~ Uniform(lower, upper). The MLEs are the extremes of the data.

    With one end known, the default prior of the other is ∝ 1/(upper − lower). With neither
    known, it is flat.
    """

    parameters = (Parameter("lower", REAL, Prior("Flat")), Parameter("upper", REAL, Prior("Flat")))
    support = NUMBERS
    kind = "continuous"
    needs = "a value away from the known end, or three rows that are not all equal"
    suggestion = "upper=Prior('Pareto', alpha=, m=) with lower=0"
    examples = (
        Example(
            "Pareto",
            "Uniform(lower=0, upper=Pareto(alpha=3, m=2))",
            [2.1, 5.6, 1.2, 7.3, 3.9, 4.2, 0.8, 2.9],
        ),
    )

    @cached_property
    def priors(self) -> dict[str, Prior]:
        priors = self.stated_or_default_priors()
        for end, origin in self.stated_values.items():
            if _OTHER[end] not in self.arguments:
                priors[_OTHER[end]] = Prior("InverseDistance", origin=origin)
        return priors

    def _checked(self, key: str, value: Any) -> Any:
        if key in _OTHER and isinstance(value, Prior) and value.name == "InverseDistance":
            raise ModelError(f"InverseDistance is the default prior: leave {key}= out.")
        return super()._checked(key, value)

    def _check_together(self) -> None:
        super()._check_together()
        if not self.unknowns and not self.possible(self.known):
            raise ModelError(f"{self} leaves no room between its lower and upper ends.")

    def check_rows(self, columns: Values) -> tuple[Array, Callable[[int], str]]:
        y, lower, upper = columns["y"], *self._known_ends
        known = ", ".join(f"{end} = {format_value(value)}" for end, value in self.known.items())
        return (y < lower) | (y > upper), lambda _: f"a number within the ends ({known})"

    @property
    def _known_ends(self) -> tuple[Numbers, Numbers]:
        return self.known.get("lower", -np.inf), self.known.get("upper", np.inf)

    def statistics(self, rows: Rows) -> Extremes:
        return Extremes.of(rows.y, rows)

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        lower, upper = theta["lower"], theta["upper"]
        return pm.Uniform("y", lower=lower, upper=upper, observed=rows.y, **options)

    def collapsed(self, theta: Values, s: Extremes) -> Tensor:
        lower, upper = theta["lower"], theta["upper"]
        covers = pt.le(lower, s.least) & pt.ge(upper, s.most)
        return pt.switch(covers, -s.count * pt.log(upper - lower), -np.inf)

    def _covered(self, s: Extremes) -> tuple[Array, Array]:
        """What the two ends must enclose: the data, and any known end."""
        inside = next(iter(self.known.values()), 0.0)
        least, most = (np.where(s.count > 0, end, inside) for end in (s.least, s.most))
        return self.known.get("lower", least), self.known.get("upper", most)

    def bounds(self, s: Extremes) -> Mapping[str, tuple[Numbers, Numbers]]:
        least, most = self._covered(s)
        return {"lower": (-np.inf, least), "upper": (most, np.inf)}

    def possible(self, theta: Values) -> Numbers:
        return theta["lower"] < theta["upper"]

    def guess(self, s: Extremes) -> Values:
        least, most = self._covered(s)
        margin = np.where(most > least, most - least, 1.0) / (s.count + 1)
        return {"lower": least - margin, "upper": most + margin}

    def improper(self, s: Extremes) -> Array:
        least, most = self._covered(s)
        flat = sum(not prior.proper for prior in self.priors.values())
        if not self.known:
            return (s.count <= flat) | ((most == least) & (s.count >= 2))
        (prior,) = self.priors.values()
        reaches = flat or (not np.any(least) and has_mass_at_zero(prior))
        return super().improper(s) | ((most == least) & (s.count >= 1) & bool(reaches))

    def conjugate(self, width: int) -> Law:
        if not self.known:
            for end in (end for end, prior in self.priors.items() if prior.name != "Flat"):
                self.decline(end, f"{_OTHER[end]} is unknown too")
            return BothEnds(np.array(np.inf), np.array(-np.inf), np.array(-2.0))
        ((end, prior),) = self.priors.items()
        origin = self.known[_OTHER[end]]
        from_zero = end == "upper" and origin == 0
        if prior.name in ("Flat", "InverseDistance"):
            return End(end, origin, origin, np.array(-1.0 if prior.name == "Flat" else 0.0))
        if from_zero and (power := power_of(prior)) is not None:
            return End(end, origin, origin, -power - 1)
        if from_zero and prior.name == "Pareto":
            return End(end, origin, prior["m"], prior["alpha"])
        self.decline(end)

    def update_law(self, prior: Law, s: Extremes) -> Law:
        if isinstance(prior, BothEnds):
            ends = np.minimum(prior.least, s.least), np.maximum(prior.most, s.most)
            return BothEnds(*ends, prior.alpha + s.count)
        assert isinstance(prior, End)
        upper = prior.variable == "upper"
        edge = np.maximum(prior.edge, s.most) if upper else np.minimum(prior.edge, s.least)
        return End(prior.variable, prior.origin + np.zeros_like(edge), edge, prior.alpha + s.count)

    def predict_from(self, law: Law, **conditions: Array) -> Frozen:
        if isinstance(law, BothEnds):
            return plateau(law.alpha, 1, 1, 1, law.least, law.most - law.least)
        assert isinstance(law, End)
        right = int(law.variable == "upper")
        return plateau(law.alpha, 1 - right, 1, right, np.minimum(law.origin, law.edge), law.reach)

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return stats.uniform(theta["lower"], theta["upper"] - theta["lower"])
