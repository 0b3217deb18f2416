"""Batches, in any order and from any source, give the fit of all the rows."""

import gzip
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayes_est as be
from bayes_est.tables.options import ReadOptions
from bayes_est.tables.tables import read_frame


def shuffled_batches(frame, seed):
    rng = np.random.default_rng(seed)
    edges = [0, 0, 1, *np.sort(rng.integers(1, len(frame), 6)), len(frame)]
    return (frame[edges[i] : edges[i + 1]] for i in rng.permutation(len(edges) - 1))


def test_batches_in_any_order(case):
    case.check(case.estimator.fit(shuffled_batches(case.frame, 0), **case.beside))


def test_classifiers_from_batches_in_any_order(learner):
    make, frame = learner
    X = frame.drop(columns="kind")
    expected = make().fit(X, frame["kind"]).predict_proba(X)
    streamed = make().fit(shuffled_batches(frame, 0), "kind")
    np.testing.assert_allclose(streamed.predict_proba(X), expected, rtol=1e-10)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_files_in_batches(family_case, kind, tmp_path, small_batches, fit_file):
    case = family_case
    getattr(case.frame, f"to_{kind}")(path := tmp_path / f"data.{kind}", index=False)
    case.check(fit_file(case.estimator, path, **case.beside))


SALES = pd.DataFrame({"sold": [3, 9, 4], "visits": [10, 12, 5]})
HALVES = [SALES[:2], SALES[2:]]


@pytest.mark.parametrize(
    "arguments",
    [
        lambda: ((half["sold"] for half in HALVES), (half["visits"] for half in HALVES)),
        lambda: (({"data": h["sold"], "trials": h["visits"]} for h in HALVES), None),
        lambda: ((pl.from_pandas(half) for half in HALVES), "visits"),
        lambda: (map(pa.RecordBatch.from_pandas, HALVES), "visits"),
        lambda: (iter([3, 9, 4]), iter([10, 12, 5])),
        lambda: (iter([[3, 9], [], [4]]), 9),
    ],
    ids=["two iterators", "dicts", "Polars", "Arrow", "single values", "one number"],
)
def test_forms_of_batches(arguments):
    data, trials = arguments()
    assert be.Binomial().fit(data, trials=trials).exact()["p"].mean() == pytest.approx(17 / 29)


def test_a_likelihood_that_keeps_every_row(tmp_path, small_batches, fit_file):
    times = np.random.default_rng(0).weibull(2, 60)
    pd.DataFrame({"t": times}).to_csv(path := tmp_path / "a.csv", index=False)
    fit = fit_file("Weibull", path)
    np.testing.assert_array_equal(fit.digest.rows.y, times)
    for declined in (
        lambda: be.Weibull().fit(iter([times])),
        lambda: fit.update(iter([times])),
        lambda: fit.save(tmp_path / "fit.nc"),
    ):
        with pytest.raises(be.ModelError, match="no sufficient statistics"):
            declined()


def test_update_takes_batches():
    fit = be.Poisson().fit([1, 2]).update(iter([[3], [4, 5]]))
    assert fit.exact()["mu"].mean() == pytest.approx(15.5 / 5)


@pytest.mark.parametrize(
    ("data", "beside", "message"),
    [
        ([[1, 2], [3, -4]], {}, "row 1 of batch 1.*-4"),
        ([], {}, "used up"),
        ([[1], [2]], {"by": ["a", "b"]}, "name of a column"),
        ([[1], [2]], {"by": "arm"}, "no column 'arm'"),
        ([[1], [2]], {"by": iter([["a"]])}, "by ended"),
    ],
)
def test_bad_batches(data, beside, message):
    with pytest.raises(be.DataError, match=message):
        be.Poisson().fit(iter(data), **beside)


def test_a_long_stream_keeps_an_even_sample_in_bounded_memory():
    size, batches = 200_000, 100
    tracemalloc.start()
    fit = be.Normal().fit(np.arange(size * i, size * (i + 1), 1.0) for i in range(batches))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size * batches * 8 / 8
    assert fit.exact()["mu"].mean() == pytest.approx((size * batches - 1) / 2, rel=1e-14)
    tenths, _ = np.histogram(fit.digest.rows.y, 10, (0, size * batches))
    assert abs(tenths - 10_000).max() < 400  # four standard errors of a simple random sample


ROWS = "".join(f"g{i % 3},{i}\n" for i in range(200))


@pytest.mark.parametrize(
    "content",
    [
        f"g,x\n{ROWS}".encode(),
        f"g,x\n{ROWS}Total,19900\n".encode(),
        gzip.compress(f"Title\r\n\r\ng,x\n{ROWS}g,x\n".encode()),
        f'g,x\n{ROWS}"two\nlines",\n'.encode(),
        gzip.compress(f'Title\ng,x\n"two\nlines",\n{ROWS}'.encode()),
        f'g,x\n5" nail,\n{ROWS}'.encode(),
    ],
    ids=["clean", "totals", "untidy gzip", "a quoted line end", "that in gzip", "a stray quote"],
)
def test_large_files_are_tidied_too(content, tmp_path, small_batches):
    (path := tmp_path / "a.csv").write_bytes(content)
    assert list(read_frame(path)["x"].dropna()) == list(range(200))


def test_a_large_file_is_asked_about_too(tmp_path, small_batches):
    (path := tmp_path / "a.csv").write_text(f"g,x\n{ROWS}Total,19900\n")
    for options in (ReadOptions(), ReadOptions(footer=1), ReadOptions(totals="drop")):
        assert len(read_frame(path, options, ["x"])) == 200
    assert len(read_frame(path, ReadOptions(footer=51))) == 150
    path.write_text(f"g,x\n{ROWS}\nG1,3\n{ROWS}")
    with pytest.raises(be.DataError, match=r"line 203 .*'G1' differs from 'g1'"):
        read_frame(path)


def test_a_regression_codes_a_few_rows_at_a_time(tmp_path, monkeypatch, fit_file):
    monkeypatch.setattr("bayes_est.cli.source._CODED_CELLS", 50)
    frame = pd.DataFrame({"g": [f"g{i // 30}" for i in range(90)], "y": np.arange(90.0)})
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    beta = fit_file("LinearRegression", path, y="y").exact()["beta"].mean()
    np.testing.assert_allclose(beta, [14.5, 30, 60], rtol=1e-12)
    frame.replace(70.0, np.inf).to_csv(path, index=False)
    with pytest.raises(be.DataError, match="line 72 "):
        fit_file("LinearRegression", path, y="y")
