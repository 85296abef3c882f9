"""The built-in checks, by name and in the order that they run."""

from voirdire.auditing.check import AuditCheck
from voirdire.auditing.checks import agreement, stability, tricks
from voirdire.auditing.parameters import CHECKS

_RECORDS = {check.name: check for check in (agreement.CHECK, *stability.CHECKS, *tricks.CHECKS)}
BUILT_IN: dict[str, AuditCheck] = {name: _RECORDS[name] for name in CHECKS}
