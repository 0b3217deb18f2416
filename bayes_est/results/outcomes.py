"""What given parameter values say about rows of data, old or new."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bayes_est.base.arrays import Array, Frozen, Values
from bayes_est.conjugate.block import Block
from bayes_est.errors import LimitExceeded

MAX_POINTWISE_CELLS = 100_000_000
ROWS_REPLICATED = 2000


@dataclass(frozen=True, eq=False)
class Specimen:
    """One row, whose likelihood averaged over the posterior must be its predictive."""

    label: str
    at: Callable[[Values], Frozen]
    """Its distribution at each draw."""
    predictive: Callable[[Sequence[Block]], Frozen]
    """In closed form. It is the first of the batch."""
    y: Array | None = None


@dataclass(frozen=True, eq=False)
class Replicas:
    """Some rows of an observed variable, beside as many simulated at each draw."""

    name: str
    observed: Array
    """(rows, columns)."""
    drawn: Array
    """(draws, rows, columns)."""
    labels: Sequence[Any] | None
    """Of the categories, or of the columns."""
    kind: Literal["continuous", "count", "category"]
    ended: Array | None = None
    """Of censored times, which of them ended. The simulated ones all do."""
    groups: Array | None = None
    """Each row's position among the groups."""


class Outcomes(ABC):
    """`draws` lead with one axis of draws, and `chains` with chain and draw."""

    discrete: bool
    has_mass_at_zero: bool = False
    """Whether a zero has a probability, where other values have a density."""

    @abstractmethod
    def plug_in(self, values: Values, **conditions: Any) -> Frozen:
        """The distribution of a new row at one value of the parameters."""

    @abstractmethod
    def averaged(self, draws: Values, weights: Array, **conditions: Any) -> Frozen:
        """The distribution of a new row, averaged over weighted values."""

    @abstractmethod
    def integrated(self, blocks: Sequence[Block], **conditions: Any) -> Frozen:
        """The distribution of a new row, averaged over the blocks' posterior."""

    @abstractmethod
    def means(self, draws: Values, **conditions: Any) -> Array:
        """The mean of each new row at each draw; of a category, the probability of each."""

    def integrated_mean(self, blocks: Sequence[Block], **conditions: Any) -> Frozen | None:
        """The distribution of that mean under the blocks' posterior, if it has a closed form."""
        return None

    @abstractmethod
    def log_likelihoods(self, draws: Values, data: Any = None, **columns: Any) -> Iterator[Array]:
        """Arrays of shape (draws, some rows), which together cover every row."""

    @abstractmethod
    def left_out(self, blocks: Sequence[Block], data: Any = None, **columns: Any) -> Array:
        """Each row's log density given the others, from the blocks."""

    @abstractmethod
    def pointwise(self, chains: Values, rng: np.random.Generator) -> dict[str, Any]:
        """ArviZ's log_likelihood, posterior_predictive and observed_data, as datasets."""

    @abstractmethod
    def observed(self) -> dict[str, Any]:
        """ArviZ's observed_data, if all of it is at hand."""

    @abstractmethod
    def prior_predictive(self, draws: Values, rng: np.random.Generator) -> dict[str, Any]:
        """ArviZ's prior_predictive and observed_data, as datasets."""

    @abstractmethod
    def specimens(self) -> Iterator[Specimen]: ...

    @abstractmethod
    def replicas(self, draws: Values, rng: np.random.Generator) -> list[Replicas]: ...

    @abstractmethod
    def table(self, data: Any = None, **columns: Any) -> Any:
        """A DataFrame of the rows and their weights, in one form for every model."""

    def taken_again(self, data: Any, columns: Mapping[str, Any]) -> dict[str, Any]:
        """What `loo` needs of data that was given again."""
        return {}

    def log_constant(self) -> float:
        """The log density of the observed variables that depend on no unknown."""
        return 0.0

    def frequencies(self) -> Array | None:
        """How many copies each row stands for, where that is not one."""
        return None


def require_room(draws: int, cells_per_draw: int) -> None:
    if draws * cells_per_draw > MAX_POINTWISE_CELLS:
        raise LimitExceeded(
            f"A pointwise array may have {MAX_POINTWISE_CELLS:,} cells, and {draws:,} draws of "
            f"{cells_per_draw:,} values exceed that. Ask for fewer draws, or use "
            "posterior().loo(), whose memory is bounded."
        )
