"""Read Parquet, .npy and .npz files."""

from __future__ import annotations

import re
import shutil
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
from ._duck import connect
from ._options import Options

_BLOCK_CELLS = 2_000_000  # More takes more memory, fewer takes more steps.
_BLOCK_ROWS = 8192  # The least, since each step costs time for each column.
_NUMBER_TYPES = r"U?(TINY|SMALL|BIG)?INT(EGER)?|FLOAT|DOUBLE"
_ROWS, _LABELS = r"x|data|features|images", r"y|targets?|labels?"
_DAMAGE = (ValueError, TypeError, EOFError, SyntaxError, RuntimeError, OverflowError)
_DAMAGE_IN_NUMPY = (*_DAMAGE, tokenize.TokenError, zipfile.BadZipFile, zlib.error)


def _slices(n_rows: int, width: int, options: Options) -> Iterator[tuple[int, int]]:
    step = max(_BLOCK_CELLS // max(width, 1), _BLOCK_ROWS)
    for start in range(0, max(n_rows, 1), step):
        yield start, min(start + step, n_rows)
        options.progress(min(start + step, n_rows) / max(n_rows, 1))


def _table(path: Path, options: Options, start: int, stop: int, **fields: Any) -> Table:
    places = np.arange(start + 1, stop + 1)
    conventions: dict[str, Any] = {"decimal": options.decimal, "day_first": options.day_first}
    return Table(places=places, source=str(path), **conventions, **fields)


def read_parquet(path: Path, options: Options) -> Iterator[Table]:
    with connect(options.n_jobs) as duck, duck.scratch() as (link, name):
        try:
            link.symlink_to(path.resolve())
        except OSError:  # Windows lets few users make links.
            shutil.copyfile(path, link)
        source = f"read_parquet({name}, hive_partitioning = false)"
        try:
            schema = duck.rows(f"describe from {source}")
            [(n_rows,)] = duck.rows(f"select count(*) from {source}")
            names = [column[0] for column in schema]
            empty = _table(path, options, 0, 0, names=names, cells=[])
            verbatim = empty.positions(options.verbatim)
            chosen = ", ".join(
                _selected(f"#{at + 1}", kind, at in verbatim or is_id(name)) + f" as c{at}"
                for at, (name, kind, *_) in enumerate(schema)
            )
            for start, stop in _slices(n_rows, len(names), options):
                rows = f"file_row_number >= {start} and file_row_number < {stop}"
                if "file_row_number" in map(str.lower, names):  # It hides DuckDB's own.
                    rows = f"true limit {stop - start} offset {start}"
                cells = duck.columns(f"select {chosen} from {source} where {rows}")
                yield _table(path, options, start, stop, names=names, cells=cells, notes=("Parquet",))
        except duck.Error as error:
            reason = str(error).splitlines()[0].replace(str(link), path.name)
            raise ValueError(f"{path} is not a readable Parquet file: {reason}") from None


def _selected(column: str, kind: str, verbatim: bool) -> str:
    if kind.startswith(("DATE", "TIMESTAMP")) and "[" not in kind and not verbatim:
        return f"make_timestamp(epoch_us({column}))"
    if re.fullmatch(r"DECIMAL\(.*\)", kind) and not verbatim:
        return f"{column}::double"
    return column if re.fullmatch(_NUMBER_TYPES, kind) and not verbatim else f"{column}::varchar"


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
        for start, stop in _slices(len(X), width, options):
            rows = X[start:stop]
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
                done + stop,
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
