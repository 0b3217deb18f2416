"""From a data frame to intervals: `from_bambi` against Bambi's own `fit`.

`python -m reports.benchmarks.formulas` gives all the models' CPU times, and their geometric mean.
A process that only states the model in Bambi sets the ceiling that no back end can pass.
"""

import compileall
import resource
import subprocess
import sys
import warnings
from functools import partial

import numpy as np

from reports.benchmarks import benchmark
from reports.benchmarks.formula_models import MODELS, SAMPLING, model
from reports.manual import ROOT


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


def cpu_seconds(call):
    """Of a new process, with its imports."""
    code = f"from reports.benchmarks.formulas import model, sides; {call}"
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == "__main__":
    compileall.compile_dir(ROOT / "bayes_est", quiet=1)  # as an installer does, and did for Bambi
    times = []
    for name in sys.argv[1:] or MODELS:
        calls = f"sides({name!r})[0]()", f"sides({name!r})[1]()", f"model({name!r})"
        times.append([cpu_seconds(call) for call in calls])
        print("{}: {:.1f} s against {:.1f} s; stating it {:.1f} s".format(name, *times[-1]))
    own, peer, stating = np.transpose(times)
    mean, ceiling = (np.exp(np.log(peer / each).mean()) for each in (own, stating))
    print(f"Geometric mean {mean:.1f}×, least {min(peer / own):.1f}×, ceiling {ceiling:.1f}×")
