"""What columns and labels mean."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from nearkin import KNeighborsClassifier, MinMaxScaler, TableEncoder, make_pipeline
from nearkin.encoding import read_labels
from nearkin.encoding.table import to_table

MIXED = {
    "id": [1, 2, 3, 4],
    "size": [1.0, None, 3.0, 8.0],
    "hue": ["red", " Red", None, "blue"],
    "day": [datetime.datetime(1970, 1, 2), None, *[datetime.datetime(1970, 1, 4, 12)] * 2],
}
ENCODED = [[1, 0, 1, 1], [3, 0, 1, 3.5], [3, 0, 1, 3.5], [8, 1, 0, 3.5]]


def records(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def nullable(columns):
    return pd.DataFrame(columns).convert_dtypes()


@pytest.mark.parametrize("make", [dict, records, pd.DataFrame, nullable, pl.DataFrame, pa.table])
def test_every_container_gives_the_same_numbers(make):
    encoder = TableEncoder()
    assert encoder.fit_transform(make(MIXED)).tolist() == ENCODED
    assert encoder.get_feature_names_out().tolist() == ["size", "hue=blue", "hue=red", "day"]
    assert encoder.left_out_ == {"id": "an id"}


def test_later_rows_use_what_training_learned():
    encoder = TableEncoder().fit(MIXED)
    later = {"DAY": ["1970-01-11", ""], "Hue": ["green", "BLUE"], "size": ["?", "100"], "x": [0, 0]}
    encoded = encoder.encode(later)
    assert encoded.values.tolist() == [[3, 0, 0, 10], [100, 1, 0, 3.5]]
    assert (encoded.filled, encoded.unseen) == ({"size": 1, "day": 1}, {"hue": 1})
    with pytest.raises(ValueError, match="lacks the column 'day'"):
        encoder.transform({"size": [1], "hue": ["red"]})
    with pytest.raises(ValueError, match="column 'size': 'big' is not a number"):
        encoder.transform(MIXED | {"size": ["big"] * 4})


def test_rows_without_names_may_lack_the_label_and_the_unused_columns():
    encoder = TableEncoder(label=1, ignore=[3]).fit([["a", 1, 7, 2], ["b", 3, 8, 4]])
    for row in (["a", 5, 9, 6], [5, 9, 6], [5, 6]):
        assert encoder.transform([row]).tolist() == [[5, 6]]
    with pytest.raises(ValueError, match=r"has 1 columns.*takes 2 or 3 or 4"):
        encoder.transform([[1]])


@pytest.mark.parametrize(
    ("name", "is_id"),
    [(name, True) for name in ("id", "ID", "PassengerId", "user_id", "Unnamed: 0", "No.", "index")]
    + [(name, False) for name in ("acid", "humid", "width", "body mass index", "valid", "IDH")],
)
def test_ids_are_known_by_their_header(name, is_id):
    assert (name in TableEncoder().fit({name: [1, 2], "x": [1, 2]}).left_out_) == is_id


def test_a_measurement_named_like_an_id_is_used():
    assert TableEncoder().fit_transform({"NO": ["1.5", "2"]}).tolist() == [[1.5], [2]]


def test_what_is_left_out_is_reported():
    table = {
        "x": range(30),
        "note": [f"n{i}x" for i in range(30)],
        "none": [""] * 30,
        "y": range(30),
    }
    encoder = TableEncoder(ignore="y").fit(table)
    assert "Left out: 'note' (free text), 'none' (empty), 'y' (ignored)" in encoder.describe()
    with pytest.raises(ValueError, match="no column to learn from"):
        TableEncoder(ignore=["x,4"]).fit(table)


def test_numbers_are_categories_only_on_request():
    doors = {"doors": ["2", "4", "2.0", "5more"]}
    with pytest.raises(ValueError, match=r"'5more' is not a number.*--categorical"):
        TableEncoder().fit(doors)
    assert_array_equal(
        TableEncoder(categorical=["doors"]).fit_transform(doors), np.eye(3)[[0, 1, 0, 2]]
    )
    frame = pd.DataFrame({"zip": pd.Categorical([10, 20, 10])})
    assert TableEncoder().fit_transform(frame).tolist() == [[1, 0], [0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "2"], [1234.5, 2]),
        (["1.234,5", "2,25"], [1234.5, 2.25]),
        (["1\u00a0234,5", "\u22122"], [1234.5, -2]),
        (["1970-01-02T12:00:00Z", "1970-01-03"], [1.5, 2]),
        (["10%", "12.5 %"], [10, 12.5]),
        (["\uff11\uff12", "1e3"], [12, 1000]),
        (["1970-01-02T12:00:00+06:00", "Jan 3, 1970 6:00 pm"], [1.25, 2.75]),
    ],
)
def test_spellings(cells, numbers):
    assert TableEncoder().fit_transform({"x": cells}).ravel().tolist() == numbers


@pytest.mark.parametrize(
    ("cells", "task", "y"),
    [
        (["a", "B", "b ", "b"], "classification", ["a", "b", "b", "b"]),
        (["2", "4", "2.0", "4"], "classification", [2, 4, 2, 4]),
        (["01", "02", "01"], "classification", ["01", "02", "01"]),
        (["None", "Mild", "?"], "classification", ["None", "Mild"]),
        ([1.5, 2, np.nan, 2], "regression", [1.5, 2, 2]),
        (list(range(30)) * 2, "regression", list(range(30)) * 2),
    ],
)
def test_labels_decide_the_task(cells, task, y):
    labels = read_labels(to_table({"y": cells}))
    assert (labels.task, labels.y.tolist()) == (task, y)
    assert any("no label" in note for note in labels.notes) == (len(y) < len(cells))


def test_the_task_can_be_given():
    assert read_labels(to_table({"y": [1, 2, 1, 2]}), task="regression").y.dtype == float
    assert read_labels(to_table({"y": [0.5, 1]}), task="classification").y.tolist() == ["0.5", "1"]
    with pytest.raises(ValueError, match="Regression needs numbers"):
        read_labels(to_table({"y": ["a", "b"]}), task="regression")


def test_in_a_pipeline():
    model = make_pipeline(TableEncoder(), MinMaxScaler(), KNeighborsClassifier(1))
    frame = pd.DataFrame(MIXED)
    assert model.fit(frame, list("abbc")).predict(frame.iloc[::-1, ::-1]).tolist() == list("cbba")
    assert list(TableEncoder().set_output(transform="pandas").fit_transform(frame))[1] == "hue=blue"


@pytest.mark.parametrize("other", ["2024-01-31", "31 Jan 2024"])
def test_the_year_zero_is_no_date(other):
    with pytest.raises(ValueError, match="'0000-01-01' is not a date"):
        TableEncoder().fit({"day": [other, other, "0000-01-01"]})


def test_currency_codes_and_months():
    table = {"a": ["R$ 5", "R$ 7"], "b": ["USD 5", "USD 7"], "c": ["Jan 1970", "Feb 1970"]}
    assert TableEncoder().fit_transform(table).tolist() == [[5, 5, 0], [7, 7, 31]]
