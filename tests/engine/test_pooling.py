import numpy as np
import pytensor.tensor as pt
import pytest

from bayes_est.compiler.unroll import evaluate
from bayes_est.engine.pooling import PooledVectors


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("k", [2, 3, 4])
def test_correlated_effects_are_measured_from_their_conditional_posterior(k, centred):
    rng, places = np.random.default_rng(k), np.arange(5 * k).reshape(5, k)
    root, rows = np.tril(rng.uniform(0.5, 2, (k, k))), rng.normal(size=(5, 7, k))
    (centre, pull, z), precision = rng.normal(size=(3, 5, k)), rows.mT @ rows
    given = map(pt.as_tensor, (root, pull, precision))
    pooled = PooledVectors(places, pt.as_tensor(centre) if centred else None, *given)

    def value(move, at):
        return evaluate([move(pt.as_tensor(at))], {})[0]

    own = np.eye(k) if centred else root
    prior = np.linalg.inv(root @ root.T) if centred else np.eye(k)
    covariance = np.linalg.inv(prior + own.T @ precision @ own)
    mean = np.matvec(covariance, pull @ own + centred * centre @ prior)
    np.testing.assert_allclose(value(pooled.backward, 0 * z), mean)
    stretch = np.stack([value(pooled.backward, 0 * z + e) - mean for e in np.eye(k)], axis=-1)
    np.testing.assert_allclose(stretch @ stretch.mT, covariance)
    assert value(pooled.log_jac_det, z) == pytest.approx(np.linalg.slogdet(stretch)[1].sum())
    np.testing.assert_allclose(value(pooled.forward, value(pooled.backward, z)), z)
