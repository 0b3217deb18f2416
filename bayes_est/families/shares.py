"""What the families with a likelihood of ∏ p_k^count_k have in common."""

import numpy as np

from bayes_est.api.estimator import Estimator
from bayes_est.base.arrays import Tensor, Values
from bayes_est.base.lazy import pt
from bayes_est.conjugate.scalar import DirichletLaw
from bayes_est.families.chance import times
from bayes_est.model.parameters import SIMPLEX, Parameter
from bayes_est.priors.prior import Prior
from bayes_est.statistics.totals import Counts


class SharesFamily(Estimator):
    parameters = (Parameter("p", SIMPLEX, Prior("Dirichlet", a=1)),)
    label_dim = "category"
    needs = "at least one count"
    suggestion = "p=Prior('Dirichlet', a=)"

    def collapsed(self, theta: Values, s: Counts) -> Tensor:
        return times(s.counts, pt.log(theta["p"])).sum(axis=-1)

    def guess(self, s: Counts) -> Values:
        return {"p": (s.counts + 0.5) / (s.counts + 0.5).sum(axis=-1, keepdims=True)}

    def conjugate(self, width: int) -> DirichletLaw:
        prior = self.priors["p"]
        if prior.name not in ("Dirichlet", "Flat"):
            self.decline("p")
        return DirichletLaw("p", prior.get("a", 1.0) * np.ones(width))

    def update_law(self, prior: DirichletLaw, s: Counts) -> DirichletLaw:
        return DirichletLaw("p", prior.a + s.counts)
