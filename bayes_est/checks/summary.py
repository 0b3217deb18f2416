"""The four estimates side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_est.base.arrays import Frozen, Values
from bayes_est.base.lazy import pd
from bayes_est.base.text import number
from bayes_est.distributions.averaged import Drawn
from bayes_est.errors import (
    LimitExceeded,
    NoOptimum,
    NoReference,
    NotConjugate,
    first_sentence,
    listing,
)
from bayes_est.inference.problem import Problem
from bayes_est.results.convergence import Convergence, Run
from bayes_est.results.estimate import Estimate
from bayes_est.results.layout import merged_chains
from bayes_est.results.posterior import Posterior, moments_and_ends


def summarise(
    problem: Problem,
    run: Run,
    prob: float = 0.95,
    part: Problem | None = None,
    analytic: Posterior | None = None,
) -> Any:
    """One row for each element. What could not be computed is NaN, with the reason in `note`
    and in `attrs["notes"]`. The run may be of a `part` of the groups, and so may the
    `analytic` posterior, which is sought if none is given."""
    notes: list[str] = []
    columns: dict[str, Values] = {}
    for method, find in (("mle", problem.mle), ("map", problem.map)):
        columns[method] = columns[f"{method}_se"] = {}
        try:
            estimate = find()
        except (NoOptimum, LimitExceeded) as error:
            notes.append(str(error))
            continue
        columns[method], columns[f"{method}_se"] = dict(estimate), dict(estimate.se)
        notes += _about(estimate, problem)
    exact: Posterior | None = None
    try:
        exact = problem.closed_form()
    except NotConjugate as error:
        notes.append(why_not_exact := first_sentence(error))
    columns |= _moments("exact", dict(exact or {}), prob, notes, problem)
    if improper := problem.statement.improper_groups:
        notes.append(f"These groups have an improper posterior: {listing(improper)}.")
    part = part or problem
    notes += subset_note(part, problem)
    flat = {name: _floats(problem.layout.flatten(values)) for name, values in columns.items()}
    sides: dict[str, Mapping[str, Frozen]] = {}
    try:
        if exact is None:
            analytic = analytic or part.analytic(run.settings["seed"])
            sides[analytic.source] = analytic
    except NoReference as error:
        notes.append(str(error).removeprefix(why_not_exact).strip())
    draws = merged_chains(run.values)
    listed = (name for name in part.statement.shapes if name not in part.layout.inner)
    sides["mcmc"] = {name: Drawn(draws[name]) for name in listed if name in draws}
    for source, marginals in sides.items():
        for name, values in _moments(source, marginals, prob, notes, part).items():
            flat[name] = _floats(part.layout.flatten(values))

    order = ["mcmc_mean", *flat] if part is problem else flat
    index = list(dict.fromkeys(label for name in order for label in flat[name]))
    effects = set(problem.statement.effects)  # a hierarchy's population comes first
    index.sort(key=lambda label: label.partition("[")[0] in effects)
    table = pd.DataFrame(flat, index=pd.Index(index, name="parameter"), dtype=float)
    series, known = part.layout.flatten(run.values, lead=2), set(run.convergence.labels)
    rest = {k: series[k] for k in index if k in series and k not in known}
    rest = {k: v for k, v in rest.items() if not np.isnan(v).all()}
    states = [run.convergence, *([Convergence.of(rest)] if rest else [])]
    for column in ("ess_bulk", "r_hat"):
        table[column] = pd.concat([pd.Series(getattr(s, column), s.labels) for s in states])
    if problems := run.convergence.problems:
        notes.append(f"Do not rely on the MCMC columns: {'; '.join(problems)}.")
    table["n"], table["n_missing"] = problem.n, problem.statement.n_missing
    if problem.statement.n_events is not None:
        table["n_events"] = problem.statement.n_events
    if notes := list(dict.fromkeys(notes)):
        table["note"] = " ".join(notes)
    table.attrs = {"notes": notes, "interval": f"{100 * prob:.10g}% equal-tailed"}
    return table


def _floats(values: Values) -> dict[str, float]:
    return {label: float(value) for label, value in values.items()}


def _moments(
    source: str, marginals: Mapping[str, Frozen], prob: float, notes: list[str], problem: Problem
) -> dict[str, Values]:
    columns = moments_and_ends(marginals, prob)
    _, sds, lows, _ = columns.values()
    for name in marginals:
        if name not in lows:
            notes.append(f"The entries of {name} have exact moments, but no exact intervals.")
        elif (heavy := np.isfinite(lows[name]) & ~np.isfinite(sds[name])).any():
            elements = problem.layout.elements(name, np.shape(heavy))
            labels = listing(label for label, index in elements if heavy[index])
            notes.append(
                f"The posterior of {labels} has tails too heavy for a variance, and perhaps for a "
                f"mean: read its interval.{problem.statement.events_behind(name, heavy)}"
            )
    return {f"{source}_{part}": values for part, values in columns.items()}


def _about(estimate: Estimate, problem: Problem) -> list[str]:
    notes = [] if estimate.searched else [not_searched(estimate)]
    if estimate.on_boundary:
        flags = problem.layout.flatten(dict(estimate.boundary))
        at_ends = listing(label for label, flag in flags.items() if flag)
        notes.append(f"The {estimate.method} of {at_ends} is on the boundary: no standard error.")
    if estimate.latent:
        notes.append(
            f"The maxima are with {listing(estimate.latent)} integrated out, and then put "
            "at the mode given the rest."
        )
    if estimate.undefined:
        why = next(iter(estimate.undefined.values()))
        notes.append(
            f"There is no {estimate.method} for group(s) {listing(estimate.undefined)}: {why}."
        )
    for mode in estimate.other_modes:
        values = problem.layout.flatten({name: mode[name] for name in estimate.variables})
        where = listing(f"{k} = {number(v)}" for k, v in values.items() if np.isfinite(v))
        notes.append(f"Besides the {estimate.method} there is a lower mode, at {where}.")
    return notes


def not_searched(estimate: Estimate) -> str:
    return (
        f"With so many unknowns the {estimate.method} was not searched for. It is the closed "
        "form's, and PyMC's density is level there along random directions."
    )


def subset_note(part: Problem, whole: Problem) -> list[str]:
    if part is whole:
        return []
    return [
        f"Sampling covers {len(part.groups or ()):,} of the {len(whole.groups or ()):,} groups, "
        "which are independent; sample() covers all."
    ]
