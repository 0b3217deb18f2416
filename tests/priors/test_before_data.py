import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import bayes_est as be
from bayes_est import Prior
from bayes_est.compiler.unroll import evaluate
from bayes_est.families import REGISTRY
from bayes_est.priors.from_scipy import _READINGS
from bayes_est.priors.prior import as_prior

SHAPES = {"triang": [0.3], "truncnorm": [-1, 2]}


@pytest.mark.parametrize("name", _READINGS)
def test_a_scipy_prior_has_its_density_in_pymc(name):
    family, takes = getattr(stats, name), _READINGS[name][1].__code__.co_varnames
    shapes = SHAPES.get(name, [2.5, 1.5][: family.numargs])
    frozen = family(*shapes, **{k: v for k, v in {"loc": -0.7, "scale": 1.9}.items() if k in takes})
    prior, x = as_prior(frozen), frozen.ppf([0.1, 0.5, 0.8])
    logs = evaluate([pm.logp(getattr(pm, prior.name).dist(**prior.arguments), x)], {})[0]
    np.testing.assert_allclose(logs, frozen.logpdf(x), rtol=1e-6)


def test_scipy_priors_keep_the_closed_form():
    assert be.Bernoulli(p=stats.beta(2, b=3)) == be.Bernoulli(p=Prior("Beta", alpha=2, beta=3))
    assert be.Multinomial(p=stats.dirichlet([1, 2])) == be.parse(
        "Multinomial(p=Dirichlet(a=[1, 2]))"
    )
    vectors = be.MvNormal(mu=[0, 0], cov=stats.invwishart(4, np.eye(2))).fit([[1, 2], [0, 1]])
    np.testing.assert_allclose(vectors.exact()["cov"].mean(), np.array([[2, 2], [2, 6]]) / 3)
    yesterday = be.Bernoulli().fit([1, 0, 1]).exact()["p"]
    assert be.Bernoulli(p=yesterday).fit([1]).exact()["p"].mean() == pytest.approx(4 / 6)


@pytest.mark.parametrize(
    "frozen",
    [
        stats.gamma(2, loc=1),
        stats.poisson(2),
        stats.norm,
        stats.norm(0, -1),
        stats.beta(1, 2, scale=3),
    ],
)
def test_what_pymc_lacks_is_refused(frozen):
    with pytest.raises(be.ModelError, match="SciPy"):
        be.Poisson(mu=frozen)


@pytest.mark.parametrize("family", REGISTRY)
def test_every_family_predicts_before_data(family):
    example = REGISTRY[family].examples[0]
    estimator = be.parse(example.model)
    given = {"data": example.data} if estimator.takes_predictors else {"n": 7}
    given |= {"trials": 9} if "trials" in estimator.extras else {}
    tree = estimator.prior_predictive(30, seed=1, **given)
    assert set(tree.children) == {"prior", "prior_predictive"}
    assert tree.prior_predictive["y"].shape[:3] == (1, 30, given.get("n", len(example.data)))


def test_the_prior_predictive_is_the_closed_form():
    by = pd.Series(["A", "B", "B"])
    tree = be.Binomial(p=stats.beta(2, 5)).prior_predictive(4000, seed=1, trials=40, by=by)
    y, expected = tree.prior_predictive["y"].values[0], stats.betabinom(40, 2, 5)
    assert np.all(abs(y.mean(axis=0) - expected.mean()) < 4.5 * expected.std() / 4000**0.5)
    assert list(tree.prior["p"].group) == ["A", "B"]


def test_placeholder_rows_restrict_nothing():
    upper = be.Uniform(lower=0, upper=stats.uniform(0, 0.01)).prior_predictive(2000, seed=1).prior
    assert stats.kstest(upper["upper"].values[0], stats.uniform(0, 0.01).cdf).pvalue > 1e-3
    tree = be.Pareto(alpha=stats.gamma(9), m=1000).prior_predictive(20, seed=1)
    assert tree.prior_predictive["y"].min() >= 1000
    with pytest.raises(be.ImproperPrior):
        be.Normal().prior_predictive()
