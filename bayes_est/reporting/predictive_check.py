"""Does data drawn from the fitted model look like the real data?"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from bayes_est.base.arrays import Array
from bayes_est.errors import RowsNeeded, listing
from bayes_est.inference.from_family import EstimatorFit
from bayes_est.reporting import figures as f
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.page import Item
from bayes_est.reporting.page import Finding
from bayes_est.reporting.page import Picture
from bayes_est.reporting.page import Pictures
from bayes_est.reporting.page import Section
from bayes_est.reporting.page import Table
from bayes_est.results.layout import evenly
from bayes_est.base.text import number
from bayes_est.statistics.rows import Rows

TITLE = "Posterior predictive check"
REPLICATES = 1000
_ROWS, _CELLS, _COLUMNS, _BARS = 2000, 10_000, 4, 30
_SURPRISING = 0.004


def _skewness(x: Array) -> Array:
    centred = x - x.mean(axis=-1, keepdims=True)
    spread = centred.std(axis=-1, keepdims=True)
    return ((centred / np.where(spread > 0, spread, 1)) ** 3).mean(axis=-1)


_STATISTICS: dict[str, Callable[[Array], Array]] = {
    "sd": lambda x: x.std(axis=-1),
    "skewness": _skewness,
    "minimum": lambda x: x.min(axis=-1),
    "maximum": lambda x: x.max(axis=-1),
}


def predictive_check(analysis: Analysis) -> Section:
    fit = analysis.fit
    assert isinstance(fit, EstimatorFit)
    try:
        rows = _rows_to_check(fit, analysis.rng())
    except RowsNeeded as error:
        return Section.not_applicable(TITLE, error)
    if len(rows) < 3:
        return Section.not_applicable(TITLE, "It needs at least three rows.")
    draws = evenly(analysis.draws, REPLICATES)
    note = f"The check rests on a sample of {len(rows):,} rows." if len(rows) != fit.n else ""
    if improper := analysis.posterior.improper_groups:
        note += f" It leaves out {listing(improper)}, whose posterior is improper."
    if "censored" in rows.columns and rows.columns["censored"].any():
        return _survival(fit, draws, rows, note)
    replicates = fit.outcomes.replicate(draws, rows, analysis.rng()).astype(float)
    if fit.estimator.kind == "category":
        return check_categories(rows.y, replicates, fit.labels or (), note)
    if rows.y.ndim == 1:
        columns = {fit.digest.name: (rows.y, replicates)}
    else:
        shown = enumerate((fit.labels or ())[:_COLUMNS])
        columns = {str(label): (rows.y[:, i], replicates[..., i]) for i, label in shown}
        note += f" It shows {len(columns)} of {rows.width} columns." * (rows.width > _COLUMNS)
    return check_numbers(columns, "count" in fit.estimator.kind, note)


def _rows_to_check(fit: EstimatorFit, rng: np.random.Generator) -> Rows:
    """Unweighted rows from groups that have a posterior."""
    rows = fit.outcomes.kept_rows()
    rows = rows[~np.isin(rows.codes, list(fit.target().left_out))]
    most = max(100, min(_ROWS, _CELLS // max(1, int(np.prod(rows.y.shape[1:])))))
    total = rows.frequencies.sum()
    if rows.whole_weights and total <= 100 * most:
        return rows.repeated().thinned(most)
    chosen = rng.choice(len(rows), int(min(most, total)), p=rows.frequencies / total)
    return replace(rows[chosen], weights=None)


def check_numbers(columns: dict[str, tuple[Array, Array]], whole: bool, note: str = "") -> Section:
    """For each column, its observed values (rows) and its replicates (replicates, rows)."""
    pictures = [_histogram(name, *pair, whole) for name, pair in columns.items()]
    tests = [
        (f"{statistic} of {name}", compute(observed), compute(replicates))
        for name, (observed, replicates) in columns.items()
        for statistic, compute in _statistics_for(observed, whole)
    ]
    return _section(pictures, tests, note)


def _statistics_for(observed: Array, whole: bool) -> Iterator[tuple[str, Callable[[Array], Array]]]:
    if not (whole and observed.max() <= 1):
        yield from _STATISTICS.items()
    if whole:
        yield "share of zeros", lambda x: (x == 0).mean(axis=-1)


def check_categories(observed: Array, replicates: Array, labels: Any, note: str = "") -> Section:
    """Of codes that index `labels`."""
    counts = np.bincount(observed.astype(int), minlength=len(labels))
    simulated = np.array([np.bincount(r.astype(int), minlength=len(labels)) for r in replicates])
    shown = np.sort(np.argsort(-counts, kind="stable")[:_BARS])
    figure, axes = f.panel(1.4 + 0.22 * len(shown))
    low, middle, high = np.quantile(simulated[:, shown], [0.025, 0.5, 0.975], axis=0)
    position = np.arange(len(shown))
    axes.barh(position, counts[shown], color=f.PALE, label="Observed")
    spans = [middle - low, high - middle]
    axes.errorbar(
        middle, position, xerr=spans, fmt="o", color=f.BLUE, label="Replicated, 95% range"
    )
    axes.set_yticks(position, [f.short(labels[i], 24) for i in shown])
    axes.set(xlabel="rows", ylim=(len(shown) - 0.4, -0.6))
    f.legend_below(axes)
    tests = [(f"count of {labels[i]}", counts[i], simulated[:, i]) for i in shown]
    return _section([f.picture(figure, "Observed and replicated counts")], tests, note)


def _section(pictures: list[Picture], tests: list[tuple[str, Array, Array]], note: str) -> Section:
    rows, surprising = [], []
    for position, (label, observed, simulated) in enumerate(tests):
        low, high = np.quantile(simulated, [0.025, 0.975])
        chance = min(np.mean(simulated >= observed), np.mean(simulated <= observed), 0.5) * 2
        scale = high - low
        span = f"[{number(low, scale)}, {number(high, scale)}]"
        rows.append([label, number(observed, scale), span, f"{chance:.3f}"])
        surprising += [position] if chance <= _SURPRISING else []
    finding = Finding("Data simulated from the fit resemble the real data.", "good")
    if surprising:
        missed = listing((tests[i][0] for i in surprising), 4)
        finding = Finding(f"The model fits poorly: it does not reproduce the {missed}.", "caution")
    header = ["Statistic", "Observed", "Replicated, 95% range", "Two-sided tail probability"]
    caption = f"The data beside {len(tests[0][2]):,} data sets simulated from the posterior. {note}"
    return Section(
        TITLE, [Pictures(pictures, caption), Table(header, rows, flagged=surprising)], [finding]
    )


def _histogram(name: str, observed: Array, replicates: Array, whole: bool) -> Picture:
    low, high = np.quantile(replicates, [0.005, 0.995])
    reach = np.ptp(observed) or high - low
    low = min(observed.min(), max(low, observed.min() - reach))
    high = max(observed.max(), min(high, observed.max() + reach))
    if whole:
        step = max(1.0, np.ceil((high - low + 1) / _BARS))
        edges = np.arange(np.floor(low), high + step + 1, step) - 0.5
    else:
        bins = int(np.clip(1.5 * len(observed) ** 0.5, 6, _BARS))
        edges = np.linspace(low, max(high, low + 100 * np.spacing(abs(low))), bins + 1)
    simulated = np.array([np.histogram(replicate, edges)[0] for replicate in replicates])
    lower, middle, upper = np.quantile(simulated, [0.025, 0.5, 0.975], axis=0)
    figure, axes = f.panel()
    axes.stairs(
        upper, edges, baseline=lower, fill=True, color=f.PALE, label="Replicated, 95% range"
    )
    axes.stairs(middle, edges, baseline=None, color=f.BLUE, label="Median")
    centres = (edges[:-1] + edges[1:]) / 2
    axes.plot(
        centres,
        np.histogram(observed, edges)[0],
        "o",
        ms=4,
        color=f.INK,
        label="Observed",
        clip_on=False,
    )
    axes.set(title=f.short(name), ylabel="rows", ylim=(0, None))
    axes.locator_params(axis="x", nbins=5, integer=whole)
    f.legend_below(axes)
    return f.picture(figure, f"Observed and replicated distribution of {name}")


def _survival(fit: EstimatorFit, draws: Any, rows: Rows, note: str) -> Section:
    """Censored times cannot be replicated without a model of the censoring, so compare curves."""
    sample = stats.CensoredData.right_censored(rows.y, rows.columns["censored"] == 1)
    observed, grid = stats.ecdf(sample).sf, np.linspace(0, rows.y.max(), 60)
    fitted = fit.outcomes.at_rows(evenly(draws, 200), rows.thinned(200))
    curves = np.array([fitted.sf(time).mean(axis=1) for time in grid])
    figure, axes = f.panel()
    band = np.quantile(curves, [0.025, 0.975], axis=1)
    axes.fill_between(grid, *band, color=f.PALE, label="Model, 95% interval")
    times, shares = np.r_[0, observed.quantiles], np.r_[1, observed.probabilities]
    axes.step(times, shares, where="post", color=f.INK, label="Kaplan–Meier")
    axes.set(title=f.short(fit.digest.name), ylabel="share still running", ylim=(0, 1.02))
    f.legend_below(axes)
    caption = f"Some times are censored, so the data are shown by their Kaplan–Meier curve. {note}"
    items: list[Item] = [Pictures([f.picture(figure, "Survival curves")], caption)]
    return Section(TITLE, items)
