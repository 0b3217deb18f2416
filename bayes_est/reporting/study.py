"""Plots and a page for an estimator study."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayes_est.checks.study.methods import METHODS
from bayes_est.checks.study.run import MEASURES, Findings
from bayes_est.errors import ModelError, listing
from bayes_est.reporting.figures import GREY, PALETTE, house_style, picture, short
from bayes_est.reporting.page import Finding, Page, Pictures, Section, Table, Text, reproduction

_PARAMETERS_SHOWN = 6
_TITLES = {"bias": "Bias", "variance": "Variance", "mse": "MSE", "coverage": "Coverage"}
_NAMES = {"mle": "MLE", "map": "MAP", "bayes": "Posterior mean"}
_MARKERS = "os^Dv"


def plot_study(study: Findings, parameters: str | Sequence[str] | None = None) -> Any:
    chosen = [parameters] if isinstance(parameters, str) else list(parameters or ())
    if strangers := [name for name in chosen if name not in _parameters(study)]:
        raise ModelError(f"The study has {listing(_parameters(study))}, not {listing(strangers)}.")
    chosen = chosen or _parameters(study)[:_PARAMETERS_SHOWN]
    with house_style():
        return _grid(study, [[(name, measure) for measure in MEASURES] for name in chosen])


def _parameters(study: Findings) -> list[str]:
    present = set(study.table.index.get_level_values("parameter"))
    return [name for name in study.truth if name in present]


def _grid(study: Findings, cells: list[list[tuple[str, str]]]) -> Any:
    figure = Figure(figsize=(2.6 * len(cells[0]), 2.2 * len(cells) + 0.4), layout="constrained")
    legend: dict[str, Any] = {}
    grid = figure.subplots(len(cells), len(cells[0]), squeeze=False)
    for axes, cell in zip(grid.flat, (cell for row in cells for cell in row), strict=True):
        _draw(axes, study, *cell)
        handles, labels = axes.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=4)
    return figure


def _draw(axes: Any, study: Findings, parameter: str, measure: str) -> None:
    table = study.table.xs(parameter, level="parameter")
    methods = list(dict.fromkeys([*METHODS, *study.table.index.get_level_values("method")]))
    for i, method in enumerate(methods):
        if method not in table.index.get_level_values("method"):
            continue
        rows = table.xs(method, level="method")
        axes.errorbar(
            rows.index * 1.025 ** (i - 1),  # apart, since methods often coincide
            rows[measure],
            2 * rows[f"{measure}_se"],
            color=PALETTE[i % len(PALETTE)],
            marker=_MARKERS[i % len(_MARKERS)],
            markersize=3.5,
            linewidth=1.2,
            label=short(_NAMES.get(method, method), 24),
        )
    sizes = table.index.unique("n")
    axes.set(title=f"{_TITLES[measure]} of {short(parameter, 20)}", xlabel="n", xscale="log")
    ticks = sizes[:: -(-len(sizes) // 6)]
    axes.set_xticks(ticks, [f"{size:,}" for size in ticks])
    axes.set_xlim(sizes.min() / 1.4, sizes.max() * 1.4)
    values = table[measure].dropna()
    if measure in ("bias", "coverage"):
        axes.axhline(study.prob if measure == "coverage" else 0, color=GREY, lw=0.8, zorder=0)
    elif len(values) and np.isfinite(values).all() and values.max() > 100 * values.min() > 0:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def page_for(study: Findings, command: str | None = None) -> Page:
    with house_style():
        pictures = [
            picture(
                _grid(study, [[(name, m) for m in pair] for pair in (MEASURES[:2], MEASURES[2:])]),
                f"Bias, variance, MSE and coverage of {name} against the sample size",
            )
            for name in _parameters(study)[:_PARAMETERS_SHOWN]
        ]
    reading = (
        "MSE is bias² + variance. The MLE's and the MAP's intervals are the estimate ± z standard "
        "errors; the posterior's are equal-tailed. ± is one Monte Carlo standard error."
    )
    sections = [
        Section(
            "By sample size",
            [Pictures(pictures, "Bars span two Monte Carlo standard errors each way.")],
            [Finding(note, "caution") for note in study.notes],
        ),
        Section("All measures", [Text(reading), Table(*study.cells(), text_columns=3)]),
        *([reproduction(command, study.seed)] if command else []),
    ]
    truth = listing((f"{name} = {value:.6g}" for name, value in study.truth.items()), 12)
    headline = f"{study.replicates:,} samples of each size"
    explanation = f"Drawn with the seed {study.seed} from the truth {truth}."
    return Page("Estimator study", study.title[:300], headline, explanation, "plain", sections)
