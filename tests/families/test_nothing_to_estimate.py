import numpy as np
import pytest
from scipy import stats

import bayes_est as be
from bayes_est.families import REGISTRY


@pytest.mark.parametrize("family", REGISTRY)
def test_the_evidence_is_the_likelihood(family, tmp_path):
    example = REGISTRY[family].examples[0]
    estimator = be.parse(example.model)
    values = estimator.fit(example.data, **example.extras).exact().mode
    known = estimator.replace(prior=None, **{name: values[name] for name in estimator.unknowns})
    fit = known.fit(example.data, **example.extras)
    post = fit.exact()
    assert not list(post) and post.summary().empty and repr(post)
    assert post.log_evidence == pytest.approx(post.loo().sum())  # PyTensor against SciPy
    assert be.load(fit.save(tmp_path / "a.nc")).exact().log_evidence == pytest.approx(
        post.log_evidence
    )
    for ask in (fit.mle, fit.map, fit.sample, fit.summary, fit.crosscheck, post.draws):
        with pytest.raises(be.ModelError, match="nothing to estimate"):
            ask()


@pytest.mark.parametrize("by", [None, ["A", "B", "B"]])
def test_it_is_compared_and_predicts(by):
    y, columns = [3, 9, 4], {"trials": 100, "by": by}
    fits = {"5%": be.Binomial(p=0.05).fit(y, **columns), "any": be.Binomial().fit(y, **columns)}
    table, expected = be.compare(fits), stats.binom(100, 0.05).logpmf(y).sum()
    np.testing.assert_allclose(table.loc["5%", ["log_evidence", "elpd_loo"]].tolist(), expected)
    assert fits["5%"].posterior().predictive(trials=20).pmf(0) == pytest.approx(0.95**20)


def test_known_values_must_make_a_distribution():
    for text in ("Categorical(p=[0.5, 0.6])", "Uniform(lower=2, upper=1)"):
        with pytest.raises(be.ModelError):
            be.parse(text)
