"""The sections of a classifier's report that are about words."""

from typing import Any

import numpy as np

from bayes_est.base.text import counted
from bayes_est.classify.core.evaluation import Evaluation, take
from bayes_est.reporting.page import Finding, Item, Section, Table, Text

_MISTAKES_SHOWN = 8


def sections(classifier: Any, evaluation: Evaluation) -> list[Section]:
    return [_telling_words(classifier, evaluation), _vocabulary(classifier, evaluation)]


def _telling_words(classifier: Any, evaluation: Evaluation) -> Section:
    rows = [
        [str(label), ", ".join(map(str, words)) or "none"]
        for label, words in classifier.telling_words(12).items()
    ]
    caption = (
        "Words that are common in a class and rare in the others, the most telling first. Names, "
        "addresses or boilerplate here mean that the classifier knows a class by its sources, "
        "and will do worse when they change."
    )
    items: list[Item] = [Table(["Class", "Words"], rows, caption, text_columns=2)]
    # Under cross-validation the mistakes were made by other fits, whose words are not these.
    if not evaluation.folds and (mistakes := _mistakes(classifier, evaluation)):
        header = ["True class", "Chosen", "Words for the chosen", "Words for the true"]
        items.append(Table(header, mistakes, "What decided the surest mistakes.", text_columns=4))
    return Section("Telling words", items)


def _mistakes(classifier: Any, evaluation: Evaluation) -> list[list[str]]:
    rule, truth = evaluation.rule, evaluation.truth
    if rule != classifier.rule or rule == "gibbs":
        return []
    wrong = np.flatnonzero(evaluation.choices(rule) != truth)
    surest = wrong[np.argsort(evaluation.log_probabilities[rule][wrong, truth[wrong]])]
    rows = []
    for row in surest[:_MISTAKES_SHOWN]:
        true = classifier._labels[truth[row]]
        table = classifier.explain(take(evaluation.X, np.array([row])), top=None, against=true)
        sides = (table.index[table.evidence > 0][:5], table.index[table.evidence < 0][::-1][:5])
        rows.append(
            [str(true), str(table.attrs["label"]), *(", ".join(map(str, s)) for s in sides)]
        )
    return rows


def _vocabulary(classifier: Any, evaluation: Evaluation) -> Section:
    words = classifier._words
    tokeniser = words.reader.tokeniser
    steps = [f"The vocabulary has {counted(len(words.kept), 'word')}."]
    if classifier.min_count > 1:
        steps.append(f"Each occurs at least {classifier.min_count} times in training.")
    if words.source.is_text:
        stemming = f"stemmed as {tokeniser.stemmer}" if tokeniser.stemmer else "not stemmed"
        stops = counted(len(tokeniser.stop_words), "stop word")
        steps.append(f"Words are case-folded and {stemming}, and their order is ignored.")
        steps += [f"The list of those to leave out has {stops}."] if tokeniser.stop_words else []
    if words.weights is None:
        model = (
            "Every occurrence of a word counts as independent evidence, under a Dirichlet prior "
            f"of {words.smoothing[0]:.3g} for each word. That makes the probabilities of long "
            "documents too extreme; weighting='tfidf' corrects for it."
        )
    else:
        prior = words.smoothing.sum() * len(words.kept)
        share = prior / (prior + words.totals.sum())
        model = (
            "Words are weighted by tf-idf, and by how well they separate the classes. Leaving out "
            f"one training document at a time gave a temperature of {words.weights.temperature:.3g}"
            f" and a bias for each class. The prior holds {share:.0%}"
            " of each class's weight."
        )
    findings = []
    if blank := int(np.count_nonzero(np.diff(classifier._read(evaluation.X).indptr) == 0)):
        text = f"No known word, so only the class prior to go by: {counted(blank, 'document')}."
        findings.append(Finding(text, "caution" if blank > len(evaluation.truth) / 20 else "plain"))
    return Section("From text to counts", [Text(" ".join(steps)), Text(model)], findings)
