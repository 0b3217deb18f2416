"""A linear mixed model: each subject has an intercept and a slope, which may be correlated.

The columns are a subject, a predictor and a response. The effects are integrated out, so the MLE is
that of `lmer(response ~ x + (x | subject), REML = FALSE)`. The priors suit reaction times in ms.

    bayes-est report models/mixed_model.py models/data/sleep.csv -o sleep.html
"""

import pandas as pd
import pymc as pm


def build(data):
    label, x, response = (column for _, column in data.dropna().items())
    subject, subjects = pd.factorize(label)
    with pm.Model(coords={"subject": subjects, "term": ["intercept", "slope"]}) as model:
        beta = pm.Normal("beta", mu=0, sigma=[500, 100], dims="term")
        chol, *_ = pm.LKJCholeskyCov("cov", n=2, eta=2, sd_dist=pm.HalfNormal.dist(50))
        effect = pm.MvNormal("effect", mu=[0, 0], chol=chol, dims=("subject", "term"))
        own = (beta + effect)[subject]
        mean = own[:, 0] + own[:, 1] * x.to_numpy(float)
        pm.Normal("y", mu=mean, sigma=pm.HalfNormal("sigma", 50), observed=response)
    return model
