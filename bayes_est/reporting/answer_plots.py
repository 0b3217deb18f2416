"""Answers as sections of a page, with their plots."""

from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, NullLocator

from bayes_est.base.text import label_text
from bayes_est.checks.bayes_factor import FactorAgainstNull, factor_text
from bayes_est.reporting import figures as f
from bayes_est.reporting.answers import Answer
from bayes_est.reporting.page import Item, Pictures, Section

_GROUPS = 20
_WIDTH = (
    "The tested prior is stretched about the fixed value; that of a bounded unknown, on the scale "
    "of its logarithm or log odds. The curve reweights the posterior, and stops where that is "
    "unreliable. In the grey band neither model is favoured by more than 3 to 1."
)


def section_of(answer: Answer) -> Section | None:
    items: list[Item] = [answer.table] if answer.table else []
    if answer.kind == "decision" and answer.result:
        figure = _intervals(answer.name, *answer.result)
        items.append(Pictures([f.picture(figure, f"Each group's {answer.name}")]))
    if answer.kind == "bayes_factor" and answer.result and np.isfinite(answer.result.log_bf10):
        figure = plot_widths(answer.result)
        items.append(Pictures([f.picture(figure, "The Bayes factor by the prior's width")], _WIDTH))
    return Section(answer.title, items) if items else None


def _intervals(name: str, table: Any, ends: Any) -> Any:
    shown = np.sort(np.argsort(-table.prob_best.to_numpy(), kind="stable")[:_GROUPS])
    figure, axes = f.panel(0.9 + 0.26 * len(shown))
    (middle, low, high), position = ends[shown].T, np.arange(len(shown))
    axes.hlines(position, low, high, color=f.PALE, lw=6)
    axes.plot(middle, position, "o", color=f.BLUE)
    axes.set_yticks(position, [f.short(label_text(table.index[i]), 24) for i in shown])
    axes.set(title=f"{f.short(name)}: median and 95% interval", ylim=(len(shown) - 0.4, -0.6))
    axes.locator_params(axis="x", nbins=5)
    return figure


def plot_widths(factor: FactorAgainstNull) -> Any:
    with f.house_style():
        figure, axes = f.panel()
        curve = factor.by_width / np.log(10)
        axes.plot(np.log2(curve.index), curve, color=f.BLUE, lw=2)
        stated = f"As stated: {factor_text(factor.log_bf10)}"
        axes.plot(0, curve[1.0], "o", color=f.ORANGE, label=stated)
        low, high = np.nanmin(curve), np.nanmax(curve)
        if low < 2.5 and high > -2.5:  # near enough for even odds to belong in the picture
            axes.axhspan(-np.log10(3), np.log10(3), color=f.GREY, alpha=0.15, lw=0)
            axes.axhline(0, color=f.GREY, lw=0.8)
        low, high = axes.get_ylim()
        if high - low < 4:
            steps = np.log10([1, 3] if high - low > 1.2 else [1, 1.5, 2, 3, 5, 7])
            ticks = np.add.outer(np.arange(np.floor(low), high + 1), steps).ravel()
            axes.set_yticks(ticks[(ticks > low) & (ticks < high)])
        axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: factor_text(y * np.log(10), 2)))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.set_xticks(range(-3, 4), ["⅛", "¼", "½", "1", "2", "4", "8"])
        title = f"Bayes factor against {f.short(factor.hypothesis, 30)}"
        axes.set(title=title, xlabel="width of the prior, relative to the one stated")
        f.legend_below(axes)
    return figure
