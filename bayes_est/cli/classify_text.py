"""Labelled documents for the `classify` command: a column of a table, or a folder of folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from bayes_est.base.text import counted
from bayes_est.cli.reading import whole_frame
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.storage.inputs import parquet_parts
from bayes_est.storage.output import as_path
from bayes_est.tables.cells import fold, tidy
from bayes_est.tables.options import ReadOptions
from bayes_est.tables.tables import open_table

_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx"}


def read(
    path: str,
    target: str | None,
    text: str | None,
    reading: ReadOptions,
    known: Iterable[Any] = (),
) -> tuple[list[str | None], list[Any], str]:
    """The documents, their labels, and a remark that may be empty.

    `known` holds the classes of the training data, so that test data is spelled like them.
    """
    folder = as_path(path)
    if folder.is_dir() and not (text and any(parquet_parts(folder))):
        return _from_folder(folder, reading, known)
    if target is None or text is None:
        raise ModelError("Name the column of classes with --target and that of text with --text.")
    with open_table(path, reading, [target, text]) as table:
        if table.column(target) == table.column(text):
            raise ModelError(f"--target and --text both name the column {table.column(text)!r}.")
        spelt = {target: classes} if (classes := list(known)) else None
        frame = whole_frame(table.select([text, target], labels=[target], text=[text], known=spelt))
    texts = [cell if isinstance(cell, str) else None for cell in frame[text]]
    return texts, frame[target].tolist(), _about_blanks(texts)


def _about_blanks(texts: Iterable[str | None]) -> str:
    blank = sum(not text or text.isspace() for text in texts)
    return f"Empty, and so judged by the class prior: {counted(blank, 'document')}." * bool(blank)


def _from_folder(
    folder: Path, reading: ReadOptions, known: Iterable[Any]
) -> tuple[list[str | None], list[Any], str]:
    entries = sorted(entry for entry in folder.iterdir() if _is_wanted(entry.name))
    files = {entry.name: list(_files(entry)) for entry in entries if entry.is_dir()}
    classes = _labels([name for name in files if files[name]], reading, known)
    if not classes:
        raise DataError(
            f"{folder} has no subfolder with files. Give each class a subfolder of text files."
        )
    texts: list[str | None] = [_text(file, reading) for name in classes for file in files[name]]
    labels = [label for name, label in classes.items() for _ in files[name]]
    remarks = [_about_blanks(texts)]
    if unused := [entry.name for entry in entries if entry.name not in classes]:
        remarks.append(f"Left out, as loose files or empty folders: {listing(unused)}.")
    return texts, labels, " ".join(filter(None, remarks))


def _is_wanted(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _CLUTTER


def _files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(filter(_is_wanted, folders))
        paths = (Path(parent, name) for name in sorted(filter(_is_wanted, names)))
        yield from (path for path in paths if path.is_file())


def _labels(names: list[str], reading: ReadOptions, known: Iterable[Any]) -> dict[str, Any]:
    """The class of each subfolder."""
    if reading.spelling == "keep":
        return {name: name for name in names}
    first: dict[str, str] = {}
    for name in names:
        if (other := first.setdefault(fold(name), name)) != name and reading.spelling is None:
            raise DataError(
                f"The subfolders {other!r} and {name!r} differ only in spelling. Say "
                "--spelling merge if they are one class, or --spelling keep if they are two."
            )
    spelt = {key: tidy(name) for key, name in first.items()} | {fold(str(k)): k for k in known}
    return {name: spelt[fold(name)] for name in names}


def _text(file: Path, reading: ReadOptions) -> str:
    encoding = reading.encoding or "UTF-8"
    try:
        text = file.read_text(encoding)
        if "\0" not in text:
            return text
    except UnicodeError:
        pass
    raise DataError(
        f"{file} is not text in {encoding}. Name its encoding with --encoding (such as cp1252, "
        "latin-1 or utf-16), or move the file out if it is not text."
    )
