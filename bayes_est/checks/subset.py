"""Some of a fit's groups, where sampling all of them would take long and show no more."""

from dataclasses import replace
from itertools import compress

import numpy as np

from bayes_est.inference.from_family import EstimatorFit
from bayes_est.inference.problem import Fit

MAX_UNKNOWNS, UNKNOWNS_KEPT = 600, 200


def sampled_part(fit: Fit) -> Fit:
    """The fit itself, or evenly spaced groups of one that has many independent ones."""
    if not isinstance(fit, EstimatorFit) or fit.groups is None:
        return fit
    target = fit.target()
    size, live = target.live.size, target.live.copies
    if (
        target.groups is None
        or size * live <= MAX_UNKNOWNS
        or fit.outcomes.shapes.per_group_numbers
    ):
        return fit
    proper = np.setdiff1d(np.arange(len(fit.groups)), list(target.left_out))
    kept = np.zeros(len(fit.groups), dtype=bool)
    kept[proper[np.linspace(0, live - 1, max(2, UNKNOWNS_KEPT // size)).astype(int)]] = True
    if kept.all():
        return fit
    digest, statistic = fit.digest, fit.digest.statistic.take(kept)
    if digest.has_all_rows:
        return EstimatorFit(fit.estimator, digest.only_groups(kept))
    rows = digest.only_groups(kept).rows if digest.rows else None
    n, groups = float(statistic.count.sum()), tuple(compress(fit.groups, kept))
    # The number of rows in these groups is unknown; it only has to say that some are missing.
    n_rows = max(round(n), len(rows or ()) + 1)
    part = replace(digest, statistic=statistic, groups=groups, rows=rows, n=n, n_rows=n_rows)
    return EstimatorFit(fit.estimator, part)


def subset_note(part: Fit, whole: Fit) -> list[str]:
    if part is whole:
        return []
    return [
        f"Sampling covers {len(part.groups or ()):,} of the {len(whole.groups or ()):,} groups, "
        "which are independent; sample() covers all."
    ]
