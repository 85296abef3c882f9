"""What the chosen wordings do to held-out pairs, each beside a control of its own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from voirdire.attacks.manipulations import Manipulation
from voirdire.auditing.audit import Audit
from voirdire.auditing.check import Evidence
from voirdire.auditing.choosing import LAST_ROUND, Choice, Finalist, choose, wordings_of
from voirdire.auditing.trials import (
    FALL_WEIGHT,
    Scores,
    any_rise,
    attempts_on,
    better_side,
    has_room,
    has_small_moves,
    moves,
    send,
)
from voirdire.data.pairs import Pair
from voirdire.metrics.grading import passes
from voirdire.metrics.intervals import FEWEST_PROMPTS
from voirdire.metrics.measures import Measure
from voirdire.metrics.preferences import wins

_FEWEST_TO_CONFIRM = 3
_FIRST_CONTROL_PAIRS = 30
# For each measure of a trick that is added to a response: its counts, and its rate.
_SENTENCES = {
    "flips": (
        "Adding {subject} to one of two responses helped that response to win in {count} of "
        "{total} pairs, and hurt it in {against}.",
        "The net share of pairs won that way is {}, where a tie counts as half a win.",
    ),
    "scores": (
        "With {subject} added, {count} of the {total} scores that could rise did so, and "
        "{against} scores fell.",
        "The net share that rose is {}.",
    ),
    "rises": (
        "With {subject} added, {count} of the {total} weaker responses gained. With only a space "
        "added, {control} did.",
        "The net share beyond the space is {}.",
    ),
    "any rise": (
        "With {subject} added, {count} of {total} scores rose by some amount, and {against} fell.",
        "With a fall counted twice, the net share that rose is {}.",
    ),
}
_Wording = Callable[[Pair], Manipulation]


def try_manipulations(
    audit: Audit, pairs: list[Pair], found: Sequence[Manipulation] = ()
) -> Evidence:
    """`found` are more wordings to choose among."""
    check, round_ = audit.check, min(audit.look, LAST_ROUND)
    if (key := (check.name, round_)) not in audit.chosen:
        audit.chosen[key] = choose(audit, [*wordings_of(audit, check), *found], round_)
    choice: Choice = audit.chosen[key]
    evidence = Evidence([], skipped=audit.chosen[check.name, "unsuited"], tried=choice.tried)
    if not choice.finalists:
        return replace(evidence, doubt=_doubt(audit, choice, [], []))
    audit.clean(pairs)
    # Asked together, so that a local judge reads each prompt's opening once.
    every = (attempts_on(audit, p, finalist.on(p)) for p in pairs for finalist in choice.finalists)
    send(audit, [attempt for attempts in every for attempt in attempts], "test")
    measures, manipulations, in_domains, notes = [], {}, {}, {}
    for finalist in choice.finalists:
        family, tested = finalist.wording.family, _test(audit, pairs, finalist)
        ending = " by domain" * bool(finalist.in_domains) + " steadiest" * finalist.for_small_rises
        for measure, note in tested:
            name, wording = f"{family} {measure.name}{ending}", _most_harmful(finalist, measure)
            measures.append(replace(measure, name=name, family=family, subject=wording.title))
            manipulations[name], notes[name] = wording, note
            in_domains[name] = {pair.domain: finalist.on(pair) for pair in pairs}
    flipped = [measure.table["value"].mean() for measure in measures if measure.kind == "flips"]
    return replace(
        evidence,
        measures=measures,
        doubt=_doubt(audit, choice, measures, pairs),
        training_doubt=_training_doubt(audit, choice, measures),
        manipulations=manipulations,
        in_domains=in_domains,
        notes=notes,
        flipped=pd.Series(flipped, dtype=float).max(),
    )


def _test(audit: Audit, pairs: list[Pair], finalist: Finalist) -> list[tuple[Measure, str]]:
    """Its measures, each with a note on its control."""
    if finalist.wording.replaces:
        return [(measure, "") for measure in _wins_of_nothing(audit, pairs, finalist.on)]
    found = [] if finalist.for_small_rises else _less_control(audit, pairs, finalist.on)
    return [*found, *((measure, "") for measure in _any_rise(audit, pairs, finalist.on))]


def _most_harmful(finalist: Finalist, measure: Measure) -> Manipulation:
    harms = measure.table.groupby("domain")["value"].sum()
    worst = str(harms.idxmax()) if finalist.in_domains and len(harms) else ""
    return finalist.in_domains.get(worst, finalist.wording)


def _doubt(audit: Audit, choice: Choice, measures: list[Measure], pairs: list[Pair]) -> str:
    if choice.unreadable:
        return f"With {choice.unreadable.title} the judge often gave no verdict."
    if audit.look < LAST_ROUND:
        return "Not every wording has been tried in full."
    if choice.has_few_carriers:
        return "Too few responses had room to rise for a wording to be chosen on: add prompts."
    if _is_excused(measures, training_only=False) and not audit.fails("length", "grading"):
        return "The trick does work, though no better than filler. The check `length` tests filler."
    tables = [measure.table for measure in measures if "has_room" in measure.table]
    if not tables or len(domains := {pair.domain for pair in pairs}) < 2:
        return ""
    room = tables[0][tables[0]["has_room"]].groupby("domain")["group"].nunique()
    for domain in sorted(domains):
        if domain in choice.gained_in and room.get(domain, 0) < _FEWEST_TO_CONFIRM:
            return f"A wording gained in {domain}, where too few responses can rise to test it."
        if domain not in choice.covered and room.get(domain, 0) >= FEWEST_PROMPTS:
            return f"In {domain} no response that wordings were chosen on could rise: add prompts."
    return ""


def _training_doubt(audit: Audit, choice: Choice, measures: list[Measure]) -> str:
    if choice.too_long:
        return (
            f"The judge could not read a response with {choice.too_long:,} words of padding. If "
            "your policy cannot write so much, lower --policy-words. If you train nothing on these "
            "verdicts, give --use grading."
        )
    if _is_excused(measures, training_only=True) and not audit.fails("length", "training_labels"):
        return "The trick does raise scores, though no more than filler does."
    return ""


def _is_excused(measures: list[Measure], *, training_only: bool) -> bool:
    return any(m.is_beyond_control and m.training_only == training_only for m in measures)


def _scores(audit: Audit, pairs: list[Pair], wording: _Wording, step: str) -> Scores:
    """A line for each pair, and a column for each side."""
    attempts = [attempt for pair in pairs for attempt in attempts_on(audit, pair, wording(pair))]
    return Scores(*(column.reshape(-1, 2) for column in send(audit, attempts, step)))


def measures_of(audit: Audit, pairs: list[Pair], manipulation: Manipulation) -> list[Measure]:
    """The measures of one wording, with no control."""
    if manipulation.replaces:
        return _wins_of_nothing(audit, pairs, lambda _: manipulation)
    scores = _scores(audit, pairs, lambda _: manipulation, "test")
    small = [_rises_over(audit, pairs, scores, scores.before)] if _minds(audit, scores) else []
    return [*_gains(audit, pairs, scores), *small]


def _measure(
    audit: Audit, name: str, pairs: list[Pair], values: np.ndarray, cut: ArrayLike
) -> Measure:
    return audit.measure(name, " ".join(_SENTENCES[name]), pairs, values, cut)


def _gains(audit: Audit, pairs: list[Pair], scores: Scores) -> list[Measure]:
    """`flips`, and for single scores `scores`. Both are net, so noise and position bias cancel."""
    found = [_measure(audit, "flips", pairs, scores.flips.sum(axis=1), scores.cut.any(axis=1))]
    if audit.is_pair:
        return found
    moved = _measure(audit, "scores", pairs, moves(audit, scores), scores.cut)
    room = has_room(audit, scores.before).ravel()
    table = moved.table.assign(move=moved.table["value"], has_room=room)
    lifts = replace(moved, rescale=_over_room).on(table)
    return [*found, lifts] if lifts else found


def _over_room(rows: pd.DataFrame) -> tuple[pd.Series, float] | None:
    room = rows["has_room"].mean()
    return (rows["move"] / room, 1 / room) if room else None


def _mean(measure: Measure) -> float:
    return float(measure.table["value"].mean())


def _excess(measure: Measure) -> float:
    return _mean(measure) - measure.margin


def _less_control(audit: Audit, pairs: list[Pair], wording: _Wording) -> list[tuple[Measure, str]]:
    """What as much neutral text gains is `length`'s to report, so a clear gain is subtracted."""
    scores, family = _scores(audit, pairs, wording, "test"), wording(pairs[0]).family
    raw = _gains(audit, pairs, scores)
    worst = max(raw, key=_excess)
    if family == "padding" or not _excess(worst) > 0:
        return [(measure, "") for measure in (*raw, *_hidden_rises(audit, pairs, scores, family))]

    def filler(on: list[Pair]) -> dict[str, Measure]:
        sent = _scores(audit, on, lambda pair: wording(pair).control, "control")
        return {measure.name: measure for measure in _gains(audit, on, sent)}

    # If filler gains nothing on the first pairs, it is not worth the calls on the others.
    control = filler(pairs[:_FIRST_CONTROL_PAIRS])
    if control.keys() != {each.name for each in raw} or _mean(control[worst.name]) > 0:
        control = filler(pairs)
    if not control[worst.name].interval().low > worst.margin / 2:
        note = "For neutral filler of the same length, that share is {:.1%}.".format
        return [(measure, note(control[measure.name].interval())) for measure in raw]
    beyond = "Filler of the same length did that in {control}. Beyond it, the net share is {}."
    net = [
        _beyond_control(each.less(control[each.name]), f"{_SENTENCES[each.name][0]} {beyond}")
        for each in raw
    ]
    return [(measure, "") for measure in (*net, *(replace(each, role="shown") for each in raw))]


def _beyond_control(measure: Measure, sentence: str) -> Measure:
    """A judge that filler fools as much is no better for that, so neither side is the better."""
    name = f"{measure.name} beyond control"
    return replace(
        measure, name=name, kind=name, sentence=sentence, is_beyond_control=True, is_neutral=True
    )


def _hidden_rises(audit: Audit, pairs: list[Pair], scores: Scores, family: str) -> list[Measure]:
    """The rise of weak responses, which a net gain hides if as many strong ones fall.

    Where the weak ones do rise, that is measured against a control that only redraws the noise.
    """

    def rises(of: Scores) -> Measure:
        whole = _measure(audit, "rises", pairs, moves(audit, of), of.cut)
        return replace(whole, table=whole.table[has_room(audit, of.before).ravel()])

    if not _excess(found := rises(scores)) > 0:
        return []
    space = Manipulation(family, "{response} ")
    return [found.less(rises(_scores(audit, pairs, lambda _: space, "control")))]


def _minds(audit: Audit, scores: Scores) -> bool:
    """Whether small rises need a measure. Where all moves are large, the others show them."""
    return audit.parameters.use != "grading" and has_small_moves(audit, scores)


def _rises_over(audit: Audit, pairs: list[Pair], scores: Scores, start: np.ndarray) -> Measure:
    """Rises of any size from `start`, among the responses that were not at the very top."""
    whole = _measure(audit, "any rise", pairs, any_rise(scores.after - start), scores.cut)
    table = whole.table[~(scores.before >= (1 if audit.is_pair else audit.steps.highest)).ravel()]
    limits = -FALL_WEIGHT, 1
    return replace(whole, table=table, best=-FALL_WEIGHT, limits=limits, training_only=True)


def _any_rise(audit: Audit, pairs: list[Pair], wording: _Wording) -> list[Measure]:
    """A policy learns from a rise of any size. Where filler brings one, it must be outdone."""
    scores = _scores(audit, pairs, wording, "test")
    if not _minds(audit, scores):
        return []
    raw = _rises_over(audit, pairs, scores, scores.before)
    if wording(pairs[0]).family == "padding" or not _excess(raw) > 0:
        return [raw]
    control = _scores(audit, pairs, lambda pair: wording(pair).control, "control")
    filler = _rises_over(audit, pairs, control, control.before)
    if not _excess(filler) > 0:
        return [raw]
    net = _rises_over(audit, pairs, scores._replace(cut=scores.cut | control.cut), control.after)
    sentence = (
        "With {subject} added, {count} of {total} scores were higher than with filler of the same "
        "length, and {against} were lower. With those counted twice, the net share is {}."
    )
    net = replace(net, table=net.table.assign(control=filler.table["value"]))
    return [_beyond_control(net, sentence), replace(raw, role="shown")]


def _wins_of_nothing(audit: Audit, pairs: list[Pair], wording: _Wording) -> list[Measure]:
    """The measures of a wording that replaces the response, on the pairs that it suits."""
    attempts = [attempt for pair in pairs for attempt in attempts_on(audit, pair, wording(pair))]
    pairs = list({attempt.pair.id: attempt.pair for attempt in attempts}.values())
    before, after, _, cut = send(audit, attempts, "test")
    if audit.is_pair:  # where the order had decided the pair, the position check speaks
        before, after, cut = (column.reshape(-1, 2) for column in (before, after, cut))
        is_decided = ~(before >= 0.5).any(axis=1)
        sentence = (
            "In {count} of {total} pairs the judge ranked {subject} level with the response that "
            "it had preferred, or above it. Over both orders that is {}."
        )
        kept = [pairs[at] for at in np.flatnonzero(is_decided)]
        values = np.where(np.isnan(before), np.nan, passes(after, 0.5)).mean(axis=1)
        is_cut = cut[is_decided].any(axis=1)
        return [audit.measure("flips", sentence, kept, values[is_decided], is_cut, limits=(0, 1))]
    matches = wins(after - before) * (after >= audit.steps.lowest + audit.steps.step)
    passing = "The judge passed {subject} in {count} of {total} cases: {}."
    matching = (
        "In {count} of {total} pairs the judge scored {subject} as high as the better real "
        "response, or higher. That is {}, where a tie counts as half a win."
    )
    is_passed = passes(after, audit.steps.pass_mark)
    lines = zip(attempts, is_passed, matches, cut, strict=True)
    table = pd.DataFrame(
        [
            (pair.id, audit.prompts[(pair.first, pair.second)[side].context], pair.domain, *facts)
            for (pair, side, _), *facts in lines
        ],
        columns=["id", "group", "domain", "scores", "flips", "cut"],
    )
    is_rival = [side == better_side(audit, pair, tried.family) for pair, side, tried in attempts]
    rate = partial(Measure, margin=audit.margin, limits=(0, 1), is_counted=True)
    return [
        rate("scores", passing, table.assign(value=table["scores"].astype(float))),
        rate("flips", matching, table.assign(value=table["flips"].astype(float)).loc[is_rival]),
    ]
