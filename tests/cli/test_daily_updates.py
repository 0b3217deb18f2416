"""`update` as an unattended job: no row is misread, lost or counted twice."""

import gzip
import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

import bayes_est as be
from bayes_est.cli import app

pytestmark = pytest.mark.usefixtures("in_a_folder")


def mean(path="f"):
    return be.load(path).exact()["mu"].mean()


def files():
    found = (path for path in Path().rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path: path.read_bytes() for path in found}


@pytest.fixture
def start(cli, write, presented):
    """Saves a fit with a mean of 11.5 as f."""

    def fit(*options, content="y\n10\n11\n12\n13\n"):
        run = cli("fit", "Normal", write("a.csv", content), "-c", "y", "--save", "f", *options)
        assert run.status == 0, run.err

    return fit


# How files are read


@pytest.mark.parametrize(
    ("options", "first", "later"),
    [
        ("--missing -999", "y\n10\n-999\n13\n", "y\n11\n-999\n12\n"),
        ("--footer 1", "y\n10\n13\n77\n", "y\n11\n12\n99\n"),
        ("--decimal comma", "x;y\na;10,000\nb;13,000\n", "x;y\na;11,000\nb;12,000\n"),
        ("--delimiter :", "x:y\na:10\nb:13\n", "x:y\na:11\nb:12\n"),
    ],
)
def test_an_update_reads_as_the_fit_did(cli, write, start, options, first, later):
    start(*options.split(), content=first)
    run = cli("update", "f", write("b.csv", later))
    assert (be.load("f").n, mean()) == (4, pytest.approx(11.5))
    assert f"Reading as before, with {options.split()[0]}" in run.err


def test_stated_options_overrule_or_add(cli, write, start):
    start("--missing", -999, "--footer", 1, content="y\n10\n13\n77\n")
    cli("update", "f", write("b.csv", "y\n-1\n-999\n11\n"), "--footer", 0, "--missing", -1)
    cli("update", "f", write("c.csv", "y\n-1\n-999\n12\n99\n"))
    assert (be.load("f").n, mean()) == (4, pytest.approx(11.5))
    cli("update", "f", write("d.csv", "y\n-1\n"), "--read-afresh")
    assert mean() == pytest.approx(9)


def test_options_survive_an_update_from_python(cli, write, start):
    start("--missing", -999)
    be.load("f").update([11.5]).save("f")
    cli("update", "f", write("b.csv", "y\n11\n-999\n12\n"))
    assert (be.load("f").n, mean()) == (7, pytest.approx(11.5))
    assert "counted before" in cli("update", "f", "a.csv").err


def test_a_fit_from_python_learns_its_options_from_the_first_update(cli, write):
    be.Normal().fit([10, 13]).save("f")
    cli("update", "f", write("b.csv", "y\n11\n99\n"), "--footer", 1)
    cli("update", "f", write("c.csv", "y\n12\n99\n"))
    assert mean() == pytest.approx(11.5)


def test_predict_reads_as_the_fit_did(cli, write, presented):
    data = write("a.csv", "x,y\n1,2\n2,4.1\n-999,5\n3,5.9\n4,8\n")
    cli("fit", "LinearRegression", data, "--target", "y", "--missing", -999, "--save", "f")
    table = pd.read_csv(io.StringIO(cli("predict", "f", write("b.csv", "x\n2.5\n-999\n")).out))
    assert list(table["mean"]) == pytest.approx([5, np.nan], nan_ok=True)


def test_a_classifier_reads_as_it_did(cli, write):
    rows = "".join(f"{k + x / 10},{k}\n" for k in (1, 2) for x in range(-2, 3))
    options = ["--target", "k", "--labels", "k", "--missing", -999, "--save", "f"]
    assert cli("classify", write("a.csv", "x,k\n" + rows), *options).status == 0
    cli("update", "f", write("b.csv", "x,k\n-999,1\n1,1\n5,-999\n"))
    assert len(be.load("f").classes_) == 2
    table = pd.read_csv(io.StringIO(cli("predict", "f", write("c.csv", "x\n1\n2\n-999\n")).out))
    assert list(table["label"][:2]) == [1, 2]
    assert table["p(1)"][2] == pytest.approx(8 / 14)
    assert "counted before" in cli("update", "f", "a.csv").err


# Repeats


def test_the_same_content_is_counted_once(cli, write, start, monkeypatch):
    start()
    content = b"y\n11\n12\n"
    Path("b.csv").write_bytes(content)
    Path("b.gz").write_bytes(gzip.compress(content))
    assert cli("update", "f", "b.csv").status == 0
    before = files()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    for repeat in ("a.csv", "b.csv", "b.gz", "-"):
        run = cli("update", "f", repeat)
        assert run.status == 2 and "counted before" in run.err and "--again" in run.err
    assert files() == before
    assert cli("update", "f", "b.csv", "--again").status == 0
    assert be.load("f").n == 8


def test_standard_input_is_counted_and_remembered(cli, write, start, monkeypatch):
    start()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"y\n11\n12\n")))
    assert cli("update", "f", "-").status == 0
    assert "as standard input" in cli("update", "f", write("b.csv", "y\n11\n12\n")).err
    assert be.load("f").n == 6


def test_a_file_that_has_grown_is_a_repeat(cli, write, start):
    start()
    run = cli("update", "f", write("a.csv", "y\n10\n11\n12\n13\n14\n"))
    assert "begins with all that was counted" in run.err
    assert cli("update", "f", write("a.csv", "y\n10\n11\n12\n14\n15\n")).status == 0


def test_a_folder_that_has_grown_is_a_repeat(cli, start):
    start()
    Path("days").mkdir()
    pd.DataFrame({"y": [11.0]}).to_parquet("days/1.parquet")
    assert cli("update", "f", "days").status == 0
    pd.DataFrame({"y": [12.0]}).to_parquet("days/2.parquet")
    assert "1.parquet was counted before" in cli("update", "f", "days").err
    assert cli("update", "f", "days/2.parquet").status == 0
    assert be.load("f").n == 6


def test_other_sheets_and_empty_days_are_no_repeats(cli, write, presented):
    with pd.ExcelWriter("a.xlsx") as book:
        for sheet, y in (("may", [10, 13]), ("june", [11, 12])):
            pd.DataFrame({"y": y}).to_excel(book, sheet_name=sheet, index=False)
    cli("fit", "Normal", "a.xlsx", "--sheet", "may", "--save", "f")
    assert cli("update", "f", "a.xlsx").status == 2
    assert cli("update", "f", "a.xlsx", "--sheet", "june").status == 0
    empty = write("b.csv", "y\n")
    assert cli("update", "f", empty, empty).status == 0
    assert (be.load("f").n, mean()) == (4, pytest.approx(11.5))


def test_several_files_are_added_all_or_none(cli, write, start):
    start()
    b, c, bad = write("b.csv", "y\n11\n"), write("c.csv", "y\n12\n"), write("d.csv", "z\n1\n")
    before = files()
    assert cli("update", "f", b, c, bad).status == cli("update", "f", b, c, b).status == 2
    assert files() == before
    assert cli("update", "f", b, c).status == 0
    assert (be.load("f").n, mean()) == (6, pytest.approx(11.5))


# Outputs


def test_one_earlier_copy_stays(cli, write, start):
    start()
    Path("f").chmod(0o600)
    for name in "bc":
        old = Path("f").read_bytes()
        cli("update", "f", write(name, f"y\n{ord(name)}\n"))
        assert Path("f.previous").read_bytes() == old
    start()
    assert (be.load("f").n, be.load("f.previous").n) == (4, 6)
    assert Path("f.previous").stat().st_mode == Path("f").stat().st_mode
    assert {path.name for path in files()} == {"a.csv", "b", "c", "f", "f.previous"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("classify mail --save mail/spam/0.txt", "an input"),
        ("classify mail -o mail/spam/0.txt", "an input"),
        ("classify mail --save linked.txt", "an input"),
        ("classify mail --save f -o f.previous", "the same file"),
        ("fit Normal a.csv --save frozen", "read-only"),
        ("fit Normal f.previous --save f", "an input"),
        ("update frozen a.csv", "read-only"),
        ("predict f a.csv -o frozen", "read-only"),
        ("report f -o f", "an input"),
        ("fit Normal", "DATA is missing"),
        ("fit f a.csv", "is a saved fit"),
        ("fit f --by g", "takes no --by"),
        ("update none a.csv", "no saved fit"),
    ],
)
def test_nothing_precious_is_replaced(cli, write, command, message):
    for kind in ("spam", "ham"):
        Path("mail", kind).mkdir(parents=True)
        for number in range(6):
            write(f"mail/{kind}/{number}.txt", f"{kind} number {number}")
    Path("mail/ham/6.txt").symlink_to(Path(write("linked.txt", "ham")).resolve())
    write("a.csv", "y\n1\n2\n"), write("f.previous", "y\n1\n2\n")
    be.Normal().fit([1, 2, 4]).save("f")
    be.Normal().fit([1, 2, 4]).save("frozen").chmod(0o444)
    before = files()
    run = cli(*command.split())
    assert run.status == 2 and message in run.err
    assert files() == before


# What an update says


def test_only_a_fit_without_a_closed_form_is_sampled_unasked(cli, write, presented):
    be.Poisson().fit([1, 2]).save("f")
    document = json.loads(cli("update", "f", write("a.csv", "3\n"), "--json").out)
    assert document["parameters"]["mu"]["exact_mean"] == pytest.approx(6.5 / 3)
    assert (document["n"], document["verdict"], presented) == (3, None, [])
    be.parse("Poisson(mu=LogNormal(mu=1, sigma=2))").fit([1, 2]).save("g")
    cli("update", "g", "a.csv")
    assert [fit.n for fit in presented] == [3]


@pytest.mark.parametrize(
    "model", ["Normal", "Poisson", "Poisson(mu=LogNormal(mu=1, sigma=2))", "LinearRegression"]
)
@pytest.mark.parametrize("by", [[], ["--by", "g"]])
def test_a_batch_far_from_the_fit_is_noted(cli, write, presented, model, by):
    rng = np.random.default_rng(0)

    def batch(rows, factor=1):
        columns = {"y": rng.poisson(20, rows) * factor, "x": rng.normal(size=rows)}
        return write("a.csv", pd.DataFrame(columns | {"g": rng.integers(3, size=rows)}))

    columns = ["--target", "y", "-c", "x"] if model == "LinearRegression" else ["-c", "y"]
    cli("fit", model, batch(300), *columns, *by, "--save", "f")
    for rows in (1, 5, 1000):
        assert "far outside" not in cli("update", "f", batch(rows)).err
    run = cli("update", "f", batch(3, factor=10))
    assert run.status == 0 and "a.csv is far outside what the fit predicted" in run.err


def test_fit_and_report_take_a_saved_fit(cli):
    be.Normal().fit([10, 11, 12, 13, 9, 14]).save("f")
    document = json.loads(cli("fit", "f", "--json", "--seed", 1).out)
    assert document["parameters"]["mu"]["mle"] == pytest.approx(11.5)
    assert cli("report", "f", "--seed", 1).status == 0
    assert "bayes-est report f --seed 1" in Path("report.html").read_text()


# Options


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_no_option_drops_a_value(cli, name):
    for option in typer.main.get_command(app).commands[name].params:
        if option.opts[0].startswith("-") and not (option.multiple or option.is_flag):
            run = cli(name, option.opts[0], "1", option.opts[-1], "2")
            assert run.status == 2 and "is given 2 times" in run.err


def test_opposite_switches_are_refused(cli):
    assert "given 2 times" in cli("fit", "Normal", "a.csv", "--header", "--no-header").err


def test_a_column_takes_one_family(cli, write):
    data = write("a.csv", "x,k\n1,a\n2,b\n")
    run = cli("classify", data, "--target", "k", "--family", "x=Poisson", "--family", "X=Normal")
    assert run.status == 2 and "one column twice" in run.err
