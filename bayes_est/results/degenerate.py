"""The estimate from data that fit perfectly."""

from collections.abc import Sequence

import numpy as np

from bayes_est.base.arrays import Values
from bayes_est.results.estimate import Estimate
from bayes_est.results.layout import Layout
from bayes_est.results.outcomes import Outcomes

DEGENERATE = "; degenerate, because the data fit perfectly"


class DegenerateEstimate(Estimate):
    """The density grows without bound as the spread goes to zero, and `values` are the limit.

    `found` holds those that the optimiser located; they have no error left.
    """

    degenerate = True

    def __init__(
        self,
        method: str,
        values: Values,
        found: Estimate,
        variables: Sequence[str],
        layout: Layout,
        outcomes: Outcomes,
    ) -> None:
        values = {name: values[name] for name in layout.dims}
        super().__init__(
            method,
            values,
            se={k: np.full(np.shape(v), 0.0 if k in found else np.nan) for k, v in values.items()},
            boundary={k: np.full(np.shape(v), k not in found) for k, v in values.items()},
            log_density=np.inf,
            variables=variables,
            other_modes=(),
            undefined={},
            layout=layout,
            outcomes=outcomes,
        )

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        heading, rows = super()._tabulate(most)
        return heading + DEGENERATE, rows
