"""A private copy of a model and its data, which neither changes the model nor follows it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob.transforms import IntervalTransform
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import clone_get_equiv
from pytensor.graph.traversal import ancestors, graph_inputs

from bayes_est.arrays import Tensor
from bayes_est.engine.compiler.names import operation
from bayes_est.engine.compiler.unroll import evaluate
from bayes_est.engine.convert import is_random
from bayes_est.engine.internals import default_transform
from bayes_est.errors import DataError, ModelError, listing


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The attributes that it shares with `pm.Model` are those that `Program` reads."""

    free_RVs: list[Tensor]
    observed_RVs: list[Tensor]
    potentials: list[Tensor]
    deterministics: list[Tensor]
    rvs_to_values: dict[Tensor, Tensor]
    """Of the observed variables: constants."""
    rvs_to_transforms: dict[Tensor, Any]
    rvs_to_initial_values: dict[Tensor, Any]
    data: dict[str, Tensor]
    """The `pm.Data` variables."""
    n_missing: int
    incomplete: list[Tensor]
    """The observed variables whose missing values were left out."""
    dims: dict[str, tuple[str | None, ...]]
    coords: dict[str, tuple[Any, ...] | None]

    @classmethod
    def of(cls, model: Any) -> Snapshot:
        _require_supported(model)
        imputed = _imputed(model)
        free = [rv for rv in model.free_RVs if rv not in imputed]
        if not free:
            raise ModelError("The model has nothing to estimate: it has no unobserved variable.")
        derived = [d for d in model.deterministics if imputed.isdisjoint(ancestors([d]))]
        chosen = {rv: model.rvs_to_transforms.get(rv) or default_transform(rv) for rv in free}
        # An interval's ends may be the model's own variables, so they are copied along with it.
        ends = {
            rv: [end if end is None else pt.as_tensor(end) for end in t.args_fn(*rv.owner.inputs)]
            for rv, t in chosen.items()
            if isinstance(t, IntervalTransform)
        }
        bounds = [end for pair in ends.values() for end in pair if end is not None]
        copy = _copied([*free, *model.observed_RVs, *model.potentials, *derived, *bounds])
        chosen |= {rv: _interval(*map(copy.get, pair)) for rv, pair in ends.items()}
        stems = [rv.name.removesuffix("_unobserved") for rv in imputed]
        for stem in stems:
            copy[model[f"{stem}_observed"]].name = stem
        values = evaluate([model.rvs_to_values[rv] for rv in model.observed_RVs], {})
        return cls(
            [copy[rv] for rv in free],
            [copy[rv] for rv in model.observed_RVs],
            [copy[term] for term in model.potentials],
            [copy[variable] for variable in derived],
            {
                copy[rv]: pt.constant(np.array(value))
                for rv, value in zip(model.observed_RVs, values, strict=True)
            },
            {copy[rv]: transform for rv, transform in chosen.items()},
            {copy[rv]: model.rvs_to_initial_values.get(rv) for rv in free},
            {data.name: copy[data] for data in model.data_vars if data in copy},
            sum(map(_size, imputed)),
            [copy[model[f"{stem}_observed"]] for stem in stems],
            {name: tuple(dims) for name, dims in model.named_vars_to_dims.items()},
            dict(model.coords),
        )

    def __getitem__(self, name: str) -> Tensor:
        named = (*self.free_RVs, *self.deterministics, *self.observed_RVs)
        return next(variable for variable in named if variable.name == name)

    @property
    def observations(self) -> dict[Tensor, Any]:
        return {rv: self.rvs_to_values[rv].data for rv in self.observed_RVs}

    def with_transforms(self, chosen: Mapping[Tensor, Any]) -> Snapshot:
        return replace(self, rvs_to_transforms=self.rvs_to_transforms | dict(chosen))


def _require_supported(model: Any) -> None:
    if other := [rv.name for rv in model.basic_RVs if not isinstance(rv.type, pt.TensorType)]:
        raise ModelError(
            f"{listing(other)} come from pymc.dims. Declare them with the plain distributions, "
            "such as pm.Normal(..., dims=)."
        )
    for rv in model.observed_RVs:
        if any(map(is_random, ancestors([model.rvs_to_values[rv]]))):
            raise ModelError(f"{rv.name} is observed on a minibatch. Pass all of its data.")
        if operation(observed := model.rvs_to_values[rv]) == "Cast" and "int" in rv.dtype:
            given, cast = map(np.ravel, evaluate([observed.owner.inputs[0], observed], {}))
            for row in np.flatnonzero(given != cast)[:1]:
                raise DataError.at_row(row, rv.name, f"{given[row]:.12g}", "a whole number")


def _imputed(model: Any) -> set[Tensor]:
    """The unknowns that PyMC makes of missing observations, where nothing else needs them."""
    observed = {rv.name for rv in model.observed_RVs}
    others = [*model.observed_RVs, *model.potentials]
    found = set()
    for rv in model.free_RVs:
        stem = rv.name.removesuffix("_unobserved")
        if stem != rv.name and f"{stem}_observed" in observed:
            users = [*others, *(other for other in model.free_RVs if other is not rv)]
            if not any(variable.owner is rv.owner for variable in ancestors(users)):
                found.add(rv)
    return found


def _size(rv: Tensor) -> int:
    (shape,) = evaluate([rv.owner.op.size_param(rv.owner)], {})
    return int(np.prod(shape))


def _copied(outputs: Sequence[Tensor]) -> dict[Tensor, Tensor]:
    memo: dict[Tensor, Tensor] = {}
    for leaf in graph_inputs(outputs):
        if isinstance(leaf, SharedVariable):
            value = deepcopy(leaf.get_value(borrow=True))
            if isinstance(leaf.type, pt.TensorType):
                memo[leaf] = pytensor.shared(value, leaf.name, borrow=True, shape=leaf.type.shape)
            else:
                memo[leaf] = type(leaf)(type=leaf.type, value=value, strict=None, name=leaf.name)
        elif isinstance(leaf, pt.TensorConstant) and leaf.data.size > 1:
            memo[leaf] = type(leaf)(leaf.type, leaf.data.copy(), leaf.name)
    copies: dict[Tensor, Tensor] = clone_get_equiv([], outputs, False, False, memo)
    return copies


def _interval(lower: Tensor | None, upper: Tensor | None) -> Any:
    if lower is None and upper is None:
        return None
    return transforms.Interval(bounds_fn=lambda *_: (lower, upper))
