"""A rate of events that changes once, at an unknown time.

The columns are a whole-numbered time and a count. Given the last time of the early rate, both rates
are conjugate, so the posterior is an exact sum over that time. The priors suit a few events a year.

    bayes-est report models/change_point.py models/data/coal.csv -o coal.html
"""

import pymc as pm


def build(data):
    time, count = (column.to_numpy() for _, column in data.dropna().items())
    with pm.Model() as model:
        last = pm.DiscreteUniform("last", lower=time.min(), upper=time.max())
        early, late = pm.Exponential("early", 1), pm.Exponential("late", 1)
        pm.Poisson("events", mu=pm.math.switch(time <= last, early, late), observed=count)
    return model
