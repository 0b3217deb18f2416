"""The parts of a classifier whose classes, or columns, share a spread."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_est as be

RNG = np.random.default_rng(0)
BY = np.repeat(["a", "b", "c"], [5, 9, 6])
X = RNG.normal(size=(20, 2)) @ [[1, 0.6], [0, 2]] + 2 * (BY == "b")[:, None]


def by_refits(estimator, rows, by):
    def density(i):
        rest = np.arange(len(rows)) != i
        return (
            estimator.fit(rows[rest], by=by[rest]).exact().predictive(group=by[i]).logpdf(rows[i])
        )

    return [density(i) for i in range(len(rows))]


def test_loo_of_a_shared_covariance_equals_refits():
    fit = be.GaussianClassifier("shared").fit(X, BY).fits_["0+1"]
    assert_allclose(fit.exact().loo(), by_refits(fit.estimator, X, BY))


def test_loo_of_a_spherical_class_equals_refits():
    fit = be.GaussianClassifier("spherical").fit(X, BY).fits_["a"]
    assert_allclose(fit.exact().loo(), by_refits(fit.estimator, X[:5].ravel(), np.tile([0, 1], 5)))


@pytest.mark.parametrize(("covariance", "name"), [("shared", "0+1"), ("spherical", "b")])
def test_a_part_can_be_saved(covariance, name, tmp_path):
    fit = be.GaussianClassifier(covariance).fit(X, BY).fits_[name]
    loaded = be.load(fit.save(tmp_path / "part.nc"))
    assert_allclose(loaded.exact()["mu"].interval(0.9), fit.exact()["mu"].interval(0.9))
    assert loaded.exact().log_evidence == pytest.approx(fit.exact().log_evidence)


def test_the_evidence_is_that_of_one_matrix_t():
    mu, kappa, nu, psi = np.array([0.5, -1]), 0.7, 4.5, np.array([[2, 0.5], [0.5, 3]])
    prior = be.Prior("NormalInverseWishart", mu=mu, kappa=kappa, nu=nu, psi=psi)
    rows = np.eye(20) + (BY[:, None] == BY) / kappa
    expected = stats.matrix_t(np.tile(mu, (20, 1)), rows, psi, df=nu - 1).logpdf(X)
    fit = be.MvNormal(prior=prior).fit(X, by=BY, shared="cov")
    assert fit.exact().log_evidence == pytest.approx(expected)


@pytest.mark.parametrize(
    "prior",
    [None, be.Prior("NormalWishart", mu=0, kappa=0.5, nu=4, V=np.eye(2))],
    ids=["cov", "tau"],
)
def test_pymc_confirms_a_shared_covariance(prior):
    fit = be.MvNormal(prior=prior).fit(X, by=BY, shared="cov")
    check = fit.crosscheck(seed=1)
    assert (check.verdict, check.reference) == ("agree", "exact"), check.reason
    assert {"density", "MLE", "MAP"} <= set(check.table.check)
    assert_allclose(fit.exact().loo(), by_refits(fit.estimator, X, BY))
