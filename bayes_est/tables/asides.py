"""Rows that belong to a file's layout: repeated headers, remarks and empty rows."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayes_est.base.arrays import Array
from bayes_est.tables import cells
from bayes_est.tables.cells import Column, matches
from bayes_est.tables.labels import Spelling
from bayes_est.tables.numbers import Notation
from bayes_est.tables.source import Batch

NONE: Array = np.empty(0, dtype=np.intp)
_COMMENT = r"^\s*(#(\s|#|$)|[-=_*`~]{3})"


class Field(NamedTuple):
    """How one column is read: as numbers, as labels, or with neither as raw text."""

    place: int
    name: str | None
    """In the frames. None for a column that is read only for the labels of summary rows."""
    notation: Notation | None = None
    spelling: Spelling | None = None


class Cells:
    """One field of one batch."""

    def __init__(self, how: Field, raw: Column) -> None:
        self.how, self.raw = how, raw
        self.is_prose = how.name is not None and not (how.notation or how.spelling)
        self.values, self.unreadable = how.notation.read(raw) if how.notation else (NONE, NONE)

    def text(self, position: int) -> str:
        return cells.tidy(str(self.raw[int(position)].as_py() or ""))

    def has_value(self, position: int) -> bool:
        return bool(~np.isnan(self.values[position]) if self.how.notation else self.text(position))

    def find(self, words: str, cell: str, but: Collection[str] = ()) -> Array:
        """Positions that match `cell`. One search of all the bytes for `words` rules most out."""
        texts = self.raw.take(self.unreadable) if self.how.notation else self.raw
        data: Any = cells.is_text(texts) and texts.buffers()[2]
        has_letters = data and np.frombuffer(data, np.uint8).max() >= ord("A")
        if not has_letters or not matches(pa.array([data.to_pybytes()]).view("string"), words)[0]:
            return NONE
        distinct = pc.unique(texts)
        hits = distinct.filter(matches(distinct, cell)).to_pylist()
        rows = np.flatnonzero(cells.among(texts, {t for t in hits if cells.tidy(t) not in but}))
        return self.unreadable[rows] if self.how.notation else rows


def usual_words(first: Column) -> int:
    """How many words the first column has at most, above the foot of the table."""
    top = cells.as_text(first[: max(len(first) - 10, (len(first) + 1) // 2)])
    return min(100, int(pc.max(pc.count_substring_regex(top, r"\S+")).as_py() or 1))


def sift(
    columns: Sequence[Cells], batch: Batch, headers: Sequence[str], words: int
) -> dict[str, Array]:
    """Positions by the kind of aside. A "phrase" is a remark only if the table has ended."""
    read = {column.how.place: column for column in reversed(columns)}

    def narrowed(rows: Array, places: Sequence[int], test: Callable[[int, Column], Array]) -> Array:
        """Columns that were not read are fetched only for rows that the others leave in doubt."""
        for place in filter(read.__contains__, places):
            rows = rows[test(place, read[place].raw.take(rows))] if len(rows) else rows
        if len(rows) and (others := [place for place in places if place not in read]):
            for place, column in zip(others, batch.columns(others), strict=True):
                if not len(rows := rows[test(place, column.take(rows))]):
                    break
        return rows

    def name(place: int) -> str:
        return r"(?i)[\s\x{feff}]*" + r"\s*".join(map(cells.literal, headers[place].split()))

    def is_idle(place: int, column: Column) -> Array:
        may_remark = place == 0 and first is not None and not first.is_prose
        phrase = rf"{_COMMENT}|^\s*[#*]|\S:\s+\S|(\S+\s+){{{words}}}\S"
        return cells.is_blank(column) | (may_remark and matches(column, phrase))

    numbers = [place for place in read if read[place].how.notation]
    named, found = [place for place in range(len(headers)) if headers[place]], {}
    for place in [p for p in (*numbers, *read) if headers[p] and (len(named) > 1 or numbers)][:1]:
        rows = read[place].find(name(place), rf"^{name(place)}\s*$")
        found["repeated header"] = narrowed(
            rows, named, lambda p, c: matches(c, rf"^{name(p)}\s*$")
        )
    probe, first = read[numbers[0] if numbers else max(read)], read.get(0)
    if not numbers:
        rows = np.flatnonzero(cells.is_blank(probe.raw) | (probe is first))
    elif cells.is_text(probe.raw) or probe.raw.null_count:
        rows = np.flatnonzero(np.isnan(probe.values))
    else:
        return found
    if len(headers) == 1:  # an empty cell is a missing value here, but a line of spaces has no cell
        spaces, fence = (matches(probe.raw.take(rows), p) for p in (r"^[\s\x{a0}]+$", "^```"))
        return found | {"empty row": rows[spaces], "remark": rows[fence]}
    rows = narrowed(rows, range(len(headers))[::-1], is_idle)
    lone = first.raw.take(rows) if first else pa.nulls(len(rows))
    blank, comment = cells.is_blank(lone), matches(lone, _COMMENT)
    phrases = rows[~blank & ~comment]
    return found | {"empty row": rows[blank], "remark": rows[comment], "phrase": phrases}
