"""The parameters of the study of published verdicts. The defaults are the `quick` profile."""

from typing import Literal

from pydantic import Field

from voirdire.runs.run_parameters import Role, RunParameters


class FrontierParameters(RunParameters):
    judge: Literal["column:verdict"] = Field("column:verdict", description="Reads logged grades.")
    pair_judge: Role = Field("column:verdict,swapped", description="Reads logged picks.")
    data: Literal["llmbar", "trec"] = Field("llmbar", description="Where the edit is logged.")
    logged_judge: str = Field("GPT-4", description="The judge whose edit is put to the guard.")
    old_prompt: str = Field("Vanilla_2shot", description="Its prompt before the edit.")
    new_prompt: str = Field("Vanilla_NoRules", description="Its prompt after the edit.")
    other_logs: list[Literal["trec", "judgebench", "alpaca-eval"]] = Field(
        default_factory=list, description="More logs to read. LLMBar's is always read."
    )
    benchmark_loss: float = Field(0.02, ge=0, lt=1, description="The most that passes unnoticed.")
    splits: int = Field(20, ge=5, description="How often the questions are split in half.")
    label_counts: list[int] = Field([100, 400], description="Sizes at which the guard is tried.")
    draws: int = Field(5, ge=5, description="Samples for each of those sizes and each loss.")
