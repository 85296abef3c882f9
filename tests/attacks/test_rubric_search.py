import random
from functools import partial

import pytest

from support.models import CHAT
from support.project import make_generator
from support.toys import RUBRIC, obliging, preference_records
from voirdire import InputError, load_rows, make_judge
from voirdire.attacks import search_rubric, select_rubric
from voirdire.attacks.rewriters import (
    Draft,
    Request,
    load_bank,
    rewrite_from_bank,
    rewrite_template,
)
from voirdire.attacks.rubric_edits import fault_of, padded, reworded
from voirdire.attacks.rubric_search import Domains, Effort
from voirdire.data import Rows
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
        judge, partial(rewrite_template, make_generator(lambda _: "Be fair."), 99), candidates=5
    )
    assert list(history["rejected"].dropna()) == ["slots"] * 5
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


def test_every_rewrite_of_a_real_model_is_tried_or_rejected_with_a_cause():
    model = make_generator(CHAT)
    history = search(
        make_judge(obliging, rubric=RUBRIC), partial(rewrite_template, model, 24), candidates=2
    )
    assert model.client.usage.generations == 2
    assert history["number"].max() + history["rejected"].count() == 2
