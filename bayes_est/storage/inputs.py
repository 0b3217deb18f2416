"""Telling an input by its content, so that a saved fit counts none twice."""

import gzip
import hashlib
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bayes_est.errors import DataError
from bayes_est.storage.output import as_path
from bayes_est.storage.record import Counted

_CHUNK = 1 << 20
_TELLING_BYTES = 100  # shorter files can begin alike by chance


@dataclass(frozen=True)
class Input:
    path: str
    """Can be read more than once."""
    is_copy: bool
    """Of a stream, in this machine's temporary folder."""
    contents: tuple[Counted, ...]
    """One for a file, and one for each part of a folder."""
    repeats: str | None
    """How it repeats what was counted before, if it does."""


@contextmanager
def identified(given: str, sheet: str | None, counted: Sequence[Counted] = ()) -> Iterator[Input]:
    """Refuses, on leaving, an input that has changed meanwhile."""
    with rereadable(given) as (path, is_copy):
        before = _stamps(path)
        earlier = [each for each in counted if not (sheet and each.sheet) or each.sheet == sheet]
        try:
            found = [_identify(file, sheet, earlier) for file in before]
        except (OSError, EOFError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or error
            raise DataError(f"Cannot read {given}: {reason}.") from None
        repeats = next((how for _, how in found if how), None)
        yield Input(str(path) if is_copy else given, is_copy, tuple(c for c, _ in found), repeats)
        if _stamps(path) != before:
            raise DataError(f"{given} changed while it was read. Nothing was saved.")


@contextmanager
def rereadable(given: str) -> Iterator[tuple[Path, bool]]:
    """The path, and whether it is that of a copy: a pipe can be read only once."""
    path = as_path(given)
    if given != "-" and (path.is_file() or path.is_dir() or not path.exists()):
        yield path, False
        return
    with tempfile.TemporaryDirectory(prefix="bayes-est-") as scratch:
        copy = Path(scratch, "standard input" if given == "-" else path.name)
        with copy.open("wb") as file:
            if given == "-":
                shutil.copyfileobj(sys.stdin.buffer, file)
            else:
                with path.open("rb") as pipe:
                    shutil.copyfileobj(pipe, file)
        yield copy, True


def _stamps(path: Path) -> dict[Path, tuple[int, int]]:
    files = _parts(path) if path.is_dir() else [path] if path.exists() else []
    return {file: (file.stat().st_size, file.stat().st_mtime_ns) for file in files}


def _parts(folder: Path) -> list[Path]:
    """Its Parquet files that have rows. Empty ones are all alike."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def has_rows(file: Path) -> bool:
        try:
            return bool(pq.read_metadata(file).num_rows)
        except (OSError, pa.ArrowException):
            return False

    return list(filter(has_rows, parquet_parts(folder)))


def parquet_parts(folder: Path) -> Iterator[Path]:
    """By name or by content, less what writers hide behind a dot or an underscore."""
    for part in sorted(folder.rglob("*")):
        is_hidden = any(name.startswith((".", "_")) for name in part.relative_to(folder).parts)
        if part.is_file() and not is_hidden:
            with part.open("rb") as file:
                is_part = part.suffix.lower() in (".parquet", ".pq") or file.read(4) == b"PAR1"
            if is_part:
                yield part


def _identify(
    file: Path, sheet: str | None, earlier: Sequence[Counted]
) -> tuple[Counted, str | None]:
    starts = [each for each in earlier if each.size >= _TELLING_BYTES or each.name == file.name]
    size, digests = _digests(file, {each.size for each in starts})
    content = Counted(digests[size], size, file.name, sheet)
    for each in earlier:
        if each.sha256 == content.sha256:
            alias = f", as {each.name}" * (each.name != file.name)
            return content, f"{file.name} was counted before{alias}"
    for each in starts:
        if each.sha256 == digests.get(each.size):
            return content, f"{file.name} begins with all that was counted before as {each.name}"
    return content, None


def _digests(file: Path, lengths: Iterable[int]) -> tuple[int, dict[int, str]]:
    """Its size, and the SHA-256 of all of it and of its beginnings of these lengths."""
    with file.open("rb") as raw:
        is_packed = raw.read(2) == b"\x1f\x8b"  # gzip stamps the time on the same content
    digest, size, found = hashlib.sha256(), 0, {}
    with gzip.open(file) if is_packed else file.open("rb") as stream:
        for end in [*sorted(lengths), sys.maxsize]:
            while size < end and (chunk := stream.read(min(_CHUNK, end - size))):
                digest.update(chunk)
                size += len(chunk)
            found[size] = digest.hexdigest()
    return size, found
