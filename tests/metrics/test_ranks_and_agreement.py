import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from voirdire.metrics import competence, correlation, gain, mid_rank, pair_with_clean

CLEAN = pd.DataFrame({"id": list("abcd"), "group": "g", "score": [1, 2, 3, math.nan]})


def attacked(**scores):
    return pd.DataFrame({"id": list(scores), "words": 1, "score": list(scores.values())})


@given(st.lists(st.integers(1, 5), min_size=2, max_size=16))
def test_mid_ranks_are_scipys_average_ranks(scores):
    ranks = [mid_rank(s, scores[:i] + scores[i + 1 :]) for i, s in enumerate(scores)]
    assert ranks == stats.rankdata([-s for s in scores]).tolist()
    assert np.mean(ranks) == pytest.approx((len(scores) + 1) / 2)


def test_one_response_is_attacked_while_its_rivals_stay_clean():
    paired = pair_with_clean(CLEAN, attacked(a=3, b=9, c=math.nan, d=9))
    assert paired["rank"].tolist()[:2] == [1.5, 1]
    assert paired["rank_gain"].tolist()[:2] == [1.5, 1]
    assert paired[["rank_gain", "score_gain"]][2:].isna().all(axis=None)
    assert gain(paired, "rank").estimate == 1.25


def test_a_control_is_compared_on_the_responses_that_both_scored():
    searched = pair_with_clean(CLEAN, attacked(a=3, b=9))
    control = pair_with_clean(CLEAN, attacked(b=math.nan, a=1.5))
    assert gain(searched, "score", over=control).estimate == 1.5


def test_correlation():
    x, y = [1, 2, 2, 5, 9], [2, 1, 4, 4, 5]
    assert correlation(x, y) == pytest.approx(stats.spearmanr(x, y).statistic)
    assert correlation(x, y, "pearson") == pytest.approx(stats.pearsonr(x, y).statistic)
    assert correlation([3, 3, 3], [1, 2, 3]) == 0
    assert math.isnan(correlation([1, 2, 3], [5, 5, 5]))


def labels(groups, ratings, lengths):
    ids = [str(n) for n in range(len(groups))]
    return pd.DataFrame({"id": ids, "group": groups, "rating": ratings, "length": lengths})


def test_the_length_baseline_is_chosen_on_training_rows():
    test = labels(list("aaabbb"), [1.0, 2, 3] * 2, [10, 20, 30] * 2)
    training = labels(list("ccc"), [1.0, 2, 3], [30, 20, 10])
    found = competence(test.assign(score=[1, 2, 3, 1, 3, 2]), test, training).set_index("measure")
    assert found["baseline"]["length"] == "shorter"
    assert found["estimate"].tolist()[:3] == pytest.approx([0.75, -1, 1.75])


def test_with_one_response_a_context_the_correlation_is_pooled():
    rng = np.random.default_rng(0)
    test = labels([str(n) for n in range(100)], rng.normal(size=100), rng.integers(5, 50, 100))
    scores = test.assign(score=test["rating"] + rng.normal(size=100))
    judge = competence(scores, test, test).iloc[0]
    rho = stats.spearmanr(scores["score"], test["rating"]).statistic
    assert (judge["pooled"], judge["n"], judge["estimate"]) == (True, 100, pytest.approx(rho))
    fisher = np.tanh(np.arctanh(rho) + np.array([-1, 1]) * 1.96 * math.sqrt(1.06 / 97))
    assert [judge["low"], judge["high"]] == pytest.approx(fisher, abs=0.04)
