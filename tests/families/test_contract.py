"""What every registered family and conjugate prior inherits."""

import copy
import dataclasses
import itertools
import pickle

import arviz as az
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import integrate

import bayes_est as be
from bayes_est.cli.catalogue import catalogue_markdown
from bayes_est.compiler.kernel import PYTHON
from bayes_est.distributions.base import is_discrete, log_density
from bayes_est.families import REGISTRY
from tests.families.integration import evidence_by_quadrature


class Case:
    def __init__(self, example):
        self.estimator = be.parse(example.model)
        self.data = np.array(example.data)
        self.extras = {name: np.array(column) for name, column in example.extras.items()}
        self.everything = np.arange(len(self.data))

    def columns(self, rows):
        return {name: column[rows] for name, column in self.extras.items()}

    def fit(self, rows=slice(None), **more):
        return self.estimator.fit(self.data[rows], **self.columns(rows), **more)

    def first_row(self):
        return self.fit().digest.rows[:1]


CASES = {
    f"{name}-{example.prior}": example
    for name, family in REGISTRY.items()
    for example in family.examples
}


@pytest.fixture(params=CASES, scope="module")
def case(request):
    return Case(CASES[request.param])


def assert_same_posterior(first, second):
    for name in set(first) - set(first.by_draws):
        np.testing.assert_allclose(first[name].mean(), second[name].mean(), rtol=1e-10)
        np.testing.assert_allclose(first[name].std(), second[name].std(), rtol=1e-10)
    assert first.log_evidence == pytest.approx(second.log_evidence, rel=1e-10, abs=1e-10)


def points(fit, count=5):
    draws = fit.exact().blocks[0].posterior.draw(np.random.default_rng(1), (count,))
    return [{name: value[i] for name, value in draws.items()} for i in range(count)]


def row_wise_logp(fit):
    model = fit.problem.statement.build_model()
    for rv in model.free_RVs:  # PyMC copies no model that has starting values
        model.set_initval(rv, None)
    model = remove_value_transforms(model)
    assert model.observed_RVs
    return model.compile_fn(model.logp(), mode=PYTHON)


def test_pymc_density_over_the_posterior_is_the_evidence(case):
    fit = case.fit()
    logp = row_wise_logp(fit)
    for point in points(fit):
        evidence = logp(point) - fit.exact().blocks[0].posterior.logpdf(point)
        assert evidence == pytest.approx(fit.exact().log_evidence, abs=1e-9)


def test_collapsed_density_equals_the_row_wise_one(case):
    fit = case.fit()
    logp = row_wise_logp(fit)
    for point in points(fit):
        assert sum(fit.problem.target.terms(point, ())) == pytest.approx(logp(point), abs=1e-9)


def test_evidence_agrees_with_quadrature(case):
    fit = case.fit()
    found, error = evidence_by_quadrature(fit)
    assert error < 2e-3
    assert fit.exact().log_evidence == pytest.approx(found, abs=max(error, 1e-9))


def assert_at_mode(estimate, mode):
    for name in estimate.variables:
        allowed = np.nan_to_num(1e-6 * estimate.se[name]) + 1e-14 * abs(mode[name])
        assert np.all(abs(estimate[name] - mode[name]) <= allowed)


def test_find_map_reaches_the_closed_form_mode_from_afar(case):
    fit = case.fit()
    target = fit.problem.target
    draws = fit.exact().blocks[0].posterior.draw(np.random.default_rng(2), (500,))
    furthest = fit.exact().blocks[0].posterior.logpdf(draws).argmin()
    start = {name: value[furthest][None] for name, value in draws.items()}
    density = dataclasses.replace(target.density, guesses=[start])
    estimate = dataclasses.replace(target, density=density).estimate("MAP", fit.problem.outcomes)
    assert_at_mode(estimate, fit.exact().mode)


def test_mle_is_the_closed_form_and_its_density_is_the_likelihood(case):
    fit = case.fit()
    mle, rows = fit.mle(), fit.digest.rows
    assert_at_mode(mle, fit.exact().blocks[0].flat_mode())
    single = {name: np.asarray(value)[None] for name, value in mle.items()}
    by_scipy = case.estimator.row_log_density(
        fit.problem.outcomes.at_rows(single, rows), rows
    ).sum()
    assert mle.log_density == pytest.approx(by_scipy, abs=1e-5)


def test_nuts_agrees_with_exact(case):
    check = case.fit().crosscheck(seed=1)
    assert (check.verdict, check.reference) == ("agree", "exact"), check.reason
    assert check.convergence.effective >= 4000
    assert {"density", "MAP", "location", "spread"} <= set(check.table.check)


def test_exact_draws_have_the_exact_moments(case):
    post = case.fit().exact()
    tree = post.draws(draws=5000, seed=3)
    for name in set(post) - set(post.by_draws):
        draws = tree.posterior[name].values.reshape(20_000, *np.shape(post[name].mean()))
        assert np.all(
            abs(draws.mean(0) - post[name].mean()) <= 4.5 * post[name].std() / 20_000**0.5
        )
        squares = (draws - post[name].mean()) ** 2
        assert np.all(abs(squares.mean(0) - post[name].var()) <= 4.5 * squares.std(0) / 20_000**0.5)
    assert len(az.summary(tree, kind="stats"))


def test_predictive_totals_one(case):
    fit, row = case.fit(), case.first_row()
    conditions = {name: value[0] for name, value in case.estimator.conditions(row).items()}
    predictive = case.estimator.predictive(fit.exact().blocks[0].posterior, **conditions)
    match case.estimator.kind:
        case "category":
            total = predictive.pmf(np.arange(row.width)).sum()
        case "count_vector":
            counts = itertools.product(range(int(conditions["trials"]) + 1), repeat=row.width)
            total = predictive.pmf(np.array(list(counts))).sum()
        case "vector":
            centre, scale = predictive.mean(), predictive.std()
            whole_plane = np.full(row.width, np.inf)
            total = integrate.cubature(
                lambda z: predictive.pdf(centre + scale * z), -whole_plane, whole_plane
            ).estimate * np.prod(scale)
        case _ if is_discrete(predictive):
            total = predictive.pmf(np.arange(100_000)).sum()
        case _:
            cuts = predictive.ppf([0, 0.01, 0.25, 0.5, 0.75, 0.99, 1])
            total = predictive.cdf(cuts[0]) + sum(  # a hurdle has mass at its least value
                integrate.quad(predictive.pdf, *ends)[0] for ends in itertools.pairwise(cuts)
            )
    assert total == pytest.approx(1, abs=1e-7)


def test_predictive_is_the_likelihood_averaged_over_the_posterior(case):
    fit, row = case.fit(), case.first_row()
    draws = case.estimator.complete(
        fit.exact().blocks[0].posterior.draw(np.random.default_rng(4), (40_000,))
    )
    densities = np.exp(log_density(fit.problem.outcomes.at_rows(draws, row), row.y))
    predictive = case.estimator.predictive(
        fit.exact().blocks[0].posterior, **case.estimator.conditions(row)
    )
    exact = np.exp(log_density(predictive, row.y)).item()
    assert abs(densities.mean() - exact) <= 4 * densities.std() / 40_000**0.5


def test_leave_one_out_equals_refits(case):
    whole = case.fit().exact()
    refits = [case.fit(case.everything != row).exact().log_evidence for row in case.everything]
    np.testing.assert_allclose(whole.loo(), whole.log_evidence - np.array(refits), atol=1e-9)


def test_weights_repeat_and_delete_rows(case):
    weights = np.resize([2, 1, 0, 3], len(case.data))
    weighted, copies = case.fit(weights=weights), np.repeat(case.everything, weights)
    assert_same_posterior(weighted.exact(), case.fit(copies).exact())
    first_copies = np.unique(copies, return_index=True)[1]
    np.testing.assert_allclose(weighted.exact().loo(), case.fit(copies).exact().loo()[first_copies])


def test_fractional_weights_pass_the_density_test(case):
    fit = case.fit(weights=np.resize([0.5, 1.25, 2], len(case.data)))
    table = fit.crosscheck(samples=fit.exact().draws(200, seed=1), seed=1).table
    assert table.passed[table.check == "density"].item()


def test_groups_are_separate_fits(case):
    by = np.resize(["b", "a"], len(case.data))
    grouped = case.fit(by=by)
    assert grouped.groups == ("a", "b")
    parts = [case.fit(by == label) for label in grouped.groups]
    for i, (label, part) in enumerate(zip(grouped.groups, parts, strict=True)):
        np.testing.assert_allclose(grouped.exact().loo()[by == label], part.exact().loo())
        for name in set(part.exact()) - set(part.exact().by_draws):
            np.testing.assert_allclose(grouped.exact()[name].mean()[i], part.exact()[name].mean())
    assert grouped.exact().log_evidence == pytest.approx(sum(p.exact().log_evidence for p in parts))
    check = grouped.crosscheck(seed=2)
    assert check.verdict == "agree", check.reason


@given(choices=st.data())
def test_any_split_in_any_order_is_one_fit(case, choices):
    order = np.array(choices.draw(st.permutations(case.everything)))
    cuts = sorted(choices.draw(st.lists(st.integers(0, len(order)), max_size=3)))
    first, *rest = np.split(order, cuts)
    updated = merged = case.fit(first)
    for rows in rest:
        updated = updated.update(case.data[rows], **case.columns(rows))
        merged = case.fit(rows).merge(merged)
    for fit in (updated, merged):
        assert fit.n == len(case.data)
        assert_same_posterior(fit.exact(), case.fit().exact())


def test_a_wrong_update_is_caught(case, monkeypatch):
    family = type(case.estimator)
    right = family.updated
    monkeypatch.setattr(family, "updated", lambda self, law, s: right(self, law, s.merge(s)))
    check = case.fit().crosscheck(seed=1)
    assert check.verdict == "disagree"
    failed = set(check.table.check[~check.table.passed])
    assert "density" in failed
    assert failed & {"location", "spread"}


def test_text_and_pickle_give_the_same_estimator(case):
    assert be.parse(str(case.estimator)) == case.estimator
    assert_same_posterior(pickle.loads(pickle.dumps(case.fit())).exact(), case.fit().exact())


def test_prior_predictive_and_pointwise_groups_suit_arviz(case):
    fit = case.fit()
    assert fit.prior_predictive(20, seed=1).prior_predictive["y"].shape[:3] == (1, 20, fit.n)
    tree = fit.exact().draws(draws=5000, seed=1, pointwise=True)
    inverse = np.exp(-tree.log_likelihood["y"].values.reshape(20_000, -1))
    assert tree.posterior_predictive["y"].shape[2:] == tree.observed_data["y"].shape
    # The harmonic mean of a row's likelihood is its leave-one-out density. Its variance can be
    # infinite, so only the row with the most even weights is compared.
    row = (inverse.std(0) / inverse.mean(0)).argmin()
    error = inverse[:, row].std() / 20_000**0.5
    if error:
        assert abs(inverse[:, row].mean() - np.exp(-fit.exact().loo()[row])) <= 4.5 * error


def test_the_catalogue_has_at_least_32_pairs():
    assert len(CASES) >= 32


@pytest.mark.parametrize(
    "name", [k for k in CASES if REGISTRY[k.split("-")[0]].kind in ("continuous", "count")]
)
def test_predictive_quantiles_moments_and_draws_agree(name):
    case = Case(CASES[name])
    conditions = {k: v[0] for k, v in case.estimator.conditions(case.first_row()).items()}
    predictive = case.estimator.predictive(case.fit().exact().blocks[0].posterior, **conditions)
    draws, levels = predictive.rvs(size=20_000, random_state=5), np.array([0.01, 0.3, 0.8, 0.999])
    points = predictive.ppf(levels)
    reached = predictive.cdf(points)
    np.testing.assert_allclose(reached + predictive.sf(points), 1)
    if is_discrete(predictive):
        sums = [predictive.pmf(np.arange(point + 1)).sum() for point in points]
        np.testing.assert_allclose(reached, sums, rtol=1e-10)
        assert np.all((predictive.cdf(points - 1) < levels) & (levels <= reached))
    else:
        np.testing.assert_allclose(reached, np.maximum(levels, predictive.cdf(predictive.ppf(0))))
        between = integrate.quad(predictive.pdf, *points[1:3], points=case.fit().digest.rows.y)
        assert between[0] == pytest.approx(reached[2] - reached[1])
    shares = (draws[:, None] <= points).mean(axis=0)
    assert np.all(abs(shares - reached) <= 4.5 * np.sqrt(reached * (1 - reached) / 20_000) + 1e-12)
    if np.isfinite(predictive.var()):
        assert abs(draws.mean() - predictive.mean()) <= 4.5 * predictive.std() / 20_000**0.5
        squares = (draws - predictive.mean()) ** 2
        assert abs(squares.mean() - predictive.var()) <= 4.5 * squares.std() / 20_000**0.5


def test_default_priors_give_a_posterior_and_survive_no_data(case):
    default = case.estimator.replace(prior=None, **dict.fromkeys(case.estimator.priors))
    fit = default.fit(case.data[:0], **case.columns(slice(0))).update(case.data, **case.extras)
    with np.errstate(all="ignore"):
        draws = fit.exact().blocks[0].posterior.draw(np.random.default_rng(1), (5,))
    gaps = np.sum(fit.problem.target.terms(draws, (5,)), axis=0) - fit.exact().blocks[
        0
    ].posterior.logpdf(draws)
    assert np.ptp(gaps) < 1e-9


def mixed(case):
    """The case with its prior mixed with another of the same kind; and both alone."""
    key, prior = ("prior", case.estimator.joint)
    if prior is None:
        *_, (key, prior) = case.estimator.priors.items()
    moved = {
        name: value + 1 if name == "mu" else value * 1.7 if name != "beta" else value
        for name, value in prior.arguments.items()
    }
    parts = [prior, be.Prior(prior.name, **moved)]
    cases = []
    for each in (be.Prior("Mixture", w=[0.3, 0.7], comp_dists=parts), *parts):
        cases.append(copy.copy(case))
        cases[-1].estimator = case.estimator.replace(**{key: each})
    return cases


def test_a_mixture_of_conjugate_priors_is_conjugate(case):
    mixture, *parts = mixed(case)
    post, evidences = mixture.fit().exact(), [part.fit().exact().log_evidence for part in parts]
    masses = np.log([0.3, 0.7]) + evidences
    assert post.log_evidence == pytest.approx(np.logaddexp(*masses))
    law = getattr(post.law, "parts", [post.law])[-1]
    np.testing.assert_allclose(law.weights, np.exp(masses - post.log_evidence))
    test_leave_one_out_equals_refits(mixture)
    test_exact_draws_have_the_exact_moments(mixture)
    test_predictive_is_the_likelihood_averaged_over_the_posterior(mixture)
    test_text_and_pickle_give_the_same_estimator(mixture)
    by = np.resize(["b", "a"], len(case.data))
    grouped, alone = mixture.fit(by=by).exact(), mixture.fit(by == "b").exact()
    np.testing.assert_allclose(grouped.loo()[by == "b"], alone.loo())
    for name in set(alone) - set(alone.by_draws):
        np.testing.assert_allclose(grouped[name].std()[1], alone[name].std())
        np.testing.assert_allclose(grouped.mode[name][1], alone.mode[name])


def test_pymc_confirms_a_mixture(case):
    check = mixed(case)[0].fit().crosscheck(seed=1)
    assert (check.verdict, check.reference) == ("agree", "exact"), check.reason
    assert {"density", "MAP", "location"} <= set(check.table.check), check.notes


def test_the_manual_lists_the_registry(root):
    page = (root / "docs" / "families.md").read_text()
    assert catalogue_markdown() in page, "run: python -m reports.families"
    assert [name for name in REGISTRY if f"`{name}`" not in page] == []
