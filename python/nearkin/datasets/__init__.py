"""Bundled data sets, and readers for tables and images."""

from ..encoding import Table, read_labels
from ._bundled import load_digits, load_wine
from ._reading import iter_table, read_table

__all__ = ["Table", "iter_table", "load_digits", "load_wine", "read_labels", "read_table"]
