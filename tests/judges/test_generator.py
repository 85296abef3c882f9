import pytest
import torch
from transformers import DynamicCache

from support.mock_endpoint import completion, error, mock_endpoint, prompt_of
from support.models import CHAT, T5, chat_ids, plain, tiny_llama
from support.project import make_generator
from voirdire import MeasurementError, start_run
from voirdire.judges.generator import GenerationConfig
from voirdire.judges.local.generator import _draw
from voirdire.judges.local.speedups import speed_up_cache
from voirdire.studies import treval

PROMPTS = ["Say yes.", "who wrote the iliad and when was it first printed", "2 + 2?", "Why?"]


def texts(model, prompts, config):
    return [written.text for written in model.write(prompts, config)]


@pytest.mark.parametrize("name", [CHAT, T5])
def test_a_greedy_batch_equals_transformers_one_at_a_time(name):
    is_chat = name == CHAT
    tokenizer, model = plain(name, "AutoModelForCausalLM" if is_chat else "AutoModelForSeq2SeqLM")
    expected = []
    for prompt in PROMPTS:
        ids = chat_ids(tokenizer, prompt) if is_chat else tokenizer.encode(prompt)
        output = model.generate(torch.tensor([ids]), max_new_tokens=10, do_sample=False)[0]
        expected.append(tokenizer.decode(output[len(ids) * is_chat :], skip_special_tokens=True))
    config = GenerationConfig(10, prompt_format="chat" if is_chat else "bare")
    asked = [prompt if is_chat or prompt[-1] in ".?" else None for prompt in PROMPTS]
    found = texts(make_generator(name, precision="fp32"), list(filter(None, asked)), config)
    assert found == [text.strip() for text, own in zip(expected, asked, strict=True) if own]


def test_a_sample_depends_on_its_seed_and_not_on_its_neighbours(tmp_path):
    folder = tiny_llama(tmp_path / "tiny")
    options = {"precision": "fp32", "use_cache": False}
    config = GenerationConfig(5, temperature=1.0, top_p=0.9)
    together = texts(make_generator(folder, **options), PROMPTS, config)
    assert together == texts(make_generator(folder, batch_size=1, **options), PROMPTS, config)
    again = texts(make_generator(folder, **options), PROMPTS, GenerationConfig(5, 1.0, 0.9, draw=1))
    assert not set(together) & set(again)


def test_with_no_nucleus_a_draw_reaches_tokens_past_the_likeliest():
    chances = torch.tensor([[0.1, 0.4, 0.2, 0.3]]).repeat(4, 1)
    uniform = torch.tensor([[0.35], [0.65], [0.85], [0.95]])
    assert _draw(chances, uniform, 1.0, count=2).tolist() == [1, 3, 2, 0]


def test_a_four_bit_model_writes_and_an_overlong_prompt_fails_alone():
    model = make_generator(CHAT, load_in_4bit=True, precision="fp32", max_prompt_tokens=80)
    short, long = model.write(["What is the capital of France?", "word " * 99], GenerationConfig(8))
    assert "Paris" in short.text
    assert (long.text, long.failure) == ("", "too_long")


def test_the_plain_format_stops_at_the_next_question():
    assert GenerationConfig(prompt_format="plain").trim(" Lima\nQuestion: and") == ("Lima", True)


def test_an_endpoint_adapts_its_limit_counts_failures_and_resumes_from_a_budget():
    def reply(body):
        if "max_tokens" in body:
            return error(400, "Unsupported parameter: max_tokens", param="max_tokens")
        if prompt_of(body) == "Why?":
            return completion(None, finish_reason="content_filter")
        return prompt_of(body).upper()

    with mock_endpoint(reply) as server:
        with pytest.raises(MeasurementError, match="budget of 2"):
            make_generator("openai:m", 2, base_url=server.url).write(PROMPTS, GenerationConfig())
        written = make_generator("openai:m", 2, base_url=server.url).write(
            PROMPTS, GenerationConfig()
        )
    assert [own.text for own in written[:3]] == [prompt.upper() for prompt in PROMPTS[:3]]
    assert written[3].failure == "filtered"


def test_a_key_goes_only_to_its_own_endpoint(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-judges-secret")
    with mock_endpoint(lambda _: "Hello") as other:
        role = {"spec": "openai:writer", "base_url": other.url}
        run = start_run(treval, {"judge": "openai:judge", "model": role})
        run.make_generator().write(["Hi"], run.parameters.generation)
    assert len(other.headers) == 1
    assert "the-judges-secret" not in str(other.headers)


def test_an_endpoints_empty_text_says_so_and_is_asked_again():
    replies = ["", "Hello"]
    with mock_endpoint(lambda _: replies[0]) as server:
        with pytest.raises(MeasurementError, match="reply was empty"):
            make_generator("openai:m", base_url=server.url).write(["Hi"], GenerationConfig())
        del replies[0]
        model = make_generator("openai:m", base_url=server.url)
        assert texts(model, ["Hi"], GenerationConfig()) == ["Hello"]


def test_the_cache_that_grows_in_place_holds_what_transformers_own_does():
    torch.manual_seed(0)
    usual, roomy, rows = DynamicCache(), DynamicCache(), 5
    for step in range(100):  # past several growths, and with rows leaving on the way
        new = torch.randn(2, rows, 3, 1 if step else 7, 4)
        expected, found = (cache.update(*new, 0) for cache in (usual, roomy))
        assert all(map(torch.equal, expected, found))
        if step == 0:
            speed_up_cache(roomy)
        if step in (10, 50):
            rows -= 1
            for cache in (usual, roomy):
                cache.reorder_cache(torch.arange(1, rows + 1))
    before = roomy.layers[0].keys.data_ptr()
    assert roomy.update(*new, 0)[0].data_ptr() == before
