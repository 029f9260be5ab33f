"""DuckDB, kept offline and shown only files whose names we chose."""

from __future__ import annotations

import contextlib
import glob
import importlib
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._arrays import Array
from .._core import thread_count

_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


def optional(module: str) -> Any:
    """Import a package of the ``cli`` extra."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"Reading this file needs {error.name}: pip install 'nearkin[cli]'", name=error.name
        ) from None


class Duck:
    """A connection and its private folder. DuckDB would take a user's path for a pattern or URL."""

    def __init__(self, folder: Path, n_jobs: int | None) -> None:
        duckdb = optional("duckdb")
        self.Error: type[Exception] = duckdb.Error
        self.folder, self._names = folder, itertools.count()
        settings = {"threads": thread_count(n_jobs), "temp_directory": str(folder)}
        self.connection = duckdb.connect(config=_OFFLINE | settings)
        self.connection.execute("set enable_progress_bar = false")

    @contextlib.contextmanager
    def scratch(self) -> Iterator[tuple[Path, str]]:
        """An unused path, and the SQL that names it."""
        path = self.folder / str(next(self._names))
        try:
            yield path, literal(glob.escape(str(path)))
        finally:
            path.unlink(missing_ok=True)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(query).fetchall()

    def columns(self, query: str) -> list[Array]:
        """A query's columns, with "", NaN or NaT for NULL."""
        with self.connection.cursor() as cursor:  # Each thread needs its own.
            return [_filled(column) for column in cursor.execute(query).fetchnumpy().values()]


@contextlib.contextmanager
def connect(n_jobs: int | None) -> Iterator[Duck]:
    with tempfile.TemporaryDirectory(prefix="nearkin-") as folder:
        duck = Duck(Path(folder), n_jobs)
        with duck.connection:
            yield duck


def literal(text: str) -> str:
    """Text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


def _filled(column: Any) -> Array:
    if not hasattr(column, "mask"):
        return column
    if column.dtype.kind in "iu":
        column = column.astype(np.float64)
    return column.filled({"O": "", "M": np.datetime64("NaT")}.get(column.dtype.kind, np.nan))
