"""Starting values at the scale of the data, and points at which a density may be infinite."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayes_est.base.arrays import Array, Numbers, Tensor, Values, inverse, is_positive_definite
from bayes_est.compiler.names import operation
from bayes_est.engine.internals import is_packed_lkj
from bayes_est.recognise.kinds import Component, op_name, parts
from bayes_est.recognise.links import Link, Links
from bayes_est.recognise.rows import columns_of, design
from bayes_est.recognise.snapshot import Snapshot

_ROWS, _COLUMNS, _FEW = 4000, 400, 50
_SPIKES = (1e-60, 1e-70)


class Aim:
    """Moves unknowns so that a link comes near a target."""

    def __init__(self, links: Links) -> None:
        self._links, self._trace = links, links.trace
        self.values: Values = {}

    def at(self, variable: Tensor, target: Numbers, only: int | None = None) -> Array:
        """Returns by how much some rows miss. `only` moves the first element and no other."""
        link = self._links(variable)
        try:
            shape = np.broadcast_shapes(link.shape, np.shape(target))
        except ValueError:
            return np.ravel(target)
        link, target = link.as_rows(shape), np.broadcast_to(target, shape).ravel()
        rows = np.unique(np.linspace(0, len(target) - 1, _ROWS).astype(np.intp))[:only]
        link, target = link.at(rows), target[rows]
        target = target - link.offset
        return self._solve(link, target) if link.terms else target

    def _solve(self, link: Link, target: Array) -> Array:
        if len(link.terms) == 1:
            (term,) = link.terms
            index, slope = (
                np.broadcast_to(a, target.shape) for a in (term.index, term.coefficient)
            )
            used, cell = np.unique(index, return_inverse=True)
            best = np.bincount(cell, slope * target) / np.bincount(cell, slope**2)
            self._put(term.source, used, best ** (1 / term.power))
            return _misses(target, slope * best[cell], len(used))
        columns = columns_of([link])
        if sum(map(len, columns.values())) > _COLUMNS:  # then many effects stay where they are
            few = tuple(t for t in link.terms if len(columns[t.source, t.power]) <= _FEW)
            if len(few) in (0, len(link.terms)):
                return target - np.median(target)
            for term in (term for term in link.terms if not any(term is t for t in few)):
                values = np.ravel(self.values.get(term.source.name, self._trace.value(term.source)))
                target = target - term.coefficient * values[term.index] ** term.power
            return self._solve(replace(link, terms=few), target)
        matrix = design(link, columns)
        lengths = np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
        if not (np.isfinite(lengths).all() and np.isfinite(target).all()):
            return target
        best = np.linalg.lstsq(matrix / lengths, target)[0] / lengths
        ends = np.cumsum([len(used) for used in columns.values()])
        for ((source, power), used), part in zip(
            columns.items(), np.split(best, ends), strict=False
        ):
            self._put(source, used, part ** (1 / power))
        return _misses(target, matrix @ best, len(best))

    def _put(self, source: Tensor, used: Array, values: Array) -> None:
        if source in self._trace.unknown:
            start = self.values.get(source.name, self._trace.value(source))
            array = self.values[source.name] = np.array(start, dtype=float, order="C")
            array.reshape(-1)[used[np.isfinite(values)]] = values[np.isfinite(values)]
        elif operation(source) == "Exp" and (values > 0).all():
            target = np.full(self._trace.shape(source), np.log(values).mean())
            target.reshape(-1)[used] = np.log(values)
            self.at(source.owner.inputs[0], target)

    def at_covariance(self, variable: Tensor, cov: Array) -> None:
        sources, term = self._trace.sources_of([variable]), self._links(variable).monomial
        if len(sources) != 1 or not is_positive_definite(cov):
            return
        (source,), shape = sources, self._trace.shape(sources[0])
        if is_packed_lkj(source) and shape == (cov.size // 2 + -(-len(cov) // 2),):
            self.values[source.name] = np.linalg.cholesky(cov)[np.tril_indices(len(cov))]
        elif term and shape[-2:] == cov.shape:
            matrix = inverse(cov) if term.source in self._links.inverses else cov
            self.values[source.name] = np.broadcast_to(matrix, shape)


def _misses(target: Array, fitted: Array, unknowns: int) -> Array:
    """With an unknown for each row the fit is perfect, and says nothing of the noise."""
    return target - (fitted if unknowns < len(target) else np.median(target))


def guess(model: Snapshot, links: Links) -> Values:
    aim = Aim(links)
    with np.errstate(all="ignore"):
        for rv, y in model.observations.items():
            found = [part for part in parts(rv) if part.kind.roles != ["shares"]]
            for position, part in enumerate(found if y.size else ()):
                data = np.log(y) if part.kind.logged else y.astype(float)
                if op_name(rv) == "MixtureRV":
                    _aim_component(aim, links, part, data, position, len(found))
                else:
                    _aim_part(aim, part, data)
    return aim.values


def _aim_part(aim: Aim, part: Component, y: Array) -> None:
    size = abs(y).mean()
    if (location := part.slot("location")) is not None:
        misses = aim.at(location, y)
        size = 1.5 * np.median(abs(misses)) or abs(misses).mean()
    if (scale := part.slot("scale", "mean")) is not None and size > 0:
        aim.at(scale, size)
    if (centre := part.slot("centre")) is not None and y.ndim == 2 and len(y) > 1:
        aim.at(centre, y)
        aim.at_covariance(part.slot("covariance"), np.atleast_2d(np.cov(y.T)))


def _aim_component(
    aim: Aim, links: Links, part: Component, y: Array, position: int, count: int
) -> None:
    """Components start at different quantiles, since a search cannot part identical ones."""
    slots = [s for s in (part.slot("location"), part.slot("scale", "mean")) if s is not None]
    if not slots:
        return
    if count == 1:  # the components lie along the last axis of one distribution
        count = max(links.trace.shape(slot)[-1:] or (1,) for slot in slots)[0]
        position = np.arange(count)  # type: ignore[assignment]
    aim.at(slots[0], np.quantile(y, (position + 0.5) / count))
    if len(slots) > 1 and y.std() > 0:
        aim.at(slots[1], y.std() / count)


def spikes(model: Snapshot, links: Links, start: Values) -> Iterator[tuple[str, Values, Values]]:
    """Pairs of points at which a scale all but vanishes around one value, the second more so.

    A density that is higher at the second is unbounded, however far a search is from there.
    """

    def pair(scale: Tensor, values: Values, only: int | None) -> list[Values]:
        points = []
        for width in _SPIKES:
            aim = Aim(links)
            aim.values = dict(values)
            with np.errstate(all="ignore"):
                aim.at(scale, width, only)
            points.append(aim.values)
        return points

    trace = links.trace
    for rv in [*model.free_RVs, *(rv for rv in model.observed_RVs if op_name(rv) == "MixtureRV")]:
        for part in parts(rv):
            location, scale = part.slot("location"), part.slot("scale")
            if location is None or scale is None or part.kind.logged or not trace.sources(scale):
                continue
            names = " and ".join(source.name for source in trace.sources_of([scale]))
            aim = Aim(links)
            aim.values = dict(start)
            if rv in trace.unknown and op_name(rv) != "MixtureRV":
                values = {leaf.name: value for leaf, value in trace.unknown.items()}
                values[rv.name] = np.broadcast_to(trace.value(location), trace.shape(rv))
                wide, narrow = pair(
                    scale,
                    start
                    | {
                        leaf.name: values[leaf.name] for leaf in [rv, *trace.sources_of([location])]
                    },
                    None,
                )
                why = (
                    f"the density grows without bound as {names} shrinks to 0 and {rv.name} closes "
                    "in on its centre, as in any centred hierarchy. Use posterior(), or let "
                    f"{rv.name} be latent"
                )
            elif rv in trace.known and trace.known[rv].size:
                with np.errstate(all="ignore"):
                    aim.at(location, trace.known[rv].min(), only=1)
                wide, narrow = pair(scale, aim.values, 1)
                why = (
                    f"the density grows without bound as a component of {rv.name} collapses onto "
                    f"one observation and its {names} shrinks to 0. Share one scale between the "
                    "components, or use map() with a prior that vanishes at 0, such as LogNormal"
                )
            else:
                continue
            yield why, wide, narrow
