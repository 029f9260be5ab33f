"""The Rust core.

Dense rows are aligned 2-D arrays of float64, float32, int64 or uint8 in native byte order, with
any strides. The core checks that they are finite, and names the row and column if not.
``n_jobs`` is scikit-learn's, except that None means every core that the process may use.
Long calls release the GIL, stop on Ctrl-C, and raise MemoryError rather than abort.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]
_Ints: TypeAlias = NDArray[np.int64]
# Compressed sparse rows: values, sorted distinct columns, row offsets, number of features.
_Csr: TypeAlias = tuple[_Floats, NDArray[np.int32], _Ints, int]
_Rows: TypeAlias = NDArray[Any] | _Csr
# Called now and then with the number of queries answered so far.
_Progress: TypeAlias = Callable[[int], object] | None

__version__: str

class Distance:
    """A native distance.

    ``name`` is minkowski (any ``p`` > 0, inf included, with optional ``weights``), sqeuclidean,
    cosine, correlation, mahalanobis (``matrix`` is VI, and rows are measured from ``origin``),
    haversine, canberra, braycurtis, hamming, nan_euclidean, jaccard, dice, rogerstanimoto,
    russellrao, sokalmichener, sokalsneath or yule.
    """

    def __init__(
        self,
        name: str,
        *,
        p: float = 2.0,
        weights: _Floats | None = None,
        matrix: _Floats | None = None,
        origin: _Floats | None = None,
    ) -> None: ...
    def root(self, keys: _Floats) -> _Floats:
        """Turn a 2-D array of keys, the distances before their final root, into distances."""

class Index:
    """An immutable copy of the training rows, arranged for searches of about ``k`` neighbours.

    Under "auto", rows are scanned until queries would repay a faster way. Only cheap trees are
    built at once, and with ``defer`` not even those. If ``rows`` are a view of all of
    ``memory``, that may be kept in place of a copy. A ``survey`` from `packed` spares their check.

    Where ``queries`` is None, each training row is a query and leaves itself out. Under
    nan_euclidean, a row that shares no column with the query comes last, at distance NaN.
    """

    def __init__(
        self,
        rows: _Rows,
        distance: Distance,
        *,
        algorithm: Literal["auto", "brute", "kd_tree", "ball_tree"] = "auto",
        leaf_size: int = 30,
        k: int = 5,
        defer: bool = False,
        n_jobs: int | None = None,
        memory: bytes | None = None,
        survey: int | None = None,
    ) -> None: ...
    @property
    def n_rows(self) -> int: ...
    @property
    def n_features(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    def plan(self, *, n_jobs: int | None = None) -> str:
        """Build the way of searching and name it, such as "kd_tree" or "screen (8 bits)"."""

    def rows(self) -> _Rows:
        """The training rows in their order, as uint8, float32 or float64: the narrowest exact."""

    def packed(self) -> tuple[bytes, str, int]:
        """Dense `rows` as bytes, the name of their type, and what checking them found."""

    def appended(self, rows: _Rows, *, n_jobs: int | None = None) -> Index:
        """A new index with more rows, sharing most of this one."""

    def nearest(
        self,
        queries: _Rows | None,
        k: int,
        n_jobs: int | None = None,
        *,
        root: bool = True,
        progress: _Progress = None,
    ) -> tuple[_Floats, _Ints]:
        """Distances (keys, if not ``root``) and row numbers, each of shape (queries, k)."""

    def within(
        self,
        queries: _Rows | None,
        radii: _Floats,
        *,
        n_jobs: int | None = None,
        progress: _Progress = None,
    ) -> tuple[_Floats, _Ints, _Ints]:
        """Flat distances and row numbers, nearest first, and each query's offset into them.

        ``radii`` holds one radius, or one for each query.
        """

    def predict(
        self,
        queries: _Rows | None,
        k: int,
        ballot: Ballot,
        n_jobs: int | None = None,
        *,
        progress: _Progress = None,
    ) -> NDArray[Any]:
        """``ballot.count(*self.nearest(queries, k))``, in bounded memory."""

class Ballot:
    """How neighbours become a prediction. It borrows its arrays, so it is cheap to make.

    ``targets`` is C-ordered, (training rows, outputs): int32 class numbers for "label" and
    "proba", float64 for "mean" and "spread". A query's row of the result is:

    - "label": the winning class number of each output, as int64; -1 if nobody votes.
    - "proba": the outputs' class shares, side by side; zeros if nobody votes.
    - "mean": the weighted mean of each output; NaN if nobody votes.
    - "spread": those means, then the weighted standard deviations.

    ``class_weight`` holds a factor for each class, the outputs side by side. With ``by_distance``
    a vote weighs 1 / distance, and where there are exact matches only they vote. A neighbour at
    distance NaN never votes.
    """

    def __init__(
        self,
        kind: Literal["label", "proba", "mean", "spread"],
        targets: NDArray[Any],
        *,
        n_classes: Sequence[int] = (),
        by_distance: bool = False,
        class_weight: _Floats | None = None,
        nearest_breaks_ties: bool = False,
    ) -> None: ...
    def count(
        self,
        distances: _Floats,
        rows: _Ints,
        *,
        offsets: _Ints | None = None,
        weights: _Floats | None = None,
        n_jobs: int | None = None,
    ) -> NDArray[Any]:
        """Vote among C-ordered neighbours: (queries, k), or flat with ``offsets``.

        ``weights``, shaped like ``distances``, replaces the ballot's own weighting.
        """

    def count_each(
        self, distances: _Floats, rows: _Ints, ks: Sequence[int], *, n_jobs: int | None = None
    ) -> NDArray[Any]:
        """``count`` of the first k neighbours for each of the ascending ``ks``, stacked."""

    def shares(
        self,
        distances: _Floats,
        rows: _Ints,
        *,
        offsets: _Ints | None = None,
        weights: _Floats | None = None,
    ) -> _Floats:
        """Each neighbour's share of its query's vote, as (all neighbours, outputs)."""

def smallest(
    keys: _Floats, k: int, *, rows: _Ints | None = None, n_jobs: int | None = None
) -> tuple[_Floats, _Ints]:
    """The first k of each line of C-ordered ``keys`` by (key, row), with NaN last.

    ``rows`` gives each key's row number, by default its column.
    """

def split(flat: _Floats | _Ints, offsets: _Ints) -> NDArray[np.object_]:
    """An array for each query's part of a flat one, which it may or may not share memory with."""

def crc32(data: bytes, start: int) -> int:
    """As zlib's, but several times faster."""

def instruction_sets() -> list[str]:
    """Those that this CPU runs and ``NEARKIN_SIMD`` allows, the one in use last."""

def thread_count(n_jobs: int | None = None) -> int:
    """The number of threads that a large call would use now."""

def set_thread_limit(limit: int | None) -> None:
    """Cap the threads of every later call, or lift the cap."""
