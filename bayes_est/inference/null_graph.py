"""A null model made by putting numbers into a PyMC graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.logprob.transforms import IntervalTransform
from pytensor.graph.traversal import ancestors, toposort

from bayes_est.base.arrays import Tensor
from bayes_est.engine.internals import default_transform
from bayes_est.errors import ImproperPrior, ModelError, listing
from bayes_est.inference.from_graph import GraphStatement
from bayes_est.inference.null import Fixed, improper_test
from bayes_est.inference.statement import Statement
from bayes_est.recognise.graph import ModelGraph


def null_of_graph(statement: Statement, fixed: Sequence[Fixed]) -> GraphStatement | float:
    """If no unknown is left, the log likelihood itself."""
    graph, snapshot = statement.graph, statement.graph.model
    _require_testable(statement, fixed)
    ends = {
        rv: transform.args_fn(*rv.owner.inputs)
        for rv, transform in snapshot.rvs_to_transforms.items()
        if isinstance(transform, IntervalTransform)
    }
    terms = [*snapshot.observed_RVs, *snapshot.potentials]
    bounds = [end for pair in ends.values() for end in pair if end is not None]
    copies, seen = _copied(graph, [*terms, *snapshot.free_RVs, *bounds], fixed)
    needed = set(ancestors([copies[term] for term in terms]))
    free = [rv for rv in snapshot.free_RVs if copies[rv] in needed]
    # The rest integrate to one, if they integrate at all.
    for name in {rv.name for rv in snapshot.free_RVs if rv not in free} & set(graph.improper):
        raise improper_test(name)
    if not free:
        point = {rv.name: value for rv, value in graph.trace.unknown.items()}
        point |= {each.name: np.broadcast_to(each.value, point[each.name].shape) for each in fixed}
        observed = [rv.name for rv in snapshot.observed_RVs]
        total = graph.log_joint({k: v[None] for k, v in point.items()}, observed)[0].item()
        return float(total)
    with pm.Model(model=None) as model:
        for rv in free:
            transform = snapshot.rvs_to_transforms[rv]
            if rv in ends:
                pair = tuple(seen.get(end, end) for end in ends[rv])
                transform = transforms.Interval(bounds_fn=lambda *_, pair=pair: pair)
            start = snapshot.rvs_to_initial_values[rv]
            start = None if isinstance(start, pt.TensorVariable) else start
            model.register_rv(copies[rv], rv.name, default_transform=transform, initval=start)
        for rv, y in snapshot.observations.items():
            model.register_rv(copies[rv], rv.name, observed=y)
        for term in snapshot.potentials:
            pm.Potential(term.name, copies[term])
    return GraphStatement(model)


def _copied(
    graph: ModelGraph, outputs: list[Tensor], fixed: Sequence[Fixed]
) -> tuple[dict[Tensor, Tensor], dict[Any, Tensor]]:
    """The copy of each variable, and what the copies of those that read it see in its place."""
    copies: dict[Tensor, Tensor] = {}
    seen: dict[Any, Tensor] = {}
    for node in toposort(outputs):
        new = node.clone_with_new_inputs([seen.get(each, each) for each in node.inputs], False)
        for old, copy in zip(node.outputs, new.outputs, strict=True):
            copies[old] = seen[old] = copy
            own = [each for each in fixed if each.name == old.name and old in graph.model.free_RVs]
            if not own:
                continue
            values, kept = np.zeros(graph.trace.shape(old)), np.ones(graph.trace.shape(old))
            for each in own:
                values[each.index], kept[each.index] = each.value, 0
            # A fixed element stays in its vector, where nothing reads it.
            seen[old] = copy * kept + values if kept.any() else pt.constant(values, dtype=old.dtype)
    return {each: each for each in outputs} | copies, seen


def _require_testable(statement: Statement, fixed: Sequence[Fixed]) -> None:
    graph, snapshot = statement.graph, statement.graph.model
    free = {rv.name: rv for rv in snapshot.free_RVs}
    for each in fixed:
        if (rv := free.get(each.name)) is None:
            raise ModelError(
                f"{each.name} follows from other unknowns. Fix one with a prior: {listing(free)}."
            )
        if each.name in graph.improper:
            raise improper_test(each.name)
        if "int" in rv.dtype and np.any(each.value % 1):
            raise ModelError(f"{each.name} is a whole number, not {each.value}.")
        if each.index and is_tied(graph, each.name):
            raise ModelError(f"The elements of {each.name} are tied together: fix all, or none.")
        users = [term.name for term in snapshot.potentials if rv in graph.trace.sources(term)]
        if users and isinstance(statement, GraphStatement):
            raise ImproperPrior(
                f"The Potential {listing(users)} could be part of the prior of {each.name}, which "
                "then need not integrate to one. State a likelihood by pm.CustomDist."
            )


def is_tied(graph: ModelGraph, name: str) -> bool:
    """Whether its elements constrain each other, as shares or an order do."""
    return bool(getattr(graph.model.rvs_to_transforms[graph.model[name]], "ndim_supp", 0)) or (
        graph.ranges.is_restricted(graph.model[name]) and graph.model[name].ndim > 0
    )


def require_whole_priors(statement: Statement, fixed: Sequence[Fixed]) -> None:
    """The mass that a truncated prior loses cancels only where both models lose the same."""
    graph = statement.graph
    tested = {graph.model[each.name] for each in fixed}
    for rv in graph.model.free_RVs:
        if rv in tested or tested & set(graph.trace.parents(rv)):
            ends, (lower, upper) = (
                graph.ranges.ends(rv, default_transform(rv)),
                graph.ranges.defined[rv],
            )
            cut = ends and (np.any(ends[0] < lower) or np.any(ends[1] > upper))
            if cut or graph.ranges.is_restricted(rv):
                raise ModelError(
                    f"The prior of {rv.name} reaches beyond the values that it can take. For this "
                    "Bayes factor, state it within them, for instance as Truncated."
                )
