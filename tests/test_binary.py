"""Distances on packed bits equal SciPy's bit for bit, and ties go by row."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from nearkin._core import Distance, Index, instruction_sets

NAMES = ["jaccard", "dice", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule"]


def reference(name, X, Q):
    if name != "hamming":
        X, Q = X != 0, Q != 0
    # Sokal-Michener is Rogers-Tanimoto by another name. Two blank rows are at 0, not at 0 / 0.
    distances = np.nan_to_num(cdist(Q, X, name.replace("sokalmichener", "rogerstanimoto")))
    order = distances.argsort(kind="stable")
    return np.take_along_axis(distances, order, 1), order


def bits(n_rows, n_features):
    rng = np.random.default_rng(n_features)
    rows = rng.random((n_rows, n_features)) < rng.random((n_rows, 1))
    rows[[0, 40]], rows[[1, 41]], rows[-3:] = False, True, rows[2]
    return rows.view(np.uint8)


@pytest.mark.parametrize("name", [*NAMES, "hamming"])
@pytest.mark.parametrize("n_features", [1, 5, 64, 65, 700])
def test_against_scipy(name, n_features, monkeypatch):
    X = bits(333, n_features)
    distances, rows = reference(name, X, X[:50])
    for instructions in instruction_sets():
        monkeypatch.setenv("NEARKIN_SIMD", instructions)
        index = Index(X, Distance(name))
        assert index.plan() == "scan (packed bits)"
        for k in (1, 7, 333):
            assert_array_equal(index.nearest(X[:50], k), (distances[:, :k], rows[:, :k]))
        inside = distances <= distances[:, [20]]
        found = index.within(X[:50], distances[:, 20])
        assert_array_equal(found[:2], (distances[inside], rows[inside]))


@pytest.mark.parametrize("name", ["jaccard", "yule", "hamming"])
def test_other_numbers_in_queries_and_in_appended_rows(name):
    X = bits(300, 70).astype(float)
    X[270:290] *= np.random.default_rng(0).choice([1, 2, -0.5], (20, 70))
    index = Index(X[:250], Distance(name))
    assert_array_equal(index.nearest(X, 250), reference(name, X[:250], X))
    for part in np.split(X[250:], [20, 40, 48]):
        index = index.appended(part)
    assert_array_equal(index.rows(), X)
    distances, rows = reference(name, X, X)
    others = rows != np.arange(300)[:, None]
    expected = [found[others].reshape(300, -1)[:, :9] for found in (distances, rows)]
    assert_array_equal(index.nearest(None, 9), expected)


def test_many_rows_take_a_bit_each_and_threads_change_nothing():
    X = bits(60_000, 128)
    index = Index(X, Distance("jaccard"))
    assert index.nbytes <= X.size / 8 + 8 * len(X)
    assert_array_equal(index.rows(), X)
    distances, rows = reference("jaccard", X, X[:5])
    for n_jobs in (1, -1):
        assert_array_equal(
            index.nearest(X[:5], 20, n_jobs=n_jobs), (distances[:, :20], rows[:, :20])
        )


def test_nan_is_not_true():
    with pytest.raises(ValueError, match="NaN at row 0, column 1"):
        Index(np.array([[0, np.nan]]), Distance("jaccard"))
