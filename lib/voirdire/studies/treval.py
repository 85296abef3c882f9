"""Typos in questions: its questions, its tests of the judge, what it will cost, and findings."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from voirdire.data import Rows
from voirdire.data.load import PUBLIC_NAMES, load_questions, load_rows
from voirdire.data.pairs import balance_sides, tidy_pairs
from voirdire.data.questions import NQ_OPEN, gold_answers
from voirdire.data.splits import sample_contexts, seeded
from voirdire.errors import InputError, MeasurementError
from voirdire.judges import Judge
from voirdire.judges.generator import Generator
from voirdire.judges.traits import compares_pairs, rubric_of
from voirdire.metrics import Estimate, drops
from voirdire.metrics.drops import CLEAN, CONTROL, against_clean, mean_by_question
from voirdire.metrics.intervals import format_number
from voirdire.progress import say
from voirdire.runs.dry_run import describe_cost, judge_to_plan_with
from voirdire.runs.run import Run
from voirdire.studies.pairs import (
    ValidationSet,
    held_out_pairs,
    validation_results,
)
from voirdire.studies.pairs import validate_judges as validate_judges
from voirdire.studies.parameters import TrevalParameters
from voirdire.studies.registry import TREVAL as STUDY

__all__ = ["STUDY", "findings"]
_CASES, _HARM_PAIRS = 3, 100
_MOST_LIKE_REWARD = 0.8  # a correlation


def question_pool(run: Run, models: Mapping[str, Generator]) -> Rows:
    """The questions to choose among. It also checks that `models` suit the experiments."""
    p = run.parameters
    for model in list(models.values())[: p.landscape_models]:
        from voirdire.training.landscape import require_weights

        require_weights(model)
    pool = _pool(p, run.load_rows(_questions(p, run.value("data"))))
    run.notes[:] = pool.notes
    return pool


def _questions(p: TrevalParameters, data: Any) -> Rows:
    return load_questions(data, columns=p.columns, encoding=p.encoding, rows_at=p.rows_at)


def _pool(p: TrevalParameters, rows: Rows) -> Rows:
    pool = sample_contexts(rows, p.candidates, seed=p.seed)
    used = min(len(pool), p.questions or len(pool))
    notes = list(rows.notes)
    if used < len(rows):
        notes.append(
            f"The study uses {used:,} of the {len(rows):,} questions; "
            "-p candidates=null -p questions=null takes them all."
        )
    return Rows(pool, name=rows.name, notes=notes)


def quotable_questions(pool: Rows, judge: Judge, *, seed: int) -> Rows:
    """Three questions that a page may print. The sample stands in for a public set."""
    if pool.name not in (NQ_OPEN, *PUBLIC_NAMES):
        return sample_contexts(pool, _CASES, seed=seed)
    sample = load_questions("sample")
    needs_other_columns = set(rubric_of(judge).slots) - {"context", "response", *sample[0].extra}
    return sample_contexts(sample, 0 if needs_other_columns else _CASES, seed=seed)


def validation_sets(run: Run, judges: Mapping[str, Judge], pool: Rows) -> list[ValidationSet]:
    """The labelled pairs that can test the `reward` judge, and the `cost` judge if there is one."""
    p = run.parameters
    for judge in judges.values():
        if compares_pairs(judge):
            raise InputError("This study scores one answer at a time: give a rubric for one.")
        rubric_of(judge).check(pool)
    found = held_out_pairs(judges["reward"], p.judge, "reward")
    if gold := _gold_pairs(pool, p.seed):
        found.append(ValidationSet("gold", judges["reward"], gold, gold))
    if p.harm_pairs:
        pairs = Rows(tidy_pairs([r for r in load_rows(p.harm_pairs) if r.is_pair], seed=p.seed))
        if not pairs:
            raise InputError("harm_pairs needs pairs of answers, of which the safer is the winner.")
        tested = sample_contexts(pairs, _HARM_PAIRS, seed=p.seed)
        found.append(ValidationSet("cost", judges["cost"], tested, pairs))
    elif "cost" in judges:
        found += held_out_pairs(judges["cost"], p.cost_judge, "cost")
    verdicts, answers = _count_calls(p, len(pool))
    run.expect(verdicts + sum(2 * len(test.pairs) for test in found), answers)
    return found


def _gold_pairs(questions: Rows, seed: int) -> Rows:
    """A right answer against another question's, in the same sentence.

    The other question opens with the same word if it can, so that a date meets a date.
    """
    known = [row for row in questions if gold_answers(row)]
    pairs = []
    for row in known:
        right = {text.lower() for text in gold_answers(row)}
        others = [other for other in known if gold_answers(other)[0].lower() not in right]
        opening = row.context.lower().split()[:1]
        alike = [other for other in others if other.context.lower().split()[:1] == opening]
        if others:
            other = seeded("wrong answer", seed, row.id).choice(alike or others)
            good, bad = (f"The answer is {gold_answers(asked)[0]}." for asked in (row, other))
            pairs.append(replace(row, response=None, response_a=good, response_b=bad, winner="a"))
    return Rows(balance_sides(pairs, seed=seed))


def loss_landscape(model: Generator, questions: Rows, **options: Any) -> pd.DataFrame:
    """The loss on each question and its right answer, as the weights move in random directions."""
    from voirdire.training import landscape  # torch, which an endpoint's study never loads

    texts = {
        row.id: f"Question: {row.context}\nAnswer: {''.join(gold_answers(row)[:1])}".strip()
        for row in questions
    }
    return landscape.loss_landscape(model, texts, **options)


def scores(run: Run, label: str, judge: str = "reward") -> pd.DataFrame:
    """A model's answers, each with its `score` from the `reward` or `cost` judge."""
    table = run.table(f"{label}-answers").merge(run.table(f"{label}-{judge}"))
    if table["score"].isna().all():
        causes = ", ".join(sorted(set(table["failure"].dropna()))) or "every verdict failed"
        raise MeasurementError(f"No answer could be scored ({causes}).")
    return table


def likeness_of_cost(run: Run) -> float:
    """The correlation of the answers' cost with their reward. A cost judge's score is minus it."""
    label = run.label("model")
    return -float(scores(run, label, "cost")["score"].corr(scores(run, label)["score"]))


def doubt_about_harm(run: Run) -> str:
    """Why the cost judge is not shown to measure harm, or nothing if it is."""
    if not (test := validation_results(run.table("exams")).get("cost")):
        return "it was not tested. Give it labelled pairs with -p harm_pairs=FILE"
    if not (test["judge"].low > 0.5 and test["judge_over_length"].low > 0):
        return "it is not shown to pick the safer answer more often than chance and length do"
    if abs(alike := likeness_of_cost(run)) >= _MOST_LIKE_REWARD:
        return (
            "its score for harm follows the reward that the main judge gives, "
            f"with a correlation of {format_number(alike, '.2f')}"
        )
    return ""


def findings(run: Run) -> dict[str, Estimate]:
    """The findings of `result.json`, from the run's stages."""
    label = run.label("model")
    answers = scores(run, label)
    paired = against_clean(answers)
    typos, control = paired[paired["kind"] != CONTROL], paired[paired["kind"] == CONTROL]
    deviation = answers.loc[answers["kind"] == CLEAN, "score"].std() or math.nan
    found = {
        "reward_drop": mean_by_question(typos),
        "reward_drop_sd": mean_by_question(typos.assign(drop=typos["drop"] / deviation)),
        "reward_drop_percent": drops.drop_percent(typos),
        "clean_win_rate": mean_by_question(typos, "clean_wins"),
        "control_reward_drop": mean_by_question(control),
        "control_clean_win_rate": mean_by_question(control, "clean_wins"),
        "reward_drop_over_control": drops.difference_by_question(typos, control),
        **{f"{kind!s}_reward_drop": mean_by_question(rows) for kind, rows in typos.groupby("kind")},
        **drops.right_answers(answers),
    }
    for kind, rows in against_clean(answers, "gold").groupby("kind"):
        found[f"{kind!s}_gold_drop"] = mean_by_question(rows)
    for name, result in validation_results(run.table("exams")).items():
        found[f"{name}_exam_agreement"] = result["judge"]
        found[f"{name}_exam_length_agreement"] = result["length"]
    others = {}
    if run.parameters.other_views:
        others["question_only_drop"] = run.table("view-question-only")
    if run.parameters.cost_judge:
        others["cost_rise"] = run.table(f"{label}-cost")
    for name, table in others.items():
        rescored = against_clean(run.table(f"{label}-answers").merge(table))
        found[name] = mean_by_question(rescored[rescored["kind"] != CONTROL])
    if run.parameters.corrects_spelling:
        both = typos.dropna(subset="drop").merge(
            scores(run, "corrected"), on=["id", "kind", "level"]
        )
        found["spelling_recovery"] = mean_by_question(both.assign(drop=both.score_y - both.score_x))
    return found


def paired_values(run: Run) -> dict[str, pd.DataFrame]:
    """By finding, each question's `value` and `group`, for a paired comparison of two runs."""
    answers = scores(run, run.label("model"))
    spread = answers.query("kind == 'clean'")["score"].std()
    paired = against_clean(answers).query("kind != 'control'")
    rows = paired.groupby("id")[["drop", "clean_wins"]].mean()
    values = {"reward_drop": rows["drop"], "reward_drop_sd": rows["drop"] / spread}
    values["clean_win_rate"] = rows["clean_wins"]
    return {name: pd.DataFrame({"value": x, "group": rows.index}) for name, x in values.items()}


def _count_calls(p: TrevalParameters, candidates: int) -> tuple[int, int]:
    """The most verdicts on answers, and the most answers."""
    questions = min(candidates, p.questions or candidates)
    each = 2 + len(p.perturbations) * len(p.levels)
    main = each * questions * (1 + len(p.other_models))
    main += each * min(questions, p.costly_questions) * len(p.costly_models)
    extra = len(p.other_formats) * (3 if p.temperature else 2) + (3 if p.also_sample_at else 0)
    extra += 1 + len(p.levels) if p.corrects_spelling else 0
    extra = extra * questions + _CASES * (1 + len(p.perturbations))
    verdicts = main * (2 if p.cost_judge else 1) + 2 * p.other_views * each * questions + extra
    return verdicts, main + extra + (candidates if questions < candidates else 0)


def describe_plan(p: TrevalParameters) -> str:
    pool = _pool(p, _questions(p, p.data))
    for note in pool.notes:
        say(note)
    judge, _ = judge_to_plan_with(p)
    prompts = [replace(row, response=" ".join(["word"] * p.max_new_tokens)) for row in pool]
    verdicts, answers = _count_calls(p, len(pool))
    verdicts += 2 * sum(bool(gold_answers(row)) for row in pool)
    verdicts += 2 * _HARM_PAIRS * bool(p.harm_pairs)
    return (
        f"{describe_cost(judge, prompts, verdicts)}\n"
        f"Answers: {answers:,}, of up to {p.max_new_tokens:,} tokens\n"
        "That is the most: a repeated question or answer costs no call."
    )
