"""Check an installed nearkin with NumPy alone: its files, and its answers on this CPU."""

import platform
import sys
from pathlib import Path

import numpy as np

import nearkin
from nearkin._core import instruction_sets

package = Path(nearkin.__file__).resolve().parent
assert package.is_relative_to(Path(sys.prefix).resolve()), f"{package} is not an installed copy"
for name in ("_core.pyi", "py.typed"):
    assert (package / name).is_file(), f"{name} is missing"

# Whole numbers have exact distances and many ties. The two widths reach a tree and a screen.
for n_features in (3, 64):
    X, Q = np.split(np.random.default_rng(0).integers(16, size=(4_100, n_features)), [4_000])
    expected = [np.argsort(((X - query) ** 2).sum(axis=1), kind="stable")[:5] for query in Q]
    np.testing.assert_array_equal(nearkin.NearestNeighbors().fit(X).kneighbors(Q)[1], expected)

X, y = nearkin.datasets.load_wine(return_X_y=True)
assert (
    nearkin.make_pipeline(nearkin.StandardScaler(), nearkin.KNeighborsClassifier())
    .fit(X, y)
    .score(X, y)
    > 0.95
)

print(f"Python {platform.python_version()}, NumPy {np.__version__}, {instruction_sets()[-1]}: ok")
