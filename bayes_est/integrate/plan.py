"""What can be integrated out of a model, each tested against PyMC's own density."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pytensor
import pytensor.tensor as pt

from bayes_est.base.arrays import Array, Tensor, Values
from bayes_est.integrate.dense import DenseNormals, dense_normals
from bayes_est.integrate.discrete import Sum, Summed
from bayes_est.integrate.gaussian import Gaussian
from bayes_est.integrate.group_quadrature import GroupQuadrature
from bayes_est.integrate.marginal import Integral, Marginal, in_parts
from bayes_est.integrate.normals import linear_normals
from bayes_est.integrate.pairs import pair
from bayes_est.recognise.graph import ModelGraph
from bayes_est.recognise.guesses import Aim
from bayes_est.recognise.kinds import parts
from bayes_est.recognise.pieces import Mismatch
from bayes_est.recognise.ranges import Ranges
from bayes_est.recognise.simulate import along_draws

_MANY_MULTIPLIERS = 100
# Seconds for an evaluation, past which thousands are not spent on looking for other modes. A linear
# mixed model has others only through its spreads or its priors.
_COSTLY, _COSTLY_IF_LINEAR, _COSTLY_IF_FLAT_TOO = 5e-3, 2e-3, 2e-4


def integrals(graph: ModelGraph, latent: list[Tensor], others: list[Tensor]) -> list[Integral]:
    """Of as many as can be of the latent unknowns, and of those `others` that are normal."""
    found: list[Integral] = []

    def add(integral: Integral) -> None:
        taken = {v for each in found for v in (*each.unknowns, *each.terms)}
        reads = {v for each in (*found, integral) for v in graph.trace.sources(each.inputs)}
        clash = taken & {*integral.unknowns, *integral.terms} or reads & {
            *taken,
            *integral.unknowns,
        }
        if clash or not _agrees(graph, integral):
            raise Mismatch("it differs from PyMC's density")
        found.append(integral)

    def left() -> list[Tensor]:
        return [rv for rv in latent if not any(rv in each.unknowns for each in found)]

    among = [rv for rv in graph.model.free_RVs if rv in latent or rv in others]
    with np.errstate(all="ignore"):
        for normals in _normals(graph, among, latent):
            with suppress(Mismatch):
                add(normals)
                break
    for rv in left():
        with suppress(Mismatch), np.errstate(all="ignore"):
            add(pair(graph, rv))
    for effects in _groupings(graph, left()):
        with suppress(Mismatch), np.errstate(all="ignore"):
            if set(effects) <= set(left()):
                add(GroupQuadrature(graph, effects))
    return found


def _normals(graph: ModelGraph, among: list[Tensor], latent: list[Tensor]) -> list[Integral]:
    """The ways to integrate them: first those that take more latent unknowns, then the quicker."""
    ways: list[Integral] = []
    with suppress(Mismatch, OverflowError):
        if (normals := linear_normals(graph, among)) and normals[1]:
            ways.append(Gaussian(*normals))
    cheap = (way for way in ways if np.size(graph.trace.value(way.inputs)) < _MANY_MULTIPLIERS)
    with suppress(Mismatch):
        missed = set(latent).difference(*(way.unknowns for way in cheap))
        if missed and missed & set(dense := dense_normals(graph, among)):
            ways.append(DenseNormals(graph, dense))
    return sorted(ways, key=lambda way: (len(set(latent) - set(way.unknowns)), way.seconds))


def _groupings(graph: ModelGraph, latent: list[Tensor]) -> Iterator[list[Tensor]]:
    """Those with as many groups together, and then each alone; the largest first."""
    groups = {rv: max(graph.trace.shape(rv), default=1) for rv in latent}
    for count in sorted(set(groups.values()), reverse=True):
        yield (alike := [rv for rv in latent if groups[rv] == count])
        yield from ([rv] for rv in alike if len(alike) > 1)


def _agrees(graph: ModelGraph, integral: Integral) -> bool:
    """The density test, at several values of the other unknowns: PyMC's joint density over the
    conditional one must be the integral, at whatever is drawn from the conditional."""
    rng, points = np.random.default_rng(0), graph.scattered
    (inputs,) = along_draws([integral.inputs], graph.trace, points)
    if isinstance(integral, GroupQuadrature):
        return _groups_are_apart(integral, inputs, rng)
    each = in_parts(inputs, integral.cells)
    probes = [integral.probe(rows, rng) for rows in each]
    drawn = {name: np.concatenate([some[name] for some, _ in probes]) for name in probes[0][0]}
    logs = np.concatenate([logs for _, logs in probes])
    values = np.concatenate([value for value, _ in integral.log_values(each, slopes=False)])
    joint, rounding = graph.densities.totals([*integral.unknowns, *integral.terms], points | drawn)
    gaps = abs(joint - logs - values)
    finite = np.isfinite(joint)
    return bool(finite.sum() >= 2 and (gaps <= 1e-6 + 100 * rounding)[finite].all())


def _groups_are_apart(integral: GroupQuadrature, inputs: Array, rng: np.random.Generator) -> bool:
    """Its terms are PyMC's own. What is left to test is that moving some groups moves no other."""
    joint = integral.joint
    v = joint.start + 0.1 * rng.standard_normal((len(inputs), *joint.start.shape))
    moved = rng.random((4, len(inputs), 1, joint.groups)) < 0.5
    before, after = joint(inputs, v)["weights"], joint(inputs, v + 0.3 * moved)["weights"]
    same = np.isclose(after, before, 1e-12, 1e-12) | moved[:, :, 0]
    return bool(np.isfinite(before).all(axis=1).sum() >= 2 and same.all())


def marginal(
    graph: ModelGraph, found: Sequence[Integral], rest: dict[Tensor, Tensor], flat: bool
) -> Marginal:
    """`rest` holds log likelihoods that take the place of observed variables."""
    model, trace = graph.model, graph.trace
    inputs = pt.concatenate([each.inputs for each in found])
    ends = np.cumsum([0, *(np.size(trace.value(each.inputs)) for each in found)]).tolist()
    gone = [rv for each in found for rv in each.unknowns]
    rest = rest | {term: pt.constant(0.0) for each in found for term in each.terms}
    kind: type[Marginal]
    if totals := {each.unknowns[0]: each.total for each in found if isinstance(each, Sum)}:
        kind, data, rest = Summed, {}, rest | totals
    else:
        slopes = pytensor.shared(np.zeros(ends[-1]), shape=(ends[-1],))
        kind, data, rest = Marginal, {"slopes": slopes}, rest | {gone[0]: (slopes * inputs).sum()}
    # Written as centre + scale × v, an effect would no longer mind a negative scale.
    for rv in gone if kind is Marginal else ():
        for scale in (part.slot("scale") for part in parts(rv)):
            if scale is not None and (trace.sources(scale) or (trace.value(scale) < 0).any()):
                rest[rv] = rest.get(rv, 0.0) + pt.switch(pt.all(scale >= 0), 0.0, -np.inf)
    free, chosen = [rv for rv in model.free_RVs if rv not in gone], None
    if flat:
        free = [rv for rv in free if rv in graph.in_likelihood or rv in trace.sources(inputs)]
        spreads = [v for rv in gone if rv in graph.scalings for v in graph.scalings[rv].spreads]
        chosen = Ranges(model, trace, gone, spreads).for_likelihood()
    density = graph.density(rest, chosen, data, not flat, free, inputs)
    costly = _is_costly(graph, found, flat)
    likely = _likely(graph, found) if costly else {}
    return kind(
        density.program,
        density.data,
        [guess | likely for guess in density.guesses],
        has_walls=density.has_walls,
        costly=costly,
        integrals=[(each, slice(*ends[i : i + 2])) for i, each in enumerate(found)],
    )


def _is_costly(graph: ModelGraph, found: Sequence[Integral], flat: bool) -> bool:
    model, (first, *others) = graph.model, found
    linear = (
        isinstance(first, Gaussian)
        and not (others or model.potentials)
        and set(model.observed_RVs) <= set(first.terms)
        and all(term.source in graph.trace.unknown for term in graph.links(first.inputs).terms)
    )
    limit = _COSTLY if not linear else _COSTLY_IF_FLAT_TOO if flat else _COSTLY_IF_LINEAR
    return sum(each.seconds for each in found) > limit


def _likely(graph: ModelGraph, found: Sequence[Integral]) -> Values:
    aim = Aim(graph.links)
    with np.errstate(all="ignore"):
        for each in found:
            if (likely := each.likely()) is not None:
                known = np.flatnonzero(np.isfinite(likely))
                aim.at(each.inputs[known], likely[known])
    return {name: value[None] for name, value in aim.values.items()}
