"""Scores beside those of a constant, in Python, in the report and from the command."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import bayes_est as be
from bayes_est.classify.core.baselines import auc
from bayes_est.classify.core.report import _implied, _verdict
from bayes_est.cli import main


def echoes(n=400):
    """One weak column twenty times over, which naive Bayes counts twenty times."""
    rng = np.random.default_rng(0)
    y = np.where(rng.random(n) < 0.3, "bad", "good")
    x = rng.standard_normal(n) + 0.8 * (y == "bad")
    return pd.DataFrame(x[:, None] + rng.normal(0, 0.1, (n, 20))).add_prefix("x"), y


def test_auc_is_scikit_learns(mixed):
    X, y = mixed
    model = be.GaussianClassifier("shared").fit(X[:120], y[:120])
    found = model.evaluate(X[120:], y[120:]).table.auc["bayes"]
    assert found == pytest.approx(
        roc_auc_score(y[120:], model.predict_proba(X[120:]), multi_class="ovr")
    )
    assert auc(np.array([[-900.0, 0], [-800, 0]]), np.array([1, 0])) == 1
    assert np.isnan(auc(np.log([[0.4, 0.6]]), np.array([1])))


def test_a_model_worse_than_the_shares_is_told_so():
    X, y = echoes()
    naive, stack = (
        m.fit(X, y).evaluate(X, y, folds=3, seed=1)
        for m in (be.NaiveBayes(), be.StackedClassifier())
    )
    shares = np.tile([np.mean(y == "bad"), np.mean(y == "good")], (len(y), 1))
    assert naive.baselines["log_loss"].constant == pytest.approx(log_loss(y, shares))
    assert "is worse than the class shares" in str(naive)
    headline, _, tone = _verdict(naive, "not run")
    assert ("worse than the class shares" in headline, tone) == (True, "bad")
    assert "beats the class shares" in str(stack)


@pytest.mark.parametrize("ones", [155, 200])
def test_a_stack_that_gives_the_shares_is_not_called_worse(ones, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).standard_normal((400, 2)), columns=["a", "b"])
    X.assign(y=np.arange(400) < ones).to_csv(data := tmp_path / "noise.csv", index=False)
    with pytest.raises(SystemExit, match="0"):
        main(
            ["classify", str(data), "--target", "y", "--seed", "1", "-o", str(tmp_path / "r.html")]
        )
    page = (tmp_path / "r.html").read_text()
    assert "no curve to draw" in page
    assert "Chance could explain" in page and "not clearly better" in page and "worse" not in page


def test_under_a_loss_everything_is_counted_in_losses():
    X, y = echoes()
    model = be.GaussianClassifier("shared", loss=[[0, 5], [1, 0]]).fit(X[:200], y[:200])
    scores, chosen = model.evaluate(X[200:], y[200:]), model.predict(X[200:])
    own = np.mean((chosen != y[200:]) * np.where(y[200:] == "bad", 5, 1))
    constant = np.mean(y[200:] == "good")
    headline = _verdict(scores, "not run")[0]
    assert headline.startswith(
        f"Mean loss {own:.3g}, against {constant:.3g} for always choosing bad"
    )
    assert scores.cells()[0][1] == "Mean loss ± se"
    implied = model.risks(X[200:]).min(axis=1).mean()
    said = _implied(scores, model.predict_proba(X[200:])).text
    assert f"a mean loss of {implied:.3g}, against {own:.3g} found" in said
    rejecting = model.set_params(reject_cost=0.01).evaluate(X[200:], y[200:]).baselines["loss"]
    assert (rejecting.name, rejecting.constant) == ("rejecting every row", pytest.approx(0.01))


def command(*words):
    with pytest.raises(SystemExit) as stop:
        main([*map(str, words)])
    return stop.value.code or 0


@pytest.fixture
def classify(tmp_path, capsys):
    X, y = echoes(120)
    table = X[["x0"]].assign(code=np.arange(120) % 3, shop=list("abcd") * 30, status=y)
    table.to_csv(path := tmp_path / "loans.csv", index=False)

    def run(*options, status=0):
        words = ["classify", path, "--target", "status", "--folds", 2, "--seed", 1, *options]
        assert command(*words, "--json") == status
        said = capsys.readouterr()
        return said.err if status else json.loads(said.out)

    return run


def test_the_command_chooses_its_model(classify):
    default = classify()
    assert (default["model"], sum(default["weights"].values())) == (
        "StackedClassifier",
        pytest.approx(1),
    )
    for options in (["--model", "naive"], ["--m", 2], ["--family", "code=Poisson"]):
        assert classify(*options)["model"] == "NaiveBayes"
    assert "unless the model is naive" in classify("--model", "stacked", "--m", 2, status=2)
    assert "indicators" in classify("--model", "shared")["columns"]["shop"]


def test_the_command_saves_losses_and_labels_and_updates(classify, tmp_path):
    saved = tmp_path / "stack.nc"
    named = classify("--loss", "Bad:good=5", "--labels", "code", "--save", saved)
    assert named["columns"]["code"] == "3 categories"
    assert named["baselines"]["loss"]["name"] == "always choosing bad"
    assert classify("--loss", "0,5;1,0", "--labels", "code")["rules"] == named["rules"]
    assert command("update", saved, tmp_path / "loans.csv", "--again") == 0
    loaded = be.load(saved)
    assert loaded.class_count_.sum() == 240
    assert loaded.loss == {"bad": {"bad": 0, "good": 5}, "good": {"bad": 1, "good": 0}}


@pytest.mark.parametrize(
    ("losses", "message"),
    [
        (["bad=5"], "TRUE:CHOSEN=COST"),
        (["bad:good=nan"], "TRUE:CHOSEN=COST"),
        (["0,5;1"], "not square"),
        (["0,1,1;1,0,1;1,1,0"], "'bad', 'good'"),
        (["bad:god=5"], "the classes are 'bad', 'good'"),
        (["bad:good=5", "bad:good=6"], "twice"),
    ],
)
def test_a_bad_loss(classify, losses, message):
    said = classify(*(word for loss in losses for word in ("--loss", loss)), status=2)
    assert message in " ".join(said.split())
