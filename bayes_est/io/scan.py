"""Chosen columns of a table, as batches of clean data frames."""

from __future__ import annotations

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
from bayes_est.io import cells, summaries
from bayes_est.io.asides import NONE, Cells, sift
from bayes_est.io.labels import BadLabel, Spelling, merged_spellings
from bayes_est.io.numbers import Notation
from bayes_est.io.options import ReadOptions
from bayes_est.io.source import Batch, Source
from bayes_est.io.summaries import Ledger
from bayes_est.lazy import pd
from bayes_est.results.text import counted

MAX_WHOLE_CELLS = 200_000_000

type Progress = Callable[[int], None]
"""Told how many more rows have been read."""
type _Sifted = tuple[list[Cells], dict[str, Array], Array, Sequence[int]]
"""The fields of a batch, what `sift` found, and the short rows."""


@dataclass(frozen=True)
class Field:
    """How one column is read: as numbers, as labels, or with neither as raw text."""

    place: int
    name: str | None
    """In the frames. None for a column that is read only for the labels of summary rows."""
    notation: Notation | None = None
    spelling: Spelling | None = None


@dataclass
class Tally:
    """What a pass over some of the rows met."""

    ledger: Ledger
    spellings: dict[int, dict[str, str]] = field(default_factory=dict)
    short_rows: int = 0
    asides: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    worded: set[int] = field(default_factory=set)
    """Columns of labels that cannot all be numbers."""

    def merge(self, later: Tally) -> Tally:
        return Tally(
            self.ledger.merge(later.ledger),
            {p: merged_spellings(seen, later.spellings[p]) for p, seen in self.spellings.items()},
            self.short_rows + later.short_rows,
            self.asides + later.asides,
            later.examples | self.examples,
            self.worded | later.worded,
        )


@dataclass(eq=False)
class Scan:
    """Frames are indexed by each row's position in the source. Every pass starts afresh."""

    source: Source
    fields: Sequence[Field]
    options: ReadOptions
    words: int
    """More than these, alone in the first column, may be a remark."""
    ordinary: frozenset[str]
    """Labels that are known not to mark summaries or remarks."""
    tally: Any = None

    @property
    def columns(self) -> list[str]:
        return [each.name for each in self.fields if each.name is not None]

    def batches(self, progress: Progress | None = None) -> Iterator[Any]:
        """At least one DataFrame. A first pass settles which rows are data."""
        self.reduce(len, max)
        yield from self._frames(progress)

    def frame(self, progress: Progress | None = None) -> Any:
        """Every row at once. Columns of whole numbers without gaps are integers."""
        if self.source.rows * len(self.columns) > MAX_WHOLE_CELLS:
            raise LimitExceeded(
                f"This needs all of {self.source.name} in memory, where {MAX_WHOLE_CELLS:,} cells "
                "are allowed. Choose fewer columns, or a model with sufficient statistics, which "
                "reads any number of rows in batches."
            )
        frame = pd.concat(self.reduce(lambda frame: [frame], list.__add__, progress))
        numbers = (each.name for each in self.fields if each.name and each.notation)
        return frame.assign(**{name: _whole(frame[name].to_numpy()) for name in numbers})

    def reduce[S](
        self,
        summarise: Callable[[Any], S],
        merge: Callable[[S, S], S],
        progress: Progress | None = None,
        client: Any = None,
    ) -> S:
        """Summarise each batch and merge the summaries: here, or on a Dask client's workers.

        The file is read again if its end shows that rows or labels were misjudged.
        """
        summary: S
        if pieces := self.source.pieces() if client is not None else []:
            from bayes_est.cluster import reduce_tasks

            scans = [replace(self, source=piece, tally=None) for piece in pieces]
            for scan in scans[:-1]:
                scan.options = replace(self.options, footer=0)
            summary, self.tally = reduce_tasks(
                client,
                [partial(scan._reduce, summarise, merge) for scan in scans],
                partial(_merge_both, merge),
                lambda index: progress(pieces[index].rows) if progress else None,
            )
        else:
            summary, self.tally = self._reduce(summarise, merge, progress)
        ledger, worded = self.tally.ledger, self.tally.worded
        if (ordinary := ledger.settle(self.options.totals == "drop", self.source.where)) or worded:
            self.ordinary |= ordinary
            self.fields = [
                replace(each, spelling=replace(each.spelling, as_numbers=False))
                if each.spelling and each.place in worded
                else each
                for each in self.fields
            ]
            return self.reduce(summarise, merge, None, client)
        if self.options.totals != "keep":
            ledger.check_tail([str(f.name) for f in self.fields if f.notation], self.source.where)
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
            where = self.source.where(int(frame.index[error.row]))
            raise DataError(f"On {where}, {error.problem}") from None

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
        numbers = [np.empty(0) for each in self.fields if each.notation]
        spellings = {each.place: each.spelling.start() for each in self.fields if each.spelling}
        self.tally = Tally(Ledger.of(numbers, np.empty(0, bool), {}, None), spellings)
        for sifted in self._without_footer():
            yield self._clean(sifted)
            if progress:
                progress(len(sifted[0][0].raw))
        if self.source.rows_are_lines and (empty := self.source.rows - self.tally.ledger.rows):
            self.tally.asides["empty row"] += empty

    def _sifted(self, batch: Batch, places: list[int]) -> _Sifted:
        raw = dict(zip(places, batch.columns(places), strict=True))
        columns = [
            Cells(raw[each.place], *(each.notation.read(raw[each.place]) if each.notation else ()))
            for each in self.fields
        ]
        read = {each.place: columns[i] for i, each in reversed(list(enumerate(self.fields)))}
        return columns, *sift(read, batch, self.source.headers, self.words), batch.short

    def _without_footer(self) -> Iterator[_Sifted]:
        """At least one batch. Those that the footer may reach into are held back."""
        places, footer = sorted({each.place for each in self.fields}), self.options.footer
        nothing = Batch.of([pa.array([], pa.string())] * len(self.source.headers))
        held: list[_Sifted] = []
        for batch in self.source.batches(places):
            held.append(self._sifted(batch, places))
            while len(held) > 1 and (
                not footer or sum(len(_filled(b)) for b in held[1:]) >= footer
            ):
                yield held.pop(0)
        for sifted in reversed(held) if footer else ():
            rows = sifted[1]["footer row"] = _filled(sifted)[::-1][:footer][::-1]
            footer -= len(rows)
        yield from held or [self._sifted(nothing, places)]

    def _clean(self, sifted: _Sifted) -> Any:
        columns, found, phrases, short = sifted
        tally, size, start = self.tally, len(columns[0].raw), self.tally.ledger.rows
        in_place = sorted(zip(self.fields, columns, strict=True), key=lambda pair: pair[0].place)
        kept = np.ones(size, dtype=bool)
        for kind, positions in reversed(found.items()):
            for position in (positions := positions[kept[positions]])[:1]:
                texts = (column.text(position) for _, column in in_place)
                tally.examples.setdefault(kind, next(filter(None, texts), ""))
                tally.asides[kind] += len(positions)
            kept[positions] = False
        marked = self._marked(in_place, kept, phrases)
        for position, (label, role) in sorted(marked.items()):
            kind, kept[position] = "remark" if role == "remark" else "summary row", False
            tally.examples.setdefault(kind, label)
            tally.asides[kind] += 1
        numbers = [column.values for column in columns if column.values is not None]
        margin = next((column.raw for _, column in in_place if column.values is None), None)
        tally.ledger = tally.ledger.merge(Ledger.of(numbers, kept, marked, margin))
        tally.short_rows += int(kept[list(short)].sum())
        index = pd.RangeIndex(start, start + size)
        rows, index = (None, index) if kept.all() else (kept, index[kept])
        used = (pair for pair in zip(self.fields, columns, strict=True) if pair[0].name is not None)
        data = {each.name: self._values(each, column, rows, index) for each, column in used}
        return pd.DataFrame(data, index=index, copy=False)

    def _marked(
        self, in_place: list[tuple[Field, Cells]], kept: Array, phrases: Array
    ) -> dict[int, tuple[str, str]]:
        """The rows to set aside until the end, as `Ledger.of` takes them."""
        marked = {int(row): (in_place[0][1].text(row), "remark") for row in phrases}
        marked = {row: mark for row, mark in marked.items() if mark[0] not in self.ordinary}
        used = [(each, column) for each, column in in_place if each.notation or each.spelling]
        for each, column in in_place if self.options.totals != "keep" else ():
            is_prose = each.name is not None and not (each.notation or each.spelling)
            if is_prose or not len(
                rows := column.find(summaries.WORDS, summaries.LABEL, self.ordinary)
            ):
                continue
            others = [other for _, other in used if other is not column]
            bare = np.full(len(rows), bool(others) or each.notation is not None)
            for other in others:
                is_text = other.values is None
                gaps = cells.is_blank(other.raw.take(rows)) if is_text else None
                bare &= np.isnan(np.asarray(other.values)[rows]) if gaps is None else gaps
            for row, is_bare in zip(rows.tolist(), bare, strict=True):
                marked.setdefault(row, (column.text(row), "bare" if is_bare else ""))
        return {row: mark for row, mark in marked.items() if kept[row]}

    def _values(self, how: Field, column: Cells, kept: Array | None, index: Any) -> Any:
        if how.notation is not None and column.values is not None:
            unreadable = column.unreadable
            for position in (unreadable if kept is None else unreadable[kept[unreadable]])[:1]:
                row = self.tally.ledger.rows - len(column.raw) + position
                raise self._not_a_number(how.name, how.notation, column.text(position), row)
            return column.values if kept is None else column.values[kept]
        raw = column.raw if kept is None else column.raw.filter(kept)
        if how.spelling is None:
            return pd.array(pc.if_else(cells.is_blank(raw), None, cells.as_text(raw)), dtype="str")
        try:
            labels = how.spelling.read(raw, self.tally.spellings[how.place])
        except BadLabel as problem:
            where = self.source.where(int(index[problem.position]))
            raise DataError(f"On {where}, in column {how.name!r}, {problem}") from None
        if labels is None:  # this pass will be repeated
            self.tally.worded.add(how.place)
            return np.zeros(len(raw), dtype=int)
        return labels

    def _not_a_number(self, name: Any, notation: Notation, text: str, row: int) -> DataError:
        if (problem := notation.ambiguity(text)) is None:
            ways = [f"--missing {cells.shown(text)} if it marks a missing value"]
            if row < 3:
                ways.append("--skip N if the header is further down")
            if row >= self.source.rows - 10:
                ways.append("--footer N if the last N rows are not data")
            ways.append(f"--labels {cells.shown(name)} if the column holds categories")
            problem = f"which is not a number. Correct it, or give {', or '.join(ways)}."
        where = self.source.where(row)
        return DataError(f"On {where}, column {name!r} has {cells.shown(text)}, {problem}")


def _filled(sifted: _Sifted) -> Array:
    return np.delete(np.arange(len(sifted[0][0].raw)), sifted[1].get("empty row", NONE))


def _whole(values: Array) -> Array:
    if values.dtype.kind == "f" and ((values == np.floor(values)) & (abs(values) < 2**53)).all():
        return values.astype(np.int64)
    return values


def _merge_both[S](
    merge: Callable[[S, S], S], first: tuple[S, Tally], second: tuple[S, Tally]
) -> tuple[S, Tally]:
    return merge(first[0], second[0]), first[1].merge(second[1])
