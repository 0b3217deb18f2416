"""What `update` says of a fit without sampling."""

from contextlib import suppress
from typing import Any

import numpy as np

from bayes_est.api.fit import Fit
from bayes_est.base.arrays import Array, Frozen
from bayes_est.base.text import number
from bayes_est.cli.console import print_json, say
from bayes_est.errors import BayesEstError, NotConjugate, listing

_FAR = 6.0  # standard deviations; more where many parameters each have a chance to be far


def print_closed_form(fit: Fit, as_json: bool) -> None:
    """Raises NotConjugate, before it prints anything, if there is none."""
    exact = fit.exact()
    if as_json:
        document = {"model": fit.title, "n": fit.n, "n_missing": fit.n_missing}
        unchecked = {"verdict": None, "reason": "Not cross-checked; --check does that."}
        parameters = exact.summary().add_prefix("exact_").to_dict("index")
        rest = {"reference": "exact", "interval": "95% equal-tailed", "parameters": parameters}
        print_json(document | unchecked | rest)
        return
    say(f"{fit.title[:300]}: {fit.rows_used}")
    for line in repr(exact).splitlines():
        say(line)


def surprises(before: Fit, after: Fit) -> str:
    """The posterior means that a batch moved much further than the earlier fit expected."""
    estimator = before.estimator
    if estimator.takes_predictors and before.labels != after.labels:
        return ""  # a new level can change what the coefficients mean
    moves: list[tuple[float, str]] = []
    with suppress(BayesEstError), np.errstate(all="ignore"):
        try:
            before.exact()
        except NotConjugate:  # the likelihood alone still tells whether the batches agree
            before, after = (Fit.of(estimator.flat, fit.digest) for fit in (before, after))
        for name in before.estimator.unknowns:
            moves += _moves(name, before, after)
    return listing((text for _, text in sorted(moves, reverse=True)), 3)


def _moves(name: str, before: Fit, after: Fit) -> list[tuple[float, str]]:
    dims, places = before.layout.dims[name], []
    for dim in dims:
        where = {label: place for place, label in enumerate(after.layout.coords[dim])}
        places.append([where[label] for label in before.layout.coords[dim]])
    old, old_sd = _centre_and_sd(before.exact()[name])
    new, new_sd = (each[np.ix_(*places)] for each in _centre_and_sd(after.exact()[name]))
    seen, total = before.digest.statistic.count, after.digest.statistic.count
    share = 1 - seen.sum() / total.sum()
    if dims[:1] == ("group",):
        share = np.maximum(share, 1 - seen / total[places[0]]).reshape(-1, *[1] * (len(dims) - 1))
    # A posterior mean is expected to move by the variance that the batch takes away. Wild rows
    # add variance instead, and then their share of the rows stands in for it.
    expected = old_sd * np.sqrt(np.fmax(share, 1 - (new_sd / old_sd) ** 2))
    z = np.where(expected > 0, np.abs(new - old) / expected, 0)
    far = z > _FAR + 2 * np.log10(z.size)
    return [
        (z[at], f"{label} from {number(old[at])} to {number(new[at])}")
        for label, at in (before.layout.elements(name, z.shape) if far.any() else ())
        if far[at]
    ]


def _centre_and_sd(marginal: Frozen) -> tuple[Array, Array]:
    """From the interval where few rows leave tails too heavy for moments."""
    centre, sd = np.asarray(marginal.mean()), np.asarray(marginal.std())
    if not np.isfinite(sd).all() and hasattr(marginal, "ppf"):
        ends: Any = [marginal.ppf(q) for q in (0.025, 0.5, 0.975)]
        centre = np.where(np.isfinite(centre), centre, ends[1])
        sd = np.where(np.isfinite(sd), sd, (ends[2] - ends[0]) / 3.92)
    return centre, sd
