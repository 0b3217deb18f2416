"""A user's hierarchy in the coordinates of engine/pooling.py, whichever way it is written.

Those need the likelihood near each effect as a parabola. It is measured at a guess, and again at
the mode that follows. In these coordinates that mode lies near the marginal one, where the joint
mode of a centred or non-centred form does not.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob import transforms
from scipy.optimize import minimize

from bayes_est.base.arrays import Array, Tensor, Values, diagonal, outer, transform
from bayes_est.compiler.names import operation
from bayes_est.engine.density import Density
from bayes_est.engine.frame import scales
from bayes_est.engine.geometry import DENSE_UP_TO
from bayes_est.engine.newton import Climb
from bayes_est.engine.optimise import feasible_starts
from bayes_est.engine.pooling import SHAPES, Pooled, PooledVectors
from bayes_est.recognise.graph import ModelGraph
from bayes_est.recognise.kinds import KINDS, arguments, op_name
from bayes_est.recognise.latent import lower_factor
from bayes_est.recognise.links import Term
from bayes_est.recognise.simulate import along_draws

_WIDEST, _ROUNDS, _PROBES = 25, 3, 32
_RANGES = {
    type(None): "free",
    transforms.LogTransform: "log",
    transforms.LogOddsTransform: "logodds",
}
_NAMES = {"BetaClippedRV": "Beta", "InvGammaRV": "InverseGamma"}


@dataclass(frozen=True, eq=False)
class _Effects:
    rv: Tensor
    places: Array
    """(groups, k): positions in the variable of each group's effects."""
    root: Tensor
    """(groups or 1, k, k): takes the variable's coordinates to the effects."""
    pooled: Callable[[Tensor, Tensor], Any]
    """From their pull and precision to the transform."""


def _effects(graph: ModelGraph, rv: Tensor) -> _Effects | None:
    trace, name, link = graph.trace, op_name(rv), graph.model.rvs_to_transforms[rv]
    shape = trace.shape(rv)
    single = np.arange(int(np.prod(shape)))[:, None]
    if graph.ranges.is_changed(rv):
        return None
    if rv in graph.scalings:
        return None if link else _standardised(graph, rv, single)
    if name == "MvNormalRV" and shape[-1] <= _WIDEST:
        if (root := lower_factor(arguments(rv)[1], trace)) is None:
            return None
        places = single.reshape(-1, shape[-1])
        centre = pt.broadcast_to(arguments(rv)[0], shape).reshape(places.shape)
        same = pt.eye(shape[-1])[None]
        return _Effects(rv, places, same, lambda *data: PooledVectors(places, centre, root, *data))
    key = _NAMES.get(name, name.removesuffix("RV")), _RANGES.get(type(link), "")
    if key not in SHAPES:
        return None
    given = dict(zip(KINDS[name].names, arguments(rv), strict=True)) if name in KINDS else {}
    if not given:
        return None
    prior = SHAPES[key](given | ({"beta": 1 / given["scale"]} if "scale" in given else {}))
    return _Effects(
        rv,
        single,
        pt.ones((1, 1, 1)),
        lambda *data: Pooled(link, prior, *(each.reshape(shape) for each in data)),
    )


def _standardised(graph: ModelGraph, rv: Tensor, single: Array) -> _Effects | None:
    trace, scaling = graph.trace, graph.scalings[rv]
    spread, term, shape = pt.mul(1.0, *scaling.spreads), scaling.draws.monomial, trace.shape(rv)
    if term is None and (operation(scaling.product) == "Dot" or np.size(trace.value(spread)) > 1):
        return None
    term = term or Term(rv, single[:, 0], np.ones(1))  # one spread for a sum of them
    if operation(scaling.product) == "Dot":
        (matrix,), index = scaling.spreads, np.broadcast_to(term.index, scaling.draws.shape)
        places, root = (
            (index.T, matrix) if matrix is scaling.product.owner.inputs[0] else (index, matrix.T)
        )
        square = trace.shape(root) == (places.shape[-1],) * 2 and places.shape[-1] <= _WIDEST
        if not (
            square and places.ndim == 2 and np.array_equal(np.sort(places, None), single[:, 0])
        ):
            return None
        return _Effects(
            rv, places, root[None], lambda *data: PooledVectors(places, None, root, *data)
        )
    sizes = trace.value(spread)
    index, where = np.broadcast_arrays(term.index, np.arange(sizes.size).reshape(sizes.shape))
    order, picked = (
        np.argsort(abs(sizes.ravel()[where]), None),
        np.zeros(len(single), dtype=np.intp),
    )
    picked[index.ravel()[order]] = where.ravel()[order]  # the largest, since data may be a factor
    scale = spread.ravel()[picked].reshape(shape)
    prior = SHAPES["Normal", "free"](dict(zip(("sigma", "mu"), arguments(rv)[::-1], strict=False)))
    return _Effects(
        rv,
        single,
        scale.reshape((-1, 1, 1)),
        lambda pull, precision: Pooled(
            None, prior, scale * pull.reshape(shape), scale**2 * precision.reshape(shape)
        ),
    )


def pooled_density(graph: ModelGraph, collapsed: dict[Tensor, Tensor]) -> Density | None:
    """None if the model has no effects to pool."""
    effects = [found for rv in graph.drawn if (found := _effects(graph, rv))]
    if not effects:
        return None
    inputs: dict[str, Tensor] = {}
    chosen = {}
    for each in effects:
        groups, k = each.places.shape
        data = [pytensor.shared(np.zeros(s), shape=s) for s in ((groups, k), (groups, k, k))]
        inputs |= {f"{each.rv.name}:{part}": v for part, v in zip("hP", data, strict=True)}
        chosen[each.rv] = each.pooled(*data)
    density = graph.density(collapsed, chosen, inputs)
    likelihood = graph.density(collapsed, priors=False)
    with np.errstate(all="ignore"):
        start = feasible_starts(likelihood, likelihood.objective(jacobian=False))[0]
        values = likelihood.values(start)
        for _ in range(_ROUNDS):
            numbers = _parabolas(graph, effects, likelihood, values)
            trial = replace(density, data=density.program.data.pack(numbers, (1,)))
            if not np.isfinite(trial.heights(x := trial.locate(values))).all():
                break
            values = trial.values(_climbed(trial, x))
            density = replace(
                trial, guesses=[{k: values[k] for k in trial.program.declared.shapes}]
            )
    return density


def _climbed(density: Density, x: Array) -> Array:
    objective = density.objective(jacobian=True)
    if density.size <= DENSE_UP_TO:
        climb = Climb(objective, x, density.program.bounded)
        return (climb.run(iterations=20) or climb.peak()).x
    units = np.hstack([_scales(density, x, k) for k in density.program.coordinates.slices])
    level = objective(x)[0][0]

    def fall(z: Array) -> tuple[float, Array]:
        (logp,), (slope,) = objective(x + units * z)
        return (level - logp, -slope * units) if np.isfinite(logp) else (1e10, 0 * z)

    options = {"maxiter": 100, "gtol": 1e-2}
    return x + units * minimize(fall, 0 * units, jac=True, method="L-BFGS-B", options=options).x


def _scales(density: Density, x: Array, name: str) -> Array:
    """Of a variable's coordinates. Those of a long one are taken to be alike."""
    own = np.arange(density.size)[density.program.coordinates.slices[name]]
    some = own[:: -(-len(own) // _PROBES)]
    found = scales(density.objective(jacobian=False), x, density.program.bounded, some)[0]
    return found if len(some) == len(own) else np.full(len(own), np.median(found))


def _bends(likelihood: Density, x: Array, columns: Array, steps: Array) -> Array:
    """Each group's curvature. Many groups move at once, since few rows hold two of them."""
    (groups, k), each = columns.shape, np.arange(len(columns))[:, None]
    turn, moves = each % _PROBES, np.zeros((min(groups, _PROBES), k, *x.shape))
    moves[turn, np.arange(k), 0, columns] = steps
    _, (ahead, behind) = likelihood.objective(jacobian=False)(np.stack([x + moves, x - moves]))
    falls = (behind - ahead)[turn[..., None], np.arange(k)[:, None], 0, columns[:, None]]
    return np.nan_to_num(falls / (2 * steps[..., None]))


def _parabolas(
    graph: ModelGraph, effects: list[_Effects], likelihood: Density, at: Values
) -> Values:
    x, numbers = likelihood.locate(at), {}
    slope = likelihood.objective(jacobian=False)(x)[1][0]
    for each, roots in zip(
        effects, along_draws([e.root for e in effects], graph.trace, at), strict=True
    ):
        columns = likelihood.program.coordinates.slices[each.rv.name].start + each.places
        steps = np.minimum(
            _scales(likelihood, x, each.rv.name)[each.places], 1 + abs(x[0][columns])
        )
        block = _bends(likelihood, x, columns, 1e-3 * steps)
        values, vectors = np.linalg.eigh((block + block.mT) / 2)
        block = (vectors * np.maximum(values, 0)[:, None]) @ vectors.mT
        # Far from the top, the parabola of a flattening likelihood would overshoot.
        reach = 5 * np.sqrt(diagonal(block)) + 10 * diagonal(block)
        pull = transform(block, x[0][columns]) + np.nan_to_num(slope[columns]).clip(
            -reach - 1, reach + 1
        )
        inverse = np.linalg.pinv(np.nan_to_num(roots[0]), rtol=1e-4)
        numbers[f"{each.rv.name}:h"] = transform(inverse.mT, pull)
        numbers[f"{each.rv.name}:P"] = inverse.mT @ block @ inverse
    return numbers


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """Of one variable's effects, on their own scale even if it is standardised."""

    name: str
    scaled: bool
    draws: Array
    alone: Array
    """Roughly where each group's own rows would put them; NaN where they say next to nothing."""


def shrinkage(graph: ModelGraph, collapsed: dict[Tensor, Tensor], draws: Values) -> list[Shrinkage]:
    effects = [e for rv in graph.drawn if (e := _effects(graph, rv)) and e.places.size > 1]
    numbers, found = {}, []
    if effects and not graph.discrete:
        middle = {rv.name: np.median(draws[rv.name], axis=0)[None] for rv in graph.model.free_RVs}
        with np.errstate(all="ignore"):
            numbers = _parabolas(graph, effects, graph.density(collapsed, priors=False), middle)
    for each in effects:
        name, shape = each.rv.name, graph.trace.shape(each.rv)
        own, alone = draws[name].reshape(len(draws[name]), -1), np.full(each.places.size, np.nan)
        if scaled := each.rv in graph.scalings:
            (roots,) = along_draws([each.root], graph.trace, draws)
            moved = (roots @ own[:, each.places, None]).reshape(len(own), -1)
            own = moved[:, np.argsort(each.places, None)]
        if numbers and not graph.model.rvs_to_transforms[each.rv]:
            precision, spread = numbers[f"{name}:P"], own[:, each.places].std(axis=0)
            told = np.linalg.eigvalsh(precision * outer(spread))[:, :1] > 0.02
            best = transform(np.linalg.pinv(precision), numbers[f"{name}:h"])
            alone[each.places] = np.where(told, best, np.nan)
        found.append(Shrinkage(name, scaled, own.reshape(-1, *shape), alone.reshape(shape)))
    return found
