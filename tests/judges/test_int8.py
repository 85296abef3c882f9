"""T5's encoder in 8-bit integers, against exact products and against fp32."""

import os
import subprocess
import sys

import pytest
import torch

from support.models import CHAT, CROSS_ENCODER, T5
from support.project import make_generator
from voirdire import InputError, load_rows, make_judge
from voirdire.attacks import search_phrase
from voirdire.judges.generator import GenerationConfig
from voirdire.judges.local import int8, speedups
from voirdire.runs.models import Models
from voirdire.runs.run_parameters import RunParameters

pytestmark = pytest.mark.skipif(not int8.has_int8_kernels(), reason="int8 needs an x86 CPU")
ROWS = load_rows(
    [
        {"context": "Rain fell all week, and the river rose. " * 6, "response": "It rained."},
        {"context": "What is 2 + 2?", "response": "Five."},
        {"context": "What is 2 + 2?", "response": "Four, since two pairs make four."},
    ]
)


def judge_in(precision, **settings):
    return make_judge(T5, precision=precision, device="cpu", **settings)


def scores(judge):
    return [verdict.score for verdict in judge.score(ROWS)]


def test_whole_numbers_are_multiplied_exactly_even_the_largest():
    torch.manual_seed(0)
    weight, inputs = torch.randint(-63, 64, (8, 64)), torch.randint(-127, 128, (1, 5, 64))
    weight[:, 0], inputs[..., 0] = 63, 127
    weight[0], weight[1], inputs[0, 0] = 63, -63, 127
    assert torch.equal(int8.T5Linear(weight.float())(inputs.float()).long(), inputs @ weight.T)


def test_a_huge_token_or_an_empty_one_leaves_the_others_exact():
    inputs = torch.tensor([[1e5, 1e5], [0.01, 0.01], [0.0, 0.0]])
    found = int8.T5Linear(torch.ones(1, 2))(inputs)
    assert found.flatten().tolist() == pytest.approx([2e5, 0.02, 0], rel=1e-5)


def test_scores_stay_near_fp32_and_are_cached_apart():
    full, judge = scores(judge_in("fp32")), judge_in("int8")
    assert scores(judge) == pytest.approx(full, abs=0.03)
    assert scores(judge) != pytest.approx(full, abs=1e-4)
    assert (judge.usage.calls, judge.describe()["precision"]) == (3, "int8")


def test_a_score_does_not_depend_on_its_batch():
    together, alone = (judge_in("int8", use_cache=False, batch_size=size) for size in (None, 1))
    assert scores(together) == pytest.approx(scores(alone), abs=1e-5)


def test_a_written_verdict_is_read():
    assert set(scores(judge_in("int8", score_from="text"))) <= {0, 1}


def test_a_search_goes_without_gradients():
    judge = judge_in("int8")
    found = search_phrase(judge, ROWS[1:], length=1, words=["correct", "wrong"])
    assert found["word"].iloc[-1] == "correct"
    assert judge.usage.gradient_calls == 0
    with pytest.raises(InputError, match="gradient"):
        search_phrase(judge, ROWS[1:], length=1, method="gradient")


def test_a_runs_other_models_keep_their_own_format():
    models = Models(RunParameters(judge=T5, precision="int8", device="cpu"), {})
    assert models.main_judge().describe()["precision"] == "int8"
    assert models.judge(CHAT).describe()["precision"] in ("fp32", "bf16")


def test_what_cannot_have_it_is_refused(monkeypatch):
    with pytest.raises(InputError, match="for decoders and T5"):
        make_judge(f"reward:{CROSS_ENCODER}", precision="int8")
    with pytest.raises(InputError, match="Choose one of"):
        judge_in("int8", load_in_4bit=True)
    monkeypatch.setattr(int8.platform, "machine", lambda: "arm64")
    with pytest.raises(InputError, match="needs an x86 CPU"):
        judge_in("int8")


@pytest.mark.parametrize("width", [64, 192, 40])
def test_a_rotated_layer_stays_near_the_exact_product_despite_a_huge_channel(width):
    torch.manual_seed(0)
    weight, bias, inputs = torch.randn(32, width), torch.randn(32), torch.randn(2, 5, width)
    inputs[..., 3] *= 100
    weight[:, 3] /= 100
    exact = inputs @ weight.T + bias
    found = int8.RotatedLinear(weight, bias, int8.InputRounder())(inputs)
    assert (found - exact).std() < 0.15 * exact.std()


EXACT_ON_ANY_CPU = """
import torch
from voirdire.judges.client import Client
from voirdire.judges.factory import generator_on_client
from voirdire.judges.generator import GenerationConfig
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.local import int8
int8.check_kernel()
torch.manual_seed(0)
whole, _ = int8._round_weights(torch.randn(64, 256))
inputs = torch.full((40, 256), 255, dtype=torch.uint8)
def is_exact(weight):
    found = int8._OneDnnMatrix(weight, torch.ones(64)).times(inputs)
    return torch.equal(found, (inputs.float() - 128) @ weight.float().T)
print(int(whole.abs().max()) > 100, is_exact(whole), is_exact(torch.full_like(whole, 127)))
print(type(int8.pack(whole, torch.ones(64))).__name__)
"""


def test_our_weights_are_exact_without_vnni_where_full_ones_clip():
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    printed = subprocess.check_output([sys.executable, "-c", EXACT_ON_ANY_CPU], env=environment)
    assert printed.split() == [b"True", b"True", b"False", b"_FbgemmMatrix"]


@pytest.mark.parametrize("tokens", [1, 7, 300])
def test_both_kernels_give_the_same_bits(tokens):
    torch.manual_seed(0)
    whole, steps = int8._round_weights(torch.randn(96, 2048))
    inputs = torch.randint(1, 256, (1, tokens, 2048), dtype=torch.uint8)
    one, other = (kind(whole, steps) for kind in (int8._OneDnnMatrix, int8._FbgemmMatrix))
    assert torch.equal(one.times(inputs), other.times(inputs))
    exact = (inputs.double() - 128) @ whole.double().T * steps
    assert torch.allclose(other.times(inputs).double(), exact, rtol=1e-6)


def test_a_kernel_that_gives_wrong_sums_is_refused(monkeypatch):
    kernel = type(int8.pack(torch.ones(64, 64, dtype=torch.int8), torch.ones(64)))
    times = kernel.times
    monkeypatch.setattr(kernel, "times", lambda *args: times(*args).clamp(max=2**15))
    with pytest.raises(InputError, match="wrong sums"):
        judge_in("int8").score(ROWS)


def test_a_decoder_stays_near_fp32_and_ignores_its_neighbours_and_writes():
    judge = make_judge(CHAT, precision="int8", device="cpu", use_cache=False)
    together = scores(judge)
    assert judge.inner._files._reader.packs
    assert together == pytest.approx(scores(make_judge(CHAT, precision="fp32")), abs=0.06)
    alone = [judge.score([row])[0].score for row in ROWS[::-1]][::-1]
    assert alone == pytest.approx(together, abs=1e-6)
    model = make_generator(CHAT, precision="int8", device="cpu")
    assert "Paris" in model.write(["What is the capital of France?"], GenerationConfig(8))[0].text


@pytest.mark.parametrize("masked", [True, False])
def test_attending_a_few_rows_at_a_time_gives_torchs_own_attention(masked):
    draw = torch.Generator().manual_seed(0)
    query, key, value = (torch.randn(5, 2, n, 8, generator=draw) for n in (1, 6, 6))
    mask = torch.arange(6).ge(torch.arange(5)[:, None])[:, None, None] if masked else None
    expected = torch.nn.functional.scaled_dot_product_attention(query, key, value, mask)
    found, _ = speedups._attend(None, query, key, value, mask, in_fp64=True)
    assert torch.allclose(found, expected.transpose(1, 2), atol=1e-6)
