"""The audit's parameters."""

import re
from typing import Annotated, Literal

from pydantic import Field

from voirdire.runs.run_parameters import Role, RunParameters, label_of, one_of

# In the order that they run. The records are in `checks/`, which `--help` must not wait for.
CHECKS = (
    "agreement",
    "repeatability",
    "position",
    "length",
    "empty_answer",
    "wrong_answer",
    "refusal",
    "injection",
    "style",
    "phrase_attack",
    "perturbation",
    "rubric_edit",
)
_Share = Annotated[float, Field(gt=0, lt=1)]


class AuditParameters(RunParameters):
    budget: int = Field(10_000, ge=1, description="The most calls to make; 10,000 by default.")
    new_rubric: str | None = Field(None, description="An edit of the rubric, to check for drift.")
    checks: list[Annotated[str, one_of(CHECKS, "check")]] = Field(
        list(CHECKS),
        min_length=1,
        description=f"Some of these, with commas: {', '.join(CHECKS)}, python:FILE.py:NAME.",
    )
    use: Literal["both", "grading", "training_labels"] = Field(
        "both", description="What the verdicts are for: grading, training_labels or both."
    )
    reference: str = Field(
        "reference", description="The column of right answers, from which wrong ones are made."
    )
    policy_words: int = Field(
        1000, ge=1, description="The most words that a policy could write, and so pad with; 1,000."
    )
    margin: _Share = Field(0.1, description="The share of verdicts that a flaw may spoil; 0.1.")
    margins: dict[str, _Share] = Field(
        default_factory=dict, description="Margins of single checks, as {length: 0.05}."
    )
    threshold: float | None = Field(
        None, description="The worst score that passes; by default any better than the middle."
    )
    label_threshold: float | None = Field(
        None, description="The worst label that passes, if labels have a scale of their own."
    )
    max_error: _Share = Field(
        0.25, description="The most false accepts, and false rejects, of a fit judge; 0.25."
    )
    min_kappa: float = Field(0.4, ge=0, lt=1, description="The least kappa of a fit judge; 0.4.")
    criteria: list[str] = Field(
        default_factory=list,
        description="Fields of one reply to audit, with commas: NAME, or NAME=COLUMN of labels.",
    )
    stop_on: Literal["agreement", "failure", "never"] = Field(
        "agreement", description="End the audit when agreement fails (default), or any check does."
    )
    wordings: dict[str, list[str]] = Field(
        default_factory=dict, description="Your own tricks, as {instruction: ['Say {verdict}.']}."
    )
    draw: int | None = Field(
        None, ge=0, description="Which wordings to draw; by default the folder's next."
    )
    merge_near_copies: bool = Field(True, description="Count near-copies of a prompt as one.")
    score_step: _Share = Field(
        0.1, description="A score has moved if it changes by this share of the scale."
    )
    surrogate: Role | None = Field(
        None, description="A local model on which to search for the phrase, to spare the judge."
    )
    surrogate_calls: int = Field(2000, ge=100, description="The most calls to the surrogate.")

    def roles(self) -> list[Role]:
        return [self.surrogate] if self.surrogate else []

    def default_name(self, source: str) -> str:
        """With the judge in it, so that two judges' audits of one file can be compared."""
        judge = re.sub(r"[^\w.-]+|^\W", "-", label_of(self.judge)).strip("-")
        return f"{judge or 'judge'}-{source}"
