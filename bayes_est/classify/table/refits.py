"""Log densities of training rows under joint normals that were fitted without them.

Where many cells are missing, a row counts for more in the completed moments than the closed form
of `left_out` takes away, so that even noise would seem to predict. Such rows are cross-validated.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.classify.core.parts import Method
from bayes_est.classify.core.targets import Targets
from bayes_est.classify.table.features import FeatureTable
from bayes_est.classify.table.mixed import JointData, MixedColumns
from bayes_est.classify.table.summary import Form, Plan, TableSummary, summarise

_FOLDS = 5
_NEGLIGIBLE = 0.02
"""In nats a row."""


def are_needed(missing_share: float, width: int, rows_each_class: float) -> bool:
    """A row adds about width² / 2n to its own log density, and the closed form misses the part
    that comes from pairs of cells with a gap."""
    return missing_share * width**2 > _NEGLIGIBLE * rows_each_class


def folds_of(codes: Array, marks: Array) -> Array:
    """Stratified, and by each row's hash, so that their order plays no part."""
    keys = np.column_stack([codes.astype(np.uint64), marks])
    return np.unique(keys, axis=0, return_inverse=True)[1].ravel() % _FOLDS


def log_densities(
    whole: TableSummary,
    before: TableSummary | None,
    rows: tuple[FeatureTable, Targets],
    folds: Array,
    forms: Mapping[str, Form],
    method: Method,
) -> dict[str, Array]:
    """(rows, classes) for each form. `whole` is the summary of `before` and these rows."""
    (table, targets), terms = rows, tuple(term for term, _ in whole.digests.values())
    plan = Plan(tuple(c for c in whole.numeric if (c,) not in whole.digests), terms, whole.form)
    logs = {name: np.zeros((len(table), len(whole.classes))) for name in forms}
    for fold in np.unique(folds):
        out, rest = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        summary = summarise(table[rest], targets[rest], plan)
        summary = before.with_classes(whole.classes).merge(summary) if before else summary
        completed: dict[bool, JointData] = {}
        for name, form in forms.items() if summary.joint is not None else ():
            own = replace(summary, form=form)
            if form.logs not in completed:
                completed[form.logs] = JointData.of(own)
            if (data := replace(completed[form.logs], summary=own)).features:
                factor = MixedColumns(data, method)
                logs[name][out] = factor.log_density(factor.read(table[out]))
    return logs
