import numpy as np

import bayes_est as be
from reports.benchmarks import benchmark
from reports.benchmarks.estimation import draws_agree

PREDICTORS = 10


def sampling_sides(rows, draw, observe):
    """Both sides build the model, compile it, and take 4 chains of 1000 draws."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, PREDICTORS))
    y = draw(rng, 0.5 + X @ rng.normal(0, 0.5, PREDICTORS))

    def build():
        import pymc as pm

        with pm.Model() as model:
            beta = pm.StudentT("beta", nu=3, sigma=2, shape=PREDICTORS)
            observe(pm, pm.Cauchy("intercept", 0, 5) + X @ beta, y)
        return model

    def series(tree):
        tables = (np.atleast_3d(tree.posterior[name].values) for name in sorted(tree.posterior))
        return list(np.moveaxis(np.concatenate(list(tables), axis=-1), -1, 0))

    def peer():
        import pymc as pm

        return series(pm.sample(1000, chains=4, random_seed=1, progressbar=False, model=build()))

    return lambda: series(be.from_pymc(build()).sample(seed=1)), peer


@benchmark(
    "`from_pymc` + `sample`, non-conjugate regression, 1e6 rows × 10",
    "`pm.sample`",
    10,
    draws_agree,
    judged_on="first",
    repeats=1,
)
def own_regression():
    def observe(pm, mean, y):
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=y)

    return sampling_sides(1_000_000, lambda rng, mean: rng.normal(mean), observe)
