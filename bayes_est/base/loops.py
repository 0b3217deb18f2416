"""Loops that Numba compiles. Importing this loads it, which takes a good part of a second."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any]) -> Any:
    options = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # there is nowhere to write a cache
        return numba.njit(**options)(function)
