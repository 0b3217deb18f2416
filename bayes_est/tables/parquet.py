"""Parquet: one file, or a folder of files with the same columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from bayes_est.errors import DataError, listing
from bayes_est.storage.inputs import parquet_parts
from bayes_est.tables import cells, source
from bayes_est.tables.cells import Column
from bayes_est.tables.numbers import is_numeric_type

_FORMAT = ds.ParquetFileFormat(pre_buffer=False)
_STREAMED = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}


class Parquet(source.Source):
    is_shared = True

    def __init__(self, root: Path, name: str) -> None:
        if not (parts := list(parquet_parts(root)) if root.is_dir() else [root]):
            raise DataError(f"{name} is a folder without Parquet files. Name a file in it.")
        self.name, self.notes, self._root = name, [], root if root.is_dir() else root.parent
        with self._explaining():
            paths, base = list(map(str, parts)), str(self._root)
            found = partial(ds.dataset, paths, format=_FORMAT, partition_base_dir=base)
            stored = self._stored(list(found().get_fragments()))
            # Folders such as year=2024 are columns. As text, so that 007 stays what it is.
            folders = (name for part in parts for name in part.relative_to(base).parts[:-1])
            named = dict.fromkeys(unquote(name.split("=")[0]) for name in folders if "=" in name)
            keys = pa.schema((key, pa.string()) for key in named if key not in stored.names)
            self._schema = pa.schema([*stored, *keys])
            files = found(schema=self._schema, partitioning=ds.partitioning(keys, flavor="hive"))
            self.chunks = [
                _block(g) for file in files.get_fragments() for g in file.split_by_row_group()
            ]
        source.require_columns(len(names := self._schema.names), name)
        self.headers = ["" if n.startswith("__index_level_") else cells.tidy(n) for n in names]
        self.rows = sum(chunk.rows for chunk in self.chunks)
        # Only text needs looking at: the type of any other column says what it holds.
        self.sample = [_flat(pa.array([], kind)) for kind in self._schema.types]
        texts = [place for place, column in enumerate(self.sample) if cells.is_text(column)]
        for batch in self.batches(texts, source.SAMPLE_ROWS) if texts else ():
            for place, column in zip(texts, batch.columns(texts), strict=True):
                joined = pa.concat_arrays([self.sample[place], column])
                self.sample[place] = joined[: source.SAMPLE_ROWS]
            if len(self.sample[texts[0]]) == source.SAMPLE_ROWS:
                break

    def _stored(self, files: list[Any]) -> Any:
        """Types that hold the values of every part, in one unit."""
        schemas = [pa.schema(map(_decoded, file.physical_schema)) for file in files]
        for file, schema in zip(files, schemas, strict=True):
            if len(set(schema.names)) < len(schema.names):
                raise DataError(f"Two columns of {self.name} have the same name.")
            if set(schema.names) != set(schemas[0].names):
                raise DataError(
                    f"The columns of {self._part(file)} ({listing(schema.names)}) differ from "
                    f"those of {self._part(files[0])} ({listing(schemas[0].names)})."
                )
        return pa.unify_schemas(schemas, promote_options="permissive")

    def _part(self, file: Any) -> str:
        return Path(file.path).relative_to(self._root).as_posix()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"Cannot read {self.name} as Parquet: {error}") from None

    def batches(self, places: Sequence[int], most: int = 1 << 21) -> Iterator[source.Batch]:
        names = [self._schema.names[place] for place in places]
        is_numbers = all(is_numeric_type(self._schema.types[place]) for place in places)
        stored = sum(chunk.size for chunk in self.chunks) // max(1, self.rows) + 1
        most = min(most, 4 * source.BATCH_BYTES // (8 * len(names) if is_numbers else stored) + 1)
        for path, run in groupby((chunk.address for chunk in self.chunks), lambda g: g.path):
            groups, start = list(run), 0
            ids = [group.row_groups[0].id for group in groups]
            with self._explaining(), pq.ParquetFile(path, **_STREAMED) as file:
                for batch in file.iter_batches(most, ids, names):
                    yield source.Batch(partial(self._columns, groups, start, batch))
                    start += len(batch)

    def _columns(self, groups: list[Any], start: int, batch: Any, places: Sequence[int]) -> Any:
        """Those that the batch lacks are a folder's name, or were not expected to be needed."""
        ends = np.cumsum([0, *(group.row_groups[0].num_rows for group in groups)])
        first, last = np.searchsorted(ends, [start + 1, start + len(batch)])
        for name, kind in ((self._schema.names[p], self._schema.types[p]) for p in places):
            with self._explaining():
                if name in batch.schema.names:
                    yield _flat(batch[name].cast(kind))
                    continue
                spanned = ds.FileSystemDataset(groups[first - 1 : last], self._schema, _FORMAT)
                column = spanned.to_table([name])[name].slice(start - ends[first - 1], len(batch))
                yield _flat(column.combine_chunks())

    def where(self, row: int) -> str:
        for rows, _, group in self.chunks:
            if row < rows:
                above = map(group.metadata.row_group, range(group.row_groups[0].id))
                return f"row {sum(g.num_rows for g in above) + row + 1} of {self._part(group)}"
            row -= rows
        raise IndexError(row)


def _block(group: Any) -> source.Chunk:
    [about] = group.row_groups
    size = max(1, about.total_byte_size, about.num_rows * group.metadata.num_columns)
    return source.Chunk(about.num_rows, size, group)


def _decoded(field: Any) -> Any:
    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    return pa.field(field.name, kind)


def _flat(column: Column) -> Column:
    """Numbers, or else text as a CSV file would hold it."""
    if is_numeric_type(column.type) or cells.is_text(column):
        return column
    try:
        text = pc.cast(column, pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return pa.array([None if v is None else str(v) for v in column.to_pylist()], pa.string())
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring_regex(text, r"( 00:00:00)?(\.0+)?$", "")
    return text
