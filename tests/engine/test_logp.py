"""The short way to a plain variable's density, against PyMC's own compiled one."""

import numpy as np
import pymc as pm
import pytest

import bayes_est as be
from bayes_est.compiler.unroll import evaluate
from bayes_est.engine.logp import log_densities

Y = np.array([0.9, 0.2, 1.4])
PRIORS = {
    "half-normal": lambda: pm.HalfNormal("a", 2),
    "precision": lambda: pm.Normal("a", 1, tau=4),
    "one-element": lambda: pm.Gamma("a", [2.0], [3.0]),
    "out of range": lambda: pm.Uniform("a", 1, 2),
    "negative scale": lambda: pm.Normal("a", 0, -1.0),
    "compound": lambda: pm.CustomDist("a", dist=lambda size: 2 * pm.Exponential.dist(1, size=size)),
}


@pytest.mark.parametrize("prior", PRIORS.values(), ids=PRIORS)
def test_densities_are_pymcs(prior):
    with pm.Model() as model:
        a = prior()
        first = pm.Normal("first", a + a.size, a, observed=Y)
        pm.Poisson("second", pm.math.exp(first) * a, observed=[1, 0, 4])
    value, point = a.type(), np.full(a.type.shape, 0.7)
    values = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs} | {a: value}
    found = evaluate(list(log_densities(values).values()), {value: point})
    plain = pm.model.transform.conditioning.remove_value_transforms(model)
    rvs = [plain[rv.name] for rv in values]
    expected = plain.compile_logp(rvs, sum=False, mode="FAST_COMPILE")({"a": point})
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7)


def test_a_constant_in_single_precision_keeps_the_closed_form():
    sd = np.float32(0.7)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 0, 2 * sd), sd, observed=Y)
    assert be.from_pymc(model).exact()["a"].mean() == pytest.approx(Y.sum() / 3.25)
