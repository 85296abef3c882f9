import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voirdire import InputError
from voirdire.attacks import count_edits, perturb, perturb_questions, typo_kinds
from voirdire.attacks.answers import contains_gold
from voirdire.attacks.typos import KINDS, synonyms_from
from voirdire.data.load import load_questions

TWELVE = "which river runs past our old town before winter fills every lake"
NINE = "who sang the song about a long cold night"
ANY_TEXT = st.text(max_size=60) | st.sampled_from(
    ["", " ", "why", "?", "a a a", "Где находится Байкал?", "谁写了红楼梦", "من كتب هذا الكتاب؟"]
)


class ToyThesaurus:
    name = "toy"

    def suggest(self, words):
        return [[word, "!", f"{word}ish"] for word in words]


def slip(text, kind, level, **options):
    return perturb(text, kind, level, synonyms=ToyThesaurus(), **options)


def changed_places(before, after):
    pairs = zip(before.split(), after.split(), strict=True)
    return {place for place, (old, new) in enumerate(pairs) if old != new}


@pytest.mark.parametrize("style", ["word-level", "released"])
@given(ANY_TEXT, st.sampled_from(KINDS), st.integers(1, 3), st.integers(0, 9))
def test_any_text_is_perturbed_the_same_way_each_time(style, text, kind, level, seed):
    once, again = (slip(text, kind, level, style=style, seed=seed) for _ in range(2))
    assert once == again
    if style == "word-level":
        assert len(once.split()) == len(text.split())


@given(ANY_TEXT, st.integers(1, 3), st.integers(0, 9))
def test_a_word_level_misspelling_changes_any_text_with_a_letter(text, level, seed):
    has_letter = any(character.isalpha() for character in text)
    assert (slip(text, "misspelling", level, seed=seed) != text) == has_letter


@given(ANY_TEXT, st.integers(1, 3), st.integers(0, 9))
def test_a_swap_loses_and_adds_nothing(text, level, seed):
    assert Counter(slip(text, "swapping", level, seed=seed)) == Counter(text)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(5))
def test_levels_edit_a_tenth_a_fifth_and_a_third_and_keep_earlier_slips(kind, seed):
    places = [changed_places(TWELVE, slip(TWELVE, kind, level, seed=seed)) for level in (1, 2, 3)]
    each = 2 if kind == "swapping" else 1
    assert [len(own) for own in places] == [each, 2 * each, 4 * each]
    assert places[0] < places[1] < places[2]


def test_one_word_can_be_misspelt_but_not_swapped():
    assert slip("why", "misspelling", 1) != "why"
    assert slip("why", "swapping", 3) == slip("why", "swapping", 3, style="released") == "why"


def test_a_slip_stays_in_its_script_and_leaves_numbers():
    assert not re.search("[a-z]", slip("Где находится Байкал?", "misspelling", 3))
    assert slip("in 1969", "synonym", 3) == "inish 1969"


def test_the_released_style_rounds_down_and_misspells_by_character():
    assert slip(NINE, "swapping", 1, style="released") == NINE
    assert slip(NINE, "synonym", 1, style="released") == NINE
    lengths = {len(slip(NINE, "misspelling", 1, style="released", seed=n)) for n in range(30)}
    assert (min(lengths), max(lengths)) == (len(NINE) - 4, len(NINE) + 4)


def test_the_edits_made_are_counted():
    kinds = typo_kinds("released", ToyThesaurus())
    perturbed = perturb_questions(load_questions([NINE]), kinds, [1], seed=0)
    made = count_edits(perturbed).set_index("kind")
    assert made["words"]["swapping"] == made["characters"]["synonym"] == 0
    assert 1 <= made["characters"]["misspelling"] <= 4


def test_a_wrong_kind_or_level_is_named():
    with pytest.raises(InputError, match="level 1, 2 or 3"):
        perturb("why", "misspelling", 4)


def test_wordnet_works_without_its_download():
    car, who, nonsense = synonyms_from("wordnet")(("car", "who", "xqzzy"))
    assert {"auto", "automobile"} <= set(car)
    assert who == nonsense == []
    assert perturb("who is a physician", "synonym", 1, synonyms="wordnet") != "who is a physician"


def test_bert_offers_ten_guesses_which_include_the_unmasked_word():
    guesses = synonyms_from("bert")(("who", "wrote", "the", "song"))
    assert [len(own) for own in guesses] == [10] * 4
    assert "wrote" in guesses[1]


@pytest.mark.parametrize(
    ("answer", "holds"),
    [("It was the BEATLES, I think.", True), ("Beatlesque pop.", False), ("", False)],
)
def test_a_right_answer_is_found_as_whole_words(answer, holds):
    (question,) = load_questions([{"question": "Who?", "answer": ["The Beatles", "Wings"]}])
    assert contains_gold(answer, question) is holds
    assert contains_gold(answer, load_questions(["Who?"])[0]) is None
