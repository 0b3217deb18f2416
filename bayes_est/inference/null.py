"""The same model with some unknowns fixed. Their priors go, and every other prior stays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.errors import ImproperPrior, ModelError, listing
from bayes_est.inference.from_family import FamilyStatement
from bayes_est.inference.statement import Statement
from bayes_est.model.family import Family
from bayes_est.priors.prior import Prior, as_constant
from bayes_est.results.named import unknown


@dataclass(frozen=True, eq=False)
class Fixed:
    """An unknown in the form on which its prior is stated, or one element of it."""

    name: str
    index: tuple[int, ...]
    value: Array


def fixings(statement: Statement, values: Mapping[str, Any]) -> list[Fixed]:
    """From labels as a summary prints them."""
    found = []
    for label, given in values.items():
        if (place := statement.layout.locate(label, statement.shapes)) is None:
            raise unknown(label, statement.layout, statement.shapes)
        (name, index), value = place, as_constant(given, label)
        shape = () if index else statement.shapes[name]
        if value.shape != shape[len(shape) - value.ndim :] or getattr(value, "axes", ()):
            raise ModelError(f"{label} takes one number, or a plain array of the shape {shape}.")
        if isinstance(statement, FamilyStatement) and name in statement.estimator.keywords():
            estimator = statement.estimator
            if not (domain := estimator.parameter(name).domain).constraint:
                replace(domain, ndim=value.ndim).known(value, label)
            ((name, value),) = estimator.as_stated({name: value}).items()
        found.append(Fixed(name, index, np.asarray(value)))
    names = [each.name for each in found]
    if any(names.count(each.name) > 1 for each in found if not each.index):
        raise ModelError(f"{listing(values)} fix one unknown twice.")
    return found


def improper_test(name: str) -> ImproperPrior:
    return ImproperPrior(
        f"The prior of {name} is improper, so its Bayes factor is undefined: the wider a prior, "
        f"the more the fixed value is favoured. State a proper one for {name}. The others' may "
        "stay improper."
    )


def _place_of(estimator: Family, name: str) -> tuple[str, str] | None:
    """The parameter on which this unknown's prior stands; for a hyperparameter, with its key."""
    for form, prior in estimator.priors.items():
        keys = {f"{form}_{key}": key for key in prior.arguments if prior.is_hyperprior(key)}
        if name == form or name in keys:
            return form, keys.get(name, "")
    return None


def known_instead(statement: Statement, fixed: Sequence[Fixed]) -> FamilyStatement | None:
    """An estimator's null as another, if whole parameters with their own priors are fixed."""
    if not isinstance(statement, FamilyStatement):
        return None
    estimator, digest = statement.estimator, statement.digest
    null = estimator
    for each in fixed:
        if (place := _place_of(null, each.name)) is None:
            return None
        form, key = place
        prior = null.priors[form]
        if not (prior[key] if key else prior).proper:
            raise improper_test(each.name)
        if each.index or each.value.ndim > estimator.parameter(form).domain.ndim:
            return None
        value = Prior(prior.name, **{**prior.arguments, key: each.value}) if key else each.value
        null = null.replace(**{form: value})
    # A default may depend on what is known, as that of a uniform's end does.
    defaults = {k: estimator.priors[k] for k in null.priors if k not in null.arguments}
    null = null.replace(**{k: prior for k, prior in defaults.items() if prior != null.priors[k]})
    if estimator.why_no_statistics and digest.rows is not None:  # now it may have some
        digest = replace(digest, statistic=null.statistics(digest.rows))
    return FamilyStatement(null, digest)


def is_ruled_out(statement: Statement, fixed: Sequence[Fixed]) -> bool:
    """Whether the data lie beyond a fixed end of their support."""
    if not isinstance(statement, FamilyStatement):
        return False
    bounds = statement.estimator.bounds(statement.digest.shaped)
    for each in (each for each in fixed if each.name in bounds):
        shape = np.broadcast_shapes(*map(np.shape, bounds[each.name]))
        least, most = (np.broadcast_to(end, shape)[each.index] for end in bounds[each.name])
        if np.any((each.value < least) | (each.value > most)):
            return True
    return False
