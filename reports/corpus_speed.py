"""Effective draws a second on posteriordb's models: `python -m reports.corpus_speed [part ...]`.

Each model runs in a new process. Without parts of names, all run and the table in
docs/performance.md is rewritten.
"""

import runpy
import sys
import time
import warnings
from functools import partial

import numpy as np

import bayes_est as be
from reports.bench import in_new_process, seconds, times
from reports.manual import REFERENCE_DATA, markdown_table, publish

CORPUS = REFERENCE_DATA.parent / "corpus" / "models.py"
SETTINGS = {"draws": 1000, "chains": 4}
EXACT = 4000  # the effective draws that any route but NUTS is counted as
_SLOW = 3.0  # seconds; a quicker call is the best of three


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def fastest(call):
    answer, took = timed(call)
    return answer, min([took, *(timed(call)[1] for _ in range(2 * (took < _SLOW)))])


def measure(name):
    """Rates, by side; the seconds that `mle` takes, and whether it refused; and if it is pooled."""
    import arviz as az
    import nutpie
    import pymc as pm

    warnings.simplefilter("ignore")
    build = runpy.run_path(str(CORPUS))["MODELS"][name]
    names = [rv.name for rv in build().free_RVs]

    def rate(tree, took):
        effective = az.ess(tree, var_names=names)
        return min(float(effective[name].min()) for name in names) / took

    def moments(fit):
        post = be.Fit(fit.problem.statement).posterior(seed=1)
        return [(post[name].mean(), post[name].std()) for name in names]

    fit, compiled = be.from_pymc(build()), nutpie.compile_pymc_model(build())
    fit.sample(seed=2), moments(fit)
    ours, others, theirs = ([build() for _ in range(3)] for _ in range(3))
    options = SETTINGS | {"progressbar": False, "random_seed": 1}
    rates = [
        rate(*fastest(partial(nutpie.sample, compiled, seed=1, progress_bar=False, **SETTINGS))),
        rate(*fastest(partial(fit.sample, seed=1))),
        EXACT / fastest(partial(moments, fit))[1],
        rate(*fastest(lambda: pm.sample(model=theirs.pop(), **options))),
        rate(*fastest(lambda: be.from_pymc(ours.pop()).sample(seed=1))),
        EXACT / fastest(lambda: moments(be.from_pymc(others.pop())))[1],
    ]

    def refuses():
        try:
            return be.from_pymc(build()).mle() is None
        except be.NoOptimum:
            return True

    return rates, timed(refuses), bool(fit.problem.statement.effects)


def ratios(rates):
    nutpie, sample, posterior, pymc, first_sample, first_posterior = rates
    return np.array(
        [sample / nutpie, posterior / nutpie, first_sample / pymc, first_posterior / pymc]
    )


if __name__ == "__main__":
    if not CORPUS.exists():
        print("There is no corpus beside BAYES_EST_REFERENCE_DATA, so its table stays as it is.")
        sys.exit()
    rows, found, pooled = [], [], []
    for name in runpy.run_path(str(CORPUS))["MODELS"]:
        if any(part in name for part in sys.argv[1:] or [""]):
            rates, (refused, took), has_effects = in_new_process(measure, name)
            found.append(ratios(rates))
            pooled.append(has_effects)
            label = name.partition("-")[2].replace("_", " ") + "†" * has_effects
            mle = seconds(took) + " to refuse" * refused
            rows.append([label, f"{rates[0]:,.0f}", *map(times, found[-1]), mle])
            print(" | ".join(rows[-1]), file=sys.stderr, flush=True)
    if not sys.argv[1:]:
        for label, chosen in (("Geometric mean", slice(None)), ("Of hierarchies (†)", pooled)):
            means = np.exp(np.log(found)[chosen].mean(axis=0))
            rows.append([f"**{label}**", "", *map(times, means), ""])
        against = ("Compiled: {} / nutpie", "From the model: {} / `pm.sample`")
        columns = [each.format(f"`{call}`") for each in against for call in ("sample", "posterior")]
        header = ["Model", "nutpie's draws a second", *columns, "`mle`"]
        publish("performance.md", "corpus", markdown_table(header, rows))
