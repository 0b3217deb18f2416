import datetime
import errno
import hashlib
import json
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayes_est as be
from bayes_est.storage import netcdf
from bayes_est.storage.record import Record


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


def test_fit_save_load_update_is_one_fit(case, path):
    loaded = be.load(case.fit(slice(50)).save(path))
    assert loaded.estimator == case.estimator
    data, columns = case.parts(case.frame[50:])
    case.check(be.load(loaded.update(data, **columns).save(path)))


def test_classifiers_save_load_and_update(learner, path):
    make, frame = learner
    X, y = frame.drop(columns="kind"), frame["kind"]
    make().fit(X[:50], y[:50]).save(path)
    updated = be.load(path).partial_fit(X[50:], y[50:])
    np.testing.assert_allclose(updated.predict_proba(X), make().fit(X, y).predict_proba(X), 1e-10)


def stored_numbers(path):
    tree = xr.load_datatree(path, engine="h5netcdf")
    arrays = [array.values for node in tree.subtree for array in node.data_vars.values()]
    return np.concatenate([array.ravel() for array in arrays if array.dtype.kind == "f"])


@pytest.mark.parametrize(
    "fit",
    [
        lambda rows: be.Normal().fit(rows[:, 0], by=np.arange(40) % 2),
        lambda rows: be.Normal(sigma=rows[:, 1]).fit(rows[:, 0]),
        lambda rows: be.MvNormal().fit(rows),
        lambda rows: be.LinearRegression().fit(rows[:, 1:], rows[:, 0]),
        lambda rows: be.GaussianClassifier().fit(rows, np.arange(40) % 2),
        lambda rows: be.NaiveBayes().fit(rows, np.arange(40) % 2),
    ],
    ids=["groups", "sigma by row", "vectors", "regression", "Gaussian", "naive"],
)
def test_no_observation_is_in_the_file(fit, path):
    rows = np.random.default_rng(0).normal(100, 5, (40, 3))
    fit(rows).save(path)
    assert len(stored_numbers(path))
    assert not np.isclose(rows[..., None], stored_numbers(path), rtol=1e-12, atol=0).any()
    assert not any(str(value)[:12].encode() in path.read_bytes() for value in rows.flat)


def test_saving_loses_no_digit(path):
    fit = be.Normal().fit(1e12 + np.array([0.25, 0.5, 1.0]))
    updated = be.load(fit.save(path)).update(1e12 + np.array([0.75]))
    assert updated.digest.statistic.scatter[0] == pytest.approx(0.3125, rel=1e-14)


def test_a_loaded_fit_does_what_the_original_did(path, tmp_path):
    counts = [3, 0, 7, 2, 5]
    fit = be.parse("Poisson(mu=LogNormal(mu=1, sigma=2))").fit(counts)
    loaded = be.load(fit.save(path))
    np.testing.assert_array_equal(*(f.sample(seed=1).posterior["mu"] for f in (fit, loaded)))
    ours, theirs = loaded.posterior(seed=1), fit.posterior(seed=1)
    assert ours.predictive().mean() == theirs.predictive().mean()
    np.testing.assert_array_equal(ours.loo(counts), theirs.loo())
    assert loaded.mle()["mu"] == pytest.approx(3.4)
    assert "<html" in loaded.report(tmp_path / "a.html", seed=1).read_text()
    for needs_rows in (ours.loo, loaded.prior_predictive, lambda: loaded.sample(pointwise=True)):
        with pytest.raises(be.RowsNeeded):
            needs_rows()


@pytest.mark.parametrize(
    "groups",
    [
        ["", "1", "nul\0", "表\n"],
        [1, 2.5, 2**60, np.inf],
        [False, True],
        list(pd.to_datetime(["2024-03-01", "2024-03-02"], utc=True)),
        [datetime.date(2024, 3, 1), datetime.date(2024, 3, 2)],
        list(pd.to_timedelta([1, 2], unit="h")),
    ],
    ids=lambda groups: type(groups[0]).__name__,
)
def test_labels_keep_their_type(groups, path):
    by = pd.Series(groups, dtype=object)
    fit = be.Poisson().fit(np.ones(len(groups)), by=by)
    loaded = be.load(fit.save(path))
    assert [(type(g), g) for g in loaded.groups] == [(type(g), g) for g in fit.groups]


def test_an_empty_fit_can_be_saved_and_filled(path):
    loaded = be.load(be.Categorical().fit([], by=[]).save(path))
    assert loaded.update(["a", "b"], by=[1, 1]).labels == ("a", "b")


def test_a_record_comes_back_as_it_was(path):
    settings = {"a": (1, [None, -np.inf]), "b": {1: "x", (2, "y"): True}, "c": {"$tuple": 1}}
    arrays = {
        "a/b": np.arange(6000).reshape(2, -1),
        "words": np.array(["é", "\0", "\ud800"], dtype=object),
        "flags": np.array([True, False]),
        "none": np.zeros((0, 3)),
        "one": np.float32(2),
        "hashes": np.array([2**64 - 1], dtype=np.uint64),
    }
    record = netcdf.read_record(netcdf.write_record(Record("Any", settings, {}, arrays), path))
    assert (record.kind, record.settings) == ("Any", settings)
    for name, array in arrays.items():
        np.testing.assert_array_equal(record.arrays[name], array, strict=True)


def test_the_format_is_as_documented(path):
    be.Poisson().fit([1, 2, 4], by=["a", "b", "b"]).save(path)
    tree = xr.load_datatree(path, engine="h5netcdf")
    contents = json.loads(tree.attrs["contents"])
    assert (tree.attrs["format"], tree.attrs["kind"]) == (2, "Fit")
    assert contents["settings"] == {"estimator": "Poisson()"}
    assert contents["digests"]["data"]["groups"] == {"$tuple": ["a", "b"]}
    assert tree["digest0"]["events"].values.tolist() == [1, 6]
    body, seal, _ = path.read_bytes().rsplit(b"\n", 2)
    assert seal.decode() == f"bayes_est format 2 sha256 {hashlib.sha256(body).hexdigest()}"


def test_any_damage_is_noticed(path):
    content = be.Normal().fit([1, 2, 4]).save(path).read_bytes()
    for place in np.linspace(0, len(content) - 1, 60).astype(int):
        flipped = content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]
        for damaged in (flipped, content[:place]):
            path.write_bytes(damaged)
            with pytest.raises(be.DataError, match=r"damaged|not a fit saved"):
                be.load(path)


def test_a_newer_format_asks_for_an_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(netcdf, "FORMAT", netcdf.FORMAT + 1)
        be.Normal().fit([1, 2, 4]).save(path)
    with pytest.raises(be.DataError, match=r"newer.*Upgrade"):
        be.load(path)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (Record("parse", {}), "has no 'parse'"),
        (Record("Fit", {"estimator": "print(1)"}), "Cannot load"),
        (Record("Fit", {"estimator": "Normal"}), "damaged"),
    ],
)
def test_a_sealed_file_that_makes_no_sense(path, record, message):
    with pytest.raises(be.DataError, match=message):
        be.load(netcdf.write_record(record, path))


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failed_save_leaves_the_old_file(path, monkeypatch, failure):
    old = be.Normal().fit([1, 2, 4]).save(path).read_bytes()

    def half(self, content):
        with self.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise failure

    monkeypatch.setattr(Path, "write_bytes", half)
    with pytest.raises(be.DataError if isinstance(failure, OSError) else KeyboardInterrupt):
        be.Poisson().fit([1]).save(path)
    assert [(each.name, each.read_bytes()) for each in path.parent.iterdir()] == [("fit.nc", old)]


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))", b"It is as it was"),
        ("os.fsync = lambda _: os._exit(9)", b""),
    ],
    ids=["the system refuses more bytes", "the process dies"],
)
def test_a_real_failure_leaves_the_old_file(path, root, mishap, message):
    old = be.Normal().fit([1, 2, 4]).save(path).read_bytes()
    code = (
        "import os, resource, sys, bayes_est as be, bayes_est.storage.saving\n"
        f"fit = be.Poisson().fit([1])\n{mishap}\nfit.save(sys.argv[1])"
    )
    run = subprocess.run([sys.executable, "-B", "-c", code, path], capture_output=True, cwd=root)
    assert run.returncode == (1 if message else 9)
    assert message in run.stderr
    assert path.read_bytes() == old


@pytest.mark.skipif(sys.platform == "win32", reason="needs permission bits")
def test_a_private_file_stays_private(path):
    be.Normal().fit([1, 2, 4]).save(path).chmod(0o600)
    assert stat.S_IMODE(be.Poisson().fit([1]).save(path).stat().st_mode) == 0o600


def test_any_fit_can_be_compared_with_its_update(case):
    from bayes_est.cli.updated import surprises

    for rows in (0, 1, 2, 45):
        assert isinstance(surprises(case.fit(slice(rows)), case.fit()), str)
    assert surprises(case.fit(), case.fit().merge(case.fit())) == ""
