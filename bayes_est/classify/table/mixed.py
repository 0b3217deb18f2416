"""Numbers and labels that are jointly normal within a class, the labels as indicators."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_est.base.arrays import LOG_2PI, Array, diagonal
from bayes_est.classify.core.parts import Method, Part
from bayes_est.classify.core.targets import Targets
from bayes_est.classify.table.coding import UNKNOWN, Coded
from bayes_est.classify.table.completion import completed, observed
from bayes_est.classify.table.defaults import normal_inverse_wishart
from bayes_est.classify.table.design import Cells, Feature
from bayes_est.classify.table.factors import ColumnFactor, Draws
from bayes_est.classify.table.features import FeatureTable, require_finite
from bayes_est.classify.table.joint import Joint, of_columns, with_added
from bayes_est.classify.table.left_out import of_vectors
from bayes_est.classify.table.screening import REDUNDANT, independent
from bayes_est.classify.table.shrinkage import Pooling, covariance_prior, tightness
from bayes_est.classify.table.summary import ColumnModel, TableSummary
from bayes_est.classify.table.vectors import VectorColumns
from bayes_est.families.mvnormal import MvNormal
from bayes_est.statistics.digest import Digest, Labels, positions_in
from bayes_est.statistics.moments import VectorMoments
from bayes_est.statistics.rows import Rows

_INDICATOR_FLOOR = 4.0
"""Over the chance that two rows differ in class, this is added to an indicator's scatter, so that
a rare label cannot decide a row by itself. It acts as the ridge of a logistic regression."""
_MOST = 0.5 + 1e-9


@dataclass(frozen=True, eq=False)
class JointData:
    """The features that a full or shared covariance models, and their moments."""

    summary: TableSummary
    features: tuple[Feature, ...]
    statistic: VectorMoments
    least: Array
    """Of each logarithm in training."""
    labels: dict[Any, Labels]
    """Of each coded column. The commonest has no indicator."""
    redundant: list[Any]
    is_completed: bool
    """Whether the moments are in part expected, for want of some cells."""
    marginal_prior: Pooling | None = None
    """If other features were integrated out, what is left of the prior that was set from all."""

    @classmethod
    def of(cls, summary: TableSummary) -> JointData:
        assert summary.joint is not None
        joint = _zeros_at_least(summary.joint)
        features, labels = _chosen(summary, joint)
        where = positions_in(joint.features, features)
        s, flags = of_columns(joint.whole, where), {c: j for j, c in enumerate(joint.gappy)}
        owner = np.array([flags.get(f.column, -1 - len(where)) for f in features], np.intp) + len(
            where
        )
        if joint.partial is not None and features:
            rest = len(joint.features) + np.arange(len(flags))
            s = completed(
                s, of_columns(joint.partial, np.r_[where, rest]), owner, joint.fill[where]
            )
        kept = independent(s, summary.sample.n_rows)
        s = replace(of_columns(s, kept), log_base=-LOG_2PI / 2 * len(kept) * s.count)
        used = tuple(features[j] for j in kept)
        redundant = [f.column if f.kind == "value" else str(f) for f in features if f not in used]
        least = joint.bounds[0, where[kept]]
        return cls(summary, used, s, least, labels, redundant, bool((owner >= 0).any()))

    @cached_property
    def columns(self) -> Labels:
        return tuple(dict.fromkeys(feature.column for feature in self.features))

    @property
    def coded(self) -> Labels:
        return tuple(self.labels)

    @property
    def left_out(self) -> dict[Any, str]:
        """Of the columns that vary. The caller knows which do not."""
        pooled = self.summary.moments.pooled().scatter[0]
        varying = [
            c for c, scatter in zip(self.summary.numeric, pooled, strict=True) if scatter > 0
        ]
        return {c: REDUNDANT for c in (*varying, *self.labels) if c not in self.columns}

    def marginal(self, columns: Collection[Any]) -> JointData:
        kept = np.flatnonzero([feature.column in columns for feature in self.features])
        s = of_columns(self.statistic, kept)
        return replace(
            self,
            features=tuple(self.features[j] for j in kept),
            statistic=replace(s, log_base=-LOG_2PI / 2 * len(kept) * s.count),
            least=self.least[kept],
            marginal_prior=self.pooling.marginal(kept),
        )

    @cached_property
    def pooling(self) -> Pooling:
        if self.marginal_prior is not None:
            return self.marginal_prior
        s, summary = self.statistic, self.summary
        shares = (s.count + 1) / (s.count + 1).sum()
        ridge = _INDICATOR_FLOOR / (shares @ (1 - shares) or 1.0)
        floor = ridge * np.array([feature.is_indicator for feature in self.features])
        tight = np.ones_like(s.origin)
        values = [j for j, feature in enumerate(self.features) if feature.kind == "value"]
        where = positions_in(summary.numeric, tuple(self.features[j].column for j in values))
        if not (shared := summary.form.covariance == "shared") and values:
            tight[:, values] = tightness(summary.moments.take((slice(None), where)), len(floor))
        return covariance_prior(s, shared, floor, tight)


def _zeros_at_least(joint: Joint) -> Joint:
    """With the logarithm of each zero moved from 0 to the least that its column has."""
    zeros = [feature for feature in joint.features if feature.kind == "zero"]
    of = positions_in(joint.features, tuple(zeros))
    to = positions_in(joint.features, tuple(Feature(zero.column, "log") for zero in zeros))
    least = np.nan_to_num(joint.bounds[0, to], posinf=0.0)
    partial = joint.partial and with_added(joint.partial, to, of, least)
    return replace(joint, whole=with_added(joint.whole, to, of, least), partial=partial)


def _chosen(summary: TableSummary, joint: Joint) -> tuple[tuple[Feature, ...], dict[Any, Labels]]:
    """The features that vary, in an order that the order of the rows does not affect."""
    where = {feature: j for j, feature in enumerate(joint.features)}
    if joint.partial is None:
        cells = joint.whole.pooled()
        means, varies = cells.mean[0], diagonal(cells.scatter[0]) > 0
        counts = np.full(len(where), cells.count[0])
    else:
        flags = {column: len(where) + j for j, column in enumerate(joint.gappy)}
        owner = np.array([flags.get(feature.column, -1) for feature in where], np.intp)
        each = observed(joint.whole, joint.partial, owner, joint.fill).pooled()
        means, varies, counts = each.mean[0], each.scatter[0] > 0, each.count[0]
    spread = dict(zip(summary.numeric, summary.moments.pooled().scatter[0], strict=True))
    features, labels = list[Feature](), dict[Any, Labels]()
    for name in summary.names:
        term, digest = summary.digests.get((name,), (None, None))
        if term is not None and digest is not None and not term.is_identifier(digest):
            levels = [Feature(name, "level", label) for label in digest.labels or ()]
            levels = [level for level in levels if level in where]
            # Rows that were saved without their indicators must be the fewer.
            if len(levels) > 1 and counts[where[levels[0]]] > _MOST * digest.statistic.count.sum():
                labels[name] = tuple(level.level for level in levels)
                commonest = max(levels, key=lambda level: round(means[where[level]], 9))
                features += [level for level in levels if level != commonest]
        elif spread.get(name, 0) > 0:
            features.append(Feature(name, "value"))
            log, zero = Feature(name, "log"), Feature(name, "zero")
            if summary.form.logs and log in where:
                low, high = joint.bounds[:, where[log]]
                if low < high and varies[where[log]]:  # otherwise they say what the value says
                    features += [log, *[zero] * (zero in where)]
    return tuple(features), labels


class MixedColumns(ColumnFactor):
    """Turns rows into features, a piece at a time, for one multivariate normal."""

    def __init__(self, data: JointData, method: Method) -> None:
        summary, s = data.summary, data.statistic
        self.data, self.method = data, method
        self.columns, self.classes = data.columns, summary.classes
        self._shared = summary.form.covariance == "shared"
        self._labels = {c: labels for c, labels in data.labels.items() if c in self.columns}
        self._numeric = tuple(column for column in self.columns if column not in self._labels)
        self._names = _names(data.features)
        self._digest = Digest(
            s, s.count.sum(), summary.sample.n_rows, 0, self.classes, self._names, None
        )

    @cached_property
    def vector(self) -> VectorColumns:
        stated: dict[str, Any] = {"shared": ["cov"]} if self._shared else {}
        estimator = MvNormal(prior=normal_inverse_wishart(self.data.pooling.law), **stated)
        return VectorColumns(ColumnModel(self._names, estimator), self._digest, self.method, None)

    @property
    def parts(self) -> list[Part]:
        return self.vector.parts

    @property
    def parameters(self) -> int:
        return self.vector.parameters

    def marginal(self, columns: Collection[Any]) -> ColumnFactor:
        return MixedColumns(self.data.marginal(columns), self.method)

    def read(self, table: FeatureTable) -> Cells:
        labelled = tuple(self._labels)
        coded = Coded.of(table, labelled) if labelled else None
        return Cells.of(self._numeric, table.numbers(self._numeric), labelled, coded, self._labels)

    def _matrix(self, reading: Cells) -> Array:
        return reading.matrix(self.data.features, self.data.least)

    def unknown(self, reading: Cells) -> dict[Any, int]:
        counts = {column: int((codes == UNKNOWN).sum()) for column, codes in reading.codes.items()}
        return {column: count for column, count in counts.items() if count}

    def log_density(self, reading: Cells) -> Array:
        if reading.is_matrix_of(self.data.features):
            return self.vector.log_density(reading.numbers)
        pieces = self.tamed(reading).pieces(self.data.features)
        return np.concatenate([self.vector.log_density(self._matrix(reading[p])) for p in pieces])

    def left_out(self, reading: Cells, truth: Array, weights: Array) -> Array:
        law: Any = self.vector.part.closed_form
        model = self.data.statistic, self.data.pooling, law.take(slice(None)), self._shared
        return of_vectors(*model, self._matrix(reading), truth, weights)

    def tamed(self, reading: Cells) -> Cells:
        require_finite(reading.numbers, self._numeric)
        return reading

    def given(self, draws: Draws, reading: Cells) -> Array:
        return self.vector.given(draws, self.vector.tamed(self._matrix(reading)))

    def rows_of_parts(self, reading: Cells, targets: Targets) -> Iterator[Rows | None]:
        if self.data.is_completed:
            yield None
        else:
            yield from self.vector.rows_of_parts(self._matrix(reading), targets)

    def is_labelled(self, column: Any) -> bool:
        return column in self._labels

    def kind(self, column: Any) -> str | None:
        return "continuous" if Feature(column, "value") in self.data.features else None

    def simulate(self, draws: Draws, column: Any, codes: Array, rng: np.random.Generator) -> Array:
        name = self._names[self.data.features.index(Feature(column, "value"))]
        return self.vector.simulate(draws, name, codes, rng)

    def descriptions(self) -> Iterator[tuple[Any, str]]:
        kind = "one covariance for all classes" if self._shared else "a covariance for each class"
        for column in self.columns:
            how = ", with its logarithm" * (Feature(column, "log") in self.data.features)
            if column in self._labels:
                how = f", as indicators of {len(self._labels[column])} categories"
            yield column, f"MvNormal, {kind}{how}"


def _names(features: tuple[Feature, ...]) -> Labels:
    if all(feature.kind == "value" for feature in features):
        return tuple(feature.column for feature in features)
    names: dict[str, None] = {}
    for name in map(str, features):
        while name in names:
            name += "_"
        names[name] = None
    return tuple(names)
