"""Finding the conjugate blocks of a model, or the reason why there are none.

A match needs every link to be made of known operations, every range to be the prior's own, and
every term of the log density to be accounted for. It must then pass the density test as well.
"""

import math
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from bayes_est.base.arguments import generator
from bayes_est.base.arrays import Tensor
from bayes_est.compiler.names import operation
from bayes_est.conjugate.block import Binding, Block
from bayes_est.conjugate.law import Law
from bayes_est.errors import NotConjugate, listing
from bayes_est.model.family import Family
from bayes_est.priors.prior import Prior
from bayes_est.recognise.blocks import SHARED_COEFFICIENTS, Recipe, block_of
from bayes_est.recognise.graph import ModelGraph
from bayes_est.recognise.kinds import op_name, title
from bayes_est.recognise.links import Links, Term
from bayes_est.recognise.pieces import Mismatch, Piece, read_observed
from bayes_est.recognise.stated import plain_prior, priors_of, with_coefficient_priors

MAX_COEFFICIENTS, MAX_DESIGN_CELLS = 1500, 200_000_000
_WORDS = {"sigma": "standard deviation", "tau": "precision", "cov": "covariance"}


def recognise(graph: ModelGraph) -> list[Block]:
    """Independent blocks that together hold every unknown. Raises NotConjugate."""
    model = graph.model
    if model.potentials:
        names = listing(term.name for term in model.potentials)
        raise _declined(
            model.free_RVs,
            f"the Potential {names} adds a term of no known family. State it as a prior or as "
            "observed data instead",
        )
    blocks = []
    for unknowns, observed in _components(graph):
        try:
            blocks.append(_block(graph, unknowns, observed))
            for rv in filter(graph.ranges.is_restricted, unknowns):
                raise Mismatch(f"the transform of {rv.name} truncates its prior. Use the default")
        except Mismatch as reason:
            raise _declined(unknowns, str(reason)) from None
    for block in (block for block in blocks if np.all(block.law.proper)):
        gap = graph.density_gap(block, generator(0))
        if gap is None or not gap.passed:
            raise _declined(
                [model[b.name] for b in block.unknowns],
                "the model looks conjugate, but PyMC's log density departs from that by "
                f"{gap.size if gap else np.inf:.3g}",
            )
    return blocks


def _declined(unknowns: Sequence[Tensor], reason: str) -> NotConjugate:
    return NotConjugate(
        f"No closed form for {listing(rv.name for rv in unknowns)}: {reason}. "
        "posterior(), sample() and map() do not need one."
    )


def _components(graph: ModelGraph) -> list[tuple[list[Tensor], list[Tensor]]]:
    model, trace = graph.model, graph.trace
    joined = {rv: {rv} for rv in (*model.free_RVs, *model.observed_RVs)}
    for rv in list(joined):
        members = joined[rv].union(*(joined[parent] for parent in trace.parents(rv)))
        joined |= dict.fromkeys(members, members)
    distinct = {id(joined[rv]): joined[rv] for rv in model.free_RVs}.values()
    return [
        (
            [rv for rv in model.free_RVs if rv in each],
            [rv for rv in model.observed_RVs if rv in each],
        )
        for each in distinct
    ]


def _block(graph: ModelGraph, unknowns: list[Tensor], observed: list[Tensor]) -> Block:
    for rv in unknowns:
        if rv.name in graph.discrete:
            raise Mismatch(f"{rv.name} is discrete")
        if rv not in graph.in_likelihood:
            if below := [k.name for k in unknowns if rv in graph.trace.parents(k)]:
                raise Mismatch(
                    f"the prior of {below[0]} has the unknown argument {rv.name}. A conjugate "
                    "prior has known ones"
                )
            raise Mismatch(
                f"no observed variable depends on {rv.name}. Leave it out; predictive() gives "
                "the distribution of new data"
            )
    try:
        return _direct(graph, unknowns, [read_observed(rv, graph.links, False) for rv in observed])
    except Mismatch as first:
        try:
            pieces = [read_observed(rv, graph.links, True) for rv in observed]
        except Mismatch:
            raise first from None
    return _linear(graph, unknowns, pieces)


# How the likelihood uses the unknowns


def _require_unknown(links: Links, term: Term, piece: Piece, slot: int) -> Tensor:
    source = links.inverses.get(term.source, term.source)
    if source not in links.trace.unknown:
        names = listing(leaf.name for leaf in links.trace.sources_of([source]))
        how = {"Mul": "a product", "Dot": "a product", "TrueDiv": "a ratio", "Pow": "a power"}.get(
            operation(source), operation(source).lower()
        )
        raise Mismatch(
            f"the {_label(piece, slot)} of {piece.rv.name} comes from {names} through {how}. Put "
            f"the prior on the {_label(piece, slot)} itself, or on coefficients of a normal's mean"
        )
    return source


def _label(piece: Piece, slot: int) -> str:
    parameter = piece.template.parameters[slot]
    return (
        "spread"
        if len(parameter.forms) > 1
        else "mean"
        if slot == piece.linear_slot
        else parameter.name
    )


def _use(links: Links, piece: Piece, slot: int) -> tuple[str, Tensor]:
    """The form in which an argument takes an unknown as it is, and that unknown."""
    link, template = piece.links[slot], piece.template
    sources = [_require_unknown(links, term, piece, slot) for term in link.terms]
    parameter, term = template.parameters[slot], link.monomial
    subject = f"the {_label(piece, slot)} of {piece.rv.name}"
    if term is None or np.any(term.coefficient != 1):
        names = listing(dict.fromkeys(source.name for source in sources))
        raise Mismatch(f"{subject} is {names} shifted, scaled or summed, where it must be plain")
    if links.whole_members(term, link.shape, len(link.shape) - 1) is None:
        raise Mismatch(f"{subject} takes {sources[0].name} in part or in another order")
    power = -1.0 if term.source in links.inverses else term.power
    for form in parameter.forms:
        if math.isclose(template.power(slot, form, piece.known), power, rel_tol=1e-10):
            return form, sources[0]
    raise Mismatch(f"{subject} takes the wrong power of {sources[0].name} for a conjugate prior")


def _uses(links: Links, piece: Piece) -> dict[str, Tensor]:
    uses = dict(_use(links, piece, slot) for slot in piece.links if slot != piece.linear_slot)
    if len(set(uses.values())) < len(uses):
        name = next(iter(uses.values())).name
        raise Mismatch(f"{name} is used twice, as {' and as '.join(uses)} of {piece.rv.name}")
    return uses


def _prior_law(estimator: Family, piece: Piece, uses: dict[str, Tensor]) -> Law:
    try:
        return estimator.prior_law(piece.width)
    except NotConjugate:
        stated = " and ".join(
            f"{rv.name} ~ {title(rv)} is used as the {_WORDS.get(form, form)}"
            for form, rv in uses.items()
        )
        raise Mismatch(
            f"{stated} of the {title(piece.rv)} variable {piece.rv.name}. In the terms of "
            f"be.{estimator.family}, {estimator.suggestion} would be conjugate"
        ) from None


def _same(first: Any, second: Any) -> bool:
    """Of two laws, or of their parts."""
    if isinstance(first, Law):
        return type(first) is type(second) and all(
            _same(getattr(first, part.name), getattr(second, part.name)) for part in fields(first)
        )
    if isinstance(first, tuple):
        return all(map(_same, first, second))
    return isinstance(first, str) or bool(np.all(first == second))  # families name things freely


# Blocks


def _direct(graph: ModelGraph, unknowns: list[Tensor], pieces: list[Piece]) -> Block:
    """Each parameter of each observed variable is an element of one unknown."""
    links, recipes, laws = graph.links, [], []
    for piece in pieces:
        uses = _uses(links, piece)
        if set(uses.values()) != set(unknowns):
            others = listing(rv.name for rv in unknowns if rv not in uses.values())
            raise Mismatch(f"they are tied together, but {piece.rv.name} does not use {others}")
        recipe = Recipe(priors_of(links, piece, uses))
        estimator, _ = piece.estimator(recipe.priors)
        laws.append(_prior_law(estimator, piece, uses))
        recipes.append(recipe)
        if not _same(laws[0], laws[-1]):
            raise Mismatch(f"{pieces[0].rv.name} and {piece.rv.name} use them in different ways")
    family, bindings, sizes = piece.template.family, [], set()
    for form, rv in uses.items():
        shape = graph.trace.shape(rv)
        core = shape[len(shape) - family.parameter(form).domain.ndim :]
        sizes.add(int(np.prod(shape[: len(shape) - len(core)])))
        bindings.append(Binding(rv.name, form, core, np.arange(int(np.prod(shape))).reshape(shape)))
    if len(sizes) > 1:
        raise Mismatch(f"one of them is shared between groups of {piece.rv.name}, and one is not")
    return block_of(graph, bindings, sizes.pop(), laws[0], list(zip(pieces, recipes, strict=True)))


def _linear(graph: ModelGraph, unknowns: list[Tensor], pieces: list[Piece]) -> Block:
    """The means are linear in some unknowns. Rows that share any of these share their spread."""
    links, trace = graph.links, graph.trace
    spreads = {frozenset(_uses(links, piece).items()) for piece in pieces}
    uses = dict(next(iter(spreads)))
    coefficients = [rv for rv in unknowns if rv not in uses.values()]
    groups = math.prod(np.size(trace.value(rv)) for rv in uses.values())
    if len(spreads) > 1 or any(np.size(trace.value(rv)) % groups for rv in coefficients):
        raise Mismatch(SHARED_COEFFICIENTS)
    for piece in pieces:
        _require_linear(links, piece, coefficients)
    sizes = {rv: np.size(trace.value(rv)) // groups for rv in coefficients}
    width = sum(sizes.values())
    if width > MAX_COEFFICIENTS or width * sum(p.count for p in pieces) > MAX_DESIGN_CELLS:
        raise Mismatch(
            f"one is computed for at most {MAX_COEFFICIENTS:,} coefficients and "
            f"{MAX_DESIGN_CELLS:,} cells of the design matrix"
        )

    piece = replace(pieces[0], width=width)
    assert piece.linear_slot is not None
    key = piece.template.parameters[piece.linear_slot].name
    mixed = {key: coefficients[0]} if [*map(op_name, coefficients)] == ["MixtureRV"] else {}
    priors = {key: Prior("Flat")} | {
        form: plain_prior(links, rv, min(rv.ndim, int(form == key)))
        for form, rv in (uses | mixed).items()
    }
    law = _prior_law(piece.estimator(priors)[0], piece, uses | mixed)
    if not mixed:
        law = with_coefficient_priors(law, links, coefficients, piece, uses)

    places = np.split(
        np.arange(groups * width).reshape(groups, -1), np.cumsum([*sizes.values()]), 1
    )
    bindings = [
        Binding(rv.name, key, (width,), place.reshape(trace.shape(rv)))
        for rv, place in zip(coefficients, places, strict=False)
    ]
    for form, rv in uses.items():
        bindings.append(Binding(rv.name, form, (), np.arange(groups).reshape(trace.shape(rv))))
    recipe = Recipe(priors, sizes)
    return block_of(graph, bindings, groups, law, [(piece, recipe) for piece in pieces])


def _require_linear(links: Links, piece: Piece, coefficients: list[Tensor]) -> None:
    slot = piece.linear_slot
    assert slot is not None
    for term in piece.links[slot].terms:
        source, name = _require_unknown(links, term, piece, slot), piece.rv.name
        if source not in coefficients:
            raise Mismatch(f"{source.name} is used twice, in the mean and the spread of {name}")
        if term.power != 1 or term.source is not source:
            raise Mismatch(f"the mean of {name} is not linear in {source.name}")
