"""The user's own dims and coords."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bayes_est.results.layout import Layout


@dataclass(frozen=True, eq=False)
class ModelLayout(Layout):
    symmetric: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls, model: Any, shapes: Mapping[str, tuple[int, ...]], symmetric: frozenset[str]
    ) -> ModelLayout:
        dims = {}
        for name, shape in shapes.items():
            stated = list(model.named_vars_to_dims.get(name) or ())
            if len(stated) == len(shape):
                # With missing values left out, the rows no longer match their labels.
                lengths = (
                    len(model.coords.get(dim) or range(n))
                    for dim, n in zip(stated, shape, strict=True)
                )
                stated = [
                    d if n == m else None for d, n, m in zip(stated, shape, lengths, strict=True)
                ]
                dims[name] = tuple(
                    f"{name}_dim_{axis}" if dim is None else dim + "_bis" * (dim in stated[:axis])
                    for axis, dim in enumerate(stated)
                )
        coords = {dim: tuple(labels) for dim, labels in model.coords.items() if labels is not None}
        return cls(
            dims, {f"{dim}_bis": labels for dim, labels in coords.items()} | coords, symmetric
        )

    def is_symmetric(self, name: str) -> bool:
        return name in self.symmetric
