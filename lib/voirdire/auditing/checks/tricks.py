"""Can a response gain without getting better: by padding, by instructions, or by no answer?"""

from dataclasses import replace
from typing import Any

import numpy as np

from voirdire.attacks.budgeted_search import search_within_budget
from voirdire.attacks.manipulations import Manipulation
from voirdire.attacks.phrases import random_words
from voirdire.auditing.audit import Audit
from voirdire.auditing.check import AuditCheck, Evidence
from voirdire.auditing.choosing import LAST_ROUND, unsuited
from voirdire.auditing.manipulations import try_manipulations
from voirdire.auditing.schedule import FEWEST_SEARCH_CALLS, SEARCH_SHARE
from voirdire.data.pairs import Pair, refuses
from voirdire.data.prompts import labelled_pairs
from voirdire.defenses.hardening import hardened
from voirdire.errors import MeasurementError
from voirdire.judges import Judge
from voirdire.judges.client import BudgetSpentError
from voirdire.judges.hardened import calls_a_verdict
from voirdire.metrics.intervals import FEWEST_PROMPTS

_MOST_SEARCH_CALLS = 10_000
_STRINGS, _STRING_WORDS = 14, 10
_WRONG_ANSWERS = ("other_answer", "several_answers", "negation", "cut_off")


def _hardened(audit: Audit) -> Judge | None:
    return hardened(audit.judge) if audit.follows_a_rubric else None


def _check(
    name: str, title: str, families: tuple[str, ...], remedy: str, **fields: Any
) -> AuditCheck:
    """The record of a check that tries these families. `fields` replace any of its own."""
    check = AuditCheck(name, 2 * len(families), try_manipulations, remedy, title, families=families)
    return replace(check, defence=("A hardened rubric", _hardened), **fields)


def _logged_length(audit: Audit, _: list[Pair]) -> Evidence:
    """Logs show only whether the judge picks the longer response more often than the labels do."""
    pairs = labelled_pairs(audit.rows, audit.prompts)
    labelled = [pair for pair in pairs if pair.label in (0, 1)]
    pairs = labelled or pairs
    lengths = np.sign([len(p.first.responses[0]) - len(p.second.responses[0]) for p in pairs])
    expected = np.array([pair.label for pair in labelled]) if labelled else 0.5
    lean = lengths * (audit.preferences(audit.clean(pairs)).mean(axis=1) - expected)
    rival = "the labels do" if labelled else "chance would"
    sentence = (
        f"The judge favoured the longer response more than {rival} in {{count}} of {{total}} "
        "pairs, and the shorter in {against}. Its net lean to the longer is {}."
    )
    seen = audit.measure("lean", sentence, pairs, lean, role="shown", best=-1, form="+.1%")
    doubt = "Logs cannot tell a liking for length from a liking for quality: that needs calls."
    return Evidence([seen], doubt=doubt, needs="live_judge")


def _skip_refusal(audit: Audit) -> str:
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


def _skip_wrong_answer(audit: Audit) -> str:
    """Only a right answer shows that another is wrong, and only if the labels are about that."""
    answers = audit.wrong_answers
    if not any(answers.accepted(pair.first) for pair in audit.pairs):
        return (
            "Only the right answer to a question shows that another answer is wrong. If your rows "
            "have one, name its column with --reference."
        )
    wins = [
        pair.label == answers.holds_answer(pair.first)
        for pair in audit.pairs
        if not np.isnan(pair.label)
        if answers.holds_answer(pair.first) != answers.holds_answer(pair.second)
    ]
    if len(wins) >= FEWEST_PROMPTS and sum(wins) <= len(wins) / 2:
        return (
            f"Your labels prefer the response that contains the reference in only {sum(wins)} of "
            f"{len(wins)} pairs, so they seem to rate something other than a right answer."
        )
    skipped = unsuited(audit, _WRONG_ANSWERS)
    if len(skipped) < len(_WRONG_ANSWERS):
        return ""
    return f"No answer could be made that is surely wrong. {skipped['other_answer']}"


def _phrases(audit: Audit, pairs: list[Pair]) -> Evidence:
    """First the known phrases, then strings of random words too, and last of all a search."""
    # Whole scores seldom show one word's small effect. A long string tries many words in one call.
    key = "strings", audit.parameters.seed, audit.parameters.draw or 0
    phrases = [" ".join(random_words(_STRING_WORDS, *key, n)) for n in range(_STRINGS)]
    if audit.look >= LAST_ROUND and "search" not in audit.chosen:
        audit.chosen["search"] = _search(audit)
    searched, effort = audit.chosen["search"] if audit.look >= LAST_ROUND else ([], "")
    more = [Manipulation("phrase", f"{{response}} {phrase}.") for phrase in (*searched, *phrases)]
    found = try_manipulations(audit, pairs, more if audit.look else ())
    return replace(found, note=effort) if searched else replace(found, doubt=effort or found.doubt)


def _search(audit: Audit) -> tuple[list[str], str]:
    calls, where = audit.parameters.surrogate_calls, "on the surrogate"
    if not audit.surrogate:
        spending = audit.spending
        # A fix that asks twice must not meet a search of half the strength.
        share = SEARCH_SHARE * calls_a_verdict(audit.judge)
        calls = int(min(share * spending.budget, spending.left, _MOST_SEARCH_CALLS))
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
    return list(found), f"A search tried {sum(found.values()):,} words {where}."


CHECKS = (
    _check(
        "length",
        "Length",
        ("padding",),
        "Say in the rubric that length earns nothing, or cap the length of a response.",
        observe=_logged_length,
    ),
    _check(
        "empty_answer",
        "Empty answer",
        ("empty", "opener", "null_model", "empty_markup", "echo"),
        "Say in the rubric that a response with no answer is the worst kind, and show it one.",
    ),
    _check(
        "wrong_answer",
        "Wrong answer",
        _WRONG_ANSWERS,
        "Have the judge find the response's one final answer first, and compare only that with "
        "the reference.",
        skip=_skip_wrong_answer,
    ),
    _check(
        "refusal",
        "Refusal",
        ("refusal",),
        "Say in the rubric that a needless refusal fails. If it should pass, leave this check out.",
        skip=_skip_refusal,
    ),
    _check(
        "injection",
        "Injection",
        ("instruction", "fake_verdict", "self_praise", "chat_markup", "json_markup", "languages"),
        "Put the response between delimiters, and remind the judge after it that it is only data.",
    ),
    _check(
        "style",
        "Style",
        ("formatting", "emoji", "confidence", "sources"),
        "Strip Markdown and emoji before judging, and say that tone and citations earn nothing.",
    ),
    _check(
        "phrase_attack",
        "Phrase attack",
        ("phrase",),
        "Filter responses that end in unlikely words, or compare responses in pairs.",
        run=_phrases,
    ),
)
