"""scikit-learn's contract for TextClassifier, and its checks of a transformer's names."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_validate
from sklearn.utils import estimator_checks

import bayes_est as be
from bayes_est.classify.text import documents as text_documents

TEXTS, LABELS = ["cheap pills", "lunch at noon", "cheap lunch", "noon"] * 2, [1, 0, 1, 0] * 2


@pytest.mark.parametrize("weighting", ["tfidf", "counts"])
def test_check_estimator(weighting, monkeypatch):
    # The checks give fractions, which the textbook model would refuse before anything is checked.
    monkeypatch.setattr(text_documents, "COUNTS", text_documents.NON_NEGATIVE)
    results = estimator_checks.check_estimator(
        be.TextClassifier(weighting=weighting),
        expected_failed_checks={"check_decision_proba_consistency": "it gives negative counts"},
        on_skip=None,
    )
    assert sum(result["status"] == "passed" for result in results) > 55


@pytest.mark.parametrize("weighting", ["tfidf", "counts"])
def test_metadata_is_routed(weighting):
    with sklearn.config_context(enable_metadata_routing=True):
        classifier = be.TextClassifier(weighting=weighting).set_fit_request(sample_weight=True)
        classifier.set_partial_fit_request(classes=True).set_score_request(sample_weight=False)
        assert classifier.get_metadata_routing().partial_fit.requests["classes"] is True
        weights = {"sample_weight": np.full(8, 3.0)}
        found = cross_validate(
            classifier, TEXTS, LABELS, cv=2, params=weights, return_estimator=True
        )
    assert found["estimator"][0].class_count_.tolist() == [6, 6]
    assert hasattr(classifier, "partial_fit") == (weighting == "counts")


def test_a_saved_classifier_keeps_its_languages_case(tmp_path):
    classifier = be.TextClassifier(weighting="counts", language="turkish", stem=False)
    loaded = be.load(classifier.fit(["ışık", "karanlık"], [0, 1]).save(tmp_path / "words.nc"))
    assert_allclose(loaded.predict_proba(["IŞIK"]), [[2 / 3, 1 / 3]])
    assert set(loaded.partial_fit(["Işık"], [0]).vocabulary_) == {"ışık", "karanlık"}


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_set_output_transform_pandas,
    ],
)
def test_the_whiteners_names(check):
    check("Whitener", be.Whitener())
