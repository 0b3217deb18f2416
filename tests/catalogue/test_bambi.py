"""Bambi's models: estimates against statsmodels and R, and predictions against Bambi's own."""

import warnings

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import bayes_est as be
from reports.benchmarks.formula_models import MODELS, model

pytestmark = [
    pytest.mark.filterwarnings("ignore::FutureWarning"),  # Bambi's use of xarray
    pytest.mark.filterwarnings("ignore:For backward compatibility"),  # and of pandas
    pytest.mark.filterwarnings("ignore:The intercept is omitted"),
]
CARS, SLEEP = MODELS["gaussian"][0](), MODELS["groups"][0]()
CARS["gears"] = pd.Categorical(CARS.gear, ordered=True)


def flat(fit, values):
    return np.array(list(fit.layout.flatten(dict(values)).values()))


def some_draws(fit, count=6):
    """Values of the unknowns that need no posterior, and the same as Bambi takes them."""
    statement, rng = fit.problem.statement, np.random.default_rng(1)
    points = {k: v[rng.integers(len(v), size=count)] for k, v in statement.graph.scattered.items()}
    points = {
        k: v / (1 if "sigma" in k or k in ("threshold", "psi") else 200) for k, v in points.items()
    }
    draws = statement.complete(points)
    return draws, statement.tree({k: v[None] for k, v in draws.items()}, rng, False)


@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("bernoulli", lambda d: smf.logit("low ~ age + lwt + smoke + C(race)", d).fit(disp=0)),
        (
            "poisson",
            lambda d: smf.glm(
                "Claims ~ C(District) + Age", d, family=sm.families.Poisson(), exposure=d.Holders
            ).fit(tol=1e-12),
        ),
    ],
)
def test_the_mle_is_statsmodels(name, theirs):
    fit = be.from_bambi(model(name))
    right, mle = theirs(MODELS[name][0]()), fit.mle()
    order = np.argsort(ours := flat(fit, mle))
    np.testing.assert_allclose(ours[order], np.sort(right.params), rtol=1e-6)
    errors = right.bse.iloc[np.argsort(right.params)]
    np.testing.assert_allclose(flat(fit, mle.se)[order], errors, rtol=1e-4)
    assert mle.log_density == pytest.approx(right.llf)


FROM_R = {  # the log likelihood, and estimates with their standard errors
    "sigma": (-203.07416, {"Intercept": (-11.91916, None), "sigma_speed": (0.0615006, None)}),
    "weibull": (-1147.0544, {"age": (-0.012257, 0.0069575), "C(sex)[2]": (0.382085, 0.127477)}),
    "groups": (-876.00163, {"Intercept": (251.4051, 6.70774), "1|Subject_sigma": (24.1716, None)}),
    "binomial_groups": (
        -91.98337,
        {"Intercept": (-1.399224, 0.233511), "C(period)[4]": (-1.579481, 0.427596)},
    ),
}


@pytest.mark.parametrize("name", FROM_R)
def test_the_mle_is_that_of_r(name):
    mle, (log_likelihood, estimates) = be.from_bambi(model(name)).mle(), FROM_R[name]
    assert mle.log_density == pytest.approx(log_likelihood, abs=1e-4)
    for label, (value, error) in estimates.items():
        assert mle[label] == pytest.approx(value, abs=1e-4 * mle.se[label])
        assert error is None or mle.se[label] == pytest.approx(error, rel=1e-4)


def test_results_have_bambis_names_and_the_model_stays_as_it_was():
    original = model("categorical")
    before = str(original)
    fit = be.from_bambi(original)
    assert str(original) == before and not original.built and original.backend is None
    original.set_alias({"hincome": "income"})
    post = fit.posterior(seed=1)
    assert list(post) == list(fit.mle()) == ["Intercept", "hincome", "children"]
    assert list(post.draws(10).posterior) == list(post)
    new = post.predictive({"hincome": 10, "children": "absent"})
    assert new.labels == ("fulltime", "not.work", "parttime") and new.p.shape == (3,)


OTHERS = {
    "slopes by level": ("mpg ~ wt + (0 + C(am)|cyl) + (wt|gear:vs)", {}),
    "transforms": ("log(mpg) ~ scale(wt) + poly(hp, 2) + C(cyl, Sum) + center(qsec):C(am)", {}),
    "levels in groups": ("gears ~ wt + (1|cyl)", {"family": "categorical"}),
    "stopping": ("gears ~ wt", {"family": "sratio", "link": "cloglog"}),
    "uncentred": ("mpg ~ wt", {"center_predictors": False, "family": "wald", "link": "log"}),
}


@pytest.mark.parametrize("name", [*MODELS, *OTHERS])
def test_means_are_bambis_at_every_draw(name):
    original = (
        model(name) if name in MODELS else bmb.Model(OTHERS[name][0], CARS, **OTHERS[name][1])
    )
    fit, new = be.from_bambi(original), original.data.iloc[[0, 5, 9, 20]]
    draws, tree = some_draws(fit)
    original.build()
    original.predict(tree, data=new)
    theirs = tree.posterior[original.family.likelihood.parent].values[0]
    theirs = theirs * (draws["psi"][:, None] if "psi" in draws else 1)
    if "binomial" in original.family.name[:8]:
        theirs = theirs * original.response_term.data[[0, 5, 9, 20], 1]
    outcomes = fit.problem.outcomes
    np.testing.assert_allclose(outcomes.means(draws, X=new), theirs, rtol=1e-7, atol=1e-12)
    if not original.response_term.is_censored:  # the graph that is fitted, at the fitted rows
        fitted = outcomes.new_rows(outcomes.built.response).means(draws)
        np.testing.assert_allclose(fitted[:, [0, 5, 9, 20]], theirs, rtol=1e-7, atol=1e-12)


def test_several_offsets_and_a_model_for_sigma():
    formula = bmb.Formula("mpg ~ offset(qsec) + wt + offset(drat)", "sigma ~ wt")
    mle = be.from_bambi(bmb.Model(formula, CARS)).mle()
    new = mle.predictive({"qsec": [1, 2], "drat": [5, 5], "wt": [3, 4]})
    wt = np.array([3, 4])
    np.testing.assert_allclose(new.mean(), mle["Intercept"] + mle["wt"] * wt + [6, 7])
    np.testing.assert_allclose(new.std(), np.exp(mle["sigma_Intercept"] + mle["sigma_wt"] * wt))


@pytest.mark.parametrize("noncentered", [True, False])
def test_a_new_group_is_drawn_from_its_population(noncentered):
    original = bmb.Model("Reaction ~ Days + (Days|Subject)", SLEEP, noncentered=noncentered)
    fit, count = be.from_bambi(original), 4000
    values = {"Intercept": 250, "Days": 10, "sigma": 5, "1|Subject_sigma": 30}
    values |= {"Days|Subject_sigma": 8, "1|Subject": np.arange(18), "Days|Subject": np.zeros(18)}
    draws = {k: np.repeat(np.array(v, float)[None], count, axis=0) for k, v in values.items()}
    new = pd.DataFrame({"Days": [5, 5, 5, 5], "Subject": [309.0, 1, 1, 2]})
    known, first, again, second = fit.problem.outcomes.means(draws, X=new).T
    assert np.all(known == 301) and np.array_equal(first, again)
    assert stats.kstest(first, stats.norm(300, 50).cdf).pvalue > 1e-3
    assert abs(np.corrcoef(first, second)[0, 1]) < 4 / count**0.5
    assert np.all(fit.problem.outcomes.means(draws, X={"Days": 5}, group_effects=False) == 300)


@pytest.fixture(scope="module")
def simple():
    original = bmb.Model("mpg ~ log(wt) + C(am)", CARS, priors={"sigma": 3})
    fit = be.from_bambi(original)
    return original, fit, fit.posterior(seed=1)


def test_a_closed_form_has_the_intercept_and_predictions(simple):
    _, _, post = simple
    assert post.source == "exact" and list(post) == ["Intercept", "log(wt)", "C(am)"]
    origin = {"wt": 1.0, "am": 0}
    error = post["Intercept"].std() / 8000**0.5
    assert post.predictive(origin).mean() == pytest.approx(post["Intercept"].mean(), abs=4 * error)
    assert post.predictive(pd.DataFrame([origin])).mean().shape == (1,)


def test_draws_in_bambis_names_can_be_checked_and_interpreted(simple):
    original, fit, post = simple
    draws = post.draws(seed=2)
    assert fit.crosscheck(draws, seed=1).verdict == "agree"
    table = bmb.interpret.predictions(original, draws, {"wt": np.array([2.0]), "am": np.array([1])})
    ours = post.expected({"wt": 2.0, "am": 1})
    assert table.summary.estimate.item() == pytest.approx(
        ours.mean(), abs=4 * ours.std() / 4000**0.5
    )
    draws["posterior"]["Intercept"] = draws["posterior"]["Intercept"] + 0.3
    assert fit.crosscheck(draws, seed=1).verdict == "disagree"


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"wt": 2.0}, "no column 'am'"),
        ({"wt": [2.0, None], "am": [0, 1]}, "row 1 .* wt is missing"),
        ({"wt": -1.0, "am": 0}, r"log\(wt\) is nan"),
        ({"wt": "heavy", "am": 0}, "wt holds numbers"),
        ({"wt": 2.0, "am": 7}, r"levels \(7\)"),
        (CARS.head(0), "no new rows"),
        (np.ones((2, 2)), "data frame"),
    ],
)
def test_bad_new_rows(simple, new, message):
    with pytest.raises(be.DataError, match=message):
        simple[2].expected(new)


def test_a_term_that_depends_on_other_rows_has_no_prediction():
    mle = be.from_bambi(bmb.Model("mpg ~ I(wt - np.mean(wt))", CARS)).mle()
    with pytest.raises(be.ModelError, match="depends on the others"):
        mle.predictive({"wt": 9.0})


def test_models_that_would_mislead():
    with pytest.raises(be.DataError, match=r"mpg is 22\.8; expected a whole number"):
        be.from_bambi(bmb.Model("mpg ~ wt", CARS, family="poisson"))
    with pytest.raises(be.DataError, match=r"log\(am\) is -inf"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        be.from_bambi(bmb.Model("mpg ~ log(am)", CARS))
    with pytest.raises(be.ModelError, match="State those priors"), np.errstate(invalid="ignore"):
        be.from_bambi(bmb.Model("truncated(mpg, 10) ~ wt", CARS))
    gaps = CARS.assign(wt=CARS.wt.mask(CARS.index == 1), hp=CARS.hp.mask(CARS.index == 2))
    assert be.from_bambi(bmb.Model("mpg ~ wt + hp", gaps, dropna=True)).n_missing == 2
    with pytest.raises(be.DataError, match="different rows"):
        be.from_bambi(bmb.Model(bmb.Formula("mpg ~ wt", "sigma ~ hp"), gaps, dropna=True))
    grades = CARS.assign(grade=CARS.gear.map({3: "low", 4: "mid", 5: "high"}))
    with pytest.warns(be.BayesEstWarning, match="high < low < mid"):
        be.from_bambi(bmb.Model("grade ~ wt", grades, family="cumulative"))
    with pytest.raises(be.ModelError, match=r"takes a bambi\.Model"):
        be.from_bambi("mpg ~ wt")


def test_from_pymc_warns_of_the_centred_intercept(simple):
    centred, plain = (bmb.Model("mpg ~ wt", CARS, center_predictors=c) for c in (True, False))
    centred.build(), plain.build()
    with pytest.warns(be.BayesEstWarning, match="predictors' means"):
        be.from_pymc(centred.backend.model)
    be.from_pymc(plain.backend.model), be.from_pymc(simple[1].model)


def test_an_intercept_has_the_accuracy_of_quadrature():
    formula, priors = "mpg ~ I(hp / wt) + C(cyl)", {"common": bmb.Prior("Flat")}
    post = be.from_bambi(bmb.Model(formula, CARS, priors=priors)).posterior()
    assert "I(hp ÷ wt)" in post
    right = smf.ols(formula, CARS).fit().params["Intercept"]
    assert post["Intercept"].median() == pytest.approx(right, abs=1e-5)


@pytest.mark.parametrize(
    ("response", "family"),
    [("p(am, am + gear)", "binomial"), ("c(am, gear + am - am)", "multinomial")],
)
def test_trials_may_be_an_expression(response, family):
    mle = be.from_bambi(bmb.Model(f"{response} ~ 1", CARS, family=family)).mle()
    share = CARS.am.sum() / (CARS.am + CARS.gear).sum()
    mean = mle.predictive({"am": [0, 10], "gear": [7, 90]}).mean().reshape(2, -1)
    np.testing.assert_allclose(mean.sum(axis=1), np.multiply([7, 100], share ** (mean.size == 2)))
    assert np.isclose(mean[1], 100 * share).any()


def test_trials_from_outside_the_data_frame_have_no_prediction():
    outside = {"tries": CARS.gear}
    original = bmb.Model("p(am, tries) ~ 1", CARS, family="binomial", extra_namespace=outside)
    with pytest.raises(be.ModelError, match="do not follow from each row"):
        be.from_bambi(original).mle().predictive(CARS.head(3))


def test_a_group_named_by_digits_is_found_from_a_float():
    mle = be.from_bambi(bmb.Model("Reaction ~ (1|Subject)", SLEEP.astype({"Subject": str}))).mle()
    found = mle.predictive({"Subject": [309.0]}).mean()
    np.testing.assert_allclose(found, mle["Intercept"] + mle["1|Subject[309]"])


def test_labels_and_splines_that_would_surprise():
    rows = CARS.assign(manual=CARS.am.map({0: "no", 1: "yes"}))
    with pytest.warns(be.BayesEstWarning, match=r"manual is no\. .* manual\['yes'\]"):
        be.from_bambi(bmb.Model("manual ~ wt", rows, family="bernoulli"))
    with pytest.raises(be.ModelError, match="plain column"):
        be.from_bambi(bmb.Model("C(manual) ~ wt", rows, family="bernoulli"))
    mle = be.from_bambi(bmb.Model("mpg ~ bs(wt, df=4)", rows)).mle()
    for beyond in (1.4, 5.5):
        with pytest.warns(be.BayesEstWarning, match="beyond the range"):
            mle.predictive({"wt": beyond})
    with warnings.catch_warnings():
        warnings.simplefilter("error", be.BayesEstWarning)
        be.from_bambi(bmb.Model("manual['no'] ~ wt", rows, family="bernoulli"))
        mle.predictive(rows)
