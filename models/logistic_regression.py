"""A yes-or-no outcome from numeric predictors, with weak priors that survive separation.

Use it to estimate odds ratios. The last column is the outcome, 0 or 1; the others are predictors in
their own units. The intercept is the log odds at their means. Predict at new rows with
`posterior().predictive(X=...)`.

    bayes-est report models/logistic_regression.py models/data/births.csv -o births.html
"""

import pymc as pm


def build(data):
    data = data.dropna().astype(float)
    predictors, y = data.iloc[:, :-1], data.iloc[:, -1]
    if not y.isin([0, 1]).all():  # PyMC would silently cut 0.9 down to 0
        raise ValueError(f"{y.name} must hold only 0 and 1.")
    centre, spread = predictors.mean().to_numpy(), predictors.std().to_numpy()
    with pm.Model(coords={"predictor": predictors.columns}) as model:
        X = pm.Data("X", predictors.to_numpy())
        intercept = pm.Normal("intercept", sigma=2.5)
        beta = pm.Normal("beta", sigma=2.5 / spread, dims="predictor")
        pm.Bernoulli(y.name, logit_p=intercept + (X - centre) @ beta, observed=y)
    return model
