"""The predictive at the MLE beside the Bayesian one."""

from typing import Any

import numpy as np

from bayes_est.base.arrays import Frozen
from bayes_est.base.text import number
from bayes_est.distributions.base import is_discrete, log_density
from bayes_est.inference.from_family import FamilyStatement
from bayes_est.priors.prior import format_value
from bayes_est.reporting import figures as f
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.page import Item, Pictures, Section, Table, Text

TITLE = "Plug-in against Bayesian predictive"
_INTRODUCTION = (
    "The plug-in predictive treats the MLE as the truth. The Bayesian one averages over the "
    "posterior, so it includes the prior and the uncertainty that remains. They meet as data grow."
)


def plug_in(analysis: Analysis) -> Section | None:
    own, mle = analysis.family, analysis.mle
    if own is None or own.estimator.takes_predictors:
        return None
    if mle is None:
        return Section.not_applicable(TITLE, "There is no MLE to plug in.")
    conditions = _typical_row(own, {*mle.undefined, *analysis.posterior.improper_groups})
    if conditions is None:
        return Section.not_applicable(TITLE, "It needs a row of data to take the conditions from.")
    pair = {
        "Plug-in": mle.predictive(**conditions),
        "Bayesian": analysis.posterior.predictive(**conditions),
    }
    stated = ", ".join(
        f"{k} = {v if k == 'group' else format_value(np.round(v, 4))}"
        for k, v in conditions.items()
    )
    items: list[Item] = [Text(_INTRODUCTION + (f" Shown for {stated}." if stated else ""))]
    with np.errstate(all="ignore"):
        if own.estimator.kind in ("continuous", "count"):
            return Section(TITLE, [*items, *_of_a_number(pair, own.digest.name)])
        if own.estimator.kind == "category":
            what, columns = "probability", [each.p for each in pair.values()]
        else:
            what, columns = "sd", [each.std() for each in pair.values()]
    rows = [
        [str(label), *(number(column[i], column[i] / 10) for column in columns)]
        for i, label in enumerate(own.labels or ())
    ]
    header = [own.estimator.label_dim.capitalize(), *(f"{name} {what}" for name in pair)]
    return Section(TITLE, [*items, Table(header, rows)])


def _typical_row(own: FamilyStatement, undefined: set[Any]) -> dict[str, Any] | None:
    """The group and conditions of the first row whose group has both predictives."""
    rules, rows = own.estimator.condition_rules(), own.digest.rows
    usable = [code for code, label in enumerate(own.groups or [None]) if label not in undefined]
    if not usable:
        return None
    group = {"group": own.groups[usable[0]]} if own.groups else {}
    if all(rule.default is not None for rule in rules.values()):
        return group
    if not rows or not len(members := np.flatnonzero(rows.codes == usable[0])):
        return None
    return group | {k: v[0] for k, v in own.estimator.conditions(rows[members[:1]]).items()}


def _of_a_number(pair: dict[str, Frozen], name: str) -> list[Item]:
    levels = np.array([0.003, 0.025, 0.975, 0.997])
    ends = np.array([each.ppf(levels) for each in pair.values()])
    whole = is_discrete(pair["Bayesian"])
    width = np.nanmax(ends[:, 2] - ends[:, 1])
    low = max(np.nanmin(ends), np.nanmin(ends[:, 1]) - width / 2 - whole)
    high = min(np.nanmax(ends), np.nanmax(ends[:, 2]) + width / 2 + whole)
    grid = (
        np.unique(np.round(np.linspace(low, high + (low == high), 60)))
        if whole
        else np.linspace(low, high, 200)
    )
    figure, axes = f.panel()
    for (label, each), colour, style in zip(
        pair.items(), (f.ORANGE, f.BLUE), ("--", "-"), strict=True
    ):
        density = np.exp(log_density(each, grid))
        axes.plot(
            grid, density, style, marker="o" if whole else "", ms=4, color=colour, label=label
        )
    axes.set(
        title=f"A new {f.short(name)}", ylabel="probability" if whole else "density", ylim=(0, None)
    )
    axes.locator_params(axis="x", nbins=5, integer=whole)
    f.legend_below(axes)
    rows = [
        [label, *(f"{end:,.0f}" if whole else number(end, width / 4) for end in row[1:3])]
        for label, row in zip(pair, ends, strict=True)
    ]
    table = Table(["Predictive", "2.5% quantile", "97.5% quantile"], rows)
    return [Pictures([f.picture(figure, "Plug-in and Bayesian predictive distributions")]), table]
