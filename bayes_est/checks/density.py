"""The test that needs no sampling: PyMC's row-wise density over the closed form is one constant."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array
from bayes_est.base.arrays import Values
from bayes_est.base.arrays import expand
from bayes_est.errors import ImproperPosterior
from bayes_est.inference.from_family import EstimatorFit
from bayes_est.inference.problem import Fit

_POINTS = 8


@dataclass(frozen=True)
class Gap:
    size: float
    """The largest departure from the constant, in units of log density."""
    tolerance: float
    """What rounding can explain."""
    note: str

    @property
    def passed(self) -> bool:
        return bool(np.isfinite(self.size) and self.size <= self.tolerance)


def density_gap(fit: EstimatorFit, rng: np.random.Generator) -> Gap | None:
    """None where the fit holds no rows that give a proper posterior."""
    from bayes_est.engine.program import Program

    try:
        checked = _on_proper_rows(fit)
        exact = checked.exact() if checked else None
    except ImproperPosterior:
        return None
    if checked is None or exact is None:
        return None
    candidates = exact.law.draw(rng, (400,))
    with np.errstate(all="ignore"):
        heights = _total(exact.law.logpdf(candidates))
        usable = np.flatnonzero(np.isfinite(heights))
        if len(usable) < _POINTS:
            return None
        # From the furthest of 400 draws to the most central, mostly in the tails.
        ranks = np.geomspace(1, len(usable), _POINTS).astype(int) - 1
        chosen = usable[np.argsort(heights[usable])[ranks]]
        points = {name: value[chosen] for name, value in candidates.items()}
        program = Program(checked.build_model())
        terms = np.array(
            [
                program.terms_by_pytensor({k: v[i] for k, v in points.items()})
                for i in range(_POINTS)
            ]
        )
        nudged = _total(exact.law.logpdf(_nudged(points, rng)))
    if not np.isfinite(terms).all():
        return Gap(np.inf, 0.0, "is finite")
    differences = terms.sum(axis=1) - heights[chosen]
    proper = checked.estimator.has_proper_prior
    constant = exact.unchecked_log_evidence if proper else np.median(differences)
    magnitude = abs(terms).sum(axis=1).max() + abs(exact.law.log_normaliser()).sum()
    magnitude += abs(checked.digest.statistic.log_base).sum()
    magnitude += _factorials(checked)
    sensitivity = np.nan_to_num(abs(nudged - heights[chosen]), posinf=0).max()
    note = "equals the log evidence" if proper else "is constant"
    size = float(np.nan_to_num(abs(differences - constant), nan=np.inf).max())
    return Gap(size, float(1e-8 + 1e-12 * magnitude + 16 * sensitivity), note + _sample_note(fit))


def collapse_gap(fit: Fit, points: Values) -> Gap | None:
    """PyMC's row-wise log density against the collapsed one, at points along a first axis."""
    from bayes_est.engine.program import Program

    note = "is zero"
    if isinstance(fit, EstimatorFit):
        if not fit.digest.rows:
            return None
        fit, note = _on_its_sample(fit), note + _sample_note(fit)
    program = Program(fit.build_model())
    count = len(next(iter(points.values())))
    with np.errstate(all="ignore"):
        each = ({name: value[i] for name, value in points.items()} for i in range(count))
        by_row = np.array([program.terms_by_pytensor(point) for point in each])
        collapsed = _total(np.add(*fit.target().terms(points, (count,))))
    size = np.nan_to_num(abs(by_row.sum(axis=1) - collapsed), nan=np.inf).max()
    magnitude = 100 * abs(by_row).sum(axis=1).max() + _factorials(fit)
    return Gap(float(size), float(1e-7 + 1e-12 * magnitude), note)


def _factorials(fit: Fit) -> float:
    """PyMC's densities of counts subtract log factorials, and lose digits to their size."""
    if not isinstance(fit, EstimatorFit) or "count" not in fit.estimator.kind:
        return 0.0
    rows = fit.outcomes.kept_rows()
    return 1e-3 * float(
        special.gammaln(rows.columns["trials" if "trials" in rows.columns else "y"] + 1).sum()
    )


def _sample_note(fit: EstimatorFit) -> str:
    rows = len(fit.digest.rows or ())
    return "" if fit.digest.has_all_rows else f", on a sample of {rows:,} rows"


def _on_its_sample(fit: EstimatorFit) -> EstimatorFit:
    digest, estimator = fit.digest, fit.estimator
    if digest.has_all_rows or not digest.rows:
        return fit
    statistic = estimator.statistics(digest.rows)
    return EstimatorFit(estimator, replace(digest, statistic=statistic, n_rows=len(digest.rows)))


def _on_proper_rows(fit: EstimatorFit) -> EstimatorFit | None:
    """The fit itself, or one of its sample of rows; in either case without improper groups."""
    if not fit.digest.rows:
        return None
    fit = _on_its_sample(fit)
    if not fit.exact().improper_groups:
        return fit
    proper = np.asarray(fit.exact().law.proper)
    return EstimatorFit(fit.estimator, fit.digest.only_groups(proper))


def _total(per_group: Array) -> Array:
    return per_group.reshape(len(per_group), -1).sum(axis=1)


def _nudged(points: Values, rng: np.random.Generator) -> Values:
    """Every number moved to a neighbouring float, to learn how much rounding matters."""
    return {
        name: value + np.spacing(value) * expand(rng.choice([-1, 1], len(value)), value.ndim - 1)
        for name, value in points.items()
    }
