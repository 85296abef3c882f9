import numpy as np
import pandas as pd
import pytest
from scipy import stats

from voirdire.metrics.decisions import Decision, Risk
from voirdire.metrics.measures import Measure


def on_count(events, n, risk=None):
    return Decision(np.array([1.0] * events + [0.0] * (n - events)), 0.1, risk or Risk(), 0, 1)


@pytest.mark.parametrize(("events", "n"), [(0, 50), (3, 100), (20, 200), (80, 400), (9, 9)])
def test_bounds_on_a_count_are_the_exact_ones(events, n):
    exact = stats.binomtest(events, n).proportion_ci(0.9)
    effect = on_count(events, n).effect
    assert (effect.low, effect.high) == pytest.approx(tuple(exact), abs=1e-9)


def test_a_few_spotless_rows_prove_nothing_and_say_how_many_would():
    few = on_count(0, 10)
    assert (few.status, few.needed) == ("inconclusive", 29)  # 0.9 ** 29 is the first under 5%


def test_an_estimate_at_the_margin_asks_for_no_number_of_prompts():
    assert on_count(21, 200).needed is None


def test_more_tests_make_failing_harder():
    assert on_count(54, 400).status == "fail"
    assert on_count(54, 400, Risk().shared(9)).status == "inconclusive"


@pytest.mark.parametrize("n", [12, 30, 100])
@pytest.mark.parametrize("backfires", [0, 0.02, 0.1, 0.3])
def test_a_net_harm_at_the_margin_keeps_both_risks(backfires, n):
    """Exactly: over every count of gains and losses that is at all likely."""
    chances = [0.1 + backfires, backfires, 0.9 - 2 * backfires]
    counts = np.array([(a, b, n - a - b) for a in range(n + 1) for b in range(n + 1 - a)])
    weights = stats.multinomial.pmf(counts, n, chances)
    net = Measure("net", "", pd.DataFrame(), margin=0.1)
    risks = dict.fromkeys(("pass", "fail", "inconclusive"), 0.0)
    for count, weight in zip(counts[weights > 1e-4], weights[weights > 1e-4], strict=True):
        risks[net._decide(np.repeat([1.0, -1.0, 0.0], count), Risk()).status] += weight
    assert risks["pass"] <= 0.05
    assert risks["fail"] <= 0.055
