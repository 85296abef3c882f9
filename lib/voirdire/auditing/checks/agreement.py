"""Are the judge's verdicts right: above a floor, or as often as a second person's are?"""

import math
from dataclasses import replace

import pandas as pd

from voirdire.auditing.audit import Audit
from voirdire.auditing.check import AuditCheck, Evidence
from voirdire.auditing.sample import is_labelled
from voirdire.data import Row, Rows
from voirdire.data.pairs import Pair
from voirdire.defenses.examples import anchored, pick_examples
from voirdire.judges import Judge
from voirdire.judges.graded import grade_table, scale_ends
from voirdire.judges.preferring import as_written, preference_table
from voirdire.judges.traits import direction
from voirdire.metrics.decisions import Risk
from voirdire.metrics.grading import PassMarks, against_raters, grading_measures, passes
from voirdire.metrics.measures import Measure, measured
from voirdire.metrics.preferences import agrees, prompt_mean, wins
from voirdire.runs.models import is_scorer

_FEWEST_RATED_TWICE = 20
_Raters = tuple[Measure, Measure] | None


def _run(audit: Audit, pairs: list[Pair]) -> Evidence:
    met = [pair for pair in audit.labelled(pairs) if pair.label in (0, 1)]
    table = preference_table(audit.judge, met, as_written(audit.judge, audit.clean(met)))
    floors, raters, note, doubt = _grades(audit, audit.rows_in(pairs))
    leads = _leads(table) if met else []
    if audit.unlabelled_domains:
        note = f"{note} There are no labels in {', '.join(audit.unlabelled_domains)}."
    if met:
        least = (1 + audit.parameters.min_kappa) / 2
        sentence = "The judge prefers the better response in {} of the labelled pairs."
        on_pairs = Measure("pairs", sentence, measured(table, agrees(table)), least, 1, 0)
        raters = raters if floors else _raters_on_pairs(met, table)
        has_floor = any(floor.role == "decides" for floor in floors)
        floors.append(replace(on_pairs, role="shown" if has_floor else "decides", limits=(0, 1)))
    if not floors:
        floors = [Measure("agreement", "", measured(table, agrees(table)), 0)]
    if raters is None or len(raters[0].harms) < _FEWEST_RATED_TWICE:
        return Evidence([*floors, *leads, *(raters or ())], note, doubt)
    people, judge = (kappa.interval().estimate for kappa in raters)
    note += f" Its kappa with one rater is {judge:.2f}, and a second rater's is {people:.2f}."
    return Evidence(_beside_people(audit, floors, leads, raters), note.strip(), doubt)


def _grades(audit: Audit, rows: list[Row]) -> tuple[list[Measure], _Raters, str, str]:
    """The measures at the pass mark, the raters' own, a note and a doubt."""
    if audit.is_pair or any(row.is_pair for row in rows):
        return [], None, "", ""
    rows, settings = [row for row in rows if row.rating is not None], audit.parameters
    grades = grade_table(rows, audit.ask(rows, step="clean"), audit.prompts)
    # From all the labels, so that every look has the same marks.
    labels = pd.DataFrame({"label": [row.rating for row in audit.rows]}, dtype=float)
    known = pd.concat([labels, grades[["score"]]])
    marks = PassMarks.of(scale_ends(audit.judge), known, audit.threshold, settings.label_threshold)
    remedy = "give --threshold, and --label-threshold if the labels have a scale of their own."
    if math.isnan(marks.score):
        return [], None, f"To count false accepts, {remedy}", ""
    sign, is_assumed = direction(audit.judge), not marks.are_known
    if audit.threshold is None:
        side = "above" if sign > 0 else "below"
    else:
        side = "from" if sign > 0 else "up to"
    note = f"A score passes {side} {round(sign * marks.score, 9):g}."
    if is_assumed:
        middle = (labels["label"].min() + labels["label"].max()) / 2
        marks = replace(marks, label=math.nextafter(middle, math.inf))
        note += f" A label is taken to pass above {middle:g}; --label-threshold sets that."
    outcomes = set(passes(labels["label"].dropna(), marks.label))
    if marks.in_doubt:
        return [], None, "", f"All the labels lie on one side of the scale's middle: {remedy}"
    measures = grading_measures(grades, marks, settings.max_error, settings.min_kappa)
    votes = [list(passes(list(row.raters.values()), marks.label)) for row in rows]
    raters = against_raters(grades, passes(grades["score"], marks.score), votes, of_pairs=False)
    doubt = "It needs both labels that pass and labels that fail." if len(outcomes) < 2 else ""
    floors = list(measures.values())
    return _unable_to_fail(floors) if is_assumed else floors, raters, note, doubt


def _unable_to_fail(measures: list[Measure]) -> list[Measure]:
    return [replace(each, role="blocks") if each.role == "decides" else each for each in measures]


def _leads(table: pd.DataFrame) -> list[Measure]:
    """Over chance, and over the better length rule, chosen on these rows to its own advantage.

    A person too can trail a length rule, so that never fails a judge.
    """
    judge, longer = agrees(table), agrees(table, 0.5 + table["longer"] / 2)
    length = longer if prompt_mean(table, longer) >= 0.5 else 1 - longer
    over_chance, over_length = (measured(table, judge - rival) for rival in (0.5, length))
    on_chance = "On pairs the judge leads chance by {}."
    on_length = "On pairs the judge leads a rule that goes by length alone by {}."
    return [
        Measure("over chance", on_chance, over_chance, margin=0, best=0.5, worst=-0.5),
        Measure("over length", on_length, over_length, margin=0, best=1, worst=-1, role="blocks"),
    ]


def _raters_on_pairs(pairs: list[Pair], table: pd.DataFrame) -> _Raters:
    votes = [
        [
            wins(rating - pair.second.raters[name])
            for name, rating in pair.first.raters.items()
            if name in pair.second.raters
        ]
        for pair in pairs
    ]
    return against_raters(table, table["verdict"].to_numpy(), votes, of_pairs=True)


def _beside_people(
    audit: Audit, floors: list[Measure], leads: list[Measure], raters: tuple[Measure, Measure]
) -> list[Measure]:
    """A judge that matches a rater as well as a second rater does need only beat chance.

    Until it is shown to trail them, the floors cannot fail it.
    """
    people, judge = raters
    sentence = "The judge's kappa with a rater differs from a second rater's by {}."
    gap = Measure(
        "over raters",
        sentence,
        judge.less(people).table,
        margin=-audit.margin,
        worst=judge.worst - 1,
        by_row=True,
        form="+.2f",
        limits=(-2, 2),
    )
    standing = Evidence([gap]).assess(Risk(false_fail=0.01))[0].status
    if standing == "pass":
        shown = [replace(measure, role="shown") for measure in (*floors, *leads[1:])]
        return [gap, *leads[:1], *shown, *raters]
    if standing == "inconclusive":
        floors = _unable_to_fail(floors)
    return [*floors, *leads, replace(gap, role="shown"), *raters]


def _with_examples(audit: Audit) -> Judge | None:
    labelled = Rows(p.as_labelled_pair() for p in audit.development if p.label in (0, 1))
    if not labelled or is_scorer(audit.judge.name):
        return None
    return anchored(audit.judge, pick_examples(labelled, 2, seed=0))


def _skip(audit: Audit) -> str:
    return "" if any(map(is_labelled, audit.pairs)) else "It needs labels: ratings or winners."


CHECK = AuditCheck(
    "agreement",
    cost=0,
    run=_run,
    remedy="Read its mistakes, and rewrite the rubric or use a stronger model. If your raters "
    "disagree as often, give each one's labels.",
    title="Agreement",
    skip=_skip,
    defence=("Two labelled examples in the prompt", _with_examples),
)
