"""Which unknowns are draws from a population, whichever way that is written."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors, walk

from bayes_est.base.arrays import Array, Tensor
from bayes_est.compiler.names import MOVERS, VIEWS, operation
from bayes_est.compiler.trace import Trace, value_inputs
from bayes_est.recognise.kinds import op_name
from bayes_est.recognise.links import Link, Links
from bayes_est.recognise.snapshot import Snapshot

_STANDARD = ("NormalRV", "StudentTRV", "LaplaceRV", "CauchyRV", "LogisticRV", "ZeroSumNormalRV")


@dataclass(frozen=True, eq=False)
class Scaling:
    """Where a standardised draw is multiplied by its population's spread."""

    product: Tensor
    draws: Link
    """The factor that holds them, which is linear in them."""
    spreads: list[Tensor]
    """The other factors."""


def _reached(
    links: Links, graphs: list[Tensor], beyond: Collection[Tensor] = ()
) -> dict[Tensor, Array]:
    """Which elements of the unknowns these depend on, other than through what lies `beyond`."""
    trace, found = links.trace, dict[Tensor, Array]()

    def inputs(variable: Tensor) -> list[Tensor]:
        if variable in beyond or not trace.sources(variable):
            return []
        picks = variable in trace.unknown or operation(variable) in MOVERS
        if picks and (term := links(variable).monomial) and term.source in trace.unknown:
            flags = found.setdefault(term.source, np.zeros(np.size(trace.value(term.source)), bool))
            flags[term.index] = True
            return []
        return value_inputs(variable)

    list(walk(graphs, inputs))
    return found


def _more(reached: dict[Tensor, Array], than: dict[Tensor, Array]) -> bool:
    return any((flags & ~than.get(rv, np.False_)).any() for rv, flags in reached.items())


def _likelihood_inputs(model: Snapshot) -> list[Tensor]:
    return [v for rv in model.observed_RVs for v in rv.owner.inputs] + model.potentials


def _scaling(model: Snapshot, links: Links, product: Tensor, factor: Tensor) -> Scaling | None:
    trace, (rv, *more) = links.trace, links.trace.sources_of([factor])
    constrained = model.rvs_to_transforms[rv] and op_name(rv) != "ZeroSumNormalRV"
    if more or constrained or op_name(rv) not in _STANDARD:
        return None
    spreads = [v for v in product.owner.inputs if v is not factor]
    if operation(product) == "TrueDiv":
        spreads = [1 / v for v in spreads if v is not product.owner.inputs[0]]
    above, size = trace.sources_of(spreads), np.size(trace.value(rv))
    few = all(v in links.positive or np.size(trace.value(v)) < size for v in above)
    linear = all(term.source is rv and term.power == 1 for term in links(factor).terms)
    return (
        Scaling(product, links(factor), spreads) if size > 1 and above and few and linear else None
    )


def scalings(model: Snapshot, links: Links) -> dict[Tensor, Scaling]:
    """For each unknown that is the standardised form of such a draw, its first scaling."""
    trace = links.trace
    slots = [v for rv in model.free_RVs for v in rv.owner.inputs] + _likelihood_inputs(model)
    leaves = [*trace.unknown, *trace.known]
    found: dict[Tensor, list[Scaling]] = {}
    for product in ancestors(slots, blockers=leaves):
        if product not in leaves and operation(product) in ("Mul", "Dot", "TrueDiv"):
            for factor in filter(trace.sources, product.owner.inputs):
                if scaling := _scaling(model, links, product, factor):
                    found.setdefault(trace.sources_of([factor])[0], []).append(scaling)
    # The likelihood must reach the draws, and some of the spread, through such products alone.
    products = {each.product for every in found.values() for each in every}
    direct = _reached(links, _likelihood_inputs(model), products) if found else {}
    return {
        rv: first
        for rv, (first, *_) in found.items()
        if rv not in direct and _more(_reached(links, first.spreads), direct)
    }


def drawn_from_populations(
    model: Snapshot, links: Links, scaled: Collection[Tensor]
) -> list[Tensor]:
    """Those with a parameter that the likelihood reaches only through such unknowns, and the
    standardised forms of these."""
    if not (scaled or any(map(links.trace.parents, model.free_RVs))):
        return []
    direct = _reached(links, _likelihood_inputs(model))
    above = set(ancestors(_likelihood_inputs(model)))
    return [
        rv
        for rv in model.free_RVs
        if rv in above and (rv in scaled or _more(_reached(links, rv.owner.inputs), direct))
    ]


def lower_factor(cov: Tensor, trace: Trace) -> Tensor | None:
    """Of one covariance that all rows share. If it was made from one, that one."""
    if np.prod(trace.shape(cov)[:-2]) != 1:
        return None
    while cov.ndim > 2 and operation(cov) in VIEWS | {"DimShuffle"}:
        cov = cov.owner.inputs[0]
    if cov.ndim == 2 and operation(cov) == "Dot":
        root, other = cov.owner.inputs
        turned = operation(other) == "DimShuffle" and other.owner.inputs[0] is root
        if turned and not np.triu(trace.value(root), 1).any() and len({*trace.shape(root)}) == 1:
            return root
    return pt.linalg.cholesky(cov.reshape(trace.shape(cov)[-2:]))
