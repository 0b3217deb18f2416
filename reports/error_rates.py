"""How often the cross-check is wrong: `python -m reports.error_rates [runs]`.

Each run takes the next registered pair, resamples its example to 5, 30 or 500 rows, and runs the
cross-check at default settings. The sampler's own draws are then spoilt in one element, chosen at
random, and checked again.
"""

import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import xarray as xr

import bayes_est as be
from bayes_est.families import REGISTRY
from reports.manual import markdown_table, publish

EXAMPLES = [example for family in REGISTRY.values() for example in family.examples]


def resampled_fit(run, rng):
    example = EXAMPLES[run % len(EXAMPLES)]
    rows = rng.integers(len(example.data), size=rng.choice([5, 30, 500]))
    extras = {name: np.asarray(column)[rows] for name, column in example.extras.items()}
    return be.parse(example.model).fit(np.asarray(example.data)[rows], **extras)


def spoilt(fit, values, rng, change):
    """With one element's draws changed: a number, a share, or a diagonal entry of a matrix."""
    name = rng.choice(fit.problem.target.variables)
    draws = values[name].copy()
    index = (..., *[rng.integers(draws.shape[-1])] * (draws.ndim - 2))
    before = draws[index].copy()
    draws[index] = change(before)
    if name in fit.problem.target.density.program.simplexes:
        others = np.arange(draws.shape[-1]) != index[-1]
        draws[..., others] *= ((1 - draws[index]) / (1 - before))[..., None]
    return tree(fit, {each: values[each] for each in fit.problem.target.variables} | {name: draws})


def tree(fit, values):
    return xr.DataTree.from_dict({"posterior": fit.layout.dataset(values)})


def decorrelated(run, rng):
    """Right marginals, but independent where the posterior's correlation is 0.1 to 0.9."""
    r = rng.uniform(0.1, 0.9) * rng.choice([-1, 1])
    fit = be.MvNormal(cov=[[1, r], [r, 1]]).fit(rng.normal(size=(20, 2)))
    mu = fit.problem.run_long_enough(run).values["mu"]
    mu[..., 1] = mu[:, ::-1, 1]
    return fit.crosscheck(samples=tree(fit, {"mu": mu}), seed=run).verdict


def one_run(run):
    rng = np.random.default_rng(run)
    fit = resampled_fit(run, rng)
    check = fit.crosscheck(seed=run)
    side = rng.choice([-1, 1])
    faults = {
        "Shifted by 0.1 posterior sd": lambda x: x + side * 0.1 * x.std(),
        "10% too wide": lambda x: x.mean() + 1.1 * (x - x.mean()),
    }
    verdicts = {"Right": check.verdict}
    for fault, change in faults.items():
        samples = spoilt(fit, check.run.values, rng, change)
        verdicts[fault] = fit.crosscheck(samples=samples, seed=run).verdict
    verdicts["Right marginals, wrong correlation"] = decorrelated(run, rng)
    if check.verdict != "agree":
        print(f"run {run}, {fit.title}, {fit.n} rows: {check.reason}", file=sys.stderr)
    return verdicts


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 28 * len(EXAMPLES)
    counts = defaultdict(Counter)
    with ProcessPoolExecutor() as pool:
        for verdicts in pool.map(one_run, range(runs), chunksize=10):
            for draws, verdict in verdicts.items():
                counts[draws][verdict] += 1
    outcomes = ["agree", "disagree", "inconclusive"]
    rows = [[draws, *(f"{c[v] / runs:.1%}" for v in outcomes)] for draws, c in counts.items()]
    note = f"`python -m reports.error_rates`: {runs:,} runs over {len(EXAMPLES)} conjugate pairs."
    publish(
        "crosscheck.md", "error-rates", f"{markdown_table(['Draws', *outcomes], rows)}\n\n{note}"
    )
    right = counts.pop("Right")
    if right["disagree"] > 0.01 * runs or any(c["disagree"] < 0.9 * runs for c in counts.values()):
        raise SystemExit("The error rates are outside their limits of 1% and 90%.")
