"""nearkin and its peers behind one interface, each with the settings that can be its best.

A library's function yields `Setting`s for a task. It runs in that library's own process, so it
imports the library itself. Peers get float32 where they prefer it, though they are then inexact.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from harness import CORES, cpu_flags


@dataclass(frozen=True)
class Task:
    """What to search for. With ``predict``, the answer is a class and not the neighbours."""

    n_features: int
    queries_per_call: int
    k: int = 10
    metric: str = "euclidean"
    predict: bool = False


@dataclass(frozen=True)
class Setting:
    """One way to use a library. ``ask`` gives the neighbours' row numbers, or the classes."""

    name: str
    fit: Callable[[np.ndarray, np.ndarray], Any]
    ask: Callable[[Any, np.ndarray], np.ndarray]
    dtype: type | None = np.float32
    # A matrix product shows its speed only on hundreds of queries.
    blocked: bool = False


# Past this, scikit-learn's trees take many seconds to build and then lose to its scan.
SKLEARN_TREE_FEATURES = 32
# Past this, a k-d tree has too few levels to split on most features.
KD_TREE_FEATURES = 128
# Below this many queries, starting threads can cost a peer more than they save.
SMALL_BATCH = 1_000
# faiss is up to 1.5 times faster on batches whose queries stay in the cache.
FAISS_BATCH = 512


def choose_kernels(cap_at_avx2: bool) -> None:
    """Set the environment that the libraries' processes inherit.

    faiss bundles an OpenBLAS that takes new CPUs for old ones and then runs about 4 times slower.
    """
    flags = cpu_flags()
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    if "avx512f" in flags and not cap_at_avx2:
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
    elif "avx2" in flags:
        os.environ["OPENBLAS_CORETYPE"] = "Haswell"
    if cap_at_avx2:
        os.environ.update(NEARKIN_SIMD="avx2", FAISS_SIMD_LEVEL="AVX2")


def _estimator(module: Any, task: Task, name: str, **params: Any) -> Setting:
    kind = module.KNeighborsClassifier if task.predict else module.NearestNeighbors
    return Setting(
        name,
        lambda X, y: kind(n_neighbors=task.k, metric=task.metric, **params).fit(X, y),
        kind.predict if task.predict else lambda model, Q: model.kneighbors(Q)[1],
        blocked=params.get("algorithm") == "brute" and task.metric != "manhattan",
    )


def _nearkin(task: Task) -> Iterator[Setting]:
    import nearkin

    yield replace(_estimator(nearkin, task, "auto"), dtype=None)


def _sklearn(task: Task) -> Iterator[Setting]:
    import sklearn
    from sklearn import neighbors

    sklearn.set_config(assume_finite=True)
    # Its scan uses every core without n_jobs, and is as fast on float64 as on float32.
    yield replace(_estimator(neighbors, task, "brute", algorithm="brute"), dtype=None)
    if task.n_features <= SKLEARN_TREE_FEATURES:
        # joblib adds 10 ms to a call, so a small batch does best on one thread or on the scan.
        n_jobs = None if task.queries_per_call < SMALL_BATCH else -1
        tree = _estimator(neighbors, task, "kd_tree", algorithm="kd_tree", n_jobs=n_jobs)
        yield replace(tree, dtype=np.float64)


def _sklearnex(task: Task) -> Iterator[Setting]:
    import sklearnex
    from sklearnex import neighbors

    sklearnex.set_config(assume_finite=True)
    yield _estimator(neighbors, task, "brute", algorithm="brute")
    if task.metric == "euclidean" and task.n_features <= SKLEARN_TREE_FEATURES:
        yield _estimator(neighbors, task, "kd_tree", algorithm="kd_tree")


def _faiss(task: Task) -> Iterator[Setting]:
    import faiss

    kinds = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1}

    def prepared(X: np.ndarray) -> np.ndarray:
        if task.metric == "cosine":
            X = X.copy()
            faiss.normalize_L2(X)
        return X

    def fit(X: np.ndarray, y: np.ndarray) -> Any:
        index = faiss.IndexFlat(X.shape[1], kinds.get(task.metric, faiss.METRIC_INNER_PRODUCT))
        index.add(prepared(X))
        return index

    def ask(index: Any, Q: np.ndarray) -> np.ndarray:
        Q, starts = prepared(Q), range(0, len(Q), FAISS_BATCH)
        found = [index.search(Q[i : i + FAISS_BATCH], task.k)[1] for i in starts]
        return found[0] if len(found) == 1 else np.vstack(found)

    # A matrix product from 20 queries on. The default waits for 128,000 numbers.
    faiss.cvar.distance_compute_blas_threshold = 20 * task.n_features
    yield Setting("flat", fit, ask, blocked=task.metric != "manhattan")


def _ann_search(task: Task) -> Iterator[Setting]:
    from ann_search import ExhaustiveIndex

    yield Setting(
        "exhaustive",
        lambda X, y: ExhaustiveIndex(task.k, task.metric).fit(X),
        lambda index, Q: index.kneighbors(Q)[1],
        blocked=task.metric != "manhattan",
    )


def _pynear(task: Task) -> Iterator[Setting]:
    import pynear

    def fit(X: np.ndarray, y: np.ndarray) -> Any:
        index = pynear.VPTreeL1Index() if task.metric == "manhattan" else pynear.VPTreeL2Index()
        index.set(X)
        return index

    if task.predict:
        kind = pynear.PyNearKNeighborsClassifier
        yield Setting("VP-tree", lambda X, y: kind(task.k).fit(X, y), kind.predict)
    else:
        yield Setting("VP-tree", fit, lambda index, Q: index.searchKNN_arrays(Q, task.k)[0])


def _scipy(task: Task) -> Iterator[Setting]:
    from scipy.spatial import KDTree

    p = 1 if task.metric == "manhattan" else 2
    if task.n_features <= KD_TREE_FEATURES:
        for threads in _thread_counts(task):
            yield Setting(
                f"sliding midpoint, {threads} threads",
                lambda X, y: KDTree(X, leafsize=32, balanced_tree=False),
                lambda tree, Q, n=threads: tree.query(Q, task.k, p=p, workers=n)[1],
                dtype=np.float64,
            )


def _pykdtree(task: Task) -> Iterator[Setting]:
    from pykdtree.kdtree import KDTree

    if task.metric == "euclidean" and task.n_features < KD_TREE_FEATURES:
        for leaf in (16, 32):
            yield Setting(
                f"leaves of {leaf}",
                lambda X, y, leaf=leaf: KDTree(X, leafsize=leaf),
                lambda tree, Q: tree.query(Q, task.k)[1],
            )


def _flannrust(task: Task) -> Iterator[Setting]:
    from flannrust import KDTree

    # Its fused multiply-adds pay only on long rows, and its large leaves only on short ones.
    metric, leaves = ("l2", (10, 32, 64)) if task.n_features < 16 else ("l2_fma", (10,))
    metric = "l1" if task.metric == "manhattan" else metric
    if task.n_features <= KD_TREE_FEATURES:
        for leaf, threads in product(leaves, _thread_counts(task)):
            yield Setting(
                f"leaves of {leaf}, {threads} threads",
                lambda X, y, leaf=leaf: KDTree(X, leaf, metric, threads=CORES),
                lambda tree, Q, n=threads: tree.query(Q, task.k, workers=n)[1],
            )


def _thread_counts(task: Task) -> set[int]:
    if task.queries_per_call >= SMALL_BATCH:
        return {CORES}
    return {1, min(CORES, task.queries_per_call)}


def _on_unit_rows(setting: Setting) -> Setting:
    def unit(X: np.ndarray) -> np.ndarray:
        return X / np.sqrt(np.einsum("ij,ij->i", X, X))[:, None]

    return replace(
        setting,
        fit=lambda X, y: setting.fit(unit(X), y),
        ask=lambda model, Q: setting.ask(model, unit(Q)),
    )


# By the name of the distribution on PyPI.
LIBRARIES: dict[str, Callable[[Task], Iterator[Setting]]] = {
    "nearkin": _nearkin,
    "faiss-cpu": _faiss,
    "scikit-learn": _sklearn,
    "scikit-learn-intelex": _sklearnex,
    "ann-search": _ann_search,
    "pynear": _pynear,
    "scipy": _scipy,
    "pykdtree": _pykdtree,
    "flannrust": _flannrust,
}
_CLASSIFIERS = {"nearkin", "scikit-learn", "scikit-learn-intelex", "pynear"}
# The others rank by cosine fastest, or only, as the Euclidean distance between unit rows.
_NATIVE_COSINE = {"nearkin", "faiss-cpu", "ann-search"}


def settings(library: str, task: Task) -> list[Setting]:
    """The ways in which a library can do a task; none if it cannot."""
    if task.predict and library not in _CLASSIFIERS:
        return []
    if task.metric == "cosine" and library not in _NATIVE_COSINE:
        return [_on_unit_rows(s) for s in LIBRARIES[library](replace(task, metric="euclidean"))]
    return list(LIBRARIES[library](task))
