"""Columns of whole numbers that only tell a file's rows apart."""

import re
from collections.abc import Sequence
from typing import Any

from bayes_est.io.tables import Table

_NAMED_AS_KEY = re.compile(
    r"(?i:(^|[\W_])(id|key|row ?(id|names?|num\w*)))$|[a-z]I[dD]$|^(?i:index|Unnamed: 0)$"
)


def key_columns(table: Table, names: Sequence[str], counters: bool) -> list[str]:
    """Those that never repeat and are named like a key. With `counters`, also any that counts
    the rows, as a year may."""
    numeric = [name for name in names if table.kind(name) == "number"]
    suspects = [name for name in numeric if _NAMED_AS_KEY.search(name)]
    tested = numeric if counters else suspects
    if not tested or (first := next(table.select(tested).batches(), None)) is None:
        return []
    return [
        name
        for name in tested
        if _never_repeats(values := first[name].dropna())
        and (name in suspects or _counts_rows(values, table.rows))
    ]


def _never_repeats(values: Any) -> bool:
    return len(values) >= 10 and values.is_unique and not (values % 1).any()


def _counts_rows(values: Any, rows: int) -> bool:
    span = values.max() - values.min() + 1
    return bool(span == len(values) or (len(values) >= 30 and span <= 1.1 * rows))
