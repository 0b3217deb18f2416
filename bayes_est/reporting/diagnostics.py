"""The cross-check, convergence and leave-one-out."""

from collections.abc import Sequence
from typing import Any

import arviz as az
import matplotlib.pyplot as plt
import numpy as np

from bayes_est.base.arrays import Array
from bayes_est.base.quiet import quietly
from bayes_est.base.text import counted, number
from bayes_est.conjugate.block import Block
from bayes_est.errors import BayesEstError
from bayes_est.reporting import figures as f
from bayes_est.reporting.analysis import Analysis
from bayes_est.reporting.page import Item, Picture, Pictures, Section, Table, Text
from bayes_est.results.convergence import MAX_R_HAT, MIN_EFFECTIVE, Convergence
from bayes_est.results.layout import evenly

_CHAIN_PLOTS = 4
_IDENTITIES = (
    "With no reference, each row is how much more often a Metropolis move from the draws is "
    "accepted than its reverse. That should be zero. Passing does not confirm the draws."
)
_LOO_CELLS, _LOO_OPERATIONS = 20_000_000, 5e9


def cross_check_table(table: Any) -> Table:
    """Failures first."""
    table = table.sort_values("passed", kind="stable")
    rows = []
    for row in table.itertuples():
        sampled = np.isfinite(row.z)
        scale = row.mcse * 10 if sampled else row.limit * 100
        shown = [number(row.observed, scale), number(row.expected, scale)]
        if row.check == "density":
            shown = [f"{row.observed:.1e}", "0"]
        gap = f"{row.z:+.1f} se" if sampled else f"{abs(row.observed - row.expected):.0e}"
        limit = f"±{row.limit:.1f} se" if sampled else f"{row.limit:.0e}"
        rows.append([row.check, row.quantity, *shown, gap, limit, "pass" if row.passed else "FAIL"])
    header = ["Check", "Quantity", "Found", "Expected", "Difference", "Limit", "Result"]
    caption = (
        "Draws are mapped through the reference's CDF to scores that are standard normal if they "
        "are right. Location is their mean and spread their mean square; se is the Monte Carlo "
        "standard error. The limit allows for the number of comparisons."
    )
    return Table(header, rows, caption, 2, range(int((~table.passed).sum())))


def cross_check(analysis: Analysis) -> Section:
    check = analysis.check
    if check.table.empty:
        return Section.not_applicable("Cross-check", check.reason)
    notes = [*check.notes, *[_IDENTITIES] * (check.reference is None)]
    return Section("Cross-check", [cross_check_table(check.table), *map(Text, notes)])


def convergence(analysis: Analysis) -> Section:
    state, settings = analysis.run.convergence, analysis.run.settings
    chains, draws = analysis.run.statistics["diverging"].shape
    text = (
        f"NUTS ran {chains} chains of {draws:,} draws after {settings['tune']} tuning steps, with "
        f"{counted(state.divergences, 'divergence')}. The largest R-hat is "
        f"{np.max(state.r_hat):.3f} (it should be at most {MAX_R_HAT}), and the smallest effective "
        f"sample size is {state.effective:,.0f}."
    )
    worst = np.sort(np.argsort(-state.r_hat)[:_CHAIN_PLOTS])
    by_label = {element.label: element for element in analysis.elements}
    series = {
        label: by_label[label].of(analysis.run.values) for label in np.take(state.labels, worst)
    }
    caption = (
        "ArviZ trace plots (the first 500 draws) and rank plots (thinned). Chains that mix well "
        "overlap, and their rank curves stay near zero."
    )
    if len(worst) < len(state.labels):
        caption += f" These {len(worst)} unknowns have the largest R-hat."
    items: list[Item] = [Text(text), Pictures(chain_pictures(series), caption), _table(state)]
    return Section("Convergence", items)


def _table(state: Convergence) -> Table:
    order = np.argsort(-state.r_hat) if len(state.labels) > 12 else np.arange(len(state.labels))
    rows = [
        [
            state.labels[i],
            f"{state.r_hat[i]:.3f}",
            f"{state.ess_bulk[i]:,.0f}",
            f"{state.ess_tail[i]:,.0f}",
        ]
        for i in order
    ]
    good = (state.r_hat <= MAX_R_HAT) & (
        np.minimum(state.ess_bulk, state.ess_tail) >= MIN_EFFECTIVE
    )
    flagged = np.flatnonzero(~good[order]).tolist()
    return Table(["Unknown", "R-hat", "Bulk ESS", "Tail ESS"], rows, flagged=flagged)


def chain_pictures(series: dict[str, Array]) -> list[Picture]:
    """ArviZ's trace and rank plots of named (chain, draw) arrays."""
    # ArviZ sees neutral names, since a label from the data could clash with one of its own.
    tree = az.from_dict({"posterior": {f"v{i}": draws for i, draws in enumerate(series.values())}})
    size = {"figsize": (f.PANEL[0], 0.5 + 1.45 * len(series)), "layout": "constrained"}
    options = {"col_wrap": 1, "backend": "matplotlib", "figure_kwargs": size}
    # The rank test takes draws to be independent, and cries wolf on neighbouring ones.
    thinned = tree.isel(draw=slice(None, None, max(1, tree["posterior"].sizes["draw"] // 300)))
    pictures = []
    with plt.ioff(), quietly():
        traces = az.plot_trace(
            tree.isel(draw=slice(500)),
            visuals={"trace": {"lw": 0.6}},
            **options,
        )
        for description, plots in (
            ("Trace plots", traces),
            ("Rank plots", az.plot_rank(thinned, **options)),
        ):
            for i, label in enumerate(series):
                axes = plots.get_target(f"v{i}", {})
                for artist in (*axes.lines, *axes.collections):
                    artist.set_rasterized(True)  # thousands of points, which would swell the page
                axes.set_title("", loc="center")
                axes.set_title(f.short(label))
                axes.set_xlabel(axes.get_xlabel() if i == len(series) - 1 else "")
            figure = plots.viz["figure"].item()
            pictures.append(f.picture(figure, description))
            plt.close(figure)
    return pictures


def _exact_loo_cost(blocks: Sequence[Block]) -> float:
    """Each row has its own statistic, and a matrix among these is factorised."""
    sizes = (
        (
            len(each.rows or ()),
            max(a.size for a in each.statistic.arrays().values()) / np.size(each.statistic.count),
        )
        for block in blocks
        for each in block.observations
    )
    return float(sum(rows * cells**1.5 for rows, cells in sizes))


def leave_one_out(analysis: Analysis) -> Section:
    title, problem = "Leave-one-out", analysis.problem
    posterior = analysis.exact
    if posterior is not None and _exact_loo_cost(problem.exact().blocks) > _LOO_OPERATIONS:
        why = "With so many rows and columns it is slow, so it is left to exact().loo()."
        return Section.not_applicable(title, why)
    if posterior is None:
        chains, draws = analysis.run.statistics["diverging"].shape
        draws = int(np.clip(_LOO_CELLS / (chains * max(problem.n, 1)), 100, min(draws, 1000)))
        some = evenly(analysis.posterior_draws, chains * draws)
        posterior = problem.posterior_from({name: value[None] for name, value in some.items()})
    try:
        densities, caveat = posterior.left_out(None, {})
    except BayesEstError as error:
        return Section.not_applicable(title, error)
    notes = [caveat] if caveat else []
    defined, weights = np.isfinite(densities), problem.outcomes.frequencies()
    if defined.sum() < 2:
        return Section.not_applicable(title, "Too few rows remain when one is left out.")
    weights = weights[defined] if weights is not None else np.ones(defined.sum())
    total = weights @ densities[defined]
    spread = np.sqrt(weights @ (densities[defined] - total / weights.sum()) ** 2)
    method = "exact" if analysis.exact else "by Pareto-smoothed importance sampling"
    text = (
        f"The log density of each row given all the others ({method}) sums to {total:,.1f} ± "
        f"{spread:,.1f} over {counted(weights.sum(), 'row')}. Higher is better among models "
        "of the same data."
    )
    try:
        text += f" The log evidence is {evidence_text(analysis.posterior)}."
    except BayesEstError as reason:
        notes.append(str(reason))
    figure, axes = f.panel(2.6)
    axes.plot(np.arange(len(densities)) + 1, densities, ".", ms=4, rasterized=len(densities) > 2000)
    axes.set(
        xlabel="row, among those used", ylabel="log density", title="Each row, given the others"
    )
    caption = "Rows far below the rest are those that the model predicts worst."
    pictures = Pictures([f.picture(figure, "Leave-one-out log density of each row")], caption)
    return Section(title, [Text(text), pictures, *map(Text, notes)])


def evidence_text(posterior: Any) -> str:
    """Of anything with `log_evidence` and its error."""
    error = posterior.log_evidence_se
    return f"{posterior.log_evidence:,.2f}" + f" ± {error:.1g}" * bool(error > 1e-3)
