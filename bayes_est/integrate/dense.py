"""Normal unknowns whose multipliers all move with the other unknowns, as those of a Gaussian
process do. They have no sufficient statistics, so each evaluation builds the whole design."""

from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph

from bayes_est.base.arrays import LOG_2PI, Array, Tensor, Values, diagonal
from bayes_est.compiler.copies import replaced
from bayes_est.compiler.linear import is_linear, linear_part
from bayes_est.compiler.stable import stabilised
from bayes_est.compiler.trace import Trace
from bayes_est.compiler.unroll import Replay, evaluate
from bayes_est.engine.program import Packing, joined
from bayes_est.integrate.corner import Root, Square
from bayes_est.integrate.normals import LIKELIHOODS, Normals
from bayes_est.recognise.graph import ModelGraph
from bayes_est.recognise.kinds import KINDS, arguments, op_name
from bayes_est.recognise.latent import lower_factor
from bayes_est.recognise.pieces import Mismatch

_MOST_UNKNOWNS, _MOST_CELLS = 1000, 2_000_000
_SINGULAR = 1e-13  # a pivot, against the length of its column


def _coordinates(graph: ModelGraph, rv: Tensor) -> tuple[int, ...] | None:
    """The shape of the standard normal v that it is a linear function of, if there is one."""
    name, shape = op_name(rv), graph.trace.shape(rv)
    if name == "ZeroSumNormalRV":
        free = graph.model.rvs_to_transforms[rv].forward(pt.zeros(shape))
        return np.shape(evaluate([free], {})[0])
    known = (
        name in ("NormalRV", "FlatRV")
        or (name == "MvNormalRV" and lower_factor(arguments(rv)[1], graph.trace) is not None)
        or (name == "RandomWalkRV" and {*map(op_name, rv.owner.inputs[:2])} == {"NormalRV"})
    )
    return shape if known and not graph.model.rvs_to_transforms[rv] else None


def _slots(rv: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Its centres and its scales."""
    if op_name(rv) == "RandomWalkRV":
        first, step = map(arguments, rv.owner.inputs[:2])
        return [first[0], step[0]], [first[1], step[1]]
    centred = op_name(rv) != "ZeroSumNormalRV"
    return arguments(rv)[:centred], arguments(rv)[centred:]


def _value(graph: ModelGraph, rv: Tensor, v: Tensor) -> Tensor:
    name, (centres, scales) = op_name(rv), _slots(rv)
    if name == "ZeroSumNormalRV":
        return scales[0] * graph.model.rvs_to_transforms[rv].backward(v)
    if name == "MvNormalRV":
        root: Any = lower_factor(scales[0], graph.trace)
        return centres[0] + v @ root.T
    if name == "RandomWalkRV":  # whose arguments lead with time
        first, later = pt.moveaxis(v[..., :1], -1, 0), pt.moveaxis(v[..., 1:], -1, 0)
        pairs = zip(centres, scales, (first, later), strict=True)
        return pt.moveaxis(pt.concatenate([c + s * own for c, s, own in pairs]).cumsum(0), 0, -1)
    return centres[0] + scales[0] * v if centres else v


def dense_normals(graph: ModelGraph, among: list[Tensor]) -> list[Tensor]:
    """As many of these as everything that depends on them is normal in, with a linear mean."""
    model, chosen = graph.model, list[Tensor]()
    rvs = (*model.free_RVs, *model.observed_RVs)

    def holds(normals: list[Tensor]) -> bool:
        means, others = list[Tensor](), list(model.potentials)
        for rv in rvs:
            normal = rv in normals or (rv in model.observed_RVs and op_name(rv) in LIKELIHOODS)
            centres, rest = _slots(rv) if normal else ([], rv.owner.inputs)
            means, others = means + centres, others + rest
        apart = not set(graph.trace.sources_of(others)) & set(normals)
        return apart and is_linear(graph.trace, means, normals)

    # Those declared last come first, since a population's centre can go only with its draws.
    for rv in reversed(among):
        if _coordinates(graph, rv) is not None and holds([rv, *chosen]):
            chosen.insert(0, rv)
    return chosen


class DenseNormals(Normals):
    def __init__(self, graph: ModelGraph, normals: list[Tensor]) -> None:
        model, trace = graph.model, graph.trace
        self.unknowns = normals
        self.terms = [y for y in model.observed_RVs if set(trace.parents(y)) & set(normals)]
        own = Packing({rv.name: _coordinates(graph, rv) or () for rv in normals})
        rows = sum(trace.known[y].size for y in self.terms)
        if not rows or own.size > _MOST_UNKNOWNS or rows * own.size > _MOST_CELLS:
            raise Mismatch("their design is too large")
        reach = trace.sources_of(v for rv in (*normals, *self.terms) for v in rv.owner.inputs)
        others = [rv for rv in reach if rv not in normals]
        self.inputs = pt.concatenate([pt.ones(1, dtype="float64"), *(rv.ravel() for rv in others)])
        self._x, values = Packing({"": ()} | {rv.name: trace.shape(rv) for rv in others}).symbolic()
        self._v, standard = own.symbolic()
        given = {y: pt.constant(value) for y, value in trace.known.items()}
        given |= {rv: values[rv.name] for rv in others}
        for rv in normals:
            (given[rv],) = replaced([_value(graph, rv, standard[rv.name])], given)
        self._trace = Trace({self._x: trace.value(self.inputs), self._v: np.zeros(own.size)}, {})
        self._read_rows(graph, given)
        linear = [
            d
            for d in graph.derived
            if trace.sources(d) & set(normals)
            and trace.sources(d) <= set(reach) | set(normals)
            and is_linear(trace, [d], normals)
        ]
        self._shown = Packing({v.name: trace.shape(v) for v in (*normals, *linear)})
        self._outputs = joined(replaced([*normals, *linear], given))
        self._declared = self._shown.slices[normals[-1].name].stop
        self._prior = own.pack({rv.name: op_name(rv) != "FlatRV" for rv in normals})
        self._log_constant += (own.size - self._prior.sum() - rows) * LOG_2PI / 2
        self.cells = (own.size + 1) * (rows + own.size)
        self.drawn_cells = self.cells + own.size * self._shown.size
        self.seconds = 2e-6 + self.cells * (2e-8 + 2e-10 * own.size)

    def _read_rows(self, graph: ModelGraph, given: dict[Tensor, Tensor]) -> None:
        residuals, scales, self._log_constant = [], [], 0.0
        for rv in self.terms:
            y, (mean, sd) = graph.trace.known[rv], replaced(arguments(rv), given)
            if KINDS[op_name(rv)].logged:
                self._log_constant -= (y := np.log(y)).sum()
            residuals.append((mean - y) / sd)
            scales.append(pt.broadcast_to(pt.log(sd), y.shape))
        self._batch = pt.tensor(shape=(None, *self._x.type.shape))
        self._rows = self._batched([self._matrix(joined(residuals)), joined(scales).sum()])

    def _matrix(self, vector: Tensor) -> Tensor:
        """The vector is [v; 1] times this."""
        if not is_linear(self._trace, [vector], [self._v]):
            raise Mismatch("the mean is not linear in them")
        size = self._trace.shape(self._v)[0]
        part = vectorize_graph(linear_part(self._trace, vector, self._v), {self._v: pt.eye(size)})
        (offset,) = replaced([vector], {self._v: pt.zeros(size)})
        return pt.concatenate([part, offset[None]])

    def _batched(self, graphs: list[Tensor]) -> list[Tensor]:
        """Each gets the first axis even if it depends on no input."""
        tied = [graph * self._x[0] for graph in stabilised(graphs)]
        return stabilised(vectorize_graph(tied, {self._x: self._batch}))

    @cached_property
    def _design(self) -> Replay:
        return Replay(self._rows, [self._batch], {})

    @cached_property
    def _pulled_back(self) -> Replay:
        weights = self._rows[0].type()
        total = (self._rows[0] * weights).sum() + self._rows[1].sum()
        slopes = pt.grad(-total, self._batch, disconnected_inputs="ignore")
        return Replay([slopes], [self._batch, weights], {})

    @cached_property
    def _loadings(self) -> Replay:
        return Replay(self._batched([self._matrix(self._outputs)]), [self._batch], {})

    @cached_property
    def _square(self) -> Square:
        return Square(len(self._prior) + 1)

    def _factored(self, design: Array, rotations: bool = False) -> tuple[Root, Array]:
        """By QR, since cross-products would lose the prior beside rows with little noise. The
        `rotations` are the rows' part of Q, whose last column is scaled to be their residuals."""
        prior = np.diag(np.append(self._prior, 0.0))
        rows = np.hstack([design.mT, np.broadcast_to(prior, (len(design), *prior.shape))])
        rows[~np.isfinite(rows).all(axis=(1, 2))] = 0.0
        q, r = np.linalg.qr(rows) if rotations else (rows[:, :0], np.linalg.qr(rows, mode="r"))
        signs, lengths = np.sign(diagonal(r)), np.linalg.norm(r, axis=1)
        signs[:, -1] = r[:, -1, -1]
        root = np.ascontiguousarray(r.mT * signs[:, None])
        sound = (diagonal(root) > _SINGULAR * lengths)[:, :-1].all(axis=1)
        least = root[:, -1, -1] + (1e-15 * lengths[:, -1]) ** 2
        factor = Root(self._square, root.reshape(len(root), -1), least, sound)
        return factor, q[:, : design.shape[-1]] * signs[:, None]

    def _factor(self, inputs: Array) -> Root:
        return self._factored(self._design(inputs)[0])[0]

    def log_value(self, inputs: Array, slopes: bool) -> tuple[Array, Array]:
        design, log_scales = self._design(inputs)
        factor, rotations = self._factored(design, slopes)
        value = self._log_constant - log_scales - factor.log_root - factor.least / 2
        if not slopes:
            return value, np.zeros_like(inputs)
        weights = rotations @ self._square.inverse_factors(factor.cells)
        return value, self._pulled_back(inputs, weights.mT)[0]

    def _named(self, inputs: Array, v: Array) -> Values:
        return self._shown.unpack((v[:, None] @ self._loadings(inputs)[0])[:, 0])

    def _log_volume(self, inputs: Array) -> Array:
        stretch = self._loadings(inputs)[0][:, :-1, : self._declared].mT
        return np.log(abs(diagonal(np.linalg.qr(stretch, mode="r")))).sum(axis=-1)

    def _moments(self, inputs: Array) -> Values:
        rows = self._square.inverse_factors(self._factor(inputs).cells) @ self._loadings(inputs)[0]
        return self._shown.unpack(np.stack([rows[:, -1], np.linalg.norm(rows[:, :-1], axis=1)]))
