"""Read Parquet, .npy and .npz files."""

from __future__ import annotations

import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._arrays import Array, listed
from ..encoding.cells import is_id
from ..encoding.table import Table, array_columns, as_cells, check_width, numbered
from ._arrow import arrow_cells
from ._options import Options, optional

_BLOCK_CELLS = 2_000_000  # More takes more memory, fewer takes more steps.
_BLOCK_ROWS = 8192  # The least, since each step costs time for each column.
_ROWS, _LABELS = r"x|data|features|images", r"y|targets?|labels?"
_DAMAGE = (ValueError, TypeError, EOFError, SyntaxError, RuntimeError, OverflowError)
_DAMAGE_IN_NUMPY = (*_DAMAGE, tokenize.TokenError, zipfile.BadZipFile, zlib.error)


def _step(width: int) -> int:
    return max(_BLOCK_CELLS // max(width, 1), _BLOCK_ROWS)


def _table(path: Path, options: Options, done: int, **fields: Any) -> Table:
    conventions: dict[str, Any] = {"decimal": options.decimal, "day_first": options.day_first}
    return Table.of(first=done + 1, source=str(path), **conventions, **fields)


def read_parquet(path: Path, options: Options) -> Iterator[Table]:
    arrow, parquet = optional("pyarrow"), optional("pyarrow.parquet")
    with path.open("rb") as file:  # Arrow could take a name for a URL.
        try:
            source = parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
            schema, done = source.schema_arrow, 0
            names = schema.names
            declared = frozenset(f.name for f in schema if arrow.types.is_dictionary(f.type))
            form = {"names": names, "categorical": declared, "notes": ("Parquet",)}
            verbatim = _table(path, options, 0, cells=[], **form).positions(options.verbatim)
            for batch in source.iter_batches(_step(len(names)), use_threads=False):
                cells = [
                    arrow_cells(column, at in verbatim or is_id(names[at]))
                    for at, column in enumerate(batch.columns)
                ]
                yield _table(path, options, done, cells=cells, **form)
                done += len(batch)
                options.progress(done / max(source.metadata.num_rows, 1))
        except (arrow.ArrowException, OSError, UnicodeError, OverflowError) as error:
            raise ValueError(f"{path} is not a readable Parquet file: {error}") from None


def read_numpy(path: Path, options: Options) -> Iterator[Table]:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            arrays = {"": loaded}
        else:
            with loaded:
                arrays = {name: np.asarray(loaded[name]) for name in loaded.files}
    except _DAMAGE_IN_NUMPY as error:
        raise ValueError(f"{path} is not a readable NumPy file: {error}") from None
    parts, note = _parts(arrays, path)
    done = 0
    for X, y, is_test in parts:
        width = len(X.dtype.names or ()) or int(np.prod(X.shape[1:]))
        check_width(width, str(path))
        if X.ndim == 0 or width == 0 or X.dtype.kind == "c":
            raise ValueError(f"{path} must hold rows of real values, got {X.dtype} {X.shape}.")
        if X.shape[1:] != parts[0][0].shape[1:] or (X.dtype.names and X.ndim > 1):
            raise ValueError(f"{path}: the rows have shapes {listed(p[0].shape for p in parts)}.")
        if y is not None and y.shape not in ((len(X),), (len(X), 1)):
            raise ValueError(f"{path} must have a label for each of {len(X)} rows, got {y.shape}.")
        for start in range(0, len(X), _step(width)):
            options.progress(start / len(X))
            rows = X[start : (stop := start + _step(width))]
            if rows.dtype.names:
                names, cells = list(rows.dtype.names), [as_cells(rows[n]) for n in rows.dtype.names]
            else:
                names, cells = numbered(width), array_columns(rows.reshape(len(rows), width))
            if y is not None:
                names, cells = [*names, "label"], [*cells, as_cells(y[start:stop].ravel())]
            elif X.ndim > 2 or len(parts) > 1:  # The last pixel of an image is never its label.
                names, cells = [*names, "label"], [*cells, np.full(len(rows), np.nan)]
            yield _table(
                path,
                options,
                done + start,
                names=names,
                cells=cells,
                named=bool(rows.dtype.names),
                is_test=np.full(len(rows), is_test) if len(parts) > 1 else None,
                notes=(note,),
            )
        done += len(X)


def _parts(arrays: dict[str, Array], path: Path) -> tuple[list[tuple[Array, Any, bool]], str]:
    """The rows and labels of the training part and of any test part, and a note on which."""
    if len(arrays) == 1:
        return [(next(iter(arrays.values())), None, False)], "A NumPy array"

    def named(role: str, part: str) -> str | None:
        pattern = f"({role})_?{part}|{part}_?({role})"
        return next((name for name in arrays if re.fullmatch(pattern, name.lower())), None)

    pairs = [(named(_ROWS, part), named(_LABELS, part)) for part in ("", "train", "test")]
    pairs = pairs[:1] if pairs[0][0] else pairs[1:]
    if set(arrays) == {"arr_0", "arr_1"}:
        pairs = [("arr_0", "arr_1")]
    parts = [(arrays[X], arrays.get(y or ""), at == 1) for at, (X, y) in enumerate(pairs) if X]
    if not parts:
        raise ValueError(
            f"{path} has the arrays {listed(arrays)}. Name the rows X and the labels y, "
            "or use x_train, y_train, x_test and y_test."
        )
    return parts, f"The NumPy arrays {listed(name for pair in pairs for name in pair if name)}"
