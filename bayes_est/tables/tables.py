"""Tables from files as people save them: CSV and TSV, gzipped or piped, Parquet and workbooks."""

from __future__ import annotations

import difflib
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayes_est.base.lazy import pd
from bayes_est.errors import DataError, listing
from bayes_est.storage.inputs import rereadable
from bayes_est.storage.output import PathLike
from bayes_est.tables import cells
from bayes_est.tables.asides import Field, usual_words
from bayes_est.tables.delimited import Delimited
from bayes_est.tables.labels import Spelling
from bayes_est.tables.numbers import Clues, Notation, looks_numeric, missing_words
from bayes_est.tables.options import ReadOptions
from bayes_est.tables.scan import Scan
from bayes_est.tables.source import SAMPLE_ROWS, Source
from bayes_est.tables.summaries import ordinary_labels

_OTHER_FORMATS = (b"\x89HDF", b"%PDF", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"ARROW1")
_PROSE_LENGTH = 80
_WITNESSES = 50  # columns looked at for another's sake, so that a wide table costs no square

type Kind = Literal["number", "label", "text"]


def read_frame(
    path: PathLike,
    options: ReadOptions | None = None,
    columns: Sequence[str] | None = None,
    *,
    numbers: Collection[str] = (),
    labels: Collection[str] = (),
    text: Collection[str] = (),
    known: Mapping[str, Iterable[Any]] | None = None,
) -> Any:
    """The whole file as a pandas DataFrame; DataError names the line of what cannot be read.

    `options` is a `ReadOptions`. The other arguments name columns, as for `FileTable.select`.

    >>> _ = Path("speeds.csv").write_text("km;speed\\n1;2,5\\n2;3,5\\n")
    >>> be.read_frame("speeds.csv").speed.tolist()
    [2.5, 3.5]
    """
    with open_table(path, options, [*(columns or ()), *numbers, *labels, *text]) as table:
        select = partial(table.select, columns, numbers=numbers, text=text, known=known)
        frame = select(labels=labels).frame()
        # The caller may yet use any column as labels, so long identifiers must keep their digits.
        floats = frame.select_dtypes(float).drop(columns=list(numbers), errors="ignore")
        for name in floats.columns[(floats.abs().max() >= 2**53).to_numpy()]:
            with suppress(DataError):
                exact = select(labels=[*labels, name]).frame()[name].reindex(frame.index)
                if all(isinstance(each, int) for each in exact.dropna()):
                    frame[name] = pd.array(list(exact))
        return frame.reset_index(drop=True)


@contextmanager
def open_table(
    path: PathLike, options: ReadOptions | None = None, expect: Iterable[str | None] = ()
) -> Iterator[FileTable]:
    """The format is told from the content. `expect` helps to find the header and the sheet."""
    options = options or ReadOptions()
    names = [name for name in (*expect, *options.labels) if name]
    with ExitStack() as stack:
        try:
            found, is_copy = stack.enter_context(rereadable(str(path)))
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="bayes-est-"))
            source = _source(found.resolve(), found.name, options, names, Path(scratch))
        except OSError as error:
            raise DataError(f"Cannot read {path}: {error.strerror or error}.") from None
        source.is_shared &= not is_copy
        yield FileTable(source, options)


def _source(
    path: Path, name: str, options: ReadOptions, expect: list[str], scratch: Path
) -> Source:
    magic = b"PAR1" if path.is_dir() else np.fromfile(path, np.uint8, 8).tobytes()
    if magic.startswith(b"PAR1"):
        from bayes_est.tables.parquet import Parquet

        return Parquet(path, name or path.name)
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from bayes_est.tables.workbook import Workbook

        return Workbook(path, name, options, expect)
    if magic.startswith(_OTHER_FORMATS):
        raise DataError(f"{name} is not a table in CSV, TSV, gzip, Parquet or workbook format.")
    return Delimited(path, name, options, expect, scratch)


class FileTable:
    def __init__(self, source: Source, options: ReadOptions) -> None:
        self._source, self._options = source, options
        self.name, self.rows = source.name, source.rows
        headers = source.headers
        self.has_header = any(headers)
        self._names = [header or f"column{place + 1}" for place, header in enumerate(headers)]
        if headers == [""]:
            self._names = ["y"]
        self.columns = [
            name for name, header in zip(self._names, headers, strict=True)
            if header or not self.has_header
        ]  # fmt: skip
        """Beside named columns, one without a name is a row number or a margin, and is not here."""
        self._keys: list[dict[str, list[int]]] = [{}, {}, {}]
        for place, name in enumerate(self._names):
            for places, key in zip(self._keys, _keys(name), strict=True):
                places.setdefault(key, []).append(place)
        self._evidence: dict[int, Clues] = {}
        self._as_text = {self._place(name) for name in options.labels}

    def _places(self, name: str) -> list[int]:
        found = (places.get(key) for places, key in zip(self._keys, _keys(name), strict=True))
        return next(filter(None, found), [])

    def has(self, name: str) -> bool:
        return bool(self._places(name))

    def column(self, name: str) -> str:
        """The table's own spelling of a name."""
        return self._names[self._place(name)]

    def _place(self, name: str) -> int:
        places = self._places(name)
        if len(places) > 1:
            numbers = " and ".join(str(place + 1) for place in places[:2])
            raise DataError(
                f"Columns {numbers} of {self.name} are both named {name!r}. Rename one."
            )
        if not places:
            near = difflib.get_close_matches(name, self.columns, n=1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            if len(self._names) == 1:
                hint += " If that is several columns, name what separates them with --delimiter."
            raise DataError(
                f"{self.name} has no column {name!r}; it has "
                f"{listing(map(cells.shown, self.columns), 20)}.{hint}"
            )
        return places[0]

    def kind(self, name: str) -> Kind:
        """What most of the column's first cells are."""
        return self._kind(self._place(name))

    def _kind(self, place: int) -> Kind:
        sample = self._source.sample[place]
        if place in self._as_text or pa.types.is_boolean(sample.type):
            return "label"
        if not cells.is_text(sample) or self._witness(place).is_numbers:
            return "number"
        is_long = (pc.mean(pc.utf8_length(sample)).as_py() or 0) > _PROSE_LENGTH
        return "text" if is_long and 2 * len(pc.unique(sample)) > len(sample) else "label"

    def is_yes_or_no(self, name: str) -> bool:
        place = self._place(name)
        sample = self._source.sample[place]
        if place in self._as_text or not cells.is_text(sample):
            return place not in self._as_text and bool(pa.types.is_boolean(sample.type))
        return self._witness(place).is_yes_or_no

    def _witness(self, place: int) -> Clues:
        if place not in self._evidence:
            self._evidence[place] = Clues(self._source.sample[place], self._options)
        return self._evidence[place]

    def select(
        self,
        columns: Sequence[str] | None = None,
        *,
        numbers: Collection[str] = (),
        labels: Collection[str] = (),
        text: Collection[str] = (),
        known: Mapping[str, Iterable[Any]] | None = None,
    ) -> Scan:
        """Columns (all by default) under the names given, whatever their letter case in the file.

        `numbers`, `labels` and `text` overrule what a column looks like. `known` holds the labels
        that a model already has for a column, so that the file's are spelled like them.
        """
        given = {"label": [*(known or ()), *labels], "number": numbers, "text": text}
        stated = {name: kind for kind, names in given.items() for name in names}
        kinds = {self._place(name): kind for name, kind in stated.items()}
        theirs = {self._place(name): list(each) for name, each in (known or {}).items()}
        if columns is None:
            asked = {self._place(name): name for name in stated}
            columns = [asked.get(self._place(name), name) for name in self.columns]
        chosen: dict[int, str] = {}
        for name in columns:
            if chosen.setdefault(self._place(name), name) != name:
                raise DataError(f"The column {self.column(name)!r} is named twice.")
        if not chosen:
            raise DataError(f"{self.name} has no column left to read.")
        self._source.require_values(chosen)
        kinds = {place: kinds.get(place) or self._kind(place) for place in chosen}
        numeric = [place for place in chosen if kinds[place] == "number"]
        fields = []
        for place, name in chosen.items():
            notation = self._notation(place, numeric) if kinds[place] == "number" else None
            is_label = kinds[place] == "label"
            spelling = self._spelling(place, theirs.get(place, [])) if is_label else None
            fields.append(Field(place, name, notation, spelling))
        fields += [Field(place, None) for place in self._margins(numeric) if place not in chosen]
        sample = self._source.sample
        ordinary = ordinary_labels(sample[each.place] for each in fields if not each.notation)
        return Scan(self._source, fields, self._options, usual_words(sample[0]), ordinary)

    def _margins(self, numeric: list[int]) -> list[int]:
        """Where the label of a summary row stands, whichever columns are in use."""
        worded = (p for p in range(len(self._names))[:_WITNESSES] if self._kind(p) == "label")
        places = {0, *islice(worded, 3), *(place - 1 for place in numeric if place)}
        return sorted(place for place in places if cells.is_text(self._source.sample[place]))

    def first_cells(self, name: str) -> list[str]:
        """As written, without the blank ones."""
        places = [self._place(name)]
        for batch in self._source.batches(places):
            [column] = batch.columns(places)
            return list(filter(None, cells.trimmed(column[:SAMPLE_ROWS]).to_pylist()))
        return []

    def with_copies(self, scan: Scan, names: Sequence[str]) -> Scan:
        """The scan, with these columns as they are written, each under its `copy_name`."""
        self._source.require_values(list(map(self._place, names)))
        copies = [Field(self._place(name), self.copy_name(name)) for name in dict.fromkeys(names)]
        return replace(scan, fields=[*scan.fields, *copies])

    @staticmethod
    def copy_name(name: str) -> str:
        return f"\0{name}"

    def _spelling(self, place: int, known: list[Any]) -> Spelling:
        sample, is_numbers = self._source.sample[place], self._kind(place) == "number"
        if is_numbers and cells.is_text(sample):
            is_numbers = self._witness(place).is_plain
        if known:  # text that is all numbers, such as 3.1 and 3.10, came from a column of them
            is_numbers &= all(looks_numeric(str(label)) for label in known)
            is_numbers |= all(isinstance(label, Real | np.bool_) for label in known)
        decimal = (self._notation(place, []).decimal or ".") if is_numbers else None
        return Spelling.of(sample, known, decimal, self._options)

    def _notation(self, place: int, in_use: list[int]) -> Notation:
        source, options = self._source, self._options
        if not cells.is_text(source.sample[place]):
            return Notation(missing=missing_words(options))
        if place in source.stored_numbers:
            options = replace(options, decimal=".")

        def witnesses(places: Sequence[int]) -> Iterator[Clues]:
            typed = (p for p in places[:_WITNESSES] if p not in source.stored_numbers)
            return (self._witness(p) for p in typed if cells.is_text(source.sample[p]))

        every = witnesses(range(len(self._names)))
        own = self._witness(place)
        return Notation.of(own, witnesses(in_use), every, source.semicolons, options)


def _keys(name: str) -> tuple[str, str, str]:
    """From the strictest match to the loosest."""
    return cells.tidy(name), cells.fold(name), re.sub("[_-]", "", cells.fold(name))
