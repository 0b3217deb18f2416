import numpy as np

import bayes_est as be
from reports.benchmarks import benchmark


def heights(rows, seed=0):
    return np.random.default_rng(seed).normal(170, 7, rows)


@benchmark("`fit` + `exact`, 1e7 floats", "NumPy mean + var", 2, repeats=20)
def exact_normal():
    y = heights(10_000_000)

    def ours():
        law = be.Normal().fit(y).exact().blocks[0].posterior
        return law.mean, 2 * law.beta / len(y)

    return ours, lambda: (y.mean(), y.var())


@benchmark(
    "`mle`, new data of one structure",
    "building the model + `pm.find_MAP`",
    5,
    agree=lambda ours, theirs: np.allclose(ours, theirs, atol=1e-3),
)
def repeat_mle():
    # Standardised, or the peer would not find the maximum at all.
    batches = iter((heights(1000, seed) - 170) / 7 for seed in range(99))

    def ours():
        mle = be.Normal().fit(next(batches)).mle()
        return mle["mu"], mle["sigma"]

    def peer():
        import pymc as pm

        with pm.Model():
            pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=next(batches))
            mode = pm.find_MAP(jitter=False, return_inferencedata=True, progressbar=False).posterior
        return mode["mu"].item(), mode["sigma"].item()

    return ours, peer


def draws_agree(ours, theirs):
    """Means within four Monte Carlo standard errors of their difference."""
    import arviz as az

    def error(draws):
        return az.mcse((draws - draws.mean()) / draws.std()) * draws.std()

    return all(
        abs(a.mean() - b.mean()) < 4 * np.hypot(error(a), error(b))
        for a, b in zip(ours, theirs, strict=True)
    )


def _sampling(rows):
    y = heights(rows)

    def ours():
        mu = be.Prior("StudentT", nu=3, mu=170, sigma=20)
        fit = be.Normal(mu=mu, sigma=be.Prior("HalfNormal", sigma=10)).fit(y)
        posterior = fit.sample(seed=1).posterior
        return posterior["mu"].values, posterior["sigma"].values

    def peer():
        import pymc as pm

        with pm.Model():
            mu = pm.StudentT("mu", nu=3, mu=170, sigma=20)
            pm.Normal("y", mu, pm.HalfNormal("sigma", 10), observed=y)
            posterior = pm.sample(1000, chains=4, random_seed=1, progressbar=False).posterior
        return posterior["mu"].values, posterior["sigma"].values

    return ours, peer


@benchmark("`sample`, non-conjugate Normal, 1e3 rows", "`pm.sample`", 10, draws_agree)
def sample_small():
    return _sampling(1000)


@benchmark(
    "`sample`, non-conjugate Normal, 1e7 rows",
    "`pm.sample`",
    300,
    draws_agree,
    repeats=2,
    first_target=10,
)
def sample_large():
    return _sampling(10_000_000)
