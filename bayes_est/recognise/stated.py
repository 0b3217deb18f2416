"""A user's priors in the terms of a family: as `Prior` values, or as the law of coefficients."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Tensor, cholesky, inverse, subscript, transform
from bayes_est.conjugate.law import Law
from bayes_est.errors import ModelError, listing
from bayes_est.priors.prior import Prior, as_prior
from bayes_est.recognise.kinds import arguments, op_name, title
from bayes_est.recognise.links import Links
from bayes_est.recognise.pieces import Mismatch, Piece

_NORMAL = ("NormalRV", "MvNormalRV")


def priors_of(links: Links, piece: Piece, uses: dict[str, Tensor]) -> dict[str, Prior]:
    """The family's keywords, for the unknowns that it takes in these forms."""
    family = piece.template.family
    ndims = {form: family.parameter(form).domain.ndim for form in uses}
    for joint, (mean, spread) in family.joint_priors.items():
        if {mean, spread} == set(uses) and links.trace.parents(uses[mean]):
            prior = plain_prior(links, uses[spread], ndims[spread])
            if joint != f"Normal{prior.name}":
                raise Mismatch(f"the prior {prior} of {uses[spread].name} is not conjugate")
            given = _scaled_mean(links, uses[mean], uses[spread], ndims[mean], piece, spread)
            return {"prior": Prior(joint, **given, **prior.arguments)}
    return {form: plain_prior(links, rv, ndims[form]) for form, rv in uses.items()}


def plain_prior(links: Links, rv: Tensor, core_ndim: int) -> Prior:
    """With arguments that lead with one axis over the groups, or that all groups share."""
    if parents := links.trace.parents(rv):
        names = listing(parent.name for parent in parents)
        raise Mismatch(f"the prior of {rv.name} depends on {names}, unlike a conjugate one")
    try:
        if (prior := as_prior(rv)).name == "Exponential":
            prior = Prior("Gamma", alpha=1.0, beta=prior["lam"])
        if prior.ndim > core_ndim:
            raise Mismatch(f"the prior of {rv.name} ties together what the likelihood takes apart")
        return _by_group(prior, *_split(links.trace.shape(rv), core_ndim))
    except ModelError:
        raise Mismatch(f"the {title(rv)} prior of {rv.name} is not conjugate") from None


def _split(shape: tuple[int, ...], core_ndim: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return shape[: len(shape) - core_ndim], shape[len(shape) - core_ndim :]


def _by_group(prior: Prior, batch: tuple[int, ...], core: tuple[int, ...]) -> Prior:
    if prior.name == "Mixture":
        parts = [_by_group(part, batch, core) for part in prior["comp_dists"]]
        return Prior("Mixture", w=prior["w"], comp_dists=parts)
    signature, arranged = prior.signature, {}
    for key, value in prior.arguments.items():
        own = core[-1:] * signature.argument_ndim.get(key, 0) if signature.ndim else core
        # A power of a matrix's determinant is one number.
        arranged[key] = _grouped(value, batch, () if len(core) == 2 and not signature.ndim else own)
    return Prior(prior.name, **arranged)


def _grouped(value: Array, batch: tuple[int, ...], core: tuple[int, ...]) -> Array:
    value = np.broadcast_to(value, batch + core).reshape(-1, *core)
    return value[0] if (value == value[0]).all() else value


def _conditional_normal(
    links: Links, rv: Tensor, spread: Tensor, piece: Piece, form: str
) -> tuple[Array, Array, Array]:
    """Of a normal prior whose variance is a known multiple of the data's: its mean, that multiple,
    and the elements of `spread` that it takes."""
    reason = Mismatch(
        f"the prior of {rv.name} must be normal, with a known mean and a variance that is a known "
        f"multiple of the data's own variance, which {spread.name} sets"
    )
    if op_name(rv) not in _NORMAL:
        raise reason
    mean, scale = map(links, arguments(rv))
    term, squared = scale.monomial, 2 if op_name(rv) == "NormalRV" else 1
    if mean.terms or term is None or links.inverses.get(term.source, term.source) is not spread:
        raise reason
    template = piece.template
    slot, parameter = next((k, p) for k, p in template.parameters.items() if form in p.forms)
    wanted = template.power(slot, form, {}) * (1 if parameter.domain.ndim else 2)
    found = -1 if term.source in links.inverses else term.power * squared
    if not math.isclose(found, wanted) or (squared == 2 and (term.coefficient <= 0).any()):
        raise reason
    return mean.offset, term.coefficient**squared, term.index


def _scaled_mean(
    links: Links, mean: Tensor, spread: Tensor, ndim: int, piece: Piece, form: str
) -> dict[str, Array]:
    """The mu and kappa of a joint prior."""
    centre, multiple, index = _conditional_normal(links, mean, spread, piece, form)
    batch, core = _split(links.trace.shape(mean), ndim)
    own, multiple = links(spread).terms[0].index, _grouped(multiple, batch, core * 2)
    matches = np.array_equal(np.broadcast_to(index, batch + core * 2).ravel(), own.ravel())
    first = multiple[subscript(..., *[0] * 2 * ndim)]
    if not (matches and (first > 0).all() and np.all(first.T == multiple.T)):
        raise Mismatch(f"the prior of {mean.name} does not scale with its own spread")
    return {"mu": _grouped(centre, batch, core), "kappa": 1 / first}


def with_coefficient_priors(
    flat: Any, links: Links, coefficients: list[Tensor], piece: Piece, uses: dict[str, Tensor]
) -> Law:
    """From the law under flat coefficients. Each normal prior fills a block of its root."""
    groups = math.prod(np.size(links.trace.value(spread)) for spread in uses.values())
    root, mean = np.zeros((groups, piece.width, piece.width)), np.zeros((groups, piece.width))
    start = proper = 0
    for rv in coefficients:
        shape = links.trace.shape(rv)
        own = slice(start, start := start + math.prod(shape) // groups)
        if op_name(rv) != "FlatRV":
            centre, roots = _normal_prior(links, rv, piece, uses, groups)
            mean[:, own] = np.broadcast_to(centre, shape).reshape(groups, -1)
            side = roots.shape[-1]
            corners = np.arange(own.start, own.stop).reshape(-1, side)
            root[:, corners[..., None], corners[:, None]] = roots.reshape(groups, -1, side, side)
            proper += corners.size
    root, mean = (root[0], mean[0]) if groups == 1 else (root, mean)
    # The flat law left out the variance^(−1/2) that each proper normaliser brings.
    more = {"alpha": flat.alpha + proper / 2} if uses else {}
    law: Law = replace(flat, root=root, target=transform(root, mean), **more)
    return law


def _normal_prior(
    links: Links, rv: Tensor, piece: Piece, uses: dict[str, Tensor], groups: int
) -> tuple[Array, Array]:
    """Its mean, and an upper root of the precision of each of its numbers or vectors."""
    if op_name(rv) not in _NORMAL:
        raise Mismatch(f"the prior of {rv.name} is {title(rv)}; Normal or Flat would be conjugate")
    shape, parents = links.trace.shape(rv), links.trace.parents(rv)
    side = shape[-1] if op_name(rv) == "MvNormalRV" else 1
    shape += (side,) * (op_name(rv) == "MvNormalRV")
    if uses:
        ((form, spread),) = uses.items()
        if not parents:
            raise Mismatch(
                f"the spread {spread.name} is unknown, and the prior of {rv.name} does not scale "
                f"with it. Make {rv.name} Flat, or its variance a multiple of the data's"
            )
        mean, variance, index = _conditional_normal(links, rv, spread, piece, form)
        taken = np.broadcast_to(index, shape).reshape(groups, -1)
        if (taken != np.arange(groups)[:, None]).any() or taken.shape[1] % side**2:
            raise Mismatch(f"the prior of {rv.name} does not scale with its own spread")
    elif parents:
        raise Mismatch(f"the prior of {rv.name} has the unknown argument {parents[0].name}")
    else:
        mean, scale = (links(argument).offset for argument in arguments(rv))
        variance = scale**2 if op_name(rv) == "NormalRV" else scale
    return mean, cholesky(inverse(np.broadcast_to(variance, shape).reshape(-1, side, side))).mT
