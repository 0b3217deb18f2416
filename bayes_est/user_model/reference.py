"""The closed form of a recognised model, as something to check its draws against."""

from bayes_est.checks.references import Reference, exact_reference
from bayes_est.user_model.fit import ModelFit


@exact_reference.register
def _(fit: ModelFit) -> Reference:
    fit.exact()
    raise NotImplementedError
