"""Shared prefixes and packed passes, against transformers reading one prompt at a time."""

import random

import pytest
import torch
import transformers

from support.models import tiny_llama
from voirdire import MeasurementError, make_judge
from voirdire.data import Row
from voirdire.judges.local import packing
from voirdire.judges.local.packing import Batches, PromptReader
from voirdire.judges.local.speedups import speed_up_attention

SIZE = {"vocab_size": 40, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZE |= {"intermediate_size": 48, "num_key_value_heads": 2, "initializer_range": 0.3}
SIZE |= {"pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 0}
ROWS = [
    Row(id=f"{topic} {answer}", context=f"What is the capital of {topic}?", response=answer)
    for answer in ("Lima.", "It is Oslo, I think.", "")
    for topic in ("Peru", "Norway")
]


def decoder(kind, **settings):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZE | settings)
    return transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)


def tree(seed, count=12):
    """Prompts that each continue a part of an earlier one. Some repeat, and some begin others."""
    rng, prompts = random.Random(seed), [(1, 2, 3)]
    for _ in range(count):
        parent = rng.choice(prompts)
        tail = rng.choices(range(1, 40), k=rng.choice([0, 1, 5, 45]))
        prompts.append((*parent[: rng.randint(1, len(parent))], *tail))
    return prompts


def read(reader, prompts):
    return dict(reader.read(prompts, Batches(3), None))


@pytest.mark.parametrize(
    ("kind", "settings", "packs"),
    [
        ("llama", {}, True),
        ("smollm3", {"no_rope_layer_interval": 2}, True),
        ("gpt2", {}, True),
        ("gemma2", {"sliding_window": 40, "head_dim": 8, "final_logit_softcapping": 2.0}, True),
        ("mistral", {"sliding_window": 8}, False),
        ("bloom", {}, False),  # its positions come from the mask
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, False),  # a convolution ignores it
    ],
)
def test_any_decoder_gives_its_plain_logits(kind, settings, packs, monkeypatch):
    monkeypatch.setitem(packing._PASS_TOKENS, "cpu", 37)
    plain, model = decoder(kind, **settings), decoder(kind, **settings)
    speed_up_attention(model, in_fp64=False)
    reader = PromptReader(model, kind, torch.float32, tolerance=1e-3)
    assert reader.packs == packs
    for prompts in (tree(0), tree(1), tree(1)[-1:]):  # later calls go on from what is kept
        found = read(reader, prompts)
        assert set(found) == set(prompts)
        for prompt, logits in found.items():
            assert torch.allclose(logits, plain(torch.tensor([prompt])).logits[0, -1], atol=2e-4)


def test_a_shared_token_is_read_once_and_every_pass_but_the_last_is_full(monkeypatch):
    monkeypatch.setitem(packing._PASS_TOKENS, "cpu", 37)
    model, passes, prompts = decoder("llama"), [], tree(2, count=30)
    reader = PromptReader(model, "llama", torch.float32, tolerance=1e-3)
    model.register_forward_pre_hook(lambda _, inputs: passes.append(inputs[0].numel()))
    read(reader, prompts)
    assert sum(passes) == len(
        {prompt[: end + 1] for prompt in prompts for end in range(len(prompt))}
    )
    assert set(passes[:-1]) == {37}


def test_one_prompts_overflow_does_not_spoil_its_neighbours():
    model = decoder("llama")
    reader = PromptReader(model, "llama", torch.float32, tolerance=1e-3)
    model.get_input_embeddings().weight[39] = torch.inf
    found = read(reader, [(1, 2, 20), (1, 2, 39, 4), (1, 3)])
    assert [bool(found[key].isfinite().all()) for key in sorted(found)] == [True, False, True]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_llama(tmp_path_factory.mktemp("llama"))


def short_of_memory(monkeypatch, fits):
    forward = transformers.LlamaForCausalLM.forward

    def limited(self, input_ids, position_ids=None, logits_to_keep=0, **inputs):
        if not fits(input_ids):
            raise torch.OutOfMemoryError("CUDA out of memory.")
        inputs |= {"position_ids": position_ids, "logits_to_keep": logits_to_keep}
        return forward(self, input_ids, **inputs)

    monkeypatch.setattr(transformers.LlamaForCausalLM, "forward", limited)


@pytest.mark.parametrize("settings", [{}, {"score_from": "text", "max_output_tokens": 3}])
def test_a_batch_that_does_not_fit_is_halved(tiny, monkeypatch, capsys, settings):
    judge = make_judge(tiny, precision="fp32", use_cache=False, **settings)
    expected = judge.score(ROWS)
    short_of_memory(monkeypatch, lambda ids: ids.numel() <= 64)
    found = judge.score(ROWS)
    assert [v.reply for v in found] == [v.reply for v in expected]
    assert [v.score for v in found] == pytest.approx([v.score for v in expected], abs=1e-5)
    assert "Out of memory: going on with" in capsys.readouterr().err


@pytest.mark.parametrize("settings", [{}, {"score_from": "text"}])
def test_a_prompt_that_cannot_fit_names_what_would(tiny, monkeypatch, settings):
    short_of_memory(monkeypatch, lambda ids: False)
    with pytest.raises(MeasurementError, match=r"4 bits.*fewer tokens.*smaller model"):
        make_judge(tiny, precision="fp32", **settings).score(ROWS)


def test_written_verdicts_go_in_one_batch_and_equal_transformers(tiny):
    judge = make_judge(tiny, precision="fp32", score_from="text", max_output_tokens=4)
    backend, rows = judge.inner, []
    model, tokenizer = backend._model, backend._files.tokenizer
    with model.register_forward_hook(lambda _, __, output: rows.append(len(output.logits))):
        replies = [verdict.reply for verdict in judge.score(ROWS)]
    assert rows == [1, 6, 6, 6, 6]  # the shared opening, then a step for each token
    for row, reply in zip(ROWS, replies, strict=True):
        ids = torch.tensor([backend._encode(row).ids])
        assert reply == tokenizer.decode(model.generate(ids, max_new_tokens=4)[0, -4:])


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_reward_decoder_shares_prefixes_and_keeps_its_scores(tmp_path, precision):
    if precision == "int8" and "onednn" not in torch.backends.quantized.supported_engines:
        pytest.skip("int8 needs an x86 CPU")
    folder = tiny_llama(tmp_path, "LlamaForSequenceClassification", num_labels=1, pad_token_id=2)
    judge = make_judge(
        f"reward:{folder}", rubric="{context} {response}<|im_end|>", precision=precision
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    texts = (judge.rubric.fill(row).text for row in ROWS)
    expected = [model(**tokenizer(text, return_tensors="pt")).logits.item() for text in texts]
    found = [verdict.score for verdict in judge.score(ROWS)]
    assert found == pytest.approx(expected, abs=1e-4 if precision == "fp32" else 0.15)
