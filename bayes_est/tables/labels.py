"""Labels: one spelling for each, and a question wherever two spellings may be one label."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayes_est.base.arrays import Array
from bayes_est.base.containers import NO, YES
from bayes_est.base.lazy import pd
from bayes_est.errors import DataError
from bayes_est.tables import cells
from bayes_est.tables.cells import Column
from bayes_est.tables.numbers import looks_numeric
from bayes_est.tables.options import ReadOptions

_CASES = (str.lower, str.title, str.upper)
_TRUTHS = frozenset({"yes", "no", "true", "false"})
_MOST_REMEMBERED = 200_000  # beyond this a column holds identifiers, and memory must stay flat


def _two_spellings(first: str, second: str) -> str:
    return (
        f"{cells.shown(second)} differs from {cells.shown(first)} only in letter case, spacing, "
        "Unicode form or a last stop. Give --spelling merge if they are one label, or --spelling "
        "keep if they are two."
    )


@dataclass(frozen=True)
class Spelling:
    """Turns the cells of one column into labels, in the same way in every part of a file."""

    options: ReadOptions
    known: dict[str, Any]
    """The labels that a model already has, by their text."""
    preferred: dict[str, str]
    """For each folded text, the model's spelling or else the commonest in the first rows."""
    decimal: str | None
    """For a column of numbers, in which 1.0 is the label 1 and a word is a mistake."""
    as_numbers: bool
    """Whether a cell becomes the number that is written just so: 3.1 does, 3.10 and 007 do not."""

    @classmethod
    def of(
        cls, sample: Column, known: list[Any], decimal: str | None, options: ReadOptions
    ) -> Spelling:
        by_text = {text: label for label in known for text in _texts(label)}
        if known and set(known) <= {0, 1}:
            by_text |= {case(w): k for k in known for w in (YES if k else NO) for case in _CASES}
        counts = Counter(cells.as_text(sample).drop_null().to_pylist())
        texts = [*by_text, *(cells.tidy(text) for text, _ in counts.most_common())]
        preferred = {cells.fold(text): text for text in reversed(texts)}
        as_numbers = decimal is not None and not any(isinstance(each, str) for each in known)
        return cls(options, by_text, preferred, decimal, as_numbers)

    def read(self, column: Column, name: str, seen: dict[str, str]) -> Any:
        """The labels, or None if some are not numbers after all. Adds the spellings to `seen`."""
        if self.as_numbers and not self.options.missing and (whole := _whole(column)) is not None:
            return whole
        encoded = pc.dictionary_encode(column)
        if pa.types.is_floating(column.type):
            texts = list(map(cells.written, encoded.dictionary.to_numpy()))
        else:
            texts = cells.as_text(encoded.dictionary).to_pylist()
        labels = []
        for code, text in enumerate(texts):
            try:
                labels.append(self._label(cells.tidy(text), seen))
            except DataError as problem:
                row = pc.index(encoded.indices, code).as_py()
                raise DataError.about_row(row, f"in column {name!r}, {problem}") from None
        if self.as_numbers and not self.known and any(isinstance(x, str) for x in labels):
            return None
        if not self.as_numbers and all(isinstance(label, str | None) for label in labels):
            return pd.array(pa.array(labels, pa.large_string()).take(encoded.indices), dtype="str")
        codes = pc.fill_null(encoded.indices, -1).to_numpy()
        return np.fromiter([*labels, None], dtype=object)[codes]

    def _label(self, text: str, seen: dict[str, str]) -> Any:
        options = self.options
        if self.decimal and text not in self.known and text not in options.missing:
            if text.lower() in cells.MISSING_NUMBERS and not options.na_is_label:
                return None
            text = self._digits(text)
        if text in self.known:
            return self.known[text]
        usual_gap = text in cells.MISSING_LABELS and not options.na_is_label
        if not text or usual_gap or text in options.missing:
            return None
        if self.as_numbers:
            return _number(text)
        if options.spelling == "keep":
            return text
        key = cells.fold(text)
        if options.spelling == "merge" or key in _TRUTHS:
            text = self.preferred.get(key, key)
            return self.known.get(text, text)
        if (first := self.preferred.get(key)) not in self.known:
            first = seen.setdefault(key, text) if len(seen) < _MOST_REMEMBERED else seen.get(key)
        if first not in (None, text):
            raise DataError(_two_spellings(str(first), text))
        return text

    def _digits(self, text: str) -> str:
        if re.fullmatch(r"(?i)-?\d([.,]\d+)?e\+?(1[1-9]|[2-9]\d)", text):
            raise DataError(
                f"the label {cells.shown(text)} has lost digits, so it may stand for several. "
                "Export the column as text."
            )
        if not looks_numeric(text) and text not in cells.MISSING_LABELS and text:
            raise DataError(
                f"{cells.shown(text)} is not a number, as the other labels are. Correct it, or "
                "give --missing for it, or --labels for the column if it is a label too."
            )
        text = re.sub(r"^(-?\d+)[.,]00?$", r"\1", text)
        return re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", text) if self.decimal == "," else text


def _whole(column: Column) -> Array | None:
    """A short cut for plain whole numbers without gaps."""
    if column.null_count or not (cells.is_text(column) or pa.types.is_integer(column.type)):
        return None
    with suppress(pa.ArrowInvalid):
        pc.cast(column[:100], pa.int64())  # a cast fails slowly
        if (whole := pc.cast(column, pa.int64())).cast(column.type).equals(column):
            return whole.to_numpy()
    return None


def _number(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            if str(kind(text)) == text:
                return kind(text)
    return text


def _texts(label: Any) -> list[str]:
    """How a file may write a label that was fitted as a Python value."""
    if isinstance(label, float | bool | np.bool_):
        return [cells.written(float(label))]
    text = cells.tidy(str(label))
    return [text] if isinstance(label, str) else [text, text.removesuffix(" 00:00:00")]


def merged_spellings(first: dict[str, str], second: dict[str, str]) -> dict[str, str]:
    for key in sorted(first.keys() & second.keys()):
        if first[key] != second[key]:
            raise DataError(f"The label {_two_spellings(first[key], second[key])}")
    return first | second if len(first) < _MOST_REMEMBERED else first
