"""Several fits of one data set side by side."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from bayes_est.base.arguments import whole_seed
from bayes_est.base.arrays import Seed
from bayes_est.base.text import number, scale_of, with_error
from bayes_est.checks.comparison import compare_posteriors, require_same_data
from bayes_est.errors import ModelError, RowsNeeded
from bayes_est.inference.problem import Problem
from bayes_est.reporting import estimates
from bayes_est.reporting import figures as f
from bayes_est.reporting.answers import Inquiry
from bayes_est.reporting.diagnostics import evidence_text
from bayes_est.reporting.page import (
    Finding,
    Item,
    Page,
    Picture,
    Pictures,
    Section,
    Table,
    Text,
    Tone,
    reproduction,
)
from bayes_est.reporting.posteriors import window
from bayes_est.storage.output import PathLike, writable

_PANELS = 6
_MATTERS = 0.5  # posterior sds


def write_comparison(problems: Mapping[str, Problem], path: PathLike, seed: Seed = None) -> Path:
    path, seed = writable(path), whole_seed(seed)

    problems = {str(name): problem for name, problem in problems.items()}
    require_same_data(problems)
    analyses = {k: Inquiry(each, seed) for k, each in problems.items() if each.statement.shapes}
    if not analyses:
        raise ModelError("None of these fits has anything to estimate. be.compare scores them.")
    with f.house_style():
        sections = [
            _estimates(analyses),
            _posteriors(analyses),
            _scores(problems, analyses),
            _models(analyses),
        ]
    named = ", ".join(f"{name!r}: ..." for name in problems)
    code = f'be.report({{{named}}}, "report.html", seed={seed})'
    headline, explanation, tone = _overall(analyses)
    title, subtitle = (
        f"{len(problems)} models of one data set",
        next(iter(problems.values())).statement.rows_used,
    )
    return Page(
        title, subtitle, headline, explanation, tone, [*sections, reproduction(code, seed)]
    ).write(path)


def _overall(analyses: dict[str, Inquiry]) -> tuple[str, str, Tone]:
    checks = [analysis.check for analysis in analyses.values()]
    verdicts = "; ".join(f"{name}: {a.check.verdict}" for name, a in analyses.items())
    if any(check.verdict == "disagree" or not check.converged for check in checks):
        return "Do not rely on every fit here.", f"Cross-checks: {verdicts}.", "bad"
    if all(check.verdict == "agree" for check in checks):
        return "Every fit passes its cross-check.", f"{verdicts}.", "good"
    return "Every sampler converged, but not every fit has a reference.", f"{verdicts}.", "caution"


def _source(analysis: Inquiry) -> str:
    return analysis.reference.source if analysis.reference else "mcmc"


def _estimates(analyses: dict[str, Inquiry]) -> Section:
    labels = dict.fromkeys(label for a in analyses.values() for label in a.summary.index)
    rows, moves = [], {}
    for label in labels:
        found = {k: a.summary.loc[label] for k, a in analyses.items() if label in a.summary.index}
        for name, row in found.items():
            modes = (with_error(row[k], row[f"{k}_se"], scale_of(row)) for k in ("mle", "map"))
            rows.append(
                [label, name, *modes, estimates.posterior_cell(row, _source(analyses[name]))]
            )
        if len(found) > 1 and np.isfinite(scale := np.mean([scale_of(r) for r in found.values()])):
            ends = [
                [r[f"{_source(analyses[k])}_{e}"] for e in ("2.5%", "97.5%")]
                for k, r in found.items()
            ]
            moves[label] = np.nan_to_num(np.ptp(ends, axis=0).max() / scale)
    findings = []
    if moves:
        label = max(moves, key=moves.__getitem__)
        size = f"the 95% interval of {label} moves most, by {moves[label]:.2f} posterior sd."
        matters = moves[label] > _MATTERS
        text = f"The choice of model {'matters' if matters else 'makes little difference'}: {size}"
        findings.append(Finding(text, "caution" if matters else "good"))
    caption = (
        "MLE and MAP ± standard error. Posterior mean ± sd, and the 95% equal-tailed interval."
    )
    return Section(
        "Estimates",
        [Table(["Parameter", "Fit", "MLE", "MAP", "Posterior"], rows, caption, 2)],
        findings,
    )


def _posteriors(analyses: dict[str, Inquiry]) -> Section:
    draws = {
        name: a.problem.layout.flatten(a.posterior_draws, lead=1) for name, a in analyses.items()
    }
    labels = list(dict.fromkeys(label for flat in draws.values() for label in flat))
    shared = sorted(labels, key=lambda label: -sum(label in flat for flat in draws.values()))
    shown = [label for label in shared if label != "variance" or "sigma" not in shared][:_PANELS]
    pictures = [picture for label in shown if (picture := _overlay(label, draws))]
    note = f" These are the first {_PANELS}." * (len(shown) == _PANELS < len(labels))
    return Section(
        "Posteriors", [Pictures(pictures, f"Histograms of each posterior's draws.{note}")]
    )


def _overlay(label: str, draws: dict[str, Any]) -> Picture | None:
    series = {
        k: flat[label] for k, flat in draws.items() if np.isfinite(flat.get(label, np.nan)).all()
    }
    if not series:
        return None
    figure, axes = f.panel()
    handles = []
    for name, values in series.items():
        counts, edges = np.histogram(values, np.linspace(*window(values, []), 41))
        colour = f.PALETTE[list(draws).index(name) % len(f.PALETTE)]
        heights = counts / len(values) / np.diff(edges)
        axes.stairs(heights, edges, fill=True, alpha=0.15, color=colour)
        handles.append(axes.stairs(heights, edges, color=colour, lw=1.6))
    axes.set(title=f.short(label), yticks=[])
    axes.locator_params(axis="x", nbins=5)
    figure.legend(
        handles, [f.short(name, 24) for name in series], loc="outside lower center", ncols=3
    )
    return f.picture(figure, f"Posteriors of {label}")


def _scores(problems: Mapping[str, Problem], analyses: dict[str, Inquiry]) -> Section:
    title, table = "Evidence and leave-one-out", None
    with suppress(RowsNeeded):
        posteriors = {
            name: analyses[name].of_all_groups if name in analyses else problem.exact()
            for name, problem in problems.items()
        }
        table = compare_posteriors(problems, posteriors)
    if table is None:
        return Section.not_applicable(title, "It needs every row: use be.compare(fits, data=).")
    rows = [
        [
            str(name),
            evidence_text(row) if np.isfinite(row.log_evidence) else "–",
            number(row.bayes_factor, row.bayes_factor),
            with_error(row.elpd_loo, row.elpd_loo_se, 1),
            with_error(row.elpd_loo_diff, row.elpd_loo_diff_se, 1),
        ]
        for name, row in table.iterrows()
    ]
    header = ["Fit", "Log evidence", "Bayes factor to the best", "Leave-one-out", "From the best"]
    caption = (
        "Higher is better in both. The evidence depends strongly on a prior's width; leave-one-out "
        "measures how well each fit predicts new rows."
    )
    notes = [Text(f"{name}: {note}") for name, note in table.note.items() if note]
    findings = []
    if len(table) > 1 and table.elpd_loo.notna().all():
        others = table.drop(index=table.elpd_loo.idxmax())
        clear = (-others.elpd_loo_diff > np.maximum(2 * others.elpd_loo_diff_se, 4)).all()
        text = f"{table.elpd_loo.idxmax()} predicts new rows clearly best."
        findings.append(Finding(text if clear else "No fit predicts new rows clearly best."))
    return Section(title, [Table(header, rows, caption), *notes], findings)


def _models(analyses: dict[str, Inquiry]) -> Section:
    items: list[Item] = []
    for name, analysis in analyses.items():
        check = analysis.check
        items += [
            Text(f"{name}: {check.verdict}. {check.reason}"),
            estimates.model(analysis).items[0],
        ]
    return Section("The models and their cross-checks", items)
