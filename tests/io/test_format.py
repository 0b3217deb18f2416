"""Files that release 0.1 wrote. Every later release must open them: never write them again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_est as be

FOLDER = Path(__file__).parent / "format1"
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
def test_fits(name):
    old, new = be.load(FOLDER / f"{name}.nc"), FITS[name]()
    assert (old.estimator, old.groups, old.labels) == (new.estimator, new.groups, new.labels)
    ours, theirs = old.merge(new).exact(), new.merge(new).exact()
    for parameter in theirs:
        np.testing.assert_allclose(ours[parameter].mean(), theirs[parameter].mean(), rtol=1e-10)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers(name):
    make, X = CLASSIFIERS[name]
    expected = make().fit(X, TABLE["arm"]).predict_proba(X)
    np.testing.assert_allclose(be.load(FOLDER / f"{name}.nc").predict_proba(X), expected, 1e-8)
