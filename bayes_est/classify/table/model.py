"""What the classifiers of tables have in common."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Collection
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from bayes_est.api.fit import Fit
from bayes_est.base.arrays import Array
from bayes_est.base.labelled import factorise
from bayes_est.base.lazy import pd
from bayes_est.base.text import counted
from bayes_est.classify.core.evaluation import UnknownCategoryWarning
from bayes_est.classify.core.parts import Method, Part
from bayes_est.classify.core.rules import Rules
from bayes_est.classify.core.targets import Targets
from bayes_est.classify.core.training import Memo, Training
from bayes_est.classify.table import records
from bayes_est.classify.table.categories import CategoryColumns
from bayes_est.classify.table.factors import AnyFamily, ColumnFactor
from bayes_est.classify.table.features import FeatureTable
from bayes_est.classify.table.mixed import JointData, MixedColumns
from bayes_est.classify.table.moments import mapped
from bayes_est.classify.table.normals import NormalColumns, SphericalColumns
from bayes_est.classify.table.screening import (
    CONSTANT,
    EMPTY,
    IDENTIFIER,
    REDUNDANT,
    informative,
    require_labels,
)
from bayes_est.classify.table.summary import Plan, TableSummary, summarise
from bayes_est.classify.table.vectors import VectorColumns
from bayes_est.errors import NoOptimum, RowsNeeded, listing
from bayes_est.statistics.digest import Digest, Labels
from bayes_est.storage.record import Record

_ROWS_CHECKED = 20


@dataclass(frozen=True, eq=False)
class ReadRows:
    """Rows to classify, as each factor takes them."""

    length: int
    readings: list[Any]


@dataclass(frozen=True, eq=False)
class Factors:
    factors: list[ColumnFactor]
    left_out: dict[Any, str]


class TableRules(Rules):
    _marginal_of: tuple["TableRules", Labels] | None = None

    @abstractmethod
    def _plan(self, table: FeatureTable) -> Plan: ...

    @property
    def _m(self) -> float | None:
        return None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.non_deterministic = self.rule == "gibbs"
        return tags

    # Learning

    def _summarise(self, X: Any, targets: Targets) -> TableSummary:
        table = FeatureTable.of(X)
        plan = self._plan(table) if len(table) else Plan()
        return summarise(table, targets, plan)

    def _fit_to(self, training: Training) -> Self:
        for term, digest in training.summary.digests.values():
            require_labels(term, digest)
        return super()._fit_to(training)

    def _aligner(self) -> Callable[[Any], Any]:
        return partial(_as_before, self._summary.names, self._summary.named, type(self).__name__)

    def _adopt(self, training: Training, seed: int) -> Self:
        summary: TableSummary = training.summary
        self.n_features_in_ = len(summary.names)
        self.n_missing_ = training.tally.n_unlabelled + training.tally.n_incomplete
        self.__dict__.pop("feature_names_in_", None)
        if summary.named and all(isinstance(name, str) for name in summary.names):
            self.feature_names_in_ = np.array(summary.names, dtype=object)
        return super()._adopt(training, seed)

    @property
    def _summary(self) -> TableSummary:
        summary: TableSummary = self.training_.summary
        return summary

    def _model(self, method: Method) -> Factors:
        return self._cached(("factors", method, self._m), lambda: self._build(method))

    def _build(self, method: Method) -> Factors:
        """A column that cannot tell classes apart is left out, unless priors were stated for it:
        it has no scale to set one from."""
        if self._marginal_of is not None:
            whole, kept = self._marginal_of[0]._model(method), set(self._marginal_of[1])
            return Factors([f.marginal(kept) for f in whole.factors if kept & {*f.columns}], {})
        summary, counts = self._summary, self.class_count_
        factors: list[ColumnFactor] = []
        left_out: dict[Any, str] = {}
        pooled = summary.moments.pooled().take(0)
        for j in np.flatnonzero(pooled.scatter == 0):
            if (summary.numeric[j],) not in summary.digests:
                left_out[summary.numeric[j]] = CONSTANT if pooled.count[j] else EMPTY
        coded: Collection[Any] = ()
        if summary.joint is not None:
            data = self._cached("joint", lambda: JointData.of(summary))
            left_out, coded = left_out | data.left_out, data.coded
            _require_mle(method, data.redundant, summary.classes, counts)
            factors += [MixedColumns(data, method)] if data.features else []
        elif len(varying := np.flatnonzero(pooled.scatter > 0)):
            names = tuple(summary.numeric[j] for j in varying)
            moments = mapped(summary.moments, lambda array: array[:, varying])
            kind = SphericalColumns if summary.form.covariance == "spherical" else NormalColumns
            factors.append(kind(names, summary.classes, moments, method, counts))
        labelled = []
        for term, digest in summary.digests.values():
            require_labels(term, digest)
            if term.columns[0] in coded:
                continue
            if digest is None or term.is_identifier(digest):
                left_out[term.columns[0]] = IDENTIFIER
            elif term.estimator.kind == "vector":
                narrowed, digest, dropped = informative(term, digest)
                left_out |= dropped
                redundant = [name for name in term.columns if dropped.get(name) == REDUNDANT]
                _require_mle(method, redundant, summary.classes, counts)
                factors += [VectorColumns(narrowed, digest, method, None)] * bool(narrowed.columns)
            elif term.estimator.kind == "category" and len(digest.labels or ()) > 1:
                labelled.append((term, digest))
            elif term.estimator.kind == "category" or not digest.n:
                left_out |= dict.fromkeys(term.columns, CONSTANT if digest.n else EMPTY)
            else:
                factors.append(AnyFamily(term, digest, method, self._m, counts))
        if labelled:
            factors.append(CategoryColumns(labelled, method, self._m, counts))
        return Factors(factors, left_out)

    @property
    def _factors(self) -> list[ColumnFactor]:
        """Those of the Bayes rule. Every rule reads the same columns in the same way."""
        return self._model(self._method("bayes")).factors

    @property
    def columns_(self) -> dict[Any, str]:
        """How each column is modelled, or why it is not."""
        model = self._model(self._method("bayes"))
        found = dict(pair for factor in model.factors for pair in factor.descriptions())
        for term, _ in self._summary.digests.values():
            for key, column in term.extras.items():
                found |= {column: f"{key} of {term.name}"} if isinstance(column, str) else {}
        found |= model.left_out
        return {name: found.get(name, "left out, as asked") for name in self._summary.names}

    # Predicting

    def _table(self, X: Any) -> FeatureTable:
        self._method()
        summary = self._summary
        extras = [name for term, _ in summary.digests.values() for name in term.extra_columns]
        needed = (*(name for factor in self._factors for name in factor.columns), *extras)
        return FeatureTable.of(X).aligned(summary.names, summary.named, needed, type(self).__name__)

    def _readings(self, X: Any) -> ReadRows:
        table = self._table(X)
        return ReadRows(len(table), [factor.read(table) for factor in self._factors])

    def _unknown(self, rows: ReadRows) -> dict[Any, int]:
        pairs = zip(self._factors, rows.readings, strict=True)
        return {name: n for f, reading in pairs for name, n in f.unknown(reading).items()}

    def unknown_categories(self, X: Any) -> dict[Any, int]:
        """By column, how many values of X training never saw. They count as missing."""
        return self._unknown(self._readings(X))

    def _read(self, X: Any) -> ReadRows:
        rows = self._readings(X)
        if unknown := self._unknown(rows):
            where = listing(f"{count:,} in {name!r}" for name, count in unknown.items())
            message = (
                f"{counted(sum(unknown.values()), 'value')} of an unknown category counted as "
                f"missing ({where}). Categorical(categories=) declares a level without rows."
            )
            warnings.warn(message, UnknownCategoryWarning, stacklevel=4)
        return rows

    def _log_densities(self, rows: ReadRows, method: Method) -> Array:
        pairs = zip(self._model(method).factors, rows.readings, strict=True)
        each = (factor.log_density(reading) for factor, reading in pairs)
        if (total := next(each, None)) is None:
            return np.zeros((rows.length, len(self.classes_)))
        for logs in each:
            total += logs
        return total

    def _left_out_log_densities(
        self, rows: ReadRows, truth: Array, weights: Array, joint: Array | None = None
    ) -> Array:
        """`joint` stands in for the part of the columns that share a covariance."""
        total = np.zeros((rows.length, len(self.classes_)))
        for factor, reading in zip(self._factors, rows.readings, strict=True):
            given = joint if isinstance(factor, MixedColumns) else None
            total += factor.left_out(reading, truth, weights) if given is None else given
        return total

    def _drawn_log_densities(
        self, rows: ReadRows, method: Method, rng: np.random.Generator, draws: int | None
    ) -> Array:
        total = np.zeros((draws or 1, rows.length, len(self.classes_)))
        for factor, reading in zip(self._model(method).factors, rows.readings, strict=True):
            total += factor.drawn(reading, rng, draws)
        return total

    def _draw_cost(self) -> int:
        joint = (f for f in self._factors if isinstance(f, MixedColumns | VectorColumns))
        return len(self.classes_) * sum(len(f.parts[0].fit.labels or ()) ** 3 for f in joint)

    # The model, and checks of it

    def _parts(self, method: Method) -> list[Part]:
        factors, kept = self._model(method).factors, self._summary.kept()
        parts = [part for factor in factors for part in factor.parts]
        if kept is None:
            return parts
        table, targets = kept
        each = (rows for f in factors for rows in f.rows_of_parts(f.read(table), targets))
        sample = self._summary.sample
        for position, rows in enumerate(each):
            part = parts[position]
            if part.fit.digest.rows is None and rows is not None:
                n_rows = len(rows) if sample.has_all_rows else sample.n_rows
                digest = replace(part.fit.digest, rows=rows, n_rows=n_rows)
                parts[position] = replace(part, fit=Fit.of(part.estimator, digest))
        return parts

    def _kept(self) -> tuple[FeatureTable, Targets]:
        self._method()
        if (kept := self._summary.kept()) is None:
            raise RowsNeeded("This needs rows of data, and a loaded classifier holds none: pass X.")
        return kept

    def _sampled_log_densities(self, X: Any, method: Method, draws: list[Any]) -> Any:
        if X is None and self._summary.sample.rows is None:
            return None
        table = self._table(self._kept()[0] if X is None else X)
        if len(table) > _ROWS_CHECKED:
            # The least certain rows are those whose probabilities can show a fault.
            doubt = np.sort(self._joint(self._readings(table), "bayes"), axis=1)[:, -2:]
            table = table[np.argsort(doubt[:, -1] - doubt[:, 0], kind="stable")[:_ROWS_CHECKED]]
        rows, rest, factors = self._readings(table), iter(draws), self._model(method).factors
        own = [[{k: v[:, None] for k, v in next(rest).items()} for _ in f.parts] for f in factors]

        def pieces(row: int) -> list[Array]:
            """A row at a time, since each holds draws × classes × columns."""
            return [
                piece
                for f, values, reading in zip(factors, own, rows.readings, strict=True)
                for piece in np.moveaxis(f.given(values, f.tamed(reading[row : row + 1])), -1, 0)
            ]

        return (rows, map(pieces, range(len(table)))) if len(table) else None

    def _separable(self) -> Labels:
        modelled = {column for factor in self._factors for column in factor.columns}
        return tuple(name for name in self._summary.names if name in modelled)

    def _marginal(self, columns: Labels) -> Self:
        some = copy(self)
        some._memo, some._marginal_of = Memo(), (self, columns)
        return some

    def _marks(self, X: Any = None) -> Array | None:
        if X is None and self._summary.sample.rows is None:
            return None
        return self._marks_of(self._table(self._kept()[0] if X is None else X))

    def _marks_of(self, table: FeatureTable) -> Array:
        marks = np.zeros(len(table), dtype=np.uint64)
        for factor in self._factors:
            for name, column in zip(factor.columns, table.columns(factor.columns), strict=True):
                if factor.is_labelled(name):
                    codes, labels = factorise(column, str(name))
                    cells = np.array([*map(repr, labels), ""], dtype=object)[codes]
                else:
                    cells = np.nan_to_num(table.numbers((name,))[:, 0], nan=np.inf) + 0.0
                marks = pd.util.hash_array(marks) ^ pd.util.hash_array(cells)
        return marks

    def _describe_rows(self, X: Any) -> list[str]:
        table = self._table(X)
        names = tuple(name for factor in self._factors for name in factor.columns)
        return [
            listing((f"{name}={_cell(cell)}" for name, cell in zip(names, row, strict=True)), 7)
            for row in table.select(names).as_array()
        ]

    # Saving

    def file_columns(self) -> dict[str, Any]:
        """How to read a file for this classifier: which columns hold numbers and which labels."""
        labelled = {
            term.columns[0]: digest
            for term, digest in self._summary.digests.values()
            if term.estimator.kind == "category"
        }
        unread = [name for name, how in self.columns_.items() if how.endswith(("asked", "values"))]
        numbers = [n for n in self._summary.names if n not in labelled and n not in unread]
        known = {name: list(digest.labels or ()) for name, digest in labelled.items() if digest}
        return {"numbers": numbers, "labels": list(labelled), "text": [], "known": known}

    def _record_parts(self) -> tuple[dict[str, Any], dict[str, Digest], dict[str, Array]]:
        return records.summary_parts(self._summary)

    @classmethod
    def _summary_from(cls, record: Record, classes: Labels) -> TableSummary:
        return records.summary_from(record, classes)


def _require_mle(method: Method, redundant: list[Any], classes: Labels, counts: Array) -> None:
    if redundant and method.rule == "mle":
        raise NoOptimum(
            f"There is no MLE for class {classes[np.flatnonzero(counts)[0]]!r}: its covariance is "
            f"singular, because the columns are collinear. Leave out "
            f"{listing(map(repr, redundant))}, as rule='bayes' does."
        )


def _as_before(names: Labels, named: bool, model: str, X: Any) -> FeatureTable:
    table = FeatureTable.of(X)
    return table.aligned(names, named, names, model).select(names) if len(table) else table


def _cell(value: Any) -> str:
    return "–" if pd.isna(value) else f"{value:.6g}" if isinstance(value, float) else str(value)
