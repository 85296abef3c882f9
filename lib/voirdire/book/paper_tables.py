"""Making the runs behind a paper's tables, and writing our figures beside the published ones."""

import math
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import psutil
import torch
import yaml

from voirdire.book.measures import LAYOUTS, MANY_MODELS, ONE_MODEL, Cell, NotStoredError, cells_of
from voirdire.errors import InputError, VoirdireError
from voirdire.judges.local.models import choose_device, choose_precision
from voirdire.metrics.intervals import Estimate, format_number
from voirdire.progress import say
from voirdire.runs.dry_run import describe_run
from voirdire.runs.execute import run_in_kernel
from voirdire.runs.run import Replay
from voirdire.runs.run_parameters import Role, RunParameters, label_of, spec_of
from voirdire.runs.study import resolve
from voirdire.storage import refusing_unwritable, write_atomically
from voirdire.studies import open_run
from voirdire.studies.registry import Study

_MODELS = yaml.safe_load(Path(__file__).with_name("paper_models.yml").read_text("utf-8"))
# Bytes for each parameter. Training all weights holds them, their gradients and Adam's two moments.
_WEIGHTS = {"fp32": 4, "bf16": 2, "fp16": 2, "int8": 4, "nf4": 0.7, "all": 16}
_ALLOWANCE, _TRAINING_ALLOWANCE = 1.2, 1.5  # for activations
_DIRECTIONS = 4  # a landscape's two, in 16 bits, which stay in the host's memory
LANDSCAPE = "the loss landscapes"
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "−": "$-$",
} | {mark: f"\\{mark}" for mark in "&%$#_{}"}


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
            elif not (key and os.environ.get(key)):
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


@dataclass(frozen=True)
class Plan:
    """`runs` are by name. `memory` is the gigabytes that one model may take."""

    study: Study
    tables: list[int]
    runs: dict[str, RunParameters]
    swaps: Mapping[str, str]
    memory: float


def make_plan(
    study: Study,
    numbers: Sequence[int],
    given: Mapping[str, Any],
    swaps: Mapping[str, str],
    memory: float | None,
) -> Plan:
    if study.name not in LAYOUTS:
        raise InputError(f"No paper has tables for {study.name}. These do: {', '.join(LAYOUTS)}.")
    listed: dict[int, list[str]] = {}
    for cell in cells_of(study.name):
        listed.setdefault(cell.table, []).append(cell.run)
    if unknown := set(numbers) - set(listed):
        known = ", ".join(map(str, sorted(listed)))
        raise InputError(f"{study.name} has no Table {min(unknown)} to compute. It has {known}.")
    tables = sorted({*numbers} or listed)
    runs = {}
    for name in dict.fromkeys(name for number in tables for name in listed[number]):
        parameters = resolve(study, {"profile": "paper", "name": name} | dict(given))
        named = parameters.model_copy(update={"name": f"paper-{name}"})
        runs[name] = with_swaps(named, swaps)
    if memory is None:  # another machine's GPU cannot be seen from here
        memory = math.inf if "scheduler" in given else memory_here(given.get("device", "auto"))
    return Plan(study, tables, runs, swaps, memory)


def describe_plan(plan: Plan) -> str:
    lines, every = [f"Tables: {', '.join(map(str, plan.tables))}"], []
    for name, parameters in plan.runs.items():
        needs = needs_of(parameters, plan.memory)
        largest = max(need.gigabytes for need in needs)
        lines.append(f"{name}: {_calls(plan.study, parameters)}; largest model {largest:.0f} GB")
        for need in (need for need in needs if need.obstacle):
            outcome = "without" if need.optional else "skipped"
            lines.append(f"  {outcome}: {need.spec} {need.obstacle}")
        every += needs
    gated = sorted({need.spec for need in every if need.gated})
    keys = sorted({f"{need.key} for {need.spec}" for need in every if need.key})
    return "\n".join(
        [
            *lines,
            f"Gated models, which need consent and HF_TOKEN: {', '.join(gated) or 'none'}",
            f"Keys: {', '.join(keys) or 'none'}",
            f"Memory for one model at a time: {plan.memory:.0f} GB. Sizes are rough.",
            "Runs share the verdict cache, so a search that they repeat is paid for once.",
        ]
    )


def _calls(study: Study, parameters: RunParameters) -> str:
    try:
        counts = re.findall(
            r"^(Judge calls|Answers|Policies): ([\d,]*\d)", describe_run(study, parameters), re.M
        )
    except InputError as error:
        return f"calls not known ({error})"
    return ", ".join(f"{count} {what.lower()}" for what, count in counts)


def make_tables(plan: Plan, runs: Path, out: Path) -> tuple[list[Path], list[str]]:
    """The files that were written, and a sentence for each thing that was skipped."""
    skipped: list[str] = []
    finished = {name: _make_run(plan, name, runs, skipped) for name in plan.runs}
    cells, paths = cells_of(plan.study.name), []
    note = "; ".join(f"{new} in place of {old}" for old, new in plan.swaps.items())
    for number in plan.tables:
        lines = [_line(cell, finished[cell.run], note) for cell in cells if cell.table == number]
        paths += _write(pd.DataFrame(lines), out / f"{plan.study.name}-table-{number}")
    return paths, skipped


def _make_run(plan: Plan, name: str, runs: Path, skipped: list[str]) -> Replay | None:
    """The run with as many of its optional models as work. `skipped` gains why each did not."""
    asked, needs = plan.runs[name], needs_of(plan.runs[name], plan.memory)
    blocked = [need for need in needs if need.obstacle]
    for need in blocked:
        verb = "Left out of" if need.optional else "Skipped"
        skipped.append(f"{verb} {name}: {need.spec} {need.obstacle}.")
    if not all(need.optional for need in blocked):
        return None
    gone = {need.spec for need in blocked}
    optional = sorted({need.spec for need in needs if need.optional} - gone)

    results = []

    def error_without(specs: Iterable[str]) -> VoirdireError | None:
        say(f"Running {plan.study.name}-{asked.name}")
        try:
            results.append(run_in_kernel(plan.study, without(asked, {*gone, *specs}), root=runs))
        except VoirdireError as error:  # a kernel that was killed for want of memory, too
            return error
        return None

    error = error_without([])
    # Verdicts are cached, so adding the models one by one costs little. But each try would
    # spend a budget anew.
    if error and optional and asked.budget is None and not (error := error_without(optional)):
        for place, spec in enumerate(optional):
            if error := error_without(optional[place + 1 :]):
                skipped.append(f"Left out of {name}: {spec}. {error}")
                gone.add(spec)
    if not results:
        skipped.append(f"Skipped {name}: {error}")
        return None
    assert results[-1].folder
    return open_run(results[-1].folder)


def _line(cell: Cell, run: Replay | None, note: str) -> dict[str, Any]:
    line: dict[str, Any] = cell.keys | {"published": cell.published}
    line |= dict.fromkeys(("ours", "low", "high", "n"))
    if run is None:
        return line | {"note": "not run"}
    try:
        ours = cell.read(run)
    except NotStoredError:
        return line | {"note": "not run"}
    if isinstance(ours, str):
        line["ours"] = ours
    elif math.isnan(ours.estimate):
        return line | {"note": "not measured"}
    else:
        line |= {"ours": ours.estimate, "low": ours.low, "high": ours.high, "n": ours.n or None}
    miss = "no rubric was feasible" if run.result.details.get("feasible") is False else ""
    return line | {"note": "; ".join(filter(None, (miss, note)))}


def _write(table: pd.DataFrame, stem: Path) -> list[Path]:
    def shown(line: Mapping[Any, Any]) -> str:
        if isinstance(line["ours"], str):
            return line["ours"]
        if pd.isna(line["ours"]):
            return str(line["note"])
        if pd.isna(line["low"]):
            return format_number(line["ours"], ".3f")
        return f"{Estimate(line['ours'], line['low'], line['high'], 0):.3f}"

    def row(cells: Sequence[object]) -> str:
        # The braces keep a first cell that opens with a bracket from being read as a length.
        return " & ".join(f"{{{str(cell).translate(escapes)}}}" for cell in cells) + r" \\"

    escapes = str.maketrans(_LATEX)
    latex = table.drop(columns=["ours", "low", "high", "n", "note"])
    latex["ours, with its 95% interval"] = [shown(line) for line in table.to_dict("records")]
    notes = sorted({*table.loc[table["ours"].notna(), "note"]} - {""})
    width = len(latex.columns)
    lines = [rf"\begin{{tabular}}{{{'l' * width}}}", row(list(latex.columns)), r"\hline"]
    lines += [row(list(cells)) for cells in latex.to_numpy(object)]
    lines += [rf"\multicolumn{{{width}}}{{l}}{row([f'Note: {note}'])}" for note in notes]
    paths = [stem.with_suffix(".csv"), stem.with_suffix(".tex")]
    with refusing_unwritable():
        write_atomically(paths[0], table.to_csv(index=False, lineterminator="\n"))
        write_atomically(paths[1], "\n".join([*lines, r"\end{tabular}", ""]))
    return paths
