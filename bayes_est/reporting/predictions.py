"""Predictions for new rows, for the terminal and the page alike."""

from typing import Any

import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.lazy import pd
from bayes_est.base.progress import stepped
from bayes_est.base.text import counted, number
from bayes_est.errors import listing
from bayes_est.recognise.formula.outcomes import FormulaOutcomes
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.answers import Answer
from bayes_est.reporting.page import ROWS_LISTED, Table

_TITLE, _ROWS_AT_ONCE = "Predictions", 200


def predictions(analysis: Analysis, new: Any) -> Answer:
    """A row that lacks a value keeps its place, and is left blank."""
    if not (analysis.reference or analysis.check.converged):
        why = "There are none, because the sampler did not converge."
        return Answer("predictions", "", _TITLE, "", [why], tone="bad")
    outcomes, complete = analysis.problem.outcomes, new.dropna()
    assert isinstance(outcomes, FormulaOutcomes)
    starts = stepped(range(0, len(complete), _ROWS_AT_ONCE), "Predicting")
    parts = [_predicted(analysis, outcomes, complete[at : at + _ROWS_AT_ONCE]) for at in starts]
    found, shown = pd.concat(parts).reindex(new.index), new.head(ROWS_LISTED)
    header, cells = list(map(str, new)), [shown[name].map(_cell).tolist() for name in new]
    for name in (name for name in found if not name.endswith(("_low", "_high"))):
        middle, low, high = (found[name + end].head(ROWS_LISTED) for end in ("", "_low", "_high"))
        header += [name.capitalize() if name == "mean" else name, "95% interval"]
        cells += [list(map(number, middle, (high - low) / 4)), list(map(_interval, low, high))]
    if "new_low" in found:
        header.append("A new observation, 95%")
        ends = (found[end].head(ROWS_LISTED) for end in ("new_low", "new_high"))
        cells.append([_interval(a, b, outcomes.discrete) for a, b in zip(*ends, strict=True)])
    caption = f"Of {outcomes.built.response}. Intervals are equal-tailed."
    caption += f" {outcomes.built.meaning}" * (outcomes.built.spec.family.name == "bernoulli")
    caption = caption.strip()
    if unseen := outcomes.new_groups(complete):
        caption += f" A group that was not fitted is drawn from its population: {listing(unseen)}."
    if blank := len(new) - len(complete):
        caption += f" Left blank because a value is missing: {counted(blank, 'row')}."
    if len(new) > ROWS_LISTED:
        caption += f" These are the first {ROWS_LISTED:,} of {len(new):,}; `fit --json` has all."
    table = Table(header, list(zip(*cells, strict=True)), caption, len(new.columns))
    given = new.astype(object).where(new.notna(), None).to_numpy().tolist()
    data = [
        {"row": dict(zip(new, row, strict=True))} | values
        for row, values in zip(given, found.to_dict("records"), strict=True)
    ]
    return Answer("predictions", "", _TITLE, "", table=table, data=data)


def _predicted(analysis: Analysis, outcomes: FormulaOutcomes, rows: Any) -> Any:
    expected = analysis.posterior.expected(rows)
    values = [expected.mean(), *expected.interval(0.95)]
    columns: dict[str, Array] = {}
    for place, name in enumerate(outcomes.mean_labels or ["mean"]):
        for end, value in zip(("", "_low", "_high"), values, strict=True):
            columns[name + end] = value.reshape(len(rows), -1)[:, place]
    if not outcomes.mean_labels and outcomes.built.spec.family.name != "bernoulli":
        columns["new_low"], columns["new_high"] = analysis.posterior.predictive(rows).interval(0.95)
    return pd.DataFrame(columns, rows.index)


def _cell(value: Any) -> str:
    return "–" if pd.isna(value) else f"{value:.10g}" if isinstance(value, float) else str(value)


def _interval(low: float, high: float, whole: bool = False) -> str:
    if np.isnan(low):
        return "–"
    ends = (f"{end + 0:.0f}" if whole else number(end, (high - low) / 4) for end in (low, high))
    return f"[{', '.join(ends)}]"
