"""When compiled loops are worth their wait, and threads. Small inputs never load Numba."""

import importlib
from collections.abc import Callable
from typing import Any

from bayes_est.base.threads import in_threads, stretches

WORTH_COMPILING = 50_000_000
"""Operations that take NumPy about as long as Numba takes to load its cache."""
MOST_CLASSES, MOST_JOINT_COLUMNS = 256, 48
"""Beyond these, NumPy and BLAS are faster."""
_ROWS_EACH_TASK = 1 << 17


def pays(operations: int) -> bool:
    return operations >= WORTH_COMPILING


def by_stretches[T](work: Callable[[int, int], T], rows: int) -> list[T]:
    """`work(first, last)` for each stretch of rows, on all cores. The stretches do not depend on
    how many there are, so no digit does."""
    parts = stretches(rows, _ROWS_EACH_TASK) or [slice(0, 0)]
    return in_threads(lambda part: work(part.start, part.stop), parts)


def kernels() -> Any:
    return importlib.import_module("bayes_est.classify.table.kernels")
