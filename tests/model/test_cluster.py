"""Two workers on this machine, reached over loopback only."""

import os

import numpy as np
import pandas as pd
import pytest

import bayes_est as be
from bayes_est.cli import main
from bayes_est.tables.tables import open_table

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            # Without a dashboard the scheduler still serves a status page, by default to anyone.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address=None,
            silence_logs=50,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def address(client):
    return client.scheduler.address


def test_data_frames(case, client):
    case.check(case.estimator.fit(dd.from_pandas(case.frame, npartitions=6), **case.beside))


def test_files(family_case, address, tmp_path, small_batches, fit_file):
    case = family_case
    case.frame.to_csv(path := tmp_path / "data.csv", index=False)
    case.check(fit_file(case.estimator, path, address, **case.beside))


def test_classifiers(learner, client):
    make, frame = learner
    X = frame.drop(columns="kind")
    expected = make().fit(X, frame["kind"]).predict_proba(X)
    spread = make().fit(dd.from_pandas(frame, npartitions=6), "kind")
    np.testing.assert_allclose(spread.predict_proba(X), expected, rtol=1e-10)


def test_a_classifier_with_stated_estimators(client, flowers):
    frame = flowers.assign(petals=np.random.default_rng(0).poisson(5, len(flowers)))
    X = frame.drop(columns="kind")
    classifier = be.NaiveBayes({"petals": be.Poisson(), "width": be.Normal(sigma=1)}, m=2)
    expected = classifier.fit(X, frame["kind"]).predict_proba(X)
    spread = classifier.fit(dd.from_pandas(frame, npartitions=7), "kind")
    np.testing.assert_allclose(spread.predict_proba(X), expected, rtol=1e-10)


@pytest.mark.parametrize("missing", [0, 0.03])
def test_a_classifier_of_arrays(client, missing):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=200)
    X = rng.normal(y[:, None], 1, (200, 4))
    X[rng.random(X.shape) < missing] = np.nan
    spread = be.GaussianClassifier().fit(da.from_array(X, (50, 2)), da.from_array(y, 50))
    expected = be.GaussianClassifier().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(spread.predict_proba(X), expected, rtol=1e-10)


def test_arrays_in_any_chunks(client):
    rng = np.random.default_rng(0)
    rows, groups = rng.normal(1e8, 1, (100, 3)), rng.integers(2, size=100)
    fit = be.MvNormal().fit(da.from_array(rows, (17, 2)), by=da.from_array(groups, 40))
    scatter = np.cov(rows[groups == 1].T, ddof=0) * groups.sum()
    np.testing.assert_allclose(fit.digest.statistic.scatter[1], scatter, rtol=1e-10)


def test_columns_of_one_frame(client):
    frame = dd.from_pandas(pd.DataFrame({"sold": [3, 9, 4], "visits": [10, 12, 5]}), npartitions=3)
    fit = be.Binomial().fit(frame["sold"], trials=frame["visits"])
    assert fit.exact()["p"].mean() == pytest.approx(17 / 29)
    with pytest.raises(be.DataError, match="at most its 5 trials"):
        be.Binomial().fit(frame["sold"], trials=5)


def test_the_command_reads_parquet_on_the_workers(address, tmp_path, small_batches, capsys):
    frame = pd.DataFrame({"y": np.arange(300)})
    frame.to_parquet(path := tmp_path / "a.parquet", row_group_size=40)
    with pytest.raises(SystemExit) as stop:
        main(["fit", "Poisson", str(path), "--scheduler", address, "--seed", "1"])
    out, err = capsys.readouterr()
    assert not stop.value.code
    assert "300 rows" in out
    assert "149.50" in out
    assert "100%" in err


def test_pieces_are_read_elsewhere_and_hold_every_row_once(client, tmp_path, small_batches):
    texts = [f'line\n"{i}", and\nmore' for i in range(60)]
    pd.DataFrame({"t": texts, "x": range(60)}).to_csv(path := tmp_path / "a.csv", index=False)
    with open_table(path) as table:
        scan = table.select(text=["t"])
        parts = scan.reduce(lambda f: [(os.getpid(), list(f["t"]))], list.__add__, client=client)
    assert len(parts) > 4
    assert os.getpid() not in dict(parts)
    assert [text for _, part in parts for text in part] == texts


@pytest.mark.parametrize(
    ("row", "message"),
    [("a,oops", "line 152 .*'oops'"), ("a,-1", "line 152 .*-1"), ("A,1", "'A' differs from 'a'")],
)
def test_a_worker_names_the_line(address, tmp_path, small_batches, fit_file, row, message):
    (path := tmp_path / "a.csv").write_text("g,x\n" + "a,1\n" * 150 + f"{row}\n" + "b,2\n" * 150)
    with pytest.raises(be.DataError, match=message):
        fit_file("Poisson", path, address, by="g")


@pytest.fixture
def fatal(client, tmp_path):
    """Spreads a frame so that the first worker to reach its eighth part dies."""
    marker = tmp_path / "died"

    # Nested, so that it travels by value: workers cannot import this file.
    def die_once(part, partition_info=None):
        if partition_info and partition_info["number"] == 7 and not marker.exists():
            marker.write_text(str(os.getpid()))
            os._exit(1)
        return part

    yield lambda frame: dd.from_pandas(frame, npartitions=16).map_partitions(
        die_once, meta=frame[:0]
    )
    assert int(marker.read_text()) not in client.run(os.getpid).values()
    client.wait_for_workers(2, timeout=60)


def test_a_worker_killed_midway_changes_nothing(fatal):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.normal(5, 2, 3000), "arm": rng.integers(3, size=3000)})
    fit = be.Normal().fit(fatal(frame), by="arm")
    assert fit.n == 3000
    np.testing.assert_allclose(fit.exact()["mu"].mean(), frame.groupby("arm")["y"].mean(), 1e-10)


@pytest.mark.parametrize("make", [be.GaussianClassifier, be.NaiveBayes])
def test_a_killed_worker_changes_no_classifier(fatal, make):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=3000)
    X = pd.DataFrame(rng.normal(y[:, None], 1, (3000, 2)), columns=["a", "b"])
    X = X.mask(rng.random(X.shape) < 0.02)
    spread = make().fit(fatal(X.assign(kind=y)), "kind")
    np.testing.assert_allclose(spread.predict_proba(X), make().fit(X, y).predict_proba(X), 1e-10)


@pytest.mark.parametrize("method", ["p2p", "tasks"])
def test_columns_of_a_shuffled_frame(client, method):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"k": rng.integers(9, size=900), "g": rng.integers(2, size=900)})
    frame = dd.from_pandas(rows.assign(y=10.0 * rows["g"]), npartitions=5)
    frame = frame.sort_values("k", shuffle_method=method)
    for y in (frame["y"], frame["y"] + 0):
        assert be.Normal(sigma=1).fit(y, by=frame["g"]).exact()["mu"].mean().tolist() == [0, 10]
    with pytest.raises(be.DataError, match="one Dask data frame"):
        be.Normal().fit(frame["y"].values, by=frame["g"].values)
