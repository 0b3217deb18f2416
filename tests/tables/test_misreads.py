"""No row, label or number of a file is changed without a word, in any format or at any size."""

import csv
import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_est as be
from bayes_est.tables.options import ReadOptions
from bayes_est.tables.tables import open_table, read_frame

FORMATS = ("csv", "xlsx", "parquet")
SALES = [20.1, 18.4, 25.3, 19.9, 17.5, 21.2]  # 122.4
SHOPS = [[f"shop {i}", x] for i, x in enumerate(SALES)]
BIG = 1234567890123456781


def save(path, header, rows):
    if path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *rows])
    elif path.suffix == ".xlsx":
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate([header, *rows]):
                sheet.write_row(number, 0, row)
    else:
        pq.write_table(pa.table(list(map(list, zip(*rows, strict=True))), header), path, 17)
    return path


@pytest.fixture(params=FORMATS)
def table(request, tmp_path):
    return lambda header, rows: save(tmp_path / f"a.{request.param}", header, rows)


@pytest.fixture
def text(tmp_path):
    def write(content):
        (path := tmp_path / "a.csv").write_text(content)
        return path

    return write


def column(path, name, **options):
    return list(read_frame(path, ReadOptions(**options), [name])[name].dropna())


@pytest.mark.parametrize(
    "foot",
    [
        [["Total sales", 122]],
        [["Mean", 20.4], ["Std Dev", 2.73]],
        [["All", 122.4]],
        [["Average price", 20.4]],
        [["Total", 122.4], [None, None], ["Source: the till", None]],
        [["Min", 17.5], ["Max", 25.3], ["Sum", 122.4], ["Count", 6]],
    ],
    ids=lambda foot: foot[0][0],
)
def test_summaries_that_add_up_are_left_out(table, foot):
    assert column(table(["shop", "x"], SHOPS + foot), "x") == SALES


@pytest.mark.parametrize(
    "foot",
    [
        [["Total sales", 131]],
        [["Total sales", 900]],
        [["Mean", 23.17], ["Std Dev", 3.31]],
        [["Median", 20.0]],
        [["Min", 17.5], ["Max", 25.3]],
        [["Total", 122.4], ["Tax", 24.48]],
        [["Mean", 20.4], ["N", 6]],
        [["Average", 20.4], ["SE", 1.1]],
        [["Yhteensä", 122], ["Keskiarvo", 20.4]],
    ],
    ids=str,
)
def test_rows_that_look_like_summaries_stop_the_reading(table, foot):
    path = table(["shop", "x"], SHOPS + foot)
    with pytest.raises(be.DataError, match=r"(line 8|row 8 of sheet|row 7 of a\.p).*--totals"):
        column(path, "x")
    assert column(path, "x", totals="keep") == SALES + [x for _, x in foot]


def test_a_total_and_a_remark_below_a_large_file(text):
    rows = "".join(f"s{i},{i % 101},{'z' * 300}\n" for i in range(110_000))
    total = sum(i % 101 for i in range(110_000))
    path = text(f"shop,x,pad\n{rows}Total,{total},\nSource: the till\n")
    assert sum(column(path, "x")) == total


def test_a_label_beside_the_sum(text):
    rows = "".join(f"a,2,{x / 2},{x}\n" for x in SALES)
    assert column(text(f"item,count,price,x\n{rows},,Total,122.4\n"), "x") == SALES


@pytest.mark.parametrize("name", ["Total Recall", "Max", "Average", "All"])
def test_a_name_like_a_summary_stays_above_a_real_total(table, name):
    rows = [*SHOPS[:3], [name, 3.0], *SHOPS[3:]]
    assert column(table(["shop", "x"], [*rows, ["Total", 125.4]]), "x") == [x for _, x in rows]


@pytest.mark.parametrize("used", [["profit"], ["company", "year", "profit"]])
def test_a_company_named_total_is_not_dropped(table, used):
    rows = [[c, 2015 + i // 2, 3.5 * i + 1] for i, c in enumerate(["BP", "Total"] * 6)]
    path = table(["company", "year", "profit"], rows)
    with pytest.raises(be.DataError, match=r"'Total'.*--totals keep"):
        read_frame(path, columns=used)
    assert len(read_frame(path, ReadOptions(totals="keep"), used)) == 12


def test_a_sum_in_an_unused_column_proves_nothing(table):
    path = table(["company", "staff", "x"], [["BP", 2, 1.5], ["Eni", 3, 7.0], ["Total", 5, 2.0]])
    with pytest.raises(be.DataError, match="--totals"):
        column(path, "x")


def test_a_row_is_empty_only_if_every_column_is(table):
    rows = [[1.5, None, 1], [None, None, 2], [None, None, None], [2.5, 3, None]]
    frame = read_frame(table(["x", "a", "b"], rows), columns=["x"])
    np.testing.assert_array_equal(frame["x"], [1.5, np.nan, 2.5])


@pytest.mark.parametrize("index", [range(6), list("abcdef")])
@pytest.mark.parametrize("names", [["text", "spam"], ["spam"]])
def test_a_label_that_is_also_a_name_is_no_header(tmp_path, index, names):
    frame = pd.DataFrame({"text": list("uvwxyz"), "spam": ["ham"] * 3 + ["spam", "ham", "spam"]})
    frame[names].set_axis(index).to_csv(path := tmp_path / "a.csv")
    assert column(path, "spam") == list(frame["spam"])


def test_a_label_is_not_found_as_a_column(text):
    with pytest.raises(be.DataError, match="no column 'spam'"):
        column(text("text,kind\nhi,ham\nbuy,spam\nyo,ham\n"), "spam")


@pytest.mark.parametrize("used", [["price"], ["price", "choices", "share"], ["price", "choices"]])
def test_a_list_in_another_column_settles_no_decimal_mark(text, used):
    path = text('price,choices,share\n"1,234","1,2",0.5\n"2,500","2,3",0.5\n')
    with pytest.raises(be.DataError, match=r"'1,234'.*--decimal"):
        read_frame(path, columns=used)
    assert column(path, "price", decimal="point") == [1234, 2500]


def test_an_unused_column_settles_no_decimal_mark(text):
    with pytest.raises(be.DataError, match="--decimal"):
        column(text("price;choices\n1,234;1,2\n"), "price")


@pytest.mark.parametrize("top", ['"height\n(cm)",g\n', '"A title\non two lines"\nheight (cm),g\n'])
def test_a_line_break_above_the_data(text, top):
    assert column(text(f"{top}170,a\n180,b\n"), "height (cm)") == [170, 180]


def test_a_name_that_starts_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~a.csv").write_text("x\n1\n")
    assert column("~a.csv", "x") == [1]


@pytest.mark.parametrize(
    "pair", [("3.1", "3.10"), ("7", "007"), (str(BIG), str(BIG + 1)), ("1000", "1e3")], ids=str
)
@pytest.mark.parametrize("above", [0, 20_001])
def test_labels_keep_their_digits_anywhere(table, fit_file, pair, above):
    rows = [["1", 1.0]] * above + [[pair[0], 2.0], [None, 3.0], [pair[1], 4.0]]
    groups = fit_file("Poisson", table(["g", "x"], rows), columns=["x"], by="g").digest.groups
    assert set(map(str, groups)) - {"1"} == set(pair)


@pytest.mark.parametrize("gap", [[], [[None, 7]]])
@pytest.mark.parametrize("first", [BIG, 2**63 + 1])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_long_identifiers(tmp_path, fit_file, kind, first, gap):
    ids, x = zip(*[[first, 1], [first + 1, 2], *gap], strict=True)
    pq.write_table(pa.table({"id": pa.array(ids, pa.uint64()), "x": x}), tmp_path / "a.parquet")
    save(tmp_path / "a.csv", ["id", "x"], zip(ids, x, strict=True))
    path = tmp_path / f"a.{kind}"
    assert fit_file("Poisson", path, columns=["x"], by="id").digest.groups == (first, first + 1)
    assert [int(each) for each in read_frame(path)["id"].dropna()] == [first, first + 1]


def test_identifiers_that_were_rounded_are_refused(table):
    with pytest.raises(be.DataError, match="lost digits"):
        read_frame(table(["id", "x"], [[float(BIG), 1], [float(BIG + 1), 2]]), labels=["id"])


def test_stored_numbers_as_labels(table):
    path = table(["dose", "x"], [[1.234, 1], [10.0, 2], [0.5, 3]])
    assert list(read_frame(path, labels=["dose"])["dose"]) == [1.234, 10, 0.5]


def parts(folder, **tables):
    for name, content in tables.items():
        (path := folder / name).parent.mkdir(exist_ok=True, parents=True)
        pq.write_table(pa.table(content), path)
    return folder


def two_parts(folder, first, second):
    return parts(folder, **{"a.parquet": first, "b.parquet": second})


def test_folders_name_columns(tmp_path):
    names = ["year=2023/v=3.1/a.parquet", "year=2024/v=3.10/b.PARQUET", "year=2024/v=a%20b/000_0"]
    parts(tmp_path, **{name: {"x": [i]} for i, name in enumerate([*names, "_temporary/c.parquet"])})
    (tmp_path / "README.txt").write_text("Exported daily.")
    frame = read_frame(tmp_path, ReadOptions(labels=("v",)))
    expected = {"x": [0, 1, 2], "year": [2023, 2024, 2024], "v": ["3.1", "3.10", "a b"]}
    assert frame.to_dict("list") == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (pa.nulls(2), ["a", "b"], ["a", "b"]),
        (pa.array([None], pa.string()), ["a"], ["a"]),
        ([1], [2.5], [1, 2.5]),
        (pa.array(["a"]).dictionary_encode(), ["b"], ["a", "b"]),
        (pa.array([1], pa.duration("s")), pa.array([10**9], pa.duration("ns")), [10**9] * 2),
        (
            pa.array([datetime.datetime(2024, 3, 1)], pa.timestamp("ms")),
            pa.array([datetime.datetime(2024, 3, 1)], pa.timestamp("ns")),
            ["2024-03-01"] * 2,
        ),
    ],
    ids=["nulls", "null text", "numbers", "categories", "durations", "times"],
)
def test_parts_of_different_types(tmp_path, first, second, expected):
    assert column(two_parts(tmp_path, {"x": first}, {"x": second}), "x") == expected


@pytest.mark.parametrize("second", [{"x": ["a"]}, {"x": [0.5]}, {"y": [1]}])
def test_parts_that_do_not_go_together(tmp_path, second):
    with pytest.raises(be.DataError, match=r"as Parquet|differ"):
        read_frame(two_parts(tmp_path, {"x": [BIG]}, second))


@pytest.mark.parametrize("stored", [0, ""])
def test_formulas_that_were_never_calculated(tmp_path, stored):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        book.add_worksheet("Empty")
        sheet = book.add_worksheet("R&D")
        sheet.write_row("B1", ["x", "twice", "thrice"])
        for row in (2, 3):
            sheet.write(f"B{row}", row)
            sheet.write_formula(f"C{row}", f"=B{row}*2", value=stored)
            sheet.write_formula(f"D{row}", f"=B{row}*3", value=row * 3)
    with pytest.raises(be.DataError, match=r"C2 of sheet 'R&D'.*never calculated"):
        column(path, "twice")
    assert column(path, "thrice") == [6, 9]


@pytest.mark.parametrize("words", [("yes", "no"), ("TRUE", "false"), ("Y", "N")])
def test_python_takes_yes_and_no_as_the_command_does(text, fit_file, words):
    path = text("won\n{0}\n{1}\nNA\n{0}\n".format(*words))
    for fit in (be.Bernoulli().fit(read_frame(path)["won"]), fit_file("Bernoulli", path)):
        assert (fit.n, fit.mle()["p"]) == (3, pytest.approx(2 / 3))


LABELS = [
    ["3.1", "3.10", "3"],
    [str(BIG), str(BIG + 1), None],
    ["7", "007", "A7"],
    ["a,b", 'say "hi"', "two\nlines"],
    ["Average", "Max", "Total Recall"],
    ["BP", "Total", "x"],
]
FEET = {
    "none": lambda total, count: [],
    "total": lambda total, count: [["Total", None, total]],
    "remark": lambda total, count: [["Total sales", None, total], ["Source: a till", None, None]],
    "mean": lambda total, count: [["Mean", None, total / count], ["Std Dev", None, 1.5]],
    "wrong": lambda total, count: [["Total", None, 2 * total]],
    "bare": lambda total, count: [[None, None, total]],
}


@pytest.mark.filterwarnings("ignore:The recursion limit")  # which importing PyTensor raises
@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from(LABELS), st.sampled_from(list(FEET)), st.integers(8, 60), st.integers(0, 99))
def test_every_format_and_size_reads_alike(tmp_path_factory, labels, foot, count, seed):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("any")
    groups = [*labels, *(labels[i] for i in rng.integers(3, size=count - 4)), labels[0]]
    x = (rng.integers(80, 400, count) / 4).tolist()
    rows = [[f"r{i}", g, value] for i, (g, value) in enumerate(zip(groups, x, strict=True))]
    rows += FEET[foot](sum(x), count)

    def outcome(path):
        try:
            with open_table(path) as opened:
                frame = opened.select(["g", "x"], labels=["g"]).frame()
        except be.DataError as error:
            return str(error).split(", ", 1)[1]
        fit = be.Normal(sigma=1).fit(frame["x"], by=frame["g"])
        return dict(zip(map(str, fit.digest.groups), np.round(fit.mle()["mu"], 9), strict=True))

    paths = [save(folder / f"a.{kind}", ["row", "g", "x"], rows) for kind in FORMATS]
    outcomes = list(map(outcome, paths))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"BATCH_BYTES": 100, "SMALL_CELLS": 0, "SAMPLE_ROWS": 5}.items():
            patch.setattr(f"bayes_est.tables.source.{name}", value)
        outcomes += map(outcome, paths)
    assert outcomes == outcomes[:1] * 6
    if foot in ("wrong", "bare") or "Total" in labels:
        assert "--totals keep" in outcomes[0]
    else:
        means = pd.Series(x).groupby([g and " ".join(g.split()) for g in groups]).mean()
        assert outcomes[0] == pytest.approx(means.to_dict())


def test_documents_without_labels_are_no_remarks(text):
    path = text("text,kind\nhi,ham\n# one,\nRe: a much longer text than that,\n")
    assert len(read_frame(path, text=["text"])) == 3
    assert len(read_frame(text("film,x\nAlien: Covenant,\nRogue One: A Story,\n"))) == 2


def test_a_short_sum_of_gains_and_losses_is_no_total(text):
    x = [0.4, -0.3, 0.9, -1.2, 0.4, 1.1 - 0.9, 0.7]
    assert column(text("x\n" + "\n".join(map(str, x))), "x") == x


def test_a_folder_name_as_the_only_column(tmp_path):
    parts(tmp_path, **{"g=a/0.parquet": {"x": [1, 2]}, "g=b/0.parquet": {"x": [5]}})
    assert column(tmp_path, "g") == ["a", "a", "b"]


def test_a_later_file_adds_a_label_that_is_no_plain_number(text):
    frame = read_frame(text("g,x\n3.10,1\n3.1,5\n4.0,2\n"), known={"g": [3.1, 4]})
    assert list(frame["g"]) == ["3.10", 3.1, 4]


def test_the_averages_of_groups_go_together(text):
    path = text("g,x\nA,1\nA,4\nA Average,2.5\nB,2\nB,9\nB Average,5.5\nGrand Average,4\n")
    with pytest.raises(be.DataError, match="--totals drop"):
        column(path, "x")
    assert column(path, "x", totals="drop") == [1, 4, 2, 9]
