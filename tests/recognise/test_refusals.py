"""Models that cannot be fitted as written get a reason, and their harmless twins a result."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_est as be
from bayes_est import Prior
from bayes_est.families import REGISTRY

X = np.arange(30.0)


@pytest.mark.parametrize(
    "observe",
    [
        lambda a: pm.Normal("y", a, 1, observed=pm.Minibatch(X, batch_size=5)),
        lambda a: pm.Normal("y", a * pm.Minibatch(X, batch_size=5), 1, observed=X[:5]),
        lambda a: pm.StudentT("y", 3, mu=a * pm.Minibatch(X, batch_size=5), observed=X[:5]),
        lambda a: pm.Normal("y", a, 1, observed=X, total_size=300),
        lambda a: pm.Normal("y", a + pm.Normal.dist(), 1, observed=X),
        lambda a: pm.Potential("y", -((a - pm.Minibatch(X, batch_size=5)) ** 2)),
    ],
)
@pytest.mark.filterwarnings("ignore:total_size not provided")
def test_randomness_outside_the_models_variables_is_refused(observe):
    with pm.Model() as model:
        observe(pm.Normal("a"))
    with pytest.raises(be.ModelError, match="minibatch"):
        be.from_pymc(model)


@pytest.mark.parametrize("family", [pm.Normal, pm.Logistic])
def test_a_column_observed_against_a_row_is_refused(family):
    with pm.Model() as model:
        family("y", pm.Normal("a") * pm.Data("x", X[:4]), 1, observed=X[:4, None])
    with pytest.raises(be.ModelError, match=r"shape \(4, 1\).*ravel"):
        be.from_pymc(model)


def test_a_name_alone_does_not_make_a_missing_value():
    with pm.Model() as model:
        pm.Normal("x_observed", pm.Normal("x_unobserved"), 1, observed=[1.0, 2.0])
        pm.Normal("z_unobserved", 3.0)
        pm.Normal("z_observed", 0, 1, observed=[0.5])
    mode = be.from_pymc(model).map()
    assert (mode["x_unobserved"], mode["z_unobserved"]) == pytest.approx((1, 3))


@pytest.mark.parametrize(
    "cov",
    [
        Prior("LKJCholeskyCov", eta=2, sd_dist=Prior("LogNormal", mu=1, sigma=0.3)),
        Prior("InverseWishart", nu=8, psi=20 * np.eye(2)),
    ],
    ids=lambda prior: prior.name,
)
def test_a_population_of_vectors(cov):
    rng, by = np.random.default_rng(0), np.arange(400) % 4
    y = 3 * rng.normal(size=(4, 2))[by] + rng.normal(size=(400, 2))
    estimator = be.MvNormal(mu=Prior("MvNormal", mu=[0, 0], cov=cov), cov=np.eye(2))
    fit = estimator.fit(y, by=by)
    post = fit.posterior(seed=1)
    assert post["mu_cov"].mean().shape == (2, 2)
    np.testing.assert_allclose(post["mu"].mean(), fit.mle()["mu"], atol=0.05)  # half an se
    with pytest.raises(be.ModelError, match="cov="):
        estimator.replace(mu=Prior("MvNormal", chol=cov)).fit(y, by=by).sample()


@pytest.mark.parametrize("name", ["Normal", "LogNormal", "MvNormal", "LinearRegression"])
def test_an_improper_group_in_a_recognised_model_is_named(name):
    example = REGISTRY[name].examples[0]
    by = np.arange(len(example.data)) == 0
    fit = be.from_pymc(REGISTRY[name]().fit(example.data, by=by, **example.extras).model)
    for call in (fit.exact, fit.posterior, fit.summary, fit.crosscheck):
        with pytest.raises(be.BayesEstError):
            call()


def test_update_remembers_exposures_that_average_one(tmp_path):
    fit = be.Poisson().fit([1, 4], exposure=[0.5, 1.5])
    for each in (fit, be.load(fit.save(tmp_path / "fit.nc")), be.Poisson().fit([2]).merge(fit)):
        with pytest.raises(be.DataError, match="exposure"):
            each.update([3])
        assert each.update([3], exposure=1).n == each.n + 1


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_mixture_of_whole_vectors_is_not_one_of_their_elements(size):
    y = np.array([1.0, 4, 2])[:size]
    with pm.Model() as model:
        parts = [pm.MvNormal.dist(np.full(size, centre), np.eye(size)) for centre in (0, 5)]
        pm.Normal("y", pm.Mixture("mu", [0.5, 0.5], parts), 3, observed=y)
    expected = np.log(stats.norm([[0], [5]], 10**0.5).pdf(y).prod(axis=1).mean())
    post = be.from_pymc(model).posterior(seed=1)
    assert abs(post.log_evidence - expected) < 1e-9 + 4 * post.log_evidence_se
