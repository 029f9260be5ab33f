"""pandas, polars and Arrow tables as input."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from nearkin import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors, StandardScaler

W, H, y = [5, 70, 6, 80], [0.6, 1.7, 0.5, 1.8], ["baby", "adult", "baby", "adult"]
every_library = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])


@every_library
@pytest.mark.filterwarnings("error")
def test_columns_are_matched_by_name(frame):
    model = KNeighborsClassifier(1).fit(frame({"w": W, "h": H}), y)
    assert model.feature_names_in_.tolist() == ["w", "h"]
    assert model.predict(frame({"h": H, "w": W})).tolist() == y
    assert model.predict(frame({"id": y, "h": H, "w": W})).tolist() == y
    assert model.predict(pd.DataFrame({"h": H, "w": W})).tolist() == y
    model.partial_fit(frame({"h": [3.0], "w": [200]}), ["giant"])
    assert model.kneighbors(frame({"w": [200], "h": [3.0]}))[0].item() == 0
    with pytest.raises(ValueError, match="lacks the column 'h'"):
        model.predict(frame({"w": W, "height": H}))
    scaler = StandardScaler().fit(frame({"w": W, "h": H}))
    assert_array_equal(*(scaler.transform(frame(d)) for d in ({"h": H, "w": W}, {"w": W, "h": H})))


def test_names_on_one_side_only_warn_every_time():
    table = pd.DataFrame({"w": W, "h": H})
    model = KNeighborsClassifier(1).fit(table, y)
    for _ in range(2):
        with pytest.warns(UserWarning, match="matched by position"):
            model.predict(table.to_numpy())
    assert not hasattr(model.fit(table.to_numpy(), y), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        model.predict(table)


def test_ambiguous_names():
    model = NearestNeighbors().fit(pd.DataFrame({"w": W, "h": H}))
    with pytest.raises(ValueError, match="'w' names several"):
        model.kneighbors(pd.DataFrame(np.ones((1, 3)), columns=["w", "h", "w"]))
    with pytest.raises(TypeError, match="all text or none text, got 0"):
        model.fit(pd.DataFrame({"w": W, 0: H}))


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(
            {
                "a": pd.array([1, None, 3], "Int64"),
                "b": pd.array([True, False, None], "boolean"),
                "c": pd.Categorical([30, 10, None]),
                "d": pd.array([0.5, 1.5, None], "double[pyarrow]"),
            }
        ),
        pd.DataFrame(
            [[1, True, 30, 0.5], [pd.NA, False, 10, 1.5], [3, None, np.nan, pd.NA]], dtype=object
        ),
        pl.DataFrame(
            {
                "a": pl.Series([1, None, 3], dtype=pl.Int8),
                "b": [True, False, None],
                "c": pl.Series([30, 10, None], dtype=pl.Decimal(5, 0)),
                "d": [0.5, 1.5, None],
            }
        ),
    ],
)
def test_nullable_and_categorical_columns_give_their_values(table):
    values = StandardScaler(with_mean=False, with_std=False).fit_transform(table)
    assert_array_equal(values, [[1, 1, 30, 0.5], [np.nan, 0, 10, 1.5], [3] + [np.nan] * 3])
    with pytest.raises(ValueError, match=r"NaN.*row 1, column 0"):
        NearestNeighbors().fit(table)


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"w": W, "odd": pd.Categorical(y)}),
        pd.DataFrame({"w": W, "odd": y}),
        pl.DataFrame({"w": W, "odd": pl.Series(y, dtype=pl.Categorical)}),
        pl.DataFrame({"w": W, "odd": pl.Series(y, dtype=pl.Enum(["baby", "adult"]))}),
        pd.DataFrame({"w": W, "odd": pd.date_range("2020-01-01", periods=4, tz="UTC")}),
        pl.DataFrame({"w": W, "odd": [datetime.date(2020, 1, 1)] * 4}),
    ],
)
def test_text_and_dates_are_refused_by_name(table):
    with pytest.raises(ValueError, match=r"column 'odd'.*TableEncoder"):
        NearestNeighbors().fit(table)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series(y, dtype="category"),
        pd.Series(y, dtype="string"),
        pd.Series([3, 1, 3, 1], dtype="Int64"),
        pd.Series([3, 1, 3, 1], dtype="category"),
        pd.Series([True, False, True, True], dtype="boolean"),
        pl.Series(y),
        pl.Series(y, dtype=pl.Categorical),
    ],
)
def test_series_as_labels(labels):
    X = np.c_[W, H]
    assert KNeighborsClassifier(1).fit(X, labels).predict(X).tolist() == labels.to_list()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_as_several_outputs(frame):
    X = np.c_[W, H]
    predicted = KNeighborsClassifier(1).fit(X, frame({"age": y, "w": W})).predict(X)
    assert predicted.T.tolist() == [y, W]
    assert_array_equal(KNeighborsRegressor(1).fit(X, frame({"w": W, "h": H})).predict(X), X)
