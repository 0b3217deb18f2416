"""One thread at a time inside PyTensor.

Its operations keep their working storage on themselves, and its rewrites change global settings.
Compiled kernels have neither fault, and run outside the lock.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

PYTENSOR = threading.RLock()


@contextmanager
def quiet_rewrites() -> Iterator[None]:
    """PyTensor logs a traceback for a rewrite that it then skips without harm. It also spends a
    tenth of its time on noting where each new variable was made."""
    from pytensor import config

    logger = logging.getLogger("pytensor.graph.rewriting.basic")
    with PYTENSOR, config.change_flags(traceback__limit=0):
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            yield
        finally:
            logger.setLevel(level)


if TYPE_CHECKING:
    built_once = cached_property
else:

    class built_once(cached_property):
        """If two threads both built machine code, the first's would be freed while it ran."""

        def __get__(self, instance, owner=None):
            with quiet_rewrites():
                return super().__get__(instance, owner)
