"""What the families with a likelihood of theta^(−events) exp(−exposure / theta) have in common."""

from typing import ClassVar

import numpy as np

from bayes_est.api.estimator import Estimator
from bayes_est.base.arrays import Array, Values
from bayes_est.conjugate.normal import InverseGammaLaw
from bayes_est.families.spread import inverse_gamma_law
from bayes_est.statistics.totals import Events


class ScaleFamily(Estimator):
    kind = "continuous"
    scale: ClassVar[str]
    """The parameter whose forms are powers of theta."""

    @property
    def scale_form(self) -> str:
        return self.form_of(self.parameter(self.scale))

    @property
    def powers(self) -> dict[str, float]:
        """Each form of the scale is this power of theta."""
        return {self.scale: 1.0}

    def guess(self, s: Events) -> Values:
        theta: Array = np.where(s.exposure > 0, s.exposure / (s.events + 0.5), 1.0)
        return {self.scale: theta ** self.powers[self.scale]}

    def conjugate(self, width: int) -> InverseGammaLaw:
        form = self.scale_form
        for name in set(self.unknowns) - {form}:
            self.require_known(name)
        return inverse_gamma_law(form, self.priors[form], self.powers) or self.decline(form)

    def update_law(self, prior: InverseGammaLaw, s: Events) -> InverseGammaLaw:
        return prior.plus(s.events, s.exposure)
