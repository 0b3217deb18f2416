"""What values of a user's unknowns say about that model's data, old or new."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors

from bayes_est.base.arrays import Array, Frozen, Tensor, Values, count_of, subscript
from bayes_est.base.lazy import pd
from bayes_est.compiler.names import operation
from bayes_est.compiler.picker import Picker
from bayes_est.conjugate.block import Block
from bayes_est.distributions.averaged import Average
from bayes_est.distributions.base import as_distribution
from bayes_est.distributions.derived import Simulated, restored
from bayes_est.distributions.multivariate import Choice
from bayes_est.errors import DataError, ModelError, RowsNeeded, listing
from bayes_est.recognise.blocks import ReadObservation
from bayes_est.recognise.graph import ModelGraph
from bayes_est.recognise.kinds import arguments, op_name, uncensored
from bayes_est.recognise.links import Links
from bayes_est.recognise.new_rows import NewRows
from bayes_est.recognise.pieces import Mismatch, read
from bayes_est.recognise.simulate import along_draws, simulate
from bayes_est.results.layout import Layout, evenly, merged_chains
from bayes_est.results.outcomes import ROWS_REPLICATED, Outcomes, Replicas, Specimen, require_room

_CELLS_AT_ONCE = 1 << 22
_SIMULATIONS, _ROWS_PROBED = 4000, 1000


class GraphOutcomes(Outcomes):
    """A row is one term of the likelihood. Observed variables with the same dims share their rows;
    otherwise the rows of one follow those of another."""

    def __init__(self, graph: ModelGraph, layout: Layout) -> None:
        self.graph, self._layout = graph, layout
        self.summed_rows: Callable[[Tensor], Tensor | None] = lambda _: None
        """An observed variable's log densities with their labels summed out, if it has any."""
        self.variables: list[Tensor] = graph.model.observed_RVs
        self.data = {rv.name: y for rv, y in graph.model.observations.items()}
        self.discrete = all(rv.dtype.startswith(("int", "bool")) for rv in self.variables)
        self.shapes = {
            rv: y.shape[: y.ndim - getattr(rv.owner.op, "ndim_supp", 0)]
            for rv, y in graph.model.observations.items()
        }

    @cached_property
    def shares_rows(self) -> bool:
        dims = {
            (self._layout.dims.get(rv.name, ())[: len(shape)], shape)
            for rv, shape in self.shapes.items()
        }
        return len(dims) == 1 and (len(self.variables) == 1 or bool(next(iter(dims))[0]))

    @property
    def n_rows(self) -> int:
        sizes = [math.prod(shape) for shape in self.shapes.values()]
        return sizes[0] if self.shares_rows else sum(sizes)

    def new_rows(self, observed: str | None = None, **conditions: Any) -> NewRows:
        names = [rv.name for rv in self.variables]
        if observed is None and len(names) == 1:
            observed = names[0]
        if observed is None or observed not in names:
            raise ModelError(
                f"Say which variable to predict: observed= takes {listing(map(repr, names))}."
                if names
                else "The model has no observed variable to predict."
            )
        return NewRows(self.graph, self.graph.model[observed], conditions)

    def plug_in(self, values: Values, **conditions: Any) -> Frozen:
        rows = self.new_rows(**conditions)
        single = {name: np.asarray(value)[None] for name, value in values.items()}
        if rows.frozen is None:
            return self._simulated(rows, single, np.ones(1))
        return rows.frozen(*(argument[0] for argument in rows.arguments(single)))

    def averaged(self, draws: Values, weights: Array, **conditions: Any) -> Frozen:
        return self.average_of(self.new_rows(**conditions), draws, weights)

    def average_of(self, rows: NewRows, draws: Values, weights: Array) -> Frozen:
        require_room(len(weights), math.prod(rows.batch))
        if (frozen := rows.frozen) is None:
            return self._simulated(rows, draws, weights)
        arguments, each = rows.arguments(draws), np.indices(rows.batch, sparse=True)
        average = Average(
            lambda index: frozen(*(argument[(index, *each)] for argument in arguments)),
            weights,
            rows.batch,
            rows.event_ndim,
        )
        return Choice(average.average(lambda part: part.p)) if frozen is Choice else average

    def means(self, draws: Values, **conditions: Any) -> Array:
        return self.new_rows(**conditions).means(draws)

    def integrated(self, blocks: Sequence[Block], **conditions: Any) -> Frozen:
        point = {rv.name: v for rv, v in self.graph.trace.unknown.items()}
        closed = self._closed(blocks, conditions, of_mean=False)
        return self.plug_in(point, **conditions) if closed is None else closed

    def integrated_mean(self, blocks: Sequence[Block], **conditions: Any) -> Frozen | None:
        return self._closed(blocks, conditions, of_mean=True)

    def _closed(
        self, blocks: Sequence[Block], conditions: dict[str, Any], of_mean: bool
    ) -> Frozen | None:
        rows = self.new_rows(**conditions)
        if (found := _observation_of(rows.observed, blocks)) is None:
            return None
        (block, observation), batch = found, rows.batch
        links, linear = Links(rows.trace, self.graph.links.positive), observation.piece.linear_slot
        try:
            piece = read(rows.observed, rows.slots, links, batch, linear is not None, new=True)
            piece, estimator, columns, codes = observation.recipe.apply(piece, links)
        except Mismatch as reason:
            if of_mean:
                return None
            raise DataError(f"These values have no closed-form predictive: {reason}.") from None

        def arranged(column: Array) -> Array:
            core = np.shape(column)[1:]
            return np.broadcast_to(column, (piece.count, *core)).reshape(batch + core)

        law = block.law.take(arranged(codes)) if block.batch else block.law
        rules = [*estimator.condition_rules(), *(["X"] if linear is not None else [])]
        given = {name: arranged(columns[name]) for name in rules}
        inner = (estimator.mean_under if of_mean else estimator.predictive)(law, **given)
        if inner is None or (of_mean and piece.logged):
            return None
        inner = as_distribution(inner)
        if piece.is_plain:
            return inner
        return restored(inner, arranged(piece.shift), arranged(piece.stretch), piece.logged)

    def left_out(self, blocks: Sequence[Block], data: Any = None, **columns: Any) -> Array:
        """Where one row spans several variables of a block, by the chain rule: each is predicted
        from all the other rows, and from the variables before it in its own."""
        self.require_own_rows(data, columns)
        parts = []
        for rv in self.variables:
            if (found := _observation_of(rv, blocks)) is None:
                parts.append(self._fixed_rows(rv))
                continue
            block, observation = found
            later = block.observations[block.observations.index(observation) + 1 :]
            parts.append(
                block.left_out(observation, observation.rows, later if self.shares_rows else ())
            )
        return np.sum(parts, axis=0) if self.shares_rows else np.concatenate(parts)

    def log_constant(self) -> float:
        fixed = (rv for rv in self.variables if not self.graph.trace.parents(rv))
        return sum(float(self._fixed_rows(rv).sum()) for rv in fixed)

    def _fixed_rows(self, rv: Tensor) -> Array:
        """The log densities of a variable that depends on no unknown."""
        point = {leaf.name: value[None] for leaf, value in self.graph.trace.unknown.items()}
        return self.graph.densities.of_rows(rv, np.arange((self.shapes[rv] or (1,))[0]), point)[0]

    def _simulated(self, rows: NewRows, draws: Values, weights: Array) -> Frozen:
        rng, some = np.random.default_rng(0), equally_weighted(draws, weights, _SIMULATIONS)
        few = some if len(weights) > 1 else draws
        whole = not rows.observed.dtype.startswith("float")
        return Simulated(
            lambda: rows.simulate(some, rng),
            lambda x: rows.log_densities(x, few),
            lambda: rows.means(few),
            whole,
        )

    def log_likelihoods(self, draws: Values, data: Any = None, **columns: Any) -> Iterator[Array]:
        self.require_own_rows(data, columns)
        for together in [self.variables] if self.shares_rows else [[rv] for rv in self.variables]:
            yield from self._in_parts(together, draws)

    def _in_parts(self, together: list[Tensor], draws: Values) -> Iterator[Array]:
        length, *rest = self.shapes[together[0]] or (1,)
        at_once = max(1, _CELLS_AT_ONCE // count_of(draws) // max(1, math.prod(rest)))
        for start in range(0, length, at_once):
            rows = np.arange(start, min(start + at_once, length))
            yield reduce(np.add, (self._of_rows(rv, rows, draws) for rv in together))

    def _of_rows(self, rv: Tensor, rows: Array, draws: Values) -> Array:
        if (summed := self.summed_rows(rv)) is None:
            return self.graph.densities.of_rows(rv, rows, draws)
        return along_draws([Picker(self.graph.trace, rows)(summed)], self.graph.trace, draws)[0]

    def require_own_rows(self, data: Any, columns: dict[str, Any]) -> None:
        if data is not None or columns:
            raise ModelError("A PyMC model holds its own data, so loo() takes no arguments.")
        if not self.variables:
            raise RowsNeeded("This needs rows of data, and the model has no observed variable.")

    def replicate(self, draws: Values, rng: np.random.Generator) -> Values:
        """New data like the model's own, for each draw."""
        require_room(count_of(draws), sum(y.size for y in self.data.values()))
        given = {rv: draws[rv.name] for rv in self.graph.model.free_RVs}
        drawn = simulate(self.variables, given, count_of(draws), rng)
        return dict(zip(self.data, drawn, strict=True))

    def pointwise(self, chains: Values, rng: np.random.Generator) -> dict[str, Any]:
        draws, lead = merged_chains(chains), next(iter(chains.values())).shape[:2]
        self.require_own_rows(None, {})
        groups = self.observed()
        require_room(count_of(draws), sum(y.size for y in self.data.values()))
        with suppress(ModelError):  # a likelihood that cannot be drawn from still has its densities
            drawn = self.replicate(draws, rng)
            shaped = {name: value.reshape(lead + value.shape[1:]) for name, value in drawn.items()}
            groups["posterior_predictive"] = self._layout.dataset(shaped)
        logs, dims = {}, {}
        for rv, shape in self.shapes.items():
            parts = [np.empty((count_of(draws), 0)), *self._in_parts([rv], draws)]
            logs[rv.name] = np.concatenate(parts, axis=1).reshape(lead + shape)
            dims[rv.name] = self._layout.dims_of(rv.name, len(shape))[: len(shape)]
        dataset = Layout(dims, self._layout.coords).dataset(logs)
        if len(logs) > 1:
            # az.loo wants one variable, and az.loo_pit each by its name, which coordinates allow.
            first, name = dataset[self.variables[0].name], " + ".join(logs)
            flat = np.concatenate([each.reshape(*lead, -1) for each in logs.values()], axis=-1)
            joint = (
                (first.dims, sum(logs.values()))
                if self.shares_rows
                else ((*first.dims[:2], "term"), flat)
            )
            dataset = dataset.set_coords(list(logs)).assign({name: joint})
        return {"log_likelihood": dataset} | groups

    def observed(self) -> dict[str, Any]:
        ended = {
            rv.name: 1 * (self.data[rv.name] < self.graph.trace.value(arguments(rv)[-1]))
            for rv in self.variables
            if uncensored(rv) is not rv and not self.graph.trace.sources(arguments(rv)[-1])
        }
        copies = {name: y.copy() for name, y in self.data.items()}
        groups = {"observed_data": copies, "constant_data": ended}
        return {k: self._layout.dataset(values, lead=()) for k, values in groups.items() if values}

    def prior_predictive(self, draws: Values, rng: np.random.Generator) -> dict[str, Any]:
        drawn = {name: value[None] for name, value in self.replicate(draws, rng).items()}
        return (
            {"prior_predictive": self._layout.dataset(drawn)} if drawn else {}
        ) | self.observed()

    def specimens(self) -> Iterator[Specimen]:
        def at(rows: NewRows, draws: Values) -> Frozen:
            first = subscript(slice(None), *[0] * len(rows.batch))
            assert rows.frozen
            return rows.frozen(*(value[first] for value in rows.arguments(draws)))

        for name in self.data:
            if any(operation(v) == "Scan" for v in ancestors([self.graph.model[name]])):
                continue  # it would run in Python, once for each draw
            with suppress(ModelError):  # not every likelihood has a predictive
                rows = self.new_rows(name)
                if rows.frozen and not rows.event_ndim and np.prod(rows.batch) <= _ROWS_PROBED:
                    yield Specimen(name, partial(at, rows), partial(self.integrated, observed=name))

    def replicas(self, draws: Values, rng: np.random.Generator) -> list[Replicas]:
        cells = sum(y.size for y in self.data.values())
        replicates = self.replicate(evenly(draws, max(250, 15_000_000 // max(cells, 1))), rng)
        found = []
        for rv, shape in self.shapes.items():
            y, drawn = self.data[rv.name], replicates[rv.name]
            y, drawn = (
                y.reshape(math.prod(shape), -1),
                drawn.reshape(len(drawn), math.prod(shape), -1),
            )
            rows = rng.permutation(len(y))[:ROWS_REPLICATED]
            labels = self._layout.coords.get(self._layout.dims_of(rv.name, 2)[-1])
            kind: Any = "count" if y.dtype.kind != "f" else "continuous"
            if op_name(rv) == "CategoricalRV" and len(self.variables) == 1:
                kind, labels = "category", range(int(max(y.max(), drawn.max())) + 1)
            ended = self._ended(rv) if len(self.variables) == 1 else None
            if ended is not None:  # the check does its own censoring
                some = {k: evenly(draws, len(drawn))[k.name] for k in self.graph.model.free_RVs}
                drawn = simulate([uncensored(rv)], some, len(drawn), rng)[0].reshape(drawn.shape)
                ended = ended.ravel()[rows]
            found.append(Replicas(rv.name, y[rows], drawn[:, rows], labels, kind, ended))
        return found

    def _ended(self, rv: Tensor) -> Array | None:
        """Of positive times that are censored only from above, which ended."""
        trace, y = self.graph.trace, self.data[rv.name]
        if uncensored(rv) is rv or y.dtype.kind != "f" or trace.sources_of(arguments(rv)[-2:]):
            return None
        lower, upper = map(trace.value, arguments(rv)[-2:])
        return y < upper if np.all(y > np.maximum(lower, 0)) and np.any(y >= upper) else None

    def table(self, data: Any = None, **columns: Any) -> Any:
        tables = [
            self.data[rv.name].reshape(math.prod(shape), -1) for rv, shape in self.shapes.items()
        ]
        if not self.shares_rows:
            widest = max((table.shape[1] for table in tables), default=1)
            tables = [np.pad(table, [(0, 0), (0, widest - table.shape[1])]) for table in tables]
        table = np.concatenate(tables or [np.empty((0, 1))], axis=int(self.shares_rows))
        return pd.DataFrame(table, dtype=float).add_prefix("y").assign(weight=1.0)


def equally_weighted(draws: Values, weights: Array, count: int) -> Values:
    """Taken evenly through the weights, which is steadier than choosing at random."""
    chosen = np.searchsorted(np.cumsum(weights / weights.sum()), (np.arange(count) + 0.5) / count)
    return {name: value[chosen] for name, value in draws.items()}


def _observation_of(rv: Tensor, blocks: Sequence[Block]) -> tuple[Block, ReadObservation] | None:
    pairs: Any = ((block, each) for block in blocks for each in block.observations)
    return next((pair for pair in pairs if pair[1].name == rv.name), None)
