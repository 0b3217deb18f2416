"""One verdict from the density test, the optimiser and the draws."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from bayes_est.base.arguments import generator, whole_seed
from bayes_est.base.arrays import Frozen, Seed, Values
from bayes_est.base.lazy import pd
from bayes_est.base.text import Tabular
from bayes_est.checks.draws import Comparisons, compare
from bayes_est.checks.identities import identities
from bayes_est.checks.references import ClaimReference, ExactReference, Reference, reference_for
from bayes_est.checks.summary import not_searched, subset_note
from bayes_est.errors import DataError, LimitExceeded, NoOptimum, NoReference
from bayes_est.inference.problem import Problem
from bayes_est.results.convergence import Convergence, Run
from bayes_est.results.posterior import Posterior

_MODE_TOLERANCE = 1e-4  # standard errors
_COLUMNS = ["check", "quantity", "observed", "expected", "mcse", "z", "limit", "passed"]

type Verdict = Literal["agree", "disagree", "inconclusive"]


@dataclass(frozen=True, eq=False, repr=False)
class CrossCheck(Tabular):
    """What `crosscheck` gives: "agree", "disagree" or "inconclusive", and the reason.

    >>> be.Poisson().fit([2, 5, 3]).crosscheck(seed=1).verdict
    'agree'
    """

    verdict: Verdict
    reason: str
    reference: str | None
    """The source of `posterior`, or "claim"; None where there was nothing to check against."""
    table: Any
    """One row for each comparison. `limit` bounds |z| where there is one, else the difference."""
    detectable_shift: float
    """The smallest shift, in posterior sds, that the draws would have shown nine times in ten."""
    convergence: Convergence
    run: Run | None
    """The draws, unless they were supplied."""
    notes: tuple[str, ...]
    """Parts of the check that did not apply, and why."""
    comparisons: int = 0
    posterior: Posterior | None = None
    """The reference, unless that was a claim."""

    @property
    def converged(self) -> bool:
        return not self.convergence.problems

    def _tabulate(self, most: int) -> tuple[str, list[list[str]]]:
        return f"Cross-check: {self.verdict}", [[self.reason], *([note] for note in self.notes)]


def crosscheck(
    problem: Problem,
    samples: Any = None,
    claim: Mapping[str, Frozen] | None = None,
    seed: Seed = None,
) -> CrossCheck:
    seed = whole_seed(seed)
    if samples is None and claim is None and (part := problem.sampled_part()) is not problem:
        check = crosscheck(part, seed=seed)
        return replace(check, reason=" ".join([check.reason, *subset_note(part, problem)]))
    reference: Reference | None = None
    try:
        # A stream of its own, so that draws made from the same seed are independent of it.
        rng = generator(seed).spawn(1)[0]
        reference = reference_for(problem, rng) if claim is None else ClaimReference(problem, claim)
    except NoReference as error:
        no_reference = f"There is no reference to check the draws against. {error}"
    program = problem.statement.sampler.density.program
    unrolled = program.unrolls
    run = problem.run_long_enough(seed) if samples is None else None
    draws, convergence = (run.values, run.convergence) if run else _supplied(problem, samples)
    if run is None:  # a run has confirmed its own
        problem.confirm_density(draws)
    if program.unrolls != unrolled:  # the reference may rest on the density that was wrong
        return crosscheck(problem, samples, claim, seed)
    unconverged = f"The draws cannot be trusted: {'; '.join(convergence.problems)}."
    if reference is None:
        tests = identities(problem.statement.sampler, draws)
        table = pd.DataFrame(_sampled_rows(tests), columns=_COLUMNS)
        check = CrossCheck(
            "inconclusive", no_reference, None, table, math.nan, convergence, run, ()
        )
        if convergence.problems:
            return replace(check, reason=unconverged, notes=(no_reference,))
        if tests.rows and (failures := tests.failures):
            reason = (
                f"The draws do not follow the density: a {failures[0].quantity} and its reverse "
                f"should be accepted equally often, and differ by {abs(failures[0].z):.1f} Monte "
                f"Carlo standard errors against a limit of {tests.threshold:.1f}."
            )
            return replace(check, verdict="disagree", reason=reason, notes=(no_reference,))
        return check

    notes: list[str] = []
    exact_rows = list(_without_sampling(problem, reference, np.random.default_rng(seed), notes))
    comparisons = compare(draws, reference, problem.layout)
    table = pd.DataFrame(exact_rows + _sampled_rows(comparisons), columns=_COLUMNS)

    verdict: Verdict
    if wrong := [row for row in exact_rows if not row[-1]]:
        verdict, reason = "disagree", _exact_failure(wrong[0], reference)
    elif convergence.problems:
        verdict, reason = "inconclusive", unconverged
    elif comparisons.failures and (coarse := _too_coarse(draws, reference)):
        verdict = "inconclusive"
        reason = f"Floating-point numbers are too coarse to tell the draws of {coarse} apart."
    elif comparisons.failures:
        verdict, reason = "disagree", _sampled_failure(comparisons, reference)
    else:
        verdict = "agree"
        reason = (
            f"{convergence.effective:,.0f} effective draws match {reference.description} in all "
            f"{comparisons.count:,} comparisons. A shift of {comparisons.detectable_shift:.2f} "
            "posterior sd would have been caught."
        )
    found = (comparisons.detectable_shift, convergence, run, tuple(notes), comparisons.count)
    return CrossCheck(verdict, reason, reference.name, table, *found, reference.posterior)


def _sampled_rows(comparisons: Comparisons) -> list[list[Any]]:
    limit = comparisons.threshold if comparisons.rows else math.nan
    return [
        [r.check, r.quantity, r.observed, r.expected, r.mcse, r.z, limit, abs(r.z) <= limit]
        for r in comparisons.rows
    ]


def _supplied(problem: Problem, samples: Any) -> tuple[Values, Convergence]:
    if "posterior" not in getattr(samples, "children", ()):
        raise DataError("samples= must be a DataTree with a posterior group.")
    dataset, target = samples["posterior"].to_dataset(), problem.target
    shapes = target.shapes
    draws = problem.layout.read(dataset, [str(name) for name in dataset.data_vars])
    # Another form of an unknown, such as sigma for a variance, will do.
    if not set(target.variables) <= set(draws):
        with np.errstate(invalid="ignore"):
            draws = problem.statement.complete(draws)
    for name in target.variables:
        if name not in draws:
            raise DataError(f"The samples have no {name}; they have {', '.join(draws)}.")
        if draws[name].shape[2:] != shapes[name]:
            expected, found = shapes[name], draws[name].shape[2:]
            raise DataError(f"A draw of {name} should have the shape {expected}, not {found}.")
    if target.recovered:  # another sampler may have summed them out too
        draws = target.whole({k: draws[k] for k in target.variables}, generator(0)) | draws
    for name, circle in target.density.program.circles.items():
        draws |= {name: circle.centred(draws[name])} if name in draws else {}

    with np.errstate(invalid="ignore"):  # an impossible draw is for the comparisons to report
        draws = problem.statement.complete(draws)
    statistics = samples["sample_stats"] if "sample_stats" in samples.children else {}
    divergences = int(statistics["diverging"].sum()) if "diverging" in statistics else 0
    free = problem.layout.flatten({name: draws[name] for name in target.variables}, lead=2)
    if all(np.isnan(value).all() for value in free.values()):
        raise DataError("The samples hold nothing but NaN.")
    return draws, Convergence.of(free, divergences)


def _without_sampling(
    problem: Problem, reference: Reference, rng: np.random.Generator, notes: list[str]
) -> Iterator[list[Any]]:
    if gap := reference.density_gap(rng):
        quantity = f"PyMC's log density minus the reference's {gap.note}"
        yield ["density", quantity, gap.size, 0.0, math.nan, math.nan, gap.tolerance, gap.passed]
    if not isinstance(reference, ExactReference):
        return
    if gap is None:
        notes.append(
            "The density test needs rows that give a proper posterior; the fit holds none."
        )
    flat = {k: v for block in problem.exact().blocks for k, v in block.flat_mode().items()}
    for method, found in (("MLE", problem.mle), ("MAP", problem.map)):
        try:
            estimate, modes = found(), flat if method == "MLE" else problem.exact().mode
        except (NoOptimum, LimitExceeded) as error:
            notes.append(str(error))
            continue
        if not estimate.searched:
            notes.append(not_searched(estimate))
            continue
        names = [name for name in estimate.variables if name in modes]
        ours, errors, theirs = (
            problem.layout.flatten({name: source[name] for name in names})
            for source in (estimate, estimate.se, modes)
        )
        # Rounding in one element moves the best value of the others by as many standard errors.
        coarse = [np.spacing(abs(ours[k])) / errors[k] for k in ours if errors[k] > 0]
        tolerance = _MODE_TOLERANCE + 4 * max(coarse, default=0.0)
        for label, value in ours.items():
            if np.isfinite(value) and np.isfinite(expected := float(theirs[label])):
                limit = float(np.nan_to_num(tolerance * errors[label]) + 1e-12 * abs(expected))
                passed = bool(abs(value - expected) <= limit)
                yield [method, label, float(value), expected, math.nan, math.nan, limit, passed]


def _too_coarse(draws: Values, reference: Reference) -> str | None:
    """A variable whose reference puts real mass between neighbouring floats."""
    for name, marginal in reference.marginals().items():
        some = draws[name][0, :500]
        step = np.spacing(abs(some))
        with np.errstate(all="ignore"):
            mass = np.nan_to_num(marginal.cdf(some + step) - marginal.cdf(some - step))
        if mass.mean(axis=0).max() > 1e-3:
            return name
    return None


def _exact_failure(row: list[Any], reference: Reference) -> str:
    check, quantity, observed, expected, *_ = row
    if check == "density":
        return (
            f"PyMC's log density departs from {reference.description} by {observed:.3g}, "
            "more than rounding explains."
        )
    return f"The {check} of {quantity} is {observed!r}, but the closed form gives {expected!r}."


def _sampled_failure(comparisons: Comparisons, reference: Reference) -> str:
    failures = comparisons.failures
    return (
        f"The draws differ from {reference.description} in {comparisons.simplest_fault()}. "
        f"{len(failures)} of {comparisons.count:,} comparisons fail, the worst by "
        f"{abs(failures[0].z):.1f} Monte Carlo standard errors against a limit of "
        f"{comparisons.threshold:.1f}."
    )
