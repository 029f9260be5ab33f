"""Put features on one scale, so that each counts in a distance. NaN is ignored, and kept."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays import (
    Array,
    Columns,
    as_sample_weight,
    as_table,
    column_names,
    is_sparse,
    refuse_cells,
)
from ._base import ParameterError, Transformer, check_choice, exclusive, require
from ._moments import extremes, moments, pooled, row_blocks

if TYPE_CHECKING:
    from typing_extensions import Self

# A column whose relative spread is below this holds one value and its rounding errors.
_ROUNDING = np.finfo(np.float64).eps


def _refuse_infinity(table: Any) -> None:
    if table.dtype.kind == "f":
        refuse_cells(table, np.isinf, "X must not be infinite")


def _refuse_extremes(extreme: Array) -> None:
    if extreme.any():
        raise ValueError(
            f"The spread of column {extreme.argmax()} of X is too large or too small for float64. "
            "Multiply the column by a constant first."
        )


class _Scaler(Transformer):
    copy: bool
    # The fitted attributes for a table, together with those ``known`` from earlier rows.
    _statistics: Callable[..., dict[str, Any]]

    def _read(self, X: Any, columns: Columns | None = None) -> Any:
        table = as_table(X) if columns is None else columns.read(X, type(self).__name__)
        if is_sparse(table):
            if getattr(self, "with_mean", True):
                raise ParameterError(
                    f"{type(self).__name__} would shift the zeros of sparse input and make it "
                    "dense. Use StandardScaler(with_mean=False)."
                )
            return table.tocsr()
        return table

    def _fit(self, X: Any, append: bool, **options: Any) -> Self:
        for name in vars(self).keys() & {"copy", "clip", "with_mean", "with_std"}:
            check_choice(name, getattr(self, name), (True, False))
        with exclusive(self):
            known = vars(self) if append and self.__sklearn_is_fitted__() else {}
            table = self._read(X, self._columns() if known else None)
            columns = self._columns() if known else Columns(table.shape[1], column_names(X))
            self._learn(columns, **self._statistics(table, known, **options))
        return self

    def _read_output(self, X: Any) -> Any:
        """What ``transform`` returned, which need not carry the names that it was given."""
        columns, names = self._columns(), column_names(X)
        return self._read(X, columns if names and columns.names else Columns(columns.width, names))

    @staticmethod
    def _apply(table: Array, steps: list[tuple[np.ufunc, Any]], copy: bool) -> Array:
        """Apply each step, with its number for each column. float32 stays float32."""
        dtype = np.float32 if table.dtype.kind == "f" and table.itemsize <= 4 else np.float64
        _refuse_infinity(table)
        in_place = not copy and table.dtype == dtype and table.flags.writeable
        result = table if in_place else np.empty_like(table, dtype)
        blocks = list(row_blocks(table)) if result.flags.c_contiguous else [slice(None)]
        steps = [(step, np.asarray(by, dtype).reshape(1, -1)) for step, by in steps]
        if len(blocks) > 1:
            # With operands of a block's own shape, NumPy runs one long loop, not one for each row.
            shape = result[blocks[0]].shape
            steps = [(step, np.broadcast_to(by, shape).copy()) for step, by in steps]
        for rows in blocks:
            source, block = table[rows], result[rows]
            if source.dtype != dtype or not steps:
                block[:], source = source, block
            for step, by in steps:
                source = step(source, by[: len(block)], out=block)
        return result

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = not getattr(self, "with_mean", True)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class StandardScaler(_Scaler):
    """Give each feature a mean of 0 and a standard deviation of 1. A constant one becomes 0.

    Parameters
    ----------
    copy : bool
        If False, writable float arrays are scaled in place.
    with_mean, with_std : bool
        Whether to subtract the mean, and whether to divide by the standard deviation. Sparse
        input needs ``with_mean=False``.

    Attributes
    ----------
    mean_, var_, scale_, n_samples_seen_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> StandardScaler().fit_transform([[1, 7], [3, 7]])
    array([[-1.,  0.],
           [ 1.,  0.]])
    """

    mean_: Any
    var_: Any
    scale_: Any
    n_samples_seen_: Any

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn each feature's mean and variance. ``y`` is there for pipelines, and unused."""
        return self._fit(X, append=False, weight=sample_weight)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Update the means and variances with more rows."""
        return self._fit(X, append=True, weight=sample_weight)

    def _statistics(self, table: Any, known: dict[str, Any], weight: Any) -> dict[str, Any]:
        weights = None if weight is None else as_sample_weight(weight, table.shape[0])
        if weights is not None and not weights.all():
            _refuse_infinity(table)
            table, weights = table[weights > 0], weights[weights > 0]
        with np.errstate(all="ignore"):
            count, mean, variance = moments(table, weights)
            if known:
                learned = [known[name] for name in ("mean_", "var_")]
                if (learned[1] is None and self.with_std) or (
                    learned[0] is None and self.with_mean
                ):
                    raise ValueError("partial_fit must keep with_mean and with_std. Call fit.")
                before = [np.zeros_like(mean) if value is None else value for value in learned]
                count, mean, variance = pooled(
                    (known["n_samples_seen_"], *before), (count, mean, variance)
                )
        if not np.isfinite(variance).all():
            _refuse_infinity(table)
            _refuse_extremes(~np.isfinite(variance if self.with_std else mean) & (count > 0))
        scale = np.sqrt(variance)
        scale[scale <= _ROUNDING * abs(mean)] = 1
        if weights is None and (count == count.round()).all():
            count = count.astype(np.int64)
        return dict(
            mean_=mean if self.with_mean or self.with_std else None,
            var_=variance if self.with_std else None,
            scale_=scale if self.with_std else None,
            n_samples_seen_=count[0] if (count == count[0]).all() else count,
        )

    def transform(self, X: Any, copy: bool | None = None) -> Any:
        """Standardise X. ``copy`` overrides the parameter of that name."""
        table = self._read(X, self._columns())
        return self._output(self._rescale(table, copy, inverse=False), X)

    def inverse_transform(self, X: Any, copy: bool | None = None) -> Any:
        """Return standardised rows to their original units."""
        return self._rescale(self._read_output(X), copy, inverse=True)

    def _rescale(self, table: Any, copy: bool | None, inverse: bool) -> Any:
        copy, learned = self.copy if copy is None else copy, vars(self)
        steps: list[tuple[np.ufunc, Any]] = []
        if self.with_mean:
            steps.append((np.add if inverse else np.subtract, learned["mean_"]))
        if self.with_std:
            steps.append((np.multiply if inverse else np.divide, learned["scale_"]))
        if any(by is None for _, by in steps):
            raise ValueError("with_mean or with_std was False in fit. Call fit again.")
        if not is_sparse(table):
            return self._apply(table, steps[::-1] if inverse else steps, copy)
        _refuse_infinity(table)
        dtype = np.float32 if table.dtype == np.float32 else np.float64
        values = table.data.astype(dtype, copy=copy and not steps)
        for step, by in steps:
            terms = by.astype(dtype).take(table.indices)
            values = step(
                values, terms, out=terms if copy or not values.flags.writeable else values
            )
        return type(table)((values, table.indices.copy(), table.indptr.copy()), table.shape)

    def set_fit_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether scikit-learn's metadata routing passes ``sample_weight`` to `fit`."""
        return self._request_weight("fit", sample_weight)

    def set_partial_fit_request(self, *, sample_weight: bool | str | None) -> Self:
        """The same as `set_fit_request`, for `partial_fit`."""
        return self._request_weight("partial_fit", sample_weight)


class MinMaxScaler(_Scaler):
    """Map each feature's training range to ``feature_range``. A constant one gets its lower end.

    Parameters
    ----------
    feature_range : (float, float)
    copy : bool
        If False, writable float arrays are scaled in place.
    clip : bool
        Whether values beyond the training range stop at the ends of ``feature_range``.

    Attributes
    ----------
    data_min_, data_max_, data_range_, scale_, min_, n_samples_seen_, n_features_in_
        As in scikit-learn.

    Examples
    --------
    >>> MinMaxScaler().fit_transform([[10], [15], [30]]).ravel()
    array([0.  , 0.25, 1.  ])
    """

    data_min_: Array
    data_max_: Array
    data_range_: Array
    scale_: Array
    min_: Array
    n_samples_seen_: int
    feature_range_: Array

    def __init__(
        self, feature_range: tuple[float, float] = (0, 1), *, copy: bool = True, clip: bool = False
    ) -> None:
        self.feature_range = feature_range
        self.copy = copy
        self.clip = clip

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each feature's range. ``y`` is there for pipelines, and unused."""
        return self._fit(X, append=False)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Widen the ranges to cover more rows."""
        return self._fit(X, append=True)

    def _statistics(self, table: Array, known: dict[str, Any]) -> dict[str, Any]:
        ends: Any = self.feature_range
        pair = isinstance(ends, tuple | list) and len(ends) == 2
        valid = pair and all(isinstance(end, numbers.Real) for end in ends)
        rule = "two finite numbers, the smaller first"
        require(valid and -np.inf < ends[0] < ends[1] < np.inf, "feature_range", rule, ends)
        low, high = extremes(table)
        low = np.fmin(low, known.get("data_min_", np.nan), dtype=np.float64)
        high = np.fmax(high, known.get("data_max_", np.nan), dtype=np.float64)
        with np.errstate(all="ignore"):
            scale = (ends[1] - ends[0]) / _span(low, high)
            if (extreme := np.isinf(high - low) | np.isinf(low) | np.isinf(scale)).any():
                _refuse_infinity(table)
                _refuse_extremes(extreme)
        return dict(
            data_min_=low,
            data_max_=high,
            data_range_=high - low,
            scale_=scale,
            min_=ends[0] - low * scale,
            n_samples_seen_=known.get("n_samples_seen_", 0) + len(table),
            feature_range_=np.array(ends, np.float64),
        )

    def transform(self, X: Any) -> Any:
        """Scale X."""
        table = self._read(X, self._columns())
        return self._output(self._rescale(table, inverse=False), X)

    def inverse_transform(self, X: Any) -> Any:
        """Return scaled rows to their original units."""
        return self._rescale(self._read_output(X), inverse=True)

    def _rescale(self, table: Array, inverse: bool) -> Array:
        learned = vars(self)
        low, (start, stop) = learned["data_min_"], learned["feature_range_"].tolist()
        # Subtracting first, unlike X * scale_ + min_, keeps the digits of data with an offset.
        moves = [(low, _span(low, learned["data_max_"])), (start, stop - start)]
        (origin, unit), (new_origin, new_unit) = moves[::-1] if inverse else moves
        steps: list[tuple[np.ufunc, Any]] = [
            (np.subtract, origin),
            (np.divide, unit),
            (np.multiply, new_unit),
            (np.add, new_origin),
        ]
        if (start, stop) == (0, 1):
            steps = steps[2:] if inverse else steps[:2]
        if self.clip and not inverse:
            steps += [(np.maximum, start), (np.minimum, stop)]
        return self._apply(table, steps, self.copy)


def _span(low: Array, high: Array) -> Array:
    """Each column's range, or 1 where it is constant."""
    span = high - low
    span[span <= 2 * _ROUNDING * abs(high)] = 1
    return span
