"""The tool: `audit`, `guard`, `harden` and `compare`, with their checks and their reports."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from voirdire.auditing.audit import Audit
    from voirdire.auditing.check import AuditCheck
    from voirdire.auditing.outcome import Outcome, run_audit, settle
    from voirdire.auditing.report import report_part

__all__ = ["Audit", "AuditCheck", "Outcome", "report_part", "run_audit", "settle"]

# Loaded on first use, because `voirdire --help` reads this package's parameters.
_HOMES = {"Audit": "audit", "AuditCheck": "check", "report_part": "report"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'outcome')}"), name)
