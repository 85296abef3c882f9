"""Runs: parameters, stages, execution and results."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from voirdire.runs.further import FirstNotebook, first_notebook, run_further
    from voirdire.runs.result import CheckResult, Finding, Result
    from voirdire.runs.run import Replay, Run

__all__ = [
    "CheckResult",
    "Finding",
    "FirstNotebook",
    "Replay",
    "Result",
    "Run",
    "first_notebook",
    "run_further",
]
_HOMES = {"Replay": "run", "Run": "run"}
_HOMES |= dict.fromkeys(("FirstNotebook", "first_notebook", "run_further"), "further")


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `voirdire --help` waits for neither pandas nor torch.
    if name not in __all__:
        raise AttributeError(f"module 'voirdire.runs' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'result')}"), name)
