"""Progress of long work, on standard error. Short work shows nothing."""

import sys
import time
from collections.abc import Iterator, Sequence

_QUIET_SECONDS, _LINE_SECONDS = 4.0, 15.0


class Progress:
    """On a terminal it rewrites one line. Anywhere else it writes a line now and then."""

    def __init__(self, task: str) -> None:
        self._task, self._next, self._open = task, time.monotonic() + _QUIET_SECONDS, False

    def __call__(self, share: float) -> None:
        if (now := time.monotonic()) >= self._next:
            self._open = sys.stderr.isatty()
            self._next = now + (0.2 if self._open else _LINE_SECONDS)
            text = f"{self._task}: {share:.0%}"
            print(text, end="\r" if self._open else "\n", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._open:
            print(" " * (len(self._task) + 6), end="\r", file=sys.stderr, flush=True)


def stepped[T](items: Sequence[T], task: str) -> Iterator[T]:
    progress = Progress(task)
    try:
        for done, item in enumerate(items):
            progress(done / len(items))
            yield item
    finally:
        progress.close()
