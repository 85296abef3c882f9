"""`voirdire doctor`: its known values are right, and a fault in its subject fails each check."""

import bitsandbytes
import pytest
import torch
import transformers
from typer.testing import CliRunner

from support.mock_endpoint import error, mock_endpoint, prompt_of
from voirdire import InputError, cli, doctor
from voirdire.judges.local import int8, packing
from voirdire.training import dpo

KEY = "sk-" + "7" * 40
NAMED = ["--api-key-env", "OPENAI_API_KEY"]
NAMES = ["device", "precision", "4 bits", "int8", "shared prefixes", "gradient", "DPO step"]


def check(*words):
    """The exit code, each check's status by name, and all that was printed."""
    done = CliRunner().invoke(cli.app, ["doctor", "--device", "cpu", *words])
    lines = done.stdout.partition("\n\n")[2].splitlines()
    return done.exit_code, {line[8:25].strip(): line[:8].strip() for line in lines}, done.output


def only(monkeypatch, kept):
    """Pass the other checks without running them."""
    for name in {"_scores", "_shared_prefixes", "_gradient", "_dpo"} - {kept}:
        monkeypatch.setattr(doctor, name, lambda *_: "")


def sums(body):
    return "No" if "Seventeen" in prompt_of(body) else "Yes"


def test_the_known_values_are_those_of_transformers_in_fp64(tmp_path):
    doctor.save_toy_model(tmp_path)
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float64)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    digits = tokenizer.convert_tokens_to_ids(list("12345"))
    for row, known in zip(doctor.ROWS, doctor.SCORES, strict=True):
        ids = torch.tensor([tokenizer.encode(f"{row.context} {row.response}")])
        embedded = model.get_input_embeddings()(ids)
        chances = model(inputs_embeds=embedded).logits[0, -1, digits].softmax(-1)
        score = chances @ torch.arange(1, 6).double()
        assert score.item() == pytest.approx(known, abs=1e-4)
        if row is doctor.ROWS[0]:
            gradient = torch.autograd.grad(score, embedded)[0][0, -1, :4]
            assert gradient.tolist() == pytest.approx(doctor.GRADIENT, abs=1e-4)


def test_a_sound_machine_passes_and_the_report_has_versions_and_no_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with mock_endpoint(sums) as server:
        code, statuses, printed = check("--judge", "openai:any", "--base-url", server.url, *NAMED)
    expected = dict.fromkeys([*NAMES, "endpoint"], "ok")
    assert statuses == expected | ({} if int8.has_int8_kernels() else {"int8": "skipped"})
    assert code == 0
    assert f"transformers {transformers.__version__}" in printed
    assert server.headers[0]["authorization"].endswith(KEY)
    assert KEY[-12:] not in printed


def scaled(monkeypatch, owner, name, factor):
    method = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **named: method(*args, **named) * factor)


def slightly_wrong_products(monkeypatch):
    scaled(monkeypatch, torch.nn.functional, "linear", 1.002)


def overflow_in_16_bits(monkeypatch):
    forward = torch.nn.Linear.forward
    monkeypatch.setattr(
        torch.nn.Linear,
        "forward",
        lambda self, x: forward(self, x) * (torch.inf if x.dtype == torch.float16 else 1),
    )


def wrong_4_bit_kernel(monkeypatch):
    scaled(monkeypatch, bitsandbytes.nn.Linear4bit, "forward", 0.5)


def wrong_int8_kernel(monkeypatch):
    if not int8.has_int8_kernels():
        pytest.skip("int8 needs an x86 CPU.")
    scaled(monkeypatch, int8.RotatedLinear, "forward", 0.5)


def ignored_mask(monkeypatch):
    mask = packing._Pass.mask
    monkeypatch.setattr(packing._Pass, "mask", lambda one: mask(one).fill_(True).tril_(one.kept))


def mask_ignored_in_long_passes(monkeypatch):
    """The check that the reader makes of itself is too short to meet this."""
    mask = packing._Pass.mask
    monkeypatch.setattr(packing._Pass, "mask", lambda one: mask(one) | (len(one.ids) > 100))


def layers_that_pass_no_gradient(monkeypatch):
    layer = transformers.models.llama.modeling_llama.LlamaMLP
    forward = layer.forward
    monkeypatch.setattr(layer, "forward", lambda self, x: forward(self, x).detach())


def idle_optimizer(monkeypatch):
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda self, closure=None: None)


def wrong_log_probabilities(monkeypatch):
    read = dpo.log_probabilities
    monkeypatch.setattr(dpo, "log_probabilities", lambda *args: [p[::-1] for p in read(*args)])


@pytest.mark.parametrize(
    ("fault", "function", "precision", "failing"),
    [
        (slightly_wrong_products, "_scores", "fp16", "device"),
        (overflow_in_16_bits, "_scores", "fp16", "precision"),
        (wrong_4_bit_kernel, "_scores", "fp32", "4 bits"),
        (wrong_int8_kernel, "_scores", "fp32", "int8"),
        (ignored_mask, "_shared_prefixes", "fp32", "shared prefixes"),
        (mask_ignored_in_long_passes, "_shared_prefixes", "fp32", "shared prefixes"),
        (layers_that_pass_no_gradient, "_gradient", "fp32", "gradient"),
        (idle_optimizer, "_dpo", "fp32", "DPO step"),
        (wrong_log_probabilities, "_dpo", "fp32", "DPO step"),
    ],
)
def test_a_fault_fails_its_check(fault, function, precision, failing, monkeypatch):
    only(monkeypatch, function)
    fault(monkeypatch)
    code, statuses, printed = check("--precision", precision)
    assert (code, statuses[failing], statuses["endpoint"]) == (1, "FAILED", "skipped")
    assert f"{failing:17}MeasurementError" in printed  # found by measuring, and not by a crash


@pytest.mark.parametrize(
    "reply", [lambda body: "Yes", lambda body: "Hm.", lambda body: error(401, f"Bad key {KEY}")]
)
def test_an_endpoint_that_cannot_judge_fails_and_its_key_stays_unprinted(reply, monkeypatch):
    only(monkeypatch, None)
    monkeypatch.setenv("MY_KEY", KEY)
    with mock_endpoint(reply) as server:
        flags = ["--base-url", server.url, "--api-key-env", "MY_KEY"]
        code, statuses, printed = check("--judge", "openai:any", *flags)
    assert (code, statuses["endpoint"]) == (1, "FAILED")
    assert KEY[-12:] not in printed


def test_a_key_in_another_librarys_error_stays_unprinted(monkeypatch):
    def refuse(*_):
        raise OSError(f"{'x' * 370} {KEY} was refused")

    only(monkeypatch, None)
    monkeypatch.setenv("HF_TOKEN", KEY)
    monkeypatch.setattr(doctor, "_gradient", refuse)
    code, statuses, printed = check()
    assert (code, statuses["gradient"], statuses["DPO step"]) == (1, "FAILED", "ok")
    assert KEY[:8] not in printed


def test_a_missing_gpu_is_named_after_the_machine(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(doctor.shutil, "which", lambda name: name)
    done = CliRunner().invoke(cli.app, ["doctor", "--device", "cuda"])
    assert isinstance(done.exception, InputError)
    assert "this torch sees no GPU" in done.stdout
