"""Whether chains can be trusted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Values
from bayes_est.base.text import counted
from bayes_est.results.mixing import by_ranks

MAX_R_HAT = 1.01
MIN_EFFECTIVE = 400
EFFECTIVE_DRAWS = 4000
"""What a posterior that is known by draws should have."""
MAX_PARETO_K = 0.7


@dataclass(frozen=True, eq=False)
class Convergence:
    labels: list[str]
    r_hat: Array
    ess_bulk: Array
    ess_tail: Array
    divergences: int
    modes: int = 1
    """How many the chains were started at."""

    @classmethod
    def of(cls, elements: Values, divergences: int = 0) -> Convergence:
        """From each element's draws, (chain, draw). Elements that are all NaN are passed over."""
        elements = {k: v for k, v in elements.items() if not np.isnan(v).all()}
        series = np.stack(list(elements.values()))
        if series.shape[1] == 1:  # R-hat needs two chains, so the halves of one stand in
            half = series.shape[2] // 2
            series = series[..., : 2 * half].reshape(len(series), 2, half)
        if series.shape[2] < 8:
            unknown = np.full(len(series), np.nan)
            return cls(list(elements), unknown, unknown, unknown, divergences)
        with np.errstate(all="ignore"):
            r_hat, bulk, tail = by_ranks(series)
        return cls(list(elements), r_hat, bulk, tail, divergences)

    @property
    def effective(self) -> float:
        """The fewest effective draws of any element, in its bulk or its tails."""
        return float(np.nan_to_num(np.minimum(self.ess_bulk, self.ess_tail)).min())

    @property
    def problems(self) -> list[str]:
        problems = []
        worst = int(np.nan_to_num(self.r_hat, nan=np.inf).argmax())
        if np.isnan(self.r_hat[worst]):
            problems.append(f"R-hat of {self.labels[worst]} is undefined (too few distinct draws)")
        elif self.r_hat[worst] > MAX_R_HAT:
            problems.append(
                f"the chains differ (R-hat of {self.labels[worst]} is {self.r_hat[worst]:.3f})"
            )
            if self.modes > 1:
                problems.append(
                    f"the posterior has {self.modes} modes, which chains seldom cross (if these "
                    "are a mixture's components changing places, put them in order)"
                )
        if self.effective < MIN_EFFECTIVE:
            problems.append(f"there are only {self.effective:.0f} effective draws, under 400")
        if self.divergences:
            problems.append(f"the sampler had {counted(self.divergences, 'divergence')}")
        return problems


@dataclass(frozen=True, eq=False)
class Run:
    """Draws that lead with chain and draw, and how the sampler fared."""

    values: Values
    statistics: Values
    convergence: Convergence
    settings: dict[str, Any]
