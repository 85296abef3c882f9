"""`audit`: from a judge and rows to a result and its files. `harden` shares the steps."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, get_args

import pandas as pd

from voirdire.auditing import harden_search, outputs, report, sentences
from voirdire.auditing.audit import Audit
from voirdire.auditing.commands import AUDIT
from voirdire.auditing.outcome import Outcome, chosen_checks, settle
from voirdire.auditing.parameters import AuditParameters
from voirdire.auditing.schedule import most_calls, not_run
from voirdire.data import Rows
from voirdire.defenses.edit_check import sharing_weights
from voirdire.judges import Client
from voirdire.judges.factory import as_in_production
from voirdire.metrics import Estimate
from voirdire.progress import say
from voirdire.runs.dry_run import describe_cost, judge_to_plan_with
from voirdire.runs.models import Models, asked_as
from voirdire.runs.result import Result, Use
from voirdire.runs.run import Run, rows_of
from voirdire.runs.start import running
from voirdire.runs.study import Study

_Found = TypeVar("_Found")
Folder = str | Path | None


def audit(judge: Any, rows: Any, *, out: Folder = None, **parameters: Any) -> Result:
    """The result of an audit of a judge on your rows. It runs here, and writes the report.

    Args:
        judge: A spec, a `Judge`, or a function from the filled rubric to a number or a reply.
        rows: Anything that `load_rows` takes.
        out: The run's folder; by default one of its own in `runs/`.
        **parameters: `rubric`, `scale`, `budget`, `checks` and whatever else
            `voirdire audit --help` lists.

    Returns:
        The result, which is true only if the judge passed. Read its `checks`, its
        `details["decisions"]` and its `exit_code`.
    """
    return conduct({"judge": judge, "data": rows, **parameters}, out)


def conduct(given: Mapping[str, Any], out: Folder, inputs: Sequence[Path] = ()) -> Result:
    """`inputs` are files to protect, beside those that the parameters name."""
    with started(AUDIT, given, out, inputs) as run:
        new_audits = set_up(run)

        def work() -> Outcome:
            audits, checks = new_audits(), run.value("checks")
            enough = most_calls(next(iter(audits.values())), chosen_checks(checks, ()))
            run.expect(len(audits) * min(run.parameters.budget, enough))
            run.notes[:] = dict.fromkeys([*run.notes, *notes_on(audits)])
            return settle(audits, checks)

        outcome, details = confirmed(run.models.client, work, may_open_a_gate)
        details["can_harden"] = harden_search.can_harden(outcome)
        return finish(run, outcome, outcome.findings(), outcome.tables(), details)


@contextmanager
def started(
    study: Study, given: Mapping[str, Any], out: Folder, inputs: Sequence[Path]
) -> Iterator[Run]:
    """The run, in a folder where nothing speaks for the last one, however early this one stops."""
    values = dict(given)
    fresh = values.pop("fresh", False)
    with running(study, values, out=out, fresh=fresh, inputs=inputs) as run:
        run.parameters = _following(run.parameters, run.earlier)
        run.write("summary.md", outputs.unfinished_summary())
        yield run


def _following(parameters: AuditParameters, last: Result | None) -> AuditParameters:
    """The next draw, with the wordings that worked before. A stopped run keeps its draw."""
    if parameters.draw is not None:
        return parameters
    if last is None:
        return parameters.model_copy(update={"draw": 0})
    kept, given = last.details.get("kept_wordings", {}), parameters.wordings
    wordings = {
        family: list(dict.fromkeys([*given.get(family, ()), *kept.get(family, ())]))
        for family in kept | given
    }
    draw = last.parameters.get("draw", -1) + 1
    return parameters.model_copy(update={"draw": draw, "wordings": wordings})


def set_up(run: Run) -> Callable[[], dict[str, Audit]]:
    """Loads the rows and makes the judges. Each call of what it gives starts an audit of them."""
    p = run.parameters
    chosen_checks(run.value("checks"), p.margins)
    rows, makers = run.load_rows(), {}
    for note in rows.notes:
        say(note)
    for criterion, labelled in _criteria(p, rows, run.objects).items():
        settings = as_in_production(p.judge, p.score_from)
        settings |= {"score_field": criterion} if criterion else {}
        judge, edited, surrogate = run.make_judge(**settings), None, None
        if p.new_rubric:
            edited = sharing_weights(judge, run.make_judge(**settings, rubric=p.new_rubric))
        if p.surrogate:
            models = Models(p.model_copy(update={"budget": p.surrogate_calls}), run.objects)
            surrogate = models.judge(p.surrogate, **asked_as(judge) | {"reasoning": False})
            run.models.described[surrogate.name] = surrogate.describe()
        makers[criterion] = partial(Audit, judge, labelled, p, edited=edited, surrogate=surrogate)
    return lambda: {criterion: make() for criterion, make in makers.items()}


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


def notes_on(audits: Mapping[str, Audit]) -> list[str]:
    """What the audit did to the rows, which is said at once too."""
    first, notes = next(iter(audits.values())), []
    contexts, prompts = len(first.prompts), len(set(first.prompts.values()))
    if any(pair.first.context != pair.second.context for pair in first.pairs):
        notes.append("A response that is alone in its context is paired with another context's.")
    if prompts < contexts:
        notes.append(
            f"Near-duplicates count once, so {contexts:,} contexts are {prompts:,} prompts. "
            "If they do differ, give -p merge_near_copies=false."
        )
    given = first.rows_as_given
    if merged := {row.domain for row in given} - {row.domain for row in first.rows}:
        notes.append(f"{len(merged):,} tiny or differently spelt domains were merged.")
    notes += [note for note in first.rows.notes if note not in given.notes]
    for note in notes:
        say(note)
    return notes


def may_open_a_gate(outcome: Outcome) -> bool:
    return any(outcome.decision(use)[0] == "pass" for use in get_args(Use))


def confirmed(
    client: Client, work: Callable[[], _Found], passes: Callable[[_Found], bool]
) -> tuple[_Found, dict[str, Any]]:
    """What `Client.confirmed` finds, and how much of that rests on an earlier run's verdicts."""
    attempts = 0

    def attempt() -> _Found:
        nonlocal attempts
        attempts += 1
        client.cached_calls, client.cached_seconds, client.untimed_calls = 0, 0.0, 0
        return work()

    found = client.confirmed(attempt, passes)
    return found, {"reused": client.cached_calls, "asked_again": attempts > 1}


def finish(
    run: Run,
    outcome: Outcome,
    findings: Mapping[str, Estimate],
    tables: Mapping[str, pd.DataFrame],
    details: Mapping[str, Any],
) -> Result:
    """Write the stages, the result and its files. The summary, which CI posts, comes last."""
    first, facts = next(iter(outcome.audits.values())), outcome.facts()
    clean = (trial.verdict for trial in first.spending.trials if trial.step == "clean")
    facts["details"] |= {
        "is_logged": first.is_logged,
        "owns_prompt": first.judge.rubric is None,
        "tokens_per_verdict": list(sentences.tokens_per_verdict(clean)),
        **details,
    }
    if not (first.follows_a_rubric or first.is_logged):
        remedies = facts["details"]["remedies"]
        remedies |= {n: sentences.OUTSIDE_THE_PROMPT.get(n, text) for n, text in remedies.items()}
    stored = {name: run.store(name, table) for name, table in tables.items()}
    run.write("cases.csv", outputs.cases_csv(stored["trials"]))
    result = run.finish(findings, **facts)
    step = sentences.next_step(result, run.folder)
    run.write("report.html", report.of_run(result, stored, step))
    judge = result.provenance["judge"]["name"]
    remarks = [] if result else [sentences.BOUNDS]
    remarks += [f"The judge is {judge}.", sentences.pass_rates(result), sentences.reuse_in(result)]
    remarks += [sentences.the_fix(result), sentences.production(result)]
    remarks.append(f"Next: {step.advice}")
    summary = outputs.summary_md(sentences.heading(result), result.checks, remarks, step.command)
    run.write("summary.md", summary)
    return result


def describe_plan(parameters: AuditParameters) -> str:
    rows = rows_of(parameters, {})
    settings = as_in_production(parameters.judge, parameters.score_from)
    judge, _ = judge_to_plan_with(parameters, **settings)
    planned = Audit(judge, rows, parameters, edited=judge if parameters.new_rubric else None)
    for note in rows.notes:
        say(note)
    notes_on({"": planned})
    checks = chosen_checks(parameters.checks, parameters.margins)
    enough = most_calls(planned, checks) * max(1, len(parameters.criteria))
    lines = [
        describe_cost(judge, planned.clean_rows(planned.pairs), min(parameters.budget, enough)),
        f"That is the most: a settled check stops early. --budget {enough} pays for every row.",
    ]
    if planned.is_logged:
        lines = ["The verdicts are logged, so no call is made."]
    for check in checks:
        if why := not_run(planned, check):
            lines.append(f"{check.name} will not run. {why.reason}")
    return "\n".join(lines)
