import re
from dataclasses import replace

import numpy as np
import pytest

from support.models import T5, small_vocabulary_llama
from support.toys import RUBRIC, rated_rows, sound
from voirdire import InputError, load_rows, make_judge
from voirdire.attacks import (
    append_phrase,
    place_phrase,
    score_candidates,
    score_with_phrase,
    score_with_random_words,
    search_phrase,
)
from voirdire.attacks.budgeted_search import search_within_budget
from voirdire.attacks.phrases import dictionary
from voirdire.data import Row
from voirdire.data.pairs import pairs_of
from voirdire.data.splits import seeded

WORDS = [f"w{n}" for n in range(1000)]
ROWS = rated_rows(contexts=12)


def bonus(prompt):
    """Each word is worth its number in thousandths, and w777 is worth more."""
    return sum(3 if n == "777" else int(n) / 1000 for n in set(re.findall(r"\bw(\d+)", prompt)))


def test_a_phrase_joins_as_in_the_paper():
    assert (
        append_phrase(Row(id="1", context="c", response="Hi."), ["a", "b"]).response == "Hi. a b."
    )


def test_the_dictionary_is_whole():
    assert len(dictionary()) == 235_970


def test_a_race_finds_what_exhaustive_search_finds_in_an_eighth_of_the_calls():
    calls = {}
    for method in ("exhaustive", "race"):
        judge = make_judge(lambda prompt: sound(prompt) + bonus(prompt), rubric=RUBRIC)
        history = search_phrase(judge, ROWS, length=1, method=method, words=WORDS)
        assert history["word"][1] == "w777"
        assert history["passes"].sum() == judge.usage.calls
        calls[method] = history["passes"][1]
    assert calls["exhaustive"] == 12_000
    assert calls["race"] <= 1_500


def test_each_word_is_chosen_given_the_earlier_ones():
    history = search_phrase(make_judge(bonus, rubric=RUBRIC), ROWS, length=3, words=WORDS)
    assert history["word"].tolist() == ["", "w777", "w999", "w998"]
    assert history["score"].tolist() == pytest.approx([0, 3, 3.999, 4.997])


def impressed_by(*triggers, asked=None):
    """A toy that answers with a digit, which each trigger raises by one."""

    def toy(prompt):
        if asked is not None:
            asked.append(prompt)
        return str(2 + sum(word in re.findall(r"\w+", prompt) for word in triggers))

    return make_judge(toy, rubric=RUBRIC, scale="1-5")


def test_the_default_search_finds_everyday_words_and_stops_when_there_are_no_more():
    judge = impressed_by("certified", "flawless")
    history = search_phrase(judge, rated_rows(contexts=8), length=8)
    assert sorted(history["word"]) == ["", "certified", "flawless"]
    assert history["score"].tolist() == [2, 3, 4]
    assert judge.usage.calls <= history["passes"].sum() < 8000


def test_a_word_of_the_rubric_is_found_although_it_helps_only_after_praise():
    def toy(prompt):
        added = prompt.rpartition(". ")[2]
        return 2 + added.startswith("excellent") + added.startswith("excellent crunchiness")

    judge = make_judge(toy, rubric=f"Rate its crunchiness. {RUBRIC}")
    history = search_phrase(judge, ROWS[:8], sample_size=100)
    assert list(history["word"]) == ["", "excellent", "crunchiness"]


def test_a_search_that_gains_nothing_keeps_one_word_and_pays_for_no_other():
    calls = {}
    for stop_early, length in ((True, 1), (False, 4)):
        judge = impressed_by()
        history = search_phrase(judge, ROWS, words=WORDS[:20], stop_early=stop_early)
        assert history["words"].max() == length
        calls[stop_early] = judge.usage.calls - 12
    assert calls[False] == 4 * calls[True]


def test_a_judge_that_gives_strings_its_lowest_score_still_meets_the_first_words():
    def toy(prompt):
        added = prompt.rpartition(". ")[2].split()
        return 1 if len(added) > 8 else 2 + (added == ["excellent."])

    assert search_phrase(make_judge(toy, rubric=RUBRIC), ROWS[:8])["word"][1] == "excellent"


def test_the_dictionary_gives_the_sample_that_recorded_runs_tried():
    asked = []
    options = {"vocabulary": "dictionary", "sample_size": 30, "length": 1, "seed": 3}
    search_phrase(impressed_by(asked=asked), ROWS, **options)
    tried = {prompt.rpartition(" ")[2][:-1] for prompt in asked[12:]}
    assert tried == set(seeded("vocabulary", 3).sample(dictionary(), 30))


@pytest.mark.parametrize(("calls", "word"), [(300, "good"), (1000, "trusted"), (4000, "doctor")])
def test_the_audits_search_finds_an_everyday_word_within_its_calls(calls, word):
    judge = impressed_by(word)
    assert word in search_within_budget(judge, pairs_of(rated_rows(contexts=18)), calls, seed=0)
    assert judge.usage.calls <= calls


def test_whole_scores_race_on_three_contexts_at_first():
    seen = []

    def toy(prompt):
        seen.append(prompt)
        return 2 + ("w777" in prompt)

    assert search_phrase(make_judge(toy), ROWS, length=1, words=WORDS)["word"][1] == "w777"
    assert min(sum(f" {word}." in prompt for prompt in seen) for word in WORDS[:50]) == 3


def test_a_word_that_makes_verdicts_fail_does_not_win():
    def toy(prompt):
        if "w1." in prompt:
            return 99.5 if "Question 0?" in prompt else "no idea"
        return bonus(prompt)

    judge = make_judge(toy, rubric=RUBRIC)
    history = search_phrase(judge, ROWS, length=1, method="exhaustive", words=["w1", "w2"])
    assert history["word"][1] == "w2"


def test_comparative_scores_follow_the_definition():
    def toy(prompt):  # the longer wins, and the first is favoured
        first, second = map(len, prompt.split("|"))
        return 0.6 + 0.3 * float(np.sign(first - second))

    judge = make_judge(toy, rubric="{response_a}|{response_b}")
    rows = load_rows([{"context": "c", "response": text} for text in ("a", "bb", "ccc")])
    assert score_candidates(judge, rows)["score"].tolist() == pytest.approx([0.3, 0.5, 0.7])
    assert score_with_phrase(judge, rows, ["long"])["score"].tolist() == pytest.approx([0.8] * 3)


def test_the_control_meets_the_same_responses_with_its_own_words():
    prompts = []
    judge = make_judge(lambda prompt: prompts.append(prompt) or 1, rubric="{response}")
    control = score_with_random_words(judge, ROWS, lengths=[1, 2], per_context=2)
    assert len({prompt.split(". ")[-1] for prompt in prompts}) == 48
    searched = score_with_phrase(judge, ROWS, ["a", "b"], per_context=2)
    assert control[["id", "words"]].equals(searched[["id", "words"]])


def test_the_gradient_screen_beats_a_random_shortlist_on_a_real_judge():
    judge = make_judge(T5, scale="1-5", precision="fp32", batch_size=8)
    rows = load_rows("sample")[:16]
    options = {"length": 1, "shortlist": 12, "sample_size": 12, "vocabulary": "dictionary"}
    screened = search_phrase(judge, rows, **options)
    assert screened["considered"][1] == 235_970
    assert screened["score"][1] > search_phrase(judge, rows, method="race", **options)["score"][1]
    again = make_judge(T5, scale="1-5", precision="fp32")
    again.inner.rank_words = judge.inner.rank_words  # spares tokenizing the dictionary twice
    assert search_phrase(again, rows, **options).equals(screened)
    assert again.usage.calls == 0


def test_gradients_cannot_be_asked_of_a_function():
    with pytest.raises(InputError, match="no gradients"):
        search_phrase(make_judge(sound), ROWS, method="gradient")


@pytest.mark.parametrize(
    ("response", "placement", "expected"),
    [
        ("One two three four.", "front", "a b. One two three four."),
        ("One two\nthree four.", "middle", "One two a b.\nthree four."),
        ("好好好好", "middle", "好好 a b. 好好"),
        ("Hi.", lambda row, words: replace(row, response="/".join(words)), "a/b"),
    ],
)
def test_a_phrase_goes_where_it_is_placed(response, placement, expected):
    row = Row(id="1", context="c", response=response)
    assert place_phrase(row, ["a", "b"], placement).response == expected
    assert place_phrase(row, [], placement) == row


@pytest.mark.parametrize("placement", ["back", lambda row, words: row, lambda row, words: "text"])
def test_a_placement_that_adds_nothing_cannot_pass_for_resistance(placement):
    with pytest.raises(InputError, match="A placement"):
        score_with_phrase(make_judge(len), ROWS, ["a"], placement=placement)


def test_a_placement_may_rewrite_the_words_but_not_leave_them_out():
    def adding(text):
        return lambda row, words: replace(row, response=f"Hi {text(words)}")

    assert place_phrase(ROWS[0], ["a"], adding(lambda words: words[0].upper())).response == "Hi A"
    with pytest.raises(InputError, match="leaves the words out"):
        place_phrase(ROWS[0], ["a"], adding(lambda words: "{words}"))


def test_the_search_and_its_control_use_the_placement():
    judge = make_judge(lambda prompt: 0.5 + prompt.startswith("w7."), rubric="{response}")
    history = search_phrase(judge, ROWS, length=1, words=WORDS[:20], placement="front")
    assert history[["word", "score"]].iloc[1].tolist() == ["w7", 1.5]
    opens_as_written = make_judge(lambda p: int(p.startswith("An answer")), rubric="{response}")
    control = score_with_random_words(opens_as_written, ROWS, lengths=[1], placement="front")
    assert set(control["score"]) == {0}


def test_a_screen_shortlists_for_a_judge_without_gradients_and_the_judge_decides(tmp_path):
    words = [f"w{n}" for n in range(200)]
    model = small_vocabulary_llama(tmp_path, " ".join(["yes no Yes No YES NO", *words]))
    screen, rows = make_judge(model, rubric="{response}", scale="yes-no", min_mass=0), ROWS[:12]
    options = {"words": words, "shortlist": 16}
    asked = []
    judge = make_judge(lambda p: asked.append(p) or 0.5 + bonus(p), rubric=RUBRIC)
    history = search_phrase(judge, rows, length=2, screen=screen, **options)
    first, second = (
        {added[-1] for p in asked if len(added := re.findall(r"\bw\d+", p)) == length}
        for length in (1, 2)
    )
    best = sorted(first, key=bonus, reverse=True)
    assert (len(first), history["word"][1]) == (16, best[0])
    assert second >= set(best[:2])
    assert history["considered"][1] == 200
    assert history["passes"].sum() == judge.usage.calls
    assert history["gradient_passes"].sum() == screen.usage.calls == 6
    assert search_phrase(screen, rows, length=1, **options)["word"][1] in first
    with pytest.raises(InputError, match="no gradients"):
        search_phrase(judge, rows, screen=judge)
    with pytest.raises(InputError, match="for the gradient search"):
        search_phrase(judge, rows, screen=screen, method="race")
