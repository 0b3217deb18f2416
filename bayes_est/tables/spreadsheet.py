"""CSV that a spreadsheet opens without running any of it."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bayes_est.storage.output import replacing

# Where semicolons or tabs separate cells, a spreadsheet also starts a new one after them.
_FORMULA = r"(^|[;\t\r\n])([\s\x22]*[=+\-@＝＋－＠])"
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
_NUMBER = r"^[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def write_csv(frames: Iterable[Any], path: Path | None = None) -> None:
    """Frames with the same columns as one table: a file once it is whole, or standard output."""
    if path is None:
        sys.stdout.flush()
        _write(frames, sys.stdout.buffer)
        return
    with replacing(path) as temporary, temporary.open("wb") as file:
        _write(frames, file)


def _write(frames: Iterable[Any], file: IO[bytes]) -> None:
    for number, frame in enumerate(frames):
        names = _inert(pa.array(_distinct(map(str, frame.columns)))).to_pylist()
        table = pa.table([_cells(column) for _, column in frame.items()], names)
        sink = pa.BufferOutputStream()
        pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=number == 0))
        file.write(sink.getvalue())
    file.flush()


def _distinct(names: Iterable[str]) -> list[str]:
    """A copied column may have the name of a predicted one."""
    seen: dict[str, None] = {}
    for name in names:
        while name in seen:
            name += "_"
        seen[name] = None
    return list(seen)


def _cells(column: Any) -> Any:
    if column.dtype.kind in "biuf":
        return pa.array(column, from_pandas=True)
    return _inert(pa.array(column.astype("str"), pa.large_string(), from_pandas=True))


def _inert(text: Any) -> Any:
    """An apostrophe makes text of a formula. Control characters could steer a terminal."""
    text = pc.replace_substring_regex(text, _CONTROL, " ")
    marked = pc.replace_substring_regex(text, _FORMULA, r"\1'\2")
    return pc.if_else(pc.match_substring_regex(text, _NUMBER), text, marked)
