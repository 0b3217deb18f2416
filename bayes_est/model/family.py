"""The questions that a family answers. Everything else follows from shared code."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, NoReturn, Self

import numpy as np

from bayes_est.base.arrays import Array, Frozen, Numbers, Tensor, Values
from bayes_est.base.containers import as_column
from bayes_est.base.lazy import pt
from bayes_est.conjugate.law import Law
from bayes_est.conjugate.mixture import Mixture
from bayes_est.conjugate.product import Product
from bayes_est.distributions.base import log_density
from bayes_est.distributions.blend import Blend, NumberBlend, stacked
from bayes_est.distributions.named_columns import NamedColumns
from bayes_est.errors import DataError, NotConjugate, listing
from bayes_est.model.parameters import Demonstration, Extra, Restriction
from bayes_est.model.specification import Specification
from bayes_est.statistics.columns import as_numbers, column_name
from bayes_est.statistics.digest import Digest, Labels
from bayes_est.statistics.rows import Rows

REGISTRY: dict[str, type[Family]] = {}

type Kind = Literal["continuous", "count", "category", "vector", "count_vector"]
type Conditional = Callable[[Values], tuple[str, Values]]
"""Given the variables declared so far, a prior's name and its symbolic arguments."""


class Family(Specification, ABC):
    """A likelihood with priors. A subclass that declares `examples` joins the registry.

    In the methods below `theta` maps every parameter, known or not and in every form, to its
    value. `s` is the family's statistic. Both may lead with batch axes.
    """

    support: ClassVar[Restriction]
    kind: ClassVar[Kind]
    examples: ClassVar[tuple[Demonstration, ...]]
    fit_keywords: ClassVar[tuple[str, ...]] = ()
    """The names that `extras` may have."""
    takes_predictors: ClassVar[bool] = False
    """Whether `fit` is `fit(X, y)`."""
    label_dim: ClassVar[str] = ""
    """The dimension along which vector parameters run."""
    needs: ClassVar[str] = "more data"
    """What the data must have for the default prior to give a posterior."""
    kinked: ClassVar[tuple[str, ...]] = ()
    """Parameters in which the likelihood is piecewise linear, so curvature gives no error."""
    suggestion: ClassVar[str]
    """A conjugate prior, for messages."""
    wraps: ClassVar[bool] = False
    """Whether its first argument is another estimator."""
    compared: ClassVar[Mapping[str, str]] = {}
    """The results that "higher is better" refers to unless one is named. Each has its meaning, in
    which {y} is the data's name, and perhaps a remark after a colon."""

    def __init_subclass__(cls) -> None:
        if "examples" in vars(cls):
            REGISTRY[cls.__name__] = cls

    # The data

    @property
    def has_vector_rows(self) -> bool:
        return self.kind in ("vector", "count_vector")

    @property
    def extras(self) -> Mapping[str, Extra]:
        return {}

    def extras_used(self, s: Any) -> tuple[str, ...]:
        """A digest's `units`, as far as its statistic shows them: format 1 saved nothing else."""
        return ()

    def with_row_values(self, extras: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """Move known values that differ by row out of the estimator and into the extras."""
        return self, extras

    def read(self, data: Any) -> tuple[Array, Labels | None]:
        """Observations as floats with NaN for missing, and the labels of vector parameters."""
        return as_column(as_numbers(data, "the data"), "the data"), None

    def read_columns(self, data: Any, extras: dict[str, Any]) -> tuple[Values, Labels | None, str]:
        """The columns that the data give, their labels, and the name of what was observed.

        A family removes from `extras` whatever it reads here.
        """
        y, labels = self.read(data)
        return {"y": y}, labels, column_name(data)

    def vector_labels(self, labels: Labels | None) -> Labels | None:
        """The labels of vector parameters, given a digest's."""
        return labels

    def cells(self, width: int) -> int:
        """Roughly how many numbers the statistic of one group holds."""
        return max(width, 1)

    @property
    def why_no_statistics(self) -> str | None:
        """The reason, if the likelihood has no statistics of a fixed size and keeps every row."""
        return None

    def without_statistics_unless_known(self, name: str) -> str | None:
        if name in self.known:
            return None
        return (
            f"with {name} unknown, {self.family} has no sufficient statistics and keeps every row. "
            f"State {name}=, or fit all the rows at once in memory."
        )

    def check_rows(self, columns: Values) -> tuple[Array, Callable[[int], str]] | None:
        """Rules across columns: which rows break them, and what was expected of one."""
        return None

    def used_labels(self, rows: Rows, labels: Labels | None) -> tuple[Rows, Labels | None]:
        """Drop labels that occurred only in rows that were left out."""
        return rows, labels

    def column_order(self, labels: Labels | None) -> Labels:
        """The columns of the data, where their order sets that of a vector parameter."""
        return (labels or ()) if self.has_vector_rows else ()

    def merged_labels(self, first: Labels, second: Labels) -> Labels:
        if set(first) != set(second):
            raise DataError(f"The columns differ: {listing(first)} against {listing(second)}.")
        return first

    def relabelled(self, digest: Digest, labels: Labels) -> Digest:
        return digest.with_labels(labels)

    @abstractmethod
    def statistics(self, rows: Rows) -> Any:
        """The sufficient statistic of each group."""

    # The PyMC model

    @abstractmethod
    def observe(self, theta: Values, rows: Rows, **options: Any) -> Tensor:
        """Declare the observed variable "y", row by row, in the current model.

        Counts go in as floats: PyMC cuts observed integers to 32 bits.
        """

    @abstractmethod
    def collapsed(self, theta: Values, s: Any) -> Tensor:
        """The log likelihood less `s.log_base`, from a statistic whose fields are tensors."""

    @property
    def derived(self) -> Mapping[str, str]:
        """Results that are functions of several parameters, each with any caveat."""
        return {}

    def derive_jointly(self, theta: Values) -> Values:
        """Those results, as tensors. `complete` gives them as arrays."""
        return {}

    def conditionals(self, arguments: Values) -> dict[str, Conditional]:
        """The joint prior as a chain of PyMC distributions."""
        raise NotImplementedError

    @abstractmethod
    def guess(self, s: Any) -> Values:
        """A point inside the domain at the data's scale, for any statistic, even an empty one."""

    def bounds(self, s: Any) -> Mapping[str, tuple[Numbers, Numbers]]:
        """Ends that the data set on a parameter, such as the largest value on a uniform's."""
        return {}

    def possible(self, theta: Values) -> Numbers:
        """Where values that each lie in their own domain also make a distribution together."""
        return True

    def improper(self, s: Any) -> Array:
        """Without a closed form: the groups whose posterior is known not to integrate."""
        return (s.count == 0) & (not self.has_proper_prior)

    def without_ties(self, s: Any) -> Any:
        """The statistic to maximise with, where the likelihood may be level about its maximum."""
        return s

    def degenerate(self, s: Any) -> Values | None:
        """Without groups: the point at which data that fit perfectly put all the mass."""
        return None

    def lacking(self, digest: Digest) -> str:
        """What these data need to give a posterior or a maximum."""
        return self.needs

    # The closed form

    @abstractmethod
    def conjugate(self, width: int) -> Law:
        """The priors as one law, for data with `width` labels; or `self.decline(...)`."""

    @abstractmethod
    def update_law(self, prior: Any, s: Any) -> Law:
        """The posterior, from a law that `conjugate` gave."""

    def log_remainder(self, prior: Any, s: Any) -> Numbers:
        """What the log evidence holds besides `s.log_base` and the ratio of normalisers."""
        return 0.0

    @abstractmethod
    def predict_from(self, law: Any, **conditions: Array) -> Frozen:
        """The distribution of a new row, averaged over a law that `update_law` gave."""

    @abstractmethod
    def likelihood(self, theta: Values, **conditions: Array) -> Frozen:
        """The distribution of a row at given parameter values."""

    def conditions(self, rows: Rows) -> Values:
        """What `predictive` and `likelihood` need to know about these rows."""
        return {name: rows.columns[name] for name, e in self.extras.items() if e.conditions}

    def condition_rules(self) -> Mapping[str, Extra]:
        """The keywords that a user may pass to a predictive."""
        return {name: extra for name, extra in self.extras.items() if extra.conditions}

    def read_conditions(self, given: dict[str, Any], labels: Labels | None) -> Values:
        """Conditions that `condition_rules` does not cover, which a family removes from `given`."""
        return {}

    def batch_of(self, conditions: Values) -> tuple[int, ...]:
        """The shape of the batch of new rows that these conditions describe."""
        return np.broadcast_shapes(*map(np.shape, conditions.values()))

    def notation(self) -> str:
        """The likelihood as a textbook writes it."""
        names = [self.form_of(parameter) for parameter in self.parameters]
        return f"{self.family}({', '.join(dict.fromkeys([*names, *self.condition_rules()]))})"

    def row_log_density(self, distribution: Frozen, rows: Rows) -> Array:
        return log_density(distribution, rows.y)

    def labelled(self, distribution: Frozen, labels: Labels | None) -> Frozen:
        """A predictive as the user sees it."""
        return (
            NamedColumns(distribution, labels) if labels and self.has_vector_rows else distribution
        )

    def decline(self, variable: str, reason: str | None = None, given: str = "") -> NoReturn:
        reason = reason or f"its prior {self.priors[variable]} is not conjugate to {self.family}"
        raise NotConjugate(
            f"No closed form for {variable}: {reason}. {self.suggestion} would be conjugate"
            f"{given}. posterior(), sample() and map() work under any prior."
        )

    def require_known(self, name: str) -> None:
        if name not in self.known:
            self.decline(name, f"{self.family} has no conjugate prior for it")

    # What follows from the answers

    def prior_law(self, width: int) -> Law:
        """The conjugate prior, or NotConjugate."""
        self.require_no_labels()
        if not self.unknowns:
            return Product()
        for form in self.unknowns:
            prior = self.priors.get(form, self.joint)
            if prior is not None and prior.hierarchical:
                reason = f"its prior {prior} has unknown arguments"
                self.decline(form, reason, " with numbers as its arguments")
            if self.is_shared(form):
                self.decline(form, "it is shared between groups", " without shared=")
        return self._mixture_law(width) or self.conjugate(width)

    def _mixture_law(self, width: int) -> Mixture | None:
        """The law of the priors if one is a mixture; NotConjugate if a component is not."""
        stated = self.priors | ({"prior": self.joint} if self.joint else {})
        key = next((key for key, prior in stated.items() if prior.mixed), None)
        if key is None:
            return None
        weights, parts = zip(*stated[key].mixed, strict=True)
        if key != "prior" and any(p.ndim < self.parameter(key).domain.ndim for p in parts):
            self.decline(key, "each of its elements has a mixture of its own")
        if not all(part.proper for part in parts):
            self.decline(key, "a component of its mixture is improper")
        versions = [self.replace(**{key: part}) for part in parts]
        laws = alone = tuple(version.prior_law(width) for version in versions)
        if not self.has_proper_prior:
            # The other priors scale every component alike, so any value can stand in for them.
            others = {form: 1.0 for form in self.priors if form != key}
            alone = tuple(version.replace(**others).prior_law(width) for version in versions)
        return Mixture(laws, np.log(weights) - stacked(law.log_normaliser() for law in alone))

    def updated(self, prior: Any, s: Any) -> Law:
        """The posterior, which has the type of the prior."""
        if not self.unknowns:
            return prior
        if not isinstance(prior, Mixture):
            return self.update_law(prior, s)
        rests = stacked(self.log_remainder(part, s) + 0 * s.count for part in prior.components)
        parts = tuple(self.update_law(part, s) for part in prior.components)
        return Mixture(parts, prior.log_scales + rests)

    def mean_under(self, law: Any, **conditions: Array) -> Frozen | None:
        """The distribution of a new row's mean under the law, where the family has a formula."""
        return None

    def predictive(self, law: Any, **conditions: Array) -> Frozen:
        """The distribution of a new row, averaged over the law."""
        if not self.unknowns:
            return self.likelihood(self.known, **conditions)
        if not isinstance(law, Mixture):
            return self.predict_from(law, **conditions)
        parts = [self.predict_from(part, **conditions) for part in law.components]
        if self.kind in ("continuous", "count"):
            return NumberBlend(parts, law.weights)
        return Blend(parts, law.weights, event_ndim=int(self.kind != "category"))

    def log_evidence(self, prior: Any, s: Any) -> Array:
        """Of each group, under a proper prior."""
        if not self.unknowns:
            return self._log_likelihood(s)
        ratio = self.updated(prior, s).log_normaliser() - prior.log_normaliser()
        rest = 0.0 if isinstance(prior, Mixture) else self.log_remainder(prior, s)
        return np.asarray(s.log_base + rest + ratio)

    def _log_likelihood(self, s: Any) -> Array:
        """Of each group, where every parameter is known."""
        from bayes_est.compiler.unroll import evaluate

        theta, fields = (
            {name: pt.as_tensor(np.asarray(value, dtype=float)) for name, value in each.items()}
            for each in (self.known, s.arrays())
        )
        return evaluate([self.collapsed(theta, type(s)(**fields))], {})[0] + s.log_base
