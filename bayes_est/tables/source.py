"""What every format gives: names, a first look at the cells, and batches of raw columns."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any, NamedTuple, Self

import pyarrow as pa

from bayes_est.errors import LimitExceeded
from bayes_est.tables.cells import Column

MAX_COLUMNS = 20_000
SAMPLE_ROWS = 20_000
BATCH_BYTES = 8 << 20
PIECE_BYTES = 64 << 20
SMALL_CELLS = 2_000_000


class Batch(NamedTuple):
    """Some rows of a table."""

    columns: Callable[[Sequence[int]], Iterable[Column]]
    """Gives the columns at the places asked for."""
    short: Sequence[int] = ()
    """The rows that have fewer cells than the header."""

    @classmethod
    def of(cls, columns: Sequence[Column]) -> Self:
        return cls(lambda places: [columns[place] for place in places])


class Chunk(NamedTuple):
    """A part of a file that can be read by itself."""

    rows: int
    size: int
    address: Any


class Source(ABC):
    name: str
    """For messages and reports, so without the folders above it."""
    headers: list[str]
    """Blank for a column without a name."""
    sample: list[Column]
    """The first rows of each column."""
    rows: int
    """How many there are at most."""
    notes: list[str]
    semicolons = False
    """Semicolons between cells suggest decimal commas."""
    stored_numbers: Collection[int] = ()
    """The places of columns whose decimal marks nobody typed, so that they are beyond doubt."""
    rows_are_lines = False
    """Whether `rows` exceeds what the batches give by just the number of empty lines."""
    chunks: Sequence[Chunk] = ()
    is_shared = False
    """Whether other processes can read the chunks."""

    @property
    def small(self) -> bool:
        """Whether reading is too quick to show its progress."""
        return self.rows * len(self.headers) <= SMALL_CELLS

    @abstractmethod
    def batches(self, places: Sequence[int]) -> Iterator[Batch]:
        """Every row, in order. `places` are the columns that each batch will be asked for."""

    @abstractmethod
    def where(self, row: int) -> str:
        """A row of the batches as the user finds it, such as "line 12 of sales.csv"."""

    def require_values(self, places: Collection[int]) -> None:  # noqa: B027
        """Refuse columns that the file is known to hold wrongly."""

    def pieces(self) -> list[Self]:
        """For other processes, in order. Only the first is short, so the last holds any footer."""
        pieces, size = [], PIECE_BYTES
        for chunk in reversed(self.chunks if self.is_shared else ()):
            if size >= PIECE_BYTES:
                pieces.append(piece := copy.copy(self))
                piece.chunks, piece.rows, piece.sample, size = [], 0, [], 0
            piece.chunks, size = [chunk, *piece.chunks], size + chunk.size
            piece.rows += chunk.rows
        return pieces[::-1]


def require_columns(count: int, name: str) -> None:
    if count > MAX_COLUMNS:
        raise LimitExceeded(
            f"{name} has {count:,} columns, and a table may have {MAX_COLUMNS:,}. "
            "If each column is an observation, transpose it."
        )


def as_columns(rows: Sequence[Sequence[str]], width: int) -> list[Column]:
    columns = zip_longest(*rows, [""] * width, fillvalue="")
    return [pa.array(column[:-1], pa.string()) for column in islice(columns, width)]
