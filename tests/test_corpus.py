"""posteriordb's models against Stan's reference draws."""

import json
import runpy

import pytest

import bayes_est as be
from tests.conftest import REFERENCE_DATA

CORPUS = REFERENCE_DATA.parent / "corpus"
NAMES = list(json.loads((CORPUS / "reference.json").read_text())) if CORPUS.is_dir() else []
ABSENT = pytest.param(None, marks=pytest.mark.skip(reason="no corpus beside the reference data"))


@pytest.fixture(scope="module")
def models():
    return runpy.run_path(str(CORPUS / "models.py"))["MODELS"]


@pytest.mark.parametrize("name", NAMES or [ABSENT])
def test_the_analytic_side_matches_stan(name, models):
    post = be.from_pymc(models[name]()).posterior(seed=1)
    assert post.source != "mcmc"
    for label, theirs in json.loads((CORPUS / "reference.json").read_text())[name].items():
        if label.partition("[")[0] in (*post, *post.simulated):
            error = theirs["sd"] * (1 / theirs["draws"] + 1 / 4000) ** 0.5
            assert abs(post[label].mean() - theirs["mean"]) < 4.5 * error, label
