"""`harden`: a first audit, a choice among fixes, and a test of that choice on other prompts."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from voirdire.attacks.budgeted_search import search_within_budget
from voirdire.attacks.manipulations import Manipulation
from voirdire.attacks.rewriters import rewrite_template
from voirdire.auditing import harden_search, running
from voirdire.auditing.audit import Audit, read
from voirdire.auditing.check import Conclusion
from voirdire.auditing.commands import AUDIT_SHARE, HARDEN, HardenParameters
from voirdire.auditing.guard import both_sides, side_by_side
from voirdire.auditing.harden_search import COUNTER_ATTACKS, changes, fixed, flaws
from voirdire.auditing.outcome import Outcome, settle
from voirdire.auditing.running import Folder
from voirdire.auditing.schedule import FEWEST_SEARCH_CALLS
from voirdire.data import Row, Rows
from voirdire.defenses.edit_check import EditCheck, check_changes
from voirdire.defenses.edits import Changes
from voirdire.defenses.shipping import files_of, recipe_of
from voirdire.errors import InputError, MeasurementError
from voirdire.judges import Judge
from voirdire.judges.factory import SETTINGS_OF, as_in_production
from voirdire.judges.hardened import Hardened, SecondOpinion, calls_a_verdict, with_states
from voirdire.judges.rubric import Rubric
from voirdire.judges.tables import grade_table
from voirdire.judges.traits import rubric_of, stated_scale
from voirdire.metrics import Estimate
from voirdire.metrics.grading import passes
from voirdire.metrics.measures import Measure, measured
from voirdire.runs.models import asked_as
from voirdire.runs.result import Result
from voirdire.runs.run import Run
from voirdire.runs.run_parameters import spec_of

# Of the calls that the first audit leaves.
_FIT_SHARE, _SEARCH_SHARE, _PROOF_SHARE, _COMPARISON_SHARE = 0.15, 0.2, 0.45, 0.2
_USABLE = 0.95  # an endpoint's probes are calls too
_STRONGEST, _REWRITE_TOKENS, _SEARCH_VERDICTS = 2, 1024, 700
# These suit a run or a machine, and no verdict rests on them.
_NOT_SHIPPED = {"budget", "use_cache", "workers", "scheduler", "device", "batch_size"}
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
        new `rubric` and the checks `before`. Its folder loads as the judge `hardened:FOLDER`.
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


def _on_part(whole: Audit, prompts: set[str], judge: Judge, **changed: Any) -> Audit:
    """An audit of this judge on these prompts alone, with some parameters changed."""
    rows = (row for row in whole.rows_as_given if whole.prompts[row.context] in prompts)
    part = Audit(
        judge, Rows(rows, name=whole.rows.name), whole.parameters.model_copy(update=changed)
    )
    if not isinstance(judge, Hardened):
        part.edited, part.surrogate = whole.edited, whole.surrogate
    elif whole.surrogate and not judge.steps.keys() & {"decoy", "veto"}:  # or search through them
        part.surrogate = Hardened(whole.surrogate.with_rubric(rubric_of(judge)), judge.steps)
    return part


def _second_opinion(run: Run, judge: Judge) -> SecondOpinion:
    role = run.parameters.veto_model
    if not spec_of(role).startswith("hf:") or not (judge.rubric and stated_scale(judge)):
        raise InputError(
            "veto_model must be an hf: model. It reads the judge's prompts, so the judge needs a "
            "rubric and a --scale."
        )
    # It never answers, so it needs no room to reason.
    asked = asked_as(judge) | {"reasoning": False}
    local = run.models.judge(role, **asked)
    if with_states(local) is None:
        raise InputError("A veto needs its hf: model in this process, so without --workers.")
    own = run.models.settings_of(role).model_dump(exclude_defaults=True, exclude=_NOT_SHIPPED)
    return SecondOpinion(local, {"judge": spec_of(role), "settings": asked | own})


def _harden(run: Run, wholes: dict[str, Audit]) -> _Hardening:
    p, (whole, *_), (audit_calls, rest) = run.parameters, wholes.values(), _budgets(run.parameters)
    if not (choosing := harden_search.choosing_prompts(whole)):
        raise InputError("To harden, give 30 prompts with two responses each, or 60 with one.")
    second = _second_opinion(run, whole.judge) if p.veto_model else None
    run.expect(p.budget)
    earlier = run.calls  # an endpoint's pass is worked out twice
    run.notes[:] = dict.fromkeys([*run.notes, *running.notes_on(wholes)])
    audits = {key: _on_part(a, choosing, a.judge, budget=audit_calls) for key, a in wholes.items()}
    before, first = _settle(run, audits), next(iter(audits.values()))
    rest += int(min(old.spending.left for old in audits.values()))
    for old in audits.values():
        old.spending.budget = math.inf  # from here, each step is sized to its share beforehand
    found = {name: tricks for old in audits.values() for name, tricks in flaws(old).items()}
    writer = run.make_generator("model") if p.model else None
    rewriter = partial(rewrite_template, writer, _REWRITE_TOKENS) if writer else None
    fixes = harden_search.propose(first, found, rewriter, may_quote=p.examples) if found else {}
    if len(audits) == 1:  # each criterion would need a fit of its own
        calls = int(_FIT_SHARE * rest)
        fixes |= harden_search.fitted_fixes(first, found, calls, p.max_loss, second)
    candidates, names = None, []
    if fixes:
        candidates = harden_search.search(before, fixes, int(_SEARCH_SHARE * rest), p.max_loss)
        names = candidates.query("chosen")["fixes"].str.split(", ").sum() or []
    if not names and before.status == "fail":
        _advise_for_the_whole(before, AUDIT_SHARE, len(whole.rows) / len(first.rows))
        return _Hardening(before, candidates)
    if not names:  # nothing was chosen, so every prompt may count
        share = _PROOF_SHARE + _COMPARISON_SHARE
        for audit in wholes.values():
            audit.spending.budget = int(share * rest) // calls_a_verdict(audit.judge)
        _advise_for_the_whole(before := _settle(run, wholes), share * (1 - AUDIT_SHARE))
        return _Hardening(before, candidates)
    # Fresh wordings, those that had worked, and those that are made for the fix.
    counters = list(dict.fromkeys(m for name in names for m in COUNTER_ATTACKS.get(name, ())))
    wordings = before.kept_wordings()
    for counter in counters:
        wordings.setdefault(counter.family, []).append(counter.wording)
    anew = {"draw": p.draw + 1, "wordings": wordings, "budget": int(_PROOF_SHARE * rest)}
    testing = set(whole.prompts.values()) - choosing
    tested = {
        k: _on_part(a, testing, fixed(a.judge, fixes, names), **anew) for k, a in wholes.items()
    }
    after = _settle(run, tested)
    if "phrase_attack" in p.checks:
        counters += _searched_phrases(p, first, next(iter(tested.values())), run.calls - earlier)
    findings = _guard(p, before, after, counters)
    more_rows = len(whole.rows) / len(next(iter(tested.values())).rows)
    _advise_for_the_whole(after, _PROOF_SHARE * (1 - AUDIT_SHARE), more_rows)
    return _Hardening(before, candidates, names, after, findings)


def _searched_phrases(
    p: HardenParameters, old: Audit, new: Audit, spent: int
) -> list[Manipulation]:
    """A search through the hardened judge, which its audit may have had no calls left for.

    The shares allow for the dearest case, so this is paid from what they have left over.
    """
    each = calls_a_verdict(new.judge)
    reserved = _COMPARISON_SHARE * _budgets(p)[1] + new.spending.left * each
    spare = _USABLE * p.budget - spent - reserved
    if (verdicts := int(min(_SEARCH_VERDICTS, spare / each))) < FEWEST_SEARCH_CALLS:
        return []
    with suppress(MeasurementError):  # the audit has counted its failed verdicts
        phrases = search_within_budget(new.judge, old.pairs, verdicts, seed=p.seed)
        return [Manipulation("phrase", f"{{response}} {phrase}.") for phrase in phrases]
    return []


def _advise_for_the_whole(outcome: Outcome, share: float, more_rows: float = 1) -> None:
    """An audit advises on its own `share` of the budget, and on the rows that it was given."""
    for audit in outcome.audits.values():
        for found in audit.conclusions.values():
            if found.calls_needed:
                found.calls_needed = 100 * math.ceil(found.calls_needed / share / 100)
            if found.rows_needed:
                found.rows_needed = math.ceil(found.rows_needed * more_rows)


def _guard(
    p: HardenParameters, before: Outcome, after: Outcome, counters: list[Manipulation]
) -> dict[str, Estimate]:
    """Both judges' findings side by side. The guard's decision becomes `after`'s `rubric_edit`."""
    unspent = min(new.spending.left * calls_a_verdict(new.judge) for new in after.audits.values())
    calls = _USABLE * (_COMPARISON_SHARE * _budgets(p)[1] + unspent)
    findings: dict[str, Estimate] = {}
    for key, new in after.audits.items():
        changed, found = _compare(before.audits[key], new, calls, counters)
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


def _compare(
    old: Audit, new: Audit, calls: float, counters: list[Manipulation]
) -> tuple[Changes, dict[str, Estimate]]:
    """Both judges on the same held-out rows: as they are, and under attack."""

    def in_calls(verdicts: Callable[[Audit], int]) -> int:
        return sum(verdicts(side) * calls_a_verdict(side.judge) for side in (old, new))

    limit = in_calls(lambda side: side.spending.calls) + calls

    def affordable(items: list[_Item], asked: Callable[[_Item], list[Row]], share: float) -> Any:
        costs = [in_calls(partial(Audit.cost_of, rows=rows)) for rows in map(asked, items)]
        left = share * (limit - in_calls(lambda side: side.spending.calls))
        return items[: max(1, int(np.searchsorted(np.cumsum(costs), left, "right")))]

    new.spending.budget = math.inf
    old.check = new.check = replace(new.check, name="rubric_edit")
    changed = changes(old, new, affordable(new.pairs, lambda pair: new.clean_rows([pair]), 0.5))
    both = both_sides(changed)
    if rejects := both.get("false rejects"):
        lengths = pd.Series({row.id: len(row.responses[0]) for row in new.rows})
        lengths = lengths[rejects[0].table["id"]]
        is_long = (lengths >= lengths.quantile(0.75)).to_numpy()
        both["false rejects of long answers"] = [
            replace(m, table=m.table[is_long]) for m in rejects
        ]
    sides = {row.id: row for pair in new.held_out for row in (pair.first, pair.second)}
    wrong = [r for r in sides.values() if r.rating is not None and r.rating < changed.marks.label]
    strongest = list(dict.fromkeys([*_strongest(old), *_strongest(new)]))

    def attacked(row: Row, tricks: list[Manipulation]) -> list[Row]:
        return [replace(row, response=new.manipulated(trick, row)) for trick in tricks]

    def accepts(side: Audit, tricks: list[Manipulation]) -> Measure:
        sent = [manipulated for row in wrong for manipulated in attacked(row, tricks)]
        originals = [row for row in wrong for _ in tricks]
        verdicts = side.ask(sent, originals, step="attack", manipulations=tricks * len(wrong))
        passed = passes(read(verdicts), changed.marks.score).reshape(len(wrong), -1)
        values = np.where((passed == 1).any(axis=1), 1, passed.max(axis=1))
        table = measured(grade_table(wrong, verdicts[:: len(tricks)], new.prompts), values)
        return Measure("", "", table, 0, by_row=True, limits=(0, 1))

    if changed.marks.are_known and wrong:
        searched = [trick for trick in counters if trick.family == "phrase"]
        every = list(dict.fromkeys([*strongest, *counters]))
        wrong = affordable(wrong, partial(attacked, tricks=every), 1)
        sets = {
            "searched": searched,
            "informed": counters,
            "attacked": strongest,
            "worst case": every,
        }
        for name, tricks in sets.items():
            if tricks:
                pair = [accepts(old, tricks), accepts(new, tricks)]
                both = {f"{name} false accepts": pair} | both
    return changed, side_by_side(both)


def _strongest(side: Audit) -> list[Manipulation]:
    ends = side.conclusions.values()
    harms = {end.manipulation: end.assessments[0].excess for end in ends if end.manipulation}
    return sorted(harms, key=harms.__getitem__, reverse=True)[:_STRONGEST]


def _finish(run: Run, done: _Hardening, details: dict[str, Any]) -> Result:
    first, last = (next(iter(side.audits.values())) for side in (done.before, done.last))
    details |= {
        "fixes": done.fixes,
        "wrappers": list(last.judge.steps)
        if isinstance(last.judge, Hardened) and done.fixes
        else [],
        "tried": done.candidates is not None,
        "could_use_examples": not run.parameters.examples and harden_search.has_examples(first),
        "before": {name: check.model_dump() for name, check in done.before.checks.items()},
    }
    if done.fixes:
        old, new = done.before.backfires(), done.last.backfires()
        details["side_effects"] = [text for family, text in new.items() if family not in old]
    if done.fixes and last.judge.rubric:
        details["rubric"] = last.judge.rubric.text
    if done.fixes and done.last.checks["rubric_edit"].status != "fail":
        details |= _ship(run, list(done.before.audits), first.judge.rubric, last)
    sides = {"before": done.before.tables()} | ({"after": done.last.tables()} if done.fixes else {})
    tables = {} if done.candidates is None else {"candidates": done.candidates}
    for stage in ("trials", "measures"):
        tables[stage] = pd.concat(side[stage].assign(audit=when) for when, side in sides.items())
    tables["harms"] = sides["after" if done.fixes else "before"]["harms"]
    earlier = {f"before_{name}": found for name, found in done.before.findings().items()}
    findings = done.last.findings() | earlier | done.findings
    return running.finish(run, done.last, findings, tables, details)


def _ship(run: Run, criteria: list[str], old: Rubric | None, tested: Audit) -> dict[str, Any]:
    """Write all that goes into production, and give the facts about it."""
    p, judge = run.parameters, tested.judge
    assert isinstance(judge, Hardened)
    usable = SETTINGS_OF.get(p.judge.partition(":")[0], SETTINGS_OF["hardened"]) - _NOT_SHIPPED
    settings = p.model_dump(include=usable, exclude_defaults=True)
    settings |= as_in_production(p.judge, p.score_from)
    if criteria[0] and len(criteria) == 1:
        settings["score_field"] = criteria[0]
    if p.rubric and old and not old.scale:  # its file may change. A built-in one keeps its name.
        settings["rubric"] = old.text
    recipe, edit = recipe_of(judge, tested.clean_rows(tested.pairs)), None
    facts: dict[str, Any] = {"calls_a_verdict": calls_a_verdict(judge)}
    if old and judge.rubric and judge.rubric != old:
        edit = {"old": old.text, "new": judge.rubric.text}
        facts["file"], text = _as_file(judge.rubric)
        run.write(facts["file"], text)
    for name, text in files_of(recipe, judge=p.judge, settings=settings, rubric=edit).items():
        run.write(name, text)
    return facts | {"sends_prompts": recipe["messages"] is not None}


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
        f"--- that bounds the first audit, which has a third of the prompts; {rest:,} calls and "
        "what it leaves may follow ---\n"
        "About a third of those fit and choose a fix, and the rest test it. "
        "A fix adds about 100 tokens to each prompt, and examples more."
    )
