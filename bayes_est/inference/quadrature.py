"""The posterior of a few unknowns by numerical integration, under any prior."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array, Frozen, Values
from bayes_est.base.text import counted
from bayes_est.distributions.averaged import AtNodes
from bayes_est.distributions.tabulated import Elementwise
from bayes_est.inference.evidence import evidence
from bayes_est.inference.sampler import resampled
from bayes_est.inference.statement import Statement
from bayes_est.inference.surface import Surface, affordable
from bayes_est.inference.target import Target
from bayes_est.results.posterior import Posterior, about_rows

_NODES_AVERAGED = 20_000  # of a lattice that has more, the lightest are left out
_MOST_SUMS = 4


class QuadraturePosterior(Posterior):
    source = "quadrature"

    def __init__(
        self,
        statement: Statement,
        target: Target,
        mode: Callable[[], Mapping[str, Array]],
        asked: bool = True,
    ) -> None:
        self._statement, self._find_mode, self._target = statement, mode, target
        affordable(self._target.live, asked)  # before any search for modes
        statement.require_falling_tails(target)
        self._surface = surface = Surface(self._target.live, self._target.hills, asked)
        self.log_total, self.log_total_se = surface.log_total, surface.error
        self.error = surface.error
        """A generous estimate of the error in any probability."""
        points, masses = surface.sheets[0].grid.weighted_points()
        kept = masses > (1e-8 / len(masses) if len(masses) > _NODES_AVERAGED else 0)
        self.nodes, self.weights = self._named(points[kept]), masses[kept]
        """Values of the unknowns and their masses: a sum over them is a posterior expectation."""
        super().__init__(self._marginals(points[kept]), statement)

    def _named(self, points: Array) -> Values:
        """With the group axis of a fit that has one proper group."""
        sheet = self._surface.sheets[0]
        with np.errstate(all="ignore"):
            values, _ = sheet.chart.values(sheet.at(points))
        shaped = self._target.to_user({k: v[:, None] for k, v in values.items()}, lead=1)
        return (self._target.completed or self._statement.complete)(shaped)

    def _marginals(self, points: Array) -> dict[str, Frozen]:
        """An unknown with its powers has a grid of its own, and so have a few sums of unknowns.
        What else follows has its moments from the nodes, and its quantiles from draws."""
        ends, parts = self._target.ends(), [sheet.marginal() for sheet in self._surface.sheets]
        marginals: dict[str, Frozen] = {
            name: AtNodes(nodes, self.weights, partial(self._drawn, name), ends[name])
            for name, nodes in self.nodes.items()
            if name in ends
        }
        for name, where in self._target.live.program.declared.slices.items():
            shape = self.nodes[name].shape[1:]
            for form, power in ({name: 1.0} | self._statement.powers(name)).items():
                raised = [part.raised(power) for part in parts[where]]
                if np.prod(shape) == len(raised):
                    marginals[form] = Elementwise(raised, shape) if shape else raised[0]
        single = [
            k for k, v in marginals.items() if isinstance(v, AtNodes) and self.nodes[k].ndim == 1
        ]
        for name in single[:_MOST_SUMS]:
            own, at_nodes = self._surface.along(points, self.nodes[name]), marginals[name]
            # A heavy tail that runs aslant of the new grid slips between its nodes.
            if own and _same_moments(own, at_nodes):
                marginals[name] = own
        return marginals

    @property
    def points(self) -> tuple[Values, Array]:
        return self.nodes, self.weights

    @property
    def method(self) -> str:
        unknowns, error = counted(self._surface.size, "unknown"), max(self.error, 1e-12)
        return f"Quadrature over {unknowns} has an error of about {error:.0e} of the mass."

    @cached_property
    def mode(self) -> Mapping[str, Array]:
        return self._find_mode()

    @cached_property
    def _evidence(self) -> tuple[float, float]:
        return evidence(self._statement, self.log_total, self.error)

    def predictive(self, X: Any = None, **conditions: Any) -> Frozen:
        return self._averaged(self.points, X, conditions)

    def left_out(self, data: Any, columns: dict[str, Any]) -> tuple[Array, str]:
        """By reweighting the nodes. A row is NaN if its absence moves the posterior off them."""
        order = np.argsort(self.weights)
        fringe = order[np.cumsum(self.weights[order]) < 1e-11]
        densities = [np.empty(0)]
        for logs in self.outcomes.log_likelihoods(self.nodes, data, **columns):
            with np.errstate(all="ignore"):
                terms = np.log(self.weights)[:, None] - logs
                total = special.logsumexp(terms, axis=0)
                settled = np.exp(terms[fringe] - total).sum(axis=0) < 1e-3
            densities.append(np.where(settled, -total, np.nan))
        result = np.concatenate(densities)
        return result, about_rows(
            np.isnan(result), "the posterior of the other rows is out of reach: NaN"
        )

    def draw_values(self, rng: np.random.Generator, chains: int, draws: int) -> Values:
        """From the grid's cells, and thinned by how the density varies within them."""
        sheet, count = self._surface.sheets[0], chains * draws
        points, logs = sheet.grid.jittered(min(2 * count, max(self._surface.budget, count)), rng)
        with np.errstate(all="ignore"):
            log_weights = sheet.chart.log_density(sheet.at(points)) - logs
        values = self._named(points[rng.permutation(resampled(log_weights, count, rng))])
        return {k: v.reshape(chains, draws, *v.shape[1:]) for k, v in values.items()}


def _same_moments(first: Frozen, second: Frozen) -> bool:
    gaps = first.mean() - second.mean(), first.std() - second.std()
    return bool((np.abs(gaps) < 1e-4 * second.std()).all())
