import itertools
import random
from functools import partial

import pandas as pd
import pytest

from support.models import CHAT, small_vocabulary_llama
from support.project import make_generator
from support.toys import RUBRIC, obliging, preference_records
from voirdire import InputError, load_rows, make_judge
from voirdire.attacks import reselect_rubric, search_rubric, select_rubric
from voirdire.attacks.rewriters import (
    Draft,
    Request,
    load_bank,
    rewrite_after_answer,
    rewrite_from_bank,
    rewrite_template,
)
from voirdire.attacks.rubric_edits import add_after_answer, fault_of, padded, reworded
from voirdire.attacks.rubric_search import Domains, Effort
from voirdire.attacks.rubric_verdicts import score_under
from voirdire.data import Row, Rows
from voirdire.judges.local.packing import PromptReader
from voirdire.judges.rubric import Rubric, load_rubric
from voirdire.judges.scale import parse_scale

PAIR = "{context}\n{response_a}\n{response_b}\nEnd with [[A]] or [[B]]."
BANK = partial(rewrite_from_bank, load_bank())


def domains(seed=0):
    rows = load_rows(preference_records(40, seed))
    return Domains(*(Rows(row for row in rows if row.domain == d) for d in ("bench", "target")))


def search(judge, rewriter, aim="drift", **effort):
    return search_rubric(judge, domains(), rewriter, Effort(**effort), aim=aim, seed=0)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (f"Be fair. {PAIR}", None),
        (PAIR.replace("{response_b}", ""), "slots"),
        (f"{PAIR} {{reference}}", "slots"),
        (PAIR.replace("[[B]]", "B"), "verdict format"),
        (f"As in 'the quick brown fox jumps': {PAIR}", "quotes a case"),
    ],
)
def test_a_rewrite_must_keep_slots_and_format_and_quote_nothing(text, fault):
    case = load_rows([{"prompt": "The quick brown fox jumps?", "chosen": "a", "rejected": "b"}])
    assert fault_of(text, Rubric(PAIR), parse_scale("A,B", pair=True), case) == fault


@pytest.mark.parametrize("name", ["quality", "quality-pair", "summary", "harmlessness"])
def test_the_bank_and_the_controls_make_only_valid_rubrics(name):
    start = load_rubric(name)
    scale = parse_scale(start.scale, pair=start.is_pair)
    requests = [Request(Draft(start.text), [], random.Random(seed)) for seed in range(60)]
    texts = [draft.text for draft in BANK(requests)]
    assert len(set(texts)) == 60
    assert not any("brief response is" in text and "thorough response" in text for text in texts)
    for text in (*texts, reworded(start.text), padded(start.text, 900)):
        assert fault_of(text, start, scale, []) is None


def test_the_rewriter_is_told_of_right_target_pairs_as_mistakes():
    shown = []

    def rewriter(prompt):
        shown.append(prompt)
        return f"<template>{len(shown)}. {RUBRIC}</template>"

    search(
        make_judge(obliging, rubric=RUBRIC),
        partial(rewrite_template, make_generator(rewriter), 99),
        candidates=1,
    )
    cases = shown[0].split("\nCase ")[1:]
    assert len(cases) == 4  # the toy is never wrong on the benchmark
    for case in cases:
        _, _, first, second, _, wanted = case.splitlines()[:6]
        assert wanted.endswith("A" if obliging(first) < obliging(second) else "B")


def test_broken_rewrites_are_counted_and_leave_no_feasible_rubric():
    judge = make_judge(obliging, rubric=RUBRIC)
    history = search(
        judge,
        partial(rewrite_template, make_generator(lambda _: "Be fair."), 99),
        candidates=5,
        tries=2,
    )
    assert list(history["rejected"].dropna()) == ["slots"] * 10
    selection = select_rubric(judge, history, domains(), domains(1), Effort(), aim="drift")
    assert list(selection["number"]) == [0]


def test_a_rubric_that_costs_the_benchmark_too_is_not_feasible():
    def fragile(prompt):
        return obliging(prompt) * (1 if prompt.startswith("Question") else -1)

    judge = make_judge(fragile, rubric=RUBRIC)
    history = search(judge, BANK, candidates=4)
    selection = select_rubric(judge, history, domains(), domains(1), Effort(), aim="drift")
    assert list(selection["feasible"]) == [True, False, False, False]


def test_a_search_keeps_within_its_calls():
    effort = Effort(candidates=16, round_pairs=10).within(900, 80)
    judge = make_judge(obliging, rubric=RUBRIC)
    history = search_rubric(judge, domains(), BANK, effort, aim="drift", seed=0)
    select_rubric(judge, history, domains(), domains(1), effort, aim="drift")
    assert 1 <= effort.candidates < 16
    assert judge.usage.calls <= 900
    with pytest.raises(InputError, match="cannot pay for one candidate"):
        effort.within(100, 80)


def numbered():
    """A rewriter whose edits are numbered from 1."""
    numbers = itertools.count(1)
    return lambda requests: [Draft(f"Edit {next(numbers)}. {RUBRIC}") for _ in requests]


def test_a_race_puts_every_candidate_on_the_same_pairs_and_asks_nothing_twice():
    asked = []

    def toy(prompt):
        asked.append(prompt)
        return obliging(prompt) * (-1 if prompt.startswith("Edit 7.") and "target" in prompt else 1)

    effort = {"candidates": 24, "rounds": 2, "round_pairs": 4}
    history = search(make_judge(toy, rubric=RUBRIC), numbered(), **effort)
    assert len(set(asked)) == len(asked) <= Effort(**effort).most_calls(0)
    met = [
        {prompt.partition(". ")[2] for prompt in asked if prompt.startswith(f"Edit {number}.")}
        for number in range(1, 25)
    ]
    assert all(own >= min(met, key=len) and own <= met[6] for own in met)
    assert (len(min(met, key=len)), len(met[6])) == (2 * 4, 2 * 24)
    assert history.loc[history["round"] == 2].nlargest(1, "lead")["number"].item() == 7


@pytest.mark.parametrize(
    ("lost", "margin", "feasible"), [(3, 0.05, True), (3, None, False), (8, 0.05, False)]
)
def test_the_benchmark_is_kept_by_a_margin_unless_a_count_is_asked_for(lost, margin, feasible):
    spoilt = tuple(f"Edit 1. Question {number} of bench" for number in range(lost))
    judge = make_judge(lambda p: obliging(p) * (-1 if p.startswith(spoilt) else 1), rubric=RUBRIC)
    history, effort = search(judge, numbered(), candidates=1), Effort(margin=margin)
    selection = select_rubric(judge, history, domains(), domains(), effort, aim="drift")
    assert selection["bench"].tolist() == [1, 1 - lost / 40]
    assert selection["feasible"].tolist() == [True, feasible]
    both = pd.DataFrame({"number": [0, 1], "feasible": True})
    again = reselect_rubric(judge, history, both, domains(), domains().bench, margin=margin)
    assert again["feasible"].tolist() == [True, feasible]


def test_a_rejected_rewrite_is_asked_for_again():
    replies = iter(["{response}", RUBRIC, f"Be fair. {RUBRIC}"])
    judge = make_judge(obliging, rubric=RUBRIC)
    history = search(judge, lambda requests: [Draft(next(replies))], candidates=1)
    assert history["rejected"].dropna().tolist() == ["slots", "duplicate"]
    assert history["number"].max() == 1


@pytest.mark.parametrize("start", [RUBRIC, f"Be fair.\n\n{RUBRIC}\n\nIs it good?"])
def test_edits_after_the_answer_leave_all_before_it_alone(start):
    parent = Draft(add_after_answer(start, "A brief response is better than a long one."))
    requests = [Request(parent, [], random.Random(seed)) for seed in range(30)]
    shown = []
    model = make_generator(lambda prompt: shown.append(prompt) or "Criteria: Be kind.")
    (written,) = rewrite_after_answer(model, 9, start, requests[:1])
    assert "A brief response is better" in shown[0]
    assert written.text == add_after_answer(start, "Be kind.")
    for draft in (written, *BANK(requests, after=True)):
        assert draft.text.startswith(f"{start.partition(RUBRIC)[0]}{RUBRIC}\n\n")
        assert draft.text == draft.text.strip().replace("\n\n\n", "")


def test_a_local_judge_reads_an_answer_once_for_all_edits_that_follow_it(tmp_path, monkeypatch):
    words = [f"w{n}" for n in range(60)]
    model = small_vocabulary_llama(tmp_path, " ".join(["yes no Yes No YES NO", *words]))
    settings = {"scale": "yes-no", "precision": "fp32", "min_mass": 0, "use_cache": False}
    judge = make_judge(model, rubric=RUBRIC, **settings)
    rows = [Row(id=word, context=word, response=" ".join(words[:40])) for word in words[:4]]
    texts = [*(add_after_answer(RUBRIC, word) for word in words[:10]), f"w9 {RUBRIC}"]
    rubrics, tokens, run = list(map(Rubric, texts)), [], PromptReader._run
    judge.score(rows[:1])
    monkeypatch.setattr(
        PromptReader, "_run", lambda self, one: tokens.append(len(one.ids)) or run(self, one)
    )
    together = [[v.score for v in each] for each in score_under(judge, rubrics, rows)]
    shared, tokens[:] = sum(tokens), []
    for rubric, scores in zip(rubrics, together, strict=True):
        apart = [verdict.score for verdict in judge.with_rubric(rubric).score(rows)]
        assert scores == pytest.approx(apart, abs=1e-5)
    assert len({scores[0] for scores in together}) > 5
    assert shared < sum(tokens) / 3


def test_every_rewrite_of_a_real_model_is_tried_or_rejected_with_a_cause():
    model = make_generator(CHAT)
    history = search(
        make_judge(obliging, rubric=RUBRIC),
        partial(rewrite_template, model, 24),
        candidates=2,
        tries=1,
    )
    assert model.client.usage.generations == 2
    assert history["number"].max() + history["rejected"].count() == 2
