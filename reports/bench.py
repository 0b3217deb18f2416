"""Ours beside each peer, on the same data: `python -m reports.bench [name ...]`.

Each side runs in a new process, so its first call includes imports and compilation and its peak
memory is its own. Without names, all run and the table in docs/performance.md is rewritten.
"""

import compileall
import importlib
import math
import multiprocessing
import pkgutil
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from reports import benchmarks
from reports.manual import ROOT, hardware, markdown_table, publish

_SLOW = 20.0  # seconds; a side that takes this long is repeated once, and only if that is judged

for module in pkgutil.iter_modules(benchmarks.__path__):
    importlib.import_module(f"{benchmarks.__name__}.{module.name}")


@dataclass(frozen=True)
class Measurement:
    first: float
    repeat: float
    megabytes: float
    answer: Any


def measure(name: str, side: int) -> Measurement:
    benchmark = benchmarks.BENCHMARKS[name]
    call, times, answers = benchmark.sides()[side], [], []
    slow_repeats = int(benchmark.judged_on == "repeat")
    while len(times) <= (slow_repeats if times and times[0] > _SLOW else benchmark.repeats):
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
        answers = answers or [answer]
        del answer
    who = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    peak = max(resource.getrusage(each).ru_maxrss for each in who)
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    return Measurement(times[0], min(times[1:], default=math.nan), megabytes, answers[0])


def agree(name: str, ours: Any, theirs: Any) -> bool:
    return benchmarks.BENCHMARKS[name].agree(ours, theirs)


def in_new_process(function: Any, *arguments: Any) -> Any:
    # A child inherits its parent's peak memory, so no parent does heavy work or keeps answers.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 20 else f"{ratio:.2g}×" if ratio < 1 else f"{ratio:.1f}×"


def rows_for(name: str) -> list[list[str]]:
    benchmark = benchmarks.BENCHMARKS[name]
    works = [
        benchmark,
        *(replace(benchmark, work=k, target=v) for k, v in benchmark.others.items()),
    ]
    ours, peer, *others = (in_new_process(measure, name, side) for side in range(len(works) + 1))
    return [row(name, *pair, peer) for pair in zip(works, [ours, *others], strict=True)]


def row(
    name: str, benchmark: benchmarks.Benchmark, ours: Measurement, peer: Measurement
) -> list[str]:
    if not in_new_process(agree, name, ours.answer, peer.answer):
        raise SystemExit(f"{name}: the answers differ: {ours.answer} against {peer.answer}")
    ratios = {call: getattr(peer, call) / getattr(ours, call) for call in ("first", "repeat")}
    targets = {benchmark.judged_on: benchmark.target}
    targets |= {"first": benchmark.first_target} if benchmark.first_target else {}
    verdicts = [
        f"{target:g}× {call}: {'met' if ratios[call] >= target else '**missed**'}"
        for call, target in targets.items()
    ]
    cells = [
        benchmark.work,
        benchmark.peer,
        f"{seconds(ours.first)} / {seconds(peer.first)} = {times(ratios['first'])}",
        "not run"
        if math.isnan(ratios["repeat"])
        else f"{seconds(ours.repeat)} / {seconds(peer.repeat)} = {times(ratios['repeat'])}",
        f"{ours.megabytes:,.0f} / {peer.megabytes:,.0f}",
        "; ".join(verdicts),
    ]
    print(" | ".join(cells), file=sys.stderr, flush=True)
    return cells


if __name__ == "__main__":
    compileall.compile_dir(ROOT / "bayes_est", quiet=1)  # as an installer does, and did for peers
    names = sys.argv[1:] or benchmarks.BENCHMARKS
    rows = [cells for name in names for cells in in_new_process(rows_for, name)]
    if not sys.argv[1:]:
        calls = [f"{call} call: ours / peer = speed-up" for call in ("First", "Repeat")]
        table = markdown_table(["Work", "Peer", *calls, "Peak MB: ours / peer", "Target"], rows)
        publish("performance.md", "benchmarks", f"{table}\n\n`make bench` on {hardware()}.")
