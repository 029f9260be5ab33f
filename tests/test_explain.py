"""`explain` shows the vote that `predict` held."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearkin
from nearkin import KNeighborsClassifier

rng = np.random.default_rng(0)
X, QUERIES, y = rng.integers(0, 5, (80, 2)), rng.integers(0, 5, (30, 2)), rng.integers(0, 3, 80)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d)])
@pytest.mark.parametrize("queries", [QUERIES, None])
def test_shares_add_up_to_the_prediction(weights, queries):
    for model in (
        KNeighborsClassifier(4, class_weight="balanced", tie_break="nearest"),
        nearkin.RadiusNeighborsClassifier(2),
        nearkin.KNeighborsRegressor(),
        nearkin.RadiusNeighborsRegressor(2),
    ):
        explanation = model.set_params(weights=weights).fit(X, y).explain(queries)
        frame = explanation.to_frame()
        assert_array_equal(explanation.prediction, model.predict(queries))
        assert_array_equal(frame["target"], y[frame["row"]])
        gaps = (X if queries is None else queries)[frame["query"]] - X[frame["row"]]
        assert_allclose(frame["distance"], np.hypot(*gaps.T))
        if hasattr(model, "classes_"):
            shares = frame.pivot_table("share", "query", "target", "sum", fill_value=0)
            assert_allclose(shares, model.predict_proba(queries))
        else:
            means = (frame["share"] * frame["target"]).groupby(frame["query"]).sum()
            assert_allclose(means, explanation.prediction)


def test_frames_lend_their_index():
    people = pd.DataFrame({"age": [20, 30, 60]}, index=["ann", "bo", "cy"])
    model = KNeighborsClassifier(2, weights="distance").fit(people, ["young", "young", "old"])
    explanation = model.explain(pd.DataFrame({"age": [0, 50]}, index=[7, 8]))
    assert str(explanation[-1]).splitlines() == [
        "Query 8: old",
        "  row  row_index  target  distance  share",
        "    2         cy     old        10  66.7%",
        "    1         bo   young        20  33.3%",
    ]
    assert [one.row_index.tolist() for one in explanation] == [["ann", "bo"], ["cy", "bo"]]
    as_pandas, as_polars = explanation.to_frame(), explanation.to_frame("polars")
    assert as_pandas["query_index"].tolist() == [7, 7, 8, 8]
    assert as_polars.to_dict(as_series=False) == as_pandas.to_dict("list")


def test_the_index_survives_appends_and_may_come_from_y():
    model = KNeighborsClassifier(4).fit([[0]], ["a"])
    assert model.partial_fit([[1]], pd.Series(["a"], index=[1]))._fitted().row_index is None
    model.partial_fit([[2]], pd.Series(["a"], index=["two"])).partial_fit([[3]], ["a"])
    assert model.explain([[0]]).row_index.tolist() == [0, 1, "two", 3]


def test_several_outputs():
    model = KNeighborsClassifier(2, class_weight=[{}, {5: 3}]).fit([[0], [1]], [[0, 5], [1, 6]])
    frame = model.explain([[0]]).to_frame()
    assert frame[["prediction_1", "target_1", "share_0", "share_1"]].values.tolist() == [
        [5, 5, 0.5, 0.75],
        [5, 6, 0.5, 0.25],
    ]


@pytest.mark.filterwarnings("ignore:Outlier label")
def test_printing_is_short_and_harmless():
    model = nearkin.RadiusNeighborsClassifier(9, outlier_label="none").fit(X, ["\x1b[2J"] * 80)
    text = str(model.explain(np.vstack([[99, 99], QUERIES])))
    assert text.startswith("Query 0: none\n  no neighbours")
    assert "and 60 more neighbours" in text
    assert text.endswith("and 21 more queries")
    assert "\x1b" not in text


def test_the_winner_has_the_largest_share_under_negative_weights():
    model = KNeighborsClassifier(3, weights=lambda d: 1 - d).fit([[2], [3], [9]], [0, 0, 1])
    why = model.explain([[0]])
    assert why.prediction.tolist() == model.predict([[0]]).tolist() == [0]
    assert_allclose(why.share, [-1 / 11, -2 / 11, -8 / 11])
