"""nearkin.dask gives one machine's answers: on Dask's own threads, and on worker processes."""

import contextlib
import os
import pickle
from pathlib import Path
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, futures_of
from numpy.testing import assert_array_equal
from scipy import sparse

import nearkin
import nearkin.dask

rng = np.random.default_rng(0)
# A lattice with repeats, so that nearly every query has ties across chunks.
X, QUERIES = rng.integers(0, 4, (120, 3)) * 0.1, rng.integers(0, 4, (30, 3)) * 0.1
# The first chunks lack the class that sorts first, and the longest.
WORDS = np.array([*rng.choice(["m", "z"], 60), *rng.choice(["a", "m", "longer"], 60)])
PAIRS = np.stack([np.arange(120)[::-1] // 25, rng.integers(0, 3, 120)], axis=1)
VALUES = rng.random((120, 2))
# Chunks with fewer than k rows or with none, and more of them than are merged at once.
ROWS = (0, 2, 1, 40, 0, 3, 30, 4, 5, 34, 1)


def spread(table, rows=ROWS):
    return da.from_array(table, (rows, 2)[: table.ndim], asarray=False)


LAZY_QUERIES = spread(QUERIES, (7, 0, 23))


def assert_identical(lazy, expected):
    if isinstance(expected, list | tuple):
        assert type(lazy) is type(expected)
    else:
        lazy, expected = [lazy], [expected]
    for promised, got, wanted in zip(lazy, dask.compute(*lazy), expected, strict=True):
        assert isinstance(promised, da.Array)
        assert (promised.dtype, promised.shape[1:]) == (wanted.dtype, wanted.shape[1:])
        assert_array_equal(got, wanted, strict=True)


def both(name, y=None, table=X, **params):
    sharded = getattr(nearkin.dask, name)(**params)
    sharded.fit(spread(table), None if y is None else spread(y, 50))
    return sharded, getattr(nearkin, name)(**params).fit(table, y)


def gap(a, b):
    return abs(a - b).max()


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"n_neighbors": 119, "algorithm": "kd_tree"},
        {"p": 3},
        {"metric": "cosine"},
        {"metric": "jaccard"},
        {"metric": "mahalanobis", "metric_params": {"V": np.cov(X.T)}},
        {"metric": gap},
    ],
    ids=lambda params: str(params)[:25],
)
def test_sharded_neighbours(params):
    sharded, local = both("NearestNeighbors", **params)
    assert_identical(sharded.kneighbors(LAZY_QUERIES), local.kneighbors(QUERIES))
    assert_identical(sharded.kneighbors(None, 1, False), local.kneighbors(None, 1, False))


def test_shards_merge_before_the_root():
    # The two squares differ, and their roots do not.
    table = np.array([[1, 2**-26], [1, 0]])
    model = nearkin.dask.NearestNeighbors(n_neighbors=2).fit(spread(table, 1))
    assert_identical(model.kneighbors([[0, 0]]), (np.ones((1, 2)), np.array([[1, 0]])))


def test_sparse_shards():
    table, queries = sparse.csr_matrix(X), sparse.csr_matrix(QUERIES)
    model = nearkin.dask.NearestNeighbors(metric="cosine").fit(da.from_array(table, (50, -1)))
    expected = nearkin.NearestNeighbors(metric="cosine").fit(table).kneighbors(queries)
    assert_identical(model.kneighbors(queries), expected)


def test_a_shard_that_shares_no_column_with_a_query():
    table = X.copy()
    table[:3, 0] = np.nan
    sharded, local = both("KNeighborsClassifier", WORDS, table, metric="nan_euclidean")
    queries = [[0.1, np.nan, np.nan]]
    assert_identical(sharded.predict_proba(queries), local.predict_proba(queries))
    with pytest.raises(ValueError, match="shares no column"):
        sharded.kneighbors([[np.nan] * 3])[0].compute()


@pytest.mark.parametrize(
    ("y", "params"),
    [
        (WORDS, {"n_neighbors": 4, "tie_break": "nearest"}),
        (WORDS, {"weights": "distance", "class_weight": "balanced"}),
        (PAIRS, {"weights": lambda d: 1 / (1 + d), "class_weight": [{0: 3}, {}]}),
    ],
)
def test_sharded_classifier(y, params):
    sharded, local = both("KNeighborsClassifier", y, **params)
    np.testing.assert_equal(sharded.classes_, local.classes_)
    assert_identical(sharded.predict_proba(LAZY_QUERIES), local.predict_proba(QUERIES))
    assert_identical(sharded.predict(None), local.predict(None))
    assert sharded.score(LAZY_QUERIES, spread(y[:30], 9)) == local.score(QUERIES, y[:30])


@pytest.mark.parametrize("y", [VALUES[:, 0], VALUES])
def test_sharded_regressor(y):
    sharded, local = both("KNeighborsRegressor", y, weights="distance")
    assert_identical(sharded.predict(LAZY_QUERIES, True), local.predict(QUERIES, True))
    assert_identical(nearkin.dask.predict(sharded, LAZY_QUERIES), local.predict(QUERIES))
    scored = QUERIES, y[:30], VALUES[:30, 1]
    assert sharded.score(*scored) == local.score(*scored)


@pytest.mark.parametrize("lazy_y", [True, False])
def test_sharded_frames_match_columns_by_name(lazy_y):
    table = pd.DataFrame(X, columns=list("abc")).assign(y=WORDS, row=range(120))
    table, frame = table.query("row > 40"), dd.from_pandas(table, 4).query("row > 40")
    model = nearkin.dask.KNeighborsClassifier().fit(
        frame[list("abc")], frame.y if lazy_y else table.y
    )
    local = nearkin.KNeighborsClassifier().fit(table[list("abc")], table.y)
    assert model.feature_names_in_.tolist() == list("abc")
    for queries in (frame, table):
        assert_identical(model.predict(queries[list("ycab")]), local.predict(table))


def test_bad_input_leaves_a_sharded_model_usable():
    sharded, local = both("KNeighborsClassifier", WORDS)
    spoiled = X.copy()
    spoiled[10, 1] = np.nan
    for table, y, message in [
        (spoiled, WORDS, r"chunk 3.*NaN.*row 7, column 1"),
        (X, WORDS[1:], "got 120 and 119"),
        (X, None, "y is None"),
        (X[:, 0], WORDS, "must be 2-D"),
    ]:
        with pytest.raises(ValueError, match=message):
            sharded.fit(spread(table), y)
    with pytest.raises(ValueError, match=r"chunk 1.*NaN.*row 2, column 1"):
        sharded.predict(spread(spoiled, 8)).compute()
    with pytest.raises(ValueError, match=r"2 features.*expecting 3"):
        sharded.predict(LAZY_QUERIES[:, :2]).compute()
    with pytest.raises(ValueError, match="n_neighbors = 121, n_samples_fit = 120"):
        sharded.kneighbors(QUERIES, 121)
    with pytest.raises(ValueError, match="got 'precomputed'"):
        nearkin.dask.NearestNeighbors(metric="precomputed").fit(np.eye(3))
    with pytest.raises(nearkin.NotFittedError):
        nearkin.clone(sharded).predict(QUERIES)
    assert_identical(sharded.predict(QUERIES), local.predict(QUERIES))


@pytest.mark.filterwarnings("ignore:Outlier label")
@pytest.mark.parametrize(
    ("model", "y", "method"),
    [
        (nearkin.KNeighborsClassifier(), WORDS, "predict"),
        (nearkin.KNeighborsClassifier(), PAIRS, "predict_proba"),
        (nearkin.RadiusNeighborsClassifier(0, outlier_label="none of them"), WORDS, "predict"),
        (nearkin.KNeighborsRegressor(), VALUES, "predict"),
        (nearkin.NearestNeighbors(), None, "kneighbors"),
        (
            nearkin.GridSearchCV(nearkin.KNeighborsRegressor(), {"n_neighbors": [1, 9]}),
            VALUES[:, 0],
            "predict",
        ),
    ],
)
def test_predict(model, y, method):
    expected = getattr(model.fit(X, y), method)(QUERIES)
    assert_identical(nearkin.dask.predict(model, LAZY_QUERIES, method=method), expected)


def test_predict_is_lazy_and_keeps_the_model_as_it_was():
    calls = []
    queries = LAZY_QUERIES.map_blocks(lambda block: calls.append(1) or block, meta=QUERIES)
    model = nearkin.KNeighborsClassifier().fit(X, WORDS)
    expected, lazy = model.predict(QUERIES), nearkin.dask.predict(model, queries)
    assert not calls
    assert lazy.chunks == ((7, 0, 23),)
    model.fit(X, WORDS[::-1])
    assert_identical(lazy, expected)


def test_predict_on_a_frame_of_mixed_columns():
    table = pd.DataFrame({"size": X[:, 0], "word": WORDS})
    model = nearkin.make_pipeline(nearkin.TableEncoder(), nearkin.KNeighborsRegressor())
    expected = model.fit(table, VALUES[:, 0]).predict(table)
    assert_identical(nearkin.dask.predict(model, dd.from_pandas(table, 3)), expected)


def test_predict_refusals():
    with pytest.raises(nearkin.NotFittedError):
        nearkin.dask.predict(nearkin.KNeighborsClassifier(), LAZY_QUERIES)
    with pytest.raises(ValueError, match="one that NearestNeighbors has, got 'predict'"):
        nearkin.dask.predict(nearkin.NearestNeighbors().fit(X), LAZY_QUERIES)
    with pytest.raises(TypeError, match="neighbour estimator"):
        nearkin.dask.predict(nearkin.StandardScaler().fit(X), LAZY_QUERIES)


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 2, "dashboard_address": "127.0.0.1:0"}
    with (
        mock.patch.dict(os.environ),  # A local cluster sets OMP_NUM_THREADS here too.
        LocalCluster(host="127.0.0.1", **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_a_model_is_indexed_once_on_each_worker_and_nowhere_else(client, tmp_path):
    def unpickled(folder):
        with Path(folder, str(os.getpid())).open("a") as file:
            file.write("x")

    class Witness:
        def __reduce__(self):
            return unpickled, (tmp_path,)

    model = nearkin.KNeighborsClassifier().fit(X, WORDS)
    model.witness = Witness()
    for rows in (4, 7):
        assert_identical(nearkin.dask.predict(model, spread(X, rows)), model.predict(X))
    opened = {int(file.name): file.read_text() for file in tmp_path.iterdir()}
    assert opened
    assert opened.items() <= {pid: "x" for pid in client.run(os.getpid).values()}.items()


def test_training_rows_stay_on_the_workers(client):
    here, weights = os.getpid(), np.arange(8)

    def made_elsewhere(block):
        assert os.getpid() != here
        return block[:, None] * weights % 101

    table = da.arange(40_000, chunks=5000).map_blocks(
        made_elsewhere, chunks=(5000, 8), new_axis=1, meta=np.empty((0, 8), int)
    )
    model = nearkin.dask.KNeighborsRegressor().fit(table, table[:, 1] / 3)
    holders = client.who_has(futures_of(model._fitted().shards))
    assert len(holders) == 8
    assert set().union(*holders.values()) <= set(client.nthreads())
    assert len(pickle.dumps(model._fitted()._replace(shards=None))) < 2000
    rows = np.arange(40_000)[:, None] * weights % 101
    local = nearkin.KNeighborsRegressor().fit(rows, rows[:, 1] / 3)
    assert_identical(model.predict(spread(rows[:50] + 1, 20)), local.predict(rows[:50] + 1))


def test_a_second_fit_reads_its_source_again(client, tmp_path):
    path, model = tmp_path / "rows.npy", nearkin.dask.NearestNeighbors(n_neighbors=1)
    table = da.from_delayed(dask.delayed(np.load)(path), (1, 1), float)
    for value in (1.0, 2.0):
        np.save(path, [[value]])
        assert model.fit(table).kneighbors([[0]])[0].compute().item() == value


def test_a_shard_can_move_between_workers(client):
    params = {"metric": "mahalanobis", "metric_params": {"V": np.cov(X.T)}}
    sharded, local = both("KNeighborsClassifier", WORDS, **params)
    client.replicate(futures_of(sharded._fitted().shards))
    assert_identical(sharded.kneighbors(LAZY_QUERIES), local.kneighbors(QUERIES))


def test_a_worker_killed_in_mid_job_changes_no_answer(client, tmp_path):
    sharded, local = both("KNeighborsClassifier", WORDS)
    queries = spread(X, 6)

    def die_once(distances):
        # Votes are counted last, so the worker dies holding shards and candidates.
        with contextlib.suppress(FileExistsError):
            (tmp_path / "died").touch(exist_ok=False)
            os.kill(os.getpid(), 9)
        return np.ones_like(distances)

    replicated = nearkin.KNeighborsClassifier(weights=die_once).fit(X, WORDS)
    lazy = (
        sharded.set_params(weights=die_once).predict_proba(queries),
        nearkin.dask.predict(replicated, queries, method="predict_proba"),
    )
    assert_identical(lazy, (local.predict_proba(X),) * 2)
    assert (tmp_path / "died").exists()
