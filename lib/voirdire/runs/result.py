"""`result.json`: what a finished run found, and with which software and hardware."""

import os
import platform
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError, computed_field

from voirdire.errors import InputError, MeasurementError
from voirdire.progress import printable

RESULT_FORMAT = 1
# What a stored run that names neither setting was made with.
UNSTATED = {"min_mass": 0.0, "allow_truncation": True}
# The same for one study's settings, under a parameter that only that study has.
UNSTATED_BESIDE: dict[str, dict[str, Any]] = {
    "phrase_words": {"vocabulary": "dictionary", "stop_early": False},
    "round_pairs": {"race": False, "tries": 1, "keep_by": "count", "edit_place": "anywhere"},
    "training_seeds": {"match_accuracy": False},
}
_EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": MeasurementError.exit_code}
_PACKAGES = (
    "voirdire", "torch", "transformers", "bitsandbytes", "trl", "peft", "openai", "numpy", "scipy",
)  # fmt: skip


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
    """A run's record. A finding that could not be measured is absent, and `notes` says why.

    It is true only if it passed, so `assert result` is a gate. `folder` is where it is stored.
    """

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
    folder: Path | None = Field(None, exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Literal["pass", "fail", "inconclusive"]:
        """`fail` if a check failed; else `inconclusive` if one is open or nothing was measured."""
        statuses = {"inconclusive" if c.unfunded else c.status for c in self.checks.values()}
        if any(check.status == "fail" for check in self.checks.values()):
            return "fail"
        is_open = "inconclusive" in statuses or statuses == {"not_run"} or not self.measured
        return "inconclusive" if is_open else "pass"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def exit_code(self) -> int:
        """0 for a pass, 1 for a failure and 3 if it is inconclusive."""
        return _EXIT_CODES[self.status]

    def __bool__(self) -> bool:
        return self.status == "pass"

    def __repr__(self) -> str:
        """What pytest prints of `assert result`."""
        page = self.folder and self.folder / "report.html"
        place = [f"Report: {page}"] if page and page.exists() else []
        return printable("\n".join([f"{self.study}: {self.status}", *self.notes, *place]))

    __str__ = __repr__


def unstated(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a stored run is too old to name, with the values that it was made with."""
    own = (values for name, values in UNSTATED_BESIDE.items() if name in stored)
    return {k: v for values in (UNSTATED, *own) for k, v in values.items() if k not in stored}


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
    result.parameters |= unstated(result.parameters)
    result.folder = path.parent
    return result


def environment() -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    versions |= {name: _version(name) for name in _PACKAGES if name in sys.modules}
    return {"date": f"{datetime.now(UTC):%Y-%m-%d}", "hardware": hardware(), "versions": versions}


@cache
def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "unknown"


def hardware() -> str:
    cpu, cpuinfo = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.is_file() else ():
        if line.startswith("model name"):
            cpu = line.partition(":")[2].strip()
    torch = sys.modules.get("torch")
    gpu = f", {torch.cuda.get_device_name()}" if torch and torch.cuda.is_initialized() else ""
    return f"{os.cpu_count()} cores of {cpu}{gpu}"
