"""A factor of the class-conditional density: some columns, independent of the rest."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from scipy import special

from bayes_est.api.fit import Fit
from bayes_est.base.arrays import Array, Frozen, Values, count_of
from bayes_est.classify.core.parts import Method, Part
from bayes_est.classify.core.targets import Targets
from bayes_est.classify.table.defaults import filled
from bayes_est.classify.table.features import FeatureTable
from bayes_est.classify.table.summary import ColumnModel
from bayes_est.errors import DataError, ImproperPosterior, NoOptimum
from bayes_est.model import intake
from bayes_est.priors.prior import format_value
from bayes_est.statistics.digest import Digest, Labels
from bayes_est.statistics.rows import Rows

_CELLS_AT_ONCE = 1 << 20

type Draws = list[Values]
"""The unknowns of each part. Arrays lead with (draws, 1), or with (1, rows) for a draw per row."""


class ColumnFactor(ABC):
    """A reading is this factor's columns of some rows, as `read` gives them; it can be sliced."""

    columns: Labels
    classes: Labels
    method: Method

    @property
    @abstractmethod
    def parts(self) -> list[Part]: ...

    @abstractmethod
    def read(self, table: FeatureTable) -> Any: ...

    @abstractmethod
    def log_density(self, reading: Any) -> Array:
        """A new array (rows, classes) under the method's rule. Missing values add nothing."""

    @abstractmethod
    def given(self, draws: Draws, reading: Any) -> Array:
        """Log densities (draws, rows, classes, pieces). No unknown is common to two pieces."""

    @abstractmethod
    def rows_of_parts(self, reading: Any, targets: Targets) -> Iterator[Rows | None]:
        """Training rows, as each part's estimator takes them; None if it is not fitted to rows."""

    @abstractmethod
    def simulate(self, draws: Draws, column: Any, codes: Array, rng: np.random.Generator) -> Array:
        """Values (draws, rows) of one column, for rows of these classes."""

    @abstractmethod
    def descriptions(self) -> Iterator[tuple[Any, str]]:
        """Each column, and how it is modelled."""

    def is_labelled(self, column: Any) -> bool:
        return False

    def unknown(self, reading: Any) -> dict[Any, int]:
        """How many values of each column of labels training never saw."""
        return {}

    def left_out(self, reading: Any, truth: Array, weights: Array) -> Array:
        """`log_density` of training rows under the Bayes rule, each with so much of its own weight
        taken out of the statistics."""
        raise NotImplementedError

    def marginal(self, columns: Collection[Any]) -> "ColumnFactor":
        """With its other columns integrated out, if the posterior allows that."""
        return self

    def tamed(self, reading: Any) -> Any:
        """The reading, checked, and made safe for `given`."""
        return reading

    @property
    def parameters(self) -> int:
        """About how many numbers one class's draw holds."""
        return 2 * len(self.columns)

    def draw(self, rng: np.random.Generator, size: tuple[int, int]) -> Draws:
        return [part.draw(rng, size) for part in self.parts]

    def _chunks(self, length: int, cells_each: int) -> Iterator[slice]:
        step = max(1, _CELLS_AT_ONCE // (len(self.classes) * max(cells_each, 1)))
        return (slice(start, min(start + step, length)) for start in range(0, length, step))

    def averaged(self, reading: Any) -> Array:
        """The Bayes rule from NUTS draws: each piece's density is averaged, not its logarithm."""
        reading, sampled = self.tamed(reading), [part.sampled for part in self.parts]
        total = min(len(value) for values in sampled for value in values.values())
        result = np.empty((len(reading), len(self.classes)))
        for rows in self._chunks(len(reading), 16 * len(self.columns)):
            some, sums = reading[rows], np.array(-np.inf)
            for chosen in self._chunks(total, max(self.parameters, len(some) * len(self.columns))):
                draws = [{k: v[chosen, None] for k, v in values.items()} for values in sampled]
                sums = np.logaddexp(sums, special.logsumexp(self.given(draws, some), axis=0))
            result[rows] = (sums - np.log(total)).sum(axis=-1)
        return result

    def drawn(self, reading: Any, rng: np.random.Generator, draws: int | None) -> Array:
        """(draws, rows, classes); for `draws=None`, one draw for each row."""
        reading, width = self.tamed(reading), len(self.columns)
        result = np.empty((draws or 1, len(reading), len(self.classes)))
        if draws is None:
            for rows in self._chunks(len(reading), self.parameters):
                some = reading[rows]
                result[:, rows] = self.given(self.draw(rng, (1, len(some))), some).sum(axis=-1)
            return result
        for chosen in self._chunks(draws, max(self.parameters, len(reading) * width)):
            values = self.draw(rng, (chosen.stop - chosen.start, 1))
            for rows in self._chunks(len(reading), width):
                result[chosen, rows] = self.given(values, reading[rows]).sum(axis=-1)
        return result

    def kind(self, column: Any) -> str | None:
        """ "continuous", "count" or "category"; None for a column that cannot stand alone."""
        return "continuous"

    def replicates(
        self, columns: Labels, codes: Array, rng: np.random.Generator, draws: int
    ) -> dict[Any, Array]:
        """Posterior predictive data sets (draws, rows) of some columns."""
        found: dict[Any, list[Array]] = {column: [] for column in columns}
        for chosen in self._chunks(draws, self.parameters) if columns else ():
            values = self.draw(rng, (chosen.stop - chosen.start, 1))
            for column in columns:
                found[column].append(self.simulate(values, column, codes, rng))
        return {column: np.concatenate(parts) for column, parts in found.items()}

    def refuse(self, index: int, cause: str) -> NoReturn:
        """A class has no point estimate."""
        raise NoOptimum(
            f"There is no {self.method.rule.upper()} for class {self.classes[index]!r}: {cause}. "
            "rule='bayes' needs no maximum, and works on these data."
        )


class TermFactor(ColumnFactor):
    """One estimator, with a group for each class."""

    def __init__(self, term: ColumnModel, digest: Digest, method: Method, m: float | None) -> None:
        self.term, self.digest, self.method, self._m = term, digest, method, m
        self.columns, self.classes = term.columns, digest.groups or ()

    @cached_property
    def part(self) -> Part:
        estimator = filled(self.term.estimator, self.digest, self.method, self._m)
        part = Part(self.term.name, Fit.of(estimator, self.digest), self.method)
        if not self.method.plugs_in and part.closed_form is not None:
            for index in np.flatnonzero(~part.closed_form.take(slice(None)).proper)[:1]:
                raise ImproperPosterior(
                    f"The posterior of {self.term.name} in class {self.classes[index]!r} is "
                    f"improper under the stated prior. It needs {estimator.needs}; or leave the "
                    "prior unstated, for a proper one."
                )
        return part

    @property
    def parts(self) -> list[Part]:
        return [self.part]

    def descriptions(self) -> Iterator[tuple[Any, str]]:
        stated = str(self.term.estimator).removesuffix("()")
        return ((column, stated) for column in self.columns)

    def of_class(self, values: Values, index: Any, lead: int = 0) -> Values:
        """Every parameter of some classes, from unknowns whose class axis follows `lead` others."""
        shared, before = self.part.estimator.is_shared, (slice(None),) * lead
        own = {k: v if shared(k) else v[(*before, index)] for k, v in values.items()}
        return self.part.theta(own)

    def point(self, needed: Array) -> Values:
        """The estimate, which must exist for the classes that are `needed`."""
        values = self.part.point
        for index in np.flatnonzero(needed).tolist():
            if any(np.isnan(value).any() for value in self.of_class(values, index).values()):
                self.refuse(index, self.cause(index))
        return values

    def cause(self, index: int) -> str:
        if not self.digest.statistic.count[index]:
            return f"it has no value of {self.term.name}"
        return f"{self.term.name} needs {self.term.estimator.needs}"


class AnyFamily(TermFactor):
    """Through the hooks that every estimator has."""

    def __init__(
        self, term: ColumnModel, digest: Digest, method: Method, m: float | None, counts: Array
    ) -> None:
        super().__init__(term, digest, method, m)
        self._counts = counts

    def read(self, table: FeatureTable) -> Rows:
        estimator, (values, extras) = self.term.estimator, self.term.data(table)
        columns = {"y": estimator.read(values)[0]}
        for name, extra in estimator.extras.items():
            columns[name] = np.full(len(table), extras.get(name, extra.default), dtype=float)
        rows = Rows(columns, width=len(self.digest.labels or ()))
        with self.term.blamed():
            supports = {"y": estimator.support} | {
                k: e.support for k, e in estimator.extras.items()
            }
            for name, column in columns.items():
                allowed = np.isfinite(column) & (supports[name].allows or np.isfinite)(column)
                for index in np.argwhere(~allowed & ~np.isnan(column))[:1]:
                    what = "the value" if name == "y" else name
                    value = format_value(column[tuple(index)])
                    raise DataError.at_row(index[0], what, value, supports[name].description)
            if rule := estimator.check_rows(columns):
                for row in np.flatnonzero(rule[0] & self._observed(rows))[:1]:
                    raise DataError.at_row(
                        row, "the value", format_value(rows.y[row]), rule[1](row)
                    )
        return rows

    @staticmethod
    def _observed(rows: Rows) -> Array:
        gaps = [np.isnan(c).any(axis=tuple(range(1, c.ndim))) for c in rows.columns.values()]
        return ~np.any(gaps, axis=0)

    def _density(self, distribution: Frozen, rows: Rows) -> Array:
        with np.errstate(over="ignore", divide="ignore"):
            return self.part.estimator.row_log_density(distribution, rows)

    def log_density(self, reading: Rows) -> Array:
        estimator, law = self.part.estimator, self.part.law
        if law is None and not self.method.plugs_in:
            return self.averaged(reading)
        observed = self._observed(reading)
        rows, result = reading[observed], np.zeros((len(reading), len(self.classes)))
        conditions = estimator.conditions(rows)
        point = self.point(self._counts > 0) if self.method.plugs_in else {}
        for index in range(len(self.classes)):
            if law is None or self.method.plugs_in:
                distribution = estimator.likelihood(self.of_class(point, index), **conditions)
            else:
                distribution = estimator.predictive(law.take(index), **conditions)
            result[observed, index] = self._density(distribution, rows)
        return result

    def given(self, draws: Draws, reading: Rows) -> Array:
        estimator, observed = self.part.estimator, self._observed(reading)
        values = {k: v if v.shape[1] == 1 else v[:, observed] for k, v in draws[0].items()}
        rows, size = reading[observed], count_of(values)
        conditions = estimator.conditions(rows)
        result = np.zeros((size, len(reading), len(self.classes), 1))
        for index in range(len(self.classes)):
            distribution = estimator.likelihood(self.of_class(values, index, 2), **conditions)
            result[:, observed, index, 0] = self._density(distribution, rows)
        return result

    def rows_of_parts(self, reading: Rows, targets: Targets) -> Iterator[Rows]:
        yield grouped(reading, targets)[self._observed(reading)]

    def kind(self, column: Any) -> str | None:
        estimator = self.term.estimator
        return None if self.term.extras or len(self.columns) > 1 else estimator.kind

    def simulate(self, draws: Draws, column: Any, codes: Array, rng: np.random.Generator) -> Array:
        estimator, size = self.part.estimator, count_of(draws[0])
        own = {k: v if estimator.is_shared(k) else v[:, 0, codes] for k, v in draws[0].items()}
        conditions = intake.checked_conditions(estimator, {})
        likelihood = estimator.likelihood(self.part.theta(own), **conditions)
        return likelihood.rvs(size=(size, len(codes)), random_state=rng)


def grouped(rows: Rows, targets: Targets) -> Rows:
    return replace(
        rows, weights=targets.weights, group=targets.codes, n_groups=len(targets.classes)
    )
