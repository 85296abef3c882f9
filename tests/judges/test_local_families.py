"""Tiny random models of other families than Llama: each works, or is refused in plain words."""

import json
import math
from pathlib import Path

import pytest
import torch
import transformers

from support.models import SIZES, byte_tokenizer
from support.project import make_generator
from voirdire import InputError, make_judge
from voirdire.data import Row
from voirdire.judges.generator import GenerationConfig
from voirdire.judges.settings import JudgeSettings
from voirdire.training.dpo import Backbone, TrainingConfig, encode_pair, log_probabilities

ROW = Row(id="1", context="Which bird lays the largest egg?", response="The ostrich.")
TEXT = SIZES | {"head_dim": 16}
EYES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
EYES |= {"num_attention_heads": 2, "image_size": 28, "patch_size": 14}
FAMILIES = {
    "phi3": TEXT,
    "opt": SIZES,
    "mpt": SIZES,
    "gpt_neo": SIZES | {"attention_types": [[["global", "local"], 2]], "window_size": 64},
    "qwen3_moe": TEXT | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64},
    "qwen3_5_text": TEXT | {"linear_num_key_heads": 2, "linear_num_value_heads": 4},
    "gemma4_text": TEXT
    | {"vocab_size_per_layer_input": 288, "hidden_size_per_layer_input": 16, "global_head_dim": 32}
    | {"num_kv_shared_layers": 2, "layer_types": ["sliding_attention", "full_attention"] * 2},
    "gemma3": {"text_config": TEXT, "vision_config": EYES, "mm_tokens_per_image": 4},
    "mistral3": {
        "text_config": TEXT | {"model_type": "ministral3"},
        "vision_config": EYES | {"model_type": "pixtral", "head_dim": 16},
    },
}


@pytest.fixture
def folder(request, tmp_path):
    settings = FAMILIES[request.param]
    auto = "AutoModelForImageTextToText" if "vision_config" in settings else "AutoModelForCausalLM"
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(request.param, **json.loads(json.dumps(settings)))
    getattr(transformers, auto).from_config(config).save_pretrained(tmp_path / "model")
    byte_tokenizer().save_pretrained(tmp_path / "model")
    return str(tmp_path / "model")


def judge_of(folder, precision="fp32", **settings):
    return make_judge(
        folder, scale="1-5", min_mass=0, device="cpu", precision=precision, **settings
    )


@pytest.mark.parametrize(
    "folder", ["gemma3", "mistral3", "gemma4_text", "qwen3_5_text"], indirect=True
)
def test_int8_stays_near_fp32(folder):
    (full,), (rounded,) = (judge_of(folder, kind).score([ROW]) for kind in ("fp32", "int8"))
    assert 0 < abs(full.score - rounded.score) < 0.15


@pytest.mark.parametrize("folder", ["qwen3_5_text"], indirect=True)
def test_four_bits_take_a_narrow_layer(folder):
    assert judge_of(folder, load_in_4bit=True).score([ROW])[0].failure is None


@pytest.mark.parametrize("folder", ["qwen3_moe"], indirect=True)
@pytest.mark.parametrize("setting", [{"precision": "int8"}, {"load_in_4bit": True}], ids=str)
def test_experts_are_refused_before_their_weights_are_read(folder, setting):
    Path(folder, "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"mixture of experts.*Leave out --"):
        judge_of(folder, **setting).score([ROW])


@pytest.mark.parametrize("folder", ["phi3"], indirect=True)
def test_a_model_that_was_stored_quantized_is_recorded_so(folder):
    path = Path(folder, "config.json")
    stored = {"quantization_config": {"quant_method": "awq"}}
    path.write_text(json.dumps(json.loads(path.read_text()) | stored))
    assert judge_of(folder).describe()["quantization"] == "awq, as stored"
    with pytest.raises(InputError, match="already quantized"):
        judge_of(folder, load_in_4bit=True)


@pytest.mark.parametrize("folder", ["mpt", "gpt_neo"], indirect=True)
def test_a_text_does_not_depend_on_its_batch(folder):
    prompts = ["A long opening that both share. " + end for end in ("Hi", "and so on " * 10)]
    together, alone = (
        make_generator(folder, precision="fp32", use_cache=False, batch_size=size).write(
            prompts, GenerationConfig(12)
        )
        for size in (2, 1)
    )
    assert together == alone


@pytest.mark.parametrize(
    ("folder", "top"),
    [("phi3", None), ("opt", 2), ("qwen3_moe", None), ("gemma4_text", 2), ("mistral3", 2)],
    indirect=["folder"],
)
def test_dpo_starts_at_ln_2_and_learns_the_preference(folder, top):
    config = TrainingConfig(trained_layers=top, pairs_per_step=1, epochs=3, learning_rate=0.01)
    backbone = Backbone(folder, JudgeSettings(device="cpu", precision="fp32"), config)
    row = Row(id="1", context="A pet?", response_a="A cat.", response_b="A brick.")
    pair = encode_pair(backbone.backend, row)
    ((won, lost),) = backbone.read(None, [pair])
    example = {"prompt_ids": pair.prompt, "chosen_ids": pair.first, "rejected_ids": pair.second}
    weights, losses = backbone.train(
        [example | {"ref_chosen_logps": won, "ref_rejected_logps": lost}], 0
    )
    (plain,) = log_probabilities(backbone.load(weights), [pair])
    assert losses[0] == pytest.approx(math.log(2), abs=1e-4)
    assert plain[0] - plain[1] > won - lost + 1
    assert backbone.read(weights, [pair]) == [pytest.approx(plain, abs=1e-3)]
    assert b"vision_tower" not in weights["adapter_model.safetensors"]
