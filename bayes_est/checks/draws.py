"""Draws against a reference, in Monte Carlo standard errors.

Passing draws through the reference's CDF and then the normal's quantile function makes them
standard normal if they are right, whether or not the posterior has moments.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayes_est.base.arrays import Array, Frozen, Values
from bayes_est.checks.references import Reference, error_of_mean
from bayes_est.errors import DataError
from bayes_est.results.layout import Layout
from bayes_est.results.mixing import effective_draws

FALSE_ALARM_RATE = 0.0005
"""Over all comparisons together, if their errors were normal and known. They are only nearly so."""
_TAIL = 0.025
_PAIRS_SHOWN, _MOST_PAIRED = 45, 600
_EDGE, _RARE = -special.ndtri(_TAIL), (_TAIL, (_TAIL * (1 - _TAIL)) ** 0.5)
_FUNCTIONS: dict[str, tuple[Callable[[Array], Array], float, float]] = {
    "location": (lambda z: z, 0.0, 1.0),
    "spread": (np.square, 1.0, 2**0.5),
    "middle half": (lambda z: 1.0 * (abs(z) < special.ndtri(0.75)), 0.5, 0.5),
    "lower tail": (lambda z: 1.0 * (z < -_EDGE), *_RARE),
    "upper tail": (lambda z: 1.0 * (z > _EDGE), *_RARE),
}
"""Of a standard normal score, each with its mean and sd."""


@dataclass(frozen=True)
class Comparison:
    check: str
    quantity: str
    observed: float
    expected: float
    mcse: float

    @property
    def z(self) -> float:
        return (self.observed - self.expected) / self.mcse


@dataclass(frozen=True)
class Comparisons:
    rows: list[Comparison]
    count: int
    """Including the pairs that were screened and not listed."""

    @property
    def threshold(self) -> float:
        return float(-special.ndtri(FALSE_ALARM_RATE / 2 / self.count))

    @property
    def failures(self) -> list[Comparison]:
        """The worst first."""
        threshold = self.threshold
        return sorted((r for r in self.rows if not abs(r.z) <= threshold), key=lambda r: -abs(r.z))

    def simplest_fault(self) -> str:
        """In words. One fault fails several comparisons: a shift also disturbs spread and tails."""
        own = [row for row in self.failures if row.check not in ("dependence", "predictive")]
        if not own:
            return f"{self.failures[0].check}: {self.failures[0].quantity}"
        label = own[0].quantity
        rows = {row.check: row for row in self.rows if row.quantity == label}
        location, spread = rows.pop("location"), rows.pop("spread")
        shape = max(rows.values(), key=lambda row: abs(row.z))
        shift = float(location.observed)
        width = max(spread.observed - shift**2, 1e-12) ** 0.5
        if abs(shift) > 3 or (
            location in own
            and abs(shift) > abs(np.log(width))
            and abs(location.z) > abs(shape.z) / 2.5
        ):
            side = "higher" if shift > 0 else "lower"
            distance = "over 5" if abs(shift) > 5 else f"{abs(shift):.2f}"
            return f"location: the draws of {label} lie {distance} sd {side}"
        if spread in own and abs(spread.z) > abs(shape.z) / 2.5:
            factor = "over 3" if width > 3 else f"{width:.2f}"
            return f"spread: the draws of {label} are {factor} times as wide"
        share = f"{shape.observed:.1%} of the draws, not {shape.expected:.1%}"
        return f"shape: the {shape.check} of {label} holds {share}"

    @property
    def detectable_shift(self) -> float:
        """In posterior sds: the shift of any one parameter that is caught nine times in ten."""
        worst = max(row.mcse for row in self.rows if row.check == "location")
        return float((self.threshold + special.ndtri(0.9)) * worst)


def compare(draws: Values, reference: Reference, layout: Layout) -> Comparisons:
    with np.errstate(all="ignore"):
        uniforms = {name: _cdf(name, m, draws) for name, m in reference.marginals().items()}
        marginal = _scores(layout.flatten(uniforms, lead=2))
        conditional = _scores(
            _label_conditionals(reference.independent_uniforms(draws), layout, draws)
        )
        probes = list(reference.probes(draws))
    ours, theirs = _ranked(draws, reference.sample(), layout)
    if not (marginal or ours):
        raise DataError("The reference gives no probability to any of the draws.")
    rows = [row for label, z in (marginal | ours).items() for row in _of_marginal(label, z, theirs)]
    for label, z in conditional.items():
        if label not in marginal or not np.allclose(z, marginal[label], atol=1e-6):
            rows.append(mean_of("dependence", f"{label}, conditional location", z, 0.0, 1.0))
            rows.append(mean_of("dependence", f"{label}, conditional spread", z**2, 1.0, 2**0.5))
    pairs, screened = _of_pairs(conditional or ours, theirs)
    for probe in probes:
        # Special functions are good to about 1e-10, which is all that a vast sample leaves.
        spread = max(float(probe.series.std()), 1e-7)
        rows.append(
            mean_of(probe.check, probe.label, probe.series, probe.expected, spread, probe.error)
        )
    return Comparisons(rows + pairs, len(rows) + screened)


def _ranked(draws: Values, sample: Values, layout: Layout) -> tuple[Values, Values]:
    """The normal scores of the draws, and of the reference's sample, by their ranks in it."""
    drawn, ours, theirs = layout.flatten({name: draws[name] for name in sample}, lead=2), {}, {}
    for label, own in layout.flatten(sample, lead=1).items():
        levels, where, counts = np.unique(own, return_inverse=True, return_counts=True)
        if len(levels) > 1:
            middles = (np.cumsum(counts) - counts / 2) / len(own)
            impossible = np.nan_to_num(drawn[label], nan=-np.inf, posinf=np.inf, neginf=-np.inf)
            ours[label] = special.ndtri(np.interp(impossible, levels, middles))
            theirs[label] = special.ndtri(middles)[where]
    return ours, theirs


def _cdf(name: str, marginal: Frozen, draws: Values) -> Array:
    if name not in draws:
        raise DataError(f"There are no draws of {name}; there are of {', '.join(draws)}.")
    try:
        return np.broadcast_to(marginal.cdf(draws[name]), draws[name].shape)
    except ValueError:
        raise DataError(f"The reference for {name} does not have the shape of its draws.") from None


def _label_conditionals(uniforms: Values, layout: Layout, draws: Values) -> Values:
    labelled: Values = {}
    for name, value in uniforms.items():
        same = value.shape == draws[name].shape
        labelled |= (layout if same else Layout()).flatten(
            {name if same else f"{name} factor": value}, 2
        )
    return labelled


def _scores(uniforms: Values) -> Values:
    """Groups without a posterior are all NaN and drop out. Any other NaN is an impossible draw."""
    return {
        label: special.ndtri(np.clip(np.nan_to_num(u), 1e-15, 1 - 1e-15))
        for label, u in uniforms.items()
        if not np.isnan(u).all()
    }


def mean_of(
    check: str, label: str, series: Array, expected: float, sd: float, error: float = 0.0
) -> Comparison:
    """`sd` is that of one draw if the reference is right, and `error` that of `expected`."""
    effective: float = series.size
    if series.shape[1] >= 8 and (spread := series.std()) > 0:
        # NUTS can beat independent draws, but estimates of by how much are too noisy to lean on.
        effective = min(effective, float(effective_draws((series - series.mean()) / spread)))
    mcse = float(np.hypot(sd / effective**0.5, error))
    return Comparison(check, label, float(series.mean()), expected, mcse)


def _against(check: str, label: str, series: Array, own: Array) -> Comparison:
    """`own` is the same function of the reference's sample."""
    # From both sides, since either may by chance lack a rare value.
    sd = max(float(np.sqrt((own.var() + series.var()) / 2)), len(own) ** -0.5)
    error = max(float(error_of_mean(own)), sd / len(own) ** 0.5)
    return mean_of(check, label, series, float(own.mean()), sd, error)


def _of_marginal(label: str, z: Array, theirs: Values) -> Iterator[Comparison]:
    for check, (function, expected, sd) in _FUNCTIONS.items():
        if label in theirs:
            yield _against(check, label, function(z), function(theirs[label]))
        else:
            yield mean_of(check, label, function(z), expected, sd)


def _of_pairs(scores: Values, theirs: Values) -> tuple[list[Comparison], int]:
    """The pairs of scores whose correlation is furthest from the sample's, or from zero if there
    is none; and how many were screened."""
    labels = list(scores)[:: 1 + len(scores) // (_MOST_PAIRED + 1)]
    if len(labels) < 2:
        return [], 0

    def products(values: Values) -> Array:
        flat = np.stack([values[label].ravel() for label in labels])
        return flat @ flat.T / flat.shape[1]

    first, second = np.triu_indices(len(labels), 1)
    expected = products(theirs) if theirs else 0.0
    strength = (abs(products(scores) - expected) / np.hypot(1, expected))[first, second]
    rows = []
    for pair in np.sort(np.argsort(-strength)[:_PAIRS_SHOWN]):
        a, b = labels[first[pair]], labels[second[pair]]
        found = "dependence", f"{a} × {b}", scores[a] * scores[b]
        rows.append(
            _against(*found, theirs[a] * theirs[b]) if theirs else mean_of(*found, 0.0, 1.0)
        )
    return rows, len(first)
