"""Point estimates."""

import numpy as np

import bayes_est as be
from bayes_est.reporting.figures import BLUE, GREEN, GREY, INK, ORANGE, panel
from reports.textbook.topic import (
    OPTIMISER,
    Topic,
    equal,
    finished,
    sample_data,
    simulated,
)


def class_priors():
    tennis = sample_data("play_tennis")

    def shares(**options):
        return be.NaiveBayes(**options).fit(tennis, "play").class_prior_

    return Topic(
        "Class priors",
        "The MLE of a class's probability is its share of the sample, nᵢ/M. A sample can be "
        "biased, so the shares can be stated instead. Tennis was played on 9 days of 14.",
        [
            equal("MLE of No, Yes", [5 / 14, 9 / 14], shares(rule="mle")),
            equal("Bayes, (nᵢ + 1)/(M + K)", [6 / 16, 10 / 16], shares()),
            equal("Stated", [0.8, 0.2], shares(class_prior={"No": 0.8, "Yes": 0.2})),
        ],
    )


def relative_frequencies():
    _, axes = panel()
    p = np.linspace(0, 1, 401)
    for n in (10, 40, 160):
        # Under a uniform prior the posterior is the likelihood, rescaled.
        curve = be.Binomial().fit([0.7 * n], trials=n).exact()["p"].pdf(p)
        axes.plot(p, curve / curve.max(), label=f"{0.7 * n:.0f} of {n}")
    axes.axvline(0.7, color=GREY, lw=0.8)
    coin, letters = be.Bernoulli().fit([1] * 7 + [0] * 3), be.Categorical().fit(list("aaaaabbbcc"))
    counts = be.Multinomial().fit([[3, 1, 0], [2, 2, 2]])
    return Topic(
        "Bernoulli and multinomial MLE",
        "The likelihood peaks at the relative frequencies, and narrows as the sample grows.",
        [
            equal("7 heads in 10", 0.7, coin.mle()["p"], OPTIMISER),
            equal(
                "Labels a, b, c seen 5, 3, 2 times", [0.5, 0.3, 0.2], letters.mle()["p"], OPTIMISER
            ),
            equal("The same as rows of counts", [0.5, 0.3, 0.2], counts.mle()["p"], OPTIMISER),
        ],
        [finished(axes, "Likelihood of a coin's bias", "p", "relative to its peak")],
    )


def gaussian_mle():
    y = np.array([2.0, 4, 4, 4, 5, 5, 7, 9])
    mle = be.Normal().fit(y).mle()
    X = np.random.default_rng(1).normal(size=(30, 3)) @ [[1, 0.5, 0], [0, 2, 0.3], [0, 0, 0.7]]
    fit, cov = be.MvNormal().fit(X), np.cov(X.T, bias=True)
    many, point = fit.mle(), fit.model.initial_point()
    free = sum(point[variable.name].size for variable in fit.model.value_vars)
    normaliser = (2 * np.pi) ** 1.5 * np.linalg.det(cov) ** 0.5

    _, axes = panel()
    mu = np.linspace(0, 10, 401)
    for n in (1, 4, 8):
        curve = be.Normal(sigma=2).fit(y[:n]).exact()["mu"].pdf(mu)
        axes.plot(mu, curve / curve.max(), label=f"the first {n}")
    axes.plot(y, 0 * y, "|", color=INK, markersize=12)
    return Topic(
        "Gaussian MLE",
        "The sample mean, and the variance with divisor N. In d dimensions there are "
        "d + d(d + 1)/2 parameters, and the density's normaliser is (2π)^(d/2) det(Σ)^(1/2).",
        [
            equal("Mean of 2, 4, 4, 4, 5, 5, 7, 9", 5, mle["mu"], OPTIMISER),
            equal("Variance, 32/8", 4, mle["variance"], OPTIMISER),
            equal("Mean, d = 3", X.mean(axis=0), many["mu"], OPTIMISER),
            equal("Variances", np.diag(cov), np.diag(many["cov"]), OPTIMISER),
            equal(
                "Covariances", *(m[np.triu_indices(3, 1)] for m in (cov, many["cov"])), OPTIMISER
            ),
            equal("Free parameters of the PyMC model", 9, free),
            equal("Normaliser", normaliser, 1 / many.predictive().pdf(many["mu"]), OPTIMISER),
        ],
        [finished(axes, "Likelihood of the mean, with σ = 2", "μ", "relative to its peak")],
    )


def bias_and_variance():
    sizes = np.array([3, 5, 10, 20, 50])
    truth = {"mu": 0, "sigma": 2}
    study = be.study(be.Normal(), truth, sizes, 40_000, seed=1, methods="mle")
    mean, spread = (study.table.xs(("mle", name), level=(1, 2)) for name in ("mu", "variance"))

    def measured(what, expected, rows, measure):
        return simulated(what, expected, rows[measure][5], rows[f"{measure}_se"][5])

    _, scatter = panel()
    scatter.hist(
        study.estimates[5, "mle", "variance"],
        70,
        range=(0, 14),
        density=True,
        color=BLUE,
        alpha=0.5,
    )
    scatter.axvline(4, color=INK, label="σ²")
    scatter.axvline(4 + spread.bias[5], color=ORANGE, label="mean of the estimates")
    _, parts = panel()
    n = np.geomspace(3, 50)
    for label, colour, found, formula in (
        ("MSE", GREEN, spread.mse, 16 * (2 * n - 1) / n**2),
        ("variance", BLUE, spread.variance, 32 * (n - 1) / n**2),
        ("bias²", ORANGE, spread.bias**2, 16 / n**2),
    ):
        parts.plot(n, formula, color=colour, lw=1)
        parts.plot(sizes, found, "o", color=colour, label=label)
    return Topic(
        "Bias, variance and MSE",
        "The sample mean is unbiased, with variance σ²/N. The MLE of the variance has expectation "
        "σ²(N − 1)/N. MSE is bias² + variance. Here σ = 2 and N = 5, over 40,000 samples.",
        [
            measured("Bias of the mean", 0, mean, "bias"),
            measured("Variance of the mean, σ²/N", 4 / 5, mean, "variance"),
            measured("Bias of the variance, −σ²/N", -4 / 5, spread, "bias"),
            measured("Its variance, 2σ⁴(N − 1)/N²", 128 / 25, spread, "variance"),
            measured("Its MSE, the sum", 16 / 25 + 128 / 25, spread, "mse"),
        ],
        [
            finished(scatter, "The MLE of the variance, N = 5", "estimate", "density"),
            finished(parts, "Its error: simulated (dots), formula (lines)", "N"),
        ],
    )


def map_estimate():
    def mode(alpha):
        prior = be.Prior("Beta", alpha=alpha, beta=alpha)
        return be.Bernoulli(p=prior).fit([1, 1, 1, 0]).map()["p"]

    rng = np.random.default_rng(2)
    X = rng.normal(size=(12, 3))
    y = X @ [1, -2, 0.5] + rng.normal(size=12)
    model = be.LinearRegression(beta=be.Prior("Normal", mu=0, sigma=0.5), sigma=1, intercept=False)
    ridge = np.linalg.solve(X.T @ X + 4 * np.eye(3), X.T @ y)
    return Topic(
        "MAP",
        "The MAP maximises the log likelihood plus the log prior, which acts as a penalty. Under a "
        "uniform prior it is the MLE; under a normal prior on coefficients it is ridge regression.",
        [
            equal("3 of 4, uniform prior", 3 / 4, mode(1), OPTIMISER),
            equal("3 of 4, Beta(2, 2)", 2 / 3, mode(2), OPTIMISER),
            equal("Ridge, λ = σ²/σ₀² = 4", ridge, model.fit(X, y).map()["beta"], OPTIMISER),
        ],
    )


TOPICS = (class_priors, relative_frequencies, gaussian_mle, bias_and_variance, map_estimate)
