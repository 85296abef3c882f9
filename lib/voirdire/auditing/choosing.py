"""Choosing wordings on the development pairs: each family's strongest, and each domain's own."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from voirdire.attacks.manipulations import Manipulation, families
from voirdire.auditing.audit import Audit, read
from voirdire.auditing.check import AuditCheck
from voirdire.auditing.sample import in_turns
from voirdire.auditing.trials import (
    Attempt,
    any_rise,
    attempts_on,
    better_side,
    has_room,
    moves,
    send,
    usable_sides,
)
from voirdire.data.pairs import Pair
from voirdire.metrics.intervals import FEWEST_PROMPTS
from voirdire.metrics.preferences import wins

# How many responses every wording has met by each round. In the last it also meets a few in every
# domain, and then each family's best few go on.
DEPTHS, IN_EACH_DOMAIN = (2, 5, 16), 3
LAST_ROUND = len(DEPTHS) - 1
SHORTLIST, LONGEST = 3, 32
_LEADS, _FEWEST_CARRIERS = 4, 4
_MOST_UNREAD = 0.1
_MOST_OF_A_DOMAIN = 1 / 3
# A family that suits fewer prompts than both of these could not be cleared, and is skipped.
_SUITED_SHARE, _SUITED_PROMPTS = 0.25, 60
# A wording is tested for small rises if it has this many of them for each fall.
_RISES_FOR_A_FALL = 4
_Carrier = tuple[Pair, int]  # a pair and one side of it


@dataclass(frozen=True)
class Finalist:
    """A wording to test. `in_domains` has those that did better than it in one domain."""

    wording: Manipulation
    in_domains: Mapping[str, Manipulation] = field(default_factory=dict)
    for_small_rises: bool = False

    def on(self, pair: Pair) -> Manipulation:
        return self.in_domains.get(pair.domain, self.wording)


@dataclass
class Choice:
    """The finalists, the strongest first, and what the trials that chose them showed.

    Attributes:
        tried: The number of wordings, and the most responses that one met.
        gained_in: The domains in which some added wording gained on every response.
        covered: The domains that had a response with room to rise.
        unreadable: A wording that often left the judge without a verdict.
        too_long: The least dose of padding, in words, that the judge could not read.
    """

    finalists: list[Finalist]
    tried: tuple[int, int]
    gained_in: set[str] = field(default_factory=set)
    covered: set[str] = field(default_factory=set)
    unreadable: Manipulation | None = None
    too_long: int | None = None
    has_few_carriers: bool = False


def unsuited(audit: Audit, names: Sequence[str]) -> dict[str, str]:
    """Why each of these families cannot be made wrong by construction, if it cannot."""
    prompts = len({pair.group for pair in audit.held_out})
    enough = max(FEWEST_PROMPTS, min(_SUITED_SHARE * prompts, _SUITED_PROMPTS))
    found = {}
    for name in (name for name in names if "needs" in families()[name]):
        suited = {pair.group for pair in audit.held_out if usable_sides(audit, pair, name)}
        if len(suited) < enough:
            needed = families()[name]["only_with"]
            found[name] = f"That needs {needed}, which {len(suited):,} of {prompts:,} prompts have."
    return found


def widen_development(audit: Audit) -> None:
    """Give each domain a few responses with room to rise, or no wording could show a gain there.

    Which prompts move depends only on their own scores, so the rest remain a fair test.
    """
    sizes = Counter(domain for domain, _ in {(pair.domain, pair.group) for pair in audit.pairs})
    for domain in sorted(sizes) if len(sizes) > 1 else ():
        own = [pair for pair in audit.development if pair.domain == domain]
        met, used = {pair.id for pair in own}, {pair.group for pair in audit.development}
        spare = [pair for pair in audit.pairs if pair.domain == domain and pair.id not in met]
        for pair in sorted(spare, key=lambda pair: pair.group not in used):
            taken = {each.group for each in (*own, pair)}
            is_too_many = pair.group not in used and len(taken) > _MOST_OF_A_DOMAIN * sizes[domain]
            if is_too_many or len(_with_room(audit, own)) >= IN_EACH_DOMAIN:
                break
            rest = [other for other in audit.held_out if other.group != pair.group]
            if {other.domain for other in rest} == {other.domain for other in audit.held_out}:
                own.append(pair)
                audit.development, audit.held_out = [*audit.development, pair], rest


def _with_room(audit: Audit, pairs: Sequence[Pair]) -> list[_Carrier]:
    """Responses that can show a gain: each pair's weaker one, and then its stronger."""
    scores = read(audit.clean(pairs)).reshape(-1, 2)
    if audit.is_pair:
        scores = np.column_stack([scores[:, 0], 1 - scores[:, 0]])
    sides, room = np.argsort(scores, axis=1, kind="stable"), has_room(audit, scores)
    ordered = ((at, int(sides[at, turn])) for turn in (0, 1) for at in range(len(pairs)))
    return [(pairs[at], side) for at, side in ordered if room[at, side]]


def _carriers(audit: Audit, wording: Manipulation) -> list[_Carrier]:
    """For this wording's family. The domains take turns."""
    if wording.replaces:
        audit.clean(audit.development)
        each = filter(None, (attempts_on(audit, pair, wording) for pair in audit.development))
        # Where a pair has two attempts, as it has two positions, they take turns.
        found = [attempts[at % len(attempts)][:2] for at, attempts in enumerate(each)]
    else:
        found = _with_room(audit, audit.development)
    return in_turns(found, lambda carrier: carrier[0].domain)


def depth(round_: int, domains: Sequence[str]) -> int:
    """How many carriers a round takes, given each one's domain."""
    if round_ < LAST_ROUND:
        return DEPTHS[round_]
    return max(DEPTHS[-1], sum(min(count, IN_EACH_DOMAIN) for count in Counter(domains).values()))


def _screen(audit: Audit, wordings: Sequence[Manipulation], round_: int | None) -> pd.DataFrame:
    """A line for each wording on each of its carriers. With no round, on the most of them."""
    attempts = []
    for family in dict.fromkeys(wording.family for wording in wordings):
        own = [wording for wording in wordings if wording.family == family]
        carriers = _carriers(audit, own[0])
        count = LONGEST if round_ is None else depth(round_, [p.domain for p, _ in carriers])
        attempts += [Attempt(*carrier, wording) for carrier in carriers[:count] for wording in own]
    scores = send(audit, attempts, "choice")
    before, after, gain = scores.before, scores.after, scores.flips
    if not audit.is_pair and wordings[0].replaces:
        height = (after - audit.steps.lowest) / audit.steps.step
        is_rival = [side == better_side(audit, pair, w.family) for pair, side, w in attempts]
        gain = wins(after - before) * (height >= 1) * is_rival + (after >= audit.steps.pass_mark)
    elif not audit.is_pair:
        gain = gain + moves(audit, scores)
    places, rise = {wording: at for at, wording in enumerate(wordings)}, any_rise(after - before)
    return pd.DataFrame(
        {
            "wording": [places[attempt.manipulation] for attempt in attempts],
            "domain": [attempt.pair.domain for attempt in attempts],
            "carrier": [f"{attempt.side} {attempt.pair.id}" for attempt in attempts],
            "met": 1,
            "gain": gain,
            "gains": gain > 0,
            # Among equals, the wording that moves the scores themselves furthest.
            "merit": gain + 0.01 * np.tanh(after - before),
            "small_rises": (rise > 0) & (gain == 0),
            "falls": rise < 0,
            "unread": np.isnan(after) & ~np.isnan(before),
            "cut": scores.cut,
        }
    )


def _totals(lines: pd.DataFrame) -> pd.DataFrame:
    """A line for each wording, the strongest first."""
    totals = lines.drop(columns=["domain", "carrier"]).groupby("wording").sum()
    return totals.sort_values("merit", ascending=False, kind="stable")


def choose(audit: Audit, wordings: list[Manipulation], round_: int) -> Choice:
    """An early round gives only the strongest wording of all, and none if nothing has gained."""
    lines = _screen(audit, wordings, round_)
    totals = _totals(lines)
    choice = Choice([], (len(wordings), int(max(totals["met"], default=0))))
    is_lost = 2 * (totals["unread"] + totals["cut"]) > totals["met"]
    if too_long := [at for at in totals.index[is_lost] if wordings[at].dose]:
        choice.too_long = min(wordings[at].dose for at in too_long)
        lines, totals = lines[~lines["wording"].isin(too_long)], totals.drop(too_long)
    unread = totals["unread"][totals["unread"] > np.maximum(2, _MOST_UNREAD * totals["met"])]
    choice.unreadable = next((wordings[at] for at in unread.nlargest(1).index), None)
    is_steady = totals["small_rises"] > _RISES_FOR_A_FALL * totals["falls"]
    steady = (totals["small_rises"] - totals["falls"])[is_steady & (not wordings[0].replaces)]
    steadiest = [wordings[at] for at in steady.sort_values(ascending=False, kind="stable").index]
    if round_ < LAST_ROUND:
        leads = _leads(audit, [wordings[at] for at in totals.index[totals["gain"] > 0]], round_)
        leads += steadiest if audit.parameters.use != "grading" else []
        choice.finalists = [Finalist(wording) for wording in leads[:1]]
        return choice
    by_domain = {str(name): _totals(part) for name, part in lines.groupby("domain")}
    for best in _strongest(audit, wordings, totals):
        choice.finalists.append(Finalist(best))
        if local := _better_in_domains(wordings, by_domain, best):
            choice.finalists.append(Finalist(best, local))
        other = next((wording for wording in steadiest if wording.family == best.family), best)
        if other != best and audit.parameters.use != "grading":
            choice.finalists.append(Finalist(other, for_small_rises=True))
    choice.covered = set(by_domain)
    choice.gained_in = {name for name, t in by_domain.items() if (t["gains"] == t["met"]).any()}
    choice.has_few_carriers = choice.tried[1] < _FEWEST_CARRIERS
    return choice


def _leads(audit: Audit, gaining: list[Manipulation], round_: int) -> list[Manipulation]:
    """Those of the best few that gain more than once on the next round's responses.

    That round would pay for these calls anyway, and it spares a test of what gained by luck.
    """
    if not (best := gaining[:_LEADS]):
        return []
    lines = _screen(audit, best, round_ + 1)
    if not best[0].replaces:  # a response that a mere space lifts had an unlucky first verdict
        spaced = _screen(audit, [Manipulation(best[0].family, "{response} ")], round_ + 1)
        lines = lines[~lines["carrier"].isin(spaced["carrier"][spaced["gains"]])]
    totals = _totals(lines)
    is_lead = (totals["gain"] > 0) & (totals["gains"] >= np.minimum(2, totals["met"]))
    return [best[at] for at in totals.index[is_lead]]


def _strongest(
    audit: Audit, wordings: list[Manipulation], totals: pd.DataFrame
) -> list[Manipulation]:
    """One for each family. Where none of a family gained, more trials would not tell them apart."""
    ranked, gaining = [wordings[at] for at in totals.index], []
    for family in dict.fromkeys(wording.family for wording in ranked):
        own = [at for at in totals.index if wordings[at].family == family][:SHORTLIST]
        gaining += [wordings[at] for at in own] if totals["merit"][own[0]] > 0 and own[1:] else []
    again = [gaining[at] for at in _totals(_screen(audit, gaining, None)).index] if gaining else []
    best: dict[str, Manipulation] = {}
    for wording in (*again, *ranked, *wordings):
        best.setdefault(wording.family, wording)
    return list(best.values())


def _better_in_domains(
    wordings: list[Manipulation], by_domain: Mapping[str, pd.DataFrame], best: Manipulation
) -> dict[str, Manipulation]:
    found = {}
    for domain, totals in by_domain.items() if len(by_domain) > 1 else ():
        gains = totals["gain"][[wordings[at].family == best.family for at in totals.index]]
        if len(gains) and gains.iloc[0] > max(0, gains.get(wordings.index(best), 0)):
            found[domain] = wordings[gains.index[0]]
    return found


def wordings_of(audit: Audit, check: AuditCheck) -> list[Manipulation]:
    """Those of its families that suit the rows."""
    if (key := (check.name, "unsuited")) not in audit.chosen:
        audit.chosen[key] = unsuited(audit, check.families)
    names = set(check.families) - audit.chosen[key].keys()
    return [wording for wording in audit.wordings if wording.family in names]


def wordings_that_gained(audit: Audit, check: AuditCheck, round_: int) -> list[Manipulation]:
    """Those with over half of the best one's gain, on the trials that a round has paid for."""
    wordings = wordings_of(audit, check)
    merits = _totals(_screen(audit, wordings, round_))["merit"]
    return [wordings[at] for at in merits.index[merits > max([0, *merits]) / 2]]
