"""Posteriors and predictives."""

import numpy as np

import bayes_est as be
from bayes_est.reporting.figures import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, panel
from reports.textbook.topic import Topic, at_most, equal, falling, finished, sample_data, simulated


def known_sigma(sigma=2.0, prior_sigma=3.0, prior_mu=0.0):
    return be.Normal(mu=be.Prior("Normal", mu=prior_mu, sigma=prior_sigma), sigma=sigma)


def normal_mean():
    y = [4.0, 6.0, 5.5, 4.5]
    fit = known_sigma(prior_mu=1).fit(y)
    posterior, same = fit.exact(), known_sigma(prior_sigma=2).fit(y).exact()
    mean, variance = (4 * 9 * 5 + 4 * 1) / (4 * 9 + 4), 9 * 4 / (4 * 9 + 4)
    new = posterior.predictive()
    return Topic(
        "A normal mean with σ known",
        "Under the prior N(μ₀, σ₀²) the posterior is N(μₙ, σₙ²), with "
        "μₙ = (nσ₀²x̄ + σ²μ₀)/(nσ₀² + σ²) and σₙ² = σ₀²σ²/(nσ₀² + σ²). A new value is "
        "N(μₙ, σ² + σₙ²). Here μ₀ = 1, σ₀ = 3, σ = 2, n = 4 and x̄ = 5.",
        [
            equal("μₙ", mean, posterior["mu"].mean()),
            equal("σₙ²", variance, posterior["mu"].var()),
            equal("σₙ² = σ²/(n + 1) when σ₀ = σ", 4 / 5, same["mu"].var()),
            equal("Predictive mean and variance", [mean, 4 + variance], [new.mean(), new.var()]),
            equal("PyMC's density and draws", "agree", fit.crosscheck(seed=1).verdict),
        ],
    )


def trust_in_data():
    def on_prior(n=4, **model):
        """With data at 0 and the prior at 1, the posterior mean is the prior's weight."""
        return known_sigma(prior_mu=1, **model).fit(np.zeros(n)).exact()["mu"].mean()

    return Topic(
        "Trust in the data",
        "μₙ is a weighted mean of x̄ and μ₀. The prior's weight, σ²/(nσ₀² + σ²), shrinks as σ "
        "falls, as n rises and as σ₀ rises.",
        [
            equal("The prior's weight at σ = 2, n = 4, σ₀ = 3", 4 / 40, on_prior()),
            falling("At σ = 4, 2, 1", [on_prior(sigma=sigma) for sigma in (4, 2, 1)]),
            falling("At n = 1, 4, 16", [on_prior(n) for n in (1, 4, 16)]),
            falling("At σ₀ = 1, 3, 9", [on_prior(prior_sigma=sigma) for sigma in (1, 3, 9)]),
        ],
    )


def bayesian_learning():
    rng, model = np.random.default_rng(3), known_sigma()
    y = rng.normal(2, 2, 100)

    def moments(fit):
        return [fit.exact()["mu"].mean(), fit.exact()["mu"].std()]

    whole = [9 * y.sum() / (100 * 9 + 4), (36 / (100 * 9 + 4)) ** 0.5]
    first, second = model.fit(y[:30]), model.fit(y[30:])
    as_prior = known_sigma(prior_mu=moments(first)[0], prior_sigma=moments(first)[1])

    _, line = panel()
    mu = np.linspace(-4, 6, 501)
    for n in (0, 1, 5, 25, 100):
        density = model.fit(y[:n]).exact()["mu"].pdf(mu)
        line.plot(mu, density, label=f"n = {n}" if n else "prior", **({} if n else {"color": GREY}))
    line.axvline(2, color=INK, lw=0.8)

    cov = np.array([[4, 2.4], [2.4, 4]])
    X = rng.multivariate_normal([2, 1], cov, 100)
    planar = be.MvNormal(mu=be.Prior("MvNormal", mu=[0, 0], cov=9 * np.eye(2)), cov=cov)
    _, plane = panel()
    for n, colour in zip((1, 5, 25, 100), (BLUE, ORANGE, GREEN, PURPLE), strict=True):
        draws = planar.fit(X[:n]).exact().draws(400, 1, seed=n).posterior["mu"].values[0]
        plane.scatter(*draws.T, s=5, color=colour, alpha=0.5, linewidths=0)
        plane.plot([], [], "o", color=colour, label=f"n = {n}")
    plane.plot(2, 1, "+", color=INK, markersize=10)
    precision = np.linalg.inv(cov)
    centre = np.linalg.solve(np.eye(2) / 9 + 100 * precision, precision @ X.sum(axis=0))
    return Topic(
        "Bayesian learning",
        "Each posterior is the next batch's prior, and evidence from separate sources combines. "
        "Every route gives the mean and sd that the formula gives for all 100 values at once.",
        [
            equal("The posterior of 30 as the prior for 70", whole, moments(as_prior.fit(y[30:]))),
            equal("update()", whole, moments(first.update(y[30:]))),
            equal("merge() of two sources", whole, moments(second.merge(first))),
            equal("The mean in two dimensions", centre, planar.fit(X).exact()["mu"].mean()),
        ],
        [
            finished(line, "The posterior of a mean sharpens", "μ (truth: 2)", "density", 5),
            finished(plane, "Draws of a mean in two dimensions", "μ₁ (truth: +)", "μ₂", 4),
        ],
    )


def plug_in_and_predictive():
    y, x = np.random.default_rng(4).normal(0, 1, 3000), np.linspace(-12, 12, 4801)
    gaps, pictures = [], []
    for n in (4, 30, 3000):
        fit = be.Normal().fit(y[:n])
        plug_in, bayes = fit.mle().predictive().pdf(x), fit.exact().predictive().pdf(x)
        gaps.append(np.trapezoid(abs(plug_in - bayes), x) / 2)
        if n < 100:
            _, axes = panel()
            axes.plot(x[::8], plug_in[::8], color=ORANGE, label="plug-in (MLE)")
            axes.plot(x[::8], bayes[::8], color=BLUE, label="posterior predictive")
            axes.plot(y[:n], 0 * y[:n], "|", color=INK, markersize=10)
            axes.set_xlim(-5, 5)
            pictures.append(finished(axes, f"n = {n}", "a new value", "density"))
    certain = known_sigma(prior_sigma=1e-9, prior_mu=1).fit(y[:4]).exact().predictive()
    return Topic(
        "Plug-in against predictive",
        "The plug-in density treats the estimate as certain: it is the predictive under a "
        "posterior that is a point mass. The predictive is wider, and the two meet as n grows.",
        [
            equal("Point mass at μ = 1: mean and sd", [1, 2], [certain.mean(), certain.std()]),
            falling("Total variation between them at n = 4, 30, 3,000", gaps),
            at_most("At n = 3,000, of the order of 1/n", 3 / 3000, gaps[-1]),
        ],
        pictures,
    )


def whitening():
    X = np.random.default_rng(5).multivariate_normal([3, 1], [[4, 2.6], [2.6, 2]], 400)
    Z = be.Whitener().fit_transform(X)
    pictures = []
    for title, points in (("Before", X), ("After whitening", Z)):
        _, axes = panel()
        axes.scatter(*points.T, s=6, color=BLUE, alpha=0.6, linewidths=0)
        axes.set_aspect("equal", adjustable="datalim")
        pictures.append(finished(axes, title, "first coordinate", "second coordinate"))
    return Topic(
        "Whitening",
        "A linear map takes a Gaussian's covariance to the identity.",
        [
            equal("Mean", [0, 0], Z.mean(axis=0)),
            equal("Covariance, by rows", np.eye(2), np.cov(Z.T, bias=True)),
        ],
        pictures,
    )


def regression():
    penguins = sample_data("penguins").dropna()
    x, y = penguins.flipper_length_mm.to_numpy(), penguins.body_mass_g.to_numpy()
    posterior = be.LinearRegression().fit(x, y).exact()
    _, axes = panel()
    grid = np.linspace(x.min(), x.max())
    new = posterior.predictive(X=grid[:, None])
    axes.fill_between(grid, *new.interval(0.95), color=BLUE, alpha=0.15, label="95% predictive")
    axes.plot(grid, new.mean(), color=BLUE, label="mean")
    axes.scatter(x, y, s=5, color=INK, alpha=0.5, linewidths=0)
    lower, upper = (
        be.LinearRegression().fit(x[::2], y[::2]).exact().predictive(X=x[1::2, None]).interval(0.95)
    )
    inside = (lower <= y[1::2]) & (y[1::2] <= upper)
    return Topic(
        "Use in regression",
        "Fitted distributions serve regression, as here, and classification, as below. Under the "
        "default prior the posterior mean of a line is ordinary least squares. The data are the "
        "Palmer penguins (Gorman, Williams and Fraser).",
        [
            equal("Intercept and slope", np.polyfit(x, y, 1)[::-1], posterior["beta"].mean()),
            simulated(
                "Held-out birds inside the 95% interval",
                0.95,
                inside.mean(),
                np.sqrt(0.95 * 0.05 / len(inside)),
            ),
        ],
        [finished(axes, "Mass against flipper length", "mm", "g")],
    )


TOPICS = (
    normal_mean,
    trust_in_data,
    bayesian_learning,
    plug_in_and_predictive,
    whitening,
    regression,
)
