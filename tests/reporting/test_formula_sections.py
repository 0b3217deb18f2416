"""The sections of a formula's report, from a posterior without the sampler."""

from types import SimpleNamespace

import bambi as bmb
import numpy as np
import pytest

import bayes_est as be
from bayes_est.reporting import effects, figures
from bayes_est.reporting.coefficients import coefficients
from bayes_est.reporting.family_check import family_check
from reports.benchmarks.formula_models import MODELS

pytestmark = pytest.mark.filterwarnings(
    "ignore:For backward compatibility"
)  # Bambi's use of pandas


def section(make, analysis):
    with figures.house_style():
        return make(analysis)


def analysed(formulas, data, **options):
    rows = MODELS[data][0]()
    fit = be.from_bambi(bmb.Model(bmb.Formula(*formulas), rows, **options))
    post = fit.posterior(seed=1)
    return SimpleNamespace(
        problem=fit.problem,
        posterior=post,
        reference=post,
        posterior_draws=post._many,
        rng=lambda: np.random.default_rng(1),
    )


def test_every_predictor_is_drawn_or_named(monkeypatch):
    formulas = ["Days ~ Eth * Sex + Age", "alpha ~ Lrn"]
    analysis = analysed(formulas, "negative_binomial", family="negativebinomial")
    (drawn,) = section(effects.effects, analysis).items
    titles = [each.description.removeprefix("The effect of ") for each in drawn.pictures]
    assert titles == ["Eth by Sex on Days", "Sex by Eth on Days", "Age on Days", "Lrn on alpha"]
    monkeypatch.setattr(effects, "_PANELS", 2)
    assert "left out: Age, Lrn" in section(effects.effects, analysis).items[1].text
    assert section(family_check, analysis).findings[0].tone == "good"
    table = section(coefficients, analysis).items[0]
    assert table.header[4] == "Rate ratio" and table.rows[0][4] == ""
    assert float(table.rows[1][4]) == pytest.approx(np.exp(float(table.rows[1][1])), rel=2e-3)


def test_a_rootogram_shows_counts_that_spread_too_far():
    analysis = analysed(["Days ~ Eth + Age"], "negative_binomial", family="poisson")
    found = section(family_check, analysis)
    assert (found.title, found.findings[0].tone) == ("Rootogram", "caution")


@pytest.mark.parametrize(("link", "tone"), [("probit", "good"), ("cloglog", "caution")])
def test_calibration_shows_a_wrong_link(link, tone):
    analysis = analysed(["p(Menarche, Total) ~ Age"], "binomial", family="binomial", link=link)
    found = section(family_check, analysis)
    assert (found.title, found.findings[0].tone) == ("Calibration", tone)
    assert len(section(coefficients, analysis).items[0].header) == 4  # these links have no ratio
