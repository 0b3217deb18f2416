"""`from_bambi` beside statsmodels and Bambi's own fit: `python -m reports.formula_agreement`."""

import sys
import warnings

import arviz as az
import numpy as np
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.miscmodels.tmodel import TLinearModel
from statsmodels.othermod.betareg import BetaModel

import bayes_est as be
from reports.benchmarks.formula_models import MODELS, SAMPLING, model
from reports.manual import markdown_table, publish

_NEWTON = {"method": "newton", "disp": 0, "maxiter": 200}  # which takes the observed information


def statsmodels_fit(name, original, mle):
    """Coefficients and their standard errors, on Bambi's design matrix; None if it has no model."""
    part, y = original.parameters[original.family.likelihood.parent], original.response_term.data
    terms = [term for term in (part.intercept_term, *part.common_terms.values()) if term]
    X, families = np.column_stack([term.data for term in terms]).astype(float), sm.families
    width = X.shape[1]

    def refined(likelihood):
        return likelihood.fit(likelihood.fit(method="bfgs", disp=0, maxiter=2000).params, **_NEWTON)

    match name:
        case "gaussian" | "spline":
            found = sm.OLS(y, X).fit()
            return found.params, found.bse * (found.df_resid / len(y)) ** 0.5
        case "categorical":
            found = sm.MNLogit(y, X).fit(**_NEWTON)
            return found.params.ravel(), found.bse.ravel()
        case "zero_inflated":
            found = refined(sm.ZeroInflatedPoisson(y, X))
            # Its own Hessian leaves out the terms between the two parts of the model.
            hessian = sm.tools.numdiff.approx_hess(found.params, found.model.loglike)
            return found.params[1:], np.diag(np.linalg.inv(-hessian))[1:] ** 0.5
        case "student":
            found = refined(TLinearModel(y, X))
        case "bernoulli":
            found = sm.Logit(y, X).fit(**_NEWTON)
        case "binomial":
            family = families.Binomial(families.links.Probit())
            found = sm.GLM(np.c_[y[:, 0], y[:, 1] - y[:, 0]], X, family).fit(**_NEWTON)
        case "poisson":
            found = sm.Poisson(y, X, exposure=original.data.Holders).fit(**_NEWTON)
        case "negative_binomial":
            found = refined(sm.NegativeBinomial(y, X))
        case "gamma":  # it has no MLE of the shape, on which only the errors depend
            family = families.Gamma(families.links.Log())
            found = sm.GLM(y, X, family).fit(scale=1 / mle["alpha"], **_NEWTON)
        case "beta":
            found = refined(BetaModel(y, X))
        case "ordinal":
            found = refined(OrderedModel(y, X, distr="logit"))
        case _:
            return None
    return np.asarray(found.params)[:width], np.asarray(found.bse)[:width]


def against_statsmodels(name, original, mle):
    if (theirs := statsmodels_fit(name, original, mle)) is None:
        return ["–", "–"]
    part = original.parameters[original.family.likelihood.parent]
    names = [term.alias or term.name for term in part.terms.values() if term.kind != "offset"]
    values, errors = (np.concatenate([np.ravel(of[k]) for k in names]) for of in (mle, mle.se))
    gaps = abs(values - theirs[0]) / errors, abs(errors / theirs[1] - 1)
    return [f"{gap.max():.0e}" for gap in gaps]


def largest_z(ours, error, draws):
    """Of our means from those of (chain, draw, …) draws, in both sides' Monte Carlo errors."""
    theirs = az.mcse(draws.to_dataset(name="x"))["x"].values
    return np.max(abs(ours - draws.mean(("chain", "draw")).values) / np.hypot(error, theirs))


def row_for(name):
    original = model(name)
    fit, new = be.from_bambi(original), original.data.iloc[[0, 5, 9, 20]]
    post, tree = fit.posterior(seed=1), original.fit(**SAMPLING)
    theirs = {k: tree.posterior[k].transpose(..., *fit.layout.dims.get(k, ())) for k in post}
    means = [largest_z(post[k].mean(), post[k].std() / 4000**0.5, theirs[k]) for k in post]
    original.predict(tree, data=new)
    expected, draws = post.expected(new), tree.posterior[original.family.likelihood.parent]
    if "psi" in tree.posterior:
        draws = draws * tree.posterior["psi"]
    if original.family.name == "binomial":
        draws = draws * original.response_term.data[[0, 5, 9, 20], 1]
    row = [
        f"`{'; '.join(MODELS[name][1])}`".replace("|", r"\|"),
        original.family.name,
        f"{fit.crosscheck(seed=1).verdict} ({post.source})",
        *against_statsmodels(name, original, fit.mle()),
        f"{max(means):.1f}",
        f"{largest_z(expected.mean(), expected.std() / 4000**0.5, draws):.1f}",
    ]
    print(" | ".join(row), file=sys.stderr, flush=True)
    return row


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows = [row_for(name) for name in sys.argv[1:] or MODELS]
    header = ["Formula", "Family", "Verdict", "MLE", "Its error", "Means", "Predictions"]
    if not sys.argv[1:]:
        publish("regression.md", "formulas", markdown_table(header, rows))
