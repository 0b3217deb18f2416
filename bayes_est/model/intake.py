"""From data to a digest: line up the columns, leave out what is missing, refuse what is wrong."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayes_est.base.arrays import Array, Values
from bayes_est.base.containers import as_column
from bayes_est.base.labelled import factorise_rows, require_paired
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.model.alignment import depends_on_order
from bayes_est.model.family import Family
from bayes_est.model.parameters import Extra, Restriction
from bayes_est.priors.prior import format_value
from bayes_est.statistics import limits
from bayes_est.statistics.base import Statistic
from bayes_est.statistics.columns import as_numbers
from bayes_est.statistics.digest import ROWS_KEPT, Digest, Labels
from bayes_est.statistics.rows import Rows

_CELLS_AT_ONCE = 1 << 16


class _Finite(NamedTuple):
    description: str = "a finite number"
    allows: Callable[[Array], Array] | None = None


def digest(
    estimator: Family, data: Any, weights: Any = None, by: Any = None, **extras: Any
) -> Digest:
    require_paired({"the data": data, "weights": weights, "by": by, **extras})
    columns, labels, name = estimator.read_columns(data, extras)
    limits.require_width(_width(estimator, labels), estimator.label_dim)
    if weights is None and by is None and _none_of(extras) and _proves_itself(estimator, columns):
        # Finite statistics prove finite data, which saves a pass over clean input.
        rows = Rows(columns, width=_width(estimator, labels))
        if _is_finite(statistic := _statistics(estimator, rows)):
            kept = rows.thinned(ROWS_KEPT)
            return Digest(statistic, float(len(rows)), len(rows), 0, None, labels, kept, name)
    rows, groups, labels, n_missing = _clean(estimator, columns, labels, weights, by, extras)
    statistic = _statistics(estimator, rows)
    if not _is_finite(statistic):
        raise DataError("The values are too large: their sums overflow. Change their units.")
    n = float(len(rows) if rows.weights is None else rows.weights.sum())
    kept = rows.thinned(len(rows) if estimator.why_no_statistics else ROWS_KEPT)
    units = tuple(
        key
        for key, rule in estimator.condition_rules().items()
        if rule.default is not None and extras.get(key) is not None
        if (rows.columns[key] != rule.default).any()
    )
    return Digest(statistic, n, len(rows), n_missing, groups, labels, kept, name, units)


def _none_of(extras: Mapping[str, Any]) -> bool:
    return all(value is None for value in extras.values())


def _proves_itself(estimator: Family, columns: Values) -> bool:
    return (
        estimator.support.allows is None
        and not (estimator.extras or estimator.why_no_statistics)
        and estimator.check_rows(columns) is None
    )


def _width(estimator: Family, labels: Labels | None) -> int:
    return len(estimator.vector_labels(labels) or ())


def merge(estimator: Family, first: Digest, second: Digest) -> Digest:
    """One digest of both parts of the data."""
    if first.labels != second.labels:
        _require_one_order(estimator, first, second)
    for blank, other in ((second, first), (first, second)):
        if not (blank.n_rows or blank.groups or (blank.labels and not other.labels)):
            return replace(other, n_missing=first.n_missing + second.n_missing)
    labels = first.labels
    if first.labels is not None and second.labels is not None:
        labels = estimator.merged_labels(first.labels, second.labels)
    width = _width(estimator, labels)
    limits.require_width(width, estimator.label_dim)
    if first.groups and second.groups:
        same = first.groups == second.groups
        groups = len(first.groups if same else {*first.groups, *second.groups})
        limits.require_cells(groups, estimator.cells(width))
    if labels is not None and second.labels is not None:
        first, second = estimator.relabelled(first, labels), estimator.relabelled(second, labels)
    return first.merge(second, None if estimator.why_no_statistics else ROWS_KEPT)


def _require_one_order(estimator: Family, first: Digest, second: Digest) -> None:
    mine, theirs = estimator.column_order(first.labels), estimator.column_order(second.labels)
    if mine and theirs and mine != theirs and depends_on_order(estimator):
        raise DataError(
            f"The columns differ: {listing(mine)} against {listing(theirs)}. A prior or a known "
            "value follows their order, so give every part of the data the same columns in the "
            "same order."
        )


def all_rows(
    estimator: Family,
    like: Digest,
    data: Any,
    weights: Any = None,
    by: Any = None,
    **extras: Any,
) -> Rows:
    """Every row of data that was fitted before, numbered as in its digest."""
    require_paired({"the data": data, "weights": weights, "by": by, **extras})
    columns, labels, _ = estimator.read_columns(data, extras)
    rows, groups, labels, _ = _clean(estimator, columns, labels, weights, by, extras)
    again = Digest(_statistics(estimator, rows), 0, len(rows), 0, groups, labels, rows)
    same_labels = set(labels or ()) == set(like.labels or ())
    if same_labels and like.labels is not None:
        again = estimator.relabelled(again, like.labels)
    if not (same_labels and groups == like.groups and again.statistic.matches(like.statistic)):
        raise DataError("This is not the data that was fitted: its statistics differ.")
    assert again.rows is not None
    return again.rows


def checked_conditions(
    estimator: Family, given: Mapping[str, Any], labels: Labels | None = None
) -> Values:
    """The arguments of a predictive, with defaults filled in."""
    given = dict(given)
    conditions = estimator.read_conditions(given, labels)
    for name, extra, value in _matched(estimator.condition_rules(), given, estimator.family):
        conditions[name] = as_numbers(value, name)
        _require(np.atleast_1d(conditions[name]), extra.support, name, skip=None)
    return conditions


def _matched(
    rules: Mapping[str, Extra], given: Mapping[str, Any], family: str
) -> list[tuple[str, Extra, Any]]:
    given = {name: value for name, value in given.items() if value is not None}
    if strangers := set(given) - set(rules):
        takes = f"; it takes {', '.join(f'{name}=' for name in rules)}" if rules else ""
        raise ModelError(f"{family} takes no {', '.join(sorted(strangers))}= here{takes}.")
    for name, extra in rules.items():
        if name not in given and extra.default is None:
            raise ModelError(f"{family} needs {name}=: one number, or one for each row.")
    return [(name, extra, given.get(name, extra.default)) for name, extra in rules.items()]


def _clean(
    estimator: Family,
    columns: Values,
    labels: Labels | None,
    weights: Any,
    by: Any,
    extras: Mapping[str, Any],
) -> tuple[Rows, Labels | None, Labels | None, int]:
    y, names = columns["y"], estimator.vector_labels(labels)
    supports: dict[str, Restriction] = dict.fromkeys(columns, _Finite())
    supports |= {"y": estimator.support}
    for name, extra, value in _matched(estimator.extras, extras, estimator.family):
        columns[name], supports[name] = _beside(value, name, len(y)), extra.support

    deleted = np.zeros(len(y), dtype=bool)
    missing = np.zeros(len(y), dtype=bool)
    if weights is not None:
        weights = _beside(weights, "weights", len(y))
        deleted, missing = weights == 0, np.isnan(weights)
        _require(
            weights,
            _Finite("a finite number, 0 or more", lambda x: x >= 0),
            "the weight",
            skip=missing,
        )
    codes, groups = (None, None) if by is None else _groups(by, len(y), deleted)
    if codes is not None and codes.min(initial=0) < 0:
        missing |= codes < 0
    for name, column in columns.items():
        if _is_clean(column, supports[name]):
            continue
        absent = np.isnan(column)
        what = "the value" if name in ("y", "X") else name
        _require(column, supports[name], what, skip=(absent.T | deleted).T, labels=names)
        missing |= absent if absent.ndim == 1 else absent.any(axis=1)

    left_out = missing if weights is None else missing | deleted
    if rule := estimator.check_rows(columns):
        for row in np.flatnonzero(rule[0] & ~left_out)[:1]:
            raise DataError.at_row(row, "the value", format_value(y[row]), rule[1](row))
    n_groups = 1 if groups is None else len(groups)
    limits.require_cells(n_groups, estimator.cells(len(names or ())))
    rows = Rows(columns, weights, codes, n_groups, width=len(names or ()))
    if left_out.any():
        rows, labels = estimator.used_labels(rows[~left_out], labels)
    return rows, groups, labels, int(np.count_nonzero(left_out) - np.count_nonzero(deleted))


def _is_clean(column: Array, support: Restriction) -> bool:
    """Whether nothing is missing or wrong, judged in pieces that stay in the processor's cache."""
    if not column.strides[0]:  # one number, repeated
        column = column[:1]
    step = max(1, _CELLS_AT_ONCE * len(column) // max(column.size, 1))
    pieces = (column[start : start + step] for start in range(0, len(column), step))
    return all(
        np.isfinite(piece).all() and (not support.allows or support.allows(piece).all())
        for piece in pieces
    )


def _beside(values: Any, what: str, length: int) -> Array:
    array = as_numbers(values, what)
    if array.ndim == 0:
        return np.broadcast_to(array, length)
    return _of_length(as_column(array, what), what, length)


def _of_length(column: Array, what: str, length: int) -> Array:
    if len(column) != length:
        raise DataError(f"{what} has {len(column)} values, but the data has {length} rows.")
    return column


def _groups(by: Any, length: int, deleted: Array) -> tuple[Array, Labels]:
    codes, groups = factorise_rows(by, "by", borrow=True)  # the digest keeps a copy
    _of_length(codes, "by", length)
    if deleted.any():
        return without_unused(codes, groups, codes[~deleted & (codes >= 0)])
    return codes, groups


def without_unused(codes: Array, labels: Labels, used: Array) -> tuple[Array, Labels]:
    """Renumber codes so that only the labels in `used` remain; −1 stays −1."""
    present = np.bincount(used, minlength=len(labels)) > 0
    renumbered = np.append(np.cumsum(present) - 1, -1)[codes]
    return renumbered, tuple(label for label, kept in zip(labels, present, strict=True) if kept)


def _require(
    column: Array, support: Restriction, what: str, skip: Array | None, labels: Labels | None = None
) -> None:
    good = np.isfinite(column)
    if support.allows:
        good &= support.allows(column)
    if skip is not None:
        good |= skip
    if not good.all():
        index = np.unravel_index(np.argmin(good), good.shape)
        if len(index) > 1 and labels:
            what = f"{what} in column {labels[index[1]]}"
        raise DataError.at_row(
            int(index[0]), what, format_value(column[index]), support.description
        )


def _statistics(estimator: Family, rows: Rows) -> Statistic:
    with np.errstate(over="ignore", invalid="ignore"):
        statistic: Statistic = estimator.statistics(rows)
    return statistic


def _is_finite(statistic: Statistic) -> bool:
    return all(
        np.isfinite(array).all()
        for name, array in statistic.arrays().items()
        if name not in statistic.empty_values
    )
