"""What a local chat model is really sent, and what comes of an overflow."""

import pytest
import torch
import transformers

from support.models import CHAT, T5, tiny_llama
from support.project import make_generator
from voirdire import InputError, MeasurementError, make_judge
from voirdire.data import Row
from voirdire.judges.generator import GenerationConfig

ROW = Row(id="1", context="2 + 2?", response="Four.")
TEMPLATE = (
    "{{ strftime_now('%d %B %Y') }} {{ '/think' if enable_thinking else '/no_think' }} "
    "{{ messages[0].content if messages[0].role == 'system' else 'Default system.' }} "
    "{{ messages[-1].content }}"
)


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHAT)
    tokenizer.chat_template = TEMPLATE
    folder = tmp_path_factory.mktemp("thinker")
    return tiny_llama(folder, tokenizer=tokenizer, max_position_embeddings=4096)


def sent(judge):
    return judge.inner._encode(ROW).text


def generator(model, **settings):
    return make_generator(model, precision="fp32", **settings)


def test_the_date_is_fixed_and_the_system_message_can_be_replaced(thinker):
    usual, replaced = make_judge(thinker), make_judge(thinker, system="Be strict.")
    assert sent(usual).startswith("01 July 2025 /no_think Default system. 2 + 2?")
    assert sent(replaced).startswith("01 July 2025 /no_think Be strict. 2 + 2?")
    assert usual.inner.cache_identity() != replaced.inner.cache_identity()
    template = generator(thinker, system="Be brief.").cache_identity()["template"]
    assert template == "01 July 2025 /no_think Be brief. user"


def test_a_model_without_a_template_refuses_a_system_message():
    with pytest.raises(InputError, match="takes no system message"):
        make_judge(T5, system="Be strict.")


@pytest.mark.parametrize(
    ("settings", "mode", "tokens"),
    [
        ({"score_from": "text"}, "/no_think", 64),
        ({"scale": "0.0-1.0", "reasoning": False}, "/no_think", 64),
        ({"score_field": "score"}, "/no_think", 512),
        ({"reasoning": True}, "/think", 2048),
        ({"template_options": {"enable_thinking": True}}, "/think", 2048),
        ({"reasoning": True, "template_options": {"enable_thinking": False}}, "/no_think", 512),
    ],
)
def test_thinking_is_off_unless_asked_for_and_then_has_room(thinker, settings, mode, tokens):
    judge = make_judge(thinker, **settings)
    assert (sent(judge).split()[3], judge.describe()["max_output_tokens"]) == (mode, tokens)


@pytest.mark.parametrize("temperature", [0, 0.7])
def test_overflow_is_a_failure_that_is_not_cached(thinker, monkeypatch, temperature):
    config = GenerationConfig(3, temperature)
    with monkeypatch.context() as patch:
        norm = transformers.models.llama.modeling_llama.LlamaRMSNorm
        patch.setattr(norm, "forward", lambda _, states: states * torch.nan)
        with pytest.raises(MeasurementError, match="overflowed: try --precision"):
            generator(thinker).write(["Hello"], config)
        verdicts = [
            make_judge(thinker, score_from=source).score([ROW])[0]
            for source in ("text", "probabilities")
        ]
    assert [each.failure for each in verdicts] == ["error"] * 2
    assert all("overflowed" in verdict.reply for verdict in verdicts)
    assert generator(thinker).write(["Hello"], config)[0].failure is None
