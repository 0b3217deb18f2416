"""Answers against SciPy, scikit-learn and PyMC, which share none of our algebra."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from sklearn.naive_bayes import CategoricalNB

import bayes_est as be
from bayes_est.classify.table import shrinkage
from bayes_est.classify.table.normals import NormalColumns
from bayes_est.engine.program import Program
from bayes_est.families import REGISTRY

COVARIANCES = ["full", "shared", "diagonal", "spherical"]


def mle_covariances(kind, X, y):
    own = [np.cov(X[y == k].T, bias=True) for k in range(3)]
    return {
        "full": own,
        "shared": [np.average(own, axis=0, weights=np.bincount(y))] * 3,
        "diagonal": [np.diag(np.diag(cov)) for cov in own],
        "spherical": [np.diag(cov).mean() * np.eye(3) for cov in own],
    }[kind]


@pytest.mark.parametrize("kind", COVARIANCES)
def test_mle_equals_scipy(kind, blobs):
    X, y = blobs
    normals = [
        stats.multivariate_normal(X[y == k].mean(axis=0), cov)
        for k, cov in enumerate(mle_covariances(kind, X, y))
    ]
    joint = np.column_stack([n.logpdf(X) for n in normals]) + np.log(np.bincount(y) / len(y))
    classifier = be.GaussianClassifier(kind, rule="mle").fit(X, y)
    assert_allclose(classifier.predict_joint_log_proba(X), joint, rtol=1e-12)
    assert_allclose(classifier.predict_proba(X), special.softmax(joint, axis=1), rtol=1e-10)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, float, object])
def test_categories_equal_scikit_learn(dtype):
    rng = np.random.default_rng(0)
    X, y, weights = rng.integers(4, size=(90, 3)), rng.integers(3, size=90), rng.random(90)
    prior = [0.2, 0.3, 0.5]
    ours = be.NaiveBayes(be.Categorical(), class_prior=prior).fit(X.astype(dtype), y, weights)
    theirs = CategoricalNB(class_prior=prior).fit(X, y, weights)
    assert_allclose(ours.predict_proba(X.astype(dtype)), theirs.predict_proba(X), rtol=1e-12)


def log_densities_at(kind, draws, rows):
    """(draws, rows, classes), written out from the model's definition."""
    if kind in ("full", "shared"):
        mu, cov = draws["x"]["mu"], draws["x"]["cov"]
        cov = cov if kind == "full" else cov[:, None]
        gap = rows[None, :, None] - mu[:, None]
        distance = np.einsum(
            "snki,skij,snkj->snk", gap, np.linalg.inv(cov) * np.ones((3, 1, 1)), gap
        )
        return -(distance + np.linalg.slogdet(2 * np.pi * cov)[1][:, None]) / 2
    each = [draws[name] for name in "012"]
    mu = np.stack([part["mu"] for part in each], axis=-1 if kind == "diagonal" else -2)
    sigma = np.stack([part["sigma"] for part in each], axis=-1)
    sigma = sigma if kind == "diagonal" else sigma[..., None]
    return stats.norm(mu[:, None], sigma[:, None]).logpdf(rows[:, None]).sum(axis=-1)


@pytest.mark.parametrize("kind", COVARIANCES)
def test_bayes_equals_the_integral_over_nuts_draws(kind, blobs):
    classifier, rows = be.GaussianClassifier(kind, random_state=1).fit(*blobs), blobs[0][:6]
    fits = enumerate(classifier.fits_.items())
    trees = {name: fit.sample(seed=seed).posterior for seed, (name, fit) in fits}
    draws = {
        name: {k: v.values.reshape(4000, *v.shape[2:]) for k, v in tree.data_vars.items()}
        for name, tree in trees.items()
    }
    joint = np.exp(log_densities_at(kind, draws, rows)) * draws["class"]["p"][:, None]
    ratio = joint / np.exp(classifier.predict_joint_log_proba(rows))
    errors = az.mcse(az.from_dict({"posterior": {"r": ratio.reshape(4, 1000, -1)}}))["r"].values
    assert (abs(ratio.mean(axis=0).ravel() - 1) < 4 * errors).all()
    assert np.median(errors) < 0.02


@pytest.mark.parametrize("rows", [3, 200, 5000])
def test_a_column_predicts_by_students_t(rows):
    y = np.repeat([0, 1], rows)
    x, new = np.random.default_rng(0).normal(y, 1 + y), np.array([[-2.0], [0.3], [4.0]])
    classifier = be.GaussianClassifier("diagonal").fit(x[:, None], y)
    students = stats.t(*classifier.fits_["0"].exact().predictive().args)
    expected = students.logpdf(new) + np.log(0.5)
    assert_allclose(classifier.predict_joint_log_proba(new), expected, rtol=1e-10)


@pytest.mark.parametrize("kind", COVARIANCES)
def test_pymc_engine_and_crosscheck(kind, blobs):
    X, y = blobs
    classifier = be.GaussianClassifier(kind, random_state=1).fit(X, y)
    check = classifier.crosscheck()
    assert (check.verdict, check.reference) == ("agree", "exact")
    assert {"density", "MLE", "MAP", "location", "probability"} <= set(check.table.check)
    X[0, 1] = np.nan
    # A probability from 4,000 draws has an error of up to about 0.005.
    for rule, tolerance in (("mle", 1e-7), ("map", 1e-7), ("bayes", 0.02)):
        exact = classifier.set_params(rule=rule, engine="auto").predict_proba(X)
        found = classifier.set_params(engine="pymc").predict_proba(X)
        assert_allclose(found, exact, atol=tolerance)
    assert abs(found - exact).max() > 1e-5


def test_crosscheck_catches_a_wrong_predictive(blobs, monkeypatch):
    right = NormalColumns._sums
    monkeypatch.setattr(NormalColumns, "_sums", lambda *both: right(*both) * [[1.03], [1], [1]])
    check = be.GaussianClassifier("diagonal").fit(*blobs).crosscheck(seed=1)
    assert check.verdict == "disagree"
    assert set(check.table.check[~check.table.passed]) == {"probability"}


def test_the_model_is_the_whole_classifier():
    X = pd.DataFrame(
        {"class": [1.0, 2.5, np.nan, 4, 7], "a/b": list("uvuvv"), "n": [0, 2, 1, 5, 3]}
    )
    y = np.array([0, 0, 0, 1, 1])
    model = be.NaiveBayes({"n": be.Poisson()}).fit(X, y).model_
    assert {rv.name for rv in model.observed_RVs} == {"class", "class_", "a_b", "n"}
    point = {
        "class_p": np.array([0.7, 0.3]),
        "class__mu": np.array([2.0, 5]),
        "class__variance": np.array([1.0, 4]),
        "a_b_p": np.array([[0.6, 0.4], [0.1, 0.9]]),
        "n_mu": np.array([1.0, 3]),
    }
    expected = (
        np.log(point["class_p"][y]).sum()
        + np.nansum(stats.norm(point["class__mu"][y], [1, 1, 1, 2, 2]).logpdf(X["class"]))
        + np.log([0.6, 0.4, 0.6, 0.9, 0.9]).sum()
        + stats.poisson(point["n_mu"][y]).logpmf(X["n"]).sum()
    )
    assert Program(model).terms_by_pytensor(point)[1] == pytest.approx(expected, rel=1e-12)


def test_a_non_conjugate_column_moves_to_mcmc():
    x, y = np.array([0.3, 1.1, -0.4, 2.0, 3.1, 2.2]), np.repeat([0, 1], 3)
    column = be.Normal(mu=be.Prior("StudentT", nu=3, mu=0, sigma=1), sigma=1)
    classifier = be.NaiveBayes({0: column}, random_state=1).fit(x[:, None], y)

    def evidence(values):
        return integrate.quad(
            lambda m: stats.t(3).pdf(m) * stats.norm(m).pdf(values).prod(), -9, 9
        )[0]

    expected = [evidence([*x[y == k], 1.2]) / evidence(x[y == k]) / 2 for k in (0, 1)]
    # The density's coefficient of variation is about 0.5, so its mean is good to about 1%.
    assert_allclose(np.exp(classifier.predict_joint_log_proba([[1.2]])[0]), expected, rtol=0.04)
    check = classifier.crosscheck()
    assert check.verdict != "disagree"
    assert "Class probabilities have no closed form" in " ".join(check.notes)


@pytest.mark.parametrize("kind", ["full", "shared"])
def test_an_lkj_prior_moves_to_mcmc(kind):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], 400)
    X = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 800) + np.outer(y, [1, -0.5])
    lkj = be.Prior("LKJCholeskyCov", n=2, eta=2, sd_dist=be.Prior("Exponential", lam=1))
    classifier = be.GaussianClassifier(kind, be.MvNormal(cov=lkj), random_state=1).fit(X, y)
    new = np.array([[0.5, 0], [0, np.nan], [1, 0]])
    plug_in = be.GaussianClassifier(kind, rule="mle").fit(X, y).predict_proba(new)
    assert_allclose(classifier.predict_proba(new), plug_in, atol=0.01)
    assert classifier._parts(classifier._method())[0].closed_form is None


def test_stated_priors_and_a_known_covariance(blobs):
    (X, y), cov, spread = blobs, np.diag([1.0, 25, 0.3]), 4 * np.eye(3)
    estimator = be.MvNormal(mu=be.Prior("MvNormal", mu=[0, 40, -3], cov=spread), cov=cov)
    expected = []
    for k in range(3):
        posterior = np.linalg.inv(np.linalg.inv(spread) + (y == k).sum() * np.linalg.inv(cov))
        mean = posterior @ (np.array([0, 10, -0.75]) + np.linalg.solve(cov, X[y == k].sum(axis=0)))
        expected.append(stats.multivariate_normal(mean, cov + posterior).logpdf(X) - np.log(3))
    for kind in ("full", "shared", "diagonal"):
        classifier = be.GaussianClassifier(kind, estimator, class_prior="uniform").fit(X, y)
        assert_allclose(classifier.predict_joint_log_proba(X), np.transpose(expected), rtol=1e-10)


@pytest.mark.parametrize(
    "estimator", [be.MvNormal(cov=np.eye(3)), be.MvNormal(mu=[0, 40, -3]), be.Normal(sigma=2)]
)
def test_an_omitted_prior_is_filled_with_a_proper_conjugate_one(estimator, blobs):
    kind = "diagonal" if isinstance(estimator, be.Normal) else "full"
    classifier = be.GaussianClassifier(kind, estimator, classes=range(4)).fit(*blobs)
    assert np.isfinite(classifier.predict_joint_log_proba(blobs[0])).all()
    assert all(part.closed_form is not None for part in classifier._parts(classifier._method()))


EXAMPLES = [
    pytest.param(example, id=f"{name}-{example.prior}")
    for name, family in REGISTRY.items()
    if not family.takes_predictors
    for example in family.examples
]


@pytest.mark.parametrize("example", EXAMPLES)
def test_every_family_can_model_a_column(example):
    estimator = be.parse(example.model)
    X = pd.DataFrame(example.data).rename(columns=str)
    key, y = tuple(X) if X.shape[1] > 1 else "0", np.arange(len(X)) % 2
    extras, X = {name: name for name in example.extras}, X.assign(**example.extras)
    classifier = be.NaiveBayes({key: (estimator, extras)}, class_prior="uniform").fit(X, y)

    def evidence(rows):
        beside = {name: X[name].iloc[rows] for name in extras}
        return estimator.fit(X[list(key)].iloc[rows], **beside).exact().log_evidence

    members = [np.flatnonzero(y == k).tolist() for k in (0, 1)]
    expected = [evidence([*rows, 0]) - evidence(rows) - np.log(2) for rows in members]
    assert_allclose(classifier.predict_joint_log_proba(X[:1])[0], expected, rtol=1e-9)

    bare = estimator.replace(prior=None, **dict.fromkeys(estimator.priors))
    classifier.set_params(columns={key: (bare, extras)}, classes=[0, 1, 2], random_state=0).fit(
        X, y
    )
    X.iloc[1, 0] = None
    assert all(fit.estimator.has_proper_prior for fit in classifier.fits_.values())
    if example.prior != "Uniform on m":  # which would need an upper limit on m
        assert all(fit.exact() for fit in classifier.fits_.values())
        assert np.isfinite(classifier.predict_joint_log_proba(X)).all()
    assert classifier.posterior_predictive(X, draws=5).posterior["p"].shape == (4, 5, len(X), 3)
    for rule in ("bayes", "map"):
        p = classifier.set_params(rule=rule).predict_proba(X)
        assert_allclose(p.sum(axis=1), 1)
        assert len(key) > 1 or np.allclose(p[1], 1 / 3)


def test_a_rare_class_keeps_its_own_rate():
    counts, y = np.r_[np.zeros(5000), np.full(10, 6)], np.r_[np.zeros(5000), np.ones(10)]
    fit = be.NaiveBayes(be.Poisson()).fit(counts[:, None], y).fits_["0"]
    assert_allclose(fit.exact()["mu"].mean(), [0, 6], atol=0.05)


def test_prior_strength_is_judged_by_the_marginal_likelihood(blobs):
    X, target = blobs[0] - [0, 40, -3], np.diag([2.0, 30, 0.5])
    eigenvalues = np.linalg.eigvals(np.linalg.solve(target, X.T @ X)).real
    gaps = []
    for s in (0.1, 3.0, 200.0):
        estimator = be.MvNormal(mu=0, cov=be.Prior("InverseWishart", nu=s + 4, psi=s * target))
        ours = shrinkage.log_evidence(eigenvalues, len(X), s)
        gaps.append(estimator.fit(X).exact().log_evidence - ours)
    assert np.ptp(gaps) < 1e-9


@pytest.mark.parametrize("kind", [*COVARIANCES, "naive"])
def test_gibbs_draws_a_model_for_each_row(kind, blobs):
    X, y = pd.DataFrame(blobs[0]), blobs[1]
    classifier = be.GaussianClassifier(kind)
    if kind == "naive":
        X = X.assign(label=X[1] > 40, count=(X[0] ** 2).round())
        classifier = be.NaiveBayes({"count": be.Poisson()})
    row = X[:1].copy()
    row[1] = np.nan
    bayes = classifier.fit(X, y).predict_joint_log_proba(row)
    copies = row.iloc[[0] * 4000]
    drawn = classifier.set_params(rule="gibbs", random_state=1).predict_joint_log_proba(copies)
    assert np.array_equal(drawn, classifier.predict_joint_log_proba(copies))
    ratio = np.exp(drawn - bayes)
    assert (ratio.std(axis=0) > 0.1).all()
    assert (abs(ratio.mean(axis=0) - 1) < 4 * stats.sem(ratio)).all()


def test_posterior_predictive_suits_arviz(penguins):
    X, y = (part.iloc[::12] for part in penguins)
    classifier = be.NaiveBayes(dict.fromkeys(["island", "bill_length_mm"])).fit(X, y)
    tree, bayes = classifier.posterior_predictive(X, y, seed=1), classifier.predict_proba(X)
    assert_allclose(tree.constant_data["bayes_probability"], bayes)
    assert tree.posterior["class"].values.tolist() == ["Adelie", "Chinstrap", "Gentoo"]
    shares = (tree.posterior_predictive["y"].values[..., None] == np.arange(3)).mean(axis=(0, 1))
    assert (abs(shares - bayes) < 4 * np.sqrt(bayes * (1 - bayes) / 1000) + 2e-3).all()
    assert abs(tree.posterior["p"].mean(["chain", "draw"]) - bayes).max() > 0.01
    lower, upper = np.moveaxis(az.eti(tree, prob=0.99)["p"].values, -1, 0)
    assert ((lower <= bayes) & (bayes <= upper))[(bayes > 0.05) & (bayes < 0.95)].all()
    assert classifier.classes_[tree.observed_data["y"]].tolist() == y.tolist()
    with pytest.raises(be.LimitExceeded, match="fewer draws"):
        classifier.posterior_predictive(X, draws=10**6)
