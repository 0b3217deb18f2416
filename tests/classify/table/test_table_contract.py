"""scikit-learn's contract, containers, batches, saving and the compiled loops."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import bayes_est as be
from bayes_est.classify.core import compiled
from bayes_est.classify.table import summary

COVARIANCES = ["full", "shared", "diagonal", "spherical"]
NUMERIC = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
NAIVE = be.NaiveBayes({"year": be.Poisson(), "bill_depth_mm": be.Normal(sigma=1)}, m=2)
CLASSIFIERS = [*map(be.GaussianClassifier, COVARIANCES), NAIVE]
each_classifier = pytest.mark.parametrize("classifier", CLASSIFIERS, ids=[*COVARIANCES, "naive"])


def suited(classifier, penguins):
    X, y = penguins
    return clone(classifier), X if isinstance(classifier, be.NaiveBayes) else X[NUMERIC], y


def assert_same(first, second, X):
    assert first.rows_used == second.rows_used
    assert_allclose(first.predict_joint_log_proba(X), second.predict_joint_log_proba(X), 1e-10)


@pytest.mark.parametrize(
    "estimator",
    [*CLASSIFIERS[:4], be.NaiveBayes(), be.Whitener(), be.Whitener("bayes", "cholesky")],
    ids=repr,
)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


def test_pipeline_search_and_pickle(penguins):
    X, y = penguins
    grid = {"gaussianclassifier__covariance": ["diagonal", "full"]}
    pipeline = make_pipeline(be.Whitener().set_output(transform="pandas"), be.GaussianClassifier())
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3).fit(X[NUMERIC], y)
    assert search.best_params_ == {"gaussianclassifier__covariance": "full"}
    assert pickle.loads(pickle.dumps(search)).score(X[NUMERIC], y) > -0.05


@each_classifier
def test_containers_and_names(classifier, penguins):
    classifier, X, y = suited(classifier, penguins)
    expected = clone(classifier).fit(X, y).predict_proba(X)
    polars = pl.from_pandas(X.assign(species=y))
    classifier.fit(polars, "species")
    assert classifier.feature_names_in_.tolist() == list(X)
    reverse = X.columns[::-1].tolist()
    for rows in (X[reverse], polars[reverse], polars, X.to_numpy(), X.convert_dtypes()):
        assert_allclose(classifier.predict_proba(rows), expected, atol=1e-12)
    assert_allclose(classifier.predict_proba(X[:5].to_dict("records")), expected[:5], atol=1e-12)
    assert classifier.predict(X[:0]).shape == (0,)
    assert classifier.predict(X[:1]).tolist() == ["Adelie"]
    with pytest.raises(be.DataError, match=r"lacks the column.*body_mass_g"):
        classifier.predict(X.drop(columns="body_mass_g"))


@each_classifier
def test_one_row_at_a_time_equals_one_fit(classifier, penguins):
    classifier, X, y = suited(classifier, penguins)
    rows = [3, 9, *range(20, 344, 16)]  # the first has no measurements
    X, y = X.iloc[rows].copy(), y.iloc[rows].copy()
    X.iloc[-1, X.columns.get_loc("body_mass_g")] = 1e12
    y.iloc[4] = None
    for i in range(len(X)):
        classifier.partial_fit(X[i : i + 1].iloc[:, :: 1 if i % 2 == 0 else -1], y[i : i + 1])
    classifier.partial_fit(X[:0], y[:0]).partial_fit([], [])
    assert_same(classifier, clone(classifier).fit(X, y), X)


@each_classifier
def test_batches_in_any_order_and_weights(classifier, penguins):
    classifier, X, y = suited(classifier, penguins)
    weights = np.arange(len(X)) % 3
    whole = clone(classifier).fit(X, y, weights)
    frame = X.assign(species=y, w=weights)
    starts = np.random.default_rng(0).permutation(range(0, len(X), 37))
    batches = (frame[s : s + 37].iloc[:, :: 1 if s % 2 else -1] for s in starts)
    assert_same(classifier.fit(batches, "species", "w"), whole, X)
    copies = np.repeat(np.arange(len(X)), weights)
    pairs = ((X.iloc[rows], y.iloc[rows]) for rows in np.array_split(copies, 5))
    assert_allclose(classifier.fit(pairs).predict_proba(X), whole.predict_proba(X), atol=1e-10)


def test_a_column_keeps_its_type_across_batches():
    empty, labels, numbers = (pd.DataFrame({"c": c}) for c in ([np.nan] * 2, ["u", "v"], [1, 2]))
    classifier = be.NaiveBayes().partial_fit(empty, [0, 1]).partial_fit(labels, [0, 1])
    assert_allclose(classifier.predict_proba(labels[:1]), [[2 / 3, 1 / 3]])
    with pytest.raises(be.DataError, match="numbers in one batch and labels in another"):
        classifier.partial_fit(numbers, [0, 1])
    assert classifier.class_count_.tolist() == [2, 2]


def test_counting_stops_past_the_limit_on_categories(monkeypatch):
    monkeypatch.setattr(summary, "MAX_LEVELS", 5)
    X, y = pd.DataFrame({"c": list("abcdefgh") * 4}), np.arange(32) % 2
    batches = ((X[i : i + 4], y[i : i + 4]) for i in range(0, 32, 4))
    assert "identifier" in be.NaiveBayes().fit(batches).columns_["c"]
    assert "identifier" in be.NaiveBayes().fit(X, y).columns_["c"]
    with pytest.raises(be.LimitExceeded, match="Group its rare values"):
        be.NaiveBayes(be.Categorical()).fit(X, y)


def test_a_target_with_too_many_classes_is_refused_at_once():
    y = np.arange(8000)
    with pytest.raises(be.LimitExceeded, match="Is y an identifier"):
        be.NaiveBayes().fit(pd.DataFrame({"c": [f"c{i}" for i in y]}), y)
    with pytest.raises(be.LimitExceeded, match="score a sample"):
        be.NaiveBayes().fit(y[:5100, None], y[:5100]).evaluate(y[:5100, None], y[:5100])


@each_classifier
def test_save_load_update_equals_one_fit(classifier, penguins, tmp_path):
    classifier, X, y = suited(classifier, penguins)
    classifier.set_params(reject_cost=0.1, random_state=3)
    loaded = be.load(classifier.fit(X[:200], y[:200]).save(tmp_path / "clf.nc"))
    assert loaded.get_params() == classifier.get_params()
    assert_same(loaded, classifier, X[:200])
    with pytest.raises(be.RowsNeeded):
        loaded.plot()
    assert_same(loaded.partial_fit(X[200:], y[200:]), classifier.fit(X, y), X)


def test_a_saved_file_holds_no_identifiers(penguins, tmp_path):
    X, y = penguins
    X = X.assign(keeper=[f"person{i}@example.org" for i in range(len(X))])
    loss = {a: {b: float(a != b) for b in set(y)} for a in set(y)}
    classifier = be.NaiveBayes(loss=loss, class_prior=np.ones(3) / 3).fit(X, y)
    loaded = be.load(classifier.save(tmp_path / "clf.nc"))
    assert b"example.org" not in pickle.dumps(loaded) + (tmp_path / "clf.nc").read_bytes()
    assert_allclose(loaded.risks(X), classifier.risks(X), atol=1e-14)
    assert loaded.model_.potentials
    assert loaded.crosscheck(X, seed=1).verdict == "agree"


@pytest.mark.parametrize("rule", ["bayes", "mle"])
def test_compiled_loops_equal_numpy_at_a_large_offset(rule, monkeypatch):
    rng, n = np.random.default_rng(0), 9001
    y, weights = rng.integers(3, size=n), rng.integers(0, 4, n)
    X = rng.standard_normal((n, 6)) + 0.3 * y[:, None]
    labels = (X > 0) * 1 + (X > 1) - 1
    whole = X + 1e9
    X[rng.random(X.shape) < 0.02], X[5, 2] = np.nan, 40
    X += 1e9
    cases = [(be.GaussianClassifier(kind, rule=rule), X) for kind in ("diagonal", "full")]
    cases.append((be.GaussianClassifier(rule=rule), whole))
    cases.append((be.NaiveBayes(be.Categorical(), rule=rule), labels))

    def answers():
        return [each.fit(rows, y, weights).predict_joint_log_proba(rows) for each, rows in cases]

    plain = answers()
    monkeypatch.setattr(compiled, "WORTH_COMPILING", 0)
    monkeypatch.setattr(compiled, "_ROWS_EACH_TASK", 4500)
    # The two means may be neighbouring floats.
    assert_allclose(answers(), plain, rtol=1e-12, atol=50 * np.spacing(1e9))
    moments, own = cases[0][0].training_.summary.moments, np.repeat(X - 1e9, weights * (y == 0), 0)
    assert_allclose(moments.scatter[0] / moments.count[0], np.nanvar(own, axis=0), rtol=1e-13)
    X -= 1e9
    whole -= 1e9
    fused = answers()
    monkeypatch.undo()
    assert_allclose(fused, answers(), rtol=1e-12)


def test_small_inputs_load_neither_numba_nor_pymc(root):
    code = (
        "import sys, bayes_est as be; from sklearn.datasets import load_iris\n"
        "X, y = load_iris(return_X_y=True)\n"
        "for c in be.GaussianClassifier(), be.NaiveBayes({0: be.Categorical()}):\n"
        "    c.fit(X, y).predict_proba(X)\n"
        "print(sorted({'numba', 'pymc', 'matplotlib'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr
