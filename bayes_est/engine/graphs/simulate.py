"""The observed variables at given values of the unknowns: densities, arguments and new data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_graph

from bayes_est.arrays import Array, Tensor, Values
from bayes_est.engine.compiler.kernel import PYTHON, quiet_rewrites
from bayes_est.engine.compiler.unroll import Replay
from bayes_est.engine.graphs.rows import Picker
from bayes_est.engine.graphs.snapshot import Snapshot
from bayes_est.engine.graphs.trace import Trace
from bayes_est.engine.logp import log_densities
from bayes_est.engine.program import replaced


def along_draws(outputs: Sequence[Tensor], trace: Trace, draws: Values) -> list[Array]:
    """Each output at each draw, with the draws along a first axis."""
    leaves = trace.sources_of(outputs)
    replay = Replay(outputs, leaves, trace.unknown | trace.known)
    count = len(next(iter(draws.values())))
    results: list[Array] = []
    for draw in range(count):
        values = replay(*(np.asarray(draws[leaf.name][draw]) for leaf in leaves))
        results = results or [np.empty((count, *np.shape(value))) for value in values]
        for result, value in zip(results, values, strict=True):
            result[draw] = value
    return results


class Densities:
    """PyMC's own log density of every variable, row by row."""

    def __init__(self, model: Snapshot, trace: Trace) -> None:
        self._model = model
        self._stand_ins = {rv: rv.type(rv.name) for rv in model.free_RVs}
        self.trace = Trace({self._stand_ins[rv]: v for rv, v in trace.unknown.items()}, {})

    @cached_property
    def _terms(self) -> dict[Tensor, Tensor]:
        # Data enter as inputs, which spares PyTensor from folding and hashing them.
        observed = {rv: value.type() for rv, value in self._model.rvs_to_values.items()}
        data = {observed[rv]: value for rv, value in self._model.observations.items()}
        self.trace = Trace(self.trace.unknown, data)
        return log_densities(self._stand_ins | observed)

    def totals(self, rvs: Sequence[Tensor], draws: Values) -> tuple[Array, Array]:
        """At each draw, the sum of the terms, and of their sizes, which sets its rounding error."""
        terms = [self._terms[rv] for rv in rvs]
        sums = [pt.add(0.0, 0.0, *(f(term).sum() for term in terms)) for f in (pt.identity, abs)]
        total, size = along_draws(sums, self.trace, draws)
        return total, size

    def of_rows(self, rv: Tensor, rows: Array, draws: Values) -> Array:
        """For some positions along the first axis: an array of (draws, those rows' elements)."""
        term = pt.atleast_1d(self._terms[rv])
        if len(rows) < self.trace.shape(term)[0]:
            term = Picker(self.trace, rows)(term)
        return along_draws([term.ravel()], self.trace, draws)[0]


def simulate(
    outputs: Sequence[Tensor],
    draws: Mapping[Tensor, Array],
    count: int,
    rng: np.random.Generator,
) -> list[Array]:
    """Draw every random variable behind the outputs, except those whose `draws` are given."""
    stand_ins = {rv: rv.type() for rv in draws}
    graphs, seed = replaced(list(outputs), stand_ins), int(rng.integers(2**62))
    with quiet_rewrites():
        function: Any = compile_graph(
            list(stand_ins.values()), graphs, seed, mode=PYTHON, on_unused_input="ignore"
        )
    with np.errstate(all="ignore"):
        drawn = [function(*(value[i] for value in draws.values())) for i in range(count)]
    return [np.stack(column) for column in zip(*drawn, strict=True)]
