"""Array work on every core. NumPy and Arrow let other threads run while they compute."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import copy_context
from functools import cache
from itertools import islice, pairwise
from typing import Any

_MOST_THREADS = 8


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The results in order. Each call has the caller's `np.errstate`."""
    items = list(items)
    if (threads := min(len(items), os.cpu_count() or 1, _MOST_THREADS)) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        calls = [pool.submit(copy_context().run, function, item) for item in items]
        return [call.result() for call in calls]


def one_blas_thread() -> AbstractContextManager[object]:
    """For work that has threads of its own, or many small products. NumPy and SciPy each have
    BLAS threads, which would spend their time waiting on each other."""
    return _thread_pools(with_scipy="scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")


@cache
def _thread_pools(with_scipy: bool) -> Any:
    """Finding them is slow, and finds only those of libraries that are loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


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
