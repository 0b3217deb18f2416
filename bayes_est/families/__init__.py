"""One file for each likelihood. Importing a family here registers it everywhere."""

from bayes_est.families.base import REGISTRY as REGISTRY
from bayes_est.families.base import Estimator as Estimator
from bayes_est.families.bernoulli import Bernoulli as Bernoulli
from bayes_est.families.binomial import Binomial as Binomial
from bayes_est.families.categorical import Categorical as Categorical
from bayes_est.families.exponential import Exponential as Exponential
from bayes_est.families.multinomial import Multinomial as Multinomial
from bayes_est.families.mvnormal import MvNormal as MvNormal
from bayes_est.families.normal import Normal as Normal
from bayes_est.families.poisson import Poisson as Poisson
from bayes_est.families.regression import LinearRegression as LinearRegression
