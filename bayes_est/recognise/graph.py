"""All that is read from one model, and its forms for the engine."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors

from bayes_est.base.arrays import Array, Numbers, Tensor, Values, count_of
from bayes_est.compiler.trace import Trace
from bayes_est.compiler.unroll import evaluate
from bayes_est.conjugate.block import Block
from bayes_est.conjugate.density import Gap, block_gap
from bayes_est.engine.between import Circle
from bayes_est.engine.density import Density
from bayes_est.engine.optimise import explore, feasible_starts, max_by
from bayes_est.engine.program import Program, support_points
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.priors.convert import is_random
from bayes_est.recognise.guesses import guess, spikes
from bayes_est.recognise.kinds import (
    KINDS,
    arguments,
    is_improper,
    op_name,
    parts,
    title,
    uncensored,
)
from bayes_est.recognise.latent import Scaling, drawn_from_populations, scalings
from bayes_est.recognise.ranges import Ranges
from bayes_est.recognise.simulate import Densities, along_draws, simulate
from bayes_est.recognise.snapshot import Snapshot

MAX_DERIVED_CELLS = 1000
"""Of a Deterministic larger than any unknown. A mean for each row would swamp the draws."""
_VANISHING = ("LogNormalRV", "InvGammaRV")  # at zero, faster than any power
_TEST_POINTS, _PRIOR_ATTEMPTS = 3, 50


class ModelGraph:
    def __init__(self, model: Any, latent: Sequence[str] | None = None) -> None:
        self.model = snapshot = Snapshot.of(model)
        points = evaluate(support_points(snapshot), {})
        self.trace = Trace(dict(zip(snapshot.free_RVs, points, strict=True)), snapshot.observations)
        self.ranges = Ranges(snapshot, self.trace, snapshot.free_RVs)
        self.links = self.ranges.links
        self.densities = Densities(snapshot, self.trace)
        names = [rv.name for rv in snapshot.free_RVs]
        self._latent = [latent] if isinstance(latent, str) else latent
        if unknown := [name for name in self._latent or () if name not in names]:
            raise ModelError(
                f"latent= names {listing(unknown)}; the unknowns are {listing(names)}."
            )

    @cached_property
    def scalings(self) -> dict[Tensor, Scaling]:
        return scalings(self.model, self.links)

    @cached_property
    def drawn(self) -> list[Tensor]:
        """The unknowns that are draws from a population."""
        return drawn_from_populations(self.model, self.links, self.scalings)

    @property
    def latent(self) -> list[Tensor]:
        """The unknowns that a maximum integrates out."""
        names = [rv.name for rv in self.drawn] if self._latent is None else self._latent
        return [rv for rv in self.model.free_RVs if rv.name in (*names, *self.discrete)]

    @cached_property
    def derived(self) -> list[Tensor]:
        """The Deterministics that results report."""
        trace, drawn = self.trace, self.model.observed_RVs
        most = max(MAX_DERIVED_CELLS, *map(np.size, trace.unknown.values()))
        return [
            variable
            for variable in self.model.deterministics
            if trace.sources(variable)
            and variable not in drawn
            and 0 < np.size(trace.value(variable)) <= most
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

    def ends(self, names: Iterable[str]) -> dict[str, tuple[Any, Any]]:
        """Of each result's range, as far as its prior states them."""
        stated = {rv.name: self.ranges.stated(rv) for rv in self.model.free_RVs}
        return {name: stated.get(name) or (-np.inf, np.inf) for name in names}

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

        @cache
        def there_and_back(rv: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            x = (forward := transforms[rv].forward(rv, *rv.owner.inputs)).type()
            return forward, x, transforms[rv].backward(x, *rv.owner.inputs)

        for _ in range(_TEST_POINTS):
            given = self.trace.unknown | self.trace.known
            for rv in (rv for rv in transforms if rv.name not in self.discrete):
                given[rv] = value = np.asarray(self.guess.get(rv.name, self.trace.value(rv)))
                if transforms[rv] is None:
                    step = 0.1 * abs(value) + (value == 0)
                    given[rv] = value + rng.normal(size=value.shape) * step
                    continue
                forward, moved, backward = there_and_back(rv)
                x = np.nan_to_num(evaluate([forward], given)[0], posinf=0, neginf=0)
                x = x + rng.normal(size=x.shape) * 0.3 * np.minimum(abs(x) + (x == 0), 1)
                (given[rv],) = evaluate([backward], given | {moved: np.asarray(x)})
            points.append(given)
        return {rv.name: np.stack([point[rv] for point in points]) for rv in transforms}

    def is_read_by_others(self, observed: Tensor) -> bool:
        rvs = (*self.model.free_RVs, *self.model.observed_RVs)
        return observed in ancestors([variable for rv in rvs for variable in rv.owner.inputs])

    def require_possible_data(self) -> None:
        """Refuse a value that is impossible whatever the unknowns, such as 15 successes in 10."""
        for rv, y in self.model.observations.items():
            self._require_shape(rv, y)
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

    def _require_shape(self, rv: Tensor, y: Array) -> None:
        """PyMC's density would broadcast, and count every row once for each of the others."""
        inner = uncensored(rv)
        rows = y.shape[: y.ndim - getattr(inner.owner.op, "ndim_supp", 0)]
        cores = getattr(inner.owner.op, "ndims_params", None) or ()
        for slot, core in zip(arguments(inner), cores, strict=False):
            shape = self.trace.shape(slot)[: slot.ndim - core] if not is_random(slot) else ()
            if any(own not in (1, n) for own, n in zip(shape[::-1], rows[::-1], strict=False)):
                raise ModelError(
                    f"{rv.name} is observed with the shape {y.shape}, which does not hold its "
                    f"parameters' {shape}. If it is one column, flatten it with .ravel()."
                )

    def _widest(self, role: str, slot: Tensor) -> Numbers:
        if role not in ("fixed", "lower", "least", "upper"):
            return 0.5
        return np.nan if self.trace.sources(slot) else self.trace.value(slot)

    def why_no_likelihood_maximum(self) -> str | None:
        """A reason why the MLE has no clear meaning."""
        model = self.model
        if model.potentials:
            return (
                f"the Potential {listing(term.name for term in model.potentials)} could belong to "
                "the prior or to the likelihood. Use map(), or state a likelihood by pm.CustomDist"
            )
        if why := self.why_no_mode():
            return why
        if not self.in_likelihood:
            return "no observed variable depends on an unknown"
        return None

    def density(
        self,
        collapsed: dict[Tensor, Tensor],
        transforms: Mapping[Tensor, Any] | None = None,
        inputs: Mapping[str, Tensor] | None = None,
        priors: bool = True,
        free: list[Tensor] | None = None,
        hidden: Tensor | None = None,
    ) -> Density:
        """`collapsed` holds log densities that take the place of variables' own, or of Potentials.
        `transforms` overrule those of the posterior. The rest is as `Program` takes it."""
        free = self.model.free_RVs if free is None else free
        chosen = self.ranges.for_posterior() if priors or transforms is None else {}
        model = replace(
            self.model.with_transforms(chosen | dict(transforms or {}) | self.circles),
            free_RVs=free,
            accounted_for=[rv for rv in free if rv in collapsed],
            observed_RVs=[rv for rv in self.model.observed_RVs if rv not in collapsed],
            potentials=[v for v in self.model.potentials if v not in collapsed]
            + [*collapsed.values()],
        )
        derived = [d for d in self.derived if self.trace.sources(d) <= set(free)]
        program = Program(model, inputs, [v.name for v in (*free, *derived)], not priors, hidden)
        start = self.guess | {rv.name: circle.centre for rv, circle in self.circles.items()}
        data = program.data.pack(program.numbers, (1,))
        return Density(program, data, [_as_copy(start)], has_walls=bool(self.model.potentials))

    def truncated_prior(self) -> Density | None:
        """The prior alone, if it reaches beyond where the unknowns are allowed."""
        if not (chosen := self.ranges.for_prior()):
            return None
        model = replace(self.model.with_transforms(chosen), free_RVs=list(chosen), observed_RVs=[])
        start = {name: values[0] for name, values in self.scattered.items()}
        return Density(Program(model), np.empty((1, 0)), [_as_copy(start)])

    @cached_property
    def circles(self) -> dict[Tensor, Circle]:
        """The angles: unknowns that range over one turn, which the rest of the model repeats."""
        turns = {}
        for rv in self.model.free_RVs:
            ends = self.ranges.stated(rv)
            if ends and np.allclose(ends[1] - ends[0], 2 * np.pi, 1e-6) and self._repeats(rv):
                turns[rv] = Circle(ends[0])
        if not turns:
            return {}
        program = Program(self.model.with_transforms(self.ranges.for_posterior() | turns))
        around = [{rv.name: c.start + k for rv, c in turns.items()} for k in (3.0, 1.0, 5.0)]
        density = Density(program, np.empty((1, 0)), [_as_copy(self.guess | a) for a in around])
        objective = density.objective(jacobian=True)
        with np.errstate(all="ignore"):
            peaks = explore(objective, feasible_starts(density, objective), program.bounded)
        mode = density.values(max_by(peaks, lambda peak: peak.logp).x)
        return {rv: Circle(c.start, c.wrapped(mode[rv.name][0])) for rv, c in turns.items()}

    def _repeats(self, angle: Tensor) -> bool:
        others = [rv for rv in (*self.model.free_RVs, *self.model.observed_RVs) if rv is not angle]
        points, shape = self.scattered, self.trace.shape(angle)
        turns = np.random.default_rng(0).integers(1, 9, (_TEST_POINTS, *shape))
        here, there = (
            self.densities.totals(others, at)[0]
            + sum(
                v.reshape(len(v), -1).sum(1)
                for v in along_draws(self.model.potentials, self.trace, at)
            )
            for at in (points, points | {angle.name: points[angle.name] + 2 * np.pi * turns})
        )
        return bool(np.isfinite(here).any() and np.allclose(here, there, 1e-9, 1e-9))

    def log_priors(self, draws: Values) -> Values:
        """Each unknown's own term of the log prior, at draws along a first axis."""
        # A group without a posterior is NaN. Any value will do for it, as it is independent.
        known = {
            rv.name: np.where(np.isnan(draws[rv.name]), centre, draws[rv.name])
            for rv, centre in self.trace.unknown.items()
        }
        return self.densities.of_unknowns(self._wrapped(known))

    def top_level_log_priors(self, draws: Values) -> Values:
        """Summed, for each unknown with none above it: the priors that the analyst chose."""
        logs, free = self.log_priors(draws), self.model.free_RVs
        tops = (rv.name for rv in free if not (self.trace.parents(rv) or rv in self.scalings))
        return {name: logs[name].reshape(len(logs[name]), -1).sum(axis=1) for name in tops}

    def prior_draws(
        self, draws: int, rng: np.random.Generator, allowed: Callable[[Values], Array]
    ) -> Values:
        """A prior that reaches where it is not `allowed` counts as truncated there."""
        free, kept = self.model.free_RVs, []
        for _ in range(_PRIOR_ATTEMPTS):
            drawn = dict(zip((rv.name for rv in free), simulate(free, {}, draws, rng), strict=True))
            inside = allowed(drawn)
            kept.append({name: value[inside] for name, value in drawn.items()})
            if sum(len(part[free[0].name]) for part in kept) >= draws:
                return {
                    name: np.concatenate([part[name] for part in kept])[:draws] for name in drawn
                }
        raise ModelError("The prior lies almost wholly where the likelihood is undefined.")

    def with_new_groups(self, draws: Values, rng: np.random.Generator) -> Values:
        """The unknowns, with the latent ones drawn again from their populations."""
        fresh = [rv for rv in self.latent if np.size(self.trace.value(rv)) > 1]
        if not fresh:
            raise ModelError("new_groups= needs effects that are drawn from a population.")
        if changed := [rv.name for rv in fresh if self.ranges.is_changed(rv)]:
            raise ModelError(
                f"The population of {listing(changed)} is truncated by an order or a use."
            )
        kept = {rv: draws[rv.name] for rv in self.model.free_RVs if rv not in fresh}
        drawn = dict(zip(fresh, simulate(fresh, kept, count_of(draws), rng), strict=True))
        return {rv.name: value for rv, value in (kept | drawn).items()}

    def log_joint(self, draws: Values, names: Sequence[str] | None = None) -> tuple[Array, Array]:
        """PyMC's row-wise log density of these variables, or of all, with the Potentials; and how
        far rounding may have moved it."""
        model, draws = self.model, self._wrapped(draws)
        rvs = [*model.free_RVs, *model.observed_RVs] if names is None else [model[k] for k in names]
        total, rounding = self.densities.totals(rvs, draws)
        for term in along_draws(model.potentials, self.trace, draws) if model.potentials else ():
            term = term.reshape(len(term), -1)
            total, rounding = total + term.sum(axis=1), rounding + 1e-12 * abs(term).sum(axis=1)
        return total, rounding

    def _wrapped(self, draws: Values) -> Values:
        """The angles on the turn of their priors."""
        return draws | {
            rv.name: c.wrapped(draws[rv.name]) for rv, c in self.circles.items() if rv.name in draws
        }

    def density_gap(self, block: Block, rng: np.random.Generator) -> Gap | None:
        names = [b.name for b in block.unknowns] + [each.name for each in block.observations]
        proper = not set(names) & set(self.improper)
        return block_gap(block, partial(self.log_joint, names=names), proper, rng)

    def why_no_mode(self) -> str | None:
        """A reason that holds for the MLE and the MAP alike."""
        if imputed := self.model.imputed:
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

    def why_labels_collapse(self, flat: bool) -> str | None:
        """As a mixture's component does, if a row's label picks both its centre and its scale."""
        labels = {rv for rv in self.model.free_RVs if rv.name in self.discrete and rv.ndim}
        for part in (
            (part for rv in self.model.observed_RVs for part in parts(rv)) if labels else ()
        ):
            slots = [slot for slot in map(part.slot, ("location", "scale")) if slot is not None]
            sources = [self.trace.sources(slot) for slot in slots]
            if len(slots) == 2 and all(each & labels and each - labels for each in sources):
                vanishes = all(op_name(rv) in _VANISHING for rv in sources[1] - labels)
                if flat or not vanishes:
                    return (
                        "the density grows without bound as a component collapses onto one row. "
                        "Share one scale between them, or use map() with a LogNormal prior on each"
                    )
        return None


def _as_copy(values: Mapping[str, Numbers]) -> Values:
    return {name: np.asarray(value)[None] for name, value in values.items()}
