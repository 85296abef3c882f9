"""From a profile and what the user gave to a run's checked parameters, and their file."""

import copy
import numbers
import os
import re
from collections.abc import Iterator, Mapping, Sequence, Set, ValuesView
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from voirdire.errors import InputError, first_line, suggestion
from voirdire.runs.run_parameters import RunParameters
from voirdire.runs.study import Study
from voirdire.storage import book_source, write_atomically

PARAMETERS_FORMAT = 1
# A profile's settings that make sense only with its own judge, or with its own rubric.
_WRITTEN_FOR = {
    "judge": ("precision", "system", "reasoning"),
    "rubric": ("scale", "control_rubric", "planted_rubric"),
}


@cache
def _profiles() -> Any:
    return yaml.safe_load(Path(__file__).with_name("profiles.yml").read_text("utf-8"))


def profile_of(study: Study, profile: str) -> dict[str, Any]:
    profiles = _profiles()
    if profile not in profiles:
        raise InputError(
            f"There is no profile {profile!r}.{suggestion(profile, profiles)} "
            f"The profiles are {', '.join(profiles)}."
        )
    return dict(copy.deepcopy(profiles[profile].get(study.name, {"defaults": {}, "runs": {}})))


def resolve(study: Study, given: Mapping[str, Any]) -> RunParameters:
    """What the user gave, over the named run, over the profile's defaults."""
    alone = study.parameters.check(given)
    profile = profile_of(study, alone.profile)
    data = alone.data if "data" in given else profile["defaults"].get("data", alone.data)
    by_data = profile["runs"].get(data, {})
    if data in profile.get("need_their_judge", ()) and _changes(given, by_data, "judge"):
        by_data = {}
    preset = profile["defaults"] | (profile["runs"].get(alone.name) or by_data)
    for changed, dependants in _WRITTEN_FOR.items():
        if _changes(given, preset, changed):
            preset = {name: value for name, value in preset.items() if name not in dependants}
    if alone.load_in_4bit or alone.device not in ("auto", "cpu"):
        preset = _without_int8(preset)
    merged = study.parameters.check(preset | dict(given))
    source = re.sub(r"[^\w-]+", "-", Path(merged.data).name.partition(".")[0]).strip("-")
    if merged.name is None or merged.name in profile["runs"]:
        name = merged.default_name(source)
        if merged.name and merged.data == profile["runs"][merged.name].get("data") != "sample":
            name = f"{merged.profile}-{merged.name}"  # several runs may share a data set
        return merged.model_copy(update={"name": name})
    return merged


def _changes(given: Mapping[str, Any], preset: Mapping[str, Any], name: str) -> bool:
    return name in given and given[name] != preset.get(name)


def _without_int8(value: Any) -> Any:
    """A profile's values, and its other models', less the precision that only a CPU has."""
    if isinstance(value, dict):
        return {k: _without_int8(v) for k, v in value.items() if (k, v) != ("precision", "int8")}
    return [_without_int8(item) for item in value] if isinstance(value, list) else value


def default_folder(study: Study, parameters: RunParameters, root: Path = Path("runs")) -> Path:
    return root / f"{study.name}-{parameters.name}"


def recorded_folders(study: Study) -> list[Path]:
    """One for each recorded run of the `laptop` profile. The first is the study's chapter."""
    names = profile_of(study, "laptop")["runs"]
    runs = (resolve(study, {"profile": "laptop", "name": name}) for name in names)
    folders = (default_folder(study, run, book_source() / "book" / "reference") for run in runs)
    return [folder for folder in folders if (folder / "result.json").exists()]


def label_objects(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The parameters with a `<label>` in place of each object, and the objects by label."""
    objects: dict[str, Any] = {}

    def plain(value: Any, name: str) -> Any:
        if isinstance(value, str | numbers.Number | os.PathLike | None):
            return value
        # A request may hold a credential, and rows are too many to record.
        is_whole = name in ("data", "request") and value is given[name]
        if hasattr(value, "tolist") and not is_whole:
            return plain(value.tolist(), name)
        if isinstance(value, Sequence | Set | ValuesView | Iterator) and not is_whole:
            return [plain(item, name) for item in value]
        if isinstance(value, Mapping) and not is_whole:
            return {key: plain(item, name) for key, item in value.items()}
        named = (getattr(value, key, None) for key in ("__name__", "name") if not is_whole)
        first = next((text for text in named if isinstance(text, str)), type(value).__name__)
        stem = first.strip("<>")
        labels = (stem, *(f"{stem}-{n}" for n in range(2, len(objects) + 2)))
        label = next(f"<{text}>" for text in labels if objects.get(f"<{text}>", value) is value)
        objects[label] = value
        return label

    values = {name: plain(value, name) for name, value in given.items()}
    if hasattr(given.get("judge"), "score"):  # a Judge has its rubric, whatever the profile's is
        values = {"rubric": None, "scale": None} | values
    return values, objects


def write_parameters(path: Path, parameters: Mapping[str, Any]) -> None:
    content = {"format": PARAMETERS_FORMAT, **parameters}
    write_atomically(path, yaml.safe_dump(content, sort_keys=False, allow_unicode=True))


def read_parameters(path: Path) -> dict[str, Any]:
    """A YAML file's values. Scalars stay as typed, so that `007` is not 7 and `no` not false."""
    try:
        text = path.read_text("utf-8-sig")
        typed, as_text = yaml.safe_load(text) or {}, yaml.load(text, yaml.BaseLoader)
    except (OSError, UnicodeDecodeError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the parameters in {path}: {first_line(error)}") from error
    if not isinstance(typed, dict):
        raise InputError(f"{path} must hold lines of the form `name: value`.")
    if typed.pop("format", PARAMETERS_FORMAT) != PARAMETERS_FORMAT:
        raise InputError(f"{path} is from a newer voirdire. Upgrade to read it.")
    return {
        name: value if value is None or isinstance(value, dict | list) else as_text.get(name, value)
        for name, value in typed.items()
    }
