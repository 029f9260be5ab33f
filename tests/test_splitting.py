import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import model_selection as theirs

import nearkin
from nearkin import KFold, LeaveOneOut, StratifiedKFold, train_test_split


def labels(seed):
    rng = np.random.default_rng(seed)
    classes = np.array(["d", "a", "c", "b"]) if seed % 2 else np.array([7, -1, 3, 0])
    return rng.permutation(classes.repeat(rng.integers(5, 12, 4)))


def as_lists(splits):
    return [[part.tolist() for part in split] for split in splits]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "sizes", [{}, {"test_size": 0.3}, {"train_size": 9}, {"train_size": 0.5, "test_size": 5}]
)
def test_a_seed_gives_scikit_learns_split(seed, sizes):
    y = labels(seed)
    rows = list(range(len(y)))
    for options in ({}, {"shuffle": False}, {"stratify": y}, {"stratify": np.c_[y, y]}):
        given = {"random_state": seed, **sizes, **options}
        assert train_test_split(rows, **given) == theirs.train_test_split(rows, **given)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", ["KFold", "StratifiedKFold"])
def test_a_seed_gives_scikit_learns_folds(seed, name):
    y = labels(seed)
    for options in ({}, {"shuffle": True, "random_state": seed}):
        ours, other = (getattr(m, name)(2 + seed % 4, **options) for m in (nearkin, theirs))
        assert as_lists(ours.split(y, y)) == as_lists(other.split(y, y))
        assert (repr(ours), ours.get_n_splits()) == (repr(other), other.get_n_splits())


def test_leave_one_out():
    assert as_lists(LeaveOneOut().split([5, 6, 7])) == [[[1, 2], [0]], [[0, 2], [1]], [[0, 1], [2]]]
    assert LeaveOneOut().get_n_splits([5, 6, 7]) == 3


def test_seed_zero_is_a_seed_and_spares_the_global_generator():
    before = np.random.get_state()
    first, second = (train_test_split(range(50), random_state=0) for _ in range(2))
    assert first == second
    np.testing.assert_equal(np.random.get_state(), before)


def test_a_class_of_one_row_trains():
    y = ["a"] * 6 + ["rare"] + ["b"] * 5
    for seed in range(20):
        with pytest.warns(UserWarning, match="'rare'"):
            train, test = train_test_split(y, stratify=y, test_size=0.5, random_state=seed)
        assert "rare" in train
        assert (len(train), len(test)) == (6, 6)
        assert sorted(train + test) == sorted(y)


def test_each_container_keeps_its_kind():
    X = np.arange(16).reshape(8, 2)
    columns = {"a": X[:, 0], "b": X[:, 1]}
    tables = [pd.DataFrame(columns, index=range(8, 0, -1)), pl.DataFrame(columns), X.tolist()]
    tables += [pa.table(columns), sparse.csr_array(X)]
    expected = train_test_split(X, random_state=1)[0]
    for table in tables:
        train = train_test_split(table, random_state=1)[0]
        assert type(train) is type(table)
        assert np.array_equal(train.toarray() if sparse.issparse(train) else train, expected)


def test_warnings_name_small_classes_and_unused_groups():
    with pytest.warns(UserWarning, match="lack the class 'b'"):
        StratifiedKFold(3).split(range(5), list("aaabb"))
    with pytest.warns(UserWarning, match="groups"):
        KFold(2).split(range(4), groups=[0, 0, 1, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: train_test_split(), "at least 1"),
        (lambda: train_test_split(5), "array, list or data frame, got 5"),
        (lambda: train_test_split([1, 2], [1]), "one number of rows, got 2, 1"),
        (lambda: train_test_split([1, 2], test_size=1.5), "test_size must be .* got 1.5"),
        (lambda: train_test_split([1, 2], test_size=2), "below 2, got 2"),
        (lambda: train_test_split([1]), "ask for 0 and 1"),
        (lambda: train_test_split(range(9), train_size=5, test_size=5), "ask for 5 and 5"),
        (lambda: train_test_split(range(4), random_state=-1), "random_state"),
        (lambda: train_test_split(range(4), stratify=range(4)), "4 classes"),
        (lambda: train_test_split(range(4), stratify=[0] * 4, shuffle=False), "shuffle"),
        (lambda: KFold(1), "n_splits must be .* got 1"),
        (lambda: KFold(random_state=0), "unless shuffle"),
        (lambda: KFold(5).split(range(3)), "3 rows, got 5"),
        (lambda: StratifiedKFold(3).split(range(4), [0, 0, 1, 1]), "largest class"),
        (lambda: StratifiedKFold(2).split(range(2), [0.5, 1.5]), "continuous"),
        (lambda: LeaveOneOut().split([1]), "at least 2"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
