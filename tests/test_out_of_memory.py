"""Want of memory and overflow, injected outside the scoring loop: advice, and never "a bug"."""

import functools
import sys

import bitsandbytes
import papermill
import pytest
import torch
import transformers

import voirdire
from support.project import ROOT
from voirdire import MeasurementError, cli, doctor
from voirdire.cli import scoring
from voirdire.defenses.surprise import LanguageModel
from voirdire.judges.factory import model_files
from voirdire.judges.local.packing import if_it_fits
from voirdire.judges.settings import JudgeSettings
from voirdire.runs.notebooks import _as_ours

ERRORS = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."),
    RuntimeError(
        "CUDA error: out of memory\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1"
    ),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes."),
]
ASKED = {"rubric": doctor.RUBRIC, "scale": "1-5", "device": "cpu"}


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    doctor.save_toy_model(folder := tmp_path_factory.mktemp("toy"))
    return str(folder)


def raising(error):
    @functools.wraps(transformers.LlamaForCausalLM.forward)
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize("error", ERRORS)
def test_each_librarys_words_for_it_are_known(error):
    assert if_it_fits(raising(error)) is None


@pytest.mark.parametrize(
    ("error", "code"), [*((error, 3) for error in ERRORS), (MemoryError(), 3), (KeyError("x"), 4)]
)
def test_the_last_resort_of_a_command_and_of_a_kernel(error, code, monkeypatch, capsys):
    monkeypatch.setattr(scoring, "load", raising(error))
    monkeypatch.setattr(sys, "argv", ["voirdire", "rows", "sample"])
    with pytest.raises(SystemExit) as stopped:
        cli.main()
    said = capsys.readouterr().err
    assert (stopped.value.code, "4 bits" in said, "a bug" in said) == (code, code == 3, code == 4)
    kind = type(error).__name__
    in_kernel = papermill.PapermillExecutionError(0, 1, "", kind, str(error), [f"{kind}: {error}"])
    assert _as_ours(in_kernel, ROOT / "notebooks/audit.ipynb").exit_code == code


def test_while_quantizing(toy, monkeypatch):
    monkeypatch.setattr(bitsandbytes.functional, "quantize_4bit", raising(ERRORS[0]))
    with pytest.raises(MeasurementError, match="want of memory"):
        voirdire.score(toy, doctor.ROWS, load_in_4bit=True, **ASKED)


def test_while_packing_checks_itself_the_model_is_not_blamed(toy, monkeypatch, capsys):
    monkeypatch.setattr(transformers.LlamaForCausalLM, "forward", raising(ERRORS[0]))
    with pytest.raises(MeasurementError, match="Out of memory"):
        voirdire.score(toy, doctor.ROWS, **ASKED)
    assert "cannot share prefixes" not in capsys.readouterr().err


def test_the_perplexity_detector_says_so_and_keeps_no_overflow(toy):
    detector = LanguageModel(model_files(toy, JudgeSettings(device="cpu")), on_disk=True)
    head = detector.files.weights(transformers.AutoModelForCausalLM).lm_head
    with (
        head.register_forward_hook(raising(ERRORS[0])),
        pytest.raises(MeasurementError, match="Out of memory"),
    ):
        detector.read(["a b c"])
    with (
        head.register_forward_hook(lambda _, inputs, logits: logits * torch.nan),
        pytest.raises(MeasurementError, match="overflowed"),
    ):
        detector.read(["a b c"])
    assert detector.read(["a b c"])[0].suspicion("perplexity") > 0
