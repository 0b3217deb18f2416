"""The report of one fit: which sections it has, in which order."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from bayes_est.arrays import Seed
from bayes_est.checks.crosscheck import CrossCheck
from bayes_est.estimator_fit import EstimatorFit
from bayes_est.fit import Fit
from bayes_est.io.output import PathLike, writable
from bayes_est.report import diagnostics, estimates, figures
from bayes_est.report.analysis import Analysis
from bayes_est.report.page import Page, Section, Tone, reproduction
from bayes_est.report.plug_in import plug_in
from bayes_est.report.posteriors import PANELS, draw_posterior, posteriors
from bayes_est.report.predictive_check import predictive_check

type SectionMaker = Callable[[Analysis], Section | None]

_ESTIMATOR_SECTIONS: list[SectionMaker] = [
    estimates.estimates,
    estimates.model,
    posteriors,
    diagnostics.cross_check,
    diagnostics.convergence,
    predictive_check,
    plug_in,
    diagnostics.prior_sensitivity,
    diagnostics.leave_one_out,
]


def write_report(fit: Fit, path: PathLike, seed: Seed = None) -> Path:
    path = writable(path)
    return page_for(Analysis(fit, seed)).write(path)


def page_for(analysis: Analysis, command: str | None = None) -> Page:
    """`command` is the shell command that made the fit, if one did."""
    fit = analysis.fit
    assert isinstance(fit, EstimatorFit)
    with figures.house_style():
        sections = [section for make in _ESTIMATOR_SECTIONS if (section := make(analysis))]
    sections.append(reproduction(command or _python_code(fit, analysis.seed), analysis.seed))
    subject = "" if fit.digest.name == "y" else f" of {fit.digest.name}"
    headline, tone = verdict_line(analysis.check)
    title = f"{fit.estimator.family} model{subject}"
    return Page(title, fit.rows_used, headline, analysis.check.reason, tone, sections)


def verdict_line(check: CrossCheck) -> tuple[str, Tone]:
    if check.verdict == "agree":
        return f"Verdict: agree. Sampling confirms the {check.reference} result.", "good"
    if check.verdict == "disagree":
        return "Verdict: disagree. Do not rely on these numbers.", "bad"
    if not check.converged:
        return "Verdict: inconclusive. The sampler did not converge.", "bad"
    return "Verdict: inconclusive. The sampler converged, but nothing confirms it.", "caution"


def _python_code(fit: EstimatorFit, seed: int) -> str:
    rows = fit.digest.rows
    columns = [
        name
        for name, extra in fit.estimator.extras.items()
        if extra.default is None or rows is None or (rows.columns[name] != extra.default).any()
    ]
    columns += ["weights"] * (fit.n != fit.digest.n_rows) + ["by"] * (fit.groups is not None)
    arguments = ", ".join(["data", *(f"{name}={name}" for name in columns)])
    return (
        f"import bayes_est as be\n\nestimator = be.parse({fit.title!r})\n"
        f'estimator.fit({arguments}).report("report.html", seed={seed})'
    )


def plot_fit(fit: Fit, seed: Seed = None) -> Any:
    analysis = Analysis(fit, seed)
    shown = analysis.featured(PANELS)
    columns = min(2, len(shown))
    rows = -(-len(shown) // columns)
    with figures.house_style():
        size = (figures.PANEL[0] * columns, figures.PANEL[1] * rows)
        figure = Figure(figsize=size, layout="constrained")
        for position, element in enumerate(shown, start=1):
            draw_posterior(figure.add_subplot(rows, columns, position), analysis, element)
        figures.legend_below(figure.axes[0], 3 * columns)
    return figure
