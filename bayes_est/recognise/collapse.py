"""A likelihood as a function of sufficient statistics, whatever the priors above it.

Rows whose parameters are equal at every value of the unknowns form a cell, and the family's own
statistic stands in for the rows of each cell.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue

from bayes_est.base.arrays import Array, Tensor, Values
from bayes_est.compiler.picker import Picker
from bayes_est.compiler.trace import Trace
from bayes_est.model.family import Family
from bayes_est.recognise.graph import ModelGraph
from bayes_est.recognise.links import Link, Term
from bayes_est.recognise.pieces import Mismatch, Piece, read_observed
from bayes_est.recognise.rows import cells
from bayes_est.recognise.simulate import along_draws

_ROWS_PER_CELL = 2  # with fewer, there is nothing to gain
_MOST_PREDICTORS = 500


@dataclass(frozen=True, eq=False)
class Collapsed:
    log_likelihood: Tensor
    rows: int
    cells: int
    numbers: int
    """How many the statistics hold, which sets the cost of an evaluation."""


def collapse(graph: ModelGraph) -> dict[Tensor, Collapsed]:
    """For each observed variable that has statistics whose log density equals PyMC's."""
    found = {}
    for rv in graph.model.observed_RVs:
        if graph.is_read_by_others(rv) or not graph.trace.parents(rv):
            continue
        candidates: list[Collapsed] = []
        for linear in (False, True):
            if not any(candidate.cells == 1 for candidate in candidates):
                with suppress(Mismatch):
                    candidates.append(
                        _collapsed(read_observed(rv, graph.links, linear), graph.trace)
                    )
        for candidate in sorted(candidates, key=lambda candidate: candidate.numbers):
            if _agrees(graph, rv, candidate.log_likelihood):
                found[rv] = candidate
                break
    return found


def _collapsed(piece: Piece, trace: Trace) -> Collapsed:
    if not piece.links:
        raise Mismatch("nothing is unknown")
    predictors = piece.links.get(piece.linear_slot) if piece.linear_slot is not None else None
    width = len(predictors.terms) if predictors else 0
    most = piece.count // (_ROWS_PER_CELL * (width + 1))
    if width > _MOST_PREDICTORS:
        raise Mismatch("there are too many predictors")
    links = {slot: _condensed(link, trace, most) for slot, link in piece.links.items()}
    keys = [term.index for link in links.values() for term in link.terms]
    for slot, link in links.items():
        if slot != piece.linear_slot:
            keys += [link.offset, *(term.coefficient for term in link.terms)]
    if most < 1 or (numbered := cells(keys, piece.count, most)) is None:
        raise Mismatch("the rows have too many different parameters")
    firsts, codes = numbered

    template, forms = piece.template, {}
    for slot, link in links.items():
        parameter, link = template.parameters[slot], link.at(firsts)
        powers = {form: template.power(slot, form, piece.known) for form in parameter.forms}
        form = min(powers, key=lambda form: abs(powers[form] - 1))
        if slot == piece.linear_slot:
            bare = (
                Link(link.shape, np.zeros(1), (replace(t, coefficient=np.ones(1)),))
                for t in link.terms
            )
            value = pt.stack([each.tensor(trace) for each in bare], axis=-1)
        else:
            value = link.tensor(trace)
        forms[form] = value, powers[form], parameter.domain
    if predictors:
        table = np.empty((piece.count, width), order="F")
        for column, term in enumerate(predictors.terms):
            table[:, column] = term.coefficient
        piece = replace(piece, columns=piece.columns | {"X": table}, width=width)
    estimator, columns = piece.estimator({form: v[2].flat() for form, v in forms.items()})
    if estimator.why_no_statistics:
        raise Mismatch(estimator.why_no_statistics)
    y, log_jacobian = piece.standardised(trace.known[piece.rv])
    with np.errstate(all="ignore"):
        statistic = estimator.statistics(piece.rows(estimator, columns, y, codes, len(firsts)))
    constant = statistic.log_base.sum() + np.broadcast_to(log_jacobian, piece.count).sum()
    total = _log_likelihood(estimator, statistic, forms) + constant
    return Collapsed(
        total, piece.count, len(firsts), sum(map(np.size, statistic.arrays().values()))
    )


def _log_likelihood(estimator: Family, statistic: Any, forms: dict[str, Any]) -> Tensor:
    """Statistics know nothing of ranges: a negative sigma has a fine square. So these are added."""
    inside, stated = [], {}
    for form, (value, power, domain) in forms.items():
        stated[form] = value if power == 1 else value ** (1 / power)
        inside += [pt.all(value >= domain.lower)] if np.isfinite(domain.lower) else []
        inside += [pt.all(value <= domain.upper)] if np.isfinite(domain.upper) else []
    known = {name: pt.as_tensor(value) for name, value in estimator.known.items()}
    theta: Values = known | estimator.complete(stated)
    for form, (lower, upper) in estimator.bounds(statistic).items():
        inside += [pt.all(theta[form] >= lower), pt.all(theta[form] <= upper)]
    fields = {name: pt.as_tensor(array) for name, array in statistic.arrays().items()}
    total = estimator.collapsed(theta, type(statistic)(**fields)).sum()
    return CheckParameterValue("in range")(total, *inside) if inside else total


def _condensed(link: Link, trace: Trace, most: int) -> Link:
    """With each source that has a value for every row cut down to its distinct rows."""

    def condensed(term: Term) -> Term:
        shape = trace.shape(term.source)
        if term.source in trace.unknown or not shape or shape[0] <= max(most, 1):
            return term
        survey = Picker(trace, np.arange(2))
        survey(term.source)
        if (numbered := cells(survey.keys, shape[0], most)) is None:
            return term
        firsts, codes = numbered
        row, within = np.divmod(term.index, int(np.prod(shape[1:])))
        index: Array = codes[row] * int(np.prod(shape[1:])) + within
        return replace(term, source=Picker(trace, firsts)(term.source), index=index)

    return replace(link, terms=tuple(map(condensed, link.terms)))


def _agrees(graph: ModelGraph, rv: Tensor, log_likelihood: Tensor) -> bool:
    points = graph.scattered
    by_row, rounding = graph.densities.totals([rv], points)
    (collapsed,) = along_draws([log_likelihood], graph.trace, points)
    finite = np.isfinite(by_row)
    same = (
        abs(by_row[finite] - collapsed[finite])
        <= 1e-8 + np.maximum(rounding, 1e-9 * abs(by_row))[finite]
    )
    return bool(finite.sum() >= 2 and same.all() and not np.isfinite(collapsed[~finite]).any())
