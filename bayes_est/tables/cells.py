"""What cells of text mean, whatever column they are in. Columns are Arrow arrays."""

import re
import unicodedata
from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bayes_est.base.arrays import Array

type Column = Any
"""An Arrow array."""

MISSING_LABELS = frozenset(
    {"NA", "N/A", "n/a", "N/a", "n.a.", "N.A.", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"}
    | {"?"}
)
# "None", "Na" and "-" can be real labels, but they are never numbers.
MISSING_NUMBERS = frozenset(
    {word.lower() for word in MISSING_LABELS}
    | {"", "none", "missing", "#nv", ".", "-", "--", "–", "—"}
)

_INVISIBLE = "\u00ad\u200b\u200e\u200f\u2060\ufeff\x1a"
_WITHOUT_INVISIBLE = str.maketrans("", "", _INVISIBLE)
_COLOUR = re.compile("\x1b\\[[0-9;]*m")
_SPACES = " \t\r\n\u00a0\u2007\u2009\u202f\u3000" + _INVISIBLE


def tidy(text: str) -> str:
    """One spelling of what looks the same on a screen."""
    if not text.isprintable():
        text = _COLOUR.sub("", text).translate(_WITHOUT_INVISIBLE)
    return " ".join(unicodedata.normalize("NFC", text).split())


def fold(text: str) -> str:
    """Equal for texts that differ only in letter case, spacing, Unicode form or a last stop."""
    folded = "".join(unicodedata.normalize("NFKC", tidy(text)).casefold().split())
    return folded.rstrip(".,;") or folded


def shown(text: object) -> str:
    """A cell as a message quotes it."""
    text = str(text)
    return repr(text if len(text) <= 60 else f"{text[:59]}…")


def written(number: Any) -> str:
    """A stored float as text. One too long to hold every digit shows it by its exponent."""
    return f"{number:.16E}" if abs(number) >= 1e15 else str(number).removesuffix(".0")


def literal(text: str) -> str:
    """As a pattern for `matches`."""
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)


def is_text(column: Column) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def as_text(column: Column) -> Column:
    return column if is_text(column) else pc.cast(column, pa.string())


def trimmed(column: Column) -> Column:
    return pc.utf8_trim(pc.fill_null(as_text(column), ""), _SPACES)


def flags(column: Column) -> Array:
    return pc.fill_null(column, False).to_numpy(zero_copy_only=False)


def matches(column: Column, pattern: str) -> Array:
    return flags(pc.match_substring_regex(as_text(column), pattern))


def among(column: Column, words: Collection[str]) -> Array:
    return flags(pc.is_in(column, pa.array(sorted(words), column.type)))


def is_blank(column: Column) -> Array:
    if is_text(column):
        return flags(pc.equal(trimmed(column), ""))
    return flags(pc.is_null(column, nan_is_null=True))
