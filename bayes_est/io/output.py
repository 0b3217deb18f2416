"""Writing a file without ever leaving half of one."""

import os
import secrets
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
    if path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise DataError(f"Cannot write {path}: it is an input of this command.")
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file that takes the place of `path` once it is complete."""
    path = path.resolve()
    temporary = path.with_name(f".bayes-est-{secrets.token_hex(6)}.tmp")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            temporary.chmod(path.stat().st_mode)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
