"""The posterior of one or two unknowns by numerical integration, under any prior.

It integrates prior times likelihood in the variables as they were declared, so it shares neither
the sampler's transforms nor their Jacobians.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array, Frozen, Values
from bayes_est.distributions.panels import Axis, Grid, integrate
from bayes_est.distributions.tabulated import Elementwise, Stretch, Tabulated
from bayes_est.engine.density import Density
from bayes_est.engine.newton import Climb
from bayes_est.engine.optimise import explore, feasible_starts, ranked
from bayes_est.errors import ImproperPrior, NoReference
from bayes_est.inference.statement import Statement
from bayes_est.results.named import given
from bayes_est.results.posterior import Posterior, about_rows

_ACCURACY = 1e-5
"""The most that the estimated error may be, as a share of the mass."""
_NEGLIGIBLE = 34.0  # a fall in log mass past which a tail is cut off
_NEAR = np.array([0.0, 1.5, 3, 5, 8])


class Surface:
    """A density of one or two numbers, each stretched over the whole line."""

    def __init__(self, density: Density, rows: float) -> None:
        self._density, program = density, density.program
        self.size = program.declared.size
        if density.copies > 1 or self.size > 2 or program.simplexes or density.size != self.size:
            count = density.copies * self.size
            raise NoReference(
                f"Quadrature takes one or two free unknowns, and there are {count:,}."
            )
        kernel = program.to_terms
        self.tolerance = 1e-9 if kernel.unrolled and kernel.cells < 1000 else _ACCURACY / 2
        if kernel.unrolled:
            # At the least, as many evaluations as a run of the sampler takes.
            self.budget = int(np.clip(6e9 / kernel.cells, 60_000, 1_500_000))
        else:
            self.budget = int(min(400_000, 4e8 / max(rows, 1)))
        if self.budget < 150**self.size:
            raise NoReference("Quadrature would need too many passes over this many rows.")
        objective = density.objective(jacobian=True)
        starts = feasible_starts(density, objective)
        peaks = ranked(explore(objective, starts, program.bounded))
        self._peaks = [peak for peak in peaks if peak.verified[0]]
        # A level summit, as between a Laplace's two middle values, is no peak but will do.
        if not self._peaks and abs(objective(peaks[0].x)[1]).max() < 1e-6:
            self._peaks = [Climb(objective, peaks[0].x, program.bounded).peak()]
        if not self._peaks:
            raise NoReference("Quadrature found no peak of the posterior to start from.")
        self.stretches = self._ranges()
        self._rising = 0.0
        """1 or −1 for an ordered pair, in which the range of one ends at the other."""
        if program.ordered and program.declared.shapes[program.ordered[0]] == (2,):
            self._rising = np.sign(np.diff(self._declared(self._peaks[0].x)).item())

    def _declared(self, x: Array) -> Array:
        values = self._density.values(x)
        return self._density.program.declared.pack(values, x.shape[:-1])[..., 0, :]

    def _ranges(self) -> list[Stretch]:
        program = self._density.program
        lower, upper = (
            program.declared.pack(program.reported.unpack(end[0])) for end in self._density.ends
        )
        return [Stretch(*ends) for ends in zip(lower, upper, strict=True)]

    def _given(self, first: int, value: Array) -> list[Stretch]:
        """The ranges, given the value of unknown `first`."""
        stretches = list(self.stretches)
        if self._rising:
            end = "lower" if (first == 0) == (self._rising > 0) else "upper"
            stretches[1 - first] = replace(stretches[1 - first], **{end: value.clip(-1e300, 1e300)})
        return stretches

    def values(self, u: Array, first: int) -> tuple[Values, Array]:
        """At positions u, with the log of the volume that a unit of position holds."""
        pairs = list(enumerate(self._given(first, self.stretches[first].value(u[..., first]))))
        packed = np.stack([s.value(u[..., i]) for i, s in pairs], axis=-1)
        slopes = reduce(np.add, (s.log_slope(u[..., i]) for i, s in pairs))
        return self._density.program.declared.unpack(packed), slopes

    def log_density(self, u: Array, first: int) -> Array:
        values, slopes = self.values(u, first)
        values = {name: np.expand_dims(v, u.ndim - 1) for name, v in values.items()}
        prior, likelihood = self._density.terms(values, u.shape[:-1])
        logs = (prior + likelihood)[..., 0] + slopes
        if self._density.program.tied and not self._rising:
            # Only its transform may say where a variable lives, and the density would not know.
            outside = np.isnan(self._density.locate(values, u.shape[:-1])).any(axis=(-2, -1))
            logs = np.where(outside, -np.inf, logs)
        return np.where(np.isfinite(logs), logs, -np.inf)

    def modes(self, first: int) -> list[tuple[Array, Array]]:
        """The centre of each peak and a square root of its covariance, the highest first."""

        def positions(x: Array) -> Array:
            declared = self._declared(x)
            stretches = self._given(first, declared[..., first])
            return np.stack([s.position(declared[..., i]) for i, s in enumerate(stretches)], -1)

        modes = []
        for peak in self._peaks:
            # A coordinate held at a corner has no curvature; any small spread will do.
            frame = peak.frame[0] + np.diag(peak.held[0] * 1e-3 * (abs(peak.x[0]) + 1e-3))
            moves = frame.T[:, None, :] / 4
            root = 2 * (positions(peak.x + moves) - positions(peak.x - moves)).T
            modes.append((positions(peak.x), root))
        return modes

    def grid(self, first: int) -> tuple[Grid, Array, Array]:
        """With unknown `first` along the first axis, and the origin and matrix that take the
        grid's coordinates to positions. The second axis follows a strong correlation."""
        basis = np.eye(self.size)[:, [first, 1 - first][: self.size]]
        (origin, root), *_ = modes = self.modes(first)
        if self.size == 2:
            cov = root @ root.T
            if cov[0, 1] ** 2 > 0.7 * cov[0, 0] * cov[1, 1]:
                basis[1 - first, 0] = cov[0, 1] / cov[first, first]
        inverse = np.linalg.inv(basis)
        centres = [inverse @ (centre - origin) for centre, _ in modes]
        spreads = [np.linalg.norm(inverse @ each, axis=1) for _, each in modes]

        def log_density(points: Array) -> Array:
            return self.log_density(origin + points @ basis.T, first)

        edges = _edges(log_density, centres, spreads)
        return integrate(log_density, edges, self.tolerance, self.budget), origin, basis


def _edges(log_density: Any, centres: list[Array], spreads: list[Array]) -> list[Array]:
    """Panels around each peak, widening outwards until the mass in them is negligible."""
    steps = np.r_[_NEAR, 8 * 2.5 ** np.arange(1, 48)]
    ladders = [
        np.unique(
            [c[i] + s[i] * np.r_[-steps, steps] for c, s in zip(centres, spreads, strict=True)]
        )
        for i in range(len(centres[0]))
    ]
    if not all(np.isfinite(ladder).all() and len(ladder) > 2 for ladder in ladders):
        raise NoReference("Quadrature could not measure the width of the posterior's peak.")
    logs = log_density(np.stack(np.meshgrid(*ladders, indexing="ij"), axis=-1))
    for i, ladder in enumerate(ladders):
        logs = logs + np.log(np.gradient(ladder)).reshape(-1, *[1] * (len(ladders) - 1 - i))
    edges = []
    for i, ladder in enumerate(ladders):
        profile = np.moveaxis(logs, i, 0).reshape(len(ladder), -1).max(axis=1)
        kept = np.flatnonzero(profile > logs.max() - _NEGLIGIBLE)
        if not len(kept) or kept[0] == 0 or kept[-1] == len(ladder) - 1:
            raise NoReference("The posterior's tails do not fall fast enough to integrate.")
        edges.append(ladder[kept[0] - 1 : kept[-1] + 2])
    return edges


class QuadraturePosterior(Posterior):
    source = "quadrature"

    def __init__(self, statement: Statement, mode: Callable[[], Mapping[str, Array]]) -> None:
        self._statement, self._find_mode, density = statement, mode, statement.target.live
        with np.errstate(all="ignore"):
            surface = Surface(density, statement.n)
            grids = [surface.grid(first) for first in range(surface.size)]
        self.log_total = grids[0][0].log_total
        """The log integral of prior times likelihood, whether or not the prior is proper."""
        disagreement = abs(grids[-1][0].log_total - self.log_total)
        self.error = max(disagreement, *(grid.error for grid, *_ in grids))
        """A generous estimate of the error in any probability."""
        if not self.error <= _ACCURACY:
            raise NoReference(f"Quadrature did not settle: its error may be {self.error:.0e}.")

        parts = [
            Tabulated(Axis(g.axes[0].edges + origin[i]), _along_first(g), surface.stretches[i])
            for i, (g, origin, _) in enumerate(grids)
        ]
        self.nodes, self.weights = self._weighted_nodes(surface, *grids[0])
        """Values of the unknowns and their masses: a sum over them is a posterior expectation."""
        super().__init__(self._named(parts, density), statement)

    def _weighted_nodes(
        self, surface: Surface, grid: Grid, origin: Array, basis: Array
    ) -> tuple[Values, Array]:
        where = np.nonzero(grid.masses > 1e-13 / grid.masses.size)
        points = np.stack(
            [axis.nodes[i] for axis, i in zip(grid.axes, where, strict=True)], axis=-1
        )
        values, _ = surface.values(origin + points @ basis.T, first=0)
        return self._statement.complete(self._shaped(values)), grid.masses[where]

    def _shaped(self, values: Values) -> Values:
        """With the group axis of a fit that has one proper group."""
        return self._statement.target.to_user({k: v[:, None] for k, v in values.items()}, lead=1)

    def _named(self, parts: list[Tabulated], density: Density) -> dict[str, Frozen]:
        marginals: dict[str, Frozen] = {}
        for name, where in density.program.declared.slices.items():
            if self.nodes[name].ndim > 1:
                if self.nodes[name].shape[1:] != (len(parts[where]),):
                    raise NoReference(
                        f"Quadrature takes numbers and vectors, and {name} is not one."
                    )
                marginals[name] = Elementwise(parts[where])
                continue
            for form, power in self._statement.powers(name).items():
                marginals[form] = parts[where.start].raised(power)
        return marginals

    @cached_property
    def mode(self) -> Mapping[str, Array]:
        return self._find_mode()

    @cached_property
    def log_evidence(self) -> float:
        """A prior that is truncated, by a range or an order, is renormalised."""
        if not self._statement.has_proper_prior:
            raise ImproperPrior("The evidence is undefined, because the prior is improper.")
        if (prior := self._statement.truncated_prior()) is None:
            return self.log_total
        with np.errstate(all="ignore"):
            grid, *_ = Surface(prior, rows=0).grid(first=0)
        if not grid.error <= _ACCURACY:
            raise NoReference("Quadrature did not settle on the mass of the truncated prior.")
        return self.log_total - grid.log_total

    def predictive(self, X: Any = None, **conditions: Any) -> Frozen:
        return self.outcomes.averaged(self.nodes, self.weights, **given(conditions, X=X))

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
        """Nodes drawn by their mass, then spread within the share of each margin that they hold."""
        chosen = rng.choice(len(self.weights), (chains, draws), p=self.weights / self.weights.sum())
        values = {}
        for name in self._statement.target.variables:
            columns = self.nodes[name].reshape(len(self.weights), -1).T
            shares = np.stack([self._shares(column, chosen, rng) for column in columns], axis=-1)
            values[name] = self[name].ppf(
                shares.reshape(chains, draws, *self.nodes[name].shape[1:])
            )
        for name in self._statement.target.live.program.ordered:  # spreading can swap a close pair
            rising = self.nodes[name][0, 0] < self.nodes[name][0, 1]
            values[name] = np.sort(values[name])[..., :: 1 if rising else -1]
        return self._statement.complete(values)

    def _shares(self, column: Array, chosen: Array, rng: np.random.Generator) -> Array:
        _, level = np.unique(column, return_inverse=True)
        masses = np.bincount(level, self.weights) / self.weights.sum()
        drawn = level[chosen]
        return np.clip(
            np.cumsum(masses)[drawn] - masses[drawn] * rng.random(drawn.shape), 1e-15, 1 - 1e-15
        )


def _along_first(grid: Grid) -> Array:
    return grid.density @ grid.axes[1].weights if len(grid.axes) == 2 else grid.density
