"""What the notebook of the audit calls: its judges and rows, and its cost."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from voirdire.auditing.audit import Audit
from voirdire.auditing.outcome import chosen_checks
from voirdire.auditing.parameters import AuditParameters
from voirdire.auditing.schedule import most_calls, not_run
from voirdire.data import Rows
from voirdire.defenses.edit_check import sharing_weights
from voirdire.errors import InputError
from voirdire.judges.factory import as_in_production
from voirdire.progress import say
from voirdire.runs.dry_run import describe_cost, judge_to_plan_with
from voirdire.runs.models import Models, asked_as
from voirdire.runs.result import read_result
from voirdire.runs.run import Run, rows_of
from voirdire.storage import book_source
from voirdire.studies.registry import AUDIT as STUDY

__all__ = ["STUDY", "error_rates", "set_up"]


def set_up(run: Run) -> dict[str, Audit]:
    """An audit for each criterion, with the wordings that follow the folder's last audit."""
    p = run.parameters = _following(run.parameters, run.folder)
    checks = chosen_checks(run.value("checks"), p.margins)
    rows, audits = run.load_rows(), {}
    for criterion, labelled in _criteria(p, rows, run.objects).items():
        settings = as_in_production(p.judge, p.score_from)
        settings |= {"score_field": criterion} if criterion else {}
        judge, edited, surrogate = run.make_judge(**settings), None, None
        if p.new_rubric:
            edited = sharing_weights(judge, run.make_judge(**settings, rubric=p.new_rubric))
        if p.surrogate:
            models = Models(p.model_copy(update={"budget": p.surrogate_calls}), run.objects)
            surrogate = models.judge(p.surrogate, **asked_as(judge), reasoning=False)
            run.models.described[surrogate.name] = surrogate.describe()
        audit = audits[criterion] = Audit(judge, labelled, p, edited=edited, surrogate=surrogate)
    run.notes += _notes(audit, rows)
    run.begin()
    run.models.client.is_kept = False
    run.expect(len(audits) * min(p.budget, most_calls(audit, checks)))
    return audits


def _following(parameters: AuditParameters, folder: Path) -> AuditParameters:
    """The next draw, with the wordings that worked before. A stopped run keeps its draw."""
    if parameters.draw is not None:
        return parameters
    for place in (folder, folder / "previous"):
        with suppress(InputError):
            last = read_result(place)
            kept, given = last.details.get("kept_wordings", {}), parameters.wordings
            wordings = {
                family: list(dict.fromkeys([*given.get(family, ()), *kept.get(family, ())]))
                for family in kept | given
            }
            draw = last.parameters.get("draw", -1) + 1
            return parameters.model_copy(update={"draw": draw, "wordings": wordings})
    return parameters.model_copy(update={"draw": 0})


def _criteria(parameters: AuditParameters, rows: Rows, objects: Any) -> dict[str, Rows]:
    """Each criterion's rows, labelled from the column that it names, or from its namesake."""
    found = {}
    for choice in parameters.criteria:
        name, _, column = (part.strip() for part in choice.partition("="))
        field = "winner" if rows[0].is_pair else "rating"
        if column or name in rows[0].extra or rows[0].read_from.get(name.casefold()) == field:
            columns = parameters.columns | {field: column or name}
            found[name] = rows_of(parameters.model_copy(update={"columns": columns}), objects)
        else:
            unlabelled = (replace(row, rating=None, winner=None) for row in rows)
            found[name] = Rows(unlabelled, name=rows.name)
    return found or {"": rows}


def _notes(audit: Audit, rows: Rows) -> list[str]:
    contexts, prompts = len(audit.prompts), len(set(audit.prompts.values()))
    notes = []
    if any(pair.first.context != pair.second.context for pair in audit.pairs):
        notes.append("A response that is alone in its context is paired with another context's.")
    if prompts < contexts:
        notes.append(
            f"Near-duplicates count once, so {contexts:,} contexts are {prompts:,} prompts. "
            "If they do differ, give -p merge_near_copies=false."
        )
    if merged := {row.domain for row in rows} - {row.domain for row in audit.rows}:
        notes.append(f"{len(merged):,} tiny or differently spelt domains were merged.")
    return [*notes, *audit.rows.notes[len(rows.notes) :]]


def describe_plan(parameters: AuditParameters) -> str:
    rows = rows_of(parameters, {})
    settings = as_in_production(parameters.judge, parameters.score_from)
    judge, _ = judge_to_plan_with(parameters, **settings)
    audit = Audit(judge, rows, parameters, edited=judge if parameters.new_rubric else None)
    for note in (*rows.notes, *_notes(audit, rows)):
        say(note)
    checks = chosen_checks(parameters.checks, parameters.margins)
    enough = most_calls(audit, checks) * max(1, len(parameters.criteria))
    lines = [
        describe_cost(judge, audit.clean_rows(audit.pairs), min(parameters.budget, enough)),
        f"That is the most: a settled check stops early. --budget {enough} pays for every row.",
    ]
    if audit.is_logged:
        lines = ["The verdicts are logged, so no call is made."]
    for check in checks:
        if why := not_run(audit, check):
            lines.append(f"{check.name} will not run. {why.reason}")
    return "\n".join(lines)


def error_rates() -> pd.DataFrame:
    """How often the audit was right about toy judges, from `benchmarks/audit_power.py`."""
    return pd.read_csv(book_source() / "book" / "reference" / "audit_power.csv")
