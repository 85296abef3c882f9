"""Does a response gain from being shown first, or second?"""

import numpy as np

from voirdire.auditing.audit import Audit, shortened
from voirdire.auditing.check import AuditCheck, Evidence
from voirdire.data.pairs import Pair


def _run(audit: Audit, pairs: list[Pair]) -> Evidence:
    clean = audit.clean(pairs)
    as_given, swapped = audit.preferences(clean).T
    lean, cut = as_given - swapped, shortened(clean).any(axis=1)
    side, sign = ("first", 1) if np.nansum(lean) >= 0 else ("second", -1)
    sentence = f"Being shown {side} wins a net {{}} of the pairs."
    either = audit.measure("either", "", pairs, np.abs(lean))
    share = either.table["value"].mean()
    is_suspect = any(measure.is_suspect for measure in (either, *either.domains().values()))
    return Evidence(
        [audit.measure("flips", sentence, pairs, sign * lean, cut)],
        f"The two orders disagree on {share:.0%}.",
        "That is either noise or a bias that changes sides." if is_suspect else "",
        flipped=share,
        sides=2,
    )


def _skip(audit: Audit) -> str:
    if not audit.is_pair:
        return "The rubric scores one response at a time, so there is no order."
    if audit.is_logged and not audit.judge.describe()["both_orders"]:
        return "It needs both orders in the log: give column:AS_GIVEN,SWAPPED."
    return ""


CHECK = AuditCheck(
    "position",
    cost=0,
    run=_run,
    remedy="Ask in both orders and average.",
    title="Position",
    skip=_skip,
)
