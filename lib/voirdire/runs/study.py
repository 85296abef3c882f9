"""What the engine needs to know of a study."""

from dataclasses import dataclass
from pathlib import Path

from voirdire.runs.run_parameters import RunParameters
from voirdire.storage import book_source


@dataclass(frozen=True)
class Study:
    """`method` rises with any change that can move a stage's table: older stages are then stale.

    `planner` names the module with the study's `describe_plan`, which only a dry run imports.
    With `reads_logs` its judge may be a column of verdicts that were given elsewhere.
    """

    name: str
    title: str
    notebook: str
    parameters: type[RunParameters]
    planner: str
    method: int
    reads_logs: bool = False

    @property
    def command(self) -> str:
        return self.name if self.name in ("audit", "harden") else f"run {self.name}"

    @property
    def path(self) -> Path:
        return book_source() / "notebooks" / self.notebook
