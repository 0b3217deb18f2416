"""A model's terms by group, where each term depends on the effects of one group alone."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_est.base.arrays import Array, Tensor, Values
from bayes_est.compiler.copies import replaced
from bayes_est.compiler.names import operation
from bayes_est.compiler.picker import Picker
from bayes_est.compiler.trace import Trace
from bayes_est.compiler.unroll import evaluate
from bayes_est.engine.density import CALLS_IN_A_SEARCH, kernel_seconds
from bayes_est.engine.logp import log_densities
from bayes_est.engine.program import Packing, Program
from bayes_est.recognise.graph import ModelGraph
from bayes_est.recognise.kinds import KINDS, arguments, op_name
from bayes_est.recognise.latent import lower_factor
from bayes_est.recognise.pieces import Mismatch

_STANDARD: dict[str, Callable[..., Tensor]] = {
    "NormalRV": lambda: pm.Normal.dist(),
    "LogNormalRV": lambda: pm.Normal.dist(),
    "StudentTRV": lambda nu: pm.StudentT.dist(nu=nu),
    "LaplaceRV": lambda: pm.Laplace.dist(0, 1),
    "CauchyRV": lambda: pm.Cauchy.dist(0, 1),
    "LogisticRV": lambda: pm.Logistic.dist(),
}


class _Owners(Picker):
    """Finds the one group that each row of a tensor depends on."""

    def __init__(self, trace: Trace, groups: dict[Tensor, Array], whole: Tensor) -> None:
        super().__init__(trace, np.arange(1))
        self._groups, self._whole, self.found = groups, whole, list[Array]()

    def shared(self, variable: Tensor) -> Tensor:
        if self.trace.sources(variable) & self._groups.keys():
            raise Mismatch("a row depends on the effects of several groups")
        return variable

    def _through(self, variable: Tensor) -> Tensor | None:
        """A row may also look something up by its own label."""
        trace, (table, *indices) = self.trace, variable.owner.inputs
        labels = [index for index in indices if trace.sources(index) & self._groups.keys()]
        if operation(variable) != "AdvancedSubtensor" or not labels:
            return super()._through(variable)
        self.shared(table)
        for index in labels:
            if trace.shape(index)[:1] != trace.shape(variable)[:1]:
                self.shared(index)
            self(index)
        return variable[:1]

    def gathered(self, source: Tensor, positions: Array) -> Tensor:
        if self.trace.sources(source) & self._groups.keys():
            if source is self._whole and source not in self._groups:
                self.shared(source)
            groups = np.broadcast_to(
                owners(self.trace, self._groups, source), self.trace.shape(source)
            )
            self.found += list(groups.ravel()[positions].reshape(len(positions), -1).T)
        return super().gathered(source, positions)


def owners(trace: Trace, groups: dict[Tensor, Array], variable: Tensor) -> Array:
    """For each element, the group that it depends on; in a shape that broadcasts."""
    if variable in groups:
        return groups[variable]
    if not (shape := trace.shape(variable)):
        raise Mismatch("one term holds the effects of several groups")
    left, *right = variable.owner.inputs
    if operation(variable) == "Dot" and len(shape) == 2 and not trace.sources(left) & groups.keys():
        return owners(trace, groups, pt.dot(right[0].T, left.T)).T
    walk = _Owners(trace, groups, variable)
    walk(variable)
    if not walk.found or any((each != walk.found[0]).any() for each in walk.found):
        raise Mismatch("a row depends on the effects of several groups")
    return walk.found[0].reshape(-1, *[1] * (len(shape) - 1))


class GroupTerms:
    """The log density of each group's effects and rows, and its slopes, from one compiled sum.

    Each group's terms are multiplied by a weight, so the slope in that weight is their total.
    Effects are standardised, or else unconstrained, and run along (effects, groups).
    """

    def __init__(self, graph: ModelGraph, effects: list[Tensor]) -> None:
        model, trace = graph.model, graph.trace
        shapes = [trace.shape(rv) for rv in effects]
        self.groups = max(max(shape, default=1) for shape in shapes)
        self.width = sum(int(np.prod(shape)) for shape in shapes) // self.groups
        if self.width > 2 or any(self.groups not in (shape or (1,)) for shape in shapes):
            raise Mismatch("they are more than two for each group, or belong to different groups")
        if any(set(trace.parents(rv)) & set(effects) for rv in model.free_RVs):
            raise Mismatch("other unknowns are drawn from them")
        observed = [y for y in model.observed_RVs if set(trace.parents(y)) & set(effects)]
        potentials = [term for term in model.potentials if trace.sources(term) & set(effects)]
        self.terms = observed + potentials
        reach = [v for rv in (*effects, *observed) for v in rv.owner.inputs] + potentials
        self.others = [rv for rv in trace.sources_of(reach) if rv not in effects]
        self._build(graph, effects, observed, potentials)

    def _build(
        self,
        graph: ModelGraph,
        effects: list[Tensor],
        observed: list[Tensor],
        potentials: list[Tensor],
    ) -> None:
        model, trace = graph.model, graph.trace
        stand_ins = {rv: rv.type() for rv in (*self.others, *effects)}
        known = {y: model.rvs_to_values[y] for y in model.observed_RVs}
        logs = log_densities(stand_ins | {y: known[y] for y in observed})
        guess = {rv: graph.guess.get(rv.name, value) for rv, value in trace.unknown.items()}
        own = Trace({stand_ins[rv]: np.asarray(guess[rv]) for rv in stand_ins}, {})
        self._packing = Packing(
            {"others": (sum(np.size(guess[rv]) for rv in self.others),)}
            | {"v": (self.width, self.groups), "weights": (self.groups,)}
        )
        with pm.Model(model=None) as scratch:
            x = {name: pm.Flat(name, shape=shape) for name, shape in self._packing.shapes.items()}
        inner = Packing({rv.name: trace.shape(rv) for rv in self.others})
        given = {
            stand_ins[rv]: x["others"][inner.slices[rv.name]].reshape(trace.shape(rv))
            for rv in self.others
        }
        groups, terms, self.start = {}, [], np.zeros((self.width, self.groups))
        transforms, used = model.rvs_to_transforms | graph.ranges.for_posterior(), 0
        for rv in effects:
            shape = trace.shape(rv)
            places = np.arange(size := int(np.prod(shape))).reshape(-1, self.groups) + used
            places = (places.T if shape[:1] == (self.groups,) else places).reshape(shape)
            groups[stand_ins[rv]], used = places % self.groups, used + size
            v, slots = x["v"].ravel()[places], replaced(arguments(rv), stand_ins | known)
            value, prior = _standardised(graph, rv, v, slots, own)
            if value is None:
                transform, value, prior = transforms[rv], v, logs[rv]
                if transform and graph.ranges.ends(rv, transform) is None:
                    raise Mismatch(f"the range of {rv.name} ties its elements together")
                start = pt.as_tensor(np.asarray(guess[rv]))
                if transform:
                    inputs = replaced(list(rv.owner.inputs), stand_ins | known)
                    value, start = transform.backward(v, *inputs), transform.forward(start, *inputs)
                    prior = prior + transform.log_jac_det(v, *inputs)
                (at,) = evaluate([start], own.unknown)
                self.start.ravel()[places] = np.where(np.isfinite(at), at, 0)
            if prior.ndim != len(shape):
                raise Mismatch(f"the prior of {rv.name} ties its elements together")
            terms.append((prior, places % self.groups))
            (given[stand_ins[rv]],) = replaced([value], given)
        rest = [logs[y] for y in observed] + replaced(
            list(map(summand, potentials)), stand_ins | known
        )
        for term in rest:
            terms.append((term, owners(own, groups, term) if self.groups > 1 else np.array(0)))
        weighted = replaced([x["weights"][where] * term for term, where in terms], given)
        first = {"others": inner.pack({rv.name: guess[rv] for rv in self.others}), "v": self.start}
        first["weights"] = np.ones(self.groups)
        self._program = Program(
            replace(
                model,
                free_RVs=scratch.free_RVs,
                observed_RVs=[],
                potentials=weighted,
                deterministics=[
                    given[stand_ins[rv]].copy(name=f"{i} ") for i, rv in enumerate(effects)
                ],
                rvs_to_values={},
                rvs_to_transforms={},
                rvs_to_initial_values={x[name]: value for name, value in first.items()},
            ),
            outputs=[f"{i} " for i in range(len(effects))],
            flat=True,
        )
        self._names = {f"{i} ": rv.name for i, rv in enumerate(effects)}

    @property
    def seconds(self) -> float:
        return kernel_seconds(self._program.mode_objective) + 2e-8 * self.start.size

    def _packed(self, others: Array, v: Array, weights: Array | float) -> Array:
        named = {"others": others, "v": v, "weights": weights}
        return self._packing.pack(named, v.shape[:-2])[..., None, :]

    def __call__(self, others: Array, v: Array, weights: Array | float = 1.0) -> Values:
        """The slopes of the weighted sum in "others", "v" and "weights"."""
        packed = self._packed(others, v, weights)
        out = self._program.mode_objective(packed, np.empty((1, 0)), CALLS_IN_A_SEARCH)
        slopes = self._packing.unpack(out[..., 0, 1:])
        lost = ~np.isfinite(out[..., 0, :1]) & np.isfinite(slopes["weights"]).all(-1, keepdims=True)
        usable = np.isfinite(slopes["weights"]) & ~lost
        return slopes | {"weights": np.where(usable, slopes["weights"], -np.inf)}

    def values(self, others: Array, v: Array) -> Values:
        found = self._program.to_reported(self._packed(others, v, 1.0), np.empty((1, 0)))
        named = self._program.reported.unpack(found[..., 0, :])
        return {name: named[key] for key, name in self._names.items()}


def _standardised(
    graph: ModelGraph, rv: Tensor, v: Tensor, slots: list[Tensor], trace: Trace
) -> tuple[Tensor | None, Tensor]:
    """The effect as centre + scale × v, and the log density of v: these keep their digits as the
    scale shrinks to nothing."""
    name = op_name(rv)
    if graph.ranges.is_changed(rv):
        return None, v
    if name in _STANDARD:
        *shape, centre, scale = slots
        value = centre + scale * v
        return pt.exp(value) if KINDS[name].logged else value, pm.logp(_STANDARD[name](*shape), v)
    if name == "MvNormalRV" and (root := lower_factor(slots[1], trace)) is not None:
        return slots[0] + v @ root.T, pm.logp(pm.Normal.dist(), v)
    return None, v


def summand(potential: Tensor) -> Tensor:
    while operation(potential) in ("Sum", "ViewOp", "Identity"):
        potential = potential.owner.inputs[0]
    return potential
