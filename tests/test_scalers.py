"""The scalers against scikit-learn's, and on data where those lose digits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing

import nearkin
from nearkin import MinMaxScaler, StandardScaler, clone

rng = np.random.default_rng(0)
X = rng.normal(5, 3, (30_000, 5))
X[:, 2] = 0.1
HOLED = np.where(rng.random(X.shape) < 0.1, np.nan, X)
HOLED[0] = np.nan
TABLES = [X, HOLED, X.astype(np.float32), abs(X).astype(np.uint8), rng.random((2000, 100)), X[:1]]
both_scalers = pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()], ids=repr)


def assert_same_attributes(ours, theirs, tolerance=1e-9):
    for name, expected in vars(theirs).items():
        if name.endswith("_") and expected is None:
            assert getattr(ours, name) is None
        elif name.endswith("_"):
            assert np.shape(getattr(ours, name)) == np.shape(expected)
            assert_allclose(getattr(ours, name), expected, tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("StandardScaler", {}),
        ("StandardScaler", {"with_mean": False}),
        ("StandardScaler", {"with_std": False}),
        ("StandardScaler", {"with_mean": False, "with_std": False}),
        ("MinMaxScaler", {}),
        ("MinMaxScaler", {"feature_range": (-1, 3), "clip": True}),
    ],
)
def test_matches_scikit_learn(name, params, table):
    ours, theirs = (getattr(lib, name)(**params).fit(table) for lib in (nearkin, preprocessing))
    tolerance = 1e-5 if table.dtype == np.float32 else 1e-9
    assert_same_attributes(ours, theirs, tolerance)
    for method in ("transform", "inverse_transform"):
        got, expected = (getattr(scaler, method)(table * 2) for scaler in (ours, theirs))
        assert got.dtype == expected.dtype
        assert_allclose(got, expected, tolerance, tolerance)


@pytest.mark.filterwarnings("ignore::RuntimeWarning:sklearn")
@pytest.mark.parametrize("weights", [None, rng.integers(0, 3, 300) / 3])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csc_matrix])
def test_weights_and_sparse_input(container, weights):
    table = np.where(HOLED[1:301] > 6, 0, HOLED[1:301])
    ours = StandardScaler(with_mean=False).fit(container(table), sample_weight=weights)
    theirs = preprocessing.StandardScaler(with_mean=False).fit(table, sample_weight=weights)
    assert_same_attributes(ours, theirs)
    scaled = ours.transform(container(table))
    assert sparse.issparse(scaled) == (container is not np.asarray)
    assert_allclose(sparse.csr_array(scaled).toarray(), theirs.transform(table))
    assert_allclose(sparse.csr_array(ours.inverse_transform(scaled)).toarray(), table)


@both_scalers
@pytest.mark.parametrize("table", [X, HOLED])
def test_partial_fit_matches_fit(scaler, table):
    scaler = clone(scaler)
    for part in np.split(table, [1, 2, 500]):
        scaler.partial_fit(part)
    assert_same_attributes(scaler, clone(scaler).fit(table), 1e-12)


def test_tiny_float32_values():
    table = np.array([[4e-7, 3], [5e-7, 3], [6e-7, 3]], np.float32)
    assert_allclose(MinMaxScaler().fit_transform(table), [[0, 0], [0.5, 0], [1, 0]], 1e-6)


def test_a_large_offset():
    table = np.array([[1e9, 0.1], [1e9 + 1, 0.1], [1e9 + 2, 0.1]])
    assert_allclose(StandardScaler().fit_transform(table).T, [[-1.2247, 0, 1.2247], [0] * 3], 1e-4)
    assert MinMaxScaler().fit_transform(table * [3, 1]).T.tolist() == [[0, 0.5, 1], [0, 0, 0]]
    many = 1e12 + np.arange(300_000)[:, None] % 3
    assert_allclose(StandardScaler().fit(many).scale_, [(2 / 3) ** 0.5])


@both_scalers
def test_rounding_errors_are_not_a_feature(scaler):
    assert abs(scaler.fit_transform([[0.3], [0.1 + 0.2]])).max() < 1e-15


@both_scalers
@pytest.mark.parametrize("table", [X, TABLES[4]])
def test_the_layout_changes_no_bit(scaler, table):
    assert_array_equal(scaler.fit_transform(table), scaler.fit_transform(np.asfortranarray(table)))


@both_scalers
def test_input_is_overwritten_only_on_request(scaler):
    table = X[:9].copy()
    expected = scaler.fit_transform(table)
    assert_array_equal(table, X[:9])
    assert clone(scaler).set_params(copy=False).fit_transform(table) is table
    assert_array_equal(table, expected)


@both_scalers
def test_bad_input_leaves_the_scaler_usable(scaler):
    expected, table = scaler.fit_transform(X[:9]), X[:9].copy()
    table[4, 1] = np.inf
    for call in (scaler.fit, scaler.partial_fit, scaler.transform, scaler.inverse_transform):
        with pytest.raises(ValueError, match="got inf at row 4, column 1"):
            call(table)
        with pytest.raises(TypeError, match="sparse"):
            call(sparse.csr_array(X[:9]))
    with pytest.raises(ValueError, match="column 1 of X is too large or too small"):
        scaler.fit([[0, -1e308], [1, 1e308]])
    assert_array_equal(scaler.transform(X[:9]), expected)


def test_bad_parameters():
    with pytest.raises(ValueError, match=r"feature_range.*got \(1, 0\)"):
        MinMaxScaler((1, 0)).fit(X)
    with pytest.raises(ValueError, match=r"with_mean.*got 'no'"):
        StandardScaler(with_mean="no").fit(X)
    with pytest.raises(ValueError, match="too large or too small"):
        StandardScaler().fit([[1e-170], [2e-170]])
