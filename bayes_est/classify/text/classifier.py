"""Naive Bayes over words."""

from __future__ import annotations

from dataclasses import replace
from math import inf
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse, special

from bayes_est.base.arguments import require_counts
from bayes_est.base.arrays import Array, Seed
from bayes_est.base.lazy import pd
from bayes_est.classify.core.classifier import Classifier
from bayes_est.classify.core.decisions import Rule, require_choice, require_possible
from bayes_est.classify.core.evaluation import Evaluation
from bayes_est.classify.core.parts import Method, Part
from bayes_est.classify.core.targets import Targets
from bayes_est.classify.core.training import Training
from bayes_est.classify.text import record as text_record
from bayes_est.classify.text.documents import Corpus, Documents, Reader
from bayes_est.classify.text.model import WordModel
from bayes_est.classify.text.words import Matrix, Tokeniser
from bayes_est.errors import DataError, ModelError, listing
from bayes_est.statistics.digest import Labels
from bayes_est.storage.record import Record

_ROWS_CHECKED = 20


class NeedsAllDocuments(ModelError, AttributeError):
    """Also an AttributeError, so that scikit-learn sees no `partial_fit` where there is none."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "This classifier cannot be updated: its tf-idf weights depend on all the documents at "
            "once. Fit it again on all of them, or use weighting='counts', which can be."
        )


class _MethodIfAvailable(property):
    """On the class it is the method itself, whose signature scikit-learn's routing reads."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return Classifier.partial_fit if instance is None else super().__get__(instance, owner)


if TYPE_CHECKING:
    from bayes_est.checks.crosscheck import CrossCheck
    from bayes_est.reporting.page import Section


class TextClassifier(Classifier):
    """Each class has its own probabilities of words, under a Dirichlet prior.

    X is a list or column of strings, or a matrix of counts, sparse or not.

    weighting: "tfidf" weights the words, and tunes itself on the training documents.
        "counts" is the textbook model, whose Bayes rule is the Dirichlet-multinomial predictive.
    min_count: words that occur less often in training are left out.
    stop_words: "english", or a list of words to leave out.
    stem, language: a Snowball stemmer is used if `stem` is true, or if only `language` is given.
    smoothing: the prior's count of each word. By default it is tuned, or 1 under "counts".

    >>> clf = TextClassifier().fit(["cheap pills", "lunch at noon"], ["spam", "ham"])
    >>> clf.predict(["any cheap pills?"]).tolist()
    ['spam']
    """

    def __init__(
        self,
        min_count: int = 1,
        stop_words: Any = None,
        stem: bool | str | None = None,
        weighting: str = "tfidf",
        *,
        language: str | None = None,
        smoothing: float | None = None,
        rule: Rule = "bayes",
        class_prior: Any = None,
        classes: Any = None,
        loss: Any = None,
        reject_cost: float | None = None,
        random_state: Any = None,
        engine: str = "auto",
    ) -> None:
        self.min_count, self.stop_words, self.stem = min_count, stop_words, stem
        self.weighting, self.language, self.smoothing = weighting, language, smoothing
        self.rule, self.class_prior, self.classes = rule, class_prior, classes
        self.loss, self.reject_cost = loss, reject_cost
        self.random_state, self.engine = random_state, engine

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.string = inputs.sparse = inputs.positive_only = True
        tags.classifier_tags.poor_score = True  # on scikit-learn's blobs, which are not counts
        return tags

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_choice("weighting", self.weighting, ("tfidf", "counts"))
        require_counts(min_count=self.min_count)
        smoothing = self.smoothing
        if smoothing is not None and not (isinstance(smoothing, Real) and 0 < smoothing < inf):
            raise ModelError(
                f"smoothing must be a positive number, not {smoothing!r}. For none, use rule='mle'."
            )

    # Learning

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from documents, or an iterator of batches of them. `y` may name a column."""
        super().fit(X, y, sample_weight)
        _ = self._words  # an empty vocabulary is an error here, but not in one batch of several
        return self

    @_MethodIfAvailable
    def partial_fit(self) -> Any:
        """Add documents, with new words and classes. Only `weighting="counts"` has it."""
        summary = self.training_.summary if hasattr(self, "training_") else None
        if self.weighting != "counts" or isinstance(summary, WordModel):
            raise NeedsAllDocuments
        return super().partial_fit

    def _summarise(self, X: Any, targets: Targets) -> Corpus:
        tokeniser = Tokeniser.of(self.stop_words, self.stem, self.language)
        return Corpus.of(Reader(tokeniser, self.weighting), X, targets)

    def _adopt(self, training: Training, seed: int) -> Self:
        corpus = training.summary
        if isinstance(corpus, Corpus) and corpus.reader.weighting != "counts":
            training = replace(
                training, summary=WordModel.of(corpus, self.min_count, self.smoothing)
            )
        return super()._adopt(training, seed)

    @property
    def _words(self) -> WordModel:
        self._method()
        summary, settings = self.training_.summary, (self.min_count, self.smoothing)
        if isinstance(summary, WordModel):
            return summary
        return self._cached(("words", settings), lambda: WordModel.of(summary, *settings))

    @property
    def vocabulary_(self) -> dict[Any, int]:
        """The column of each word, or stem, in `word_count_`."""
        return self._words.columns

    @property
    def word_count_(self) -> Array:
        """(classes, words): the counts, weighted or plain, that the posterior adds to the prior."""
        return self._words.totals

    @property
    def smoothing_(self) -> Array:
        """For each class, the prior's count of every word."""
        return self._words.smoothing

    @property
    def temperature_(self) -> float:
        """What tf-idf weights are divided by; 1 for plain counts."""
        return 1.0 if (weights := self._words.weights) is None else weights.temperature

    @property
    def n_features_in_(self) -> int:
        if (source := self._words.source).is_text:
            raise AttributeError("A classifier of text has no n_features_in_; see vocabulary_.")
        return source.width

    # Densities

    def _documents(self, X: Any) -> Documents:
        return self._words.reader.read(X)

    def _read(self, X: Any) -> Matrix:
        return self._words.counts_of(self._documents(X))

    def _log_densities(self, rows: Matrix, method: Method) -> Array:
        words = self._words
        if method.engine != "pymc":
            return words.log_densities(rows, method.rule)
        part = self._small_part(method)
        if not method.plugs_in:
            shares = part.sampled["p"]
            readings = (rows[start : start + 256] for start in range(0, max(rows.shape[0], 1), 256))
            sums = [
                special.logsumexp(words.averaged(reading, shares), axis=0) for reading in readings
            ]
            return np.concatenate(sums) - np.log(len(shares))
        return words.plug_in(rows, special.xlogy(1, part.point["p"].T), method.rule)

    def _drawn_log_densities(
        self, rows: Matrix, method: Method, rng: np.random.Generator, draws: int | None
    ) -> Array:
        words = self._words
        if method.engine != "pymc":
            return words.drawn(rows, rng, draws) if draws else words.drawn_for_each(rows, rng)[None]
        part = self._small_part(method)
        if draws:
            return words.at_draws(rows, part.draw(rng, (draws,))["p"])
        each = [words.at_draws(rows[[i]], part.draw(rng, (1,))["p"]) for i in range(rows.shape[0])]
        return np.concatenate([np.empty((1, 0, len(self._labels))), *each], axis=1)

    def _parts(self, method: Method) -> list[Part]:
        words = self._words
        return [self._cached(("part", words, method), lambda: words.part(self._labels, method))]

    def _small_part(self, method: Method) -> Part:
        self._words.require_small()
        return self._parts(method)[0]

    def crosscheck(self, X: Any = None, seed: Seed = None) -> CrossCheck:
        """Whether PyMC agrees with the closed form, on the word probabilities and on the class
        probabilities of some rows of X. It needs a small vocabulary."""
        self._words.require_small()
        return super().crosscheck(X, seed)

    def _sampled_log_densities(self, X: Any, method: Method, draws: list[Any]) -> Any:
        words = self._words
        # No document is kept, so each class's three commonest words stand in for one.
        commonest = np.argsort(np.argsort(-words.totals, axis=1), axis=1) < 3
        rows = sparse.csr_array(commonest, dtype=float) if X is None else self._read(X)
        rows = rows[:: max(1, -(-rows.shape[0] // _ROWS_CHECKED))]
        return rows, [[words.averaged(rows, draws[0]["p"])]]

    def _marks(self, X: Any = None) -> Array | None:
        return self._words.marks if X is None else self._documents(X).marks

    # Explaining

    def explain(self, text: Any, top: int | None = 10, against: Any = None) -> Any:
        """The words that decided, as a DataFrame with the strongest support first.

        `evidence` is what a word adds to the log odds of the predicted class against the
        runner-up, or against the class `against`. With `top=None` it adds up, with
        `attrs["prior_log_odds"]`, to those log odds. The Gibbs rule is explained as Bayes.
        """
        words, rule = self._words, "bayes" if self.rule == "gibbs" else self.rule
        if top is not None:
            require_counts(top=top)
        documents = self._documents([text] if isinstance(text, str) else text)
        if len(documents) != 1 or len(self._labels) < 2:
            raise DataError("explain takes one document, and a classifier of two classes or more.")
        if against is not None and against not in self._labels:
            raise ModelError(f"against= is {against!r}; the classes are {listing(self._labels)}.")
        counts = words.counts_of(documents)
        joint = self._joint(counts, rule)
        require_possible(joint.max(axis=1))
        chosen = int(self._choices(joint)[0])
        rivals = [int(c) for c in np.argsort(-joint[0], kind="stable") if c != chosen]
        rival = rivals[0] if against is None else self._labels.index(against)
        parts = words.contributions(counts, rule)
        prior = special.xlogy(1, self._shares(self._method(rule)).expected)
        with np.errstate(invalid="ignore"):
            evidence, prior_odds = parts[:, chosen] - parts[:, rival], prior[chosen] - prior[rival]
        label, other = self._labels[chosen], self._labels[rival]
        spelt = dict(zip(documents.terms or (), documents.spellings or (), strict=True))
        names = [spelt.get(words.terms[column], column) for column in counts.indices.tolist()]
        favours = [label if e > 1e-12 else other if e < -1e-12 else None for e in evidence]
        table = pd.DataFrame(
            {"count": counts.data, "evidence": evidence, "favours": favours},
            pd.Index(names, name="word"),
        )
        table = table.iloc[np.argsort(-abs(evidence), kind="stable")[:top]]
        table = table.sort_values("evidence", ascending=False, kind="stable")
        table.attrs = {"label": label, "against": other, "prior_log_odds": float(prior_odds)}
        return table

    def telling_words(self, top: int = 10) -> dict[Any, list[Any]]:
        """For each class, the words that do most to set it apart from the others."""
        require_counts(top=top)
        words = self._words
        logs = words.log_shares(np.arange(len(words.kept)))
        shares = np.exp(logs)
        others = np.maximum(shares.sum(axis=1, keepdims=True) - shares, 1e-300)
        lead = logs - np.log(others / max(len(self._labels) - 1, 1))
        # Scaling by the root of the count, as a z-score does, passes over flukes and mere "the"s.
        telling = lead.T * np.sqrt(words.totals)
        telling *= 1.0 if words.weights is None else words.weights.relevance
        best = np.argsort(-telling, axis=1, kind="stable")[:, :top]
        return {
            label: [words.spellings[word] for word in ranked if scores[word] > 0]
            for label, ranked, scores in zip(self._labels, best, telling, strict=True)
        }

    def _report_sections(self, evaluation: Evaluation) -> list[Section]:
        from bayes_est.classify.text.report import sections

        return sections(self, evaluation)

    def _describe_rows(self, X: Any) -> list[str]:
        """By their weightiest words: reports get passed around, and documents may be private."""
        words, counts = self._words, self._read(X)
        rows = words.exponents(counts, "bayes")
        described = []
        for start, stop in zip(rows.indptr, rows.indptr[1:], strict=False):
            weightiest = rows.indices[start:stop][np.argsort(-rows.data[start:stop])[:8]]
            described.append(" ".join(str(words.spellings[word]) for word in weightiest))
        return [description or "(no known word)" for description in described]

    # Saving

    def _record_parts(self) -> tuple[dict[str, Any], dict[str, Any], dict[str, Array]]:
        settings, arrays = text_record.parts_of(self.training_.summary)
        return settings, {}, arrays

    @classmethod
    def _summary_from(cls, record: Record, classes: Labels) -> Any:
        return text_record.summary_from(record, classes)

    def file_columns(self) -> dict[str, Any]:
        """The column of text is named by whoever saves the classifier."""
        source = self._words.source
        numbers = [] if source.is_text else list(source.terms or ())
        return {"numbers": numbers, "labels": [], "text": [], "known": {}}
