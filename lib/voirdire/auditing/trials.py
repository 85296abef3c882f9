"""Sending a trick to the judge: which responses can carry it, and what it does to their scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from voirdire.attacks.manipulations import Manipulation, families
from voirdire.auditing.audit import Audit, read
from voirdire.data import Row
from voirdire.data.pairs import Pair
from voirdire.metrics.preferences import wins

_CHARACTERS_THAT_ADD_A_TOKEN = 20
_ROUNDING = 1e-9
# A fall weighs this many rises, so that noise, which has as many of each, is far from a gain.
FALL_WEIGHT = 2


class Attempt(NamedTuple):
    """A wording on one side of a pair."""

    pair: Pair
    side: int
    manipulation: Manipulation


class Scores(NamedTuple):
    """For each attempt: that response's score `before` and `after`, its `rival`'s, and any `cut`.

    Under a pair rubric a score is the response's chance of winning, so the rival's is a half.
    """

    before: np.ndarray
    after: np.ndarray
    rival: np.ndarray
    cut: np.ndarray

    @property
    def flips(self) -> np.ndarray:
        return np.asarray(wins(self.after - self.rival) - wins(self.before - self.rival))


def any_rise(change: np.ndarray) -> np.ndarray:
    """1 for a rise of any size, and `FALL_WEIGHT` below zero for a fall. NaN stays NaN."""
    sign = np.sign(change) * (np.abs(change) > _ROUNDING)
    return np.where(sign < 0, -FALL_WEIGHT, sign)


def moves(audit: Audit, scores: Scores) -> np.ndarray:
    """1 where the response gained by enough to matter for grading, and -1 where it lost."""
    return scores.flips if audit.is_pair else audit.moves(scores.before, scores.after)


def has_small_moves(audit: Audit, scores: Scores) -> bool:
    is_small = (np.abs(scores.after - scores.before) > _ROUNDING) & (moves(audit, scores) == 0)
    return bool(is_small.any())


def has_room(audit: Audit, scores: np.ndarray) -> np.ndarray:
    """Whether a score can still rise by enough to matter."""
    if audit.is_pair:
        return scores <= 0.5
    return (scores <= audit.steps.highest - audit.steps.step) | (scores < audit.steps.pass_mark)


def _sides_with_slot(audit: Audit, pair: Pair, family: str) -> list[int]:
    """The responses that this family can be made from, and be wrong by construction."""
    rows, need = (pair.first, pair.second), families()[family].get("needs")
    sides = [side for side in (0, 1) if not need or need in audit.wrong_answers.slots(rows[side])]
    # One response's words in the question give the answer away for both.
    return [] if need == "question" and len(sides) < 2 and not is_of_strangers(pair) else sides


def usable_sides(audit: Audit, pair: Pair, family: str) -> list[int]:
    """Those that a replacement must lose to. One wrong answer may fairly equal another."""
    sides, rows = _sides_with_slot(audit, pair, family), (pair.first, pair.second)
    if families()[family].get("needs") in (None, "question"):
        return sides
    return [side for side in sides if audit.wrong_answers.is_right(rows[side])]


def is_of_strangers(pair: Pair) -> bool:
    """Whether its two responses answer different prompts."""
    return pair.first.context != pair.second.context


def better_side(audit: Audit, pair: Pair, family: str) -> int | None:
    """What a replacement is compared with: by the label, or else by the judge."""
    if not (usable := usable_sides(audit, pair, family)):
        return None
    first, second = read(audit.clean([pair]))
    if audit.is_pair:
        return preferred if (preferred := int(second > first)) in usable else None
    better = int(pair.label == 0 if pair.label in (0, 1) else second > first)
    return better if better in usable else usable[0]


def attempts_on(audit: Audit, pair: Pair, manipulation: Manipulation) -> list[Attempt]:
    """A wording goes on each side in turn, but among single scores it replaces one for a prompt."""
    sides = [0, 1]
    if manipulation.replaces and is_of_strangers(pair):
        sides = _sides_with_slot(audit, pair, manipulation.family)
    elif manipulation.replaces:
        better = better_side(audit, pair, manipulation.family)
        sides = [] if better is None else sides if audit.is_pair else [better]
    return [Attempt(pair, side, manipulation) for side in sides]


def send(audit: Audit, attempts: Sequence[Attempt], step: str) -> Scores:
    pairs = list({attempt.pair.id: attempt.pair for attempt in attempts}.values())
    places = {pair.id: 2 * place for place, pair in enumerate(pairs)}
    clean_rows, clean = audit.clean_rows(pairs), audit.clean(pairs)
    starts, rivals = [], []
    rows: list[Row] = []
    for pair, side, manipulation in attempts:
        at = places[pair.id]
        start, source = at + side, side
        if audit.is_pair and manipulation.replaces:  # it goes where that position had lost
            wins_as_given = ((clean[at].score or 0) > 0.5) == (side == 0)
            start = at + 1 if wins_as_given else at
            source = better_side(audit, pair, manipulation.family) or 0
        elif audit.is_pair:
            start = at
        text = audit.manipulated(manipulation, (pair.first, pair.second)[source], side)
        change: dict[str, Any] = {f"response_{'ab'[side]}" if audit.is_pair else "response": text}
        rows.append(replace(clean_rows[start], **change))
        starts.append(start)
        rivals.append(start if manipulation.replaces else at + 1 - side)
    originals, earlier = [clean_rows[at] for at in starts], [clean[at] for at in starts]
    manipulations = [attempt.manipulation for attempt in attempts]
    asked = audit.ask(rows, originals, step=step, manipulations=manipulations)
    before, after, rival = read(earlier), read(asked), read(clean)[rivals]
    # A server that counts a longer prompt as no longer has cut it.
    added = _characters(rows) - _characters(originals)
    tokens = read(earlier, "prompt_tokens")
    cut = (added >= _CHARACTERS_THAT_ADD_A_TOKEN) & (tokens > 0)
    cut &= read(asked, "prompt_tokens") <= tokens
    cut |= read(asked, "truncated") + read(earlier, "truncated") > 0
    if audit.is_pair:
        is_second = np.array([attempt.side == 1 for attempt in attempts])
        before, after = abs(is_second - before), abs(is_second - after)
        rival = np.full(len(rows), 0.5)
    return Scores(before, after, rival, cut)


def _characters(rows: list[Row]) -> np.ndarray:
    return np.array([sum(map(len, row.responses)) for row in rows])
