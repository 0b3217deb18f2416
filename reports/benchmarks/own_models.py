import numpy as np

import bayes_est as be
from reports.benchmarks import benchmark
from reports.benchmarks.estimation import draws_agree

PREDICTORS = 10


def _sides(rows, observe):
    """Both sides build the model, compile it, and take 4 chains of 1000 draws."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, PREDICTORS))
    signal = 0.5 + X @ rng.normal(0, 0.5, PREDICTORS)
    gaussian, logistic = signal + rng.normal(size=rows), signal + rng.logistic(size=rows) > 0

    def build():
        import pymc as pm

        with pm.Model() as model:
            beta = pm.StudentT("beta", nu=3, sigma=2, shape=PREDICTORS)
            observe(pm, pm.Cauchy("intercept", 0, 5) + X @ beta, gaussian, logistic)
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
    def observe(pm, mean, y, _):
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=y)

    return _sides(1_000_000, observe)


@benchmark(
    "`from_pymc` + `sample`, logistic regression, 2,000 rows × 10",
    "`pm.sample`",
    1,
    draws_agree,
    judged_on="first",
    repeats=1,
)
def own_logistic():
    return _sides(2000, lambda pm, eta, _, y: pm.Bernoulli("y", logit_p=eta, observed=y))
