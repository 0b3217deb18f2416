"""Spreadsheets: xlsx, and the other formats that calamine reads. A sheet is read whole."""

import datetime
import posixpath
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import fromstring

import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from bayes_est.errors import DataError, LimitExceeded, listing
from bayes_est.tables import cells, source
from bayes_est.tables.header import HeadLine, find_header
from bayes_est.tables.options import ReadOptions

MAX_UNPACKED_BYTES = 1 << 30
MAX_SHEET_CELLS = 50_000_000
_EXTENT = re.compile(rb'<dimension ref="[A-Z]+\d+:(([A-Z]{1,3})(\d{1,9}))"')
_FORMULA = rb'<c r="([A-Z]+)(\d+)"[^>]*><f[^>]*(?:/>|>[^<]*</f>)'
_TYPED = re.compile(r"\d,\d|\d\.\d{3}\b")  # text in which a mark may be for thousands


class Workbook(source.Source):
    def __init__(self, path: Path, name: str, options: ReadOptions, expect: Sequence[str]) -> None:
        _require_room(path, name)
        try:
            with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                title, self.notes = _choose_sheet(book, name, options.sheet, expect)
                sheet = book.get_sheet_by_name(title, load_merged_cells=True)
        except CalamineError as error:
            raise DataError(
                f"Cannot read {name} as a workbook: {error}. If it is an archive, unpack it; if it "
                "has a password, save a copy without one."
            ) from None
        rows, (top, left) = sheet.to_python(), sheet.start or (0, 0)
        with suppress(MergedCellsNotSupported):
            _fill_merged(rows, sheet.merged_cell_ranges, top, left)
        self.name, self._title = name, title
        skip = max(0, (options.skip or 0) - top)
        top, rows = top + skip, rows[skip:]
        lines = [HeadLine(n, n, list(map(_text, row))) for n, row in enumerate(rows[:200], top + 1)]
        self.headers, start, notes = find_header(lines, name, options, expect)
        self.notes += notes
        self._first, self.rows = top + start + 1, len(rows) - start
        self._columns, self.stored_numbers = [], set[int]()
        for place in range(len(self.headers)):
            column = [row[place] for row in rows[start:]]
            is_typed = any(isinstance(c, str) and _TYPED.search(c) for c in column)
            self.stored_numbers |= set() if is_typed else {place}
            decimal = (options.decimal or ".") if is_typed else None
            self._columns.append(pa.array([_text(c, decimal) for c in column], pa.string()))
        self.sample = [column[: source.SAMPLE_ROWS] for column in self._columns]
        body = range(self._first, self._first + self.rows - options.footer)
        self._uncalculated = {
            _column_number(letters) - 1 - left: f"{letters.decode()}{int(row)}"
            for letters, row in reversed(_uncalculated(path, title))
            if int(row) in body
        }

    def require_values(self, places: Collection[int]) -> None:
        for place in sorted(self._uncalculated.keys() & places)[:1]:
            raise DataError(
                f"The cell {self._uncalculated[place]} of sheet {self._title!r} in {self.name} has "
                "a formula that was never calculated. Recalculate and save the file in a "
                "spreadsheet program, or write values in place of formulas."
            )

    def batches(self, places: Sequence[int]) -> Iterator[source.Batch]:
        yield source.Batch.of(self._columns)

    def where(self, row: int) -> str:
        return f"row {self._first + row} of sheet {self._title!r} in {self.name}"


def _uncalculated(path: Path, title: str) -> list[tuple[bytes, bytes]]:
    """Libraries that write formulas store 0 or nothing, and ask for them to be calculated."""
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as archive:
        book = fromstring(archive.read("xl/workbook.xml"))
        parts = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        link = next(each.attrib.values() for each in book.iter() if each.get("name") == title)
        part = next(each.attrib["Target"] for each in parts if each.get("Id") in link)
        is_due = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book)
        value = rb"(?:<v>0?</v>|<v ?/>)?" if is_due else b""
        sheet = archive.read(posixpath.join("xl", part).lstrip("/"))
        return re.findall(_FORMULA + value + b"</c>", sheet) if b"<f" in sheet else []
    return []  # the other formats are written by spreadsheet programs


def _fill_merged(rows: list[list[Any]], ranges: Any, top: int, left: int) -> None:
    """A cell merged down a column is stored once, and belongs to every row beside it."""
    for (first, column), (last, last_column) in ranges:
        place = column - left
        if column == last_column and first >= top and rows and 0 <= place < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                row[place] = rows[first - top][place]


def _require_room(path: Path, name: str) -> None:
    """Calamine would hold every cell that a sheet says it spans. It describes damage itself."""
    damage = suppress(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
    with damage, zipfile.ZipFile(path) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > MAX_UNPACKED_BYTES:
            raise LimitExceeded(
                f"{name} unpacks to {size >> 20:,} MB, and a workbook may have "
                f"{MAX_UNPACKED_BYTES >> 20:,} MB. Save the sheet as CSV, which is read in batches."
            )
        for sheet in (each for each in archive.namelist() if each.startswith("xl/worksheets/s")):
            with archive.open(sheet) as file:
                extent = _EXTENT.search(file.read(4096))
            if extent and _column_number(extent[2]) * int(extent[3]) > MAX_SHEET_CELLS:
                raise LimitExceeded(
                    f"A sheet of {name} reaches to the cell {extent[1].decode()}, and may span "
                    f"{MAX_SHEET_CELLS:,} cells. Delete stray rows and columns, or save it as CSV."
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1]))


def _choose_sheet(
    book: Any, name: str, wanted: str | None, expect: Sequence[str]
) -> tuple[str, list[str]]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    titles = [sheet.name for sheet in sheets]
    if wanted is not None:
        for title in titles:
            if cells.fold(title) == cells.fold(wanted):
                return title, []
        raise DataError(f"{name} has no sheet {wanted!r}; it has {listing(map(repr, titles), 20)}.")
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if len(visible) == 1:
        return visible[0], []
    tops = {
        t: book.get_sheet_by_name(t, load_merged_cells=False).to_python(nrows=50) for t in visible
    }
    filled = [title for title, rows in tops.items() if rows]
    if not filled:
        raise DataError(f"{name} is empty.")
    names = {cells.fold(name) for name in expect}
    hits = {t: len(names & {cells.fold(str(c)) for row in tops[t] for c in row}) for t in filled}
    chosen = [title for title in filled if hits[title] == max(hits.values())]
    if len(chosen) > 1:
        raise DataError(
            f"{name} has the sheets {listing(map(repr, chosen), 20)}. Choose with --sheet."
        )
    return chosen[0], [f"Read the sheet {chosen[0]!r}."] if len(filled) > 1 else []


def _text(cell: Any, decimal: str | None = None) -> str:
    """Numbers and text share columns, so all go the way of CSV cells. No digit is lost."""
    if isinstance(cell, float):
        text = cells.written(cell)
        # Beside typed numbers, a stored 1.234 must not be open to their doubt.
        text += "0" if decimal and re.fullmatch(r"-?\d{1,3}\.\d{3}", text) else ""
        return text.replace(".", decimal or ".")
    text = str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime.date) else str(cell)
    return text.lower() if isinstance(cell, bool) else text
