"""Files in each saved format. Every later release must open them: never write them again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_est as be
from bayes_est.cli import main

HERE = Path(__file__).parents[1] / "io"
FORMATS = [HERE / "format1", HERE / "format2"]
TABLE = pd.DataFrame(
    {
        "x": [1.2, 0.3, 2.1, 1.7, -0.4, 0.9, 1.1, 2.6],
        "y": [9, 7, 13, 9.5, 6, 11, 8, 12],
        "n": [3, 0, 7, 2, 5, 4, 1, 2],
        "colour": list("rgrrgbbg"),
        "arm": list("abababab"),
    }
)
TEXTS = ["cheap pills", "lunch at noon", "cheap prize", "noon meeting"] * 2
NUMBERS, MIXED = TABLE[["x", "y"]], TABLE[["x", "colour"]]


# One for each class of statistic.
FITS = {
    "normal": lambda: be.Normal().fit(TABLE["y"], by=TABLE["arm"]),
    "mvnormal": lambda: be.MvNormal().fit(NUMBERS),
    "binomial": lambda: be.Binomial(p=be.Prior("Beta", alpha=2, beta=3)).fit(TABLE["n"], trials=9),
    "poisson": lambda: be.Poisson().fit(TABLE["n"]),
    "categorical": lambda: be.Categorical().fit(TABLE["colour"]),
    "uniform": lambda: be.parse("Uniform(lower=0, upper=Pareto(alpha=3, m=2))").fit(TABLE["y"]),
    "pareto": lambda: be.parse("Pareto(alpha=Gamma(alpha=3, beta=1), m=2)").fit(TABLE["y"]),
    "gamma": lambda: be.parse("Gamma(alpha=2, beta=Gamma(alpha=3, beta=2))").fit(TABLE["y"]),
    "regression": lambda: be.LinearRegression().fit(MIXED, TABLE["y"]),
}
CLASSIFIERS = {
    "gaussian": (lambda: be.GaussianClassifier(), NUMBERS),
    "naive": (lambda: be.NaiveBayes(), MIXED),
    "text-counts": (lambda: be.TextClassifier(weighting="counts"), TEXTS),
    "text-tfidf": (lambda: be.TextClassifier(), TEXTS),
}


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_fits(name, folder):
    old, new = be.load(folder / f"{name}.nc"), FITS[name]()
    assert (old.estimator, old.groups, old.labels) == (new.estimator, new.groups, new.labels)
    ours, theirs = old.merge(new).exact(), new.merge(new).exact()
    for parameter in theirs:
        np.testing.assert_allclose(ours[parameter].mean(), theirs[parameter].mean(), rtol=1e-10)


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_classifiers(name, folder):
    make, X = CLASSIFIERS[name]
    expected = make().fit(X, TABLE["arm"]).predict_proba(X)
    np.testing.assert_allclose(be.load(folder / f"{name}.nc").predict_proba(X), expected, 1e-8)


def update(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["update", *map(str, arguments)])
    return stop.value.code


def test_what_a_command_remembers(tmp_path):
    """Saved by `fit Normal first.csv -c y --by arm --missing -999`."""
    first, later, new = (tmp_path / name for name in ("first.csv", "later.csv", "new.nc"))
    first.write_bytes(b"arm,x,y\na,0,10\na,0,-999\na,0,13\n")
    later.write_bytes(b"arm,x,y\na,0,11\na,0,-999\na,0,12\n")
    assert update(HERE / "format2" / "command.nc", first, "--save", new) == 2
    assert update(HERE / "format2" / "command.nc", later, "--save", new) == 0
    assert be.load(new).exact()["mu"].mean() == pytest.approx([11.5])


def test_format_1_can_be_updated(tmp_path):
    TABLE.to_csv(data := tmp_path / "data.csv", index=False)
    assert update(HERE / "format1" / "poisson.nc", data, "--save", tmp_path / "new.nc") == 0
    assert be.load(tmp_path / "new.nc").exact()["mu"].mean() == pytest.approx(48.5 / 16)


SHOPS = pd.DataFrame({"shop": [f"shop {i % 12}" for i in range(60)], "x": np.sin(np.arange(60))})
SOLD = np.arange(60) % 2


def test_hidden_labels():
    """Saved after twelve rows, when the shops looked like identifiers."""
    updated = be.load(HERE / "format2" / "hidden.nc").partial_fit(SHOPS[12:], SOLD[12:])
    expected = be.NaiveBayes().fit(SHOPS, SOLD).predict_proba(SHOPS)
    np.testing.assert_allclose(updated.predict_proba(SHOPS), expected, 1e-8)


def test_a_shared_covariance():
    expected = be.GaussianClassifier("shared").fit(NUMBERS, TABLE["arm"]).predict_proba(NUMBERS)
    loaded = be.load(HERE / "format2" / "shared.nc")
    np.testing.assert_allclose(loaded.predict_proba(NUMBERS), expected, 1e-8)


def test_a_stack():
    loaded, new = be.load(HERE / "format2" / "stack.nc"), be.StackedClassifier().fit(SHOPS, SOLD)
    as_saved = [0.05549932, 0.95585067, 0.04236101, 0.95562639, 0.04234529, 0.95563136]
    np.testing.assert_allclose(loaded.predict_proba(SHOPS)[:6, 1], as_saved, 1e-6)
    for name, member in new.members_.items():
        found = loaded.members_[name].predict_proba(SHOPS)
        np.testing.assert_allclose(found, member.predict_proba(SHOPS), 1e-6)
    assert loaded.partial_fit(SHOPS, SOLD).score(SHOPS, SOLD) == 1
