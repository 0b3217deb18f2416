"""CSV and TSV, a chunk at a time. Arrow reads even chunks, and the standard library the others."""

import codecs
import csv
import gzip
import io
import re
import shutil
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow

from bayes_est.errors import DataError, LimitExceeded
from bayes_est.tables import cells, source
from bayes_est.tables.delimiter import find_delimiter
from bayes_est.tables.header import HeadLine, find_header
from bayes_est.tables.options import ReadOptions

MAX_ROW_BYTES = 8 << 20
_SAMPLE_CHARACTERS = 2 << 20


class Delimited(source.Source):
    def __init__(
        self, path: Path, name: str, options: ReadOptions, expect: Sequence[str], scratch: Path
    ) -> None:
        self.name, self._path, self._encoding = name, path, options.encoding
        with path.open("rb") as file:
            self._gzipped = file.read(2) == b"\x1f\x8b"
        try:
            if self._encoding or not (marks := self._survey()):
                with self._text() as text, (scratch / "text").open("w", encoding="utf-8") as copy:
                    shutil.copyfileobj(text, copy)
                self._path, self._gzipped, self._encoding = scratch / "text", False, None
                marks = self._survey()
            with self._text() as text:
                declared = re.fullmatch("sep=(.)\n?", text.readline(9))  # an instruction to Excel
            top = partial(self._first_lines, options.skip or int(bool(declared)))
            stated = options.delimiter or (declared and declared[1])
            self._delimiter = stated or find_delimiter(partial(top, 200), name, options)
            lines = top(source.SAMPLE_ROWS, self._delimiter)
        except UnicodeError:
            raise self._not_text() from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DataError(f"{name} is a damaged gzip file: {error}.") from None
        except csv.Error:
            raise LimitExceeded(
                f"A row of {name} is longer than {MAX_ROW_BYTES >> 20} MB. Look for a quote that "
                "is never closed, or save such cells as Parquet."
            ) from None
        source.require_columns(max((len(line.cells) for line in lines), default=0), name)
        self.headers, start, self.notes = find_header(lines, name, options, expect)
        body = [line.cells for line in lines[start:] if line.cells]
        [(self._width, _)] = Counter(list(map(len, body)) or [1]).most_common(1)
        self.sample = source.as_columns(body, len(self.headers))
        skip = self._skip = lines[start].number - 1 if body else marks[-1][1]
        self.chunks = [
            source.Chunk(last - max(above, skip), end - byte, (byte, above))
            for (byte, above), (end, last) in pairwise(marks)
            if last > skip
        ]
        self.rows, self.semicolons = marks[-1][1] - skip, self._delimiter == ";"
        self.is_shared = not self._path.is_relative_to(scratch)

    def _bytes(self) -> Any:
        return gzip.open(self._path) if self._gzipped else self._path.open("rb")

    def _text(self) -> IO[str]:
        return io.TextIOWrapper(self._bytes(), self._encoding or "utf-8-sig")

    def _survey(self) -> list[tuple[int, int]]:
        """The bytes and lines above each edge of a chunk. Empty if a line ends in a lone return."""
        marks, self.rows_are_lines = [(0, 0)], True
        with self._bytes() as file:
            while chunk := file.read(source.BATCH_BYTES) + file.readline(MAX_ROW_BYTES):
                if b'"' in chunk:
                    chunk, self.rows_are_lines = _to_closing_quote(chunk, file), False
                if b"\r" in chunk and _count(chunk, "\r") > chunk.count(b"\r\n"):
                    return []
                if (is_open := chunk[-1:] != b"\n") and file.peek(1):
                    raise csv.Error
                size, lines = marks[-1]
                if (bad := _not_text_at(chunk)) >= 0:
                    raise self._not_text(lines + chunk.count(b"\n", 0, bad) + 1)
                marks.append((size + len(chunk), lines + _count(chunk, "\n") + is_open))
        return marks

    def _not_text(self, line: int | None = None) -> DataError:
        where = f"Line {line} of {self.name}" if line else self.name
        return DataError(
            f"{where} is not {self._encoding or 'UTF-8'} text. Save the file as UTF-8, or name its "
            "encoding with --encoding: cp1252 for CSV from Excel on Western Windows, utf-16 for "
            "its Unicode Text."
        )

    def _first_lines(self, skip: int, most: int, delimiter: str) -> list[HeadLine]:
        lines, characters = [], 0
        with self._text() as text:
            for line in islice(_lines(islice(text, skip, None), delimiter, skip), most):
                lines.append(line)
                characters += (size := sum(map(len, line.cells)) + len(line.cells))
                if size > MAX_ROW_BYTES:
                    raise csv.Error
                if characters > _SAMPLE_CHARACTERS and len(lines) > 1:
                    break
        return lines

    def _chunks(self) -> Iterator[tuple[bytes, int]]:
        """The body, with the number of lines above each chunk."""
        with self._bytes() as file:
            for _, size, (byte, above) in self.chunks:
                file.seek(byte)
                chunk = file.read(size).split(b"\n", skip := max(0, self._skip - above))[-1]
                yield chunk.removeprefix(codecs.BOM_UTF8), above + skip

    def _rows(self, chunk: bytes, above: int, strict: bool = False) -> Iterator[HeadLine]:
        return _lines(io.StringIO(chunk.decode(), None), self._delimiter, above, strict)

    def where(self, row: int) -> str:
        lines = (line for chunk in self._chunks() for line in self._rows(*chunk) if line.cells)
        return f"line {next(islice(lines, row, None)).number} of {self.name}"

    def pieces(self) -> list[Any]:
        return [self] if self._gzipped and self.is_shared else super().pieces()

    def batches(self, places: Sequence[int]) -> Iterator[source.Batch]:
        for chunk, above in self._chunks():
            is_plain = b'"' not in chunk or self._check_quotes(chunk, above)
            batch = self._by_arrow(chunk, places) if is_plain else None
            yield batch or self._by_lines(chunk, above)

    def _check_quotes(self, chunk: bytes, above: int) -> bool:
        """Both readers take a badly quoted cell without a word. False for spaces before a quote."""
        text, end = pa.array([chunk], pa.string()), cells.literal(self._delimiter)
        gap = "" if self._delimiter == " " else " *"
        quoted, bare = '"([^"]|"")*"', f'([^ "{end}\r\n][^{end}\r\n]*)?'
        for before in ("", gap):
            cell = f"({before}{quoted}{gap}|{gap}{bare})"
            if cells.matches(text, rf"\A{cell}(({end}|\r?\n){cell})*\z").all():
                return not before
        with suppress(csv.Error):
            for line in self._rows(chunk, above, strict=True):
                above = line.last
        raise DataError(
            f"On line {above + 1} of {self.name}, a quoted cell does not end at a closing quote. "
            'Close it, and write a quote within it as "".'
        )

    def _by_arrow(self, chunk: bytes, places: Sequence[int]) -> source.Batch | None:
        """None unless every row has the usual number of cells, and none beyond the header's."""

        def read(places: Sequence[int]) -> list[Any]:
            names = list(map(str, places))
            table = arrow.read_csv(
                pa.py_buffer(chunk),
                arrow.ReadOptions(column_names=list(map(str, range(self._width)))),
                arrow.ParseOptions(delimiter=self._delimiter, newlines_in_values=b'"' in chunk),
                arrow.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(names, "string"),
                    include_columns=names,
                ),
            )
            return [column.combine_chunks() for column in table.columns]

        if self._width >= len(self.headers) and self._delimiter.isascii():
            with suppress(pa.ArrowInvalid):
                found = read([*places, *range(len(self.headers), self._width)])
                if all(cells.is_blank(column).all() for column in found[len(places) :]):
                    return source.Batch(lambda p: found[: len(p)] if p == places else read(p))
        return None

    def _by_lines(self, chunk: bytes, above: int) -> source.Batch:
        text, width = io.StringIO(chunk.decode(), None), len(self.headers)
        rows = pa.array(filter(None, _reader(text, self._delimiter)), pa.list_(pa.string()))
        surplus = pc.binary_join(pc.list_slice(rows, width), "")
        for row in np.flatnonzero(~cells.is_blank(surplus))[:1]:
            line = next(islice((x for x in self._rows(chunk, above) if x.cells), row, None))
            raise DataError(
                f"On line {line.number} of {self.name}, there are more cells than the header's "
                f"{width}. Put quotes around a cell that holds {self._delimiter!r}, or correct "
                "the layout with --delimiter, --skip or --footer."
            )
        even = pc.list_slice(rows, 0, width, return_fixed_size_list=True)
        short = np.flatnonzero(pc.list_value_length(rows).to_numpy() < width).tolist()
        return source.Batch(lambda p: [pc.list_element(even, i).fill_null("") for i in p], short)


def _count(chunk: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(character)))


def _to_closing_quote(chunk: bytes, file: IO[bytes]) -> bytes:
    """If none comes within the length of a row, it was a stray quote: 5" nails."""
    more, quotes = bytearray(), _count(chunk, '"')
    while quotes % 2 and len(more) < MAX_ROW_BYTES and (line := file.readline(MAX_ROW_BYTES)):
        more += line
        quotes += line.count(b'"')
    return chunk + more


def _not_text_at(chunk: bytes) -> int:
    try:
        if not chunk.isascii():
            chunk.decode()
    except UnicodeDecodeError as error:
        return error.start
    return chunk.find(b"\0")


def _reader(text: Any, delimiter: str, strict: bool = False) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), 5 * MAX_ROW_BYTES))  # any chunk
    return csv.reader(text, delimiter=delimiter, skipinitialspace=delimiter != " ", strict=strict)


def _lines(text: Any, delimiter: str, above: int, strict: bool = False) -> Iterator[HeadLine]:
    reader, last = _reader(text, delimiter, strict), 0
    for row in reader:
        yield HeadLine(above + last + 1, above + (last := reader.line_num), row)
