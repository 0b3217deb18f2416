"""A Bambi model's linear predictors at the rows of a data frame."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array, Values, count_of
from bayes_est.base.labelled import plain_label
from bayes_est.base.lazy import pd
from bayes_est.base.quiet import quietly
from bayes_est.errors import BayesEstWarning, DataError, ModelError, listing
from bayes_est.recognise.formula.built import Built, as_columns, coefficients_of, named
from bayes_est.recognise.simulate import simulate


def predictors_of(built: Built) -> list[str]:
    """The columns that the right-hand sides read."""
    terms = (term.term for part in built.parameters.values() for term in part.terms.values())
    used = {name for term in terms for name in term.var_names}
    return [name for name in built.rows if name in used]


def trials_of(built: Built) -> list[Any]:
    """The expressions whose sum is a row's trials: the last of p(successes, trials), or all of
    c(first, second, third). Other responses have none."""
    term = built.spec.response_term.term
    call: Any = getattr(term.components[0], "call", None)
    if built.has_trials:
        return [call.args[1] if len(call.args) > 1 else call.kwargs["trials"]]
    return list(call.args) if built.has_several_counts else []


def columns_of_trials(built: Built) -> list[str]:
    from formulae.terms.call_resolver import LazyCall
    from formulae.terms.call_utils import CallVarsExtractor

    used = CallVarsExtractor(LazyCall("", trials_of(built), {})).get()
    return [name for name in built.rows if name in used]


def group_labels(term: Any, rows: Any) -> Array:
    """As Bambi labels the groups of a term: by their text, joined by colons."""
    parts = []
    for part in term.term.factor.components:
        values = part.call.eval(rows, part.env) if hasattr(part, "call") else rows[part.name]
        values = values if hasattr(values, "dtype") else values.data
        # A level that is 3 or "3" in the fit is the same level where a frame holds it as 3.0.
        levels = {level: level for level in part.levels}
        parts.append([str(levels.get(value, plain_label(value))) for value in values])
    return np.array([":".join(each) for each in zip(*parts, strict=True)], dtype=object)


class NewTerms:
    """The terms are evaluated on the fitted rows and the new ones together. That shows a term
    whose value at one row depends on the others, which has no prediction."""

    def __init__(self, built: Built, new: Any, group_effects: bool = True) -> None:
        self._built, self._group_effects = built, group_effects
        self.frame = _as_frame(built, new)
        self.count, needed = len(self.frame), predictors_of(built)
        if not group_effects:
            parts = (part for part in built.parameters.values() if part.design.common)
            terms = (term for part in parts for term in part.design.common.terms.values())
            common = {name for term in terms for name in term.var_names}
            needed = [name for name in needed if name in common]
        self._both = pd.DataFrame(
            {name: self._joined(name) for name in needed}, range(len(built.rows) + self.count)
        )
        self._columns: dict[int, Array] = {}

    def column(self, name: str) -> Any:
        if name not in self.frame:
            raise DataError(
                f"The new rows have no column {name!r}; they have {listing(self.frame, 20)}."
            )
        values, fitted = self.frame[name], self._built.rows[name]
        if values.ndim > 1:
            raise DataError(f"The new rows have several columns named {name!r}.")
        for row in np.flatnonzero(values.isna())[:1]:
            raise DataError.at_row(int(row), name, "missing", "a value")
        if fitted.dtype.kind in "iufb" and values.dtype.kind not in "iufb":
            values = values.astype(object).infer_objects()
            if values.dtype.kind not in "iufb":
                raise DataError(f"{name} holds numbers in the fit, and {values.iloc[0]!r} here.")
        return values

    @cached_property
    def trials(self) -> Array:
        built, names = self._built, columns_of_trials(self._built)
        env = built.spec.response_term.term.components[0].env
        both = {name: self._joined(name) for name in names}
        try:
            with quietly(), np.errstate(all="ignore"):
                total = sum(np.asarray(each.eval(both, env), float) for each in trials_of(built))
            trials = np.broadcast_to(total, len(self._both))
        except (ValueError, TypeError, KeyError):
            trials = np.full(len(self._both), np.nan)
        own = as_columns(built.spec.response_term.data)
        own = own.sum(axis=1) if built.has_several_counts else own[:, 1]
        if not np.array_equal(trials[: -self.count], own):
            raise ModelError(
                f"The trials of {built.response} do not follow from each row's own columns, so new "
                "rows have no prediction. Give them a column of the data frame."
            )
        trials = trials[-self.count :]
        for row in np.flatnonzero(~((trials >= 0) & (trials % 1 == 0)))[:1]:
            raise DataError.at_row(int(row), "the trials", f"{trials[row]:g}", "a whole number")
        return trials.astype(int)

    def _joined(self, name: str) -> Any:
        fitted, new = self._built.rows[name], self.column(name)
        if fitted.dtype.kind not in "iufb":
            fitted, new = fitted.astype(object), new.astype(object)
        elif (fitted.dtype.kind == "b") != (new.dtype.kind == "b"):
            fitted, new = fitted.astype(float), new.astype(float)
        return pd.concat([fitted, new], ignore_index=True)

    def evaluated(self, term: Any) -> Array:
        """The columns of one of formulae's terms."""
        if id(term) in self._columns:
            return self._columns[id(term)]
        for part in getattr(term, "components", ()):
            if part.kind == "categoric" and part.name in self._both:
                _require_levels(part.name, self._both[part.name][-self.count :], part.levels)
        try:
            with quietly(), np.errstate(all="ignore"):
                both = as_columns(term.eval_new_data(self._both))
        except (ValueError, TypeError, KeyError, IndexError) as error:
            raise DataError(f"The new rows give no value of {term.name}: {error}") from None
        fitted, new = both[: -self.count], both[-self.count :]
        for row, column in np.argwhere(~np.isfinite(new))[:1]:
            raise DataError.at_row(int(row), term.name, f"{new[row, column]}", "a finite number")
        own = as_columns(term.data)
        if fitted.shape != own.shape or np.any(abs(fitted - own) > 1e-9 * abs(own).max(axis=0)):
            raise ModelError(
                f"The value of {term.name} at one row depends on the others, so new rows have no "
                "prediction. Use center() or scale(), or compute that column beforehand."
            )
        for part in getattr(term, "components", ()):
            # Between its outer knots no column of a B-spline is negative.
            is_spline = getattr(getattr(part, "call", None), "callee", "") == "bs"
            if is_spline and np.min(part.eval_new_data(self._both)) < -1e-9:
                message = (
                    f"New rows lie beyond the range of {part.name}, where it extrapolates wildly."
                )
                warnings.warn(message, BayesEstWarning, stacklevel=2)
        return self._columns.setdefault(id(term), new)

    @cached_property
    def _groups(self) -> Mapping[str, tuple[Array, Array]]:
        """For each term, every row's group, and the new ones, which follow the fitted ones."""
        found = {}
        for _, term in self._built.group_terms() if self._group_effects else ():
            labels = group_labels(term, self._both)[-self.count :]
            codes = pd.Index(term.groups).get_indexer(labels)
            fresh, unseen = pd.factorize(labels[codes < 0])
            codes[codes < 0] = len(term.groups) + fresh
            found[term.name] = codes, unseen
        return found

    @property
    def new_groups(self) -> list[str]:
        return list(dict.fromkeys(label for _, unseen in self._groups.values() for label in unseen))

    def linear(self, part: Any, draws: Values, rng: np.random.Generator) -> Array:
        """One parameter before its link: (draws, rows), and then any levels of the response."""
        count, coords = count_of(draws), self._built.spec.response_term.coords
        levels = [len(labels) for labels in coords.values()]
        total = np.zeros((count, self.count, *(levels or [1])))

        def product(columns: Array, name: str) -> Array:
            values = draws[name].reshape(count, columns.shape[1], -1)
            return np.einsum("rc,dcl->drl", columns, values, optimize=True)

        for term in coefficients_of(part):
            total += product(self.evaluated(term.term), named(term))
        for term in part.offset_terms.values():
            total += self.evaluated(term.term)
        for term in part.group_specific_terms.values() if self._group_effects else ():
            (codes, unseen), columns = self._groups[term.name], self.evaluated(term.term.expr)
            effects = draws[named(term)]
            if len(unseen):
                effects = np.hstack([effects, self._from_population(term, len(unseen), draws, rng)])
            effects = effects.reshape(count, effects.shape[1], columns.shape[1], -1)
            for i, column in enumerate(columns.T):
                total += column[:, None] * effects[:, codes, i]
        return total if levels else total[..., 0]

    def _from_population(
        self, term: Any, unseen: int, draws: Values, rng: np.random.Generator
    ) -> Array:
        built, name, count = self._built, named(term), count_of(draws)
        if name in built.scaled:
            spread = draws[built.scaled[name]][:, None]
            shape = (count, unseen, *spread.shape[2:])
            # Normal quantiles in a random order, which are steadier than draws.
            even = special.ndtri((np.arange(count) + 0.5) / count)
            return spread * rng.permuted(np.broadcast_to(even, shape[::-1]).T, axis=0)
        model = built.model
        given = {rv: draws[rv.name] for rv in model.free_RVs if rv.name.startswith(f"{name}_")}
        rounds = range(-(-unseen // len(term.groups)))
        return np.hstack([simulate([model[name]], given, count, rng)[0] for _ in rounds])[
            :, :unseen
        ]


def _as_frame(built: Built, new: Any) -> Any:
    if new is None:
        return built.rows
    if isinstance(new, Mapping | pd.Series):
        try:
            single = not any(np.ndim(value) for _, value in new.items())
            new = pd.DataFrame(dict(new), index=[0] if single else None)
        except ValueError as error:
            raise DataError(f"These columns make no table of new rows: {error}.") from None
    elif hasattr(new, "to_pandas"):
        new = new.to_pandas()
    if not isinstance(new, pd.DataFrame):
        raise DataError(
            f"New rows are a data frame or a dict of columns, not {type(new).__name__}."
        )
    if not len(new):
        raise DataError("There are no new rows to predict.")
    return new


def _require_levels(name: str, values: Any, levels: list[Any]) -> None:
    for row in np.flatnonzero(~values.isin(levels))[:1]:
        expected = f"a fitted level: {listing(map(repr, levels))}"
        raise DataError.at_row(int(row), name, repr(plain_label(values.iloc[row])), expected)
