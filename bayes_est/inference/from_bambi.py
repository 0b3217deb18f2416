"""A Bambi model on its data, as a statement."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from bayes_est.base.arrays import Values
from bayes_est.errors import DataError, listing
from bayes_est.inference.from_graph import GraphStatement
from bayes_est.inference.statement import Description
from bayes_est.recognise.formula.built import CENTRED, Built, as_columns, coefficients_of, named
from bayes_est.recognise.formula.outcomes import FormulaOutcomes
from bayes_est.results.estimate import Estimate


class FormulaStatement(GraphStatement):
    outcomes: FormulaOutcomes

    def __init__(self, model: Any, recognise: bool = True) -> None:
        self.built = built = Built(model)
        super().__init__(built.model, recognise)
        self.layout = replace(self.layout, inner=built.inner)
        self.outcomes = FormulaOutcomes(built, self.graph, self.layout)
        self.n_missing += len(built.spec.data) - len(built.rows)
        self._require_whole_counts()
        self._formulas = built.spec.formula.get_all_formulas()
        self.title = f"{'; '.join(self._formulas)} ({built.spec.family.name})"

    def _require_whole_counts(self) -> None:
        """PyMC cuts the fraction off a count."""
        (taken,), given = self.outcomes.data.values(), self.built.spec.response_term.data
        given = as_columns(given)[:, : as_columns(taken).shape[1]]
        for row, column in np.argwhere(given != as_columns(taken))[:1]:
            value = f"{given[row, column]:.12g}"
            raise DataError.at_row(int(row), self.built.response, value, "a whole number")

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Coefficients first, in the order of the formula, and each group's own effects last."""
        shapes, parts = super().shapes, self.built.parameters.values()
        terms = (term for part in parts for term in coefficients_of(part))
        first = [name for name in map(named, terms) if name in shapes]
        last = [named(term) for _, term in self.built.group_terms()]
        order = [*first, *(name for name in shapes if name not in (*first, *last)), *last]
        return {name: shapes[name] for name in order}

    @property
    def description(self) -> Description:
        spec, about = self.built.spec, self.route
        about += filter(None, [self.built.meaning])
        if centred := [name for name in self.built.inner if name.endswith(CENTRED)]:
            about.append(
                "An intercept is reported at predictors of zero. Its prior is stated at their "
                f"means, where it is called {listing(centred)}."
            )
        if self.graph.improper:
            about.append(f"The prior of {listing(self.graph.improper)} is improper.")
        notation = "\n".join(line.rstrip()[:2000] for line in str(spec).splitlines()[:200])
        code = (
            "import bayes_est as be\n\n# model is the bmb.Model shown above\nbe.from_bambi(model)"
        )
        return Description("; ".join(self._formulas), notation, about, code)

    def maximum(self, method: Literal["MLE", "MAP"]) -> Estimate:
        found = super().maximum(method)
        values, errors, flags = (
            {name: each[name] for name in self.shapes if name in each}
            for each in (found, found.se, found.boundary)
        )
        latent = [self.built.inner.get(name, name) for name in found.latent]
        return replace(found, _items=values, se=errors, boundary=flags, latent=latent)

    def complete(self, values: Values) -> Values:
        return super().complete(self.built.with_inner(values))

    def tree(self, chains: Values, rng: np.random.Generator, pointwise: bool) -> Any:
        """With the variables of Bambi's own draws, and their axes in its order."""
        tree = super().tree(chains, rng, pointwise)
        for group in {"posterior", "prior"} & set(tree.children):
            tree[group] = self._as_bambi(tree[group].to_dataset(), self.built.inner)
        return tree

    def _as_bambi(self, draws: Any, inner: Mapping[str, str]) -> Any:
        dims = [dim for dim in self.built.model.coords if dim in draws.dims]
        dims.sort(key=lambda dim: dim.endswith("__factor_dim"))
        names = [name for name in self.shapes if name in draws and name not in inner]
        return draws[names].transpose("chain", "draw", *dims, ...)
