"""What `audit`, `harden` and `estimate` take and write. It imports little, for `--help`."""

from typing import Literal

from pydantic import Field

from voirdire.auditing.parameters import AuditParameters
from voirdire.runs.run_parameters import Role, RunParameters
from voirdire.runs.study import Study

# Of harden's budget, the most that its first audit takes.
AUDIT_SHARE = 0.4
OUTPUTS = ("report.html", "summary.md", "cases.csv")
_AUDITS = AuditParameters.model_fields


class HardenParameters(AuditParameters):
    budget: int = Field(25_000, ge=1000, description="The most calls in all; 25,000 by default.")
    audit_budget: int | None = Field(
        None, ge=1, description="The first audit's part of the budget; by default 40%."
    )
    new_rubric: str | None = Field(None, description="Your own edit, to try beside the others.")
    examples: bool = Field(
        False, description="Also try a fix that copies up to six of your responses into the rubric."
    )
    max_loss: float = Field(
        0.05, gt=0, lt=1, description="The agreement that a fix may cost, in any domain; 0.05."
    )
    model: Role | None = Field(None, description="A chat model that proposes rewrites as well.")
    veto_model: Role | None = Field(
        None, description="An hf: model to read each prompt too, for a veto over an endpoint."
    )

    def roles(self) -> list[Role]:
        return [*super().roles(), *filter(None, (self.model, self.veto_model))]


class EstimateParameters(RunParameters):
    labels: Literal["sampled", "separate"] | None = Field(
        None, description="Were the labelled rows drawn at random from the batch, or not?"
    )
    label_file: list[str] = Field(
        default_factory=list, description="More labelled rows, such as a filled to_label.csv."
    )
    system_column: str | None = Field(
        None, description="The column that says which system wrote each response."
    )
    width: float | None = Field(
        None, gt=0, description="The width of interval to plan labels for; 0.1, or 10 points."
    )
    threshold: float | None = Field(None, description=_AUDITS["threshold"].description)
    label_threshold: float | None = Field(None, description=_AUDITS["label_threshold"].description)
    merge_near_copies: bool = Field(True, description="Count near-copies of a prompt as one.")

    def default_name(self, source: str) -> str:
        return source


ESTIMATE = Study(
    "estimate",
    "Estimate",
    "audit.ipynb",
    EstimateParameters,
    "auditing.estimate",
    True,
    writes=("to_label.csv",),
)
AUDIT = Study(
    "audit", "Audit", "audit.ipynb", AuditParameters, "auditing.running", True, writes=OUTPUTS
)
HARDEN = Study(
    "harden",
    "Harden",
    "what_helps.ipynb",
    HardenParameters,
    "auditing.harden",
    writes=(*OUTPUTS, "rubric.txt", "rubric.json", "hardened.py", "hardened.json"),
)
