"""Partial pooling of estimates that come with standard errors: Rubin's eight schools.

Use it for a meta-analysis, or to shrink noisy groups towards each other. The columns are a label,
an estimate and its standard error. The effects are integrated out, whether they are written as
mu + tau × z or drawn from Normal(mu, tau). The priors suit the schools' test scores.

    bayes-est report models/eight_schools.py models/data/eight_schools.csv -o schools.html
"""

import pymc as pm


def build(data):
    label, estimate, error = (column for _, column in data.dropna().items())
    with pm.Model(coords={"group": label}) as model:
        mu = pm.Normal("mu", mu=0, sigma=5)
        tau = pm.HalfCauchy("tau", beta=5)
        z = pm.Normal("z", dims="group")
        theta = pm.Deterministic("theta", mu + tau * z, dims="group")
        pm.Normal("y", mu=theta, sigma=error.to_numpy(), observed=estimate, dims="group")
    return model
