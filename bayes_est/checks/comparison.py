"""Models of the same data, by evidence and by leave-one-out."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.lazy import pd
from bayes_est.errors import BayesEstError, DataError, RowsNeeded
from bayes_est.inference.problem import Problem
from bayes_est.results.posterior import Posterior
from bayes_est.results.sampled import SampledPosterior

_UNPAIRED = "The fits have their rows in different orders, so the difference has no standard error."


def compare_posteriors(
    problems: Mapping[str, Problem],
    posteriors: Mapping[str, Posterior],
    data: Any = None,
    columns: Mapping[str, Any] | None = None,
) -> Any:
    again = {
        name: problem.outcomes.taken_again(data, columns or {})
        for name, problem in problems.items()
    }
    orders, ties, weights = same_data(problems, again)
    evidence, pointwise, notes = {}, {}, {}
    for name, posterior in posteriors.items():
        evidence[name], pointwise[name], notes[name] = _scores(posterior, again[name], len(weights))
        pointwise[name] = pointwise[name][orders[name]]
    table = pd.DataFrame(evidence, ["log_evidence", "log_evidence_se"], dtype=float).T
    table["log_evidence_diff"] = table.log_evidence - table.log_evidence.max()
    table["bayes_factor"] = np.exp(table.log_evidence_diff)
    table["elpd_loo"] = [weights @ rows for rows in pointwise.values()]
    table["elpd_loo_se"] = [_error_of_sum(rows, weights) for rows in pointwise.values()]
    leader = list(pointwise)[np.nan_to_num(table.elpd_loo, nan=-np.inf).argmax()]
    best = pointwise[leader]
    table["elpd_loo_diff"] = table.elpd_loo - weights @ best
    table["elpd_loo_diff_se"] = [_error_of_sum(rows - best, weights) for rows in pointwise.values()]
    for name, rows in pointwise.items():
        unpaired = (ties[each] for each in (name, leader) if each in ties and name != leader)
        if any((_varies(rows, tie) & _varies(best, tie)).any() for tie in unpaired):
            table.loc[name, "elpd_loo_diff_se"] = np.nan
            notes[name] = f"{notes[name]} {_UNPAIRED}".strip()
    table["loo_method"] = [
        "psis" if isinstance(p, SampledPosterior) else p.source for p in posteriors.values()
    ]
    table["note"] = list(notes.values())
    return table.rename_axis("model")


def _varies(values: Array, ties: Array) -> Array:
    """For each set of rows that cannot be told apart, whether a fit treats them differently."""
    grouped = pd.Series(values).groupby(ties)
    return (grouped.max() - grouped.min()).to_numpy() > 1e-9


def _error_of_sum(values: Array, weights: Array) -> float:
    return float(np.sqrt(weights @ (values - np.average(values, weights=weights)) ** 2))


def _scores(
    posterior: Posterior, again: dict[str, Any], rows: int
) -> tuple[list[float], Array, str]:
    evidence, pointwise, notes = [np.nan] * 2, np.full(rows, np.nan), []
    try:
        evidence = [posterior.log_evidence, posterior.log_evidence_se]
    except BayesEstError as error:
        notes.append(str(error))
    try:
        columns = dict(again)
        pointwise, caveat = posterior.left_out(columns.pop("data", None), columns)
    except BayesEstError as error:
        caveat = str(error)
    return evidence, pointwise, " ".join([*notes, caveat]).strip()


def require_same_data(problems: Mapping[str, Problem]) -> None:
    """As far as can be told: fits of many rows hold only a sample of them."""
    if len({problem.n for problem in problems.values()}) > 1:
        raise DataError("These are fits of different data: their numbers of rows differ.")
    with suppress(RowsNeeded):
        same_data(problems, {})


def same_data(
    problems: Mapping[str, Problem], again: Mapping[str, dict[str, Any]]
) -> tuple[dict[str, Array], dict[str, Array], Array]:
    """For each fit, the order that lines its rows up with the first's; for those that had to be
    reordered, a code that is equal for rows that could have been swapped; and the weights."""
    tables = {
        name: problem.outcomes.table(**again.get(name, {})) for name, problem in problems.items()
    }
    (first, expected), orders, ties = next(iter(tables.items())), {}, {}
    for name, table in tables.items():
        a, b = problems[name].outcomes, problems[first].outcomes
        if (a.discrete, a.has_mass_at_zero) != (b.discrete, b.has_mass_at_zero):
            raise DataError(
                f"One of {first} and {name} gives probabilities and the other densities, "
                "which cannot be compared."
            )
        shared = [column for column in expected if column in table and column != "group"]
        if (
            "group" in table
            and "group" in expected
            and _same_rows(table, expected, [*shared, "group"])
        ):
            shared.append("group")
        ours, theirs = table[shared], expected[shared]
        if len(table) != len(expected) or _values(table) != _values(expected):
            raise DataError(f"{first} and {name} are fits of different data: the shapes differ.")
        orders[name] = np.arange(len(table))
        if not ours.equals(theirs):
            orders[name][theirs.sort_values(shared).index] = ours.sort_values(shared).index
            ties[name] = theirs.groupby(shared).ngroup().to_numpy()
        if not ours.iloc[orders[name]].reset_index(drop=True).equals(theirs):
            raise DataError(f"{first} and {name} are fits of different data.")
    return orders, ties, expected["weight"].to_numpy()


def _same_rows(first: Any, second: Any, columns: list[str]) -> bool:
    ours, theirs = (t[columns].sort_values(columns, ignore_index=True) for t in (first, second))
    return bool(ours.equals(theirs))


def _values(table: Any) -> int:
    return sum(column.startswith("y") for column in table)
