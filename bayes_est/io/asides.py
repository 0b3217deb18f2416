"""Rows that belong to a file's layout: repeated headers, remarks and empty rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayes_est.arrays import Array
from bayes_est.io import cells
from bayes_est.io.cells import Column
from bayes_est.io.source import Batch

NONE = np.empty(0, dtype=np.intp)
_COMMENT = r"^\s*(#(\s|#|$)|[-=_*`~]{3})"


class Cells(NamedTuple):
    """One column of one batch."""

    raw: Column
    values: Array | None = None
    """For a column of numbers."""
    unreadable: Array = NONE

    def text(self, position: int) -> str:
        return cells.tidy(str(self.raw[int(position)].as_py() or ""))

    def find(self, words: str, cell: str = "", but: Collection[str] = ()) -> Array:
        """Positions that match `cell`. One search of all the bytes for `words` rules most out."""
        texts = self.raw if self.values is None else self.raw.take(self.unreadable)
        data = cells.is_text(texts) and texts.buffers()[2]
        if not data or np.frombuffer(data, np.uint8).max() < ord("A"):
            return NONE
        if not cells.matches(pa.array([data.to_pybytes()]).view("string"), f"(?i){words}").any():
            return NONE
        hits = (
            (distinct := pc.unique(texts))
            .filter(matching(distinct, cell or f"(?i){words}"))
            .to_pylist()
        )
        if not (hits := frozenset(text for text in hits if cells.tidy(text) not in but)):
            return NONE
        rows = np.flatnonzero(cells.among(texts, hits))
        return rows if self.values is None else self.unreadable[rows]


def matching(column: Column, pattern: str) -> Array:
    return cells.matches(cells.as_text(column), pattern)


def _as_header(name: str) -> str:
    return r"\s*".join(map(cells.literal, name.split()))


def usual_words(first: Column) -> int:
    """How many words the first column has at most, above the foot of the table."""
    top = cells.as_text(first[: max(len(first) - 10, (len(first) + 1) // 2)])
    return int(pc.max(pc.count_substring_regex(top, r"\S+")).as_py() or 1)


def sift(
    read: dict[int, Cells], batch: Batch, headers: Sequence[str], words: int
) -> tuple[dict[str, Array], Array]:
    """Positions by the kind of aside, and those of phrases that are remarks if the table has ended.

    The columns that were not read are fetched only for rows that the others leave in doubt.
    """

    def narrowed(rows: Array, places: Sequence[int], test: Callable[[int, Column], Array]) -> Array:
        for place in filter(read.__contains__, places):
            rows = rows[test(place, read[place].raw.take(rows))] if len(rows) else rows
        if len(rows) and (others := [place for place in places if place not in read]):
            for place, column in zip(others, batch.columns(others), strict=True):
                if not len(rows := rows[test(place, column.take(rows))]):
                    break
        return rows

    def is_header(place: int, column: Column) -> Array:
        return matching(column, rf"(?i)^[\s\x{{feff}}]*{_as_header(headers[place])}\s*$")

    numbers = [place for place in read if read[place].values is not None]
    named = [place for place in range(len(headers)) if headers[place]]
    found = {}
    if tell := [p for p in (*numbers, *read) if headers[p] and (len(named) > 1 or numbers)]:
        found["repeated header"] = narrowed(
            read[tell[0]].find(_as_header(headers[tell[0]])), named, is_header
        )
    first = read.get(0)
    if numbers:
        raw, values, _ = read[numbers[0]]
        may_have_gaps = cells.is_text(raw) or raw.null_count
        rows = np.flatnonzero(np.isnan(np.asarray(values))) if may_have_gaps else NONE
    else:
        rows = np.flatnonzero(cells.is_blank(read[max(read)].raw) | (len(read) == 1 and 0 in read))
    if first is not None and len(headers) == 1:
        # An empty cell is a missing value here, but a line of spaces has no cell.
        found["empty row"] = rows[matching(first.raw.take(rows), r"^[\s\x{a0}]+$")]
        found["remark"] = rows[matching(first.raw.take(rows), "^```")]
        return found, NONE
    phrase = rf"{_COMMENT}|^\s*[#*]|\S:\s+\S|(\S+\s+){{{min(words, 100)}}}\S"

    def is_idle(place: int, column: Column) -> Array:
        is_worded = place == 0 and first is not None
        return cells.is_blank(column) | (is_worded and matching(column, phrase))

    rows = narrowed(rows, range(len(headers))[::-1], is_idle)
    if first is None:
        return found | {"empty row": rows}, NONE
    blank, comment = cells.is_blank(lone := first.raw.take(rows)), matching(lone, _COMMENT)
    return found | {"empty row": rows[blank], "remark": rows[comment]}, rows[~blank & ~comment]
