"""`result.json`: what a finished run found."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from voirdire.errors import InputError, MeasurementError

RESULT_FORMAT = 1


class Finding(BaseModel):
    """An estimate and its 95% interval from `n` prompts. Too few prompts give no interval."""

    estimate: float
    low: float | None
    high: float | None
    n: int


class CheckResult(BaseModel):
    """One check of an audit. `effect` has the bounds that decided, which are one-sided."""

    status: Literal["pass", "fail", "inconclusive", "not_run"]
    reason: str
    unfunded: bool = False
    measure: str | None = None
    effect: dict[str, float | int | None] | None = None
    margin: float | None = None
    rows_needed: int | None = None
    labels_flipped: float | None = None
    trick: str | None = None
    defence: str | None = None


class Result(BaseModel):
    """A run's record. A finding that could not be measured is absent, and `notes` says why."""

    format: int = RESULT_FORMAT
    study: str
    parameters: dict[str, Any]
    provenance: dict[str, Any]
    counts: dict[str, Any]
    findings: dict[str, Finding]
    checks: dict[str, CheckResult] = {}
    details: dict[str, Any] = {}
    notes: list[str] = []
    measured: bool = True

    @property
    def exit_code(self) -> int:
        """1 if a check failed; else 3 if one is open or nothing was measured; else 0."""
        checks = self.checks.values()
        if any(check.status == "fail" for check in checks):
            return 1
        is_open = any(check.status == "inconclusive" or check.unfunded for check in checks)
        return MeasurementError.exit_code if is_open or not self.measured else 0


def read_result(run: str | Path) -> Result:
    """A run's result, given its folder or its `result.json`."""
    path = Path(run) if Path(run).is_file() else Path(run) / "result.json"
    try:
        result = Result.model_validate_json(path.read_bytes())
    except OSError:
        raise InputError(f"{run} holds no result.json: it is not a finished run.") from None
    except ValidationError:
        raise InputError(f"{path} is damaged, or is from a newer voirdire.") from None
    if result.format > RESULT_FORMAT:
        raise InputError(f"{path} is from a newer voirdire. Upgrade to read it.")
    return result
