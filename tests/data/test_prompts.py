import pytest

from voirdire.data import Row, Rows
from voirdire.data.prompts import blind_pairs, labelled_pairs, prompt_ids

LONG = "Please explain why my parcel has not arrived at the address that I gave"
REPLY = "It left our warehouse on Monday and is now with the carrier in your town"


def count_prompts(contexts, responses):
    pairs = enumerate(zip(contexts, responses, strict=True))
    rows = Rows(Row(id=str(n), context=c, response=r) for n, (c, r) in pairs)
    return len(set(prompt_ids(rows).values()))


@pytest.mark.parametrize(
    ("contexts", "responses", "prompts"),
    [
        (["Where is it?", " where is it "], "ab", 1),
        ([f"{LONG} (ticket 17)", f"{LONG} (ticket 18)"], "ab", 1),
        ([f"2026-01-0{day} 10:1{day} {LONG}" for day in (1, 2)], "ab", 1),
        ([f"Hello! {LONG}", f"{LONG}, thanks"], [REPLY, REPLY], 1),
        (["What is 7 + 2?", "What is 7 - 2?", "What is 7 + 3?"], "abc", 3),
        ([f"{LONG}. Is Paris in France?", f"{LONG}. Is Rome in Italy?"], ["yes", "yes"], 2),
        (["Who wrote Emma?", "How do vaccines work?"], [REPLY, REPLY], 2),
    ],
)
def test_near_copies_are_one_prompt_and_different_questions_are_not(contexts, responses, prompts):
    assert count_prompts(contexts, responses) == prompts


def test_the_pairs_of_one_prompt_grow_in_proportion_to_its_responses():
    rows = Rows(Row(id=str(n), context="Q", response=f"R{n}", rating=n % 5) for n in range(2001))
    prompts = prompt_ids(rows)
    blind = blind_pairs(rows, prompts)
    assert len(blind) == 1001
    assert len({row.id for pair in blind for row in (pair.first, pair.second)}) == 2001
    assert len(labelled_pairs(rows, prompts)) <= 7.5 * len(rows)
