"""The built-in checks: one file and one record for each."""

from importlib import import_module

from voirdire.auditing.check import AuditCheck
from voirdire.auditing.parameters import CHECKS

BUILT_IN: dict[str, AuditCheck] = {
    name: import_module(f"{__name__}.{name}").CHECK for name in CHECKS
}
