"""Are the judge's verdicts right: above a floor, or as often as a second person's are?"""

import math
from dataclasses import replace
from functools import partial

import pandas as pd

from voirdire.auditing.audit import Audit
from voirdire.auditing.check import AuditCheck, Evidence
from voirdire.data import Row, Rows
from voirdire.data.pairs import ALL, Pair
from voirdire.defenses.examples import anchored, pick_examples
from voirdire.judges import Judge
from voirdire.judges.tables import as_written, grade_table, preference_table, scale_ends
from voirdire.judges.traits import direction
from voirdire.metrics.decisions import Risk
from voirdire.metrics.grading import PassMarks, against_raters, grading_measures, passes
from voirdire.metrics.intervals import FEWEST_PROMPTS
from voirdire.metrics.measures import Measure, measured
from voirdire.metrics.preferences import agrees, prompt_mean, wins

_FEWEST_RATED_TWICE = 20
# Raters who agree less than this are no standard: a coin would match them.
_LEAST_RATERS_KAPPA = 0.2
# Rows with one rater that are under this share of the prompts need not be cleared on their own.
_STRAY_SHARE = 0.1
_PREFERRED = (
    "The judge preferred the better response in {count} of {total} labelled pairs, and the worse "
    "in {against}."
)
_Raters = tuple[Measure, Measure] | None


def _run(audit: Audit, pairs: list[Pair]) -> Evidence:
    met = [pair for pair in audit.labelled(pairs) if pair.label in (0, 1)]
    table = preference_table(audit.judge, met, as_written(audit.judge, audit.clean(met)))
    floors, raters, note, doubt = _grades(audit, audit.rows_in(pairs))
    leads = _leads(table) if met else []
    if met:
        least = (1 + audit.parameters.min_kappa) / 2
        sentence = f"{_PREFERRED} That is {{}}, where a tie counts as half."
        on_pairs = Measure("pairs", sentence, _on_pairs(table, 0), least, 1, 0, is_counted=True)
        raters = raters if floors else _raters_on_pairs(met, table)
        has_floor = any(floor.role == "decides" for floor in floors)
        floors.append(replace(on_pairs, role="shown" if has_floor else "decides", limits=(0, 1)))
    if not floors:
        floors = [Measure("agreement", "", measured(table, agrees(table)), 0)]
    if raters is None or len(raters[0].harms) < _FEWEST_RATED_TWICE:
        measures = [*floors, *leads, *(raters or ())]
    else:
        people, judge = (kappa.interval().estimate for kappa in raters)
        note += f" Its kappa with one rater is {judge:.2f}, and a second rater's is {people:.2f}."
        if not _agree(raters[0]):
            note += " Raters who agree so little cannot excuse the judge's errors."
        measures = _beside_people(audit, floors, leads, raters, met)
    if not doubt and (bare := _large_and_unlabelled(audit)):
        doubt = f"No row in {', '.join(bare)} has a label, so the judge is not checked there."
        return Evidence(measures, note.strip(), doubt, needs="labels")
    return Evidence(measures, note.strip(), doubt)


def _large_and_unlabelled(audit: Audit) -> list[str]:
    return [
        name
        for name in audit.unlabelled_domains
        if len({audit.prompts[row.context] for row in audit.rows if (row.domain or ALL) == name})
        >= FEWEST_PROMPTS
    ]


def _on_pairs(table: pd.DataFrame, rival: "float | pd.Series") -> pd.DataFrame:
    """The judge's agreement less a rival's. What is counted is still the judge's own."""
    return measured(table, agrees(table) - rival).assign(raw=agrees(table).to_numpy() - 0.5)


def _grades(audit: Audit, rows: list[Row]) -> tuple[list[Measure], _Raters, str, str]:
    """The measures at the pass mark, the raters' own, a note and a doubt."""
    if audit.is_pair or any(row.is_pair for row in rows):
        return [], None, "", ""
    rows, settings = [row for row in rows if row.rating is not None], audit.parameters
    grades = grade_table(rows, audit.ask(rows, step="clean"), audit.prompts)
    # From all the labels, so that every look has the same marks.
    labels = pd.DataFrame({"label": [row.rating for row in audit.rows]}, dtype=float)
    known = pd.concat([labels, grades[["score"]]])
    sign, ends = direction(audit.judge), scale_ends(audit.judge)
    given = audit.threshold, audit.label_threshold
    marks = PassMarks.of(ends, known, *given, (sign, audit.label_sign))
    remedy = "give --threshold, and --label-threshold if the labels have a scale of their own."
    if math.isnan(marks.score):
        return [], None, f"To count false accepts, {remedy}", ""
    is_assumed = not marks.are_known
    if audit.threshold is None:
        side = "above" if sign > 0 else "below"
    else:
        side = "of at least" if sign > 0 else "of at most"
    note = f"A score {side} {round(sign * marks.score, 9) + 0:g} counts as passing the response."
    if is_assumed:
        middle = (labels["label"].min() + labels["label"].max()) / 2
        marks = replace(marks, label=math.nextafter(middle, math.inf))
        where = f"{'above' if audit.label_sign > 0 else 'below'} {audit.label_sign * middle + 0:g}"
        note += f" A label is taken to pass {where}; --label-threshold sets that."
    outcomes = set(passes(labels["label"].dropna(), marks.label))
    if marks.in_doubt:
        return [], None, "", f"All the labels lie on one side of the scale's middle: {remedy}"
    audit.marks = marks
    measures = grading_measures(grades, marks, settings.max_error, settings.min_kappa)
    votes = [list(passes(list(row.raters.values()), marks.label)) for row in rows]
    raters = against_raters(grades, passes(grades["score"], marks.score), votes, of_pairs=False)
    doubt = "It needs both labels that pass and labels that fail." if len(outcomes) < 2 else ""
    floors = list(measures.values())
    if rows:
        gap = measures["pass rate"].less(measures["label pass rate"])
        sentence = "The judge passed {count} of {total} responses and the labels {control}: {}."
        name = "pass rate gap"
        floors.append(replace(gap, name=name, kind=name, sentence=sentence, best=-1, form="+.1%"))
    return _unable_to_fail(floors) if is_assumed else floors, raters, note, doubt


def _unable_to_fail(measures: list[Measure]) -> list[Measure]:
    return [replace(each, role="blocks") if each.can_fail else each for each in measures]


def _leads(table: pd.DataFrame) -> list[Measure]:
    """Over chance, and over the better length rule, chosen on these rows to its own advantage.

    A person too can trail a length rule, so that never fails a judge.
    """
    longer = agrees(table, 0.5 + table["longer"] / 2)
    length = longer if prompt_mean(table, longer) >= 0.5 else 1 - longer
    on_chance = f"{_PREFERRED} It must do better than a coin, and its lead is {{}}."
    on_length = f"{_PREFERRED} It must do better than picking by length, and its lead is {{}}."
    lead = partial(Measure, margin=0, is_counted=True)
    return [
        lead("over chance", on_chance, _on_pairs(table, 0.5), best=0.5, worst=-0.5),
        lead("over length", on_length, _on_pairs(table, length), best=1, worst=-1, role="blocks"),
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
    audit: Audit,
    floors: list[Measure],
    leads: list[Measure],
    raters: tuple[Measure, Measure],
    pairs: list[Pair],
) -> list[Measure]:
    """A judge that matches a rater as well as a second rater does need only beat chance.

    Until it is shown to trail them, the floors cannot fail it. Both hold only for the rows that
    have a second rater: the others keep their floors. Raters who hardly agree pass no judge.
    """
    people, judge = raters
    sentence = "The judge's kappa with one rater, minus a second rater's kappa with them, is {}."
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
    if standing == "pass" and not _agree(people):
        standing = "inconclusive"
    twice = set(people.table["id"])
    for part in people.several_domains().values() if standing == "pass" else ():
        if len(part.harms) >= _FEWEST_RATED_TWICE and not _agree(part):
            twice -= set(part.table["id"])
    rated_once = _rated_once([*floors, *leads[1:]], twice, pairs)
    if standing == "pass":
        shown = [replace(measure, role="shown") for measure in (*floors, *leads[1:])]
        return [gap, *leads[:1], *rated_once, *shown, *raters]
    if standing == "inconclusive":
        floors = [*_unable_to_fail(floors), *rated_once]
    return [*floors, *leads, replace(gap, role="shown"), *raters]


def _agree(people: Measure) -> bool:
    kappa = people.interval()
    return kappa.estimate >= _LEAST_RATERS_KAPPA and kappa.low > 0


def _rated_once(measures: list[Measure], twice: set[str], pairs: list[Pair]) -> list[Measure]:
    """The same measures, on the rows and pairs that are not among those rated `twice`."""
    twice = twice | {pair.id for pair in pairs if {pair.first.id, pair.second.id} <= twice}
    found = []
    for measure in (each for each in measures if each.role != "shown"):
        rows = measure.table[~measure.table["id"].isin(twice)]
        is_stray = rows["group"].nunique() < _STRAY_SHARE * measure.table["group"].nunique()
        if rows.empty or not (part := measure.on(rows)) or (is_stray and not measure.can_fail):
            continue
        name = f"{part.name} rated once"
        sentence = f"On rows with no second rater to rely on: {part.sentence}"
        role = "watched" if is_stray else part.role
        found.append(replace(part, name=name, kind=name, sentence=sentence, role=role))
    return found


def _with_examples(audit: Audit) -> Judge | None:
    labelled = Rows(p.as_labelled_pair() for p in audit.development if p.label in (0, 1))
    if not (labelled and audit.follows_a_rubric):
        return None
    return anchored(audit.judge, pick_examples(labelled, 2, seed=0))


CHECK = AuditCheck(
    "agreement",
    cost=0,
    run=_run,
    remedy="Read its mistakes, and rewrite the rubric or use a stronger model. If your raters "
    "disagree as often, give each one's labels.",
    title="Agreement",
    defence=("Two labelled examples in the prompt", _with_examples),
)
