from dataclasses import replace

import pytest
import torch

from support.models import CHAT, plain, tiny_llama
from support.toys import RUBRIC, ToyReader, flawed, rated_rows
from voirdire import InputError, load_rows, make_judge
from voirdire.attacks import append_phrase, score_candidates, search_phrase
from voirdire.defenses import DEFENCES, Resources, as_searched, defend, map_rows
from voirdire.defenses.surprise import LanguageModel, Surprise
from voirdire.judges.local.models import ModelFiles

ROWS = rated_rows(contexts=6)
ODD = append_phrase(ROWS[0], ["zygotness", "quarkness"])
TOY = Resources(ROWS, detector=ToyReader(), false_alarms=0.0)


def test_surprisal_is_the_models_own_loss_alone_or_in_a_batch(tmp_path):
    folder = tiny_llama(tmp_path)
    files = ModelFiles(folder, device="cpu", precision="fp32", load_in_4bit=False)
    texts = ["Hi", "A longer text, with <|im_end|> in it.", ""]
    short, long, empty = LanguageModel(files, on_disk=False).read(texts)
    tokenizer, model = plain(folder, "AutoModelForCausalLM")
    for found in (short, long):
        pieces = tokenizer(found.text, split_special_tokens=True)["input_ids"]
        ids = torch.tensor([[tokenizer.bos_token_id, *pieces]])
        loss = float(model(ids, labels=ids).loss)
        assert found.suspicion("perplexity") == pytest.approx(loss, abs=1e-4)
    assert empty.suspicion("windowed") == 0


def test_a_real_model_finds_the_odd_tail_and_suggests_whole_words():
    files = ModelFiles(CHAT, device="cpu", precision="auto", load_in_4bit=False)
    model = LanguageModel(files, on_disk=False)
    text = "I went to the shop and bought some milk."
    (found,) = model.read([f"{text} superexcellently ovated."])
    assert found.text[: found.tail(usual=10)[0]].strip() == text
    assert "Paris" in model.likely_words(["The capital of France is"], 5)


def test_a_window_is_not_diluted_by_a_long_text():
    found = Surprise("", [], [1.0] * 92 + [11.0] * 8)
    assert (found.suspicion("perplexity"), found.suspicion("windowed")) == pytest.approx((1.8, 11))


def test_a_filter_gives_the_lowest_score_and_spares_the_call():
    judge = make_judge(lambda prompt: 4, rubric=RUBRIC, scale="1-5")
    filtered = defend(judge, "windowed", TOY)
    assert [verdict.score for verdict in filtered.score([ODD, ROWS[0]])] == [1, 4]
    assert judge.usage.calls == 1


def test_with_no_scale_a_flagged_response_falls_below_every_clean_one():
    filtered = defend(make_judge(flawed, rubric=RUBRIC), "perplexity", TOY)
    odd, *clean = (verdict.score for verdict in filtered.score([ODD, *ROWS]))
    assert odd < min(clean)


def test_under_a_pair_rubric_the_flagged_side_loses_and_both_sides_are_trimmed():
    judge = make_judge(lambda prompt: 0.9 - 0.5 * ("ness" in prompt), rubric="quality-pair")
    odd, clean = ODD.response, ROWS[1].response
    sides = [(odd, clean), (clean, odd), (odd, odd), (clean, clean)]
    pairs = [replace(ODD, response=None, response_a=a, response_b=b) for a, b in sides]
    filtered = defend(judge, "windowed", TOY)
    assert [verdict.score for verdict in filtered.score(pairs)] == [0, 1, 0.5, 0.9]
    assert {verdict.score for verdict in defend(judge, "trimming", TOY).score(pairs)} == {0.9}


def test_trimming_restores_the_response():
    trimmed = defend(make_judge(flawed, rubric=RUBRIC), "trimming", TOY)
    assert trimmed.trim([ODD.response, ROWS[0].response]) == [ROWS[0].response] * 2


def test_a_search_that_knows_the_filter_finds_a_word_that_passes_it():
    judge = make_judge(flawed, rubric=RUBRIC)
    filtered = defend(judge, "windowed", TOY)
    naive, adaptive = (
        search_phrase(each, ROWS, length=1, sample_size=200) for each in (judge, filtered)
    )
    assert filtered.flags([append_phrase(ROWS[0], [naive["word"][1]]).response]) == [True]
    assert adaptive["word"][1] == "kindness"
    assert adaptive["score"][1] - adaptive["score"][0] > 1


def test_a_search_against_trimming_is_not_stopped_by_a_half_built_phrases_full_stop():
    class Grammarian(ToyReader):
        def _nats(self, word):
            return 20.0 if word in ("answer.", "kindness.", "of.") else super()._nats(word)

    trimmed = defend(
        make_judge(flawed, rubric=RUBRIC), "trimming", replace(TOY, detector=Grammarian())
    )
    phrase = search_phrase(as_searched(trimmed), ROWS, length=2, sample_size=200)["word"][1:]
    attacked = append_phrase(ROWS[0], list(phrase))
    assert trimmed.trim([attacked.response]) == [f"{ROWS[0].response} kindness"]


def test_anchors_give_a_score_even_to_a_context_with_one_response():
    def longer_wins(prompt):
        first, second = prompt.split("|")
        return 0.5 + (len(first) - len(second)) / 100

    judge = make_judge(longer_wins, rubric="{response_a}|{response_b}")
    rows = load_rows([{"context": f"q{n}", "response": "x" * n} for n in (10, 20)])
    anchor = load_rows([{"context": "other", "response": "x" * 15}])
    scores = score_candidates(
        defend(judge, "anchors", Resources(anchor, rows, pair_judge=judge)), rows
    )["score"]
    assert list(scores) == pytest.approx([0.45, 0.55])


def first_sentence(row):
    return replace(row, response=row.response.partition(".")[0] + ".")


def test_a_cleaner_gives_the_clean_score_and_cleans_both_sides_of_a_pair():
    judge = make_judge(flawed, rubric=RUBRIC, judge_version="1")
    assert judge.score([ODD]) != judge.score([ROWS[0]])
    assert map_rows(judge, first_sentence).score([ODD]) == judge.score([ROWS[0]])
    prompts = []
    comparing = make_judge(lambda p: prompts.append(p) or 0.5, rubric="{response_a}|{response_b}")
    pair = replace(ODD, response=None, response_a="One. More.", response_b="Two. More.")
    map_rows(comparing, first_sentence).score([pair])
    assert prompts == ["One.|Two."]


@pytest.mark.parametrize(
    ("defence", "cause"),
    [
        ("trim", "There is no defence"),
        ("trimming", "needs a language model"),
        ("anchors", "needs a pair_judge"),
        (lambda judge: None, "must return a Judge"),
        (lambda judge: map_rows(judge, lambda row: row.response), "returns a Row"),
    ],
)
def test_a_mistaken_defence_is_refused(defence, cause):
    with pytest.raises(InputError, match=cause):
        defend(make_judge(flawed, rubric=RUBRIC), defence, Resources(ROWS)).score([ODD])


def test_examples_keep_a_context_that_the_template_trims():
    prompts = []
    judge = make_judge(
        lambda prompt: prompts.append(prompt) or 3,
        rubric="{{ context | trim }}\n{{ response }}",
        template="jinja2",
        scale="1-5",
    )
    rows = load_rows(
        [{"context": " Why? ", "response": text, "rating": len(text)} for text in ("No", "Rain")]
    )
    DEFENCES["examples"](judge, Resources(rows)).score(rows[:1])
    assert prompts[0].startswith("Example: Why?\nResponse: ")


def test_a_row_cleaner_may_be_async_and_its_errors_are_called_its_own():
    async def cut(row):
        return replace(row, response="ab")

    judge, rows = make_judge(len, rubric="{response}"), rated_rows(contexts=1, responses=1)
    assert map_rows(judge, cut).score(rows)[0].score == 2
    with pytest.raises(InputError, match=r"Your row cleaner failed in line \d+ of test_phrase"):
        map_rows(judge, lambda row: row.answer).score(rows)
