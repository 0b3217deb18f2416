"""Tables from files as people save them: CSV and TSV, gzipped or piped, Parquet and workbooks."""

from __future__ import annotations

import difflib
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayes_est.errors import DataError, listing
from bayes_est.io import cells
from bayes_est.io.asides import usual_words
from bayes_est.io.labels import Spelling
from bayes_est.io.numbers import Evidence, Notation, looks_numeric, missing_words
from bayes_est.io.options import ReadOptions
from bayes_est.io.output import PathLike, as_path
from bayes_est.io.scan import Field, Scan
from bayes_est.io.source import SAMPLE_ROWS, Source
from bayes_est.io.summaries import ordinary_labels
from bayes_est.lazy import pd

STANDARD_INPUT = "-"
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
    """The whole file as a pandas DataFrame. The other arguments are those of `Table.select`."""
    with open_table(path, options, [*(columns or ()), *numbers, *labels, *text]) as table:
        select = partial(table.select, columns, numbers=numbers, text=text, known=known)
        frame = select(labels=labels).frame()
        # The caller may yet use any column as labels, so long identifiers must keep their digits.
        floats = frame.select_dtypes(float).drop(columns=list(numbers), errors="ignore")
        for name in floats.columns[(floats.abs().max() >= 2**53).to_numpy()]:
            with suppress(DataError):
                exact = select(labels=[*labels, name]).frame()[name].reindex(frame.index)
                if exact.dtype.kind != "f" and all(isinstance(x, int) for x in exact.dropna()):
                    frame[name] = exact if exact.dtype.kind == "i" else pd.array(list(exact))
        return frame.reset_index(drop=True)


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
    path = as_path(given)
    name = path.name
    try:
        if str(given) == STANDARD_INPUT:
            path, name = _spooled(sys.stdin.buffer, scratch), "standard input"
        elif not (path.is_file() or path.is_dir()):  # a named pipe can be read only once
            with path.open("rb") as pipe:
                path = _spooled(pipe, scratch)
        path = path.resolve()
        if path.is_dir() or (magic := _magic(path)).startswith(b"PAR1"):
            from bayes_est.io.parquet import Parquet

            parts = list(parquet_parts(path)) if path.is_dir() else [path]
            return Parquet(path, parts, name or path.name)
    except OSError as error:
        raise DataError(f"Cannot read {given}: {error.strerror or error}.") from None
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


def _magic(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def parquet_parts(folder: Path) -> Iterator[Path]:
    """By name or by content, less what writers hide behind a dot or an underscore."""
    for part in sorted(folder.rglob("*")):
        is_hidden = any(name.startswith((".", "_")) for name in part.relative_to(folder).parts)
        is_named = part.suffix.lower() in (".parquet", ".parq", ".pq")
        if part.is_file() and not is_hidden and (is_named or _magic(part).startswith(b"PAR1")):
            yield part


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
        self._source.require_values(chosen)
        kinds = {place: kinds.get(place) or self._kind(place) for place in chosen}
        numeric = [place for place in chosen if kinds[place] == "number"]
        fields = [
            Field(place, name, self._notation(place, numeric))
            if place in numeric
            else Field(place, name, spelling=self._spelling(place, theirs.get(place, [])))
            if kinds[place] == "label"
            else Field(place, name)
            for place, name in chosen.items()
        ]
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
        batch = next(self._source.batches(places := [self._place(name)]), None)
        column = (
            next(iter(batch.columns(places)))[:SAMPLE_ROWS] if batch else pa.array([], pa.string())
        )
        return list(filter(None, cells.trimmed(cells.as_text(column)).to_pylist()))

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
            witness = self._witness(place)
            is_numbers = witness.filled > 0 and not witness.has_codes and not witness.unit
        if known and all(isinstance(label, Real | np.bool_) for label in known):
            is_numbers = True
        elif known:  # text that is all numbers, such as 3.1 and 3.10, came from a column of them
            is_numbers &= all(looks_numeric(str(label)) for label in known)
        decimal = (self._notation(place, []).decimal or ".") if is_numbers else None
        return Spelling.of(sample, known, decimal, self._options)

    def _notation(self, place: int, in_use: list[int]) -> Notation:
        source, options = self._source, self._options
        if not cells.is_text(source.sample[place]):
            return Notation(missing=missing_words(options))
        if place in source.stored_numbers:
            options = replace(options, decimal=".")

        def witnesses(places: Sequence[int]) -> Iterator[Evidence]:
            typed = (p for p in places[:_WITNESSES] if p not in source.stored_numbers)
            return (self._witness(p) for p in typed if cells.is_text(source.sample[p]))

        every = witnesses(range(len(self._names)))
        own = self._witness(place)
        return Notation.of(own, witnesses(in_use), every, source.semicolons, options)


def _keys(name: str) -> tuple[str, str, str]:
    """From the strictest match to the loosest."""
    return cells.tidy(name), cells.fold(name), re.sub("[_-]", "", cells.fold(name))
