"""The effect of each predictor of a formula, drawn over the data."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Values
from bayes_est.base.lazy import pd
from bayes_est.base.progress import stepped
from bayes_est.errors import BayesEstError, listing
from bayes_est.inference.from_bambi import FormulaStatement
from bayes_est.recognise.formula.built import as_columns, named
from bayes_est.recognise.formula.terms import NewTerms, columns_of_trials, predictors_of
from bayes_est.reporting import figures as f
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.coefficients import ENDS, of_a_formula
from bayes_est.reporting.page import Item, Picture, Pictures, Section, Text
from bayes_est.results.layout import evenly

_DRAWS, _POINTS, _ROWS, _PANELS, _LEVELS, _BINS = 1000, 60, 3000, 40, 60, 8


@dataclass(frozen=True)
class _Panel:
    parameter: str
    column: str
    partner: str | None
    """A column that it interacts with, which gets one line for each of a few values."""

    def __str__(self) -> str:
        return self.column + f" by {self.partner}" * (self.partner is not None)


class _Effects:
    def __init__(self, own: FormulaStatement, draws: Values) -> None:
        self.outcomes, self.built, self.draws = own.outcomes, own.built, draws
        self.rows, self.parent = own.built.rows, own.built.spec.family.likelihood.parent

    @cached_property
    def categories(self) -> set[str]:
        found = {n for n in self.rows if self.rows[n].dtype.kind not in "iuf"}
        found |= {n for n in self.rows if self.rows[n].nunique() <= 2}
        for part in self.built.parameters.values():
            for term in part.common_terms.values():
                coded = (each for each in term.term.components if each.kind == "categoric")
                names = {name for each in coded for name in each.var_names if name in self.rows}
                found |= {name for name in names if self.rows[name].nunique() <= _LEVELS}
        return found

    @cached_property
    def typical(self) -> dict[str, Any]:
        """Values that occur in the data, so that every transform takes them."""
        typical = {
            name: self.rows[name].mode().iloc[0]
            if name in self.categories
            else self.rows[name].quantile(0.5, interpolation="nearest")
            for name in self.outcomes.needed
        }
        # The trials are divided out again, so they are those of one row that has some.
        counted = set(columns_of_trials(self.built)) - set(predictors_of(self.built))
        fullest = as_columns(self.built.spec.response_term.data).sum(axis=1).argmax()
        return typical | {name: self.rows[name].iloc[fullest] for name in counted}

    def panels(self) -> Iterator[_Panel]:
        for name, part in self.built.parameters.items():
            terms = [term.term.var_names for term in part.common_terms.values()]
            columns = [c for names in terms for c in self.rows if c in names]
            for column in dict.fromkeys(columns):
                shared = [c for c in self.rows if any({c, column} <= names for names in terms)]
                partners = [c for c in shared if c != column]
                # A line for each level says all that a panel of the levels would.
                if column in self.categories and len(self.levels(column)) <= len(f.PALETTE):
                    if partners and not set(partners) & self.categories:
                        continue
                    partners = [c for c in partners if c in self.categories]
                yield from (_Panel(name, column, partner) for partner in partners or [None])

    def levels(self, column: str) -> list[Any]:
        return list(self.rows[column].drop_duplicates().sort_values())

    def lines(self, partner: str | None) -> list[Any]:
        if partner is None:
            return [None]
        if partner in self.categories:
            common = set(self.rows[partner].value_counts().index[: len(f.PALETTE)])
            return [level for level in self.levels(partner) if level in common]
        return list(self.rows[partner].quantile([0.1, 0.5, 0.9], "nearest").unique())

    def curves(self, panel: _Panel, grid: Any, line: Any) -> Array:
        """(ends, grid, levels of the response)."""
        values = (
            self.typical | {panel.column: grid} | ({panel.partner: line} if panel.partner else {})
        )
        new = pd.DataFrame(values)
        if panel.parameter == self.parent:
            means = self.outcomes.means(self.draws, X=new, group_effects=False)
            means = means.reshape(len(means), len(new), -1)
            if self.built.has_trials:
                means = means / NewTerms(self.built, new, False).trials[:, None]
            means = means / means.sum(axis=-1, keepdims=True) if means.shape[-1] > 1 else means
        else:
            terms, part = NewTerms(self.built, new, False), self.built.parameters[panel.parameter]
            link = self.built.spec.family.link[panel.parameter]
            means = link.linkinv(terms.linear(part, self.draws, np.random.default_rng(0)))[
                ..., None
            ]
        return np.quantile(means, ENDS, axis=0)

    @cached_property
    def observed(self) -> Array:
        """(rows, levels), on the scale of the curves: as shares, and at the typical offset."""
        (y,), built = self.outcomes.data.values(), self.built
        if self.outcomes.levels:
            return np.eye(len(self.outcomes.levels))[y]
        y = as_columns(y)
        with np.errstate(all="ignore"):
            if y.shape[1] > 1:
                return y / y.sum(axis=1, keepdims=True)
            if built.has_trials:
                return y / built.spec.response_term.data[:, 1:]
        link = built.spec.family.link[self.parent].name
        if self.moves_offsets:
            terms = NewTerms(built, self.typical, False)
            offsets = built.parent.offset_terms.values()
            shift = sum(terms.evaluated(t.term) - as_columns(t.data) for t in offsets)
            return y * np.exp(shift) if link == "log" else y + shift
        return y

    @property
    def moves_offsets(self) -> bool:
        link = self.built.spec.family.link[self.parent].name
        return bool(self.built.parent.offset_terms) and link in ("log", "identity")

    @property
    def pooled(self) -> bool:
        """Whether single rows are all 0 or 1, and show nothing."""
        return bool(self.outcomes.levels) or self.built.spec.family.name == "bernoulli"

    def pictures(self, panel: _Panel) -> Iterator[Picture]:
        x, is_category = self.rows[panel.column], panel.column in self.categories
        grid = self.levels(panel.column) if is_category else np.linspace(x.min(), x.max(), _POINTS)
        lines = self.lines(panel.partner)
        curves = [self.curves(panel, grid, line) for line in lines]
        is_parent, members = panel.parameter == self.parent, self._members(panel.partner, lines)
        names = (self.outcomes.mean_labels if is_parent else None) or [""]
        x = pd.Index(grid).get_indexer(x) if is_category else x.to_numpy(float)
        # Each series is a line and a level of the response. Colour tells one of the two apart.
        by_line = [[(i, k) for i in range(len(lines))] for k in range(len(names))]
        for series in by_line if panel.partner else [[(0, k) for k in range(len(names))]]:
            figure, axes = f.panel(3.4)
            for place, (i, k) in enumerate(series):
                colour = f.PALETTE[place % len(f.PALETTE)]
                label = f"{panel.partner} = {_text(lines[i])}" if panel.partner else names[k]
                shift = (place - (len(series) - 1) / 2) * 0.6 / len(series) * is_category
                if is_parent:
                    points = x[members[i]] + shift, self.observed[members[i], k]
                    tint = colour if len(series) > 1 else f.INK
                    self._draw_data(axes, *points, is_category, len(series), tint)
                at = np.arange(len(grid)) + shift if is_category else grid
                _draw_curve(axes, at, curves[i][..., k], is_category, colour, f.short(label, 26))
            if is_category:
                _label_levels(axes, grid)
            what = names[series[0][1]] if panel.partner else ""
            what = what or self._axis_label if is_parent else self._name_of(panel.parameter)
            axes.set(title=f.short(panel), xlabel=f.short(panel.column), ylabel=f.short(what, 34))
            if len(series) > 1:
                f.legend_below(axes, 3)
            yield f.picture(figure, f"The effect of {panel} on {what}")

    def _name_of(self, parameter: str) -> str:
        return named(self.built.parameters[parameter])

    @property
    def _axis_label(self) -> str:
        term = self.built.spec.response_term
        if self.outcomes.mean_labels:
            return "probability"
        if term.success is not None:
            return f"P({term.name} = {term.success})"
        return "share of the trials" if self.built.has_trials else self.built.subject

    def _members(self, partner: str | None, lines: list[Any]) -> list[Array]:
        """The rows that each line is drawn over: those at its value, or nearest to it."""
        if partner is None:
            return [np.ones(len(self.rows), dtype=bool)]
        if partner in self.categories:
            return [(self.rows[partner] == line).to_numpy() for line in lines]
        nearest = abs(self.rows[partner].to_numpy(float)[:, None] - lines).argmin(axis=1)
        return [nearest == i for i in range(len(lines))]

    def _draw_data(
        self, axes: Any, x: Array, y: Array, is_category: bool, series: int, colour: str
    ) -> None:
        rng = np.random.default_rng(0)
        if self.pooled and len(x):
            edges = np.quantile(x, np.linspace(0, 1, min(_BINS, 1 + len(x) // 15) + 1)[1:-1])
            bins = x if is_category or len(set(x)) <= _BINS else np.searchsorted(edges, x)
            codes = np.unique(bins, return_inverse=True)[1]
            x, y = (np.bincount(codes, each) / np.bincount(codes) for each in (x, y))
            axes.plot(x + 0.08 * is_category, y, "x", color=colour, ms=5)
            return
        some = rng.permutation(len(x))[: _ROWS // series]
        jitter = rng.uniform(-0.2, 0.2, len(some)) / series * is_category
        many = len(self.rows) > 400
        style = {"ms": 2.5 if many else 4, "alpha": 0.3 if many else 0.5, "rasterized": many}
        axes.plot(x[some] + jitter, y[some], "o", color=colour, mew=0, **style)


def _draw_curve(axes: Any, x: Any, ends: Array, is_category: bool, colour: str, label: str) -> None:
    low, middle, high = ends
    if is_category:
        axes.vlines(x, low, high, color=colour, lw=2.5, zorder=3)
        axes.plot(x, middle, "o", color=colour, ms=7, mec="white", label=label, zorder=4)
    else:
        axes.fill_between(x, low, high, color=colour, alpha=0.22, lw=0)
        axes.plot(x, middle, color=colour, lw=2, label=label)
        axes.locator_params(axis="x", nbins=5)


def _label_levels(axes: Any, levels: Any) -> None:
    labels = [f.short(_text(level), 16) for level in levels]
    crowded = len(labels) * max(map(len, labels)) > 55
    if len(labels) <= _LEVELS:
        turned = {"rotation": 90, "size": 7} if crowded else {}
        axes.set_xticks(range(len(labels)), labels, **turned)
    axes.set_xlim(-0.6, len(labels) - 0.4)


def _text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


@of_a_formula
def effects(analysis: Analysis, own: FormulaStatement) -> Section | None:
    drawn = _Effects(own, evenly(analysis.posterior_draws, _DRAWS))
    if not (panels := list(drawn.panels())):
        return None
    pictures: list[Picture] = []
    notes = []
    for panel in stepped(panels[:_PANELS], "Drawing effects"):
        try:
            pictures += drawn.pictures(panel)
        except BayesEstError as error:
            notes.append(f"There is no plot of {panel}. {error}")
        partner = panel.partner or ""
        if partner in drawn.categories and len(drawn.levels(partner)) > len(f.PALETTE):
            notes.append(f"{panel} shows the {len(f.PALETTE)} most common levels of {partner}.")
    if rest := panels[_PANELS:]:
        notes.append(f"After {_PANELS} plots, these are left out: {listing(rest, len(rest))}.")
    items: list[Item] = [Pictures(pictures, _caption(drawn, panels))] if pictures else []
    return Section("Effects", [*items, *map(Text, notes)])


def _caption(drawn: _Effects, panels: list[_Panel]) -> str:
    built = drawn.built
    caption = "The expected response, with its 95% interval, as one predictor varies."
    moved = {name for panel in panels for name in (panel.column, panel.partner)}
    offsets = {name for t in built.parent.offset_terms.values() for name in t.term.var_names}
    held = [f"{k} = {_text(v)}" for k, v in drawn.typical.items() if k in moved | offsets]
    if len(held) > 1:
        caption += (
            f" The others are held at their medians or most common levels ({listing(held, 20)}), "
            "which the data are not, so the data need not follow the curve."
        )
    caption += " Group effects are set to zero." * any(built.group_terms())
    caption += " Crosses are the shares in the data, among neighbouring rows." * drawn.pooled
    caption += " The data are moved to that offset." * drawn.moves_offsets
    if built.spec.response_term.is_censored:
        caption += " Censored values are drawn where they were cut off; the curve is uncensored."
    if not drawn.pooled and len(drawn.rows) > _ROWS:
        caption += f" The points are a sample of {_ROWS:,} rows."
    return caption
