"""Rows on which cheap arithmetic goes wrong. Each maker takes a generator and a shape."""

import numpy as np


def normal(rng, n, d):
    return rng.standard_normal((n, d))


def float32(rng, n, d):
    return rng.standard_normal((n, d), np.float32)


def large_offset(rng, n, d):
    return 1.8e9 + normal(rng, n, d)


def uneven_columns(rng, n, d):
    return normal(rng, n, d) * np.logspace(-8, 8, d)


def one_outlier(rng, n, d):
    X = normal(rng, n, d)
    X[n // 3, 0] = 1e12
    return X


def heavy_tails(rng, n, d):
    return rng.standard_cauchy((n, d))


def skewed(rng, n, d):
    return rng.lognormal(0, 1.5, (n, d))


def tight_clusters(rng, n, d):
    return 1e6 * normal(rng, 9, d)[rng.integers(9, size=n)] + 1e-4 * normal(rng, n, d)


def low_rank(rng, n, d):
    return normal(rng, n, 6) @ normal(rng, 6, d) + 0.01 * normal(rng, n, d)


def duplicates(rng, n, d):
    X = normal(rng, n // 20 + 1, d)[rng.integers(n // 20 + 1, size=n)]
    return np.where(rng.random((n, d)) < 0.5 / d, np.nextafter(X, np.inf), X)


def all_equal(rng, n, d):
    return np.full((n, d), 0.3)


def integer_lattice(rng, n, d):
    return rng.integers(0, 3, (n, d))


def signed_zeros(rng, n, d):
    return rng.choice([-0.0, 0.0, 0.5], (n, d))


def tenths_lattice(rng, n, d):
    return rng.integers(-3, 4, (n, d)) * 0.1


def extreme_bytes(rng, n, d):
    return (255 * rng.integers(0, 2, (n, d))).astype(np.uint8)


def one_hot(rng, n, d):
    return np.eye(d + 1)[rng.integers(d + 1, size=n), :d]


def farthest_first(rng, n, d):
    X = normal(rng, n, d)
    return X[np.argsort(-(X * X).sum(axis=1))]


def constant_columns(rng, n, d):
    return np.where(np.arange(d) % 2, 7.0, normal(rng, n, d))


def tiny(rng, n, d):
    return 1e-60 * normal(rng, n, d)


def huge(rng, n, d):
    return 1e60 * normal(rng, n, d)


KINDS = [
    normal,
    float32,
    large_offset,
    uneven_columns,
    one_outlier,
    heavy_tails,
    skewed,
    tight_clusters,
    low_rank,
    duplicates,
    all_equal,
    integer_lattice,
    signed_zeros,
    tenths_lattice,
    extreme_bytes,
    one_hot,
    farthest_first,
    constant_columns,
    tiny,
    huge,
]


def rows_and_queries(kind, n, d, n_queries, seed=0):
    """The last queries are a training row, the origin, and a point far outside the data."""
    X = kind(np.random.default_rng(seed), n + n_queries, d)
    X, Q = X[:n], X[n:].astype(np.float64)
    return X, np.vstack([Q, X[n // 2], np.zeros(d), 1e4 * Q[0] + 1e3])
