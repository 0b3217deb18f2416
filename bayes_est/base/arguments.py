"""Seeds and counts as users give them."""

from typing import Any

import numpy as np

from bayes_est.base.arrays import Seed
from bayes_est.errors import ModelError


def require_counts(**counts: Any) -> None:
    for name, count in counts.items():
        if not isinstance(count, int | np.integer) or count < 1:
            raise ModelError(f"{name} must be a whole number, 1 or more, not {count!r}.")


def generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ModelError(f"seed must be a whole number, 0 or more, not {seed!r}.") from None


def whole_seed(seed: Seed) -> int:
    """A seed that can be reported, and given back to repeat the run."""
    drawn = int(generator(seed).integers(2**31))
    return int(seed) if isinstance(seed, int | np.integer) and seed < 2**63 else drawn
