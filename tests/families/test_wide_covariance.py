"""The maximum of a wide covariance, against the optimiser and against NumPy."""

import numpy as np
import pytest
from scipy import stats

import bayes_est as be
from bayes_est.conjugate.mvnormal import InverseWishartLaw
from bayes_est.inference import closed_maximum

RNG = np.random.default_rng(0)
Y = RNG.normal(size=(24, 2)) @ [[1, 3], [0, 2]] + 5
PSI = [[2, 1], [1, 6]]
CASES = {
    "default": (be.MvNormal(), None),
    "groups": (be.MvNormal(), np.arange(24) % 2),
    "known mean": (be.MvNormal(mu=[5, 4], cov=be.Prior("InverseWishart", nu=4.5, psi=PSI)), None),
    "tau": (be.MvNormal(prior=be.Prior("NormalWishart", mu=0, kappa=0.5, nu=4.5, V=PSI)), None),
}


@pytest.mark.parametrize("method", ["mle", "map"])
@pytest.mark.parametrize("name", CASES)
def test_it_is_what_a_search_finds(name, method, monkeypatch):
    estimator, by = CASES[name]
    searched = getattr(estimator.fit(Y, by=by), method)()
    monkeypatch.setattr(closed_maximum, "MOST_SEARCHED", 0)
    closed = getattr(estimator.fit(Y, by=by), method)()
    assert searched.searched and not closed.searched and list(closed) == list(searched)
    assert closed.log_density == pytest.approx(searched.log_density, abs=1e-8)
    for key in searched:
        np.testing.assert_allclose(closed[key], searched[key], rtol=1e-6)
        np.testing.assert_allclose(closed.se[key], searched.se[key], rtol=1e-4)


def test_a_wrong_closed_form_is_not_taken(monkeypatch):
    monkeypatch.setattr(closed_maximum, "MOST_SEARCHED", 0)
    right = InverseWishartLaw.mode
    monkeypatch.setattr(InverseWishartLaw, "mode", lambda law: {"cov": right(law)["cov"] * 1.001})
    assert be.MvNormal().fit(Y).mle().searched


def test_sixty_columns():
    rows = RNG.normal(size=(500, 60)) @ RNG.normal(size=(60, 60))
    mle, cov = be.MvNormal().fit(rows).mle(), np.cov(rows.T, bias=True)
    np.testing.assert_allclose(mle["cov"], cov, rtol=1e-8)
    right = stats.multivariate_normal(rows.mean(axis=0), cov).logpdf(rows).sum()
    assert mle.log_density == pytest.approx(right)
