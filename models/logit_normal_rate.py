"""A rate with a normal prior on its log odds.

Use it when you think of the rate in odds ratios, as in "about one in five, give or take a factor of
three in the odds". It models the last column, which holds 0 and 1.

    bayes-est fit models/logit_normal_rate.py models/data/births.csv --column low_birth_weight
"""

import numpy as np
import pymc as pm


def build(data):
    y = data.iloc[:, -1].dropna()
    if not y.isin([0, 1]).all():  # PyMC would silently cut 0.9 down to 0
        raise ValueError(f"{y.name} must hold only 0 and 1.")
    with pm.Model() as model:
        log_odds = pm.Normal("log_odds", mu=np.log(1 / 4), sigma=np.log(3))
        rate = pm.Deterministic("rate", pm.math.sigmoid(log_odds))
        pm.Bernoulli(y.name, p=rate, observed=y.astype(int))
    return model
