"""Peak memory of `bayes-est fit` on large files: `python -m reports.large_files`.

The files, about 1.2 GB in all, are made once under reports/built/ and kept for later runs.
"""

import json
import os
import subprocess
import sys

from reports.manual import ROOT, hardware, markdown_table, publish

SIZES = {"parquet": 100_000_000, "csv": 10_000_000}
MOST_MEGABYTES = 1000
_ROWS_AT_ONCE = 1_000_000


def large_file(kind, rows):
    """Made by another process, whose memory then counts for neither side of a comparison."""
    path = ROOT / "reports" / "built" / "large" / f"heights-{rows}.{kind}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        code = f"from reports.large_files import write; write({str(path)!r}, {kind!r}, {rows})"
        subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
    return path


def write(path, kind, rows):
    from pathlib import Path

    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    from bayes_est.storage.output import replacing

    rng = np.random.default_rng(0)
    schema = pa.schema({"site": pa.int64(), "height": pa.float64()})
    writer = pyarrow.csv.CSVWriter if kind == "csv" else pyarrow.parquet.ParquetWriter
    with replacing(Path(path)) as temporary, writer(str(temporary), schema) as file:
        for _ in range(rows // _ROWS_AT_ONCE):
            columns = [rng.integers(20, size=_ROWS_AT_ONCE), rng.normal(170, 7, _ROWS_AT_ONCE)]
            file.write_table(pa.table(columns, schema=schema))


def peak_megabytes(kind, rows):
    """Of the whole command: reading, optimising, sampling and the cross-check."""
    arguments = ["fit", "Normal", large_file(kind, rows), "-c", "height", "--json", "--seed", "1"]
    command = [sys.executable, "-m", "bayes_est.cli", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status or (result := json.loads(output))["n"] != rows or result["verdict"] != "agree":
        raise SystemExit(f"The fit of {rows:,} rows of {kind} failed: {output.decode()}")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


if __name__ == "__main__":
    table = []
    for kind, size in SIZES.items():
        for rows in (size // 10, size):
            peak, on_disk = peak_megabytes(kind, rows), large_file(kind, rows).stat().st_size
            if peak > MOST_MEGABYTES:
                raise SystemExit(f"{rows:,} rows of {kind} took {peak:,.0f} MB.")
            name = "CSV" if kind == "csv" else "Parquet"
            table.append([name, f"{rows:,}", f"{on_disk / 2**20:,.0f}", f"{peak:,.0f}"])
    text = markdown_table(["Format", "Rows", "File, MB", "Peak memory, MB"], table)
    text += f"\n\n`python -m reports.large_files` on {hardware()}."
    publish("large-data.md", "memory", text)
