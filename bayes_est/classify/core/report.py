"""The report of any classifier, from its scores on rows that it has not seen."""

from collections.abc import Callable
from typing import Any

import arviz as az
import matplotlib.pyplot as plt
import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.quiet import quietly
from bayes_est.base.text import counted, number
from bayes_est.checks.crosscheck import CrossCheck
from bayes_est.classify.core.crosscheck import crosscheck
from bayes_est.classify.core.decisions import loss_matrix
from bayes_est.classify.core.evaluation import RULE_NAMES, Evaluation, UnknownCategoryWarning, take
from bayes_est.classify.core.scope import Scope
from bayes_est.errors import LimitExceeded
from bayes_est.reporting import figures as f
from bayes_est.reporting.page import (
    Finding,
    Item,
    Page,
    Picture,
    Pictures,
    Section,
    Table,
    Text,
    Tone,
    reproduction,
)

_ROWS_LISTED = 12
_CLASSES_IN_A_GRID, _CLASSES_CALIBRATED, _ROWS_CALIBRATED = 40, 3, 2000


type Checked = tuple[CrossCheck, Scope] | str
"""A cross-check and what it covers, or why a report does not wait for one."""


def checked(evaluation: Evaluation) -> Checked:
    try:
        scope = Scope.of(evaluation.classifier)
        with quietly(UnknownCategoryWarning):
            return crosscheck(scope.classifier, evaluation.X, evaluation.seed), scope
    except LimitExceeded as error:
        return str(error)


def page_for(
    evaluation: Evaluation,
    own_sections: Callable[[Evaluation], list[Section]],
    command: str | None = None,
    target: str | None = None,
    check: Checked | None = None,
) -> Page:
    """`command` is the shell command that made the classifier, if one did."""
    classifier, seed = evaluation.classifier, evaluation.seed
    with f.house_style(), quietly(UnknownCategoryWarning):  # the scores have reported them
        check = check or checked(evaluation)
        sections = [
            _scores(evaluation),
            _confusion(evaluation),
            _calibration(evaluation),
            *own_sections(evaluation),
            _hard_rows(evaluation),
            _cross_check(check),
        ]
    code = f'clf = be.{classifier!r}.fit(X, y)\nclf.report("report.html", X, y, seed={seed})'
    if not evaluation.folds:
        code = code.replace('", X, y', '", X_test, y_test')
    sections.append(reproduction(command or f"import bayes_est as be\n\n{code}", seed))
    title = type(classifier).__name__ + (f" for {target}" if target else "")
    return Page(title, classifier.rows_used, *_verdict(evaluation, check), sections)


def _verdict(evaluation: Evaluation, found: Checked) -> tuple[str, str, Tone]:
    check = None if isinstance(found, str) else found[0]
    if check is not None and (check.verdict == "disagree" or not check.converged):
        return "The cross-check fails. Do not rely on these numbers.", check.reason, "bad"
    score, baselines = evaluation.table.loc[evaluation.rule], evaluation.baselines
    said = [
        f"The {RULE_NAMES[evaluation.rule]} rule on {evaluation.scheme}.",
        *evaluation.comparisons,
    ]
    if cost := baselines.get("loss"):
        headline = f"Mean loss {cost.own:.3g}, against {cost.constant:.3g} for {cost.name}"
    else:
        area = "" if np.isnan(score.auc) else f", AUC {score.auc:.3f}"
        headline = f"Accuracy {score.accuracy:.1%}, log loss {score.log_loss:.3g}{area}"
        commonest = np.bincount(evaluation.truth).max() / len(evaluation.truth)
        said.append(
            f"The accuracy's 95% interval is {score['accuracy_2.5%']:.1%} to "
            f"{score['accuracy_97.5%']:.1%}; always choosing the commonest class would give "
            f"{commonest:.1%}."
        )
    if baselines["log_loss"].is_worse:
        headline += ". Its probabilities are worse than the class shares"
    tone: Tone = "good" if all(each.is_better for each in baselines.values()) else "caution"
    return headline, " ".join(said), "bad" if any(b.is_worse for b in baselines.values()) else tone


def _scores(evaluation: Evaluation) -> Section:
    caption = (
        f"From {evaluation.scheme}. Bayes averages each class's density over the posterior; MAP "
        "and MLE plug in one estimate; Gibbs draws one for each row. Log loss is in nats, and "
        "lower is better. AUC is how often a row of a class gets more of its probability than a "
        "row of another, averaged over classes. Intervals (Wilson's) and standard errors treat the "
        "rows as independent."
    )
    items: list[Item] = [Table(*evaluation.cells(), caption), *map(Text, evaluation.remarks)]
    return Section("Scores", items)


def _confusion(evaluation: Evaluation) -> Section:
    confusion = evaluation.confusion()
    counts, labels = confusion.to_numpy(), [str(label) for label in confusion.index]
    right, true, chosen = np.diagonal(counts), counts.sum(axis=1), counts.sum(axis=0)
    wrong = counts - np.diag(right)
    rows = [
        [
            label,
            labels[wrong[k].argmax()] if wrong[k].any() else "–",
            f"{true[k]:,}",
            f"{right[k] / true[k]:.1%}" if true[k] else "–",
            f"{right[k] / chosen[k]:.1%}" if chosen[k] else "–",
        ]
        for k, label in enumerate(labels)
    ]
    items: list[Item] = []
    if len(labels) <= _CLASSES_IN_A_GRID:
        caption = "Counts of rows; the shade is the share of the true class."
        items.append(Pictures([_confusion_picture(counts, labels)], caption))
    header = ["Class", "Most often taken for", "Rows", "Recall", "Precision"]
    return Section("Confusion matrix", [*items, Table(header, rows, text_columns=2)])


def _confusion_picture(counts: Array, labels: list[str]) -> Picture:
    size, names = len(labels), [f.short(label, 22) for label in labels]
    figure, axes = f.panel(min(5.0, 1.7 + 0.35 * size))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.pcolormesh(*[np.arange(size)] * 2, shares, cmap="Blues", vmin=0, vmax=1.15)
    font = float(np.clip(90 / size, 4, 9.5))
    for i, j in np.argwhere((counts > 0) | (size <= 8)) if size <= 24 else ():
        colour = "white" if shares[i, j] > 0.6 else f.INK
        axes.text(j, i, f"{counts[i, j]:,}", ha="center", va="center", color=colour, size=font)
    slanted = {"rotation": 60, "ha": "right"} if size * max(map(len, names)) > 44 else {}
    axes.set_xticks(range(size), names, size=max(font, 6), **slanted)
    axes.set_yticks(range(size), names, size=max(font, 6))
    axes.set(xlabel="Chosen", ylabel="True", ylim=(size - 0.5, -0.5))
    return f.picture(figure, "Confusion matrix")


def _calibration(evaluation: Evaluation) -> Section:
    rng, rule = np.random.default_rng(evaluation.seed), evaluation.rule
    p, truth = np.exp(evaluation.log_probabilities[rule]), evaluation.truth
    if np.allclose(p, p.mean(axis=0), rtol=0.02, atol=0):
        nothing = Text(
            "Every row gets nearly the same probabilities, so there is no curve to draw."
        )
        return Section("Calibration", [nothing], [_implied(evaluation, p)])
    labels = evaluation.classifier._labels
    confidence, hit = p.max(axis=1), p.argmax(axis=1) == truth
    events = {"The most probable class is right": (confidence, hit)}
    commonest = np.argsort(-np.bincount(truth, minlength=len(labels)), kind="stable")
    for k in np.sort(commonest[:_CLASSES_CALIBRATED]) if len(labels) > 2 else [len(labels) - 1]:
        events[f"The class is {f.short(labels[k], 30)}"] = p[:, k], truth == k
    some = rng.permutation(len(truth))[:_ROWS_CALIBRATED]
    pictures = [_reliability(title, q[some], y[some], rng) for title, (q, y) in events.items()]
    caption = (
        "ArviZ's PAV-adjusted calibration. The line is how often the event happened, against its "
        "stated probability; were the probabilities right, it would mostly keep to the 95% band."
    )
    return Section("Calibration", [Pictures(pictures, caption)], [_implied(evaluation, p)])


def _implied(evaluation: Evaluation, p: Array) -> Finding:
    """What the probabilities promise for the choices that were made, against what came of them."""
    losses = loss_matrix(evaluation.classifier.loss, evaluation.classifier._labels)
    each = losses.T[evaluation.choices(evaluation.rule)]
    risks, n = np.vecdot(p, each), len(p)
    expected, found = risks.sum(), each[np.arange(n), evaluation.truth].sum()
    # Counts of rare events are skewed, which the one extra error allows for.
    slack = 3 * np.sqrt(np.vecdot(p, np.square(each - risks[:, None])).sum()) + np.ptp(losses)
    if evaluation.classifier.loss is None:
        counts = f"they imply {expected:,.1f} errors in {n:,} rows, against {found:,.0f} found."
    else:
        counts = f"they imply a mean loss of {expected / n:.3g}, against {found / n:.3g} found."
    if evaluation.classifier.reject_cost is not None:
        counts = f"with no row rejected, {counts}"
    if abs(found - expected) <= slack:
        return Finding(f"The probabilities hold up overall: {counts}", "good")
    side = "too confident" if found > expected else "too cautious"
    return Finding(f"The probabilities are {side}: {counts}", "caution")


def _reliability(title: str, p: Array, happened: Array, rng: np.random.Generator) -> Picture:
    # ArviZ takes each probability from the mean of its draws, so each row's are stratified.
    draws = (np.arange(1000)[:, None] + rng.random(len(p))) / 1000 < p
    draws = rng.permuted(draws, axis=0)
    groups = {"posterior_predictive": {"y": draws[None] * 1}, "observed_data": {"y": happened * 1}}
    size = {"figsize": (f.PANEL[0], 2.9), "layout": "constrained"}
    with plt.ioff(), quietly():
        plots = az.plot_ppc_pava(
            az.from_dict(groups), ci_prob=0.95, backend="matplotlib", figure_kwargs=size
        )
    figure: Any = plots.viz["figure"].item()
    axes = figure.axes[0]
    axes.set_title("", loc="center")
    axes.set_title(title)
    axes.set(xlabel="Stated probability", ylabel="Observed frequency", ylim=(-0.03, 1.03))
    picture = f.picture(figure, f"Calibration: {title}")
    plt.close(figure)
    return picture


def _hard_rows(evaluation: Evaluation) -> Section:
    labels, truth = evaluation.classifier._labels, evaluation.truth
    rules = [rule for rule in evaluation.log_probabilities if rule != "gibbs"]
    choices = np.array([evaluation.choices(rule) for rule in rules])
    disagree = (choices != choices[0]).any(axis=0)
    confidence = np.exp(evaluation.log_probabilities["bayes"].max(axis=1))
    chosen = np.lexsort((confidence, ~disagree))[:_ROWS_LISTED]
    described = evaluation.classifier._describe_rows(take(evaluation.X, chosen))

    def answer(rule: Any, k: int, row: int) -> str:
        p = np.exp(evaluation.log_probabilities[rule][row, k])
        return "impossible" if k < 0 else f"{f.short(labels[k], 24)} ({p:.2f})"

    rows = [
        [
            f"{evaluation.positions[row] + 1:,}",
            f.short(labels[truth[row]], 24),
            *(answer(rule, k, row) for rule, k in zip(rules, choices[:, row], strict=True)),
            f.short(text, 200),
        ]
        for row, text in zip(chosen, described, strict=True)
    ]
    header = ["Row", "True", *(RULE_NAMES[rule] for rule in rules), "Values"]
    caption = (
        f"The rules disagree on {counted(int(disagree.sum()), 'row')} of {len(truth):,}. Those "
        "come first and are shaded, then the rows on which the Bayes rule is least sure. Each "
        "choice has its probability. Rows count from 1, without the header."
    )
    flagged = np.flatnonzero(disagree[chosen]).tolist()
    return Section("Hard rows", [Table(header, rows, caption, len(header), flagged)])


def _cross_check(found: Checked) -> Section:
    title = "Cross-check"
    if isinstance(found, str):
        return Section(title, [Text(f"Not run. {found}")])
    check, scope = found
    items: list[Item] = [Text(f"Verdict: {check.verdict}. {check.reason}")]
    if not scope.is_whole:
        others = " The other columns are integrated out." * (scope.columns is not None)
        items.insert(0, Text(f"The whole is slow to sample, so this covers only {scope}.{others}"))
    rows = []
    for name, table in check.table.groupby("check", sort=False) if len(check.table) else ():
        worst, limit = table.z.abs().max(), table.limit.max()
        sampled = [number(worst, 1), number(limit, 1)] if np.isfinite(worst) else ["–", "–"]
        rows.append([name, f"{len(table):,}", f"{int((~table.passed).sum()):,}", *sampled])
    if rows:
        caption = (
            "PyMC's density, modes and draws against the reference, for every part of the model. "
            "z is in Monte Carlo standard errors; the density and the modes need no sampling."
        )
        header = ["Check", "Comparisons", "Failed", "Largest |z|", "Limit"]
        failed = [i for i, row in enumerate(rows) if row[2] != "0"]
        items.append(Table(header, rows, caption, flagged=failed))
    items += map(Text, check.notes[:6])
    tones: dict[str, Tone] = {"agree": "good", "disagree": "bad", "inconclusive": "caution"}
    what = str(scope) + "; the rest was not checked" * (not scope.is_whole)
    said = f"Sampling with PyMC confirms {what}." if check.verdict == "agree" else check.reason
    return Section(title, items, [Finding(said, tones[check.verdict])])
