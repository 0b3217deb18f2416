"""The unknowns that were integrated out: group effects with their shrinkage, and discrete ones."""

from collections.abc import Iterator

import numpy as np

from bayes_est.base.arrays import subscript
from bayes_est.inference.from_bambi import FormulaStatement
from bayes_est.inference.from_graph import GraphStatement
from bayes_est.recognise.pooled import Shrinkage
from bayes_est.reporting import figures as f
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.page import Picture, Pictures, Section
from bayes_est.reporting.posteriors import PANELS, forest
from bayes_est.results.layout import Layout, evenly

_DRAWS, _COLUMNS_APART = 2000, 4


def group_effects(analysis: Analysis) -> Section | None:
    statement = analysis.problem.statement
    if not isinstance(statement, GraphStatement) or not statement.effects:
        return None
    each = statement.pooling(evenly(analysis.posterior_draws, _DRAWS))
    pictures = [picture for one in each for picture in _forests(one, statement.layout)]
    caption = (
        "Posterior medians and 95% equal-tailed intervals. A triangle is roughly where a group's "
        "own rows would put its effect, with the rest of the model as it is. Pooling pulls it "
        "towards the population, the more so the less data the group has."
    )
    title = "Pooling" if isinstance(statement, FormulaStatement) else "Group effects"
    return Section(title, [Pictures(pictures, caption)]) if pictures else None


def _forests(effects: Shrinkage, layout: Layout) -> Iterator[Picture]:
    """One for each kind of effect, such as intercepts and slopes, whose scales differ."""
    shape, title = effects.alone.shape, effects.name + " × its spread" * effects.scaled
    elements = list(layout.elements(effects.name, shape))
    axis = int(np.argmin(shape)) if len(shape) == 2 and min(shape) <= _COLUMNS_APART else None
    for kind in [None] if axis is None else range(shape[axis]):
        own = [(k, index) for k, index in elements if axis is None or index[axis] == kind]
        where = tuple(np.transpose([index for _, index in own]))
        draws = effects.draws[subscript(slice(None), *where)]
        yield forest(title, [label for label, _ in own], draws, effects.alone[where])


def discrete_unknowns(analysis: Analysis) -> Section | None:
    pictures: list[Picture] = []
    for name, draws in analysis.draws.items():
        if draws.dtype.kind in "iu" and draws.ndim == 1 and len(pictures) < PANELS:
            values = np.arange(draws.min(), draws.max() + 1)
            figure, axes = f.panel()
            shares = np.bincount(draws - values[0]) / len(draws)
            axes.bar(values, shares, color=f.PALE, label="MCMC draws")
            if analysis.reference is not None:
                chances = analysis.reference[name].pmf(values)
                axes.plot(values, chances, "o", color=f.BLUE, ms=4, label="Summed")
            axes.set(title=f.short(name), ylabel="probability")
            axes.locator_params(axis="x", integer=True, nbins=6)
            f.legend_below(axes)
            pictures.append(f.picture(figure, f"The probability of each value of {name}"))
    caption = "The posterior probability of each value."
    return Section("Discrete unknowns", [Pictures(pictures, caption)]) if pictures else None
