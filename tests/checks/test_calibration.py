import pymc as pm
import pytest

import bayes_est as be
from bayes_est import Prior

SKEWED = be.Poisson(mu=Prior("LogNormal", mu=1, sigma=0.5))


def test_a_right_computation_is_calibrated():
    result = be.calibrate(SKEWED, n=5, seed=1, runs=60)
    assert (result.verdict, result.ranks.shape) == ("agree", (60, 2)), result.reason
    assert len(result.plot().axes) == 2


def test_an_overconfident_likelihood_is_caught(monkeypatch):
    real = be.Poisson.collapsed
    monkeypatch.setattr(be.Poisson, "collapsed", lambda *args: 6 * real(*args))
    overconfident = be.Poisson(mu=Prior("Wald", mu=3, phi=2))
    assert be.calibrate(overconfident, n=5, seed=1, runs=50).verdict == "disagree"


def test_a_builder_of_pymc_models():
    def build(data):
        with pm.Model() as model:
            pm.Poisson("y", pm.Gamma("rate", 3, 1), observed=data)
        return model

    result = be.calibrate(build, n=4, seed=1, runs=50)
    assert result.verdict == "agree", result.reason
    assert result.ranks["rate"].nunique() > 25


@pytest.mark.parametrize(
    ("estimator", "columns"),
    [
        (be.Binomial(), {"trials": 3}),
        (be.Multinomial(p=Prior("Dirichlet", a=[1, 2])), {"trials": 7}),
        (be.Categorical(categories=["a", "b", "c"]), {}),
    ],
    ids=str,
)
def test_too_few_runs_are_inconclusive(estimator, columns):
    assert be.calibrate(estimator, n=4, seed=1, runs=3, **columns).verdict == "inconclusive"


def test_an_improper_prior_cannot_be_calibrated():
    with pytest.raises(be.ImproperPrior):
        be.calibrate(be.Normal(), n=5)
