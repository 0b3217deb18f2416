"""All that a table classifier keeps of its training rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bayes_est.api.estimator import Estimator
from bayes_est.base.arrays import Array
from bayes_est.classify.core.targets import Targets
from bayes_est.classify.table import sampling
from bayes_est.classify.table.coding import UNKNOWN, Coded
from bayes_est.classify.table.design import Cells
from bayes_est.classify.table.features import FeatureTable
from bayes_est.classify.table.hidden import matched
from bayes_est.classify.table.joint import MAX_INDICATORS, Joint, require_room
from bayes_est.classify.table.moments import column_moments, mapped, vector_moments
from bayes_est.classify.table.tails import TailMoments
from bayes_est.errors import DataError, LimitExceeded, ModelError, listing
from bayes_est.families.categorical import Categorical
from bayes_est.model import intake
from bayes_est.statistics.digest import Digest, Labels, positions_in
from bayes_est.statistics.limits import MAX_STATISTIC_CELLS
from bayes_est.statistics.rows import Rows
from bayes_est.statistics.totals import Counts

_FEWEST_IDENTIFIERS = 10
MAX_LEVELS = 100_000


@dataclass(frozen=True, eq=False)
class ColumnModel:
    """One estimator on one column, or on several that form a vector."""

    columns: Labels
    estimator: Estimator
    extras: Mapping[str, Any] = field(default_factory=dict)
    """What the estimator's `fit` takes beside the data: numbers, or names of columns."""
    inferred: bool = False
    """Whether the estimator was chosen from the column's type."""
    forgotten: bool = False
    """Whether its labels were left out of a saved file, so that later rows are counted afresh."""

    @property
    def name(self) -> str:
        return "+".join(map(str, self.columns)) if len(self.columns) <= 2 else "x"

    @property
    def extra_columns(self) -> Labels:
        return tuple(value for value in self.extras.values() if isinstance(value, str))

    def is_identifier(self, digest: Digest) -> bool:
        """Whether there are under two rows to a label, so that labels could only be memorised."""
        if not self.inferred or self.estimator.kind != "category":
            return False
        totals = digest.statistic.arrays()["counts"].sum(axis=0)
        rows = totals.sum() if (totals == np.floor(totals)).all() else digest.n_rows
        labels = np.count_nonzero(totals)
        return bool(
            labels == rows >= _FEWEST_IDENTIFIERS or labels > max(2 * _FEWEST_IDENTIFIERS, rows / 2)
        )

    def data(self, table: FeatureTable) -> tuple[Array, dict[str, Any]]:
        values = table.numbers(self.columns)
        extras = {
            key: table.numbers((value,))[:, 0] if isinstance(value, str) else value
            for key, value in self.extras.items()
        }
        return values if self.estimator.label_dim else values[:, 0], extras

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Errors in the data name this term's column."""
        try:
            yield
        except DataError as error:
            where = f"Column {listing(self.columns)}, as {self.estimator.family}"
            error.args, error.problem = (f"{where}: {error}",), f"{where}: {error.problem}"
            raise


@dataclass(frozen=True)
class Form:
    """How the columns that have no estimator of their own depend on each other."""

    covariance: str = "diagonal"
    """As in GaussianClassifier, or "stacked" for the statistics of them all."""
    logs: bool = False

    @property
    def is_joint(self) -> bool:
        return self.covariance in ("full", "shared", "stacked")


@dataclass(frozen=True)
class Plan:
    """How each column of one batch is to be summarised."""

    numeric: Labels = ()
    """Columns that need only a mean and a variance for each class."""
    terms: tuple[ColumnModel, ...] = ()
    form: Form = Form()

    @classmethod
    def by_type(
        cls, table: FeatureTable, form: Form, taken: Collection[Any] = (), labels: Any = None
    ) -> Plan:
        """Numbers as numbers and the rest as labels, but for the columns that are `taken`.
        `labels` names columns that are labels whatever they hold."""
        given = [] if labels is None else [labels] if isinstance(labels, str | int) else labels
        stated = {table.column(key, "labels=") for key in given}
        numeric, terms, estimator = list[Any](), list[ColumnModel](), Categorical()
        for name, holds_numbers in zip(table.names, table.holding_numbers(), strict=True):
            if name not in taken and holds_numbers and name not in stated:
                numeric.append(name)
            elif name not in taken:
                terms.append(ColumnModel((name,), estimator, inferred=name not in stated))
        return cls(tuple(numeric), tuple(terms), form)


@dataclass(frozen=True, eq=False)
class TableSummary:
    classes: Labels
    names: Labels
    named: bool
    numeric: Labels
    moments: TailMoments
    """Of the numeric columns, with fields of the shape (classes, columns)."""
    digests: Mapping[Labels, tuple[ColumnModel, Digest | None]]
    """By their columns. None for a column with so many labels that counting them has stopped."""
    sample: Digest
    """Its rows are some or all of the table's, with their classes as groups."""
    form: Form
    joint: Joint | None
    """Of the numbers and labels together. None unless the form is joint and there is room."""

    def with_classes(self, classes: Labels) -> Self:
        where = positions_in(classes, self.classes), len(classes)
        moments, old = self.moments.spread(*where), self.joint
        digests = {
            key: (term, digest and digest.with_groups(classes))
            for key, (term, digest) in self.digests.items()
        }
        sample = self.sample.with_groups(classes)
        joint = old and _if_room(self.form, lambda: old.spread(*where))
        return replace(
            self, classes=classes, moments=moments, digests=digests, sample=sample, joint=joint
        )

    def merge(self, other: Self) -> Self:
        if not (self.sample.n_rows and other.sample.n_rows):
            return other if other.sample.n_rows or not self.names else self
        if self.form != other.form or self._stated != other._stated:
            raise ModelError("The model was changed between batches. Call fit to start afresh.")
        other = other._named_like(self)
        numeric = tuple(dict.fromkeys(self.numeric + other.numeric))
        moments = self._moments_of(numeric).merge(other._moments_of(numeric))
        digests = dict(self.digests)
        for key, (term, theirs) in other.digests.items():
            if key not in digests or digests[key][0].forgotten:
                digests[key] = term, theirs
            elif not term.forgotten:
                digests[key] = term, _merged(term, digests[key][1], theirs)
        for name, count in zip(numeric, moments.count.sum(axis=0), strict=True):
            if count and (name,) in digests:
                raise DataError(
                    f"Column {name!r} holds numbers in one batch and labels in another. Give it "
                    "one type, or state its estimator with columns=."
                )
        sample = sampling.merged(self.sample, other.sample, sampling.sample_size(len(self.names)))
        # A saved file holds no indicators of what looked like identifiers.
        categories = [
            key[0]
            for key, (term, now) in digests.items()
            if now and len(now.labels or ()) <= MAX_INDICATORS and not term.is_identifier(now)
            if (before := self.digests.get(key, (term, None))[1]) and term.is_identifier(before)
        ]
        first, second = self.joint and self.joint.lacking(categories), other.joint
        joint = first and second and _if_room(self.form, lambda: first.merge(second))
        return replace(
            self, numeric=numeric, moments=moments, digests=digests, sample=sample, joint=joint
        )

    @property
    def _stated(self) -> set[Estimator]:
        return {term.estimator for term, _ in self.digests.values() if not term.inferred}

    def _named_like(self, first: TableSummary) -> Self:
        if self.names == first.names:
            return self
        if set(self.names) != set(first.names):
            raise DataError(
                f"The columns differ between batches: {listing(map(repr, first.names))} against "
                f"{listing(map(repr, self.names))}."
            )
        rows, digests = self.sample.rows, dict(self.digests)
        if rows is not None:
            rows = replace(rows, columns={"y": rows.y[:, positions_in(self.names, first.names)]})
        for key in first.digests.keys() - digests.keys():
            for theirs in [columns for columns in digests if set(columns) == set(key)]:
                digests[key] = first.digests[key][0], digests.pop(theirs)[1]
        sample = replace(self.sample, rows=rows)
        return replace(self, names=first.names, digests=digests, sample=sample)

    def _moments_of(self, numeric: Labels) -> TailMoments:
        if numeric == self.numeric:
            return self.moments
        where = positions_in(numeric, self.numeric)
        return mapped(mapped(self.moments, np.transpose).spread(where, len(numeric)), np.transpose)

    def kept(self) -> tuple[FeatureTable, Targets] | None:
        """The training rows, or a uniform sample of them."""
        if (rows := sampling.in_proportion(self.sample)) is None:
            return None
        return self.table_of(rows), Targets(self.classes, rows.codes, rows.weights)

    def table_of(self, rows: Rows) -> FeatureTable:
        return replace(FeatureTable.of(rows.y), names=self.names, named=self.named)


def _if_room(form: Form, make: Callable[[], Joint]) -> Joint | None:
    """A stack goes on without the members that would pass a limit."""
    try:
        return make()
    except LimitExceeded:
        if form.covariance != "stacked":
            raise
        return None


def _merged(term: ColumnModel, first: Digest | None, second: Digest | None) -> Digest | None:
    if first is None or second is None:
        return None
    if term.inferred:
        first, second = matched(first, second)
    with term.blamed():
        return _within_limit(term, intake.merge(term.estimator, first, second))


def _within_limit(term: ColumnModel, digest: Digest) -> Digest | None:
    if term.estimator.kind != "category" or len(digest.labels or ()) <= MAX_LEVELS:
        return digest
    if term.inferred:
        return None
    raise LimitExceeded(
        f"A column may have {MAX_LEVELS:,} categories, and {term.name} has more. Group its rare "
        "values, or leave it out."
    )


def _require_room(classes: int, each: int, what: str) -> None:
    if classes * each > MAX_STATISTIC_CELLS:
        raise LimitExceeded(
            f"A classifier may keep {MAX_STATISTIC_CELLS:,} statistics, and {classes:,} classes by "
            f"{each:,} {what} exceed that. Is y an identifier? If not, use fewer {what}."
        )


def summarise(table: FeatureTable, targets: Targets, plan: Plan) -> TableSummary:
    if len(table) != len(targets):
        raise DataError(f"X has {len(table):,} rows, but y has {len(targets):,}.")
    _require_room(len(targets.classes), len(plan.numeric), "columns")
    numbers = table.numbers(plan.numeric)
    moments = column_moments(numbers, targets, plan.numeric)
    used = targets.used
    n_rows = len(targets.codes[used])
    labelled = [term for term in plan.terms if term.estimator.kind == "category"]
    coded = Coded.of(table, tuple(term.columns[0] for term in labelled)) if labelled else None
    digests = dict(_of_labels(coded, targets, labelled, n_rows)) if coded else {}
    joint = None
    if plan.form.is_joint:
        cells = Cells.of(plan.numeric, numbers, [term.columns[0] for term in labelled], coded)
        joint = _if_room(plan.form, lambda: Joint.of(cells, targets, plan.form.logs))
    for term in plan.terms:
        if term.estimator.kind == "vector":
            digests[term.columns] = term, _of_vectors(table, targets, term, n_rows)
        elif term.estimator.kind != "category":
            digests[term.columns] = term, _of_any(table, targets, term)

    codes = targets.codes[used]
    chosen = np.arange(len(table))[used][
        sampling.chosen(codes, sampling.sample_size(len(table.names)))
    ]
    size, some = len(targets.classes), targets[chosen]
    rows = Rows({"y": table[chosen].as_array()}, some.weights, some.codes, size)
    sample = sampling.sample_of(targets.classes, 1.0 * np.bincount(codes, minlength=size), rows)
    return TableSummary(
        targets.classes,
        table.names,
        table.named,
        plan.numeric,
        moments,
        digests,
        sample,
        plan.form,
        joint,
    )


def _of_labels(
    coded: Coded, targets: Targets, terms: list[ColumnModel], n_rows: int
) -> Iterator[tuple[Labels, tuple[ColumnModel, Digest | None]]]:
    # Such labels would be dropped once counted, and counting them could take all the memory.
    sizes = [len(levels) - 1 for levels in coded.levels]
    endless = [j for j, term in enumerate(terms) if term.inferred and sizes[j] > MAX_LEVELS]
    coded = coded.blanked(endless)
    _require_room(len(targets.classes), sum(map(len, coded.levels)), "categories")
    for column, (term, by_level) in enumerate(zip(terms, coded.counts(targets), strict=True)):
        levels, seen = coded.levels[column], by_level.any(axis=0)
        labels = term.estimator.arguments.get("categories") or tuple(
            level
            for level, occurs in zip(levels, seen, strict=True)
            if level is not None and (occurs or coded.declared[column])
        )
        positions = coded.positions(column, labels)
        if (seen & (positions == UNKNOWN)).any():
            strangers = (coded.recoded(column, positions) == UNKNOWN) & (targets.codes >= 0)
            row, expected = np.argmax(strangers), f"one of {listing(map(repr, labels))}"
            level = levels[int(coded.values[row, column]) - coded.low]
            raise DataError.at_row(int(row), f"column {term.name}", repr(level), expected)
        counts = np.zeros((len(targets.classes), len(labels)))
        counts[:, positions[positions >= 0]] = by_level[:, positions >= 0]
        count = counts.sum(axis=1)
        statistic = Counts(count, np.zeros_like(count), counts)
        digest = Digest(statistic, count.sum(), n_rows, 0, targets.classes, labels, None)
        yield term.columns, (term, None if column in endless else _within_limit(term, digest))


def _of_vectors(table: FeatureTable, targets: Targets, term: ColumnModel, n_rows: int) -> Digest:
    require_room(len(targets.classes), len(term.columns))
    values = table.numbers(term.columns)
    moments, incomplete = vector_moments(values, targets, term.columns)
    n, complete = moments.count.sum(), n_rows - incomplete
    return Digest(moments, n, complete, incomplete, targets.classes, term.columns, None)


def _of_any(table: FeatureTable, targets: Targets, term: ColumnModel) -> Digest:
    values, extras = term.data(table)
    weights = targets.weights
    if not isinstance(targets.used, slice):
        weights = (targets.codes >= 0) * (1.0 if weights is None else weights)
    with term.blamed():
        digest = intake.digest(term.estimator, values, weights, targets.codes, **extras)
    groups = tuple(targets.classes[code] for code in digest.groups or ())
    labels = term.columns if digest.labels is not None else None
    return replace(digest, groups=groups, labels=labels).with_groups(targets.classes)
