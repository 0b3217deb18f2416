"""A point estimate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.arrays import Frozen
from bayes_est.base.arrays import Values
from bayes_est.base.arrays import plain
from bayes_est.distributions.base import as_distribution
from bayes_est.results.layout import Layout
from bayes_est.results.named import ByName, given
from bayes_est.results.outcomes import Outcomes
from bayes_est.base.text import Tabular
from bayes_est.base.text import with_error


def by_name(values: Values) -> ByName[Array]:
    return ByName({name: plain(value) for name, value in values.items()})


class Mode(ByName[Array]):
    """A lower maximum. `log_ratio` is its log density minus the highest one's."""

    def __init__(self, values: Values, log_ratio: Array) -> None:
        super().__init__(by_name(values))
        self.log_ratio = plain(log_ratio)


class Estimate(Tabular, ByName[Array]):
    """A verified maximum: `est["mu"]`, with its standard error in `est.se["mu"]`."""

    degenerate: bool = False
    """Whether the data fit perfectly, so that the spread is zero."""

    def __init__(
        self,
        method: str,
        values: Values,
        *,
        se: Values,
        boundary: Values,
        log_density: float,
        variables: Sequence[str],
        other_modes: Sequence[Mode],
        undefined: Mapping[Any, str],
        layout: Layout,
        outcomes: Outcomes,
    ) -> None:
        super().__init__(by_name(values))
        self.method = method
        self.se = by_name(se)
        """From the curvature at the maximum; NaN at a boundary or a corner."""
        self.boundary = ByName(boundary)
        """For each element, whether it is at an end of its range."""
        self.on_boundary = any(np.any(flags) for flags in boundary.values())
        self.log_density = log_density
        """The log likelihood, plus the log prior for a MAP."""
        self.variables = tuple(variables)
        """The variables in which this is the joint mode."""
        self.other_modes = list(other_modes)
        self.undefined = dict(undefined)
        """Groups that have no maximum and are NaN, each with the reason."""
        self._layout, self._outcomes = layout, outcomes

    def predictive(self, X: Any = None, **conditions: Any) -> Frozen:
        """The plug-in distribution of a new row."""
        return as_distribution(self._outcomes.plug_in(dict(self), **given(conditions, X=X)))

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        flat = [self._layout.first_elements(dict(v), most) for v in (self, self.se, self.boundary)]
        rows = [
            [label, with_error(value, flat[1][label]), "on the boundary" if flat[2][label] else ""]
            for label, value in flat[0].items()
        ]
        others = (
            f"; {len(self.other_modes)} lower mode(s) in .other_modes" if self.other_modes else ""
        )
        return f"{self.method} ± standard error{others}", rows
