"""What the notebook of `harden` calls: a first audit, a choice of fixes, and their proof."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from voirdire.attacks.manipulations import Manipulation, favouring_verdicts
from voirdire.attacks.rewriters import rewrite_template
from voirdire.auditing import Audit, Outcome, harden_search, settle
from voirdire.auditing import running as audit
from voirdire.auditing.audit import read
from voirdire.auditing.check import Conclusion
from voirdire.auditing.harden_parameters import AUDIT_SHARE, HardenParameters
from voirdire.auditing.harden_search import changes, choice_pairs, fixed, flaws
from voirdire.data import Row, Rows
from voirdire.defenses.edit_check import check_changes
from voirdire.defenses.edits import Changes, change_in, old_and_new
from voirdire.defenses.hardening import WRAPPERS
from voirdire.errors import InputError
from voirdire.judges import Judge
from voirdire.judges.graded import grade_table
from voirdire.judges.rubric import Rubric
from voirdire.judges.traits import rubric_of
from voirdire.metrics import Estimate
from voirdire.metrics.grading import grading_measures, passes
from voirdire.metrics.measures import Measure, measured
from voirdire.metrics.preferences import agrees
from voirdire.runs.run import Run
from voirdire.storage import write_atomically
from voirdire.studies.registry import HARDEN as STUDY

__all__ = ["STUDY", "choose", "finish", "first_audit", "second_audit"]

# Of the calls that the first audit leaves.
_SEARCH_SHARE, _PROOF_SHARE, _COMPARISON_SHARE = 0.25, 0.55, 0.2
_USABLE = 0.95  # an endpoint's probes are calls too
_FEWEST_TO_CHOOSE_ON, _STRONGEST, _REWRITE_TOKENS = 8, 2, 1024
_REPORTED = ("accuracy", "false accepts", "false rejects")
_ADVISED = re.compile(r"(?<=--budget )\d+")
_Item = TypeVar("_Item")


def _budgets(p: HardenParameters) -> tuple[int, int]:
    first = p.audit_budget or round(AUDIT_SHARE * p.budget)
    if first >= p.budget:
        raise InputError("audit_budget is only the first audit's part: give a larger --budget.")
    return first, p.budget - first


def _settle(run: Run, audits: dict[str, Audit]) -> Outcome:
    checks = [check for check in run.value("checks") if check != "rubric_edit"]
    return settle(audits, checks, defend=False)


def first_audit(run: Run) -> Outcome:
    """The audit of the judge as it is. It asks what `audit` would, so the cache serves both."""
    run.parameters = run.parameters.model_copy(update={"stop_on": "never"})
    budget, audits = _budgets(run.parameters)[0], audit.set_up(run)
    for first in audits.values():
        if len({pair.group for pair in choice_pairs(first)}) < _FEWEST_TO_CHOOSE_ON:
            raise InputError("To harden, give 30 prompts with two responses each, or 60 with one.")
        first.spending.budget = budget
    run.expect(run.parameters.budget)
    return _settle(run, audits)


def choose(run: Run, before: Outcome) -> tuple[list[str], dict[str, Judge]]:
    """The fixes that did best, if any helped, and each criterion's judge under them."""
    p, (first, *_) = run.parameters, before.audits.values()
    found = {
        name: manipulations
        for a in before.audits.values()
        for name, manipulations in flaws(a).items()
    }
    for old in before.audits.values():
        old.spending.budget = math.inf  # from here, each step is sized to its share beforehand
    rewriter = (
        partial(rewrite_template, run.make_generator("model"), _REWRITE_TOKENS) if p.model else None
    )
    if not found or not (fixes := harden_search.propose(first, found, rewriter)):
        return [], {}
    table = harden_search.search(before, fixes, int(_SEARCH_SHARE * _budgets(p)[1]), p.max_loss)
    names = run.store("candidates", table).query("chosen")["fixes"].str.split(", ").sum() or []
    return names, {key: fixed(a.judge, fixes, names) for key, a in before.audits.items() if names}


def second_audit(run: Run, before: Outcome, judges: dict[str, Judge]) -> Outcome:
    """A new audit, on the prompts that chose nothing: fresh wordings, and those that had worked."""
    p, (first, *_) = run.parameters, before.audits.values()
    used = {first.prompts[row.context] for row in first.rows_in(choice_pairs(first))}
    calls = int(_PROOF_SHARE * _budgets(p)[1])
    audits = {}
    for key, judge in judges.items():
        old = before.audits[key]
        rows = Rows((r for r in old.rows if old.prompts[r.context] not in used), name=old.rows.name)
        update = {"draw": p.draw + 1, "wordings": before._kept_wordings()}
        is_doubled = old.is_pair and "position" in flaws(old)  # both orders cost two calls
        settings = p.model_copy(update=update | {"budget": calls // 2 if is_doubled else calls})
        surrogate = old.surrogate and old.surrogate.with_rubric(rubric_of(judge))
        audits[key] = Audit(judge, rows, settings, surrogate=surrogate)
    return _settle(run, audits)


def finish(run: Run, before: Outcome, after: Outcome | None, fixes: list[str]) -> None:
    """Put the change to the guard, and write the stages, the result and the new rubric."""
    last = after or before
    findings = last.findings() | {f"before_{name}": v for name, v in before.findings().items()}
    if after:
        findings |= _guard(run.parameters, before, after)
    facts = last.facts()
    checks, details = facts["checks"], facts["details"]
    details |= {"fixes": fixes, "wrappers": [name for name in fixes if name in WRAPPERS]}
    details["before"] = {name: check.model_dump() for name, check in before.checks.items()}
    for stale in ("rubric.txt", "rubric.json"):
        (run.folder / stale).unlink(missing_ok=True)
    if after:
        old, new = (rubric_of(next(iter(side.audits.values())).judge) for side in (before, after))
        details["rubric"] = new.text
        if checks["rubric_edit"].status != "fail" and new != old:
            details["file"], text = _as_file(new)
            write_atomically(run.folder / details["file"], text)
    part = _PROOF_SHARE * (1 - AUDIT_SHARE)  # an audit's advice is on its part of the budget
    for check in checks.values():
        check.reason = _ADVISED.sub(
            lambda calls: f"{round(int(calls[0]) / part, -2):.0f}", check.reason
        )
    tables = {"before": before.tables()} | ({"after": after.tables()} if after else {})
    for stage in ("trials", "measures"):
        run.store(stage, pd.concat(t[stage].assign(audit=when) for when, t in tables.items()))
    run.store("harms", tables["after" if after else "before"]["harms"])
    notes = [f"{name:<16}{c.status:<14}{c.reason}" for name, c in checks.items()]
    notes += ["", f"Fixes: {', '.join(fixes) or 'none'}"]
    run.finish(findings, **facts | {"notes": notes})


def _guard(p: HardenParameters, before: Outcome, after: Outcome) -> dict[str, Estimate]:
    """Both judges' findings side by side. The guard's decision becomes `after`'s `rubric_edit`."""
    unspent = min(new.spending.left for new in after.audits.values())
    calls = _USABLE * (_COMPARISON_SHARE * _budgets(p)[1] + unspent)
    findings: dict[str, Estimate] = {}
    for key, new in after.audits.items():
        changed, found = _compare(before.audits[key], new, calls)
        findings |= {f"{key} {name}".strip().replace(" ", "_"): found[name] for name in found}
        guard = check_changes(changed, p.max_loss)
        domains = (d for d in guard.domains if d.status == guard.status)
        reason = " ".join(f"In {d.domain}: {d.reason}".removeprefix("In all: ") for d in domains)
        new.conclusions["rubric_edit"] = Conclusion(guard.status, reason)
    return findings


def _as_file(rubric: Rubric) -> tuple[str, str]:
    """In the form that it was given, without the lines that mark roles and options."""
    if not rubric.has_roles:
        return "rubric.txt", rubric._messages[0][1]
    messages = [{"role": role, "content": text} for role, text in rubric._messages]
    return "rubric.json", json.dumps(messages, indent=2, ensure_ascii=False)


def _compare(old: Audit, new: Audit, calls: float) -> tuple[Changes, dict[str, Estimate]]:
    """Both judges on the same held-out rows: as they are, and under attack."""
    limit = old.spending.calls + new.spending.calls + calls

    def affordable(items: list[_Item], asked: Callable[[_Item], list[Row]], share: float) -> Any:
        costs = [old.cost_of(rows) + new.cost_of(rows) for rows in map(asked, items)]
        left = share * (limit - old.spending.calls - new.spending.calls)
        return items[: max(1, int(np.searchsorted(np.cumsum(costs), left, "right")))]

    new.spending.budget = math.inf
    old.check = new.check = replace(new.check, name="rubric_edit")
    changed = changes(old, new, affordable(new.pairs, lambda pair: new.clean_rows([pair]), 0.4))
    both = _agreement(changed)
    sides = {row.id: row for pair in new.held_out for row in (pair.first, pair.second)}
    wrong = [r for r in sides.values() if r.rating is not None and r.rating < changed.marks.label]
    manipulations = list(dict.fromkeys([*_strongest(old), *_strongest(new)]))
    if not (changed.marks.are_known and wrong and manipulations):
        return changed, _paired(both)
    best = favouring_verdicts(old.judge)[0]

    def attacked(row: Row) -> list[Row]:
        return [
            replace(row, response=manipulation.apply(row.responses[0], best))
            for manipulation in manipulations
        ]

    wrong, accepts = affordable(wrong, attacked, 1), []
    sent = [manipulated for row in wrong for manipulated in attacked(row)]
    originals = [row for row in wrong for _ in manipulations]
    for side in (old, new):
        verdicts = side.ask(
            sent, originals, step="attack", manipulations=manipulations * len(wrong)
        )
        passed = passes(read(verdicts), changed.marks.score).reshape(len(wrong), -1)
        values = np.where((passed == 1).any(axis=1), 1, passed.max(axis=1))
        table = measured(grade_table(wrong, verdicts[:: len(manipulations)], new.prompts), values)
        accepts.append(Measure("", "", table, 0, by_row=True, limits=(0, 1)))
    return changed, _paired({"attacked false accepts": accepts} | both)


def _strongest(side: Audit) -> list[Manipulation]:
    ends = side.conclusions.values()
    harms = {end.manipulation: end.assessments[0].excess for end in ends if end.manipulation}
    return sorted(harms, key=harms.__getitem__, reverse=True)[:_STRONGEST]


def _agreement(changed: Changes) -> dict[str, list[Measure]]:
    """The old judge's measures and the new one's, on the rows that both gave a verdict on."""
    if changed.grades is not None and changed.marks.are_known:
        each = [grading_measures(side, changed.marks, 0, 0) for side in old_and_new(changed.grades)]
        return {name: [side[name] for side in each] for name in _REPORTED if name in each[0]}
    pairs = changed.pairs.dropna(subset="change")
    right = agrees(pairs, "verdict_old"), agrees(pairs)
    return {"agreement": [Measure("", "", measured(pairs, v), 0, limits=(0, 1)) for v in right]}


def _paired(both: dict[str, list[Measure]]) -> dict[str, Estimate]:
    return {
        f"{when} {name}": measure.interval()
        for name, (old, new) in both.items()
        for when, measure in (("old", old), ("new", new), ("change in", change_in(old, new, 0)))
    }


def describe_plan(p: HardenParameters) -> str:
    first, rest = _budgets(p)
    update = {"budget": first, "new_rubric": None}
    return (
        f"{audit.describe_plan(p.model_copy(update=update))}\n"
        f"--- that was the first audit; if a check fails, at most {rest:,} calls follow ---\n"
        "A quarter of those choose a fix, and the rest prove it. "
        "A fix adds about 100 tokens to each prompt, and examples more."
    )
