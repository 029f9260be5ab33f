"""Appending rows gives the model of one fit on them all."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import chebyshev

import nearkin
from nearkin import KNeighborsClassifier, KNeighborsRegressor, clone

rng = np.random.default_rng(0)
# Whole numbers first, which tie often and fit a byte, and then rows that need float64.
X = np.vstack([rng.integers(0, 4, (90, 3)), rng.normal(2, 1, (30, 3))])
QUERIES = rng.integers(0, 4, (25, 3))
WORDS = np.array(["m"] * 3 + [*rng.choice(["m", "z"], 27), *rng.choice(["a", "mm", "z"], 90)])
PAIRS = np.stack([np.arange(120)[::-1] // 25, rng.integers(0, 3, 120)], axis=1)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (KNeighborsClassifier(class_weight="balanced"), WORDS),
        (KNeighborsClassifier(class_weight={"a": 3}, weights="distance", p=1), WORDS),
        (KNeighborsClassifier(algorithm="kd_tree"), PAIRS),
        (KNeighborsClassifier(metric=chebyshev), WORDS),
        (nearkin.RadiusNeighborsClassifier(0.5, outlier_label="most_frequent"), WORDS),
        (KNeighborsRegressor(metric="cosine"), X[:, 0]),
        (KNeighborsRegressor(metric="mahalanobis", metric_params={"V": np.cov(X.T)}), PAIRS),
        (nearkin.RadiusNeighborsRegressor(2), X[:, :1]),
    ],
)
def test_identical_to_one_fit(model, y):
    whole = clone(model).fit(X, y)
    for rows in np.split(np.arange(120), [1, 3, 30, 31, 32, 90]):
        model.partial_fit(X[rows], y[rows].tolist())
        if rows[0] == 30:
            model = pickle.loads(pickle.dumps(model))
    assert model.n_samples_fit_ == 120
    assert_array_equal(model.predict(QUERIES), whole.predict(QUERIES))
    assert model.explain(QUERIES).to_frame().equals(whole.explain(QUERIES).to_frame())


@pytest.mark.parametrize("first", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("second", [np.asarray, sparse.coo_array])
def test_searches_take_sparse_and_dense_rows_in_any_order(first, second):
    model = nearkin.NearestNeighbors().fit(first(X[:50])).partial_fit(second(X[50:]))
    assert_array_equal(model.kneighbors(), nearkin.NearestNeighbors().fit(X).kneighbors())


def test_each_query_sees_the_rows_so_far():
    model = KNeighborsClassifier(1)
    for label in range(40, 0, -1):
        row = np.array([[label]])
        assert model.partial_fit(row, [label]).predict(row).tolist() == [label]


def test_classes_can_be_declared_before_they_have_rows():
    model = KNeighborsClassifier(1, class_weight="balanced")
    model.partial_fit([[0]], ["b"], classes=["c", "a", "b"])
    assert model.predict_proba([[0]]).tolist() == [[0, 1, 0]]
    assert model.partial_fit([[5]], ["d"]).classes_.tolist() == list("abcd")


def test_copies_grow_apart():
    model = KNeighborsRegressor(1).fit(X[:9], X[:9, 0]).partial_fit([[7, 7, 7]], [7])
    twin = copy.copy(model)
    model.partial_fit([[9, 9, 9]], [1])
    twin.partial_fit([[9, 9, 9]], [2])
    assert [m.predict([[9, 9, 9]]).item() for m in (model, twin)] == [1, 2]


def test_concurrent_appends_lose_no_row():
    model, rows = KNeighborsClassifier(1), np.arange(200)[:, None]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda row: model.partial_fit([row], row), rows))
    assert_array_equal(model.predict(rows), rows.ravel())


def test_refusals():
    model = KNeighborsClassifier().fit(X, WORDS)
    with pytest.raises(ValueError, match="mix 'a', seen before, with 1"):
        model.partial_fit(X[:1], [1])
    with pytest.raises(ValueError, match=r"the 1 output\(s\) seen so far, got 2"):
        model.partial_fit(X[:1], [["a", "z"]])
    with pytest.raises(ValueError, match=r"keep the fitted metric.*euclidean.*manhattan"):
        model.set_params(p=1).partial_fit(X, WORDS)
    assert model.n_samples_fit_ == 120
    with pytest.raises(ValueError, match="precomputed"):
        nearkin.NearestNeighbors(metric="precomputed").fit(np.eye(2)).partial_fit(np.eye(2))
