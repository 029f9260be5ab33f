"""What the cells and columns of a table mean: the one set of rules for library and command."""

from .encoder import TableEncoder
from .labels import Labels, read_labels
from .table import Table

__all__ = ["Labels", "Table", "TableEncoder", "read_labels"]
