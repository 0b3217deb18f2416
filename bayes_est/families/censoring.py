"""What the families of times that may still have been running have in common."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_est.api.estimator import Estimator
from bayes_est.base.arrays import Array, Frozen, Tensor, Values
from bayes_est.base.lazy import pm
from bayes_est.families.parameters import BINARY
from bayes_est.model.parameters import Extra
from bayes_est.statistics.rows import Rows


class CensoredFamily(Estimator):
    fit_keywords = ("censored",)

    @property
    def extras(self) -> Mapping[str, Extra]:
        return {"censored": Extra(BINARY, default=0.0, conditions=False)}

    def observe_times(self, family: Any, arguments: Values, rows: Rows, **options: Any) -> Tensor:
        censored = rows.columns["censored"] == 1
        if not censored.any():
            return family("y", **arguments, observed=rows.y, **options)
        time, cut_off = family.dist(**arguments), np.where(censored, rows.y, np.inf)
        return pm.Censored("y", time, lower=None, upper=cut_off, observed=rows.y, **options)

    def row_log_density(self, distribution: Frozen, rows: Rows) -> Array:
        ended = distribution.logpdf(rows.y)
        censored = rows.columns["censored"] == 1
        return np.where(censored, distribution.logsf(rows.y), ended) if censored.any() else ended
