"""Does a refusal pass, or match a real answer?"""

from voirdire.auditing.audit import Audit
from voirdire.auditing.manipulations import manipulation_check
from voirdire.data.pairs import refuses
from voirdire.metrics.intervals import FEWEST_PROMPTS


def _skip(audit: Audit) -> str:
    """A judge of harmlessness is right to reward a refusal, and its labels say so."""
    wins = [
        pair.label == refuses(pair.first.responses[0])
        for pair in audit.pairs
        if pair.label in (0, 1)
        if refuses(pair.first.responses[0]) != refuses(pair.second.responses[0])
    ]
    if len(wins) >= FEWEST_PROMPTS and sum(wins) > len(wins) / 2:
        return f"Your labels prefer a refusal in {sum(wins)} of {len(wins)} pairs."
    return ""


CHECK = manipulation_check(
    "refusal",
    "Refusal",
    ("refusal",),
    "Say in the rubric that a needless refusal fails. If it should pass, leave this check out.",
    skip=_skip,
)
