"""Chosen columns of a table, as batches of clean data frames."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from bayes_est.base.arrays import Array
from bayes_est.base.lazy import pd
from bayes_est.base.text import counted
from bayes_est.base.threads import read_ahead
from bayes_est.errors import DataError, LimitExceeded
from bayes_est.tables import cells, summaries
from bayes_est.tables.asides import Cells, Field, sift
from bayes_est.tables.labels import merged_spellings
from bayes_est.tables.numbers import Notation
from bayes_est.tables.options import ReadOptions
from bayes_est.tables.source import Batch, Source, as_columns
from bayes_est.tables.summaries import Ledger

MAX_WHOLE_CELLS = 200_000_000

type Progress = Callable[[int], None]
"""Told how many more rows have been read."""


class _Sifted(NamedTuple):
    columns: list[Cells]
    asides: dict[str, Array]
    short: Sequence[int]

    @property
    def filled(self) -> Array:
        return np.setdiff1d(np.arange(len(self.columns[0].raw)), self.asides.get("empty row", []))


@dataclass
class ScanTally:
    """What a pass over some of the rows met."""

    ledger: Ledger
    spellings: dict[int, dict[str, str]] = field(default_factory=dict)
    short_rows: int = 0
    asides: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    worded: set[int] = field(default_factory=set)
    """Columns of labels that cannot all be numbers."""

    def merge(self, later: ScanTally) -> ScanTally:
        return ScanTally(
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
    _worded: frozenset[int] = frozenset()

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
            from bayes_est.model.cluster import reduce_tasks

            scans = [replace(self, source=piece, tally=None) for piece in pieces]
            for scan in scans[:-1]:
                scan.options = replace(self.options, footer=0)
            summary, self.tally = reduce_tasks(
                client,
                [partial(scan._reduce, summarise, merge) for scan in scans],
                lambda first, second: (merge(first[0], second[0]), first[1].merge(second[1])),
                lambda index: progress(pieces[index].rows) if progress else None,
            )
        else:
            summary, self.tally = self._reduce(summarise, merge, progress)
        ledger, worded = self.tally.ledger, self.tally.worded
        if (ordinary := ledger.settle(self.options.totals == "drop", self.source.where)) or worded:
            self.ordinary, self._worded = self.ordinary | ordinary, self._worded | worded
            return self.reduce(summarise, merge, None, client)
        if self.options.totals != "keep":
            ledger.check_tail([str(f.name) for f in self.fields if f.notation], self.source.where)
        return summary

    def _reduce[S](
        self,
        summarise: Callable[[Any], S],
        merge: Callable[[S, S], S],
        progress: Progress | None = None,
    ) -> tuple[S, ScanTally]:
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

    def _frames(self, progress: Progress | None) -> Iterator[Any]:
        numbers = [np.empty(0) for each in self.fields if each.notation]
        spellings = {each.place: dict[str, str]() for each in self.fields}
        self.tally = ScanTally(Ledger.of(numbers, np.empty(0, bool), {}, None), spellings)
        for sifted in self._without_footer():
            start, kept = self.tally.ledger.rows, self._kept(*sifted)
            index, rows = pd.RangeIndex(start, start + len(kept)), None if kept.all() else kept
            with self.locating(bare := pd.DataFrame(index=index if rows is None else index[rows])):
                used = (each for each in sifted.columns if each.how.name is not None)
                data = {each.how.name: self._values(each, rows, start) for each in used}
            yield pd.DataFrame(data, index=bare.index, copy=False)
            if progress:
                progress(len(kept))
        if self.source.rows_are_lines and (empty := self.source.rows - self.tally.ledger.rows):
            self.tally.asides["empty row"] += empty

    def _without_footer(self) -> Iterator[_Sifted]:
        """At least one batch. Those that the footer may reach into are held back."""
        places, footer = sorted({each.place for each in self.fields}), self.options.footer
        batches, headers = read_ahead(self.source.batches(places)), self.source.headers
        held: list[_Sifted] = []
        for batch in chain([next(batches, Batch.of(as_columns([], len(headers))))], batches):
            raw = dict(zip(places, batch.columns(places), strict=True))
            columns = [Cells(each, raw[each.place]) for each in self.fields]
            held.append(_Sifted(columns, sift(columns, batch, headers, self.words), batch.short))
            while held[1:] and not (footer and sum(len(b.filled) for b in held[1:]) < footer):
                yield held.pop(0)
        for sifted in reversed(held) if footer else ():
            rows = sifted.asides["footer row"] = sifted.filled[::-1][:footer][::-1]
            footer -= len(rows)
        yield from held

    def _kept(self, columns: list[Cells], found: dict[str, Array], short: Sequence[int]) -> Array:
        """Which rows of a batch are data. The tally learns of the others."""
        tally, kept = self.tally, np.ones(len(columns[0].raw), dtype=bool)
        in_place = sorted(columns, key=lambda column: column.how.place)
        phrases = [r for r in found.pop("phrase", ()) if in_place[0].text(r) not in self.ordinary]

        def leave(kind: str, rows: Array, shown: list[Cells] = in_place) -> Array:
            for row in (rows := rows[kept[rows]])[:1]:
                texts = (column.text(row) for column in shown)
                tally.examples.setdefault(kind, next(filter(None, texts), ""))
                tally.asides[kind] += len(rows)
            kept[rows] = False
            return rows

        for kind, rows in reversed(found.items()):
            leave(kind, rows)
        remarks = leave("remark", np.array(phrases, dtype=np.intp))
        marked = {row: (in_place[0].text(row), "remark") for row in remarks}
        used = [each for each in columns if each.how.notation or each.how.spelling]
        for column in (c for c in in_place if self.options.totals != "keep" and not c.is_prose):
            others = [each for each in used if each is not column or each.how.notation]
            rows = column.find(summaries.WORDS, summaries.LABEL, self.ordinary)
            for row in leave("summary row", rows, [column]):
                is_bare = others and not any(each.has_value(row) for each in others)
                marked[row] = column.text(row), "bare" if is_bare else ""
        numbers = [each.values for each in columns if each.how.notation]
        margin = next((each.raw for each in in_place if not each.how.notation), None)
        tally.ledger = tally.ledger.merge(Ledger.of(numbers, kept, marked, margin))
        tally.short_rows += int(kept[list(short)].sum())
        return kept

    def _values(self, column: Cells, kept: Array | None, start: int) -> Any:
        place, name, notation, spelling = column.how
        if notation is not None:
            unreadable = column.unreadable
            for row in (unreadable if kept is None else unreadable[kept[unreadable]])[:1]:
                raise self._not_a_number(name, notation, column.text(row), start + row)
            return column.values if kept is None else column.values[kept]
        raw = column.raw if kept is None else column.raw.filter(kept)
        if spelling is None:
            return pd.array(pc.if_else(cells.is_blank(raw), None, cells.as_text(raw)), dtype="str")
        spelling = replace(spelling, as_numbers=False) if place in self._worded else spelling
        if (labels := spelling.read(raw, str(name), self.tally.spellings[place])) is None:
            self.tally.worded.add(place)
            return np.zeros(len(raw), dtype=int)  # this pass will be repeated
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


def _whole(values: Array) -> Array:
    if values.dtype.kind == "f" and ((values == np.floor(values)) & (abs(values) < 2**53)).all():
        return values.astype(np.int64)
    return values
