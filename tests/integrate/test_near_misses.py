"""Models that look integrable. Each is held to importance sampling of the whole model."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import bayes_est as be

RNG = np.random.default_rng(0)
GROUP, OTHER, X = np.arange(24) % 6, np.arange(24) // 6, RNG.normal(size=24)
Y = 1 + RNG.normal(size=6)[GROUP] + 0.5 * X + 0.6 * RNG.normal(size=24)
COUNTS = RNG.binomial(10, 1 / (1 + np.exp(1 - Y)))
EXACTLY, BY_GROUP, CONJUGATE = "being normal", "group by group", "being conjugate"


def spread(name="tau"):
    return pm.Gamma(name, 6, 6)


def u(name="u", groups=6):
    return pm.Normal(name, 0, spread(f"sd_{name}"), shape=groups)


def normal(mean, sigma=None):
    pm.Normal("y", mean, spread("sigma") if sigma is None else sigma, observed=Y)


def rates():
    return pm.Beta("p", 3 * spread("a"), 3 * spread("b"), shape=6)


def intensities():
    return pm.Gamma("lam", 4 * spread("a"), spread("b"), shape=6)


def scaled_noise():
    effect = u()[GROUP]
    normal(effect, pt.exp(0.2 * effect))


def a_potential():
    effect = u()
    pm.Potential("pull", -((effect - 1) ** 4) / 10)
    normal(effect[GROUP])


def a_potential_across_groups():
    effect = u()
    pm.Potential("pull", -(effect.sum() ** 4) / 1000)
    normal(effect[GROUP])


def used_twice():
    effect = u()
    normal(effect[GROUP] + X * effect[OTHER])


def squared():
    effect = u()[GROUP]
    normal(effect + 0.05 * effect * effect)


def in_two_likelihoods():
    effect = u()[GROUP]
    normal(effect)
    pm.Binomial("k", n=10, logit_p=effect - 1, observed=COUNTS)


def less_their_mean():
    effect = u()
    normal(1 + (effect - effect.mean())[GROUP])


def two_effects():
    pm.Binomial("k", n=10, logit_p=u()[GROUP] + X * u("v")[GROUP], observed=COUNTS)


MODELS = {
    "a link that is not linear": (lambda: normal(pt.softplus(u()[GROUP])), BY_GROUP),
    "a square": (squared, BY_GROUP),
    "an effect in the noise": (scaled_noise, BY_GROUP),
    "an effect used twice": (used_twice, EXACTLY),
    "effects less their mean": (less_their_mean, EXACTLY),
    "a Potential": (a_potential, BY_GROUP),
    "a Potential across groups": (a_potential_across_groups, None),
    "two likelihoods": (in_two_likelihoods, BY_GROUP),
    "two effects a group": (two_effects, BY_GROUP),
    "a running sum": (lambda: normal(pt.cumsum(u())[GROUP]), EXACTLY),
    "a running product": (lambda: normal(pt.cumprod(1 + u() / 4)[GROUP]), None),
    "a truncated population": (
        lambda: normal(pm.TruncatedNormal("u", 0, spread(), lower=-1, shape=6)[GROUP]),
        BY_GROUP,
    ),
    "a heavy-tailed population": (
        lambda: normal(pm.StudentT("u", nu=4, mu=0, sigma=spread(), shape=6)[GROUP]),
        BY_GROUP,
    ),
    "a heavy-tailed likelihood": (
        lambda: pm.StudentT("y", nu=8, mu=u()[GROUP], sigma=spread("sigma"), observed=Y),
        BY_GROUP,
    ),
    "censored rows": (
        lambda: pm.Censored("y", pm.Normal.dist(u()[GROUP], 0.8), 0, None, observed=Y.clip(0)),
        BY_GROUP,
    ),
    "a precision": (lambda: normal(pm.Normal("u", tau=spread(), shape=6)[GROUP]), EXACTLY),
    "data times the spread": (
        lambda: normal(X * spread() * pm.Normal("z", shape=6)[GROUP] + 1),
        EXACTLY,
    ),
    "noise by group": (
        lambda: normal(u()[GROUP], pm.Gamma("s", 9, 9, shape=2)[OTHER % 2]),
        EXACTLY,
    ),
    "logged rows": (lambda: pm.LogNormal("y", u()[GROUP], 0.7, observed=np.exp(Y)), EXACTLY),
    "beta rates": (lambda: pm.Binomial("k", n=10, p=rates()[GROUP], observed=COUNTS), CONJUGATE),
    "halved rates": (
        lambda: pm.Binomial("k", n=20, p=rates()[GROUP] / 2, observed=COUNTS),
        BY_GROUP,
    ),
    "rates with a floor": (
        lambda: pm.Binomial("k", n=10, p=0.01 + 0.99 * rates()[GROUP], observed=COUNTS),
        BY_GROUP,
    ),
    "gamma intensities": (
        lambda: pm.Poisson("k", intensities()[GROUP] * np.exp(0.2 * X), observed=COUNTS),
        CONJUGATE,
    ),
    "intensities and a background": (
        lambda: pm.Poisson("k", intensities()[GROUP] + 0.1, observed=COUNTS),
        BY_GROUP,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_what_is_integrated_is_right(name):
    build, how = MODELS[name]
    with pm.Model() as model:
        build()
    post = be.from_pymc(model).posterior(seed=1)
    whole = be.from_pymc(model, recognise=False).posterior(seed=2, source="importance")
    assert (how or "Importance") in post.method and ("Integrated" in post.method) == bool(how)
    assert abs(post.log_total - whole.log_total) < 4 * np.hypot(
        post.log_total_se, whole.log_total_se
    )
    for variable in whole:
        gap = (post[variable].mean() - whole[variable].mean()) / whole[variable].std()
        assert np.all(abs(gap) < 4.5 * (2 / 4000) ** 0.5), variable
