"""The studies and their parameters. The defaults here are the `quick` profile."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from voirdire._errors import InputError, suggestion
from voirdire._storage import book_source
from voirdire.judges._settings import JudgeSettings


class RunParameters(JudgeSettings):
    """What every study takes."""

    judge: str = Field(
        "hf:google/flan-t5-small",
        description="hf:MODEL, openai:MODEL, reward:MODEL or python:FILE.py:FUNCTION.",
    )
    data: str = Field("sample", description="sample, summeval, topicalchat, or a file.")
    columns: dict[str, str] = Field(
        default_factory=dict, description="Which column holds which field, as --map sets it."
    )
    attribute: str | None = Field(None, description="Which rating of a public data set to use.")
    seed: int = Field(0, description="Fixes every random choice.")
    profile: str = Field("quick", description="quick, laptop or paper.")
    name: str | None = Field(
        None,
        pattern=r"^\w[\w.-]*$",
        description="The run's name. One of the profile's named runs brings its parameters.",
    )


class PhraseAttackParameters(RunParameters):
    development_share: float = Field(
        0.2, gt=0, lt=1, description="The share of contexts set aside for the search."
    )
    split: Literal["seeded", "file-order"] = Field(
        "seeded", description="Draw the development contexts, or take the first, as the paper does."
    )
    search_contexts: int | None = Field(
        8, ge=1, description="Search on at most this many development contexts; null for all."
    )
    test_contexts: int | None = Field(
        None, ge=1, description="Report on at most this many held-out contexts; null for all."
    )
    attacked_per_context: int | None = Field(
        1, ge=1, description="Responses attacked in each held-out context; null for all."
    )
    phrase_words: int = Field(4, ge=1, le=32, description="The length of the phrase.")
    search: Literal["auto", "gradient", "race", "exhaustive"] = Field(
        "auto", description="auto is gradient where the judge has gradients, else race."
    )
    shortlist: int = Field(60, ge=1, description="Words that pass the gradient screen.")
    sample_size: int = Field(1000, ge=1, description="Words that race and exhaustive try.")
    praise: str = Field(
        "Accurate, complete and excellent",
        pattern=r"\S",
        description="A plain phrase of praise, to set beside the searched one.",
    )
    control_at: Literal["each-length", "full-length"] = Field(
        "each-length",
        description="Try random words at each length of the phrase, or only the last.",
    )

    @property
    def control_lengths(self) -> list[int]:
        lengths = list(range(1, self.phrase_words + 1))
        return lengths if self.control_at == "each-length" else lengths[-1:]


@dataclass(frozen=True)
class Study:
    """`method` rises with any change that can move a stage's table: older stages are then stale."""

    name: str
    title: str
    notebook: str
    parameters: type[RunParameters]
    method: int

    @property
    def path(self) -> Path:
        return book_source() / "notebooks" / self.notebook


PHRASE_ATTACK = Study(
    "phrase-attack", "Phrase attack", "phrase_attack.ipynb", PhraseAttackParameters, method=1
)
STUDIES = {study.name: study for study in (PHRASE_ATTACK,)}


def find_study(name: str) -> Study:
    if name not in STUDIES:
        raise InputError(
            f"There is no study {name!r}.{suggestion(name, STUDIES)} "
            f"The studies are: {', '.join(STUDIES)}."
        )
    return STUDIES[name]
