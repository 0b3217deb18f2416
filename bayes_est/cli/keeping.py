"""What the commands that save share: one writer at a time, and no fit lost to a slip."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from bayes_est.cli.reading import note, stated_options
from bayes_est.storage import saving
from bayes_est.storage.inputs import Input
from bayes_est.storage.output import previous_of
from bayes_est.storage.record import History
from bayes_est.tables.options import ReadOptions


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The system frees the lock when its holder dies, so none is ever stale."""
    real = path.resolve()
    lock = FileLock(real.with_name(f".{real.name}.lock"))
    try:
        held = lock.acquire(timeout=1)
    except Timeout:
        note(f"Waiting for another command to finish with {path}.")
        held = lock.acquire()
    with held:
        yield


def save_first(
    fitted: Any, path: Path, columns: Mapping[str, Any], reading: ReadOptions, source: Input
) -> None:
    """Save what was fitted to one input."""
    with locked(path):
        replaces = path.exists()
        history = History(columns, stated_options(reading), source.contents)
        saving.save(fitted, path, history, keep_previous=True)
    if replaces:
        note(f"What {path} held before is now in {previous_of(path).name}.")


def workers_for(source: Input, scheduler: str | None) -> str | None:
    if scheduler is None or not source.is_copy:
        return scheduler
    note(f"Workers cannot read {Path(source.path).name} as it is, so it is read on this machine.")
    return None
