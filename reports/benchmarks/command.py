import subprocess
import sys

from reports.benchmarks import benchmark


def _running(*arguments):
    return lambda: subprocess.run([sys.executable, *arguments], capture_output=True).returncode


@benchmark(
    "`bayes-est --help`",
    "importing NumPy",
    0.5,
    agree=lambda ours, theirs: ours == theirs == 0,
    repeats=20,
)
def command_help():
    return _running("-m", "bayes_est.cli", "--help"), _running("-c", "import numpy")
