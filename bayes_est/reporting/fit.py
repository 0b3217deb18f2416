"""The report of one fit, of any kind."""

from pathlib import Path
from typing import Any

from bayes_est.base.arrays import Seed
from bayes_est.checks.crosscheck import CrossCheck
from bayes_est.inference.from_family import EstimatorFit
from bayes_est.inference.problem import Fit
from bayes_est.storage.output import PathLike
from bayes_est.storage.output import writable
from bayes_est.reporting import figures
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.analysis import Outline
from bayes_est.reporting.estimator import estimator_outline
from bayes_est.reporting.page import Page
from bayes_est.reporting.page import Tone
from bayes_est.reporting.page import reproduction
from bayes_est.reporting.posteriors import PANELS
from bayes_est.reporting.posteriors import draw_posterior


def write_report(fit: Fit, path: PathLike, seed: Seed = None) -> Path:
    path = writable(path)
    return page_for(Analysis(fit, seed)).write(path)


def page_for(analysis: Analysis, command: str | None = None) -> Page:
    """`command` is the shell command that made the fit, if one did."""
    fit = analysis.whole
    outline = outline_of(fit)
    with figures.house_style():
        sections = [section for make in outline.sections if (section := make(analysis))]
    code = f'{outline.code}.report("report.html", seed={analysis.seed})'
    sections.append(reproduction(command or code, analysis.seed))
    headline, tone = verdict_line(analysis.check)
    part = (
        ""
        if analysis.fit is fit
        else f". Plots and checks are of {len(analysis.fit.groups or ())} groups"
    )
    return Page(
        outline.title, fit.rows_used + part, headline, analysis.check.reason, tone, sections
    )


def outline_of(fit: Fit) -> Outline:
    if isinstance(fit, EstimatorFit):
        return estimator_outline(fit)
    from bayes_est.reporting.user_model import model_outline
    from bayes_est.inference.from_graph import ModelFit

    assert isinstance(fit, ModelFit)
    return model_outline(fit)


def verdict_line(check: CrossCheck) -> tuple[str, Tone]:
    if check.verdict == "agree":
        return f"Verdict: agree. Sampling confirms the {check.reference} result.", "good"
    if check.verdict == "disagree":
        return "Verdict: disagree. Do not rely on these numbers.", "bad"
    if not check.converged:
        return "Verdict: inconclusive. The sampler did not converge.", "bad"
    return "Verdict: inconclusive. The sampler converged, but nothing confirms it.", "caution"


def plot_fit(fit: Fit, seed: Seed = None) -> Any:
    analysis = Analysis(fit, seed)
    shown = analysis.featured(PANELS)
    with figures.house_style():
        figure, panels = figures.panel_grid(len(shown))
        for axes, element in zip(panels, shown, strict=True):
            draw_posterior(axes, analysis, element)
        figures.legend_below(panels[0], 3 * min(2, len(panels)))
    return figure
