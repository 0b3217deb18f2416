"""Full and shared covariances on labels, logarithms and incomplete rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import bayes_est as be
from bayes_est.classify.core import compiled
from bayes_est.classify.table import design, joint

MODELS = [be.GaussianClassifier("shared"), be.GaussianClassifier("full", logs=True)]
each_model = pytest.mark.parametrize("model", MODELS, ids=["shared", "full+logs"])


def moments(classifier):
    s = classifier.fits_["x"].digest.statistic
    return s.mean, s.scatter / s.count[:, None, None]


def test_the_mle_is_discriminant_analysis_of_the_coded_columns(mixed):
    X, y = mixed[0].dropna(), mixed[1][mixed[0].notna().all(axis=1)]
    coded = pd.get_dummies(X, columns=["shop", "flag"], drop_first=True).astype(float)
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(coded, y).predict_proba(coded)
    found = be.GaussianClassifier("shared", rule="mle").fit(X, y).predict_proba(X)
    assert_allclose(found, expected, atol=1e-10)
    coded["zero"], coded["log size"] = X.amount == 0, np.log(X["size"])
    coded["log amount"] = np.log(X.amount.where(X.amount > 0, 1))
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(coded, y).predict_proba(coded)
    found = be.GaussianClassifier("shared", rule="mle", logs=True).fit(X, y).predict_proba(X)
    assert_allclose(found, expected, atol=1e-10)


def test_one_pattern_of_gaps_gives_the_mle_even_if_the_gaps_depend_on_other_columns():
    rng, n = np.random.default_rng(0), 40_000
    X = rng.multivariate_normal([0, 0, 0], [[1, 0.3, 0.7], [0.3, 1, 0.5], [0.7, 0.5, 1]], n)
    seen = X[:, 0] < 0.5
    # Anderson's factorisation: the full columns, and the regression of the third on them.
    A = np.column_stack([np.ones(n), X[:, :2]])
    beta, residual = np.linalg.lstsq(A[seen], X[seen, 2])[:2]
    filled = np.column_stack([X[:, :2], A @ beta])
    cov = np.cov(filled.T, bias=True) + np.diag([0, 0, residual[0] / seen.sum()])
    X[~seen, 2] = np.nan
    mean, found = moments(be.GaussianClassifier().fit(X, np.zeros(n, int)))
    # The prior weighs three rows.
    assert_allclose(mean[0], filled.mean(axis=0), atol=10 / n)
    assert_allclose(found[0], cov, atol=10 / n)


def test_gaps_in_nearly_every_row_leave_the_moments_unbiased():
    rng, n, d = np.random.default_rng(0), 20_000, 10
    cov = 0.6 ** abs(np.subtract.outer(range(d), range(d)))
    X = rng.multivariate_normal(np.arange(d), cov, n)
    X[rng.random(X.shape) < 0.3] = np.nan
    mean, found = moments(be.GaussianClassifier().fit(X, np.zeros(n, int)))
    assert abs(mean[0] - np.arange(d)).max() < 4 / np.sqrt(0.7 * n)
    assert (abs(found[0] - cov) < 4 * np.sqrt((1 + cov**2) / (0.49 * n))).all()


@pytest.mark.parametrize("kind", ["shared", "full"])
def test_incomplete_rows_help_and_spare_a_narrow_direction(kind):
    rng, y = np.random.default_rng(0), np.arange(4300) % 2
    X = rng.standard_normal((len(y), 8)) + 0.3 * y[:, None]
    X[:, 1] = X[:, 0] + 0.1 * rng.standard_normal(len(y)) + 0.15 * y
    gappy = np.where(rng.random((300, 8)) < 0.25, np.nan, X[:300])
    complete = ~np.isnan(gappy).any(axis=1)

    def loss(rows):
        logs = (
            be.GaussianClassifier(kind).fit(gappy[rows], y[:300][rows]).predict_log_proba(X[300:])
        )
        return -logs[np.arange(4000), y[300:]]

    gain = loss(complete) - loss(slice(None))
    assert gain.mean() > 3 * stats.sem(gain)


@each_model
def test_any_split_of_awkward_rows_equals_one_fit(model, mixed, monkeypatch, tmp_path):
    monkeypatch.setattr(joint, "MAX_INDICATORS", 5)
    X, y = mixed
    X["late"] = np.where(X.index < 100, np.nan, 1e6 + np.sin(X.index))
    X["late label"] = X.shop.shift(7).where(X.index >= 150)
    X["many"] = pd.Series(X.index // 30).astype(str).where(X.index % 11 > 0)
    X["never"], X["id"] = np.nan, [f"row {i}" for i in X.index]
    X.loc[200, "size"] = -1.0
    weights = np.arange(len(X)) % 3
    whole = clone(model).fit(X, y, weights)
    assert whole.columns_["many"] == "Categorical, 8 categories"
    assert "logarithm" not in whole.columns_["size"]
    expected = whole.predict_proba(X)
    for starts in (range(0, 240, 8), range(232, -1, -8)):
        batches = ((X[s : s + 8], y[s : s + 8], weights[s : s + 8]) for s in starts)
        found = clone(model)
        for batch in batches:
            found.partial_fit(*batch[:2], sample_weight=batch[2])
        assert_allclose(found.predict_proba(X), expected, atol=1e-8)
    saved = clone(model).fit(X[:90], y[:90], weights[:90]).save(tmp_path / "model.nc")
    updated = be.load(saved).partial_fit(X[90:], y[90:], sample_weight=weights[90:])
    assert_allclose(updated.predict_proba(X), expected, atol=1e-8)
    copies = np.repeat(X.index, weights)
    assert_allclose(
        clone(model).fit(X.loc[copies], y[copies]).predict_proba(X), expected, atol=1e-8
    )
    monkeypatch.setattr(design, "_CELLS_AT_ONCE", 0)
    monkeypatch.setattr(compiled, "WORTH_COMPILING", 0)
    assert_allclose(clone(model).fit(X, y, weights).predict_proba(X), expected, atol=1e-8)


@each_model
def test_units_offsets_and_an_empty_column_change_nothing(model, mixed):
    X, y = mixed
    X["signed"] = (X.signed - 1e9) + 1e9
    other = X.assign(
        signed=X.signed - 1e9, amount=X.amount * 1e80, size=X["size"] / 1e80, no=np.nan
    )
    expected = clone(model).fit(X, y).predict_proba(X)
    assert_allclose(clone(model).fit(other, y).predict_proba(other), expected, atol=1e-6)


@each_model
def test_an_unknown_label_counts_as_missing(model, mixed):
    X, y = mixed
    classifier = clone(model).fit(X, y)
    with pytest.warns(be.BayesEstWarning, match="3 in 'shop'"):
        found = classifier.predict_proba(X[:3].assign(shop="new"))
    assert_allclose(found, classifier.predict_proba(X[:3].assign(shop=None)))
    assert_allclose(classifier.predict_proba(X[:1].where(X[:1] == "")), [classifier.class_prior_])


def test_a_label_of_one_row_does_not_decide():
    y = np.r_[np.ones(50, int), np.zeros(950, int)]
    X = pd.DataFrame({"shop": ["rare", *["a", "b"] * 499, "a"]})
    assert be.GaussianClassifier("shared").fit(X, y).predict_proba(X[:1])[0, 1] < 0.5


def test_a_column_that_a_class_never_had_does_not_rule_it_out():
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], 100)
    X = rng.standard_normal((300, 3)) + np.array([[0, 0, 0], [20, 0, 0], [np.nan, 6, 0]])[y]
    assert be.GaussianClassifier().fit(X, y).predict([[0, 6, 0], [20, 6, 0]]).tolist() == [2, 2]


def test_a_class_that_is_constant_in_a_column_is_not_made_tight_by_rounding():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 10)
    X = rng.standard_normal((20, 3))
    X[:10, 0], X[::3, 1] = 0.1, np.nan
    assert be.GaussianClassifier().fit(X, y).predict_proba([[0.4, 0, 0]]).min() > 0.01


def test_numbers_that_stand_for_labels(mixed):
    X, y = mixed
    codes = X.assign(shop=X.shop.map({"a": 1, "b": 2, "c": 3, "d": 40}))
    found = be.GaussianClassifier(labels=["shop"]).fit(codes, y).predict_proba(codes)
    assert_allclose(found, be.GaussianClassifier().fit(X, y).predict_proba(X))


def test_a_saved_file_holds_no_moments_of_identifiers(mixed, tmp_path):
    X, y = mixed
    X["who"] = [f"person{i % 60}@example.org" for i in range(len(X))]
    first = be.GaussianClassifier("shared").fit(X[:60], y[:60])
    loaded = be.load(first.save(tmp_path / "model.nc"))
    assert b"example.org" not in pickle.dumps(loaded) + (tmp_path / "model.nc").read_bytes()
    assert loaded.training_.summary.joint.whole.origin.shape[1] < 10
    assert_allclose(loaded.predict_proba(X), first.predict_proba(X))
    loaded.partial_fit(X[60:120], y[60:120])
    assert loaded.columns_["who"] == "Categorical, 60 categories"
    loaded = be.load(loaded.save(tmp_path / "model.nc")).partial_fit(X[120:], y[120:])
    gaps = clone(first).fit(X.assign(who=X.who.where(X.index >= 60)), y)
    assert "indicators of 60" in loaded.columns_["who"]
    assert_allclose(loaded.predict_proba(X), gaps.predict_proba(X), atol=1e-9)
    X["who"] = [f"person{i}" for i in range(len(X))]
    loaded = be.load(first.fit(X[:60], y[:60]).save(tmp_path / "model.nc"))
    expected = first.fit(X, y).predict_proba(X)
    assert_allclose(loaded.partial_fit(X[60:], y[60:]).predict_proba(X), expected, atol=1e-9)


def test_tails_merge_to_scipys(mixed):
    X, y = mixed[0][["amount", "size"]], mixed[1]
    batches = ((X[s : s + 7], y[s : s + 7]) for s in range(0, len(X), 7))
    s, own = be.NaiveBayes().fit(batches).training_.summary.moments.take(0), X[y == 0]
    assert_allclose(s.cubes * np.sqrt(s.count), stats.skew(own, nan_policy="omit"))
    assert_allclose(s.fourths * s.count, stats.kurtosis(own, fisher=False, nan_policy="omit"))
