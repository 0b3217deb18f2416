"""A point estimate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Frozen, Values, plain
from bayes_est.base.text import Tabular, with_error
from bayes_est.distributions.base import as_distribution
from bayes_est.errors import listing
from bayes_est.results.layout import Layout
from bayes_est.results.named import ByName, given
from bayes_est.results.outcomes import Outcomes

DEGENERATE = "; degenerate, because the data fit perfectly"


def by_name(values: Values, layout: Layout | None = None) -> ByName[Array]:
    return ByName({name: plain(value) for name, value in values.items()}, layout)


class Mode(ByName[Array]):
    """A lower maximum. `log_ratio` is its log density minus the highest one's."""

    def __init__(self, values: Values, log_ratio: Array) -> None:
        super().__init__(by_name(values))
        self.log_ratio = plain(log_ratio)


@dataclass(eq=False, repr=False)
class Estimate(Tabular, ByName[Array]):
    """A verified maximum, by parameter: a float, or an array with the parameter's shape.

    >>> mle = be.Normal().fit([1.0, 2.0, 6.0]).mle()
    >>> round(mle["mu"], 6), round(mle.se["mu"], 3)
    (3.0, 1.247)
    """

    method: str
    _items: Values
    se: Mapping[str, Array]
    """From the curvature at the maximum; NaN at a boundary or a corner."""
    boundary: Mapping[str, Array]
    """For each element, whether it is at an end of its range."""
    log_density: float
    """The log likelihood, plus the log prior for a MAP."""
    variables: Sequence[str]
    """The variables in which this is the joint mode."""
    _layout: Layout
    _outcomes: Outcomes
    other_modes: Sequence[Mode] = ()
    undefined: Mapping[Any, str] = field(default_factory=dict)
    """Groups that have no maximum and are NaN, each with the reason."""
    latent: Sequence[str] = ()
    """The unknowns that were integrated out. Their values are their modes given the others."""
    searched: bool = True
    """False if it is the closed form's mode, at which PyMC's density was found to be level."""

    def __post_init__(self) -> None:
        self._items, self.se = dict(by_name(self._items)), by_name(dict(self.se), self._layout)
        self.boundary, self.variables = ByName(self.boundary, self._layout), tuple(self.variables)
        self.on_boundary = any(np.any(flags) for flags in self.boundary.values())
        self.degenerate = self.log_density == np.inf
        """Whether the data fit perfectly, so that the spread is zero."""

    def predictive(self, X: Any = None, **conditions: Any) -> Frozen:
        """The plug-in distribution of a new row."""
        return as_distribution(self._outcomes.plug_in(self.with_inner(), **given(conditions, X=X)))

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        flat = [self._layout.first_elements(dict(v), most) for v in (self, self.se, self.boundary)]
        rows = [
            [label, with_error(value, flat[1][label]), "on the boundary" if flat[2][label] else ""]
            for label, value in flat[0].items()
        ]
        others = (
            f"; {len(self.other_modes)} lower mode(s) in .other_modes" if self.other_modes else ""
        )
        others += f"; {listing(self.latent)} integrated out" * bool(self.latent)
        return f"{self.method} ± standard error{others}{DEGENERATE * self.degenerate}", rows
