"""Sampling from several threads, through a `scan`, and without nutpie's private class."""

import json
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import nutpie.compile_pymc
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from arviz_stats.base import array_stats
from scipy import signal

import bayes_est as be
from bayes_est.engine import blueprint as models

Y = np.random.default_rng(0).normal(1, 2, 1200)


def smoothed():
    """Linear in its one unknown, so that the posterior is normal."""
    with pm.Model() as model:
        b = pm.Normal("b")
        level = pytensor.scan(
            lambda x, last, b: 0.5 * last + b * x,
            pt.as_tensor(np.roll(Y, 1)),
            pt.zeros(()),
            b,
            return_updates=False,
        )
        pm.Normal("y", level, 2, observed=Y)
    return be.from_pymc(model)


def test_a_long_scan():
    x = signal.lfilter([1], [1, -0.5], np.roll(Y, 1))
    precision = 1 + x @ x / 4
    fit = smoothed()
    run = fit.problem.run(draws=500, seed=0)
    error = run.values["b"].mean() - x @ Y / 4 / precision
    assert abs(error) < 4 / np.sqrt(precision * run.convergence.effective)

    objective = fit.problem.target.density.objective(jacobian=True)
    points = np.linspace(-1, 1, 40).reshape(-1, 1, 1)
    with ThreadPoolExecutor(4) as pool:
        slopes = [slope.item() for _, slope in pool.map(objective, points)]
    np.testing.assert_allclose(slopes, x @ Y / 4 - precision * points.ravel(), rtol=1e-9)


@pytest.mark.parametrize("name", ["arma-arma11", "hmm_example-hmm_example"])
def test_time_series_of_posteriordb(name, reference_data):
    corpus = reference_data.parent / "corpus"
    if not corpus.is_dir():
        pytest.skip("no corpus of models beside the reference data")
    fit = be.from_pymc(runpy.run_path(str(corpus / "models.py"))["MODELS"][name]())
    draws = fit.layout.flatten(fit.problem.run(seed=0).values, lead=2)
    for label, known in json.loads((corpus / "reference.json").read_text())[name].items():
        error = np.hypot(array_stats.mcse(draws[label]), known["sd"] / np.sqrt(known["draws"]))
        assert abs(draws[label].mean() - known["mean"]) < 4 * error


def answers(seed):
    y = np.random.default_rng(seed).gamma(3, 2, (40, 2))
    fit = be.Gamma().fit(y[:, 0]) if seed % 2 else be.MvNormal().fit(y)
    results = [fit.mle(), fit.map(), fit.problem.run(draws=100, seed=seed).values]
    return np.concatenate([np.ravel(result[name]) for result in results for name in result])


def test_threads_give_the_results_of_one_thread():
    """They start with nothing compiled, and so race to compile the same programs."""
    models._PROGRAMS.clear()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(6) as pool:
            together = list(pool.map(answers, range(12)))
    finally:
        sys.setswitchinterval(interval)
    for seed, found in enumerate(together):
        np.testing.assert_array_equal(found, answers(seed))


@pytest.mark.parametrize("change", ["removed", "given other fields"])
def test_sampling_does_without_nutpies_private_class(change, monkeypatch):
    # Steps past the wall diverge, which the public route must report too.
    with pm.Model() as model:
        a = pm.Normal("a", shape=2)
        pm.Potential("wall", pt.switch(a[0] < 2, 0, -np.inf))
        pm.Normal("y", a.sum(), 20, observed=Y[:5])
    fit = be.from_pymc(model)
    direct = fit.problem.run(draws=200, seed=1, target_accept=0.8)
    if change == "removed":
        monkeypatch.delattr(nutpie.compile_pymc, "CompiledPyMCModel")
    else:
        monkeypatch.setattr(nutpie.compile_pymc, "CompiledPyMCModel", lambda: None)
    public = fit.problem.run(draws=200, seed=1, target_accept=0.8)
    np.testing.assert_array_equal(public.values["a"], direct.values["a"])
    assert public.convergence.divergences == direct.convergence.divergences > 0
