"""Each module here declares comparisons with `@benchmark`; `python -m reports.bench` runs them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


def close(ours: Any, theirs: Any) -> bool:
    return bool(np.allclose(ours, theirs, rtol=1e-8, atol=0))


@dataclass(frozen=True)
class Benchmark:
    work: str
    peer: str
    target: float
    """How many times faster than the peer we mean to be."""
    sides: Callable[[], tuple[Callable[[], Any], ...]]
    """Makes the data, and returns our call, the peer's and any of `others`. Each call returns its
    answer."""
    agree: Callable[[Any, Any], bool]
    judged_on: Literal["first", "repeat"]
    repeats: int
    first_target: float | None
    """A second target, for the first call of work that is judged on repeats."""
    others: dict[str, float]
    """Other work of ours against the same peer, with its targets."""


BENCHMARKS: dict[str, Benchmark] = {}


def benchmark(
    work: str,
    peer: str,
    target: float,
    agree: Callable[[Any, Any], bool] = close,
    judged_on: Literal["first", "repeat"] = "repeat",
    repeats: int = 5,
    first_target: float | None = None,
    others: dict[str, float] | None = None,
) -> Callable[[Any], Any]:
    def register(sides: Any) -> Any:
        BENCHMARKS[sides.__name__] = Benchmark(
            work, peer, target, sides, agree, judged_on, repeats, first_target, others or {}
        )
        return sides

    return register
