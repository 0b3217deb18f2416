"""An observed variable read as rows of a registered family."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Tensor, Values
from bayes_est.errors import BayesEstError
from bayes_est.model.family import Family
from bayes_est.recognise.kinds import KINDS, arguments, op_name, title, uncensored
from bayes_est.recognise.links import Link, Links
from bayes_est.recognise.templates import Template, templates_for
from bayes_est.statistics.rows import Rows


class Mismatch(BayesEstError):
    """The model is not of the form sought. The message says why, and what would be."""


@dataclass(eq=False)
class Piece:
    """The family describes (y − shift) / stretch, with log y in place of y if `logged`."""

    rv: Tensor
    template: Template
    count: int
    logged: bool
    links: dict[int, Link] = field(default_factory=dict)
    """For each argument that depends on unknowns, its link over the rows."""
    known: Values = field(default_factory=dict)
    columns: Values = field(default_factory=dict)
    width: int = 0
    shift: Array = field(default_factory=lambda: np.zeros(1))
    stretch: Array = field(default_factory=lambda: np.ones(1))

    @property
    def linear_slot(self) -> int | None:
        """The argument that is a sum over predictors."""
        kind = self.template.kind
        return (
            kind.roles.index("location") if kind and self.template.family.takes_predictors else None
        )

    @property
    def is_plain(self) -> bool:
        return not self.logged and not np.any(self.shift) and bool(np.all(self.stretch == 1))

    def estimator(self, priors: dict[str, Any]) -> tuple[Family, Values]:
        """The family with these priors, and the columns that it needs beside the data."""
        try:
            estimator = self.template.family(**self.known, **priors)
        except BayesEstError as error:
            with suppress(BayesEstError):  # a default prior may be one that cannot be stated
                if priors and self.template.family(**self.known).priors == priors:
                    return self.estimator({})
            varying = [name for name, value in self.known.items() if len(np.shape(value)) == 1]
            if varying and not self.width:
                raise Mismatch(f"the {varying[0]} of {self.rv.name} differs by row") from None
            raise Mismatch(str(error).rstrip(".")) from None
        estimator, columns = estimator.with_row_values(self.columns)
        defaults = {k: e.default for k, e in estimator.extras.items() if e.default is not None}
        return estimator, {
            name: np.broadcast_to(column, (self.count, *np.shape(column)[1:]))
            for name, column in (defaults | columns).items()
        }

    def standardised(self, y: Array) -> tuple[Array, Array]:
        """The data as the family sees it, and each row's log Jacobian."""
        y = y.reshape(self.count, *y.shape[y.ndim - self.rv.owner.op.ndim_supp :]).astype(
            float, copy=False
        )
        if self.is_plain:
            return y, np.zeros(1)
        with np.errstate(all="ignore"):
            y = np.log(y) if self.logged else y
        return (y - self.shift) / self.stretch, -np.log(self.stretch) - (y if self.logged else 0)

    def rows(self, estimator: Family, columns: Values, y: Array, codes: Array, size: int) -> Rows:
        """`codes` number the rows' groups, of which there are `size`."""
        columns = columns | {"y": y}
        supports = {name: extra.support for name, extra in estimator.extras.items()}
        for name, support in (supports | {"y": estimator.support}).items():
            column = columns[name]
            if not (
                np.isfinite(column).all() and (not support.allows or support.allows(column).all())
            ):
                what = self.rv.name if name == "y" else f"the {name} of {self.rv.name}"
                raise Mismatch(f"{what} must be {support.description} in every row")
        if (rule := estimator.check_rows(columns)) and rule[0].any():
            raise Mismatch(f"{self.rv.name} must be {rule[1](int(rule[0].argmax()))}")
        if estimator.kind == "category" and y.max(initial=0) >= self.width:
            raise Mismatch(f"{self.rv.name} must be less than {self.width}")
        group = None if size == 1 else np.broadcast_to(codes, self.count)
        return Rows(columns, None, group, size, self.width)


def read_observed(rv: Tensor, links: Links, linear: bool) -> Piece:
    """Raises Mismatch if no family has this likelihood."""
    y, inner = links.trace.known[rv], uncensored(rv)
    batch = y.shape[: y.ndim - getattr(inner.owner.op, "ndim_supp", 0)]
    piece = read(rv, arguments(inner), links, batch, linear)
    if inner is not rv:
        lower, upper = (links(end) for end in arguments(rv)[1:])
        on_the_right = not (lower.terms or upper.terms) and np.all(
            (lower.offset < y) & (y <= upper.offset)
        )
        if not (piece.template.takes_censoring and on_the_right):
            raise Mismatch(f"{rv.name} is censored, which leaves {title(inner)} no conjugate prior")
        piece.columns["censored"] = (y == upper.offset).ravel().astype(float)
    return piece


def read(
    rv: Tensor,
    slots: Sequence[Tensor],
    links: Links,
    batch: tuple[int, ...],
    linear: bool,
    new: bool = False,
) -> Piece:
    """`new` rows keep terms that happen to be zero in all of them."""
    op = op_name(uncensored(rv))
    kind = KINDS.get(op)
    logged = bool(kind and kind.logged and linear)
    # On the scale of its logarithm, a distribution is the one that has the same name without "Log".
    templates = templates_for(op.removeprefix("Log") if logged else op, linear)
    if not templates:
        if "Truncated" in op:
            raise Mismatch(f"{rv.name} is truncated, and no prior is conjugate to that")
        raise Mismatch(
            f"no prior is conjugate to the {title(uncensored(rv))} likelihood of {rv.name}"
        )
    template = templates[0]
    cores = [
        template.parameters[slot].domain.ndim * (not linear) if slot in template.parameters else 0
        for slot in range(len(slots))
    ]
    found = [links(slot).as_rows(batch, core) for slot, core in zip(slots, cores, strict=True)]
    if not new:
        found = [replace(k, terms=tuple(t for t in k.terms if t.coefficient.any())) for k in found]
    piece = Piece(rv, template, math.prod(batch), logged)
    piece.width = max((link.shape[-1] for link in found if len(link.shape) > 1), default=0)
    if template.kind and not template.kind.logged:
        _standardise(piece, template.kind.roles, found)
    for slot, link in enumerate(found):
        _place(piece, slot, link)
    return piece


def _standardise(piece: Piece, roles: list[str], found: list[Link]) -> None:
    """Move known shifts and stretches from the arguments to the data."""
    at = {role: slot for slot, role in enumerate(roles)}
    centre, scale = at.get("location", at.get("centre")), at.get("scale")
    free_centre = centre is not None and bool(found[centre].terms)
    term = found[scale].monomial if scale is not None else None
    stretches = term and (term.coefficient > 0).all() and (term.coefficient != 1).any()
    if (
        term
        and scale is not None
        and stretches
        and (piece.linear_slot is not None or not free_centre)
    ):
        piece.stretch = term.coefficient
        found[scale] = replace(found[scale], terms=(replace(term, coefficient=np.ones(1)),))
    if centre is not None:
        link = found[centre]
        if free_centre or len(link.offset) > 1 or np.any(piece.stretch != 1):
            piece.shift = link.offset
            link = replace(link, offset=0 * link.offset[:1])
            found[centre] = link.scaled(1 / piece.stretch) if np.any(piece.stretch != 1) else link


def _place(piece: Piece, slot: int, link: Link) -> None:
    template, name = piece.template, piece.rv.name
    parameter, column = template.parameters.get(slot), template.columns.get(slot)
    if parameter is None:
        label = template.kind.names[slot] if template.kind else f"argument {slot + 1}"
        if link.terms:
            raise Mismatch(f"the {label} of {name} is unknown, and only a known one is conjugate")
        if column:
            piece.columns[column] = link.offset
        elif (
            template.kind and label == "n"
        ):  # the total of a row of counts, which only new rows need
            piece.columns["trials"] = link.offset
        elif (fixed := template.constant(slot)) is not None and np.any(link.offset != fixed):
            raise Mismatch(f"the {label} of {name} is not {fixed:g}, as a conjugate prior needs")
    elif link.terms:
        if column and (term := link.monomial) and (term.coefficient > 0).all():
            piece.columns[column] = term.coefficient
            link = replace(link, terms=(replace(term, coefficient=np.ones(1)),))
        piece.links[slot] = link
    elif slot == piece.linear_slot:
        raise Mismatch(f"the mean of {name} is known")
    else:
        powers = {form: template.power(slot, form, {}) for form in parameter.forms}
        form = min(powers, key=lambda form: abs(powers[form] - 1))
        value = np.broadcast_to(link.offset, (len(link.offset), *link.shape[1:]))
        value = value if powers[form] == 1 else value ** (1 / powers[form])
        piece.known[form] = value[0] if len(value) == 1 else value
