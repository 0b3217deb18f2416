"""Files as people save them give the clean file's table, or a message that says what to do."""

import datetime
import gzip
import io
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_est as be
from bayes_est.tables.options import ReadOptions
from bayes_est.tables.tables import open_table, read_frame

CLEAN = "shop,weight,sold\nZoë,1.5,3\nBo,2.25,10\nZoë,1234.5,0\nBo,-4,7\n"
TABLE = {
    "shop": ["Zoë", "Bo", "Zoë", "Bo"],
    "weight": [1.5, 2.25, 1234.5, -4],
    "sold": [3, 10, 0, 7],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, *BODY = CLEAN.splitlines(keepends=True)


@pytest.fixture
def write(tmp_path):
    def to_file(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return to_file


def values(frame):
    return {name: [None if pd.isna(v) else v for v in column] for name, column in frame.items()}


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "decimal commas and thousands": EUROPEAN.replace("1234,5", "1.234,5"),
    "quoted decimal commas": '"' + EUROPEAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "spaced thousands": EUROPEAN.replace("1234,5", "1\u202f234,5"),
    "currency": CLEAN.replace(",1.5", ",$1.50").replace(",-4", ",($4.00)"),
    "Unicode minus": CLEAN.replace("-4", "−4"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).replace("0\n", "0\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n").replace("\nBo", "\n,,\n  \nBo"),
    "title": "Sales, by shop\nMarch 2024\n\n" + CLEAN,
    "padded title": "Sales;;\n;;\n" + EUROPEAN,
    "settings above": "Operator,Kim,\nDate,2024-03-01,\n\n" + CLEAN,
    "comments": "# made by hand, twice, badly\n" + HEADER + "# March\n" + "".join(BODY),
    "Excel's sep line": "sep=;\n" + EUROPEAN,
    "spaces": CLEAN.replace(",", " , ").replace("\n", "\u00a0\n"),
    "trailing delimiters": HEADER + "".join(BODY).replace("\n", ",,\n"),
    "row numbers": "".join(f"{i or ''},{row}" for i, row in enumerate([HEADER, *BODY])),
    "decomposed letters": CLEAN.replace("ë", "e\u0308", 1),
    "repeated header": HEADER + "".join(BODY[:2]) + HEADER + "".join(BODY[2:]),
    "totals": CLEAN + "Total,1234.25,20\n",
    "totals first": HEADER + "TOTAL,1234.25,20\n" + "".join(BODY),
    "totals and means": CLEAN + "Grand Total,1234.25,20\nAverage,308.56,5\nMax,1234.5,10\n",
    "subtotals": "".join(
        [HEADER, *BODY[:2], "East Total,3.75,13\n", *BODY[2:], "West Total,1230.5,7\n"]
    ),
    "source line": CLEAN + "\nSource: the till\n",
    "units": HEADER + ",kg,\n" + "".join(BODY),
    "code fence": "```csv\n" + CLEAN + "```\n",
    "full-width digits": CLEAN.replace("-4", "－４"),
    "gzip": gzip.compress(EUROPEAN.replace("\n", "\r\n").encode()),
}


@pytest.mark.parametrize("form", SAME)
def test_same_table(write, form):
    assert values(read_frame(write(SAME[form]))) == TABLE


@pytest.mark.parametrize(
    "name", ["my data/a b.csv", "[1] (x)*?.csv", "данные/表.tsv", "k=v/it's.gz"]
)
@pytest.mark.skipif(sys.platform == "win32", reason="* and ? are not allowed in names")
def test_any_path(write, name):
    write("other\n1\n", "1 (x)ab.csv")  # what the second name matches as a pattern
    assert values(read_frame(write(CLEAN, name))) == TABLE


def test_headers_match_in_any_case(write):
    frame = read_frame(write(CLEAN.replace("weight", " WEIGHT")), columns=["weight"])
    assert values(frame) == {"weight": TABLE["weight"]}


@pytest.mark.parametrize("form", ["decimal commas", "gzip"])
def test_standard_input_can_be_read_twice(monkeypatch, form):
    content = SAME[form] if form == "gzip" else SAME[form].encode()
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(content)))
    with open_table("-") as table:
        scan = table.select()
        assert values(scan.frame()) == values(scan.frame()) == TABLE


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1.5\n2\n-3e2\n", {"y": [1.5, 2, -300]}),
        ("NA\n2\n3\n", {"y": [None, 2, 3]}),
        ("１.５\n2\n", {"y": [1.5, 2]}),
        ("1.5-\n \n2\n", {"y": [-1.5, 2]}),
        ("```\ng\na\nb\tc\nd\ne\n```\n", {"g": ["a", "b c", "d", "e"]}),
        ("x y\n1 2.5\n3 NA\n", {"x": [1, 3], "y": [2.5, None]}),
        ("x\n1 200\n2 300\n", {"x": [1200, 2300]}),
        ("who,x\nBo Ek,1\nAl Jones,\n", {"who": ["Bo Ek", "Al Jones"], "x": [1, None]}),
        ("0\n1\n1\n", {"y": [0, 1, 1]}),
        ("1\t2\n3\t4.5\n", {"column1": [1, 3], "column2": [2, 4.5]}),
        ("x\n1,5\n2\n3,25\n", {"x": [1.5, 2, 3.25]}),
        ("Lab results\n\nx\n1\n2\n", {"x": [1, 2]}),
        (
            "x,g\n1,a\nNA,NA\nn/a,None\n,b\n-,\n",
            {"x": [1, *[None] * 4], "g": ["a", None, "None", "b", None]},
        ),
        ("x;y\n1.234;0,5\n2.000,5;1\n", {"x": [1234, 2000.5], "y": [0.5, 1]}),
        ("x;y\n1.234;0.5\n", {"x": [1.234], "y": [0.5]}),
        ("x\n5%\n12.5 %\n", {"x": [0.05, 0.125]}),
        ("g,x\nGood,3\nPoor,1\nAverage,7\n", {"g": ["Good", "Poor", "Average"], "x": [3, 1, 7]}),
        (
            "film,x\nUp,1\nJaws,2\nTotal Recall,5\n",
            {"film": ["Up", "Jaws", "Total Recall"], "x": [1, 2, 5]},
        ),
        ("g\nyes\nNo\nYES\nyes\n", {"g": ["yes", "No", "yes", "yes"]}),
        ("land,2019,2020\nA,1,2\nB,3,4\n", {"land": ["A", "B"], "2019": [1, 3], "2020": [2, 4]}),
        ("x,y\n", {"x": [], "y": []}),
    ],
)
def test_values(write, content, expected):
    assert values(read_frame(write(content))) == expected


@pytest.mark.parametrize("words", ["yes no", "TRUE False", "Y n", "1 no"])
def test_outcomes_as_numbers(write, words):
    yes, no = words.split()
    frame = read_frame(write(f"won\n{yes}\n{no}\nNA\n{yes}\n"), numbers=["won"])
    assert values(frame) == {"won": [1, 0, None, 1]}


TEN = "".join(f"{i}.5\n" for i in range(10))
QUESTIONS = {
    "dirty cell": (f"x\n\n{TEN}1O\n{TEN}", "line 13 .*'1O'.*--missing", {"missing": ("1O",)}, 21),
    "dirty first cell": (f"x\nlow\n{TEN}", "line 2 .*'low'", {"missing": ("low",)}, 11),
    "a power": (f"x\n{TEN}10²\n１\n", "line 12 .*not a number", {"footer": 2}, 10),
    "y among numbers": (f"x\n{TEN}y\n", "line 12 .*not a number", {"footer": 1}, 10),
    "line after a quoted line end": (
        't,x\n"a\nb",1\nc,2\nd,3x\n',
        "line 5 .*--labels",
        {"labels": ("x",)},
        3,
    ),
    "1.234 beside decimal commas": (
        "g;x\na;2,5\nb;1.234\n",
        "line 3 .*thousands.*--decimal",
        {"decimal": ","},
        2,
    ),
    "1.234 in another column": ("y;x\n2,5;1.234\n", "line 2 .*--decimal", {"decimal": "comma"}, 1),
    "1,234 alone": ('g,x\na,987\nb,"1,234"\n', "line 3 .*--decimal", {"decimal": "."}, 2),
    "both marks": ("g;x\na;2,5\nb;3,5\nc;4.5\n", "line 4 .*decimal comma", {"footer": 1}, 2),
    "two units": ("x\n$1\n$2\n€3\n", "line 4 .*unit", {"footer": 1}, 2),
    "one column or two": ("1,5\n2,5\n", "--decimal comma, or --delimiter", {"decimal": ","}, 2),
    "a dirty first number": (f"1O.5\n{TEN}", "Line 1 .*--header", {"header": True}, 10),
    "spaces within or between": ("1 200\n2 300\n", "--delimiter space", {"delimiter": " "}, 2),
    "a mean or a rating": ("g,x\na,1\nb,3\nc,2\nAverage,2\n", "line 5 ", {"totals": "drop"}, 3),
    "dirty after a gap": ("g,x\n\na,oops\nb,1\nc,2\n", "line 3 ", {"missing": ("oops",)}, 3),
    "pandas' name 0": ("0\n1.5\n2.5\n", "Line 1 .*--header", {"header": True}, 2),
    "a first row of data": ("Ann,170\nBo,180\n", "--no-header", {"header": False}, 2),
    "labels in two cases": (
        "g,x\nAa,1\naa,2\n",
        "line 3 .*'aa'.*--spelling",
        {"spelling": "keep"},
        2,
    ),
    "labels spaced twice": ("g,x\nNew York,1\nNewYork,2\n", "--spelling", {"spelling": "merge"}, 2),
    "a label with a stop": ("g,x\nspam,1\nspam.,2\n", "--spelling", {"spelling": "merge"}, 2),
    "a company or a total": (
        "g,x\nBP,1\nTotal,9\nEni,2\n",
        "line 3 .*--totals",
        {"totals": "keep"},
        3,
    ),
    "a wrong total": ("g,x\nBP,1\nEni,2\nTotal,9\n", "line 4 .*--totals", {"totals": "drop"}, 2),
    "a bare total": (f"x\n{TEN}50\n", "last row.*--footer 1", {"footer": 1}, 10),
    "an unlabelled total": ("g,x\na,4\nb,5\n,9\n", "last row", {"totals": "keep"}, 3),
    "cp1252": (CLEAN.encode("cp1252"), "Line 2 .*not UTF-8.*--encoding", {"encoding": "cp1252"}, 4),
    "UTF-16": (CLEAN.encode("utf-16"), "not UTF-8.*--encoding", {"encoding": "utf-16"}, 4),
    "late cp1252": (
        b"g,x\n" + b"a,1\n" * 30_000 + b"\xe9,2\n",
        "Line 30002 .*--encoding",
        {"encoding": "cp1252"},
        30_001,
    ),
}


@pytest.mark.parametrize("form", QUESTIONS)
def test_a_doubt_names_the_option_that_settles_it(write, form):
    content, message, options, rows = QUESTIONS[form]
    with pytest.raises(be.DataError, match=message):
        read_frame(write(content))
    assert len(read_frame(write(content), ReadOptions(**options))) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n1,2\n3,4,5\n", "line 3 .*more cells"),
        ("x,y\n" + "1,2\n" * 30_000 + "3,4,5,6\n", "line 30002 .*more cells"),
        ('g,x\na,1\n"b,2\nc,3\n', "line 3 .*quote"),
        ('g,x\na,1\n"b"c,2\nc,3\n', "line 3 .*quote"),
        ("x,x\n1,2\n", "both named 'x'"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged gzip"),
        (b"PAR1 and no more", "as Parquet"),
        (b"PK\x03\x04 and no more", "as a workbook"),
        (b"%PDF-1.4", "not a table"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_unreadable(write, content, message):
    with pytest.raises(be.DataError, match=message):
        read_frame(write(content))


def test_options_change_what_they_name(write):
    path = write("g;x\nNA;1.234\nnew york;-999,0\nNew York;2,5\nNew York;1\n")
    options = ReadOptions(decimal=",", missing=("-999",), na_is_label=True, spelling="merge")
    assert values(read_frame(path, options)) == {
        "g": ["NA", *["New York"] * 3],
        "x": [1234, None, 2.5, 1],
    }


def test_labels_that_are_numbers(write):
    path = write("dose,zip\n10,01234\n9,1234\n10.0,01234\n")
    assert values(read_frame(path, labels=["dose", "zip"])) == {
        "dose": [10, 9, 10],
        "zip": ["01234", "1234", "01234"],
    }
    assert values(read_frame(path, known={"dose": ["9", "10"]}))["dose"][:2] == ["10", "9"]


def test_labels_are_spelled_as_the_model_has_them(write):
    day, path = pd.Timestamp("2024-03-01"), write("g,day\nsunny,2024-03-01\n")
    known = {"g": ["Sunny"], "day": [day]}
    with pytest.raises(be.DataError, match="'sunny' differs from 'Sunny'"):
        read_frame(path, known=known)
    frame = read_frame(path, ReadOptions(spelling="merge"), known=known)
    assert values(frame) == {"g": ["Sunny"], "day": [day]}


def test_whatever_is_left_out_is_told(write):
    with open_table(write("Sales\n" + CLEAN + "Bo,1\n,,\n\nTotal,1235.25,20\nBy: Kim\n")) as table:
        scan = table.select(["weight"])
        assert len(scan.frame()) == 5
    told = " ".join(scan.notes)
    for part in ("'Sales'", "2 empty rows", "1 summary row ('Total')", "'By: Kim'", "fewer cells"):
        assert part in told


def test_parquet_and_a_folder_of_it(tmp_path):
    frame = pd.DataFrame(TABLE).astype({"shop": "category"})
    frame.to_parquet(tmp_path / "a[1].parquet")
    assert values(read_frame(tmp_path / "a[1].parquet")) == TABLE
    (folder := tmp_path / "parts").mkdir()
    frame[:1].to_parquet(folder / "0.parquet")
    frame[1:][["sold", "weight", "shop"]].to_parquet(folder / "1.parquet")
    assert values(read_frame(folder)) == TABLE


def test_parquet_types(tmp_path):
    days = pd.to_datetime(["2024-03-01", None])
    frame = pd.DataFrame({"won": [True, None], "day": days, "x": ["1,5", "NA"]})
    frame.to_parquet(path := tmp_path / "a.parquet")
    expected = {"won": [1, None], "day": ["2024-03-01", None], "x": [1.5, None]}
    assert values(read_frame(path, numbers=["won"])) == expected


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(rows):
                sheet.write_row(number + 1, 1, row)
    return path


def test_workbooks(tmp_path):
    rows = [["Sales"], [], list(TABLE), *zip(*TABLE.values(), strict=True), ["Total", 1234.25, 20]]
    other = [["x", "y", "day"], [1.234, "2,5", datetime.date(2024, 3, 1)], ["oops", "3", ""]]
    path = workbook(tmp_path / "a.xlsx", Empty=[], Sales=rows, Other=other)
    with pytest.raises(be.DataError, match=r"'Sales', 'Other'.*--sheet"):
        read_frame(path)
    assert values(read_frame(path, ReadOptions(sheet="sales"))) == TABLE
    assert values(read_frame(path, columns=["sold"])) == {"sold": TABLE["sold"]}
    with pytest.raises(be.DataError, match=r"row 4 of sheet 'Other'.*'oops'"):
        read_frame(path, columns=["x"])
    frame = read_frame(path, ReadOptions(sheet="Other", missing=("oops",)))
    assert values(frame) == {"x": [1.234, None], "y": [2.5, 3], "day": ["2024-03-01", None]}


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(
            st.floats(allow_nan=False), st.text('ab ,;"\n\t#é', min_size=1).filter(str.strip)
        ),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
)
def test_what_pandas_writes_is_read_to_the_last_digit(tmp_path_factory, rows, marks):
    path, written = tmp_path_factory.mktemp("any") / "a.csv", pd.DataFrame(rows, columns=["x", "t"])
    written.to_csv(path, sep=marks[0], decimal=marks[1], index=False)
    frame = read_frame(path, ReadOptions(decimal=marks[1]), numbers=["x"], text=["t"])
    np.testing.assert_array_equal(frame["x"], written["x"])
    assert list(frame["t"].str.strip()) == list(written["t"].str.strip())


def test_a_label_merged_down_a_column_belongs_to_each_row(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("B2", ["g", "", "", "b"])
        sheet.merge_range("B3:B4", "a")
        sheet.write_column("C2", ["x", 1, 2, 4])
    assert values(read_frame(path)) == {"g": ["a", "a", "b"], "x": [1, 2, 4]}
