"""The sections of the report on a user's own PyMC model."""

import numpy as np

from bayes_est.recognise.kinds import op_name
from bayes_est.errors import BayesEstError, listing
from bayes_est.reporting import diagnostics
from bayes_est.reporting import estimates
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.analysis import Outline
from bayes_est.reporting.analysis import SectionMaker
from bayes_est.reporting.page import Code
from bayes_est.reporting.page import Section
from bayes_est.reporting.page import Text
from bayes_est.reporting.posteriors import posteriors
from bayes_est.reporting.predictive_check import REPLICATES
from bayes_est.reporting.predictive_check import TITLE
from bayes_est.reporting.predictive_check import check_categories
from bayes_est.reporting.predictive_check import check_numbers
from bayes_est.results.layout import evenly
from bayes_est.inference.from_graph import ModelFit

_COLUMNS, _ROWS, _CELLS, _FEWEST_REPLICATES = 4, 2000, 50_000_000, 250


def model_outline(fit: ModelFit) -> Outline:
    sections: list[SectionMaker] = [
        estimates.estimates,
        the_model,
        posteriors,
        diagnostics.cross_check,
        diagnostics.convergence,
        predictive_check,
        diagnostics.prior_sensitivity,
        diagnostics.leave_one_out,
    ]
    code = "import bayes_est as be\n\nbe.from_pymc(model)"
    if fit.source:
        code = (
            "from runpy import run_path\n\nimport bayes_est as be\n\n"
            f"model = run_path({fit.source!r})['build'](data)\nbe.from_pymc(model)"
        )
    return Outline(fit.title.removeprefix("a "), sections, code)


def the_model(analysis: Analysis) -> Section:
    fit = analysis.fit
    assert isinstance(fit, ModelFit)
    about = [f"The fit uses {fit.rows_used}.", *fit.route]
    if fit.graph.improper:
        about.append(f"The prior of {listing(fit.graph.improper)} is improper.")
    return Section("The model", [Code(fit.notation), Text(" ".join(about))])


def predictive_check(analysis: Analysis) -> Section:
    fit = analysis.fit
    assert isinstance(fit, ModelFit)
    outcomes = fit.outcomes
    if fit.n < 3:
        return Section.not_applicable(TITLE, "It needs at least three observed rows.")
    cells = sum(y.size for y in outcomes.data.values())
    count = int(np.clip(_CELLS // cells, _FEWEST_REPLICATES, REPLICATES))
    try:
        replicates = outcomes.replicate(evenly(analysis.draws, count), analysis.rng())
    except BayesEstError as error:
        return Section.not_applicable(TITLE, error)
    columns, sampled = {}, False
    for rv in outcomes.variables:
        y, drawn = outcomes.data[rv.name], replicates[rv.name]
        width = int(np.prod(y.shape[len(outcomes.shapes[rv]) :]))
        y, drawn = y.reshape(-1, width).astype(float), drawn.reshape(len(drawn), -1, width)
        rows = analysis.rng().permutation(len(y))[:_ROWS]
        sampled |= len(rows) < len(y)
        if op_name(rv) == "CategoricalRV" and len(outcomes.variables) == 1:
            codes = range(int(max(y.max(), drawn.max())) + 1)
            return check_categories(y[:, 0], drawn[..., 0], codes)
        labels = fit.layout.coords.get(fit.layout.dims_of(rv.name, 2)[-1])
        for i in range(width if len(y) >= 3 else 0):
            name = f"{rv.name}[{labels[i] if labels else i}]" if width > 1 else rv.name
            columns[name] = y[rows, i], drawn[:, rows, i].astype(float)
    if not columns:
        return Section.not_applicable(TITLE, "It needs a variable with at least three rows.")
    note = f"The check rests on a sample of {_ROWS:,} rows." * sampled
    note += f" It shows {_COLUMNS} of {len(columns)} columns." * (len(columns) > _COLUMNS)
    whole = all(y.dtype.kind != "f" for y in outcomes.data.values())
    return check_numbers(dict(list(columns.items())[:_COLUMNS]), whole, note)
