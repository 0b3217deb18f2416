"""Where the demo's time goes, from empty caches and from full ones."""

import os
import re
import subprocess
import sys
import tempfile
import time

from reports.manual import ROOT, markdown_table, publish

DEMO = ["report", "Normal", str(ROOT / "models/data/michelson.csv"), "-c", "speed", "--seed", "1"]
STAGES = {"Posterior mean": "Closed form printed", "Verdict": "Verdict", "Report": "Report written"}


def timed(folder):
    """Seconds until each stage's line is printed, and the seconds spent in imports."""
    caches = {"PYTENSOR_FLAGS": f"base_compiledir={folder}"}
    caches |= dict.fromkeys(["NUMBA_CACHE_DIR", "MPLCONFIGDIR", "XDG_CACHE_HOME"], folder)
    command = [sys.executable, "-X", "importtime", "-m", "bayes_est.cli", *DEMO]
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        with subprocess.Popen(
            command, cwd=folder, env=os.environ | caches, stdout=subprocess.PIPE, stderr=log
        ) as demo:
            lines = [(line.decode(), time.perf_counter() - start) for line in demo.stdout]
        log.seek(0)
        imports = sum(map(int, re.findall(r"import time: +(\d+)", log.read()))) / 1e6
    return [*(next(at for line, at in lines if line.startswith(s)) for s in STAGES), imports]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rows = [[name, *(f"{s:.1f} s" for s in timed(folder))] for name in ("Empty", "Full")]
    header = ["Caches", *STAGES.values(), "Of which imports"]
    publish("performance.md", "demo", markdown_table(header, rows))
