"""The guard's dry run, and its files for CI."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from voirdire.auditing import reporting
from voirdire.data import Rows, merge_raters
from voirdire.data.prompts import labelled_pairs, prompt_ids, tidy_domains
from voirdire.defenses import EditCheck
from voirdire.judges.preferring import prompts_of
from voirdire.judges.traits import compares_pairs, is_logged
from voirdire.metrics.decisions import MOST_PROMPTS, Decision, Risk
from voirdire.metrics.intervals import FEWEST_PROMPTS
from voirdire.runs.dry_run import describe_cost, judge_to_plan_with
from voirdire.runs.result import CheckResult


def describe_plan(rows: Rows, p: Any) -> str:
    rows, (judge, _) = tidy_domains(merge_raters(rows), FEWEST_PROMPTS), judge_to_plan_with(p)
    pairs = labelled_pairs(rows, prompt_ids(rows, merge_near_copies=p.merge_near_copies))
    prompts = prompts_of(judge, pairs) if compares_pairs(judge) or rows[0].is_pair else rows
    lines = [describe_cost(judge, prompts, 0 if is_logged(judge) else 2 * len(prompts))]
    for domain in dict.fromkeys(pair.domain for pair in pairs):
        labelled = {pair.group for pair in pairs if pair.domain == domain and pair.label in (0, 1)}
        lines.append(f"Prompts with a labelled pair in {domain}: {len(labelled):,}")
    lines.append(f"A harmless edit has an even chance to pass at a margin of {p.margin:g} with:")
    for flips in (0, 1, 2):  # of every 20 pairs, this many each way
        losses = np.repeat([-1.0, 1.0, 0.0], [flips, flips, 20 - 2 * flips])
        decision = Decision(losses, p.margin, Risk(), -1, 1)
        needed = len(losses) if decision.status == "pass" else decision.needed
        count = f"about {needed:,}" if needed else f"over {MOST_PROMPTS:,}"
        lines.append(f"  {count} in each domain, if it flips {flips / 10:.0%} of the pairs")
    return "\n".join(lines)


def write(check: EditCheck, rows: Rows, folder: Path | None, junit: Path | None) -> None:
    checks = {d.domain: CheckResult(status=d.status, reason=d.reason) for d in check.domains}
    if junit:
        reporting.write_junit(junit, "voirdire guard", checks)
    if folder:
        changed = check.changed if len(check.changed) else check.flips
        texts = {row.id: row.to_dict() for row in rows}
        # A pair that was made of two rows has both their ids.
        sides = ([key] if key in texts else key.split("~") for key in changed["id"])
        columns = pd.DataFrame(_joined([texts.get(key, {}) for key in keys]) for keys in sides)
        further = columns.drop(columns=changed.columns, errors="ignore")
        reporting.write_cases(folder, changed.join(further))
        reporting.write_summary(folder, f"The rubric's edit: {check.status}", checks)


def _joined(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return rows[0] | ({"other_response": rows[1].get("response")} if rows[1:] else {})
