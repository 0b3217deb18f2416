from collections.abc import Mapping
from typing import Any

from bayes_est.base.arrays import Array, Frozen, Tensor, Values, expand
from bayes_est.base.lazy import pm
from bayes_est.conjugate.scalar import DirichletLaw
from bayes_est.distributions.multivariate import CountVector
from bayes_est.families.parameters import COUNTS, Example
from bayes_est.families.shares import SharesFamily
from bayes_est.model.parameters import Extra
from bayes_est.statistics.columns import as_table
from bayes_est.statistics.digest import Labels
from bayes_est.statistics.rows import Rows
from bayes_est.statistics.totals import Counts, log_factorial


class Multinomial(SharesFamily):
    """Rows of counts: y ~ Multinomial(its total, p). The default prior is p ~ Dirichlet(1)."""

    support = COUNTS
    kind = "count_vector"
    examples = (
        Example(
            "Dirichlet",
            "Multinomial(p=Dirichlet(a=[2, 1.5, 3]))",
            [[3, 1, 0], [2, 2, 4], [0, 1, 1], [5, 0, 2], [1, 1, 1]],
        ),
    )

    def read(self, data: Any) -> tuple[Array, Labels]:
        return as_table(data)

    def statistics(self, rows: Rows) -> Counts:
        ways = log_factorial(rows.y.sum(axis=1)) - log_factorial(rows.y).sum(axis=1)
        return Counts(rows.count(), rows.total(ways), rows.total(rows.y))

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        return pm.Multinomial(
            "y", n=rows.y.sum(axis=1).astype(int), p=theta["p"], observed=rows.y, **options
        )

    def conditions(self, rows: Rows) -> Values:
        return {"trials": rows.y.sum(axis=-1)}

    def condition_rules(self) -> Mapping[str, Extra]:
        return {"trials": Extra(COUNTS)}

    def predict_from(self, law: DirichletLaw, **conditions: Array) -> Frozen:
        total = law.a.sum(axis=-1)
        return CountVector(conditions["trials"], law.a / expand(total, 1), total)

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return CountVector(conditions["trials"], theta["p"])
