"""Every registered pair is recognised in its own PyMC model."""

import numpy as np
import pytest

import bayes_est as be
from bayes_est.families import REGISTRY

FAMILIES = [family for family in REGISTRY.values() if not family.wraps]
EXAMPLES = [example for family in FAMILIES for example in family.examples]


@pytest.mark.parametrize("grouped", [False, True], ids=["pooled", "by group"])
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.model[:70])
def test_the_model_of_a_fit_has_its_closed_form(example, grouped):
    by = np.arange(len(example.data)) % 2 if grouped else None
    fit = be.parse(example.model).fit(example.data, by=by, **example.extras)
    own = be.from_pymc(fit.model)
    expected, found = fit.exact(), own.exact()
    assert list(found) and set(found) == set(expected)
    for name in expected:
        for moment in ("mean", "std"):
            ours, theirs = (getattr(each[name], moment)() for each in (found, expected))
            np.testing.assert_allclose(ours, theirs, rtol=1e-9)
        np.testing.assert_allclose(found.mode[name], expected.mode[name], rtol=1e-9)
        assert found.layout.dims.get(name, ()) == expected.layout.dims[name]
    assert found.log_evidence == pytest.approx(expected.log_evidence, rel=1e-10)
    np.testing.assert_allclose(found.loo(), expected.loo(), rtol=1e-9)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_a_default_prior_is_recognised_too(family):
    example = family.examples[0]
    estimator = be.parse(example.model)
    fit = estimator.replace(prior=None, **dict.fromkeys(estimator.priors)).fit(
        example.data, **example.extras
    )
    found = be.from_pymc(fit.model).exact()
    for name, marginal in fit.exact().items():
        np.testing.assert_allclose(found[name].mean(), marginal.mean(), rtol=1e-9)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_every_family_with_statistics_collapses(family):
    """With as many unknown parameters as it allows, under priors that are not conjugate."""
    example = family.examples[0]
    estimator = be.parse(example.model)
    unknown = {parameter.name: parameter.domain.flat() for parameter in family.parameters}
    unknown = estimator.replace(
        **dict.fromkeys(set(estimator.arguments) - set(family.options)) | unknown
    )
    estimator = estimator if unknown.why_no_statistics else unknown
    fit = estimator.fit(example.data, weights=3, **example.extras)
    own = be.from_pymc(fit.model)
    assert f"The {fit.n} rows of y are replaced by 1 set of sufficient statistics." in own.route
