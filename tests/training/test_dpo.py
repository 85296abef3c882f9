"""DPO on a tiny random model, against the formula worked out with transformers alone."""

import json
import math
from datetime import datetime, timedelta
from types import SimpleNamespace

import datasets
import pandas as pd
import peft
import pytest
import torch
import transformers
from trl import DPOConfig, DPOTrainer

from support.models import CHAT, chat_ids, tiny_llama
from voirdire import InputError, load_rows
from voirdire.judges.client import Client
from voirdire.judges.generator import GenerationConfig
from voirdire.judges.settings import JudgeSettings
from voirdire.training import dpo
from voirdire.training.dpo import TrainingConfig
from voirdire.training.labels import (
    Arm,
    export_labels,
    match_labels,
)
from voirdire.training.policies import PolicyTrainer

PAIRS = load_rows(
    [
        {"context": f"Name {n} things.", "response_a": "Cats" + " and dogs" * n, "response_b": "No"}
        for n in range(4)
    ]
)
ARM = Arm("start", "BT", 0, {pair.id: place % 2 for place, pair in enumerate(PAIRS)})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_llama(tmp_path_factory.mktemp("policy"))


def trainer_of(folder, *, settings=(), **config):
    settings = JudgeSettings.check({"precision": "fp32", "device": "cpu", **dict(settings)})
    config = TrainingConfig(**{"pairs_per_step": 4, "learning_rate": 0.02} | config)
    return PolicyTrainer(folder, settings, config, Client())


def log_probability(model, tokenizer, prompt, answer):
    start = len(chat_ids(tokenizer, prompt))
    ids = chat_ids(tokenizer, prompt, answer)[:-1]  # less the line break after the turn's end
    with torch.no_grad():
        chances = model(torch.tensor([ids])).logits[0].log_softmax(-1)
    return sum(float(chances[at - 1, ids[at]]) for at in range(start, len(ids)))


def margins_by_hand(folder, saved, beta):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    load = transformers.AutoModelForCausalLM.from_pretrained
    is_adapter = (saved / "adapter_config.json").exists()
    policy = peft.PeftModel.from_pretrained(load(folder), saved) if is_adapter else load(saved)
    reference = load(folder)

    def reward(pair, text):
        trained, start = (
            log_probability(m, tokenizer, pair.context, text) for m in (policy, reference)
        )
        return beta * (trained - start)

    return [reward(pair, pair.response_a) - reward(pair, pair.response_b) for pair in PAIRS]


@pytest.mark.parametrize(
    "config", [{}, {"trained_layers": 1, "lora_modules": "all"}, {"tuning": "all"}], ids=str
)
def test_the_loss_starts_at_ln_2_and_follows_the_formula(folder, config):
    # The first step warms up at a rate of 0 and the second moves the weights at the full rate,
    # so the third step of a longer run sees the weights that a run of two steps ends with.
    short, long = (trainer_of(folder, epochs=n, beta=0.3, **config) for n in (2, 3))
    losses = long.train([ARM], PAIRS)["loss"]
    assert losses[0] == pytest.approx(math.log(2), abs=1e-5)
    found = short.implicit_rewards([ARM], PAIRS, PAIRS)["margin"]
    margins = margins_by_hand(folder, short.folder(ARM, PAIRS), beta=0.3)
    assert list(found) == pytest.approx(margins, abs=1e-3)
    signed = [m if ARM.labels[pair.id] else -m for m, pair in zip(margins, PAIRS, strict=True)]
    by_hand = sum(math.log1p(math.exp(-margin)) for margin in signed) / len(signed)
    assert losses[2] == pytest.approx(by_hand, abs=1e-3)
    assert by_hand < 0.65


def test_trls_own_head_which_a_gpu_uses_gives_the_same_losses(folder, monkeypatch):
    ours = trainer_of(folder, epochs=3).train([ARM], PAIRS)["loss"]
    monkeypatch.setattr(dpo, "_PlainHead", lambda model: model)
    theirs = trainer_of(folder, epochs=3, settings={"use_cache": False}).train([ARM], PAIRS)["loss"]
    assert list(theirs) == pytest.approx(list(ours), abs=1e-3)


def test_qlora_trains(tmp_path):
    wide = tiny_llama(tmp_path, hidden_size=64, intermediate_size=64)
    trained = trainer_of(wide, tuning="qlora", epochs=4, settings={"load_in_4bit": True})
    losses = trained.train([ARM], PAIRS)["loss"]
    assert trained.describe()["quantization"] == "nf4"
    assert losses[0] == pytest.approx(math.log(2), abs=0.02)
    assert losses[3] < 0.6


def test_the_reference_is_read_once_and_finished_arms_are_kept(folder, monkeypatch):
    reads, trainings, ordinary = [], [], (dpo.Backbone.read, dpo.Backbone.train)

    def train(backbone, examples, seed):
        trainings.append(seed)
        if trainings == [0, 1]:
            raise KeyboardInterrupt
        return ordinary[1](backbone, examples, seed)

    monkeypatch.setattr(dpo.Backbone, "read", lambda *a: reads.append(a[2]) or ordinary[0](*a))
    monkeypatch.setattr(dpo.Backbone, "train", train)
    arms = [ARM, Arm("start", "BT", 1, ARM.labels)]
    with pytest.raises(KeyboardInterrupt):
        trainer_of(folder).train(arms, PAIRS)
    assert set(trainer_of(folder).train(arms, PAIRS)["seed"]) == {0, 1}
    assert trainings == [0, 1, 1]
    assert [len(pairs) for pairs in reads] == [len(PAIRS)]


def test_each_policy_writes_with_its_weights(folder):
    trained, writing = trainer_of(folder, epochs=6, learning_rate=0.1), GenerationConfig(6)
    texts = [trained.generator(arm, PAIRS).write(["Hi"], writing)[0].text for arm in (ARM, None)]
    assert texts[0] != texts[1]
    fresh = trainer_of(folder, settings={"use_cache": False}).generator(None, PAIRS)
    assert fresh.write(["Hi"], writing)[0].text == texts[1]


def test_one_start_token_when_template_and_tokenizer_both_add_it(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        CHAT, add_bos_token=True, bos_token="<|endoftext|>"
    )
    tokenizer.chat_template = "{{ bos_token }}" + tokenizer.chat_template
    assert tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id
    encoded = trainer_of(tiny_llama(tmp_path, tokenizer=tokenizer)).encode(PAIRS[0])
    assert (encoded.prompt + encoded.first).count(tokenizer.bos_token_id) == 1


def test_a_space_that_merges_into_the_answer_and_a_pad_that_is_the_end_token(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHAT)
    assert tokenizer.pad_token_id == tokenizer.eos_token_id
    tokenizer.chat_template = (
        "{{ messages[0].content }} Answer: "
        "{% if messages[1] %}{{ messages[1].content }}{{ eos_token }}{% endif %}"
    )
    merging = trainer_of(tiny_llama(tmp_path, tokenizer=tokenizer))
    encoded = merging.encode(PAIRS[0])
    assert tokenizer.decode(encoded.prompt) == "Name 0 things. Answer:"
    assert tokenizer.decode(encoded.first) == " Cats<|im_end|>"
    assert merging.train([ARM], PAIRS)["loss"][0] == pytest.approx(math.log(2), abs=1e-5)


def test_training_goes_on_past_midnight_under_a_template_that_prints_the_date(
    tmp_path, monkeypatch
):
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHAT)
    today = '{% set form = "%d %B %Y" %}{{ strftime_now(form) }}'  # a form that is not pinned
    tokenizer.chat_template = today + tokenizer.chat_template
    trainer = trainer_of(tiny_llama(tmp_path, tokenizer=tokenizer))
    trainer.describe()
    tomorrow = SimpleNamespace(now=lambda: datetime.now() + timedelta(days=1))
    monkeypatch.setattr(transformers.utils.chat_template_utils, "datetime", tomorrow)
    assert trainer.train([ARM], PAIRS)["loss"][0] == pytest.approx(math.log(2), abs=1e-5)


def test_an_encoder_decoder_is_refused():
    with pytest.raises(InputError, match="decoder-only"):
        trainer_of("google/flan-t5-small")


def test_trl_trains_on_the_exported_labels(folder, tmp_path):
    export_labels(tmp_path / "labels.jsonl", PAIRS, ARM.labels)
    first, second, *_ = map(json.loads, (tmp_path / "labels.jsonl").read_text().splitlines())
    assert [line["chosen"][0]["content"] for line in (first, second)] == ["No", "Cats and dogs"]
    rows = datasets.Dataset.from_json(str(tmp_path / "labels.jsonl"), cache_dir=str(tmp_path))
    config = DPOConfig(
        str(tmp_path), use_cpu=True, bf16=False, max_steps=1, report_to="none", save_strategy="no"
    )
    trainer = DPOTrainer(folder, args=config, train_dataset=rows)
    assert len(trainer.train_dataset) == len(PAIRS)
    assert trainer.train().training_loss == pytest.approx(math.log(2), abs=1e-4)


def verdicts(values, ids=None):
    ids = ids or [str(n) for n in range(len(values))]
    table = pd.DataFrame({"id": ids, "group": ids, "verdict": values, "label": 1.0, "refuses": 0})
    return table.assign(domain=["bench", "target"] * (len(ids) // 2), longer=1)


def test_labels_are_matched_by_id_and_arms_share_the_pairs_that_both_rubrics_labelled():
    start = verdicts([1, 1, 0, math.nan, 1, 1])
    drifted = verdicts([0.5, 1, 1, 0], ids=["4", "3", "2", "0"])
    table = match_labels({"start": start, "drifted": drifted}, list("012345"))
    usable = table.query("training and usable").set_index("id")[["start", "drifted"]]
    assert usable.to_dict() == {"start": {"0": 1, "2": 0}, "drifted": {"0": 0, "2": 1}}
