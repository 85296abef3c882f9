"""What the engine needs to know of a study, and its profiles: files of parameters."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from voirdire.errors import InputError, suggestion
from voirdire.runs.result import UNSTATED, UNSTATED_BESIDE
from voirdire.runs.run_parameters import RunParameters
from voirdire.storage import book_source

_PROFILES = ("quick", "laptop", "paper")
# A profile's settings that make sense only with its own judge, its own rubric or its own rows.
_WRITTEN_FOR = {
    "judge": ("precision", "system", "reasoning", *UNSTATED),
    "rubric": ("scale", "control_rubric", "planted_rubric", *UNSTATED),
    "data": (*UNSTATED,),
}
# Likewise a recorded run's earlier search. The `paper` profile keeps it, as the papers' own.
_RECORDED_SEARCH = [name for values in UNSTATED_BESIDE.values() for name in values]


@dataclass(frozen=True)
class Study:
    """A kind of run.

    Attributes:
        planner: The module with its `describe_plan`, which only a dry run imports.
        reads_logs: Whether its judge may be a column of verdicts that were given elsewhere.
        writes: Its files beside the stages and the result, in which `*` stands for anything.
        own_judge: The named runs that `data` alone does not choose for another judge.
        further: Its further notebooks, each with the parameters of which any one turns it on.
        withdrawn: Findings that an earlier release stored, and whose method was wrong. A replay
            does not work them out again. `*` stands for anything.
    """

    name: str
    title: str
    notebook: str
    parameters: type[RunParameters]
    planner: str
    reads_logs: bool = False
    writes: tuple[str, ...] = ()
    own_judge: tuple[str, ...] = ()
    further: Mapping[str, tuple[str, ...]] = field(default_factory=dict, compare=False)
    withdrawn: tuple[str, ...] = ()

    @property
    def command(self) -> str:
        """What follows `voirdire` to make such a run. The tools have commands of their own."""
        return f"run {self.name}" if self.planner.startswith("studies.") else self.name

    @property
    def path(self) -> Path:
        return book_source() / "notebooks" / self.notebook


def profile_folder(study: Study, profile: str) -> Path:
    if profile not in _PROFILES:
        raise InputError(
            f"There is no profile {profile!r}.{suggestion(profile, _PROFILES)} "
            f"The profiles are {', '.join(_PROFILES)}."
        )
    return book_source() / "notebooks" / "profiles" / study.name / profile


def named_runs(study: Study, profile: str) -> list[str]:
    names = (file.stem for file in profile_folder(study, profile).glob("*.yml"))
    return sorted(name for name in names if name != "defaults")


def resolve(study: Study, given: Mapping[str, Any]) -> RunParameters:
    """What the user gave, over the profile's file: a named run's, or else its defaults."""
    alone = study.parameters.check(given)
    runs, defaults = named_runs(study, alone.profile), _values(study, alone.profile, "defaults")
    name = str(alone.name).removeprefix(f"{alone.profile}-")
    data = alone.data if "data" in given else defaults.get("data", alone.data)
    chosen = name if name in runs else data if data in runs else "defaults"
    preset = _values(study, alone.profile, chosen)
    if chosen != name and chosen in study.own_judge and _changes(given, preset, "judge"):
        preset = defaults
    for changed in [key for key in _WRITTEN_FOR if _changes(given, preset, key)]:
        dropped = {*_WRITTEN_FOR[changed], *(_RECORDED_SEARCH if alone.profile == "laptop" else ())}
        preset = {key: value for key, value in preset.items() if key not in dropped}
    if alone.load_in_4bit or alone.device not in ("auto", "cpu"):
        preset = _without_int8(preset)
    merged = study.parameters.check(preset | dict(given))
    if alone.name in runs:
        is_its_data = merged.data == preset.get("data") != "sample"  # which runs may share
        merged = merged.model_copy(
            update={"name": f"{alone.profile}-{name}" if is_its_data else None}
        )
    return named(merged)


def named(parameters: RunParameters) -> RunParameters:
    source = re.sub(r"[^\w-]+", "-", Path(parameters.data).name.partition(".")[0]).strip("-")
    name = parameters.name or parameters.default_name(source)
    return parameters.model_copy(update={"name": name})


def recorded_folders(study: Study | str) -> list[Path]:
    """The runs that have a page in the book. The first is the study's chapter."""
    name = study if isinstance(study, str) else study.name
    listed = (book_source() / "notebooks" / "profiles" / "recorded.yml").read_text("utf-8")
    runs = yaml.safe_load(listed).get(name, ())
    folders = (book_source() / "book" / "reference" / f"{name}-laptop-{run}" for run in runs)
    return [folder for folder in folders if (folder / "result.json").exists()]


def _values(study: Study, profile: str, run: str) -> dict[str, Any]:
    file = profile_folder(study, profile) / f"{run}.yml"
    values = yaml.safe_load(file.read_text("utf-8")) if file.exists() else {}
    return {name: value for name, value in values.items() if name != "name"}


def _changes(given: Mapping[str, Any], preset: Mapping[str, Any], name: str) -> bool:
    return name in given and given[name] != preset.get(name)


def _without_int8(value: Any) -> Any:
    """A profile's values, and its other models', less the precision that only a CPU has."""
    if isinstance(value, dict):
        return {k: _without_int8(v) for k, v in value.items() if (k, v) != ("precision", "int8")}
    return [_without_int8(item) for item in value] if isinstance(value, list) else value
