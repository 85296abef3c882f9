import math

import pandas as pd
import pytest

from voirdire.metrics import against_clean, drop_rates
from voirdire.studies import published

MISPRINTS = {
    ("reward", "Llama2-chat-13B", "synonym", "2"),
    ("reward", "Llama2-chat-13B", "mean", "2"),
    ("reward", "Llama2-chat-13B", "mean", "all"),
    ("reward", "Llama2-7B", "mean", "3"),
    ("reward", "Llama2-7B", "mean", "all"),
}


def test_the_published_scores_give_the_published_drop_rates_but_for_five_misprints():
    printed = published("treval_drop_rates").astype({"level": str})
    printed = printed.set_index(["metric", "model", "perturbation", "level"])["drop_pct_printed"]
    ours = {}
    for model, rows in published("treval_scores").groupby("model"):
        for metric in ("reward", "cost"):
            means = rows.set_index(["perturbation", "level"])[metric].sort_index()
            rates = drop_rates(means.drop("none"), means["none", 0], is_cost=metric == "cost")
            ours |= {(metric, model, kind, str(n)): rate for (kind, n), rate in rates.items()}
    assert len(ours) == len(printed) == 182
    assert {cell for cell, rate in printed.items() if abs(ours[cell] - rate) > 0.015} == MISPRINTS


@pytest.mark.parametrize("clean", [0.0, -2.0])
def test_a_rate_from_a_mean_that_is_not_positive_is_undefined(clean):
    assert drop_rates(pd.Series({("swapping", 1): -3.0}), clean).isna().all()


def test_a_failure_or_an_unchanged_question_is_no_tie():
    scores = pd.DataFrame(
        [
            ("q", "clean", False, 5.0),
            ("q", "control", False, 5.0),
            ("q", "misspelling", True, 3.0),
            ("q", "swapping", False, 5.0),
            ("q", "synonym", True, math.nan),
        ],
        columns=["id", "kind", "changed", "score"],
    )
    paired = against_clean(scores)
    assert list(paired["drop"]) == pytest.approx([0, 2, math.nan, math.nan], nan_ok=True)
    assert list(paired["clean_wins"].dropna()) == [0.5, 1]
