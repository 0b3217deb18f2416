"""From a data frame to intervals: `from_bambi` against Bambi's own `fit`, in new processes.

`python -m reports.benchmarks.formulas` rewrites the table in docs/regression.md. Each clock starts
with the rows in hand, before Bambi is imported. PyTensor keeps what it compiles on disk, so Bambi
is timed twice: on rows that it has not seen, and then on the same again.
"""

import compileall
import subprocess
import sys
import time
import warnings

import numpy as np

from reports.benchmarks.formula_models import MODELS, SAMPLING, model
from reports.manual import ROOT, hardware, markdown_table, publish


def ours(name, rows):
    import bayes_est as be

    post = be.from_bambi(model(name, rows)).posterior(seed=1)
    return {key: np.array(marginal.interval(0.95)) for key, marginal in post.items()}


def bambis(name, rows):
    draws = model(name, rows).fit(**SAMPLING).posterior
    return {key: np.quantile(draws[key], [0.025, 0.975], axis=(0, 1)) for key in draws.data_vars}


def timed(work, name, seed):
    """The seed shuffles the rows, which makes them new to any cache."""
    warnings.simplefilter("ignore")
    rows = MODELS[name][0]().sample(frac=1, random_state=seed, ignore_index=True)
    start = time.perf_counter()
    work(name, rows)
    print(time.perf_counter() - start)


def seconds(work, name, seed):
    code = f"from {__spec__.name} import *; timed({work.__name__}, {name!r}, {seed})"
    ran = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    return float(ran.stdout.split()[-1])


if __name__ == "__main__":
    compileall.compile_dir(ROOT / "bayes_est", quiet=1)  # as an installer does, and did for Bambi
    times = []
    for name in sys.argv[1:] or MODELS:
        seed = int(np.random.default_rng().integers(1, 2**31))
        for work in (ours, bambis):  # each has then met the formula, on other rows
            seconds(work, name, 0)
        times.append([seconds(work, name, seed) for work in (ours, bambis, bambis, model)])
        print(name, np.round(times[-1], 2), file=sys.stderr, flush=True)
    own, means = np.array(times)[:, :1], np.exp(np.log(times).mean(axis=0))
    works = ["`from_bambi`", "Bambi's `fit`, new rows", "Bambi's `fit`, the same rows again"]
    rows = [
        [work, f"{mean:.1f} s", f"{mean / means[0]:.1f}×", f"{least:.1f}×"]
        for work, mean, least in zip(
            [*works, "Only importing Bambi and stating the model"],
            means,
            (times / own).min(axis=0),
            strict=True,
        )
    ]
    table = markdown_table(["Work", "Geometric mean", "Over ours", "Least over ours"], rows)
    if sys.argv[1:]:
        print(table)
    else:
        publish("regression.md", "formula times", f"{table}\n\nOn {hardware()}.")
