"""A private copy of a Bambi model, built as a PyMC model whose results have Bambi's names."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayes_est.base.arrays import Array, Tensor, Values
from bayes_est.base.lazy import bmb, pm
from bayes_est.errors import DataError, ModelError, listing

CENTRED = "_centered"
ROWS = "__obs__"
# Bambi's own switch to 2e-16 where a probability rounds to 0 or 1. That makes the far tails of the
# likelihood flat, and hides the forms whose logarithms PyTensor can take without rounding.
INVERSE_LINKS = {
    "logit": pt.sigmoid,
    "probit": lambda x: 0.5 * pt.erfc(-x / np.sqrt(2)),
    "cloglog": lambda x: -pt.expm1(-pt.exp(x)),
}


def named(part: Any) -> str:
    """What results call a term or a parameter."""
    return str(part.alias or part.name)


def coefficients_of(part: Any) -> list[Any]:
    """The intercept and the common terms of one parameter."""
    return [term for term in (part.intercept_term, *part.common_terms.values()) if term]


def as_columns(values: Any) -> Array:
    array = np.asarray(values, dtype=float)
    return array.reshape(len(array), -1)


class Built:
    """Bambi states the prior of an intercept at the predictors' means, and reports it at zero.
    Here the first is the unknown `Intercept_centered`, and the second a Deterministic."""

    def __init__(self, original: Any) -> None:
        self.spec = spec = _copied(original)
        self.parameters: dict[str, Any] = spec.conditional_parameters
        """Those of the likelihood that have a formula."""
        self.parent = self.parameters[spec.family.likelihood.parent]
        terms = (term for part in self.parameters.values() for term in part.terms.values())
        for term in (term for term in (*terms, spec.response_term) if "/" in named(term)):
            term.alias = named(term).replace("/", "÷")  # PyMC's names cannot hold a slash
        self.response = named(spec.response_term)
        self.rows = self._rows_used()
        self._require_plain_labels()
        self._require_finite_terms()
        self._require_supported()
        self._centred = {
            named(part.intercept_term): part
            for part in self.parameters.values()
            if spec.center_predictors and part.intercept_term and part.common_terms
        }
        self.model = self._build()
        free = {rv.name for rv in self.model.free_RVs}
        self.scaled = {
            named(term): f"{named(term)}_{term.hyperprior_alias.get('sigma', 'sigma')}"
            for _, term in self.group_terms()
            if f"{named(term)}_offset" in free
        }
        """Group effects that are written as offset × spread, each with the name of its spread."""
        self.inner = {name + CENTRED: name for name in self._centred}
        """The unknowns that Bambi does not report, each with the result that it stands behind."""
        self.inner |= {f"{name}_offset": name for name in self.scaled}

    def group_terms(self) -> Iterator[tuple[Any, Any]]:
        for part in self.parameters.values():
            yield from ((part, term) for term in part.group_specific_terms.values())

    @property
    def subject(self) -> str:
        """The response in words: time, for censored(time, ended)."""
        term = self.spec.response_term
        wrapped = term.is_censored or term.is_truncated or term.is_constrained or term.is_weighted
        if term.alias or not (wrapped or self.has_trials):
            return self.response
        return str(next(iter(term.term.components[0].call.args), self.response))

    @property
    def is_ordinal(self) -> bool:
        return self.spec.family.likelihood.name in ("Cumulative", "StoppingRatio")

    @property
    def has_several_counts(self) -> bool:
        return getattr(self.spec.family, "KIND", "") == "Multivariate"

    @property
    def has_trials(self) -> bool:
        """Whether the response is p(successes, trials)."""
        return bool(self.spec.response_term.term.kind == "proportion")

    @property
    def meaning(self) -> str:
        """How a response of labels was coded, in a sentence."""
        term = self.spec.response_term
        if self.is_ordinal:
            return f"The order of {term.name} is {' < '.join(map(str, term.levels))}."
        if term.categorical and term.success is not None:
            return f"The model is of the probability that {term.name} is {term.success}."
        if term.reference is not None:
            return f"The levels of {term.name} are measured against {term.reference}."
        return ""

    def _rows_used(self) -> Any:
        """The columns that the formulas read, of the rows that Bambi kept."""
        first, *others = (part.design.data for part in self.parameters.values())
        if not all(first.index.equals(other.index) for other in others):
            raise DataError(
                "The formulas lack values in different rows, and Bambi drops those of each by "
                "itself. Drop the incomplete rows from the data frame first."
            )
        columns = {name: rows[name].array for rows in (first, *others) for name in rows}
        order = [name for name in self.spec.data if name in columns]
        return first.assign(**columns)[order]

    def _require_plain_labels(self) -> None:
        response = self.spec.response_term
        is_coded = response.categorical and hasattr(response.term.components[0], "call")
        if self.spec.family.name == "bernoulli" and is_coded:  # Bambi cannot say which it models
            raise ModelError(
                f"A bernoulli response of labels is a plain column, not {response.name}. "
                "Write y['label'] ~ ... for the probability of one."
            )

    def _require_finite_terms(self) -> None:
        terms = (term for part in self.parameters.values() for term in part.terms.values())
        columns = {t.name: as_columns(getattr(t, "predictor", t.data)) for t in terms}
        columns[self.response] = as_columns(self.spec.response_term.data)[:, :1]
        for name, values in columns.items():
            for row, column in np.argwhere(~np.isfinite(values))[:1]:
                raise DataError.at_row(int(row), name, f"{values[row, column]}", "a finite number")

    def _require_supported(self) -> None:
        terms = (term for part in self.parameters.values() for term in part.terms.values())
        parts = (*terms, *self.spec.marginal_parameters.values())
        if unscaled := [part.name for part in parts if _is_undefined(part.prior)]:
            raise ModelError(
                f"Bambi's default prior of {listing(unscaled)} is not a number, because it is "
                f"scaled by {self.response}. State those priors."
            )
        if any(part.hsgp_terms for part in self.parameters.values()):
            raise ModelError(
                "Bambi cannot build hsgp() on this release of PyMC. Use a spline such as "
                "bs(x, df=6), or write the process in PyMC and call from_pymc."
            )
        response = self.spec.response_term
        if self.spec.family.name == "bernoulli" and response.term.data.shape[1:] > (2,):
            raise DataError(
                f"bernoulli takes two labels, and {response.name} has "
                f"{listing(response.term.levels)}. Use the family categorical, or pick one with "
                f"{response.name}[{response.term.levels[0]!r}]."
            )
        if response.is_censored and response.data.shape[1] > 2:
            raise ModelError(
                "Bambi builds no likelihood for times censored to an interval. Write the model "
                "in PyMC, and call from_pymc."
            )

    def _build(self) -> Any:
        backend, spec = bmb.PyMCModel(), self.spec
        backend.INVLINKS = self.inverse_links = backend.INVLINKS | INVERSE_LINKS
        for name, part in self._centred.items():
            part.intercept_term.alias = name + CENTRED
        spec.potentials = [
            ([n + CENTRED * (n in self._centred) for n in np.atleast_1d(names).tolist()], term)
            for names, term in spec.potentials or ()
        ]
        try:
            backend.build(spec)
        except Exception as error:  # it runs the user's priors and potentials, and checks little
            first = next(iter(str(error).strip().splitlines()), "")[:300]
            raise ModelError(
                f"Bambi cannot build this model ({type(error).__name__}: {first}). Check that the "
                f"{spec.family.name} family suits {self.response}, and each prior its term."
            ) from error
        model = backend.model
        for variable in list(model.deterministics):
            if ROWS in model.named_vars_to_dims.get(variable.name, ()):
                model.deterministics.remove(variable)
        with model:
            for name, part in self._centred.items():
                part.intercept_term.alias, centred = name, model[name + CENTRED]
                dims = model.named_vars_to_dims.get(centred.name)
                pm.Deterministic(name, centred - _at_means(part, model, centred.ndim), dims=dims)
        return model

    def with_inner(self, values: Values) -> Values:
        """Draws in Bambi's names, with the unknowns behind them added."""
        found = {}
        for name, part in self._centred.items():
            if {name, *map(named, part.common_terms.values())} <= set(values):
                levels = len(self.spec.response_term.coords)
                found[name + CENTRED] = values[name] + _at_means(part, values, levels)
        for name, spread in self.scaled.items():
            if {name, spread} <= set(values):
                groups = np.ndim(values[spread]) - self.model[spread].ndim
                found[f"{name}_offset"] = values[name] / np.expand_dims(values[spread], groups)
        return found | values


def _at_means(part: Any, coefficients: Any, levels: int) -> Tensor:
    """What the common terms add at their means. With `levels`, a last axis runs over those of the
    response."""
    total: Any = 0.0
    for term in part.common_terms.values():
        means, values = as_columns(term.data).mean(axis=0), coefficients[named(term)]
        if term.coords:
            total = total + (values * means.reshape(-1, *[1] * levels)).sum(axis=-1 - levels)
        else:
            total = total + values * means[0]
    return total


def _is_undefined(prior: Any) -> bool:
    if isinstance(prior, bmb.Prior):
        return any(map(_is_undefined, prior.args.values()))
    return isinstance(prior, np.ndarray | float) and bool(np.isnan(prior).any())


def _copied(model: Any) -> Any:
    """Building changes a model's priors and terms. The design matrices never change, and hold
    the caller's namespace, so they are shared."""
    shared = [model.response_term.term]
    for part in model.conditional_parameters.values():
        shared += [part.design, part.design.response, *(t.term for t in part.terms.values())]
    return deepcopy(model, {id(each): each for each in shared} | {id(model.backend): None})
