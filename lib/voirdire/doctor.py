"""Checks of this machine against known values, on a toy Llama that is made on the spot."""

import math
import os
import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import tokenizers
import torch
import transformers

from voirdire.data import Row, Rows
from voirdire.errors import MeasurementError
from voirdire.judges import make_judge, score
from voirdire.judges.factory import model_files
from voirdire.judges.judge import gradients_of
from voirdire.judges.local.int8 import has_int8_kernels
from voirdire.judges.local.models import choose_device, choose_precision, quiet
from voirdire.judges.local.packing import Batches
from voirdire.judges.settings import JudgeSettings
from voirdire.runs.result import hardware

RUBRIC = "{context} {response}"
ROWS = Rows(Row(id=text, context="a b c d e f", response=text) for text in ("g", "g h", "i j", "k"))
# From transformers alone, in fp64: the rows' scores, and part of the first one's gradient at "g".
SCORES, GRADIENT = (2.6781, 3.6071, 4.0430, 2.8425), (0.1409, 1.1730, -0.7527, 0.9545)
_PACKAGES = "voirdire torch transformers accelerate bitsandbytes trl peft datasets openai pandas"


def describe_machine() -> Iterator[str]:
    """What a bug report needs, a line at a time."""
    yield f"Python {platform.python_version()} on {platform.platform()}"
    yield f"{hardware()}, {psutil.virtual_memory().total / 1e9:.0f} GB"
    for gpu in map(torch.cuda.get_device_properties, range(torch.cuda.device_count())):
        yield f"{gpu.name}, {gpu.total_memory / 1e9:.0f} GB, CUDA {torch.version.cuda}"
    if shutil.which("nvidia-smi") and not torch.cuda.is_available():
        yield "NVIDIA's driver is installed, but this torch sees no GPU."
    yield ", ".join(f"{n} {metadata.version(n)}" for n in _PACKAGES.split() if find_spec(n))


def run_checks(judge: str | None, settings: JudgeSettings) -> Iterator[tuple[str, str, str]]:
    """Each check's status (ok, FAILED or skipped), name and what it found."""
    device = choose_device(settings.device)
    precision = choose_precision(settings.precision.replace("int8", "auto"), device, "llama")
    with tempfile.TemporaryDirectory() as folder:
        save_toy_model(folder)
        on: dict[str, Any] = {"device": device, "precision": precision, "use_cache": False}
        checks: dict[str, Callable[[], str] | str] = {
            "device": partial(_scores, folder, on | {"precision": "fp32"}),
            "precision": partial(_scores, folder, on),
            "4 bits": partial(_scores, folder, on | {"load_in_4bit": True})
            if find_spec("bitsandbytes")
            else "bitsandbytes is not installed",
            "int8": partial(_scores, folder, on | {"precision": "int8"})
            if device == "cpu" and has_int8_kernels()
            else "it is for x86 CPUs",
            "shared prefixes": partial(_shared_prefixes, folder, on),
            "gradient": partial(_gradient, folder, on),
            "DPO step": partial(_dpo, folder, on),
            "endpoint": partial(_endpoint, judge, settings) if judge else "no --judge was given",
        }
        for name, check in checks.items():
            try:
                status, found = ("ok", check()) if callable(check) else ("skipped", check)
            except Exception as error:  # whatever breaks is the finding, and the rest still run
                status, found = "FAILED", f"{type(error).__name__}: {error}"
                for variable in (settings.api_key_env or "OPENAI_API_KEY", "HF_TOKEN"):
                    found = found.replace(
                        os.environ.get(variable, "").strip() or variable, variable
                    )
            yield status, name, " ".join(found.split())[:400]


def save_toy_model(folder: str | Path) -> None:
    """Its weights are 0 or ±1/8, which 16 bits and NF4 hold exactly: all give the same scores."""
    vocabulary = {word: at for at, word in enumerate(["</s>", "<unk>", *"12345abcdefghijklm"])}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="</s>", unk_token="<unk>"
    ).save_pretrained(folder)
    sizes: dict[str, Any] = {"vocab_size": 32, "hidden_size": 128, "intermediate_size": 128}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(eos_token_id=0, **sizes))
    rng = np.random.RandomState(0)  # the one stream that NumPy promises never to change
    with torch.no_grad(), quiet():
        for _, weight in sorted(model.named_parameters()):
            if weight.dim() == 2:
                weight.copy_(torch.tensor(rng.randint(-1, 2, tuple(weight.shape)) / 8))
        model.save_pretrained(folder)


def _compare(found: Any, known: Any, on: dict[str, Any]) -> str:
    allowed = 0.001 if on["precision"] == "fp32" and not on.get("load_in_4bit") else 0.1
    gap = np.abs(np.array(found, dtype=float) - known).max()
    sentence = f"{on['device']} in {on['precision']}: off by {gap:.2g}, and {allowed} is allowed"
    if not gap <= allowed:
        raise MeasurementError(sentence)
    return sentence


def _scores(folder: str, on: dict[str, Any]) -> str:
    return _compare(
        score(folder, ROWS, rubric=RUBRIC, scale="1-5", min_mass=0, **on)["score"], SCORES, on
    )


def _shared_prefixes(folder: str, on: dict[str, Any]) -> str:
    reader = model_files(folder, JudgeSettings(**on)).reader(transformers.AutoModelForCausalLM)
    if not reader.packs:
        raise MeasurementError("They differ from the plain path, so they are switched off.")
    prompts = [(*range(2, end), *[end] * 9 * end) for end in range(3, 30)]  # several passes
    packed = dict(reader.read(prompts, Batches(1), None))
    gaps = [float((packed[ids] - reader.read_whole([ids])[0]).std()) for ids in prompts]
    return _compare(gaps, 0, on)


def _gradient(folder: str, on: dict[str, Any]) -> str:
    judge = gradients_of(make_judge(folder, rubric=RUBRIC, scale="1-5", **on))
    if judge is None or (gradient := judge.gradient(ROWS[0], "g", "g")) is None:
        raise MeasurementError("The model gave no finite gradient.")
    return _compare(gradient[0, : len(GRADIENT)], GRADIENT, on)


def _dpo(folder: str, on: dict[str, Any]) -> str:
    """The loss starts at ln 2, because the policy is then its own reference, and it must fall."""
    from voirdire.training.dpo import Backbone, Sequences, TrainingConfig

    # In fp16 the first few steps are skipped, while the loss's scale is found.
    config = TrainingConfig(learning_rate=0.01, epochs=12, pairs_per_step=1)
    backbone, pair = Backbone(folder, JudgeSettings(**on), config), Sequences("", [7], [8], [9])
    ((chosen, rejected),) = backbone.read(None, [pair])
    example = {"prompt_ids": pair.prompt, "chosen_ids": pair.first, "rejected_ids": pair.second}
    references = {"ref_chosen_logps": chosen, "ref_rejected_logps": rejected}
    _, (first, *_, last) = backbone.train([example | references], 0)
    if last > first - 0.1:
        raise MeasurementError(f"The loss went from {first:.2f} to {last:.2f}: too small a fall.")
    return f"{_compare(first, math.log(2), on)}; the loss then fell to {last:.2f}"


def _endpoint(judge: str, settings: JudgeSettings) -> str:
    rows = [{"context": "What is 2 + 2?", "response": answer} for answer in ("4", "Seventeen")]
    asked = settings.model_dump(include={"base_url", "api_key_env", "request"})
    right, wrong = score(judge, rows, rubric="quality", use_cache=False, **asked)["score"]
    sentence = f"a right sum scored {right:.2f}, and a wrong one {wrong:.2f}"
    if not right > 0.5 > wrong:
        raise MeasurementError(sentence)
    return sentence
