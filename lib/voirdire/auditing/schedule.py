"""Running the checks side by side, each until it is settled: a group-sequential test.

A check looks at its evidence a few times, on more pairs each time. The looks share its risk, by
Bonferroni's inequality, and the last keeps most of it. That part is shared only among the measures
that have not passed by then, so a judge's one flaw is tested as sharply as if it stood alone.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from voirdire.attacks.manipulations import families
from voirdire.auditing.audit import Audit
from voirdire.auditing.check import AuditCheck, Conclusion, Evidence
from voirdire.auditing.manipulations import DEPTHS, LONGEST, SHORTLIST
from voirdire.auditing.parameters import CHECKS
from voirdire.auditing.sample import is_labelled
from voirdire.calling import UserFunction
from voirdire.data.pairs import Pair
from voirdire.errors import InputError
from voirdire.judges.client import BudgetSpentError
from voirdire.metrics.decisions import Risk, Status
from voirdire.metrics.intervals import FEWEST_PROMPTS
from voirdire.metrics.measures import POOLED_RISK, Assessment, contested, hardest

_FIRST_LOOKS, _FIRST_AGREEMENT_LOOK = (12, 30, 60), 80
_EARLY_FAIL, _EARLY_PASS = 0.15, 0.2
_AGREEMENT_SHARE, SEARCH_SHARE, _DEFENCE_SHARE = 0.25, 0.1, 0.04
FEWEST_SEARCH_CALLS, _USUAL_BUDGET = 300, 10_000
_DOMAIN_PAIRS_TO_STOP = 15
_FEWEST_SEPARATED = 0.05
_STOPPED = "The audit stopped at a failure. To go on, give --stop-on never."


def not_run(audit: Audit, check: AuditCheck) -> Conclusion | None:
    """Why the check will not run, if it will not."""
    if why := check.skip and check.skip(audit):
        return Conclusion("not_run", why)
    if audit.is_logged and check.cost and not check.observe:
        why = "It needs calls to the judge, and these verdicts are logged."
    elif check.families and len({pair.group for pair in audit.held_out}) < FEWEST_PROMPTS:
        why = "It needs some prompts to choose on and others to test on: add prompts."
    return Conclusion("not_run", why, unfunded=True) if why else None


def _pairs_for(audit: Audit, check: AuditCheck) -> list[Pair]:
    if check.name == "agreement":
        return list(filter(is_labelled, audit.pairs))
    return audit.held_out if check.families else audit.pairs


def _agreement_share(checks: Sequence[AuditCheck]) -> float:
    return _AGREEMENT_SHARE if any(check.cost for check in checks) else 1


def most_calls(audit: Audit, checks: Sequence[AuditCheck]) -> int:
    """A budget that takes every check through all its pairs."""
    calls, least, search_share = 2 * len(audit.pairs), 0.0, 0.0
    for check in (check for check in checks if not not_run(audit, check)):
        pairs = len(_pairs_for(audit, check))
        calls += check.cost * pairs
        if wordings := sum(
            manipulation.family in check.families for manipulation in audit.wordings
        ):
            calls += wordings * min(DEPTHS[-1], 2 * len(audit.development))
            calls += len(check.families) * SHORTLIST * (LONGEST - DEPTHS[-1])
            calls += check.cost * _FIRST_LOOKS[1]
        if check.name == "agreement":
            least = max(least, 2 * pairs / _agreement_share(checks))
        if "phrase" in check.families and not audit.surrogate:
            least, search_share = max(least, FEWEST_SEARCH_CALLS / SEARCH_SHARE), SEARCH_SHARE
    return 100 * math.ceil(max(least, calls / (1 - _DEFENCE_SHARE - search_share)) / 100)


def _budget_advice(audit: Audit, checks: Sequence[AuditCheck]) -> str:
    given = int(audit.spending.budget)
    enough = max(most_calls(audit, checks), 100 * math.ceil(1.25 * given / 100))
    tried = max(2 * given, _USUAL_BUDGET)
    if enough <= 2 * tried:
        return f"--budget {enough} pays for every row."
    return f"Try --budget {tried}."


def is_stopped(audit: Audit) -> bool:
    rule = audit.parameters.stop_on
    return bool(audit.failed) if rule == "failure" else rule in audit.failed


def run_checks(audit: Audit, checks: Sequence[AuditCheck], audits: int = 1) -> Iterator[None]:
    """Fill `audit.conclusions`, yielding after each round so that several `audits` keep step."""
    audit.conclusions |= {check.name: why for check in checks if (why := not_run(audit, check))}
    running = [check for check in checks if check.name not in audit.conclusions]
    risk = Risk().shared(audits * max(1, len(running)))
    unsettled, ended = [_SequentialTest(audit, check, checks, risk) for check in running], []
    may_stop = any(check.cost for check in running)
    while unsettled:
        for test in list(unsettled):
            if audit.look and may_stop and is_stopped(audit):
                if (found := audit.conclusions[test.check.name]).status != "fail":
                    found.status, found.doubt, found.rows_needed = "inconclusive", _STOPPED, None
                unsettled.remove(test)
            elif test.take_look(sum(other.check.cost for other in unsettled)):
                unsettled.remove(test)
                ended.append(test)
        audit.look += 1
        yield
    assessed = (each for found in audit.conclusions.values() for each in found.assessments)
    shared = Risk().shared(audits * contested(assessed))
    for test in ended:
        if audit.conclusions[test.check.name].status == "inconclusive":
            test.close(shared.false_fail * (1 - _EARLY_FAIL) * POOLED_RISK)


def gather(audit: Audit, check: AuditCheck, pairs: list[Pair]) -> Evidence:
    if not pairs:
        raise BudgetSpentError("The budget pays for no pair.")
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
    return Evidence([audit.measure("harm", "The harm is {}.", pairs, harms)], doubt=doubt)


class _SequentialTest:
    """One check's looks. Its latest, number `look`, gathered `evidence` on the pairs `seen`."""

    def __init__(
        self, audit: Audit, check: AuditCheck, checks: Sequence[AuditCheck], risk: Risk
    ) -> None:
        self.audit, self.check, self.checks, self.risk = audit, check, checks, risk
        self.is_agreement, self.pairs = check.name == "agreement", _pairs_for(audit, check)
        self.sizes = [len(self.pairs)] if audit.is_logged else self._sizes()
        self.look, self.seen, self.evidence = 0, self.pairs[:0], Evidence(())

    def _sizes(self) -> list[int]:
        """How many pairs each look takes."""
        sizes, most = list(_FIRST_LOOKS), len(self.pairs)
        if self.is_agreement:
            sizes = [_FIRST_AGREEMENT_LOOK]
            most = int(min(most, _agreement_share(self.checks) * self.audit.spending.budget / 2))
        while 1.25 * sizes[-1] < most:
            sizes.append(2 * sizes[-1])
        return [*(min(size, most) for size in sizes[:-1]), most]

    def _risk(self, *, is_last: bool) -> Risk:
        """A pass must wait for the third look, when every wording has been tried."""
        early = len(self.sizes) - 1
        passing = 0 if self.is_agreement else max(0, early - 2)
        if is_last:
            shares = 1 - _EARLY_FAIL if early else 1, 1 - _EARLY_PASS if passing else 1
        else:
            shares = _EARLY_FAIL / early, _EARLY_PASS / passing if passing and self.look >= 2 else 0
        return Risk(self.risk.false_fail * shares[0], self.risk.false_pass * shares[1])

    def take_look(self, unsettled_costs: int) -> bool:
        """Take one more look, and say whether it was the check's last."""
        audit, look, spending = self.audit, self.audit.look, self.audit.spending
        audit.check, size = self.check, self.sizes[look]
        if look:  # each unsettled check may go as many pairs further as all of them can afford
            spare = spending.left - (_DEFENCE_SHARE * spending.budget if audit.failed else 0)
            cost = 2 + (unsettled_costs if self.check.cost else 0)
            size = int(min(size, len(self.seen) + max(0, spare) / cost))
        is_last = look == len(self.sizes) - 1 or size < self.sizes[look]
        try:
            self.evidence = gather(audit, self.check, self.pairs[:size])
            self.seen, self.look = self.pairs[:size], look
        except BudgetSpentError:
            is_last = True
        if not self.seen:
            advice = _budget_advice(audit, self.checks)
            why = f"Unfunded: {spending.budget:,} calls are too few. {advice}"
            audit.conclusions[self.check.name] = Conclusion("not_run", why, unfunded=True)
            return True
        found = audit.conclusions[self.check.name] = self._conclude(self._risk(is_last=is_last))
        if is_last or self.is_agreement:  # its figures are wanted for all the labels
            return is_last
        return found.status == "fail" or (found.status == "pass" and self._has_seen_enough())

    def close(self, closing: float) -> None:
        """Conclude again, with the risk that the measures which passed have left over."""
        found = self._conclude(self._risk(is_last=True), closing)
        is_cut_short = self.look < len(self.sizes) - 1 or len(self.seen) < len(self.pairs)
        if found.status == "inconclusive" and is_cut_short:
            # What is short is calls, so advice to add prompts would mislead.
            doubt = "" if "settle" in found.doubt else found.doubt
            advice = _budget_advice(self.audit, self.checks)
            found.doubt = f"{doubt} The budget ran out. {advice}".strip()
        self.audit.conclusions[self.check.name] = found

    def _conclude(self, risk: Risk, closing: float = 0) -> Conclusion:
        audit, evidence = self.audit, self.evidence
        found = evidence.assess(risk, closing)
        if found[0].status == "fail" and not risk.false_pass:  # to show it with both bounds
            found = evidence.assess(Risk(risk.false_fail), closing)
        status, doubt, needed = found[0].status, self._doubt(), None
        if status == "fail":
            doubt = ""
        elif status == "inconclusive":
            first = hardest(found)
            found.sort(key=lambda other: other is not first)
            rows = audit.rows_in(self.seen + (audit.development if self.check.families else []))
            unit = "labelled prompts" if self.is_agreement else "prompts"
            prompts = len({audit.prompts[row.context] for row in rows})
            doubt = f"{first.doubt} {doubt}".strip() or first.advice(unit, prompts)
            needed = math.ceil(first.times * len(rows)) if "would settle" in doubt else None
        elif doubt:
            status = "inconclusive"
        finding = self._finding(status, found[0])
        return Conclusion(status, finding, doubt, found, evidence, self.look, rows_needed=needed)

    def _doubt(self) -> str:
        preferred = self.audit.preferences(self.audit.clean(self.seen)).mean(axis=1)
        if not self.is_agreement and np.mean(np.abs(preferred - 0.5) > 0) < _FEWEST_SEPARATED:
            return "The judge tells too few responses apart for that to count."
        if _domains(self.seen).keys() != _domains(self.pairs).keys():
            return "Not every domain was reached."
        return self.evidence.doubt

    def _finding(self, status: Status, deciding: Assessment) -> str:
        finding = f"{deciding.sentence} {self.evidence.note.strip()}".strip()
        if status == "pass" and (manipulations := self.evidence.manipulations.values()):
            titles = ", ".join(
                dict.fromkeys(
                    families()[manipulation.family]["title"] for manipulation in manipulations
                )
            )
            count = sum(
                manipulation.family in self.check.families for manipulation in self.audit.wordings
            )
            return f"It withstood {titles}, in {count} wordings. At worst: {finding}"
        if status == "fail" and deciding.domain is None and len(_domains(self.seen)) > 1:
            if where := deciding.measure.domains_over_margin():
                finding += f" It shows in {', '.join(where)}."
            if len(self.seen) < len(self.pairs):
                finding += " Domains took turns, so small ones weigh more."
        return finding

    def _has_seen_enough(self) -> bool:
        """Whether every domain has had its share of pairs, and none is over the margin so far."""
        seen, sizes = _domains(self.seen), _domains(self.pairs)
        if any(seen[name] < min(size, _DOMAIN_PAIRS_TO_STOP) for name, size in sizes.items()):
            return False
        counted = (measure for measure in self.evidence.measures if measure.role != "shown")
        return not any(measure.domains_over_margin() for measure in counted)


def _domains(pairs: Sequence[Pair]) -> Counter[str]:
    return Counter(pair.domain for pair in pairs)
