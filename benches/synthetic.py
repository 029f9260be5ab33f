"""Seeded data: ordinary kinds for the sweep, and hard kinds that defeat codes or trees."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

Shape = tuple[int, int]
Maker = Callable[[Generator, Shape], np.ndarray]


def _normal(rng: Generator, shape: Shape) -> np.ndarray:
    return rng.standard_normal(shape)


def clusters(rng: Generator, shape: Shape, count: int = 50, spread: float = 0.3) -> np.ndarray:
    """Normal groups of the given spread around ``count`` standard normal centres."""
    centres = rng.standard_normal((count, shape[1]))
    return centres[rng.integers(count, size=shape[0])] + spread * rng.standard_normal(shape)


def _outlier(rng: Generator, shape: Shape) -> np.ndarray:
    X = rng.standard_normal(shape)
    X[shape[0] // 3, 0] = 1e12
    return X


def _farthest_first(rng: Generator, shape: Shape) -> np.ndarray:
    # The queries are the last rows, so each training row is nearer than those before it.
    return np.linspace(1e3, 0, shape[0])[:, None] + 1e-3 * rng.standard_normal(shape)


ORDINARY: dict[str, Maker] = {
    "normal": _normal,
    "clustered": clusters,
    "skewed": lambda rng, shape: rng.lognormal(size=shape),
    "small-integer": lambda rng, shape: rng.integers(16, size=shape).astype(np.float64),
}

HARD: dict[str, Maker] = {
    "outlier": _outlier,
    "heavy-tails": lambda rng, shape: rng.standard_cauchy(shape),
    "unscaled": lambda rng, shape: _normal(rng, shape) * np.logspace(-4, 6, shape[1]),
    "offset": lambda rng, shape: _normal(rng, shape) + 1.8e9,
    "all-equal": lambda rng, shape: np.full(shape, 0.1),
    "duplicates": lambda rng, shape: clusters(rng, shape, 20, 0),
    "tight-clusters": lambda rng, shape: clusters(rng, shape, 5, 1e-7),
    "one-hot": lambda rng, shape: np.eye(shape[1])[rng.integers(shape[1], size=shape[0])],
    "farthest-first": _farthest_first,
}


def make(
    kind: str, n_rows: int, n_features: int, n_queries: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Training rows and queries of one kind, as float64."""
    X = {**ORDINARY, **HARD}[kind](np.random.default_rng(seed), (n_rows + n_queries, n_features))
    return X[:n_rows], X[n_rows:]
