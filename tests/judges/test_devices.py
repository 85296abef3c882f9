"""Scoring, packing, writing and 4 bits on each device here, against plain transformers on a CPU.

The toy model's weights are exact in 16 bits and in NF4, so one reference serves every format.
The CPU's cases run everywhere, which keeps the tests themselves honest where there is no GPU.
"""

import pytest
import torch
import transformers
from safetensors.torch import save_file

from support.models import CHAT
from support.project import make_generator
from voirdire import InputError, doctor, make_judge
from voirdire.data import Row
from voirdire.judges.factory import model_files
from voirdire.judges.generator import GenerationConfig
from voirdire.judges.judge import gradients_of
from voirdire.judges.local.packing import Batches, if_it_fits
from voirdire.judges.settings import JudgeSettings

GPUS = torch.cuda.device_count()
LETTERS = "a b c d e f g h i j k l m"
ROWS = [
    Row(id=f"{repeats} {cut}", context=f"{LETTERS} " * repeats, response=LETTERS[cut:])
    for repeats in (1, 3, 30)
    for cut in (0, 8, 20, 24)
]


def on(device, precision, *, nf4=False, gpus=1):
    settings = {"device": device, "precision": precision, "load_in_4bit": nf4, "use_cache": False}
    lacks = pytest.mark.skipif(gpus > GPUS, reason=f"It needs {gpus} CUDA device(s).")
    return pytest.param(settings, id=f"{device}-{precision}" + "-nf4" * nf4, marks=lacks)


ON_GPUS = [
    *(on("cuda", precision) for precision in ("fp32", "fp16", "auto")),
    *(on("cuda", precision, nf4=True) for precision in ("fp16", "auto")),
    on("cuda:1", "auto", gpus=2),
    on("cuda:1", "auto", nf4=True, gpus=2),
]
EVERYWHERE = [on("cpu", "fp16", gpus=0), on("cpu", "fp32", nf4=True, gpus=0), *ON_GPUS]


def allowed(settings):
    return 1e-3 if settings["precision"] == "fp32" and not settings["load_in_4bit"] else 0.1


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    """Its folder, and a function from a text to the next token's logits."""
    folder = tmp_path_factory.mktemp("toy")
    doctor.save_toy_model(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
    return str(folder), lambda ids: model(torch.tensor([ids])).logits[0, -1]


def tokens(text):
    return [["</s>", "<unk>", *"12345", *LETTERS.split()].index(word) for word in text.split()]


@pytest.mark.parametrize("settings", EVERYWHERE)
def test_scores(toy, settings):
    folder, plain = toy
    judge = make_judge(folder, rubric="{context} {response}", scale="1-5", **settings)
    for row, verdict in zip(ROWS, judge.score(ROWS), strict=True):
        chances = plain(tokens(f"{row.context} {row.response}"))[2:7].softmax(-1)
        expected = float(chances @ torch.arange(1.0, 6))
        assert verdict.score == pytest.approx(expected, abs=allowed(settings))


@pytest.mark.parametrize("settings", EVERYWHERE)
def test_packing_passes_its_check_and_matches_the_plain_path(toy, settings):
    files = model_files(toy[0], JudgeSettings(**settings))
    reader = files.reader(transformers.AutoModelForCausalLM)
    layer = files.weights(transformers.AutoModelForCausalLM).model.layers[0].mlp.up_proj
    assert (type(layer).__name__ == "Linear4bit") == settings["load_in_4bit"]
    assert str(layer.weight.device).startswith(settings["device"])
    assert reader.packs
    prompts = [tuple(tokens(f"{row.context} {row.response}")) for row in ROWS]
    packed = dict(reader.read(prompts, Batches(1), 5))
    for prompt in prompts:
        assert (packed[prompt] - reader.read_whole([prompt])[0]).std() < allowed(settings) / 2
        assert (packed[prompt].cpu() - toy[1](prompt)).std() < allowed(settings)


@pytest.mark.parametrize("settings", EVERYWHERE)
def test_writing_takes_the_likeliest_token_and_a_draw_repeats(toy, settings):
    folder, plain = toy
    prompts = [f"{LETTERS[:end]} ." for end in (3, 9, 17, 25)]  # the stop is an unknown word
    generator = make_generator(folder, **settings)
    files, written = generator.backend.files, []
    # The toy has tokens with no text, so they are taken as they are decoded.
    files.tokenizer.decode = lambda ids, **_: " ".join(map(str, ids))
    for prompt, text in zip(prompts, generator.write(prompts, bare()), strict=True):
        ids = [*tokens(prompt[:-1]), 1]
        for token in map(int, text.text.split()):
            logits = plain(ids)
            assert logits[token] >= logits.max() - 2 * allowed(settings)  # rounding breaks ties
            ids.append(token)
            written.append(token)
    assert len(written) > 12
    again = make_generator(folder, **settings)
    sampled = generator.write(prompts, bare(temperature=1.0, top_p=0.9))
    assert sampled == again.write(prompts, bare(temperature=1.0, top_p=0.9))
    assert sampled != generator.write(prompts, bare())


def bare(**sampling):
    return GenerationConfig(max_new_tokens=6, prompt_format="bare", **sampling)


@pytest.mark.parametrize("settings", [one for one in EVERYWHERE if "nf4" in one.id])
def test_a_score_head_with_a_bias_stays_out_of_4_bits(settings, tmp_path):
    doctor.save_toy_model(tmp_path)
    body = transformers.AutoModel.from_pretrained(tmp_path).requires_grad_(False)
    head, file = torch.linspace(-0.2, 0.2, body.config.hidden_size), tmp_path / "model.safetensors"
    weights = {f"model.{name}": weight.clone() for name, weight in body.state_dict().items()}
    save_file(weights | {"score_head.weight": head[None], "score_head.bias": torch.ones(1)}, file)
    body.config.architectures = ["LlamaForScore"]
    body.config.save_pretrained(tmp_path)
    judge = make_judge(f"reward:{tmp_path}", rubric=doctor.RUBRIC, **settings)
    for row, verdict in zip(doctor.ROWS, judge.score(doctor.ROWS), strict=True):
        state = body(torch.tensor([tokens(f"{row.context} {row.response} </s>")]))[0][0, -1]
        assert verdict.score == pytest.approx(float(state @ head) + 1, abs=0.1)


def test_a_real_model_packs_in_nf4():
    """Its rounding is far larger than the toy's, where a CPU multiplies 4-bit layers in bf16."""
    files = model_files(CHAT, JudgeSettings(precision="fp32", load_in_4bit=True))
    assert files.reader(transformers.AutoModelForCausalLM).packs


@pytest.mark.parametrize("device", [f"cuda:{GPUS + 1}", "cuda:x"])
def test_a_gpu_that_is_not_there_is_refused(toy, device, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: GPUS + 1)
    with pytest.raises(InputError, match="is not available here"):
        make_judge(toy[0], device=device, precision="fp32")


@pytest.mark.parametrize("settings", [EVERYWHERE[0], *ON_GPUS])  # a CPU has none in 4 bits
def test_the_gradient_after_scoring(toy, settings):
    judge = make_judge(toy[0], rubric=doctor.RUBRIC, scale="1-5", **settings)
    judge.score(doctor.ROWS)
    gradient = gradients_of(judge).gradient(doctor.ROWS[0], "g", "g")
    assert gradient[0, :4].tolist() == pytest.approx(doctor.GRADIENT, abs=allowed(settings))


@pytest.mark.parametrize("settings", [one for one in ON_GPUS if "nf4" not in one.id])
def test_the_doctor_passes(settings):
    found = list(doctor.run_checks(None, JudgeSettings(**settings)))
    assert [name for status, name, _ in found if status != "ok"] == ["int8", "endpoint"], found


@pytest.mark.parametrize("settings", [EVERYWHERE[0], on("cuda", "auto")])
def test_the_devices_real_error_is_taken_for_want_of_memory(settings):
    assert if_it_fits(lambda: torch.empty(2**55, device=settings["device"])) is None
