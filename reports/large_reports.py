"""Large reports beside the demo: `python -m reports.large_reports [name ...]`.

Each runs in a new process, imports included. Without names, all run and the table in
docs/performance.md is rewritten.
"""

import compileall
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import bayes_est as be
from reports.demo_time import DEMO
from reports.manual import ROOT, markdown_table, publish

MOST_DEMOS, MOST_MEGABYTES = 5, 1000
rng = np.random.default_rng(0)


def _report(fit):
    """A report that was quick because nothing confirmed it would not count."""
    page = Path(fit.report("report.html", seed=1)).read_text()
    if (verdict := re.search(r"Verdict: (\w+)", page)[1]) != "agree":
        raise SystemExit(f"The verdict is {verdict}.")


def pooled_means():
    """Report of 300 pooled means, 6,000 rows"""
    group = rng.integers(300, size=6000)
    population = be.Prior(
        "Normal", mu=be.Prior("Normal", mu=0, sigma=10), sigma=be.Prior("HalfNormal", sigma=5)
    )
    y = rng.normal(rng.normal(3, 1, 300)[group], 2)
    _report(be.Normal(mu=population).fit(y, by=group, shared=["sigma"]))


def pooled_rates():
    """Report of 300 pooled rates"""
    trials, size = rng.integers(20, 500, 300), be.Prior("HalfNormal", sigma=50)
    successes = rng.binomial(trials, rng.beta(6, 40, 300))
    estimator = be.Binomial(p=be.Prior("Beta", alpha=size, beta=size))
    _report(estimator.fit(successes, trials=trials, by=np.arange(300)))


def _outcomes():
    X = rng.normal(size=(30_000, 10))
    return X, 1 * (rng.logistic(size=len(X)) < X @ rng.normal(0, 0.5, 10) - 1)


def logistic():
    """Report of a logistic model in PyMC, 30,000 rows × 10"""
    import pymc as pm

    X, y = _outcomes()
    with pm.Model() as model:
        eta = pm.Normal("a", 0, 2) + X @ pm.Normal("b", 0, 2, shape=10)
        pm.Bernoulli("y", logit_p=eta, observed=y)
    _report(be.from_pymc(model))


def logistic_formula():
    """The same from a formula"""
    import bambi as bmb
    import pandas as pd

    X, y = _outcomes()
    rows = pd.DataFrame(X).add_prefix("x")
    _report(be.from_bambi(bmb.Model(f"y ~ {' + '.join(rows)}", rows.assign(y=y), "bernoulli")))


def _table():
    return rng.normal(size=(2000, 50)) @ (np.eye(50) + rng.normal(0, 0.1, (50, 50)))


def mvnormal():
    """`mle`, `map` and `exact` of an `MvNormal`, 2,000 rows × 50"""
    fit = be.MvNormal().fit(_table())
    fit.mle(), fit.map(), fit.exact().summary()


def mvnormal_report():
    """Its report"""
    _report(be.MvNormal().fit(_table()))


def classifier():
    """Report of a `GaussianClassifier`, 2,000 rows × 50"""
    y = rng.integers(3, size=2000)
    X = _table() + rng.normal(0, 0.3, (3, 50))[y]
    be.GaussianClassifier().fit(X, y).report("report.html", X, y)


def _cdf_above_zero(draw, observe):
    import pymc as pm

    x = rng.normal(size=2000)
    y = draw(x)
    x, y = x[y > 0][:500], y[y > 0][:500]
    with pm.Model() as model:
        observe(pm, pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * x, observed=y)
    be.from_pymc(model).posterior(seed=1).predictive().cdf(y)


def truncated():
    """`posterior` and predictive `cdf` of a truncated normal regression, 500 rows"""
    _cdf_above_zero(
        lambda x: rng.normal(1 + x, 2),
        lambda pm, mu, **y: pm.TruncatedNormal("y", mu, pm.HalfNormal("sigma", 5), lower=0, **y),
    )


def truncated_counts():
    """The same of a Poisson regression without its zeros"""
    _cdf_above_zero(
        lambda x: rng.poisson(np.exp(x)),
        lambda pm, mu, **y: pm.Truncated("y", pm.Poisson.dist(pm.math.exp(mu)), lower=1, **y),
    )


CASES = [pooled_means, pooled_rates, logistic, logistic_formula, mvnormal, mvnormal_report]
CASES = {case.__name__: case for case in (*CASES, classifier, truncated, truncated_counts)}


def measured(*arguments):
    """Seconds, CPU seconds and peak megabytes of a new Python process."""
    with tempfile.TemporaryDirectory() as folder:
        start, env = time.perf_counter(), os.environ | {"PYTHONPATH": str(ROOT)}
        command = [sys.executable, *arguments]
        with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments[-1]} failed.")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def row(work, seconds, cpu, megabytes, demo):
    met = seconds <= MOST_DEMOS * demo and megabytes < MOST_MEGABYTES
    figures = f"{seconds:.1f}", f"{cpu:.1f}", f"{seconds / demo:.1f}×", f"{megabytes:,.0f}"
    cells = [work, *figures, "met" if met else "**missed**"]
    print(" | ".join(cells), file=sys.stderr, flush=True)
    return cells


if __name__ == "__main__":
    compileall.compile_dir(ROOT / "bayes_est", quiet=1)  # as an installer does
    demo = min(measured("-m", "bayes_est.cli", *DEMO) for _ in range(2))
    rows = [row("The demo", *demo, demo[0])]
    for name in sys.argv[1:] or CASES:
        found = measured("-c", f"from reports.large_reports import CASES; CASES[{name!r}]()")
        rows.append(row(CASES[name].__doc__, *found, demo[0]))
    if not sys.argv[1:]:
        target = f"Within {MOST_DEMOS}× and {MOST_MEGABYTES:,} MB"
        header = ["Work", "Seconds", "CPU seconds", "Times the demo", "Peak MB", target]
        publish("performance.md", "large", markdown_table(header, rows))
