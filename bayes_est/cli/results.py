"""A fit's results on the terminal."""

from contextlib import suppress
from typing import Any

import numpy as np

from bayes_est.api.fit import Fit
from bayes_est.base.text import number, scale_of
from bayes_est.checks.crosscheck import CrossCheck
from bayes_est.cli.console import print_json, print_table, say, working
from bayes_est.errors import NotConjugate
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.answers import Answer, Inquiry
from bayes_est.reporting.question import Question

DISAGREES, NOT_CONVERGED = 1, 3
_ROWS_PRINTED = 1000


def exit_status(check: CrossCheck) -> int:
    if check.verdict == "disagree":
        return DISAGREES
    return 0 if check.converged else NOT_CONVERGED


def present(
    fit: Fit, seed: int | None, as_json: bool, question: Question | None = None, new: Any = None
) -> Inquiry:
    """Print what needs no sampler first, so that there is something to read while it runs."""
    if not as_json:
        say(f"{fit.title[:300]}: {fit.rows_used}")
        with suppress(NotConjugate):
            for line in repr(fit.exact()).splitlines():
                say(line)
    with working("Optimising, sampling and cross-checking"):
        analysis = Inquiry(fit.problem, seed, question)
        answers = analysis.answers
        if new is not None:
            from bayes_est.reporting.predictions import predictions

            answers.append(predictions(analysis, new))
    if as_json:
        print_json(_document(analysis) | _of_answers(answers))
    else:
        _print_summary(analysis)
        for answer in answers:
            _print_answer(answer)
    return analysis


def _print_answer(answer: Answer) -> None:
    say()
    for line in (answer.headline or answer.title, *answer.sentences):
        say(line)
    if answer.table:
        say()
        print_table(answer.table.header, answer.table.rows)
        say(answer.table.caption)


def _of_answers(answers: list[Answer]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for answer in answers:
        by_name = answer.kind in ("decision", "rope")
        data = {**document.get(answer.kind, {}), answer.name: answer.data}
        document[answer.kind] = data if by_name else answer.data
    return document


def _print_summary(analysis: Analysis) -> None:
    rows, reference = [], analysis.check.reference or "exact"
    for label, row in analysis.summary.head(_ROWS_PRINTED).iterrows():
        cells = {key: number(row[key], scale_of(row)) for key in row.index if key != "note"}
        posteriors = [
            cell
            for source in (reference, "mcmc")
            for cell in (cells[f"{source}_mean"], _interval(row, cells, source))
        ]
        rows.append([label, cells["mle"], cells["map"], *posteriors])
    say()
    sides = (reference.capitalize(), "MCMC")
    headings = [each for side in sides for each in (f"{side} mean", "95% interval")]
    print_table(["", "MLE", "MAP", *headings], rows)
    if (hidden := len(analysis.summary) - _ROWS_PRINTED) > 0:
        say(f"… and {hidden:,} more rows; --json prints them all.")
    say(f"Intervals are equal-tailed. Seed {analysis.seed}.")
    for note in analysis.summary.attrs["notes"]:
        say(f"Note: {note}")
    say()
    say(f"Verdict: {analysis.check.verdict}. {analysis.check.reason}")


def _interval(row: Any, cells: dict[str, str], source: str) -> str:
    if np.isnan(row[f"{source}_2.5%"]):
        return "–"
    return f"[{cells[f'{source}_2.5%']}, {cells[f'{source}_97.5%']}]"


def _document(analysis: Analysis) -> dict[str, Any]:
    fit, check, summary = analysis.whole.statement, analysis.check, analysis.summary
    estimates = summary.drop(columns=["n", "n_missing", "n_events", "note"], errors="ignore")
    return {
        "model": fit.title,
        "n": fit.n,
        "n_missing": fit.n_missing,
        **({} if fit.n_events is None else {"n_events": fit.n_events}),
        "seed": analysis.seed,
        "verdict": check.verdict,
        "reason": check.reason,
        "reference": check.reference,
        "converged": check.converged,
        "interval": summary.attrs["interval"],
        "parameters": estimates.to_dict("index"),
        "notes": summary.attrs["notes"],
    }
