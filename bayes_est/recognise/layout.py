"""The user's own dims and coords."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Values, diagonal, outer
from bayes_est.recognise.graph import ModelGraph
from bayes_est.recognise.kinds import op_name
from bayes_est.recognise.links import SYMMETRIC
from bayes_est.results.layout import Layout


@dataclass(frozen=True, eq=False)
class GraphLayout(Layout):
    symmetric: frozenset[str] = frozenset()
    constant: Mapping[str, Array] = field(default_factory=dict)
    """Cells that never change, such as a correlation's diagonal. Tables and checks skip them."""

    @classmethod
    def of(cls, model: Any, graph: ModelGraph) -> GraphLayout:
        coords = {dim: tuple(labels) for dim, labels in model.coords.items() if labels is not None}
        dims = {}
        for variable in (*graph.model.free_RVs, *graph.derived, *graph.model.observed_RVs):
            name, shape = variable.name, graph.trace.shape(variable)
            stated = list(model.named_vars_to_dims.get(name) or ())
            if len(stated) == len(shape):
                dims[name] = tuple(
                    # With missing values left out, the rows no longer match their labels.
                    dim + "_bis" * (dim in stated[:axis])
                    if dim is not None and len(coords.get(dim, range(size))) == size
                    else f"{name}_dim_{axis}"
                    for axis, (dim, size) in enumerate(zip(stated, shape, strict=True))
                )
        twins = {f"{dim}_bis": labels for dim, labels in coords.items()}
        return cls(dims, twins | coords, *_matrices(graph))

    def is_symmetric(self, name: str) -> bool:
        return name in self.symmetric

    def elements(self, name: str, shape: tuple[int, ...]) -> Iterator[tuple[str, tuple[int, ...]]]:
        for label, index in super().elements(name, shape):
            if name not in self.constant or not self.constant[name][index]:
                yield label, index


def _matrices(graph: ModelGraph) -> tuple[frozenset[str], Values]:
    symmetric = {rv.name for rv in graph.model.free_RVs if op_name(rv) in SYMMETRIC}
    square = [d for d in graph.derived if d.ndim > 1 and len({*graph.trace.shape(d)[-2:]}) == 1]
    constant = {}
    for rv in graph.model.free_RVs if not graph.discrete else ():
        if getattr(rv.owner.op, "ndim_supp", 0) and graph.model.rvs_to_transforms[rv]:
            points = graph.scattered[rv.name]
            constant[rv.name] = np.isclose(points, points[0], 1e-14, 0).all(axis=0)
    values = graph.derive(graph.scattered, square) if square and not graph.discrete else {}
    for name, matrix in ((d.name, values[d.name]) for d in square if values):
        if matrix.shape[-1] > 1 and np.all(
            abs(matrix - matrix.mT) < 1e-9 * outer(abs(diagonal(matrix)) ** 0.5)
        ):
            symmetric.add(name)
            if np.allclose(diagonal(matrix), 1, rtol=1e-12, atol=0):
                constant[name] = np.broadcast_to(np.eye(matrix.shape[-1]) > 0, matrix.shape[1:])
    return frozenset(symmetric), constant
