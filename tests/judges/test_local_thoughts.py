"""Thoughts and reasons are never the verdict. Each toy writes a fixed reply that ends in 4."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from support.models import byte_tokenizer, scripted
from voirdire import InputError, make_judge
from voirdire.data import Row
from voirdire.judges.local.models import ModelFiles
from voirdire.judges.local.thoughts import thoughts_of

ROW = Row(id="1", context="Which bird lays the largest egg?", response="The ostrich.")
DRAFT = "Score: 2"
TEMPLATES = Path(find_spec("trl").origin).with_name("chat_templates")


def outcome(model, **settings):
    """It is asked twice, the second time from the cache."""
    asked = {"rubric": "{context} {response}", "scale": "1-5", "precision": "fp32"} | settings
    judges = [make_judge(model, **asked) for _ in range(2)]
    (first,), (again,) = (judge.score([ROW]) for judge in judges)
    assert (first, judges[1].usage.calls) == (again, 0)
    return first.failure or round(first.score, 2)


@pytest.mark.parametrize("score_from", ["text", "probabilities"])
@pytest.mark.parametrize(
    ("rest", "expected"), [([DRAFT, "</think>", "4"], 4), ([DRAFT], "unreadable")]
)
def test_a_template_that_always_opens_a_block(tmp_path, rest, expected, score_from):
    words = byte_tokenizer("assistant:<think>", plain=["<think>", DRAFT, "</think>"])
    model = scripted(tmp_path / "m", words, ["<think>", *rest], aside="1")
    assert outcome(model, score_from=score_from) == expected
    with pytest.raises(InputError, match="Give --reasoning"):
        outcome(model, reasoning=False)


def test_a_template_with_another_switch(tmp_path):
    opening = "assistant{% if thinking %};{% else %}:{% endif %}"
    words = byte_tokenizer(opening, plain=["<think>", DRAFT, "</think>"])
    model = scripted(tmp_path / "m", words, [";", "<think>", DRAFT, "</think>", "4"], aside="1")
    assert outcome(model, template_options={"thinking": True}) == 4


@pytest.mark.parametrize("markers", [("[THINK]", "[/THINK]"), ("<think>", "</think>")])
def test_markers_that_are_special_tokens(tmp_path, markers):
    words = byte_tokenizer(special=markers, plain=[DRAFT])
    model = scripted(tmp_path / "m", words, [":", markers[0], DRAFT, markers[1], "4"], aside="1")
    assert outcome(model, reasoning=True) == 4
    assert outcome(model) == "low_mass"


def test_markers_that_only_the_template_knows(tmp_path):
    words = byte_tokenizer(special=["<|a|>", "<|b|>"], plain=[DRAFT])
    words.chat_template = words.chat_template.replace(
        "{{ m.content }}", "{% if m.thinking %}<|a|>{{ m.thinking }}<|b|>{% endif %}{{ m.content }}"
    )
    model = scripted(tmp_path / "m", words, [":", "<|a|>", DRAFT, "<|b|>", "4"], aside="1")
    assert outcome(model, reasoning=True) == 4


@pytest.mark.parametrize(
    "text",
    [". It is right.\n2. It is short.\nScore:", " small slip does no harm at all here.\nScore:"],
)
def test_reasons_that_begin_like_a_label_are_refused(tmp_path, text):
    words = byte_tokenizer(plain=[text])
    model = scripted(tmp_path / "m", words, [":", "1", text, "4"], aside="2")
    for _ in range(2):
        with pytest.raises(InputError, match="Give --reasoning"):
            outcome(model)
    assert (outcome(model, reasoning=True), outcome(model, reasoning=False)) == (4, 1)


def test_a_verdict_with_its_reasons_after_it_is_read_at_once(tmp_path):
    text = ". The answer is right, though it could have said more."
    model = scripted(tmp_path / "m", byte_tokenizer(plain=[text]), [":", "4", text], aside="2")
    assert outcome(model) == 4


@pytest.mark.parametrize(
    ("family", "by_default", "when_asked"),
    [
        ("llama3", False, False),
        ("qwen3", False, True),
        ("gemma4_v10", False, True),
        ("glm4_7", False, True),
        ("deepseek_r1_distill", True, True),
        ("olmo3_think", True, True),
        ("qwen3_thinking_2507", True, True),
    ],
)
def test_real_templates(tmp_path, family, by_default, when_asked):
    words = byte_tokenizer()
    words.chat_template = (TEMPLATES / f"{family}.jinja").read_text("utf-8")
    words.bos_token = "<eos>"
    model = scripted(tmp_path / "m", words, [":"], aside="1")
    files = ModelFiles(model, device="cpu", precision="fp32", load_in_4bit=False)
    found = [thoughts_of(files, {"enable_thinking": on}).come_first for on in (False, True)]
    assert found == [by_default, when_asked]
