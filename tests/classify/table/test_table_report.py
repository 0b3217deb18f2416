"""Scoring, the report and the command."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import bayes_est as be
from bayes_est.classify.core.scope import Scope
from bayes_est.classify.table.report import distances
from bayes_est.cli import classify_data, main


@pytest.fixture
def classify(capsys):
    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main(["classify", *map(str, arguments)])
        out, err = capsys.readouterr()
        assert (stop.value.code or 0) == status, err
        return err if status else json.loads(out) if "--json" in arguments else out

    return run


@pytest.fixture
def penguin_file(root):
    return root / "models" / "data" / "penguins.csv"


def test_cross_validation_equals_scikit_learns(blobs):
    X, y = blobs
    evaluation = be.GaussianClassifier("shared").fit(X, y).evaluate(X, y, folds=100)
    for rule in ("bayes", "map", "mle"):
        classifier = be.GaussianClassifier("shared", rule=rule)
        p = cross_val_predict(classifier, X, y, cv=LeaveOneOut(), method="predict_proba")
        assert evaluation.table.log_loss[rule] == pytest.approx(log_loss(y, p))
        assert evaluation.table.accuracy[rule] == np.mean(p.argmax(axis=1) == y)
    assert "39-fold" in repr(evaluation)


def test_training_rows_are_never_scored_as_held_out(penguins, tennis):
    X, y = penguins
    classifier = be.NaiveBayes().fit(X[::2], y[::2])
    held_out = classifier.evaluate(X[1::2], y[1::2])
    assert held_out.folds == 0
    assert held_out.table.accuracy["bayes"] == classifier.score(X[1::2], y[1::2])
    for rows in (slice(None, None, 2), slice(None, None, -1), slice(0, None, 20)):
        assert classifier.evaluate(X[rows], y[rows], folds=2).folds == 2
    assert be.NaiveBayes().fit(*tennis).evaluate(*tennis, folds=2).folds == 2
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(500, 3)).astype(str), rng.integers(2, size=500)
    repeating = be.NaiveBayes().fit(X[:300], y[:300])
    assert repeating.evaluate(X[300:], y[300:]).folds == 0
    assert repeating.evaluate(X[:300], y[:300], folds=2).folds == 2


def test_scores_of_losses_and_of_rules_that_fail():
    X, y = pd.DataFrame({"a": list("uuvv"), "b": list("uuvv")}), [0, 0, 1, 1]
    classifier = be.NaiveBayes(loss=[[0, 4], [4, 0]], reject_cost=1).fit(X, y)
    table = classifier.evaluate(X.assign(b=list("uvvv")), [0, 0, 1, 0], held_out=True).table
    assert table.loc["bayes", ["loss", "rejected"]].tolist() == [(1 + 4) / 4, 1 / 4]
    assert table.loc["mle", ["accuracy", "log_loss"]].tolist() == [0.5, np.inf]
    evaluation = (
        be.GaussianClassifier().fit([[0], [1], [2], [9]], [0, 0, 0, 1]).evaluate([[5]], [1])
    )
    assert "class 1" in evaluation.failures["mle"]


def test_predictive_distance_sees_a_wrong_shape():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], 150)
    replicates = rng.normal(truth, 1, (200, 300))
    right, expected = distances(rng.normal(truth, 1), replicates, truth)
    wrong, _ = distances(truth + rng.exponential(size=300) - 1, replicates, truth)
    assert right < np.quantile(expected, 0.99) < wrong


def test_the_command_on_penguins(classify, penguin_file, penguins, tmp_path):
    page, saved = tmp_path / "penguins.html", tmp_path / "penguins.nc"
    options = ["--target", "species", "--model", "naive", "--seed", 1]
    out = classify(penguin_file, *options, "-o", page, "--save", saved)
    assert "344 rows in 3 classes" in out
    assert "Chinstrap (68), Gentoo (124), Adelie (152)" in out
    assert "Cross-check: agree" in out
    html = page.read_text()
    titles = set(re.findall("<h2>(.*)</h2>", html))
    assert {"Scores", "Confusion matrix", "Calibration", "Columns", "Hard rows"} < titles
    assert {"Class densities and decision regions", "Predictive checks", "Cross-check"} < titles
    assert "does not reproduce the shape of year." in html
    assert str(penguin_file.parent) not in html
    expected = be.NaiveBayes().fit(*penguins).predict_proba(penguins[0])
    assert_allclose(be.load(saved).predict_proba(penguins[0]), expected, atol=1e-12)


def test_the_default_report_says_what_it_checked(classify, penguin_file, tmp_path):
    page = tmp_path / "penguins.html"
    out = classify(penguin_file, "--target", "species", "--folds", 2, "-o", page, "--seed", 1)
    assert "Weights: naive" in out
    assert re.search(r"Cross-check: agree \(only the \S+ member, on island, bill_length", out)
    html = page.read_text()
    assert {"Members", "Class densities and decision regions"} < set(
        re.findall("<h2>(.*)</h2>", html)
    )
    assert "the rest was not checked" in html
    assert "beats the class shares" in html


@pytest.mark.parametrize(
    "model",
    [be.NaiveBayes(), be.GaussianClassifier("shared"), be.GaussianClassifier("full", logs=True)],
    ids=repr,
)
def test_some_columns_have_the_marginal_of_the_whole_posterior(model, mixed):
    (X, y), kept = mixed, ("amount", "shop")
    some = model.fit(X, y)._marginal(kept)
    expected = model.predict_joint_log_proba(X.assign(signed=np.nan, size=np.nan, flag=None))
    assert_allclose(some.predict_joint_log_proba(X), expected, rtol=1e-10)


def test_a_report_checks_some_columns_of_a_wide_model():
    X, y = np.random.default_rng(0).normal(size=(900, 30)), np.arange(900)
    assert Scope.of(be.NaiveBayes().fit(X[:, :12], y % 3)).is_whole
    assert Scope.of(be.NaiveBayes().fit(X, y % 3)).columns == tuple(range(12))
    assert Scope.of(be.GaussianClassifier().fit(X, y % 3)).columns == tuple(range(7))
    with pytest.raises(be.LimitExceeded, match=r"left to clf\.crosscheck"):
        Scope.of(be.NaiveBayes().fit(X, y % 300))


def test_labels_stay_text_in_a_report(tennis, tmp_path):
    X, y = tennis
    X, y = X.rename(columns={"wind": "<i>$w^"}), y.replace({"Yes": "<script>$\\x$", "No": "_no"})
    classifier = be.NaiveBayes().fit(X, y)
    html = classifier.report(tmp_path / "page.html", X, y, seed=1).read_text()
    assert "&lt;script&gt;" in html
    assert not re.search("<script|<i>", html)
    assert len(classifier.plot().axes) == 4


def test_the_command_leaves_identifiers_out(classify, tmp_path):
    rng, n = np.random.default_rng(0), 200
    frame = pd.DataFrame({"n": range(n), "PatientId": np.sort(rng.choice(10**6, n, False))})
    frame = frame.assign(name=[f"p{i}" for i in range(n)], noise=rng.normal(size=n))
    frame.assign(kind=np.repeat(["a", "b"], n // 2)).to_csv(tmp_path / "d.csv", index=False)
    result = classify(tmp_path / "d.csv", "--target", "kind", "--json", "--seed", 1)
    assert [name for name, how in result["columns"].items() if "identifier" not in how] == ["noise"]
    assert result["rules"]["bayes"]["accuracy"] < 0.65
    forced = classify(tmp_path / "d.csv", "--target", "kind", "--json", "-c", "n")
    assert forced["rules"]["bayes"]["accuracy"] > 0.95


def test_the_command_with_a_test_file(classify, penguins, tmp_path):
    X, y = penguins
    train, test = tmp_path / "train.csv", tmp_path / "test.csv"
    X.assign(species=y)[::2].to_csv(train, index=False)
    X.assign(species=y)[1::2].iloc[:, ::-1].rename(columns=str.upper).to_csv(test, index=False)
    options = ["--target", "species", "--json", "--family", "year=Categorical", "--ignore", "sex"]
    result = classify(train, "--test", test, *options)
    classifier = be.NaiveBayes({"year": be.Categorical(), "sex": None}).fit(X[::2], y[::2])
    expected = log_loss(y[1::2], classifier.predict_proba(X[1::2]))
    assert result["scored_on"] == "172 rows held out"
    assert result["rules"]["bayes"]["log_loss"] == pytest.approx(expected)
    assert "cross-validation" in classify(train, "--test", train, *options)["scored_on"]


@pytest.mark.parametrize("model", ["naive", "full"])
def test_a_long_file_is_streamed(model, classify, penguin_file, penguins, tmp_path, monkeypatch):
    monkeypatch.setattr(classify_data, "ROWS_SCORED", 80)
    options = ["--target", "species", "--model", model, "--json", "--seed", 1]
    result = classify(penguin_file, *options, "--save", tmp_path / "c.nc")
    assert "held out" in result["scored_on"]
    assert 50 < result["rules"]["bayes"]["rows"] < 110
    loaded, (X, y) = be.load(tmp_path / "c.nc"), penguins
    whole = be.NaiveBayes() if model == "naive" else be.GaussianClassifier()
    whole.fit(X[loaded.feature_names_in_], y)
    assert_allclose(loaded.predict_proba(X), whole.predict_proba(X), atol=1e-10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--target"),
        (["--target", "specis"], "Did you mean 'species'"),
        (["--target", "bill_depth_mm"], "continuous"),
        (["--target", "species", "--family", "bill_depth_mm=Poisson"], "line 2"),
        (["--target", "species", "--model", "full", "--m", "2"], "--m cannot"),
        (["--target", "species", "--keep-rows"], "needs --save"),
        (["--target", "species", "--class-prior", "0.5,0.5"], "3 shares"),
    ],
)
def test_bad_commands(classify, penguin_file, arguments, message):
    assert message in classify(penguin_file, *arguments, status=2)


def test_the_command_never_overwrites_its_input(classify, penguin_file, tmp_path):
    (copy := tmp_path / "p.csv").write_bytes(penguin_file.read_bytes())
    assert "is an input" in classify(copy, "--target", "species", "-o", copy, status=2)
    assert copy.read_bytes() == penguin_file.read_bytes()
