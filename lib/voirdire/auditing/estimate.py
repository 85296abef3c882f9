"""`estimate`: a batch's true pass rate or mean score, from a judge's verdicts and a few labels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from voirdire.auditing import estimate_sentences, labelling, outputs
from voirdire.auditing.commands import ESTIMATE, EstimateParameters
from voirdire.data import Rows, merge_raters
from voirdire.data.prompts import prompt_ids, tidy_domains
from voirdire.errors import InputError
from voirdire.judges import Judge
from voirdire.judges.factory import as_in_production
from voirdire.judges.tables import grade_table, label_direction, pass_mark, scale_ends
from voirdire.judges.traits import direction, is_logged
from voirdire.judges.verdict import require_a_score
from voirdire.metrics import Estimate, correction
from voirdire.metrics.correction import Corrected
from voirdire.metrics.grading import PassMarks, passes
from voirdire.metrics.intervals import FEWEST_PROMPTS
from voirdire.progress import say
from voirdire.runs.dry_run import describe_cost, judge_to_plan_with
from voirdire.runs.result import Result
from voirdire.runs.run import rows_of
from voirdire.runs.start import running

_FIRST_LABELS = 100
_NOT_RANDOM = 4.5  # standard errors, which a random draw passes once in 150,000 times


def estimate(
    judge: Any, rows: Any, *, labels: str, out: str | Path | None = None, **parameters: Any
) -> Result:
    """The true pass rate of a batch of responses, from a judge's verdicts and a few labels.

    Args:
        judge: Anything that `make_judge` takes, or `column:NAME` for logged verdicts.
        rows: Anything that `load_rows` takes. Only some of them need a label.
        labels: `sampled` if the labelled rows were drawn at random from the batch, or `separate`
            if they come from elsewhere. There is no default, since the wrong one gives a wrong
            number.
        out: The run's folder; by default one of its own in `runs/`.
        **parameters: `rubric`, `scale`, `system_column`, `width` and whatever else
            `voirdire estimate --help` lists.

    Returns:
        The result, whose `findings` have the corrected `rate` and the judge's own `judge_rate`.
    """
    return conduct({"judge": judge, "data": rows, "labels": labels, **parameters}, out)


def conduct(
    given: Mapping[str, Any], out: str | Path | None, inputs: Sequence[Path] = ()
) -> Result:
    """`inputs` are files to protect, beside those that the parameters name."""
    with running(ESTIMATE, given, out=out, inputs=inputs) as run:
        p: EstimateParameters = run.parameters
        rows, is_in_batch = _rows(p, run.load_rows())
        judge = run.make_judge(**as_in_production(p.judge, p.score_from))
        signs = direction(judge), label_direction(judge, rows, p.label_better)
        pass_mark(judge, p.threshold)  # so that a wrong one costs no call
        systems = _systems(rows, p.system_column)
        run.begin()  # which says how the rows were read
        run.expect(len(rows))
        # An unverified model's earlier verdicts may be another model's, and must not be mixed in.
        verdicts = run.models.client.confirmed(lambda: judge.score(rows), lambda _: True)
        require_a_score(verdicts)
        prompts = prompt_ids(rows, merge_near_copies=p.merge_near_copies)
        table = grade_table(rows, verdicts, prompts).assign(batch=is_in_batch, system=systems)
        table = run.store("verdicts", table.assign(label=signs[1] * table["label"]))

        measures = _measures(table, judge, p, signs)
        findings, lacking = _findings(table, measures)
        details: dict[str, Any] = _plan(table, measures[0], p.width) | {
            "pooled_or_lacking": lacking
        }
        waiting = labelling.draw(rows, table, details["labels_to_add"] or 0, p.seed)
        if waiting:
            run.write(labelling.FILE, outputs.cases_csv(labelling.sheet(waiting, p.judge)))
        details |= {"rows_to_label": len(waiting), "failed": int(table["score"].isna().sum())}
        notes = estimate_sentences.notes(findings, details, p, run.folder)
        is_measured = not math.isnan(findings[measures[0].name].low)
        return run.finish(findings, details=details, notes=notes, measured=is_measured)


def _rows(p: EstimateParameters, given: Rows) -> tuple[Rows, list[bool]]:
    """Every row to be judged, and whether each belongs to the batch."""
    if p.labels is None:
        raise InputError(
            "Say where the labels come from: --labels sampled if the labelled rows were drawn at "
            "random from this batch, or --labels separate if they come from elsewhere."
        )
    if any(row.is_pair for row in given):
        raise InputError(
            "estimate takes one response a row. To compare two systems, give each response a row "
            "of its own, and name the column that says whose it is with --system-column."
        )
    given = merge_raters(given)
    rows, others = labelling.with_labels(given, p.label_file, p.columns, p.encoding)
    if others and p.labels == "sampled":
        raise InputError(
            f"{len(others):,} labelled rows of --label-file are not in the batch, so they were not "
            "drawn from it. Give --labels separate."
        )
    # With separate labels in the one file, the batch is the rest of it.
    is_apart = p.labels == "separate" and not others
    is_in_batch = [not (is_apart and row.rating is not None) for row in given]
    if not any(is_in_batch):
        raise InputError("Every row has a label, so no batch is left: give --labels sampled.")
    whole = tidy_domains(Rows([*rows, *others], name=given.name), FEWEST_PROMPTS)
    return whole, is_in_batch + [False] * len(others)


def _systems(rows: Rows, column: str | None) -> list[str]:
    names = [column and row.column(column) for row in rows]
    if column and len(set(filter(None, names))) < 2:
        raise InputError(f"--system-column needs a column with two systems, and {column} is none.")
    return [name or "" for name in names]


@dataclass(frozen=True)
class _Measure:
    """The pass `rate` or the `mean`. Its table has `said`, which is NaN for a failed `verdict`."""

    name: str
    table: pd.DataFrame
    is_sampled: bool
    signs: tuple[int, int] = (1, 1)

    def judge_says(self, part: pd.Series) -> Estimate:
        rows = self.table[part & self.table["batch"]]
        found = correction.plain_mean(rows["said"], rows["group"], is_rate=self.name == "rate")
        return correction.in_units(found, self.signs[0]).interval

    def corrected(self, part: pd.Series) -> tuple[Corrected, bool]:
        """The estimate for these rows, and whether their own labels were enough for it."""
        rows = self.table[part]
        if self.is_sampled:
            found = correction.prediction_powered(rows, is_rate=self.name == "rate")
            return correction.in_units(found, self.signs[1]), not math.isnan(found.width)
        has_own = _has_both_kinds(rows)
        labelled = (rows if has_own else self.table).dropna(subset="label")
        if not (_has_both_kinds(labelled) and rows["batch"].any()):
            return Corrected(Estimate(math.nan, math.nan, math.nan, 0), pd.Series()), False
        return correction.by_error_rates(rows[rows["batch"]], labelled), has_own


def _has_both_kinds(rows: pd.DataFrame) -> bool:
    return all(rows["group"][rows["label"] == kind].nunique() >= FEWEST_PROMPTS for kind in (0, 1))


def _measures(
    table: pd.DataFrame, judge: Judge, p: EstimateParameters, signs: tuple[int, int]
) -> list[_Measure]:
    """The pass rate where it is known what passes, and the mean where the labels are graded."""
    label_mark = None if p.label_threshold is None else signs[1] * p.label_threshold
    marks = PassMarks.of(scale_ends(judge), table, pass_mark(judge, p.threshold), label_mark, signs)
    is_sampled, found = p.labels == "sampled", []
    has_labels = table["label"].notna().any()
    if (marks.are_known and not marks.in_doubt) or not (has_labels or math.isnan(marks.score)):
        said = passes(table["score"], marks.score)
        # Any value would do for a failed verdict, since the labels correct whatever it gets wrong.
        rates = {"verdict": np.nan_to_num(said), "label": passes(table["label"], marks.label)}
        found.append(_Measure("rate", table.assign(said=said, **rates), is_sampled))
    if is_sampled and (table["label"].nunique() > 2 or not (has_labels or found)):
        scores = {"said": table["score"], "verdict": table["score"].fillna(table["score"].mean())}
        found.append(_Measure("mean", table.assign(**scores), is_sampled, signs))
    if not found:
        raise InputError(
            "It is not known what passes. Give the worst score that does with --threshold, and "
            "the worst label that does with --label-threshold."
        )
    if is_sampled and abs(correction.sampling_gap(found[0].table)) > _NOT_RANDOM:
        raise InputError(
            "The judge rates the labelled rows too differently from the others for them to be a "
            "random sample. If they come from elsewhere, give --labels separate. If they were "
            "picked by the judge's verdict, neither kind holds: label a random sample."
        )
    return found


def _findings(
    table: pd.DataFrame, measures: Sequence[_Measure]
) -> tuple[dict[str, Estimate], list[str]]:
    """The findings, and the domains and systems that have too few labels of their own."""
    batch = table[table["batch"]]
    domains = list(batch["domain"].unique()) if batch["domain"].nunique() > 1 else []
    systems = list(filter(None, batch["system"].unique()))
    parts = {"": table["id"].notna()}
    parts |= {f"_in_{name}": table["domain"] == name for name in domains}
    parts |= {f"_of_{name}": table["system"] == name for name in systems}
    findings, lacking = {}, dict[str, None]()
    for measure in measures:
        name, found = measure.name, {}
        for where, part in parts.items():
            found[where], has_own = measure.corrected(part)
            findings[f"{name}{where}"] = found[where].interval
            findings[f"judge_{name}{where}"] = measure.judge_says(part)
            lacking |= {where[4:]: None} if where and not has_own else {}
        for other in systems[1:]:
            gap = correction.difference(found[f"_of_{systems[0]}"], found[f"_of_{other}"])
            findings[f"{name}_of_{other}_minus_{systems[0]}"] = gap.interval
    # An estimate with no interval would be read as if it had one.
    unknown = Estimate(math.nan, math.nan, math.nan, 0)
    return {n: unknown if math.isnan(v.low) else v for n, v in findings.items()}, list(lacking)


def _plan(table: pd.DataFrame, measure: _Measure, width: float | None) -> dict[str, Any]:
    """How many more labels would narrow the whole batch's interval to the wanted width."""
    labels, everything = measure.table["label"], table["id"].notna()
    width = width or 0.1 * (1 if measure.name == "rate" else labels.max() - labels.min())
    found, labelled = measure.corrected(everything)[0], int(labels.count())
    spare = int((labels.isna() & table["batch"]).sum())
    more: int | None = min(spare, _FIRST_LABELS)
    if not math.isnan(found.width):
        most = labelled + spare if measure.is_sampled else math.inf
        needed = correction.labels_for_width(found, width, labelled, most)
        more = None if needed is None else needed - labelled
    alone = correction.plain_mean(labels, table["group"], is_rate=measure.name == "rate")
    said = {} if measure.is_sampled else {k: measure.table["verdict"][labels == k] for k in (0, 1)}
    return {
        "measure": measure.name,
        "rows": int(table["batch"].sum()),
        "labelled": labelled,
        "width_wanted": None if math.isnan(width) else float(width),
        "labels_to_add": more,
        "width_of_labels_alone": alone.width if measure.is_sampled and alone.width > 0 else None,
        "passed_by_label": {str(k): [int(part.sum()), len(part)] for k, part in said.items()},
    }


def describe_plan(p: EstimateParameters) -> str:
    given = rows_of(p, {})
    for note in given.notes:
        say(note)
    rows = _rows(p, given)[0]
    judge, _ = judge_to_plan_with(p, **as_in_production(p.judge, p.score_from))
    return describe_cost(judge, rows, 0 if is_logged(judge) else len(rows))
