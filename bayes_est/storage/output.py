"""Writing a file without ever leaving half of one."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from bayes_est.errors import DataError

type PathLike = str | os.PathLike[str]


def as_path(given: PathLike) -> Path:
    """With "~" as the home folder. `Path.expanduser` would fail on a file named "~a.csv"."""
    return Path(os.path.expanduser(given))  # noqa: PTH111


def writable(path: PathLike, inputs: Iterable[PathLike] = (), keep_previous: bool = False) -> Path:
    """The path, checked before long work starts."""
    path, inputs = as_path(path), list(inputs)
    if problem := _obstacle(path, inputs):
        raise DataError(f"Cannot write {path}: {problem}.")
    if keep_previous and path.exists():
        writable(previous_of(path), inputs)
    return path


def _obstacle(path: Path, inputs: list[PathLike]) -> str | None:
    if not path.parent.is_dir():
        return f"there is no folder {path.parent}"
    if not path.exists():
        return None
    if path.is_dir():
        return "it is a folder"
    if any(_is_read_as(path, source) for source in inputs):
        return "it is an input of this command, or lies in a folder that is"
    if not path.is_file():
        return "it is not an ordinary file"
    # Renaming onto a file needs no permission from the file, and root needs none at all.
    if not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        return "it is read-only"
    return None


def _is_read_as(path: Path, source: PathLike) -> bool:
    try:
        if str(source) == "-":
            return os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
        source = as_path(source)
        if not source.is_dir():
            return path.samefile(source)
        links = (entry for entry in source.rglob("*") if entry.is_symlink())
        return any(_holds(entry, path) for entry in chain([source], links))
    except (OSError, ValueError, RuntimeError):  # not a file at all, such as a model's text
        return False


def _holds(entry: Path, path: Path) -> bool:
    """Also where the entry is a link to the file, or to a folder above it."""
    return entry.exists() and path.resolve().is_relative_to(entry.resolve())


def previous_of(path: Path) -> Path:
    """Where what a command replaced is kept."""
    real = path.resolve()
    return real.with_name(f"{real.name}.previous")


def version_of(path: Path) -> tuple[int, int] | None:
    """Changes whenever the file is replaced."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


@contextmanager
def replacing(path: Path, keep_previous: bool = False) -> Iterator[Path]:
    """A temporary file that takes the place of `path` once it is complete."""
    path = path.resolve()
    with _in_place_of(path, like=path) as temporary:
        yield temporary
        if keep_previous and path.exists():
            with _in_place_of(previous_of(path), like=path) as copy:
                shutil.copyfile(path, copy)


@contextmanager
def _in_place_of(path: Path, like: Path) -> Iterator[Path]:
    temporary = path.with_name(f".bayes-est-{secrets.token_hex(6)}.tmp")
    try:
        # Never more open to others than the file that it replaces or copies.
        temporary.touch(mode=like.stat().st_mode & 0o777 | 0o600 if like.exists() else 0o666)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if like.exists():
            temporary.chmod(like.stat().st_mode)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
