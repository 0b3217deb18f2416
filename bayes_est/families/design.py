"""From a table of predictors to a design matrix, with categories coded as indicators."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, time, timedelta
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Values
from bayes_est.base.containers import as_array, as_column, as_exact_array
from bayes_est.base.labelled import factorise
from bayes_est.base.lazy import pd
from bayes_est.base.threads import halves, in_threads, stretches
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.statistics import limits
from bayes_est.statistics.columns import as_numbers, column_labels
from bayes_est.statistics.digest import Labels, union

INTERCEPT = "intercept"
_ROWS_AT_ONCE = 8192

type Term = str | tuple[str, Any]
"""The name of a column of numbers, or (column, level) for one level of a category."""
type Levels = dict[str, Labels | None]
"""For each predictor its sorted levels, or None for numbers."""


def named_columns(table: Any) -> dict[str, Any] | None:
    """The columns of a data frame, a mapping or a named series; None for a bare array."""
    if isinstance(table, Mapping):
        pairs = list(table.items())
    elif (labels := column_labels(table)) is not None:
        if hasattr(table, "columns"):
            pairs = [(label, table[label]) for label in labels]
        else:
            pairs = list(zip(labels, np.asarray(table).T, strict=True))
    elif isinstance(name := getattr(table, "name", None), str) and name and np.ndim(table) == 1:
        pairs = [(name, table)]
    else:
        return None
    columns = {str(label): column for label, column in pairs}
    if len(columns) < len(pairs):
        raise DataError("Two columns of X have the same name.")
    return columns


def numbered_columns(table: Any) -> dict[str, Any]:
    """The columns of a bare array, as x1, x2, …"""
    array = as_exact_array(table, "X")
    if array.ndim > 2:
        raise DataError(f"X must be a table with one row per observation, not {array.shape}.")
    if array.ndim < 2:
        return {"x1": array.reshape(-1)} if array.size else {}
    return {f"x{i + 1}": column for i, column in enumerate(array.T)}


def _number_in(label: Any) -> float | None:
    try:
        return float(label)
    except (TypeError, ValueError):
        return None


def _levels_or_numbers(name: str, column: Any, declared: bool) -> tuple[Array, Labels | None]:
    """Codes and levels of a column of text or of categories; otherwise its numbers."""
    declared = declared or str(getattr(column, "dtype", "")).lower().startswith(("categ", "enum"))
    if declared:
        codes, levels = factorise(column, name)
        return (codes, levels) if levels else (np.full(len(codes), np.nan), None)
    array = as_column(as_array(column, name), name)
    if array.dtype.kind not in "OUST" or _are_numbers(array):
        return as_numbers(array, name), None
    codes, levels = factorise(array, name)
    if any(isinstance(level, date | time | timedelta | pd.Period) for level in levels):
        raise DataError(
            f"{name} holds dates or times; convert them to real numbers first, or give the column "
            "the dtype 'category' if each is a label."
        )
    _refuse_dirty_numbers(name, codes, levels)
    return codes, levels


def _are_numbers(cells: Array) -> bool:
    return all(isinstance(cell, Number | np.bool_) or pd.isna(cell) is True for cell in cells)


def _refuse_dirty_numbers(name: str, codes: Array, levels: Labels) -> None:
    numbers = [_number_in(level) for level in levels]
    numeric = np.array([number is not None for number in numbers])
    way_out = "or give the column the dtype 'category' if its values are labels"
    if numeric.all():
        if not all(number is not None and number.is_integer() for number in numbers):
            raise DataError(f"{name} holds numbers as text. Convert them, {way_out}.")
    elif numeric[codes[codes >= 0]].mean() > 0.5:
        row = int(np.flatnonzero(~numeric[codes] & (codes >= 0))[0])
        expected = f"a number like the rest. Mend it, {way_out}"
        raise DataError.at_row(row, name, repr(levels[codes[row]]), expected)


@dataclass(frozen=True)
class Coding:
    """Each category has one baseline level without a coefficient: the stated one, or its first.

    Without an intercept the first category keeps all its levels.
    """

    terms: tuple[Term, ...]
    intercept: bool
    stated_baselines: Mapping[str, Any]

    @cached_property
    def levels(self) -> Levels:
        found: dict[str, list[Any]] = {}
        for term in self.terms[self.intercept :]:
            name, *level = (term,) if isinstance(term, str) else term
            found.setdefault(name, []).extend(level)
        return {name: tuple(levels) or None for name, levels in found.items()}

    def with_levels(self, levels: Levels) -> Coding:
        terms: list[Term] = [INTERCEPT] * self.intercept
        for name, each in levels.items():
            if each is not None and name in self.stated_baselines:
                each = union(each, (self.stated_baselines[name],))
            terms += [name] if each is None else [(name, level) for level in each]
        return Coding(tuple(terms), self.intercept, self.stated_baselines)

    @cached_property
    def baselines(self) -> list[Term]:
        firsts = [(k, self.stated_baselines.get(k, v[0])) for k, v in self.levels.items() if v]
        return list(firsts if self.intercept else firsts[1:])

    @cached_property
    def used(self) -> list[Term]:
        """The terms that have a coefficient."""
        return [term for term in self.terms if term not in self.baselines]

    @property
    def names(self) -> Labels:
        return tuple(t if isinstance(t, str) else f"{t[0]}[{t[1]}]" for t in self.used)

    @cached_property
    def positions(self) -> dict[Term | None, int]:
        """The order of a `Factor`'s columns. None is the response."""
        return {term: i for i, term in enumerate([*self.used, None, *self.baselines])}

    @staticmethod
    def table(columns: Values) -> Array:
        """The columns of some rows, side by side in that order."""
        return np.column_stack([columns[k] for k in ("X", "y", "baselines") if k in columns])

    def columns(self, table: Array) -> Values:
        width = len(self.used)
        spare = {"baselines": table[:, width + 1 :]} if self.baselines else {}
        return {"y": table[:, width], "X": table[:, :width]} | spare

    def read(self, predictors: Mapping[str, Any], y: Array) -> tuple[Coding, Values]:
        """The coding that these predictors call for, and the columns under it."""
        if strangers := set(self.stated_baselines) - set(predictors):
            raise ModelError(f"baseline= names {listing(strangers)}; X has {listing(predictors)}.")
        if self.intercept and INTERCEPT in predictors:
            raise DataError("X has a column named intercept. Drop it, or pass intercept=False.")
        limits.require_width(len(predictors) + self.intercept, "coefficient")
        read = {
            name: _levels_or_numbers(name, column, name in self.stated_baselines)
            for name, column in predictors.items()
        }
        coding = self.with_levels({name: levels for name, (_, levels) in read.items()})
        if not coding.used:
            raise DataError("X has no columns, and there is no intercept.")
        table = coding._filled(read, len(y))
        table[:, len(coding.used)] = y
        return coding, coding.columns(table)

    def _filled(self, read: Mapping[str, tuple[Array, Labels | None]], length: int) -> Array:
        limits.require_width(len(self.terms) - len(self.baselines), "coefficient")
        if len(self.terms) > len(read) + self.intercept:
            limits.require_design(length, len(self.positions))
        table = np.zeros((length, len(self.positions)), order="F")
        table[:, : int(self.intercept)] = 1
        numbers = {}
        for name, (values, levels) in read.items():
            if len(values) != length:
                raise DataError(f"{name} has {len(values)} values, but there are {length} rows.")
            if levels is None:
                numbers[self.positions[name]] = values
                continue
            where = np.array([self.positions[name, level] for level in levels], dtype=np.intp)
            table[np.arange(length), where[values]] = np.where(values < 0, np.nan, 1.0)

        def copy(half: slice) -> None:
            # A stretch at a time, since the columns of one array share their cache lines.
            for rows in stretches(half.stop, _ROWS_AT_ONCE, half.start):
                for position, values in numbers.items():
                    table[rows, position] = values[rows]

        in_threads(copy, halves(length, 16 * _ROWS_AT_ONCE))
        return table

    def merged(self, other: Coding) -> Coding:
        mine, theirs = self.levels, other.levels
        if set(mine) != set(theirs):
            raise DataError(f"The columns of X differ: {listing(mine)} against {listing(theirs)}.")
        levels: Levels = {}
        for name, first in mine.items():
            if (first is None) != ((second := theirs[name]) is None):
                raise DataError(f"{name} is numbers in one part of the data and labels in another.")
            levels[name] = union(first, second) if first and second else None
        merged = self.with_levels(levels)
        limits.require_width(len(merged.used), "coefficient")
        return merged

    def design_at(self, table: Any) -> Array:
        """The design matrix of new rows. A data frame may have other columns too."""
        columns, single = self._new_columns(table)
        read: dict[str, tuple[Array, Labels | None]] = {}
        for name, known in self.levels.items():
            if known is None:
                read[name] = as_column(as_numbers(columns[name], name), name), None
                continue
            codes, levels = factorise(columns[name], name)
            if not levels or not set(levels) <= set(known):
                unseen = np.array([*(level not in known for level in levels), True])
                for row in np.flatnonzero(unseen[codes])[:1]:
                    value = repr(levels[codes[row]]) if codes[row] >= 0 else "missing"
                    raise DataError.at_row(row, name, value, f"one of {listing(map(repr, known))}")
            read[name] = codes, levels
        length = len(next(iter(read.values()))[0]) if read else len(table)
        filled = self._filled(read, length)
        for row, column in np.argwhere(~np.isfinite(filled))[:1]:
            term = list(self.positions)[column]
            name = term[0] if isinstance(term, tuple) else str(term)
            raise DataError.at_row(row, name, "missing or infinite", "a value")
        return filled[0 if single else slice(None), : len(self.used)]

    def _new_columns(self, table: Any) -> tuple[dict[str, Any], bool]:
        """By name where there are names, otherwise by position; and whether this is one row."""
        wanted = list(self.levels)
        if isinstance(table, pd.Series) and wanted and set(wanted) <= set(map(str, table.index)):
            table = table.to_dict()
        columns = named_columns(table)
        unnamed_fit = wanted == [f"x{i + 1}" for i in range(len(wanted))]
        if columns is None or (unnamed_fit and not set(wanted) & set(columns)):
            array = as_exact_array(table, "X")
            if len(wanted) == 1 and array.ndim < 2:
                array = array[..., None]
            if array.ndim > 2 or array.shape[-1:] != (len(wanted),):
                raise DataError(
                    f"X has the shape {array.shape}; expected rows of {listing(wanted)}"
                    f"{', without the intercept' * self.intercept}."
                )
            return dict(zip(wanted, np.atleast_2d(array).T, strict=True)), array.ndim == 1
        if absent := [name for name in wanted if name not in columns]:
            raise DataError(f"X has no column {listing(absent)}; it has {listing(columns)}.")
        lengths = [len(columns[name]) for name in wanted if np.ndim(columns[name])]
        copies = max(lengths, default=1)
        chosen = {k: columns[k] if np.ndim(columns[k]) else [columns[k]] * copies for k in wanted}
        return chosen, bool(wanted) and not lengths
