"""One file for each likelihood. Importing a family here registers it everywhere."""

from bayes_est.families.bernoulli import Bernoulli as Bernoulli
from bayes_est.families.binomial import Binomial as Binomial
from bayes_est.families.categorical import Categorical as Categorical
from bayes_est.families.exponential import Exponential as Exponential
from bayes_est.families.gamma import Gamma as Gamma
from bayes_est.families.gamma import InverseGamma as InverseGamma
from bayes_est.families.geometric import Geometric as Geometric
from bayes_est.families.halfnormal import HalfNormal as HalfNormal
from bayes_est.families.hurdle import Hurdle as Hurdle
from bayes_est.families.laplace import Laplace as Laplace
from bayes_est.families.lognormal import LogNormal as LogNormal
from bayes_est.families.multinomial import Multinomial as Multinomial
from bayes_est.families.mvnormal import MvNormal as MvNormal
from bayes_est.families.negative_binomial import NegativeBinomial as NegativeBinomial
from bayes_est.families.normal import Normal as Normal
from bayes_est.families.pareto import Pareto as Pareto
from bayes_est.families.poisson import Poisson as Poisson
from bayes_est.families.regression import LinearRegression as LinearRegression
from bayes_est.families.uniform import Uniform as Uniform
from bayes_est.families.weibull import Weibull as Weibull
from bayes_est.model.family import REGISTRY as REGISTRY
