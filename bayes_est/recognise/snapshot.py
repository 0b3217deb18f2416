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
from pytensor.graph.traversal import ancestors, graph_inputs, walk
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomGeneratorType

from bayes_est.base.arrays import Tensor
from bayes_est.compiler.names import operation
from bayes_est.compiler.unroll import evaluate
from bayes_est.engine.internals import default_transform
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.priors.convert import is_random

_SHAPES = ("Shape", "Shape_i")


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
    imputed: list[str]
    """The unknowns that stand for missing values, where something else needs those."""
    dims: dict[str, tuple[str | None, ...]]
    coords: dict[str, tuple[Any, ...] | None]
    accounted_for: Sequence[Tensor] = ()
    """Unknowns whose priors stand among the potentials."""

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
            [rv.name for rv in free if _fills_gaps(model, rv)],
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
    _require_no_chance(model)
    for rv in model.observed_RVs:
        if operation(observed := model.rvs_to_values[rv]) == "Cast" and "int" in rv.dtype:
            given, cast = map(np.ravel, evaluate([observed.owner.inputs[0], observed], {}))
            for row in np.flatnonzero(given != cast)[:1]:
                raise DataError.at_row(row, rv.name, f"{given[row]:.12g}", "a whole number")


def _fills_gaps(model: Any, rv: Tensor) -> bool:
    """PyMC splits y into y_observed and y_unobserved, and joins them in the Deterministic y."""
    stem = rv.name.removesuffix("_unobserved")
    observed = f"{stem}_observed" in {each.name for each in model.observed_RVs}
    return stem != rv.name and observed and stem in {each.name for each in model.deterministics}


def _imputed(model: Any) -> set[Tensor]:
    """The unknowns that PyMC makes of missing observations, where nothing else needs them."""
    found = set()
    for rv in (rv for rv in model.free_RVs if _fills_gaps(model, rv)):
        users = [other for other in (*model.basic_RVs, *model.potentials) if other is not rv]
        if not any(variable.owner is rv.owner for variable in ancestors(users)):
            found.add(rv)
    return found


def _require_no_chance(model: Any) -> None:
    """Randomness that is none of the model's variables would be drawn once, and then frozen."""
    own = {rv.owner for rv in model.basic_RVs}

    def inputs(variable: Tensor) -> list[Tensor]:
        node = variable.owner
        return [] if node is None or node in own or operation(variable) in _SHAPES else node.inputs

    def require(name: str, graphs: Sequence[Tensor], takes_distributions: bool = False) -> None:
        for node in (v.owner for v in walk(graphs, inputs) if v.owner and v.owner not in own):
            draws = any(isinstance(each.type, RandomGeneratorType) for each in node.inputs)
            if draws and not (takes_distributions and is_random(node.outputs[0])):
                raise ModelError(
                    f"{name} depends on a minibatch, or on another random value that is not a "
                    "variable of the model. Pass all of its data, and give each unknown a name."
                )

    for rv in model.basic_RVs:
        require(rv.name, [model.rvs_to_values[rv]])
        if "Minibatch" in operation(rv):
            raise ModelError(f"{rv.name} is a minibatch of total_size=. Pass all of its data.")
        require(rv.name, rv.owner.inputs, not isinstance(rv.owner.op, RandomVariable))
    for term in (*model.potentials, *model.deterministics):
        require(term.name, [term])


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
