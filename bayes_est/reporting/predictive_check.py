"""Does data drawn from the fitted model look like the real data?"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.text import label_text, number
from bayes_est.checks.survival import censored_alike, hazard_shape, still_running
from bayes_est.errors import BayesEstError, listing
from bayes_est.reporting import figures as f
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.page import Finding, Picture, Pictures, Section, Table
from bayes_est.results.layout import evenly
from bayes_est.results.outcomes import Replicas

TITLE = "Posterior predictive check"
REPLICATES = 1000
_COLUMNS, _BARS = 4, 30
_SURPRISING = 0.004


def _skewness(x: Array) -> Array:
    centred = x - x.mean(axis=-1, keepdims=True)
    spread = centred.std(axis=-1, keepdims=True)
    return ((centred / np.where(spread > 0, spread, 1)) ** 3).mean(axis=-1)


_STATISTICS: dict[str, Callable[[Array], Array]] = {
    "mean": lambda x: x.mean(axis=-1),
    "sd": lambda x: x.std(axis=-1),
    "skewness": _skewness,
    "minimum": lambda x: x.min(axis=-1),
    "maximum": lambda x: x.max(axis=-1),
}


def predictive_check(analysis: Analysis) -> Section:
    problem, draws = analysis.problem, evenly(analysis.draws, REPLICATES)
    try:
        found = problem.outcomes.replicas(draws, analysis.rng()) if problem.n >= 3 else []
    except BayesEstError as error:
        return Section.not_applicable(TITLE, error)
    if not (found := [each for each in found if len(each.observed) >= 3]):
        return Section.not_applicable(TITLE, "It needs a variable with at least three rows.")
    first, rows = found[0], max(len(each.observed) for each in found)
    note = f"The check rests on a sample of {rows:,} rows." * (len(found) * rows < problem.n)
    if problem.outcomes.has_mass_at_zero:
        note = f"The check rests on {rows:,} rows above zero."
    if improper := problem.statement.improper_groups:
        note += f" It leaves out {listing(improper)}, whose posterior is improper."
    if first.ended is not None:
        return _survival(first, analysis, note)
    if first.kind == "category":
        return _check_categories(first.observed[:, 0], first.drawn[..., 0], first.labels, note)
    columns = {}
    for each in found:
        for i in range(width := each.observed.shape[1]):
            name = (
                f"{each.name}[{each.labels[i] if each.labels else i}]" if width > 1 else each.name
            )
            columns[name] = each.observed[:, i].astype(float), each.drawn[..., i].astype(float)
    note += f" It shows {_COLUMNS} of {len(columns)} columns." * (len(columns) > _COLUMNS)
    whole = all(each.kind == "count" for each in found)
    return _check_numbers(dict(list(columns.items())[:_COLUMNS]), whole, note)


def _check_numbers(columns: dict[str, tuple[Array, Array]], whole: bool, note: str = "") -> Section:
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


def _check_categories(observed: Array, replicates: Array, labels: Any, note: str = "") -> Section:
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


def _survival(replicas: Replicas, analysis: Analysis, note: str) -> Section:
    assert replicas.ended is not None
    y, ended, labels = replicas.observed[:, 0], replicas.ended, analysis.problem.groups
    groups = np.zeros(len(y), int) if replicas.groups is None else replicas.groups
    times, over = censored_alike(y, ended, replicas.drawn[..., 0], groups, analysis.rng())
    parts = {replicas.name: np.ones(len(y), bool)}
    if labels and len(labels) <= _COLUMNS:
        parts = {
            f"{replicas.name}[{label_text(labels[g])}]": groups == g for g in np.unique(groups)
        }
    pictures, tests = [], []
    for name, own in parts.items():
        real, simulated = (y[own], ended[own]), (times[:, own], over[:, own])
        pictures.append(_curves(name, real, simulated))
        tests.append((f"number of events in {name}", real[1].sum(), simulated[1].sum(axis=1)))
    shapes = hazard_shape(times, over)
    tests += [(label, value, shapes[label]) for label, value in hazard_shape(y, ended).items()]
    how = "Those are censored as the data are, and both are shown by their Kaplan–Meier curves."
    return _section(pictures, tests, f"{how} {note}")


def _curves(name: str, real: tuple[Array, Array], simulated: tuple[Array, Array]) -> Picture:
    grid = np.linspace(0, real[0].max(), 200)
    figure, axes = f.panel()
    band = np.quantile(still_running(*simulated, grid), [0.025, 0.975], axis=0)
    axes.fill_between(grid, *band, color=f.PALE, label="Replicated, 95% range")
    (observed,) = still_running(real[0][None], real[1][None], grid)
    axes.step(grid, observed, where="post", color=f.INK, label="Observed")
    axes.set(title=f.short(name), ylabel="share still running", ylim=(0, 1.02))
    f.legend_below(axes)
    return f.picture(figure, f"Observed and replicated survival curves of {name}")
