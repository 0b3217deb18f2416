"""Rows of totals and means.

A pass sets aside every row whose label could mark one, and keeps the sums of the others. The
verdict comes at the end, so that it does not depend on how the file was cut up.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow.compute as pc

from bayes_est.base.arrays import Array
from bayes_est.base.lazy import pd
from bayes_est.errors import DataError
from bayes_est.tables import cells
from bayes_est.tables.cells import Column

_TOTAL = (
    r"(grand |sub-? ?)?totals?|totale|totaal|totalt|sum|summe|summa|somme|suma|gesamt(summe)?"
    r"|insgesamt|razem|итого|всего|合计|合計|总计|総計|小计|小計|합계"
)
_MEAN = r"mean|mittelwert|durchschnitt|moyenne"
_SPREAD = r"median|variance|st(d|andard)?\.? ?(dev(iation)?|err(or)?)\.?"
_AVERAGE = r"average|avg\.?"
_WHOLE = "all|overall"
_SHORT = "sd|std|count|min|max|minimum|maximum"
_TAIL, _MOST_REMARKS = 1000, 10


def _alone(*words: str) -> str:
    return rf"(?i)^[\s*]*({'|'.join(words)})[\s:*]*$"


def _within(*words: str) -> str:
    return rf"(?i)^(.{{0,40}}[\s(_])?({'|'.join(words)})([\s:(),*_].{{0,40}})?$"


WORDS = f"(?i){_TOTAL}|{_MEAN}|{_SPREAD}|{_AVERAGE}|{_WHOLE}|{_SHORT}"
LABEL = f"({_within(_TOTAL, _MEAN, _SPREAD, _AVERAGE)})|({_alone(_WHOLE, _SHORT)})"


def ordinary_labels(samples: Iterable[Column]) -> frozenset[str]:
    """A label that neighbouring rows share, above the foot, is a category such as Average."""
    found = set()
    for top in (column[:-20] for column in samples if cells.is_text(column) and len(column) > 21):
        shared = pc.unique(top[1:].filter(pc.equal(top[1:], top[:-1])))
        is_ordinary = cells.matches(shared, LABEL) & ~cells.matches(shared, _alone(_TOTAL))
        found |= set(map(cells.tidy, shared.filter(is_ordinary).to_pylist()))
    return frozenset(found)


@dataclass
class Ledger:
    """Of the columns of numbers in use, over some rows."""

    totals: Array
    """The sums, and the counts of values."""
    rows: int = 0
    marks: list[tuple[Array, ...]] = field(default_factory=list)
    """Of the rows set aside: position, label, role, values, and the totals above."""
    tail: tuple[Array, ...] = ()
    """Of the last rows counted: position, whether it lacks a label, and values."""

    @classmethod
    def of(
        cls,
        numbers: Sequence[Array],
        kept: Array,
        marked: dict[int, tuple[str, str]],
        margin: Column | None,
    ) -> Ledger:
        """`marked` has each row's label and role: "remark", "bare" if it is all blank, or ""."""
        size, at = len(kept), np.array(sorted(marked), dtype=np.intp)
        totals = np.zeros((len(at) + 1, 2, max(1, len(numbers))))
        is_whole = not len(at) and kept.all()
        for place, column in enumerate(numbers or [np.zeros(size)]):
            with np.errstate(over="ignore", invalid="ignore"):
                if is_whole and np.isfinite(total := column.sum()):
                    totals[0, :, place] = total, size
                elif size:
                    usable = kept & np.isfinite(column)
                    running = np.cumsum([np.where(usable, column, 0), usable], axis=1)
                    totals[:, :, place] = running[:, np.append(at, -1)].T

        def values(rows: Array) -> Array:
            return np.transpose([each[rows] for each in numbers] or [np.full(len(rows), np.nan)])

        last = np.arange(max(0, size - _TAIL), size) if is_whole else np.flatnonzero(kept)[-_TAIL:]
        blank = np.zeros(len(last), bool) if margin is None else cells.is_blank(margin.take(last))
        texts = np.array([marked[row] for row in at], dtype=object).T
        marks = [(at, *texts, values(at), totals[:-1])] if len(at) else []
        return cls(totals[-1], size, marks, (last, blank, values(last)))

    def merge(self, later: Ledger) -> Ledger:
        marks = [(at + self.rows, *rest, above + self.totals) for at, *rest, above in later.marks]
        tails = zip(self.tail, (later.tail[0] + self.rows, *later.tail[1:]), strict=True)
        tail = tuple(np.concatenate(pair)[-_TAIL:] for pair in tails)
        return Ledger(self.totals + later.totals, self.rows + later.rows, self.marks + marks, tail)

    def settle(self, trusting: bool, where: Callable[[int], str]) -> set[str]:
        """Labels that turn out to be ordinary, so that their rows must be counted after all.

        If there are none, every row set aside is rightly left out. Any doubt is raised.
        """
        if not self.marks:
            return set()
        at, labels, roles, values, above = map(np.concatenate, zip(*self.marks, strict=True))
        codes, distinct = pd.factorize(labels)

        def says(pattern: str) -> Array:
            return np.array([bool(re.match(pattern, text)) for text in distinct])[codes]

        def always(flags: Array) -> Array:
            return np.bincount(codes, ~flags)[codes] == 0

        def ever(flags: Array) -> Array:
            return ~always(~flags)

        live, is_single = roles != "remark", np.bincount(codes)[codes] == 1
        closing = (above[:, 1] == self.totals[1]).all(axis=1)
        if (
            stray := ~live
            & ~(closing & self.totals[1].any() & ((closing & ~live).sum() <= _MOST_REMARKS))
        ).any():
            return set(labels[stray])
        clear, is_total = says(_alone(_TOTAL, _MEAN, _SPREAD)), live & says(_within(_TOTAL))
        may_sum = is_total | says(_alone(_WHOLE))
        may_average = ~is_total & (says(_within(_MEAN, _AVERAGE)) | says(_alone(_WHOLE)))
        fit, is_average = _Fit(values, above, self.totals), says(_alone(_AVERAGE))
        sums, means = always(may_sum & fit.sums), always(may_average & fit.means)
        # Among noughts and ones, or for a rating on a short scale, agreement is no evidence.
        proven = sums & (sums & fit.telling).any()
        proven |= means & (clear | ever(closing) & ever(fit.has_fraction))
        # A total or a mean that checks out vouches for the spreads and extremes beside it.
        vouched = closing & ~may_sum & ~may_average & (proven & closing).any()
        dropped = ~live | proven | vouched | (clear & (roles == "bare"))
        alike = always(may_sum & fit.near_sums) | always(may_average & fit.near_means)
        at_edge = closing | (above[:, 1] == 0).all(axis=1)
        alike &= is_total | (alike & at_edge).any() | (means & fit.has_fraction & is_average)
        is_last = closing & is_single & (roles != "bare")
        is_checkable = (is_total | is_average) & ~np.isnan(values).all(axis=1)
        doubtful = clear | alike | is_last & (~is_checkable | ((closing & live).sum() > 1))
        doubtful |= is_total & (trusting or (proven & is_total & ~clear).any())
        # A row that was wrongly set aside spoils the sums, so the least likely go back first.
        ordinary = ~dropped & ~ever(doubtful)
        for rank in (~is_total, ~closing, ordinary):
            if (ordinary & rank).any():
                return set(labels[ordinary & rank])
        if trusting:
            return set()
        for row in np.flatnonzero(~dropped)[np.argsort(fit.sums[~dropped], stable=True)][:1]:
            raise DataError(
                f"On {where(at[row])}, {cells.shown(labels[row])} could mark a row of totals or "
                "means, and the columns in use do not settle it. Leave such rows out with --totals "
                "drop, or count them with --totals keep."
            )
        for row in np.flatnonzero(proven)[-1:]:
            if fit.ends_run[row] and not closing[row]:
                raise DataError(
                    f"On {where(at[row])}, {cells.shown(labels[row])} sums up the rows above, but "
                    "more numbers follow. Leave them out with --footer N, or count them and not "
                    "the summary with --totals drop."
                )
        return set()

    def check_tail(self, names: Sequence[str], where: Callable[[int], str]) -> None:
        """A row of totals without a label, or with one in another language."""
        at, blank, values = self.tail
        for row in range(len(at))[-3:][::-1]:
            for name, column, total in zip(names, values.T, self.totals[0], strict=False):
                own, others = column[row], np.nan_to_num(column[:row])
                # A few small counts add up to the next one by chance too often to ask about it.
                least = 2 if blank[row] and not blank[:row].any() else 5
                if np.count_nonzero(others) < least or not np.isfinite(own):
                    continue
                with np.errstate(over="ignore", invalid="ignore"):
                    above = total - np.nansum(column[row:])
                is_sum = _rounds_to(above, own, 0) & np.isclose(own, above, rtol=5e-3, atol=0)
                if is_sum and (abs(own - np.round(own, 1)) > 1e-9 or abs(own) > abs(others).max()):
                    footer = len(at) - row + sum((m[0] > at[row]).sum() for m in self.marks)
                    raise DataError(
                        f"On {where(at[row])}, among the last rows, {name!r} is {own:.12g}, the "
                        f"sum of the rows above. Leave a row of totals out with --footer {footer}, "
                        "or count it with --totals keep."
                    )


class _Fit:
    """How each marked row compares with the run above it, all above, all rows, or the run below."""

    @np.errstate(all="ignore")
    def __init__(self, values: Array, above: Array, totals: Array) -> None:
        edges = np.concatenate([[0 * totals], above, [totals]])
        counted = edges[:, 1].sum(axis=1)
        before = edges[np.maximum(np.searchsorted(counted, counted[1:-1]) - 1, 0)]
        spans = np.array([above - before, above, above * 0 + totals, edges[2:] - above])
        sums, counts, blank = spans[:, :, 0], spans[:, :, 1], np.isnan(values)

        def throughout(flags: Array) -> Array:
            return (flags & (counts > 0) | blank).all(axis=2) & ~blank.all(axis=1)

        def close(wanted: Array, tolerance: float) -> Any:
            return np.isclose(values, wanted, rtol=tolerance, atol=1e-12)

        adds_up = throughout(close(sums, 5e-3) | _rounds_to(sums, values, 1))
        averages = throughout(_rounds_to(sums / counts, values, 1))[:3]
        self.sums, self.means = adds_up.any(axis=0), averages.any(axis=0)
        self.ends_run = (adds_up[:2] | averages[:2]).any(axis=0)
        self.telling = (adds_up & ((counts > 1) & (values != 0) & (values != 1)).any(2)).any(0)
        self.has_fraction = (values % 1 > 0).any(axis=1)
        is_large = (counts[2] >= 5) & (abs(values) >= abs(sums[2]) / 2)
        self.near_sums = (close(sums, 0.25) & (counts > 1) | is_large).any(axis=(0, 2))
        is_near = close(sums / counts, 0.02) | _rounds_to(sums / counts, values, 0)
        self.near_means = is_near[:3].any(axis=(0, 2))


@np.errstate(all="ignore")
def _rounds_to(exact: Array, shown: Array, least_digits: int) -> Array:
    found = np.isclose(shown, exact, rtol=1e-9, atol=0)
    for digits in range(least_digits, 9):
        is_short = (np.round(shown, digits) == shown) & (shown != 0)
        found |= is_short & (abs(shown - exact) <= 0.500001 * 10.0**-digits)
    return found
