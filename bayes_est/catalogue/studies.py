"""Simulation studies."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bayes_est.api.estimator import Estimator
from bayes_est.base.arrays import Array, Seed
from bayes_est.checks.study.methods import METHODS
from bayes_est.checks.study.run import Findings, run_study
from bayes_est.errors import ModelError
from bayes_est.families.text import parse
from bayes_est.storage.output import PathLike, writable


class Study(Findings):
    """What `study` gives: a `table` of measures, every replicate's `estimates`, and `notes`."""

    def plot(self, parameters: str | Sequence[str] | None = None) -> Any:
        """A Matplotlib figure of each measure against n, with a row for each parameter."""
        from bayes_est.reporting.study import plot_study

        return plot_study(self, parameters)

    def report(self, path: PathLike) -> Path:
        """Write one self-contained HTML file."""
        from bayes_est.reporting.study import page_for

        path = writable(path)
        return page_for(self).write(path)


def study(
    estimator: Estimator | str,
    truth: Mapping[str, Any],
    n: int | Iterable[int],
    replicates: int | None = None,
    seed: Seed = None,
    *,
    methods: str | Sequence[str] = METHODS,
    functions: Mapping[str, Callable[[Array], Any]] | None = None,
    prob: float = 0.95,
    **conditions: Any,
) -> Study:
    """Bias, variance, MSE and interval coverage of the MLE, the MAP and the posterior mean.

    truth: a value for each unknown. One for a known parameter makes the model wrong on purpose.
    replicates: 10,000 by default, or 500 where the posterior must be sampled.
    functions: your own estimators by name. Each takes one sample and returns a dict such as
        {"mu": estimate, "mu_interval": (lower, upper)}, in which the interval is optional.
    conditions: `trials=`, `exposure=` or `X=`: one value, or rows of which the first n are used.

    Raises ModelError for a truth that does not suit the estimator, and LimitExceeded past a limit.

    >>> be.study("Normal(sigma=2)", {"mu": 0}, n=[5, 50]).table.shape
    (6, 10)
    """
    estimator = parse(estimator) if isinstance(estimator, str) else estimator
    if not isinstance(estimator, Estimator):
        raise ModelError("A study needs an estimator, such as Normal(), to draw samples from.")
    found = run_study(estimator, truth, n, replicates, seed, methods, functions, prob, conditions)
    return Study(**vars(found))
