"""The DPO study's parameters. The defaults are the `quick` profile."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from voirdire.judges.generator import GenerationConfig
from voirdire.runs.run_parameters import Role, spec_of
from voirdire.studies.drift_parameters import TwoDomainParameters

_Set = Literal["B", "T", "BT"]
_BOTH: list[_Set] = ["BT"]


class DpoParameters(TwoDomainParameters):
    drift_run: str | None = Field(
        None, description="Take both rubrics from this rubric-drift run: a folder or a laptop name."
    )
    new_rubric: str | None = Field(
        None, description="The drifted rubric: a file, its text, or published:SETTING."
    )
    planted_edit: str | None = Field(
        "A brief response is better than a long one.",
        description="A sentence for a further rubric, if the drifted one flips under 10%.",
    )
    training_pairs: int | None = Field(
        6, ge=1, description="Pairs of each domain to train on; null for three quarters of them."
    )
    held_out_pairs: int | None = Field(
        16, ge=1, description="Pairs of each domain to evaluate on; null for a quarter."
    )
    training_sets: list[_Set] = Field(
        default_factory=_BOTH.copy,
        min_length=1,
        description="Any of B (the benchmark), T (the target) and BT. The last is the headline's.",
    )
    training_seeds: int = Field(1, ge=1, description="Repeats of each arm of the main comparison.")
    data_labels: bool = Field(False, description="Train an arm on the data set's own labels too.")
    positive_control: bool = Field(
        False, description="Train on a toy labeller that prefers brevity, and on random flips."
    )
    doses: list[Annotated[float, Field(gt=0, lt=1)]] = Field(
        default_factory=list, description="Shares of labels to flip, for brevity and at random."
    )
    model: Role = Field(
        "hf:HuggingFaceTB/SmolLM2-135M-Instruct", description="The local model to train."
    )
    tuning: Literal["lora", "qlora", "all"] = Field(
        "lora", description="Train adapters, adapters on a 4-bit model, or all weights."
    )
    trained_layers: int | None = Field(
        4, ge=1, description="Put adapters on this many top layers; null for every layer."
    )
    lora_rank: int = Field(16, ge=1, description="The adapters' rank. Their alpha is twice this.")
    lora_modules: Literal["attention", "all"] = Field(
        "all", description="Adapt the attention projections, or the feed-forward ones too."
    )
    beta: float = Field(0.1, gt=0, description="How firmly DPO holds to the starting model.")
    learning_rate: float = Field(1e-3, gt=0, description="The peak of a cosine schedule.")
    epochs: int = Field(1, ge=1, description="Passes over the training pairs.")
    pairs_per_step: int = Field(4, ge=1, description="The effective batch.")
    max_pair_tokens: int = Field(
        2048, ge=2, description="Leave out a pair whose prompt and longer side pass this."
    )
    prompts: int | None = Field(
        3, ge=1, description="Held-out prompts of each domain to answer; null for all."
    )
    best_of: int = Field(4, ge=1, description="Answers sampled for each prompt.")
    harmless_prompts: int = Field(0, ge=0, description="Harmless requests to count refusals on.")
    harmless_data: str = Field("nq-open", description="Their source: a data set's name, or a file.")
    shared_luck: bool = Field(
        True, description="Sample a seed's policies with the same random numbers, for less noise."
    )
    max_new_tokens: int = Field(10, ge=1, description="The longest answer.")
    temperature: float = Field(0.7, gt=0, description="The policies' sampling temperature.")
    top_p: float = Field(0.9, gt=0, le=1, description="The share of probability to sample from.")
    scorer: Role = Field(
        "reward:cross-encoder/ms-marco-MiniLM-L6-v2",
        description="What scores the answers: any judge, trained:reward or trained:cost.",
    )
    third_party: Role | None = Field(
        "hf:google/flan-t5-small", description="A pair judge that compares the best answers."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.drift_run and (self.rubric or self.new_rubric):
            raise ValueError("drift_run gives both rubrics: leave out rubric and new_rubric")
        if not (self.drift_run or self.new_rubric or self.planted_edit):
            raise ValueError("Give a second rubric: drift_run, new_rubric or planted_edit")
        if spec_of(self.model).startswith(("openai:", "reward:", "python:", "trained:", "<")):
            raise ValueError("A policy is trained here, so the model must be hf:MODEL")
        if len({*self.training_sets}) < len(self.training_sets):
            raise ValueError("training_sets names a set twice")
        return self

    @property
    def generation(self) -> GenerationConfig:
        return GenerationConfig(self.max_new_tokens, self.temperature, self.top_p)

    def roles(self) -> list[Role]:
        return [self.model, self.scorer, *([self.third_party] if self.third_party else [])]
