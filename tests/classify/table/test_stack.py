"""The stack: its leave-one-out scores, its weights, and all that other classifiers do."""

from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import check_estimator

import bayes_est as be
from bayes_est.classify.table import blend, joint, stacked
from bayes_est.classify.table.mixed import MixedColumns

ALONE = {
    "naive": be.NaiveBayes(),
    "shared": be.GaussianClassifier("shared"),
    "full": be.GaussianClassifier("full"),
    "shared+logs": be.GaussianClassifier("shared", logs=True),
    "full+logs": be.GaussianClassifier("full", logs=True),
}


def normal_classes(n, sds, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    X = rng.standard_normal((n, 4)) * np.array(sds)[y, None] + 0.7 * y[:, None] * [1, 0, 0, -1]
    return X @ (np.eye(4) + 0.6), y


def test_check_estimator():
    results = check_estimator(be.StackedClassifier(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


@pytest.mark.parametrize("name", ALONE)
def test_leave_one_out_matches_refits(name, mixed):
    X, y = mixed[0][:80], mixed[1][:80]
    model = clone(ALONE[name]).set_params(class_prior="uniform").fit(X, y)
    logs = model._left_out_log_densities(model._readings(X), y, np.ones(len(y)))
    rows = range(0, 80, 4)
    found, fitted = special.softmax(logs, axis=1)[rows], model.predict_proba(X)[rows]
    refits = [model.fit(X.drop(i), np.delete(y, i)).predict_proba(X[i : i + 1])[0] for i in rows]
    # A refit also chooses the priors' strengths again, and completes the other rows again.
    assert abs(found - refits).mean() < 0.3 * abs(fitted - refits).mean()


@pytest.mark.parametrize("kind", ["shared", "full"])
def test_leave_one_out_is_exact_under_a_fixed_prior(kind, blobs):
    X, y = blobs
    model = be.GaussianClassifier(kind).fit(X, y)
    (factor,), rows = model._factors, X.copy()
    assert isinstance(factor, MixedColumns)
    pooling, estimator = factor.data.pooling, model.fits_["x"].estimator
    for array in (pooling.from_all, pooling.from_others, pooling.diagonal):
        array[:] = 0
    rows[::2, 1] = np.nan
    found = factor.left_out(factor.read(model._table(rows)), y, np.ones(len(y)))
    for i in range(6):
        rest = np.delete(X, i, axis=0), np.delete(y, i)
        centre = np.mean([rest[0][rest[1] == k].mean(axis=0) for k in range(3)], axis=0)
        law = be.GaussianClassifier(kind, estimator).fit(*rest)._factors[0].part.closed_form
        law, seen = law.take(slice(None)), ~np.isnan(rows[i])
        mean = law.mean + (centre - pooling.law.mean) * (pooling.law.kappa / law.kappa)[:, None]
        for k in range(3):
            df = law.nu[k] - 2
            shape = (law.psi[k] * (1 + 1 / law.kappa[k]) / df)[np.ix_(seen, seen)]
            expected = stats.multivariate_t(mean[k, seen], shape, df).logpdf(rows[i, seen])
            assert found[i, k] == pytest.approx(expected, rel=1e-9)


def trusted(law, scored, members):
    """Log probabilities from these members, with none of the class shares."""
    law = replace(law, support=np.where(blend.TRUSTS == 1, 0, -1e3))
    some = replace(scored, logs=[scored.logs[law.members.index(name)] for name in members])
    return law.log_ratios(some, list(members)) + np.log(scored.shares)


def test_the_blend_maximises_the_log_score_of_its_own_predictions():
    rng, names = np.random.default_rng(0), ("a", "b")
    truth, counts = rng.integers(3, size=200), rng.integers(1, 4, 200) * 1.0
    logs = [scale * (rng.standard_normal((200, 3)) + np.eye(3)[truth]) for scale in (1, 8)]
    scored = blend.Scored(logs, rng.random(200), np.array([0.2, 0.3, 0.5]))
    prior = blend.Blend.prior(names, (0, 1, 2), None)

    def loss(theta):
        trial = replace(prior, mean=theta.reshape(2, -1))
        both, a, b = (trusted(trial, scored, members) for members in (names, "a", "b"))
        assert_allclose(np.exp(both).sum(axis=1), 1)
        step, logs = theta - prior.mean.ravel(), both + (a + b) / 2
        return step @ prior.precision @ step / 2 - logs[np.arange(200), truth] @ counts

    expected = optimize.minimize(loss, prior.mean.ravel()).x
    assert_allclose(prior.given(scored, truth, counts).mean.ravel(), expected, atol=1e-3)


def test_the_shrinkage_is_a_posterior_mean():
    rng, shares = np.random.default_rng(0), np.array([0.4, 0.6])
    truth, counts = rng.integers(2, size=20), rng.integers(1, 3, 20) * 1.0
    scored = blend.Scored([rng.standard_normal((20, 2))], np.ones(20), shares)
    found = blend.Blend.prior(("a",), (0, 1), None).given(scored, truth, counts)
    p = np.exp(trusted(found, scored, "a"))

    def likelihood(e):
        ratios = ((1 - e) * p + e * shares)[np.arange(20), truth] / shares[truth]
        return np.prod(ratios ** (counts / 2))

    jeffreys = stats.beta(0.5, 0.5)
    evidence = jeffreys.expect(likelihood) + likelihood(1)
    e = (jeffreys.expect(lambda e: e * likelihood(e)) + likelihood(1)) / evidence
    assert found.doubt == pytest.approx(e, rel=1e-6)
    assert_allclose(np.exp(found.log_ratios(scored, ["a"])) * shares, (1 - e) * p + e * shares)


def test_few_rows_shrink_to_the_shares_unless_they_show_better():
    y = np.arange(20) % 2
    noise = np.random.default_rng(0).standard_normal((20, 20, 8))
    assert np.mean([be.StackedClassifier().fit(X, y).shrinkage_ for X in noise]) > 0.7


@pytest.mark.parametrize("classes", [2, 4])
def test_columns_without_signal_give_just_the_shares(classes):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((1000, 8)), rng.integers(classes, size=1000)
    stack, shares = be.StackedClassifier().fit(X, y), (np.bincount(y) + 1) / (1000 + classes)
    assert_allclose(stack.predict_proba(X), np.tile(shares, (1000, 1)), rtol=1e-12)
    assert "Chance could explain" in stack.notes_[0]
    weak = be.StackedClassifier().fit(X + 0.25 * (y == 0)[:, None], y)
    assert weak.shrinkage_ < 0.5 and not weak.notes_


@pytest.mark.parametrize("batches", [1, 12])
def test_a_rare_class_in_many_rows_is_calibrated(batches, tmp_path):
    rng, shift = np.random.default_rng(0), np.array([0.7, 0.5, 0.4, 0])
    y = np.arange(240_000) % 1000 == 0
    X = rng.standard_normal((len(y), 4)) + np.outer(y, shift)
    parts = zip(np.split(X, batches), np.split(y, batches), strict=True)
    stack = be.StackedClassifier(keep_rows=True).fit(parts)
    rare = rng.standard_normal((2000, 4)) + shift
    # How much the rare rows' log probability gains over their share, by the true model.
    best = np.mean(rare @ shift - shift @ shift / 2)
    logs = stack.predict_log_proba(rare)[:, 1]
    assert logs.mean() - np.log(0.001) > 0.85 * best
    assert_allclose(be.load(stack.save(tmp_path / "stack.nc")).predict_log_proba(rare)[:, 1], logs)


@pytest.mark.parametrize("balanced", [False, True])
def test_a_weak_signal_in_many_rows_is_kept(balanced, tmp_path):
    rng = np.random.default_rng(0)
    y = rng.random(200_000) < (0.002 if balanced else 0.5)
    X = rng.standard_normal((len(y), 3)) + np.outer(y, [0.5 if balanced else 0.04, 0, 0])
    weights = 0.5 / np.where(y, y.mean(), 1 - y.mean()) if balanced else None
    stack = be.StackedClassifier().fit(X, y, sample_weight=weights)
    for each in (stack, be.load(stack.save(tmp_path / "stack.nc"))):
        low, high = each.predict_proba([[-2, 0, 0], [2, 0, 0]])[:, 1]
        assert low < 0.5 < high


@pytest.mark.parametrize("n", [20, 400])
def test_classes_far_apart_follow_the_rule_of_succession(n):
    y = np.arange(n) % 2
    X = np.random.default_rng(0).standard_normal((n, 8)) + 3 * y[:, None]
    chance_of_error = be.StackedClassifier().fit(X, y).shrinkage_ / 2
    assert chance_of_error == pytest.approx(1 / (n + 2), rel=0.2)


@pytest.mark.parametrize(("sds", "right"), [([1, 1], "shared"), ([1, 2], "full")])
def test_little_is_lost_where_one_member_is_the_truth(sds, right):
    (X, y), new = normal_classes(3000, sds), normal_classes(20_000, sds, seed=1)
    stack = be.StackedClassifier().fit(X, y)
    assert list(stack.weights_) == ["naive", "shared", "full"]
    assert sum(stack.weights_.values()) == pytest.approx(1)
    assert stack.weights_["naive"] < 0.1
    best = log_loss(new[1], stack.members_[right].predict_proba(new[0]))
    assert log_loss(new[1], stack.predict_proba(new[0])) < 1.01 * best


def test_noise_gives_about_the_class_shares():
    rng = np.random.default_rng(0)
    X, y = rng.standard_t(2, (5300, 20)), (rng.random(5300) < 0.2) * 1
    stack = be.StackedClassifier().fit(X[:300], y[:300])
    shares = stats.entropy(np.bincount(y[300:]))
    assert log_loss(y[300:], stack.members_["naive"].predict_proba(X[300:])) > 1.2 * shares
    assert log_loss(y[300:], stack.predict_proba(X[300:])) < 1.03 * shares


def test_members_batches_weights_and_dask_equal_one_fit(mixed):
    X, y = mixed
    weights = np.arange(len(X)) % 3
    whole = be.StackedClassifier().fit(X, y, weights)
    assert list(whole.members_) == list(ALONE)
    for name, member in whole.members_.items():
        alone = clone(ALONE[name]).fit(X, y, weights)
        assert_allclose(member.predict_proba(X), alone.predict_proba(X), atol=1e-10)
    frame, copies = X.assign(y=y, w=weights), np.repeat(X.index, weights)
    batches = (frame[s : s + 30].iloc[:, :: 1 if s % 60 else -1] for s in range(210, -1, -30))
    for data in [
        (batches, "y", "w"),
        (dd.from_pandas(frame, 3), "y", "w"),
        (X.loc[copies], y[copies]),
    ]:
        found = be.StackedClassifier().fit(*data).predict_proba(X)
        assert_allclose(found, whole.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("keep_rows", [False, True])
def test_saving_and_updating(keep_rows, mixed, tmp_path):
    X, y = mixed
    order = np.argsort((y == 2) & (X.index < 120), kind="stable")  # the last class comes late
    X, y = X.iloc[order], y[order]
    stack = be.StackedClassifier(keep_rows=keep_rows, random_state=1).fit(X[:40], y[:40])
    path = tmp_path / "stack.nc"
    loaded = be.load(stack.save(path))
    assert_allclose(loaded.predict_proba(X[:40]), stack.predict_proba(X[:40]), atol=1e-12)
    for start in (40, 140):
        loaded = be.load(path)
        for rows in (slice(start, start + 50), slice(start + 50, start + 100)):
            loaded.partial_fit(X[rows], y[rows])
        loaded.save(path)
    loaded, whole = be.load(path), stack.fit(X, y)
    for name, member in loaded.members_.items():
        assert_allclose(member.predict_proba(X), whole.members_[name].predict_proba(X), atol=1e-9)
    expected = log_loss(y, whole.predict_proba(X))
    assert log_loss(y, loaded.predict_proba(X)) == pytest.approx(expected, rel=0.02)
    assert (loaded.training_.summary.sample.rows is not None) == keep_rows
    if keep_rows:
        assert_allclose(loaded.predict_proba(X), whole.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("mixed", [5000], indirect=True)
@pytest.mark.parametrize("by_class", [False, True])
def test_an_update_without_rows_predicts_about_as_one_fit(by_class, mixed, tmp_path):
    (X, y), later = mixed, np.arange(300, 600)
    loaded = be.StackedClassifier().fit(X[:300], y[:300])
    for rows in [later[y[later] == k] for k in range(3)] if by_class else [later]:
        loaded = be.load(loaded.save(tmp_path / "stack.nc")).partial_fit(X.iloc[rows], y[rows])
    whole = be.StackedClassifier().fit(X[:600], y[:600])
    found, expected = (log_loss(y[600:], one.predict_proba(X[600:])) for one in (loaded, whole))
    assert found == pytest.approx(expected, rel=0.02)


def test_kept_rows_name_nobody(mixed, tmp_path):
    X, y = mixed[0].assign(email=[f"user{i}@example.org" for i in range(240)]), mixed[1]
    stack = be.StackedClassifier(keep_rows=True).fit(X, y, 1.5 - y / 2)
    loaded = be.load(stack.save(tmp_path / "stack.nc"))
    assert_allclose(loaded.predict_proba(X), stack.predict_proba(X), atol=1e-9)
    assert set(loaded.training_.summary.sample.rows.y[:, -1]) == {None}


@pytest.mark.parametrize("saved", [0, 100])
def test_gaps_in_noise_do_not_pass_for_signal(saved, tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((3300, 20)), np.arange(3300) % 2
    X[rng.random(X.shape) < 0.5] = np.nan
    stack = be.StackedClassifier()
    stack = be.load(stack.fit(X[:saved], y[:saved]).save(tmp_path / "s.nc")) if saved else stack
    stack.partial_fit(X[saved:300], y[saved:300])
    assert log_loss(y[300:], stack.predict_proba(X[300:])) < 1.03 * np.log(2)


def test_weights_that_are_not_copies_leave_with_their_row():
    rng = np.random.default_rng(0)
    X, y, weights = rng.standard_normal((3300, 20)), np.arange(3300) % 2, rng.lognormal(5, 1, 300)
    stack = be.StackedClassifier().fit(X[:300], y[:300], weights)
    assert log_loss(y[300:], stack.predict_proba(X[300:])) < 1.03 * np.log(2)


def test_a_small_update_keeps_what_the_saved_weights_knew(tmp_path):
    X, y = normal_classes(2010, [1, 2])
    loaded = be.load(be.StackedClassifier().fit(X[:2000], y[:2000]).save(tmp_path / "stack.nc"))
    assert loaded.partial_fit(X[2000:], y[2000:]).weights_["full"] > 0.8


def test_only_an_update_that_is_clearly_selected_has_its_own_shares():
    usual = np.array([0.99, 0.01])
    for counts in ([1, 0], [0, 1], [97, 3]):
        assert_allclose(blend.shares_of_update(np.array(counts), usual), usual)
    assert_allclose(blend.shares_of_update(np.array([100, 100]), usual), 0.5, atol=0.01)


def test_the_weights_alone_grow_uncertain_as_the_members_learn():
    root = np.random.default_rng(0).standard_normal((10, 30))
    law = replace(blend.Blend.prior(("a", "b"), (0, 1), None), precision=root @ root.T)
    gained = np.linalg.inv(law.aged(2).aged(5).precision) - np.linalg.inv(law.precision)
    assert_allclose(gained, np.diag([np.log(10), 0, 0, 0, 0] * 2), atol=1e-10)


def test_members_past_a_limit_are_left_out_with_a_note(mixed, monkeypatch, tmp_path):
    X, y = mixed
    assert be.StackedClassifier().fit(X, y).notes_ == []
    monkeypatch.setattr(stacked, "MAX_FULL_FEATURES", 10)
    (note,) = be.StackedClassifier().fit(X, y).notes_
    assert "leaves out 'full+logs', whose 12 coded columns" in note
    monkeypatch.setattr(stacked, "MAX_COLUMNS_LOGGED", 4)
    stack = be.StackedClassifier().fit(X, y)
    assert (list(stack.weights_), "logarithms" in stack.notes_[0]) == (list(ALONE)[:3], True)
    path = stack.save(tmp_path / "stack.nc")
    monkeypatch.setattr(joint, "MAX_FEATURES", 12)
    more = X.assign(shop=X.shop + "2")
    for found in (be.load(path).partial_fit(more, y), stack.fit(pd.concat([X, more]), np.r_[y, y])):
        assert be.load(found.save(path)).weights_ == {"naive": 1.0}
        assert "only naive Bayes" in found.evaluate(X, y, held_out=True).remarks[-1]
        assert found.score(X, y) > 0.55


def test_scores_do_not_wait_for_draws_of_a_wide_covariance():
    X, y = np.random.default_rng(0).normal(size=(40, 301)), np.arange(40) % 2
    scores = be.StackedClassifier().fit(X[:20], y[:20]).evaluate(X[20:], y[20:])
    assert "gibbs" not in scores.table.index
    assert "Gibbs rule: Not scored" in str(scores)


@pytest.mark.parametrize("rule", ["bayes", "mle"])
def test_rare_and_common_patterns_of_gaps_agree(rule):
    X, y = normal_classes(60, [1, 2])
    model, rng = be.GaussianClassifier(rule=rule).fit(X, y), np.random.default_rng(0)
    rows = np.where(rng.random((12, 4)) < 0.4, np.nan, X[:12])
    alone = np.concatenate([model.predict_joint_log_proba([row]) for row in rows])
    assert_allclose(alone, model.predict_joint_log_proba(np.tile(rows, (20, 1)))[:12], rtol=1e-11)


def test_a_row_with_nothing_and_stated_shares(mixed):
    X, y = mixed
    stack = be.StackedClassifier().fit(X, y)
    assert_allclose(stack.predict_proba(X[:1].where(X[:1] == "")), [stack.class_prior_])
    odds = stack.predict_proba(X) / stack.class_prior_ * [0.1, 0, 0.9]
    found = stack.set_params(class_prior=[0.1, 0, 0.9]).predict_proba(X)
    assert_allclose(found, odds / odds.sum(axis=1, keepdims=True))


AWKWARD = {
    "one row each": ([[0.0], [1.0]], [0, 1]),
    "one class": ([[0.0], [1.0], [3.0]], [0, 0, 0]),
    "one row": ([[1.0, "a"]], [0]),
    "constant": ([[3, "a"]] * 4, [0, 0, 1, 1]),
    "empty": ([[np.nan]] * 4, [0, 0, 1, 1]),
    "labels": ([["a"], ["a"], ["b"], [None], ["c"]], [0, 0, 1, 1, 2]),
    "no complete row": ([[1, np.nan], [2, np.nan], [np.nan, 5], [np.nan, 7]], [0, 1, 0, 1]),
    "gaps by class": ([[1, np.nan], [2, np.nan], [np.nan, 5], [np.nan, 7]], [0, 0, 1, 1]),
    "zeros": ([[0, 0], [0, 1], [0, 0], [5, 0], [0, 2]], [0, 0, 1, 1, 1]),
    "the class itself": ([[0, 1.5], [0, 2.5], [1, 2.0], [1, 1.0]] * 5, [0, 0, 1, 1] * 5),
    "wide": (np.random.default_rng(0).lognormal(size=(6, 40)), [0, 0, 0, 1, 1, 2]),
    "many classes": (np.random.default_rng(0).normal(size=(80, 2)), np.arange(80) % 40),
}


@pytest.mark.parametrize("weight", [1, 1e-3, 1e9])
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_tables_give_probabilities(case, weight, tmp_path):
    X, y = AWKWARD[case]
    stack = be.StackedClassifier(random_state=0).fit(X, y, np.full(len(y), weight))
    p = stack.predict_proba(X)
    assert_allclose(p.sum(axis=1), 1)
    if weight == 1:
        assert_allclose(be.load(stack.save(tmp_path / "stack.nc")).predict_proba(X), p)
        stack.set_params(keep_rows=True)
        assert_allclose(be.load(stack.save(tmp_path / "stack.nc")).predict_proba(X), p)
        for rule in ("map", "gibbs"):
            stack.set_params(rule=rule, classes=range(max(y) + 2)).fit(X, y)
            assert_allclose(stack.predict_proba(X).sum(axis=1), 1)


def test_extreme_and_bad_rows(blobs):
    X, y = blobs
    stack = be.StackedClassifier().fit(abs(X), y)
    p = stack.predict_proba([[1.7e308, -1.7e308, 0], [1e160, np.nan, 1], [-1, 0, 1e-320]])
    assert_allclose(p.sum(axis=1), 1)
    assert stack.predict(X[:0]).shape == (0,)
    for bad in (np.inf, -np.inf):
        with pytest.raises(be.DataError, match=r"row 1 .*inf"):
            stack.predict([[0, 0, 0], [0, bad, 0]])


def test_the_mle_uses_the_members_that_have_one(blobs):
    X, y = blobs
    X = np.column_stack([X, X[:, 0] - X[:, 1]])
    stack = be.StackedClassifier(rule="mle", classes=[0, 1, 2, 3]).fit(X, y)
    with pytest.raises(be.NoOptimum, match="collinear"):
        stack.members_["shared"].predict(X)
    assert (stack.predict_proba(X)[:, 3] == 0).all()
    assert stack.score(X, y) > 0.6
    with pytest.raises(be.NoOptimum, match="class 1"):
        be.StackedClassifier(rule="mle").fit([[0, 1], [1, 0], [2, 2]], [0, 0, 1]).predict([[0, 0]])


def test_pymc_confirms_every_member(mixed):
    X, y = mixed[0][["signed", "flag"]][:120], mixed[1][:120] > 0
    stack = be.StackedClassifier(random_state=1).fit(X, y)
    check = stack.crosscheck()
    assert check.verdict == "agree", check.reason
    compared = check.table.quantity[check.table.check == "probability"]
    assert set(compared.str.split(":").str[0]) == {"naive", "shared", "full"}
    assert np.isfinite(sum(stack.model_.point_logps().values()))
    tree = stack.posterior_predictive(X[:5], draws=50, seed=1)
    assert_allclose(
        tree.posterior["p"].mean(["chain", "draw"]), stack.predict_proba(X[:5]), atol=0.05
    )
