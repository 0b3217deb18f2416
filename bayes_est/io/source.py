"""What every format gives: names, a first look at the cells, and batches of raw columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Self

import pyarrow as pa

from bayes_est.errors import LimitExceeded
from bayes_est.io.cells import Column

MAX_COLUMNS = 20_000
SAMPLE_ROWS = 20_000
PIECE_BYTES = 64 << 20
_BATCH_CELLS = 1 << 21


class Source(ABC):
    name: str
    """For messages and reports, so without the folders above it."""
    headers: list[str]
    """Blank for a column without a name."""
    sample: list[Column]
    """The first rows of each column."""
    rows: int
    """How many there are at most."""
    small: bool
    """Whether all of it can be held at once, so that every cell can be looked at."""
    notes: list[str]
    semicolons = False
    """Semicolons between cells suggest decimal commas."""
    rows_are_lines = False
    """Whether `rows` exceeds what the batches give by just the number of empty lines."""
    ragged = False
    """Whether a null is a cell that its row stopped short of."""

    @abstractmethod
    def batches(self, places: Sequence[int]) -> Iterator[list[Column]]:
        """The columns at these places, some rows at a time."""

    @abstractmethod
    def where(self, row: int) -> str:
        """A row of the batches as the user finds it, such as "line 12 of sales.csv"."""

    def pieces(self) -> list[Self]:
        """Parts that other processes can read, in order. Empty if only this one can."""
        return []


def batch_rows(columns: int) -> int:
    return max(2048, _BATCH_CELLS // max(2, columns))


def require_columns(count: int, name: str) -> None:
    if count > MAX_COLUMNS:
        raise LimitExceeded(
            f"{name} has {count:,} columns, and a table may have {MAX_COLUMNS:,}. "
            "If each column is an observation, transpose it."
        )


def as_columns(rows: Sequence[Sequence[str]], width: int) -> list[Column]:
    return [
        pa.array([row[place] if place < len(row) else "" for row in rows], pa.string())
        for place in range(width)
    ]
