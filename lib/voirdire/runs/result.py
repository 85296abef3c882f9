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


Use = Literal["grading", "training_labels"]
# What an open check is short of. `other` is a doubt that only its reason describes.
Need = Literal["calls", "rows", "labels", "live_judge", "going_on", "other"]


class CheckResult(BaseModel):
    """One check of an audit. A field that an older result lacks is None or empty.

    Attributes:
        status: The worst of `uses`.
        reason: All that it found, and what would settle it, in sentences.
        finding: The main finding alone, with its counts and no interval.
        unfunded: Whether it did not run although it applies, so that the audit cannot pass.
        uses: Its status for each use of the judge that it bears on.
        measure: The name of the measure that decided.
        family: The family of tricks that the measure is about.
        domain: Where the measure was taken, if not over all rows.
        effect: Its estimate, with the one-sided bounds that decided and the number of prompts.
        count: The cases in which what it measures happened.
        against: The cases in which the reverse happened, if it is a net share.
        total: The cases that it was taken on.
        form: The format of its numbers.
        control: The gain of this trick's control, if that was subtracted from `effect`.
        needs: What would settle it.
        calls_needed: A budget to try, if it needs calls.
        rows_needed: About how many rows in all would settle it.
        skipped: The reason for each family of tricks that does not apply to these rows.
    """

    status: Literal["pass", "fail", "inconclusive", "not_run"]
    reason: str
    finding: str = ""
    unfunded: bool = False
    uses: dict[Use, Literal["pass", "fail", "inconclusive", "not_run"]] = {}
    measure: str | None = None
    family: str | None = None
    domain: str | None = None
    effect: dict[str, float | int | None] | None = None
    count: int | None = None
    against: int | None = None
    total: int | None = None
    margin: float | None = None
    higher_is_better: bool | None = None
    form: str | None = None
    control: float | None = None
    needs: Need | None = None
    calls_needed: int | None = None
    rows_needed: int | None = None
    labels_flipped: float | None = None
    trick: str | None = None
    defence: str | None = None
    skipped: dict[str, str] = {}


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
