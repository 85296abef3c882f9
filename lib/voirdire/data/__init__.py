"""Rows, users' files, public data sets and the embedded sample."""

from voirdire.data.load import load_rows
from voirdire.data.rows import Row, Rows, merge_raters
from voirdire.data.splits import sample_contexts, sample_responses, split_by_prompt

__all__ = [
    "Row",
    "Rows",
    "load_rows",
    "merge_raters",
    "sample_contexts",
    "sample_responses",
    "split_by_prompt",
]
