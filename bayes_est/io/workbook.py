"""Spreadsheets: xlsx, and the other formats that calamine reads. A sheet is read whole."""

import datetime
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from bayes_est.errors import DataError, LimitExceeded, listing
from bayes_est.io import cells, source
from bayes_est.io.cells import Column
from bayes_est.io.header import Line, find_header
from bayes_est.io.options import ReadOptions

MAX_UNPACKED_BYTES = 1 << 30
MAX_SHEET_CELLS = 50_000_000
_EXTENT = re.compile(rb'<dimension ref="[A-Z]+\d+:(([A-Z]{1,3})(\d{1,9}))"')


class Workbook(source.Source):
    small = True

    def __init__(self, path: Path, name: str, options: ReadOptions, expect: Sequence[str]) -> None:
        _require_room(path, name)
        try:
            with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                title, self.notes = _choose_sheet(book, name, options.sheet, expect)
                sheet = _sheet(book, title)
                top, left = sheet.start or (0, 0)
                rows = [[_text(cell, options) for cell in row] for row in sheet.to_python()]
        except CalamineError as error:
            raise DataError(
                f"Cannot read {name} as a workbook: {error}. If it is an archive, unpack it; if it "
                "has a password, save a copy without one."
            ) from None
        with suppress(MergedCellsNotSupported):
            _fill_merged(rows, sheet.merged_cell_ranges, top, left)
        self.name, self._title = name, title
        lines = [Line(number, number, row) for number, row in enumerate(rows, top + 1)]
        header = find_header(lines, name, options, expect)
        self.headers, self._first = header.names, top + header.start + 1
        self.notes += header.notes
        self._columns = source.as_columns(rows[header.start :], len(self.headers))
        self.sample = [column[: source.SAMPLE_ROWS] for column in self._columns]
        self.rows = len(rows) - header.start

    def batches(self, places: Sequence[int]) -> Iterator[list[Column]]:
        yield [self._columns[place] for place in places]

    def where(self, row: int) -> str:
        return f"row {self._first + row} of sheet {self._title!r} in {self.name}"


def _sheet(book: Any, title: str) -> Any:
    return book.get_sheet_by_name(title, load_merged_cells=True)


def _fill_merged(rows: list[list[str]], ranges: Any, top: int, left: int) -> None:
    """A cell merged down a column is stored once, and belongs to every row beside it."""
    for (first, column), (last, last_column) in ranges:
        place = column - left
        if column == last_column and first >= top and rows and 0 <= place < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                row[place] = rows[first - top][place]


def _require_room(path: Path, name: str) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            sheets = [each for each in archive.namelist() if each.startswith("xl/worksheets/sheet")]
            extents = [_extent(archive, sheet) for sheet in sheets]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        return  # the older format, or damage that calamine will describe
    if size > MAX_UNPACKED_BYTES:
        raise LimitExceeded(
            f"{name} unpacks to {size >> 20:,} MB, and a workbook may have "
            f"{MAX_UNPACKED_BYTES >> 20:,} MB. Save the sheet as CSV, which is read in batches."
        )
    size, corner = max(extents, default=(0, ""))
    if size > MAX_SHEET_CELLS:
        raise LimitExceeded(
            f"A sheet of {name} reaches to the cell {corner}, and may span {MAX_SHEET_CELLS:,} "
            "cells. Delete stray rows and columns, or save the sheet as CSV."
        )


def _extent(archive: zipfile.ZipFile, sheet: str) -> tuple[int, str]:
    """The cells that a sheet says it spans, all of which calamine would hold, and its last one."""
    with archive.open(sheet) as file:
        stated = _EXTENT.search(file.read(4096))
    if stated is None:
        return 0, ""
    width = sum((letter - 64) * 26**power for power, letter in enumerate(stated[2][::-1]))
    return width * int(stated[3]), stated[1].decode()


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
    tops = {title: _sheet(book, title).to_python(nrows=50) for title in visible}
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


def _text(cell: Any, options: ReadOptions) -> str:
    """Numbers and text share columns, so all go the way of CSV cells. No digit is lost."""
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # A stored 1.234 is not open to doubt, as the same characters typed as text would be.
        text += "0" if re.fullmatch(r"-?\d{1,3}\.\d{3}", text) else ""
        return text.replace(".", options.decimal or ".")
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell)
