"""One verdict on every part of a classifier, and on the class probabilities that follow."""

import math
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array, count_of
from bayes_est.base.lazy import pd
from bayes_est.base.text import counted
from bayes_est.checks.crosscheck import CrossCheck
from bayes_est.checks.draws import FALSE_ALARM_RATE
from bayes_est.classify.core.decisions import normalised
from bayes_est.classify.core.parts import Method, Part
from bayes_est.classify.core.rules import Rules
from bayes_est.errors import LimitExceeded, listing
from bayes_est.inference.problem import SOURCES
from bayes_est.results.convergence import Convergence
from bayes_est.results.layout import merged_chains
from bayes_est.results.mixing import effective_draws

MAX_UNKNOWNS = 3000
MAX_JOINT_UNKNOWNS = 250
"""In one part of one class, such as a mean and a covariance."""
_DRAWS_EACH_CHAIN = 2500
_FEWEST_CARRYING = 400
"""Where fewer draws than this carry a density's mean, its Monte Carlo error is unknowable."""


def unknowns(part: Part) -> int:
    shapes, layout = part.fit.reduced().shapes, part.fit.layout
    half = {k: (s[-1] + 1) / s[-1] / 2 for k, s in shapes.items() if layout.is_symmetric(k)}
    return sum(round(math.prod(shapes[k]) * half.get(k, 1)) for k in part.estimator.unknowns)


def largest_copy(part: Part) -> int:
    return unknowns(part) // part.fit.reduced().outcomes.shapes.copies


def crosscheck(classifier: Rules, X: Any, seed: int) -> CrossCheck:
    # The MLE and the Gibbs rule have no priors of their own. Each part's check covers its MLE.
    method = Method("map" if classifier.rule == "map" else "bayes", "auto", classifier._seed)
    parts = classifier._all_parts(method)
    total, largest = sum(map(unknowns, parts)), max(map(largest_copy, parts), default=0)
    if total > MAX_UNKNOWNS or largest > MAX_JOINT_UNKNOWNS:
        raise LimitExceeded(
            f"A cross-check may sample {MAX_UNKNOWNS:,} unknowns, {MAX_JOINT_UNKNOWNS} of them "
            f"jointly; this model has {total:,} and {largest:,}. Check a fit of fewer columns."
        )
    seeds = np.random.default_rng(seed).integers(2**31, size=len(parts)).tolist()
    checks = [part.fit.crosscheck(seed=own) for part, own in zip(parts, seeds, strict=True)]
    convergence = _combined(parts, checks)
    compared = [(p, c) for p, c in zip(parts, checks, strict=True) if c.reference is not None]
    notes = [f"{p.name}: {note}" for p, c in zip(parts, checks, strict=True) for note in c.notes]
    tables = [c.table.assign(quantity=f"{p.name}: " + c.table.quantity) for p, c in compared]
    count = sum(check.comparisons for _, check in compared)
    if parts and all(part.closed_form is not None for part in parts):
        rows = _of_members(classifier, X, method, checks, notes)
        tables += [pd.DataFrame(rows, columns=tables[0].columns)] if rows else []
        count += len(rows)
    else:
        notes.append("Class probabilities have no closed form here, so they were not compared.")
    if not tables:
        reason = checks[0].reason if checks else "The classifier has no unknowns."
        table = checks[0].table if checks else pd.DataFrame()
        return CrossCheck("inconclusive", reason, None, table, math.nan, convergence, None, ())

    # One limit over all parts keeps the false alarms of many columns as rare as those of one.
    table = pd.concat(tables, ignore_index=True)
    limit, sampled = float(-special.ndtri(FALSE_ALARM_RATE / 2 / count)), table.mcse.notna()
    table.loc[sampled, "limit"] = limit
    table["passed"] = np.where(sampled, table.z.abs() <= limit, table.passed).astype(bool)
    shift = float((limit + special.ndtri(0.9)) * table.mcse[table.check == "location"].max())
    reference = max((str(check.reference) for _, check in compared), key=SOURCES.index)
    result = CrossCheck(
        "agree", "", reference, table, shift, convergence, None, tuple(notes), count
    )
    return _judged(result, parts, checks)


def _judged(result: CrossCheck, parts: list[Part], checks: list[CrossCheck]) -> CrossCheck:
    table, problems, n = result.table, result.convergence.problems, result.comparisons
    failed = table[~table.passed]
    exact = failed[failed.mcse.isna()]
    if len(exact):
        row = exact.iloc[0]
        reason = (
            f"The {row.check} check fails: {row.quantity} ({row.observed}, not {row.expected})."
        )
        return replace(result, verdict="disagree", reason=reason)
    if problems:
        reason = f"The draws cannot be trusted: {'; '.join(problems)}."
        return replace(result, verdict="inconclusive", reason=reason)
    unsettled = [(p, c) for p, c in zip(parts, checks, strict=True) if c.verdict == "inconclusive"]
    coarse = any(check.reference is not None for _, check in unsettled)
    if len(failed) and not coarse:
        row = failed.loc[failed.z.abs().fillna(np.inf).idxmax()]
        reason = (
            f"The draws differ from the reference in {row.check}: {row.quantity} ({abs(row.z):.1f} "
            f"Monte Carlo standard errors; the limit is {row.limit:.1f}). {len(failed)} of {n:,} "
            "comparisons fail."
        )
        return replace(result, verdict="disagree", reason=reason)
    if unsettled:
        names = listing(part.name for part, _ in unsettled)
        reason = f"Nothing confirms the draws for {names}. {unsettled[0][1].reason}"
        return replace(result, verdict="inconclusive", reason=reason)
    probabilities = int((table.check == "probability").sum())
    against = "the closed form" if result.reference == "exact" else "each part's reference"
    reason = (
        f"{result.convergence.effective:,.0f} effective draws match {against} in all {n:,} "
        f"comparisons, {probabilities:,} of them of class probabilities. A shift of "
        f"{result.detectable_shift:.2f} posterior sd would have been caught."
    )
    return replace(result, reason=reason)


def _combined(parts: list[Part], checks: list[CrossCheck]) -> Convergence:
    each = [check.convergence for check in checks]
    if not each:
        return Convergence(["none"], np.ones(1), np.full(1, np.inf), np.full(1, np.inf), 0)
    labels = [f"{p.name}: {label}" for p, c in zip(parts, each, strict=True) for label in c.labels]
    r_hat, bulk, tail = (
        np.concatenate([getattr(c, name) for c in each])
        for name in ("r_hat", "ess_bulk", "ess_tail")
    )
    return Convergence(labels, r_hat, bulk, tail, sum(c.divergences for c in each))


def _of_members(
    classifier: Rules, X: Any, method: Method, checks: list[CrossCheck], notes: list[str]
) -> list[list[Any]]:
    """A stack's probabilities are a fixed function of its members', so those are compared."""
    if not classifier._members():
        return _probabilities(classifier, X, method, checks, notes)
    start = shares = int(classifier._shares(method).part is not None)
    rows = []
    for name, member in classifier._members().items():
        member.set_params(class_prior=classifier.class_prior)
        own, said = checks[start : start + len(member._parts(method))], list[str]()
        found = _probabilities(member, X, method, checks[:shares] + own, said) if own else []
        rows += [[row[0], f"{name}: {row[1]}", *row[2:]] for row in found]
        notes += [f"{name}: {note}" for note in said]
        start += len(own)
    return rows


def _probabilities(
    classifier: Rules, X: Any, method: Method, checks: list[CrossCheck], notes: list[str]
) -> list[list[Any]]:
    """The Monte Carlo integral of each row's Bayes probabilities, against the closed form."""
    parts, shares = classifier._all_parts(method), classifier._shares(method)
    runs = [check.run.values for check in checks if check.run is not None]
    length = min(_DRAWS_EACH_CHAIN, *(v.shape[1] for values in runs for v in values.values()))
    draws = [
        merged_chains({name: values[name][:, :length] for name in part.estimator.unknowns})
        for part, values in zip(parts, runs, strict=True)
    ]
    if any(
        v.shape[1:] != p.fit.reduced().shapes[k]
        for p, own in zip(parts, draws, strict=True)
        for k, v in own.items()
    ):
        notes.append("Class probabilities were not compared: only some classes were sampled.")
        return []
    found = classifier._sampled_log_densities(X, method, draws[shares.part is not None :])
    if found is None:
        notes.append("Class probabilities were not compared: that needs rows, given as X.")
        return []
    rows, batches = found
    exact = classifier._joint(rows, "bayes") if method.rule == "bayes" else None
    if exact is None:
        notes.append("Under the MAP rule, probabilities follow from the modes compared here.")
        return []
    prior = shares.expected[None, None] if shares.part is None else draws[0]["p"][:, None]
    each = []
    for pieces in batches:
        shape = (count_of(draws[0]), pieces[0].shape[1] if pieces else 1, exact.shape[1])
        each.append(integrated([*pieces, np.broadcast_to(special.xlogy(1, prior), shape)], length))
    observed, errors, sound = map(np.concatenate, zip(*each, strict=True))
    expected = normalised(exact)
    if not sound.all():
        notes.append(
            f"For {counted(int((~sound).sum()), 'row')}, too few draws carry the average density "
            "for its error to be known, so class probabilities were not compared."
        )
    result = []
    for row in np.flatnonzero(sound):
        k = expected[row].argmax()
        # Near certainty, the normal approximation to the error no longer holds.
        if expected[row, k] < 1 - 1e-6:
            got, wanted, error = observed[row, k], expected[row, k], max(errors[row, k], 1e-9)
            quantity = f"P({classifier._labels[k]} | row {row + 1} of those checked)"
            z = (got - wanted) / error
            result.append(["probability", quantity, got, wanted, error, z, math.nan, True])
    return result


def integrated(pieces: list[Array], chain_length: int) -> tuple[Array, Array, Array]:
    """Class probabilities, their Monte Carlo errors by the delta method, and the rows for which
    those can be trusted. Each piece holds log densities (draws, rows, classes)."""
    total = len(pieces[0])
    means = [special.logsumexp(piece, axis=0) - np.log(total) for piece in pieces]
    p = normalised(reduce(np.add, means))
    relative, sound = np.zeros(pieces[0].shape), np.ones(len(p), dtype=bool)
    for piece, mean in zip(pieces, means, strict=True):
        ratio = np.exp(piece - np.where(np.isfinite(mean), mean, 0.0))
        relative += ratio
        thin = total < _FEWEST_CARRYING * np.square(ratio).mean(axis=0)
        # A class matters unless it is far less probable than the runner-up.
        runner_up = np.sort(p, axis=1)[:, -min(2, p.shape[1]), None]
        sound &= ~(thin & (p > 1e-3 * runner_up)).any(axis=1)
    influence = p * (relative - (p * relative).sum(axis=-1, keepdims=True))
    spread = influence.std(axis=0)
    series = np.moveaxis(influence / np.where(spread > 0, spread, 1.0), 0, -1)
    with np.errstate(all="ignore"):
        effective = effective_draws(series.reshape(*p.shape, -1, chain_length))
    return p, spread / np.sqrt(np.fmin(effective, total)), sound
