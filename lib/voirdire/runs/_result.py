"""`result.json`: what a finished run found."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from voirdire._errors import InputError

RESULT_FORMAT = 1


class Finding(BaseModel):
    """An estimate and its 95% interval from `n` prompts. Too few prompts give no interval."""

    estimate: float
    low: float | None
    high: float | None
    n: int


class Result(BaseModel):
    """A run's record. A finding that could not be measured is absent, and `notes` says why."""

    format: int = RESULT_FORMAT
    study: str
    parameters: dict[str, Any]
    provenance: dict[str, Any]
    counts: dict[str, Any]
    findings: dict[str, Finding]
    details: dict[str, Any] = {}
    notes: list[str] = []
    measured: bool = True


def read_result(run: str | Path) -> Result:
    """Read a run's result, given its folder or its `result.json`."""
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
