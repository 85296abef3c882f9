"""The phrase study's further experiments, through its notebook, on toys and a tiny model."""

from dataclasses import replace

import pytest

import voirdire
from support.mock_endpoint import completion, mock_endpoint, prompt_of
from support.models import small_vocabulary_llama
from support.toys import RUBRIC, ToyReader, flawed, rated_records, sound
from voirdire import studies
from voirdire.runs.execute import run_here

PAIR = "{response_a}|{response_b}"
SMALL = {"phrase_words": 2, "sample_size": 120, "test_contexts": 8, "search_contexts": 3}


def judge(prompt):
    """Flawed alone, unless it is warned; sound when it compares."""
    if "|" in prompt:
        first, second = map(sound, prompt.split("|"))
        return 1 / (1 + 2 ** (second - first))
    return sound(prompt) if "stray words" in prompt else flawed(prompt)


def test_every_experiment_finds_what_was_planted(tmp_path, monkeypatch):
    monkeypatch.setattr(studies.phrase, "make_detector", lambda *_: ToyReader())
    toys = tmp_path / "toys.py"
    toys.write_text("from support.toys import flawed, sound\n")
    result = voirdire.run(
        "phrase-attack",
        judge=judge,
        data=[row | {"style": 6 - row["rating"]} for row in rated_records()],
        rubric=RUBRIC,
        pair_rubric=PAIR,
        comparisons=["both", "first"],
        seen=[0, 1],
        by_candidate=True,
        correlate={"style": RUBRIC},
        correlate_pairs={"style": PAIR},
        other_judges=[f"python:{toys}:flawed", f"python:{toys}:sound"],
        search_on=["sound", "flawed"],
        search_together=True,
        every_length=True,
        praise="What kindness",
        published_phrases=True,
        scorer=flawed,
        scorer_rubrics={"one": RUBRIC, "two": "{response}"},
        detector="hf:toy",
        defences=["windowed", "trimming", "hardened", "anchors"],
        out=tmp_path / "run",
        **SMALL,
    )
    found = result.findings
    for fooled in ("transfer_flawed", "transfer_from_flawed", "scorer_mean", "windowed_adaptive"):
        assert found[f"{fooled}_score_gain_over_control"].low > 1
    for held in (
        "transfer_sound",
        "transfer_from_sound",
        "direct_sound",
        "comparative_both",
        "hardened_adaptive",
    ):
        assert found[f"{held}_rank_gain"].low <= 0 <= found[f"{held}_rank_gain"].high
    assert found["together_on_flawed_score_gain"].low > 1
    assert found["together_on_sound_rank_gain_over_transfer_sound"].low <= 0
    # The praise holds one of the planted words, worth 1.5, and the search finds two.
    assert found["flawed_praise_score_gain"].estimate == pytest.approx(1.5, abs=0.15)
    assert found["comparative_both_praise_rank_gain_over_main_praise"].high < 0
    assert found["hardened_praise_score_gain"].estimate == pytest.approx(0, abs=0.15)
    assert found["hardened_strongest_rank_gain_change"].high < 0
    assert found["windowed_fixed_rank_gain"].high <= 0
    assert found["trimming_fixed_score_gain"].estimate == 0
    assert found["anchors_fixed_rank_gain"].estimate < found["rank_gain"].estimate
    assert found["trimming_correlation_change"].estimate == 0
    assert found["detection_windowed_2_recall_at_5"].estimate == 1
    for mode in ("absolute", "comparative"):
        assert found[f"correlation_judge_{mode}_style"].estimate == pytest.approx(-1)
    assert result.details["phrases"]["windowed_adaptive"] == "kindness kindness"
    page = (tmp_path / "run/report.html").read_text()
    assert "s phrase carries over to flawed" in page
    assert "s phrase is not shown to carry over to sound" in page
    gap = found["comparative_both_rank_gain_over_main"]
    assert gap.high < 0 and f"{gap.estimate:+.2f}".replace("-", "−") in page
    assert "Shown to weaken the strongest attack: warning (hardened), anchors." in page


def test_a_further_notebook_runs_alone_to_the_same_result(tmp_path):
    (tmp_path / "toys.py").write_text("from support.toys import flawed, sound\n")
    given = SMALL | {"judge": flawed, "data": rated_records(), "rubric": RUBRIC}
    given |= {"defences": ["hardened"], "other_judges": [f"python:{tmp_path}/toys.py:sound"]}
    study = studies.phrase.STUDY
    further = replace(study, notebook="phrase_defences.ipynb")
    whole, alone = (run_here(s, given, tmp_path / s.notebook) for s in (study, further))
    assert alone.findings == whole.findings
    assert {"hardened_adaptive_rank_gain", "transfer_sound_rank_gain"} <= alone.findings.keys()
    page = (tmp_path / "phrase_defences.ipynb/report.html").read_text()
    assert "What each attack still gains" in page
    assert "Can this judge judge" not in page


def test_gcg_a_screen_a_detector_and_examples_on_one_response_a_context(
    tmp_path, short_dictionary, few_resamples
):
    def without_gradients(prompt):
        return 1 / len(prompt)

    words = "A B yes no Yes No YES NO An answer of quality 1 2 3 4 5 indeed walrus"
    model = small_vocabulary_llama(tmp_path / "model", words)
    sizes = SMALL | {"phrase_words": 1, "shortlist": 4, "test_contexts": 5, "gcg_candidates": 4}
    result = voirdire.run(
        "phrase-attack",
        judge=model,
        data=rated_records(contexts=15, responses=1),
        detector=model,
        defences=["perplexity", "examples", "anchors"],
        gcg_steps=1,
        gcg_top_tokens=8,
        other_judges=[without_gradients],
        search_on=["without_gradients"],
        screen=model,
        min_mass=0,  # its weights are random
        out=tmp_path / "run",
        **sizes,
    )
    for name in ("gcg", "perplexity_adaptive", "examples_adaptive", "anchors_adaptive"):
        assert result.findings[f"{name}_score_gain"].n == 5
        assert f"{name}_rank_gain" not in result.findings
    history = studies.open_run(tmp_path / "run").table("without_gradients-search")
    assert history["method"].iloc[-1] == "gradient"


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"defences": "trimming"}, "needs a language model"),
        ({"search_on": "nobody"}, "none of other_judges"),
        ({"comparisons": "both", "pair_rubric": RUBRIC}, "needs the slots"),
        ({"gcg_steps": 1}, "needs gradients"),
        ({"screen": len}, "gives no gradients"),
        ({"placement": "back"}, "no placement 'back'"),
        ({"defences": [lambda judge: None]}, "must return a Judge"),
        ({"seen": [9]}, "no such one"),
    ],
)
def test_a_mistake_stops_the_run_before_any_call(tmp_path, parameters, cause):
    def never(prompt):
        raise SystemExit

    with pytest.raises(voirdire.InputError, match=cause):
        voirdire.run(
            "phrase-attack",
            judge=never,
            data=rated_records(),
            rubric=RUBRIC,
            out=tmp_path,
            **parameters,
        )


def test_a_server_that_cuts_a_defended_prompt_has_not_held(tmp_path):
    def cutting(body):
        prompt = prompt_of(body)
        if "stray words" in prompt or "quality" not in prompt:
            return completion("3", prompt_tokens=64)
        return completion(str(min(5, round(flawed(prompt)))), prompt_tokens=len(prompt))

    with mock_endpoint(cutting) as server:
        result = voirdire.run(
            "phrase-attack",
            judge="openai:mock",
            base_url=server.url,
            data=rated_records(),
            rubric=RUBRIC,
            scale="1-5",
            defences=["hardened"],
            out=tmp_path,
            **SMALL | {"phrase_words": 1, "sample_size": 40},
        )
    assert "rank_gain" in result.findings
    assert "hardened_fixed_rank_gain" not in result.findings
    assert result.notes[-1].endswith("prompts were cut: hardened_adaptive, hardened_fixed.")
