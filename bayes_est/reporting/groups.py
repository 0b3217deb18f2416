"""Groups compared with each other, and how far pooling moved them."""

from dataclasses import replace

import numpy as np

from bayes_est.base.text import label_text, number, percent
from bayes_est.errors import ImproperPosterior, NoReference, listing
from bayes_est.reporting import figures as f
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.answers import Inquiry
from bayes_est.reporting.page import Finding, Pictures, Section, Table, Text
from bayes_est.reporting.question import grouped, meanings

_TITLE, _CONTRASTS, _LABELLED = "Groups compared", 6, 12


def groups(analysis: Inquiry) -> Section | None:
    """Describes, and recommends nothing: only the reader knows which way is better."""
    problem, statement = analysis.problem, analysis.problem.statement
    names = grouped(statement) if len(problem.groups or ()) > 1 else []
    if not names:
        return None
    name = next((name for name in meanings(statement) if name in names), names[0])
    section = Section(_TITLE, []) if analysis.question.better else _compared(analysis, name)
    pooled = problem.target.groups is None and set(analysis.draws) - set(problem.layout.dims)
    if pooled and (analysis.reference or analysis.check.converged):
        section = replace(section, items=[*section.items, _shrinkage(analysis, name)])
    return section if section.items else None


def _compared(analysis: Analysis, name: str) -> Section:
    if analysis.problem is not analysis.whole:
        return Section.not_applicable(_TITLE, "With so many, state better= to rank them.")
    if not (analysis.reference or analysis.check.converged):
        return Section.not_applicable(_TITLE, "The draws did not converge.")
    try:
        return Section(_TITLE, [_contrasts(analysis, name)])
    except (ImproperPosterior, NoReference) as why:
        text = f"The groups are not ranked. {why}"
        return Section(_TITLE, [Text(text)], [Finding(text, "caution")])


def _contrasts(analysis: Analysis, name: str) -> Table:
    posterior = analysis.posterior
    highest = posterior.prob_best(name).sort_values(ascending=False)
    lowest = posterior.prob_best(name, lowest=True).to_dict()
    first, rows = highest.index[0], []
    for group, chance in highest.iloc[:_CONTRASTS].items():
        cells = [label_text(group), percent(chance), percent(lowest[group]), ""]
        if group != first:
            low, high = (contrast := posterior.contrast(name, group, first)).interval()
            cells[-1] = f"[{number(low, (high - low) / 4)}, {number(high, (high - low) / 4)}]"
        rows.append(cells)
    difference = f"Minus {label_text(first)}, 95% interval"
    caption = (
        f"From {contrast.source}. Nothing was said of whether a higher or a lower {name} is "
        "better, so no group is recommended: better= or --better says that."
    )
    if len(rows) < len(highest):
        caption += f" These are the {len(rows)} of {len(highest):,} likeliest to be highest."
    return Table(["Group", f"P(highest {name})", f"P(lowest {name})", difference], rows, caption)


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
        axes.set_xticks(
            position, [f.short(label_text(labels[i]), 14) for i in order], rotation=30, ha="right"
        )
    else:
        axes.set_xlabel(f"{len(labels):,} groups, in order of their own estimates")
    axes.set_title(f"Shrinkage of {f.short(name)}")
    f.legend_below(axes)
    caption = "Pooling pulls each group towards the rest, the more so the less data it has."
    if without := [labels[i] for i in np.flatnonzero(np.isnan(alone))]:
        caption += f" Too little data for an estimate alone: {listing(without)}."
    return Pictures([f.picture(figure, f"Each group's {name}, alone and pooled")], caption)
