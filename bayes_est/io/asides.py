"""Rows that are no observations: totals, repeated headers, remarks and empty rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from bayes_est.arrays import Array
from bayes_est.io import cells
from bayes_est.io.cells import Column

_TOTAL = (
    r"(grand |sub-? ?)?totals?|totale|totaal|totalt|sum|summe|summa|somme|suma|gesamt(summe)?"
    r"|insgesamt|razem|итого|всего|合计|合計|总计|総計|小计|小計|합계"
)
_EXACT = rf"(?i)^[\s*]*({_TOTAL})[\s:*]*$"
_LOOSE = rf"(?i)^(.{{0,40}}[\s(])?({_TOTAL})([\s:(),*].{{0,40}})?$"
_SUMMARY = (
    r"(?i)^\s*(all|overall|mean|average|avg\.?|median|mittelwert|durchschnitt|moyenne|sd|std|stdev"
    r"|count|min|max)[\s:]*$"
)
_FOOT = 10  # rows at the end that may be remarks or summaries
_ROUNDED, _UNROUNDED = 5e-3, 1e-9


class UnsureTotal(Exception):
    def __init__(self, position: int, text: str) -> None:
        super().__init__(
            f"{cells.shown(text)} could mark a row of totals or means, and its numbers do not "
            "settle it. Leave such rows out with --totals drop, or count them with --totals keep."
        )
        self.position = position


@dataclass(eq=False)
class Cells:
    """One column of one batch."""

    header: str
    raw: Column
    values: Array | None = None
    """For a column of numbers."""
    unreadable: Array = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    is_prose: bool = False
    sum_before: float = 0.0
    """Of the values in earlier batches."""

    @cached_property
    def encoded(self) -> Column:
        return pc.dictionary_encode(cells.as_text(self.raw))

    @cached_property
    def blank(self) -> Array:
        return cells.is_blank(self.raw)

    def text(self, position: int) -> str:
        return cells.tidy(str(self.raw[int(position)].as_py() or ""))

    def find(self, pattern: str) -> Array:
        """Positions of the words that match. Numbers and prose never do."""
        if self.values is not None or self.is_prose or not cells.is_text(self.raw):
            words = cells.as_text(self.raw.take(self.unreadable))
            return self.unreadable[cells.matches(words, pattern)]
        hits = pc.match_substring_regex(self.encoded.dictionary, pattern)
        if not hits.true_count:
            return np.empty(0, dtype=np.intp)
        return np.flatnonzero(cells.flags(hits.take(self.encoded.indices)))

    def find_any(self, pattern: str) -> Array:
        """Also among the cells that were read as numbers or as missing."""
        return np.flatnonzero(cells.is_text(self.raw) and cells.matches(self.raw, pattern))

    def is_unique(self, position: int) -> bool:
        return bool(pc.equal(self.raw, self.raw[int(position)]).true_count == 1)


def sift(
    columns: Sequence[Cells], is_whole: bool, is_last: bool, totals: str | None
) -> dict[str, Array]:
    """Positions by the kind of aside. `is_whole` says that these are all the table's columns."""
    found = {"repeated header": _repeated_headers(columns)}
    size = len(columns[0].raw)
    is_data = np.ones(size, dtype=bool)
    if is_whole and len(columns) > 1:
        rest_blank = np.logical_and.reduce([column.blank for column in columns[1:]])
        found["empty row"] = np.flatnonzero(rest_blank & columns[0].blank)
        found["remark"] = _remarks(columns[0], rest_blank, is_last)
    elif is_whole:  # an empty cell is a missing value here, but a line of spaces has no cell
        found["empty row"] = columns[0].find_any(r"^[\s\x{a0}]+$")
        found["remark"] = columns[0].find(r"^```")
    if is_whole and size > 1 and _starts_with_units(columns):
        found["row of units"] = np.array([0])
    for positions in found.values():
        is_data[positions] = False
    if totals != "keep":
        found["summary row"] = _totals(columns, is_data, is_last, totals == "drop")
    return {kind: positions for kind, positions in found.items() if len(positions)}


def _repeated_headers(columns: Sequence[Cells]) -> Array:
    named = [column for column in columns if column.header]
    if not named or (len(named) == 1 and named[0].values is None):
        return np.empty(0, dtype=np.intp)
    first = next((column for column in named if column.values is not None), named[0])
    literal = "".join(f"\\x{{{ord(character):x}}}" for character in first.header)
    return np.array(
        [
            position
            for position in first.find(rf"(?i)^[\s\x{{feff}}]*{literal}\s*$")
            if all(cells.fold(c.text(position)) == cells.fold(c.header) for c in named)
        ],
        dtype=np.intp,
    )


def _starts_with_units(columns: Sequence[Cells]) -> bool:
    """No number in the first row, but words that cannot all be slips of the hand."""
    numbers = [column for column in columns if column.values is not None]
    if not all(np.isnan(np.asarray(column.values)[0]) for column in numbers):
        return False
    words = [column.text(0) for column in numbers if 0 in column.unreadable[:1]]
    if not words or any(re.search(r"(?<![^\W\d_])(?<!\^)\d", word) for word in words):
        return False
    is_alone = len(columns) > 1 and sum(not column.blank[0] for column in columns) == 1
    return len(words) > 1 or is_alone or bool(re.fullmatch(r"[(\[].+[)\]]|[$€£¥%]", words[0]))


def _remarks(first: Cells, rest_blank: Array, is_last: bool) -> Array:
    """Comments and rules anywhere, and phrases such as "Source: …" alone below the table."""
    comments = first.find(r"^\s*(#(\s|#|$)|[-=_*`~]{3})")
    remarks, filled = comments[rest_blank[comments]], np.flatnonzero(~rest_blank)
    if not (is_last and len(filled)):
        return remarks
    phrases = first.find(r"\S[\s:]+\S|^\s*[#*]")
    if not 0 < len(phrases := phrases[phrases > filled[-1]]) <= _FOOT:
        return remarks
    # "Al Jones" among other names is a row with missing values.
    usual = max(len(first.text(position).split()) for position in filled[-100:])
    texts = {position: first.text(position) for position in phrases}
    odd = [
        p for p, text in texts.items() if len(text.split()) > usual or re.search(": |^[#*]", text)
    ]
    return np.union1d(remarks, np.array(list(filter(first.is_unique, odd)), dtype=np.intp))


def _totals(columns: Sequence[Cells], is_data: Array, is_last: bool, trusting: bool) -> Array:
    """A label alone is not enough, as Total is also a company and Average a rating."""

    def labelled(pattern: str) -> dict[int, Cells]:
        hits = ((int(p), column) for column in columns for p in column.find(pattern))
        return {position: column for position, column in hits if is_data[position]}

    loose = labelled(_LOOSE)
    exact = labelled(_EXACT) if loose else {}
    foot = set(np.flatnonzero(is_data)[-_FOOT:].tolist()) if is_last else set()
    summaries = {
        position: column
        for column in (columns if foot else ())
        for position in foot.intersection(column.find(_SUMMARY).tolist())
        if column.is_unique(position)
    }
    if not loose and not summaries:
        return np.empty(0, dtype=np.intp)
    numbers = [column for column in columns if column.values is not None]
    marked = np.array(sorted({*loose, *summaries}))
    sums = _Sums(numbers, is_data, marked)
    proven = set(marked[sums.agree(_UNROUNDED, least=2)].tolist())
    means, are_new = sums.are_means()
    likely = set(marked[sums.agree(_ROUNDED, least=1) | are_new].tolist())
    likely |= {p for p in exact if exact[p].values is not None or sums.has_no_numbers(p)}
    if not trusting and (doubtful := sorted(exact.keys() - likely)):
        raise UnsureTotal(doubtful[0], exact[doubtful[0]].text(doubtful[0]))
    for position in set(marked[means].tolist()) & summaries.keys() - likely:
        if not (trusting or exact):
            raise UnsureTotal(position, summaries[position].text(position))
    others = loose.keys() - exact.keys()
    dropped = set(exact) | (others if trusting or others <= proven else others & proven & foot)
    # One summary that checks out vouches for the block of them that ends the table.
    block = {p for p in marked.tolist() if foot and all(q in marked for q in foot if q > p)}
    if trusting or block & (dropped | (likely & set(summaries))):
        dropped |= block
    return np.array(sorted(dropped), dtype=np.intp)


class _Sums:
    """What the marked rows would hold if they summarised the other rows."""

    def __init__(self, numbers: Sequence[Cells], is_data: Array, marked: Array) -> None:
        self._numbers, self._marked = numbers, marked
        self._counted = is_data.copy()
        self._counted[marked] = False

    def _running(self, column: Cells) -> tuple[Array, Array, Array]:
        """The marked rows' values; the sum and the count above each, and at the end."""
        assert column.values is not None
        usable = self._counted & np.isfinite(column.values)
        places = np.append(self._marked, -1)
        with np.errstate(over="ignore", invalid="ignore"):
            sums = np.cumsum(np.where(usable, column.values, 0))
        return column.values[self._marked], sums[places], np.cumsum(usable)[places]

    def agree(self, tolerance: float, least: int) -> Array:
        """With the sum since the last marked row, of all above, or of the whole table."""
        agrees = np.zeros(len(self._marked), dtype=bool)
        for column in self._numbers:
            own, sums, counts = self._running(column)
            for total, count in (
                (np.diff(sums[:-1], prepend=0), np.diff(counts[:-1], prepend=0)),
                (sums[:-1] + column.sum_before, counts[:-1] + least * (column.sum_before != 0)),
                (sums[-1] + column.sum_before, counts[-1]),
            ):
                # Among noughts and ones, equal sums are no evidence.
                telling = (count >= least) & (abs(own) > 1 if least > 1 else True)
                agrees |= np.isclose(own, total, rtol=tolerance, atol=0) & telling
        return agrees

    def are_means(self) -> tuple[Array, Array]:
        """And which of those are values that no other row has, so that chance is unlikely."""
        agrees, are_new = np.zeros((2, len(self._marked)), dtype=bool)
        for column in self._numbers:
            own, sums, counts = self._running(column)
            mean = sums[-1] / max(1, counts[-1])
            is_new = ~np.isin(own, np.asarray(column.values)[self._counted])
            rounded = np.logical_or.reduce([own == np.round(mean, d) for d in range(1, 7)])
            is_mean = np.isclose(own, mean, rtol=_UNROUNDED, atol=0) | rounded
            agrees, are_new = agrees | is_mean, are_new | (is_mean & is_new)
        return agrees, are_new

    def has_no_numbers(self, position: int) -> bool:
        values = [column.values[position] for column in self._numbers if column.values is not None]
        return bool(values) and bool(np.isnan(values).all())
