"""The report of one fit, of any kind."""

from operator import attrgetter
from pathlib import Path
from typing import Any

from bayes_est.base.arrays import Seed
from bayes_est.checks.crosscheck import CrossCheck
from bayes_est.inference.problem import Problem
from bayes_est.reporting import diagnostics, estimates, figures, hierarchy, regression
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.answer_plots import section_of
from bayes_est.reporting.answers import Inquiry
from bayes_est.reporting.coefficients import coefficients, group_effects
from bayes_est.reporting.effects import effects
from bayes_est.reporting.family_check import family_check
from bayes_est.reporting.groups import groups
from bayes_est.reporting.page import Page, Tone, reproduction
from bayes_est.reporting.plug_in import plug_in
from bayes_est.reporting.posteriors import PANELS, draw_posterior, posteriors
from bayes_est.reporting.question import Question
from bayes_est.reporting.sensitivity import prior_sensitivity
from bayes_est.storage.output import PathLike, writable

_SECTIONS = (
    coefficients,
    effects,
    group_effects,
    family_check,
    estimates.estimates,
    estimates.model,
    regression.coefficients,
    regression.goodness_of_fit,
    regression.residuals,
    posteriors,
    hierarchy.discrete_unknowns,
    hierarchy.group_effects,
    groups,
    diagnostics.cross_check,
    diagnostics.convergence,
    attrgetter("predictive_check"),
    plug_in,
    prior_sensitivity,
    diagnostics.leave_one_out,
)
"""Each gives None where the model has nothing for it."""


def write_report(problem: Problem, path: PathLike, seed: Seed, question: Question) -> Path:
    path = writable(path)
    return page_for(Inquiry(problem, seed, question)).write(path)


def page_for(analysis: Inquiry, command: str | None = None) -> Page:
    """`command` is the shell command that made the fit, if one did."""
    problem = analysis.whole
    description = problem.statement.description
    with figures.house_style():
        sections = [section for answer in analysis.answers if (section := section_of(answer))]
        sections += [section for make in _SECTIONS if (section := make(analysis))]
    asked = analysis.question.keywords()
    code = f'{description.code}.report("report.html", seed={analysis.seed}{asked})'
    sections.append(reproduction(command or code, analysis.seed))
    headline, tone = verdict_line(analysis.check)
    part = (
        ""
        if analysis.problem is problem
        else f". Plots and checks are of {len(analysis.problem.groups or ())} groups"
    )
    return Page(
        description.heading,
        problem.statement.rows_used + part,
        headline,
        analysis.check.reason,
        tone,
        sections,
        [(a.headline, " ".join(a.sentences), a.tone) for a in analysis.answers if a.headline],
    )


def verdict_line(check: CrossCheck) -> tuple[str, Tone]:
    if check.verdict == "agree":
        found = str(check.reference).replace("importance", "importance-weighted")
        return f"Verdict: agree. Sampling confirms the {found} result.", "good"
    if check.verdict == "disagree":
        return "Verdict: disagree. Do not rely on these numbers.", "bad"
    if not check.converged:
        return "Verdict: inconclusive. The sampler did not converge.", "bad"
    return "Verdict: inconclusive. The sampler converged, but nothing confirms it.", "caution"


def plot_fit(problem: Problem, seed: Seed = None) -> Any:
    analysis = Analysis(problem, seed)
    shown = analysis.featured(PANELS)
    with figures.house_style():
        figure, panels = figures.panel_grid(len(shown))
        for axes, element in zip(panels, shown, strict=True):
            draw_posterior(axes, analysis, element)
        figures.legend_below(panels[0], 3 * min(2, len(panels)))
    return figure
