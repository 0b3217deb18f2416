"""An observed variable under new values of the model's data."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from bayes_est.base.arrays import Array, Tensor, Values, count_of
from bayes_est.base.labelled import axes_of, require_paired
from bayes_est.compiler.copies import replaced
from bayes_est.compiler.names import operation
from bayes_est.compiler.trace import Trace
from bayes_est.compiler.unroll import evaluate
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.recognise.graph import ModelGraph
from bayes_est.recognise.kinds import KINDS, arguments, op_name, uncensored
from bayes_est.recognise.means import mean_of
from bayes_est.recognise.simulate import along_draws, simulate
from bayes_est.recognise.summaries import with_fitted_summaries
from bayes_est.statistics.columns import as_numbers


class NewRows:
    """`conditions` name `pm.Data` variables, or known arguments of the distribution itself.

    A censored variable is predicted as it would be without the censoring. Summaries of the data,
    such as the mean that centres a predictor, keep their fitted values.
    """

    def __init__(self, graph: ModelGraph, observed: Tensor, conditions: Mapping[str, Any]) -> None:
        self.observed, self._rv = observed, uncensored(observed)
        self.kind = KINDS.get(op_name(self._rv))
        self.frozen = self.kind.frozen if self.kind else None
        self.event_ndim: int = getattr(self._rv.owner.op, "ndim_supp", 0)
        self.slots = arguments(self._rv)
        used = set(ancestors(self.slots, blockers=[*graph.trace.unknown, *graph.trace.known]))
        data = {name: variable for name, variable in graph.model.data.items() if variable in used}
        names = self.kind.names if self.kind and self.frozen else []
        known = {name: i for i, name in enumerate(names) if not graph.trace.sources(self.slots[i])}
        known |= {"trials": known["n"]} if "n" in known else {}
        self._given: dict[Tensor, Array] = {}
        stated: dict[int, Tensor] = {}
        by_row = {}
        for name, value in conditions.items():
            if name not in data or _runs_along_rows(graph, observed, data[name], value):
                by_row[name] = value
            if name in data:
                value = _by_name(graph, data[name], value, skip=int(name in by_row))
                self._given[data[name]] = _like(data[name], value, name)
            elif name in known:
                stated[known[name]] = pt.constant(_finite(value, name))
            else:
                takes = listing(f"{key}=" for key in data | known) or "nothing"
                raise ModelError(
                    f"The predictive of {observed.name} takes {takes}, not {name}=. To predict at "
                    f"new values, declare them as pm.Data({name!r}, ...) in the model."
                )
        require_paired(by_row)
        if self._given and observed in graph.model.incomplete:
            self._rv = _unmasked(self._rv)
        shape = graph.trace.shape(observed if self._rv is uncensored(observed) else self._rv)
        rows = shape[: len(shape) - self.event_ndim] or shape
        if not all(np.array_equal(new, graph.trace.value(v)) for v, new in self._given.items()):
            for variable in self._given:
                self._rv = with_fitted_summaries(self._rv, variable, graph.trace, rows)
        self.slots = [stated.get(i, slot) for i, slot in enumerate(arguments(self._rv))]
        self.trace = Trace(graph.trace.unknown, graph.trace.known | self._given)
        self._refuse_negative_positions(graph.trace)

    def _refuse_negative_positions(self, fitted: Trace) -> None:
        """pandas codes an unknown group as −1, which as an index would pick the last one."""
        leaves = [*self.trace.unknown, *self.trace.known]
        for picked in ancestors(self.slots, blockers=leaves) if self._given else ():
            if operation(picked) not in ("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1"):
                continue
            for index in picked.owner.inputs[1:]:
                if "int" not in getattr(index, "dtype", ""):
                    continue
                given = [v.name for v in ancestors([index], blockers=leaves) if v in self._given]
                with suppress(IndexError):  # `batch` says what does not fit
                    least = np.min(self.trace.value(index), initial=0) if given else 0
                    if least < 0 <= np.min(fitted.value(index), initial=0):
                        raise DataError(
                            f"The new values of {listing(given)} give the position {least}. "
                            "Positions count from 0, and a group that was not fitted has none."
                        )

    @cached_property
    def batch(self) -> tuple[int, ...]:
        """One distribution for each row, or a single one if nothing tells rows apart."""
        try:
            if self.kind and self.frozen:
                shapes = zip(map(self.trace.shape, self.slots), self.kind.core_ndims, strict=True)
                shape = np.broadcast_shapes(*(s[: len(s) - core] for s, core in shapes))
            else:
                row = self.trace.known[self.observed]
                row = row[(0,) * (row.ndim - self.event_ndim)]
                single = {rv.name: value[None] for rv, value in self.trace.unknown.items()}
                shape = self.log_densities(row, single).shape[1:]
        except (ValueError, IndexError, AssertionError) as error:
            if not (names := listing(variable.name for variable in self._given)):
                raise ModelError(f"{self.observed.name} has no predictive: {error}") from error
            raise DataError(
                f"The new values of {names} do not fit the rest of the model's data; give every "
                f"variable that has a value for each row. ({str(error).splitlines()[0]})"
            ) from error
        return () if np.prod(shape) == 1 else shape

    def arguments(self, draws: Values) -> list[Array]:
        """Of the distribution, each with the shape (draws, *batch, *its own)."""
        assert self.kind is not None
        batch, found = self.batch, []
        values = along_draws(self.slots, self.trace, draws)
        for value, core_ndim in zip(values, self.kind.core_ndims, strict=True):
            lead, core = (
                value.shape[1 : value.ndim - core_ndim],
                value.shape[value.ndim - core_ndim :],
            )
            lead = (*[1] * (len(batch) - len(lead)), *lead) if batch else ()
            value = value.reshape(len(value), *lead, *core)
            found.append(np.broadcast_to(value, (len(value), *batch, *core)))
        return found

    def means(self, draws: Values) -> Array:
        """With the shape (draws, *batch, *those of one row, or of its categories)."""
        if self.kind and self.frozen:
            rv, trace = self._unsized(), self.trace
        else:
            rv, stand_ins = self._alone
            trace = Trace({stand_ins[leaf]: v for leaf, v in self.trace.unknown.items()}, {})
        (means,) = along_draws([mean_of(rv, trace)], trace, draws)
        event = means.shape[-1:] if self.event_ndim or op_name(rv) == "CategoricalRV" else ()
        lead = means.shape[1 : means.ndim - len(event)]
        lead = (*[1] * (len(self.batch) - len(lead)), *lead) if self.batch else ()
        means = means.reshape(len(means), *lead, *event)
        return np.broadcast_to(means, (len(means), *self.batch, *event))

    def _unsized(self) -> Tensor:
        """With `slots` for its arguments, and the shape that they give it."""
        op = self._rv.owner.op
        if isinstance(op, RandomVariable):
            rv = op.make_node(op.rng_param(self._rv.owner), None, *self.slots).outputs[1]
        else:
            rv = op.rv_op(*self.slots)
        rv.name = self.observed.name
        return rv

    @cached_property
    def _alone(self) -> tuple[Tensor, dict[Tensor, Tensor]]:
        """The variable with stand-ins for the unknowns, so that nothing else in it is random."""
        stand_ins = {rv: rv.type(rv.name) for rv in self.trace.unknown}
        known = {k: pt.constant(v) for k, v in self.trace.known.items() if k is not self._rv}
        (rv,) = replaced([self._rv], stand_ins | known)
        # A mixture's components are stretched to the size of the data even if every row is alike.
        # They take the first size that their own arguments fit: one row, or the new rows.
        ndim, fitted = rv.ndim - self.event_ndim, self.trace.known[self.observed]
        point = {stand_ins[leaf]: value for leaf, value in self.trace.unknown.items()}
        for size in [
            (1,) * ndim,
            *(v.shape[:ndim] for v in self._given.values() if v.ndim >= ndim),
        ]:
            with suppress(ValueError, TypeError, NotImplementedError, AssertionError):
                resized = change_dist_size(rv, size)
                evaluate([pm.logp(resized, fitted[(0,) * ndim], warn_rvs=False)], point)
                return resized, stand_ins
        return rv, stand_ins

    def log_densities(self, x: Array, draws: Values) -> Array:
        rv, stand_ins = self._alone
        trace = Trace({stand_ins[leaf]: value for leaf, value in self.trace.unknown.items()}, {})
        (logs,) = along_draws([pm.logp(rv, np.asarray(x), warn_rvs=False)], trace, draws)
        single = np.ndim(x) == self.event_ndim and logs[0].size == 1
        return logs.reshape(len(logs)) if single else logs

    def simulate(self, draws: Values, rng: np.random.Generator) -> Array:
        rv, stand_ins = self._alone
        shape = self.batch or (1,) * (rv.ndim - self.event_ndim)
        given = {v: draws[v.name] for v in stand_ins.values() if v.name in draws}
        count = count_of(draws)
        (drawn,) = simulate([change_dist_size(rv, shape)], given, count, rng)
        return drawn.reshape(count, *self.batch, *drawn.shape[1 + len(shape) :])


def _unmasked(rv: Tensor) -> Tensor:
    """Over all its rows. PyMC picks those with an observation out of each argument."""

    def whole(slot: Tensor) -> Tensor:
        if operation(slot) == "AdvancedSubtensor":
            source, mask, *others = slot.owner.inputs
            if not others and mask.dtype == "bool" and mask.ndim == 1:
                return source
        return slot

    if not isinstance(op := rv.owner.op, RandomVariable):
        return rv
    unmasked = op.make_node(op.rng_param(rv.owner), None, *map(whole, arguments(rv))).outputs[1]
    unmasked.name = rv.name
    return unmasked


def _finite(value: Any, name: str) -> Array:
    array = as_numbers(value, name)
    if not np.isfinite(array).all():
        raise DataError(f"{name} must be finite numbers, with none missing.")
    return array


def _runs_along_rows(graph: ModelGraph, observed: Tensor, variable: Tensor, value: Any) -> bool:
    """Whether the first axis of a new value has an entry for each row to predict."""
    if not variable.ndim or np.ndim(value) < variable.ndim:
        return False
    own, theirs = (graph.model.dims.get(v.name, (None,))[:1] for v in (variable, observed))
    if any(own) and any(theirs):
        return own == theirs
    fitted = graph.trace.shape(variable)[:1]
    return observed in graph.model.incomplete or fitted == graph.trace.shape(observed)[:1]


def _by_name(graph: ModelGraph, variable: Tensor, value: Any, skip: int) -> Any:
    """With each labelled axis, but for the first `skip`, in the order of the model's coords."""
    name = variable.name
    dims = graph.model.dims.get(name, (None,) * variable.ndim)
    if hasattr(value, "indexes") and set(value.dims) == set(dims):
        value = value.transpose(*dims)
    axes = axes_of(value)
    if not 0 < len(axes) <= len(dims):
        return value
    for axis, (given, dim) in enumerate(zip(axes, dims[-len(axes) :], strict=True)):
        wanted = graph.model.coords.get(dim or "")
        if axis < skip or not given or (wanted is None and len(given) == 1):
            continue
        if wanted is None:
            if axis + 1 < variable.ndim == len(axes) or variable.ndim == 1:
                continue  # not columns, and the model gives them no names to match
            raise DataError(
                f"{name} has the columns {listing(map(repr, given))}, but the model kept no names "
                "to match them with. Give its pm.Data dims that have coords, or pass .to_numpy() "
                "with the columns in the fitted order."
            )
        if len(set(given)) < len(given) or not set(wanted) <= set(given):
            raise DataError(
                f"{name} is labelled {listing(map(repr, given))}, but {dim} has "
                f"{listing(map(repr, wanted))}. Give it those, or pass .to_numpy() in that order."
            )
        value = np.take(np.asarray(value), [given.index(label) for label in wanted], axis)
    return value


def _like(variable: Tensor, value: Any, name: str) -> Array:
    array = _finite(value, name)
    if array.ndim > variable.ndim:
        raise DataError(f"{name} has {variable.ndim} axes in the model, and {array.ndim} here.")
    cast = array.astype(variable.dtype).reshape((1,) * (variable.ndim - array.ndim) + array.shape)
    if cast.dtype.kind != "f" and (cast != array).any():
        raise DataError(f"{name} holds whole numbers in the model, so its new values must too.")
    return cast
