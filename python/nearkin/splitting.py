"""Divide rows into training and test sets. A seed gives the same rows as in scikit-learn."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ._arrays import Array, is_instance, is_sparse, listed, warn
from ._base import check_choice, check_count, require
from ._labels import as_labels, encode

Split = tuple[Array, Array]


def _indexable(table: Any) -> Any:
    """The table itself, or as an array if it offers only NumPy's protocol for becoming one."""
    bare = hasattr(table, "__array__") and not hasattr(table, "shape")
    return np.asarray(table) if bare else table


def count_rows(*tables: Any) -> int:
    """The number of rows that the tables share. Those that are None do not count."""
    counts = []
    for table in map(_indexable, tables):
        if table is not None:
            shape: Any = getattr(table, "shape", ())
            if not shape and isinstance(table, Sequence) and not isinstance(table, str):
                shape = (len(table),)
            require(len(shape) > 0, "The data", "an array, list or data frame", table)
            counts.append(shape[0])
    if len(set(counts)) != 1:
        raise ValueError(f"The inputs must have one number of rows, got {listed(counts) or None}.")
    return counts[0]


def take(table: Any, rows: Array) -> Any:
    """Rows by position, in the kind of container that they came in."""
    if (table := _indexable(table)) is None:
        return None
    if is_sparse(table):
        return table.tocsr()[rows]
    if hasattr(table, "iloc") or is_instance(table, "pyarrow", "Table"):
        return table.take(rows)
    if hasattr(table, "shape"):
        return table[rows]
    return [table[row] for row in rows.tolist()]


def _generator(seed: Any) -> Any:
    if isinstance(seed, np.random.RandomState | np.random.Generator):
        return seed
    if seed is None:
        return np.random  # The global generator, which programs seed with np.random.seed.
    is_seed = isinstance(seed, numbers.Integral) and 0 <= int(seed) < 2**32
    require(is_seed, "random_state", "None, a generator or an integer from 0 to 2**32 - 1", seed)
    return np.random.RandomState(seed)


def _cut(values: Array, sizes: list[int]) -> list[Array]:
    """Views of consecutive runs, several times faster than from ``np.split``."""
    return [values[end - size : end] for size, end in zip(sizes, accumulate(sizes), strict=True)]


def _rows_by_class(codes: Array) -> list[Array]:
    narrow = codes.astype(np.min_scalar_type(codes.max()))  # NumPy radix-sorts up to 16 bits.
    return _cut(np.argsort(narrow, kind="stable"), np.bincount(codes).tolist())


def train_test_split(
    *arrays: Any,
    test_size: float | None = None,
    train_size: float | None = None,
    random_state: Any = None,
    shuffle: bool = True,
    stratify: Any = None,
) -> list[Any]:
    """Split arrays, lists, data frames or sparse matrices into a training and a test part each.

    Parameters
    ----------
    test_size, train_size : float or int, optional
        A fraction or a number of rows. Each defaults to the rest; with neither, a quarter tests.
    random_state : int or generator, optional
        The seed of the shuffle.
    shuffle : bool
        If false, the first rows train.
    stratify : labels, optional
        Keep these classes' shares in both parts. A class of one row trains, with a warning.

    Examples
    --------
    >>> train_test_split([10, 11, 12, 13], list("abcd"), random_state=0)
    [[13, 11, 10], [12], ['d', 'b', 'a'], ['c']]
    """
    require(arrays, "The number of arrays", "at least 1", 0)
    check_choice("shuffle", shuffle, (True, False))
    if stratify is not None and not shuffle:
        raise ValueError("stratify needs shuffle=True, got shuffle=False.")
    n_rows = count_rows(*arrays, stratify)
    n_train, n_test = _sizes(n_rows, train_size, test_size)
    if stratify is not None:
        train, test = _stratified(stratify, n_train, n_test, _generator(random_state))
    elif shuffle:
        test, train, _ = np.split(
            _generator(random_state).permutation(n_rows), [n_test, n_test + n_train]
        )
    else:
        train, test = np.arange(n_train), np.arange(n_train, n_train + n_test)
    return [take(array, rows) for array in arrays for rows in (train, test)]


def _sizes(n_rows: int, train_size: Any, test_size: Any) -> tuple[int, int]:
    def rows(name: str, size: Any, rounded: Any) -> int:
        whole = isinstance(size, numbers.Integral)
        number = isinstance(size, numbers.Real) and not isinstance(size, bool)
        rule = f"a fraction between 0 and 1, or a number of rows below {n_rows}"
        require(number and 0 < size < (n_rows if whole else 1), name, rule, size)
        return int(size) if whole else rounded(size * n_rows)

    if train_size is None:
        n_test = rows("test_size", 0.25 if test_size is None else test_size, math.ceil)
        n_train = n_rows - n_test
    else:
        n_train = rows("train_size", train_size, math.floor)
        n_test = n_rows - n_train if test_size is None else rows("test_size", test_size, math.ceil)
    if n_train == 0 or n_train + n_test > n_rows:
        raise ValueError(
            f"Both parts must have rows and fit in the {n_rows} given, but train_size={train_size} "
            f"and test_size={test_size} ask for {n_train} and {n_test}."
        )
    return n_train, n_test


def _stratified(stratify: Any, n_train: int, n_test: int, rng: Any) -> Split:
    labels = as_labels(stratify, "stratify")
    if labels.ndim == 2:  # Each combination of labels is a class.
        labels = np.array([" ".join(row) for row in labels.astype(str).tolist()])
    classes, codes = encode(labels)
    counts = np.bincount(codes)
    alone = counts == 1
    if n_train < len(classes) or n_test < np.sum(~alone) or n_test > counts[~alone].sum():
        raise ValueError(
            f"A stratified split needs room for each class in both parts, got {len(classes)} "
            f"classes ({alone.sum()} of one row) for {n_train} training and {n_test} test rows."
        )
    if alone.any():
        warn(f"A class of one row goes to the training set: {listed(classes[alone])}.")
    trains = alone + _apportion(counts - alone, n_train - alone.sum(), rng)
    tests = _apportion(counts - trains, n_test, rng)
    train, test = [], []
    for rows, first, second in zip(_rows_by_class(codes), trains, tests, strict=True):
        shuffled = rng.permutation(rows)
        train.append(shuffled[:first])
        test.append(shuffled[first : first + second])
    return rng.permutation(np.concatenate(train)), rng.permutation(np.concatenate(test))


def _apportion(counts: Array, seats: int, rng: Any) -> Array:
    """Share seats in proportion to counts, by largest remainder, drawing lots among equals."""
    quotas = counts / counts.sum() * seats
    shares = quotas.astype(np.int64)
    remainders = quotas - shares
    for remainder in np.unique(remainders)[::-1]:
        if not (left := seats - shares.sum()):
            break
        equals = np.flatnonzero(remainders == remainder)
        shares[rng.choice(equals, min(left, len(equals)), replace=False)] += 1
    return shares


def _count_ungrouped(X: Any, y: Any, groups: Any) -> int:
    if groups is not None:
        warn("This splitter does not keep groups together. scikit-learn's GroupKFold does.")
    return count_rows(X, y, groups)


class KFold:
    """Split rows into ``n_splits`` folds, of which each in turn is the test set.

    The folds are runs of consecutive rows unless ``shuffle``, which ``random_state`` seeds.

    Examples
    --------
    >>> [test.tolist() for train, test in KFold(2).split(range(5))]
    [[0, 1, 2], [3, 4]]
    """

    def __init__(self, n_splits: int = 5, *, shuffle: bool = False, random_state: Any = None):
        check_choice("shuffle", shuffle, (True, False))
        require(
            shuffle or random_state is None, "random_state", "None unless shuffle", random_state
        )
        self.n_splits = check_count("n_splits", n_splits, least=2)
        self.shuffle = shuffle
        self.random_state = random_state

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """The training and test row numbers of each fold."""
        n_rows = _count_ungrouped(X, y, groups)
        require(self.n_splits <= n_rows, "n_splits", f"at most the {n_rows} rows", self.n_splits)
        folds = self._fold_of_row(n_rows, y)
        tests = (folds == fold for fold in range(self.n_splits))
        return (((~test).nonzero()[0], test.nonzero()[0]) for test in tests)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds."""
        return self.n_splits

    def _dealt(self, sizes: Any) -> Array:
        """Deal runs of rows to the folds in turn, and give each run's folds in order."""
        folds = np.arange(self.n_splits, dtype=np.min_scalar_type(self.n_splits))
        ends = np.cumsum([0, *sizes])[:, None]
        so_far = ends // self.n_splits + (folds < ends % self.n_splits)
        return np.tile(folds, len(sizes)).repeat(np.diff(so_far, axis=0).ravel())

    def _fold_of_row(self, n_rows: int, y: Any) -> Array:
        folds = self._dealt([n_rows])
        if self.shuffle:
            folds[_generator(self.random_state).permutation(n_rows)] = folds.copy()
        return folds

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in sorted(vars(self).items()))
        return f"{type(self).__name__}({settings})"


class StratifiedKFold(KFold):
    """`KFold` that gives each fold the same share of each class in ``y``."""

    def _fold_of_row(self, n_rows: int, y: Any) -> Array:
        labels = as_labels(y)
        require(labels.size == n_rows, "y", "one label a row", labels[:1].tolist()[0])
        classes, codes = encode(labels.ravel())
        counts = np.bincount(codes)
        rule = f"at most the {counts.max()} rows of the largest class"
        require(self.n_splits <= counts.max(), "n_splits", rule, self.n_splits)
        if counts.min() < self.n_splits:
            warn(
                f"Some test folds lack the class {listed(classes[counts < self.n_splits])}, "
                f"with fewer rows than n_splits={self.n_splits}."
            )
        # Classes are dealt in the order in which they first appear.
        runs = sorted(_rows_by_class(codes), key=lambda rows: rows[0])
        sizes = list(map(len, runs))
        dealt = self._dealt(sizes)
        if self.shuffle:
            rng = _generator(self.random_state)
            for hand in _cut(dealt, sizes):
                rng.shuffle(hand)
        folds = np.empty_like(dealt)
        folds[np.concatenate(runs)] = dealt
        return folds


class LeaveOneOut:
    """Test on each row in turn. `GridSearchCV` and `cross_val_score` do this in one search."""

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """The training and test row numbers of each fold."""
        n_rows = _count_ungrouped(X, y, groups)
        require(n_rows > 1, "The number of rows", "at least 2 to leave one out", n_rows)
        rows = np.arange(n_rows)
        return ((np.concatenate([rows[:at], rows[at + 1 :]]), rows[[at]]) for at in range(n_rows))

    def get_n_splits(self, X: Any, y: Any = None, groups: Any = None) -> int:
        """The number of rows."""
        return count_rows(X)

    def __repr__(self) -> str:
        return "LeaveOneOut()"


def leaves_one_out(cv: Any) -> bool:
    """Whether this is our `LeaveOneOut` or scikit-learn's."""
    return isinstance(cv, LeaveOneOut) or is_instance(cv, "sklearn.model_selection", "LeaveOneOut")
