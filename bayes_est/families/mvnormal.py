from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from bayes_est.base.arrays import (
    LOG_2PI,
    Array,
    Frozen,
    Numbers,
    Tensor,
    Values,
    diagonal,
    expand,
    inverse,
    is_positive_definite,
    log_determinant,
    transform,
)
from bayes_est.base.lazy import pm, pt
from bayes_est.conjugate.law import Law
from bayes_est.conjugate.mvnormal import InverseWishartLaw, MvGaussian, NormalInverseWishart
from bayes_est.distributions.multivariate import MultivariateT
from bayes_est.families.parameters import NUMBERS, Example
from bayes_est.families.rate import power_of
from bayes_est.families.sharing import SharesSpread
from bayes_est.families.spread import blend, vector_normal
from bayes_est.model.family import Conditional
from bayes_est.model.parameters import VECTOR, Covariance, Parameter, symmetric_inverse
from bayes_est.priors.prior import Prior
from bayes_est.statistics.columns import as_table
from bayes_est.statistics.digest import Labels
from bayes_est.statistics.moments import VectorMoments
from bayes_est.statistics.rows import Rows

_DATA = [[1.2, 9], [0.3, 7], [2.1, 13], [1.7, 9.5], [-0.4, 6], [0.9, 11], [1.1, 8], [2.6, 12]]
_MATRIX = "[[2, 1], [1, 6]]"


def _example(prior: str, arguments: str) -> Example:
    return Example(prior, f"MvNormal({arguments})", _DATA)


class MvNormal(SharesSpread):
    """Rows of measurements: y ~ MvNormal(mu, cov). The default prior is ∝ det(cov)^(−(d+1)/2).

    State the spread as `cov` or as its inverse, `tau`.
    """

    parameters = (Parameter("mu", VECTOR, Prior("Flat")), Covariance())
    joint_priors: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "NormalInverseWishart": ("mu", "cov"),
        "NormalWishart": ("mu", "tau"),
    }
    support = NUMBERS
    kind = "vector"
    label_dim = "feature"
    spread_parameter = "cov"
    needs = "more rows than columns, and no column that is constant or a combination of others"
    suggestion = (
        "prior=Prior('NormalInverseWishart', mu=, kappa=, nu=, psi=), an MvNormal prior on mu with "
        "a known cov, or an InverseWishart prior on cov with mu known or left flat"
    )
    examples = (
        _example("MvNormal", f"mu=MvNormal(mu=[0, 8], cov=[[4, -1], [-1, 9]]), cov={_MATRIX}"),
        _example("InverseWishart", f"mu=[1, 9], cov=InverseWishart(nu=4.5, psi={_MATRIX})"),
        _example("Wishart on tau", "mu=[1, 9], tau=Wishart(nu=4.5, V=[[0.5, -0.1], [-0.1, 0.2]])"),
        _example(
            "NormalInverseWishart",
            f"prior=NormalInverseWishart(mu=[0, 8], kappa=0.5, nu=4.5, psi={_MATRIX})",
        ),
        _example(
            "NormalWishart",
            "prior=NormalWishart(mu=[0, 8], kappa=0.5, nu=4.5, V=[[0.5, -0.1], [-0.1, 0.2]])",
        ),
    )

    def read(self, data: Any) -> tuple[Array, Labels]:
        return as_table(data)

    def cells(self, width: int) -> int:
        return width**2

    def statistics(self, rows: Rows) -> VectorMoments:
        moments = VectorMoments.of(rows.y, rows)
        return replace(moments, log_base=-LOG_2PI / 2 * rows.width * moments.count)

    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        mu = theta["mu"] * np.ones(rows.width) if "mu" in self.known else theta["mu"]
        return pm.MvNormal("y", mu=mu, cov=theta["cov"], observed=rows.y, **options)

    def collapsed(self, theta: Values, s: VectorMoments) -> Tensor:
        precise = self.spread == "tau"
        factor = pt.linalg.cholesky(theta[self.spread])
        half_log_det = pt.log(pt.diagonal(factor, axis1=-2, axis2=-1)).sum(axis=-1)
        identity = pt.eye(factor.shape[-1])
        whitening = (
            factor.mT if precise else pt.linalg.solve_triangular(factor, identity, lower=True)
        )
        within = ((whitening @ s.scatter) * whitening).sum(axis=(-2, -1))
        gap = (whitening * s.deviation(theta["mu"])[..., None, :]).sum(axis=-1)
        between = s.count * (gap**2).sum(axis=-1)
        return s.count * (half_log_det if precise else -half_log_det) - (within + between) / 2

    def conditionals(self, arguments: Values) -> dict[str, Conditional]:
        mu, nu, kappa = arguments["mu"], arguments["nu"], arguments["kappa"][..., None, None]
        if self.spread == "cov":
            spread = "InverseWishart", {"nu": nu, "psi": arguments["psi"]}
        else:
            scale = arguments["V"] if "V" in arguments else symmetric_inverse(arguments["psi"])
            spread = "Wishart", {"nu": nu, "V": scale}
        return {
            self.spread: lambda _: spread,
            "mu": lambda theta: ("MvNormal", {"mu": mu, "cov": theta["cov"] / kappa}),
        }

    def _scatter(self, s: VectorMoments) -> Array:
        return s.scatter_about(self.known["mu"]) if "mu" in self.known else s.scatter

    def guess(self, s: VectorMoments) -> Values:
        scatter = self._scatter(s)
        variances = np.where(diagonal(scatter) > 0, diagonal(scatter), 1.0)
        uncorrelated = variances[..., None] * np.eye(scatter.shape[-1])
        scatter = np.where(expand(is_positive_definite(scatter), 2), scatter, uncorrelated)
        return {"mu": s.mean, "cov": scatter / expand(s.count + 1, 2)}

    def improper(self, s: VectorMoments) -> Array:
        prior = self.priors.get(self.spread)
        unchecked = prior is not None and not prior.proper
        return super().improper(s) | (unchecked & ~is_positive_definite(self._scatter(s)))

    def conjugate(self, width: int) -> Law:
        if joint := self.joint:
            psi = joint["psi"] if "psi" in joint.arguments else inverse(joint["V"])
            mean = joint["mu"] * np.ones(width)
            return NormalInverseWishart(self.spread, mean, joint["kappa"], joint["nu"], psi)
        if "cov" in self.known:
            return MvGaussian("mu", *vector_normal(self.priors["mu"], width) or self.decline("mu"))
        spread = self.spread_law(width)
        if "mu" in self.known:
            return spread
        if self.priors["mu"].name != "Flat":
            self.decline("mu", "cov is unknown, and the prior on mu does not scale with it")
        # A flat mean is the limit kappa → 0, less the det(cov)^(−1/2) of its normaliser.
        return NormalInverseWishart(
            self.spread, np.zeros(width), np.zeros(()), spread.nu - 1, spread.psi
        )

    def spread_law(self, width: int) -> InverseWishartLaw:
        prior, d = self.priors[self.spread], width
        if (power := power_of(prior)) is not None:
            power = np.array(-(d + 1) / 2) if prior.name == "ScaleFree" else power
            nu = (2 * power + d + 1) * (1 if self.spread == "tau" else -1)
            return InverseWishartLaw(self.spread, nu, np.zeros((d, d)))
        if (self.spread, prior.name) == ("cov", "InverseWishart"):
            return InverseWishartLaw("cov", prior["nu"], prior["psi"])
        if (self.spread, prior.name) == ("tau", "Wishart"):
            return InverseWishartLaw("tau", prior["nu"], inverse(prior["V"]))
        self.decline(self.spread)

    def update_law(self, prior: Law, s: VectorMoments) -> Law:
        if isinstance(prior, MvGaussian):
            precision = prior.precision + expand(s.count, 2) * inverse(self.known["cov"])
            pull = transform(inverse(precision) @ prior.precision, s.deviation(prior.mean))
            return MvGaussian("mu", s.origin + (s.offset - pull), precision)
        if isinstance(prior, InverseWishartLaw):
            return InverseWishartLaw(self.spread, prior.nu + s.count, prior.psi + self._scatter(s))
        assert isinstance(prior, NormalInverseWishart)
        mean, conflict = blend(prior.mean, prior.kappa, s, s.count)
        kappa, nu = prior.kappa + s.count, prior.nu + s.count
        return NormalInverseWishart(self.spread, mean, kappa, nu, prior.psi + s.scatter + conflict)

    def log_remainder(self, prior: Law, s: VectorMoments) -> Numbers:
        if not isinstance(prior, MvGaussian):
            return 0.0
        cov, gap = self.known["cov"], s.deviation(prior.mean)
        weight = inverse(expand(s.count, 2) * inverse(prior.precision) + cov)
        conflict = s.count * (gap * transform(weight, gap)).sum(axis=-1)
        within = (inverse(cov) * s.scatter).sum(axis=(-2, -1))
        return -(s.count * log_determinant(cov) + within + conflict) / 2

    def predict_from(self, law: Law, **conditions: Array) -> Frozen:
        if isinstance(law, MvGaussian):
            return MultivariateT(law.mean, self.known["cov"] + inverse(law.precision))
        if isinstance(law, InverseWishartLaw):
            df = law.nu - law.dim + 1
            return MultivariateT(self.known["mu"] * np.ones(law.dim), law.psi / expand(df, 2), df)
        assert isinstance(law, NormalInverseWishart)
        return law.student(1 + 1 / law.kappa)

    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        return MultivariateT(theta["mu"] * np.ones(theta["cov"].shape[-1]), theta["cov"])
