"""R-hat and effective sample sizes, as ArviZ gives them (Vehtari et al., 2021).

ArviZ takes one series at a time, and longer over a hierarchy's than the sampler did. These take
arrays of (series, chain, draw).
"""

from functools import lru_cache

import numpy as np
from scipy import fft, special

from bayes_est.base.arrays import Array

_CELLS_AT_ONCE = 1 << 16


def effective_draws(series: Array) -> Array:
    """For the mean, of series with the shape (..., chain, draw)."""
    flat = series.reshape(-1, *series.shape[-2:])
    found = np.concatenate([_effective(_halves(part)) for part in _in_parts(flat)])
    return found.reshape(series.shape[:-2])


def by_ranks(series: Array) -> Array:
    """R-hat, and the effective draws in the bulk and in the tails; NaN if a series holds one."""
    found = np.hstack([_by_ranks(part) for part in _in_parts(series)])
    return np.where(np.isnan(series).any(axis=(1, 2)), np.nan, found)


def _in_parts(series: Array) -> list[Array]:
    return np.array_split(series, np.clip(series.size // _CELLS_AT_ONCE, 1, max(len(series), 1)))


def _by_ranks(series: Array) -> Array:
    halves = _halves(series)
    scores = _normal_scores(halves)
    folded = _normal_scores(abs(halves - np.median(halves, axis=(1, 2), keepdims=True)))
    ends = np.quantile(series.astype(float), [0.05, 0.95], axis=(1, 2), keepdims=True)
    tails = np.minimum(*(_effective(1.0 * (halves <= end)) for end in ends))
    return np.stack([np.fmax(_r_hat(scores), _r_hat(folded)), _effective(scores), tails])


def _halves(series: Array) -> Array:
    half = series.shape[-1] // 2
    return np.concatenate([series[..., :half], series[..., -half:]], axis=1, dtype=float)


@lru_cache(maxsize=4)
def _scores(count: int) -> Array:
    """Of the ranks 1, 1.5, 2 and so on."""
    return special.ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))


def _normal_scores(series: Array) -> Array:
    """Ties share their mean rank."""
    flat = series.reshape(len(series), -1)
    count = flat.shape[1]
    order = (np.argsort(flat, axis=1) + count * np.arange(len(flat))[:, None]).ravel()
    ordered = flat.ravel()[order]
    fresh = np.append(True, ordered[1:] != ordered[:-1])
    fresh[::count] = True
    starts = np.flatnonzero(fresh)
    lengths, scores = np.diff(starts, append=len(order)), np.empty(len(order))
    scores[order] = _scores(count)[2 * (starts % count) + lengths - 1].repeat(lengths)
    return scores.reshape(series.shape)


def _r_hat(series: Array) -> Array:
    between, within = series.mean(axis=2).var(axis=1, ddof=1), series.var(axis=2, ddof=1).mean(1)
    return np.sqrt(between / within + 1 - 1 / series.shape[2])


def _effective(series: Array) -> Array:
    """By Geyer's initial monotone sequence."""
    (_, chains, draws), means = series.shape, series.mean(axis=2, keepdims=True)
    length = fft.next_fast_len(2 * draws, real=True)
    spectrum = fft.rfft(series - means, length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = fft.irfft(power, length)[:, :draws] / draws
    total = covariance[:, :1] + means.var(axis=1, ddof=1)
    with np.errstate(all="ignore"):
        rho = 1 - (covariance[:, :1] * draws / (draws - 1) - covariance) / total
    rho[:, 0], count = 1.0, max((draws - 1) // 2, 1)
    pairs, each = rho[:, : 2 * count : 2] + rho[:, 1 : 2 * count : 2], np.arange(len(series))
    last = np.column_stack([pairs[:, :-1] > 0, each < 0]).argmin(axis=1)
    kept = np.minimum.accumulate(pairs, axis=1) * (np.arange(count) < last[:, None])
    even = rho[each, 2 * last]
    time = 2 * kept.sum(axis=1) - 1 + even * ((even > 0) | (pairs[each, last] >= 0))
    effective = chains * draws / np.maximum(time, 1 / np.log10(chains * draws))
    return np.where(np.ptp(series, axis=(1, 2)) < 1e-15, chains * draws, effective)
