"""The table of estimates, and the model in readable notation."""

from typing import Any

from bayes_est.errors import listing
from bayes_est.inference.from_family import EstimatorFit
from bayes_est.priors.prior import Prior
from bayes_est.priors.prior import format_value
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.page import ROWS_LISTED
from bayes_est.reporting.page import Code
from bayes_est.reporting.page import Finding
from bayes_est.reporting.page import Section
from bayes_est.reporting.page import Table
from bayes_est.reporting.page import Text
from bayes_est.base.text import number
from bayes_est.base.text import scale_of
from bayes_est.base.text import with_error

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
    return "By quadrature" if analysis.check.reference == "quadrature" else "Exact posterior"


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
    caption = (
        "MLE and MAP ± standard error. Posteriors: mean ± sd, and the 95% equal-tailed interval. "
        f"The MAP is the joint mode in {listing(analysis.fit.target().variables)}."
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
    findings += [Finding(note) for note in summary.attrs["notes"]]
    if missing := analysis.fit.n_missing:
        findings.append(
            Finding(f"Rows left out because a value is missing: {missing:,}.", "caution")
        )
    header = ["Parameter", "MLE", "MAP", reference_title(analysis), "MCMC posterior"]
    return Section("Estimates", [Table(header, rows, caption)], findings)


def model(analysis: Analysis) -> Section:
    fit = analysis.whole
    if not isinstance(fit, EstimatorFit):
        return Section("The model", [Code(fit.model.str_repr())])
    estimator = fit.estimator
    lines = [f"{fit.digest.name} ~ {estimator.notation()}"]
    lines += [
        f"{name} = {format_value(v)[:300]}  (known)" for name, v in estimator.stated_values.items()
    ]
    for form, prior in estimator.priors.items():
        lines.append(
            _prior_line(form, prior) + ("" if form in estimator.arguments else "  (default)")
        )
    if estimator.joint:
        lines.append(f"({', '.join(estimator.joint_variables)}) ~ {estimator.joint}")
    about = [f"The fit uses {fit.rows_used}."]
    if fit.labels:
        about.append(f"Vectors run over {listing(fit.labels, 12)}.")
    if fit.groups is not None:
        own = [form for form in estimator.unknowns if not estimator.is_shared(form)]
        about.append(f"Each group has its own {' and '.join(own)}." if own else "")
    if not estimator.has_proper_prior:
        about.append("The prior is improper: it has no units, and does not integrate to one.")
    return Section(
        "The model", [Code("\n".join(line[:2000] for line in lines)), Text(" ".join(about))]
    )


def _prior_line(form: str, prior: Prior) -> str:
    matrix = form == "cov"
    densities = {
        "Flat": "1",
        "HalfFlat": "1",
        "ScaleFree": f"det({form})^(−(d+1)/2)" if matrix else f"1/{form}",
        "PowerLaw": f"{f'det({form})' if matrix else form}^{format_value(prior.get('power'))}",
    }
    return (
        f"p({form}) ∝ {densities[prior.name]}" if prior.name in densities else f"{form} ~ {prior}"
    )
