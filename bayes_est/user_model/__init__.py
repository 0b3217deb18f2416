"""A user's own PyMC model as a fit."""

from bayes_est.user_model import reference as reference  # registers with the cross-check
from bayes_est.user_model.fit import ModelFit as ModelFit
from bayes_est.user_model.fit import from_pymc as from_pymc
