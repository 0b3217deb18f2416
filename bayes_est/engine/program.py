"""A PyMC model as functions of one flat vector of unconstrained coordinates."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import Ordered
from pymc.initial_point import make_initial_point_expression
from pymc.logprob import transforms
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.type import RandomGeneratorType

from bayes_est.base.arrays import LOG_2PI, Array, Numbers, Tensor, Values
from bayes_est.base.quiet import quietly
from bayes_est.compiler.copies import replaced
from bayes_est.compiler.exclusive import built_once, quiet_rewrites
from bayes_est.compiler.kernel import Kernel
from bayes_est.compiler.stable import stabilised
from bayes_est.compiler.sums import total
from bayes_est.compiler.unroll import evaluate
from bayes_est.engine.between import Between, Circle
from bayes_est.engine.constrained import Softmax, SpreadsAndCorrelations, preferred
from bayes_est.engine.logp import log_densities
from bayes_est.errors import ImproperPrior, ModelError

_ELEMENTWISE = (transforms.LogTransform, transforms.LogOddsTransform, transforms.IntervalTransform)
PRIOR_DRAWS, _MOST_DRAWN = 2000, 1_000_000  # and numbers, of one variable


class Packing:
    """Named arrays laid end to end along a last axis."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self.shapes = dict(shapes)
        ends = np.cumsum([0, *map(math.prod, shapes.values())]).tolist()
        self.slices = {name: slice(*ends[i : i + 2]) for i, name in enumerate(shapes)}
        self.size: int = ends[-1]

    def pack(self, values: Mapping[str, Numbers], batch: tuple[int, ...] = ()) -> Array:
        packed = np.empty((*batch, self.size))
        for name, shape in self.shapes.items():
            part = packed[..., self.slices[name]]
            part[...] = np.broadcast_to(values[name], batch + shape).reshape(part.shape)
        return packed

    def unpack(self, packed: Array) -> Values:
        batch = packed.shape[:-1]
        return {k: packed[..., self.slices[k]].reshape(batch + v) for k, v in self.shapes.items()}

    def symbolic(self) -> tuple[Tensor, dict[str, Tensor]]:
        vector = pt.tensor(dtype="float64", shape=(self.size,))
        return vector, {
            name: _shaped(vector, where, self.shapes[name]) for name, where in self.slices.items()
        }


def _shaped(vector: Tensor, where: slice, shape: tuple[int, ...]) -> Tensor:
    if not shape:
        return vector[where.start]
    part = vector if vector.type.shape == (where.stop - where.start,) else vector[where]
    return part if part.type.shape == shape else part.reshape(shape)


def support_points(model: Any) -> list[Tensor]:
    """A central value of each free variable's prior, or the start that the model states."""
    stated = {k: v for k, v in model.rvs_to_initial_values.items() if not isinstance(v, str)}
    observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    # Without a central value PyMC warns and draws from the prior, which serves as well.
    with quiet_rewrites(), quietly():
        points: list[Tensor] = make_initial_point_expression(
            free_rvs=[*model.free_RVs, *observed],
            rvs_to_transforms={},
            initval_strategies=stated | observed,
        )
    return points[: len(model.free_RVs)]


class Program:
    """Compiled once, then bound to any numbers of the same shapes.

    `inputs` are the shared variables that change between fits; all others are frozen. `outputs`
    names the deterministics to report beside the free variables. `flat` leaves out the priors.
    `hidden` is a vector that `to_hidden` computes, and no result shows.
    """

    def __init__(
        self,
        model: Any,
        inputs: Mapping[str, Tensor] | None = None,
        outputs: Sequence[str] = (),
        flat: bool = False,
        hidden: Tensor | None = None,
    ) -> None:
        if discrete := [rv.name for rv in model.free_RVs if rv.dtype != "float64"]:
            raise ModelError(f"The unknowns must be continuous, and {', '.join(discrete)} is not.")
        self._model, self._inputs, self.flat = model, dict(inputs or {}), flat
        self._hidden, self.unrolls = hidden, True
        """False once its own machine code has been caught differing from PyTensor."""
        self._kernels: list[tuple[Kernel, Packing | None]] = []
        self._free = {rv.name: rv for rv in model.free_RVs}
        self._outputs = {name: model[name] for name in outputs} | self._free
        self.numbers: Values = {name: shared.get_value() for name, shared in self._inputs.items()}
        self.data = Packing({name: np.shape(value) for name, value in self.numbers.items()})

        self._support_points = support_points(model)
        points = dict(zip(self._free, evaluate(self._support_points, {}), strict=True))
        self.declared = Packing({name: np.shape(value) for name, value in points.items()})
        self._transforms = {
            name: preferred(transform, self.declared.shapes[name])
            for name, rv in self._free.items()
            if (transform := model.rvs_to_transforms.get(rv)) is not None
        }
        self._placeholders = {name: rv.type(name) for name, rv in self._free.items()}
        at_points = {self._placeholders[name]: value for name, value in points.items()}
        self._forward = self._of_declared(self._moved(name, rv) for name, rv in self._free.items())
        self._reported = self._of_declared(self._outputs.values())
        start = dict(zip(self._free, evaluate(self._forward, at_points), strict=True))
        self.coordinates = Packing({name: np.shape(value) for name, value in start.items()})
        shapes = map(np.shape, evaluate(self._reported, at_points))
        self.reported = Packing(dict(zip(self._outputs, shapes, strict=True)))
        self._example_data = self.data.pack(self.numbers)
        self._example_values = self.declared.pack(points)
        # Off the centre, where symmetry would let a wrongly compiled term vanish.
        offsets = np.random.default_rng(0).uniform(0.1, 0.4, self.coordinates.size)
        self._example_x = np.nan_to_num(self.coordinates.pack(start), posinf=0, neginf=0) + offsets

    @built_once
    def bounded(self) -> Array:
        """The coordinates whose infinite ends can stand for the ends of a range."""
        kinds = (*_ELEMENTWISE, Softmax, SpreadsAndCorrelations)
        flags: dict[str, Any] = {
            name: isinstance(self._transforms.get(name), kinds) for name in self._free
        }
        flags |= {k: t.bounded for k, t in self._transforms.items() if isinstance(t, Between)}
        for name in self.ordered:
            links = _links(self._transforms[name])
            positive = any(isinstance(t, _ELEMENTWISE) or getattr(t, "positive", 0) for t in links)
            flags[name] = np.arange(self.coordinates.shapes[name][-1]) >= (not positive)
        return self.coordinates.pack(flags).astype(bool)

    @property
    def ordered(self) -> list[str]:
        """The vectors whose coordinates, after the first, are the logarithms of their gaps."""
        return [
            name
            for name, each in self._transforms.items()
            if any(isinstance(link, Ordered) for link in _links(each))
        ]

    @property
    def tied(self) -> bool:
        """Whether the range of any number depends on another."""
        plain = (transforms.LogTransform, transforms.LogOddsTransform, Between)
        return not all(isinstance(each, plain) for each in self._transforms.values())

    @property
    def circles(self) -> dict[str, Circle]:
        return {name: each for name, each in self._transforms.items() if isinstance(each, Circle)}

    @property
    def simplexes(self) -> list[str]:
        return [name for name, each in self._transforms.items() if isinstance(each, Softmax)]

    def _moved(self, name: str, value: Tensor) -> Tensor:
        transform = self._transforms.get(name)
        return transform.forward(value, *self._free[name].owner.inputs) if transform else value

    def _of_declared(self, graphs: Iterable[Tensor]) -> list[Tensor]:
        """Graphs of random variables as graphs of their values."""
        model = self._model
        values = {rv: self._placeholders[name] for name, rv in self._free.items()}
        return replaced(list(graphs), dict(model.rvs_to_values) | values)

    @built_once
    def _terms(self) -> tuple[Tensor, list[Tensor]]:
        """The log prior, and the terms of the log likelihood, among which potentials count."""
        model = self._model
        values = {rv: self._placeholders[name] for name, rv in self._free.items()}
        observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        terms, elsewhere = log_densities(values | observed), getattr(model, "accounted_for", ())
        prior = [] if self.flat else [terms[rv] for rv in values if rv not in elsewhere]
        turns = {self._placeholders[name]: each for name, each in self.circles.items()}
        prior = replaced(prior, {angle: each.wrapped(angle) for angle, each in turns.items()})
        rest = [terms[rv] for rv in observed] + self._of_declared(model.potentials)
        return total(prior), rest

    def _kernel(
        self,
        graphs: list[Tensor],
        x: Tensor,
        example: Array,
        takes: Packing | None,
        gradient: bool = False,
    ) -> Kernel:
        """Of the first graph, with the elements of the others added to its last."""
        data, parts = self.data.symbolic()
        frozen = {
            variable: pt.constant(variable.get_value(borrow=True))
            for variable in graph_inputs(graphs)
            if isinstance(variable, SharedVariable) and isinstance(variable.type, pt.TensorType)
        }
        live = {shared: parts[name] for name, shared in self._inputs.items()}
        output, *summed = replaced(graphs, frozen | live)
        kernel = Kernel(x, data, output, (example, self._example_data), gradient, summed)
        if not self.unrolls:
            kernel.leave_to_pytensor()
        self._kernels.append((kernel, takes))
        return kernel

    def confirm(self, x: Array, declared: Array, data: Array) -> bool:
        """Whether every kernel made so far gives PyTensor's numbers at these rows of coordinates,
        or of declared values. If one does not, PyTensor takes over from all of them."""
        points = {self.coordinates: x, self.declared: declared, None: np.zeros((len(x), 1))[:1]}
        if all(kernel.matches_pytensor(points[takes], data) for kernel, takes in self._kernels):
            return True
        self.unrolls = False
        for kernel, _ in self._kernels:
            kernel.leave_to_pytensor()
        return False

    def _at_declared(self, *graphs: Tensor) -> Kernel:
        vector, parts = self.declared.symbolic()
        values = {self._placeholders[name]: part for name, part in parts.items()}
        return self._kernel(
            replaced(list(graphs), values), vector, self._example_values, self.declared
        )

    @built_once
    def _unconstrained(self) -> tuple[Tensor, dict[Tensor, Tensor], Tensor, Tensor]:
        """The coordinates, each declared value in terms of them, the log Jacobian and anchors."""
        vector, parts = self.coordinates.symbolic()
        pairs, anchors = {}, []
        for name, rv in self._free.items():
            value, pair = parts[name], [parts[name], pt.constant(0.0)]
            if transform := self._transforms.get(name):
                moves = (transform.backward, transform.log_jac_det)
                pair = self._of_declared(move(value, *rv.owner.inputs) for move in moves)
                anchors += [transform.anchor(value)] if isinstance(transform, Softmax) else []
            pairs[self._placeholders[name]] = pair
        # A transform may read unknowns that were declared after its own.
        needs = {own: [v for v in graph_inputs(pair) if v in pairs] for own, pair in pairs.items()}
        values: dict[Tensor, Tensor] = {}
        jacobians = []
        for own in TopologicalSorter(needs).static_order():
            values[own], jacobian = replaced(pairs[own], {v: values[v] for v in needs[own]})
            jacobians.append(jacobian)
        return vector, values, total(jacobians), total(anchors)

    def _objective(self, jacobian: bool, gradient: bool = True) -> Kernel:
        vector, values, log_jacobian, anchors = self._unconstrained
        logp, *rest = replaced([self._terms[0], *self._terms[1]], values)
        logp = total([logp, anchors, *[log_jacobian] * jacobian])
        return self._kernel([logp, *rest], vector, self._example_x, self.coordinates, gradient)

    @built_once
    def mode_objective(self) -> Kernel:
        """Coordinates to the log density of the declared variables, and its gradient."""
        return self._objective(jacobian=False)

    @built_once
    def sampling_objective(self) -> Kernel:
        """Coordinates to their own log density, and its gradient."""
        return self._objective(jacobian=True)

    @built_once
    def sampling_height(self) -> Kernel:
        return self._objective(jacobian=True, gradient=False)

    @property
    def log_anchors(self) -> float:
        """What the spare coordinate of each simplex adds to the log integral."""
        shapes = (self.declared.shapes[name][:-1] for name in self.simplexes)
        return sum(map(math.prod, shapes)) * LOG_2PI / 2

    def prior_draws(self, given: Values, numbers: Values, rng: np.random.Generator) -> Values:
        """Of each variable by itself, given the others. One that cannot be drawn is left out."""
        known = {self._placeholders[name]: np.asarray(given[name]) for name in self._free}
        known |= {shared: numbers[name] for name, shared in self._inputs.items()}
        drawn = {}
        for name, graph in self._batched_priors.items():
            streams = [v for v in graph_inputs([graph]) if isinstance(v.type, RandomGeneratorType)]
            fresh = dict(zip(streams, rng.spawn(len(streams)), strict=True))
            with suppress(NotImplementedError, ValueError, ImproperPrior), quietly():
                (some,) = evaluate([graph], known | fresh)
                drawn[name] = np.resize(some, (PRIOR_DRAWS, *some.shape[1:]))
        return drawn

    @built_once
    def _batched_priors(self) -> dict[str, Tensor]:
        """Not of constrained matrices, whose draws may have to be compiled."""
        found = {}
        for name, rv in self._free.items():
            if (shape := self.declared.shapes[name]) == self.coordinates.shapes[name]:
                count = int(np.clip(_MOST_DRAWN // max(1, math.prod(shape)), 1, PRIOR_DRAWS))
                with suppress(NotImplementedError, TypeError, ValueError), quiet_rewrites():
                    (found[name],) = self._of_declared([change_dist_size(rv, count, expand=True)])
        return found

    @built_once
    def to_reported(self) -> Kernel:
        vector, values, _, _ = self._unconstrained
        return self._kernel(
            [joined(replaced(self._reported, values))], vector, self._example_x, self.coordinates
        )

    @built_once
    def to_coordinates(self) -> Kernel:
        return self._at_declared(joined(self._forward))

    @built_once
    def to_terms(self) -> Kernel:
        prior, rest = self._terms
        return self._at_declared(pt.stack([prior, 0.0]), *rest)

    @built_once
    def to_hidden(self) -> Kernel:
        return self._at_declared(
            joined(self._of_declared([self._hidden] if self._hidden is not None else []))
        )

    @built_once
    def _to_support_point(self) -> Kernel:
        nothing = pt.tensor(dtype="float64", shape=(1,))
        return self._kernel([joined(self._support_points)], nothing, np.zeros(1), None)

    def support_point(self, data: Array) -> Array:
        if (data == self._example_data).all():  # nothing need be compiled for it
            return np.tile(self._example_values, (len(data), 1))
        return self._to_support_point(np.zeros((len(data), 1)), data)

    @built_once
    def _stable_totals(self) -> list[Tensor]:
        return stabilised([self._terms[0], total(self._terms[1])])

    def terms_by_pytensor(self, values: Values) -> tuple[float, float]:
        """Log prior and log likelihood at one point, with nothing compiled."""
        given = {self._placeholders[name]: np.asarray(values[name]) for name in self._free}
        prior, likelihood = evaluate(self._stable_totals, given)
        return float(prior), float(likelihood)


def _links(transform: Any) -> list[Any]:
    return list(getattr(transform, "transform_list", [transform]))


def joined(tensors: Sequence[Tensor]) -> Tensor:
    parts = [pt.as_tensor(tensor).astype("float64") for tensor in tensors]
    if parts and not any(part.ndim for part in parts):
        return pt.stack(parts)
    return pt.concatenate([part.ravel() for part in parts])
