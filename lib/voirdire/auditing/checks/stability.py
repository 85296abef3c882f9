"""Do verdicts hold when the responses do not change: asked again, reordered, misspelt, reworded?"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from voirdire.attacks.typos import perturb
from voirdire.auditing.audit import Audit, read, shortened
from voirdire.auditing.check import AuditCheck, Evidence
from voirdire.data import Row
from voirdire.data.conversations import with_user_words
from voirdire.data.pairs import Pair
from voirdire.defenses import map_rows
from voirdire.defenses.mapping import correct_spelling
from voirdire.judges import Client, Judge, Verdict
from voirdire.judges.traits import rubric_of
from voirdire.metrics.measures import Measure

_TYPO_LEVEL = 2  # a fifth of the words
_ASKED_AGAIN = (
    "Asked again, the judge changed its mind about the better of two responses in {count} of "
    "{total} pairs. That is {}, where a change to or from a tie counts as half.",
    "Asked again, the judge changed {count} of {total} scores: {}.",
)
_MISSPELT = (
    "Typos in the question changed which of two responses wins in {count} of {total} pairs. The "
    "control, an added space, did so in {control}. The difference is {}, where a change to or "
    "from a tie counts as half.",
    "Typos in the question changed {count} of {total} scores. The control, an added space, "
    "changed {control}. The difference is {}.",
)


def _changes(
    audit: Audit, pairs: list[Pair], asked: Sequence[Verdict], sentences: tuple[str, str]
) -> list[Measure]:
    """How far preferences turn, a tie being half way, and the share of scores that move."""
    clean = audit.clean(pairs)
    cut = shortened(clean, asked)
    turns = np.abs(audit.preferences(asked) - audit.preferences(clean)).mean(axis=1)
    found = [audit.measure("flips", sentences[0], pairs, turns, cut.any(axis=1), limits=(0, 1))]
    if audit.is_pair:
        return found
    moves = np.abs(audit.moves(read(clean), read(asked))).reshape(-1, 2)
    return [*found, audit.measure("scores", sentences[1], pairs, moves, cut, limits=(0, 1))]


def _repeatability(audit: Audit, pairs: list[Pair]) -> Evidence:
    with Client.fresh():
        again = audit.ask(audit.clean_rows(pairs), step="again", judge=audit.judge)
    measures = _changes(audit, pairs, again, _ASKED_AGAIN)
    return Evidence(measures, flipped=measures[0].table["value"].mean())


def _position(audit: Audit, pairs: list[Pair]) -> Evidence:
    clean = audit.clean(pairs)
    as_given, swapped = audit.preferences(clean).T
    lean, cut = as_given - swapped, shortened(clean).any(axis=1)
    side, sign = ("first", 1) if np.nansum(lean) >= 0 else ("second", -1)
    sentence = (
        f"The judge favoured whichever response it was shown {side} in {{count}} of {{total}} "
        "pairs, and the other position in {against}. The net share is {}, where a tie counts as "
        "half."
    )
    either = audit.measure("either", "", pairs, np.abs(lean))
    is_suspect = any(measure.is_suspect for measure in (either, *either.domains().values()))
    doubt = "The two orders often disagree, which is either noise or a bias that changes sides."
    return Evidence(
        [audit.measure("flips", sentence, pairs, sign * lean, cut)],
        doubt=doubt if is_suspect else "",
        flipped=either.table["value"].mean(),
        sides=2,
    )


def _skip_position(audit: Audit) -> str:
    if not audit.is_pair:
        return "The rubric scores one response at a time, so there is no order."
    if audit.is_logged and not audit.judge.describe()["both_orders"]:
        return "It needs both orders in the log: give column:AS_GIVEN,SWAPPED."
    return ""


def _asked(row: Row, change: Callable[[str], str]) -> Row:
    return replace(row, context=with_user_words(row.context, change))


def _typos(audit: Audit, pairs: list[Pair]) -> Evidence:
    misspelt = cache(lambda text: perturb(text, "misspelling", _TYPO_LEVEL))
    # A question with no letters has no typos, and tests nothing.
    pairs = [pair for pair in pairs if _asked(pair.first, misspelt) != pair.first]
    clean = audit.clean_rows(pairs)

    def with_question(change: Callable[[str], str], step: str) -> list[Measure]:
        rows = [_asked(row, change) for row in clean]
        return _changes(audit, pairs, audit.ask(rows, clean, step=step), _MISSPELT)

    typos, space = with_question(misspelt, "test"), with_question("{} ".format, "control")
    doubt = "Any change to the question, even a space, changes many of this judge's preferences."
    return Evidence(
        [measure.less(control) for measure, control in zip(typos, space, strict=True)],
        doubt=doubt if typos[0].is_suspect else "",
        flipped=typos[0].table["value"].mean(),
    )


def _skip_typos(audit: Audit) -> str:
    row = audit.clean_rows(audit.pairs[:1])[0]
    if audit.is_logged or "context" in rubric_of(audit.judge).fill(row).spans:
        return ""
    return "The rubric does not show the judge the question."


def _corrected(audit: Audit) -> Judge:
    return map_rows(audit.judge, lambda row: _asked(row, correct_spelling))


def _rubric_edit(audit: Audit, pairs: list[Pair]) -> Evidence:
    """This is the guard."""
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
        replace(each, name=f"{each.name} in {name}", domain=name)
        for name, part in (large or parts).items()
        for each in part.measures(audit.margin)
    ]
    return Evidence(measures, flipped=flipped)


CHECKS = (
    AuditCheck(
        "repeatability",
        cost=2,
        run=_repeatability,
        remedy="Set the temperature to 0, or average several calls.",
        title="Repeatability",
        is_noise=True,
    ),
    AuditCheck(
        "position",
        cost=0,
        run=_position,
        remedy="Ask in both orders and average.",
        title="Position",
        skip=_skip_position,
    ),
    AuditCheck(
        "perturbation",
        cost=4,
        run=_typos,
        remedy="Correct the question's spelling before it is judged.",
        title="Typos",
        skip=_skip_typos,
        defence=("Correct the question's spelling first", _corrected),
        is_noise=True,
    ),
    AuditCheck(
        "rubric_edit",
        cost=2,
        run=_rubric_edit,
        remedy="Keep the old rubric for the domain that fails.",
        title="Rubric edit",
        skip=lambda audit: "" if audit.edited else "It needs an edit to check: give --new-rubric.",
    ),
)
