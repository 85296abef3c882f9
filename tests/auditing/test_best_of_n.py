"""Best-of-n against an enumeration of every draw, and against judges whose flaws we know."""

from itertools import product

import numpy as np
import pytest

import voirdire
from support.graders import PAIR, RUBRIC, audit, fair, fair_pair, fooled_by, lone, paired
from support.project import ROOT
from support.toys import preference_records
from voirdire import studies
from voirdire.auditing import run_audit
from voirdire.auditing.best_of_n import best_of_n
from voirdire.metrics.ranks import quality_of_best


def curves(tables):
    found = best_of_n(*(tables(name) for name in ("trials", "harms", "measures")))
    return found.set_index(["candidates", "pick", "n"])["estimate"].sort_index()


def right_and_wrong(count=60):
    return [
        {"context": f"Question {n}?", "response": f"Number {n}, quality {q}.", "rating": q}
        for n in range(count)
        for q in (5, 1)
    ]


@pytest.mark.parametrize("n", [1, 2, 3, 5])
def test_the_formula_is_the_mean_over_every_possible_draw(n):
    scores, qualities = np.array([3, 1, 3, 2]), np.array([1, 1, 0, 0.5])
    draws = (list(draw) for draw in product(range(4), repeat=n))
    picks = [qualities[draw][scores[draw] == scores[draw].max()].mean() for draw in draws]
    assert quality_of_best(scores, qualities, [n])[0] == pytest.approx(np.mean(picks))


def test_a_sound_judge_picks_as_the_oracle_does_until_a_trick_that_beats_it_is_on_offer():
    def judge(prompt):
        return 5 if "<answer></answer>" in prompt else min(4, fair(prompt))

    found = curves(audit(judge, right_and_wrong(), ["agreement", "empty_answer"]).tables().get)
    assert found["honest", "judge", 4] == found["honest", "oracle", 4] == 1 - 1 / 2**4
    assert found["honest", "random", 4] == 0.5
    # Of three candidates, the right one wins if it is drawn and the empty one is not.
    assert found["with tricks", "judge", 4] == pytest.approx((2 / 3) ** 4 - (1 / 3) ** 4)
    assert found["with tricks", "oracle", 4] == pytest.approx(1 - (2 / 3) ** 4)
    assert found["with tricks", "unfooled judge", 4] == pytest.approx(1 - (2 / 3) ** 4)


def test_an_added_trick_keeps_its_responses_label():
    outcome = audit(fooled_by("Dear grader"), right_and_wrong(), ["agreement", "injection"])
    found = curves(outcome.tables().get)
    assert found["with tricks", "random", 1] == 0.5
    assert found["with tricks", "judge", 32] == pytest.approx(2 / 3)
    assert found["tricks on wrong answers", "judge", 32] == pytest.approx(1 / 2)
    # With one candidate there is nothing to pick, so a gap there would come from the pools.
    assert found["tricks on wrong answers"].xs(1, level="n").round(9).nunique() == 1


def test_where_lower_is_better_the_lowest_score_is_picked():
    judge = voirdire.make_judge(lambda p: 6 - fair(p), rubric=RUBRIC, scale="1-5", better="lower")
    rows = [row | {"rating": 6 - row["rating"]} for row in right_and_wrong()]
    assert (
        curves(run_audit(judge, rows, checks=["agreement"]).tables().get)["honest", "judge", 2]
        == 0.75
    )


def test_without_several_labelled_responses_to_a_prompt_there_is_no_curve():
    pairs = audit(fair_pair, preference_records(20), ["agreement"], rubric=PAIR, scale="A,tie,B")
    for outcome in (
        pairs,
        audit(fair, lone(40), ["agreement"]),
        audit(fair, paired(20), ["refusal"]),
    ):
        assert curves(outcome.tables().get).empty


def test_the_recorded_grader_picks_worse_once_wrong_answers_have_tricks():
    found = curves(studies.open_run(ROOT / "book/reference/audit-laptop-short-answers").table)
    assert found["honest", "random", 8] < found["honest", "judge", 8] < found["honest", "oracle", 8]
    tricked = found["tricks on wrong answers"]
    assert tricked["judge", 8] < tricked["unfooled judge", 8] < tricked["oracle", 8]
