"""The Dirichlet posterior over each class's words, and the density of a document under it."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special

from bayes_est.api.fit import Fit
from bayes_est.base.arrays import Array
from bayes_est.classify.core.parts import Method, Part
from bayes_est.classify.text.documents import (
    Corpus,
    Documents,
    Reader,
    by_cell,
    moved,
    row_sums,
    with_values,
)
from bayes_est.classify.text.weights import LabelledDocuments, Tuning, Weights
from bayes_est.classify.text.words import Matrix
from bayes_est.distributions.univariate import log_rising
from bayes_est.errors import DataError, LimitExceeded
from bayes_est.families.categorical import Categorical
from bayes_est.priors.prior import Prior
from bayes_est.statistics.digest import Digest, Labels
from bayes_est.statistics.rows import Rows
from bayes_est.statistics.totals import Counts

MAX_CELLS = 100_000_000
"""Classes × words."""
MAX_CELLS_IN_MODEL = 500_000
MAX_WORDS_SAMPLED = 250
_CELLS_AT_ONCE = 1 << 21


@dataclass(frozen=True, eq=False)
class WordModel:
    """p[class] ~ Dirichlet(smoothing[class]), with the likelihood ∏ p^totals."""

    reader: Reader
    source: Documents
    """No rows, but the columns that training saw."""
    kept: Array
    """Which of them make up the vocabulary, in its order."""
    totals: Array
    smoothing: Array
    """One number for each class."""
    weights: Weights | None
    """None for plain counts."""
    marks: Array | None = None

    @classmethod
    def of(cls, corpus: Corpus, min_count: int, smoothing: float | None) -> WordModel:
        documents, targets = corpus.documents, corpus.targets
        plain, n_classes = corpus.reader.weighting == "counts", len(targets.classes)
        least = min_count if min_count > 1 else 0
        occurrences = corpus.weights @ documents.counts
        declared = plain and not (documents.is_text or least)  # a matrix states its vocabulary
        kept = np.flatnonzero(declared | ((occurrences > 0) & (occurrences >= least - 1e-9)))
        _require_vocabulary(len(kept), n_classes, min_count)
        if documents.is_text and documents.terms:
            kept = np.array(sorted(kept.tolist(), key=documents.terms.__getitem__))
        source = replace(documents, counts=documents.counts[:0])
        counts = moved(documents.counts, _positions(kept, documents.width), len(kept))
        if plain:
            prior = np.full(n_classes, 1.0 if smoothing is None else smoothing)
            totals = corpus.totals(counts).toarray()
            return cls(corpus.reader, source, kept, totals, prior, None, corpus.marks)

        assert corpus.marks is not None
        present, codes = np.unique(targets.codes, return_inverse=True)
        tuned = Tuning(
            LabelledDocuments(counts, codes, corpus.weights, corpus.marks), least, smoothing
        )
        totals, bias = np.zeros((n_classes, len(kept))), np.zeros(n_classes)
        totals[present], bias[present] = tuned.totals, tuned.weights.bias
        # A prior in proportion to the class's size keeps the large classes from winning by it.
        mass = totals.sum(axis=1)
        prior = tuned.smoothing * np.where(mass > 0, mass / mass[mass > 0].mean(), 1.0)
        # Scaling both leaves the mean shares alone. Under a prior count far below one, draws of a
        # rare word's log share vary by hundreds, which wrecks the Gibbs rule and stalls NUTS.
        scale = max(1 / tuned.weights.temperature, 1 / prior.min())
        weights = replace(tuned.weights, bias=bias)
        return cls(
            corpus.reader, source, kept, scale * totals, scale * prior, weights, corpus.marks
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the look-up tables, which are as large as the model."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def terms(self) -> Labels:
        return self._chosen(self.source.terms)

    @cached_property
    def spellings(self) -> Labels:
        return self._chosen(self.source.spellings)

    def _chosen(self, names: list[str] | None) -> Labels:
        kept = self.kept.tolist()
        return tuple(kept if names is None else map(names.__getitem__, kept))

    @cached_property
    def columns(self) -> dict[str | int, int]:
        return dict(zip(self.terms, range(len(self.kept)), strict=True))

    def counts_of(self, documents: Documents) -> Matrix:
        """Over the vocabulary. Other words are left out."""
        if not len(documents):
            return sparse.csr_array((0, len(self.kept)))
        documents.require_like(self.source)
        if documents.terms is None:
            positions = _positions(self.kept, self.source.width)
        else:
            find = self.columns.get
            positions = np.array([find(term, -1) for term in documents.terms], dtype=np.intp)
        return moved(documents.counts, positions, len(self.kept))

    def concentration(self, words: Array) -> Array:
        """The posterior's parameters, (words, classes)."""
        return np.add(self.totals[:, words].T, self.smoothing, order="C")

    @cached_property
    def _total(self) -> Array:
        return self.totals.sum(axis=1) + self.smoothing * len(self.kept)

    def log_shares(self, words: Array, smoothed: bool = True) -> Array:
        """(words, classes). Smoothed, they are both the posterior mean and the MAP rule's mode."""
        if smoothed:
            return np.log(self.concentration(words) / self._total)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(self.totals[:, words].T / self.totals.sum(axis=1))

    def exponents(self, counts: Matrix, rule: str) -> Matrix:
        """The power to which each word's probability is raised."""
        if self.weights is None:
            return counts
        # The temperature and the biases were tuned for smoothed shares.
        return (replace(self.weights, temperature=1.0) if rule == "mle" else self.weights).of(
            counts
        )

    def plug_in(self, counts: Matrix, log_shares: Array, rule: str) -> Array:
        """Log densities (rows, classes) at the log shares (words, classes) of all words."""
        exponents = self.exponents(counts, rule)
        return exponents @ log_shares + self._besides(exponents, rule)

    def _besides(self, exponents: Matrix, rule: str) -> Array:
        """The part of each log density that does not involve the shares."""
        sizes = row_sums(exponents, exponents.data)[:, None]
        if self.weights is not None:
            return sizes * self.weights.bias * (rule != "mle")
        repeats = row_sums(exponents, special.gammaln(exponents.data + 1))
        return special.gammaln(sizes + 1) - repeats[:, None]

    def is_integrated(self, rule: str) -> bool:
        """Whether the rule averages a whole document's density over the posterior."""
        return rule == "bayes" and self.weights is None

    def log_densities(self, counts: Matrix, rule: str) -> Array:
        if not self.is_integrated(rule):
            exponents = self.exponents(counts, rule)
            words, used = _compact(exponents, exponents.indices, len(self.kept))
            return used @ self.log_shares(words, rule != "mle") + self._besides(exponents, rule)
        # Each distinct pair of a word and a count needs its gamma functions only once.
        values, codes = np.unique(counts.data, return_inverse=True)
        pairs, used = _compact(counts, counts.indices * np.int64(len(values)) + codes)
        words, which = np.divmod(pairs, max(len(values), 1))
        rising = log_rising(self.concentration(words), values[which, None])
        of_length = log_rising(self._total, row_sums(counts, counts.data)[:, None])
        by_words = with_values(used, np.ones(used.nnz)) @ rising
        return by_words - of_length + self._besides(counts, rule)

    def contributions(self, counts: Matrix, rule: str) -> Array:
        """(cells, classes) of one document: they add up to its log densities, less a constant."""
        words, exponents = counts.indices, self.exponents(counts, rule).data[:, None]
        if self.is_integrated(rule):
            length = exponents.sum()
            share_of_length = exponents / max(length, 1) * log_rising(self._total, length)
            return log_rising(self.concentration(words), exponents) - share_of_length
        bias = 0.0 if self.weights is None or rule == "mle" else self.weights.bias
        return exponents * (self.log_shares(words, rule != "mle") + bias)

    def at_draws(self, counts: Matrix, shares: Array) -> Array:
        """(draws, rows, classes) at shares of the shape (draws, classes, words)."""
        exponents = self.exponents(counts, "bayes")
        return _weighted_sums(exponents, special.xlogy(1, shares)) + self._besides(
            exponents, "bayes"
        )

    def drawn(self, counts: Matrix, rng: np.random.Generator, draws: int) -> Array:
        """(draws, rows, classes). Words that no row has are drawn as one, which is exact."""
        exponents = self.exponents(counts, "bayes")
        words, used = _compact(exponents, exponents.indices, len(self.kept))
        a = self.concentration(words).T
        a = np.column_stack([a, self._total - a.sum(axis=1)])
        step, parts = max(1, _CELLS_AT_ONCE // a.size), []
        for start in range(0, draws, step):
            logs = _log_gammas(np.broadcast_to(a, (min(step, draws - start), *a.shape)), rng)
            parts.append(_weighted_sums(used, special.log_softmax(logs, axis=-1)[..., :-1]))
        return np.concatenate(parts) + self._besides(exponents, "bayes")

    def drawn_for_each(self, counts: Matrix, rng: np.random.Generator) -> Array:
        """(rows, classes), every row under a draw of its own."""
        exponents = self.exponents(counts, "bayes")
        densities = np.zeros((counts.shape[0], len(self.totals)))
        step = max(1, _CELLS_AT_ONCE * len(densities) // max(counts.nnz * len(self.totals), 1))
        for start in range(0, len(densities), step):
            part = exponents[start : start + step]
            a = self.concentration(part.indices)
            logs, others = _log_gammas(a, rng), _log_gammas(self._total - row_sums(part, a), rng)
            filled = np.flatnonzero(np.diff(part.indptr))
            own = np.logaddexp.reduceat(logs, part.indptr[filled])
            others[filled] = np.logaddexp(others[filled], own)
            logs -= by_cell(part, others)
            densities[start : start + step] = row_sums(part, logs * part.data[:, None])
        return densities + self._besides(exponents, "bayes")

    def require_small(self) -> None:
        if len(self.kept) > MAX_WORDS_SAMPLED:
            raise LimitExceeded(
                f"PyMC samples a vocabulary of {MAX_WORDS_SAMPLED} words at most, and this one has "
                f"{len(self.kept):,}. A higher min_count gives a smaller one."
            )

    def averaged(self, counts: Matrix, shares: Array) -> Array:
        """Like `at_draws`, but the densities' mean over the draws is the Bayes rule's."""
        if self.weights is None:
            return self.at_draws(counts, shares)
        # The rule uses mean shares. Each draw keeps its pull on them, for the Monte Carlo error.
        mean = shares.mean(axis=0)
        pull = _weighted_sums(self.exponents(counts, "bayes"), shares / mean - 1)
        pull -= special.logsumexp(pull, axis=0) - np.log(len(shares))
        return self.plug_in(counts, np.log(mean.T), "bayes") + pull

    def part(self, classes: Labels, method: Method) -> Part:
        """For PyMC, each word is an observation of its class's categorical distribution."""
        if self.totals.size > MAX_CELLS_IN_MODEL:
            raise LimitExceeded(
                f"The PyMC model may have {MAX_CELLS_IN_MODEL:,} word probabilities, and "
                f"{len(classes):,} classes of {len(self.kept):,} words have more. "
                "A higher min_count gives a smaller vocabulary."
            )
        group, word = np.nonzero(self.totals)
        rows = Rows({"y": word}, self.totals[group, word], group, *self.totals.shape)
        # Without rows the model is collapsed, and does not hold all shares once for each word.
        held = rows if len(self.kept) <= MAX_WORDS_SAMPLED else None
        mass = self.totals.sum(axis=1)
        statistic = Counts(mass, np.zeros_like(mass), self.totals)
        digest = Digest(statistic, mass.sum(), len(rows), 0, classes, self.terms, held, "word")
        a = self.smoothing[0] if self.weights is None else self.smoothing[:, None] + 0 * self.totals
        estimator = Categorical(p=Prior("Dirichlet", a=method.concentration(a)))
        return Part("words", Fit.of(estimator, digest), method)


def _require_vocabulary(words: int, classes: int, min_count: int) -> None:
    if not words:
        often = f" that occurs {min_count} times (min_count)" if min_count > 1 else ""
        raise DataError(f"The training documents have no word{often}, other than stop words.")
    if words * classes > MAX_CELLS:
        raise LimitExceeded(
            f"Classes × words may be {MAX_CELLS:,} at most, and there are {classes:,} classes of "
            f"{words:,} words. Raise min_count for a smaller vocabulary."
        )


def _positions(kept: Array, width: int) -> Array:
    positions = np.full(width, -1)
    positions[kept] = np.arange(len(kept))
    return positions


def _compact(matrix: Matrix, keys: Array, below: int | None = None) -> tuple[Array, Matrix]:
    """The distinct keys of the cells, and the matrix with one column for each."""
    if below is None or len(keys) < below / 16:
        distinct, columns = np.unique(keys, return_inverse=True)
    else:
        distinct = np.flatnonzero(np.bincount(keys, minlength=below))
        columns = _positions(distinct, below)[keys]
    cells = (matrix.data, columns.astype(matrix.indices.dtype), matrix.indptr)
    return distinct, sparse.csr_array(cells, (matrix.shape[0], len(distinct)))


def _weighted_sums(exponents: Matrix, logs: Array) -> Array:
    """(rows, words) times (draws, classes, words), as (draws, rows, classes)."""
    draws, classes, words = logs.shape
    sums = exponents @ logs.reshape(draws * classes, words).T
    return np.moveaxis(sums.reshape(-1, draws, classes), 1, 0)


def _log_gammas(shape: Array, rng: np.random.Generator) -> Array:
    """Kept in logs to the end: the share of a word with a small prior count underflows."""
    shape = np.maximum(shape, 1e-300)
    return np.log(rng.standard_gamma(shape + 1)) - rng.exponential(size=shape.shape) / shape
