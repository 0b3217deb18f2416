"""Proper priors for whatever an estimator leaves unstated."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayes_est.api.estimator import Estimator
from bayes_est.base.arrays import Array
from bayes_est.classify.core.parts import Method
from bayes_est.classify.table.shrinkage import covariance_prior, diagonal_prior
from bayes_est.classify.table.tails import TailMoments
from bayes_est.conjugate.mvnormal import NormalInverseWishart
from bayes_est.conjugate.normal import NormalInverseGamma
from bayes_est.errors import ModelError, NotConjugate
from bayes_est.families.hurdle import Hurdle
from bayes_est.model.parameters import Parameter
from bayes_est.priors.prior import Prior
from bayes_est.statistics.digest import Digest
from bayes_est.statistics.hurdled import Hurdled
from bayes_est.statistics.moments import Moments, VectorMoments


def normal_inverse_gamma(law: NormalInverseGamma) -> Prior:
    return Prior("NormalInverseGamma", mu=law.mean, kappa=law.kappa, alpha=law.alpha, beta=law.beta)


def normal_inverse_wishart(law: NormalInverseWishart) -> Prior:
    return Prior("NormalInverseWishart", mu=law.mean, kappa=law.kappa, nu=law.nu, psi=law.psi)


def filled(estimator: Estimator, digest: Digest, method: Method, m: float | None) -> Estimator:
    """`m` is the m-estimate's sample size."""
    if isinstance(estimator, Hurdle) and isinstance(digest.statistic, Hurdled):
        amounts = replace(digest, statistic=digest.statistic.amounts)
        estimator = estimator.replace(amount=filled(estimator.amount, amounts, method, m))
    stated = (*estimator.arguments, *estimator.joint_variables)
    omitted = [p for p in estimator.parameters if not any(form in stated for form in p.forms)]
    if not omitted:
        return estimator
    statistic, width = digest.statistic, len(digest.labels or ())
    if "NormalInverseWishart" in estimator.joint_priors and isinstance(statistic, VectorMoments):
        priors = _for_vectors(statistic, estimator.is_shared("cov"))
    elif "NormalInverseGamma" in estimator.joint_priors and isinstance(statistic, Moments):
        priors = _for_numbers(statistic, estimator.is_shared("variance"))
    else:
        for parameter in omitted:
            options = list(_options(estimator, parameter, digest, method, m))
            estimator = next((o for o in options if _is_conjugate(o, width)), options[0])
        return estimator
    names = ["prior"] if len(omitted) == 2 else [omitted[0].name]
    return estimator.replace(**{name: priors[name] for name in names})


def _for_vectors(statistic: VectorMoments, shared: bool) -> dict[str, Prior]:
    law = covariance_prior(statistic, shared).law
    variances = np.diagonal(law.psi, axis1=-2, axis2=-1) / (law.nu - law.spread.dim - 1)
    return {
        "prior": normal_inverse_wishart(law),
        "cov": Prior("InverseWishart", nu=law.nu, psi=law.psi),
        "mu": _for_means(statistic, law.mean, np.atleast_2d(variances).mean(axis=0)),
    }


def _for_numbers(statistic: Moments, shared: bool) -> dict[str, Prior]:
    law = diagonal_prior(TailMoments.normal(statistic))
    if shared:
        law = NormalInverseGamma("variance", law.mean, law.kappa.max(), law.alpha, law.beta.max())
    return {
        "prior": normal_inverse_gamma(law),
        "variance": Prior("InverseGamma", alpha=law.alpha, beta=law.beta),
        "mu": _for_means(statistic, law.mean, np.mean(law.beta) / (law.alpha - 1)),
    }


def _for_means(statistic: Moments, centre: Array, within: Array) -> Prior:
    """As wide as the class means and the rows about them, together."""
    gaps = statistic.deviation(centre)[statistic.count > 0]
    between = np.square(gaps).sum(axis=0) / max(len(gaps), 1)
    return Prior("Normal", mu=centre, sigma=np.sqrt(within + between))


def _options(
    estimator: Estimator, parameter: Parameter, digest: Digest, method: Method, m: float | None
) -> Iterator[Estimator]:
    """The estimator under each prior that might suit the parameter, the most general first."""
    name, domain = parameter.name, parameter.domain
    if domain.constraint == "simplex" or (domain.lower, domain.upper) == (0, 1):
        a = method.concentration(1.0 if m is None else m / (len(digest.labels or ()) or 2))
        prior = Prior("Dirichlet", a=a) if domain.ndim else Prior("Beta", alpha=a, beta=a)
        yield estimator.replace(**{name: prior})
        return
    if domain.ndim:
        raise ModelError(
            f"A classifier has no default prior for {estimator.family}'s {name}. "
            f"State one, as in {estimator.family}({name}=Prior(...))."
        )
    guesses = estimator.guess(digest.statistic.take(digest.statistic.count > 0))
    if domain.lower < 0:
        pooled = estimator.complete(estimator.guess(digest.statistic.pooled().take(0)))
        spread = estimator.likelihood(pooled | estimator.known).std()
        reach = 2 * spread + abs(guesses[name] - pooled[name]).max()
        yield estimator.replace(**{name: Prior("Normal", mu=pooled[name], sigma=reach)})
    for form in parameter.forms:
        try:
            values = estimator.replace(**{form: Prior("HalfFlat")}).as_stated(guesses)[form]
            for prior in _for_positive(values, method) if np.all(values > 0) else ():
                yield estimator.replace(**{form: prior})
        except ModelError:  # this form needs another parameter to be known
            continue


def _for_positive(values: Array, method: Method) -> Iterator[Prior]:
    """With the weight of about one row. Each has one thin tail, which is put beyond the
    estimates of all the classes, so that it cannot drag a rare class towards the rest."""
    yield Prior("Gamma", alpha=method.concentration(1.0), beta=1 / np.max(values))
    yield Prior("InverseGamma", alpha=1, beta=np.min(values))
    yield Prior("Pareto", alpha=1, m=np.min(values) / 2)


def _is_conjugate(estimator: Estimator, width: int) -> bool:
    try:
        estimator.conjugate(width)
    except NotConjugate:
        return False
    return True
