"""Every registered pair is recognised in its own PyMC model."""

import numpy as np
import pytest

import bayes_est as be
from bayes_est.families import REGISTRY

EXAMPLES = [example for family in REGISTRY.values() for example in family.examples]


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
