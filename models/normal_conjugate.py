"""Measurements with a conjugate normal-inverse-gamma prior, so the posterior is exact.

Use it when the errors look normal, and your prior knowledge is worth a few earlier measurements.
It models the last column. The prior suits Michelson's speeds of light: put in your own.

    bayes-est fit models/normal_conjugate.py models/data/michelson.csv --column speed
"""

import pymc as pm


def build(data):
    y = data.iloc[:, -1].dropna()
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", alpha=2, beta=100**2)
        sigma = pm.Deterministic("sigma", pm.math.sqrt(variance))
        # As sure of the mean as a hundredth of one measurement would make us.
        mu = pm.Normal("mu", mu=300_000, sigma=sigma / 0.01**0.5)
        pm.Normal(y.name, mu=mu, sigma=sigma, observed=y)
    return model
