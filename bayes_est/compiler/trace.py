"""A graph at one value of its unknowns: what each variable holds, and what it depends on."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from pytensor.graph.traversal import toposort

from bayes_est.base.arrays import Array, Tensor
from bayes_est.compiler.names import operation
from bayes_est.compiler.unroll import remember


def value_inputs(variable: Tensor) -> list[Tensor]:
    """The inputs whose values matter, as opposed to their shapes alone."""
    name = operation(variable)
    if name in ("Shape", "Shape_i"):
        return []
    inputs: list[Tensor] = variable.owner.inputs
    return inputs[1:] if name == "Second" else inputs


class Trace:
    def __init__(self, unknown: Mapping[Tensor, Array], known: Mapping[Tensor, Array]) -> None:
        self.unknown, self.known = dict(unknown), dict(known)
        self._values: dict[Tensor, Any] = self.unknown | self.known
        self._sources = {leaf: frozenset([leaf]) for leaf in unknown}
        self._sources |= dict.fromkeys(known, frozenset())

    def value(self, variable: Tensor) -> Array:
        return remember(variable, self._values)

    def shape(self, variable: Tensor) -> tuple[int, ...]:
        return np.shape(self.value(variable))

    def sources(self, variable: Tensor) -> frozenset[Tensor]:
        """The unknowns on which its value depends."""
        if variable not in self._sources:
            for node in toposort([variable], blockers=list(self._sources)):
                found = [self._sources.get(v, ()) for v in value_inputs(node.outputs[0])]
                for output in node.outputs:
                    self._sources.setdefault(output, frozenset().union(*found))
        return self._sources.get(variable, frozenset())

    def sources_of(self, variables: Iterable[Tensor]) -> list[Tensor]:
        """In the order in which the unknowns were declared."""
        found = frozenset().union(*map(self.sources, variables))
        return [leaf for leaf in self.unknown if leaf in found]

    def parents(self, rv: Tensor) -> list[Tensor]:
        return self.sources_of(rv.owner.inputs)
