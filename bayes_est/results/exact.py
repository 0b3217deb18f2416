"""The closed-form posterior of independent blocks."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Frozen, Values
from bayes_est.conjugate.block import Block
from bayes_est.conjugate.law import Law
from bayes_est.distributions.base import as_distribution
from bayes_est.errors import LimitExceeded, NoOptimum
from bayes_est.results.estimate import by_name
from bayes_est.results.named import given
from bayes_est.results.posterior import Posterior, Subject, about_rows


class ExactPosterior(Posterior):
    source, method = "exact", "The posterior is a closed form."

    def __init__(self, blocks: Sequence[Block], subject: Subject) -> None:
        self.blocks = blocks
        self.degenerate = any(block.certain for block in blocks)
        super().__init__({k: v for block in blocks for k, v in block.marginals().items()}, subject)

    @property
    def law(self) -> Law:
        """The posterior in its prior's form; of the first block, if there are several."""
        return self.blocks[0].law

    @cached_property
    def mode(self) -> Mapping[str, Array]:
        mode = {k: v for b in self.blocks for k, v in b.named(b.posterior.mode()).items()}
        if mode and all(np.isnan(value).all() for value in mode.values()):
            raise NoOptimum("The posterior has no single mode: its density is unbounded or flat.")
        return by_name(self._subject.complete(mode), self.layout)

    @property
    def _evidence(self) -> tuple[float, float]:
        self._subject.require_proper_prior("the evidence is undefined")
        total = sum(block.log_evidence for block in self.blocks) + self.outcomes.log_constant()
        rounding = 4e-16 * sum(block.cancelled for block in self.blocks)
        if rounding > max(0.01, 1e-9 * abs(total)):
            raise LimitExceeded(
                f"With counts this large, rounding leaves the log evidence uncertain by "
                f"{rounding:.1g}. Compare such fits by loo(), which keeps its digits."
            )
        return total, 0.0

    def predictive(self, X: Any = None, **conditions: Any) -> Frozen:
        return self.outcomes.integrated(self.blocks, **given(conditions, X=X))

    def expected(self, X: Any = None, **conditions: Any) -> Frozen:
        closed = self.outcomes.integrated_mean(self.blocks, **given(conditions, X=X))
        return super().expected(X, **conditions) if closed is None else as_distribution(closed)

    def left_out(self, data: Any, columns: dict[str, Any]) -> tuple[Array, str]:
        densities = self.outcomes.left_out(self.blocks, data, **columns)
        problem = "the posterior of the other rows is improper: NaN"
        return densities, about_rows(np.isnan(densities), problem)

    def group_marginals(self, name: str) -> Callable[[Array], Frozen] | None:
        return next(filter(None, (block.group_marginals(name) for block in self.blocks)), None)

    def draw_values(self, rng: np.random.Generator, chains: int, draws: int) -> Values:
        lead = (chains, draws)
        drawn: Values = {}
        for block in self.blocks:
            drawn |= block.named(block.posterior.draw(rng, lead), lead)
        return self._subject.complete(drawn)
