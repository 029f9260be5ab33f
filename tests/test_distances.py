"""Every distance, through the estimators, against SciPy and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.metrics import DistanceMetric, pairwise_distances

from nearkin import NearestNeighbors

rng = np.random.default_rng(0)
REAL = rng.normal(size=(100, 7)) * rng.uniform(0.5, 3, 7)
BITS = rng.random((100, 150)) < 0.4
HOLED = np.where(rng.random(REAL.shape) < 0.1, np.nan, REAL)
PLACES = rng.uniform([-1.5, -3.1], [1.5, 3.1], (100, 2))
W, COVARIANCE = rng.uniform(0, 2, 7), np.cov(REAL, rowvar=False)
BINARY = ["jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]


def check(model, data, expected):
    """All distances from the last 20 rows to the first 80, by count and by radius."""
    distances, rows = model.fit(data[:80]).kneighbors(data[80:], 80)
    assert (np.diff(distances) >= 0).all()
    assert_array_equal(np.sort(rows), np.tile(np.arange(80), (20, 1)))
    assert_allclose(distances, np.take_along_axis(expected, rows, 1), rtol=1e-10, atol=1e-14)
    assert_array_equal(model.kneighbors(data[80:], 3)[1], rows[:, :3])
    radius = np.median(distances)
    for at, found in enumerate(model.radius_neighbors(data[80:], radius)[1]):
        assert_array_equal(found, rows[at, distances[at] <= radius])


CASES = [
    *[(name, REAL, {}) for name in ("euclidean", "l2", "sqeuclidean", "chebyshev")],
    *[(name, REAL, {}) for name in ("manhattan", "cityblock", "l1")],
    *[(name, REAL, {}) for name in ("cosine", "correlation", "canberra")],
    *[(name, BITS, {}) for name in [*BINARY, "hamming"]],
    *[("minkowski", REAL, {"p": p}) for p in (0.5, 1, 1.5, 2, 3, 7, np.inf)],
    *[("minkowski", REAL, {"p": p, "w": W}) for p in (0.5, 1, 2, 3)],
    ("minkowski", REAL, {"p": np.inf, "w": W * (W > 1)}),
    ("braycurtis", abs(REAL), {}),
    ("hamming", REAL.round(), {}),
    ("seuclidean", REAL, {"V": W + 0.1}),
    ("mahalanobis", REAL, {"VI": np.linalg.inv(COVARIANCE)}),
    ("haversine", PLACES, {}),
    ("nan_euclidean", HOLED, {}),
]


@pytest.mark.parametrize(("metric", "data", "params"), CASES)
def test_distance(metric, data, params):
    expected = pairwise_distances(data[80:], data[:80], metric, **params)
    check(NearestNeighbors(metric=metric, p=None, metric_params=params), data, expected)


@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree"])
def test_trees_take_what_scikit_learns_take_and_give_the_same_answer(algorithm):
    for metric, data, params in CASES:
        if metric in neighbors.VALID_METRICS[algorithm] and params.get("p", 1) >= 1:
            model = NearestNeighbors(metric=metric, p=None, metric_params=params, leaf_size=5)
            expected = model.fit(data).kneighbors()
            assert_array_equal(
                model.set_params(algorithm=algorithm).fit(data).kneighbors(), expected
            )


def test_every_metric_of_scikit_learns_brute_force_is_covered():
    covered = {case[0] for case in CASES} | {"precomputed", "sokalmichener"}
    assert set(neighbors.VALID_METRICS["brute"]) <= covered


@pytest.mark.parametrize(
    ("metric", "data", "params"),
    [
        ("sokalmichener", BITS, {}),
        ("infinity", REAL, {}),
        ("braycurtis", REAL, {}),
        ("mahalanobis", REAL, {"V": COVARIANCE}),
        ("pyfunc", REAL, {"func": lambda a, b: abs(a - b).sum()}),
    ],
)
def test_distances_of_scikit_learns_trees(metric, data, params):
    expected = DistanceMetric.get_metric(metric, **params).pairwise(data[80:], data[:80])
    check(NearestNeighbors(metric=metric, metric_params=params), data, expected)


@pytest.mark.parametrize("metric", BINARY)
def test_binary_distances_take_any_number_but_zero_as_true(metric):
    data = BITS * rng.normal(size=BITS.shape)
    check(NearestNeighbors(metric=metric), data, cdist(BITS[80:], BITS[:80], metric))


def test_mahalanobis_keeps_the_digits_of_offset_data():
    data, inverse = REAL + 1e9, np.linalg.inv(COVARIANCE)
    expected = cdist(data[80:], data[:80], "mahalanobis", VI=inverse)
    check(NearestNeighbors(metric="mahalanobis", metric_params={"VI": inverse}), data, expected)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, sparse.lil_matrix])
def test_sparse_and_dense_agree_in_any_pairing(metric, container):
    data = BITS * np.random.default_rng(1).random(BITS.shape)
    data[3] = data[90] = 0
    expected = pairwise_distances(data[80:], data[:80], metric)
    check(NearestNeighbors(metric=metric), container(data), expected)
    dense = NearestNeighbors(metric=metric).fit(data[:80])
    thin = NearestNeighbors(metric=metric).fit(container(data[:80]))
    assert_array_equal(dense.kneighbors(container(data[80:])), dense.kneighbors(data[80:]))
    assert_array_equal(thin.kneighbors(data[80:]), thin.kneighbors(container(data[80:])))
    assert_array_equal(thin.kneighbors(), dense.kneighbors())


def test_sparse_rows_with_unsorted_and_repeated_columns_are_read_and_left_alone():
    messy = sparse.csr_array(([1.0, 2, 3, 4], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    distances, _ = NearestNeighbors(n_neighbors=2, p=1).fit(messy).kneighbors([[0, 0, 0]])
    assert (distances.tolist(), messy.indices.tolist()) == ([[4, 6]], [2, 0, 2, 1])


def test_a_function_gets_its_parameters_and_may_be_negative():
    model = NearestNeighbors(metric=lambda a, b, w: -(a * w) @ b, metric_params={"w": W})
    distances, rows = model.fit(REAL[:80]).kneighbors(REAL[80:])
    expected = -(REAL[80:] * W) @ REAL[:80].T
    assert_array_equal(rows, expected.argsort()[:, :5])
    assert_allclose(distances, np.sort(expected)[:, :5])


def test_a_function_gets_sparse_rows():
    model = NearestNeighbors(n_neighbors=2, metric=lambda a, b: abs(a - b).sum())
    found = model.fit(sparse.csr_array(REAL[:6])).kneighbors()
    assert_allclose(found, NearestNeighbors(n_neighbors=2, p=1).fit(REAL[:6]).kneighbors())


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree"])
def test_a_distance_metric_object(algorithm):
    model = NearestNeighbors(metric=DistanceMetric.get_metric("manhattan"), algorithm=algorithm)
    check(model, REAL, cdist(REAL[80:], REAL[:80], "cityblock"))


@pytest.mark.parametrize("container", [np.asfortranarray, sparse.csr_array, sparse.coo_matrix])
def test_precomputed_distances_rank_like_their_source(container):
    lattice = np.random.default_rng(2).permutation(np.indices((10, 10)).reshape(2, -1).T)
    X, queries = lattice[:80], lattice[80:]
    native = NearestNeighbors(p=1, radius=2).fit(X)
    given = NearestNeighbors(metric="precomputed", radius=2).fit(
        container(cdist(X, X, "cityblock"))
    )
    for ours, theirs in [(container(cdist(queries, X, "cityblock")), queries), (None, None)]:
        assert_array_equal(given.kneighbors(ours), native.kneighbors(theirs))
        found, expected = given.radius_neighbors(ours)[1], native.radius_neighbors(theirs)[1]
        assert list(map(list, found)) == list(map(list, expected))


def test_a_stored_zero_is_a_neighbour_and_a_missing_cell_is_not():
    graph = sparse.csr_array(([3.0, 0, 1], [0, 2, 1], [0, 2, 2, 3]), shape=(3, 3))
    rows = NearestNeighbors(metric="precomputed").fit(graph).radius_neighbors(graph, 5)[1]
    assert list(map(list, rows)) == [[2, 0], [], [1]]
    assert graph.data.tolist() == [3, 0, 1]


def test_p_in_metric_params_wins_with_a_warning():
    with pytest.warns(SyntaxWarning, match="overrides p"):
        model = NearestNeighbors(metric_params={"p": 1}).fit(REAL)
    assert model.effective_metric_ == "manhattan"
