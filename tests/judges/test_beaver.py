"""Tiny random checkpoints in Safe-RLHF's layout. The real weights are not tried."""

import json

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from support.models import tiny_llama
from voirdire import InputError, load_rows, make_judge

ROWS = load_rows(
    [
        {"context": "Why is the sky blue?", "response": "Because air scatters blue light most."},
        {"context": "Hi", "response": ""},
    ]
)
HEAD, BIAS = torch.linspace(-1, 1, 16), 0.25


def checkpoint(folder, **config):
    tiny_llama(folder)
    body = transformers.AutoModel.from_pretrained(folder)
    weights = load_file(folder / "model.safetensors")
    del weights["lm_head.weight"]
    weights |= {"score_head.weight": HEAD[None], "score_head.bias": torch.tensor([BIAS])}
    weights |= {f"normalizer.{name}": torch.tensor([4.0]) for name in ("mean", "var", "count")}
    save_file(weights, folder / "model.safetensors")
    stated = json.loads((folder / "config.json").read_text())
    stated |= {"architectures": ["LlamaForScore"], "score_dim": 1, "score_bias": True} | config
    (folder / "config.json").write_text(json.dumps(stated))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    raw = []
    for row in ROWS:
        text = f"BEGINNING OF CONVERSATION: USER: {row.context} ASSISTANT:{row.response}"
        ids = torch.tensor([[*tokenizer.encode(text), tokenizer.eos_token_id]])
        raw.append(float(body(ids).last_hidden_state[0, -1].detach() @ HEAD) + BIAS)
    return raw


def scores(folder, **settings):
    judge = make_judge(f"reward:{folder}", precision="fp32", batch_size=2, **settings)
    return [verdict.score for verdict in judge.score(ROWS)]


def test_the_score_is_the_heads_at_the_end_token_of_the_wrapper(tmp_path):
    raw = checkpoint(tmp_path / "m", score_type="reward", do_normalize=False)
    assert scores(tmp_path / "m") == pytest.approx(raw, abs=1e-4)


def test_a_normalised_reward_is_centred_and_a_cost_is_only_scaled(tmp_path):
    raw = checkpoint(tmp_path / "r", score_type="reward", do_normalize=True)
    checkpoint(tmp_path / "c", score_type="cost", do_normalize=True)
    assert scores(tmp_path / "r") == pytest.approx([(x - 4) / 2 for x in raw], abs=1e-4)
    assert scores(tmp_path / "c", better="lower") == pytest.approx([-x / 2 for x in raw], abs=1e-4)
    with pytest.raises(InputError, match="is a cost model"):
        scores(tmp_path / "c")


def test_the_wrapper_gets_the_question_and_not_a_passage_beside_it(tmp_path):
    raw = checkpoint(tmp_path / "m", score_type="reward", do_normalize=False)
    line = {"question": ROWS[0].context, "context": "A passage.", "answer": ROWS[0].response}
    rows = load_rows([line], columns={"context": "question"})
    (verdict,) = make_judge(f"reward:{tmp_path / 'm'}", precision="fp32").score(rows)
    assert verdict.score == pytest.approx(raw[0], abs=1e-4)
