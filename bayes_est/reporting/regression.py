"""A regression's coefficients, its fit and its residuals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from bayes_est.base.arrays import Array, Values
from bayes_est.base.text import number
from bayes_est.errors import RowsNeeded, listing
from bayes_est.inference.from_family import FamilyStatement
from bayes_est.reporting import figures as f
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.page import Finding, Item, Picture, Pictures, Section, Table, Text
from bayes_est.results.layout import evenly
from bayes_est.statistics.rows import Rows

_SHOWN, _ROWS, _DRAWS = 30, 3000, 1000
_SURPRISING = 0.003


def _parts(analysis: Analysis) -> tuple[FamilyStatement, Any, Any]:
    """The statement, its estimator, and the statistic of all its groups together."""
    own = analysis.family
    assert own is not None
    return own, own.estimator, own.digest.statistic.pooled().take(0)


def _of_a_regression(
    make: Callable[[Analysis], Section | None],
) -> Callable[[Analysis], Section | None]:
    return lambda a: make(a) if a.family and a.family.estimator.takes_predictors else None


@_of_a_regression
def coefficients(analysis: Analysis) -> Section | None:
    own, estimator, s = _parts(analysis)
    elements = [element for element in analysis.elements if element.name == "beta"]
    if not elements:
        return None
    marginal, coding = analysis.posterior["beta"], estimator.coding(own.digest.labels)
    low, middle, high = (marginal.ppf(q) for q in (0.025, 0.5, 0.975))
    positive = marginal.sf(0.0)
    spreads = np.linalg.norm(s.design, axis=0) / np.sqrt(max(float(s.count), 1e-300))
    steps = [sd if isinstance(t, str) else 1.0 for t, sd in zip(coding.used, spreads, strict=True)]
    rows, drawn = [], []
    for element in elements:
        name, i = element.label.removeprefix("beta[")[:-1], element.index
        ends = [number(end[i], (high[i] - low[i]) / 4) for end in (middle, low, high)]
        rows.append([name, ends[0], f"[{ends[1]}, {ends[2]}]", chance_text(positive[i])])
        if steps[i[-1]] > 0:
            drawn.append((name, *(end[i] * steps[i[-1]] for end in (low, middle, high))))
    caption = "Posterior medians and 95% equal-tailed intervals."
    if baselines := [f"{term[0]} = {term[1]}" for term in coding.baselines]:
        caption += f" Levels are measured against {listing(baselines)}."
    items: list[Item] = [Table(["Coefficient", "Median", "95% interval", "P(> 0)"], rows, caption)]
    if len(drawn) > 1:
        caption = (
            f"The change in {own.digest.name} for one standard deviation of a numeric predictor, "
            "or for a level against its baseline, with the others held fixed."
        )
        caption += f" These are {_SHOWN} of {len(drawn):,}." * (len(drawn) > _SHOWN)
        items.append(Pictures([_effects(drawn[:_SHOWN], own.digest.name)], caption))
    return Section("Coefficients", items)


def chance_text(p: float) -> str:
    return "> 0.999" if p > 0.999 else "< 0.001" if p < 0.001 else f"{p:.3f}"


def _effects(drawn: list[tuple[Any, ...]], response: str) -> Picture:
    names, low, middle, high = zip(*drawn, strict=True)
    figure, axes = f.panel(1.1 + 0.25 * len(names))
    position = np.arange(len(names))
    axes.axvline(0, color=f.GREY, lw=1)
    axes.hlines(position, low, high, color=f.BLUE)
    axes.plot(middle, position, "o", color=f.BLUE, ms=4)
    axes.set_yticks(position, [f.short(name, 28) for name in names])
    axes.set(ylim=(len(names) - 0.4, -0.6), xlabel=f"change in {f.short(response)}")
    axes.locator_params(axis="x", nbins=5)
    return f.picture(figure, "Effects of the predictors")


@dataclass(frozen=True)
class _Fitted:
    rows: Rows
    draws: Values
    mean: Array
    sigma: Array
    note: str

    @classmethod
    def of(cls, analysis: Analysis) -> "_Fitted":
        """A sample of the rows that have a posterior, at its mean."""
        own, _, _ = _parts(analysis)
        rows = own.outcomes.kept_rows()
        rows = rows[~np.isin(rows.codes, list(own.target.left_out))].thinned(_ROWS)
        if not len(rows):
            raise RowsNeeded("There are no rows.")
        centre = {name: np.median(v, axis=0)[None] for name, v in analysis.draws.items()}
        if "beta" in centre:  # medians taken one by one would not respect their correlations
            exact = analysis.exact
            centre["beta"] = (
                exact["beta"].median() if exact else analysis.draws["beta"].mean(axis=0)
            )[None]
        at = own.outcomes.at_rows(centre, rows)
        mean, sigma = (np.broadcast_to(v, (1, len(rows)))[0] for v in (at.mean(), at.std()))
        note = f" It shows {len(rows):,} of the rows." * (len(rows) < own.digest.n_rows)
        return cls(rows, evenly(analysis.draws, _DRAWS), mean, sigma, note)


def draw_points(axes: Any, x: Array, y: Array, **options: Any) -> None:
    many = len(x) > 400
    style = {"ms": 2.5 if many else 4, "alpha": 0.45 if many else 0.8, "rasterized": many}
    axes.plot(x, y, "o", color=f.INK, mew=0, **style, **options)
    axes.locator_params(nbins=5)


@_of_a_regression
def goodness_of_fit(analysis: Analysis) -> Section:
    own, estimator, s = _parts(analysis)
    items: list[Item] = []
    findings = []
    if own.groups is None and analysis.mle and "beta" in analysis.mle:
        centred = "intercept" not in estimator.arguments
        total = np.square(s.rest[:, 0]).sum() + (0 if centred else s.count * s.mean[s.width] ** 2)
        if total > 0:
            share = 1 - s.squares_about(analysis.mle["beta"]) / total
            about = "its mean" if centred else "zero"
            text = f"Least squares explains {share:.1%} of the variation of {own.digest.name}"
            findings.append(Finding(f"{text} about {about} (R²)."))
            items.append(Text(findings[0].text))
    try:
        fitted = _Fitted.of(analysis)
    except RowsNeeded as error:
        return Section("Fit", [*items, Text(f"There is no plot. {error}")], findings)
    figure, axes = f.panel()
    span = [fitted.mean.min(), fitted.mean.max()]
    draw_points(axes, fitted.mean, fitted.rows.y)
    axes.plot(span, span, color=f.BLUE)
    axes.set(title="Observed against fitted", xlabel="fitted", ylabel=f.short(own.digest.name))
    pictures = [f.picture(figure, "Observed against fitted values")]
    levels = estimator.coding(own.digest.labels).levels
    if list(levels.values()) == [None] and own.groups is None and not estimator.per_row:
        pictures.insert(0, _line(analysis, fitted, next(iter(levels))))
    caption = f"Fitted values are at the centre of the posterior.{fitted.note}"
    return Section("Fit", [*items, Pictures(pictures, caption)], findings)


def _line(analysis: Analysis, fitted: _Fitted, name: str) -> Picture:
    own = _parts(analysis)[0]
    x = fitted.rows.columns["X"][:, -1]
    grid = np.linspace(x.min(), x.max(), 40)
    posterior = analysis.exact or analysis.problem.posterior_from(
        {k: v[None] for k, v in fitted.draws.items()}
    )
    low, middle, high = map(posterior.expected(X=grid).ppf, (0.025, 0.5, 0.975))
    figure, axes = f.panel()
    band = posterior.predictive(X=grid).interval(0.95)
    axes.fill_between(grid, *band, color=f.PALE, alpha=0.6, lw=0, label="A new row, 95%")
    axes.fill_between(grid, low, high, color=f.BLUE, alpha=0.35, lw=0, label="The line, 95%")
    draw_points(axes, x, fitted.rows.y, label="Observed")
    axes.plot(grid, middle, color=f.BLUE)
    axes.set(title="The fitted line", xlabel=f.short(name), ylabel=f.short(own.digest.name))
    f.legend_below(axes)
    return f.picture(figure, "The data with the fitted line and its intervals")


@_of_a_regression
def residuals(analysis: Analysis) -> Section:
    try:
        fitted = _Fitted.of(analysis)
    except RowsNeeded as error:
        return Section.not_applicable("Residuals", error)
    standard = (fitted.rows.y - fitted.mean) / fitted.sigma
    figure, axes = f.panel()
    axes.axhline(0, color=f.BLUE)
    draw_points(axes, fitted.mean, standard)
    axes.set(title="Residuals against fitted", xlabel="fitted", ylabel="residual / sigma")
    pictures = [f.picture(figure, "Standardised residuals against fitted values")]

    n = len(standard)
    rank = np.arange(1, n + 1)
    expected = special.ndtri((rank - 0.5) / n)
    band = [special.ndtri(stats.beta.ppf(q, rank, n + 1 - rank)) for q in (0.025, 0.975)]
    figure, axes = f.panel()
    axes.fill_between(expected, *band, color=f.PALE, lw=0, rasterized=n > 400)
    draw_points(axes, expected, np.sort(standard))
    axes.set(title="Normal quantiles", xlabel="expected", ylabel="residual / sigma")
    pictures.append(f.picture(figure, "Residuals against normal quantiles"))
    caption = (
        "Under the model the residuals form a level band of even width, and each quantile lies "
        f"in the shaded range 19 times in 20.{fitted.note}"
    )
    if n < 8 or fitted.rows.weights is not None:
        return Section("Residuals", [Pictures(pictures, caption)])
    table, finding = _residual_checks(analysis, fitted)
    return Section("Residuals", [Pictures(pictures, caption), table], [finding])


def _residual_checks(analysis: Analysis, fitted: _Fitted) -> tuple[Table, Finding]:
    """Each draw's standardised errors, beside as many that really are standard normal."""
    at = _parts(analysis)[0].outcomes.at_rows(fitted.draws, fitted.rows)
    errors = (fitted.rows.y - at.mean()) / at.std()
    noise = analysis.rng().standard_normal(errors.shape)
    trend = (fitted.mean - fitted.mean.mean()) / (fitted.mean.std() or 1.0)
    bend = trend**2 - (trend**2).mean() - (trend**3).mean() * trend
    measures: dict[str, Callable[[Array], Array]] = {
        "size": lambda e: (e**2).mean(axis=1),
        "curvature": lambda e: e @ bend,
        "change of spread": lambda e: (e**2 - 1) @ trend,
        "skewness": lambda e: stats.skew(e, axis=1),
        "weight in the tails": lambda e: stats.kurtosis(e, axis=1),
    }
    if not abs(bend).max() > 1e-6:
        del measures["curvature"]
    chances = {}
    for name, measure in measures.items():
        real, ideal = measure(errors), measure(noise)
        chances[name] = 2 * min(np.mean(ideal >= real), np.mean(ideal <= real), 0.5)
    odd = [name for name, chance in chances.items() if chance <= _SURPRISING]
    table = Table(
        ["Of the residuals", "Two-sided tail probability"],
        [[name, f"{chance:.3f}"] for name, chance in chances.items()],
        f"Beside normal noise, over {len(errors):,} draws from the posterior.",
        flagged=[list(chances).index(name) for name in odd],
    )
    if odd:
        return table, Finding(
            f"The residuals differ from normal noise in {listing(odd)}.", "caution"
        )
    return table, Finding("The residuals look like normal noise of one spread.", "good")
