"""How much each unknown owes to the prior, by ArviZ's power scaling."""

from typing import Any

import numpy as np

from bayes_est.base.arguments import generator
from bayes_est.base.arrays import Array, Seed, Values, at, count_of
from bayes_est.base.lazy import pd
from bayes_est.base.quiet import quietly
from bayes_est.errors import LimitExceeded, NoOptimum
from bayes_est.inference.from_family import FamilyStatement
from bayes_est.inference.problem import Problem
from bayes_est.inference.target import Target
from bayes_est.results.posterior import Posterior

SENSITIVE, FAR = 0.05, 3
DATA, BOTH = "the data decide", "prior and data both pull"
PRIOR, CONFLICT = "the prior decides", "prior and data conflict"
_POWERS, _DRAWS, _CELLS = (0.99, 1.01), 10_000, 4_000_000
_ROWS_A_CELL = 15


def hyperparameters(target: Target, draws: Values) -> list[str]:
    """The unknowns that the likelihood does not involve. Draws run along the first axis."""

    def matters(name: str) -> bool:
        two = {k: draws[k][[0, -1 if k == name else 0]] for k in target.variables}
        first, second = np.nan_to_num(target.terms(two, (2,))[1])
        return bool(np.any(first != second))

    return [name for name in target.variables if not matters(name)]


def sensitivity(
    problem: Problem, posterior: Posterior, seed: Seed, labels: set[str] | None = None
) -> Any:
    """A row for each element that has a prior and a posterior, or for those among `labels`."""
    target, shapes = problem.target, problem.statement.shapes
    cells = sum(int(np.prod(shape)) for shape in shapes.values())
    if posterior.source != "exact":  # each draw may then visit every row
        cells = max(cells, problem.statement.n_rows // _ROWS_A_CELL)
    drawn = posterior.draw_values(generator(seed), 1, int(np.clip(_CELLS // cells, 2000, _DRAWS)))
    draws = {name: value[0] for name, value in drawn.items()}
    prior, likelihood = target.terms(draws, (count_of(draws),))
    statement = problem.statement
    uncentred = not isinstance(statement, FamilyStatement) and statement.graph.scalings
    if uncentred or hyperparameters(target, draws):  # a population is model, not prior
        prior = np.sum(list(statement.graph.top_level_log_priors(draws).values()), axis=0)
    shifts, rows = _shifts(problem), {}
    for name in (name for name in shapes if name in target.variables):
        for label, index in problem.layout.elements(name, shapes[name]):
            own = at(draws[name], index)
            if (labels is not None and label not in labels) or not np.isfinite(own[0]):
                continue
            terms = (term[:, index[0]] if target.groups else term for term in (prior, likelihood))
            found = [*(_moved(own, logs) for logs in terms), shifts.get(label, np.nan)]
            rows[label] = [*found, _diagnosis(*found)]
    columns = ["prior", "likelihood", "map_shift", "diagnosis"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("parameter")


def _diagnosis(prior: float, likelihood: float, shift: float) -> str:
    if shift > FAR:
        return CONFLICT
    if prior >= SENSITIVE or shift > 1:
        return PRIOR if prior >= SENSITIVE > likelihood else BOTH
    return DATA


def _shifts(problem: Problem) -> dict[str, float]:
    """Power scaling sees only small changes, and misses a prior that has overruled the data."""
    try:
        mle, mode = problem.mle(), problem.map()
    except (NoOptimum, LimitExceeded):
        return {}
    with np.errstate(all="ignore"):
        shifts = {
            k: np.divide(abs(mode[k] - mle[k]), mle.se[k]) for k in mle.with_inner() if k in mode
        }
    return {label: float(shift) for label, shift in problem.layout.flatten(shifts).items()}


def _moved(draws: Array, logs: Array) -> float:
    from arviz_stats.base import array_stats

    finite = np.isfinite(logs)  # a draw may have been rounded to an end of its range
    draws, logs = draws[None, finite], logs[None, finite]
    if not (np.ptp(logs) > 1e-9 and np.ptp(draws) > 0):
        return 0.0
    with quietly():
        centred = logs - logs.max()
        weights = [np.exp(array_stats.power_scale_lw(centred, p, axis=(0, 1))) for p in _POWERS]
        standard = (draws - draws.mean()) / draws.std()
        lower, upper = (each / each.sum() for each in weights)
        return float(array_stats.power_scale_sense(standard, lower, upper, *_POWERS))
