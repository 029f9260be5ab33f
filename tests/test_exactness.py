"""Every way of searching gives the reference's answer, bit for bit."""

import os
import pickle

import numpy as np
import pytest

import reference
from hard_data import KINDS, low_rank, normal, rows_and_queries, tight_clusters
from nearkin import NearestNeighbors, _core

METRICS = ["euclidean", "manhattan", "chebyshev", "cosine"]
INSTRUCTION_SETS = _core.instruction_sets()


def fitted(X, **params):
    """A model whose index is built, so that even its first query uses it."""
    model = NearestNeighbors(**params).fit(X)
    assert model.plan_
    return model


def assert_same(answer, expected, k=None):
    np.testing.assert_array_equal(answer[1], expected[1][:, :k])
    np.testing.assert_array_equal(answer[0], expected[0][:, :k])


def assert_exact(X, Q, monkeypatch, algorithms=("auto",), metric="euclidean"):
    """Checks each instruction set, thread count, k and batch size. Returns the plans it saw."""
    expected, plans = reference.nearest(X, Q, min(len(X), 150), metric), set()
    for instruction_set in INSTRUCTION_SETS:
        monkeypatch.setenv("NEARKIN_SIMD", instruction_set)
        for algorithm in algorithms:
            model = fitted(X, metric=metric, algorithm=algorithm)
            plans.add(model.plan_)
            for k, n_jobs in [(1, 1), (4, 2), (15, 1), (16, 2), (expected[0].shape[1], 1)]:
                assert_same(model.set_params(n_jobs=n_jobs).kneighbors(Q, k), expected, k)
            one = model.set_params(n_jobs=None).kneighbors(Q[:1], 7)
            assert_same(one, [part[:1] for part in expected], 7)
    return plans


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", METRICS)
def test_hard_data(kind, metric, monkeypatch):
    trees = () if metric == "cosine" else ("kd_tree", "ball_tree")
    for n, d in [(40, 1), (1500, 3)]:
        X, Q = rows_and_queries(kind, n, d, 26)
        assert_exact(X, Q, monkeypatch, ("auto", "brute", *trees), metric)
    for n, d in [(4200, 18), (1200, 140)]:
        assert_exact(*rows_and_queries(kind, n, d, 26), monkeypatch, metric=metric)


@pytest.mark.parametrize(
    ("kind", "shape", "metric", "word"),
    [
        (low_rank, (6000, 200), "euclidean", "components"),
        (low_rank, (6000, 200), "cosine", "components"),
        (tight_clusters, (9000, 80), "euclidean", "cells"),
        (tight_clusters, (9000, 80), "manhattan", "cells"),
        (normal, (300, 4096), "euclidean", "screen"),
    ],
)
def test_data_with_structure(kind, shape, metric, word, monkeypatch):
    plans = assert_exact(*rows_and_queries(kind, *shape, 40), monkeypatch, metric=metric)
    assert any(word in plan for plan in plans), plans


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_projection_that_leaves_many_rows(metric, monkeypatch):
    rows = normal(np.random.default_rng(0), 12_030, 256) * np.arange(1, 257) ** -0.8
    rows[::500] = 0
    X, Q = rows[:12_000].astype(np.float32), rows[12_000:]
    assert any("components" in plan for plan in assert_exact(X, Q, monkeypatch, metric=metric))
    # Only drafts add as much as a byte for each value.
    assert 1.25 < fitted(X, metric=metric)._model.direct.nbytes / X.nbytes < 1.6


def test_whole_rows_take_any_query(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(-8, 8, (1500, 150))
    Q = rng.integers(-8, 8, (24, 150)) * np.tile([1, 1.001, 0.5, 40], 6)[:, None]
    assert any("screen" in plan for plan in assert_exact(X, Q, monkeypatch))


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "cosine"])
@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("values", [3, 12])
def test_rows_that_repeat(values, in_order, metric, monkeypatch):
    rng = np.random.default_rng(values)
    X, Q = rng.integers(values, size=(5000, 3)) / 10, rng.integers(2 * values, size=(30, 3)) / 20
    X = X[np.lexsort(X.T)] if in_order else X
    assert "kd_tree" in assert_exact(X, Q, monkeypatch, metric=metric)

    model, expected = fitted(X, metric=metric), reference.nearest(X, Q, len(X), metric)
    radii = expected[0][:, 400]
    for rows, distances, ranked, radius in zip(
        model.radius_neighbors(Q, radii)[1], *expected, radii, strict=True
    ):
        np.testing.assert_array_equal(rows, ranked[distances <= radius])
    assert_same(model.kneighbors(Q, len(X)), expected)
    assert_same(pickle.loads(pickle.dumps(model)).kneighbors(Q, 40), expected, 40)
    scan = fitted(X, metric=metric, algorithm="brute")
    assert_same(model.kneighbors(n_neighbors=9), scan.kneighbors(n_neighbors=9))


@pytest.mark.parametrize("in_order", [False, True])
def test_a_tree_holds_each_repeated_point_once(in_order):
    rng = np.random.default_rng(0)
    rows = np.arange(20_000) // 5
    X = normal(rng, 4000, 8)[rows if in_order else rng.permutation(rows)]
    index = _core.Index(X, _core.Distance("minkowski"), algorithm="kd_tree")
    assert index.nbytes < X.nbytes / 2
    np.testing.assert_array_equal(index.rows(), X)


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "ball_tree"])
@pytest.mark.parametrize("p", [3, 4, 7])
def test_whole_powers(algorithm, p):
    X, Q = rows_and_queries(normal, 3000, 9, 30)
    distances, rows = fitted(X, p=p, algorithm=algorithm).kneighbors(Q, 20)
    expected = reference.nearest(X, Q, 20, "minkowski", p)
    np.testing.assert_array_equal(rows, expected[1])
    np.testing.assert_array_max_ulp(distances, expected[0], 1)  # NumPy has its own `pow`.


@pytest.mark.parametrize("d", [2, 40])
def test_every_row_as_a_neighbour(d):
    X, Q = rows_and_queries(normal, 1000, d, 10)
    assert_same(fitted(X).kneighbors(Q, 1000), reference.nearest(X, Q, 1000))


@pytest.mark.parametrize("d", [3, 40])
def test_answers_are_the_same_before_and_after_the_index_is_built(d):
    X, Q = rows_and_queries(normal, 3000, d, 2)
    model, expected = NearestNeighbors().fit(X), reference.nearest(X, Q, 5)
    for _ in range(5):
        assert_same(model.kneighbors(Q), expected)


def unaligned(X):
    out = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    out[:] = X
    return out


def read_only(X):
    return np.broadcast_to(X, X.shape)


LAYOUTS = {
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "unaligned": unaligned,
    "list": np.ndarray.tolist,
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in [">f8", ">i2", "f2", "f4", "?", "i1", "u1", "i4", "u8", "i8"]
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_and_type(layout):
    for d in (3, 30):
        X, Q = np.split(LAYOUTS["fortran"](np.random.default_rng(0).random((900, d)) * 9), [880])
        X, Q = (LAYOUTS[layout](np.ascontiguousarray(part)) for part in (X, Q))
        assert_same(fitted(X).kneighbors(Q), reference.nearest(X, Q, 5))


@pytest.mark.parametrize("seed", range(int(os.environ.get("NEARKIN_FUZZ_ROUNDS", 60))))
def test_fuzz_the_search(seed, monkeypatch):
    rng = np.random.default_rng(seed)

    def pick(choices):
        return choices[rng.integers(len(choices))]

    n, d = (int(np.exp(rng.uniform(0, np.log(most)))) for most in (8000, 300))
    n = pick([n + 1, 8000 - n])
    X, Q = rows_and_queries(pick(KINDS), n, d, pick([1, 9, 50]), seed)
    if rng.random() < 0.3:
        mixed = rng.random(n) < pick([0.01, 0.5])
        X = np.where(mixed[:, None], pick(KINDS)(rng, n, d), X)
    metric, k = pick(METRICS), min(n - 1, pick([1, 2, 5, 8, 9, 15, 16, 33, 400]))
    trees = ["kd_tree", "ball_tree"] * (metric != "cosine")
    monkeypatch.setenv("NEARKIN_SIMD", pick(INSTRUCTION_SETS + INSTRUCTION_SETS[-1:]))
    model = NearestNeighbors(
        n_neighbors=k,
        metric=metric,
        algorithm=pick(["auto"] * 4 + trees),
        leaf_size=pick([1, 30, 100]),
        n_jobs=pick([1, None]),
    )
    for part in np.split(X, [n - n // pick([n + 1, 6, 50])]):
        if len(part):
            assert model.partial_fit(part).plan_

    distances, rows = reference.nearest(X, Q, n, metric)
    assert_same(model.kneighbors(Q), (distances, rows), k)
    radius = distances[0, k - 1]
    for got, near, row in zip(model.radius_neighbors(Q, radius)[1], distances, rows, strict=True):
        np.testing.assert_array_equal(got, row[near <= radius])


def test_a_grid_that_heavy_tails_defeat_is_dropped():
    rng = np.random.default_rng(0)
    assert fitted(rng.standard_cauchy((20_000, 128)), metric="manhattan").plan_ == "scan"
    assert "screen" in fitted(rng.standard_normal((20_000, 128)), metric="manhattan").plan_
