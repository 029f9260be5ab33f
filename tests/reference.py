"""The contract in plain NumPy: terms added left to right, ranked by (key, row)."""

import numpy as np


def total(terms):
    """Sums the last axis from left to right, as `sum` does not."""
    return np.add.accumulate(terms, axis=-1)[..., -1]


def unit(rows):
    length = np.sqrt(total(rows * rows))[:, None]
    return rows / np.where(length > 0, length, 1), length[:, 0] == 0


def keys(X, Q, metric="euclidean", p=2):
    """The distances from each query to each row, before their final root."""
    X, Q = np.asarray(X, np.float64), np.asarray(Q, np.float64)
    if metric == "cosine":
        (X, blank_rows), (Q, blank_queries) = unit(X), unit(Q)
        return np.where(blank_queries[:, None] | blank_rows, 2.0, keys(X, Q))
    p = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf, "minkowski": p}[metric]
    out = np.zeros((len(Q), len(X)))
    for row, query in zip(X.T, Q.T, strict=True):
        term = gap = np.abs(query[:, None] - row)
        if p == np.inf:
            out = np.maximum(out, gap)
        else:
            for _ in range(p - 1):
                term = term * gap
            out += term
    return out


def root(keys, metric="euclidean", p=2):
    if metric == "minkowski":
        return keys ** (1 / p)
    return {"euclidean": np.sqrt(keys), "cosine": keys / 2}.get(metric, keys)


def nearest(X, Q, k, metric="euclidean", p=2):
    """The distances and row numbers of each query's k neighbours."""
    all_keys = keys(X, Q, metric, p)
    rows = np.argsort(all_keys, axis=1, kind="stable")[:, :k]
    return root(np.take_along_axis(all_keys, rows, axis=1), metric, p), rows
