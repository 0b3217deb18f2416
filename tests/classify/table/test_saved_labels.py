"""A column that looked like identifiers when it was saved."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_est as be


def sales(first, name="shop {}".format):
    """The shop decides the class. Shop 0 is seen in the first rows only."""
    rng = np.random.default_rng(0)
    shops = np.append(first, rng.integers(1, 30, 560))
    X = pd.DataFrame(
        {"shop": pd.Categorical(map(name, shops)), "noise": rng.normal(size=len(shops))}
    )
    return X, shops % 2


def part(X, rows):
    return X[rows].assign(shop=X.shop[rows].cat.remove_unused_categories())


@pytest.mark.parametrize("name", ["shop {}".format, int], ids=["text", "numbers"])
@pytest.mark.parametrize("first", [np.arange(40) % 30, np.arange(12)], ids=["repeats", "distinct"])
def test_updates_equal_one_fit(first, name, tmp_path):
    (X, y), n = sales(first, name), len(first)
    classifier = be.NaiveBayes().fit(part(X, slice(n)), y[:n])
    for rows in (slice(n, n + 1), slice(n + 1, None)):
        assert "identifier" in classifier.columns_["shop"] or len(first) == 12
        classifier = be.load(classifier.save(tmp_path / f"{rows.start}.nc"))
        classifier.partial_fit(part(X, rows), y[rows])
    assert b"shop 1" not in (tmp_path / f"{n}.nc").read_bytes()
    classifier = be.load(classifier.save(tmp_path / "last.nc"))
    assert_allclose(classifier.predict_proba(X), be.NaiveBayes().fit(X, y).predict_proba(X))
    assert classifier.score(X[n:], y[n:]) == 1


def test_labels_that_were_not_saved_are_counted_afresh(tmp_path):
    X, y = sales(np.arange(100, 250))
    classifier = be.NaiveBayes().fit(part(X, slice(150)), y[:150])
    for name in ("once.nc", "twice.nc"):
        classifier = be.load(classifier.save(tmp_path / name))
        assert b"hidden:" not in (tmp_path / name).read_bytes()
    later = part(X, slice(150, None))
    assert classifier.partial_fit(later, y[150:]).score(later, y[150:]) == 1
