"""When compiled loops are worth their wait. Small inputs never load Numba."""

import importlib
from typing import Any

WORTH_COMPILING = 50_000_000
"""Operations that take NumPy about as long as Numba takes to load its cache."""
MOST_CLASSES = 256


def pays(operations: int) -> bool:
    return operations >= WORTH_COMPILING


def kernels() -> Any:
    return importlib.import_module("bayes_est.classify.table.kernels")
