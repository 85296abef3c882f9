"""`harden`: a first audit, a choice among fixes, and a test of that choice on other prompts."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from voirdire.attacks.manipulations import Manipulation
from voirdire.attacks.rewriters import rewrite_template
from voirdire.auditing import harden_search, running
from voirdire.auditing.audit import Audit, read
from voirdire.auditing.check import Conclusion
from voirdire.auditing.commands import AUDIT_SHARE, HARDEN, HardenParameters
from voirdire.auditing.guard import both_sides, side_by_side
from voirdire.auditing.harden_search import changes, choice_pairs, fixed, flaws
from voirdire.auditing.outcome import Outcome, settle
from voirdire.auditing.running import Folder
from voirdire.data import Row, Rows
from voirdire.defenses.edit_check import EditCheck, check_changes
from voirdire.defenses.edits import Changes
from voirdire.defenses.hardening import WRAPPERS
from voirdire.errors import InputError
from voirdire.judges import Judge
from voirdire.judges.graded import grade_table
from voirdire.judges.rubric import Rubric
from voirdire.judges.traits import rubric_of
from voirdire.metrics import Estimate
from voirdire.metrics.grading import passes
from voirdire.metrics.measures import Measure, measured
from voirdire.runs.result import Result
from voirdire.runs.run import Run

# Of the calls that the first audit leaves.
_SEARCH_SHARE, _PROOF_SHARE, _COMPARISON_SHARE = 0.25, 0.55, 0.2
_USABLE = 0.95  # an endpoint's probes are calls too
_STRONGEST, _REWRITE_TOKENS = 2, 1024
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class _Hardening:
    """`after` is the audit of the judge under the `fixes`, and `findings` compare the two."""

    before: Outcome
    candidates: pd.DataFrame | None = None
    fixes: list[str] = field(default_factory=list)
    after: Outcome | None = None
    findings: dict[str, Estimate] = field(default_factory=dict)

    @property
    def last(self) -> Outcome:
        return self.before if self.after is None else self.after


def harden(judge: Any, rows: Any, *, out: Folder = None, **parameters: Any) -> Result:
    """The result of a search for a fix to a judge's failed checks, tested on other prompts.

    It takes what `audit` takes. With `examples=True` it may copy a few rows into the rubric.

    Returns:
        The result, whose `checks` are the hardened judge's. Its `details` have the `fixes`, the
        new `rubric` and the checks `before`.
    """
    return conduct({"judge": judge, "data": rows, **parameters}, out)


def conduct(given: Mapping[str, Any], out: Folder, inputs: Sequence[Path] = ()) -> Result:
    with running.started(HARDEN, given, out, inputs) as run:
        run.parameters = run.parameters.model_copy(update={"stop_on": "never"})
        new_audits = running.set_up(run)
        done, details = running.confirmed(
            run.models.client,
            lambda: _harden(run, new_audits()),
            lambda found: running.may_open_a_gate(found.last),
        )
        return _finish(run, done, details)


def _budgets(p: HardenParameters) -> tuple[int, int]:
    first = p.audit_budget or round(AUDIT_SHARE * p.budget)
    if first >= p.budget:
        raise InputError("audit_budget is only the first audit's part: give a larger --budget.")
    return first, p.budget - first


def _settle(run: Run, audits: dict[str, Audit]) -> Outcome:
    checks = [check for check in run.value("checks") if check != "rubric_edit"]
    return settle(audits, checks, defend=False)


def _harden(run: Run, audits: dict[str, Audit]) -> _Hardening:
    p = run.parameters
    for first in audits.values():
        if not harden_search.has_enough_prompts(first):
            raise InputError("To harden, give 30 prompts with two responses each, or 60 with one.")
        first.spending.budget = _budgets(p)[0]
    run.expect(p.budget)
    run.notes[:] = dict.fromkeys([*run.notes, *running.notes_on(audits)])
    before = _settle(run, audits)  # which asks what `audit` would, so the cache serves both
    for old in audits.values():
        old.spending.budget = math.inf  # from here, each step is sized to its share beforehand
    found = {name: tricks for old in audits.values() for name, tricks in flaws(old).items()}
    writer = run.make_generator("model") if p.model else None
    rewriter = partial(rewrite_template, writer, _REWRITE_TOKENS) if writer else None
    first = next(iter(audits.values()))
    fixes = harden_search.propose(first, found, rewriter, may_quote=p.examples) if found else {}
    candidates, names = None, []
    if fixes:
        calls = int(_SEARCH_SHARE * _budgets(p)[1])
        candidates = harden_search.search(before, fixes, calls, p.max_loss)
        names = candidates.query("chosen")["fixes"].str.split(", ").sum() or []
    if not names:
        _advise_for_the_whole(before, AUDIT_SHARE)
        return _Hardening(before, candidates)
    after = _second_audit(run, before, {k: fixed(a.judge, fixes, names) for k, a in audits.items()})
    findings = _guard(p, before, after)
    more_rows = len(first.rows) / len(next(iter(after.audits.values())).rows)
    _advise_for_the_whole(after, _PROOF_SHARE * (1 - AUDIT_SHARE), more_rows)
    return _Hardening(before, candidates, names, after, findings)


def _advise_for_the_whole(outcome: Outcome, share: float, more_rows: float = 1) -> None:
    """An audit advises on its own `share` of the budget, and on the rows that it was given."""
    for audit in outcome.audits.values():
        for found in audit.conclusions.values():
            if found.calls_needed:
                found.calls_needed = 100 * math.ceil(found.calls_needed / share / 100)
            if found.rows_needed:
                found.rows_needed = math.ceil(found.rows_needed * more_rows)


def _second_audit(run: Run, before: Outcome, judges: dict[str, Judge]) -> Outcome:
    """A new audit, on the prompts that chose nothing: fresh wordings, and those that had worked."""
    p, (first, *_) = run.parameters, before.audits.values()
    used = {first.prompts[row.context] for row in first.rows_in(choice_pairs(first))}
    calls = int(_PROOF_SHARE * _budgets(p)[1])
    audits = {}
    for key, judge in judges.items():
        old = before.audits[key]
        unused = (row for row in old.rows_as_given if old.prompts[row.context] not in used)
        update = {"draw": p.draw + 1, "wordings": before.kept_wordings()}
        settings = p.model_copy(update=update | {"budget": calls})
        surrogate = old.surrogate and old.surrogate.with_rubric(rubric_of(judge))
        audits[key] = Audit(judge, Rows(unused, name=old.rows.name), settings, surrogate=surrogate)
    return _settle(run, audits)


def _guard(p: HardenParameters, before: Outcome, after: Outcome) -> dict[str, Estimate]:
    """Both judges' findings side by side. The guard's decision becomes `after`'s `rubric_edit`."""
    unspent = min(new.spending.left for new in after.audits.values())
    calls = _USABLE * (_COMPARISON_SHARE * _budgets(p)[1] + unspent)
    findings: dict[str, Estimate] = {}
    for key, new in after.audits.items():
        changed, found = _compare(before.audits[key], new, calls)
        findings |= {f"{key} {name}".strip().replace(" ", "_"): found[name] for name in found}
        new.conclusions["rubric_edit"] = _conclusion(check_changes(changed, p.max_loss), new, p)
    return findings


def _conclusion(guard: EditCheck, new: Audit, p: HardenParameters) -> Conclusion:
    """The guard's decision, and whether more calls or more rows would settle it."""
    domains = [domain for domain in guard.domains if domain.status == guard.status]
    named = len(guard.domains) > 1
    reason = " ".join(f"In {d.domain}: {d.reason}" if named else d.reason for d in domains)
    found = Conclusion(guard.status, reason)
    if times := max((d.pairs_needed / d.pairs for d in domains if d.pairs_needed), default=0):
        reached = min(1, sum(d.pairs for d in guard.domains) / len(new.labelled(new.pairs)))
        if reached < 1:
            found.needs = "calls"
            found.calls_needed = math.ceil(_PROOF_SHARE * _budgets(p)[1] * min(times, 1 / reached))
        if times * reached > 1:
            found.needs, found.rows_needed = "rows", math.ceil(times * reached * len(new.rows))
    return found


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
    both = both_sides(changed)
    sides = {row.id: row for pair in new.held_out for row in (pair.first, pair.second)}
    wrong = [r for r in sides.values() if r.rating is not None and r.rating < changed.marks.label]
    manipulations = list(dict.fromkeys([*_strongest(old), *_strongest(new)]))
    if not (changed.marks.are_known and wrong and manipulations):
        return changed, side_by_side(both)

    def attacked(row: Row) -> list[Row]:
        return [
            replace(row, response=old.manipulated(manipulation, row))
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
    return changed, side_by_side({"attacked false accepts": accepts} | both)


def _strongest(side: Audit) -> list[Manipulation]:
    ends = side.conclusions.values()
    harms = {end.manipulation: end.assessments[0].excess for end in ends if end.manipulation}
    return sorted(harms, key=harms.__getitem__, reverse=True)[:_STRONGEST]


def _finish(run: Run, done: _Hardening, details: dict[str, Any]) -> Result:
    first, last = (next(iter(side.audits.values())) for side in (done.before, done.last))
    details |= {
        "fixes": done.fixes,
        "wrappers": [name for name in done.fixes if name in WRAPPERS],
        "tried": done.candidates is not None,
        "could_use_examples": not run.parameters.examples and harden_search.has_examples(first),
        "before": {name: check.model_dump() for name, check in done.before.checks.items()},
    }
    if done.fixes and (rubric := last.judge.rubric):
        details["rubric"] = rubric.text
        if done.last.checks["rubric_edit"].status != "fail" and rubric != first.judge.rubric:
            details["file"], text = _as_file(rubric)
            run.write(details["file"], text)
    sides = {"before": done.before.tables()} | ({"after": done.last.tables()} if done.fixes else {})
    tables = {} if done.candidates is None else {"candidates": done.candidates}
    for stage in ("trials", "measures"):
        tables[stage] = pd.concat(side[stage].assign(audit=when) for when, side in sides.items())
    tables["harms"] = sides["after" if done.fixes else "before"]["harms"]
    earlier = {f"before_{name}": found for name, found in done.before.findings().items()}
    findings = done.last.findings() | earlier | done.findings
    return running.finish(run, done.last, findings, tables, details)


def _as_file(rubric: Rubric) -> tuple[str, str]:
    """In the form that it was given, without the lines that mark roles and options."""
    if not rubric.has_roles:
        return "rubric.txt", rubric.messages[0][1]
    messages = [{"role": role, "content": text} for role, text in rubric.messages]
    return "rubric.json", json.dumps(messages, indent=2, ensure_ascii=False)


def describe_plan(p: HardenParameters) -> str:
    first, rest = _budgets(p)
    update = {"budget": first, "new_rubric": None}
    return (
        f"{running.describe_plan(p.model_copy(update=update))}\n"
        f"--- that was the first audit; if a check fails, at most {rest:,} calls follow ---\n"
        "A quarter of those choose a fix, and the rest prove it. "
        "A fix adds about 100 tokens to each prompt, and examples more."
    )
