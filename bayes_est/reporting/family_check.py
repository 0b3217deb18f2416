"""The check of a formula's fit that suits its family: calibration, a rootogram or residuals.
Censored times have their survival curves in the posterior predictive check."""

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array
from bayes_est.base.text import counted
from bayes_est.errors import BayesEstError
from bayes_est.inference.from_bambi import FormulaStatement
from bayes_est.recognise.formula.terms import NewTerms
from bayes_est.reporting import figures as f
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.coefficients import of_a_formula
from bayes_est.reporting.page import Finding, Picture, Pictures, Section, Text
from bayes_est.reporting.regression import draw_points
from bayes_est.results.layout import evenly
from bayes_est.results.outcomes import ROWS_REPLICATED

_DRAWS, _BINS, _BARS, _LEVELS, _SURPRISING = 1000, 10, 40, 12, 0.004


@of_a_formula
def family_check(analysis: Analysis, own: FormulaStatement) -> Section | None:
    built, outcomes, rng = own.built, own.outcomes, analysis.rng()
    response, (y,) = built.spec.response_term, outcomes.data.values()
    if response.is_censored or response.is_truncated or response.is_weighted or y.ndim > 1:
        return None
    if len(y) < _BINS:
        return None
    some = np.sort(rng.permutation(len(y))[:ROWS_REPLICATED])
    try:
        terms, draws = NewTerms(built, built.rows.iloc[some]), analysis.posterior_draws
        rows, values = outcomes.at_terms(terms, evenly(draws, _DRAWS), single=False)
        y, means, drawn = y[some], rows.means(values), rows.simulate(values, rng)
    except BayesEstError as error:
        return Section.not_applicable("Fit", error)
    note = f" It rests on a sample of {len(y):,} rows." * (len(y) < len(built.rows))
    if outcomes.levels:
        shown = range(min(len(outcomes.levels), _LEVELS))
        note += f" These are {_LEVELS} of the levels." * (len(outcomes.levels) > _LEVELS)
        parts = {outcomes.mean_labels[k]: (y == k, means[..., k], drawn == k) for k in shown}
        return _calibration(parts, np.ones(len(y)), note)
    if built.has_trials or built.spec.family.name == "bernoulli":
        trials = response.data[some, 1] if response.data.ndim > 1 else np.ones(len(y))
        return _calibration({built.response: (y, means, drawn)}, trials, note)
    if outcomes.discrete:
        return _rootogram(built.subject, y, drawn, note)
    return _residuals(built.subject, y, means.mean(axis=0), drawn, note)


def _verdict(real: Array, simulated: Array, good: str, bad: str) -> tuple[Text, Finding]:
    """From a measure of misfit of the data, and of each simulated set."""
    chance = float(np.mean(simulated >= real))
    text = (
        f"{chance:.1%} of {counted(len(simulated), 'simulated data set')} fit as badly as the data."
    )
    return Text(text), Finding(bad, "caution") if chance <= _SURPRISING else Finding(good, "good")


def _calibration(parts: dict[str, tuple[Array, Array, Array]], trials: Array, note: str) -> Section:
    """Each part holds the successes, and by draw their expected and simulated numbers."""
    pictures, misfits = [], np.zeros((2, len(next(iter(parts.values()))[1])))
    for name, (y, means, drawn) in parts.items():
        chances = means.mean(axis=0) / np.maximum(trials, 1)
        count = int(np.clip(trials.sum() // 20, 2, _BINS))
        edges = np.quantile(chances, np.linspace(0, 1, count + 1)[1:-1])
        bins = np.searchsorted(edges, chances)
        within = 1.0 * (bins[:, None] == np.unique(bins[trials > 0]))
        size = trials @ within
        real, expected, simulated = (each @ within / size for each in (y, means, drawn))
        variance = np.maximum(expected * (1 - expected), 1e-12) / size
        misfits += [((each - expected) ** 2 / variance).sum(axis=1) for each in (real, simulated)]
        figure, axes = f.panel()
        x, (low, high) = expected.mean(axis=0), np.quantile(simulated, [0.025, 0.975], axis=0)
        axes.plot(*[[low.min(), high.max()]] * 2, color=f.GREY, lw=1)
        axes.vlines(x, low, high, color=f.PALE, lw=6, label="Simulated, 95% range")
        axes.plot(x, real, "o", color=f.INK, ms=4.5, label="Observed")
        axes.set(title=f.short(name), xlabel="predicted probability", ylabel="share that happened")
        f.legend_below(axes)
        pictures.append(f.picture(figure, f"Calibration of {name}"))
    caption = (
        "Rows are grouped by their predicted probability. If the probabilities are right, the "
        f"shares that happened lie along the diagonal, within the bars.{note}"
    )
    text, finding = _verdict(
        misfits[0],
        misfits[1],
        "The predicted probabilities match the shares in the data.",
        "The predicted probabilities do not match the shares in the data.",
    )
    return Section("Calibration", [Pictures(pictures, caption), text], [finding])


def _rootogram(name: str, y: Array, drawn: Array, note: str) -> Section:
    top = max(np.quantile(y, 0.99), np.quantile(drawn, 0.99))
    step = int(top // _BARS + 1)
    count = int(top // step + 2)

    def frequencies(values: Array) -> Array:
        return np.bincount(np.minimum(values // step, count - 1).astype(int), minlength=count)

    real, simulated = np.sqrt(frequencies(y)), np.sqrt([frequencies(each) for each in drawn])
    expected, x = np.sqrt((simulated**2).mean(axis=0)), np.arange(count) * step + (step - 1) / 2
    figure, axes = f.panel()
    low, high = np.quantile(simulated, [0.025, 0.975], axis=0)
    axes.bar(x, real, 0.8 * step, color=f.PALE, label="Observed")
    axes.vlines(x, low, high, color=f.BLUE, lw=1.2, label="Simulated, 95% range")
    axes.plot(x, expected, "o", color=f.BLUE, ms=3.5, label="Expected")
    axes.set(title=f.short(name), xlabel="count", ylabel="square root of the number of rows")
    axes.locator_params(axis="x", integer=True)
    f.legend_below(axes)
    caption = (
        "How often each count occurs, on a scale on which chance moves every bar about equally. "
        f"The last bar holds all larger counts.{note}"
    )
    text, finding = _verdict(
        ((real - expected) ** 2).sum(),
        ((simulated - expected) ** 2).sum(axis=1),
        "Each count occurs about as often as the model expects.",
        "Some counts occur much more or less often than the model expects: see the rootogram.",
    )
    pictures = Pictures([f.picture(figure, f"Rootogram of {name}")], caption)
    return Section("Rootogram", [pictures, text], [finding])


def _residuals(name: str, y: Array, fitted: Array, drawn: Array, note: str) -> Section:
    def against_fitted(values: Array, title: str, label: str, line: Array) -> Picture:
        figure, axes = f.panel()
        axes.plot([fitted.min(), fitted.max()], line, color=f.BLUE)
        draw_points(axes, fitted, values)
        axes.set(title=title, xlabel="fitted", ylabel=f.short(label))
        return f.picture(figure, title)

    ranks = (drawn < y).sum(axis=0) + (drawn == y).sum(axis=0) / 2
    scores = special.ndtri((ranks + 0.5) / (len(drawn) + 1))
    pictures = [
        against_fitted(y, "Observed against fitted", name, np.array([fitted.min(), fitted.max()])),
        against_fitted(scores, "Residuals against fitted", "quantile residual", np.zeros(2)),
    ]
    low, high = np.quantile(drawn, [0.025, 0.975], axis=0)
    caption = (
        "A quantile residual is where a row lies in its own predictive distribution, as a normal "
        f"score; they stop at ±{-special.ndtri(0.5 / (len(drawn) + 1)):.1f}. Under the model they "
        f"form a level band of even width. {np.mean((low <= y) & (y <= high)):.0%} of the rows lie "
        f"within their 95% predictive intervals.{note}"
    )
    return Section("Fit", [Pictures(pictures, caption)])
