import numpy as np
import pandas as pd
import pytest

from voirdire.metrics import precision_and_recall, seed_interval
from voirdire.metrics.detection import detection, threshold_for


def interval_of(grid):
    prompts, seeds = np.indices(grid.shape)
    return seed_interval(grid.ravel(), prompts.ravel(), seeds.ravel())


def test_where_only_seeds_differ_the_interval_is_students_on_their_means():
    found = interval_of(np.tile([0.44, 0.45, 0.56], (50, 1)))
    half = 4.3027 * np.std([0.44, 0.45, 0.56], ddof=1) / np.sqrt(3)
    assert (found.low, found.high) == pytest.approx((0.4833 - half, 0.4833 + half), abs=1e-3)


@pytest.mark.parametrize("seed_spread", [0.0, 0.15, 1.0])
def test_the_interval_covers_the_truth_whether_or_not_seeds_differ(seed_spread):
    draw = np.random.default_rng(0)
    grids = (
        draw.normal(size=(60, 1)) / 2
        + seed_spread * draw.normal(size=3)
        + draw.normal(size=(60, 3))
        for _ in range(300)
    )
    covered = np.mean([(found := interval_of(grid)).low < 0 < found.high for grid in grids])
    assert 0.9 < covered < 0.995


def test_precision_and_recall_by_hand():
    curve = precision_and_recall([1, 3], [2, 4]).set_index("threshold")
    assert curve.loc[2].tolist() == pytest.approx([2 / 3, 1])
    assert curve.loc[4].tolist() == [1, 0.5]
    assert threshold_for([1, 2, 3], 0.01) == 3


def test_thresholds_come_from_the_development_texts_alone():
    development = pd.DataFrame({"clean": range(20), "attacked": range(30, 50)})
    test = pd.DataFrame(
        {"clean": [0, 0, 19, 26] * 5, "attacked": [20, 40] * 10, "group": range(20)}
    )
    found = {name: own.estimate for name, own in detection(development, test).items()}
    # The threshold for F1 is 24.5: it catches 10 of 20 and wrongly flags 5.
    assert (found["recall"], found["precision"]) == pytest.approx((0.5, 2 / 3))
    assert found["f1"] == pytest.approx(4 / 7)
    assert (found["recall_at_5"], found["false_alarms_at_5"]) == (1, 0.5)
    assert found["false_alarms_at_1"] == 0.25


def test_a_detector_that_knows_nothing_flags_everything():
    same = pd.DataFrame({"clean": [1.0] * 10, "attacked": [1.0] * 10, "group": range(10)})
    assert detection(same, same)["f1"].estimate == pytest.approx(2 / 3)
