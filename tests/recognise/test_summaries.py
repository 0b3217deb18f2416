"""A prediction for a new row does not depend on the other new rows."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import bayes_est as be

RNG = np.random.default_rng(5)
X, TABLE, GROUP = RNG.uniform(1, 5, 12), RNG.normal(size=(12, 3)), np.arange(12) % 3
Y, NEW = 30 - 4 * X + RNG.normal(size=12), np.array([2.0, 7.0])


def line(column, x=X):
    with pm.Model() as model:
        mu = pm.Flat("a") + pm.Flat("b") * column(pm.Data("x", x))
        pm.Normal("y", mu, 1, observed=Y, shape=mu.shape)
    return be.from_pymc(model)


def at(fit, values, **new):
    return fit.problem.outcomes.plug_in(values, **new).mean()


def test_every_predictive_of_a_centred_line_is_that_of_least_squares():
    fit, expected = line(lambda x: x - x.mean()), np.polyval(np.polyfit(X, Y, 1), NEW)
    for result in (fit.exact(), fit.mle(), fit.quadrature()):
        np.testing.assert_allclose(result.predictive(x=NEW).mean(), expected, rtol=1e-5)
    draws = {"a": np.array([1.0, 3.0]), "b": np.array([2.0, 4.0])}
    averaged = fit.problem.outcomes.averaged(draws, np.full(2, 0.5), x=NEW)
    np.testing.assert_allclose(averaged.mean(), 2 + 3 * (NEW - X.mean()))


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (lambda x: (x - x.mean()) / x.std(), (NEW - X.mean()) / X.std()),
        (lambda x: (x - x.min()) / (x.max() - x.min()), (NEW - X.min()) / np.ptp(X)),
        (lambda x: x - x.sum() / x.shape[0], NEW - X.mean()),
        (lambda x: x / pt.sqrt(x @ x), NEW / np.linalg.norm(X)),
        (lambda x: x - pt.median(x), NEW - np.median(X)),
        (lambda x: x - x[0], NEW - X[0]),
        (lambda x: x - x[x > 3].mean(), NEW - X[X > 3].mean()),
        (lambda x: pt.stack([pt.ones(x.shape[0]), x], axis=1) @ np.ones(2), 1 + NEW),
    ],
)
def test_summaries_keep_their_fitted_values(column, expected):
    np.testing.assert_allclose(at(line(column), {"a": 0.0, "b": 1.0}, x=NEW), expected)


def test_columns_are_summarised_and_rows_are_their_own():
    fit = line(lambda x: ((x - x.mean(0)) / x.std(0)) @ np.ones(3) + x.max(1) + x[:, 0], TABLE)
    new = TABLE[:3] + 1
    expected = ((new - TABLE.mean(0)) / TABLE.std(0)).sum(1) + new.max(1) + new[:, 0]
    np.testing.assert_allclose(at(fit, {"a": 0.0, "b": 1.0}, x=new), expected)


def test_summaries_with_unknowns_groups_and_a_prior_that_reads_the_data():
    with pm.Model() as model:
        x, group = pm.Data("x", X), pm.Data("group", GROUP)
        effect = pm.Normal("b", 0, 1 / x.std(), shape=3)[group] * x
        parts = [pm.Normal.dist(effect - effect.mean(), s) for s in (1, 2)]
        pm.Mixture("y", [0.5, 0.5], parts, observed=Y)
    b = np.array([1.0, 2.0, 3.0])
    predictive = be.from_pymc(model).problem.outcomes.plug_in({"b": b}, x=NEW, group=[2, 0])
    centres = b[[2, 0]] * NEW - (b[GROUP] * X).mean()
    np.testing.assert_allclose(predictive.pdf(centres), 0.75 / np.sqrt(2 * np.pi))
    assert np.all(abs(predictive.mean() - centres) < 5 * np.sqrt(2.5 / 4000))


@pytest.mark.parametrize(
    "column",
    [
        pt.cumsum,
        pt.sort,
        lambda x: x - pt.roll(x, 1),
        lambda x: x[::-1],
        lambda x: x * pt.arange(x.shape[0]),
        lambda x: np.tri(12) @ x,
        lambda x: abs(x[:, None] - x).sum(1),
    ],
)
def test_rows_that_depend_on_each_other_are_refused(column):
    fit, values = line(column), {"a": 0.0, "b": 1.0}
    with pytest.raises(be.ModelError, match="one row of x depend on others"):
        at(fit, values, x=X + 1)
    np.testing.assert_array_equal(at(fit, values, x=X), at(fit, values))


def test_group_means_and_a_table_of_groups_keep_their_fitted_summaries():
    with pm.Model() as model:
        x, group, u = pm.Data("x", X), pm.Data("group", GROUP), pm.Data("u", [1.0, 2.0, 6.0])
        means = pt.zeros(3)[group].inc(x) / pt.zeros(3)[group].inc(1.0)
        mu = x - means[group] + (u - u.mean())[group]
        pm.Normal("y", pm.Normal("b") * mu, 1, observed=Y)
    found = at(be.from_pymc(model), {"b": 1.0}, x=NEW, group=[1, 0], u=[10.0, 20.0])
    np.testing.assert_allclose(found, NEW - [X[1::3].mean(), X[::3].mean()] + [17, 7])


def test_data_that_only_enter_through_a_summary_are_not_silently_ignored():
    with pytest.raises(be.ModelError, match="only through summaries"):
        at(line(lambda x: X * x.mean()), {"a": 0.0, "b": 1.0}, x=NEW)


@pytest.mark.parametrize("new", [NEW, X, X + 1])
def test_missing_outcomes_do_not_mask_new_rows(new):
    y = np.where(GROUP == 1, np.nan, Y)
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        x = pm.Data("x", X)
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * (x - x.mean()), 1, observed=y)
    fit = be.from_pymc(model)
    expected = np.polyval(np.polyfit(X[GROUP != 1], Y[GROUP != 1], 1), new)
    for result in (fit.exact(), fit.mle()):
        np.testing.assert_allclose(result.predictive(x=new).mean(), expected, rtol=1e-6)
