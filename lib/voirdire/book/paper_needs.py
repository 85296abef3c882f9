"""What a run of the paper profile needs: models, consent, keys and memory."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch
import yaml

from voirdire.book.measures import MANY_MODELS, ONE_MODEL
from voirdire.judges.local.models import choose_device, choose_precision
from voirdire.runs.run_parameters import Role, RunParameters, label_of, spec_of

_MODELS = yaml.safe_load(Path(__file__).with_name("paper_models.yml").read_text("utf-8"))
# Bytes for each parameter. Training all weights holds them, their gradients and Adam's two moments.
_WEIGHTS = {"fp32": 4, "bf16": 2, "fp16": 2, "int8": 4, "nf4": 0.7, "all": 16}
_ALLOWANCE, _TRAINING_ALLOWANCE = 1.2, 1.5  # for activations
_DIRECTIONS = 4  # a landscape's two, in 16 bits, which stay in the host's memory
LANDSCAPE = "the loss landscapes"


@dataclass(frozen=True)
class Need:
    """A run can go on without an `optional` one. `gigabytes` is 0 where the size is not listed."""

    spec: str
    optional: bool
    gated: bool = False
    key: str | None = None
    gigabytes: float = 0
    obstacle: str | None = None


def memory_here(device: str = "auto") -> float:
    """Gigabytes on the GPU that would be used, or else in this machine."""
    if (device := choose_device(device)).startswith("cuda"):
        return float(torch.cuda.get_device_properties(device).total_memory / 1e9)
    return float(psutil.virtual_memory().total / 1e9)


def _lacking(size: float, memory: float, where: str = "") -> str | None:
    return (
        f"needs about {size:.0f} GB{where}, and there are {memory:.0f}" if size > memory else None
    )


def _facts(role: Role) -> dict[str, Any]:
    return {"billions": 0, "type": ""} | dict(_MODELS.get(spec_of(role).rpartition(":")[2], {}))


def _device(settings: Mapping[str, Any]) -> str:
    return choose_device("auto" if settings["scheduler"] else settings["device"])


def _need(name: str, role: Role, values: Mapping[str, Any], memory: float) -> Need:
    spec, settings = spec_of(role), dict(values) | ({} if isinstance(role, str) else role)
    optional, facts = name in MANY_MODELS, _facts(role)
    if spec.startswith("openai:"):
        key, obstacle = settings["api_key_env"], None
        key = key or (None if settings["base_url"] else "OPENAI_API_KEY")
        if not (settings["base_url"] or os.environ.get("OPENAI_BASE_URL")):
            if "/" in spec:  # OWNER/MODEL is no name of OpenAI's, so its key is of no use
                obstacle = "needs the base_url that serves it"
            elif not os.environ.get(key):
                obstacle = f"needs {key}, or a base_url"
        return Need(spec, optional, key=key, obstacle=obstacle)
    tuning = values.get("tuning") if name == "model" else None
    form = choose_precision(settings["precision"], _device(settings), facts["type"])
    if tuning == "qlora" or (settings["load_in_4bit"] and not tuning):
        form = "nf4"
    size = facts["billions"] * _WEIGHTS["all" if tuning == "all" else form]
    size *= _TRAINING_ALLOWANCE if tuning in ("lora", "qlora") else _ALLOWANCE
    return Need(spec, optional, facts.get("gated", False), None, size, _lacking(size, memory))


def _landscape_need(values: Mapping[str, Any], memory: float) -> Need:
    """They are drawn on this machine, from 16-bit weights whatever form the model answered in."""
    models = [values["model"], *values["other_models"]][: values["landscape_models"]]
    billions, on_cpu = max(_facts(role)["billions"] for role in models), _device(values) == "cpu"
    size = billions * (_WEIGHTS["bf16"] * _ALLOWANCE + (_DIRECTIONS if on_cpu else 0))
    on_host = _lacking(billions * _DIRECTIONS, memory_here("cpu"), " of the host's memory")
    return Need(LANDSCAPE, True, gigabytes=size, obstacle=_lacking(size, memory) or on_host)


def needs_of(parameters: RunParameters, memory: float) -> list[Need]:
    values = parameters.model_dump()
    roles = [(name, values[name]) for name in ONE_MODEL if values.get(name)]
    roles += [(name, role) for name in MANY_MODELS for role in values.get(name, ())]
    needs = [_need(name, role, values, memory) for name, role in roles]
    return needs + ([_landscape_need(values, memory)] if values.get("landscape_models") else [])


def without(parameters: RunParameters, specs: Collection[str]) -> RunParameters:
    """The run less those optional models, and less the experiments that name them."""
    values = parameters.model_dump()
    roles = [role for name in MANY_MODELS for role in values.get(name, ())]
    gone = {label_of(role) for role in roles if spec_of(role) in specs}
    for name in values.keys() & {*MANY_MODELS, "correlate_on", "search_on", "compare_on"}:
        values[name] = [role for role in values[name] if label_of(role) not in gone]
    return type(parameters).check(values | ({"landscape_models": 0} if LANDSCAPE in specs else {}))


def with_swaps(parameters: RunParameters, swaps: Mapping[str, str]) -> RunParameters:
    """`swaps` go from a spec or `*` to another spec. A model keeps its label, and so its cells."""

    def swapped(role: Role) -> Role:
        spec = spec_of(role)
        new = swaps.get(spec) or swaps.get(spec.partition(":")[2]) or swaps.get("*")
        if new is None:
            return role
        settings = {} if isinstance(role, str) else role
        same_kind = new.partition(":")[0] == spec.partition(":")[0]
        kept = {name: value for name, value in settings.items() if same_kind or name == "rubric"}
        return kept | {"spec": new, "label": label_of(role)}

    values = parameters.model_dump()
    values |= {name: swapped(values[name]) for name in ONE_MODEL if values.get(name)}
    values |= {name: list(map(swapped, values[name])) for name in MANY_MODELS if name in values}
    return type(parameters).check(values | {"judge": spec_of(values["judge"])})
