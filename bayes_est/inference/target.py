"""The bridge between the engine's copies and a fit's named results."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, cycle, product
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Values, subscript
from bayes_est.engine.density import Density
from bayes_est.engine.geometry import DENSE_UP_TO, Geometry, survey
from bayes_est.engine.hills import Hill, find_hills
from bayes_est.engine.optimise import maximise
from bayes_est.engine.tails import level_coordinates
from bayes_est.errors import NoOptimum
from bayes_est.results.convergence import Convergence, Run
from bayes_est.results.estimate import Estimate, Mode
from bayes_est.results.layout import Layout, merged_chains
from bayes_est.results.outcomes import Outcomes

_ACCEPTANCE_LADDER = (0.8, 0.95, 0.995)


@dataclass(frozen=True, eq=False)
class Target:
    density: Density
    layout: Layout
    groups: tuple[Any, ...] | None = None
    """The group of each copy, where copies are independent groups."""
    left_out: dict[int, str] = field(default_factory=dict)
    """Copies that are known to have no answer, and why."""
    completed: Callable[[Values], Values] | None = None
    """Adds what follows from values along a first axis, if the statement cannot."""
    recovered: Callable[[Values, np.random.Generator], Values] | None = None
    """Adds draws of the unknowns that were integrated out."""
    likely: Callable[[int], Values | None] | None = None
    """Gives so many rough draws, from which NUTS takes its coordinates."""

    @cached_property
    def _kept(self) -> Array:
        return np.setdiff1d(np.arange(self.density.copies), list(self.left_out))

    @cached_property
    def live(self) -> Density:
        return self.density.only(self._kept) if self.left_out else self.density

    @property
    def variables(self) -> list[str]:
        return list(self.density.program.declared.shapes)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        lead = () if self.groups is None else (len(self.groups),)
        return {name: lead + shape for name, shape in self.density.program.reported.shapes.items()}

    def to_user(self, values: Values, lead: int = 0) -> Values:
        """Drop the copy axis, or restore the groups that were left out."""
        before = (slice(None),) * lead
        if self.groups is None:
            return {name: value[subscript(*before, 0, ...)] for name, value in values.items()}
        full = {}
        for name, value in values.items():
            shape = (*value.shape[:lead], len(self.groups), *value.shape[lead + 1 :])
            full[name] = np.full(shape, False if value.dtype == bool else np.nan, value.dtype)
            full[name][subscript(*before, self._kept)] = value
        return full

    def whole(self, chains: Values, rng: np.random.Generator) -> Values:
        """Draws that lead with chain and draw, with whatever was integrated out drawn too."""
        if self.recovered is None:
            return chains
        lead, drawn = (
            chains[self.variables[0]].shape[:2],
            self.recovered(merged_chains(chains), rng),
        )
        return {name: value.reshape(lead + value.shape[1:]) for name, value in drawn.items()}

    def terms(self, values: Values, batch: tuple[int, ...]) -> tuple[Array, Array]:
        """Log prior and log likelihood at values that lead with `batch`; by copy, if several."""
        declared = {name: np.asarray(values[name]) for name in self.variables}
        if self.groups is not None:
            return self.density.terms(declared, batch)
        single = {name: np.expand_dims(value, len(batch)) for name, value in declared.items()}
        prior, likelihood = self.density.terms(single, batch)
        return prior[..., 0], likelihood[..., 0]

    def _of_live(self, values: Values, lead: int) -> Values:
        """The declared variables, with the copy axis after the first `lead`."""
        where = subscript(*[slice(None)] * lead, None if self.groups is None else self._kept)
        return {name: values[name][where] for name in self.variables}

    def locate(self, values: Values, lead: int) -> Array:
        return self.live.locate(self._of_live(values, lead), values[self.variables[0]].shape[:lead])

    def confirm(self, draws: Values) -> bool:
        """`Density.confirm`, for draws that lead with chain and draw."""
        if not (confirmed := self.live.confirm(merged_chains(self._of_live(draws, lead=2)))):
            vars(self).pop("_geometry", None)
            vars(self).pop("hills", None)
        return confirmed

    def ends(self) -> dict[str, tuple[Array, Array]]:
        """The range of each result."""
        unpack = self.live.program.reported.unpack
        lower, upper = (self.to_user(unpack(end)) for end in self.live.ends)
        return {name: (lower[name], upper[name]) for name in lower}

    def estimate(self, method: str, outcomes: Outcomes, log_prior: float = 0.0) -> Estimate:
        """`log_prior` is a constant in each copy's density that the estimate should not report."""
        if not len(self._kept):
            raise NoOptimum(f"There is no {method}: {next(iter(self.left_out.values()))}.")
        optimum = maximise(self.live)
        if self.groups is None and not optimum.failures and (name := self._escape(optimum.values)):
            raise NoOptimum(f"There is no {method}: the density is unbounded as {name}.")
        failures = {int(self._kept[copy]): why for copy, why in optimum.failures.items()}
        if len(failures) == len(self._kept):
            raise NoOptimum(f"There is no {method}: {next(iter(failures.values()))}.")
        ratios = [self.to_user({"": logp - optimum.logp})[""] for _, logp in optimum.others]
        return Estimate(
            method,
            self.to_user(optimum.values),
            se=self.to_user(optimum.standard_errors),
            boundary=self.to_user(optimum.on_boundary),
            log_density=float(np.nansum(optimum.logp - log_prior)),
            variables=self.variables,
            other_modes=[
                Mode(self.to_user(values), ratio)
                for (values, _), ratio in zip(optimum.others, ratios, strict=True)
            ],
            undefined={
                (self.groups or ())[copy]: why
                for copy, why in sorted((self.left_out | failures).items())
            },
            _layout=self.layout,
            _outcomes=outcomes,
        )

    def _escape(self, mode: Values) -> str | None:
        """A way to raise the density without limit, however far below the mode it starts.

        A hierarchy has one: its spread can shrink to nothing, taking every group with it. The sign
        is a log density that rises steadily with the logarithm of one or two positive numbers.
        """
        density, program = self.live, self.live.program
        ends = {
            where.start: name
            for name, where in program.coordinates.slices.items()
            if where.stop - where.start == 1 and program.bounded[where.start]
        }
        if not (density.is_scouted and ends):
            return None
        x = density.locate({name: mode[name] for name in self.variables})
        x = np.where(np.isfinite(x), x, 0.0)
        pairs = list(combinations(ends, 2)) if len(ends) <= 6 else []
        for columns, side in product([*((column,) for column in ends), *pairs], (-1, 1)):
            ray = np.zeros_like(x)
            ray[:, columns] = side
            with np.errstate(all="ignore"):
                for distances in ((12, 15, 18), (40, 50, 60)):
                    logp, _ = density.objective(False)(x + np.reshape(distances, (3, 1, 1)) * ray)
                    first, second = np.diff(logp[:, 0]) / (distances[1] - distances[0])
                    if first > 0.05 and abs(second / first - 1) < 0.02:
                        names = " and ".join(ends[column] for column in columns)
                        return f"{names} near{'s' * (len(columns) == 1)} the end of the range"
        return None

    @cached_property
    def hills(self) -> list[Hill]:
        return find_hills(self.live)

    @cached_property
    def endless(self) -> list[str]:
        """The variables along which the posterior does not fall away."""
        density, hill = self.live, self.hills[0]
        with np.errstate(all="ignore"):
            # Without a mode a ray may run down the neck of a funnel, unless that is integrated out.
            level = level_coordinates(density, hill) & hill.verified[:, None]
            if (
                self.recovered
            ):  # and a climb may have crossed the plateau, to where rounding ends it
                level |= level_coordinates(density, replace(hill, x=density.starts()[0]))
        named = density.program.coordinates.unpack(level.any(axis=0))
        return [name for name, flags in named.items() if flags.any()]

    @cached_property
    def _geometry(self) -> Geometry:
        count, x = 20 * self.live.size if self.live.size <= DENSE_UP_TO else 20, None
        if self.likely and (draws := self.likely(count)):
            x = self.locate(draws, lead=1)
        return survey(
            self.live, lambda: self.hills, x if x is None or np.isfinite(x).all() else None
        )

    @property
    def has_several_modes(self) -> bool:
        return len(self._geometry.modes) > 1

    def _chains(self, draws: int, chains: int, settings: dict[str, Any]) -> tuple[Values, Values]:
        # Imported late: nutpie loads ArviZ and Matplotlib, which finding a mode does not need.
        from bayes_est.engine.nuts import run

        if not self.has_several_modes:
            return run(self.live, self._geometry, draws=draws, chains=chains, **settings)
        # Every mode gets a chain, so that R-hat shows it when they fail to cross.
        seeds = np.random.default_rng(settings["seed"]).integers(2**31, size=chains).tolist()
        starts = (replace(self._geometry, modes=[mode]) for mode in cycle(self._geometry.modes))
        runs = [
            run(self.live, start, draws=draws, chains=1, **settings | {"seed": seed})
            for seed, start in zip(seeds, starts, strict=False)
        ]
        values, stats = (
            {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            for parts in zip(*runs, strict=True)
        )
        return values, stats

    def sample(
        self, draws: int, chains: int, seed: int, tune: int, target_accept: float | None
    ) -> Run:
        """Without a stated `target_accept`, smaller steps are tried while there are divergences."""
        for accept in (target_accept,) if target_accept else _ACCEPTANCE_LADDER:
            settings: dict[str, Any] = {"tune": tune, "target_accept": accept, "seed": seed}
            values, stats = self._chains(draws, chains, settings)
            if not stats["diverging"].any():
                break
        values = self.whole(self.to_user(values, lead=2), np.random.default_rng(seed))
        free = self.layout.flatten({name: values[name] for name in self.variables}, lead=2)
        convergence = Convergence.of(free, int(stats["diverging"].sum()))
        return Run(values, stats, replace(convergence, modes=len(self._geometry.modes)), settings)
