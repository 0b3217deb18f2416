"""The closed form of normal groups that share their spread."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from bayes_est.api.estimator import Estimator
from bayes_est.base.arrays import Array, Frozen
from bayes_est.conjugate.law import Law
from bayes_est.conjugate.shared import GROUP_LAWS, SharedSpread, SpreadLaw


class SharesSpread(Estimator):
    """A family that stays conjugate when `shared=` names its spread and nothing else."""

    spread_parameter: ClassVar[str]

    @property
    def spread(self) -> str:
        """The form in which it is stated."""
        return self.form_of(self.parameter(self.spread_parameter))

    @abstractmethod
    def spread_law(self, width: int) -> SpreadLaw:
        """Its own prior as a conjugate law, or `self.decline(...)`."""

    def prior_law(self, width: int) -> Law:
        if self.arguments.get("shared") != (self.spread_parameter,) or len(self.unknowns) < 2:
            return super().prior_law(width)
        law = self.replace(shared=None).prior_law(width)
        if not isinstance(law, GROUP_LAWS) or np.ndim(law.spread.proper):
            return super().prior_law(width)
        return SharedSpread.of(law.spread if self.joint else self.spread_law(width), law)

    def updated(self, prior: Any, s: Any) -> Law:
        if not isinstance(prior, SharedSpread):
            return super().updated(prior, s)
        each: Any = self.update_law(prior.each, s)
        return SharedSpread(prior.start, each)

    def predictive(self, law: Any, **conditions: Array) -> Frozen:
        return super().predictive(
            law.by_group if isinstance(law, SharedSpread) else law, **conditions
        )

    def log_evidence(self, prior: Any, s: Any) -> Array:
        """With a shared spread, of all the groups together."""
        if not isinstance(prior, SharedSpread):
            return super().log_evidence(prior, s)
        nothing = s.take(slice(0)).spread(np.arange(0), len(s.count))
        before, after = (self.updated(prior, each).log_normaliser() for each in (nothing, s))
        return s.log_base.sum() + after - before
