import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, special, stats
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import bayes_est as be
from bayes_est.classify.text.weights import LabelledDocuments, Tuning
from reports import text_accuracy

WEIGHTINGS = pytest.mark.parametrize("weighting", ["tfidf", "counts"])
SMALL = (["aa aa bb", "aa cc", "aa aa", "bb cc cc", "cc bb", "bb bb aa"], list("xxxyyy"))
NEW = ["aa bb", "cc", "aa aa cc zz"]


def simulated(n, seed, words=60, classes=3, length=12, signal=0.6):
    """Documents from one fixed set of topics."""
    topics = np.random.default_rng(0).normal(0, signal, (classes, words))
    shares = special.softmax(topics - np.log(np.arange(words) + 1), axis=1)
    rng = np.random.default_rng(seed)
    y = rng.choice(classes, n, p=special.softmax(np.arange(classes) / 2))
    counts = rng.multinomial(rng.poisson(length, n), shares[y])
    names = np.array([f"w{word:03}" for word in range(words)])
    return [" ".join(np.repeat(names, row)) for row in counts], y, counts


TEXTS, Y, COUNTS = simulated(150, 1)
TEST, _, TEST_COUNTS = simulated(20, 2)


def test_bayes_rule_is_the_dirichlet_multinomial():
    clf = be.TextClassifier(weighting="counts", smoothing=0.5).fit(sparse.csc_matrix(COUNTS), Y)
    expected = [
        stats.dirichlet_multinomial.logpmf(TEST_COUNTS, a, TEST_COUNTS.sum(axis=1))
        for a in (COUNTS[label == Y].sum(axis=0) + 0.5 for label in range(3))
    ]
    expected = np.transpose(expected) + np.log((np.bincount(Y) + 1) / (len(Y) + 3))
    np.testing.assert_allclose(clf.predict_joint_log_proba(TEST_COUNTS), expected, rtol=1e-11)


def test_map_rule_is_scikit_learns_laplace():
    peer = make_pipeline(CountVectorizer(), MultinomialNB(class_prior=[0.2, 0.3, 0.5]))
    ours = be.TextClassifier(weighting="counts", rule="map", class_prior=[0.2, 0.3, 0.5])
    np.testing.assert_allclose(*(m.fit(TEXTS, Y).predict_proba(TEST) for m in (ours, peer)), 1e-10)


@WEIGHTINGS
def test_mle_with_zero_counts(weighting):
    clf = be.TextClassifier(weighting=weighting, rule="mle").fit([[2, 0], [0, 2]], [0, 1])
    assert clf.predict_proba([[1, 0]]).tolist() == [[1, 0]]
    with pytest.raises(be.DataError, match=r"Row 1 .* impossible"):
        clf.predict([[1, 0], [1, 1]])


@WEIGHTINGS
@pytest.mark.parametrize("rule", ["bayes", "map", "mle"])
def test_unknown_words_give_the_prior_and_change_nothing(weighting, rule):
    clf = be.TextClassifier(weighting=weighting, rule=rule).fit(TEXTS, Y)
    before = pickle.dumps(clf)
    found = clf.predict_proba(["nothing known", "", None, np.nan, "w001", "w001 novel"])
    np.testing.assert_allclose(found[:4], [clf.class_prior_] * 4)
    np.testing.assert_allclose(found[4], found[5])
    assert pickle.dumps(clf) == before
    assert clf.predict_proba([]).shape == (0, 3)


def test_partial_fit_equals_fit():
    whole = be.TextClassifier(weighting="counts", min_count=8).fit(TEXTS, Y)
    pieces = clone(whole).partial_fit([""], [0], sample_weight=[0])
    for row in np.argsort(-Y):
        pieces.partial_fit([TEXTS[row]], [Y[row]])
    pieces.partial_fit([], [])
    assert pieces.vocabulary_ == whole.vocabulary_
    assert len(whole.vocabulary_) == (COUNTS.sum(axis=0) >= 8).sum() < 60
    np.testing.assert_allclose(pieces.predict_proba(TEST), whole.predict_proba(TEST), rtol=1e-12)
    with pytest.raises(be.ModelError, match="changed since fit"):
        pieces.set_params(stem=True).partial_fit(["more"], [0])


def test_partial_fit_is_not_offered_where_it_would_differ():
    clf = be.TextClassifier().fit(*SMALL)
    assert not hasattr(clf, "partial_fit")
    with pytest.raises(be.BayesEstError, match="weighting='counts'"):
        clf.set_params(weighting="counts").partial_fit(*SMALL)


@WEIGHTINGS
def test_the_form_of_the_data_plays_no_part(weighting):
    def probabilities(X, y=Y, test=TEST, **more):
        clf = be.TextClassifier(weighting=weighting, min_count=2)
        return clf.fit(X, y, **more).predict_proba(test)

    names = [f"w{word:03}" for word in range(60)]
    batches = ((TEXTS[start : start + 40], Y[start : start + 40]) for start in range(0, 150, 40))
    for found in (
        probabilities(TEXTS[::-1], Y[::-1]),
        probabilities(np.array(TEXTS)),
        probabilities(pl.Series(TEXTS)),
        probabilities(pd.DataFrame({"body": TEXTS, "label": Y}), "label"),
        probabilities(batches, None),
        probabilities(sparse.coo_array(COUNTS), test=sparse.csr_matrix(TEST_COUNTS)),
        probabilities(
            pd.DataFrame(COUNTS, columns=names),
            test=pd.DataFrame(TEST_COUNTS, columns=names).iloc[:, ::-1],
        ),
    ):
        np.testing.assert_allclose(found, probabilities(TEXTS), rtol=1e-7)
    weights = np.arange(150) % 3
    repeated = probabilities(np.repeat(TEXTS, weights), np.repeat(Y, weights))
    np.testing.assert_allclose(probabilities(TEXTS, sample_weight=weights), repeated, rtol=1e-7)


@WEIGHTINGS
def test_a_wide_matrix_stays_sparse(weighting):
    rows = 200_000
    y = np.arange(rows) % 2
    X = sparse.csr_array(
        (np.ones(rows), np.arange(rows) % 1000, np.arange(rows + 1)), (rows, 10**6)
    )
    assert be.TextClassifier(weighting=weighting).fit(X, y).score(X, y) == 1


def test_leaving_out_by_subtraction_matches_deleting_the_document():
    _, y, counts = simulated(60, 3, words=300)
    y, counts = np.sort(y), counts[np.argsort(y)][:, counts.any(axis=0)]
    training = LabelledDocuments(
        sparse.csr_array(counts, dtype=float), y, np.ones(60), np.arange(60)
    )
    tuning, weighted = Tuning(training, 0, None), TfidfTransformer().fit_transform(counts**0.5)
    for row in range(0, 60, 7):
        others = np.arange(60) != row
        totals = np.array([weighted.toarray()[others & (y == c)].sum(axis=0) for c in range(3)])
        shares = totals / totals.mean(axis=1, keepdims=True)
        relevance = np.sqrt(np.maximum(1 - stats.entropy(shares + 0.1, base=3), 1e-4))
        known = counts[row] * counts[others].any(axis=0)
        new = TfidfTransformer().fit(counts[others]).transform([known**0.5]).toarray()
        np.testing.assert_allclose(tuning._new[[row]].toarray(), new * relevance, atol=1e-9)
        cells = slice(*tuning._new.indptr[row : row + 2])
        own = shares[y[row], tuning._new.indices[cells]]
        np.testing.assert_allclose(tuning._own_shares[cells], own, atol=1e-9)


def test_probabilities_are_calibrated_even_when_words_repeat():
    train, y, _ = simulated(2000, 4, words=400, length=20, signal=0.4)
    test, truth, _ = simulated(2000, 5, words=400, length=20, signal=0.4)

    def overconfidence(weighting):
        clf = be.TextClassifier(weighting=weighting).fit([f"{text} " * 5 for text in train], y)
        p = clf.predict_proba([f"{text} " * 5 for text in test])
        gaps = p.max(axis=1) - (p.argmax(axis=1) == truth)
        return gaps.mean() / stats.sem(gaps) / np.sqrt(2)  # the training set errs as much

    assert abs(overconfidence("tfidf")) < 4 < overconfidence("counts")


def test_labels_that_are_noise_give_the_prior():
    texts, y, _ = simulated(1000, 6, words=2000, signal=0)
    clf = be.TextClassifier().fit(texts, y)
    fresh = clf.predict_proba(simulated(200, 7, words=2000, signal=0)[0])
    assert abs(fresh - clf.class_prior_).mean() < 0.05


@WEIGHTINGS
@pytest.mark.parametrize(
    ("texts", "labels", "expected"),
    [
        (["good film", "bad film"], [1, 0], 1),
        (["good", "bad", "awful", "poor"], [1, 0, 0, 0], None),
        (["good film"] * 9 + ["bad film"] * 30, [1] * 9 + [0] * 30, 1),
        (["good film", "good film"], [0, 1], None),
        (["good film", ""], [1, 0], None),
        (["good", "good"], [0, 1], None),
        (["good film"], [1], 1),
    ],
)
def test_tiny_corpora(weighting, texts, labels, expected):
    clf = be.TextClassifier(weighting=weighting).fit(texts, labels)
    p = clf.predict_proba(["good"])[0]
    assert p[-1] >= clf.class_prior_[-1] - 1e-9
    assert expected is None or clf.predict(["good"])[0] == expected


@WEIGHTINGS
def test_a_declared_class_keeps_a_share(weighting):
    clf = be.TextClassifier(weighting=weighting, classes=list("wxy")).fit(*SMALL)
    p = clf.predict_proba(["", "aa"])
    assert p[0, 0] == pytest.approx(1 / 9)
    assert 0 < p[1, 0] < p[1, 1]


@WEIGHTINGS
def test_gibbs_draws_have_the_posteriors_mean_log_density(weighting):
    clf = be.TextClassifier(weighting=weighting, class_prior="uniform").fit(*SMALL)
    words, rng = clf._words, np.random.default_rng(1)
    a = clf.word_count_ + clf.smoothing_[:, None]
    mean_logs = special.digamma(a) - special.digamma(a.sum(axis=1, keepdims=True))
    for text in ("aa aa bb", "aa bb cc"):
        rows = clf._read([text] * 4000)
        expected = words.plug_in(rows[:1], mean_logs.T, "bayes")[0]
        for drawn in (words.drawn_for_each(rows, rng), words.drawn(rows[:1], rng, 4000)[:, 0]):
            assert (abs(drawn.mean(axis=0) - expected) < 4 * stats.sem(drawn)).all()
    clf.set_params(rule="gibbs", random_state=1)
    assert set(clf.predict(["bb aa"] * 200)) == {"x", "y"}
    assert clf.posterior_predictive(NEW, draws=5).posterior["p"].shape == (4, 5, 3, 2)


@WEIGHTINGS
def test_pymc_agrees(weighting):
    clf = be.TextClassifier(weighting=weighting, random_state=1).fit(*SMALL)
    check = clf.crosscheck(NEW, seed=1)
    assert check.verdict == "agree"
    assert (check.table.check == "probability").any()
    assert [variable.name for variable in clf.model_.observed_RVs] == ["class", "words"]
    # The cross-check holds 4,000 effective draws, so a probability's error is under 0.5/√4000.
    for rule, tolerance in (("map", 1e-6), ("mle", 1e-6), ("bayes", 4 * 0.5 / np.sqrt(4000))):
        closed = clf.set_params(rule=rule, engine="auto").predict_proba(NEW)
        found = clf.set_params(engine="pymc").predict_proba(NEW)
        np.testing.assert_allclose(found, closed, atol=tolerance)


def test_a_faint_prior_is_scaled_up_to_one_that_can_be_sampled():
    """NUTS all but stalls under a Dirichlet whose counts are near zero."""
    texts = ["cheap pills", "cheap loans", "at noon", "noon"]
    clf = be.TextClassifier(smoothing=0.003).fit(texts, list("ssmm"))
    assert clf.smoothing_.min() == pytest.approx(1)
    assert clf.smoothing_.mean() / clf.word_count_.sum() < 0.003
    assert clf.crosscheck(seed=1).verdict == "agree"


@WEIGHTINGS
@pytest.mark.parametrize("rule", ["bayes", "map"])
def test_explanations_add_up(weighting, rule):
    clf = be.TextClassifier(weighting=weighting, rule=rule).fit(TEXTS, Y)
    table, logs = clf.explain(TEST[0], top=None), clf.predict_log_proba(TEST[:1])[0]
    assert [table.attrs["against"], table.attrs["label"]] == list(np.argsort(logs)[-2:])
    odds = table.evidence.sum() + table.attrs["prior_log_odds"]
    assert odds == pytest.approx(np.diff(np.sort(logs))[-1])
    assert table["count"].sum() == len(TEST[0].split())
    assert clf.explain("unheard of").empty


def test_words_are_shown_as_they_were_written():
    texts = ["the puppies barked", "the puppies ran", "the kitties purred", "the kitties ran"]
    clf = be.TextClassifier(stem=True).fit(texts, ["dog", "dog", "cat", "cat"])
    assert clf.telling_words(1) == {"cat": ["kitties"], "dog": ["puppies"]}
    assert clf.explain("the Puppy ran", top=1).favours.to_dict() == {"puppy": "dog"}


@WEIGHTINGS
@pytest.mark.parametrize("X", [TEXTS, sparse.csr_array(COUNTS)], ids=["text", "matrix"])
def test_saving(weighting, X, tmp_path):
    options = {"weighting": weighting, "stem": True, "stop_words": {"w002"}, "min_count": 6}
    clf = be.TextClassifier(**options).fit(X[:100], Y[:100])
    loaded = be.load(clf.save(tmp_path / "words.nc"))
    np.testing.assert_allclose(loaded.predict_proba(X), clf.predict_proba(X), rtol=1e-12)
    assert loaded.telling_words() == clf.telling_words()
    assert not any(100 in np.shape(array) for array in clf.to_record().arrays.values())
    if weighting == "counts":
        updated, whole = loaded.partial_fit(X[100:], Y[100:]), clf.fit(X, Y)
        np.testing.assert_allclose(updated.predict_proba(X), whole.predict_proba(X), rtol=1e-12)


@WEIGHTINGS
def test_a_saved_file_does_not_spell_out_a_document(weighting):
    clf = be.TextClassifier(weighting=weighting)
    clf.fit(["the vault code is zebra", "hello", "unlabelled"], ["a", "b", None])
    assert list(clf.to_record().arrays["terms"]) == ["code", "hello", "is", "the", "vault", "zebra"]


def test_works_inside_scikit_learn():
    pipeline = make_pipeline(CountVectorizer(), be.TextClassifier())
    np.testing.assert_allclose(*(cross_val_score(m, TEXTS, Y) for m in (pipeline, pipeline[-1])))


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({}, "one string", "list of documents"),
        ({}, ["a", 3], "row 1"),
        ({}, [b"a", b"b"], "decode bytes"),
        ({}, ["a", "b", "c"], "3 rows"),
        ({}, pd.DataFrame({"a": ["x", "y"], "b": ["x", "y"]}), "one column of text"),
        ({}, ["", "?"], "no word"),
        ({"weighting": "counts", "min_count": 2}, ["a", "b"], "min_count"),
        ({}, [[1, 0], [0, -1]], "row 1 .* column 1"),
        ({}, [[1, np.nan], [0, 1]], "row 0"),
        ({"weighting": "counts"}, [[1, 0], [0, 1.5]], "whole number"),
        ({"weighting": "bm25"}, ["a", "b"], "weighting must"),
        ({"smoothing": 0}, ["a", "b"], "positive"),
        ({"min_count": 0}, ["a", "b"], "min_count"),
    ],
)
def test_bad_input(options, X, message):
    with pytest.raises(be.BayesEstError, match=message):
        be.TextClassifier(**options).fit(X, [0, 1])


def test_refusals_after_fitting():
    with pytest.raises(be.DataError, match="60 columns, but X is text"):
        be.TextClassifier().fit(COUNTS, Y).predict(TEST)
    large = be.TextClassifier().fit(*simulated(300, 1, words=1000)[:2])
    assert len(large.model_.coords["words_category"]) == len(large.vocabulary_) > 250
    with pytest.raises(be.LimitExceeded, match="min_count"):
        large.crosscheck()
    with pytest.raises(be.LimitExceeded, match="min_count"):
        large.set_params(engine="pymc").predict(TEST)


def test_newsgroups_by_date(reference_data):
    corpus = text_accuracy.newsgroups(reference_data / "20newsgroups.parquet")
    accuracy, log_loss = text_accuracy.scores(be.TextClassifier(), *text_accuracy.by_date(corpus))
    assert accuracy >= 0.835
    assert log_loss <= 0.60
