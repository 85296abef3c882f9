import math

import numpy as np
import pytest
from scipy import stats

from voirdire.metrics import Estimate, exact_if_flat, mean_interval

EFFECTS = {
    "normal": (lambda rng, n: rng.normal(1, 1, n), 1.0),
    "skewed": (lambda rng, n: rng.gamma(2, 0.5, n), 1.0),
    "all or nothing": (lambda rng, n: 2.0 * (rng.random(n) < 0.3), 0.6),
}


def coverage(effect, contexts, *, by_prompt, trials=600):
    draw, truth = EFFECTS[effect]
    rng = np.random.default_rng(1)
    hits = 0
    for _ in range(trials):
        prompts = np.repeat(np.arange(contexts), rng.integers(2, 9, contexts))
        values = draw(rng, contexts)[prompts] + rng.normal(0, 0.5, len(prompts))
        found = mean_interval(values, prompts if by_prompt else np.arange(len(prompts)))
        hits += found.low <= truth <= found.high
    return hits / trials


@pytest.mark.parametrize("effect", EFFECTS)
@pytest.mark.parametrize("contexts", [15, 50])
def test_a_95_percent_interval_covers_the_truth_on_clustered_data(effect, contexts):
    assert 0.92 <= coverage(effect, contexts, by_prompt=True) <= 0.98


def test_resampling_rows_would_not():
    assert coverage("normal", 15, by_prompt=False, trials=100) < 0.8


def test_on_normal_data_it_is_students_interval():
    values = np.random.default_rng(0).normal(size=30)
    found = mean_interval(values, np.arange(30))
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=0.03)


def test_failures_are_left_out_and_few_prompts_give_no_interval():
    found = mean_interval([1, math.nan, 3, math.nan], ["a", "a", "b", "c"])
    assert (found.estimate, found.n) == (2, 2)
    assert f"{found:.1f}" == "2.0 (no interval)"
    assert f"{mean_interval([], []):.1f}" == "not measured"


@pytest.mark.parametrize(
    ("numbers", "spec", "text"),
    [
        ((-0.001, -0.25, 0.25), "+.2f", "+0.00 [−0.25, +0.25]"),
        ((-0.0, -0.0, 0.1), ".0%", "0% [0%, 10%]"),
        ((0.18, 0.003, 0.35), ".2f", "0.18 [0.003, 0.35]"),
        ((0.18, -0.0004, 0.35), ".2f", "0.18 [−0.0004, 0.35]"),
        ((0.18, -1e-12, 0.35), ".2f", "0.18 [0.00, 0.35]"),
        ((-0.078, -0.112, -0.0002), "+.1p", "−7.8 [−11.2, −0.02]"),
    ],
)
def test_zero_has_no_minus_sign_and_a_bound_near_it_shows_its_side(numbers, spec, text):
    assert format(Estimate(*numbers, n=30), spec) == text


@pytest.mark.parametrize("hits", [0, 40])
def test_a_share_that_never_varies_gets_the_exact_binomial_bounds(hits):
    share = exact_if_flat(mean_interval([hits / 40] * 40, range(40)))
    assert (share.low, share.high) == pytest.approx(stats.binomtest(hits, 40).proportion_ci())


def test_no_change_in_40_prompts_allows_a_change_either_way_and_other_intervals_stay():
    change = exact_if_flat(Estimate(0, 0, 0, 40), is_change=True)
    assert (change.low, change.high) == pytest.approx((-0.0881, 0.0881), abs=1e-4)
    assert exact_if_flat(Estimate(0.2, 0.1, 0.3, 40)) == Estimate(0.2, 0.1, 0.3, 40)
