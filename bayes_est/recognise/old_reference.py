"""The closed form of a recognised model, as something to check its draws against."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.arrays import Frozen
from bayes_est.base.arrays import Values
from bayes_est.checks.density import Gap
from bayes_est.checks.references import Probe, Reference, exact_reference
from bayes_est.recognise.blocks import Block
from bayes_est.distributions.base import is_discrete
from bayes_est.results.layout import merged_chains
from bayes_est.conjugate.density import block_gap
from bayes_est.inference.from_graph import ModelFit

_MOST_ROWS = 1000


class _Variances:
    """Tests a matrix on its diagonal, by the variances that it implies. The rest has no CDF."""

    def __init__(self, block: Block, key: str) -> None:
        self._block, self._key = block, key

    def cdf(self, matrices: Array) -> Array:
        block, side = self._block, matrices.shape[-1]
        variances = block.evidence[-1].estimator.complete({self._key: matrices})["variance"]
        uniforms = block.law.marginals()["variance"].cdf(variances.reshape(-1, *block.batch, side))
        return np.where(np.eye(side), uniforms.reshape(variances.shape)[..., None], np.nan)


class RecognisedReference(Reference):
    name, description = "exact", "the closed form"

    def __init__(self, fit: ModelFit) -> None:
        self._fit, self._exact = fit, fit.exact()

    def marginals(self) -> Mapping[str, Frozen]:
        return {
            b.rv.name: _Variances(block, b.key) if len(b.core) == 2 else self._exact[b.rv.name]
            for block in self._exact.blocks
            for b in block.bindings
        }

    def independent_uniforms(self, draws: Values) -> Values:
        lead, found = next(iter(draws.values())).shape[:2], {}
        for block in self._exact.blocks:
            uniforms = block.law.uniforms(block.to_law(draws, lead))
            for b in block.bindings:
                if (value := uniforms.get(b.key)) is not None:
                    whole = value.shape[2:] == block.batch + b.core
                    found[b.rv.name] = value.reshape(*lead, -1)[..., b.index] if whole else value
        return found

    def probes(self, draws: Values) -> Iterator[Probe]:
        """The CDF of the first row, averaged over the draws, is that of its predictive."""
        lead, flat = next(iter(draws.values())).shape[:2], merged_chains(draws)
        for name in self._fit.outcomes.data:
            rows = self._fit.outcomes.new_rows(name)
            if not rows.frozen or rows.event_ndim or np.prod(rows.batch) > _MOST_ROWS:
                continue
            if not hasattr(predictive := self._exact.predictive(observed=name), "ppf"):
                continue
            first = (0,) * len(rows.batch)
            given = rows.frozen(*(value[(slice(None), *first)] for value in rows.arguments(flat)))
            for level in (0.1, 0.5, 0.9):
                point = np.ravel(predictive.ppf(level))[0]
                # A discrete quantile can be the last value, at which every CDF is 1.
                point -= is_discrete(predictive) and np.ravel(predictive.sf(point))[0] == 0
                series, expected = given.cdf(point), np.ravel(predictive.cdf(point))[0]
                yield Probe(f"P({name} ≤ {point:.6g})", series.reshape(lead), float(expected))

    def density_gap(self, rng: np.random.Generator) -> Gap:
        gaps = [block_gap(self._fit.graph, block, rng) for block in self._exact.blocks]
        return max(gaps, key=lambda gap: gap.size / gap.tolerance)


exact_reference.register(ModelFit, RecognisedReference)
