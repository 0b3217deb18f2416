"""Inputs on which other classifiers fail, and the textbook's figures."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

import bayes_est as be

Y = [0, 0, 1, 1]
KINDS = ["full", "shared", "diagonal", "spherical", "naive"]
RULES = ["bayes", "map", "mle"]
DAY = pd.DataFrame(
    [{"outlook": "Sunny", "temperature": "Cool", "humidity": "High", "wind": "Strong"}]
)


def make(kind, **options):
    return be.NaiveBayes(**options) if kind == "naive" else be.GaussianClassifier(kind, **options)


def test_play_tennis(tennis):
    joint = np.exp(be.NaiveBayes(rule="mle").fit(*tennis).predict_joint_log_proba(DAY))
    assert_allclose(joint, [[18 / 875, 1 / 189]], rtol=1e-12)


@pytest.mark.parametrize("rule", ["bayes", "map"])
def test_m_estimate_rescues_a_zero_count(tennis, rule):
    X, y = tennis
    X.loc[1, "temperature"], X.loc[5, "temperature"] = "Host", "Cold"
    assert be.NaiveBayes(rule="mle").fit(X, y).predict_proba(DAY).tolist() == [[0, 1]]
    m, levels = 3, np.array([3, 5, 2, 2])
    no = 6 / 16 * np.prod((np.array([3, 0, 4, 3]) + m / levels) / (5 + m))
    yes = 10 / 16 * np.prod((np.array([2, 3, 3, 3]) + m / levels) / (9 + m))
    joint = be.NaiveBayes(m=m, rule=rule).fit(X, y).predict_joint_log_proba(DAY)
    assert_allclose(np.exp(joint), [[no, yes]], rtol=1e-12)


def test_unseen_categories():
    X, y = pd.DataFrame({"c": list("aaabb")}), [0, 0, 0, 1, 1]
    new = pd.DataFrame({"c": ["z", "z", None]})
    declared = be.NaiveBayes({"c": be.Categorical(categories=list("zab"))}).fit(X, y)
    typed = be.NaiveBayes().fit(X.astype(pd.CategoricalDtype(list("zab"))), y)
    for classifier in (declared, typed):
        assert_allclose(
            np.exp(classifier.predict_joint_log_proba(new[:1])), [[4 / 7 / 6, 3 / 7 / 5]]
        )
    classifier = be.NaiveBayes().fit(X, y)
    before = pickle.dumps(classifier)
    with pytest.warns(be.BayesEstWarning, match="2 values of an unknown category"):
        assert_allclose(classifier.predict_proba(new), [[4 / 7, 3 / 7]] * 3)
    assert classifier.unknown_categories(new) == {"c": 2}
    assert pickle.dumps(classifier) == before
    with pytest.raises(be.DataError, match=r"row 3 .*'b'"):
        be.NaiveBayes({"c": be.Categorical(categories=list("az"))}).fit(X, y)


@pytest.mark.parametrize("rule", [*RULES, "gibbs"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_constant_column_says_nothing(kind, rule, blobs):
    classifier = make(kind, rule=rule, class_prior="uniform").fit([[3]] * 4, Y)
    assert_allclose(classifier.predict_proba([[3], [4]]), 0.5)
    if rule != "gibbs":
        X, y = blobs
        wider = np.column_stack([X[:, 0], np.full(len(X), 0.1), X[:, 1:]])
        found = make(kind, rule=rule).fit(wider, y).predict_proba(wider)
        assert_allclose(found, make(kind, rule=rule).fit(X, y).predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("kind", ["full", "shared", "diagonal", "naive"])
@pytest.mark.parametrize("scale", [1e6, 1e-3, -1e-100, 1e100])
def test_units_do_not_matter(kind, scale):
    X, new = np.array([[0, -1], [0.2, 1], [1, -1], [1.2, 1]]), np.array([[0.3, 0.4], [0.7, -2]])
    expected = make(kind).fit(X, Y).predict_proba(new)
    assert expected[0, 0] > 0.6
    assert_allclose(
        make(kind).fit(X * [1, scale], Y).predict_proba(new * [1, scale]), expected, 1e-9
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_large_offset_costs_no_more_than_it_costs_the_data(kind, blobs):
    X, y = blobs
    X = (X + 1e9) - 1e9
    shifted = make(kind).fit(X + 1e9, y).predict_proba(X + 1e9)
    assert_allclose(shifted, make(kind).fit(X, y).predict_proba(X), atol=4 * np.spacing(1e9))


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_with_nothing_gives_the_class_prior(kind, blobs):
    nothing = np.full((1, 3), np.nan)
    assert_allclose(make(kind).fit(*blobs).predict_proba(nothing), [np.array([19, 13, 10]) / 42])
    by_mle = make(kind, rule="mle").fit(*blobs)
    assert_allclose(by_mle.predict_proba(nothing), [np.array([18, 12, 9]) / 39])
    stated = make(kind, class_prior={2: 0.7, 0: 0.3, 1: 0}).fit(*blobs)
    assert_allclose(stated.predict_proba(nothing), [[0.3, 0, 0.7]])


@pytest.mark.parametrize("kind", KINDS)
def test_a_missing_value_is_integrated_out(kind, blobs):
    classifier, grid = make(kind).fit(*blobs), np.linspace(-300, 400, 20_001)
    rows = np.column_stack([np.full_like(grid, 0.3), grid, np.full_like(grid, -2.8)])
    integral = np.trapezoid(np.exp(classifier.predict_joint_log_proba(rows)), grid, axis=0)
    found = classifier.predict_joint_log_proba([[0.3, np.nan, -2.8], [0, 40, -3]])[0]
    assert_allclose(np.exp(found), integral, rtol=1e-9)


def test_incomplete_training_rows(blobs):
    X, y = blobs
    X[:4, 1] = np.nan
    stated = be.MvNormal(
        prior=be.Prior("NormalInverseWishart", mu=0, kappa=0.01, nu=5, psi=np.eye(3))
    )
    for kind in ("full", "shared"):
        assert make(kind).fit(X, y).n_missing_ == 0
        classifier = make(kind, estimator=stated).fit(X, y)
        assert classifier.n_missing_ == 4
        expected = make(kind, estimator=stated).fit(X[4:], y[4:]).predict_proba(X)
        assert_allclose(classifier.predict_proba(X), expected)
    alone = make("diagonal").fit(X[:, :1], y).predict_proba(X[:4, :1])
    assert_allclose(make("diagonal").fit(X[:, :2], y).predict_proba(X[:4, :2]), alone)
    with pytest.raises(be.DataError, match="Leave out estimator="):
        make("full", estimator=stated).fit(X[:4], y[:4])


def test_mixed_columns_count_the_class_prior_once(penguins):
    X, y = penguins
    whole = be.NaiveBayes().fit(X, y)
    singly = [be.NaiveBayes().fit(X[[c]], y).predict_joint_log_proba(X) for c in X]
    expected = sum(singly) - (len(singly) - 1) * np.log(whole.class_prior_)
    assert_allclose(whole.predict_joint_log_proba(X), expected, atol=1e-12)


def test_impossible_rows_are_named():
    classifier = be.NaiveBayes(be.Multinomial(), rule="mle").fit([[2, 0], [0, 2]], [0, 1])
    assert classifier.predict_proba([[1, 0]]).tolist() == [[1, 0]]
    for ask in (classifier.predict_proba, classifier.predict, classifier.decide):
        with pytest.raises(be.DataError, match=r"Row 1 .* impossible under every class"):
            ask([[1, 0], [1, 1]])


@pytest.mark.parametrize("kind", KINDS)
def test_a_declared_class_without_rows_has_its_share(kind):
    X = [[0, 1], [0.2, 0], [1, 0.5], [1.2, 2]]
    p = make(kind, classes=[0, 1, 2]).fit(X, Y).predict_proba([[np.nan, np.nan], [0.5, 1], [9, 9]])
    assert_allclose(p[0], [3 / 7, 3 / 7, 1 / 7])
    assert p[1, 2] > 0.01
    assert p[2].argmax() == 2
    for rule in ("map", "gibbs"):
        assert make(kind, classes=[0, 1, 2], rule=rule).fit(X, Y).predict_proba(X).shape == (4, 3)


@pytest.mark.parametrize("kind", KINDS)
def test_the_mle_of_a_class_without_rows(kind, blobs):
    classifier = make(kind, classes=[-1, 0, 1, 2], rule="mle").fit(*blobs)
    expected = make(kind, rule="mle").fit(*blobs).predict_proba(blobs[0])
    assert_allclose(classifier.predict_proba(blobs[0]), np.pad(expected, ((0, 0), (1, 0))))
    with pytest.raises(be.NoOptimum, match="class -1, which has no rows"):
        classifier.set_params(class_prior="uniform").predict(blobs[0])


@pytest.mark.parametrize("kind", ["full", "shared"])
@pytest.mark.parametrize(
    ("columns", "cause"), [("collinear", "collinear"), ("wide", r"only \d+ rows for 50 columns")]
)
def test_singular_classes(kind, columns, cause, blobs):
    X, y = blobs
    noise = np.random.default_rng(1).normal(size=(len(X), 47))
    X = 1e-3 * np.column_stack([X, X[:, 0] - X[:, 1] if columns == "collinear" else noise])
    assert np.isfinite(make(kind).fit(X, y).predict_joint_log_proba(X + 1e-4)).all()
    with pytest.raises(be.NoOptimum, match=f"class 0: .*{cause}"):
        make(kind, rule="mle").fit(X, y).predict(X)


@pytest.mark.parametrize("kind", KINDS)
def test_a_class_of_one_row(kind):
    X, y = [[0], [1], [2], [9]], [0, 0, 0, 1]
    assert 0.9 < make(kind).fit(X, y).predict_proba([[8.9]])[0, 1] < 1
    if kind != "shared":
        with pytest.raises(be.NoOptimum, match="class 1"):
            make(kind, rule="mle").fit(X, y).predict(X)


@pytest.mark.parametrize("kind", KINDS)
def test_a_distant_class_does_not_blur_the_others(kind):
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], 15)
    X = rng.standard_normal((45, 2)) + np.array([0, 5, 1e5])[y, None]
    p = make(kind).fit(X, y).predict_proba([[0, 0], [5, 5]])
    assert (np.diagonal(p) > 0.99).all()


@pytest.mark.parametrize("kind", ["full", "diagonal", "spherical"])
def test_a_wide_class_does_not_swamp_a_tight_one(kind):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 200)
    X = rng.standard_normal((400, 2)) * np.array([1, 1e4])[y, None]
    assert make(kind).fit(X, y).predict([[1, -1], [25, 0]]).tolist() == [0, 1]


@pytest.mark.parametrize("kind", ["full", "diagonal", "spherical"])
def test_large_normal_classes_of_unequal_spread_come_near_the_bayes_error(kind):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 300)
    X = rng.standard_normal((600, 2)) * np.array([1, 10])[y, None]
    new = np.repeat([0, 1], 20_000)
    rows = rng.standard_normal((40_000, 2)) * np.array([1, 10])[new, None]
    # The best rule is a circle on which the two densities are equal.
    best = np.square(rows).sum(axis=1) > 2 * np.log(100) / 0.99
    assert make(kind).fit(X, y).score(rows, new) > np.mean(best == new) - 0.01


@pytest.mark.parametrize("kind", ["full", "diagonal", "spherical"])
def test_small_normal_classes_overrule_the_pooling_of_their_spreads(kind):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 20)
    new, sds = np.repeat([0, 1], 2000), np.array([1, 10])
    rows = rng.standard_normal((4000, 2)) * sds[new, None]
    best = np.square(rows).sum(axis=1) > 2 * np.log(100) / 0.99
    samples = rng.standard_normal((10, 40, 2)) * sds[y, None]
    found = np.mean([make(kind).fit(X, y).score(rows, new) for X in samples])
    assert found > np.mean(best == new) - 0.06


def test_one_outlier_does_not_overrule_it():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 50)
    wide, dirty = rng.standard_normal((2, 100, 1))
    wide[50:] *= 6
    dirty[-1] = 42  # about the same variance, from one row

    def strength(X):
        return make("diagonal").fit(X, y).fits_["0"].estimator.prior_law(0).alpha

    assert strength(dirty) > 10 * strength(wide)


@pytest.mark.parametrize("kind", ["full", "shared"])
@pytest.mark.parametrize("weight", [1, 1e9])
def test_redundant_columns_change_nothing(kind, weight, blobs):
    X, y = blobs
    wider, weights = np.column_stack([X, 3 * X[:, 1], X[:, 0] - X[:, 2]]), np.full(len(y), weight)
    classifier = make(kind).fit(wider, y, weights)
    assert "combination" in classifier.columns_[4]
    assert_allclose(classifier.predict_proba(wider), make(kind).fit(X, y, weights).predict_proba(X))
    telling = np.column_stack([X, X[:, 0] + y])  # collinear within classes only
    assert make(kind).fit(telling, y, weights).score(telling, y) == 1


def test_a_dirty_cell_does_not_make_numbers_categories(penguins):
    X, y = penguins
    X["body_mass_g"] = X["body_mass_g"].astype(str).fillna("?")
    with pytest.raises(be.DataError, match=r"'body_mass_g' holds numbers, except for '\?'"):
        be.NaiveBayes().fit(X, y)
    stated = be.NaiveBayes({"body_mass_g": be.Categorical()}).fit(X, y)
    assert "95 categories" in stated.columns_["body_mass_g"]


def test_losses_and_rejection():
    loss = [[0, 1, 1], [1, 0, 1], [10, 10, 0]]
    classifier = be.NaiveBayes(class_prior=[0.5, 0.3, 0.2], loss=loss).fit([[1]] * 3, list("abc"))
    assert_allclose(classifier.risks([[1]]), [[2.3, 2.5, 0.8]])
    assert classifier.predict([[1]]).tolist() == ["c"]
    assert classifier.decision_function([[1]]).argmax() == 2
    for cost, rejected in ((None, False), (0.81, False), (0.79, True)):
        decision = classifier.set_params(reject_cost=cost).decide(pd.DataFrame([[1]], index=["r"]))
        assert decision.loc["r"].tolist() == ["c", pytest.approx(0.8), rejected]
    by_name = pd.DataFrame(loss, list("abc"), list("abc")).iloc[::-1, [1, 2, 0]]
    assert_allclose(classifier.set_params(loss=by_name).risks([[1]]), [[2.3, 2.5, 0.8]])


@pytest.mark.parametrize("rule", [*RULES, "gibbs"])
@pytest.mark.parametrize("kind", KINDS)
def test_probabilities_sum_to_one_for_any_finite_row(kind, rule, blobs):
    classifier = make(kind, rule=rule, random_state=0).fit(blobs[0] * 1e-6, blobs[1])

    @given(arrays(float, (8, 3), elements=st.floats(allow_infinity=False)))
    def check(rows):
        p = classifier.predict_proba(np.vstack([rows, [1.7e308, -1.7e308, 0], [1e160, np.nan, 1]]))
        assert_allclose(p.sum(axis=1), 1, rtol=1e-14)

    check()


def test_identifiers_are_not_categories(penguins, tennis):
    X, y = penguins
    named = be.NaiveBayes().fit(X.assign(tag=[f"N{i // 2 + i}" for i in range(len(X))]), y)
    assert "identifier" in named.columns_["tag"]
    assert_allclose(named.predict_proba(X), be.NaiveBayes().fit(X, y).predict_proba(X))
    days = tennis[0].assign(day=[f"D{i}" for i in range(14)])
    assert "identifier" in be.NaiveBayes().fit(days, tennis[1]).columns_["day"]
    assert "14" in be.NaiveBayes({"day": be.Categorical()}).fit(days, tennis[1]).columns_["day"]


X4 = [[0.0, 1], [1, 3], [2, 2], [4, 0]]


@pytest.mark.parametrize(
    ("classifier", "X", "y", "error", "message"),
    [
        (make("full"), [[0, 1], [1, np.inf], [2, 2], [3, 1]], Y, be.DataError, "row 1 .*column 1"),
        (make("naive"), [[0, 1], [1, np.inf], [2, 2], [3, 1]], Y, be.DataError, "row 1 .*column 1"),
        (make("naive"), [[1e200], [-1e200], [0], [1]], Y, be.DataError, "too large"),
        (make("diagonal"), [["a"], ["b"], ["a"], ["c"]], Y, be.DataError, "NaiveBayes takes"),
        (make("full"), X4, Y[:3], be.DataError, "4 rows, but y has 3"),
        (make("full"), [1, 2, 3, 4], Y, be.DataError, "one column"),
        (make("full"), X4, [0.5, 1, 2, 3], be.DataError, "continuous"),
        (make("full"), X4, "kind", be.DataError, "no column 'kind'"),
        (make("full", classes=[0, 2]), X4, Y, be.DataError, "row 2 .*classes 0, 2"),
        (make("diagonal", logs=True), X4, Y, be.ModelError, "need covariance"),
        (make("full", labels=["z"]), X4, Y, be.ModelError, "labels= names 'z'"),
        (make("tied"), X4, Y, be.ModelError, "'shared'"),
        (make("full", rule="MAP"), X4, Y, be.ModelError, "'map'"),
        (make("full", class_prior=[1, 1]), X4, Y, be.ModelError, "sum to 1"),
        (make("full", loss=[[0, 1]]), X4, Y, be.ModelError, "true class"),
        (make("full", classes=[1, 0], loss=1 - np.eye(2)), X4, Y, be.ModelError, "sorted"),
        (make("diagonal", estimator=be.MvNormal(mu=[0, 0])), X4, Y, be.ModelError, "takes Normal"),
        (be.NaiveBayes(m=0), X4, Y, be.ModelError, "rule='mle'"),
        (be.NaiveBayes({"z": be.Poisson()}), X4, Y, be.ModelError, "names 'z'"),
        (be.NaiveBayes({0: be.Poisson}), X4, Y, be.ModelError, "is not one"),
        (be.NaiveBayes({0: be.Binomial()}), X4, Y, be.ModelError, "needs trials"),
        (be.NaiveBayes({1: be.Bernoulli()}), X4, Y, be.DataError, "Column 1, as Bernoulli.*row 1"),
        (make("full"), np.eye(4, 2001), Y, be.LimitExceeded, "covariance='diagonal'"),
    ],
)
def test_bad_input(classifier, X, y, error, message):
    with pytest.raises(error, match=message):
        classifier.fit(X, y)


@pytest.mark.parametrize("rule", ["bayes", "gibbs"])
def test_bad_rows_at_prediction(rule):
    for kind in KINDS:
        with pytest.raises(be.DataError, match=r"row 1 .*inf"):
            make(kind, rule=rule).fit(X4, Y).predict([[0, 0], [0, np.inf]])
    with pytest.raises(be.DataError, match=r"row 1 .*1\.5; expected a whole number"):
        be.NaiveBayes(be.Poisson(), rule=rule).fit(X4, Y).predict([[0, 0], [0, 1.5]])


def test_a_loss_by_name_may_leave_out_the_right_choices():
    def risks(loss):
        return be.GaussianClassifier(loss=loss).fit(X4, ["bad", "bad", "good", "good"]).risks(X4)

    expected = risks([[0, 5], [1, 0]])
    assert_allclose(risks({"bad": {"good": 5}, "good": {"bad": 1}}), expected)
    assert_allclose(risks([pd.Series({"good": 5}), {"bad": 1, "good": 0}]), expected)
    assert_allclose(
        risks({"good": [1, 0], "bad": {"good": 5, "bad": -1}}), risks([[-1, 5], [1, 0]])
    )
    with pytest.raises(be.ModelError, match=r"loss\['good'\] has no entry for the class 'bad'"):
        risks({"bad": {"good": 5}, "good": {}})
    with pytest.raises(be.ModelError, match=r"loss\['bad'\] names 'god',"):
        risks({"bad": {"god": 5}, "good": {"bad": 1}})
