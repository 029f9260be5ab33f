"""Turn what users pass as ``X`` into checked arrays, copying only where the type demands it."""

from __future__ import annotations

import os
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

CORE_DTYPES = frozenset(map(np.dtype, [np.float64, np.float32, np.int64, np.uint8]))
MAX_SPARSE_FEATURES = 2**31 - 1  # The core numbers columns with 32 bits.
_USE_ENCODER = "TableEncoder turns text and dates into numbers."


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(os.path.dirname(__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listed(values: Iterable[Any], most: int = 8) -> str:
    """The first few values, for a message."""
    items = [repr(v.item() if isinstance(v, np.generic) else v) for v in values]
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def is_instance(X: Any, module: str, name: str) -> bool:
    """``isinstance`` for a class of an optional package, which is loaded if X is one."""
    return isinstance(X, getattr(sys.modules.get(module), name, ()))


def is_sparse(X: Any) -> bool:
    """Whether X is one of SciPy's sparse matrices or arrays."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(X)


def column_names(X: Any) -> list[str] | None:
    """The names of a data frame's columns, if they are text."""
    if is_instance(X, "pyarrow", "Table"):
        return X.column_names
    if not hasattr(type(X), "columns"):
        return None
    names = X.columns.tolist() if hasattr(X.columns, "tolist") else list(X.columns)
    other = [name for name in names if not isinstance(name, str)]
    if 0 < len(other) < len(names):
        raise TypeError(
            f"Column names must be all text or none text, got {listed(other)} among text. "
            "Convert them with X.columns = X.columns.astype(str)."
        )
    return None if other else names


def as_numbers(X: Any, name: str = "X") -> Array:
    """A dense array of any shape and numeric type, with NaN for missing values."""
    if is_sparse(X):
        raise TypeError(f"{name} must be dense here, got a sparse matrix.")
    if is_instance(X, "pandas", "DataFrame"):
        X = _pandas_values(X, name)
    elif is_instance(X, "polars", "DataFrame"):
        _refuse_dates([column for column, kind in X.schema.items() if kind.is_temporal()], name)
    elif is_instance(X, "numpy.ma", "MaskedArray") and X.mask.any():
        X = X.astype(np.float64).filled(np.nan)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(_ragged(X, name) or str(error)) from None
    if array.dtype.kind in "fiub":
        return array
    refuse_complex(array, name)
    if array.dtype.kind in "US" and array.ndim and not hasattr(X, "dtype"):
        # NumPy made text of every cell. Name the one that is no number.
        _cell_by_cell(np.array(X, dtype=object), name, None)
    if array.dtype.kind != "O":
        raise ValueError(
            f"{name} must hold numbers, got type {array.dtype}: {listed(array.flat[:3])}. "
            + _USE_ENCODER
        )
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array, a list or a data frame, got {type(X).__name__}.")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        return _cell_by_cell(array, name, column_names(X))


def _pandas_values(frame: Any, name: str) -> Any:
    dtypes = frame.dtypes.tolist()
    distinct = set(dtypes)
    kinds = {dtype.kind for dtype in distinct}
    if kinds & set("mM"):
        pairs = zip(frame.columns, dtypes, strict=True)
        _refuse_dates([column for column, dtype in pairs if dtype.kind in "mM"], name)
    if len(distinct) == 1 and isinstance(dtypes[0], np.dtype) and kinds != {"O"}:
        return frame.to_numpy()
    if "c" not in kinds:
        try:
            return frame.to_numpy(dtype=np.float64, na_value=np.nan)
        except (TypeError, ValueError):
            pass  # The caller finds the cell and names it.
    return frame


def refuse_complex(values: Any, name: str) -> None:
    """Refuse complex numbers, in the words that scikit-learn's checks look for."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has type {values.dtype}.")


def _refuse_dates(columns: list[Any], name: str) -> None:
    if columns:
        raise ValueError(
            f"{name} must hold numbers, but column {listed(columns)} holds dates or times. "
            + _USE_ENCODER
        )


def _ragged(rows: Any, name: str) -> str | None:
    sizes = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    for at, size in enumerate(sizes):
        if size != sizes[0]:
            return (
                f"The rows of {name} must have one length, "
                f"but row 0 has {sizes[0]} values and row {at} has {size}."
            )
    return None


def _cell_by_cell(cells: Array, name: str, names: list[str] | None) -> Array:
    numbers = np.empty(cells.shape)
    for at, cell in np.ndenumerate(cells):
        try:
            numbers[at] = np.nan if is_missing(cell) else float(cell)
        except (TypeError, ValueError, OverflowError) as error:
            column = f", column {names[at[1]] if names else at[1]!r}" if len(at) == 2 else ""
            raise (TypeError if isinstance(error, TypeError) else ValueError)(
                f"{name} must hold numbers, got {cell!r} at row {at[0]}{column} ({error}). "
                + _USE_ENCODER
            ) from None
    return numbers


def is_missing(value: Any) -> bool:
    """Whether one value is None, NaN, NaT or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or (value != value) in (True,)


def check_table_shape(shape: tuple[int, ...], name: str = "X") -> None:
    """Refuse anything but rows by features, with at least one of each."""
    if len(shape) != 2:
        raise ValueError(
            f"{name} must be 2-D, rows by features, got shape {shape}. Reshape your data: "
            "reshape(1, -1) makes one row, and reshape(-1, 1) one feature."
        )
    if 0 in shape:
        what = "feature" if shape[0] else "sample"
        raise ValueError(
            f"{name} has 0 {what}(s) (shape={shape}) while a minimum of 1 is required."
        )


def as_table(X: Any, name: str = "X") -> Any:
    """A non-empty 2-D array of numbers, of any numeric type; sparse input stays as it is."""
    if X is None:
        raise ValueError(f"{name} must be a table of numbers, got None.")
    table = X if is_sparse(X) else as_numbers(X, name)
    check_table_shape(table.shape, name)
    refuse_complex(table, name)
    return table


def for_core(table: Any) -> Any:
    """A table from `as_table` as the core takes it: an array, or the tuple of a CSR matrix."""
    if not isinstance(table, np.ndarray):
        return _csr_parts(table)
    if table.dtype in CORE_DTYPES:
        return table if table.flags.aligned else table.copy()
    if table.dtype == np.bool_:
        return table.view(np.uint8)
    return table.astype(np.float32 if np.can_cast(table.dtype, np.float32) else np.float64)


def _csr_parts(matrix: Any) -> tuple[Array, Array, Array, int]:
    if matrix.shape[1] > MAX_SPARSE_FEATURES:
        raise ValueError(
            f"Sparse input may have at most {MAX_SPARSE_FEATURES} features, got {matrix.shape[1]}."
        )
    csr = matrix.tocsr()
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return (
        np.require(csr.data[: csr.nnz], np.float64, ["C", "A"]),
        np.require(csr.indices[: csr.nnz], np.int32, ["C", "A"]),
        np.require(csr.indptr, np.int64, ["C", "A"]),
        csr.shape[1],
    )


def from_core(rows: Any) -> Any:
    """The table that the core's rows stand for."""
    if isinstance(rows, np.ndarray):
        return rows
    from scipy.sparse import csr_matrix

    return csr_matrix(rows[:3], shape=(len(rows[2]) - 1, rows[3]))


def refuse_cells(table: Any, bad: Array | Callable[[Array], Array], rule: str) -> None:
    """Raise a ValueError that gives the rule and the first bad value with its place, if any.

    ``bad`` is a mask of an array's values or a CSR matrix's stored ones, or a function to make it.
    """
    values = table if isinstance(table, np.ndarray) else table.data
    mask = bad(values) if callable(bad) else bad
    if mask.any():
        at: tuple[Any, ...] = np.unravel_index(mask.argmax(), mask.shape)
        value = "NaN" if values[at] != values[at] else values[at]
        if values is not table:
            at = (np.searchsorted(table.indptr, at[0], "right") - 1, table.indices[at])
        place = ", ".join(f"{axis} {i}" for axis, i in zip(("row", "column"), at, strict=False))
        raise ValueError(f"{rule}, got {value}" + (f" at {place}." if place else ".")) from None


def as_sample_weight(sample_weight: Any, n_rows: int) -> Array:
    """One finite, non-negative float64 weight for each row, not all of them zero."""
    weights = as_numbers(sample_weight, "sample_weight").astype(np.float64, copy=False)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), got {weights.shape}.")
    bad = ~np.isfinite(weights) | (weights < 0)
    refuse_cells(weights, bad, "sample_weight must be finite and not negative")
    if not weights.any():
        raise ValueError("sample_weight must hold a weight above zero, but all are zero.")
    return weights


class Columns(NamedTuple):
    """The features that a model was fitted on: how many, and their names if they had any."""

    width: int
    names: list[str] | None = None

    def attributes(self) -> dict[str, Any]:
        """The fitted attributes that show them."""
        if self.names is None:
            return {"n_features_in_": self.width}
        return {"n_features_in_": self.width, "feature_names_in_": np.array(self.names, object)}

    def read(self, X: Any, owner: str) -> Any:
        """`as_table` of later input, with a data frame's columns matched by name."""
        plain = type(X) is np.ndarray and self.names is None and X.dtype.kind in "fiub"
        if plain and X.shape[1:] == (self.width,) and len(X):
            return X
        given = column_names(X)
        if given != self.names:
            if given is None:
                warn(
                    f"X does not have valid feature names, but {owner} was fitted with feature "
                    "names, so columns are matched by position."
                )
            elif self.names is None:
                warn(
                    f"X has feature names, but {owner} was fitted without feature names, "
                    "so columns are matched by position."
                )
            else:
                X = select_columns(X, given, self.names)
        table = as_table(X)
        if table.shape[1] != self.width:
            raise ValueError(
                f"X has {table.shape[1]} features, but {owner} is expecting {self.width} "
                "features as input."
            )
        return table


def select_columns(frame: Any, given: list[str], wanted: list[str]) -> Any:
    """The ``wanted`` columns, in that order, of a frame whose columns are ``given``."""
    position = {name: at for at, name in enumerate(given)}
    if missing := [name for name in wanted if name not in position]:
        raise ValueError(
            f"X lacks the column {listed(missing)}, seen in fit. It has {listed(given)}."
        )
    counts = Counter(given) | Counter(wanted)
    if repeated := [name for name in dict.fromkeys(wanted) if counts[name] > 1]:
        raise ValueError(f"Columns are matched by name, but {listed(repeated)} names several.")
    positions = [position[name] for name in wanted]
    if is_instance(frame, "pyarrow", "Table"):
        return frame.select(positions)
    return getattr(frame, "iloc", frame)[:, positions]
