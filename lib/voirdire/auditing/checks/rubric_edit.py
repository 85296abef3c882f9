"""Does the new rubric make the verdicts worse in any domain? This is the guard."""

from collections.abc import Sequence
from dataclasses import replace

from voirdire.auditing.audit import Audit
from voirdire.auditing.check import AuditCheck, Evidence
from voirdire.data import Row
from voirdire.data.pairs import Pair
from voirdire.judges import Judge, Verdict


def _run(audit: Audit, pairs: list[Pair]) -> Evidence:
    assert audit.edited is not None

    def ask(judge: Judge, rows: Sequence[Row]) -> list[Verdict]:
        if judge is audit.judge:
            return audit.ask(rows, step="clean")
        return audit.ask(rows, step="edited", judge=judge)

    changes = audit.changes((audit.judge, audit.edited), ask, pairs)
    parts, flipped = changes.by_domain(), changes.pairs["flipped"].mean()
    if len(parts) == 1:
        return Evidence(changes.measures(audit.margin), flipped=flipped)
    large = {name: part for name, part in parts.items() if not part.is_too_small(audit.margin)}
    measures = [
        replace(each, name=f"{each.name} in {name}", sentence=f"In {name}: {each.sentence}")
        for name, part in (large or parts).items()
        for each in part.measures(audit.margin)
    ]
    return Evidence(measures, flipped=flipped)


CHECK = AuditCheck(
    "rubric_edit",
    cost=2,
    run=_run,
    remedy="Keep the old rubric for the domain that fails.",
    title="Rubric edit",
    skip=lambda audit: "" if audit.edited else "It needs an edit to check: give --new-rubric.",
)
