"""The observed variables at given values of the unknowns: densities, arguments and new data."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.random.type import RandomGeneratorType

from bayes_est.base.arrays import Array, Tensor, Values, count_of
from bayes_est.compiler.picker import Picker
from bayes_est.compiler.stable import stabilised_in
from bayes_est.compiler.trace import Trace
from bayes_est.compiler.unroll import Replay
from bayes_est.distributions.truncated import drawn_between
from bayes_est.engine.logp import log_densities
from bayes_est.errors import ModelError
from bayes_est.recognise.kinds import arguments, op_name, parts
from bayes_est.recognise.snapshot import Snapshot

_FEW_DRAWS, _CELLS_AT_ONCE = 16, 1 << 20


def along_draws(outputs: Sequence[Tensor], trace: Trace, draws: Values) -> list[Array]:
    """Each output at each draw, with the draws along a first axis."""
    outputs, trace = stabilised_in(trace, outputs)
    leaves, count = trace.sources_of(outputs), count_of(draws)
    columns = [np.asarray(draws[leaf.name], dtype=leaf.dtype) for leaf in leaves]
    singly = Replay(outputs, leaves, trace.unknown | trace.known)
    first = singly(*(column[0, ...] for column in columns))
    results = [np.empty((count, *np.shape(value))) for value in first]
    step = _CELLS_AT_ONCE // max(1, *map(np.size, first), singly.largest)
    together = (
        _vectorised(outputs, leaves, trace) if leaves and min(count, step) > _FEW_DRAWS else None
    )
    for start in range(0, count, step if together else 1):
        where = slice(start, start + step) if together else start
        values = (
            (together or singly)(*(c[where, ...] for c in columns)) if start or together else first
        )
        for result, value in zip(results, values, strict=True):
            result[where] = value
    return results


def _vectorised(outputs: Sequence[Tensor], leaves: list[Tensor], trace: Trace) -> Replay | None:
    """The graph over a leading axis, without its checks: draws have passed those already."""
    stand_ins = {leaf: leaf.type() for leaf in leaves}
    plain = dict(stand_ins)
    for node in toposort(outputs, blockers=[*trace.unknown, *trace.known]):
        if not trace.sources_of(node.outputs):
            continue
        inputs = [plain[v] if v in plain else _frozen(v, trace) for v in node.inputs]
        is_check = isinstance(node.op, CheckAndRaise)
        made = inputs[:1] if is_check else node.op.make_node(*inputs).outputs
        plain.update(zip(node.outputs, made, strict=True))
    wide = {v: pt.tensor(dtype=v.dtype, shape=(None, *v.type.shape)) for v in stand_ins.values()}
    graphs = [plain[v] if v in plain else _frozen(v, trace) for v in outputs]
    try:
        return Replay(vectorize_graph(graphs, wide), list(wide.values()), {})
    except (NotImplementedError, TypeError, ValueError):
        return None


def _frozen(variable: Tensor, trace: Trace) -> Tensor:
    if variable.owner is None and not isinstance(variable.type, pt.TensorType):
        return variable
    return variable.type.constant_type(variable.type, trace.value(variable))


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
        """At each draw, the sum of the terms, and how far rounding may have moved it."""
        terms = [self._terms[rv] for rv in rvs]
        sums = [pt.add(0.0, 0.0, *(f(term).sum() for term in terms)) for f in (pt.identity, abs)]
        total, size = along_draws(sums, self.trace, draws)
        # PyTensor computes in single precision from float32 data, and from short integers.
        single = any(v.owner and getattr(v, "dtype", "") == "float32" for v in ancestors(terms))
        return total, size * (1e-6 if single else 1e-12)

    def of_unknowns(self, draws: Values) -> Values:
        terms = {rv.name: self._terms[rv] for rv in self._model.free_RVs}
        return dict(zip(terms, along_draws(list(terms.values()), self.trace, draws), strict=True))

    def of_rows(self, rv: Tensor, rows: Array, draws: Values) -> Array:
        """For some positions along the first axis: an array of (draws, those rows' elements)."""
        term = pt.atleast_1d(self._terms[rv])
        if len(rows) < self.trace.shape(term)[0]:
            term = Picker(self.trace, rows)(term)
        return along_draws([term.ravel()], self.trace, draws)[0]


def _streams(outputs: Sequence[Tensor], draws: Mapping[Tensor, Array]) -> list[Tensor]:
    leaves = ancestors(outputs, blockers=list(draws))
    return [v for v in leaves if v.owner is None and isinstance(v.type, RandomGeneratorType)]


def _truncated(
    rv: Tensor, draws: Mapping[Tensor, Array], count: int, rng: np.random.Generator
) -> Array | None:
    """All draws at once. PyMC rejects in a scan, which runs in Python for up to 10,000 steps."""
    if rv.owner is None or rv.index or op_name(rv) != "TruncatedRV":
        return None
    (size, *slots), base = arguments(rv), next(parts(rv), None)
    if not (base and base.kind.frozen and len(slots) == len(base.slots) + 2):
        return None
    if _streams([size, *slots], draws):
        return None
    slots = [pt.atleast_Nd(slot, n=rv.ndim) for slot in slots]
    shape, *columns = simulate([size, *slots], draws, count, rng)
    whole = (count, *shape[0])
    columns = [np.broadcast_to(column, whole) for column in columns]
    return drawn_between(base.kind.frozen, columns, rng).astype(rv.dtype)


def simulate(
    outputs: Sequence[Tensor],
    draws: Mapping[Tensor, Array],
    count: int,
    rng: np.random.Generator,
) -> list[Array]:
    """Draw every random variable behind the outputs, except those whose `draws` are given."""
    for rv in list(ancestors(outputs, blockers=list(draws))):
        if rv not in draws and (own := _truncated(rv, draws, count, rng)) is not None:
            draws = {**draws, rv: own}
    streams = _streams(outputs, draws)
    replay, drawn = Replay(outputs, [*draws, *streams], {}), []
    for i in range(count):
        given = (np.asarray(value[i]) for value in draws.values())
        try:
            drawn.append(replay(*given, *rng.spawn(len(streams))))
        except NotImplementedError as error:  # a CustomDist with a logp alone
            raise ModelError(f"PyMC cannot draw from this model. {error}") from None
    return [np.stack(column) for column in zip(*drawn, strict=True)]
