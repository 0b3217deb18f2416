"""Which unknowns are draws from a population, whichever way that is written."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from bayes_est.base.arrays import Tensor
from bayes_est.compiler.names import VIEWS, operation
from bayes_est.compiler.trace import Trace
from bayes_est.recognise.kinds import op_name
from bayes_est.recognise.links import Link, Links
from bayes_est.recognise.snapshot import Snapshot

_STANDARD = ("NormalRV", "StudentTRV", "LaplaceRV", "CauchyRV", "LogisticRV", "ZeroSumNormalRV")


@dataclass(frozen=True, eq=False)
class Scaling:
    """Where a standardised draw is multiplied by its population's spread."""

    product: Tensor
    draws: Link
    """The factor that holds them, which is a single term."""
    spreads: list[Tensor]
    """The other factors."""


def scalings(model: Snapshot, links: Links) -> dict[Tensor, Scaling]:
    """For each unknown that is the standardised form of such a draw, its first scaling."""
    trace = links.trace
    slots = [v for rv in (*model.free_RVs, *model.observed_RVs) for v in rv.owner.inputs]
    leaves = [*trace.unknown, *trace.known]
    found: dict[Tensor, list[Scaling]] = {}
    for product in ancestors(slots + model.potentials, blockers=leaves):
        if product in leaves or operation(product) not in ("Mul", "Dot"):
            continue
        factors = [v for v in product.owner.inputs if trace.sources(v)]
        for factor in factors if len(factors) > 1 else ():
            rv, *more = trace.sources_of([factor])
            if (
                more
                or op_name(rv) not in _STANDARD
                or (model.rvs_to_transforms[rv] and op_name(rv) != _STANDARD[-1])
            ):
                continue
            spreads = [v for v in product.owner.inputs if v is not factor]
            above, size = trace.sources_of(spreads), np.size(trace.value(rv))
            few = all(v in links.positive or np.size(trace.value(v)) < size for v in above)
            term = links(factor).monomial
            if size > 1 and few and term and term.source is rv and term.power == 1:
                found.setdefault(rv, []).append(Scaling(product, links(factor), spreads))
    # The likelihood must reach the draws, and some of the spread, through such products alone.
    products = [each.product for every in found.values() for each in every]
    observed = [v for rv in model.observed_RVs for v in rv.owner.inputs] + model.potentials
    direct = set(ancestors(observed, blockers=leaves + products))
    return {
        rv: first
        for rv, (first, *_) in found.items()
        if rv not in direct and not direct.issuperset(trace.sources_of(first.spreads))
    }


def drawn_from_populations(
    model: Snapshot, trace: Trace, scaled: Collection[Tensor]
) -> list[Tensor]:
    """Those with a parent that the likelihood reaches only through such unknowns, and the
    standardised forms of these."""
    observed = [v for rv in model.observed_RVs for v in rv.owner.inputs] + model.potentials
    direct = set(trace.sources_of(observed))
    reached = set(ancestors(observed))
    return [
        rv
        for rv in model.free_RVs
        if rv in reached and (rv in scaled or set(trace.parents(rv)) - direct)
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
