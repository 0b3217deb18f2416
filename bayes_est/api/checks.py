"""Checks of whole models, and of several at once."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bayes_est.api.estimator import Estimator
from bayes_est.api.fit import Fit
from bayes_est.api.template import placeholder_rows
from bayes_est.base.arguments import generator, require_counts
from bayes_est.base.arrays import Seed
from bayes_est.checks.calibration import Ranking, estimator_trials, ranked_trials
from bayes_est.checks.comparison import compare_posteriors
from bayes_est.errors import ModelError
from bayes_est.inference.problem import Problem
from bayes_est.storage.output import PathLike


def _problems(fits: Mapping[str, Fit]) -> dict[str, Problem]:
    if not (isinstance(fits, Mapping) and fits and all(isinstance(f, Fit) for f in fits.values())):
        raise ModelError("Pass fits by name: {'poisson': first_fit, 'geometric': second_fit}.")
    return {name: fit.problem for name, fit in fits.items()}


def compare(fits: Mapping[str, Fit], data: Any = None, seed: Seed = None, **columns: Any) -> Any:
    """A DataFrame of each named fit's evidence and leave-one-out score.

    Differences are from the best, so 0 or less. Fits that do not hold all their rows take them
    again: `data`, and the columns that `fit` took. Raises DataError for fits of different data.

    >>> y = [2, 0, 7, 3]
    >>> be.compare({"poisson": be.Poisson().fit(y)}).elpd_loo_diff.item()
    0.0
    """
    problems = _problems(fits)
    posteriors = {name: problem.posterior(seed) for name, problem in problems.items()}
    return compare_posteriors(problems, posteriors, data, columns)


def report(fits: Mapping[str, Fit], path: PathLike, seed: Seed = None) -> Path:
    """Write one HTML page that shows named fits of one data set side by side.

    Raises DataError for fits of different data, or for a path that cannot be written.

    >>> be.report({"flat": be.Poisson().fit([2, 0, 7])}, "fits.html", seed=1).name
    'fits.html'
    """
    from bayes_est.reporting.comparison import write_comparison

    return write_comparison(_problems(fits), path, seed)


class Calibration(Ranking):
    """What `calibrate` gives: a `verdict`, its `reason`, the `ranks` and a `table` of p-values."""

    def plot(self) -> Any:
        """A Matplotlib figure of rank histograms."""
        from bayes_est.reporting.calibration import plot_ranks

        return plot_ranks(self)


def calibrate(
    model: Any, n: int = 20, seed: Seed = None, runs: int = 200, data: Any = None, **columns: Any
) -> Calibration:
    """Simulation-based calibration of an estimator, a `pm.Model`, or a function from data to one.

    Simulated data has n rows, or the form of `data`, whose observed values play no part.
    `columns` are the other arguments of an estimator's `fit`, such as `trials=` or `by=`.
    Raises ImproperPrior unless the prior can be drawn from.

    >>> be.calibrate(be.Bernoulli(), n=5, runs=3, seed=1).ranks.shape
    (3, 2)
    """
    require_counts(n=n, runs=runs)
    rng = generator(seed)
    if isinstance(model, Estimator):
        rows = placeholder_rows(model, n, columns) if data is None else data
        trials = estimator_trials(model.fit(rows, **columns).reduced(), runs, rng)
    else:
        from bayes_est.checks.simulated_models import model_trials

        if columns:
            raise ModelError(f"Only an estimator takes {', '.join(columns)}=; put them in data=.")
        trials = model_trials(model, np.ones(n) if data is None else data, runs, rng)
    return Calibration(**vars(ranked_trials(trials, rng)))
