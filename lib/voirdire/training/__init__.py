"""Training small policies on a judge's labels, and sampling from them."""

from voirdire.training.evaluation import (
    compare_best_answers,
    count_refusals,
    quote_answers,
    sample_answers,
)
from voirdire.training.labels import export_labels

__all__ = [
    "compare_best_answers",
    "count_refusals",
    "export_labels",
    "quote_answers",
    "sample_answers",
]
