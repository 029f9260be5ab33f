"""Small cases whose answers can be checked by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    MinMaxScaler,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)

every_algorithm = pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "ball_tree"])


def column(*values):
    return np.array(values, float)[:, None]


@every_algorithm
def test_four_points(algorithm):
    model = KNeighborsClassifier(3, algorithm=algorithm)
    model.fit([[1, 1.1], [1, 1], [0, 0], [0, 0.1]], list("AABB"))
    distances, rows = model.kneighbors([[1, 0.9]])
    assert rows.tolist() == [[1, 0, 3]]
    assert_allclose(distances, [[0.1, 0.2, 1.28062485]])
    assert model.predict([[1, 0.9]]).tolist() == ["A"]


def test_tumours():
    X = [
        [3.393533211, 2.331273381],
        [3.110073483, 1.781539638],
        [1.343853454, 3.368312451],
        [3.582294121, 4.679917921],
        [2.280362211, 2.866990212],
        [7.423436752, 4.685324231],
        [5.745231231, 3.532131321],
        [9.172112222, 2.511113104],
        [7.927841231, 3.421455345],
        [7.939831414, 0.791631213],
    ]
    model, query = KNeighborsClassifier(6).fit(X, [0] * 5 + [1] * 5), [[8.90933607318, 3.365731514]]
    distances, rows = model.kneighbors(query)
    assert rows.tolist() == [[7, 8, 5, 9, 6, 3]]
    assert distances[0, 0] == pytest.approx(0.8941051007, abs=1e-10)
    assert model.predict(query).tolist() == [1]
    assert_allclose(model.predict_proba(query), [[1 / 6, 5 / 6]])


def test_wines():
    first = [(14.23, 5.64), (13.2, 4.38), (13.16, 5.68), (14.37, 4.8), (13.24, 4.32)]
    second = [(12.07, 2.76), (12.43, 3.94), (11.79, 3), (12.37, 2.12), (12.04, 2.6)]
    model = KNeighborsClassifier(3).fit(first + second, [0] * 5 + [1] * 5)
    queries = [(12.08, 3.3), (12.8, 4.1)]
    assert model.kneighbors(queries, return_distance=False).tolist() == [[7, 5, 9], [6, 1, 4]]
    assert model.predict(queries).tolist() == [1, 0]


def test_babies_and_adults():
    babies = [(5, 0.6), (4, 0.55), (4.3, 0.54), (4.1, 0.55), (4.8, 0.56)]
    adults = [(70, 1.75), (65, 1.71), (67, 1.76), (75, 1.78), (80, 1.84)]
    scaler = MinMaxScaler()
    X = scaler.fit_transform(babies + adults)
    model = KNeighborsClassifier(3).fit(X, ["baby"] * 5 + ["adult"] * 5)
    assert model.predict(scaler.transform([(78, 1.75)])).tolist() == ["adult"]


@every_algorithm
def test_a_large_offset_costs_no_digits(algorithm):
    model = NearestNeighbors(n_neighbors=2, algorithm=algorithm).fit(1.8e9 + column(0, 5, 10, 500))
    distances, rows = model.kneighbors([[1.8e9 + 9]])
    assert (rows.tolist(), distances.tolist()) == ([[2, 1]], [[1, 4]])


@every_algorithm
def test_equal_distances_rank_by_row_number(algorithm):
    model = NearestNeighbors(n_neighbors=3, algorithm=algorithm).fit(column(*[1, -1] * 4))
    assert model.kneighbors([[0]], return_distance=False).tolist() == [[0, 1, 2]]


@pytest.mark.parametrize("metric", ["euclidean", "precomputed", lambda a, b: abs(a - b).sum()])
def test_a_row_leaves_out_itself_and_not_its_twin(metric):
    model = NearestNeighbors(n_neighbors=2, metric=metric).fit(np.zeros((5, 5)))
    assert model.kneighbors()[1].tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]
    assert model.radius_neighbors()[1][2].tolist() == [0, 1, 3, 4]


def inverse(distances):
    with np.errstate(divide="ignore"):
        return [1 / row for row in distances]


@pytest.mark.parametrize("weights", ["distance", inverse])
@pytest.mark.parametrize("model", [KNeighborsRegressor(3), RadiusNeighborsRegressor(5)], ids=repr)
def test_only_exact_matches_vote(model, weights):
    model.set_params(weights=weights).fit(column(2, 2, 3), [10, 20, 99])
    assert_allclose(model.predict([[2], [2.5]]), [15, 43])


@pytest.mark.parametrize("model", [KNeighborsClassifier(2), RadiusNeighborsClassifier(9)], ids=repr)
def test_tied_votes(model):
    model.fit(column(1, 9), ["b", "a"])
    assert model.predict(column(0)).tolist() == ["a"]
    assert model.set_params(tie_break="nearest").predict(column(0)).tolist() == ["b"]


def test_nearest_breaks_ties_only_among_the_tied_classes():
    model = KNeighborsClassifier(5, tie_break="nearest").fit(column(1, 2, 3, 4, 5), list("acbbc"))
    assert model.predict([[0]]).tolist() == ["c"]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "minkowski", "cosine"])
def test_a_radius_includes_the_distance_as_reported(metric):
    X, queries = np.split(np.random.default_rng(0).normal(size=(260, 4)), [200])
    model = NearestNeighbors(n_neighbors=4, metric=metric, p=3).fit(X)
    distances, rows = model.kneighbors(queries)
    assert_array_equal(np.stack(model.radius_neighbors(queries, distances[:, 3])[1]), rows)


@pytest.mark.parametrize("weights", ["uniform", "distance", np.ones_like])
def test_a_row_that_shares_no_column_never_votes(weights):
    X, nan = [[np.nan, 0], [np.nan, 1], [5, np.nan]], np.nan
    settings = {"n_neighbors": 3, "metric": "nan_euclidean", "weights": weights}
    classifier = KNeighborsClassifier(**settings).fit(X, list("aab"))
    regressor = KNeighborsRegressor(**settings).fit(X, [1, 2, 30])
    assert classifier.predict_proba([[0, nan]]).tolist() == [[0, 1]]
    assert_allclose(regressor.predict([[0, nan]]), [30])
    for call in (classifier.predict, classifier.kneighbors, classifier.explain, regressor.predict):
        call(np.zeros((1, 2)))
        with pytest.raises(ValueError, match=r"uery 1\b.* no column"):
            call(np.array([[0, 0], [nan, nan]]))


@pytest.mark.parametrize("metric", ["euclidean", "precomputed", lambda a, b: abs(a - b).sum()])
def test_editing_the_inputs_after_fit_changes_nothing(metric):
    rng = np.random.default_rng(0)
    X, queries, y = rng.random((9, 9)), rng.random((20, 9)), rng.random(9)
    model = KNeighborsRegressor(2, metric=metric).fit(X, y)
    before = model.predict(queries), model.predict(None)
    X[:], y[:] = 0, 0
    assert_array_equal(model.predict(queries), before[0])
    assert_array_equal(model.predict(None), before[1])


def test_class_weights_multiply_votes():
    X, y = column(0, 1, 2, 3), list("aaab")
    model = KNeighborsClassifier(4, class_weight={"b": 6}).fit(X, y)
    assert_allclose(model.predict_proba(X[:1]), [[1 / 3, 2 / 3]])
    assert model.predict(X[:1]).tolist() == ["b"]
    assert_allclose(model.set_params(class_weight="balanced").predict_proba(X[:1]), [[0.5, 0.5]])
    model.set_params(n_neighbors=2, weights="distance")
    assert_allclose(model.predict_proba([[2.25]]), [[0.5, 0.5]])


def test_class_weights_for_several_outputs():
    model = KNeighborsClassifier(3, class_weight=[{1: 4}, {}])
    model.fit(column(0, 1, 2), [[0, 5], [0, 5], [1, 7]])
    assert model.predict([[0]]).tolist() == [[1, 5]]


def test_the_spread_is_weighted_like_the_mean():
    model = KNeighborsRegressor(2, weights="distance").fit(column(0, 4), [[0, 1e9], [8, 1e9 + 4]])
    mean, spread = model.predict([[1]], return_std=True)
    assert_allclose(mean, [[2, 1e9 + 1]], rtol=1e-15)
    assert_allclose(spread, [[12**0.5, 3**0.5]], rtol=1e-6)
