"""Correlated measurements, with separate priors on their spreads and on their correlations.

Use it in place of an inverse Wishart, which ties the two together. It models every numeric column,
and scales its weak priors to each. An eta above 1 leans towards weak correlations.

    bayes-est fit models/lkj_covariance.py models/data/penguins.csv \
        --column bill_length_mm --column flipper_length_mm --column body_mass_g
"""

import pymc as pm


def build(data):
    table = data.select_dtypes("number").dropna()
    centre, spread = table.mean().to_numpy(), table.std().to_numpy()
    with pm.Model(coords={"column": table.columns, "column_bis": table.columns}) as model:
        mu = pm.Normal("mu", mu=centre, sigma=10 * spread, dims="column")
        sd_prior = pm.HalfNormal.dist(sigma=3 * spread)
        chol, corr, sd = pm.LKJCholeskyCov(
            "chol", n=len(centre), eta=2, sd_dist=sd_prior, store_in_trace=False
        )
        pm.Deterministic("sd", sd, dims="column")
        pm.Deterministic("correlation", corr, dims=("column", "column_bis"))
        pm.MvNormal("y", mu=mu, chol=chol, observed=table.to_numpy())
    return model
