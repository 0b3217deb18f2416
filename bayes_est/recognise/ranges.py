"""Where each unknown lives: under its prior, and by nature, whatever its prior says."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob import transforms
from pytensor.graph.traversal import ancestors, toposort

from bayes_est.base.arrays import Array, Tensor
from bayes_est.compiler.names import MOVERS, VIEWS, class_name, operation
from bayes_est.compiler.perform import perform
from bayes_est.compiler.trace import Trace, value_inputs
from bayes_est.engine.between import Between
from bayes_est.engine.internals import default_transform
from bayes_est.errors import DataError
from bayes_est.recognise.kinds import KINDS, arguments, op_name, parts
from bayes_est.recognise.links import Links
from bayes_est.recognise.snapshot import Snapshot

type Ends = tuple[Array, Array]

# What a use asks of a number. "positive" and "unit" are certain: elsewhere the likelihood is zero.
# "location" is used as it is, and "real" after some arithmetic, with no limit either way.
# "chance" goes into a probability by sums and products. "vague" is any other use.
_NEEDS = {
    **dict.fromkeys(["location", "centre", "real", "lower", "upper"], "location"),
    **dict.fromkeys(["scale", "positive", "mean"], "positive"),
    "least": "positive",
    "unit": "unit",
    "shares": "chance",
}
_OTHER_END = {"lower": "upper", "least": "upper", "upper": "lower"}
_TAKE_ANY_NUMBER = frozenset(
    {"Exp", "Expm1", "Sigmoid", "Softplus", "Erf", "Erfc", "Tanh", "Softmax", "LogSoftmax"}
)
_POLYNOMIAL = frozenset({"Add", "Sub", "Neg", "Mul", "Dot", "Sum", "MakeVector", "Join", "Switch"})


class Ranges:
    def __init__(
        self,
        model: Snapshot,
        trace: Trace,
        latent: Sequence[Tensor] = (),
        spreads: Sequence[Tensor] = (),
    ) -> None:
        """The uses that count are by the observed variables, by the priors of the `latent`
        unknowns, and as the `spreads` that scale standardised ones."""
        self._model, self._trace = model, trace
        self._uses = self._follow_uses([*model.observed_RVs, *latent], spreads)

    def ends(self, rv: Tensor, transform: Any) -> Ends | None:
        """Of an elementwise transform. None if it ties elements together, or its ends move."""
        ends: Any = (-np.inf, np.inf)
        if type(transform) is transforms.LogTransform:
            ends = 0.0, np.inf
        elif type(transform) is transforms.LogOddsTransform:
            ends = 0.0, 1.0
        elif type(transform) is transforms.CircularTransform:
            ends = -np.pi, np.pi
        elif isinstance(transform, transforms.IntervalTransform):
            pairs = zip(transform.args_fn(*rv.owner.inputs), ends, strict=True)
            stated = [pt.as_tensor(open_end if end is None else end) for end, open_end in pairs]
            if self._trace.sources_of(stated):
                return None
            ends = map(self._trace.value, stated)
        elif transform is not None:
            return None
        lower, upper = (np.broadcast_to(end, self._trace.shape(rv)).astype(float) for end in ends)
        return lower, upper

    def stated(self, rv: Tensor) -> Ends | None:
        return self.ends(rv, self._model.rvs_to_transforms[rv])

    def _used(self, rv: Tensor, *needs: str) -> Array:
        nowhere = np.zeros(self._trace.shape(rv), dtype=bool)
        return np.any([nowhere | self._uses[rv].get(need, False) for need in needs], axis=0)

    def needed(self, rv: Tensor) -> Ends:
        """Outside these ends the likelihood is undefined, whatever the data."""
        lower = np.where(self._used(rv, "positive", "unit"), 0.0, -np.inf)
        return lower, np.where(self._used(rv, "unit"), 1.0, np.inf)

    @cached_property
    def positive(self) -> list[Tensor]:
        return [
            rv
            for rv in self._model.free_RVs
            if (ends := self.stated(rv)) and (np.maximum(ends[0], self.needed(rv)[0]) >= 0).all()
        ]

    @cached_property
    def links(self) -> Links:
        return Links(self._trace, self.positive)

    def _limited(self, by_data: bool) -> dict[Tensor, Ends]:
        """An end of a likelihood's support must clear the data, or at least the other end."""
        allowed = {rv: self.needed(rv) for rv in self._model.free_RVs}
        for rv, y in self._model.observations.items():
            kind = KINDS.get(op_name(rv))
            slots = dict(zip(kind.roles if kind else (), arguments(rv), strict=False))
            for role, slot in slots.items():
                link = self.links(slot) if role in _OTHER_END else None
                if link is None or len(link.terms) != 1:
                    continue
                other = slots.get(_OTHER_END[role])
                if not by_data and (other is None or self._trace.sources(other)):
                    continue
                (term,), inside = link.terms, y if by_data else self._trace.value(other)
                if term.source in allowed and term.power == 1 and (term.coefficient != 0).all():
                    index, limit, rises = np.broadcast_arrays(
                        term.index, (inside - link.offset) / term.coefficient, term.coefficient > 0
                    )
                    floors = rises == (role == "upper")
                    lower, upper = (end.reshape(-1) for end in allowed[term.source])
                    np.maximum.at(lower, index[floors], limit[floors])
                    np.minimum.at(upper, index[~floors], limit[~floors])
        return allowed

    @cached_property
    def defined(self) -> dict[Tensor, Ends]:
        """Where the likelihood is a distribution, whatever the data."""
        return self._limited(by_data=False)

    @cached_property
    def _allowed(self) -> dict[Tensor, Ends]:
        """What the likelihood allows. The largest value of a uniform, say, bounds its upper end."""
        return self._limited(by_data=True)

    def for_prior(self) -> dict[Tensor, Any]:
        """Transforms onto what is left of each truncated prior, and of those that it depends on."""
        chosen, truncated = {}, []
        for rv, stated in self._model.rvs_to_transforms.items():
            cut = restricted = self.is_restricted(rv)
            chosen[rv] = stated if restricted else default_transform(rv)
            if rv.dtype.startswith("float") and (ends := self.ends(rv, chosen[rv])):
                lower = np.maximum(ends[0], self.defined[rv][0])
                upper = np.minimum(ends[1], self.defined[rv][1])
                cut |= bool((lower != ends[0]).any() or (upper != ends[1]).any())
                chosen[rv] = Between.transform(lower, upper)
            truncated += [rv] * cut
        needed = set(ancestors(truncated))
        return {rv: transform for rv, transform in chosen.items() if rv in needed}

    def _within(self, rv: Tensor, ends: Ends) -> Ends:
        lower, upper = self._allowed[rv]
        return np.maximum(ends[0], lower), np.minimum(ends[1], upper)

    def is_restricted(self, rv: Tensor) -> bool:
        """Whether its transform keeps it from values that its prior and the data both allow."""
        transform, default = self._model.rvs_to_transforms[rv], default_transform(rv)
        stated, own = self.ends(rv, transform), self.ends(rv, default)
        if stated is None or own is None:
            return type(transform) is not type(default)
        lower, upper = self._within(rv, own)
        return bool((stated[0] > lower).any() or (stated[1] < upper).any())

    def is_changed(self, rv: Tensor) -> bool:
        """Whether it lives anywhere but on the whole of its prior's range."""
        return self.is_restricted(rv) or rv in self.for_posterior()

    def for_posterior(self) -> dict[Tensor, Any]:
        """Transforms for the unknowns whose priors reach where the likelihood is zero."""
        narrowed = {}
        for rv in self._model.free_RVs:
            if ends := self.stated(rv):
                lower, upper = self._within(rv, ends)
                if (lower >= upper).any():
                    raise DataError(
                        f"The data rule out every value of {rv.name} that its prior allows."
                    )
                circular = type(self._model.rvs_to_transforms[rv]) is transforms.CircularTransform
                if circular or (lower != ends[0]).any() or (upper != ends[1]).any():
                    narrowed[rv] = Between.transform(lower, upper)
        return narrowed

    def for_likelihood(self) -> dict[Tensor, Any]:
        """Transforms onto the natural domains. A prior's range counts only where the use of a
        number does not settle the matter, and then only as its sign, or as a probability."""
        chosen = {}
        for rv, transform in self._model.rvs_to_transforms.items():
            ends = self.stated(rv)
            if ends is None and not isinstance(transform, transforms.IntervalTransform):
                continue  # a simplex, a covariance, an order
            low, high = ends or (-np.inf, np.inf)
            chance = self._used(rv, "chance") & (low >= 0) & (high <= 1)
            if type(transform) is transforms.LogOddsTransform:
                chance = chance | ~self._used(rv, "location", "positive")
            signed = self._used(rv, "vague", "chance") | chance
            lower = np.where(signed & (low >= 0), 0.0, -np.inf)
            upper = np.where(chance, 1.0, np.where(signed & (high <= 0), 0.0, np.inf))
            chosen[rv] = Between.transform(*self._within(rv, (lower, upper)))
        return chosen

    def _follow_uses(
        self, drawn: list[Tensor], spreads: Sequence[Tensor]
    ) -> dict[Tensor, dict[str, Array]]:
        """From the arguments of the observed variables up to the unknowns, element by element."""
        trace = self._trace
        uses: dict[Tensor, dict[str, Array]] = defaultdict(dict)

        def note(variable: Tensor, need: str, where: Array) -> None:
            if trace.sources(variable):
                uses[variable][need] = uses[variable].get(need, False) | where

        for spread in spreads:
            note(spread, "vague", np.array(True))
        for rv in drawn:
            slots = [pair for p in parts(rv) for pair in zip(p.kind.roles, p.slots, strict=True)]
            for role, slot in slots:
                note(slot, _NEEDS.get(role, "vague"), np.array(True))
            for leaf in set(trace.parents(rv)) - set(trace.sources_of(s for _, s in slots)):
                note(leaf, "vague", np.array(True))
        for node in list(toposort(list(uses), blockers=[*trace.unknown, *trace.known]))[::-1]:
            for output in node.outputs:
                for need, where in (
                    uses.pop(output, {}).items() if output not in trace.unknown else ()
                ):
                    for variable in filter(trace.sources, value_inputs(output)):
                        passed = self._passed(output, variable, need)
                        note(variable, passed, self._where(output, variable, where))
        return uses

    def _passed(self, output: Tensor, variable: Tensor, need: str) -> str:
        """What an operation asks of one input, given what is asked of its result."""
        name, inputs, trace = operation(output), output.owner.inputs, self._trace
        if name in VIEWS | MOVERS | {"DimShuffle", "Second", "Alloc", "Cast"}:
            return need
        if name in _TAKE_ANY_NUMBER:
            return "real"
        others = [other for other in inputs if other is not variable]
        if need == "positive":
            if name in ("Sqrt", "Reciprocal", "Sign"):
                return need
            if name in ("Mul", "TrueDiv") and others and all(map(self._is_positive, others)):
                return need
            if name == "Pow" and others == inputs[1:] and not trace.sources(inputs[1]):
                return need if np.all(trace.value(inputs[1]) % 2 != 0) else "vague"
        if name in _POLYNOMIAL or (name == "TrueDiv" and not trace.sources(inputs[1])):
            return {"location": "real", "real": "real", "unit": "chance", "chance": "chance"}.get(
                need, "vague"
            )
        return "real" if name == "TrueDiv" and need == "real" and others == inputs[1:] else "vague"

    def _is_positive(self, variable: Tensor) -> bool:
        if not self._trace.sources(variable):
            return bool(np.all(self._trace.value(variable) > 0))
        name = "" if variable in self._trace.unknown else operation(variable)
        passes_on = name in ("Pow", "DimShuffle") and self._is_positive(variable.owner.inputs[0])
        return passes_on or name in ("Abs", "Exp")

    def _where(self, output: Tensor, variable: Tensor, where: Array) -> Array:
        """The elements of an input that reach these elements of the result."""
        node, name, trace = output.owner, operation(output), self._trace
        if name in VIEWS:
            return where
        if name in MOVERS | {"DimShuffle"} and trace.sources_of(node.inputs[1:]) == []:
            shape = trace.shape(variable)
            positions = np.arange(int(np.prod(shape))).reshape(shape)
            moved = np.asarray(perform(node, [positions, *map(trace.value, node.inputs[1:])])[0])
            reached = np.zeros(positions.size, dtype=bool)
            reached[moved[np.broadcast_to(where, moved.shape)]] = True
            return reached.reshape(shape)
        if class_name(node.op) == "Elemwise" and np.shape(where) == trace.shape(variable):
            return where
        return np.asarray(np.any(where))
