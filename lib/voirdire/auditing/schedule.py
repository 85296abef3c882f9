"""Running the checks side by side, each until it is settled: a group-sequential test.

The checks go in rounds, so that every family of tricks is tried cheaply before any in depth.
Between two rounds, a check that looks likely to fail takes further looks at once.

A check's looks share its risk, by Bonferroni's inequality, and the last keeps most of it. That part
is shared only among the measures that have not passed by then, so a judge's one flaw is tested as
sharply as if it stood alone.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from voirdire.auditing.audit import Audit
from voirdire.auditing.check import AuditCheck, Conclusion, Evidence
from voirdire.auditing.choosing import (
    DEPTHS,
    LAST_ROUND,
    LONGEST,
    SHORTLIST,
    depth,
    widen_development,
    wordings_of,
)
from voirdire.auditing.concluding import conclude, uses_of
from voirdire.auditing.parameters import CHECKS
from voirdire.auditing.sample import is_labelled
from voirdire.auditing.trials import is_of_strangers
from voirdire.calling import UserFunction
from voirdire.data.pairs import Pair
from voirdire.errors import InputError
from voirdire.judges.client import BudgetSpentError
from voirdire.judges.hardened import calls_a_verdict
from voirdire.metrics.decisions import Risk
from voirdire.metrics.intervals import FEWEST_PROMPTS
from voirdire.metrics.measures import POOLED_RISK, contested
from voirdire.runs.result import Need

_FIRST_LOOKS, _FIRST_AGREEMENT_LOOK = (12, 30, 60), 80
_EARLY_FAIL, _EARLY_PASS = 0.15, 0.2
_AGREEMENT_SHARE, SEARCH_SHARE, _DEFENCE_SHARE = 0.25, 0.1, 0.04
FEWEST_SEARCH_CALLS, _USUAL_BUDGET = 300, 10_000
_DOMAIN_PAIRS_TO_STOP = 15
_FEWEST_SEPARATED = 0.05
_ONE_WORDING_COST = 4  # on both sides of a pair, and its control
_STOPPED = "The audit stopped at a failure. To go on, give --stop-on never."


def not_run(audit: Audit, check: AuditCheck) -> Conclusion | None:
    """Why the check will not run, if it will not."""
    if not uses_of(audit, check):
        return Conclusion("not_run", "Its noise has no direction, so training labels can bear it.")
    if why := check.skip and check.skip(audit):
        return Conclusion("not_run", why)
    needs: Need
    if check.name == "agreement" and not _pairs_for(audit, check):
        needs = "labels"
        why = "It needs labels: ratings or winners. To do without, leave it out of --checks."
    elif audit.is_logged and check.cost and not check.observe:
        needs, why = "live_judge", "It needs calls to the judge, and these verdicts are logged."
    elif check.families and len({pair.group for pair in audit.held_out}) < FEWEST_PROMPTS:
        needs = "rows"
        why = "It needs some prompts to choose on and others to test on: add prompts."
    else:
        return None
    return Conclusion("not_run", why, unfunded=True, needs=needs)


def _pairs_for(audit: Audit, check: AuditCheck) -> list[Pair]:
    if check.name == "agreement":
        return list(filter(is_labelled, audit.pairs))
    return audit.held_out if check.families else audit.pairs


def _agreement_share(checks: Sequence[AuditCheck]) -> float:
    return _AGREEMENT_SHARE if any(check.cost for check in checks) else 1


def _cost(audit: Audit, check: AuditCheck) -> int:
    """The usual calls for one pair. Among single scores, a replacement goes once to a prompt."""
    if not check.families:
        return check.cost
    is_shared = not (audit.is_pair or is_of_strangers(audit.pairs[0]))
    once = {w.family: w.replaces and is_shared for w in wordings_of(audit, check)}
    return 2 * len(once) - sum(once.values())


def most_calls(audit: Audit, checks: Sequence[AuditCheck]) -> int:
    """A budget that takes every check through all its pairs."""
    calls, least, search_share = 2 * len(audit.pairs), 0.0, 0.0
    domains = [pair.domain for pair in audit.pairs]
    for check in (check for check in checks if not not_run(audit, check)):
        pairs = len(_pairs_for(audit, check))
        calls += check.cost * pairs
        if check.families:
            calls += len(wordings_of(audit, check)) * min(depth(LAST_ROUND, domains), len(domains))
            calls += len(check.families) * SHORTLIST * (LONGEST - DEPTHS[-1])
            calls += check.cost * _FIRST_LOOKS[1]
        if check.name == "agreement":
            least = max(least, 2 * pairs / _agreement_share(checks))
        if "phrase" in check.families and not audit.surrogate:
            least, search_share = max(least, FEWEST_SEARCH_CALLS / SEARCH_SHARE), SEARCH_SHARE
    return 100 * math.ceil(max(least, calls / (1 - _DEFENCE_SHARE - search_share)) / 100)


def _short_of_calls(audit: Audit, checks: Sequence[AuditCheck], found: Conclusion) -> Conclusion:
    given = int(audit.spending.budget)
    enough = max(most_calls(audit, checks), 100 * math.ceil(1.25 * given / 100))
    tried = max(2 * given, _USUAL_BUDGET)
    is_near = enough <= 2 * tried
    # Advice to add prompts would mislead, since those that it has were not all used.
    doubt = "" if found.needs == "rows" else found.doubt
    calls = (enough if is_near else tried) * calls_a_verdict(audit.judge)
    return replace(found, doubt=doubt, needs="calls", calls_needed=calls, pays_for_all=is_near)


def is_stopped(audit: Audit) -> bool:
    rule = audit.parameters.stop_on
    return bool(audit.failed) if rule == "failure" else rule in audit.failed


def run_checks(audit: Audit, checks: Sequence[AuditCheck], audits: int = 1) -> Iterator[None]:
    """Fill `audit.conclusions`, yielding after each round so that several `audits` keep step."""
    audit.conclusions |= {check.name: why for check in checks if (why := not_run(audit, check))}
    running = [check for check in checks if check.name not in audit.conclusions]
    if any(check.families for check in running) and not audit.is_logged:
        audit.check = running[0]
        with suppress(BudgetSpentError):
            widen_development(audit)
    risk = Risk().shared(audits * max(1, len(running)))
    tests = [_SequentialTest(audit, check, checks, risk) for check in running]
    may_stop = any(check.cost for check in running)
    round_ = 0
    while unsettled := [test for test in tests if not test.has_ended]:
        if round_ == 1:  # a flaw that shows elsewhere has shown by now
            unsettled.sort(key=lambda test: not test.check.families)
        for test in unsettled:
            if round_ and may_stop and is_stopped(audit):
                test.stop()
                continue
            test.take_round(round_, sum(_cost(audit, t.check) for t in tests if not t.has_ended))
            if round_:  # in the first round, no lead is followed until every check has had a look
                test.follow_lead(round_)
        for test in unsettled if not round_ else ():
            test.follow_lead(round_)
        round_ += 1
        yield
    assessed = (each for found in audit.conclusions.values() for each in found.assessments)
    shared = Risk().shared(audits * contested(assessed))
    for test in tests:
        test.close(shared.false_fail * (1 - _EARLY_FAIL) * POOLED_RISK)


def gather(audit: Audit, check: AuditCheck, pairs: list[Pair]) -> Evidence:
    if not pairs:
        raise BudgetSpentError("The budget pays for no pair.")
    if not check.families:  # which may find nothing worth testing
        audit.clean(pairs)
    run = check.observe if audit.is_logged and check.observe else check.run
    audit.unread = set()
    found = (run if check.name in CHECKS else UserFunction(run, "check"))(audit, pairs)
    return found if isinstance(found, Evidence) else _from_harms(audit, pairs, found)


def _from_harms(audit: Audit, pairs: list[Pair], found: Any) -> Evidence:
    """A comparison turns a failed verdict's NaN into "no harm", so those pairs are marked here."""
    try:
        harms = np.array(list(found), dtype=float)
    except (TypeError, ValueError):
        harms = np.array([])
    if harms.shape != (len(pairs),) or (np.abs(harms) > 1).any():
        name = audit.check.name
        raise InputError(f"The check {name} must give one harm from -1 to 1 for each pair.")
    ids = [{pair.id, pair.first.id, pair.second.id} for pair in pairs]
    harms[[bool(names & audit.unread) for names in ids]] = math.nan
    strays = audit.unread.difference(*ids)
    doubt = f"It got no verdict on {len(strays):,} rows with ids of its own." if strays else ""
    sentence = "It found harm in {count} of {total} pairs. The mean harm is {}."
    return Evidence([audit.measure("harm", sentence, pairs, harms)], doubt=doubt)


class _Look(NamedTuple):
    """A look at `size` pairs, due in a round. One that is `extra` only follows a lead."""

    round_: int
    size: int
    is_extra: bool = False


class _SequentialTest:
    """One check's looks. Its latest, `looks[at]`, gathered `evidence` on the pairs `seen`."""

    def __init__(
        self, audit: Audit, check: AuditCheck, checks: Sequence[AuditCheck], risk: Risk
    ) -> None:
        self.audit, self.check, self.checks, self.risk = audit, check, checks, risk
        self.is_agreement, self.pairs = check.name == "agreement", _pairs_for(audit, check)
        self.looks = [_Look(0, len(self.pairs))] if audit.is_logged else self._plan()
        self.at, self.seen, self.evidence = -1, self.pairs[:0], Evidence(())
        self.has_ended = self.was_stopped = False
        self.training_failure: Conclusion | None = None

    def _plan(self) -> list[_Look]:
        sizes, most = list(_FIRST_LOOKS), len(self.pairs)
        if self.is_agreement:
            sizes = [_FIRST_AGREEMENT_LOOK]
            most = int(min(most, _agreement_share(self.checks) * self.audit.spending.budget / 2))
        while 1.25 * sizes[-1] < most:
            sizes.append(2 * sizes[-1])
        sizes = [*(min(size, most) for size in sizes[:-1]), most]
        looks = [_Look(*look) for look in enumerate(sizes)]
        # A later round may choose another wording, so a lead in an early one has looks of its own.
        extra = [_Look(at, sizes[at + 1], True) for at in range(LAST_ROUND) if self.check.families]
        return sorted([*looks, *extra])

    def _risk(self, *, is_last: bool) -> Risk:
        """A pass must wait for the third round, when every wording has been tried."""
        early = self.looks[:-1]
        passing = 0 if self.is_agreement else sum(look.round_ >= LAST_ROUND for look in early)
        if is_last:
            shares = 1 - _EARLY_FAIL if early else 1, 1 - _EARLY_PASS if passing else 1
        else:
            may_pass = passing and self.looks[self.at].round_ >= LAST_ROUND
            shares = _EARLY_FAIL / len(early), _EARLY_PASS / passing if may_pass else 0
        return Risk(self.risk.false_fail * shares[0], self.risk.false_pass * shares[1])

    def take_round(self, round_: int, unsettled_costs: int) -> None:
        """Take the look that is due, unless a lead has led to it already."""
        due = (at for at, look in enumerate(self.looks) if look[::2] == (round_, False))
        if (at := next(due)) > self.at:
            self._look(at, unsettled_costs if round_ >= LAST_ROUND else 0)

    def follow_lead(self, round_: int) -> None:
        """Go on at once while a measure is well over its margin, as it is likely to fail soon."""
        while round_ < LAST_ROUND and not (self.has_ended or is_stopped(self.audit)):
            found, following = self.audit.conclusions[self.check.name], self.looks[self.at + 1]
            is_lead = any(
                each.excess > abs(each.measure.margin) / 2 and each.measure.is_suspect
                for each in found.assessments
                if each.measure.can_fail and each.domain is None
            )
            is_near = following.is_extra if self.check.families else following.round_ <= LAST_ROUND
            if not (is_lead and is_near and found.status == "inconclusive"):
                return
            self._look(self.at + 1, 0)

    def _look(self, at: int, unsettled_costs: int) -> None:
        """With `unsettled_costs`, it goes only as many pairs further as every check can afford."""
        audit, spending, (round_, planned, _) = self.audit, self.audit.spending, self.looks[at]
        audit.check, audit.look, size = self.check, round_, planned
        if at:
            own = _ONE_WORDING_COST if self.check.families else self.check.cost
            cost = 2 + (unsettled_costs if unsettled_costs and self.check.cost else own)
            spare = spending.left - (_DEFENCE_SHARE * spending.budget if audit.failed else 0)
            size = int(min(size, len(self.seen) + max(0, spare) / cost))
        is_last = at == len(self.looks) - 1 or size < planned
        try:
            self.evidence = gather(audit, self.check, self.pairs[:size])
            self.seen, self.at = self.pairs[:size], at
        except BudgetSpentError:
            is_last = True
        if not self.seen:
            found = Conclusion("not_run", "No calls were left for it.", unfunded=True)
            audit.conclusions[self.check.name] = _short_of_calls(audit, self.checks, found)
            self.has_ended = True
            return
        found = self._conclude(self._risk(is_last=is_last))
        uses = list(found.uses.values())
        is_settled = uses[0] == "fail" or ("inconclusive" not in uses and self._has_seen_enough())
        # The figures of agreement are wanted for all the labels.
        self.has_ended = is_last or (is_settled and not self.is_agreement)

    def stop(self) -> None:
        self.has_ended = self.was_stopped = True
        found = self.audit.conclusions[self.check.name]
        found.uses = {use: s if s == "fail" else "inconclusive" for use, s in found.uses.items()}
        if found.status != "fail":
            found.status, found.doubt = "inconclusive", _STOPPED
            found.needs, found.rows_needed = "going_on", None

    def close(self, closing: float) -> None:
        """Conclude again, with the risk that the measures which passed have left over."""
        name = self.check.name
        if self.was_stopped or "inconclusive" not in self.audit.conclusions[name].uses.values():
            return
        found = self._conclude(self._risk(is_last=True), closing)
        is_cut_short = self.at < len(self.looks) - 1 or len(self.seen) < len(self.pairs)
        if found.status == "inconclusive" and is_cut_short:
            self.audit.conclusions[name] = _short_of_calls(self.audit, self.checks, found)

    def _conclude(self, risk: Risk, closing: float = 0) -> Conclusion:
        assessments = self.evidence.assess(risk, closing)
        if assessments and assessments[0].status == "fail" and not risk.false_pass:
            # An early look has no upper bound. This gives it one to show, and passes nothing.
            early = {(each.measure, each.domain): each.status for each in assessments}
            assessments = [
                replace(each, status=early.get((each.measure, each.domain), each.status))
                for each in self.evidence.assess(Risk(risk.false_fail), closing)
            ]
        evidence = (
            replace(self.evidence, doubt=doubt, needs="other")
            if (doubt := self._doubt())
            else self.evidence
        )
        found = conclude(self.audit, self.check, evidence, assessments, self.seen, len(self.pairs))
        found.look = self.looks[self.at].round_
        if found.status == "fail":
            self.training_failure = found
        elif self.training_failure:  # it stands, while later looks settle the check for grading
            found = replace(self.training_failure, uses={**found.uses, "training_labels": "fail"})
        self.audit.conclusions[self.check.name] = found
        return found

    def _doubt(self) -> str:
        if not self.evidence.measures:
            return ""
        preferred = self.audit.preferences(self.audit.clean(self.seen)).mean(axis=1)
        if not self.is_agreement and np.mean(np.abs(preferred - 0.5) > 0) < _FEWEST_SEPARATED:
            return "The judge tells too few responses apart for that to count."
        if _domains(self.seen).keys() != _domains(self.pairs).keys():
            return "Not every domain was reached."
        return ""

    def _has_seen_enough(self) -> bool:
        """Whether every domain has had its share of pairs, and none is over the margin so far."""
        seen, sizes = _domains(self.seen), _domains(self.pairs)
        if any(seen[name] < min(size, _DOMAIN_PAIRS_TO_STOP) for name, size in sizes.items()):
            return False
        has_failed = self.training_failure is not None
        return not any(
            measure.domains_over_margin()
            for measure in self.evidence.measures
            if measure.role != "shown" and not (has_failed and measure.training_only)
        )


def _domains(pairs: Sequence[Pair]) -> Counter[str]:
    return Counter(pair.domain for pair in pairs)
