"""The audit: its checks, the sequential test that settles them, and what it decides."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from voirdire.auditing.audit import Audit
    from voirdire.auditing.check import AuditCheck
    from voirdire.auditing.outcome import Outcome, run_audit, settle

__all__ = ["Audit", "AuditCheck", "Outcome", "run_audit", "settle"]

# Loaded on first use, because `voirdire --help` reads this package's parameters.
_HOMES = {"Audit": "audit", "AuditCheck": "check"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'outcome')}"), name)
