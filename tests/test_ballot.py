"""The core's voting, and its selection of the smallest keys, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin._core import Ballot, Distance, Index, smallest

KINDS = ["label", "proba", "mean", "spread"]


def neighbours(rng, queries=200, k=12, rows=60):
    """Sorted distances with ties, exact matches and NaNs, and their rows."""
    distances = rng.choice([0, 0.5, 1, 2, 3, 7, np.nan], (queries, k), p=[0.02, *[0.14] * 5, 0.28])
    distances[0] = np.nan
    return np.sort(distances), rng.integers(rows, size=(queries, k))


def make(kind, rng, rows=60, classes=(3, 40), **rules):
    if kind in ("mean", "spread"):
        targets = rng.normal(size=(rows, 2))
        return Ballot(kind, targets, **rules), targets
    targets = rng.integers(classes, size=(rows, len(classes)), dtype=np.int32)
    return Ballot(kind, targets, n_classes=classes, **rules), targets


def weigh(distances, by_distance):
    if not by_distance:
        return 1.0 * ~np.isnan(distances)
    return 1.0 * (distances == 0) if (distances == 0).any() else np.nan_to_num(1 / distances)


@pytest.mark.parametrize("by_distance", [False, True])
@pytest.mark.parametrize("nearest", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_classes(by_distance, nearest, weighted):
    rng = np.random.default_rng(0)
    distances, rows = neighbours(rng)
    factors = rng.choice([0, 0.5, 1, 3], 43) if weighted else np.ones(43)
    rules = {"by_distance": by_distance, "nearest_breaks_ties": nearest}
    rules["class_weight"] = factors if weighted else None
    ballot, targets = make("label", rng, **rules)
    labels = ballot.count(distances, rows)
    proba = Ballot("proba", targets, n_classes=(3, 40), **rules).count(distances, rows)
    shares = ballot.shares(distances, rows).reshape(*rows.shape, 2)
    for query, output in np.ndindex(labels.shape):
        part = [slice(0, 3), slice(3, 43)][output]
        votes, weights = targets[rows[query], output], weigh(distances[query], by_distance)
        sums = np.bincount(votes, weights, part.stop - part.start) * factors[part]
        best = [vote for vote in votes[weights > 0] if sums[vote] == sums.max() > 0] or [-1]
        assert labels[query, output] == (best[0] if nearest else min(best))
        total = sums.sum() or 1
        assert_allclose(proba[query, part], sums / total, rtol=1e-14)
        assert_allclose(shares[query, :, output], weights * factors[part][votes] / total, 1e-14)


@pytest.mark.parametrize("by_distance", [False, True])
def test_means_and_spreads(by_distance):
    rng = np.random.default_rng(1)
    distances, rows = neighbours(rng)
    ballot, targets = make("spread", rng, by_distance=by_distance)
    counted = ballot.count(distances, rows)
    assert np.isnan(counted[0]).all()
    means = Ballot("mean", targets, by_distance=by_distance).count(distances, rows)
    assert_array_equal(means, counted[:, :2])
    for query in range(1, len(rows)):
        values, weights = targets[rows[query]], weigh(distances[query], by_distance)
        mean = np.average(values, 0, weights)
        spread = np.average((values - mean) ** 2, 0, weights) ** 0.5
        assert_allclose(counted[query], [*mean, *spread], atol=1e-14)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("by_distance", [False, True])
@pytest.mark.parametrize("in_order", [False, True])
def test_count_each_is_count(kind, by_distance, in_order):
    rng = np.random.default_rng(2)
    distances, rows = neighbours(rng, queries=3000)
    distances = distances if in_order else rng.permuted(distances, axis=1)
    ballot, _ = make(kind, rng, by_distance=by_distance)
    ks = [1, 2, 2, 3, 7, 8, 12]
    for k, counted in zip(ks, ballot.count_each(distances, rows, ks), strict=True):
        alone = ballot.count(distances[:, :k].copy(), rows[:, :k].copy(), n_jobs=1)
        assert_array_equal(counted, alone)


@pytest.mark.parametrize("kind", KINDS)
def test_offsets_and_own_weights(kind):
    rng = np.random.default_rng(3)
    distances, rows = neighbours(rng)
    distances += 1
    ballot, targets = make(kind, rng, by_distance=True)
    equal = Ballot(kind, targets, n_classes=(3, 40) if kind in KINDS[:2] else ())
    kept = ~np.isnan(distances)
    offsets = np.cumsum([0, *kept.sum(axis=1)])
    flat = equal.count(distances[kept], rows[kept], offsets=offsets, weights=1 / distances[kept])
    assert_array_equal(flat, ballot.count(distances, rows))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("leave_out", [False, True])
def test_predict_is_count_of_nearest(kind, leave_out):
    rng = np.random.default_rng(4)
    X = rng.integers(6, size=(3000, 4)).astype(float)
    index, queries = Index(X, Distance("minkowski")), None if leave_out else X[:900] + 0.5
    ballot, _ = make(kind, rng, rows=3000, by_distance=True)
    assert_array_equal(index.predict(queries, 7, ballot), ballot.count(*index.nearest(queries, 7)))


def test_nothing_overflows():
    rows, values = np.array([[0, 1]]), np.array([[10.0], [50.0]])
    for unit in (5e-324, 1e-308, 1e307):
        distances = np.array([[unit, 3 * unit]])
        assert_allclose(Ballot("mean", values, by_distance=True).count(distances, rows), 20)
    ones, huge = np.ones((1, 2)), np.array([[1.5e308], [0.5e308]])
    assert_allclose(Ballot("mean", values).count(ones, rows, weights=ones * 1e308), 30)
    assert_allclose(Ballot("spread", huge).count(ones, rows), [[1e308, 0.5e308]])
    assert_array_equal(Ballot("spread", values + 1e15).count(ones, rows), [[1e15 + 30, 20]])
    classes, factors = np.array([[0], [1]], np.int32), np.array([1.5e308, 0.5e308])
    ballot = Ballot("proba", classes, n_classes=[2], class_weight=factors)
    assert_allclose(ballot.count(ones, rows), [[0.75, 0.25]])


def test_bad_arrays_are_errors():
    classes = np.array([[0], [1], [2], [-1]], np.int32)
    ballot = Ballot("label", classes, n_classes=[2], by_distance=True)
    ones, rows = np.ones((2, 2)), np.array([[0, 1], [1, 0]])
    flat = ones.ravel(), rows.ravel()
    for message, call in [
        ("row 4, but", lambda: ballot.count(ones, rows * 4)),
        ("row -1, but", lambda: ballot.count(ones, -rows)),
        ("class number 2", lambda: ballot.count(ones, rows * 2)),
        ("class number -1", lambda: ballot.shares(ones, rows * 3)),
        ("0 or more", lambda: ballot.count(-ones, rows)),
        ("shape", lambda: ballot.count(ones, rows[:1])),
        ("C-ordered", lambda: ballot.count(ones, rows.T)),
        ("finite", lambda: ballot.count(ones, rows, weights=ones * np.inf)),
        ("offsets", lambda: ballot.count(*flat)),
        ("from 0", lambda: ballot.count(*flat, offsets=np.array([0, 3]))),
        ("ascend", lambda: ballot.count(*flat, offsets=np.array([0, 3, -1, 4]))),
        ("ascend", lambda: ballot.count_each(ones, rows, [2, 1])),
        ("k is 3", lambda: ballot.count_each(ones, rows, [3])),
        ("n_classes", lambda: Ballot("label", classes)),
        ("float64", lambda: Ballot("mean", classes)),
        ("each of the 2", lambda: Ballot("label", classes, n_classes=[2], class_weight=flat[0])),
        ("k is 3", lambda: smallest(ones, 3)),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("k", [0, 1, 5, 100, 300])
@pytest.mark.parametrize("own_rows", [False, True])
def test_smallest(k, own_rows):
    rng = np.random.default_rng(5)
    keys = rng.choice([-np.inf, -2, -0.0, 0, 1, 1.5, np.inf, np.nan, -np.nan], (400, 300))
    keys[:200] = rng.normal(size=(200, 300)).round(1)
    keys[0] = np.nan
    rows = np.tile(np.arange(300), (400, 1))
    rows = rng.permuted(rows, axis=1) * 2**33 if own_rows else rows
    order = np.lexsort((rows, keys))[:, :k]
    found = smallest(keys, k, rows=rows if own_rows else None)
    assert_array_equal(found[0], np.take_along_axis(keys, order, 1))
    assert_array_equal(found[1], np.take_along_axis(rows, order, 1))
