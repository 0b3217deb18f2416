"""Proper priors for whatever an estimator leaves unstated."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayes_est.arrays import Array
from bayes_est.classify.parts import Method
from bayes_est.classify.shrinkage import covariance_prior, diagonal_prior
from bayes_est.errors import ModelError, NotConjugate
from bayes_est.families.base import Estimator
from bayes_est.families.parameters import Parameter
from bayes_est.laws.normal import NormalInverseGamma
from bayes_est.priors import Prior
from bayes_est.statistics.digest import Digest
from bayes_est.statistics.moments import Moments, VectorMoments


def normal_inverse_gamma(law: NormalInverseGamma) -> Prior:
    return Prior("NormalInverseGamma", mu=law.mean, kappa=law.kappa, alpha=law.alpha, beta=law.beta)


def filled(estimator: Estimator, digest: Digest, method: Method, m: float | None) -> Estimator:
    """`m` is the m-estimate's sample size."""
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
        typical = estimator.guess(statistic.pooled().take(0))
        for parameter in omitted:
            options = _candidates(parameter, typical[parameter.name], width, method, m)
            estimator = _conjugate_if_possible(estimator, parameter, list(options), width)
        return estimator
    names = ["prior"] if len(omitted) == 2 else [omitted[0].name]
    return estimator.replace(**{name: priors[name] for name in names})


def _for_vectors(statistic: VectorMoments, shared: bool) -> dict[str, Prior]:
    law = covariance_prior(statistic, shared)
    variances = np.diagonal(law.psi, axis1=-2, axis2=-1) / (law.nu - law.spread.dim - 1)
    spread = {"nu": law.nu, "psi": law.psi}
    return {
        "prior": Prior("NormalInverseWishart", mu=law.mean, kappa=law.kappa, **spread),
        "cov": Prior("InverseWishart", **spread),
        "mu": _for_means(statistic, law.mean, np.atleast_2d(variances).mean(axis=0)),
    }


def _for_numbers(statistic: Moments, shared: bool) -> dict[str, Prior]:
    law = diagonal_prior(statistic)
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


def _candidates(
    parameter: Parameter, typical: Any, width: int, method: Method, m: float | None
) -> Iterator[Prior]:
    """Priors with the weight of about one row, near the value that fits all classes together."""
    domain = parameter.domain
    if domain.constraint == "simplex":
        yield Prior("Dirichlet", a=method.concentration(1.0 if m is None else m / width))
    elif (domain.lower, domain.upper) == (0, 1):
        a = method.concentration(1.0 if m is None else m / 2)
        yield Prior("Beta", alpha=a, beta=a)
    elif domain.lower == 0 and not domain.ndim:
        yield Prior("Gamma", alpha=method.concentration(1.0), beta=1 / typical)
        yield Prior("InverseGamma", alpha=2, beta=typical)
        yield Prior("Pareto", alpha=1, m=typical / 1000)


def _conjugate_if_possible(
    estimator: Estimator, parameter: Parameter, priors: list[Prior], width: int
) -> Estimator:
    if not priors:
        raise ModelError(
            f"A classifier has no default prior for {estimator.family}'s {parameter.name}. "
            f"State one, as in {estimator.family}({parameter.name}=Prior(...))."
        )
    options = [estimator.replace(**{parameter.name: prior}) for prior in priors]
    for option in options:
        try:
            option.conjugate(width)
        except NotConjugate:
            continue
        return option
    return options[0]
