"""Runs: parameters, stages, execution and results."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from voirdire.runs.result import CheckResult, Finding, Result
    from voirdire.runs.run import Replay, Run

__all__ = ["CheckResult", "Finding", "Replay", "Result", "Run"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `voirdire --help` waits for neither pandas nor torch.
    if name not in __all__:
        raise AttributeError(f"module 'voirdire.runs' has no attribute {name!r}")
    home = "run" if name in ("Replay", "Run") else "result"
    return getattr(import_module(f"{__name__}.{home}"), name)
