"""Measurements with outliers: a Student-t likelihood that learns how heavy its tails are.

Use it when a few wild values would drag a normal's mean and inflate its spread. It models the last
column. The priors on mu and sigma suit Newcomb's passage times of light: put in your own.

    bayes-est report models/student_t.py models/data/newcomb.csv -o newcomb.html
"""

import pymc as pm


def build(data):
    y = data.iloc[:, -1].dropna()
    with pm.Model() as model:
        mu = pm.Normal("mu", mu=0, sigma=100)
        sigma = pm.HalfNormal("sigma", sigma=30)
        nu = pm.Gamma("nu", alpha=2, beta=0.1)
        pm.StudentT(y.name, nu=nu, mu=mu, sigma=sigma, observed=y)
    return model
