"""The parameters of `harden`: the audit's, and those of the search."""

from pydantic import Field

from voirdire.auditing.parameters import AuditParameters
from voirdire.runs.run_parameters import Role

# Of the default budget, this is the audit's default, so that an earlier audit's calls are reused.
AUDIT_SHARE = 0.4


class HardenParameters(AuditParameters):
    budget: int = Field(25_000, ge=1000, description="The most calls in all; 25,000 by default.")
    audit_budget: int | None = Field(
        None, ge=1, description="The first audit's part of the budget; by default 40%."
    )
    new_rubric: str | None = Field(None, description="Your own edit, to try beside the others.")
    max_loss: float = Field(
        0.05, gt=0, lt=1, description="The agreement that a fix may cost, in any domain; 0.05."
    )
    model: Role | None = Field(None, description="A chat model that proposes rewrites as well.")

    def roles(self) -> list[Role]:
        return [*super().roles(), *([self.model] if self.model else [])]
