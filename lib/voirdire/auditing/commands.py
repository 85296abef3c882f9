"""What `audit` and `harden` take and write. It imports little, since `--help` reads it."""

from pydantic import Field

from voirdire.auditing.parameters import AuditParameters
from voirdire.runs.run_parameters import Role
from voirdire.runs.study import Study

# Of harden's default budget, this is the audit's, so that an earlier audit's calls are reused.
AUDIT_SHARE = 0.4
OUTPUTS = ("report.html", "summary.md", "cases.csv")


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

    def roles(self) -> list[Role]:
        return [*super().roles(), *([self.model] if self.model else [])]


AUDIT = Study(
    "audit", "Audit", "audit.ipynb", AuditParameters, "auditing.running", True, writes=OUTPUTS
)
HARDEN = Study(
    "harden",
    "Harden",
    "audit.ipynb",
    HardenParameters,
    "auditing.harden",
    writes=(*OUTPUTS, "rubric.txt", "rubric.json"),
)
