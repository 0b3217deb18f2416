"""The priors at the top of a hierarchy: those that the analyst chose outright."""

from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from bayes_est.base.arrays import Array
from bayes_est.base.arrays import Values
from bayes_est.compiler.unroll import evaluate


def top_level_log_priors(model: Any, values: Values, batch: tuple[int, ...]) -> dict[str, Array]:
    """The log prior of each variable with no unknown above it; values lead with `batch`."""
    free = set(model.free_RVs)
    roots = [rv for rv in model.free_RVs if not free & set(ancestors(rv.owner.inputs))]
    logs = {}
    for rv in roots:
        if rv.owner.op.ndim_supp == 0:
            (each,) = evaluate([pm.logp(rv, values[rv.name])], {})
        else:  # not every multivariate density takes a batch
            slot = rv.type()
            logp = pm.logp(rv, slot)
            each = [evaluate([logp], {slot: values[rv.name][i]})[0] for i in np.ndindex(batch)]
        logs[rv.name] = np.reshape(each, (*batch, -1)).sum(axis=-1)
    return logs
