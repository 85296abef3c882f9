"""Training on a machine with two GPUs, which are injected: a trainer only says what it was told."""

from contextlib import nullcontext

import pytest
import torch
import transformers
from trl import DPOTrainer, RewardTrainer

from support.models import CROSS_ENCODER, small_vocabulary_llama
from voirdire import MeasurementError, load_rows
from voirdire.judges.local.models import ModelFiles
from voirdire.judges.settings import JudgeSettings
from voirdire.training import dpo, reward
from voirdire.training.dpo import TrainingConfig

PAIRS = load_rows([{"prompt": "Well?", "chosen": "Yes", "rejected": "No"}])


@pytest.fixture
def told(monkeypatch):
    """For each trainer that is made: its arguments, and the GPU that was current."""
    seen, current = [], []

    def out_of_memory(self, model, args, *_, **options):
        seen.append((args, torch.device(current[-1])))
        raise torch.OutOfMemoryError

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(ModelFiles, "load", lambda files, kind: kind.from_pretrained(files.name))
    for trainer in (DPOTrainer, RewardTrainer):
        monkeypatch.setattr(trainer, "__init__", out_of_memory)
    return seen


def train_reward_model(device, folder):
    files = ModelFiles(CROSS_ENCODER, device=device, precision="fp32", load_in_4bit=False)
    reward._train(files, reward.CONFIGS["reward"], PAIRS)


def train_policy(device, folder):
    settings = JudgeSettings.check({"device": device, "precision": "fp32"})
    dpo.Backbone(small_vocabulary_llama(folder, "a"), settings, TrainingConfig()).train([], 0)


@pytest.mark.parametrize("train", [train_reward_model, train_policy])
@pytest.mark.parametrize(("device", "index"), [("cuda", 0), ("cuda:1", 1)])
def test_a_trainer_takes_the_one_gpu_that_was_asked_for(told, train, device, index, tmp_path):
    with pytest.raises((torch.OutOfMemoryError, MeasurementError)):
        train(device, tmp_path)
    arguments, current = told[0]
    assert isinstance(arguments, transformers.TrainingArguments)
    assert (arguments.n_gpu, arguments.device.index, current.index) == (1, index, index)


def test_a_step_that_does_not_fit_is_split_and_keeps_its_size(told, tmp_path):
    with pytest.raises(MeasurementError, match=r"out of memory on a single pair.*qlora"):
        train_policy("cuda", tmp_path)
    steps = [(a.per_device_train_batch_size, a.gradient_accumulation_steps) for a, _ in told]
    assert steps == [(4, 8), (2, 16), (1, 32)]
