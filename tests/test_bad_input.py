"""Bad input raises an ordinary error with the rule and the value, and loses nothing."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import nearkin
from nearkin import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

X = np.arange(12.0).reshape(6, 2)
y = np.array([0, 0, 0, 1, 1, 1])


def spoiled(value, table=X, at=(4, 1)):
    table = table.copy()
    table[at] = value
    return table


BAD_TABLES = [
    (spoiled(np.nan), r"NaN.*row 4, column 1"),
    (spoiled(-np.inf), r"inf.*row 4, column 1"),
    (spoiled(np.nan).astype(np.float16), r"NaN.*row 4, column 1"),
    (sparse.csr_array(spoiled(np.inf)), r"inf.*row 4, column 1"),
    (np.ma.masked_equal(X, 9), r"NaN.*row 4, column 1"),
    (spoiled(None, X.astype(object)), r"NaN.*row 4, column 1"),
    (spoiled("tall", X.astype(object)), r"'tall' at row 4, column 1"),
    (X.astype(str), r"must hold numbers, got type <U"),
    (X.astype("datetime64[D]"), r"must hold numbers, got type datetime64"),
    (X + 1j, r"Complex data"),
    (X[0], r"2-D.*shape \(2,\)"),
    (X[None], r"2-D.*shape \(1, 6, 2\)"),
    (X[:0], r"0 sample"),
    (X[:, :0], r"0 feature"),
    ([[1, 2], [3, 4], [5]], r"row 0 has 2 values and row 2 has 1"),
]


@pytest.mark.parametrize(("table", "message"), BAD_TABLES)
def test_bad_tables_leave_the_model_usable(table, message):
    model = KNeighborsClassifier(1).fit(X, y)
    model.predict(X)
    for call in (model.predict, model.kneighbors, model.explain):
        with pytest.raises(ValueError, match=message):
            call(table)
    for call in (model.fit, model.partial_fit):
        with pytest.raises(ValueError, match=message):
            call(table, y + 5)
    assert_array_equal(model.predict(X), y)
    assert (model.n_samples_fit_, model.classes_.tolist()) == (6, [0, 1])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a", 1] * 3, r"mix 'a' at row 0 with 1 at row 1"),
        (pd.Series([1, 1, "1"] * 2), r"mix 1 at row 0 with '1' at row 2"),
        (["a", None] * 3, r"missing label, got None at row 1"),
        (["a", float("nan")] * 3, r"missing label, got nan at row 1"),
        ([0, 1, np.nan] * 2, r"missing.*NaN at row 2"),
        (pd.Series(["a", None] * 3, dtype="category"), r"missing.*row 1"),
        (pd.Series([1, None] * 3, dtype="Int64"), r"missing.*row 1"),
        (pd.Series([True, None] * 3, dtype="boolean"), r"missing.*row 1"),
        (np.ma.masked_equal(y, 1), r"missing.*row 3"),
        ([0, 0.5] * 3, r"continuous.*0\.5 at row 1"),
        (y[:5], r"got 6 and 5"),
        ([], r"got 6 and 0"),
        (np.zeros((6, 1, 1)), r"shape \(6, 1, 1\)"),
        (None, r"y is None"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier().fit(X, labels)


@pytest.mark.parametrize(
    ("targets", "message"),
    [([1, 2, np.inf] * 2, "finite, got inf at row 2"), (list("abcdef"), "y must hold numbers")],
)
def test_bad_regression_targets(targets, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsRegressor().fit(X, targets)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_neighbors": 0}, r"n_neighbors.*got 0"),
        ({"n_neighbors": 2.5}, r"n_neighbors.*got 2\.5"),
        ({"weights": "far"}, r"weights.*got 'far'"),
        ({"algorithm": "magic"}, r"algorithm.*got 'magic'"),
        ({"leaf_size": 0}, r"leaf_size.*got 0"),
        ({"p": 0}, r"p must.*got 0"),
        ({"p": np.nan}, r"p must.*got nan"),
        ({"p": None}, r"p must.*got None"),
        ({"p": 0.5, "algorithm": "kd_tree"}, r"p below 1, got 'kd_tree'"),
        ({"metric": "crow"}, r"metric.*euclidean.*got 'crow'"),
        ({"metric": max, "algorithm": "kd_tree"}, r"function, got 'kd_tree'"),
        ({"metric": "canberra", "algorithm": "kd_tree"}, r"canberra, got 'kd_tree'"),
        ({"metric": "precomputed"}, r"square.*\(6, 2\)"),
        ({"metric": "cosine", "metric_params": {"w": [1, 2]}}, r"takes nothing.*got 'w'"),
        ({"metric_params": {"w": [1, 2, 3]}}, r"shape \(2,\).*got \(3,\)"),
        ({"metric_params": {"w": [1, -2]}}, r"negative, got -2"),
        ({"metric": "seuclidean"}, r"needs metric_params"),
        ({"metric": "seuclidean", "metric_params": {"V": [1, 0]}}, r"above zero, got 0"),
        ({"metric": "mahalanobis", "metric_params": {"V": np.ones((2, 2))}}, r"singular"),
        ({"n_jobs": 0}, r"n_jobs.*got 0"),
        ({"tie_break": "coin"}, r"tie_break.*got 'coin'"),
        ({"class_weight": "fair"}, r"class_weight.*got 'fair'"),
        ({"class_weight": {0: -1}}, r"class_weight\[0\].*got -1"),
        ({"class_weight": {"1": 2}}, r"names '1', but the classes are 0, 1"),
    ],
)
def test_bad_parameters_leave_the_model_usable(params, message):
    model = KNeighborsClassifier(1).fit(X, y)
    good = model.get_params()
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(X, 1 - y)
    assert_array_equal(model.set_params(**good).predict(X), y)


def test_an_unknown_parameter_sets_nothing():
    model = KNeighborsClassifier()
    with pytest.raises(ValueError, match=r"'k'.*n_neighbors"):
        model.set_params(p=1, k=3)
    assert model.p == 2


def test_too_many_neighbours():
    model = KNeighborsClassifier(7).fit(X, y)
    with pytest.raises(ValueError, match="n_neighbors = 7, n_samples_fit = 6"):
        model.predict(X)
    with pytest.raises(ValueError, match="n_neighbors = 6, n_samples_fit = 6"):
        model.kneighbors(None, 6)
    with pytest.raises(ValueError, match=f"n_neighbors = {10**30}"):
        model.kneighbors(X, 10**30)


def test_what_is_no_table_at_all():
    with pytest.raises(TypeError, match="X must be an array, a list or a data frame, got dict"):
        NearestNeighbors().fit({"w": [1, 2]})


def test_wrong_number_of_features():
    model = KNeighborsClassifier(1).fit(X, y)
    model.predict(X)
    for call in (model.predict, model.kneighbors):
        with pytest.raises(ValueError, match=r"X has 3 features.*expecting 2"):
            call(np.ones((1, 3)))


@pytest.mark.parametrize("params", [{"n_neighbors": -1}, {"n_jobs": 0}, {"n_jobs": "all"}], ids=str)
def test_a_bad_parameter_set_after_fit(params):
    model = KNeighborsClassifier(1).fit(X, y)
    model.predict(X)
    for call in (model.set_params(**params).predict, model.kneighbors):
        with pytest.raises(ValueError, match=f"{next(iter(params))} must be"):
            call(X)


@pytest.mark.parametrize("radius", [-1, np.nan, "1", [1, 2]])
def test_bad_radius(radius):
    with pytest.raises(ValueError, match="radius must be a number of at least 0"):
        NearestNeighbors().fit(X).radius_neighbors(X, radius)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.zeros_like, "zero weights"),
        (lambda d: d * np.nan, "must return numbers"),
        (lambda d: d[:, 0], "one weight for each distance"),
    ],
)
def test_bad_weight_functions(weights, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsRegressor(weights=weights).fit(X, y).predict(X)


def test_neighbours_whose_classes_all_weigh_nothing():
    model = KNeighborsClassifier(1, class_weight={1: 0}).fit(X, y)
    assert model.predict(X[:1]).tolist() == [0]
    with pytest.raises(ValueError, match="query 3, 4, 5"):
        model.predict(X)


@pytest.mark.parametrize("metric", [lambda a, b: np.nan, lambda a, b: a - b])
def test_bad_metric_functions(metric):
    with pytest.raises(ValueError, match="one number for a pair of rows"):
        NearestNeighbors(metric=metric).fit(X).kneighbors(X)


def test_bad_precomputed_distances():
    with pytest.raises(ValueError, match=r"Negative.*-1.0 at row 4, column 1"):
        NearestNeighbors(metric="precomputed").fit(spoiled(-1, np.ones((6, 6))))
    with pytest.raises(ValueError, match="row 0 of the precomputed graph stores 1"):
        NearestNeighbors(metric="precomputed").fit(np.ones((6, 6))).kneighbors(
            sparse.eye(6).tocsr()
        )
    with pytest.raises(TypeError, match="got dia"):
        NearestNeighbors(metric="precomputed").fit(sparse.eye(6))


def test_a_metric_that_sparse_input_lacks():
    with pytest.raises(ValueError, match="'chebyshev' not valid for sparse"):
        NearestNeighbors(p=np.inf).fit(sparse.csr_array(X))


def test_work_in_pieces_names_the_true_row():
    queries = spoiled(np.nan, np.zeros((20_000, 2)), (19_999, 0))
    with pytest.raises(ValueError, match="row 19999, column 0"):
        nearkin.RadiusNeighborsRegressor().fit(X, y).predict(queries)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("KNeighborsClassifier", "predict"),
        ("RadiusNeighborsRegressor", "explain"),
        ("NearestNeighbors", "radius_neighbors_graph"),
        ("KNeighborsTransformer", "transform"),
        ("MinMaxScaler", "inverse_transform"),
    ],
)
def test_use_before_fit(name, method):
    with pytest.raises(nearkin.NotFittedError, match=f"{name} instance is not fitted") as caught:
        getattr(getattr(nearkin, name)(), method)(X)
    assert type(pickle.loads(pickle.dumps(caught.value))) is caught.type


def test_too_many_rows_are_refused_before_they_are_read():
    endless = np.broadcast_to(np.int16(0), (2**31, 2))
    model = KNeighborsClassifier(1).fit(X, y)
    for call in (model.kneighbors, model.predict, lambda rows: model.fit(rows, endless[:, 0])):
        with pytest.raises(ValueError, match=f"at most {2**31 - 1} rows, got {2**31}"):
            call(endless)


@pytest.mark.parametrize("cell", ["n/a", 10**400], ids=["text", "huge"])
def test_a_bad_cell_in_a_list_is_named(cell):
    with pytest.raises(ValueError, match=r"must hold numbers, got .* at row 2, column 1"):
        NearestNeighbors().fit([[1, 2], [3, 4], [5, cell]])


def test_large_integer_labels_are_never_merged():
    labels, model = [2**63 + 1, 2**63 + 2, 5], KNeighborsClassifier(1)
    for given in (labels, np.array(labels, object)):
        with pytest.raises(ValueError, match=r"beyond 2\*\*53.*row 0"):
            model.fit(X[:3], given)
    assert model.fit(X[:3], np.array(labels, np.uint64)).predict(X[:3]).tolist() == labels


def test_the_labels_of_a_score_are_of_the_type_of_y():
    with pytest.raises(ValueError, match="labels must be of the type of those in y"):
        nearkin.f1_score(["0", "1"], ["0", "1"], labels=[0, 1], average="macro")
