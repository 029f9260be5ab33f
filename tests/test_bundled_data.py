import numpy as np
import pytest
import sklearn.datasets

from nearkin import datasets


@pytest.mark.parametrize("name", ["load_wine", "load_digits"])
def test_equals_scikit_learns_copy(name):
    ours, theirs = getattr(datasets, name)(), getattr(sklearn.datasets, name)()
    assert set(ours) == set(theirs)
    for key in set(ours) - {"DESCR", "frame"}:
        np.testing.assert_array_equal(ours[key], theirs[key], strict=True)
    assert "UCI" in ours.DESCR
    X, y = getattr(datasets, name)(return_X_y=True, as_frame=True)
    assert list(X.columns) == theirs.feature_names
    np.testing.assert_array_equal(X, theirs.data)
    np.testing.assert_array_equal(y, theirs.target)


def test_n_class_keeps_the_first_digits():
    digits = datasets.load_digits(n_class=3)
    assert set(digits.target) == {0, 1, 2}
    assert digits.images.shape == (537, 8, 8)
    with pytest.raises(ValueError, match="from 1 to 10, got 0"):
        datasets.load_digits(n_class=0)
