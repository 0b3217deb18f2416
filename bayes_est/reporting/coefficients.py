"""A formula's coefficients, and its group effects."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bayes_est.base.arrays import Array, Values, at
from bayes_est.base.text import number
from bayes_est.inference.from_bambi import FormulaStatement
from bayes_est.recognise.formula.built import Built, coefficients_of, named
from bayes_est.reporting import figures as f
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.page import Finding, Item, Picture, Pictures, Section, Table
from bayes_est.reporting.regression import chance_text

ENDS = (0.025, 0.5, 0.975)
_SENTENCES, _LABELLED = 6, 60


def of_a_formula(
    make: Callable[[Analysis, FormulaStatement], Section | None],
) -> Callable[[Analysis], Section | None]:
    """Such sections state conclusions, so they need a posterior that can be trusted."""

    def section(analysis: Analysis) -> Section | None:
        own, trusted = analysis.problem.statement, analysis.reference or analysis.check.converged
        return make(analysis, own) if isinstance(own, FormulaStatement) and trusted else None

    return section


def _ratio(built: Built, name: str) -> tuple[str, str] | None:
    """What e to a coefficient is called, and what it multiplies."""
    family, response = built.spec.family, built.subject
    link, is_parent = family.link[name].name, name == family.likelihood.parent
    if link == "softmax":
        return "Odds ratio", ""
    if link == "logit" and built.is_ordinal:
        onward = "a higher" if family.name == "cumulative" else "going on to a higher"
        return "Odds ratio", f"the odds of {onward} {response}"
    if link == "logit":
        outcome = built.spec.response_term
        event = f"{response} = {outcome.success}" if outcome.success is not None else response
        return "Odds ratio", f"the odds of {event if is_parent else name}"
    if link == "log" or (is_parent and link == "identity" and "lognormal" in family.name):
        mixed = family.name.startswith(("zero_inflated", "hurdle"))
        if not is_parent or mixed:
            return "Rate ratio" if is_parent and "poisson" in family.name else "Ratio", name
        kinds = {"poisson": "Rate", "negativebinomial": "Rate", "weibull": "Time"}
        return f"{kinds.get(family.name, '')} ratio".strip().capitalize(), f"the mean of {response}"
    return None


@of_a_formula
def coefficients(analysis: Analysis, own: FormulaStatement) -> Section | None:
    built, items, findings = own.built, list[Item](), list[Finding]()
    for name, part in built.parameters.items():
        ratio, rows = _ratio(built, name), []
        for term in coefficients_of(part):
            # One column of a spline cannot move while the others stay, so it has no ratio.
            has_ratio = term.kind != "intercept" and (term.categorical or not term.coords)
            for label, ends, positive in _elements(analysis, named(term)):
                rows.append([label, *_cells(ends), chance_text(positive)])
                rows[-1] += (_cells(np.exp(ends)) if has_ratio else ["", ""]) if ratio else []
                if part is built.parent and (words := _in_words(built, term, label, ends, ratio)):
                    findings.append(Finding(words))
        header = ["Coefficient", "Median", "95% interval", "P(> 0)"]
        header += [ratio[0], "95% interval"] if ratio else []
        items += [Table(header, rows, _caption(built, name, part))] if rows else []
    if len(findings) > _SENTENCES:
        findings = [Finding("The table of coefficients gives the effect of each predictor.")]
    return Section("Coefficients", items, findings) if items else None


def _elements(analysis: Analysis, name: str) -> Iterator[tuple[str, Array, float]]:
    marginal = analysis.posterior[name]
    ends, positive = np.array([marginal.ppf(q) for q in ENDS]), np.asarray(marginal.sf(0.0))
    for label, index in analysis.problem.layout.elements(name, positive.shape):
        yield label, at(ends, index), float(positive[index])


def _cells(ends: Array) -> list[str]:
    low, middle, high = (number(end, (ends[2] - ends[0]) / 4) for end in ends)
    return [middle, f"[{low}, {high}]"]


def _caption(built: Built, name: str, part: Any) -> str:
    link = built.spec.family.link[name].name
    caption = f"Of {named(part)}, on the {link} scale. " if link != "identity" else ""
    caption += "Posterior medians and 95% equal-tailed intervals."
    if part.intercept_term and part.common_terms:
        caption += " The intercept is at predictors of zero."
    baselines = [
        f"{term.name} = {base}" for term in part.common_terms.values() if (base := _baseline(term))
    ]
    caption += f" Levels are measured against {', '.join(baselines)}." * bool(baselines)
    return f"{caption} {built.meaning * (part is built.parent)}".strip()


def _baseline(term: Any) -> str | None:
    """The level that a category's coefficients are differences from, if there is one."""
    if term.kind != "categoric":
        return None
    (part,) = term.term.components
    blank = np.flatnonzero(~part.contrast_matrix.matrix.any(axis=1))
    return str(part.levels[blank[0]]) if len(blank) == 1 else None


def _in_words(
    built: Built, term: Any, label: str, ends: Array, ratio: tuple[str, str] | None
) -> str:
    """Only of a term that shares its columns with no other, whose coefficient is then the whole
    of their effect."""
    terms = (t for part in built.parameters.values() for t in part.terms.values() if t is not term)
    shared = any(t.term.var_names & term.term.var_names for t in terms if not hasattr(t, "groups"))
    if shared or built.spec.response_term.coords:
        return ""
    if base := _baseline(term):
        change = f"{term.name} = {label.removeprefix(named(term))[1:-1]}, against {base},"
    elif term.kind == "numeric" and not term.coords:
        change = f"One unit more of {label}"
    else:
        return ""
    if ratio:
        middle, interval = _cells(np.exp(ends))
        return f"{change} multiplies {ratio[1]} by {middle} (95% interval {interval[1:-1]})."
    family = built.spec.family
    if family.name in ("gaussian", "t", "laplace") and family.link["mu"].name == "identity":
        middle, interval = _cells(ends)
        return f"{change} changes {built.response} by {middle} (95% interval {interval[1:-1]})."
    return ""


@of_a_formula
def group_effects(analysis: Analysis, own: FormulaStatement) -> Section | None:
    pictures, rows = list[Picture](), []
    for _, term in own.built.group_terms():
        name = named(term)
        pictures += _caterpillars(own, analysis.posterior_draws, name)
        for spread in (n for n in analysis.posterior if n.startswith(f"{name}_")):
            found = _elements(analysis, spread)
            rows += [[label, str(len(term.groups)), *_cells(ends)] for label, ends, _ in found]
    if not pictures:
        return None
    caption = (
        "How far each group lies from the common effect, on the scale of the coefficients: medians "
        "and 95% intervals. 1|g is a group's own intercept, and x|g its own slope of x."
    )
    table = Table(["Spread between groups", "Groups", "Median", "95% interval"], rows)
    return Section("Group effects", [table, Pictures(pictures, caption)])


def _caterpillars(own: FormulaStatement, draws: Values, name: str) -> Iterator[Picture]:
    groups, *others = (own.layout.coords[dim] for dim in own.layout.dims[name])
    ends = np.quantile(draws[name], ENDS, axis=0)
    for index in np.ndindex(ends.shape[2:]):
        labels = ", ".join(str(axis[i]) for axis, i in zip(others, index, strict=True))
        title = name + f" [{labels}]" * bool(index)
        order = np.argsort(at(ends[1], index))
        low, middle, high = at(ends, index)[:, order]
        many, position = len(groups) > _LABELLED, np.arange(len(groups))
        figure, axes = f.panel(3.6 if many else 1.0 + 0.17 * len(groups))
        axes.axvline(0, color=f.GREY, lw=1)
        axes.hlines(position, low, high, color=f.PALE if many else f.BLUE, rasterized=many)
        axes.plot(middle, position, "o", color=f.BLUE, ms=1.5 if many else 4, rasterized=many)
        if many:
            axes.set(ylabel=f"all {len(groups):,} groups, in order")
        else:
            axes.set_yticks(position, [f.short(groups[i], 24) for i in order], size=8)
        axes.set_title(f.short(title))
        yield f.picture(figure, f"Each group's effect {title}")
