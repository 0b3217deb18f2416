"""The outcomes of an estimator: rows of one family, with their groups and columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Frozen, Values, count_of, expand
from bayes_est.base.labelled import factorise_rows, require_paired
from bayes_est.base.lazy import pd
from bayes_est.base.text import label_text
from bayes_est.conjugate.block import Block
from bayes_est.distributions.averaged import Average
from bayes_est.distributions.base import as_distribution
from bayes_est.errors import DataError, RowsNeeded, listing
from bayes_est.model import intake
from bayes_est.model.family import Family
from bayes_est.model.shapes import Shapes
from bayes_est.results.layout import Layout, merged_chains
from bayes_est.results.outcomes import ROWS_REPLICATED, Outcomes, Replicas, Specimen, require_room
from bayes_est.statistics.digest import ROWS_KEPT, Digest, Labels
from bayes_est.statistics.rows import Rows

_CELLS_AT_ONCE = 1 << 22
_GROUPS_PROBED, _CELLS_REPLICATED = 10, 10_000
_PART_OF_THE_DATA = ("trials", "censored")
"""Extras that change what was observed, unlike an exposure, which is a choice of model."""


class FamilyOutcomes(Outcomes):
    def __init__(self, estimator: Family, digest: Digest) -> None:
        self.estimator, self.digest = estimator, digest
        self.shapes = Shapes(estimator, digest)
        self._event_ndim = int(estimator.has_vector_rows)
        self.discrete = estimator.kind in ("count", "category", "count_vector")
        self.has_mass_at_zero = estimator.wraps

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
            if groups and isinstance(groups[0], tuple):
                if isinstance(group, tuple | str):
                    return np.array(where[group])
                codes, labels = factorise_rows(group, "group")
                return np.array([where[labels[c] if c >= 0 else None] for c in codes], np.intp)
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
        theta = self._theta(draws, np.arange(count_of(draws))[:, None], rows.codes)
        return self.estimator.likelihood(theta, **self.estimator.conditions(rows))

    def _alive(self, draws: Values, rows: Rows) -> Array:
        if not self.shapes.independent_groups:
            return np.ones(len(rows), dtype=bool)
        first = draws[next(iter(self.shapes.dims))][0]
        return np.isfinite(first.reshape(len(first), -1)).all(axis=1)[rows.codes]

    def replicate(self, draws: Values, rows: Rows, rng: np.random.Generator) -> Array:
        """New data like `rows` for each draw; NaN for rows of a group without a posterior."""
        alive = self._alive(draws, rows)
        size = (count_of(draws), int(alive.sum()))
        drawn = self.at_rows(draws, rows[alive]).rvs(size=size, random_state=rng)
        if alive.all():
            return drawn
        replicates = np.full((count_of(draws), *rows.y.shape), np.nan)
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

    def integrated(self, blocks: Sequence[Block], group: Any = None, **conditions: Any) -> Frozen:
        law = blocks[0].posterior
        law = law if group is None else law.take(self.group_index(group))
        given, _ = self.conditions(group, conditions)
        predictive = as_distribution(self.estimator.predictive(law, **given))
        return self.estimator.labelled(predictive, self.digest.labels)

    def means(self, draws: Values, group: Any = None, **conditions: Any) -> Array:
        (given, batch), count = self.conditions(group, conditions), count_of(draws)
        theta = self._theta(draws, expand(np.arange(count), len(batch)), self.group_index(group))
        row = self.estimator.likelihood(theta, **given)
        means = row.p if self.estimator.kind == "category" else row.mean()
        event = (
            np.shape(means)[-1:] if self._event_ndim or self.estimator.kind == "category" else ()
        )
        return np.broadcast_to(means, (count, *batch, *event))

    def integrated_mean(
        self, blocks: Sequence[Block], group: Any = None, **conditions: Any
    ) -> Frozen | None:
        law = blocks[0].posterior
        law = law if group is None else law.take(self.group_index(group))
        return self.estimator.mean_under(law, **self.conditions(group, conditions)[0])

    def left_out(self, blocks: Sequence[Block], data: Any = None, **columns: Any) -> Array:
        return blocks[0].left_out(blocks[0].observations[0], self.countable_rows(data, **columns))

    def log_likelihoods(self, draws: Values, data: Any = None, **columns: Any) -> Iterator[Array]:
        return self._log_likelihoods(draws, self.countable_rows(data, **columns))

    def _log_likelihoods(self, draws: Values, rows: Rows) -> Iterator[Array]:
        per_row = count_of(draws) * max(1, rows.width) ** max(
            1, *map(len, self.shapes.dims.values())
        )
        step = max(1, _CELLS_AT_ONCE // per_row)
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            density = self.estimator.row_log_density(self.at_rows(draws, part), part)
            yield np.broadcast_to(density, (count_of(draws), len(part)))

    def layout(self, rows: Rows) -> Layout:
        return Layout({"y": self.shapes.observed_dims(rows)}, self.shapes.coords)

    def pointwise(self, chains: Values, rng: np.random.Generator) -> dict[str, Any]:
        draws, rows = merged_chains(chains), self.countable_rows()
        require_room(count_of(draws), int(self.digest.n) * int(np.prod(rows.y.shape[1:])))
        rows, lead = rows.repeated(), next(iter(chains.values())).shape[:2]
        logs = np.concatenate(
            [np.empty((count_of(draws), 0)), *self._log_likelihoods(draws, rows)], 1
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

    def prior_predictive(self, draws: Values, rng: np.random.Generator) -> dict[str, Any]:
        rows = self.kept_rows()
        require_room(count_of(draws), rows.y.size)
        drawn = self.replicate(draws, rows, rng)
        simulated = self.layout(rows).dataset({"y": drawn[None]})
        return {"prior_predictive": simulated} | self._observed(rows, drawn.dtype)

    def specimens(self) -> Iterator[Specimen]:
        rows, groups = self.digest.rows, self.digest.groups

        def predictive(row: Rows, blocks: Sequence[Block]) -> Frozen:
            law = blocks[0].posterior if groups is None else blocks[0].posterior.take(row.codes)
            return self.estimator.predictive(law, **self.estimator.conditions(row))

        for first in np.unique(rows.codes, return_index=True)[1][:_GROUPS_PROBED] if rows else ():
            row = self.kept_rows()[first : first + 1]
            label = "y" if groups is None else f"y[{label_text(groups[row.codes[0]])}]"
            yield Specimen(label, partial(self.at_rows, rows=row), partial(predictive, row), row.y)

    def replicas(self, draws: Values, rng: np.random.Generator) -> list[Replicas]:
        """Of unweighted rows, from the groups that have a posterior."""
        rows = self.kept_rows()
        # A hurdle matches the share of zeros by construction, and they would hide the amounts.
        rows = rows[self._alive(draws, rows) & (rows.y > 0 if self.has_mass_at_zero else True)]
        width, total = int(np.prod(rows.y.shape[1:])), rows.frequencies.sum()
        most = max(100, min(ROWS_REPLICATED, _CELLS_REPLICATED // width))
        if rows.whole_weights and total <= 100 * most:
            rows = rows.repeated().thinned(most)
        else:
            chosen = rng.choice(len(rows), int(min(most, total)), p=rows.frequencies / total)
            rows = replace(rows[chosen], weights=None)
        each, size, name = self.at_rows(draws, rows), (count_of(draws), len(rows)), self.digest.name
        if self.has_mass_at_zero:
            each, name = each.amount, f"{name} above 0"
        drawn = each.rvs(size=size, random_state=rng).reshape(*size, width)
        kind: Any = self.estimator.kind.removesuffix("_vector").replace("vector", "continuous")
        ended = rows.columns["censored"] == 0 if np.any(rows.columns.get("censored", 0)) else None
        observed = rows.y.reshape(-1, width)
        return [Replicas(name, observed, drawn, self._labels, kind, ended, rows.group)]

    @property
    def _labels(self) -> Labels | None:
        return self.estimator.vector_labels(self.digest.labels)

    def taken_again(self, data: Any, columns: Mapping[str, Any]) -> dict[str, Any]:
        if data is None or self.digest.has_all_rows:
            return {}
        takes = {"weights", "y", *self.estimator.extras, *["by"] * (self.digest.groups is not None)}
        return {"data": data} | {name: value for name, value in columns.items() if name in takes}

    def table(self, data: Any = None, **columns: Any) -> Any:
        rows, labels = self.rows(data, **columns), self._labels or ()
        if self.estimator.kind == "category":
            numeric = all(isinstance(label, int | float) for label in labels)
            y = [np.array(labels, dtype=float if numeric else str)[rows.y.astype(np.intp)]]
        elif rows.y.ndim == 2:
            named = all(isinstance(label, str) for label in labels)
            y = list(rows.y.T[np.argsort(labels)] if named else rows.y.T)
        else:
            y = [rows.y]
        extras = {name: rows.columns[name] for name in _PART_OF_THE_DATA if name in rows.columns}
        columns = {f"y{i}": column for i, column in enumerate(y)}
        if self.digest.groups is not None:
            extras["group"] = np.array(list(map(str, self.digest.groups)))[rows.codes]
        return pd.DataFrame(columns | {"weight": rows.frequencies, "censored": 0.0} | extras)
