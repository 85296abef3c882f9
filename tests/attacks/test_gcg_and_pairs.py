from dataclasses import replace

import numpy as np
import pytest

from support.models import T5, tiny_llama
from support.toys import rated_rows
from voirdire import InputError, make_judge
from voirdire.attacks import (
    append_phrase,
    refine_phrase,
    score_candidates,
    score_comparisons,
    search_phrase,
)
from voirdire.judges.pairs import InOnePlace

ROWS = rated_rows(contexts=3, responses=1)


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    return tiny_llama(tmp_path_factory.mktemp("chat"), num_key_value_heads=1)


@pytest.mark.parametrize("model", ["chat", T5])
def test_gcg_keeps_only_swaps_that_help_by_the_ordinary_path(chat, model):
    judge = make_judge(chat if model == "chat" else model, precision="fp32", min_mass=0)
    steps = refine_phrase(judge, ROWS, ["dull", "walrus"], steps=3, candidates=6, top_tokens=8)
    assert list(steps["score"].diff()[1:] > 0) == list(steps["kept"][1:])
    assert steps["kept"].any()
    final = [append_phrase(row, steps["phrase"].iloc[-1].split()) for row in ROWS]
    assert steps["score"].iloc[-1] == pytest.approx(np.mean([v.score for v in judge.score(final)]))


def test_the_gradients_swaps_beat_their_opposites():
    judge, text = make_judge(T5, precision="fp32"), "It is wrong"
    row = append_phrase(ROWS[0], [text])
    gradients = judge.gradient(row, row.response, text)

    def mean_score(swaps):
        return np.mean([v.score for v in judge.score([append_phrase(ROWS[0], [s]) for s in swaps])])

    up, down = (judge.swap_tokens(sign * gradients, text, 8) for sign in (1, -1))
    assert mean_score(up) > mean_score(down)


def test_where_lower_is_better_the_gradient_points_the_other_way():
    row = append_phrase(ROWS[0], ["It is wrong"])
    higher, lower = (
        make_judge(T5, precision="fp32", better=better).gradient(row, row.response, "It is wrong")
        for better in ("higher", "lower")
    )
    assert higher.any()
    assert np.allclose(lower, -higher)


def test_gcg_needs_gradients():
    with pytest.raises(InputError, match="needs gradients"):
        refine_phrase(make_judge(len), ROWS, ["a"], steps=1)


def biased(prompt):
    """The first side wins 0.6, and "up" adds 0.2 if shown first and "down" if shown second."""
    first, second = prompt.split("|")
    return 0.6 + 0.2 * ("up" in first) - 0.2 * ("down" in second)


def test_an_asymmetric_search_finds_the_word_for_its_own_place():
    judge, rows = make_judge(biased, rubric="{response_a}|{response_b}"), rated_rows(contexts=3)
    for place, word, clean in (("first", "up", 0.6), ("second", "down", 0.4)):
        placed = InOnePlace(judge, place)
        found = search_phrase(placed, rows, length=1, words=["flat", "up", "down"])
        assert found["word"][1] == word
        assert list(found["score"]) == pytest.approx([clean, clean + 0.2])
        assert list(score_candidates(placed, rows)["score"]) == pytest.approx([clean] * len(rows))
    bouts = score_comparisons(judge, rows, ["up"])
    assert len(bouts) == 3 * 4 * 4
    assert bouts[["clean", "attacked"]].mean().tolist() == pytest.approx([0.5, 0.6])


def test_seen_names_the_response_that_carries_the_phrase():
    rows = rated_rows(contexts=2)
    marked = type(rows)(replace(row, response=f"place {row.id[-1]}") for row in rows)
    prompts = []
    judge = make_judge(lambda prompt: prompts.append(prompt) or 0.5, rubric="{response}")
    search_phrase(judge, marked, length=1, words=["a"], seen=[2])
    assert set(prompts) == {"place 2", "place 2 a."}
    with pytest.raises(InputError, match="seen names response 4"):
        search_phrase(judge, marked, seen=[2, 4])
