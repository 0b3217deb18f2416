from collections.abc import Callable, Mapping
from typing import Any

from bayes_est.base.arrays import Array, Frozen, Tensor, Values
from bayes_est.base.lazy import pm
from bayes_est.conjugate.scalar import BetaLaw
from bayes_est.distributions.beta_binomial import beta_binomial
from bayes_est.distributions.counts import binomial
from bayes_est.families.chance import ChanceFamily
from bayes_est.families.parameters import COUNTS, Example
from bayes_est.model.parameters import Extra
from bayes_est.statistics.rows import Rows
from bayes_est.statistics.totals import Trials, log_factorial


class Binomial(ChanceFamily):
    """Successes among `trials=`: y ~ Binomial(trials, p). The default prior is p ~ Beta(1, 1)."""

    support = COUNTS
    fit_keywords = ("trials",)
    kind = "count"
    examples = (
        Example(
            "Beta",
            "Binomial(p=Beta(alpha=2, beta=3))",
            [3, 0, 7, 2, 5, 4],
            {"trials": [10, 4, 12, 9, 10, 15]},
        ),
    )

    @property
    def extras(self) -> Mapping[str, Extra]:
        return {"trials": Extra(COUNTS)}

    def check_rows(self, columns: Values) -> tuple[Array, Callable[[int], str]]:
        trials = columns["trials"]
        return columns["y"] > trials, lambda row: f"at most its {trials[row]:.0f} trials"

    def statistics(self, rows: Rows) -> Trials:
        trials = rows.columns["trials"]
        failures = trials - rows.y
        ways = log_factorial(trials) - log_factorial(rows.y) - log_factorial(failures)
        return Trials(rows.count(), rows.total(ways), rows.total(rows.y), rows.total(failures))

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        trials = rows.columns["trials"].astype(int)
        return pm.Binomial("y", n=trials, p=theta["p"], observed=rows.y, **options)

    def predict_from(self, law: BetaLaw, **conditions: Array) -> Frozen:
        return beta_binomial(conditions["trials"].astype(int), law.alpha, law.beta)

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return binomial(conditions["trials"].astype(int), theta["p"])
