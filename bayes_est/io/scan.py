"""Chosen columns of a table, as batches of clean data frames."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayes_est.arrays import Array
from bayes_est.errors import DataError, LimitExceeded
from bayes_est.io import asides, cells
from bayes_est.io.cells import Column
from bayes_est.io.labels import Spelling, TwoSpellings, merged_spellings
from bayes_est.io.numbers import Notation
from bayes_est.io.options import ReadOptions
from bayes_est.io.source import Source
from bayes_est.lazy import pd
from bayes_est.results.text import counted

MAX_WHOLE_CELLS = 200_000_000

_FOOT = 20

type Progress = Callable[[int], None]
"""Told how many more rows have been read."""


@dataclass(frozen=True)
class Field:
    """How one column is read: as numbers, as labels, or with neither as raw text."""

    place: int
    name: str | None
    """In the frames. None for a column that is read only to recognise totals and remarks."""
    notation: Notation | None = None
    spelling: Spelling | None = None
    is_label: bool = False


@dataclass
class Tally:
    """What a pass over some of the rows met."""

    rows: int = 0
    short_rows: int = 0
    asides: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    sums: Counter[int] = field(default_factory=Counter)
    spellings: dict[int, dict[str, str]] = field(default_factory=dict)
    suspects: dict[int, float] = field(default_factory=dict)
    """Values of the last row that are large enough to be their columns' sums."""

    def merge(self, later: Tally) -> Tally:
        sums: Any = Counter(self.sums)
        sums.update(later.sums)
        try:
            spellings = {
                place: merged_spellings(seen, later.spellings[place])
                for place, seen in self.spellings.items()
            }
        except TwoSpellings as clash:
            raise DataError(f"The label {clash}") from None
        return Tally(
            self.rows + later.rows,
            self.short_rows + later.short_rows,
            self.asides + later.asides,
            later.examples | self.examples,
            sums,
            spellings,
            later.suspects,
        )


@dataclass(eq=False)
class Scan:
    """Frames are indexed by each row's position in the source. Every pass starts afresh."""

    source: Source
    fields: Sequence[Field]
    options: ReadOptions
    has_end: bool = True
    """False for a piece that others follow."""
    tally: Tally = field(default_factory=Tally)
    _cut: int = 0
    """Rows that --footer took off the end."""

    @property
    def columns(self) -> list[str]:
        return [each.name for each in self.fields if each.name is not None]

    def batches(self, progress: Progress | None = None) -> Iterator[Any]:
        """At least one DataFrame, even from a table without rows."""
        yield from self._frames(progress)
        self._check_last_row()

    def frame(self, progress: Progress | None = None) -> Any:
        """Every row at once. Columns of whole numbers without gaps are integers."""
        if self.source.rows * len(self.columns) > MAX_WHOLE_CELLS:
            raise LimitExceeded(
                f"This needs all of {self.source.name} in memory, where {MAX_WHOLE_CELLS:,} cells "
                "are allowed. Choose fewer columns, or a model with sufficient statistics, which "
                "reads any number of rows in batches."
            )
        frame = pd.concat(self.batches(progress))
        numbers = (each.name for each in self.fields if each.name and each.notation)
        return frame.assign(**{name: _whole(frame[name].to_numpy()) for name in numbers})

    def reduce[S](
        self,
        summarise: Callable[[Any], S],
        merge: Callable[[S, S], S],
        progress: Progress | None = None,
        client: Any = None,
    ) -> S:
        """Summarise each batch and merge the summaries: here, or on a Dask client's workers."""
        pieces = self.source.pieces() if client is not None else []
        if not pieces:
            summary, self.tally = self._reduce(summarise, merge, progress)
        else:
            from bayes_est.cluster import reduce_tasks

            scans = [
                replace(self, source=piece, has_end=piece is pieces[-1], tally=Tally())
                for piece in pieces
            ]
            summary, self.tally = reduce_tasks(
                client,
                [partial(scan._reduce, summarise, merge) for scan in scans],
                partial(_merge_both, merge),
                lambda index: progress(pieces[index].rows) if progress else None,
            )
        self._check_last_row()
        return summary

    def _reduce[S](
        self,
        summarise: Callable[[Any], S],
        merge: Callable[[S, S], S],
        progress: Progress | None = None,
    ) -> tuple[S, Tally]:
        # Batches are large, so merging as they come costs little and holds one summary only.
        merged: list[S] = []
        for frame in self._frames(progress):
            with self.locating(frame):
                summary = summarise(frame)
            merged = [merge(merged[0], summary) if merged else summary]
        return merged[0], self.tally

    @contextmanager
    def locating(self, frame: Any) -> Iterator[None]:
        """Restate an error about a row of this frame as one about a line of the file."""
        try:
            yield
        except DataError as error:
            if error.row is None or error.row >= len(frame):
                raise
            raise DataError(f"On {self._where(frame.index[error.row])}, {error.problem}") from None

    def _where(self, row: int) -> str:
        return self.source.where(int(row))

    @property
    def notes(self) -> list[str]:
        """After a pass: whatever was left out, or read in a way that a user might not expect."""
        tally, notes = self.tally, list(self.source.notes)
        for kind, count in tally.asides.items():
            example = f" ({cells.shown(text)})" if (text := tally.examples.get(kind)) else ""
            notes.append(f"Left out {counted(count, kind)}{example}.")
        if tally.short_rows:
            notes.append(
                f"Found {counted(tally.short_rows, 'row')} with fewer cells than the header; the "
                "cells at the end count as missing."
            )
        for each in self.fields:
            if each.name is not None and each.notation and each.notation.unit == "%":
                notes.append(f"Read the percentages in {each.name!r} as fractions: 5% is 0.05.")
        return notes

    # One pass

    def _frames(self, progress: Progress | None) -> Iterator[Any]:
        spellings = {each.place: each.spelling.start() for each in self.fields if each.spelling}
        self.tally = Tally(spellings=spellings)
        start = 0
        for raw, is_last in self._raw_batches():
            yield self._clean(raw, start, is_last and self.has_end)
            start += len(raw[0])
            if progress:
                progress(len(raw[0]))
        empty = self.source.rows - start - self._cut
        if self.source.rows_are_lines and empty > 0:
            self.tally.asides["empty row"] += empty

    def _raw_batches(self) -> Iterator[tuple[list[Column], bool]]:
        """The foot of the table always arrives in one batch, with rows above it."""
        footer = self.options.footer if self.has_end else 0
        batches = self.source.batches([each.place for each in self.fields])
        held = [next(batches, [pa.array([], pa.string())] * len(self.fields))]
        for batch in batches:
            held.append(batch)
            while not self.source.small and sum(len(b[0]) for b in held[1:]) > footer + _FOOT:
                yield held.pop(0), False
        last = _joined(held)
        if footer:
            filled = np.flatnonzero(~np.logical_and.reduce(list(map(cells.is_blank, last))))
            is_whole = len({each.place for each in self.fields}) == len(self.source.headers)
            rows = filled if is_whole else np.arange(len(last[0]))
            self.tally.asides["footer row"] = len(rows[-footer:])
            end = min(rows[-footer:], default=0)
            self._cut, last = len(last[0]) - end, [column[:end] for column in last]
        yield last, True

    def _clean(self, raw: list[Column], start: int, is_last: bool) -> Any:
        columns = [self._cells(each, column) for each, column in zip(self.fields, raw, strict=True)]
        kept = self._kept(columns, start, is_last)
        index = pd.RangeIndex(start, start + len(raw[0]))
        index = index if kept is None else index[kept]
        data = {}
        for each, column in zip(self.fields, columns, strict=True):
            if each.name is not None:
                data[each.name] = self._values(each, column, kept, index, start)
        self._count(columns, kept, is_last)
        return pd.DataFrame(data, index=index, copy=False)

    def _cells(self, how: Field, raw: Column) -> asides.Cells:
        header = self.source.headers[how.place]
        if how.notation is None:
            return asides.Cells(header, raw, is_prose=how.spelling is None and bool(how.name))
        values, unreadable = how.notation.read(raw)
        return asides.Cells(header, raw, values, unreadable, sum_before=self.tally.sums[how.place])

    def _kept(self, columns: list[asides.Cells], start: int, is_last: bool) -> Array | None:
        by_place = {self.fields[i].place: columns[i] for i in reversed(range(len(columns)))}
        in_place = [by_place[place] for place in sorted(by_place)]
        is_whole = len(in_place) == len(self.source.headers) and self.source.small
        try:
            found = asides.sift(in_place, is_whole, is_last, self.options.totals)
        except asides.UnsureTotal as doubt:
            raise DataError(f"On {self._where(start + doubt.position)}, {doubt}") from None
        if not found:
            return None
        kept = np.ones(len(columns[0].raw), dtype=bool)
        for kind, positions in found.items():
            kept[positions] = False
            self.tally.asides[kind] += len(positions)
            texts = (column.text(positions[0]) for column in in_place)
            self.tally.examples.setdefault(kind, next(filter(None, texts), ""))
        return kept

    def _values(
        self, how: Field, column: asides.Cells, kept: Array | None, index: Any, start: int
    ) -> Any:
        if how.notation is not None and column.values is not None:
            unreadable = column.unreadable
            for position in (unreadable if kept is None else unreadable[kept[unreadable]])[:1]:
                raise self._not_a_number(how, column, position, start)
            values = column.values if kept is None else column.values[kept]
            return _whole(values) if how.is_label else values
        if how.spelling is None:
            text = pc.if_else(column.blank, None, cells.as_text(column.raw))
            return pd.array(text if kept is None else text.filter(kept), dtype="str")
        try:
            return how.spelling.read(column.encoded, kept, self.tally.spellings[how.place])
        except TwoSpellings as clash:
            where = self._where(index[clash.position])
            raise DataError(f"On {where}, in column {how.name!r}, {clash}") from None

    def _not_a_number(
        self, how: Field, column: asides.Cells, position: int, start: int
    ) -> DataError:
        assert how.notation is not None
        text = column.text(position)
        problem = how.notation.ambiguity(text)
        if problem is None:
            ways = [f"--missing {cells.shown(text)} if it marks a missing value"]
            if start + position < 3:
                ways.append("--skip N if the header is further down")
            if start + position >= self.source.rows - 10:
                ways.append("--footer N if the last N rows are not data")
            ways.append(f"--labels {cells.shown(how.name)} if the column holds categories")
            problem = f"which is not a number. Correct it, or give {', or '.join(ways)}."
        where = self._where(start + position)
        return DataError(f"On {where}, column {how.name!r} has {cells.shown(text)}, {problem}")

    def _count(self, columns: list[asides.Cells], kept: Array | None, is_last: bool) -> None:
        rows = slice(None) if kept is None else kept
        tally: Any = self.tally
        tally.rows += len(columns[0].raw) if kept is None else int(kept.sum())
        rightmost = columns[int(np.argmax([each.place for each in self.fields]))].raw
        if self.source.ragged and rightmost.null_count:
            tally.short_rows += int(cells.flags(rightmost.is_null())[rows].sum())
        unlabelled = is_last and any(_only_last_is_blank(column, rows) for column in columns)
        for each, column in zip(self.fields, columns, strict=True):
            if column.values is None or each.is_label or not len(values := column.values[rows]):
                continue
            with np.errstate(over="ignore", invalid="ignore"):
                total = values.sum()
                tally.sums[each.place] += float(np.nansum(values) if np.isnan(total) else total)
            # A few small counts add up to the last one by chance too often to ask about it.
            if is_last and each.name is not None and values[-1]:
                terms = np.count_nonzero(np.nan_to_num(values[-1000:-1]))
                if terms >= (2 if unlabelled else 5):
                    tally.suspects[each.place] = float(values[-1])

    def _check_last_row(self) -> None:
        """A row of totals without a label, or with one in a column that was not read."""
        if self.options.totals == "keep":
            return
        for each in self.fields:
            last = self.tally.suspects.get(each.place, math.nan)
            if math.isfinite(last) and math.isclose(2 * last, self.tally.sums[each.place]):
                raise DataError(
                    f"In the last row of {self.source.name}, {each.name!r} is {last:.12g}, the sum "
                    "of the rows above. Leave a row of totals out with --footer 1, or count it "
                    "with --totals keep."
                )


def _only_last_is_blank(column: asides.Cells, rows: Any) -> bool:
    blank = cells.is_blank(column.raw[-1000:])
    blank = blank if isinstance(rows, slice) else blank[rows[-1000:]]
    return bool(blank.sum() == 1 and blank[-1])


def _joined(batches: list[list[Column]]) -> list[Column]:
    if len(batches) == 1:
        return batches[0]
    return [_concatenated(parts) for parts in zip(*batches, strict=True)]


def _concatenated(parts: Sequence[Column]) -> Column:
    """The files of one folder may store a column as different types."""
    if len({part.type for part in parts}) > 1:
        parts = [part.cast(pa.large_string()) for part in parts]
    return pa.concat_arrays(list(parts))


def _whole(values: Array) -> Array:
    if values.dtype.kind == "f" and ((values == np.floor(values)) & (abs(values) < 2**53)).all():
        return values.astype(np.int64)
    return values


def _merge_both[S](
    merge: Callable[[S, S], S], first: tuple[S, Tally], second: tuple[S, Tally]
) -> tuple[S, Tally]:
    return merge(first[0], second[0]), first[1].merge(second[1])
