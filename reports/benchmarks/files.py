"""Reading and reducing large files. `python -m reports.large_files` measures the whole command."""

import contextlib
import io

from reports.benchmarks import benchmark
from reports.large_files import large_file


def _sides(kind, rows):
    path = large_file(kind, rows)

    def ours():
        from bayes_est.cli.source import fit_file
        from bayes_est.tables.options import ReadOptions

        with contextlib.redirect_stderr(io.StringIO()):
            fit, _ = fit_file("Normal", str(path), ["height"], {}, ReadOptions())
        moments = fit.digest.shaped
        return fit.n, moments.mean, moments.scatter / (fit.n - 1)

    def peer():
        import duckdb

        with duckdb.connect() as connection:
            connection.execute("SET enable_progress_bar = false")
            table = getattr(connection, f"read_{kind}")(str(path))
            return table.aggregate("count(height), avg(height), var_samp(height)").fetchall()[0]

    return ours, peer


@benchmark(
    "Read and reduce 1e8 rows of Parquet", "DuckDB count, mean, variance", 0.5, first_target=1
)
def read_parquet():
    return _sides("parquet", 100_000_000)


@benchmark("Read and reduce 1e7 rows of CSV", "DuckDB count, mean, variance", 0.5, first_target=1)
def read_csv():
    return _sides("csv", 10_000_000)
