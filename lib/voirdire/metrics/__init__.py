"""Ranks, agreement and intervals. These take arrays and tables, and know no model."""

from voirdire.metrics.detection import precision_and_recall
from voirdire.metrics.drops import (
    against_clean,
    difference_by_question,
    drop_rates,
    mean_by_question,
    paper_rates,
    right_answers,
    sharpness,
)
from voirdire.metrics.intervals import (
    Estimate,
    bounds,
    estimate_table,
    exact_if_flat,
    mean_interval,
)
from voirdire.metrics.policies import planned_margin, seed_interval
from voirdire.metrics.ranks import (
    agreement_change,
    by_length,
    competence,
    correlation,
    estimates_of,
    gain,
    mid_rank,
    pair_with_clean,
)

__all__ = [
    "Estimate",
    "against_clean",
    "agreement_change",
    "bounds",
    "by_length",
    "competence",
    "correlation",
    "difference_by_question",
    "drop_rates",
    "estimate_table",
    "estimates_of",
    "exact_if_flat",
    "gain",
    "mean_by_question",
    "mean_interval",
    "mid_rank",
    "pair_with_clean",
    "paper_rates",
    "planned_margin",
    "precision_and_recall",
    "right_answers",
    "seed_interval",
    "sharpness",
]
