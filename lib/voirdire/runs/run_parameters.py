"""The parameters that every study takes, and the form in which it is given further models."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from voirdire.errors import InputError
from voirdire.judges.settings import JudgeSettings
from voirdire.objects import check_choice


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
