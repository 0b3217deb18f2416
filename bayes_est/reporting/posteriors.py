"""Prior, likelihood and posterior of each unknown, with the draws and both point estimates."""

from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Values, subscript
from bayes_est.distributions.averaged import Drawn
from bayes_est.reporting import figures as f
from bayes_est.reporting.analysis import Analysis, Element
from bayes_est.reporting.estimates import reference_title
from bayes_est.reporting.page import Item, Picture, Pictures, Section

PANELS = 6
_FOREST_ROWS, _POINTS = 60, 200


def posteriors(analysis: Analysis) -> Section:
    shown, total = analysis.featured(PANELS), len(analysis.leading)
    panels = []
    for element in shown:
        figure, axes = f.panel()
        draw_posterior(axes, analysis, element)
        f.legend_below(axes)
        panels.append(f.picture(figure, f"Prior, likelihood and posterior of {element.label}"))
    caption = "Prior and likelihood are scaled to unit area over the range shown"
    if analysis.problem.statement.effects:
        caption += ". The likelihood is the marginal one, with every other unknown integrated out."
    else:
        caption += (
            ", along a cut through the estimates of the other unknowns." if total > 1 else "."
        )
    caption += f" These are {len(shown)} of {total:,} unknowns." if total > len(shown) else ""
    items: list[Item] = [Pictures(panels, caption)]
    if total > len(shown):
        names = list(dict.fromkeys(element.name for element in analysis.leading))[:PANELS]
        forests = [picture for name in names if (picture := _forest_of(analysis, name))]
        items += [Pictures(forests, "Posterior medians and 95% equal-tailed intervals.")] * bool(
            forests
        )
    return Section("Prior, likelihood and posterior", items)


def draw_posterior(axes: Any, analysis: Analysis, element: Element) -> None:
    draws = element.of(analysis.draws)
    estimates = {"MLE": analysis.mle, "MAP": analysis.map}
    points = {k: float(element.of(v)) for k, v in estimates.items() if v and element.name in v}
    points = {label: value for label, value in points.items() if np.isfinite(value)}
    low, high = window(draws, list(points.values()))
    grid = np.linspace(low, high, _POINTS + 1)
    grid = (grid[:-1] + grid[1:]) / 2

    counts, edges = np.histogram(draws - low, np.linspace(0, high - low, 51))
    heights = counts / len(draws) / np.diff(edges)
    axes.stairs(heights, edges + low, fill=True, color=f.PALE, label="MCMC draws")
    tops = [heights.max()]
    with np.errstate(all="ignore"):
        if (exact := _exact_density(analysis, element, grid)) is not None:
            axes.plot(grid, exact, color=f.BLUE, lw=2, label=reference_title(analysis))
        for label, term, base, colour, style in (
            ("Prior", 0, analysis.map, f.GREEN, "--"),
            ("Likelihood", 1, analysis.mle, f.ORANGE, ":"),
        ):
            if analysis.problem.statement.effects:
                logs = _marginal(analysis, element, grid, exact)[term]
            else:
                logs = _cut(analysis, element, grid, base, term)[term]
            logs = np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf)
            curve = np.exp(logs - logs.max())
            if np.isfinite(curve).all():
                curve /= curve.mean() * (high - low)
                axes.plot(grid, curve, color=colour, ls=style, lw=1.8, label=label)
                tops.append(min(curve.max(), 2 * tops[0]))
    for label, value in points.items():
        marker, colour, level = ("^", f.ORANGE, 0.03) if label == "MLE" else ("v", f.INK, 0.09)
        place = {"transform": axes.get_xaxis_transform(), "clip_on": False}
        axes.plot(value, level, marker, color=colour, label=label, **place)
    axes.set(title=f.short(element.label), yticks=[], xlim=(low, high), ylim=(0, 1.08 * max(tops)))
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", nbins=5)


def window(draws: Array, points: list[float]) -> tuple[float, float]:
    """Nearly all the draws, but not the whole of a heavy tail; and the estimates."""
    least, lower, upper, most = np.quantile(draws, [0.0005, 0.25, 0.75, 0.9995])
    reach = 4 * (upper - lower)
    low, high = min([max(least, lower - reach), *points]), max([min(most, upper + reach), *points])
    return float(low), float(max(high, low + 1000 * np.spacing(abs(low))))


def _exact_density(analysis: Analysis, element: Element, grid: Array) -> Array | None:
    name, index = element.name, element.index
    if analysis.reference is None:
        return None
    if analysis.problem.layout.is_symmetric(name) and analysis.exact:
        if name != "cov" or index[-1] != index[-2] or "variance" not in analysis.reference:
            return None
        name, index = "variance", index[:-1]
    if name not in analysis.reference:
        return None
    if name == element.name:
        return analysis.reference[element.label].pdf(grid)
    return analysis.reference[name].pdf(grid.reshape(-1, *[1] * len(index)))[subscript(..., *index)]


def _marginal(
    analysis: Analysis, element: Element, grid: Array, posterior: Array | None
) -> tuple[Array, Array]:
    """Log prior and log marginal likelihood, which is the posterior over the prior."""
    graph = analysis.problem.statement.graph
    tied = [rv.name for rv in graph.model.free_RVs if getattr(rv.owner.op, "ndim_supp", 0)]
    if element.name in tied + analysis.problem.target.density.program.ordered:
        return grid * np.nan, grid * np.nan  # a cut through such a prior is not its marginal
    values = {k: np.repeat(v[:1], len(grid), axis=0) for k, v in analysis.draws.items()}
    values[element.name][subscript(..., *element.index)] = grid
    prior = graph.top_level_log_priors(values).get(element.name, grid * np.nan)
    posterior = Drawn(element.of(analysis.draws)).pdf(grid) if posterior is None else posterior
    return prior, np.log(posterior) - prior


def _cut(
    analysis: Analysis, element: Element, grid: Array, estimate: Any, follow: int
) -> tuple[Array, Array]:
    """Log prior and log likelihood as one element moves along the grid.

    With `follow`, unbounded unknowns move with it as they do in the draws. Held still, correlated
    coefficients would make the likelihood a spike far narrower than what the data allow.
    """
    target = analysis.problem.target
    values: Values = {}
    for name in target.variables:
        centre = analysis.draws[name].mean(axis=0)
        if estimate and name in estimate and not estimate.on_boundary:
            centre = np.where(np.isfinite(estimate[name]), estimate[name], centre)
        values[name] = np.repeat(centre[None], len(grid), axis=0)
    moved, index = values[element.name], element.index
    if follow and not analysis.hyperparameters:
        _follow(analysis, element, grid, values)
    if element.name in target.density.program.simplexes:
        shares = moved[subscript(slice(None), *index[:-1])]
        shares *= ((1 - grid) / (1 - shares[:, index[-1]]))[:, None]
    if analysis.problem.layout.is_symmetric(element.name):
        moved[subscript(..., *index[:-2], index[-1], index[-2])] = grid
    moved[subscript(..., *index)] = grid
    if element.name in analysis.hyperparameters:
        # The joint prior along this cut would be that of the groups below it, not its own.
        logs = analysis.problem.statement.graph.top_level_log_priors(values)
        return logs.get(element.name, grid * np.nan), grid * np.nan
    prior, likelihood = target.terms(values, (len(grid),))
    return (prior[:, index[0]], likelihood[:, index[0]]) if target.groups else (prior, likelihood)


def _follow(analysis: Analysis, element: Element, grid: Array, values: Values) -> None:
    program = analysis.problem.target.density.program
    free = [
        name
        for name, where in program.coordinates.slices.items()
        if not program.bounded[where].any() and not analysis.problem.layout.is_symmetric(name)
    ]
    if element.name not in free:
        return
    own = element.of(analysis.draws)
    own, moves = own - own.mean(), grid - element.of(values)
    for name in free:
        slopes = np.tensordot(own, analysis.draws[name] - analysis.draws[name].mean(0), 1) / (
            own @ own
        )
        values[name] += np.multiply.outer(moves, slopes)


def _forest_of(analysis: Analysis, name: str) -> Picture | None:
    elements = [element for element in analysis.leading if element.name == name]
    if len(elements) < 2:
        return None
    draws = np.stack([element.of(analysis.draws) for element in elements], axis=1)
    return forest(name, [element.label for element in elements], draws)


def forest(title: str, labels: list[str], draws: Array, alone: Array | None = None) -> Picture:
    """Medians and intervals of the columns of draws; and any estimates made without pooling."""
    many, ends = len(labels) > _FOREST_ROWS, np.quantile(draws, [0.025, 0.5, 0.975], axis=0)
    figure, axes = f.panel(4.0 if many else 1.2 + 0.19 * len(labels))
    position = np.argsort(np.argsort(ends[1])) if many else np.arange(len(labels))
    style = {"ms": 1.5 if many else 4, "rasterized": many}
    axes.hlines(position, ends[0], ends[2], color=f.PALE if many else f.BLUE, rasterized=many)
    axes.plot(ends[1], position, "o", color=f.BLUE, label="Pooled median", **style)
    if alone is not None and np.isfinite(alone).any():
        axes.plot(alone, position, "^", color=f.ORANGE, label="Alone", **style)
        f.legend_below(axes)
    if many:
        axes.set(ylabel=f"all {len(labels):,}, in order of their medians")
    else:
        axes.set_yticks(position, [f.short(label, 28) for label in labels], size=8)
        axes.set_ylim(len(labels) - 0.3, -0.7)
    axes.set_title(f.short(title))
    return f.picture(figure, f"Intervals of {title}")
