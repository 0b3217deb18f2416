"""Columns of whole numbers that only tell a file's rows apart."""

import re
from collections.abc import Sequence

from bayes_est.tables.tables import FileTable

_NAMED_AS_KEY = re.compile(
    r"(?i:(^|[\W_])(id|key|row ?(id|names?|num\w*)))$|[a-z]I[dD]$|^(?i:index|Unnamed: 0)$"
)


def key_columns(table: FileTable, names: Sequence[str], counters: bool) -> list[str]:
    """Those that never repeat and are named like a key. With `counters`, also any that counts
    the rows, as a year may."""
    numeric = [name for name in names if table.kind(name) == "number"]
    suspects = [name for name in numeric if _NAMED_AS_KEY.search(name)]
    return [
        name
        for name in (numeric if counters else suspects)
        if (values := _distinct_wholes(table.first_cells(name)))
        and (name in suspects or _counts_rows(values, table.rows))
    ]


def _distinct_wholes(texts: list[str]) -> list[int]:
    """Empty unless the numbers among the cells are whole, ten or more, and never repeat."""
    numbers = [text for text in texts if not re.search(r"[^\W\d_]{2}", text)]
    if len(numbers) < 10 or not all(re.fullmatch(r"-?\d+(\.0)?", text) for text in numbers):
        return []
    values = [int(text.removesuffix(".0")) for text in numbers]
    return values if len(set(values)) == len(values) else []


def _counts_rows(values: list[int], rows: int) -> bool:
    span = max(values) - min(values) + 1
    return span == len(values) or (len(values) >= 30 and span <= 1.1 * rows)
