"""Models as JSON and arrays. A JSON object has one key, which says what kind of value it is."""

from __future__ import annotations

import datetime
import decimal
import importlib
import math
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._arrays import Array, is_instance, is_sparse
from ._narrowing import from_palette, narrowest, to_palette

# All that a file can make us construct.
_ESTIMATORS = (
    *("KNeighborsClassifier", "KNeighborsRegressor", "KNeighborsTransformer", "NearestNeighbors"),
    *("RadiusNeighborsClassifier", "RadiusNeighborsRegressor", "GridSearchCV", "Pipeline"),
    *("MinMaxScaler", "StandardScaler", "TableEncoder"),
)
_SPLITTERS = ("KFold", "StratifiedKFold", "LeaveOneOut")
_LONGEST_RANGE = 1 << 20  # A few bytes must not stand for a list that fills the memory.
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
}


def _ours(name: str, allowed: tuple[str, ...]) -> Any:
    if name not in allowed:
        raise ValueError(f"it names the unknown class {name!r}")
    return getattr(importlib.import_module("nearkin"), name)


class Writer:
    """Encodes values, and collects their ``arrays``."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []

    def encode(self, value: Any, where: str) -> Any:
        """``where`` names the value, should it be refused."""
        kind, name = type(value), type(value).__name__
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind in (list, tuple):
            items = [self.encode(item, where) for item in value]
            return items if kind is list else {"tuple": items}
        if kind is range and len(value) <= _LONGEST_RANGE:
            return {"range": [value.start, value.stop, value.step]}
        if isinstance(value, Mapping):
            if all(type(key) is str for key in value):
                return {"fields": self._fields(value, where)}
            return {"mapping": self.encode([list(pair) for pair in value.items()], where)}
        if isinstance(value, np.str_ | np.bytes_):
            return self.encode(value.item(), where)
        if isinstance(value, np.generic) and _is_portable(value.dtype):
            little = np.array(value, value.dtype.newbyteorder("<"))
            return {"scalar": [little.dtype.str, little.tobytes().hex()]}
        if is_instance(value, "numpy.ma", "MaskedArray"):
            mask = np.ma.getmaskarray(value)
            data = np.where(mask, np.zeros((), value.dtype), value.data)  # Masked cells hold junk.
            return {"masked": self.encode([data, mask], where)}
        if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
            return {"objects": [list(value.shape), self.encode(value.ravel().tolist(), where)]}
        if isinstance(value, np.ndarray) and _is_portable(value.dtype):
            return self._array(np.asarray(value))
        if is_sparse(value):
            csr = value.tocsr()
            return {"csr": self.encode([csr.data, csr.indices, csr.indptr, csr.shape], where)}
        if name in _SPLITTERS and kind is _ours(name, _SPLITTERS):
            return {"splitter": {"class": name, "params": self._fields(vars(value), where)}}
        if name in _ESTIMATORS and kind is _ours(name, _ESTIMATORS):
            return {"estimator": self._estimator(value, where)}
        for tag, (base, to_text, _) in _AS_TEXT.items():
            if kind is base or (tag == "datetime" and is_instance(value, "pandas", "Timestamp")):
                return {tag: to_text(value)}
        what = "a function" if callable(value) else f"a {kind.__module__}.{name}"
        raise TypeError(
            f"Cannot save {where}: it holds {what}. A model file runs no code, so it holds only "
            "nearkin's own classes, arrays, numbers, text and dates. Replace it, or use pickle."
        )

    def _fields(self, fields: Mapping[str, Any], where: str) -> dict[str, Any]:
        return {name: self.encode(value, f"{where}.{name}") for name, value in fields.items()}

    def _estimator(self, model: Any, where: str) -> dict[str, Any]:
        fitted = model.__sklearn_is_fitted__()
        return {
            "class": type(model).__name__,
            "params": self._fields(model.get_params(deep=False), where),
            "state": self._fields(model._get_state(), where) if fitted else None,
            "output": vars(model).get("_sklearn_output_config", {}).get("transform"),
        }

    def _array(self, array: Array) -> Any:
        stored = narrowest(array)
        if stored.itemsize > 2 and (parts := to_palette(stored)):
            return {"palette": [*map(self._array, parts), array.dtype.name]}
        self.arrays.append(stored)
        return {"array": [len(self.arrays) - 1, None if stored is array else array.dtype.name]}


def _is_portable(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuUSMm" or (dtype.kind == "f" and dtype.itemsize <= 8)


def _as_type(array: Array, name: str | None) -> Array:
    if name is not None and not (array.dtype.kind in "iuf" and np.dtype(name).kind in "iuf"):
        raise ValueError(f"an array of {array.dtype} cannot stand for one of {name}")
    return array if name is None else array.astype(name, copy=False)


class Reader:
    """Decodes values. ``array`` gives a stored array by its number."""

    def __init__(self, array: Callable[[int], Array]) -> None:
        self.array = array

    def decode(self, tree: Any, shared: bool = False) -> Any:
        """A ``shared`` array may be read-only."""
        if isinstance(tree, list):
            return [self.decode(item) if type(item) is not str else item for item in tree]
        if not isinstance(tree, dict):
            return tree
        [(tag, body)] = tree.items()
        if tag in _AS_TEXT:
            return _AS_TEXT[tag][2](body)
        if tag == "fields":
            return self._fields(body)
        if tag == "splitter":
            return _ours(body["class"], _SPLITTERS)(**self._fields(body["params"]))
        if tag == "estimator":
            model = _ours(body["class"], _ESTIMATORS)(**self._fields(body["params"]))
            if body["output"] is not None:
                model.set_output(transform=body["output"])
            return model if body["state"] is None else model._set_state(self._fields(body["state"]))
        return self._compound(tag, self.decode(body) if isinstance(body, list) else [], shared)

    def _fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        # An index keeps the memory that its rows were read into.
        return {name: self.decode(value, name == "rows") for name, value in fields.items()}

    def _compound(self, tag: str, parts: list[Any], shared: bool) -> Any:
        match tag, parts:
            case "tuple", _:
                return tuple(parts)
            case "mapping", _:
                return dict(parts)
            case "range", [start, stop, step] if len(range(start, stop, step)) <= _LONGEST_RANGE:
                return range(start, stop, step)
            case "scalar", [str(dtype), data] if _is_portable(np.dtype(dtype)):
                return np.frombuffer(bytes.fromhex(data), dtype)[0]
            case "objects", [shape, list(items)]:
                return np.fromiter(items, object, len(items)).reshape(shape)
            case "array", [number, dtype]:
                array = _as_type(self.array(number), dtype)
                return array if shared or array.flags.writeable else array.copy()
            case "palette", [np.ndarray() as codes, np.ndarray() as values, sizes, dtype]:
                return from_palette(codes, _as_type(values, dtype), sizes)
            case "masked", [np.ndarray() as data, np.ndarray() as mask]:
                return np.ma.masked_array(data, mask.reshape(data.shape))
            case "csr", [np.ndarray() as data, np.ndarray() as columns, offsets, tuple(shape)]:
                from scipy.sparse import csr_matrix

                matrix = csr_matrix((data, columns, offsets), shape=shape)
                # SciPy's compiled code trusts these, and its own check skips an empty matrix.
                if (np.diff(matrix.indptr) < 0).any() or matrix.indptr.min() < 0:
                    raise ValueError("the rows of a sparse matrix are out of order")
                matrix.check_format(full_check=True)
                return matrix
        raise ValueError(f"it holds an unknown or malformed {tag!r}")
