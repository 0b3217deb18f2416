"""Groups compared with each other, and how far pooling moved them."""

import numpy as np

from bayes_est.base.text import number
from bayes_est.errors import ImproperPosterior, NoReference, listing
from bayes_est.reporting import figures as f
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.page import Finding, Item, Pictures, Section, Table, Text

_CONTRASTS, _LABELLED = 6, 12


def groups(analysis: Analysis) -> Section | None:
    problem = analysis.problem
    if problem is not analysis.whole:
        return Section.not_applicable(
            "Groups compared", "With so many, use posterior().prob_best()."
        )
    names = [name for name, dims in problem.layout.dims.items() if dims == ("group",)]
    if not names or len(problem.groups or ()) < 2:
        return None
    if not (analysis.exact or analysis.check.converged):
        return Section.not_applicable("Groups compared", "The draws did not converge.")
    try:
        table, finding = _contrasts(analysis, names[0])
    except (ImproperPosterior, NoReference) as why:
        text = f"The groups are not ranked. {why}"
        return Section("Groups compared", [Text(text)], [Finding(text, "caution")])
    items: list[Item] = [table]
    if problem.target.groups is None and set(analysis.draws) - set(problem.layout.dims):
        items.append(_shrinkage(analysis, names[0]))
    return Section("Groups compared", items, [finding])


def _contrasts(analysis: Analysis, name: str) -> tuple[Table, Finding]:
    posterior = analysis.posterior
    chances = posterior.prob_best(name).sort_values(ascending=False)
    (leader, top), *others = chances.iloc[:_CONTRASTS].items()
    rows = [[str(leader), _percent(top), "", "", ""]]
    for group, chance in others:
        contrast = posterior.contrast(name, leader, group)
        low, high = contrast.interval()
        interval = f"[{number(low, (high - low) / 4)}, {number(high, (high - low) / 4)}]"
        loss = f"{contrast.expected_loss:.2g}"
        rows.append([str(group), _percent(chance), _percent(contrast.prob_greater), interval, loss])
    header = [
        "Group",
        f"P(highest {name})",
        f"P({leader} is higher)",
        f"{leader} minus it, 95% interval",
        f"Expected loss of choosing {leader} over it",
    ]
    caption = f"From {contrast.source}. The loss takes a higher {name} to be better."
    caption += f" These are the {len(rows)} likeliest of {len(chances):,}." * (
        len(rows) < len(chances)
    )
    text = f"Group {leader} has the best chance of having the highest {name}: {_percent(top)}."
    return Table(header, rows, caption), Finding(text)


def _percent(chance: float) -> str:
    return "> 99.9%" if chance > 0.999 else "< 0.1%" if chance < 0.001 else f"{chance:.1%}"


def _shrinkage(analysis: Analysis, name: str) -> Pictures:
    labels = analysis.problem.groups or ()
    alone = analysis.mle[name] if analysis.mle else np.full(len(labels), np.nan)
    low, middle, high = np.quantile(analysis.draws[name], [0.025, 0.5, 0.975], axis=0)
    order, position = np.argsort(np.where(np.isnan(alone), middle, alone)), np.arange(len(labels))
    few = len(labels) <= _LABELLED
    style = {"ms": 5 if few else 2.5, "rasterized": len(labels) > 300}
    figure, axes = f.panel(3.6)
    axes.vlines(
        position, low[order], high[order], color=f.PALE, lw=5 if few else 1.5, label="95% interval"
    )
    axes.plot(position, middle[order], "o", color=f.BLUE, label="Pooled median", **style)
    axes.plot(position, alone[order], "^", color=f.ORANGE, label="Alone (MLE)", **style)
    if few:
        axes.set_xticks(position, [f.short(labels[i], 14) for i in order], rotation=30, ha="right")
    else:
        axes.set_xlabel(f"{len(labels):,} groups, in order of their own estimates")
    axes.set_title(f"Shrinkage of {f.short(name)}")
    f.legend_below(axes)
    caption = "Pooling pulls each group towards the rest, the more so the less data it has."
    if without := [labels[i] for i in np.flatnonzero(np.isnan(alone))]:
        caption += f" Too little data for an estimate alone: {listing(without)}."
    return Pictures([f.picture(figure, f"Each group's {name}, alone and pooled")], caption)
