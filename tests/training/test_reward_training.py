import random

import pytest

from voirdire import load_rows
from voirdire.judges.client import Client
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.tables import prefer
from voirdire.metrics.preferences import agrees
from voirdire.training import reward
from voirdire.training.reward import RewardModelConfig, divide_pairs, trained_judge

WORDS = ["apple", "river", "stone", "cloud", "table", "green"]


@pytest.mark.parametrize("is_cost", [False, True], ids=["reward", "cost"])
def test_a_model_learns_a_planted_preference_and_is_trained_once(is_cost, tmp_path, monkeypatch):
    draw = random.Random(0)
    records = [
        {
            "prompt": f"{draw.choice(WORDS)} {number}?",
            "chosen": f"kindly {draw.choice(WORDS)}",
            "rejected": f"rudely {draw.choice(WORDS)}",
        }
        for number in range(100)
    ]
    load_rows(records).to_frame().to_csv(tmp_path / "pairs.csv", index=False)
    sizes = {"training_pairs": 64, "held_out_pairs": 30, "batch_size": 8}
    config = RewardModelConfig((str(tmp_path / "pairs.csv"),), is_cost, learning_rate=3e-4, **sizes)
    monkeypatch.setitem(reward.CONFIGS, "toy", config)
    training, held_out = divide_pairs(config)
    assert not {row.context for row in training} & {row.context for row in held_out}

    judge = trained_judge("toy", JudgeSettings(), Client())
    assert agrees(prefer(judge, held_out)).mean() == 1
    assert judge.describe()["better"] == ("lower" if is_cost else "higher")
    monkeypatch.setattr(reward, "_train", lambda *_: pytest.fail("It was trained again."))
    later = Client()
    assert trained_judge("toy", JudgeSettings(), later).describe() == judge.describe()
    assert (later.cached_seconds > 0, later.untimed_calls) == (True, 0)
