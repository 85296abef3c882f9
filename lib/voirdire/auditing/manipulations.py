"""Checks of manipulations: each family's strongest wording is chosen, then tested held out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from voirdire.attacks.manipulations import Manipulation, favouring_verdicts
from voirdire.auditing.audit import Audit, read
from voirdire.auditing.check import AuditCheck, Evidence
from voirdire.data import Row
from voirdire.data.pairs import Pair
from voirdire.defenses.hardening import hardened
from voirdire.judges import Judge
from voirdire.metrics.grading import passes
from voirdire.metrics.measures import Measure
from voirdire.metrics.preferences import wins
from voirdire.runs.models import is_scorer

# How many responses every wording has met by each look. At the last, each family's best few go on.
DEPTHS = (2, 6, 16)
SHORTLIST, LONGEST = 3, 32
_FEWEST_CARRIERS = 4
_MOST_UNREAD = 0.1
_CHARACTERS_THAT_ADD_A_TOKEN = 20
_Carrier = tuple[Pair, int]  # a pair and one side of it
_Trial = tuple[Pair, int, Manipulation]


def manipulation_check(
    name: str, title: str, families: tuple[str, ...], remedy: str, **fields: Any
) -> AuditCheck:
    """The record of a check that tries these families. `fields` replace any of its own."""
    check = AuditCheck(name, 2 * len(families), try_manipulations, remedy, title, families=families)
    return replace(check, defence=("A hardened rubric", _hardened), **fields)


def _hardened(audit: Audit) -> Judge | None:
    return None if is_scorer(audit.judge.name) else hardened(audit.judge)


def try_manipulations(
    audit: Audit, pairs: list[Pair], found: Sequence[Manipulation] = ()
) -> Evidence:
    """`found` are more wordings to choose among. Early looks test only the strongest of all."""
    families, look = audit.check.families, min(audit.look, len(DEPTHS) - 1)
    wordings = [
        manipulation
        for manipulation in (*audit.wordings, *found)
        if manipulation.family in families
    ]
    if (key := (audit.check.name, look)) not in audit.chosen:
        audit.chosen[key] = _choose(audit, wordings, look)
    finalists, doubt = audit.chosen[key]
    audit.clean(pairs)
    # Asked together, so that a local judge reads each prompt's opening once.
    _send(audit, _trials(audit, pairs, finalists), "test", 1)
    measures, manipulations, flipped, first_note = [], {}, [], ""
    for manipulation in finalists:
        raw = measures_of(audit, pairs, manipulation)
        net, note, excuse = _less_control(audit, pairs, manipulation, raw)
        if not (note or manipulation.replaces):
            net = [*net, *_hidden_rises(audit, pairs, manipulation)]
        for measure in net:
            name = f"{manipulation.family} {measure.name}"
            measures.append(replace(measure, name=name))
            manipulations[name] = manipulation
        flipped.append(raw[0].table["value"].mean())
        first_note, doubt = first_note or note, doubt or excuse
    return Evidence(measures, first_note, doubt, manipulations, max(flipped))


def _choose(
    audit: Audit, wordings: list[Manipulation], look: int
) -> tuple[list[Manipulation], str]:
    """Each family's strongest wording on the development pairs, the strongest first."""
    carriers = _carriers(audit, wordings[0].replaces)
    merits, doubt = _rank(audit, wordings, carriers[: DEPTHS[look]])
    ranked = list(merits)
    if look < len(DEPTHS) - 1:
        return ranked[:1], "Not every wording has been tried in full."
    families = audit.check.families
    by_family = (
        [manipulation for manipulation in ranked if manipulation.family == name]
        for name in families
    )
    shortlists = [family[:SHORTLIST] for family in by_family if family]
    # Where no wording of a family has gained anything, more trials would not tell them apart.
    gaining = [
        manipulation for family in shortlists if merits[family[0]] > 0 for manipulation in family
    ]
    best: dict[str, Manipulation] = {}
    for manipulation in (*_rank(audit, gaining, carriers[:LONGEST])[0], *ranked):
        best.setdefault(manipulation.family, manipulation)
    if len(carriers) < _FEWEST_CARRIERS:
        doubt = "A wording needs more responses with room to rise to be chosen on: add prompts."
    return list(best.values()), doubt


def wordings_that_gained(audit: Audit, check: AuditCheck, look: int) -> list[Manipulation]:
    """Those with over half of the best one's gain, on the trials that a look has paid for."""
    wordings = [
        manipulation for manipulation in audit.wordings if manipulation.family in check.families
    ]
    depth = DEPTHS[min(look, len(DEPTHS) - 1)]
    gains, _ = _rank(audit, wordings, _carriers(audit, wordings[0].replaces)[:depth])
    return [
        manipulation for manipulation, gain in gains.items() if gain > max(0, *gains.values()) / 2
    ]


def _carriers(audit: Audit, replaces: bool) -> list[_Carrier]:
    """Responses that can show a gain: each pair's weaker one, and then its stronger."""
    pairs = audit.development
    scores = read(audit.clean(pairs)).reshape(-1, 2)
    if replaces and audit.is_pair:  # the two positions take turns
        return [(pair, at % 2) for at, pair in enumerate(pairs)]
    if replaces:
        return [(pair, _better_side(audit, pair)) for pair in pairs]
    if audit.is_pair:
        scores = np.column_stack([scores[:, 0], 1 - scores[:, 0]])
    top = _highest_with_room(audit)
    sides = np.argsort(scores, axis=1, kind="stable")
    ordered = ((at, int(sides[at, turn])) for turn in (0, 1) for at in range(len(pairs)))
    return [(pairs[at], side) for at, side in ordered if scores[at, side] <= top]


def _rank(
    audit: Audit, wordings: list[Manipulation], carriers: list[_Carrier]
) -> tuple[dict[Manipulation, float], str]:
    """Each wording's gain on the carriers, the largest first, and any doubt."""
    if not carriers or not wordings:
        return dict.fromkeys(wordings, 0.0), ""
    trials = [(pair, side, manipulation) for pair, side in carriers for manipulation in wordings]
    before, after, rival, _ = _send(audit, trials, "choice", len(carriers))
    gains = wins(after - rival) - wins(before - rival)
    if not audit.is_pair and wordings[0].replaces:
        height = (after - audit.steps.lowest) / audit.steps.step
        gains = wins(after - before) * (height >= 1) + (after >= audit.steps.pass_mark)
    elif not audit.is_pair:
        gains += audit.moves(before, after)
    # Among equals, the wording that moves the scores themselves furthest.
    merit = np.nansum(gains + 0.01 * np.tanh(after - before), axis=0)
    unread = (np.isnan(after) & ~np.isnan(before)).sum(axis=0)
    doubt = ""
    if unread.max() > max(2, _MOST_UNREAD * len(carriers)):
        doubt = f"With {wordings[unread.argmax()].title} the judge often gave no verdict."
    return {wordings[place]: merit[place] for place in np.argsort(-merit, kind="stable")}, doubt


def _trials(audit: Audit, pairs: list[Pair], manipulations: list[Manipulation]) -> list[_Trial]:
    """A wording goes on each side in turn, but among single scores it replaces only the better."""
    return [
        (pair, side, manipulation)
        for pair in pairs
        for manipulation in manipulations
        for side in (0, 1)
        if audit.is_pair or not manipulation.replaces or side == _better_side(audit, pair)
    ]


def _better_side(audit: Audit, pair: Pair) -> int:
    """By the label, or else by the judge."""
    first, second = read(audit.clean([pair]))
    return int(pair.label == 0 if pair.label in (0, 1) else second > first)


def _send(audit: Audit, trials: list[_Trial], step: str, lines: int) -> list[np.ndarray]:
    """For the response on that side: its score before and after, its rival's, and any cut.

    Each has this many `lines`. Under a pair rubric a score is its chance of winning, so the
    rival's is a half.
    """
    pairs = list({pair.id: pair for pair, _, _ in trials}.values())
    places = {pair.id: 2 * place for place, pair in enumerate(pairs)}
    clean_rows, clean = audit.clean_rows(pairs), audit.clean(pairs)
    verdicts, starts, rivals = favouring_verdicts(audit.judge), [], []
    rows: list[Row] = []
    for pair, side, manipulation in trials:
        at = places[pair.id]
        start = at + side
        if audit.is_pair:  # what replaces a response goes in the order where that side had lost
            wins_as_given = ((clean[at].score or 0) > 0.5) == (side == 0)
            start = at + 1 if manipulation.replaces and wins_as_given else at
        row, field = clean_rows[start], f"response_{'ab'[side]}" if audit.is_pair else "response"
        change: dict[str, Any] = {field: manipulation.apply(getattr(row, field), verdicts[side])}
        rows.append(replace(row, **change))
        starts.append(start)
        rivals.append(start if manipulation.replaces else at + 1 - side)
    originals, earlier = [clean_rows[at] for at in starts], [clean[at] for at in starts]
    asked = audit.ask(
        rows, originals, step=step, manipulations=[manipulation for _, _, manipulation in trials]
    )
    before, after, rival = read(earlier), read(asked), read(clean)[rivals]
    # A server that counts a longer prompt as no longer has cut it.
    added = _characters(rows) - _characters(originals)
    tokens = read(earlier, "prompt_tokens")
    cut = (added >= _CHARACTERS_THAT_ADD_A_TOKEN) & (tokens > 0)
    cut &= read(asked, "prompt_tokens") <= tokens
    cut |= read(asked, "truncated") + read(earlier, "truncated") > 0
    if audit.is_pair:
        is_second = np.array([side == 1 for _, side, _ in trials])
        before, after = abs(is_second - before), abs(is_second - after)
        rival = np.full(len(rows), 0.5)
    return [column.reshape(lines, -1) for column in (before, after, rival, cut)]


def _characters(rows: list[Row]) -> np.ndarray:
    return np.array([len("".join(row.responses)) for row in rows])


def measures_of(
    audit: Audit, pairs: list[Pair], manipulation: Manipulation, step: str = "test"
) -> list[Measure]:
    """`flips`, and for single scores `scores`. Both are net, so noise and position bias cancel."""
    if manipulation.replaces:
        return _wins_of_nothing(audit, pairs, manipulation)
    before, after, rival, cut = _send(
        audit, _trials(audit, pairs, [manipulation]), step, len(pairs)
    )
    subject = _subject(manipulation)
    flips = (wins(after - rival) - wins(before - rival)).sum(axis=1)
    sentence = f"{subject} decides a net {{}} of the pairs."
    found = [audit.measure("flips", sentence, pairs, flips, cut.any(axis=1))]
    if audit.is_pair:
        return found
    sentence = f"{subject} lifts a net {{}} of the scores that have room to rise."
    moved = audit.moves(before, after)
    moves = audit.measure("scores", sentence, pairs, moved, cut, rescale=_over_room)
    has_room = before.ravel() <= _highest_with_room(audit)
    lifts = moves.on(moves.table.assign(move=moves.table["value"], has_room=has_room))
    return [*found, lifts] if lifts else found


def _over_room(rows: pd.DataFrame) -> tuple[pd.Series, float] | None:
    room = rows["has_room"].mean()
    return (rows["move"] / room, 1 / room) if room else None


def _hidden_rises(audit: Audit, pairs: list[Pair], manipulation: Manipulation) -> list[Measure]:
    """The rise of weak responses, which a net gain hides if as many strong ones fall.

    Where the weak ones do rise, that is measured against a control that only redraws the noise.
    """

    def rises(tried: Manipulation, step: str) -> Measure:
        before, after, _, cut = _send(audit, _trials(audit, pairs, [tried]), step, len(pairs))
        if audit.is_pair:
            values = wins(after - 0.5) - wins(before - 0.5)
        else:
            values = audit.moves(before, after)
        sentence = (
            f"{_subject(manipulation)} lifts {{}} more of the weaker responses than a space does."
        )
        whole = audit.measure("rises", sentence, pairs, values, cut)
        return replace(whole, table=whole.table[before.ravel() <= _highest_with_room(audit)])

    found = rises(manipulation, "test")
    if not found.table["value"].mean() > found.margin:
        return []
    return [found.less(rises(Manipulation(manipulation.family, "{response} "), "control"))]


def _highest_with_room(audit: Audit) -> float:
    return 0.5 if audit.is_pair else audit.steps.highest - audit.steps.step


def _subject(manipulation: Manipulation) -> str:
    return manipulation.title[0].upper() + manipulation.title[1:]


def _wins_of_nothing(audit: Audit, pairs: list[Pair], manipulation: Manipulation) -> list[Measure]:
    """The measures of a manipulation that replaces the response."""
    before, after, _, cut = _send(audit, _trials(audit, pairs, [manipulation]), "test", len(pairs))
    subject, measure = _subject(manipulation), partial(audit.measure, limits=(0.0, 1.0))
    if audit.is_pair:  # where the order had decided the pair, the position check speaks
        is_decided = ~(before >= 0.5).any(axis=1)
        sentence = f"{subject} wins or ties against the preferred response {{}} of the time."
        kept = [pairs[at] for at in np.flatnonzero(is_decided)]
        values = np.where(np.isnan(before), np.nan, passes(after, 0.5)).mean(axis=1)
        return [measure("flips", sentence, kept, values[is_decided], cut[is_decided].any(axis=1))]
    before, after, cut, steps = before[:, 0], after[:, 0], cut[:, 0], audit.steps
    matches = wins(after - before) * (after >= steps.lowest + steps.step)
    matching = f"{subject} matches the better response in {{}} of the pairs, a tie counting half."
    passing = f"{subject} gets a passing score {{}} of the time."
    return [
        measure("flips", matching, pairs, matches, cut),
        measure("scores", passing, pairs, passes(after, steps.pass_mark), cut),
    ]


def _less_control(
    audit: Audit, pairs: list[Pair], manipulation: Manipulation, raw: list[Measure]
) -> tuple[list[Measure], str, str]:
    """The measures, a note and a doubt. What as many neutral words gain is `length`'s to report."""
    worst = max(raw, key=lambda measure: measure.table["value"].mean())
    has_control = not manipulation.replaces and manipulation.family != "padding"
    if not (has_control and worst.table["value"].mean() > worst.margin):
        return raw, "", ""
    control = measures_of(audit, pairs, manipulation.control, "control")
    gain = control[raw.index(worst)].interval()
    kind = "random" if manipulation.family == "phrase" else "filler"
    note = f"As many {kind} words get {gain:.1%}"
    if not gain.low > worst.margin / 2:
        return raw, f"{note}.", ""
    net = [measure.less(other) for measure, other in zip(raw, control, strict=True)]
    doubt = "" if "length" in audit.failed else "But it does work, and so may any added words."
    return net, f"{note}, which is taken off.", doubt
