"""CSV and TSV. DuckDB reads the cells; the standard library reads the top and finds lines.

DuckDB runs in strict mode with every setting stated: its lenient mode drops characters at mixed
line ends, and its sniffer takes decimal commas for delimiters.
"""

from __future__ import annotations

import copy
import csv
import glob
import gzip
import io
import re
import shutil
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, pairwise
from pathlib import Path
from typing import IO, Any, Self

import duckdb
import pyarrow as pa

from bayes_est.errors import DataError, LimitExceeded
from bayes_est.io import cells, source
from bayes_est.io.cells import Column
from bayes_est.io.header import Line, find_header
from bayes_est.io.numbers import looks_numeric
from bayes_est.io.options import ReadOptions
from bayes_est.io.survey import MAX_ROW_BYTES, Mark, Survey

SMALL_BYTES = 32 << 20
_BLOCK = 1 << 20
_SAMPLE_CHARACTERS = 2 << 20
_BATCH_BYTES = 32 << 20
_DELIMITERS = "\t;|,"  # a tie goes to the earlier, as commas also occur within numbers
_ONE_COLUMN = "\x1f"  # a delimiter that text does not contain
_DUCKDB = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,
    "temp_directory": "",
    "threads": 2,  # one process uses no more, and each thread holds buffers of its own
}


class Delimited(source.Source):
    ragged = True

    def __init__(
        self, path: Path, name: str, options: ReadOptions, expect: Sequence[str], scratch: Path
    ) -> None:
        self.name, self._path, self._encoding = name, path, options.encoding
        with path.open("rb") as file:
            self._gzipped = file.read(2) == b"\x1f\x8b"
        self._start = Mark()
        with self._explaining():
            if self._encoding or not (survey := self._survey()).one_line_end:
                self._rewrite(scratch / "text")
                survey = self._survey()
            self._marks, self._end = survey.marks, survey.marks[-1]
            self._quoted, self._multiline = survey.quotes > 0, survey.multiline
            self._delimiter = options.delimiter or self._find_delimiter(options)
            lines = self._first_lines(source.SAMPLE_ROWS + (options.skip or 0))
        self._private, self._is_piece = self._path.is_relative_to(scratch), False
        lines = [line for line in lines if not _declared_delimiter(line)]
        source.require_columns(max((len(line.cells) for line in lines), default=0), name)
        header = find_header(lines, name, options, expect)
        self.headers, self.notes = header.names, header.notes
        body = lines[header.start :]
        self._skip = body[0].number - 1 if body else self._end.line
        self._width = max([len(self.headers), *(len(line.cells) for line in body)])
        self.sample = source.as_columns([line.cells for line in body], len(self.headers))
        self.rows = self._end.line - self._skip
        self.small = self._end.byte <= SMALL_BYTES
        self.rows_are_lines = not self._multiline
        self.semicolons = self._delimiter == ";"

    # Bytes and text

    def _bytes(self) -> IO[bytes]:
        file: Any = gzip.open(self._path) if self._gzipped else self._path.open("rb")  # noqa: SIM115
        file.seek(self._start.byte)
        return file  # type: ignore[no-any-return]

    def _text(self) -> IO[str]:
        return io.TextIOWrapper(self._bytes(), self._encoding or "utf-8-sig")

    def _rewrite(self, path: Path) -> None:
        """As UTF-8 with one kind of line end, which is all that DuckDB reads faithfully."""
        with self._text() as text, path.open("w", encoding="utf-8", newline="\n") as copied:
            shutil.copyfileobj(text, copied, _BLOCK)
        self._path, self._gzipped, self._encoding = path, False, None

    def _survey(self) -> Survey:
        with self._bytes() as file:
            survey = Survey.of(file)
        if survey.nul_line is not None:
            raise self._not_text(survey.nul_line, ": it holds a NUL byte")
        return survey

    def _not_text(self, line: int | None, sign: str = "") -> DataError:
        where = f"Line {line} of {self.name}" if line else self.name
        return DataError(
            f"{where} is not {self._encoding or 'UTF-8'} text{sign}. Save the file as UTF-8, or "
            "name its encoding with --encoding: cp1252 for CSV from Excel on Western Windows, "
            "utf-16 for its Unicode Text."
        )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise self._not_text(None if self._encoding else self._undecodable_line()) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DataError(f"{self.name} is a damaged gzip file: {error}.") from None
        except csv.Error:
            raise self._too_long() from None

    def _undecodable_line(self) -> int | None:
        with io.TextIOWrapper(self._bytes(), "utf-8", "surrogateescape") as text:
            lines = enumerate(text, self._start.line + 1)
            return next((n for n, line in lines if re.search("[\udc80-\udcff]", line)), None)

    def _too_long(self) -> LimitExceeded:
        return LimitExceeded(
            f"A row of {self.name} is longer than {MAX_ROW_BYTES >> 20} MB. Look for a quote that "
            "is never closed, or save such cells as Parquet."
        )

    # Rows, by the standard library

    def _lines(self, delimiter: str | None = None) -> Iterator[Line]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        with self._text() as text:
            lines = iter(lambda: text.readline(MAX_ROW_BYTES), "")
            delimiter = delimiter or self._delimiter
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
            last = self._start.line
            for row in reader:
                first, last = last + 1, self._start.line + reader.line_num
                yield Line(first, last, row)

    def _first_lines(self, most: int, delimiter: str | None = None) -> list[Line]:
        lines, characters = [], 0
        for line in islice(self._lines(delimiter), most):
            lines.append(line)
            characters += sum(map(len, line.cells)) + len(line.cells)
            if characters > _SAMPLE_CHARACTERS and len(lines) > most - source.SAMPLE_ROWS + 1:
                break
        return lines

    def _data_lines(self) -> Iterator[Line]:
        """One for each row that DuckDB gives."""
        skipped = self._start.line + self._skip
        return (line for line in self._lines() if line.cells and line.number > skipped)

    def _find_delimiter(self, options: ReadOptions) -> str:
        """The one that cuts most rows into the same number of cells."""
        scores, skip = {}, options.skip or 0
        for delimiter in _DELIMITERS:
            lines = self._first_lines(200 + skip, delimiter)
            if lines and (declared := _declared_delimiter(lines[0], delimiter)):
                return declared
            rows = [line.cells for line in lines if line.number > skip and "".join(line.cells)]
            widths = Counter(len(row) for row in rows if len(row) > 1)
            if delimiter == "," and self._has_decimal_commas(rows, options):
                widths.clear()
            scores[delimiter] = max(widths.values(), default=0) / max(1, len(rows))
        best = max(scores, key=scores.__getitem__)
        if scores[best] >= 1 / 3:
            return best
        return " " if self._has_spaced_numbers(options) else _ONE_COLUMN

    def _has_spaced_numbers(self, options: ReadOptions) -> bool:
        """Whether rows are numbers with one space between them, as NumPy writes."""
        lines = self._first_lines(200 + (options.skip or 0), " ")
        rows = [line.cells for line in lines if line.cells and line.number > (options.skip or 0)]
        rows = [row for row in rows if row[0] != "#"]
        body = rows[1:] or rows
        if len({len(row) for row in rows}) != 1 or len(rows[0]) < 2:
            return False
        if not all(looks_numeric(cell) or cell in ("NA", "nan") for row in body for cell in row):
            return False
        if not all(looks_numeric(" ".join(row)) for row in body):
            return True
        if options.decimal is None:
            raise self._one_or_several(" ".join(body[0]), "--decimal point or comma", "space")
        return False

    def _one_or_several(self, example: str, for_one: str, delimiter: str) -> DataError:
        return DataError(
            f"The rows of {self.name}, such as {cells.shown(example)}, could be one number or "
            f"several. Give {for_one}, or --delimiter {delimiter}."
        )

    def _has_decimal_commas(self, rows: list[Sequence[str]], options: ReadOptions) -> bool:
        """Whether rows such as 1,5 are one column of numbers."""
        joined = [",".join(row) for row in rows]
        start = next((i for i, text in enumerate(joined) if looks_numeric(text)), len(rows))
        numbers = [text for text in joined[start:] if looks_numeric(text)]
        if len(numbers) <= len(joined[start:]) / 2 or not any("," in text for text in numbers):
            return False
        if start:
            return len(rows[start - 1]) == 1
        if options.decimal == "," or all(len(row) == 1 for row in rows):
            return True
        example = next(text for text in numbers if "," in text)
        raise self._one_or_several(example, "--decimal comma", "comma")

    def where(self, row: int) -> str:
        with self._explaining():
            line = next(islice(self._data_lines(), row, None))
        return f"line {line.number} of {self.name}"

    # Cells, by DuckDB

    def pieces(self) -> list[Self]:
        if self._private:
            return []
        if self._gzipped or len(self._marks) == 2:
            return [self]
        pieces = []
        for start, end in pairwise(self._marks):
            piece = copy.copy(self)
            piece._start, piece._end, piece._marks, piece._is_piece = start, end, [start, end], True
            piece._skip = max(0, self._skip - start.line)
            piece.rows, piece.sample = end.line - start.line - piece._skip, []
            pieces.append(piece)
        return pieces

    def _files(self) -> Iterator[tuple[Path, int]]:
        """With the lines to skip in each. DuckDB reads whole files only, and keeps all that it has
        read of one with line ends in its cells. So pieces are copied out, one at a time."""
        if not (self._is_piece or (self._multiline and len(self._marks) > 2)):
            yield self._path, self._skip
            return
        with tempfile.TemporaryDirectory(prefix="bayes-est-") as folder, self._bytes() as file:
            path = Path(folder) / "piece"
            for start, end in pairwise(self._marks):
                with path.open("wb") as piece:
                    for byte in range(start.byte, end.byte, _BLOCK):
                        piece.write(file.read(min(_BLOCK, end.byte - byte)))
                yield path, max(0, self._start.line + self._skip - start.line)

    def batches(self, places: Sequence[int]) -> Iterator[list[Column]]:
        if self.rows <= 0:
            return
        bytes_per_row = (self._end.byte - self._start.byte) / self.rows
        size = min(source.batch_rows(len(places)), int(_BATCH_BYTES / bytes_per_row) + 1)
        done = 0
        try:
            for batch in self._read(places, size):
                *columns, beyond = batch.columns
                if beyond.true_count:
                    raise self._too_many_cells(self.where(done + cells.flags(beyond).argmax()))
                done += batch.num_rows
                yield columns
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise self._unreadable(str(error)) from None
        if self._quoted and done < self.rows:
            self._check_count(done)

    def _read(self, places: Sequence[int], size: int) -> Iterator[Any]:
        for path, skip in self._files():
            with duckdb.connect(config=_DUCKDB) as connection:
                connection.execute("SET enable_progress_bar = false")
                connection.execute("SET streaming_buffer_size = '32MB'")
                yield from connection.sql(self._query(path, skip, places)).to_arrow_reader(size)

    def _query(self, path: Path, skip: int, places: Sequence[int]) -> str:
        """The columns, and whether a row has anything beyond the header's."""
        surplus = range(len(self.headers), self._width + 1)
        compression = "gzip" if self._gzipped and path == self._path else "none"
        types = ", ".join(f"c{place}: 'VARCHAR'" for place in range(surplus.stop))
        beyond = " OR ".join(f"trim(c{place}) <> ''" for place in surplus)
        return f"""
            SELECT {", ".join(f"c{place}" for place in places)}, {beyond}
            FROM read_csv(
                {_literal(glob.escape(str(path)))}, columns = {{{types}}},
                delim = {_literal(self._delimiter)}, quote = '"', escape = '"', comment = '',
                skip = {skip}, header = false, auto_detect = false, strict_mode = true,
                null_padding = true, nullstr = chr(1), parallel = {not self._multiline},
                compression = '{compression}', hive_partitioning = false,
                max_line_size = {MAX_ROW_BYTES}, buffer_size = {MAX_ROW_BYTES + _BLOCK}
            )"""

    def _check_count(self, done: int) -> None:
        """DuckDB drops, without a word, whatever follows a quote that is never closed."""
        with self._explaining():
            lost = next(islice(self._data_lines(), done, None), None)
        if lost is not None and lost.number <= self._end.line:
            raise self._open_quote(f"line {lost.number} of {self.name}")

    def _too_many_cells(self, where: str) -> DataError:
        return DataError(
            f"On {where}, there are more cells than the header's {len(self.headers)}. Put quotes "
            f"around a cell that holds {self._delimiter!r}, or correct the layout with "
            "--delimiter, --skip or --footer."
        )

    def _open_quote(self, where: str) -> DataError:
        return DataError(
            f"On {where}, a quoted cell does not end at a closing quote. "
            'Close it, and write a quote within it as "".'
        )

    def _unreadable(self, message: str) -> Exception:
        """DuckDB counts rows where people count lines, so the line is looked up again."""
        if "Invalid unicode" in message:
            return self._not_text(self._undecodable_line())
        if "Maximum line size" in message:
            return self._too_long()
        with self._explaining():
            if "Expected Number of Columns" in message:
                for line in self._data_lines():
                    if len(line.cells) > self._width + 1:
                        return self._too_many_cells(f"line {line.number} of {self.name}")
            if "quote" in message and (number := self._badly_quoted_line()):
                return self._open_quote(f"line {number} of {self.name}")
        return DataError(f"Cannot read {self.name}: {message.splitlines()[0]}")

    def _badly_quoted_line(self) -> int | None:
        with self._text() as text:
            reader = csv.reader(
                islice(text, self._skip, None), delimiter=self._delimiter, strict=True
            )
            last = 0
            try:
                for _ in reader:
                    last = reader.line_num
            except csv.Error:
                return self._start.line + self._skip + last + 1
        return None


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _declared_delimiter(line: Line, cut_at: str = ",") -> str | None:
    """From the line "sep=;" with which a file can instruct Excel."""
    declared = re.fullmatch("sep=(.)", cut_at.join(line.cells)) if line.number == 1 else None
    return declared[1] if declared else None
