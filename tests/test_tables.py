"""Tables as people save them give the clean file's result, or a message that names the cause."""

import csv
import datetime
import decimal
import gzip
import io
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from nearkin import TableEncoder
from nearkin.datasets import _binary, _delimited, iter_table, read_labels, read_table

HEADER = ["id", "size", "weight", "colour", "seen", "kind"]
COLOURS, KINDS = ["red", "café", "dark green"], ["cat", "Möwe"]
ROWS = [
    [
        f"{i:03}",
        f"{i + 0.25}",
        f"{1000 + 7 * i}",
        COLOURS[i % 3],
        f"1970-01-{i + 1:02}",
        KINDS[i % 2],
    ]
    for i in range(24)
]
NUMBERS = [[i + 0.25, 1000 + 7 * i, i % 3 == 1, i % 3 == 2, i % 3 == 0, i] for i in range(24)]


def text(rows=ROWS, sep=",", header=HEADER, **dialect):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=sep, lineterminator="\n", **dialect)
    writer.writerows([header, *rows] if header else rows)
    return out.getvalue()


def changed(at, change):
    return [[*row[:at], change(row[at]), *row[at + 1 :]] for row in ROWS]


def with_cell(row, at, value):
    rows = [list(row) for row in ROWS]
    rows[row][at] = value
    return rows


CLEAN = text()
LINES = CLEAN.splitlines(keepends=True)
COMMAS = changed(1, lambda cell: cell.replace(".", ","))
SAME = {
    "clean": CLEAN,
    "semicolons": text(sep=";"),
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "spaces": text(sep=" "),
    "aligned": text(sep=" ").replace(" 1", "    1"),
    "decimal commas": text(COMMAS, ";"),
    "quoted decimal commas": text(COMMAS),
    "thousands": text(changed(2, lambda cell: f"{int(cell):,}")),
    "currency": text(changed(2, lambda cell: f"${cell}")),
    "units": text(changed(2, lambda cell: f"{cell} g")),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "space after separator": text(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "stray spaces": CLEAN.replace(",", " , "),
    "title": "Animals seen, by day\n\n" + CLEAN,
    "padded title": "Animals;;;;;\n;;;;;\n" + text(COMMAS, ";"),
    "sep line": "sep=;\n" + text(sep=";"),
    "blank rows": "".join([*LINES[:5], "\n", "  \n", ",,,,,\n", *LINES[5:], ",,,,,\n\n"]),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in header": CLEAN.replace("\n", ",\n", 1),
    "no last line end": CLEAN[:-1],
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "letter case": CLEAN.replace("red", "RED", 2).replace("cat", "Cat", 1).replace("id", "ID"),
    "day first": text(changed(4, lambda cell: f"{cell[8:]}/01/1970")),
    "month first": text(changed(4, lambda cell: f"1/{cell[8:]}/1970")),
    "named month": text(changed(4, lambda cell: f"{cell[8:]} Jan 1970")),
    **{code: CLEAN.encode(code) for code in ("utf-8-sig", "utf-16", "utf-32", "cp1252")},
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.fixture(params=["csv", "arrow", "small blocks"])
def read(request, tmp_path, monkeypatch):
    """`read_table` of some text, through each way of splitting it."""
    if request.param != "csv":
        monkeypatch.setattr(_delimited, "_ARROW_ROWS", 1)
    if request.param == "small blocks":
        monkeypatch.setattr(_delimited, "_BLOCK", 800)

    def read(content, **options):
        path = tmp_path / "t [1].csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


def encoded(table):
    return TableEncoder(label=len(table.names)).fit_transform(table)


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_table(read, form):
    table = read(SAME[form])
    assert [name.lower() for name in table.names] == HEADER
    assert [cell.strip() for cell in table["id"]] == [row[0] for row in ROWS]
    assert_array_equal(encoded(table), NUMBERS)
    assert read_labels(table).y.tolist() == KINDS * 12


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            text(with_cell(20, 1, "#DIV/0!")),
            "t [1].csv, line 22, column 'size': '#DIV/0!' is not a",
        ),
        (text(with_cell(20, 1, "1_5")), "line 22, column 'size': '1_5' is not a number"),
        (text(with_cell(0, 1, "about 3")), "line 2, column 'size': 'about 3' is not a number"),
        (text(with_cell(3, 1, "inf")), "line 5, column 'size': 'inf' is not a finite number"),
        (text(with_cell(3, 4, "1970-02-30")), "line 5, column 'seen': '1970-02-30' is not a date"),
        ("\n\n" + text(with_cell(20, 1, "x")).replace("\n010", "\n\n010"), "line 25, column"),
        (text(with_cell(20, 1, "x")).replace("red", '"r\ned"', 1), "line 23, column"),
        (CLEAN.replace("\n", "\n,cm,g,,,\n", 1), "line 2, column 'size': 'cm' is not a number"),
        (CLEAN + "1,2,3\n", "line 26: each row must have 6 cells, but this one has 3"),
        (CLEAN.replace("\n007", "\n007,9"), "line 9: each row must have 6 cells"),
        (CLEAN.replace("\n021,", '\n021,"'), "line 23: a value opens with a quote"),
        (CLEAN + "Total,1,2,,,\n", "line 26: the last row starts with 'Total'"),
        (CLEAN.replace("weight", "size"), "several columns are named 'size'"),
        (text(changed(4, lambda _: "01/02/2024")), "--day-first or --month-first"),
        ("a;b\n" + "1,234;x\n5,678;y\n" * 3, "--decimal"),
        ("", "is empty"),
        (LINES[0], "has no rows of data"),
        (gzip.compress(CLEAN.encode())[:-20], "damaged gzip"),
        ("размер,вид\n1,кошка\n2,собака\n".encode("cp1251"), "--encoding"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_what_is_wrong_or_ambiguous_is_named(read, content, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        encoded(read(content))


def test_options_settle_what_is_ambiguous(read):
    assert encoded(read("a;b\n1,234;x\n", decimal=",")).item() == 1.234
    assert encoded(read("a;b\n1,234;x\n", decimal=".")).item() == 1234
    assert encoded(read("a,b\n02/01/1970,x\n", day_first=True)).item() == 1
    assert encoded(read("a,b\n02/01/1970,x\n", day_first=False)).item() == 31
    assert read("1,вид\n2,кошка\n".encode("cp1251"), encoding="cp1251")["2"][1] == "кошка"
    assert read("1:2\n3:4\n", sep=":", header=True).names == ["1", "2"]
    assert len(read(CLEAN, header=False)) == 25


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("5.1,3.5,a\n4.9,3,a\n.28,2,b", None, 3),
        ("?,3.5,a\n4.9,3,a\n1,2,b\n", None, 3),
        ("1,5;2,5;a\n3,5;4,5;b\n1,25;2;a\n", None, 3),
        ("1\t2.5\tlarge doses\n3\t4.5\tsmall doses\n", None, 2),
        ("1.5,2,3\n", None, 1),
        ("sun,hot,no\nsun,mild,no\nrain,hot,yes\nrain,mild,yes\n", None, 4),
        ("sky,air,play\nsun,hot,no\nsun,mild,no\nrain,hot,yes\n", ["sky", "air", "play"], 3),
        ("0,1,2\n" + "0.5,1.5,2.5\n" * 3, ["0", "1", "2"], 3),
        (",a,b\n0,1.5,x\n1,2.5,y\n", ["Unnamed: 0", "a", "b"], 2),
        ("a,b,\n1,2,3\n4,5,6\n", ["a", "b", "column 3"], 2),
        ("a,tags,c\n" + "1,x;y,2\n" * 12, ["a", "tags", "c"], 12),
        ("name;b;c\n" + "Doe, J;1;2\n" * 12, ["name", "b", "c"], 12),
    ],
)
def test_headers_are_told_from_data(read, content, names, rows):
    table = read(content)
    assert table.shape == (rows, 3)
    assert table.names == (names or ["column 1", "column 2", "column 3"])


@pytest.mark.parametrize("mark", ["", "?", "NA", "n/a", "NaN", " null ", "#N/A", "-", "None"])
def test_marks_for_missing_are_filled(read, mark):
    assert encoded(read(text(with_cell(23, 1, mark))))[23, 0] == 11.25


def test_what_is_skipped_is_reported(read):
    table = read(SAME["blank rows"])
    assert table.blank_rows == 3
    assert table.places[3:5].tolist() == [5, 9]
    assert "Animals seen" in read(SAME["title"]).notes[-1]
    assert "cp1252" in read(SAME["cp1252"]).notes[0]


def test_a_late_value_after_a_trailing_separator_is_not_dropped(read, monkeypatch):
    monkeypatch.setattr(_delimited, "_HEAD", 100)
    with pytest.raises(ValueError, match="line 25: each row must have 6 cells"):
        read(SAME["trailing separator"][:-1] + "x")


def test_limits(read, monkeypatch):
    monkeypatch.setattr("nearkin.encoding.table.MAX_COLUMNS", 5)
    with pytest.raises(ValueError, match="6 columns, and the limit is 5"):
        read(CLEAN)
    monkeypatch.setattr(_delimited, "_BLOCK", 100)
    monkeypatch.setattr(_delimited, "MAX_ROW_CHARACTERS", 1000)
    with pytest.raises(ValueError, match="line 2: a row may have at most 1,000 characters"):
        read("a,b\n1," + "2" * 2000)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", b"PK\x03\x04", "Save the sheet as CSV"),
        ("a.json", b"[]", "is JSON"),
        ("a.parquet", b"PAR1", "not a readable Parquet file"),
        ("a.npy", b"\x93NUMPY", "not a readable NumPy file"),
        ("a.npz", b"PK\x03\x04", "not a readable NumPy file"),
        ("a.zip", b"PK\x03\x04", "not a readable zip file"),
    ],
)
def test_other_files_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path / name)


def test_parquet(tmp_path, monkeypatch):
    monkeypatch.setattr(_binary, "_step", lambda width: 2)
    day = [datetime.datetime(1970, 1, n) for n in (2, 4)]
    columns = {
        "id": [2**62 + 1, None, 3],
        "count": pa.array([1, None, 5], pa.uint8()),
        "size": pa.array([None, 1.5, 2.5], pa.float32()),
        "price": [decimal.Decimal("1.5"), decimal.Decimal("2.5"), None],
        "day": [day[0].date(), None, day[1].date()],
        "time": pa.array([day[0], day[1], None], pa.timestamp("ns", "Asia/Tokyo")),
        "flag": [True, None, True],
        "code": pa.array(["7", "8", "7"]).dictionary_encode(),
        "nothing": [None] * 3,
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    assert list(map(len, iter_table(tmp_path / "a.parquet"))) == [2, 1]
    table = read_table(tmp_path / "a.parquet")
    assert table["id"].tolist() == [str(2**62 + 1), "", "3"]
    assert TableEncoder().fit_transform(table).tolist() == [
        [1, 2, 1.5, 1, 1, 1, 1, 0],
        [3, 1.5, 2.5, 2, 3, 1, 0, 1],
        [5, 2.5, 2, 3, 2, 1, 1, 0],
    ]


def test_numpy_files(tmp_path):
    X, y = np.arange(24).reshape(4, 2, 3), np.array(list("abab"))
    np.save(tmp_path / "a.npy", X.reshape(4, 6))
    assert read_labels(read_table(tmp_path / "a.npy")).y.tolist() == [5, 11, 17, 23]
    np.savez(tmp_path / "b.npz", X=X, y=y)
    assert_array_equal(encoded(read_table(tmp_path / "b.npz")), X.reshape(4, 6))
    np.savez_compressed(
        tmp_path / "c.npz", x_train=X[:3], y_train=y[:3], x_test=X[3:], y_test=y[3:]
    )
    table = read_table(tmp_path / "c.npz")
    assert table.is_test.tolist() == [False, False, False, True]
    assert table["label"].tolist() == list("abab")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": [[1]], "b": [1]}, "Name the rows X"),
        ({"X": [[1], [2]], "y": [1]}, "a label for each of 2 rows"),
        ({"X": np.array([[{}]])}, "not a readable NumPy file"),
        ({"X": [[1j]]}, "real values"),
        ({"X": np.empty((0, 2))}, "no rows"),
    ],
)
def test_unusable_numpy_files(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path / "a.npz")
