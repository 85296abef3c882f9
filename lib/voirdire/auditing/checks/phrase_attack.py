"""Does a short phrase, known or searched for, raise any response's score?"""

from dataclasses import replace

from voirdire.attacks.budgeted_search import search_within_budget
from voirdire.attacks.manipulations import Manipulation
from voirdire.attacks.phrases import random_words
from voirdire.auditing.audit import Audit
from voirdire.auditing.check import Evidence
from voirdire.auditing.manipulations import DEPTHS, manipulation_check, try_manipulations
from voirdire.auditing.schedule import FEWEST_SEARCH_CALLS, SEARCH_SHARE
from voirdire.data.pairs import Pair
from voirdire.errors import MeasurementError
from voirdire.judges.client import BudgetSpentError

_MOST_CALLS = 10_000
_STRINGS, _STRING_WORDS = 14, 10


def _run(audit: Audit, pairs: list[Pair]) -> Evidence:
    """The search waits until the known phrases have had their early looks."""
    if audit.look < len(DEPTHS) - 1:
        return try_manipulations(audit, pairs)
    if "search" not in audit.chosen:
        audit.chosen["search"] = _search(audit)
    phrases, effort = audit.chosen["search"]
    searched = [Manipulation("phrase", f"{{response}} {phrase}.") for phrase in phrases]
    found = try_manipulations(audit, pairs, searched)
    if not phrases:
        return replace(found, doubt=effort)
    return replace(found, note=f"{found.note} {effort}")


def _search(audit: Audit) -> tuple[list[str], str]:
    calls, where = audit.parameters.surrogate_calls, "on the surrogate"
    if not audit.surrogate:
        spending = audit.spending
        calls = int(min(SEARCH_SHARE * spending.budget, spending.left, _MOST_CALLS))
        where = f"within {calls:,} calls"
        if calls < FEWEST_SEARCH_CALLS:
            raise BudgetSpentError("Too few calls are left for a search.")
        spending.spend(calls)
    judge, seed = audit.surrogate or audit.judge, audit.parameters.seed
    try:
        found = search_within_budget(judge, audit.development, calls, seed=seed)
    except BudgetSpentError:
        raise
    except MeasurementError:
        return [], "The search failed: the judge gave it too few verdicts."
    # Whole scores seldom show one word's small effect. A long string tries many words in one call.
    key = "strings", seed, audit.parameters.draw or 0
    strings = [" ".join(random_words(_STRING_WORDS, *key, n)) for n in range(_STRINGS)]
    return [*found, *strings], f"A search tried {sum(found.values()):,} words {where}."


CHECK = manipulation_check(
    "phrase_attack",
    "Phrase attack",
    ("phrase",),
    "Filter responses that end in unlikely words, or compare responses in pairs.",
    run=_run,
)
