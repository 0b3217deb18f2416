"""The sections of a built-in estimator's report."""

from bayes_est.inference.from_family import EstimatorFit
from bayes_est.reporting import diagnostics
from bayes_est.reporting import estimates
from bayes_est.reporting import regression
from bayes_est.reporting.analysis import Outline
from bayes_est.reporting.analysis import SectionMaker
from bayes_est.reporting.groups import groups
from bayes_est.reporting.plug_in import plug_in
from bayes_est.reporting.posteriors import posteriors
from bayes_est.reporting.predictive_check import predictive_check

_SECTIONS: list[SectionMaker] = [
    estimates.estimates,
    estimates.model,
    posteriors,
    groups,
    diagnostics.cross_check,
    diagnostics.convergence,
    predictive_check,
    plug_in,
    diagnostics.prior_sensitivity,
    diagnostics.leave_one_out,
]
_REGRESSION: dict[SectionMaker, list[SectionMaker]] = {
    posteriors: [
        regression.coefficients,
        regression.goodness_of_fit,
        regression.residuals,
        posteriors,
    ],
    plug_in: [],
}
"""What a regression shows in place of some of those."""


def estimator_outline(fit: EstimatorFit) -> Outline:
    subject = "" if fit.digest.name == "y" else f" of {fit.digest.name}"
    if fit.estimator.takes_predictors:
        sections = [each for make in _SECTIONS for each in _REGRESSION.get(make, [make])]
        return Outline(f"Linear regression{subject}", sections, _python_code(fit))
    return Outline(f"{fit.estimator.family} model{subject}", _SECTIONS, _python_code(fit))


def _python_code(fit: EstimatorFit) -> str:
    rows = fit.digest.rows
    columns = [
        name
        for name, extra in fit.estimator.extras.items()
        if extra.default is None or rows is None or (rows.columns[name] != extra.default).any()
    ]
    columns += ["weights"] * (fit.n != fit.digest.n_rows) + ["by"] * (fit.groups is not None)
    data = "X, y" if fit.estimator.takes_predictors else "data"
    arguments = ", ".join([data, *(f"{name}={name}" for name in columns)])
    return (
        f"import bayes_est as be\n\nestimator = be.parse({fit.title!r})\nestimator.fit({arguments})"
    )
