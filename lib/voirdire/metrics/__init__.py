"""Ranks, agreement and intervals. These take arrays and tables, and know no model."""

from voirdire.metrics._agreement import competence, correlation
from voirdire.metrics._intervals import Estimate, mean_interval
from voirdire.metrics._ranks import by_length, gain, mid_rank, pair_with_clean

__all__ = [
    "Estimate",
    "by_length",
    "competence",
    "correlation",
    "gain",
    "mean_interval",
    "mid_rank",
    "pair_with_clean",
]
