"""All that is read from one model, and its forms for the engine."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from bayes_est.arrays import Array, Tensor, Values
from bayes_est.engine.compiler.trace import Trace
from bayes_est.engine.compiler.unroll import evaluate
from bayes_est.engine.density import Density
from bayes_est.engine.graphs.guesses import guess, spikes
from bayes_est.engine.graphs.kinds import KINDS, arguments, is_improper, op_name, title
from bayes_est.engine.graphs.ranges import Ranges
from bayes_est.engine.graphs.simulate import Densities, along_draws
from bayes_est.engine.graphs.snapshot import Snapshot
from bayes_est.engine.program import Program, support_points
from bayes_est.errors import DataError, ModelError, listing

MAX_DERIVED_CELLS = 1000
"""Of one Deterministic. A larger one, such as a mean for each row, would swamp the draws."""
_TEST_POINTS = 3


class ModelGraph:
    def __init__(self, model: Any) -> None:
        self.model = snapshot = Snapshot.of(model)
        points = evaluate(support_points(snapshot), {})
        self.trace = Trace(dict(zip(snapshot.free_RVs, points, strict=True)), snapshot.observations)
        self.ranges = Ranges(snapshot, self.trace)
        self.links = self.ranges.links
        self.densities = Densities(snapshot, self.trace)

    @cached_property
    def derived(self) -> list[Tensor]:
        """The Deterministics that results report."""
        trace, drawn = self.trace, self.model.observed_RVs
        return [
            variable
            for variable in self.model.deterministics
            if trace.sources(variable)
            and variable not in drawn
            and 0 < np.size(trace.value(variable)) <= MAX_DERIVED_CELLS
        ]

    def derive(self, draws: Values, derived: list[Tensor] | None = None) -> Values:
        """Draws of the unknowns along a first axis, with the model's Deterministics added."""
        derived = self.derived if derived is None else derived
        values = along_draws(derived, self.trace, draws) if derived else []
        return draws | {d.name: value for d, value in zip(derived, values, strict=True)}

    @property
    def improper(self) -> list[str]:
        return [rv.name for rv in self.model.free_RVs if is_improper(rv)]

    @property
    def discrete(self) -> list[str]:
        return [rv.name for rv in self.model.free_RVs if np.dtype(rv.dtype).kind != "f"]

    @cached_property
    def in_likelihood(self) -> list[Tensor]:
        inputs = (variable for rv in self.model.observed_RVs for variable in rv.owner.inputs)
        return self.trace.sources_of(inputs)

    @cached_property
    def guess(self) -> Values:
        return guess(self.model, self.links)

    @cached_property
    def scattered(self) -> Values:
        """A few values of the unknowns around the guess, along a first axis."""
        rng, points = np.random.default_rng(0), []
        transforms = self.model.rvs_to_transforms | self.ranges.for_posterior()
        for _ in range(_TEST_POINTS):
            given = self.trace.unknown | self.trace.known
            for rv, transform in transforms.items():
                value: Array = self.guess.get(rv.name, self.trace.value(rv))
                if transform is None:
                    given[rv] = value + rng.normal(size=value.shape) * (
                        0.1 * abs(value) + (value == 0)
                    )
                    continue
                forward = transform.forward(pt.as_tensor(value), *rv.owner.inputs)
                x = np.nan_to_num(evaluate([forward], given)[0], posinf=0, neginf=0)
                moved = pt.as_tensor(
                    x + rng.normal(size=x.shape) * 0.3 * np.minimum(abs(x) + (x == 0), 1)
                )
                (given[rv],) = evaluate([transform.backward(moved, *rv.owner.inputs)], given)
            points.append(given)
        return {rv.name: np.stack([point[rv] for point in points]) for rv in transforms}

    def is_read_by_others(self, observed: Tensor) -> bool:
        rvs = (*self.model.free_RVs, *self.model.observed_RVs)
        return observed in ancestors([variable for rv in rvs for variable in rv.owner.inputs])

    def require_possible_data(self) -> None:
        """Refuse a value that is impossible whatever the unknowns, such as 15 successes in 10."""
        for rv, y in self.model.observations.items():
            kind = KINDS.get(op_name(rv))
            good, expected = np.isfinite(y), "a finite number"
            if good.all() and kind and kind.frozen and not any(kind.core_ndims):
                slots = [
                    self._widest(*pair) for pair in zip(kind.roles, arguments(rv), strict=True)
                ]
                with np.errstate(all="ignore"):
                    low, high = kind.frozen(*slots).support()
                good, expected = (
                    ~((y < low) | (y > high)),
                    f"a value that {title(rv)} can take here",
                )
            if not good.all():
                where = np.unravel_index(np.argmin(good), good.shape)
                value = np.broadcast_to(y, good.shape)[where]
                if y.dtype.kind == "i" and value < -(2**16):
                    expected += ". PyMC wraps whole numbers past 2**31: pass them as floats"
                raise DataError.at_row(
                    int(where[0]) if where else 0, rv.name, f"{value:.12g}", expected
                )

    def _widest(self, role: str, slot: Tensor) -> Array:
        if role not in ("fixed", "lower", "upper"):
            return 0.5
        return np.nan if self.trace.sources(slot) else self.trace.value(slot)

    def why_no_likelihood_maximum(self) -> str | None:
        """A reason why the MLE has no clear meaning."""
        model = self.model
        if self.discrete:
            return f"{listing(self.discrete)} is discrete. Sum it out, for instance with pm.Mixture"
        if model.potentials:
            return (
                f"the Potential {listing(term.name for term in model.potentials)} could belong to "
                "the prior or to the likelihood. Use map(), or state a likelihood by pm.CustomDist"
            )
        if why := self.why_no_mode():
            return why
        if not self.in_likelihood:
            return "no observed variable depends on an unknown"
        for rv in self.in_likelihood:
            if above := [p.name for p in self.trace.parents(rv) if p not in self.in_likelihood]:
                return (
                    f"{rv.name} is a latent variable under {listing(above)}, which the likelihood "
                    f"reaches only through it. It would have to be integrated out; use posterior()"
                )
        return None

    def density(self, collapsed: dict[Tensor, Tensor], flat: bool, one_mode: bool) -> Density:
        """`collapsed` holds log likelihoods that take the place of observed variables."""
        if self.discrete:
            raise ModelError(
                f"NUTS and the optimiser need continuous unknowns, and {listing(self.discrete)} is "
                "discrete. Sum it out, for instance with pm.Mixture, or use pm.sample."
            )
        ranges, free = self.ranges, self.in_likelihood if flat else self.model.free_RVs
        model = replace(
            self.model.with_transforms(ranges.for_likelihood() if flat else ranges.for_posterior()),
            free_RVs=free,
            observed_RVs=[rv for rv in self.model.observed_RVs if rv not in collapsed],
            potentials=[*self.model.potentials, *collapsed.values()],
        )
        derived = [d for d in self.derived if self.trace.sources(d) <= set(free)]
        program = Program(model, outputs=[v.name for v in (*free, *derived)], flat=flat)
        start = {name: value[None] for name, value in self.guess.items()}
        return Density(program, np.empty((1, 0)), [start], one_mode)

    def why_no_mode(self) -> str | None:
        """A reason that holds for the MLE and the MAP alike."""
        if imputed := [rv.name for rv in self.model.free_RVs if rv.name.endswith("_unobserved")]:
            return (
                f"PyMC made unknowns of missing values ({listing(imputed)}), and fitting those too "
                "would shrink the spread. Leave the incomplete rows out, or use posterior()"
            )
        return None

    def why_unbounded(self, density: Density) -> str | None:
        start = {name: value[0] for name, value in density.values(density.starts()[0]).items()}
        for why, *points in spikes(self.model, self.links, start):
            wide, narrow = (sum(density.program.terms_by_pytensor(point)) for point in points)
            if np.isfinite(wide) and narrow > wide + 1 + 1e-9 * abs(wide):
                return why
        return None
