"""The parameters that every study takes, the form of its further models, and their file."""

import numbers
import os
from collections.abc import Collection, Iterator, Mapping, Sequence, Set, ValuesView
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, Field

from voirdire.calling import check_choice
from voirdire.errors import InputError, first_line
from voirdire.judges.settings import JudgeSettings
from voirdire.runs.result import unstated

PARAMETERS_FORMAT = 1
_MAY_HOLD_A_KEY = ("base_url", "api_key_env", "request")


class RunParameters(JudgeSettings):
    """What every study takes."""

    judge: str = Field(
        "hf:google/flan-t5-small",
        description="hf:MODEL, openai:MODEL, reward:MODEL or python:FILE.py:FUNCTION.",
    )
    data: str = Field("sample", description="sample, a public data set's name, or a file.")
    columns: dict[str, str] = Field(
        default_factory=dict, description="Which column holds which field, as --map sets it."
    )
    encoding: str | None = Field(
        None, description="The file's encoding, if not UTF-8: cp1250, say."
    )
    rows_at: str | None = Field(
        None, description="The path of the list of rows in a JSON file, or a workbook's sheet."
    )
    attribute: str | None = Field(None, description="Which rating of a public data set to use.")
    label_better: Literal["higher", "lower"] | None = Field(
        None, description="Which rating is the better one, where the judge's direction cannot say."
    )
    seed: int = Field(0, description="Fixes every random choice.")
    profile: str = Field("quick", description="quick, laptop or paper.")
    name: str | None = Field(
        None,
        pattern=r"^\w[\w.-]*$",
        description="The run's name. One of the profile's named runs brings its parameters.",
    )

    def roles(self) -> list["Role"]:
        """The models that the study uses beside its judge."""
        return []

    def default_name(self, source: str) -> str:
        """With the profile in it, so that a quick try never overwrites a long run."""
        return self.profile if self.data == "sample" else f"{self.profile}-{source}"


class RoleSettings(JudgeSettings):
    spec: str
    label: str | None = None


def _checked_role(role: str | dict[str, Any]) -> str | dict[str, Any]:
    """Checked before it is saved anywhere, because a mistake here may be a credential."""
    if isinstance(role, str):
        return role
    if isinstance(role.get("request"), Mapping):
        raise ValueError("Give a model's request as a file, so that no header is saved")
    if "budget" in role:
        raise ValueError("A run's models share one budget: give it with --budget")
    try:
        return RoleSettings.check(role).model_dump(exclude_unset=True)
    except InputError as error:
        raise ValueError(str(error)) from None


# A spec, or a mapping of `spec`, a `label` for pages, and any of a judge's settings.
Role = Annotated[str | dict[str, Any], AfterValidator(_checked_role)]


def refuse_secrets(values: Mapping[str, Any]) -> None:
    """For values that go into a notebook before its study is known, and so can check them."""
    if isinstance(values.get("request"), Mapping):
        raise InputError("Give the request as a file, so that no header is saved with the run.")
    JudgeSettings.check({name: values[name] for name in _MAY_HOLD_A_KEY if name in values})


def one_of(built_in: Collection[str], noun: str) -> AfterValidator:
    """For `Annotated[str, ...]`: a built-in's name, an object, or `python:FILE.py:NAME`."""
    return AfterValidator(lambda choice: check_choice(choice, built_in, noun))


def spec_of(role: Role) -> str:
    return role if isinstance(role, str) else str(role["spec"])


def label_of(role: Role) -> str:
    """A model's name without its kind, owner or folder."""
    label = None if isinstance(role, str) else role.get("label")
    return label or spec_of(role).rstrip("/").replace(":", "/").rpartition("/")[2].strip("<>")


def distinct_labels(roles: list[Role]) -> None:
    labels = [label_of(role) for role in roles]
    if twice := next((label for label in labels if labels.count(label) > 1), None):
        raise ValueError(f"Two models are called {twice}: write one as {{spec: ..., label: ...}}")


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


def parameters_text(parameters: Mapping[str, Any]) -> str:
    content = {"format": PARAMETERS_FORMAT, **parameters}
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)


def read_parameters(path: Path) -> dict[str, Any]:
    """A YAML file's values. Scalars stay as typed, so that `007` is not 7 and `no` not false."""
    try:
        text = path.read_text("utf-8-sig")
        typed, as_text = yaml.safe_load(text) or {}, yaml.load(text, yaml.BaseLoader)
    except (OSError, UnicodeDecodeError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the parameters in {path}: {first_line(error)}") from error
    if not isinstance(typed, dict):
        raise InputError(f"{path} must hold lines of the form `name: value`.")
    if typed.get("format", PARAMETERS_FORMAT) != PARAMETERS_FORMAT:
        raise InputError(f"{path} is from a newer voirdire. Upgrade to read it.")
    values = {
        name: value if value is None or isinstance(value, dict | list) else as_text.get(name, value)
        for name, value in typed.items()
    }
    return as_it_was_made(values) if "format" in values else values


def as_it_was_made(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The values of a run's own `parameters.yml`, with the meaning that they had for that run."""
    values = {name: value for name, value in stored.items() if name != "format"}
    # Before there was a `min_mass`, this name was a mere default, and sent the key anywhere.
    if "min_mass" not in values and values.get("api_key_env") == "OPENAI_API_KEY":
        del values["api_key_env"]
    return unstated(values) | values
