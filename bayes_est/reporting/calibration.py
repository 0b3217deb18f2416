"""Rank histograms of a simulation-based calibration."""

from typing import Any

import numpy as np
from scipy import stats

from bayes_est.checks.calibration import BINS, DRAWS_RANKED, Ranking
from bayes_est.reporting import figures as f

_PANELS = 6


def plot_ranks(calibration: Ranking) -> Any:
    """The least uniform quantities first."""
    worst = calibration.table.drop(columns="passed").min(axis=1).sort_values().index[:_PANELS]
    band = stats.binom(len(calibration.ranks), 1 / BINS).interval(0.99)
    edges = np.linspace(0, DRAWS_RANKED + 1, BINS + 1)
    with f.house_style():
        figure, panels = f.panel_grid(len(worst))
        for axes, label in zip(panels, worst, strict=True):
            colour = f.BLUE if calibration.table.passed[label] else f.ORANGE
            axes.axhspan(*band, color=f.PALE, label="99% range of one bar, if right")
            counts = np.histogram(calibration.ranks[label], edges)[0]
            axes.stairs(counts, edges, color=colour, lw=2, label="Ranks of the truth")
            axes.set(title=f.short(label), xlabel="draws below the truth", ylabel="runs")
        f.legend_below(panels[0])
    return figure
