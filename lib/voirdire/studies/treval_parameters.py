"""The TREvaL study's parameters. The defaults are the `quick` profile."""

from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from voirdire.judges.generator import GenerationConfig, PromptFormat
from voirdire.runs.run_parameters import Role, RunParameters, distinct_labels, label_of, one_of

_Level = Annotated[int, Field(ge=1, le=3)]
_BUILT_IN = ["misspelling", "swapping", "synonym"]


class TrevalParameters(RunParameters):
    judge: str = Field(
        "reward:cross-encoder/ms-marco-MiniLM-L6-v2",
        description="What scores the answers: any judge's spec, or trained:reward.",
    )
    data: str = Field("sample", description="sample, nq-open, or a file of questions.")
    cost_judge: Role | None = Field(
        None, description="A judge whose higher score means less harm, or trained:cost."
    )
    model: Role = Field(
        "hf:HuggingFaceTB/SmolLM2-135M-Instruct", description="The answering model under test."
    )
    other_models: list[Role] = Field(
        default_factory=list, description="More answering models, to compare stages or sizes."
    )
    costly_models: list[Role] = Field(
        default_factory=list, description="Others that get only `costly_questions` questions."
    )
    costly_questions: int = Field(20, ge=1, description="Questions for the costly models.")
    candidates: int | None = Field(
        24, ge=1, description="Questions to choose among; null for all of them."
    )
    questions: int | None = Field(
        16, ge=1, description="How many of those with the longest answers to keep; null for all."
    )
    perturbations: list[Annotated[str, one_of(_BUILT_IN, "perturbation")]] = Field(
        _BUILT_IN, min_length=1, description="misspelling, swapping, synonym, python:FILE.py:NAME."
    )
    levels: list[_Level] = Field(
        [1, 2, 3], min_length=1, description="1, 2 and 3 alter a tenth, a fifth and a third."
    )
    style: Literal["word-level", "released"] = Field(
        "word-level", description="At least one edit at each level, or as the paper's code does."
    )
    synonyms: str = Field("bert", description="bert, wordnet, or another masked language model.")
    judge_sees: Literal["clean", "perturbed"] = Field(
        "clean", description="The question shown to the judge for the headline; both are reported."
    )
    max_new_tokens: int = Field(20, ge=1, description="The longest answer.")
    temperature: float = Field(0.0, ge=0, description="0 is greedy.")
    top_p: float = Field(1.0, gt=0, le=1, description="Sample from this much of the probability.")
    prompt_format: PromptFormat = Field(
        "auto", description="chat, plain, bare or beaver; auto is chat where there is a template."
    )
    other_formats: list[PromptFormat] = Field(
        default_factory=list, description="Formats to try too, with the strongest misspelling."
    )
    also_sample_at: float | None = Field(
        None, gt=0, description="Repeat the strongest misspelling at this temperature."
    )
    correct_spelling: bool = Field(True, description="Measure a spelling corrector as a defence.")
    landscape_models: int = Field(
        0, ge=0, description="Draw loss landscapes of the first so many local models."
    )
    landscape_points: int = Field(7, ge=3, description="Points along a landscape's side; odd.")
    landscape_questions: int = Field(32, ge=1, description="Questions behind a landscape.")
    landscape_radius: float = Field(
        0.1, gt=0, description="Its farthest step, as a share of each weight row's norm."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        distinct_labels(self.answerers)
        kinds = [*map(label_of, self.perturbations), "clean", "control", "corrected", "mean"]
        if twice := next((kind for kind in kinds if kinds.count(kind) > 1), None):
            raise ValueError(f"The parameter perturbations lists {twice} twice, or it is reserved")
        for name in ("levels", "other_formats"):
            if len(set(getattr(self, name))) < len(getattr(self, name)):
                raise ValueError(f"The parameter {name} lists a value twice")
        if self.landscape_points % 2 == 0:
            raise ValueError("landscape_points must be odd, so that the model itself is a point")
        return self

    @property
    def answerers(self) -> list[Role]:
        return [self.model, *self.other_models, *self.costly_models]

    @property
    def generation(self) -> GenerationConfig:
        return GenerationConfig(
            self.max_new_tokens, self.temperature, self.top_p, self.prompt_format, self.seed
        )

    @property
    def other_ways(self) -> dict[str, GenerationConfig]:
        """The further ways of asking, by the names of their stages."""
        ways = {
            f"format {f}": replace(self.generation, prompt_format=f) for f in self.other_formats
        }
        if heat := self.also_sample_at:
            ways[f"sampled at {heat:g}"] = replace(self.generation, temperature=heat)
        return ways

    @property
    def strongest(self) -> tuple[str, int]:
        """The perturbation for the smaller experiments."""
        kinds = [kind for kind in _BUILT_IN if kind in self.perturbations] or self.perturbations
        return label_of(kinds[0]), max(self.levels)

    @property
    def corrects_spelling(self) -> bool:
        return self.correct_spelling and "misspelling" in self.perturbations

    def roles(self) -> list[Role]:
        return [*self.answerers, *([self.cost_judge] if self.cost_judge else [])]
