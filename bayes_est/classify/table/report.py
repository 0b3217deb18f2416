"""The sections of a report that only a table classifier has."""

from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.lazy import pd
from bayes_est.classify.core.evaluation import Evaluation
from bayes_est.classify.table.categories import CategoryColumns
from bayes_est.classify.table.factors import TermFactor
from bayes_est.classify.table.mixed import MixedColumns
from bayes_est.classify.table.model import TableRules
from bayes_est.classify.table.regions import (
    View,
    commonest,
    draw_density,
    draw_regions,
    name_levels,
    named,
)
from bayes_est.classify.table.screening import IDENTIFIER
from bayes_est.errors import listing
from bayes_est.reporting import figures as f
from bayes_est.reporting.page import Finding, Item, Picture, Pictures, Section, Table

_REPLICATES, _COLUMNS_CHECKED, _PANELS, _STRONG_CORRELATION = 400, 24, 4, 0.5
_MEMBERS = {
    "naive": "Independent columns",
    "shared": "Normal, with one covariance for all classes",
    "full": "Normal, with its own covariance",
    "shared+logs": "As shared, with the logarithms of columns that are never negative",
    "full+logs": "As full, with those logarithms",
}


def sections(classifier: TableRules, evaluation: Evaluation) -> list[Section]:
    view = View.of(classifier, evaluation.X, evaluation.truth, evaluation.seed)
    found = [_columns(view, evaluation)]
    if classifier._members():
        # No member is taken to be right, so checks of one would say little about the stack.
        return [_weights(classifier), *found, *([_densities(view)] if view.ranked else [])]
    return [*found, _densities(view), _checks(view, evaluation.seed)] if view.ranked else found


def _weights(stack: Any) -> Section:
    rows = [[name, _MEMBERS[name], f"{weight:.1%}"] for name, weight in stack.weights_.items()]
    caption = (
        "The stack is a weighted mean of its members' probabilities. Each member is calibrated, "
        "and weighted, to predict training rows that were left out one at a time. For what "
        f"those leave in doubt, {stack.shrinkage_:.1%} of the whole goes to the class shares."
    )
    return Section(
        "Members", [Table(["Member", "Within a class", "Weight"], rows, caption, text_columns=2)]
    )


def _columns(view: View, evaluation: Evaluation) -> Section:
    classifier = view.classifier
    table, modelled = classifier._table(evaluation.X), classifier.columns_
    unknown = classifier.unknown_categories(table)
    present = tuple(name for name in modelled if name in set(table.names))
    missing = {
        n: f"{pd.isna(c).sum():,}" for n, c in zip(present, table.columns(present), strict=True)
    }
    described = modelled | evaluation.left_out
    rows = [
        [str(name), f.short(how, 160), missing.get(name, "–"), f"{unknown.get(name, 0):,}"]
        for name, how in described.items()
    ]
    caption = (
        "Counts are among the rows scored. A missing value, or a category that training never "
        "saw, is marginalised. Priors that were not stated are set from the training statistics."
    )
    findings = [] if classifier._members() else _dependence(view)
    if names := [name for name, how in described.items() if how == IDENTIFIER]:
        findings.append(Finding(f"Left out as identifiers: {listing(names)}."))
    header = ["Column", "Modelled as", "Missing", "Unknown"]
    return Section("Columns", [Table(header, rows, caption, text_columns=2)], findings)


def _dependence(view: View) -> list[Finding]:
    """The strongest correlation within classes that the model takes to be zero."""
    columns = [c for c in view.ranked if view.kind(c) != "category"][:_COLUMNS_CHECKED]
    frame = pd.DataFrame({i: view.values[column] for i, column in enumerate(columns)})
    if len(columns) < 2:
        return []
    residuals = frame - frame.groupby(view.truth).transform("mean")
    correlation = np.triu(np.nan_to_num(residuals.corr(min_periods=30).to_numpy()), 1)
    for i, j in np.argwhere(correlation):
        factor = view.factors[columns[i]]
        if factor is view.factors[columns[j]] and isinstance(factor, TermFactor | MixedColumns):
            correlation[i, j] = 0
    i, j = np.unravel_index(abs(correlation).argmax(), correlation.shape)
    if abs(correlation[i, j]) < _STRONG_CORRELATION:
        return []
    text = (
        f"Within classes, {named(columns[i])} and {named(columns[j])} have a correlation of "
        f"{correlation[i, j]:.2f}. The model takes them as independent, so it counts their "
        "evidence twice; a full or shared covariance does not."
    )
    return [Finding(text, "caution")]


def _densities(view: View) -> Section:
    pictures = []
    if view.pair:
        figure, axes = f.panel(3.4)
        draw_regions(axes, view)
        view.add_legend(figure, 4)
        pictures.append(f.picture(figure, "Decision regions"))
    for column in view.ranked[: _PANELS - len(pictures)]:
        figure, axes = f.panel(3.4)
        draw_density(axes, view, column)
        view.add_legend(figure, 4)
        pictures.append(f.picture(figure, f"Class densities of {named(column)}"))
    regions = (
        " The regions are the Bayes rule's choices from those two columns alone, with any others "
        "marginalised; a paler shade is less sure."
    )
    caption = "Posterior predictive distributions of the most telling columns, and the rows scored."
    caption += " The distributions are those of the naive member." * bool(
        view.classifier._members()
    )
    title = "Class densities and decision regions" if view.pair else "Class densities"
    return Section(title, [Pictures(pictures, caption + regions * bool(view.pair))])


def distances(data: Array, replicates: Array, truth: Array) -> tuple[float, Array]:
    """How far the data, and each replicate, lie from all of them together: Cramér–von Mises
    distances, summed over classes."""
    sets, total = np.vstack([data, replicates]), np.zeros(len(replicates) + 1)
    for k in np.unique(truth):
        own = np.sort(sets[:, truth == k], axis=1)
        points = np.quantile(own, np.arange(1, 40) / 40, method="lower")
        below = np.array([np.searchsorted(row, points, "right") for row in own])
        total += np.square(below - below.mean(axis=0)).mean(axis=1) / own.shape[1]
    return float(total[0]), total[1:]


def _checks(view: View, seed: int) -> Section:
    rng, columns = np.random.default_rng(seed), view.ranked[:_COLUMNS_CHECKED]
    results = {}
    for factor in dict.fromkeys(view.factors[column] for column in columns):
        own = tuple(column for column in columns if view.factors[column] is factor)
        for column, sets in factor.replicates(own, view.truth, rng, _REPLICATES).items():
            seen = ~np.isnan(view.values[column])
            data, sets = view.values[column][seen], sets[:, seen]
            observed, expected = distances(data, sets, view.truth[seen])
            results[column] = (
                int((expected >= observed).sum()),
                observed / expected.mean(),
                data,
                sets,
            )
    order = sorted(columns, key=lambda column: (results[column][0], -results[column][1]))
    poor = [column for column in order if not results[column][0]]
    rows = [[str(c), f"{results[c][1]:.1f}", f"{results[c][0]} of {_REPLICATES}"] for c in order]
    pictures = [_check_picture(view, column, *results[column][2:]) for column in order[:_PANELS]]
    which = f"the {len(columns)} most telling" if len(columns) < len(view.ranked) else "each"
    caption = (
        f"For {which} of the columns, data sets are drawn from the posterior predictive with the "
        "same classes. The distance between distributions, class by class, is relative to a "
        "replicate's. A column is shaded if no replicate lies as far out as the data."
    )
    header = ["Column", "Relative distance", "Replicates as far out"]
    items: list[Item] = [
        Table(header, rows, caption, flagged=range(len(poor))),
        Pictures(pictures, "The columns that fit least well, with all classes together."),
    ]
    more = f" and {len(poor) - 4} more" * (len(poor) > 4)
    text = f"The model does not reproduce the shape of {listing(map(named, poor[:4]))}{more}."
    return Section("Predictive checks", items, [Finding(text, "caution")] * bool(poor))


def _check_picture(view: View, column: Any, data: Array, sets: Array) -> Picture:
    figure, axes = f.panel(2.8)
    factor, levels = view.factors[column], np.unique(data)
    if isinstance(factor, CategoryColumns):
        shown = commonest(data)
        counts = (np.vstack([data, sets])[..., None] == shown).sum(axis=1)
        places, width = np.arange(len(shown)), 0.7
        name_levels(axes, [factor.labels_of(column)[code] for code in shown])
    else:
        low, high = (
            min(levels[0], np.quantile(sets, 0.01)),
            max(levels[-1], np.quantile(sets, 0.99)),
        )
        width = (high - low or 1.0) / 20
        if (levels == levels.round()).all():  # bins of uneven numbers of integers would be jagged
            width, low = np.ceil(width), np.floor(low) - 0.5
        edges = low + width * np.arange(np.floor((high - low) / width) + 2)
        counts = np.array([np.histogram(row, edges)[0] for row in (data, *sets)])
        places = edges[:-1] + width / 2
    lower, upper = np.quantile(counts[1:], [0.025, 0.975], axis=0)
    axes.bar(places, upper - lower, 0.92 * width, lower, color=f.PALE, label="95% of replicates")
    axes.plot(places, counts[0], "o", color=f.INK, ms=3.5, label="Data")
    axes.set_ylabel("Rows")
    axes.set_ylim(bottom=0)
    axes.use_sticky_edges = False
    axes.set_title(named(column))
    f.legend_below(axes)
    return f.picture(figure, f"Predictive check of {named(column)}")
