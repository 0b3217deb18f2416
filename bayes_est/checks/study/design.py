"""The truth of a study, and samples drawn from it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Values
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.inference.from_family import FamilyStatement
from bayes_est.model import intake
from bayes_est.model.family import Family
from bayes_est.statistics.digest import Digest, Labels
from bayes_est.statistics.rows import Rows


@dataclass(frozen=True, eq=False)
class Truth:
    estimator: Family
    theta: Values
    """Every parameter in every form, known ones included."""
    labels: Labels | None
    """As a digest holds them."""
    predictors: Values
    """A regression's columns, other than its response."""

    @classmethod
    def of(cls, estimator: Family, stated: Any, X: Any = None) -> Truth:
        if not hasattr(stated, "keys"):
            raise ModelError("truth must map each parameter to its value, as in {'mu': 0}.")
        forms = [form for parameter in estimator.parameters for form in parameter.forms]
        if strangers := [name for name in stated.keys() if name not in forms]:  # noqa: SIM118
            raise ModelError(f"truth has {listing(strangers)}; expected {listing(forms)}.")
        predictors, terms = _predictors(estimator, X)
        theta = dict(estimator.known)
        labels = estimator.vector_labels(terms) or estimator.arguments.get("categories")
        for parameter in estimator.parameters:
            given = [form for form in parameter.forms if form in stated]
            if len(given) > 1 or not (given or parameter.name in theta):
                needed = " or ".join(parameter.forms)
                raise ModelError(f"truth needs one value for {needed}; it has {len(given)}.")
            for form in given:
                value = stated[form]
                if hasattr(value, "keys") and parameter.domain.ndim == 1:
                    labels = labels or tuple(value.keys())
                    value = _in_order(value, labels, form)
                theta |= estimator.derive(form, _checked(estimator, form, value))
        labels = _labels(estimator, theta, labels)
        return cls(estimator, theta, terms or labels, predictors)


def _predictors(estimator: Family, X: Any) -> tuple[Values, Labels | None]:
    if not estimator.takes_predictors:
        return {}, None
    if X is None or not hasattr(X, "__len__"):
        raise ModelError(
            "A study of a regression needs its predictors: X=, or --predictors. "
            "A sample of size n uses their first n rows."
        )
    rows = len(next(iter(X.values()), ())) if isinstance(X, Mapping) else len(X)
    columns, terms, _ = estimator.read_columns(X, {"y": np.zeros(rows)})
    for row in np.flatnonzero(~np.isfinite(columns["X"]).all(axis=1))[:1]:
        raise DataError.at_row(row, "a predictor", "missing or infinite", "a value")
    return {name: column for name, column in columns.items() if name != "y"}, terms


def _in_order(value: Any, labels: Labels, form: str) -> list[Any]:
    if set(value.keys()) != set(labels):
        raise ModelError(
            f"The truth of {form} names {listing(value.keys())}, not {listing(labels)}."
        )
    return [value[label] for label in labels]


def _checked(estimator: Family, form: str, value: Any) -> Array:
    domain = estimator.parameter(form).domain
    array = domain.known(value, f"The truth of {form}")
    if array.ndim != domain.ndim or (
        domain.constraint == "simplex" and abs(array.sum() - 1) > 1e-6
    ):
        raise ModelError(f"The truth of {form} must be {domain.description}.")
    return array / array.sum() if domain.constraint == "simplex" else array


def _labels(estimator: Family, theta: Values, labels: Labels | None) -> Labels | None:
    widths = {width for p in estimator.parameters if p.domain.ndim for width in theta[p.name].shape}
    if len(widths | ({len(labels)} if labels else set())) > 1:
        other = f"the {len(labels)} of {listing(labels)}" if labels else "each other"
        raise ModelError(f"The vectors and matrices in truth differ in size from {other}.")
    return labels or (tuple(range(widths.pop())) if widths else None)


@dataclass(frozen=True, eq=False)
class Design:
    """Samples of one size. Replicates become the groups of one fit."""

    truth: Truth
    n: int
    given: Mapping[str, Any]
    """What the user stated about the rows, such as trials: one value, or at least n."""

    @property
    def estimator(self) -> Family:
        return self.truth.estimator

    @cached_property
    def conditions(self) -> Values:
        conditions = intake.checked_conditions(self.estimator, self.given, self.truth.labels)
        for name, value in conditions.items():
            if value.ndim and len(value) < self.n:
                raise ModelError(f"{name} has {len(value):,} rows, too few for n = {self.n:,}.")
        return {name: v[: self.n] if v.ndim else v for name, v in conditions.items()}

    @property
    def width(self) -> int:
        return len(self.estimator.vector_labels(self.truth.labels) or ())

    @property
    def values(self) -> int:
        """About how many numbers one sample holds."""
        return self.n * (1 if self.estimator.kind == "category" else max(self.width, 1))

    def draw(self, replicates: int, rng: np.random.Generator) -> Array:
        """(replicates, n, …). Categories are positions among the labels."""
        distribution = self.estimator.likelihood(self.truth.theta, **self.conditions)
        return distribution.rvs(size=(replicates, self.n), random_state=rng)

    def as_users_see(self, samples: Array) -> Array:
        return (
            np.array(self.truth.labels)[samples] if self.estimator.kind == "category" else samples
        )

    def fit(self, samples: Array, grouped: bool = True) -> FamilyStatement:
        replicates, estimator = len(samples), self.estimator
        columns = {"y": samples.reshape(-1, *samples.shape[2:]).astype(float, copy=False)}
        beside = {name: column[: self.n] for name, column in self.truth.predictors.items()}
        for name, extra in estimator.extras.items():
            beside[name] = np.asarray(self.conditions.get(name, extra.default))
        for name, value in beside.items():
            each = np.broadcast_to(value, (replicates, self.n, *value.shape[1:]))
            columns[name] = each.reshape(replicates * self.n, *value.shape[1:])
        group = np.repeat(np.arange(replicates), self.n) if grouped else None
        rows = Rows(columns, None, group, replicates, self.width)
        groups = tuple(range(replicates)) if grouped else None
        with np.errstate(all="ignore"):
            statistic = estimator.statistics(rows)
        digest = Digest(statistic, len(rows), len(rows), 0, groups, self.truth.labels, rows)
        return FamilyStatement(estimator, digest)
