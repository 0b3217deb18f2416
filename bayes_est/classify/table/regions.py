"""Pictures of what a table classifier has learnt: class densities and decision regions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from scipy import special

from bayes_est.base.arguments import generator
from bayes_est.base.arrays import Array, Seed, count_of
from bayes_est.base.lazy import pd
from bayes_est.classify.core.batches import separated
from bayes_est.classify.core.decisions import loss_matrix
from bayes_est.classify.core.parts import Method
from bayes_est.classify.core.targets import read_targets
from bayes_est.classify.table.categories import CategoryColumns
from bayes_est.classify.table.factors import AnyFamily, ColumnFactor
from bayes_est.classify.table.features import FeatureTable
from bayes_est.classify.table.model import TableRules
from bayes_est.errors import DataError
from bayes_est.reporting import figures as f

ROWS_SHOWN, _CANDIDATES, _LEVELS_SHOWN, _CLASSES_NAMED = 1500, 6, 10, 20


@dataclass(frozen=True, eq=False)
class View:
    """A classifier beside some labelled rows."""

    classifier: TableRules
    table: FeatureTable
    truth: Array

    @classmethod
    def of(cls, classifier: TableRules, X: Any, truth: Array, seed: Seed) -> View:
        some = np.sort(generator(seed).permutation(np.flatnonzero(truth >= 0))[:ROWS_SHOWN])
        return cls(classifier, classifier._table(X)[some], truth[some])

    @cached_property
    def method(self) -> Method:
        return Method("bayes", "auto", self.classifier._seed)

    @cached_property
    def factors(self) -> dict[Any, ColumnFactor]:
        """By column, for those that can be shown by themselves."""
        each = self.classifier._model(self.method).factors
        return {column: one for one in each for column in one.columns if one.kind(column)}

    @cached_property
    def values(self) -> dict[Any, Array]:
        """Numbers, or positions among a column's labels; NaN for what is missing."""
        values: dict[Any, Array] = {}
        for factor in dict.fromkeys(self.factors.values()):
            if isinstance(factor, CategoryColumns):
                reading = factor.read(self.table)
                codes = {column: factor.codes_of(column, reading) for column in factor.columns}
                values |= {column: np.where(c < 0, np.nan, c) for column, c in codes.items()}
            else:
                shown = tuple(column for column in factor.columns if factor.kind(column))
                values |= zip(shown, self.table.numbers(shown).T, strict=True)
        return {column: x for column, x in values.items() if not np.isnan(x).all()}

    def kind(self, column: Any) -> str | None:
        return self.factors[column].kind(column)

    @cached_property
    def ranked(self) -> list[Any]:
        """Columns, those that say most about the class first."""
        return sorted(self.values, key=lambda column: -self._information(column))

    def _information(self, column: Any) -> float:
        x = self.values[column]
        truth, x = self.truth[~np.isnan(x)], x[~np.isnan(x)]
        if self.kind(column) != "category":
            x = np.searchsorted(np.quantile(x, np.arange(1, 6) / 6), x)
        (classes, truth), (bins, x) = (np.unique(v, return_inverse=True) for v in (truth, x))
        cells = np.bincount(truth * len(bins) + x, minlength=len(classes) * len(bins))
        counts = cells.reshape(len(classes), len(bins))
        entropies = [special.entr(counts.sum(a) / len(x)).sum() for a in (0, 1, ())]
        chance = (counts.shape[0] - 1) * (counts.shape[1] - 1) / 2
        return float(len(x) * (entropies[0] + entropies[1] - entropies[2]) - chance)

    def log_densities(self, given: dict[Any, Array]) -> Array:
        """(points, classes), with every other column marginalised."""
        length = count_of(given)
        total = np.zeros((length, len(self.classifier.classes_)))
        for factor in dict.fromkeys(self.factors[column] for column in given):
            absent = np.full(length, np.nan)
            if isinstance(factor, CategoryColumns):
                cells = pd.DataFrame(dict(enumerate(given.get(c, absent) for c in factor.columns)))
            else:
                cells = np.column_stack([given.get(column, absent) for column in factor.columns])
            total += factor.log_density(factor.read(FeatureTable(cells, factor.columns, True)))
        return total

    def probabilities(self, given: dict[Any, Array]) -> Array:
        prior = special.xlogy(1, self.classifier._shares(self.method).expected)
        with np.errstate(invalid="ignore"):
            return special.softmax(self._whole(given) + prior, axis=1)

    def _whole(self, given: dict[Any, Array]) -> Array:
        """A stack shows the columns of its naive member, and its own choices."""
        if not self.classifier._members():
            return self.log_densities(given)
        names, absent = self.classifier._summary.names, np.full(count_of(given), np.nan)
        table = FeatureTable(
            pd.DataFrame(dict(enumerate(given.get(c, absent) for c in names))), names, True
        )
        return self.classifier._log_densities(self.classifier._readings(table), self.method)

    @cached_property
    def pair(self) -> tuple[Any, Any] | None:
        """The two continuous columns that together classify these rows best."""
        columns = [c for c in self.ranked if self.kind(c) == "continuous"][:_CANDIDATES]
        some = slice(None, None, -(-len(self.truth) // (300 if self.is_exact else 40)) or 1)

        def fit(pair: tuple[Any, Any]) -> float:
            p = self.probabilities({column: self.values[column][some] for column in pair})
            return float(np.log(p[np.arange(len(p)), self.truth[some]] + 0.01).sum())

        best = max(combinations(columns, 2), key=fit, default=None)
        return best and tuple(sorted(best, key=list(self.factors).index))

    @cached_property
    def is_exact(self) -> bool:
        """Otherwise each density is an average over thousands of draws, and points are dear."""
        stated = [one for one in dict.fromkeys(self.factors.values()) if hasattr(one, "term")]
        return all(part.closed_form is not None for one in stated for part in one.parts)

    def grid(self, column: Any, size: int) -> Array:
        low, high = np.nanmin(self.values[column]), np.nanmax(self.values[column])
        if self.kind(column) == "count":
            return np.unique(np.linspace(low, high, size).round())
        bounded = isinstance(self.factors[column], AnyFamily)
        margin = 0.0 if bounded else 0.08 * (high - low or abs(high) or 1.0)
        return np.linspace(low - margin, high + margin, size)

    @cached_property
    def colours(self) -> Array:
        size = len(self.classifier.classes_)
        if size <= len(f.PALETTE):
            return np.array([to_rgb(colour) for colour in f.PALETTE[:size]])
        if size <= 20:
            return np.array(colormaps["tab20"].colors)[np.r_[0:20:2, 1:20:2][:size]]
        return colormaps["turbo"](np.linspace(0, 1, size))[:, :3]

    def add_legend(self, figure: Any, columns: int) -> None:
        labels = [f.short(label, 18) for label in self.classifier._labels]
        if len(labels) <= _CLASSES_NAMED:
            marks = [Line2D([], [], color=colour, marker="o", ls="") for colour in self.colours]
            # Matplotlib would hide a label that starts with an underscore.
            figure.legend(
                marks, [f" {s}" for s in labels], loc="outside lower center", ncols=columns
            )


def named(column: Any) -> str:
    return f.short(column if isinstance(column, str) else f"column {column}")


def draw_regions(axes: Any, view: View) -> None:
    assert view.pair is not None
    first, second = view.pair
    xs, ys = (view.grid(column, 140 if view.is_exact else 30) for column in view.pair)
    x, y = np.meshgrid(xs, ys)
    p = np.nan_to_num(view.probabilities({first: x.ravel(), second: y.ravel()}))
    risks = p @ loss_matrix(view.classifier.loss, view.classifier._labels)
    chosen = risks.argmin(axis=1)
    depth = 0.06 + 0.26 * p[np.arange(len(p)), chosen, None] ** 2
    shades = (1 - depth * (1 - view.colours[chosen])).reshape(*x.shape, 3)
    extent = (xs[0], xs[-1], ys[0], ys[-1])
    axes.imshow(shades, origin="lower", extent=extent, aspect="auto", interpolation="bilinear")
    for k in np.unique(chosen)[1:]:
        lead = np.delete(risks, k, axis=1).min(axis=1) - risks[:, k]
        axes.contour(x, y, lead.reshape(x.shape), [0], colors=f.INK, linewidths=0.6)
    points = (view.values[first], view.values[second])
    size = 14 if len(view.truth) < 600 else 7
    axes.scatter(*points, s=size, c=view.colours[view.truth], ec="white", lw=0.3, rasterized=True)
    axes.set(xlabel=named(first), ylabel=named(second))
    axes.set_title("Decision regions")


def draw_density(axes: Any, view: View, column: Any) -> None:
    axes.set_title(named(column))
    factor, x = view.factors[column], view.values[column]
    if isinstance(factor, CategoryColumns):
        labels, shown = factor.labels_of(column), commonest(x)
        cells = np.fromiter(labels, dtype=object)[shown]
        shares = np.exp(view.log_densities({column: cells}))
        width = 0.8 / shares.shape[1]
        for k, colour in enumerate(view.colours):
            axes.bar(
                np.arange(len(shown)) - 0.4 + width * (k + 0.5), shares[:, k], width, fc=colour
            )
        name_levels(axes, cells)
        axes.set_ylabel("Probability within the class")
        return
    grid = view.grid(column, 200)
    densities, discrete = np.exp(view.log_densities({column: grid})), view.kind(column) == "count"
    for k, colour in enumerate(view.colours):
        axes.plot(grid, densities[:, k], color=colour, marker="." if discrete else "")
    height = np.nanmax(densities, initial=0, where=np.isfinite(densities))
    rug = -height * 0.12 * (0.25 + view.truth / len(view.colours))
    axes.scatter(x, rug, s=14, c=view.colours[view.truth], marker="|", lw=0.6, rasterized=True)
    axes.set_yticks([tick for tick in axes.get_yticks() if 0 <= tick <= height])
    axes.set_ylabel("Probability within the class" if discrete else "Density within the class")


def commonest(codes: Array) -> Array:
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp))
    return np.sort(np.argsort(-counts, kind="stable")[:_LEVELS_SHOWN])


def name_levels(axes: Any, labels: Any) -> None:
    names = [f.short(label, 16) for label in labels]
    slanted = {"rotation": 40, "ha": "right"} if len(names) * max(map(len, names)) > 50 else {}
    axes.set_xticks(range(len(names)), names, **slanted)


def plot_classifier(classifier: TableRules, X: Any, y: Any, seed: Seed) -> Any:
    if X is None:
        X, targets = classifier._kept()
    else:
        classifier._method()
        X, y, _ = separated(X, y, None)
        targets = read_targets(y, declared=classifier._labels)
        if len(X := classifier._table(X)) != len(targets):
            raise DataError(f"X has {len(X):,} rows, but y has {len(targets):,}.")
    view = View.of(classifier, X, targets.codes, classifier._seed if seed is None else seed)
    if not view.ranked:
        raise DataError("There is no column to plot: none is modelled by itself and has values.")
    columns = view.ranked[: 4 - bool(view.pair)]
    with f.house_style():
        figure, panels = f.panel_grid(len(columns) + bool(view.pair))
        if view.pair:
            draw_regions(panels.pop(0), view)
        for axes, column in zip(panels, columns, strict=True):
            draw_density(axes, view, column)
        view.add_legend(figure, 4 * min(2, len(figure.axes)))
    return figure
