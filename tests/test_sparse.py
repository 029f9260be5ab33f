"""Sparse rows in the core give, bit for bit, the answers of the dense reference."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from nearkin._arrays import for_core, from_core
from nearkin._core import Distance, Index, instruction_sets

DISTANCES = {
    "euclidean": (Distance("minkowski"), np.square, np.sqrt),
    "sqeuclidean": (Distance("sqeuclidean"), np.square, np.positive),
    "manhattan": (Distance("minkowski", p=1), np.abs, np.positive),
    "cosine": (Distance("cosine"), np.square, lambda keys: keys / 2),
}


def csr(rows):
    return for_core(sparse.csr_array(rows))


def lengths(rows):
    return np.sqrt(sum(column**2 for column in rows.T))


def reference(name, X, Q):
    """All distances and rows of each query, in order. Terms are added from left to right."""
    _, term, root = DISTANCES[name]
    blank = (name == "cosine") & (~Q.any(axis=1)[:, None] | ~X.any(axis=1))
    if name == "cosine":
        X, Q = (rows / np.maximum(lengths(rows), 1e-300)[:, None] for rows in (X, Q))
    keys = sum(term(q[:, None] - x) for q, x in zip(Q.T, X.T.copy(), strict=True))
    keys[blank] = 2
    order = keys.argsort(kind="stable")
    return root(np.take_along_axis(keys, order, 1)), order


def make(kind, n_rows, n_features=40):
    """Rows with common and rare columns, copies and blanks."""
    rng = np.random.default_rng(0)
    shape = (n_rows, n_features)
    stored = rng.random(shape) < rng.permutation(np.geomspace(0.5, 0.0003, n_features))
    stored[:12] = np.eye(n_features, dtype=bool)[stored.sum(axis=0).argsort()[:12]]
    rows = rng.random(shape) * stored
    if kind == "unit":  # Those that share no column with a query differ only by rounding.
        rows /= np.maximum(lengths(rows), 1e-9)[:, None]
    elif kind == "signed":
        rows *= rng.choice([-1, 1], shape)
    elif kind == "counts":
        rows = np.ceil(rows * 3) * rng.choice([-1, 1, 1, 1], shape)
    elif kind == "tenths":
        rows = np.ceil(rows * 3) / 10
    elif kind == "one-hot":
        rows = np.eye(n_features)[rng.integers(n_features, size=(n_rows, 2))].sum(axis=1)
    elif kind == "offset":  # The bound cancels, and says nothing.
        rows[:, 7] += 1.8e9
    elif kind == "large counts":  # Whole, but too large to add exactly.
        rows = np.ceil(rows * 3) + stored * 2.0**27
    elif kind == "scales":
        rows *= 10.0 ** rng.integers(-40, 40, (n_rows, 1))
    rows[13], rows[-3:], rows[n_rows // 2] = 0, rows[20], 0
    return rows


def check(index, X, Q, name):
    distances, rows = reference(name, X, Q)
    for k in (1, 10, 40, len(X)):
        assert_array_equal(index.nearest(csr(Q), k), (distances[:, :k], rows[:, :k]))
    assert_array_equal(index.nearest(csr(Q[:1]), 5), (distances[:1, :5], rows[:1, :5]))
    for radii in (distances[:, 6], distances[:, len(X) // 2]):
        inside = distances <= radii[:, None]
        found = index.within(csr(Q), radii)
        assert_array_equal(found[:2], (distances[inside], rows[inside]))
        assert_array_equal(np.diff(found[2]), inside.sum(axis=1))


KINDS = ["unit", "signed", "counts", "tenths", "one-hot", "offset", "large counts", "scales"]


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("kind", KINDS)
def test_against_the_reference(name, kind):
    rows = make(kind, 9_000)  # More than one block.
    check(Index(csr(rows[16:]), DISTANCES[name][0]), rows[16:], rows[:26], name)


@pytest.mark.parametrize("name", DISTANCES)
@pytest.mark.parametrize("instructions", instruction_sets())
def test_appending_and_leaving_out(name, instructions, monkeypatch):
    monkeypatch.setenv("NEARKIN_SIMD", instructions)
    X = make("tenths", 400)
    index = Index(csr(X[:1]), DISTANCES[name][0])
    for part in np.split(X[1:], [2, 300, 300, 370, 390, 398]):
        index = index.appended(csr(part))
    assert_array_equal(from_core(index.rows()).toarray(), X)
    check(index, X, X[:30], name)
    distances, rows = reference(name, X, X)
    others = rows != np.arange(400)[:, None]
    expected = [found[others].reshape(400, -1)[:, :6] for found in (distances, rows)]
    assert_array_equal(index.nearest(None, 6), expected)


@pytest.mark.parametrize("name", DISTANCES)
def test_nothing_grows_with_the_features_and_stored_zeros_do_not_count(name):
    X = make("signed", 100)
    values, columns, offsets, _ = csr(X + (X == 0) * (np.arange(40) % 7 == 0) * 99)
    wide = np.where(values == 99, 0, values), columns * 50_000_000, offsets, 2**31 - 1
    index = Index(wide, DISTANCES[name][0])
    assert_array_equal(index.nearest(wide, 100), reference(name, X, X))
    assert index.nbytes < 50_000


@pytest.mark.parametrize("name", DISTANCES)
@pytest.mark.parametrize("unit", [1e-170, 1e-155, 1e155, 1e200, 1e299])
def test_extreme_values_fare_as_dense_ones_do(name, unit):
    def outcome(rows, queries, k):
        try:
            return np.array(Index(rows, DISTANCES[name][0]).nearest(queries, k, n_jobs=1)).tolist()
        except ValueError as error:
            return str(error)

    X = make("counts", 100)
    for rows in (X * unit, X + np.eye(40)[3] * unit):
        for k in (1, 5):
            assert outcome(csr(rows), csr(rows), k) == outcome(rows, rows, k)


@pytest.mark.parametrize(
    ("values", "columns", "offsets", "message"),
    [
        ([1, 2], [0], [0, 2], "a column for each"),
        ([1, 2], [0, 1], [], "from 0"),
        ([1, 2], [0, 1], [1, 2], "from 0"),
        ([1, 2], [0, 1], [0, 3], "from 0"),
        ([1, 2], [0, 1], [0, 2, 1, 2], "not at row 1"),
        ([1, 2], [0, 1], [0, -1, 2], "not at row 0"),
        ([1, 2], [0, 3], [0, 1, 2], "row 1 has column 3"),
        ([1, 2], [-1, 0], [0, 2], "row 0 has column -1"),
        ([1, 2], [1, 1], [0, 2], "1 after 1"),
        ([1, 2], [2, 1], [0, 2], "1 after 2"),
        ([1, np.nan], [0, 2], [0, 1, 2], "NaN at row 1, column 2"),
        ([np.inf, 1], [1, 2], [0, 2], "infinity at row 0, column 1"),
    ],
)
def test_malformed_rows(values, columns, offsets, message):
    bad = np.array(values, float), np.array(columns, np.int32), np.array(offsets, np.int64), 3
    index = Index(csr(np.eye(3)), Distance("cosine"))
    for call in (
        lambda x: Index(x, Distance("cosine")),
        index.appended,
        lambda x: index.nearest(x, 1),
    ):
        with pytest.raises(ValueError, match=message):
            call(bad)


def test_what_sparse_rows_do_not_support():
    X = np.eye(3)
    for distance in (
        *map(Distance, ["correlation", "jaccard", "canberra"]),
        Distance("minkowski", p=3),
        Distance("minkowski", weights=np.ones(3)),
    ):
        with pytest.raises(ValueError, match="distance for sparse rows"):
            Index(csr(X), distance)
    for rows, other in ((X, csr(X)), (csr(X), X)):
        index = Index(rows, Distance("cosine"))
        with pytest.raises(ValueError, match="but the training rows are"):
            index.appended(other)
        with pytest.raises(ValueError, match="but the training rows are"):
            index.nearest(other, 1)
