"""Writing a file without ever leaving half of one."""

import os
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bayes_est.errors import DataError

type PathLike = str | os.PathLike[str]


def writable(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """The path, checked before long work starts."""
    path = Path(path).expanduser()
    if path.is_dir() or not path.parent.is_dir():
        problem = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
        raise DataError(f"Cannot write {path}: {problem}.")
    if path.exists() and any(_is_read_as(path, source) for source in inputs):
        raise DataError(f"Cannot write {path}: it is an input of this command.")
    if path.exists() and not path.is_file():
        raise DataError(f"Cannot write {path}: it is not an ordinary file.")
    return path


def _is_read_as(path: Path, source: PathLike) -> bool:
    try:
        if str(source) == "-":
            return os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()))
        source = Path(source).expanduser()
        in_folder = path.suffix == ".parquet" and path.resolve().is_relative_to(source.resolve())
        return in_folder or path.samefile(source)
    except (OSError, ValueError, RuntimeError):  # not a file at all, such as a model's text
        return False


def version_of(path: Path) -> tuple[int, int] | None:
    """Changes whenever the file is replaced."""
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file that takes the place of `path` once it is complete."""
    path = path.resolve()
    temporary = path.with_name(f".bayes-est-{secrets.token_hex(6)}.tmp")
    try:
        # Never more open to others than the file that it replaces.
        temporary.touch(mode=path.stat().st_mode & 0o777 | 0o600 if path.exists() else 0o666)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            temporary.chmod(path.stat().st_mode)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
