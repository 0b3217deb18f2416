"""Array work on every core. NumPy and Arrow let other threads run while they compute."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import islice, pairwise

_MOST_THREADS = 8


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The results in order. Each call has the caller's `np.errstate`."""
    items = list(items)
    if (threads := min(len(items), os.cpu_count() or 1, _MOST_THREADS)) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        calls = [pool.submit(copy_context().run, function, item) for item in items]
        return [call.result() for call in calls]


def stretches(length: int, size: int, start: int = 0) -> list[slice]:
    """From `start` up to `length`, each but the last of this size."""
    return [slice(*ends) for ends in pairwise([*range(start, length, size), length])]


def halves(length: int, least: int) -> list[slice]:
    """Or the whole, if it is short. Cuts that followed the number of cores would change digits."""
    return stretches(length, -(-length // 2)) if length >= least else [slice(0, length)]


def read_ahead[T](items: Iterator[T]) -> Iterator[T]:
    """Another thread makes each item while the one before it is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(_first, items)
        while found := coming.result():
            coming = pool.submit(_first, items)
            yield found.pop()


def _first[T](items: Iterator[T]) -> list[T]:
    return list(islice(items, 1))
