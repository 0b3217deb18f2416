"""The table of estimates, and the model in readable notation."""

from typing import Any

from bayes_est.base.text import number, scale_of, with_error
from bayes_est.errors import listing
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.page import ROWS_LISTED, Code, Finding, Section, Table, Text

_SENTENCES = 3


def posterior_cell(row: Any, source: str) -> str:
    """The mean and sd, with the interval on a second line."""
    mean, sd, low, high = (
        number(row[f"{source}_{k}"], scale_of(row)) for k in ("mean", "sd", "2.5%", "97.5%")
    )
    if mean == low == "–":
        return "–"
    return f"{mean} ± {sd}" + ("" if low == "–" else f"\n[{low}, {high}]")


def reference_title(analysis: Analysis) -> str:
    titles = {"quadrature": "By quadrature", "importance": "By importance sampling"}
    return titles.get(analysis.check.reference or "", "Exact posterior")


def estimates(analysis: Analysis) -> Section:
    summary, reference = analysis.summary, analysis.reference
    rows = [
        [
            str(label),
            *(with_error(row[k], row[f"{k}_se"], scale_of(row)) for k in ("mle", "map")),
            posterior_cell(row, reference.source if reference else "exact"),
            posterior_cell(row, "mcmc"),
        ]
        for label, row in summary.head(ROWS_LISTED).iterrows()
    ]
    variables = (analysis.map or analysis.problem.target).variables
    caption = (
        "MLE and MAP ± standard error. Posteriors: mean ± sd, and the 95% equal-tailed interval. "
        f"The MAP is the joint mode in {listing(variables)}."
    )
    if len(summary) > ROWS_LISTED:
        caption += f" These are the first {ROWS_LISTED:,} of {len(summary):,}; summary() has all."
    source = reference.source if reference else "mcmc"
    findings = []
    if (reference or analysis.check.converged) and len(summary) <= _SENTENCES:
        for label, row in summary.iterrows():
            low, high = (number(row[f"{source}_{end}"], scale_of(row)) for end in ("2.5%", "97.5%"))
            if "–" not in (low, high) and not (label == "variance" and "sigma" in summary.index):
                findings.append(
                    Finding(f"With 95% probability, {label} is between {low} and {high}.")
                )
    for note in summary.attrs["notes"]:
        if reference and note.startswith("No closed form"):  # no news, where another route serves
            caption += f" {note}"
        else:
            findings.append(Finding(note))
    if missing := analysis.problem.statement.n_missing:
        findings.append(
            Finding(f"Rows left out because a value is missing: {missing:,}.", "caution")
        )
    header = ["Parameter", "MLE", "MAP", reference_title(analysis), "MCMC posterior"]
    return Section("Estimates", [Table(header, rows, caption)], findings)


def model(analysis: Analysis) -> Section:
    statement = analysis.whole.statement
    description = statement.description
    about = " ".join(
        [f"The fit uses {statement.rows_used}.", *description.about, analysis.posterior.method]
    )
    return Section("The model", [Code(description.notation), Text(about)])
