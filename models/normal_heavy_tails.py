"""Normal measurements with heavy-tailed priors, which give way when the data contradict them.

Use it when your prior guess could be badly wrong. There is no closed form, so the draws are
checked against quadrature. It models the last column. The priors suit Michelson's speeds of light.

    bayes-est fit models/normal_heavy_tails.py models/data/michelson.csv --column speed
"""

import pymc as pm


def build(data):
    y = data.iloc[:, -1].dropna()
    with pm.Model() as model:
        mu = pm.StudentT("mu", nu=3, mu=300_000, sigma=1000)
        sigma = pm.HalfStudentT("sigma", nu=3, sigma=100)
        pm.Normal(y.name, mu=mu, sigma=sigma, observed=y)
    return model
