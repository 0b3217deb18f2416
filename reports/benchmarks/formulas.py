"""From a data frame to intervals: `from_bambi` against Bambi's own `fit`.

`python -m reports.benchmarks.formulas` gives all the models' CPU times, and their geometric mean.
"""

import resource
import subprocess
import sys
import warnings
from functools import partial

import numpy as np

from reports.benchmarks import benchmark
from reports.benchmarks.formula_models import MODELS, SAMPLING, model


def ours(name, rows):
    import bayes_est as be

    post = be.from_bambi(model(name, rows)).posterior(seed=1)
    return {key: np.array(marginal.interval(0.95)) for key, marginal in post.items()}


def bambis(name, rows):
    draws = model(name, rows).fit(**SAMPLING).posterior
    return {key: np.quantile(draws[key], [0.025, 0.975], axis=(0, 1)) for key in draws.data_vars}


def intervals_agree(first, second):
    return first.keys() == second.keys() and all(
        np.all(abs(ends - second[key]) < 0.15 * (ends[1] - ends[0])) for key, ends in first.items()
    )


def sides(name):
    warnings.simplefilter("ignore")
    rows = MODELS[name][0]()
    return partial(ours, name, rows), partial(bambis, name, rows)


for name in ("bernoulli", "negative_binomial", "groups"):
    both = partial(sides, name)
    both.__name__ = f"formula_{name}"
    work = f"`from_bambi` to intervals, `{MODELS[name][1][0]}`".replace("|", r"\|")
    benchmark(work, "Bambi's `fit`, nutpie", 3, intervals_agree, "first", repeats=1)(both)


def cpu_seconds(name, side):
    """Of a new process, with its imports."""
    code = f"from reports.benchmarks.formulas import sides; sides({name!r})[{side}]()"
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    ratios = []
    for name in sys.argv[1:] or MODELS:
        first, second = (cpu_seconds(name, side) for side in (0, 1))
        ratios.append(second / first)
        print(f"{name}: {first:.1f} s against {second:.1f} s, {ratios[-1]:.1f}×", flush=True)
    print(f"Geometric mean {np.exp(np.log(ratios).mean()):.1f}×, least {min(ratios):.1f}×")
