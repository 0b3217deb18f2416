import numpy as np
import pytest

import bayes_est as be
from bayes_est import Prior
from bayes_est.checks.comparison import compare_posteriors

COUNTS = np.array([2, 0, 7, 3, 1, 4, 3, 3])
NEAR, FAR = (be.Poisson(mu=Prior("Gamma", alpha=a, beta=2)) for a in (6, 40))


def test_the_table():
    near, far = NEAR.fit(COUNTS), FAR.fit(COUNTS)
    table = be.compare({"far": far, "near": near, "default": be.Poisson().fit(COUNTS)})
    factor = far.exact().log_evidence - near.exact().log_evidence
    assert table.log_evidence_diff[["far", "near"]].tolist() == pytest.approx([factor, 0])
    gaps = far.exact().loo() - near.exact().loo()
    assert table.elpd_loo_diff["far"] == pytest.approx(gaps.sum())
    assert table.elpd_loo_diff_se["far"] == pytest.approx(gaps.std() * 8**0.5)
    assert np.isnan(table.log_evidence["default"])
    assert "improper" in table.note["default"]


def test_rows_in_another_order_are_lined_up():
    tables = [
        be.compare({"near": NEAR.fit(COUNTS), "far": FAR.fit(y)}) for y in (COUNTS, COUNTS[::-1])
    ]
    assert tables[0].elpd_loo_diff_se["far"] == pytest.approx(tables[1].elpd_loo_diff_se["far"])


def test_one_model_in_two_families():
    y = [1, 0, 1, 1]
    table = be.compare({"coin": be.Bernoulli().fit(y), "labels": be.Categorical().fit(y)})
    np.testing.assert_allclose(table[["log_evidence_diff", "elpd_loo_diff"]], 0, atol=1e-12)


def test_importance_draws_use_psis():
    fit = be.Poisson(mu=Prior("LogNormal", mu=1, sigma=1)).fit(np.tile(COUNTS, 4))
    posteriors = {"sampled": fit.posterior(seed=1, source="importance")}
    row = compare_posteriors({"sampled": fit.problem}, posteriors).loc["sampled"]
    assert row.loo_method == "psis"
    # The sum moves with the draws' mean square, whose Monte Carlo error is about √(2/4000).
    assert row.elpd_loo == pytest.approx(fit.quadrature().loo().sum(), abs=4 * (2 / 4000) ** 0.5)


@pytest.mark.parametrize(
    "other",
    [
        NEAR.fit(COUNTS + 1),
        NEAR.fit(COUNTS[1:]),
        NEAR.fit(COUNTS, weights=2),
        be.Normal().fit(COUNTS),
    ],
)
def test_different_data_is_refused(other):
    with pytest.raises(be.DataError):
        be.compare({"one": NEAR.fit(COUNTS), "other": other})


def test_many_rows_are_given_again():
    y = np.random.default_rng(1).poisson(3, 110_000)
    fits = {"near": NEAR.fit(y), "far": FAR.fit(y)}
    with pytest.raises(be.RowsNeeded):
        be.compare(fits)
    assert be.compare(fits, data=y).elpd_loo["far"] == pytest.approx(
        fits["far"].exact().loo(y).sum()
    )
    with pytest.raises(be.DataError):
        be.compare(fits | {"other": NEAR.fit(y + 1)}, data=y)


def test_tied_rows_are_paired_by_their_groups_or_not_at_all():
    rng = np.random.default_rng(1)
    by, order = rng.integers(2, size=200), rng.permutation(200)
    y = rng.random(200) < 0.2 + 0.6 * by
    firm = be.Bernoulli(p=Prior("Beta", alpha=20, beta=20))

    def error(other):
        return be.compare({"flat": be.Bernoulli().fit(y, by=by), "firm": other}).elpd_loo_diff_se[
            "firm"
        ]

    assert error(firm.fit(y[order], by=by[order])) == pytest.approx(error(firm.fit(y, by=by)))
    assert error(firm.fit(y[order])) == pytest.approx(error(firm.fit(y)))
    assert np.isnan(error(firm.fit(y[order], by=np.arange(200) % 3)))
