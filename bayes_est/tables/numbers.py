"""Numbers as people write them: decimal commas, thousands marks, currencies, yes and no."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayes_est.base.arrays import Array
from bayes_est.base.containers import NO, YES
from bayes_est.tables import cells
from bayes_est.tables.cells import Column
from bayes_est.tables.options import ReadOptions

_OTHER = {".": ",", ",": "."}
_GAP = "[ '’\u00a0\u2009\u202f]"
_UNIT = "[$€£¥₹%]"
_WIDE = "^[０-９．，＋－.,+-]+$"
_WHOLE = rf"^[+-]?(\d+|[1-9]\d{{0,2}}({_GAP}\d{{3}})+)$"


def _pattern(decimal: str, grouped: bool) -> str:
    wholes = [r"\d+", rf"[1-9]\d{{0,2}}({_GAP}\d{{3}})+"]
    if grouped:
        mark = f"[{_OTHER[decimal]}]"
        wholes.append(rf"[1-9]\d{{0,2}}({mark}\d{{3}})+")
        if decimal == ".":
            wholes.append(r"[1-9]\d?(,\d\d)+,\d{3}")  # lakhs and crores
    digits = rf"(({'|'.join(wholes)})([{decimal}]\d*)?|[{decimal}]\d+)"
    return rf"^[+-]?({digits}(e[+-]?\d+)?|inf|infinity)$"


_ANY = re.compile(f"{_pattern('.', True)}|{_pattern(',', True)}")
_REWRITES = (
    (r"^=\x22(.*)\x22$", r"\1"),  # the two ways to keep a spreadsheet from reformatting a cell
    (r"^'([^']+)$", r"\1"),
    (r"^\((.*\d.*)\)$", r"-\1"),  # an accountant's negative
    (r"^[−–](.+)$", r"-\1"),
    (r"^([^-]*\d)-$", r"-\1"),
)


def _plain(column: Column) -> Column:
    """Trimmed, in lower case, with an ordinary minus sign."""
    text = pc.utf8_lower(cells.trimmed(column))
    if cells.matches(text, r"^[='(−–]|\d-$|[０-９]").any():
        # Only for full-width digits: the same normal form would make 102 of 10².
        is_wide = pc.match_substring_regex(text, _WIDE)
        text = pc.if_else(is_wide, pc.utf8_normalize(text, "NFKC"), text)
        for pattern, replacement in _REWRITES:
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _without(unit: str, text: Column) -> Column:
    gap = f"{_GAP}?"
    return pc.replace_substring_regex(text, rf"^([+-]?){unit}{gap}|{gap}{unit}$", r"\1")


def looks_numeric(cell: str) -> bool:
    """In any notation."""
    text = cells.tidy(cell).lower()
    if re.match(_WIDE, text):
        text = unicodedata.normalize("NFKC", text)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return _ANY.match(re.sub(f" ?{_UNIT} ?", "", text)) is not None


class Clues:
    """What the first cells of a column of text show about its numbers."""

    def __init__(self, sample: Column, options: ReadOptions) -> None:
        text = _plain(sample)
        text = text.filter(~cells.among(text, missing_words(options)))
        filled, self.unit = len(text), ""
        if (marked := cells.matches(text, _UNIT)).any():
            units = (re.findall(_UNIT, cell)[0] for cell in text.filter(marked).to_pylist())
            [(self.unit, count)] = Counter(units).most_common(1)
            if self.unit == "%" and count <= filled / 2:
                self.unit = ""
            text = _without(f"[{self.unit}]", text) if self.unit else text
        point, comma = (cells.matches(text, _pattern(mark, True)) for mark in ".,")
        proofs = {".": point & ~comma, ",": comma & ~point}
        has = {mark: cells.matches(text, f"[{mark}]") for mark in ".,"}
        points, commas = proofs["."].sum(), proofs[","].sum()
        self.decimal = None if points + commas == 0 else "." if points > commas else ","
        self.groups_with = {mark for mark in ".," if (proofs[mark] & has[_OTHER[mark]]).any()}
        """The decimal marks beside which the other mark is shown to separate thousands."""
        self.is_numbers = bool(2 * (point | comma).sum() >= filled)
        self.has_commas = self.is_numbers and bool((comma & has[","]).any())
        outcomes, bits = cells.among(text, YES | NO).sum(), cells.among(text, ("0", "1")).sum()
        self.is_yes_or_no = bool(2 * outcomes > filled - bits)
        self.is_plain = filled > 0 and not self.unit and not cells.matches(text, r"^0\d+$").any()
        """No unit, and no leading zeros, which belong to codes that may also have letters."""


def missing_words(options: ReadOptions) -> frozenset[str]:
    return cells.MISSING_NUMBERS | {cells.tidy(word).lower() for word in options.missing}


@dataclass(frozen=True)
class Notation:
    """How one column writes its numbers. A cell that could mean two numbers is not read."""

    decimal: str | None = "."
    """None where nothing settles it, which leaves only whole numbers readable."""
    grouped: bool = False
    """Whether the other of point and comma is known to mark thousands."""
    unit: str = ""
    yes_or_no: bool = False
    missing: frozenset[str] = cells.MISSING_NUMBERS

    @classmethod
    def of(
        cls,
        own: Clues,
        in_use: Iterable[Clues],
        every: Iterable[Clues],
        semicolons: bool,
        options: ReadOptions,
    ) -> Notation:
        """Where the column's own cells leave the decimal mark open, the columns `in_use` may
        settle it if they agree. Any column can raise the doubt."""
        decimal, witnesses = options.decimal or own.decimal, [own]
        if decimal is None:
            witnesses += in_use
            marks = {witness.decimal for witness in witnesses} - {None}
            commas = any(each.has_commas for each in chain(witnesses, every))
            if marks == {"."} or not (marks or semicolons or commas):
                decimal = "."
            elif marks == {","} and semicolons:  # between commas, "1,2" may as well be a list
                decimal = ","
        grouped = bool(options.decimal) or any(decimal in each.groups_with for each in witnesses)
        return cls(decimal, grouped, own.unit, own.is_yes_or_no, missing_words(options))

    def read(self, column: Column) -> tuple[Array, Array]:
        """Floats with NaN for what is missing, and the positions of the unreadable cells."""
        values, unreadable = self._quickly(column), np.empty(0, dtype=np.intp)
        if values is None:
            values, unreadable = self._carefully(column)
        # Numbers that stand for a missing value, so that -999 also covers -999.0.
        words = (word.replace(",", ".") for word in self.missing)
        if codes := [float(word) for word in words if re.fullmatch(r"[+-]?\d+(\.\d*)?", word)]:
            values = np.where(np.isin(values, codes), np.nan, values)
        return values, unreadable

    def _quickly(self, column: Column) -> Array | None:
        if not cells.is_text(column):
            return _floats(column) if is_numeric_type(column.type) else None
        if self.decimal != "." or self.unit:
            return None
        with suppress(pa.ArrowInvalid):
            # A cast fails slowly, so the usual gaps are taken out first wherever they can occur.
            if pc.min(pc.binary_length(column)).as_py() in (0, 1, 2, 3):
                gaps = cells.among(column, self.missing | {"NA", "N/A"})
                column = pc.if_else(gaps, None, column) if gaps.any() else column
            _floats(column[:100])
            return _floats(column)
        return None

    def _carefully(self, column: Column) -> tuple[Array, Array]:
        text = _plain(column)
        missing = cells.among(text, self.missing)
        marked = cells.matches(text, "%") if self.unit == "%" else True
        if self.unit:
            text = _without(f"[{self.unit}]", text)
        pattern = _pattern(self.decimal, self.grouped) if self.decimal else _WHOLE
        readable = cells.matches(text, pattern) & marked & ~missing
        digits = pc.if_else(readable, text, None)
        marks = f"{_GAP}|[{_OTHER[self.decimal or '.']}]"
        if cells.matches(digits, marks).any():
            digits = pc.replace_substring_regex(digits, marks, "")
        values = _floats(pc.replace_substring(digits, ",", ".") if self.decimal == "," else digits)
        if self.unit == "%":
            values = values / 100
        if self.yes_or_no:
            yes, no = cells.among(text, YES), cells.among(text, NO)
            values, readable = np.where(yes | no, yes, values), readable | yes | no
        return values, np.flatnonzero(~readable & ~missing)

    def ambiguity(self, cell: str) -> str | None:
        """Why an unreadable cell that looks like a number was not read as one."""
        if not looks_numeric(cell):
            return None
        if re.search(_UNIT, cell.replace(self.unit, "")) or (self.unit == "%" and "%" not in cell):
            return "whose unit differs from the rest of the column. Use one unit throughout."
        if not re.search("[.,]", cell):
            return None
        options = "--decimal point or --decimal comma"
        if self.decimal is None or re.fullmatch(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*", cell):
            return f"whose mark could separate decimals or thousands. Say which with {options}."
        mark = "point" if self.decimal == "." else "comma"
        return f"but the column is read with a decimal {mark}. Correct it, or give {options}."


def is_numeric_type(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return pa.types.is_null(kind) or any(test(kind) for test in tests)


def _floats(column: Column) -> Array:
    return pc.cast(column, pa.float64(), safe=False).to_numpy(zero_copy_only=False)
