"""Tables from files as people save them: CSV and TSV, gzipped or piped, Parquet and workbooks."""

from __future__ import annotations

import difflib
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayes_est.errors import DataError, listing
from bayes_est.io import cells
from bayes_est.io.labels import Spelling
from bayes_est.io.numbers import Evidence, Notation
from bayes_est.io.options import ReadOptions
from bayes_est.io.output import PathLike
from bayes_est.io.scan import Field, Scan
from bayes_est.io.source import Source

STANDARD_INPUT = "-"
_PROSE_LENGTH = 80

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
    """The whole file as a pandas DataFrame. The other arguments are those of `Table.select`."""
    with open_table(path, options, [*(columns or ()), *numbers, *labels, *text]) as table:
        scan = table.select(columns, numbers=numbers, labels=labels, text=text, known=known)
        return scan.frame().reset_index(drop=True)


@contextmanager
def open_table(
    path: PathLike, options: ReadOptions | None = None, expect: Iterable[str | None] = ()
) -> Iterator[Table]:
    """The format is told from the content. `expect` helps to find the header and the sheet."""
    options = options or ReadOptions()
    names = [name for name in (*expect, *options.labels) if name]
    with tempfile.TemporaryDirectory(prefix="bayes-est-") as scratch:
        yield Table(_source(path, options, names, Path(scratch).resolve()), options)


def _source(given: PathLike, options: ReadOptions, expect: list[str], scratch: Path) -> Source:
    path = Path(given).expanduser()
    name = path.name
    try:
        if str(given) == STANDARD_INPUT:
            path, name = _spooled(sys.stdin.buffer, scratch), "standard input"
        elif path.is_dir():
            return _folder(path.resolve())
        elif not path.is_file():  # a named pipe can be read only once
            with path.open("rb") as pipe:
                path = _spooled(pipe, scratch)
        path = path.resolve()
        with path.open("rb") as file:
            magic = file.read(8)
    except OSError as error:
        raise DataError(f"Cannot read {given}: {error.strerror or error}.") from None
    if magic.startswith(b"PAR1"):
        from bayes_est.io.parquet import Parquet

        return Parquet([path], name)
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from bayes_est.io.workbook import Workbook

        return Workbook(path, name, options, expect)
    if magic.startswith(
        (b"\x89HDF", b"%PDF", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"ARROW1")
    ):
        raise DataError(f"{name} is not a table in CSV, TSV, gzip, Parquet or workbook format.")
    from bayes_est.io.delimited import Delimited

    return Delimited(path, name, options, expect, scratch)


def _spooled(stream: Any, scratch: Path) -> Path:
    path = scratch / "input"
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return path


def _folder(path: Path) -> Source:
    from bayes_est.io.parquet import Parquet

    parts = [
        part
        for part in sorted(path.rglob("*.parquet"))
        if part.is_file()
        and not any(p.startswith((".", "_")) for p in part.relative_to(path).parts)
    ]
    if not parts:
        raise DataError(f"{path.name} is a folder without .parquet files. Name a file in it.")
    return Parquet(parts, path.name)


class Table:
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
        self._evidence: dict[int, Evidence] = {}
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

    def _witness(self, place: int) -> Evidence:
        if place not in self._evidence:
            self._evidence[place] = Evidence(self._source.sample[place], self._options)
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
        stated: dict[str, Kind] = {}
        for names, kind in ((known or (), "label"), (labels, "label"), (numbers, "number")):
            stated |= dict.fromkeys(names, kind)  # type: ignore[arg-type]
        stated |= dict.fromkeys(text, "text")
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
        fields = [
            self._field(place, name, kinds.get(place) or self._kind(place), theirs.get(place, []))
            for place, name in chosen.items()
        ]
        if self._source.small or self._options.totals == "drop":
            fields += [
                Field(place, None, self._notation(place) if self._kind(place) == "number" else None)
                for place in range(len(self._names))
                if place not in chosen
            ]
        return Scan(self._source, fields, self._options)

    def with_copies(self, scan: Scan, names: Sequence[str]) -> Scan:
        """The scan, with these columns as they are written, each under its `copy_name`."""
        copies = [Field(self._place(name), self.copy_name(name)) for name in dict.fromkeys(names)]
        return replace(scan, fields=[*scan.fields, *copies])

    @staticmethod
    def copy_name(name: str) -> str:
        return f"\0{name}"

    def _field(self, place: int, name: str, kind: Kind, known: list[Any]) -> Field:
        if kind == "number":
            return Field(place, name, self._notation(place))
        if kind == "text":
            return Field(place, name)
        if self._has_numeric_labels(place, known):
            return Field(place, name, self._notation(place), is_label=True)
        spelling = Spelling.of(self._source.sample[place], known, self._options)
        return Field(place, name, spelling=spelling)

    def _has_numeric_labels(self, place: int, known: list[Any]) -> bool:
        """Then 1 and 1.0 are one label, 10 sorts after 9, and a dirty cell is no new class."""
        if known:
            return all(isinstance(label, Real | np.bool_) for label in known)
        if self._kind(place) != "number":
            return False
        if not cells.is_text(self._source.sample[place]):
            return True
        witness = self._witness(place)
        return witness.filled > 0 and not witness.has_codes and not witness.unit

    def _notation(self, place: int) -> Notation:
        source = self._source
        if not cells.is_text(source.sample[place]):
            return Notation.typed(self._options)
        # Fifty columns are witnesses enough, and keep a wide table from costing its square.
        texts = (p for p, column in enumerate(source.sample[:50]) if cells.is_text(column))
        others = map(self._witness, texts)
        return Notation.of(self._witness(place), others, source.semicolons, self._options)


def _keys(name: str) -> tuple[str, str, str]:
    """From the strictest match to the loosest."""
    return cells.tidy(name), cells.fold(name), re.sub("[_-]", "", cells.fold(name))
