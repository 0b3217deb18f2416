"""PyMC's log densities, less two that give wrong numbers."""

from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import multigammaln
from pymc.logprob.basic import conditional_logp
from pymc.logprob.rewriting import logprob_rewrites_basic_query, logprob_rewrites_db
from pytensor.tensor.random.op import RandomVariable

from bayes_est.base.arrays import Tensor
from bayes_est.compiler.copies import folded, replaced
from bayes_est.compiler.exclusive import quiet_rewrites
from bayes_est.compiler.unroll import evaluate
from bayes_est.engine.internals import is_packed_lkj


@cache
def _rewriter() -> Any:
    # This shortcut for MvNormal(tau=) mixes the rows of a batch together.
    query = logprob_rewrites_basic_query.excluding("mv_normal_to_precision_mv_normal")
    return logprob_rewrites_db.query(query)


def log_densities(values: Mapping[Tensor, Tensor]) -> dict[Tensor, Tensor]:
    """For each random variable, the elementwise log density of its value given the others'."""
    with quiet_rewrites():
        found = dict(zip(values, folded(_terms(values)), strict=True))
    for rv, value in values.items():
        if is_packed_lkj(rv):
            *_, n, eta, sd = rv.owner.inputs
            sd, eta = replaced([sd, eta], values)
            found[rv] = _packed_lkj(value, int(evaluate([n], {})[0]), eta, sd)
    return found


def _terms(values: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """PyMC's rewrites derive the densities of compound variables. Plain ones need none."""
    if all(isinstance(rv.owner.op, RandomVariable) for rv in values):
        nodes = (rv.owner.clone_with_new_inputs(replaced(rv.owner.inputs, values)) for rv in values)
        pairs = zip(nodes, values.values(), strict=True)
        return [pm.logp(node.default_output(), value, warn_rvs=False) for node, value in pairs]
    terms = conditional_logp(dict(values), warn_rvs=False, ir_rewriter=_rewriter())
    return [terms[value] for value in values.values()]


def _packed_lkj(packed: Tensor, n: int, eta: Tensor, sd: Tensor) -> Tensor:
    """PyMC takes each variance as a difference of running sums, which loses a small one."""
    ends = np.cumsum(np.arange(n + 1))
    rows = [packed[start:end] for start, end in pairwise(ends.tolist())]
    sds = pt.sqrt(pt.stack([(row**2).sum() for row in rows]))
    eta, position = eta.astype("float64"), np.arange(n)
    half = eta + (n - 1) / 2
    correlations = (2 * eta - 2 + n - position) * pt.log(packed[ends[1:] - 1] / sds)
    constant = n * pt.gammaln(half) - multigammaln(half, n)
    return constant + (correlations - position * pt.log(sds)).sum() + pm.logp(sd, sds).sum()
