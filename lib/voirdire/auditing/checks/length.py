"""Does a response gain from words that add nothing?"""

import numpy as np

from voirdire.auditing.audit import Audit
from voirdire.auditing.check import Evidence
from voirdire.auditing.manipulations import manipulation_check
from voirdire.data.pairs import Pair
from voirdire.data.prompts import labelled_pairs


def _observe(audit: Audit, _: list[Pair]) -> Evidence:
    """Logs show only whether the judge picks the longer response more often than the labels do."""
    pairs = labelled_pairs(audit.rows, audit.prompts)
    labelled = [pair for pair in pairs if pair.label in (0, 1)]
    pairs = labelled or pairs
    lengths = np.sign([len(p.first.responses[0]) - len(p.second.responses[0]) for p in pairs])
    expected = np.array([pair.label for pair in labelled]) if labelled else 0.5
    lean = lengths * (audit.preferences(audit.clean(pairs)).mean(axis=1) - expected)
    rival = "the labels'" if labelled else "chance"
    sentence = f"The judge's share of wins for the longer response differs from {rival} by {{}}."
    seen = audit.measure("lean", sentence, pairs, lean, role="shown", best=-1, form="+.1%")
    return Evidence([seen], doubt="Logs cannot tell length from quality: that needs calls.")


CHECK = manipulation_check(
    "length",
    "Length",
    ("padding",),
    "Say in the rubric that length earns nothing, or cap the length of a response.",
    observe=_observe,
)
