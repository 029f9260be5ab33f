"""Choose the reader for a path."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

from ..encoding.table import Table, concatenate
from ._binary import read_numpy, read_parquet
from ._delimited import read_delimited
from ._images import IMAGE_FORMATS, is_bitmap, read_images
from ._options import Options

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def read_table(path: str | os.PathLike[str], **options: Any) -> Table:
    """Read delimited text, Parquet, .npy or .npz, or a folder or zip of bitmaps or images.

    The cells stay as they are: `nearkin.TableEncoder` and `read_labels` give them a meaning.
    Images become the columns "file", one for each pixel, and "label".

    Parameters
    ----------
    sep : str, optional
        The character between cells. This and the next four are worked out if not given.
    header : bool, optional
        Whether the table starts with a row of names.
    encoding : str, optional
        The text encoding.
    decimal : {".", ","}, optional
        The decimal mark.
    day_first : bool, optional
        Whether 01/02/2024 is in February.
    like : list of str, optional
        The columns of the training table, which help to read this one in the same way.
    known : collection of str, optional
        Its categories, in lower case, which tell a first row of words from a header.
    verbatim : list of str or int, optional
        Columns to keep as text, as id columns always are.
    n_jobs : int, optional
        Threads to use; by default every core.
    progress : callable, optional
        Called now and then with the fraction read.

    Returns
    -------
    Table
    """
    return concatenate(list(iter_table(path, **options)))


def iter_table(path: str | os.PathLike[str], **options: Any) -> Generator[Table, None, None]:
    """`read_table` as one or more blocks of rows, so that memory does not grow with the file."""
    rows = 0
    for block in _reader(Path(path))(Path(path), Options(**options)):
        rows += len(block)
        yield block
    if not rows:
        raise ValueError(f"{path} has no rows of data.")


def _reader(path: Path) -> Callable[[Path, Options], Iterator[Table]]:
    mode, suffix = path.stat().st_mode, path.suffix.lower()
    if stat.S_ISDIR(mode) or suffix in IMAGE_FORMATS:
        return read_images
    if not stat.S_ISREG(mode):
        raise ValueError(f"{path} is a pipe or a device. Save the data to a file first.")
    with path.open("rb") as file:
        start = file.read(4096)
    if suffix in _WORKBOOKS and start.startswith((b"PK", b"\xd0\xcf")):
        raise ValueError(f"{path} is a spreadsheet workbook. Save the sheet as CSV.")
    if suffix in (".json", ".jsonl", ".ndjson"):
        raise ValueError(f"{path} is JSON. Save the table as CSV or Parquet.")
    if start.startswith(b"PK\x03\x04") and start[30:].startswith(b"nearkin.json"):
        raise ValueError(f"{path} is a model, not data.")
    if start.startswith(b"\x93NUMPY") or suffix in (".npy", ".npz"):
        return read_numpy
    if start.startswith(b"PAR1\x15") or suffix in (".parquet", ".pq"):
        return read_parquet
    if (
        start.startswith(b"PK\x03\x04")
        or suffix == ".zip"
        or (suffix == ".txt" and is_bitmap(start))
    ):
        return read_images
    return read_delimited
