"""Rows, users' files, public data sets and the embedded sample."""

from voirdire.data._rows import Row, Rows

__all__ = ["Row", "Rows"]
