"""What given parameter values say about rows of data, old or new."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.arrays import Frozen
from bayes_est.base.arrays import Values
from bayes_est.errors import DataError, LimitExceeded, RowsNeeded, listing
from bayes_est.model import intake
from bayes_est.model.family import Estimator
from bayes_est.model.shapes import Shapes
from bayes_est.base.labelled import require_paired
from bayes_est.distributions.averaged import Average
from bayes_est.results.layout import Layout, merged_chains
from bayes_est.statistics.digest import ROWS_KEPT, Digest
from bayes_est.statistics.rows import Rows

MAX_POINTWISE_CELLS = 100_000_000
_CELLS_AT_ONCE = 1 << 22


class Outcomes(ABC):
    """`draws` lead with one axis of draws, except where chain and draw are named."""

    @abstractmethod
    def plug_in(self, values: Values, **conditions: Any) -> Frozen:
        """The distribution of a new row at one value of the parameters."""

    @abstractmethod
    def averaged(self, draws: Values, weights: Array, **conditions: Any) -> Frozen:
        """The distribution of a new row, averaged over weighted values."""

    @abstractmethod
    def log_likelihoods(self, draws: Values, data: Any = None, **columns: Any) -> Iterator[Array]:
        """Arrays of shape (draws, some rows), which together cover every row."""

    @abstractmethod
    def pointwise(self, chains: Values, rng: np.random.Generator) -> dict[str, Any]:
        """ArviZ's log_likelihood, posterior_predictive and observed_data, as datasets."""

    def frequencies(self) -> Array | None:
        """How many copies each row stands for, where that is not one."""
        return None

    prior_groups: Callable[[Values, np.random.Generator], dict[str, Any]]

    def beside(self, chains: Values, rng: np.random.Generator, pointwise: bool) -> dict[str, Any]:
        """The groups of a DataTree other than its posterior."""
        if not pointwise:
            return self.observed()
        return self.pointwise(chains, rng) | self.prior_groups(chains, rng)

    @abstractmethod
    def observed(self) -> dict[str, Any]:
        """ArviZ's observed_data, if all of it is at hand."""


def require_room(draws: int, cells_per_draw: int) -> None:
    if draws * cells_per_draw > MAX_POINTWISE_CELLS:
        raise LimitExceeded(
            f"A pointwise array may have {MAX_POINTWISE_CELLS:,} cells, and {draws:,} draws of "
            f"{cells_per_draw:,} values exceed that. Ask for fewer draws, or use "
            "posterior().loo(), whose memory is bounded."
        )


class EstimatorOutcomes(Outcomes):
    def __init__(self, estimator: Estimator, digest: Digest) -> None:
        self.estimator, self.digest = estimator, digest
        self.shapes = Shapes(estimator, digest)
        self._event_ndim = int(estimator.has_vector_rows)

    def rows(self, data: Any = None, **columns: Any) -> Rows:
        """Every row: the fit's own copy, or the same data given again."""
        if data is not None:
            return intake.all_rows(self.estimator, self.digest, data, **columns)
        if self.digest.rows is None or not self.digest.has_all_rows:
            held = f"a sample of {ROWS_KEPT:,}" if self.digest.rows else "none"
            raise RowsNeeded(
                f"This needs all {self.digest.n_rows:,} rows, and the fit holds {held} of them. "
                "loo(data) takes them again."
            )
        return self.digest.rows

    def kept_rows(self) -> Rows:
        """The fit's own copy of the rows, or its sample of them."""
        if self.digest.rows is None:
            raise RowsNeeded("This needs rows of data, and the fit holds only their statistics.")
        return self.digest.rows

    def frequencies(self) -> Array | None:
        return self.rows().weights

    def countable_rows(self, data: Any = None, **columns: Any) -> Rows:
        rows = self.rows(data, **columns)
        if not rows.whole_weights:
            raise DataError("Leaving one row out needs whole-number weights.")
        return rows

    def group_index(self, group: Any) -> Array:
        """Positions of the groups named by a predictive's `group=`; all of them for None."""
        groups = self.digest.groups
        if group is None:
            return np.arange(len(groups)) if groups is not None else np.array(0)
        where = {label: position for position, label in enumerate(groups or ())}
        try:
            return np.vectorize(where.__getitem__, otypes=[np.intp])(
                np.asarray(group, dtype=object)
            )
        except KeyError as error:
            raise DataError(
                f"{error} is not among the groups: {listing(where) or 'none'}."
            ) from None

    def conditions(self, group: Any, given: dict[str, Any]) -> tuple[Values, tuple[int, ...]]:
        """A predictive's checked arguments, and the shape of the batch of new rows."""
        require_paired({"group": group, **given})
        conditions = intake.checked_conditions(self.estimator, given, self.digest.labels)
        groups = self.group_index(group).shape
        if group is None and groups > (1,) and np.prod(np.shape(conditions.get("X", 0))[:-1]) > 1:
            raise DataError(
                "This fit has groups, and the rows of X do not say which they belong to. "
                "Pass group= with one label, or with one for each row."
            )
        try:
            return conditions, np.broadcast_shapes(groups, self.estimator.batch_of(conditions))
        except ValueError:
            advice = " Pass group= with one label, or with one for each row." * bool(groups)
            names = listing([*conditions, *["the groups"] * bool(groups)])
            raise DataError(f"The lengths of {names} differ.{advice}") from None

    def _theta(self, draws: Values, draw: Array, group: Array) -> Values:
        """Parameters at the broadcast of two index arrays."""
        return self.estimator.known | {
            name: draws[name][draw, group] if "group" in dims else draws[name][draw]
            for name, dims in self.shapes.dims.items()
        }

    def at_rows(self, draws: Values, rows: Rows) -> Frozen:
        """The distribution of each row under each draw, with the batch shape (draws, rows)."""
        theta = self._theta(draws, np.arange(_count(draws))[:, None], rows.codes)
        return self.estimator.likelihood(theta, **self.estimator.conditions(rows))

    def replicate(self, draws: Values, rows: Rows, rng: np.random.Generator) -> Array:
        """New data like `rows` for each draw; NaN for rows of a group without a posterior."""
        first = draws[next(iter(self.shapes.dims))][0]
        alive = np.ones(len(rows), dtype=bool)
        if self.shapes.independent_groups:
            alive = np.isfinite(first.reshape(len(first), -1)).all(axis=1)[rows.codes]
        size = (_count(draws), int(alive.sum()))
        drawn = self.at_rows(draws, rows[alive]).rvs(size=size, random_state=rng)
        if alive.all():
            return drawn
        replicates = np.full((_count(draws), *rows.y.shape), np.nan)
        replicates[:, alive] = drawn
        return replicates

    def plug_in(self, values: Values, group: Any = None, **conditions: Any) -> Frozen:
        single = {name: np.asarray(values[name])[None] for name in self.shapes.dims}
        theta = self._theta(single, np.array(0), self.group_index(group))
        given, _ = self.conditions(group, conditions)
        return self.estimator.labelled(
            self.estimator.likelihood(theta, **given), self.digest.labels
        )

    def averaged(
        self, draws: Values, weights: Array, group: Any = None, **conditions: Any
    ) -> Frozen:
        (given, batch), groups = self.conditions(group, conditions), self.group_index(group)
        average = Average(
            lambda index: self.estimator.likelihood(self._theta(draws, index, groups), **given),
            weights,
            batch,
            self._event_ndim,
        )
        return self.estimator.labelled(average, self.digest.labels)

    def log_likelihoods(self, draws: Values, data: Any = None, **columns: Any) -> Iterator[Array]:
        return self._log_likelihoods(draws, self.countable_rows(data, **columns))

    def _log_likelihoods(self, draws: Values, rows: Rows) -> Iterator[Array]:
        per_row = _count(draws) * max(1, rows.width) ** max(1, *map(len, self.shapes.dims.values()))
        step = max(1, _CELLS_AT_ONCE // per_row)
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            density = self.estimator.row_log_density(self.at_rows(draws, part), part)
            yield np.broadcast_to(density, (_count(draws), len(part)))

    def layout(self, rows: Rows) -> Layout:
        return Layout({"y": self.shapes.observed_dims(rows)}, self.shapes.coords)

    def pointwise(self, chains: Values, rng: np.random.Generator) -> dict[str, Any]:
        draws, rows = merged_chains(chains), self.countable_rows()
        require_room(_count(draws), int(self.digest.n) * int(np.prod(rows.y.shape[1:])))
        rows, lead = rows.repeated(), next(iter(chains.values())).shape[:2]
        logs = np.concatenate(
            [np.empty((_count(draws), 0)), *self._log_likelihoods(draws, rows)], 1
        )
        replicates = self.replicate(draws, rows, rng)
        layout = self.layout(rows)
        return {
            "log_likelihood": Layout({"y": ("row",)}).dataset({"y": logs.reshape(*lead, -1)}),
            "posterior_predictive": layout.dataset({"y": replicates.reshape(lead + rows.y.shape)}),
        } | self._observed(rows, replicates.dtype)

    def _observed(self, rows: Rows, dtype: Any) -> dict[str, Any]:
        """ArviZ reads whether a time ended from constant_data, under the name of the times."""
        groups = {"observed_data": rows.y.astype(dtype)}
        if "censored" in rows.columns:
            groups["constant_data"] = 1 - rows.columns["censored"].astype(int)
        return {name: self.layout(rows).dataset({"y": y}, lead=()) for name, y in groups.items()}

    def observed(self) -> dict[str, Any]:
        rows = self.digest.rows
        if rows is None or not self.digest.has_all_rows or rows.weights is not None:
            return {}
        return self._observed(rows, rows.y.dtype)


def _count(draws: Values) -> int:
    return len(next(iter(draws.values())))
