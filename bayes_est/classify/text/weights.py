"""Word weights, and their tuning by leaving out one training document at a time.

Word totals are sums, so leaving a document out is a subtraction and needs no refit.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import optimize, special

from bayes_est.base.arrays import Array
from bayes_est.base.threads import one_blas_thread
from bayes_est.classify.text.documents import by_cell, class_totals, row_sums, with_values
from bayes_est.classify.text.words import Matrix

_DOCUMENTS_LEFT_OUT, _LEAST_IN_A_CLASS = 6000, 10
_TRUST = np.geomspace(0.01, 100, 9)
"""The weight of a class's own words, as a multiple of its prior's."""
_FIRST_TRUST = 2
_USUAL_MARGIN = 6.0
"""Before any tuning, a training document is taken to favour its class by about these log odds."""
_RARE = 0.1  # of a uniform share: a word far rarer than this tells little, wherever it occurs
_LEAST_RELEVANCE = 0.01


def rarity(documents_with_word: Array, documents: Array) -> Array:
    """The inverse document frequency."""
    return 1 + np.log((1 + documents) / (1 + documents_with_word))


def tf_idf(counts: Matrix, rarities: Array) -> Matrix:
    """√count × rarity, with each document scaled to unit length. `rarities` run along the cells."""
    values = np.sqrt(counts.data) * rarities
    lengths = np.sqrt(row_sums(counts, values**2))
    values /= by_cell(counts, np.where(lengths > 0, lengths, 1.0))
    return with_values(counts, values)


@dataclass(frozen=True, eq=False)
class Weights:
    """The weighted likelihood of a new document under a class is ∏ (p × exp(bias))^weight, where
    weight = tf-idf × relevance / temperature."""

    rarity: Array
    relevance: Array
    bias: Array
    temperature: float

    def of(self, counts: Matrix) -> Matrix:
        values = tf_idf(counts, self.rarity[counts.indices]).data
        return with_values(counts, values * self.relevance[counts.indices] / self.temperature)


@dataclass(frozen=True, eq=False)
class LabelledDocuments:
    """Training documents over the final vocabulary. Every class has at least one."""

    counts: Matrix
    codes: Array
    frequencies: Array
    marks: Array

    def sample(self) -> LabelledDocuments:
        """Distinct documents, evenly from the classes, weighted to stand for all of them.

        The choice goes by content, so neither the order of rows nor a seed plays a part.
        """
        order = np.lexsort((self.marks, self.codes))
        codes, marks = self.codes[order], self.marks[order]
        starts = np.flatnonzero(np.append(True, (np.diff(codes) != 0) | (np.diff(marks) != 0)))
        frequencies, codes = np.add.reduceat(self.frequencies[order], starts), codes[starts]
        rank = np.arange(len(codes)) - np.searchsorted(codes, codes)
        last_rank = np.searchsorted(np.cumsum(np.bincount(rank)), _DOCUMENTS_LEFT_OUT)
        chosen = rank <= np.maximum(last_rank, _LEAST_IN_A_CLASS)
        rows = order[starts[chosen]]
        return LabelledDocuments(
            self.counts[rows], codes[chosen], frequencies[chosen], self.marks[rows]
        )


@dataclass(frozen=True)
class _Calibration:
    loss: float
    temperature: float
    bias: Array


class Tuning:
    """Totals of tf-idf for each class, and the smoothing and `Weights` that predict best."""

    def __init__(
        self, training: LabelledDocuments, min_count: float, smoothing: float | None
    ) -> None:
        self._training, self._min_count = training, min_count
        counts, codes, frequencies = training.counts, training.codes, training.frequencies
        self._class_sizes = np.bincount(codes, frequencies)
        self._having = frequencies @ with_values(counts, np.ones(counts.nnz))
        self._rarity = rarity(self._having, frequencies.sum())
        weighted = tf_idf(counts, self._rarity[counts.indices])
        self.totals = class_totals(weighted, codes, frequencies, codes.max() + 1).toarray()
        self._mass, self._width = self.totals.sum(axis=1), counts.shape[1]
        self._shares = self._relative(self.totals.T, self._mass)
        per_word = self._mass[self._mass > 0].mean() / self._width

        self.weights = Weights(self._rarity, np.ones(self._width), np.zeros(len(self._mass)), 1.0)
        self.smoothing = per_word if smoothing is None else smoothing
        """The prior's count of each word, for a class of average size."""
        if len(self._mass) > 1:
            with one_blas_thread():
                self._leave_out(training.sample())
                trust, best = self._search(None if smoothing is None else per_word / smoothing)
            self.smoothing = per_word / trust if smoothing is None else smoothing
            self.weights = replace(self.weights, bias=best.bias, temperature=best.temperature)

    def _relative(self, totals: Array, mass: Array) -> Array:
        """Shares as multiples of the uniform one, which stands in for a class without words."""
        filled = mass > 1e-9 * self._mass.max()
        shares = np.multiply(totals, self._width / np.where(filled, mass, 1.0), order="C")
        return shares if filled.all() else np.where(filled, shares, 1.0)

    def _relevance(self, total: Array, x_log_x: Array) -> Array:
        """√(1 − H), where H is the entropy of the class given the word, over its maximum."""
        entropy = (np.log(total) - x_log_x / total) / np.log(len(self._mass))
        return np.sqrt(np.maximum(1 - entropy, _LEAST_RELEVANCE**2))

    def _leave_out(self, sample: LabelledDocuments) -> None:
        """Weigh each document as a classifier would that had not seen it."""
        counts, words, training = sample.counts, sample.counts.indices, self._training
        copies = np.minimum(sample.frequencies, 1.0)
        copy, own = by_cell(counts, copies), by_cell(counts, sample.codes)
        seen = tf_idf(counts, self._rarity[words])
        rest = np.maximum(self.totals[own, words] - copy * seen.data, 0)
        mass = self._mass[sample.codes] - copies * row_sums(counts, seen.data)
        self._own_shares = self._relative(rest, by_cell(counts, mass))

        padded = self._shares + _RARE
        total, x_log_x = padded.sum(axis=1), np.vecdot(padded, np.log(padded))
        before, after = padded[words, own], self._own_shares + _RARE
        relevance = self._relevance(
            total[words] - before + after,
            x_log_x[words] - before * np.log(before) + after * np.log(after),
        )
        self.weights = replace(self.weights, relevance=self._relevance(total, x_log_x))

        occurrences = (training.frequencies @ training.counts)[words]
        known = (
            occurrences - copy * counts.data > max(self._min_count - 1e-9, 0) + 1e-12 * occurrences
        )
        rarities = rarity(self._having[words] - copy, self._class_sizes.sum() - copy)
        self._new = with_values(counts, tf_idf(counts, rarities * known).data * relevance)
        self._codes = sample.codes
        stands_for = self._class_sizes / np.bincount(sample.codes, sample.frequencies)
        self._frequencies = sample.frequencies * stands_for[sample.codes]
        self._centroids = class_totals(
            self.weights.of(counts), sample.codes, self._frequencies, len(self._mass)
        ).tocoo()

    def _search(self, stated: float | None) -> tuple[float, _Calibration]:
        if stated is not None:
            return stated, self._calibrate(stated)
        at = cache(lambda step: self._calibrate(float(_TRUST[step])))
        step = _FIRST_TRUST
        for direction in (1, -1):
            while 0 <= step + direction < len(_TRUST) and (
                at(step + direction).loss < at(step).loss - 1e-6
            ):
                step += direction
        return float(_TRUST[step]), at(step)

    def _calibrate(self, trust: float) -> _Calibration:
        """The temperature and biases of least log loss, under priors that steady a small sample."""
        new, codes, n_classes = self._new, self._codes, len(self._mass)
        logs = trust * self._shares
        np.log1p(logs, out=logs)  # log p, but for a constant
        scores, rows = new @ logs, np.arange(len(codes))
        scores[rows, codes] = row_sums(new, new.data * np.log1p(trust * self._own_shares))
        classes, words = self._centroids.coords
        lead = logs[words, classes] - (logs @ np.full(n_classes, 1 / n_classes))[words]
        margin = self._centroids.data @ lead / self._frequencies.sum() * n_classes / (n_classes - 1)
        unit = max(margin, 1e-3 * np.log1p(trust)) / _USUAL_MARGIN
        sizes = row_sums(new, new.data)
        usual_size = np.average(sizes, weights=self._frequencies) or 1.0
        log_shares = np.log(self._class_sizes + 1)
        scores = (scores - scores.mean(axis=1, keepdims=True)) / unit
        loss, sharpness, bias = _fit_softmax(
            scores.T.copy(), sizes / usual_size, log_shares, codes, self._frequencies
        )
        temperature = unit / sharpness
        return _Calibration(loss, float(temperature), bias * temperature / usual_size)


def _fit_softmax(
    scores: Array, sizes: Array, log_shares: Array, codes: Array, frequencies: Array
) -> tuple[float, float, Array]:
    """Fit softmax(sharpness × scores + bias × size + log share), with standard normal priors on
    the biases and on log sharpness. `scores` has a row for each class."""
    truth = (codes, np.arange(len(codes)))
    # Rough standard errors, which make the problem round for the optimiser.
    information = np.append(frequencies.sum(), np.bincount(codes, frequencies))
    scale = (1 + information / 5) ** -0.5

    def objective(z: Array) -> tuple[float, Array]:
        point = z * scale
        sharpness, bias = np.exp(point[0]), point[1:, None]
        logs = special.log_softmax(sharpness * scores + bias * sizes + log_shares[:, None], axis=0)
        excess = np.exp(logs)
        excess[truth] -= 1
        excess *= frequencies
        slope = np.append(sharpness * np.vdot(excess, scores), excess @ sizes) + point
        return point @ point / 2 - (logs[truth] * frequencies).sum(), slope * scale

    bounds = np.column_stack([-20 / scale, 20 / scale])
    options = {"gtol": 1e-4, "ftol": 1e-12}
    found = optimize.minimize(objective, 0 * scale, jac=True, bounds=bounds, options=options)
    point = found.x * scale
    return float(found.fun), float(np.exp(point[0])), point[1:]
