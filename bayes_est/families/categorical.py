from dataclasses import replace
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Frozen, Tensor, Values
from bayes_est.base.labelled import factorise
from bayes_est.base.lazy import pm
from bayes_est.conjugate.scalar import DirichletLaw
from bayes_est.distributions.multivariate import Choice
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.families.parameters import COUNTS, Example
from bayes_est.families.shares import SharesFamily
from bayes_est.model.intake import without_unused
from bayes_est.statistics.digest import Labels, union
from bayes_est.statistics.rows import Rows
from bayes_est.statistics.totals import Counts


class Categorical(SharesFamily):
    """Labels: y ~ Categorical(p). The default prior is p ~ Dirichlet(1).

    The categories are the sorted labels of the data, or `categories=` in the order given.
    """

    options = ("categories",)
    support = COUNTS
    kind = "category"
    examples = (
        Example(
            "Dirichlet",
            "Categorical(p=Dirichlet(a=[2, 1.5, 3]), categories=['a', 'b', 'c'])",
            list("abacabbaca"),
        ),
    )

    def _checked(self, key: str, value: Any) -> Any:
        if key != "categories":
            return super()._checked(key, value)
        try:
            codes, labels = factorise(value, "categories")
        except DataError as error:
            raise ModelError(str(error)) from None
        if not labels or len(labels) < len(codes):
            raise ModelError("categories must list each label once, with none missing.")
        return tuple(labels[code] for code in codes)

    def read(self, data: Any) -> tuple[Array, Labels]:
        codes, labels = factorise(data, "the data")
        positions = np.arange(len(labels), dtype=float)
        if declared := self.arguments.get("categories"):
            where = {label: position for position, label in enumerate(declared)}
            positions = np.array([where.get(label, -1) for label in labels], dtype=float)
            for row in np.flatnonzero(np.append(positions, 0)[codes] < 0)[:1]:
                expected = f"one of the categories {listing(map(repr, declared))}"
                raise DataError.at_row(row, "the value", repr(labels[codes[row]]), expected)
        return np.append(positions, np.nan)[codes], declared or labels

    def used_labels(self, rows: Rows, labels: Labels | None) -> tuple[Rows, Labels | None]:
        if "categories" in self.arguments:
            return rows, labels
        codes = rows.y.astype(np.intp)
        codes, labels = without_unused(codes, labels or (), codes)
        return replace(rows, columns={"y": codes}, width=len(labels)), labels

    def merged_labels(self, first: Labels, second: Labels) -> Labels:
        return first if first == second else union(first, second)

    def statistics(self, rows: Rows) -> Counts:
        cells = rows.y.astype(np.intp)
        if rows.group is not None:
            cells += rows.group * rows.width
        counts = np.bincount(cells, rows.weights, rows.n_groups * rows.width).astype(float)
        count = rows.count()
        return Counts(count, np.zeros_like(count), counts.reshape(rows.n_groups, rows.width))

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        return pm.Categorical("y", p=theta["p"], observed=rows.y.astype(int), **options)

    def predict_from(self, law: DirichletLaw, **conditions: Array) -> Frozen:
        return Choice(law.a / law.a.sum(axis=-1, keepdims=True))

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return Choice(theta["p"])

    def labelled(self, distribution: Frozen, labels: Labels | None) -> Frozen:
        if isinstance(distribution, Choice):
            return Choice(distribution.p, labels)
        return Choice(distribution.average(lambda part: part.p), labels)
