"""Orders, walls, circles and truncations: ranges that the log density alone does not state."""

import numpy as np
import pymc as pm
import pytest
from pymc.distributions import transforms
from scipy import integrate, optimize, special, stats

import bayes_est as be
from bayes_est import Prior

ANGLES = np.array([3, -3.05, 2.9, -2.95, 3.1, -3.1, 2.8, -2.85])


def ordered_pair(y=(0.2, 0.1), transform=transforms.ordered, prior=pm.Normal, start=(0.5, 1)):
    with pm.Model() as model:
        c = prior("c", 0, 1, shape=2, default_transform=transform, initval=np.array(start, float))
        pm.Normal("y", c, 1, observed=np.array(y))
    return be.from_pymc(model)


def test_quadrature_honours_an_order():
    fit = ordered_pair()
    post, gap = fit.quadrature(), stats.truncnorm(0.05, np.inf, -0.05).mean()
    np.testing.assert_allclose(post["c"].mean(), [0.075 - gap / 2, 0.075 + gap / 2], atol=1e-6)
    np.testing.assert_allclose(post["c"].mean(), [-0.315, 0.465], atol=1e-3)
    unordered = stats.norm(0, 2**0.5).logpdf([0.2, 0.1]).sum()
    assert post.log_evidence == pytest.approx(unordered + np.log(2 * special.ndtr(-0.05)), abs=1e-6)
    assert (np.diff(post.draws(seed=1)["posterior"]["c"]) > 0).all()
    assert fit.crosscheck(seed=1).verdict == "agree"


def test_quadrature_honours_a_falling_order_of_positive_numbers():
    falling = transforms.Ordered(positive=True, ascending=False)
    fit = ordered_pair((1.0, 1.5), falling, pm.LogNormal, (2, 1))

    def mass(power):
        def density(low, high):
            c = np.array([high, low])
            return high**power * np.exp(
                (-np.log(c) - np.log(c) ** 2 / 2 - (c - [1, 1.5]) ** 2 / 2).sum()
            )

        return integrate.dblquad(density, 0, 12, 0, lambda high: high)[0]

    assert fit.quadrature()["c"].mean()[0] == pytest.approx(mass(1) / mass(0), rel=1e-6)


def test_an_ordered_mixture_agrees():
    y = [-0.9, -0.3, 0.1, 0.4, 1.2, 0.8, -1.4, 0.3]
    with pm.Model() as model:
        c = pm.Normal("c", 0, 2, shape=2, transform=transforms.ordered, initval=[-1.0, 1])
        pm.NormalMixture("y", [0.5, 0.5], c, 1, observed=y)
    assert be.from_pymc(model).crosscheck(seed=1).verdict == "agree"


def test_a_bound_that_moves_with_another_unknown_is_never_ignored():
    with pm.Model() as model:
        a = pm.Normal("a")
        above = transforms.Interval(bounds_fn=lambda *inputs: (inputs[2] * 1.0, None))
        b = pm.Normal("b", mu=a, default_transform=above, initval=1.0)
        pm.Normal("y", pm.math.stack([a, b]), 1, observed=[0.2, 0.1])
    with pytest.raises(be.NoReference):
        be.from_pymc(model).quadrature()


@pytest.mark.parametrize(
    ("estimator", "data"),
    [
        (be.Poisson(mu=Prior("Normal", mu=0.5, sigma=2)), [2, 0, 3]),
        (be.Bernoulli(p=Prior("Normal", mu=0.8, sigma=0.5)), [1, 0, 1]),
        (be.Uniform(lower=0, upper=Prior("Normal", mu=1, sigma=3)), [0.5, 2.0]),
        (be.Pareto(alpha=2, m=Prior("Normal", mu=1, sigma=3)), [1.5, 2.0]),
        (be.Normal(mu=Prior("Cauchy", alpha=0, beta=1), sigma=Prior("Normal", mu=1)), [0.5, 2, 1]),
    ],
    ids=str,
)
def test_one_model_has_one_evidence(estimator, data):
    fit = estimator.fit(data)
    ((name, prior), *others) = estimator.priors.items()
    evidence = fit.quadrature().log_evidence
    assert be.from_pymc(fit.model).quadrature().log_evidence == pytest.approx(evidence, abs=1e-6)
    if not others:
        normal, top = stats.norm(prior["mu"], prior["sigma"]), 1 if name == "p" else 30

        def joint(x):
            row = estimator.likelihood(estimator.known | {name: x}, exposure=1)
            return normal.pdf(x) * (row.pmf if hasattr(row, "pmf") else row.pdf)(data).prod()

        total, _ = integrate.quad(joint, 0, top, points=[x for x in data if 0 < x < top] or None)
        assert evidence == pytest.approx(np.log(total / np.ptp(normal.cdf([0, top]))), abs=1e-6)


@pytest.mark.parametrize(
    "prior", [lambda: pm.VonMises("mu", 0, 1e-6), lambda: pm.Uniform("mu", -np.pi, np.pi)]
)
def test_an_angle_is_not_cut_at_pi(prior):
    with pm.Model() as model:
        pm.VonMises("y", prior(), 20, observed=ANGLES)
    fit, centre = be.from_pymc(model), np.angle(np.exp(1j * ANGLES).sum())
    summary = fit.summary(seed=1).loc["mu"]
    assert centre == pytest.approx(3.123, abs=1e-3)
    np.testing.assert_allclose(
        summary[["mle", "map", "quadrature_mean"]].astype(float), centre, 1e-6
    )
    assert abs(summary.mcmc_mean - centre) < 4 * summary.mcmc_sd / summary.ess_bulk**0.5
    assert fit.crosscheck(seed=1).verdict == "agree"
    wrapped = fit.sample(seed=2, draws=2000)
    wrapped["posterior"]["mu"] = (wrapped["posterior"]["mu"] + np.pi) % (2 * np.pi) - np.pi
    assert fit.crosscheck(samples=wrapped).verdict == "agree"


def test_a_von_mises_prior_on_a_plain_mean_is_a_range():
    with pm.Model() as model:
        pm.Normal("y", pm.VonMises("mu", 0, 1), 1, observed=[3.0, 3.5])
    moments = [
        integrate.quad(lambda x, k=k: x**k * np.exp(np.cos(x) - (x - 3.25) ** 2), -np.pi, np.pi)[0]
        for k in (0, 1)
    ]
    fit = be.from_pymc(model)
    assert fit.quadrature()["mu"].mean() == pytest.approx(moments[1] / moments[0])
    assert fit.crosscheck(seed=1).verdict == "agree"


@pytest.mark.parametrize("n", [2, 3])
def test_constant_cells_are_not_stuck_chains(n):
    with pm.Model() as model:
        pm.LKJCorr("c", n=n, eta=3)
    fit = be.from_pymc(model)
    assert fit.sample(seed=1)["posterior"].attrs["convergence_problems"] == ""
    assert "c[0, 0]" not in fit.posterior(seed=1).summary().index


def test_a_maximum_on_the_edge_of_an_order():
    mle = ordered_pair().mle()
    np.testing.assert_allclose(mle["c"], [0.15, 0.15], rtol=1e-7)
    assert mle.boundary["c"].all() and np.isnan(mle.se["c"]).all()
    with pm.Model() as model:
        c = pm.Flat("c", shape=4, transform=transforms.ordered, initval=np.arange(4.0))
        pm.Normal("y", c, 1, observed=[0.0, 2, 1, 5])
    mle = be.from_pymc(model).mle()
    np.testing.assert_allclose(mle["c"], optimize.isotonic_regression([0, 2, 1, 5]).x, atol=1e-7)
    assert list(mle.boundary["c"]) == [False, True, True, False]


def walled(inside):
    with pm.Model() as model:
        a, b = pm.Normal("a"), pm.Normal("b")
        pm.Potential("wall", pm.math.switch(inside(a, b), 0, -np.inf))
        pm.Normal("y", a + b * np.array([0, 1.0]), 1, observed=[0.1, 0.2])
    return be.from_pymc(model)


@pytest.mark.parametrize(
    ("inside", "wall"), [(lambda a, b: a > 1, 1), (lambda a, b: a <= -40, -40)]
)
def test_a_maximum_against_a_wall(inside, wall):
    mode = walled(inside).map()
    assert (mode["a"], mode["b"]) == pytest.approx((wall, (0.2 - wall) / 2), rel=1e-7)
    assert mode.boundary["a"] and not mode.boundary["b"]


def test_a_point_along_a_slanting_wall_is_not_taken_for_the_maximum():
    with pytest.raises(be.NoOptimum, match="wall"):
        walled(lambda a, b: a + 3 * b > 2).map()
