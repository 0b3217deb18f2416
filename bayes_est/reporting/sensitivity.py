"""What a report says about the prior. Every sentence comes from the table of `fit.sensitivity`."""

from bayes_est.base.text import number
from bayes_est.checks.sensitivity import BOTH, CONFLICT, FAR, PRIOR, SENSITIVE, sensitivity
from bayes_est.errors import listing
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.page import Finding, Section, Table

_TITLE, _MOST = "Prior sensitivity", 60
_FINDINGS = {
    CONFLICT: "The prior conflicts with the data about",
    BOTH: "The prior, as well as the data, has a real pull on",
    PRIOR: "The prior, more than the data, decides",
}


def prior_sensitivity(analysis: Analysis) -> Section:
    if not (analysis.reference or analysis.check.converged):
        return Section.not_applicable(_TITLE, "It reweights the draws, which did not converge.")
    labels = {element.label for element in analysis.featured(_MOST)}
    table = sensitivity(analysis.problem, analysis.posterior, analysis.seed, labels)
    rows = [
        [
            str(k),
            row.diagnosis,
            f"{row.prior:.3f}",
            f"{row.likelihood:.3f}",
            number(row.map_shift, 10),
        ]
        for k, row in table.iterrows()
    ]
    findings = [
        Finding(f"{words} {listing(found, 5)}.".replace("….", "…"), "caution")
        for diagnosis, words in _FINDINGS.items()
        if (found := list(table.index[table.diagnosis == diagnosis]))
    ]
    some = f" on the {len(table)} unknowns tested" * (len(table) < len(analysis.elements))
    caption = (
        "How far each posterior moves when the prior or the likelihood is raised to a slightly "
        f"different power (ArviZ's power-scaling diagnostic). Above {SENSITIVE} is sensitive. "
        "That sees only small changes, so the last column says how far the whole prior moves the "
        f"mode, in standard errors of the MLE. Above {FAR} is a conflict."
    )
    shown = Table(["Unknown", "Reading", "Prior", "Likelihood", "MAP from MLE"], rows, caption, 2)
    calm = Finding(f"The prior has little pull{some or ' on the estimates'}.", "good")
    return Section(_TITLE, [shown], findings or [calm])
