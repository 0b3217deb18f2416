"""Formulas on the command line."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr

from reports.benchmarks.formula_models import MODELS

pytestmark = pytest.mark.usefixtures("in_a_folder")
BIRTHS, SLEEP = MODELS["bernoulli"][0](), MODELS["groups"][0]()
SMALL = """y,x,grade,day,g,odd name
1,1,low,2024-01-01,a,1
2,0,high,2024-01-02,b,5
4,3,mid,2024-01-03,a,2
"""


def test_a_logistic_regression_with_predictions_and_draws(cli, write):
    rows = BIRTHS.assign(low=BIRTHS.low.map({0: "no", 1: "yes"}), age=BIRTHS.age.astype(object))
    rows.loc[[3, 4], "age"] = -999
    new = write("new.csv", "Race;AGE\n2;20,5\n1;\n3;-999\n")
    options = ["--family", "Bernoulli", "--missing", "-999", "--predict", new, "--draws", "d.nc"]
    run = cli("fit", "low ~ age + C(race)", write("b.csv", rows), *options, "--json", "--seed", 1)
    found = json.loads(run.out)
    assert (run.status, found["verdict"], found["n"], found["n_missing"]) == (0, "agree", 187, 2)
    right = smf.logit("low ~ age + C(race)", BIRTHS.drop([3, 4])).fit(disp=0).params
    assert list(found["parameters"]) == ["Intercept", "age", "C(race)[2]", "C(race)[3]"]
    mle = [each["mle"] for each in found["parameters"].values()]
    np.testing.assert_allclose(mle, right.iloc[[0, 3, 1, 2]], rtol=1e-6)
    draws = xr.load_datatree("d.nc").posterior
    chances = 1 / (1 + np.exp(-draws.Intercept - 20.5 * draws.age - draws["C(race)"][..., 0]))
    chances = chances.values
    first, *blank = found["predictions"]
    assert first["mean"] == pytest.approx(chances.mean(), abs=4 * chances.std() / 3000**0.5)
    assert [row["mean"] for row in blank] == [None, None]


def test_a_report_of_group_effects_fills_every_column(cli, write, tmp_path):
    new = write("new.csv", "Days,Subject\n9,308\n9,<b>new</b>\n")
    formula, data = "Reaction ~ Days + (Days|Subject)", write("sleep.csv", SLEEP)
    run = cli("report", formula, data, "--predict", new, "--seed", 1)
    assert run.status == 0 and "Verdict: agree" in run.out
    estimates = [line for line in run.out.splitlines() if line.startswith(("1|", "Days", "Int"))]
    assert len(estimates) > 40 and not any("–" in line for line in estimates)
    assert re.search(r"1\|Subject_sigma +24\.17", run.out)  # lme4, by maximum likelihood
    page = (tmp_path / "report.html").read_text()
    for words in ("The effect of Days on", "effect 1|Subject", "effect Days|Subject", "its popul"):
        assert words in html.unescape(page)
    assert "<b>new" not in page and "its population: <b>new</b>." in run.out


def test_priors_reach_their_terms(cli, write, presented):
    priors = [
        "bs(Days, df=4)=StudentT(nu=3, mu=0, sigma=7)",
        "sigma_Days = Normal(mu=1, sigma=2)",
        "1|Subject_sigma=Exponential(lam=0.5)",
    ]
    formula = "Reaction ~ bs(Days, df=4) + (1|Subject); sigma ~ Days"
    cli("fit", formula, write("sleep.csv", SLEEP), *(f"--prior={each}" for each in priors))
    notation = presented[0].problem.statement.description.notation
    for stated in (
        "StudentT(nu: 3.0",
        "sigma_Days ~ Normal(mu: 1.0",
        "sigma: Exponential(lam: 0.5",
    ):
        assert stated in notation


def test_an_ordinal_response_takes_its_order(cli, write, presented):
    options = ["--family", "cumulative", "--order", "low, mid,high"]
    run = cli("fit", "grade ~ `odd name`", write("d.csv", SMALL), *options)
    assert presented[0].problem.outcomes.levels == ("low", "mid", "high")
    assert "low < mid < high" in run.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["y ~ grde"], "no column 'grde'.*Did you mean 'grade'"),
        (["y ~ x", "--family", "poison"], "poisson"),
        (["y ~ x + (1|g"], "Cannot read the formula"),
        (["~ x"], "no response|Cannot read"),
        (["y ~ lg(x)"], "lg"),
        (["y ~ log(x)"], r"On line 3 of d.csv, log\(x\) is -inf"),
        (["log(x) ~ y"], r"On line 3 of d.csv, log\(x\) is -inf"),
        (["y ~ day"], "day holds dates"),
        (["grade ~ x"], "grade"),
        (["grade ~ x", "--family", "cumulative"], "--order"),
        (["grade ~ x", "--family", "bernoulli"], "two labels"),
        (["y ~ x", "--family", "bernoulli"], "all 0 and 1"),
        (["y ~ x", "--link", "softmax"], "Link 'softmax' cannot be used"),
        (["y ~ x", "--prior", "z=Normal(mu=0, sigma=1)"], "model has sigma, Intercept, x"),
        (["y ~ x", "--prior", "x=Normal(0, 1)"], "Name each argument"),
        (["y ~ x", "--prior", "Normal(mu=0)"], "NAME=PRIOR"),
        (["y ~ x", "--by", "g"], "takes no --by"),
        (["y ~ x", "--save", "fit.nc"], "never saved"),
        (["y ~ x", "--draws", "d.csv"], "it is an input"),
        (["y ~ g", "--predict", "new.csv"], "of new.csv, g is 'c'; expected a fitted level"),
        (["y ~ x", "--predict", "new.csv"], "no column 'x'"),
        (["Normal", "-c", "y", "--family", "t"], "is for a formula"),
        (["Normal", "-c", "y", "--predict", "new.csv"], "is for a formula"),
    ],
)
def test_a_mistake_gets_one_plain_message(cli, write, arguments, message):
    write("new.csv", "g,other\nc,1\n")
    run = cli("fit", arguments[0], write("d.csv", SMALL), *arguments[1:])
    assert (run.status, run.out) == (2, "") and len(run.err.splitlines()) == 1
    assert re.search(message, run.err)


def test_draws_of_a_model_file(cli, write):
    code = "import pymc as pm\ndef build(data):\n    with pm.Model() as model:\n"
    code += "        pm.Poisson('y', pm.Gamma('rate', 2, 1), observed=data.y)\n    return model\n"
    data = write("d.csv", pd.DataFrame({"y": [2, 5, 3]}))
    assert cli("fit", write("m.py", code), data, "--draws", "d.nc", "--seed", 1).status == 0
    draws = xr.load_datatree("d.nc").posterior["rate"].values
    assert draws.mean() == pytest.approx(3, abs=4 * 0.75**0.5 / draws.size**0.5)
