"""`python crowd.py WORKERS ROUNDS`: in each round, that many processes update the file f at once.

Before each round, one more is killed while it holds the lock. They are forked, to import once.
"""

import multiprocessing
import sys
import time
from pathlib import Path

import bayes_est as be
from bayes_est.cli import main
from bayes_est.cli.stored import StoredFit

FORK = multiprocessing.get_context("fork")


def update(number, barrier):
    Path(f"{number}.csv").write_text(f"batch,y\n{number},1\n{number},2\n")
    barrier.wait()
    main(["update", "f", f"{number}.csv", "-c", "y", "--by", "batch"])


def hang(holding):
    StoredFit.add = lambda *_: (holding.set(), time.sleep(600))
    update(10**6, FORK.Barrier(1))


if __name__ == "__main__":
    workers, rounds = map(int, sys.argv[1:])
    be.Poisson().fit([1, 2], by=[0, 0]).save("f")
    for first in range(1, workers * rounds, workers):
        holding, barrier = FORK.Event(), FORK.Barrier(workers)
        (victim := FORK.Process(target=hang, args=(holding,), daemon=True)).start()
        assert holding.wait(60)
        numbers = range(first, first + workers)
        crowd = [FORK.Process(target=update, args=(n, barrier), daemon=True) for n in numbers]
        for process in crowd:
            process.start()
        victim.kill()
        for process in crowd:
            process.join(120)
            assert process.exitcode == 0
