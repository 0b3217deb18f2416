import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_est as be

METHODS = ["zca", "pca", "cholesky"]


@pytest.mark.parametrize("method", METHODS)
def test_whitening(method, blobs):
    X = blobs[0]
    whitener = be.Whitener(method=method).fit(X)
    Z = whitener.transform(X)
    assert_allclose(np.cov(Z.T, bias=True), np.eye(3), atol=1e-12)
    assert_allclose(Z.mean(axis=0), 0, atol=1e-12)
    assert_allclose(whitener.inverse_transform(Z), X, atol=1e-12)
    assert_allclose(be.Whitener(method=method).fit_transform(X * [1e-9, 1, 1e9]), Z, atol=1e-10)
    frame = pd.DataFrame(X, columns=list("abc"))
    streamed = be.Whitener(method=method).fit(frame[i : i + 7] for i in range(0, 39, 7))
    assert_allclose(streamed.transform(frame[list("cab")]), Z, atol=1e-10)


@pytest.mark.parametrize("method", METHODS)
def test_singular_data_can_be_whitened_and_recovered(method, blobs):
    X = np.column_stack([blobs[0], blobs[0].sum(axis=1), np.full(39, 7.0)])
    whitener = be.Whitener(method=method).fit(X)
    variances = np.linalg.eigvalsh(np.cov(whitener.transform(X).T, bias=True))
    assert whitener.rank_ == 3
    assert_allclose(variances, [0, 0, 1, 1, 1], atol=1e-9)
    assert_allclose(whitener.inverse_transform(whitener.transform(X + 1)), X + 1, atol=1e-9)
    assert be.Whitener("bayes", method).fit(X).rank_ == 5


def test_whitening_by_the_posterior(blobs):
    X, psi = blobs[0], np.diag([2.0, 9, 1])
    estimator = be.MvNormal(mu=[0, 40, -3], cov=be.Prior("InverseWishart", nu=6, psi=psi))
    posterior = stats.invwishart(6 + 39, psi + (X - [0, 40, -3]).T @ (X - [0, 40, -3]))
    for rule, cov in (("bayes", posterior.mean()), ("map", posterior.mode())):
        whitener = be.Whitener(rule, estimator=estimator).fit(np.vstack([X, [np.nan, 0, 0]]))
        assert_allclose(whitener.whitening_ @ cov @ whitener.whitening_.T, np.eye(3), atol=1e-12)
        assert whitener.n_missing_ == 1


def test_the_three_hypotheses():
    space = be.Hypotheses({"h1": "-", "h2": "+", "h3": "+"}, prior=[0.4, 0.3, 0.3])
    assert (space.map(), space.predict(rule="map"), space.predict()) == ("h1", "-", "+")
    assert space.predict_proba().to_dict() == pytest.approx({"+": 0.6, "-": 0.4})
    rng = np.random.default_rng(0)
    share = np.mean([space.predict(rule="gibbs", seed=rng) == "+" for _ in range(600)])
    assert abs(share - 0.6) < 4 * np.sqrt(0.24 / 600)
    assert "h1  0.4" in repr(space)


def test_updating_noisy_hypotheses():
    coins = be.Hypotheses({p: {"H": p, "T": 1 - p} for p in (0.2, 0.5, 0.9)}, [0.05, 0.9, 0.05])
    later = coins.update(list("HHT")).update(["H", None, "H"])
    joint = np.array([0.05, 0.9, 0.05]) * [p**4 * (1 - p) for p in (0.2, 0.5, 0.9)]
    assert_allclose(later.posterior, joint / joint.sum())
    assert later.log_evidence == pytest.approx(np.log(joint.sum()))
    assert (later.n, coins.n, later.map(), later.mle()) == (5, 0, 0.5, 0.9)
    assert coins.update(["H", "T"] * 2000).posterior[0.5] == 1


def test_gibbs_errs_at_most_twice_as_often_as_bayes():
    space = be.Hypotheses({t: lambda x, t=t: x >= t for t in range(6)})
    space = space.update([0, 5], [False, True])
    assert space.posterior.tolist() == pytest.approx([0, 0.2, 0.2, 0.2, 0.2, 0.2])
    rng, truths = np.random.default_rng(0), np.tile(np.arange(1, 6), 100)
    gibbs = np.mean([space.predict(1, "gibbs", rng) != (t <= 1) for t in truths])
    bayes = np.mean([space.predict(1) != (t <= 1) for t in truths[:5]])
    assert bayes < gibbs < 2 * bayes
    with pytest.raises(be.DataError, match="row 1"):
        space.update([2, 3], [True, False])
    with pytest.raises(be.DataError, match="need an input"):
        space.predict()
    with pytest.raises(be.ModelError, match="sum to 1"):
        be.Hypotheses(["a", "b"], [0.5, 0.6])
