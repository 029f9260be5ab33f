"""The estimators' interface. scikit-learn is the oracle only where the data have no ties."""

import copy
import datetime
import enum
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors

import nearkin
from nearkin import KNeighborsClassifier, NearestNeighbors, RadiusNeighborsClassifier
from nearkin.neighbors import _searchers, _voting

rng = np.random.default_rng(0)
X, QUERIES = rng.random((150, 3)), rng.random((40, 3))
LABELS = {
    "numbers": rng.integers(-2, 3, 150),
    "text": rng.choice(["ash", "elm", "oak"], 150),
    "several": rng.integers(0, [2, 5, 3], (150, 3)),
    "indicator": rng.integers(0, 2, (150, 4)),
}
VALUES = {"flat": rng.random(150), "column": rng.random((150, 1)), "several": rng.random((150, 3))}
NAMES = [name for name in nearkin.neighbors.__all__ if name != "Explanation"]


def gentle(distances):
    return 1 / (1 + distances)


def both(name, y=None, **params):
    if name.startswith("Radius"):
        params.setdefault("radius", 0.45)
    return [getattr(library, name)(**params).fit(X, y) for library in (nearkin, neighbors)]


def assert_same(ours, theirs):
    if isinstance(theirs, list):
        assert isinstance(ours, list)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
        return
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    (assert_allclose if theirs.dtype.kind == "f" else assert_array_equal)(ours, theirs)


@pytest.mark.parametrize("name", ["KNeighborsClassifier", "RadiusNeighborsClassifier"])
@pytest.mark.parametrize("weights", ["uniform", "distance", gentle, None])
@pytest.mark.parametrize("labels", LABELS)
def test_classifiers_match_scikit_learn(name, weights, labels):
    ours, theirs = both(name, LABELS[labels], weights=weights)
    assert_same(ours.classes_, theirs.classes_)
    assert ours.outputs_2d_ == theirs.outputs_2d_
    for queries in (QUERIES, None):
        assert_same(ours.predict(queries), theirs.predict(queries))
        assert_same(ours.predict_proba(queries), theirs.predict_proba(queries))
    if labels != "several":
        scored = QUERIES, LABELS[labels][:40], QUERIES[:, 0]
        assert ours.score(*scored) == pytest.approx(theirs.score(*scored))


@pytest.mark.parametrize("name", ["KNeighborsRegressor", "RadiusNeighborsRegressor"])
@pytest.mark.parametrize("weights", ["uniform", "distance", gentle])
@pytest.mark.parametrize("values", VALUES)
def test_regressors_match_scikit_learn(name, weights, values):
    ours, theirs = both(name, VALUES[values], weights=weights)
    squares = both(name, VALUES[values] ** 2, weights=weights)[1]
    for queries in (QUERIES, QUERIES, None):
        mean = theirs.predict(queries)
        assert_same(ours.predict(queries), mean)
        spread = np.sqrt(squares.predict(queries) - mean**2)
        assert_same(list(ours.predict(queries, return_std=True)), [mean, spread])
    scored = None, VALUES[values], X[:, 0]
    assert ours.score(*scored) == pytest.approx(theirs.score(*scored))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("params", [{}, {"p": 1}, {"p": 3}, {"metric": "cosine"}], ids=str)
def test_parameters_and_attributes_are_scikit_learns(name, params):
    ours, theirs = both(name, LABELS["numbers"], **params)
    assert theirs.get_params().items() <= ours.get_params().items()
    assert repr(ours) == repr(theirs)
    for attribute in vars(theirs):
        if attribute.endswith("_"):
            assert_array_equal(getattr(ours, attribute), getattr(theirs, attribute))
    methods = [name for name in dir(type(theirs)) if name[0] != "_"]
    assert not [name for name in methods if not hasattr(ours, name)]


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("queries", [QUERIES, None])
def test_graphs_match_scikit_learn(mode, queries):
    ours, theirs = both("NearestNeighbors", radius=0.2)
    for method in ("kneighbors_graph", "radius_neighbors_graph"):
        got, expected = (getattr(model, method)(queries, mode=mode) for model in (ours, theirs))
        assert (type(got), got.nnz) == (type(expected), expected.nnz)
        assert_allclose(got.toarray(), expected.toarray())


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_the_transformer_matches_scikit_learn(mode):
    ours, theirs = both("KNeighborsTransformer", mode=mode)
    got, expected = ours.fit_transform(X), theirs.fit_transform(X)
    assert_array_equal(got.indices, expected.indices)
    assert_allclose(got.data, expected.data)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


def test_a_graph_cannot_be_a_frame():
    with pytest.raises(ValueError, match="cannot hold the sparse matrix"):
        nearkin.KNeighborsTransformer().set_output(transform="pandas").fit_transform(X)


def test_radius_results_are_object_arrays_even_when_equally_long():
    for found in NearestNeighbors(radius=np.inf).fit(X).radius_neighbors(QUERIES):
        assert (found.dtype, found.shape, found[0].shape) == (object, (40,), (150,))


@pytest.mark.filterwarnings("ignore:Outlier label")
def test_outliers():
    far = [[0], [50]]
    model = RadiusNeighborsClassifier().fit([[0], [5], [6]], ["a", "b", "b"])
    with pytest.raises(ValueError, match="No neighbors found for query 1 "):
        model.predict(far)
    model.set_params(outlier_label="most_frequent").fit([[0], [5], [6]], ["a", "b", "b"])
    assert (model.outlier_label_, model.predict(far).tolist()) == (["b"], ["a", "b"])
    assert model.predict_proba(far).tolist() == [[1, 0], [0, 1]]
    assert model.set_params(outlier_label="unknown").predict(far).tolist() == ["a", "unknown"]
    with pytest.warns(UserWarning, match="unknown is not in training classes"):
        assert model.predict_proba(far).tolist() == [[1, 0], [0, 0]]
    with pytest.raises(TypeError, match="outlier_label must be a label of the type of 'a', got -1"):
        model.set_params(outlier_label=-1).fit([[0]], ["a"])
    model.set_params(outlier_label=[-1, 7]).fit([[0]], np.array([[3, 4]], np.uint8))
    assert model.predict(far).tolist() == [[3, 4], [-1, 7]]
    with pytest.warns(UserWarning, match="predicting NaN"):
        predicted = nearkin.RadiusNeighborsRegressor().fit([[0]], [3]).predict(far)
    assert_array_equal(predicted, [3, np.nan])


Colour = enum.Enum("Colour", ["RED", "BLUE"])


@pytest.mark.parametrize(
    "labels",
    [
        [True, False],
        [2.0, -1.0],
        [2**62, 7],
        [2**70, 7],
        np.array([1, 0], np.uint64),
        np.array([5, 3], object),
        ["é", ""],
        [b"y", b"n"],
        [datetime.date(2020, 1, 2), datetime.date(2020, 1, 1)],
        np.array(["2020-01-02", "2020-01-01"], "datetime64[D]"),
        [Colour.RED, Colour.BLUE],
        [["b", 1], ["a", 0]],
    ],
    ids=str,
)
def test_labels_come_back_as_given(labels):
    model = KNeighborsClassifier(1).fit([[0], [1]], labels)
    assert model.predict([[0], [1]]).tolist() == np.array(labels, object).tolist()
    assert model.score([[0], [1]], labels) == 1


def test_a_column_of_labels_is_flattened_with_a_warning():
    with pytest.warns(UserWarning, match="column-vector") as caught:
        model = KNeighborsClassifier().fit(X, LABELS["text"][:, None])
    assert model.predict(QUERIES).shape == (40,)
    assert caught[0].filename == __file__


def unaligned(table):
    return np.frombuffer(b"\0" + table.astype(float).tobytes(), offset=1).reshape(table.shape)


@pytest.mark.parametrize(
    "convert",
    [
        *(lambda t, dtype=dtype: t.astype(dtype) for dtype in [*"?bBhHiIqQefgO", ">f8", ">i4"]),
        *(np.asfortranarray, np.ndarray.tolist, unaligned),
        lambda t: np.repeat(t, 2, axis=1)[:, ::2],
        lambda t: t[::-1].copy()[::-1],
        lambda t: np.broadcast_to(t, t.shape),
    ],
)
def test_any_numeric_type_or_layout(convert):
    table = np.random.default_rng(1).integers(0, 2, (150, 20))
    expected = KNeighborsClassifier().fit(table * 1.0, LABELS["text"]).predict_proba(table * 1.0)
    model = KNeighborsClassifier().fit(convert(table), LABELS["text"])
    for _ in range(2):  # A second call takes a shorter path.
        assert_array_equal(model.predict_proba(convert(table)), expected)


@pytest.mark.parametrize(
    "params",
    [
        {"n_neighbors": 1},
        {"weights": "distance"},
        {"weights": gentle},
        {"class_weight": {"oak": 9}},
        {"tie_break": "nearest"},
    ],
    ids=str,
)
def test_voting_parameters_take_effect_without_a_refit(params):
    model = KNeighborsClassifier().fit(X, LABELS["text"])
    before = model.predict(QUERIES)
    expected = KNeighborsClassifier(**params).fit(X, LABELS["text"]).predict(QUERIES)
    assert (expected != before).any()
    assert_array_equal(copy.copy(model).set_params(**params).predict(QUERIES), expected)
    assert_array_equal(model.predict(QUERIES), before)


def test_a_new_metric_waits_for_the_next_fit():
    model = NearestNeighbors().fit(X)
    before = model.kneighbors(QUERIES)
    restored = pickle.loads(pickle.dumps(model.set_params(p=1)))
    assert_array_equal(model.kneighbors(QUERIES), before)
    assert_array_equal(restored.kneighbors(QUERIES), before)
    assert restored.fit(X).effective_metric_ == "manhattan"


@pytest.mark.parametrize(
    ("params", "table"),
    [
        ({"p": 3, "metric_params": {"w": [1, 2, 3]}}, X),
        ({"metric": "mahalanobis", "metric_params": {"V": np.cov(X.T)}}, X),
        ({"metric": "cosine"}, X),
        ({"metric": "cosine"}, sparse.csr_array(X)),
        ({"metric": "jaccard"}, X > 0.5),
        ({"metric": "precomputed"}, X @ X.T),
    ],
)
@pytest.mark.filterwarnings("error")
def test_pickling(params, table):
    model = KNeighborsClassifier(**params).fit(table, LABELS["text"])
    expected = model.predict(table)
    restored = pickle.loads(pickle.dumps(model))
    assert_array_equal(restored.predict(table), expected)
    assert_array_equal(restored.kneighbors(), model.kneighbors())


@pytest.mark.parametrize(
    "holder",
    [
        NearestNeighbors(p=1).fit(X),
        neighbors.KDTree(X, metric="l1"),
        neighbors.BallTree(X, metric="l1"),
    ],
)
def test_fit_takes_the_rows_of_a_tree_or_estimator_with_the_same_metric(holder):
    expected = NearestNeighbors(p=1).fit(X).kneighbors(QUERIES)
    assert_array_equal(NearestNeighbors(p=1).fit(holder).kneighbors(QUERIES), expected)
    with pytest.raises(ValueError, match="does not measure by 'euclidean'"):
        NearestNeighbors().fit(holder)


def test_a_mapping_of_class_weights_may_be_edited_in_place():
    model = KNeighborsClassifier(3, class_weight={"b": 1}).fit([[0], [1], [2]], list("aab"))
    assert model.predict(np.zeros((1, 1))).tolist() == ["a"]
    model.class_weight["b"] = 3
    assert model.predict(np.zeros((1, 1))).tolist() == ["b"]


def test_the_plan_is_shown():
    assert not hasattr(NearestNeighbors(), "plan_")
    assert NearestNeighbors(algorithm="kd_tree", leaf_size=8).fit(X).plan_.startswith("kd_tree")


@pytest.mark.parametrize(
    ("params", "table", "queries"),
    [
        ({}, X, X),
        ({}, X, sparse.csr_array(X)),
        ({}, sparse.csr_array(X), X),
        ({"metric": "precomputed"}, X @ X.T, X @ X.T),
    ],
)
def test_small_pieces_change_nothing_and_report_progress(params, table, queries, monkeypatch):
    y = VALUES["flat"]
    by_count = nearkin.KNeighborsRegressor(**params).fit(table, y)
    by_radius = nearkin.RadiusNeighborsRegressor(1.1, **params).fit(table, y)
    radii = np.linspace(0, 2, 150)
    calls = [
        by_count.predict,
        by_count.kneighbors,
        by_radius.predict,
        lambda q, **kw: by_radius.radius_neighbors_graph(q, radii, **kw).toarray(),
    ]
    expected = [call(q) for call in calls for q in (queries, None)]
    monkeypatch.setattr(_searchers, "PIECE_CELLS", 100)
    monkeypatch.setattr(_searchers._ByMatrix, "cells", 2000)
    monkeypatch.setattr(_voting, "_MOST_QUERIES", 32)
    for call in calls:
        for q in (queries, None):
            seen = []
            assert_array_equal(call(q, progress=seen.append), expected.pop(0))
            assert (seen, seen[-1]) == (sorted(seen), 150)


def test_a_progress_bar(capsys):
    NearestNeighbors().fit(X).kneighbors(QUERIES, progress=True)
    assert "40/40" in capsys.readouterr().err


def test_numpy_is_the_only_package_needed():
    script = """
import sys, nearkin
X = nearkin.StandardScaler().fit_transform([[0], [1], [5]])
model = nearkin.clone(nearkin.KNeighborsClassifier(1)).fit(X, list("aab"))
assert model.score(X, list("aab")) == 1 and repr(model.explain(X))
loaded = {"sklearn", "scipy", "pandas", "polars", "tqdm", "matplotlib", "dask"} & set(sys.modules)
assert not loaded, loaded
"""
    subprocess.run([sys.executable, "-c", script], check=True)
