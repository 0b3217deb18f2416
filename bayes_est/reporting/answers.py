"""The answers to a question in words and tables, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from bayes_est.base.arrays import Seed
from bayes_est.base.text import label_text, number, percent
from bayes_est.checks.bayes_factor import FactorAgainstNull, factor_text
from bayes_est.errors import ImproperPosterior, NoReference, NotConjugate
from bayes_est.inference.problem import Problem
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.page import ROWS_LISTED, Section, Table, Tone
from bayes_est.reporting.question import Question, groups_of, meanings
from bayes_est.results.decision import ENDS, controls_of
from bayes_est.results.posterior import Posterior

_SETTLED, _SENTENCES, _TELLING = 0.95, 4, np.log(3)


@dataclass(frozen=True, eq=False)
class Answer:
    kind: str
    """"decision", "bayes_factor", "rope" or "hdi"."""
    name: str
    title: str
    headline: str
    """Empty for a table that need not open the page."""
    sentences: Sequence[str] = ()
    table: Table | None = None
    data: Any = None
    """As JSON values."""
    result: Any = None
    tone: Tone = "plain"


class Inquiry(Analysis):
    def __init__(
        self, problem: Problem, seed: Seed = None, question: Question | None = None
    ) -> None:
        self.question = question or Question()
        self.question.check(problem.statement)
        super().__init__(problem, seed)

    @cached_property
    def of_all_groups(self) -> Posterior:
        return self.posterior if self.problem is self.whole else self.whole.posterior(self.seed)

    @cached_property
    def predictive_check(self) -> Section:
        from bayes_est.reporting.figures import house_style
        from bayes_est.reporting.predictive_check import predictive_check

        with house_style():
            return predictive_check(self)

    def _qualified(self, answer: Answer) -> Answer:
        """An answer is only as good as the model, so it says when that fits poorly."""
        findings = self.predictive_check.findings if answer.headline else ()
        if not (doubts := [each.text for each in findings if each.tone == "caution"]):
            return answer
        sentences = [*answer.sentences, f"Take this with care. {doubts[0]}"]
        data = answer.data | {"caution": doubts[0]}
        return replace(answer, sentences=sentences, data=data, tone="caution")

    @cached_property
    def answers(self) -> list[Answer]:
        question, check = self.question, self.check
        asked: list[tuple[str, str, Any]] = [
            ("decision", name, better)
            for name, better in question.directions(self.whole.statement).items()
        ]
        asked += (
            [("bayes_factor", ", ".join(question.null), question.null)] if question.null else []
        )
        asked += [("rope", label, ends) for label, ends in (question.rope or {}).items()]
        asked += [("hdi", "", 0.95)] * question.hdi
        answers = []
        for kind, name, given in asked:
            try:
                if check.verdict == "disagree" or not (self.reference or check.converged):
                    raise NoReference(check.reason)
                answers.append(self._qualified(_ANSWERS[kind](self, name, given)))
            except (ImproperPosterior, NoReference, NotConjugate) as why:
                title = f"No answer about {name}" if name else "No intervals"
                refusal = {"refused": str(why)}
                answers.append(
                    Answer(
                        kind, name, title, f"{title}.", [str(why)], None, refusal, None, "caution"
                    )
                )
        return answers


def _interval(middle: float, low: float, high: float) -> tuple[str, str, str]:
    scale = (high - low) / 4 * 10  # two digits of the spread are enough to act on
    return number(middle, scale), number(low, scale), number(high, scale)


def _lift(row: Any) -> list[str]:
    cells = np.array([row[f"lift{end}"] for end in ENDS])
    digits = int(np.clip(np.ceil(-np.log10(cells[2] - cells[1] + 1e-12)) - 1, 0, 6))
    return [f"{cell:+,.{digits}%}" if cell < 1e4 else f"×{cell:.1e}" for cell in cells]


def _decision(inquiry: Inquiry, name: str, better: str) -> Answer:
    posterior, control = inquiry.of_all_groups, inquiry.question.control
    table = posterior.decide(name, better, control)
    groups, best = list(table.index), f"{better[:-1]}st"
    what, _, remark = meanings(inquiry.whole.statement).get(name, name).partition(": ")
    controls = np.zeros(len(groups), int) if control is None else controls_of(groups, control)
    segments = [np.flatnonzero(controls == each) for each in np.unique(controls)]
    leads = [among[table.prob_best.to_numpy()[among].argmax()] for among in segments]
    if len(segments) == 1:
        leader, row = label_text(groups[leads[0]]), table.iloc[leads[0]]
        headline = (
            f"Group {leader} has the {best} {what}, with probability {percent(row.prob_best)}."
        )
        if row.prob_best < _SETTLED:
            headline = (
                f"The data do not settle which group has the {best} {what}: {leader} is the "
                f"likeliest, at {percent(row.prob_best)}."
            )
        sentences = _against_control(table, groups, controls) if control is not None else []
        sentences += _of_the_choice(table, what)
    else:
        winners = [groups[lead][0] for lead in leads if table.prob_best.iloc[lead] >= _SETTLED]
        headline = (
            f"In {len(winners)} of {len(segments)} segments, one arm has the {best} {what} with "
            f"probability {_SETTLED:.0%} or more."
        )
        sentences = [
            f"In {label_text(groups[lead][1:])}, {groups[lead][0]} is the likeliest, at "
            f"{percent(table.prob_best.iloc[lead])}."
            for lead in leads[: 2 * _SENTENCES]
        ]
    sentences = [remark] * bool(remark) + sentences
    sentences += table.attrs["notes"][: int(not np.isfinite(table.expected_loss).all())]
    ends = posterior[name].ppf(np.array([[0.5], [0.025], [0.975]])).T
    shown = _decision_table(table, ends, name, best, len(segments) > 1)
    records = [{"group": g, **row} for g, row in zip(groups, table.to_dict("records"), strict=True)]
    data = {"better": better, "control": control, **table.attrs, "groups": records}
    title = f"Which has the {best} {what}"
    return Answer("decision", name, title, headline, sentences, shown, data, (table, ends))


def _loss(loss: float) -> str:
    return number(loss, loss * 10) if loss > 1e-5 or np.isnan(loss) else f"{loss:.2g}"


def _of_the_choice(table: Any, what: str) -> list[str]:
    if not np.isfinite(losses := table.expected_loss.to_numpy()).any():
        return []
    safest = int(np.nanargmin(losses))
    least = "the least of any" if np.isfinite(losses).all() else "and not all can be priced"
    return [
        f"Choosing {label_text(table.index[safest])} is expected to cost {_loss(losses[safest])} "
        f"in {what} against the best group, {least}."
    ]


def _against_control(table: Any, groups: Sequence[Any], controls: Any) -> list[str]:
    sentences = []
    for place in [i for i in np.argsort(-table.prob_best.to_numpy()) if i != controls[i]][:2]:
        row = table.iloc[place]
        middle, low, high = _interval(*(row[f"difference{end}"] for end in ENDS))
        first, second = (label_text(groups[i]) for i in (place, controls[place]))
        subject = f"The difference of {first} from {second}"
        if np.isfinite(row.lift):
            subject, (middle, low, high) = f"The lift of {first} over {second}", _lift(row)
        sentences.append(f"{subject} is {middle} (95% interval {low} to {high}).")
    return sentences


def _decision_table(table: Any, ends: Any, name: str, best: str, segmented: bool) -> Table:
    header = ["Group", name, f"P({best})", "Expected loss"]
    lifts = "lift" in table and table.lift.notna().any()
    header += ["P(beats control)", "Difference", *["Lift"] * int(lifts)] * ("lift" in table)
    order = np.argsort(-table.prob_best.to_numpy(), kind="stable")
    if segmented:
        order = np.array(sorted(order, key=lambda place: table.index[place][1:]))
    rows = []
    for place in order[:ROWS_LISTED]:
        row, loss = table.iloc[place], table.expected_loss.iloc[place]
        cells = [label_text(table.index[place]), "{} [{}, {}]".format(*_interval(*ends[place]))]
        cells += [percent(row.prob_best), _loss(loss)]
        if "lift" in table and np.isnan(row.prob_beats_control):
            cells += ["control", "", *[""] * int(lifts)]
        elif "lift" in table:
            difference = _interval(*(row[f"difference{end}"] for end in ENDS))
            cells += [percent(row.prob_beats_control), "{} [{}, {}]".format(*difference)]
            cells += ["{} [{}, {}]".format(*_lift(row)) if np.isfinite(row.lift) else "–"] * int(
                lifts
            )
        rows.append(cells)
    caption = (
        f"Medians and 95% equal-tailed intervals, from {table.attrs['source']}. The expected loss "
        f"is what choosing a group gives up on average against the best"
        f"{' in its segment' * segmented}, in the units of {name}."
    )
    caption += f" These are the {len(rows):,} likeliest of {len(table):,}." * (
        len(rows) < len(table)
    )
    return Table(header, rows, " ".join([caption, *table.attrs["notes"]]))


def _bayes_factor(inquiry: Inquiry, name: str, null: Mapping[str, Any]) -> Answer:
    factor = FactorAgainstNull.of(inquiry.whole, null, inquiry.seed)
    log, fixed, free = factor.log_bf10, factor.hypothesis, f"a free {name}"
    pair = (free, fixed) if log > 0 else (fixed, free)
    headline = f"The data favour {pair[0]} over {pair[1]}, by a factor of {factor_text(abs(log))}."
    if abs(log) < _TELLING:
        headline = (
            f"The data hardly tell {fixed} from {free}: they favour {pair[0]} by a factor of only "
            f"{factor_text(abs(log))}."
        )
    sentences = ["That Bayes factor multiplies the odds that you gave the two beforehand."]
    if factor.log_bf10_se > 1e-3:
        sentences.append(f"Its numerical error is {factor.log_bf10_se:.1%}.")
    curve = factor.by_width.loc[0.25:4].dropna()
    if len(curve) > 1 and np.isfinite(log):
        least, most = sorted(np.sign(log or 1) * np.array([curve.min(), curve.max()]))
        sentences.append(
            f"Under priors from {curve.index[0]:.2g} to {curve.index[-1]:.2g} times as wide it "
            f"runs from {factor_text(least, 2)} to {factor_text(most, 2)}."
        )
    for label in null:
        if not np.ndim(median := inquiry.of_all_groups[label].median()):
            middle, low, high = _interval(median, *inquiry.of_all_groups[label].interval(0.95))
            sentences.append(f"Left free, {label} is {middle} (95% interval {low} to {high}).")
    data = {k: getattr(factor, k) for k in ("null", "bf10", "log_bf10", "log_bf10_se", "source")}
    data["log_bf10_by_width"] = factor.by_width.dropna().to_dict()
    return Answer(
        "bayes_factor",
        name,
        f"Bayes factor against {fixed}",
        headline,
        sentences,
        None,
        data,
        factor,
    )


def _rope(inquiry: Inquiry, label: str, ends: tuple[float, float]) -> Answer:
    posterior, control, (low, high) = inquiry.of_all_groups, inquiry.question.control, ends
    name, index = posterior.locate(label)
    if control is not None and label in inquiry.question.directions(inquiry.whole.statement):
        groups = list(groups_of(inquiry.whole.statement, name))
        pairs = [
            (groups[b], groups[a]) for b, a in enumerate(controls_of(groups, control)) if a != b
        ]
        parts: dict[str, Any] = {
            f"{name}[{label_text(b)}] − {name}[{label_text(a)}]": posterior.contrast(name, b, a)
            for b, a in pairs[:ROWS_LISTED]
        }
    else:
        shape = () if index else inquiry.whole.statement.shapes[name]
        labels = islice(posterior.layout.elements(label, shape), ROWS_LISTED)
        parts = {each: posterior[each] for each, _ in labels}
    data = {}
    for each, marginal in parts.items():
        inside, above = float(marginal.prob_between(low, high)), float(marginal.sf(high))
        data[each] = {"below": max(1 - inside - above, 0.0), "inside": inside, "above": above}
    region = f"between {low:g} and {high:g}"
    sentences = [
        f"{k} lies {region} with probability {percent(v['inside'])}." for k, v in data.items()
    ]
    rows = [[each, *map(percent, shares.values())] for each, shares in data.items()]
    table = Table(["", "P(below)", "P(inside)", "P(above)"], rows, f"The region is {region}.")
    headline, *rest = sentences[:_SENTENCES] or [""]
    if label in (inquiry.question.null or ()):
        rest.append("That is in the model where it is free.")
    title = f"Practical equivalence of {label}"
    return Answer("rope", label, title, headline, rest, table, {"ends": ends, "mass": data})


def _hdi(inquiry: Inquiry, name: str, prob: float) -> Answer:
    posterior, lows, highs = inquiry.of_all_groups, {}, {}
    for each, marginal in posterior.items():
        with suppress(NotConjugate):  # the entries of a covariance have moments alone
            lows[each], highs[each] = marginal.hdi(prob)
    lows, highs = map(posterior.layout.flatten, (lows, highs))
    data = {label: [float(low), float(highs[label])] for label, low in lows.items()}
    rows = [
        [label, *(number(end, (ends[1] - ends[0]) / 4) for end in ends)]
        for label, ends in islice(data.items(), ROWS_LISTED)
    ]
    table = Table(["", "From", "To"], rows, f"The shortest intervals that hold {prob:.0%}.")
    return Answer("hdi", name, "Highest-density intervals", "", (), table, data)


_ANSWERS: dict[str, Any] = {
    "decision": _decision,
    "bayes_factor": _bayes_factor,
    "rope": _rope,
    "hdi": _hdi,
}
