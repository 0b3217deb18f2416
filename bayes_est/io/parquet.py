"""Parquet: one file, or a folder of files with the same columns."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bayes_est.errors import DataError, listing
from bayes_est.io import cells, source
from bayes_est.io.cells import Column
from bayes_est.io.numbers import is_numeric_type

_SMALL_CELLS = 2_000_000
_BATCH_BYTES = 64 << 20


@dataclass(frozen=True)
class _Group:
    """One row group."""

    path: Path
    index: int
    first_row: int
    rows: int
    size: int


class Parquet(source.Source):
    def __init__(self, paths: Sequence[Path], name: str) -> None:
        self.name, self.notes = name, []
        self._groups: list[_Group] = []
        schemas = [self._add(path) for path in paths]
        self._fields = schemas[0].names
        for path, schema in zip(paths, schemas, strict=True):
            if sorted(schema.names) != sorted(self._fields):
                raise DataError(
                    f"The columns of {path.name} ({listing(schema.names)}) differ from those of "
                    f"{paths[0].name} ({listing(self._fields)})."
                )
        if len(set(self._fields)) < len(self._fields):
            raise DataError(f"Two columns of {name} have the same name.")
        source.require_columns(len(self._fields), name)
        self._types = schemas[0].types
        self.headers = [
            "" if field.startswith("__index_level_") else cells.tidy(field)
            for field in self._fields
        ]
        self.rows = sum(group.rows for group in self._groups)
        self.small = self.rows * len(self.headers) <= _SMALL_CELLS and (
            sum(group.size for group in self._groups) <= _BATCH_BYTES
        )

    def _add(self, path: Path) -> Any:
        with _opened(path) as file:
            first_row = 0
            for index in range(file.num_row_groups):
                group = file.metadata.row_group(index)
                size = max(group.total_byte_size, group.num_rows * group.num_columns)
                self._groups.append(_Group(path, index, first_row, group.num_rows, size))
                first_row += group.num_rows
            return file.schema_arrow

    @cached_property
    def sample(self) -> list[Column]:  # type: ignore[override]
        """Only text needs looking at: the type of any other column says what it holds."""
        columns = [_flat(pa.array([], kind)) for kind in self._types]
        if places := [place for place, column in enumerate(columns) if cells.is_text(column)]:
            first = next(self._read(places, source.SAMPLE_ROWS), [])
            for place, column in zip(places, first, strict=False):
                columns[place] = column
        return columns

    def batches(self, places: Sequence[int]) -> Iterator[list[Column]]:
        return self._read(places, source.batch_rows(len(places)) * (2 if len(places) == 1 else 1))

    def _read(self, places: Sequence[int], most: int) -> Iterator[list[Column]]:
        names = [self._fields[place] for place in places]
        distinct = list(dict.fromkeys(names))
        if not all(is_numeric_type(self._types[place]) for place in places):
            size = sum(group.size for group in self._groups)
            most = min(most, _BATCH_BYTES * self.rows // max(1, size) + 1)
        for path, groups in groupby(self._groups, lambda group: group.path):
            with _opened(path) as file:
                for batch in file.iter_batches(most, [group.index for group in groups], distinct):
                    yield [_flat(batch.column(name)) for name in names]

    def where(self, row: int) -> str:
        for group in self._groups:
            if row < group.rows:
                return f"row {group.first_row + row + 1} of {group.path.name}"
            row -= group.rows
        raise IndexError(row)

    def pieces(self) -> list[Self]:
        runs: list[list[_Group]] = [[]]
        size = 0
        for group in self._groups:
            if size >= source.PIECE_BYTES:
                runs.append([])
                size = 0
            runs[-1].append(group)
            size += group.size
        pieces = [copy.copy(self) for _ in runs]
        for piece, run in zip(pieces, runs, strict=True):
            piece._groups, piece.rows, piece.sample = run, sum(group.rows for group in run), []
        return pieces


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with pq.ParquetFile(
            path, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        ) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"Cannot read {path.name} as Parquet: {error}") from None


def _flat(column: Column) -> Column:
    """Numbers, or else text as a CSV file would hold it."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if is_numeric_type(column.type) or cells.is_text(column):
        return column
    try:
        text = pc.cast(column, pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return pa.array([None if v is None else str(v) for v in column.to_pylist()], pa.string())
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring_regex(text, r"( 00:00:00)?(\.0+)?$", "")
    return text
