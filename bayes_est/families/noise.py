"""What the families with normal noise of one spread about a mean have in common."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayes_est.base.arrays import LOG_2PI, Array, Numbers, Values
from bayes_est.base.labelled import axes_of, with_axes
from bayes_est.conjugate.normal import InverseGammaLaw
from bayes_est.errors import ModelError
from bayes_est.families.parameters import POSITIVE_NUMBERS
from bayes_est.families.sharing import SharesSpread
from bayes_est.families.spread import spread_is_improper, variance_law
from bayes_est.model.parameters import Extra, Spread
from bayes_est.priors.prior import as_constant, is_distribution
from bayes_est.statistics.rows import Rows

PER_ROW = "per_row"


class NoiseFamily(SharesSpread):
    kind = "continuous"
    fit_keywords = ("sigma",)
    spread_parameter = "variance"

    @property
    def per_row(self) -> bool:
        return isinstance(self.arguments.get("sigma"), str)

    def _checked(self, key: str, value: Any) -> Any:
        if key == "sigma" and isinstance(value, str) and value == PER_ROW:
            return value
        if key in Spread().forms and not is_distribution(value):
            spread = as_constant(value, key)
            if spread.ndim == 1:
                if (spread <= 0).any():
                    raise ModelError(f"Every value of {key} must be positive.")
                return spread  # by row, like every column beside the data
        return super()._checked(key, value)

    @cached_property
    def known(self) -> Values:
        # Rows of unequal spread are weighted by their precision, which leaves a unit variance.
        unit = self.complete({"sigma": np.array(1.0)}) if self.per_row else {}
        return self.complete(self.stated_values) | unit

    @property
    def extras(self) -> Mapping[str, Extra]:
        return {"sigma": Extra(POSITIVE_NUMBERS)} if self.per_row else {}

    def with_row_values(self, extras: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        if np.ndim(sigma := self.known.get("sigma", 0.0)) == 0:
            return self, extras
        sigma = with_axes(np.asarray(sigma), axes_of(self.arguments[self.spread]))
        return self.replace(**{self.spread: None} | {"sigma": PER_ROW}), {"sigma": sigma} | extras

    def by_precision(self, rows: Rows) -> tuple[Rows, Array]:
        """The rows, weighted by their own precisions if they have any; and `log_base`."""
        log_base = -LOG_2PI / 2 * rows.count()
        if not self.per_row:
            return rows, log_base
        sigma = rows.columns["sigma"]
        log_base -= rows.total(np.log(sigma))
        return replace(rows, weights=rows.frequencies / sigma**2), log_base

    def spread_law(self, width: int) -> InverseGammaLaw:
        return variance_law(self.spread, self.priors[self.spread]) or self.decline(self.spread)

    def improper_spread(self, count: Array, fitted: Array, squares: Array, flat: Numbers) -> Array:
        """`squares` is the least sum of squared residuals, reached by `fitted` free means, of which
        `flat` have flat priors."""
        if (prior := self.priors.get(self.spread)) is None:
            return np.array(False)
        return spread_is_improper(self.spread, prior, count - flat, count - fitted, squares)
