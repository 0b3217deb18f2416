"""Past a limit, the refusal comes before the memory is taken, and names a way out."""

import tracemalloc

import numpy as np
import pytest
import xlsxwriter

import bayes_est as be
from bayes_est.engine import optimise
from bayes_est.inference import problem as fit
from bayes_est.model import text
from bayes_est.results import outcomes
from bayes_est.statistics import limits
from bayes_est.storage import netcdf
from bayes_est.tables import delimited, scan, source, workbook
from bayes_est.tables.tables import read_frame

EACH = np.arange(20_000)


@pytest.mark.parametrize(
    "ask",
    [
        lambda: be.MvNormal().fit(np.zeros((2, 100_000))),
        lambda: be.MvNormal().fit(np.zeros((1000, 1000)), by=EACH[:1000]),
        lambda: be.Categorical().fit(EACH, by=EACH),
        lambda: be.Categorical().fit(iter([EACH, EACH * 0]), by=iter([EACH * 0, EACH])),
        lambda: be.LinearRegression().fit(EACH.astype(str)[:, None], EACH),
        lambda: be.GaussianClassifier().fit(np.zeros((2, 20_000)), [0, 1]),
        lambda: be.Poisson().fit(EACH).exact().draws(10_000, pointwise=True),
    ],
    ids=[
        "covariance",
        "groups of covariances",
        "groups of categories",
        "a merge",
        "levels",
        "classifier",
        "pointwise",
    ],
)
def test_refused_before_memory_is_taken(ask):
    _ = be.GaussianClassifier
    tracemalloc.start()
    try:
        with pytest.raises(be.LimitExceeded):
            ask()
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_limits_of_files(tmp_path, monkeypatch):
    path = tmp_path / "data"
    path.write_text(",".join(["1.5"] * (source.MAX_COLUMNS + 1)))
    with pytest.raises(be.LimitExceeded, match="transpose"):
        read_frame(path)
    path.write_text("t,x\n" + "a" * (delimited.MAX_ROW_BYTES + 1) + ",1\n")
    with pytest.raises(be.LimitExceeded, match="Parquet"):
        read_frame(path)

    path.write_text("x\n1\n2\n")
    monkeypatch.setattr(scan, "MAX_WHOLE_CELLS", 1)
    with pytest.raises(be.LimitExceeded, match="batches"):
        read_frame(path)
    xlsxwriter.Workbook(path).close()
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(be.LimitExceeded, match="CSV"):
        read_frame(path)


def test_a_cell_in_the_far_corner_of_a_sheet(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["x", 1, 2])
        sheet.write("XFD1048576", "stray")
    with pytest.raises(be.LimitExceeded, match="XFD1048576"):
        read_frame(path)


def test_the_manual_states_each_limit(root):
    page = (root / "docs" / "limits.md").read_text()
    for module in (
        limits,
        text,
        source,
        scan,
        delimited,
        workbook,
        netcdf,
        outcomes,
        fit,
        optimise,
    ):
        for name, value in vars(module).items():
            if name.startswith("MAX_"):
                shown = f"{value >> 20:,} MB" if name.endswith("BYTES") else f"{value:,}"
                assert f" {shown} " in page, name
