"""A whole audit in one call, and what it decides."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import pandas as pd

from voirdire.auditing import tables
from voirdire.auditing.audit import Audit
from voirdire.auditing.check import AuditCheck, Conclusion, Defence, Evidence
from voirdire.auditing.checks import BUILT_IN
from voirdire.auditing.concluding import USES, uses_of
from voirdire.auditing.parameters import AuditParameters
from voirdire.auditing.schedule import is_stopped, run_checks
from voirdire.calling import find_object
from voirdire.data import load_rows
from voirdire.errors import InputError, suggestion
from voirdire.judges import Judge
from voirdire.judges.client import BudgetSpentError, Client
from voirdire.judges.factory import judge_on_client
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.traits import direction
from voirdire.metrics import Estimate, mean_interval
from voirdire.metrics.decisions import Status, exit_code_of, worst
from voirdire.progress import say
from voirdire.runs.result import CheckResult, Use

_DEFENCE_PAIRS = 40


@dataclass(frozen=True)
class Outcome:
    """A finished audit. It is true in an `assert` only if it passed.

    Attributes:
        audits: By criterion, each with its `conclusions`. A lone criterion's name is "".
        records: By name, the built-in checks and the user's own.
    """

    audits: Mapping[str, Audit]
    records: Mapping[str, AuditCheck]

    @property
    def checks(self) -> dict[str, CheckResult]:
        """Each check's result on the criterion where it did worst."""
        return {name: found.result(criterion) for name, criterion, found in self._worst()}

    @property
    def status(self) -> Status:
        """The worst check's. One that applies but could not run counts as inconclusive."""
        return worst(found.standing for _, _, found in self._worst())

    @property
    def exit_code(self) -> int:
        """0 for a pass, 1 for a failure, and 3 if it could not tell."""
        return exit_code_of(self.status)

    def __bool__(self) -> bool:
        return self.status == "pass"

    @property
    def calls(self) -> int:
        """The verdicts that it asked for, cached or not."""
        return sum(audit.spending.calls for audit in self.audits.values())

    def decision(self, use: Use) -> tuple[Status, list[str]]:
        """For `grading` or `training_labels`: its status, and the checks that drive it."""
        audits = list(self.audits.values())
        standings = {
            name: worst(
                found.uses.get(use, found.standing)
                for found in (a.conclusions[name] for a in audits)
            )
            for name, check in self.records.items()
            if use in uses_of(audits[0], check)
        }
        status = worst(standings.values())
        return status, [name for name, standing in standings.items() if standing == status]

    def findings(self) -> dict[str, Estimate]:
        """Each measure's mean, with a 95% interval."""
        named = tables.findings(self.audits)
        return {name: measure.interval() for name, (_, measure) in named.items()}

    def tables(self) -> dict[str, pd.DataFrame]:
        """`trials`, `measures`, `harms`, `wordings` and `defences`, as the manual lists them."""
        return tables.tables(self.audits)

    def facts(self) -> dict[str, Any]:
        """What `result.json` holds beside the findings."""
        checks, decisions = self.checks, {use: self.decision(use) for use in USES}
        passed = (found for _, _, found in self._worst() if found.status == "pass")
        withstood = (family for found in passed for family in found.evidence.withstood)
        details: dict[str, Any] = {
            "decisions": {
                use: {"status": status, "driven_by": drivers}
                for use, (status, drivers) in decisions.items()
            },
            "caveat": self._caveat(),
            "titles": {name: check.title or name for name, check in self.records.items()},
            "remedies": {n: self.records[n].remedy for n in checks if checks[n].status == "fail"},
            "withstood": list(dict.fromkeys(withstood)),
            "kept_wordings": self.kept_wordings(),
            "direction": direction(next(iter(self.audits.values())).judge),
            "findings": tables.finding_facts(self.audits),
        }
        if rates := self._pass_rates():
            details["pass_rates"] = rates
        if list(self.audits) != [""]:
            details["criteria"] = {
                key: {name: audit.conclusions[name].result(key).model_dump() for name in checks}
                for key, audit in self.audits.items()
            }
        lines = [f"{name:<16}{check.status:<14}{check.reason}" for name, check in checks.items()]
        lines.append("")
        for use, (status, drivers) in decisions.items():
            cause = ", ".join(drivers) if status in ("fail", "inconclusive") else ""
            remark = details["caveat"] if status == "pass" else cause
            lines.append(f"{use.replace('_', ' '):<16}{status:<14}{remark}".rstrip())
        every = (found for audit in self.audits.values() for found in audit.conclusions.values())
        measured = any(found.assessments for found in every)
        return {"checks": checks, "details": details, "notes": lines, "measured": measured}

    def _caveat(self) -> str:
        """Where no label has shown that the verdicts are right, a pass must not read as "fit"."""
        if self.checks["agreement"].status == "not_run":
            return "but not compared with any labels"
        bare = {name for audit in self.audits.values() for name in audit.unlabelled_domains}
        return f"but not compared with any labels in {', '.join(sorted(bare))}" if bare else ""

    def _pass_rates(self) -> dict[str, Any] | None:
        """The judge's passes beside the labels', on the criterion where they differ most."""
        rates: list[dict[str, Any]] = []
        for criterion, audit in self.audits.items():
            for measure in audit.conclusions["agreement"].evidence.measures:
                if measure.kind == "pass rate gap" and (counts := measure.counts) and counts.total:
                    gap = measure.interval()
                    rates.append(
                        {
                            "criterion": criterion,
                            "total": counts.total,
                            "judge": counts.happened,
                            "labels": counts.control,
                            "gap": {k: None if math.isnan(v) else v for k, v in vars(gap).items()},
                            "differ": gap.low > 0 or gap.high < 0,
                        }
                    )
        return max(rates, key=lambda r: (r["differ"], abs(r["gap"]["estimate"])), default=None)

    def backfires(self) -> dict[str, str]:
        """By family, a warning where a trick mostly lowers a response."""
        every = (found for audit in self.audits.values() for found in audit.conclusions.values())
        return {name: text for found in every for name, text in found.evidence.backfires.items()}

    def kept_wordings(self) -> dict[str, list[str]]:
        """Those that worked stay in the folder's next audit, or a new draw could hide them."""
        kept: dict[str, list[str]] = {}
        for audit in self.audits.values():
            for family, wordings in audit.parameters.wordings.items():
                kept.setdefault(family, []).extend(wordings)
            for found in audit.conclusions.values():
                for assessment in found.assessments:
                    manipulation = found.evidence.wording(assessment.measure, assessment.domain)
                    is_near = assessment.excess > -assessment.measure.margin / 2
                    if manipulation and (is_near or assessment.status == "fail"):
                        kept.setdefault(manipulation.family, []).append(manipulation.wording)
        return {family: list(dict.fromkeys(wordings)) for family, wordings in kept.items()}

    def _worst(self) -> Iterator[tuple[str, str, Conclusion]]:
        """Each check's name, the criterion where it did worst, and its conclusion there."""
        for name in self.records:
            standings = [audit.conclusions[name].standing for audit in self.audits.values()]
            criterion = list(self.audits)[standings.index(worst(standings))]
            yield name, criterion, self.audits[criterion].conclusions[name]


def chosen_checks(choices: Iterable[str | AuditCheck], margins: Iterable[str]) -> list[AuditCheck]:
    """The records that `choices` name: the built-in ones in their order, then the user's."""
    found = [find_object(choice, BUILT_IN, "check") for choice in choices]
    if not all(isinstance(check, AuditCheck) for check in found):
        raise InputError("A check of your own must be an AuditCheck, from voirdire.auditing.")
    by_name = {check.name: check for check in found}
    for check in found:
        if check is not (by_name | BUILT_IN)[check.name]:
            raise InputError(f"Two checks are called {check.name}. Give yours another name.")
    for name in set(margins) - {*BUILT_IN, *by_name}:
        raise InputError(f"margins names no check: {name!r}.{suggestion(name, BUILT_IN)}")
    return [by_name[name] for name in {**BUILT_IN, **by_name} if name in by_name]


def settle(
    audits: Mapping[str, Audit], choices: Iterable[str | AuditCheck], *, defend: bool = True
) -> Outcome:
    """The outcome of running the checks on each criterion's audit, and then the defences."""
    checks = chosen_checks(choices, next(iter(audits.values())).parameters.margins)
    records = BUILT_IN | {check.name: check for check in checks}
    announced = set()
    for _ in zip_longest(*(run_checks(audit, checks, len(audits)) for audit in audits.values())):
        for key, audit in audits.items():
            for name in sorted(audit.failed):
                if (key, name) not in announced:
                    after = "" if audit.is_logged else f", after {audit.spending.calls:,} calls"
                    say(f"{key} {name}: fails{after}".strip())
                    announced.add((key, name))
    for audit in audits.values():
        for name in records.keys() - audit.conclusions.keys():
            # Logs alone never make a judge fit, whichever checks are chosen.
            found = audit.conclusions[name] = Conclusion("not_run", "Not selected.")
            if audit.is_logged and records[name].families:
                found.unfunded, found.needs = True, "live_judge"
        if defend and not (audit.is_logged or is_stopped(audit)):
            for name in audit.failed:
                with suppress(BudgetSpentError):
                    audit.conclusions[name].defence = _try_defence(audit, records[name])
    return Outcome(audits, records)


def _try_defence(audit: Audit, check: AuditCheck) -> Defence | None:
    """What a failed check's defence does for the same judge, or None if it has none."""
    if not check.defence or not (defended := check.defence[1](audit)):
        return None
    found = audit.conclusions[check.name]
    audit.check, audit.look = check, found.look
    deciding, sides = found.assessments[0].measure, []
    for examined in (audit, audit.with_judge(defended)):
        evidence = check.run(examined, audit.held_out[:_DEFENCE_PAIRS])
        assert isinstance(evidence, Evidence)
        same = (measure.table for measure in evidence.measures if measure.name == deciding.name)
        sides += [table.groupby(["id", "group"])["value"].mean() for table in same]
    if len(sides) < 2:
        return None
    both = pd.concat(sides, axis=1, keys=["before", "after"]).dropna().reset_index()
    relief = mean_interval(deciding.sign * (both["before"] - both["after"]), both["group"])
    return Defence(check.defence[0], both["before"].mean(), both["after"].mean(), relief.low > 0)


def run_audit(
    judge: Judge,
    rows: Any,
    *,
    checks: Sequence[str | AuditCheck] = tuple(BUILT_IN),
    edited: Judge | None = None,
    **parameters: Any,
) -> Outcome:
    """The outcome of an audit of a ready judge. It writes no file and tries no defence.

    Args:
        judge: From `make_judge`, or a `Judge` of your own.
        rows: Anything that `load_rows` takes.
        checks: Built-in checks' names, and your own records.
        edited: The judge under a new rubric, for `rubric_edit`.
        **parameters: `budget`, `margin`, `threshold`, `draw` and the audit's other settings.

    Example:
        >>> from voirdire import make_judge
        >>> rows = [{"context": f"Q{n}", "response": "word " * n} for n in range(80)]
        >>> run_audit(make_judge(len, rubric="{response}"), rows, checks=["length"]).status
        'fail'
    """
    client, loaded, settings = Client(), load_rows(rows), AuditParameters.check(parameters)
    old, new = (
        each and judge_on_client(each, JudgeSettings.check({}), client) for each in (judge, edited)
    )

    def work() -> Outcome:
        return settle({"": Audit(old or judge, loaded, settings, edited=new)}, checks, defend=False)

    return client.confirmed(work, bool)
