"""Bundled data sets, and readers for tables and images."""

from ._bundled import load_digits, load_wine

__all__ = ["load_digits", "load_wine"]
