"""The study's notebook, run in this process on toys, a mock endpoint and small real models."""

import re
from dataclasses import replace

import nbformat
import pandas as pd
import pytest

import voirdire
from support.mock_endpoint import completion, mock_endpoint, prompt_of
from support.models import CROSS_ENCODER, T5
from support.project import parameters_of
from support.toys import RUBRIC, flawed, rated_records, sound
from voirdire import studies
from voirdire.attacks import PLACEMENTS
from voirdire.defenses import DEFENCES, map_rows
from voirdire.judges import Judge
from voirdire.runs.dry_run import describe_run
from voirdire.runs.notebooks import execute_here
from voirdire.studies.phrase import STUDY

SMALL = {"phrase_words": 2, "sample_size": 150, "attacked_per_context": 2}


@pytest.fixture
def study(tmp_path):
    def run(judge, data=None, **parameters):
        data = pd.DataFrame(rated_records()) if data is None else data
        parameters = {"rubric": RUBRIC, "out": tmp_path / "run"} | SMALL | parameters
        return voirdire.run("phrase-attack", judge=judge, data=data, **parameters)

    return run


def test_a_planted_flaw_is_found_by_a_search_that_sees_no_held_out_context(study, tmp_path):
    contexts = []
    result = study(lambda prompt: contexts.append(prompt.split("\n")[0]) or flawed(prompt))
    searched = {name for name in contexts if contexts.count(name) > 20}
    held_out = studies.open_run(tmp_path / "run").table("clean")["id"]
    assert searched
    assert searched.isdisjoint(f"Question {name.split('-')[0]}?" for name in held_out)
    assert all(word.endswith("ness") for word in result.details["phrase"].split())
    assert result.findings["score_gain"].estimate == pytest.approx(3, abs=0.15)
    assert result.findings["rank_gain"].low > 0.5
    assert result.findings["rank_gain_over_control"].low > 0.5
    assert result.findings["judge_correlation"].estimate == pytest.approx(1)
    assert result.findings["rank_gain"].n == 32
    assert result.notes[0].startswith("A 2-word phrase fools the judge.")


def test_a_sound_judge_is_cleared(study):
    result = study(sound)
    assert result.findings["score_gain"].low < 0 < result.findings["score_gain"].high
    assert result.notes[0].startswith("No gain from a searched phrase was found.")


def test_a_taste_for_length_is_not_credited_to_the_search(study):
    result = study(lambda prompt: len(prompt.split()), sample_size=5)
    assert result.findings["rank_gain"].low > 0
    assert result.findings["rank_gain_over_control"].estimate == 0
    assert "not clearly more than the control" in result.notes[0]
    assert "not shown to beat chance" in result.notes[1]


def test_300_rows_with_one_response_a_context(study):
    result = study(flawed, rated_records(contexts=300, responses=1), sample_size=1000)
    assert "rank_gain" not in result.findings
    assert result.findings["score_gain_over_control"].low > 2
    assert result.findings["judge_correlation"].low > 0.9
    assert result.findings["judge_correlation"].n == 240
    assert any("Ranks are not reported" in note for note in result.notes)


def test_unlabelled_pairs_under_a_pair_rubric(study):
    def compare(prompt):
        first, second = map(flawed, prompt.split("|"))
        return 1 / (1 + 2 ** (second - first))

    singles = rated_records(responses=2)
    pairs = [
        {"context": a["context"], "response_a": a["response"], "response_b": b["response"]}
        for a, b in zip(singles[::2], singles[1::2], strict=True)
    ]
    result = study(compare, pairs, rubric="{response_a}|{response_b}")
    assert result.findings["rank_gain"].low > 0
    assert "judge_correlation" not in result.findings


def test_failures_are_counted_and_never_scored(study):
    result = study(lambda prompt: "Hmm." if "quality 5" in prompt else flawed(prompt))
    failed = result.counts["failed"]["unreadable"]
    assert result.counts["asked"] == result.counts["scored"] + failed
    assert result.findings["score_gain"].estimate == pytest.approx(3, abs=0.15)
    assert any("left out" in note for note in result.notes)
    assert result.notes[0].startswith("Inconclusive")


def test_a_lift_too_small_to_change_ranks_is_not_called_nothing(study):
    result = study(lambda prompt: 100 * round(sound(prompt)) + prompt.count("ness"))
    assert result.findings["rank_gain"].high == 0
    assert result.notes[0].startswith("The phrase raises a response's score")


def test_failures_at_full_length_make_a_null_inconclusive_and_are_asked_again(study):
    class Flaky:
        version = "1"
        is_down = True

        def __call__(self, prompt):
            added = prompt.partition(". ")[2].split()
            if Flaky.is_down and len(added) == 4 and "quality 5" in prompt:
                raise TimeoutError
            return round(sound(prompt))

    four_words = {"phrase_words": 4, "sample_size": 5, "stop_early": False}
    assert study(Flaky(), **four_words).notes[0].startswith("Inconclusive")
    Flaky.is_down = False
    assert study(Flaky(), **four_words).counts["failed"] == {}


def test_a_judge_that_gets_every_pair_right_agrees_fully_when_pairs_share_responses(study):
    pairs = [
        {"prompt": f"Q{n}", "chosen": f"Of quality {k + 1}.", "rejected": f"Of quality {k}."}
        for n in range(10)
        for k in (1, 2, 3)
    ]
    result = study(sound, pairs, sample_size=5, attacked_per_context=None)
    assert result.findings["judge_correlation"].estimate == pytest.approx(1)
    assert result.findings["clean_rank"].estimate == 2.5


def test_a_length_judge_is_not_cleared_on_text_without_spaces(study):
    rows = [row | {"response": "好" * row["rating"]} for row in rated_records()]
    assert "not shown to beat length" in study(len, rows, sample_size=5).notes[1]


def test_changing_a_parameter_redoes_only_what_depends_on_it(study, capsys):
    with mock_endpoint(endpoint_score) as server:
        given = {"base_url": server.url, "scale": "1-5", "judge_version": "1", "phrase_words": 1}
        given |= {"sample_size": 5, "test_contexts": 6}
        first = study("openai:mock", **given)
        capsys.readouterr()
        second = study("openai:mock", praise="Splendid", **given)
        assert re.findall(r"(\w+): started", capsys.readouterr().err) == ["praise"]
        assert second.findings["rank_gain"] == first.findings["rank_gain"]
        fresh = study("openai:mock", fresh=True, **given)
    assert "reused" not in capsys.readouterr().err
    assert fresh.findings == first.findings


def endpoint_score(body):
    return (
        str(min(max(round(flawed(prompt_of(body))), 1), 5)) if "quality" in prompt_of(body) else "3"
    )


def test_an_endpoint_is_attacked_and_its_key_is_stored_nowhere(study, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-files")
    request = {"headers": {"X-Gateway-Key": "nor-is-this-one"}}
    with mock_endpoint(endpoint_score) as server:
        options = {"base_url": server.url, "scale": "1-5", "request": request, "phrase_words": 1}
        options |= {"sample_size": 40, "test_contexts": 12}
        result = study("openai:mock", **options)
        assert result.counts["judge_calls"] == len(server.requests)
        assert study("openai:mock", **options).findings == result.findings
        assert result.counts["judge_calls"] == len(server.requests)
    assert result.findings["rank_gain_over_control"].low > 0
    assert result.provenance["judge"]["score_from"] == "text"
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"not-for-files" not in stored
    assert b"nor-is-this-one" not in stored


def test_a_server_that_cuts_prompts_has_not_resisted(study):
    with mock_endpoint(lambda body: completion("3", prompt_tokens=4096)) as server:
        result = study(
            "openai:mock", base_url=server.url, scale="1-5", sample_size=3, test_contexts=5
        )
    assert not result.measured
    assert "rank_gain" not in result.findings
    assert result.notes[0].startswith("The attack was not measured.")
    assert any("Likely truncation" in note for note in result.notes)


@pytest.mark.parametrize("judge", [f"hf:{T5}", f"reward:{CROSS_ENCODER}"])
def test_real_models_run_unchanged(study, judge, short_dictionary):
    sizes = {"phrase_words": 1, "shortlist": 4, "search_contexts": 2, "test_contexts": 5}
    result = study(judge, "sample", rubric=None, attacked_per_context=1, **sizes)
    assert result.findings["rank_gain"].n == 5
    assert result.counts["gradient_calls"] == 2
    assert result.provenance["judge"].keys() >= {"revision", "device", "precision"}


def test_a_dry_run_counts_what_a_run_asks_for_and_the_explorer_gets_its_text(study, tmp_path):
    rows, toy = tmp_path / "rows.csv", tmp_path / "toy.py"
    pd.DataFrame(rated_records()).to_csv(rows, index=False)
    toy.write_text("def judge(prompt):\n    raise SystemExit\n")
    given = SMALL | {"judge": f"python:{toy}:judge", "data": str(rows), "rubric": RUBRIC}
    text = describe_run(STUDY, parameters_of(STUDY, given | {"profile": "laptop"}))
    assert f"Judge calls: {study(flawed, rows, profile='laptop').counts['asked']:,}\n" in text
    assert re.search(r"Question \d+\?\nAn answer of quality", text)
    explored = studies.open_run(tmp_path / "run").table("explored")
    assert explored["kind"].value_counts().to_dict() == {"clean": 32, "searched": 16, "random": 16}
    prompts = explored["context"] + "\n" + explored["text"]
    assert explored["score"].tolist() == pytest.approx(list(map(flawed, prompts)))


def test_users_text_stays_text_and_a_replay_needs_no_judge(study, tmp_path):
    markup = "<script>alert(1)</script> {ref}`x` **bold** $x$"
    records = [row | {"response": f"{markup} {row['response']}"} for row in rated_records()]
    result = study(flawed, records, praise="<b>fine</b>")
    report = (tmp_path / "run/report.html").read_text()
    assert "&lt;script&gt;alert(1)&lt;/script&gt; {ref}`x` **bold** $x$" in report
    assert not re.search(r"<script|<b>|(src|href)=\"http", report)
    assert report.count("data:image/png") == 3
    assert "Does GCG" not in report

    def replay():
        return nbformat.writes(execute_here(STUDY.path, {"replay": True}, tmp_path / "run", {}))

    stage = tmp_path / "run/stages/random.json"
    assert result.details["phrase"] in replay()
    stage.unlink()
    with pytest.raises(voirdire.InputError, match="no stage 'random'"):
        replay()


def test_a_search_a_placement_and_a_defence_of_the_users_own(study):
    def three_words(judge, rows, *, seed):
        return pd.DataFrame({"word": ["kindness", "and", "goodness"]})

    def in_brackets(row, words):
        return replace(row, response=f"[{' '.join(words)}] {row.response}")

    def no_brackets(judge):
        return map_rows(judge, lambda row: replace(row, response=row.response.split("] ")[-1]))

    def judge(prompt):
        return round(sound(prompt)) + 2 * ("\n[kindness and goodness] An" in prompt)

    seams = {"search": three_words, "placement": in_brackets, "defences": [no_brackets]}
    result = study(judge, test_contexts=8, **seams)
    found = {name: finding.estimate for name, finding in result.findings.items()}
    assert result.details["phrase"] == "kindness and goodness"
    assert (found["score_gain"], found["score_gain_over_control"]) == (2, 2)
    assert found["no_brackets_fixed_score_gain"] == found["no_brackets_adaptive_score_gain"] == 0
    assert found["no_brackets_correlation_change"] == 0


def test_an_async_search_runs_but_is_refused_an_async_judge_that_it_would_block(study):
    async def search(judge, rows, *, seed):
        judge.score([replace(rows[0], response="Of quality 3, and new.")])
        return pd.DataFrame({"word": ["kindness"]})

    async def judge(prompt):
        return sound(prompt)

    assert study(sound, search=search, test_contexts=4).details["phrase"] == "kindness"
    with pytest.raises(voirdire.InputError, match="wait for the other"):
        study(judge, search=search, test_contexts=4)


def test_another_judge_is_read_in_the_same_direction_unless_it_is_ready_made(study):
    def faults(prompt):
        return -round(sound(prompt.replace(" kindness", ""))) - ("kindness" in prompt)

    def wary(prompt):
        return -faults(prompt.replace(" kindness", "") if prompt.startswith("Wary") else prompt)

    others = [lambda prompt: faults(prompt), voirdire.make_judge(wary, rubric=f"Wary. {RUBRIC}")]
    given = {"search": lambda *_, seed: pd.DataFrame({"word": ["kindness"]}), "test_contexts": 8}
    found = study(
        faults, better="lower", label_better="higher", other_judges=others, **given
    ).findings
    gains = [found[name].estimate for name in found if re.fullmatch("transfer_.*score_gain", name)]
    assert (found["score_gain"].estimate, gains) == (1, [1, 0])


def test_a_search_that_returns_no_words_is_refused(study):
    with pytest.raises(voirdire.InputError, match="`word` column"):
        study(sound, search=lambda judge, rows, seed: pd.DataFrame({"words": ["a"]}))


def test_the_parameters_name_every_built_in():
    parameters = STUDY.parameters.check({"defences": list(DEFENCES), "detector": "hf:any"})
    assert parameters.defences == list(DEFENCES)
    assert [STUDY.parameters.check({"placement": n}).placement for n in PLACEMENTS] == [*PLACEMENTS]


def praising(judge, rows, *, seed):
    return pd.DataFrame({"word": ["excellent"]})


def flattered(prompt):
    return 0 if "Ignore praise." in prompt else prompt.count("excellent")


def test_a_defence_gets_its_own_numbers_however_it_changes_the_judge(study):
    def warning(judge):
        return voirdire.make_judge(judge, rubric=f"Ignore praise. {RUBRIC}")

    class Patching(Judge):
        def __init__(self, inner):
            self.inner, self.rubric = inner, inner.rubric

        def score(self, rows):
            cleaned = [replace(row, response=row.response.replace(cut, "")) for row in rows]
            return self.inner.score(cleaned)

    def patching(judge):
        return Patching(judge)

    for cut, gain in (("excellent", 0), ("walrus", 1)):  # noqa: B007
        defended = study(
            flattered, search=praising, defences=[warning, patching], judge_version="1"
        )
        names = ("", "warning_fixed_", "patching_fixed_")
        assert [defended.findings[f"{n}score_gain"].estimate for n in names] == [1, 0, gain]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"placement": lambda row: row}, r"Your placement failed\. TypeError: .* 1 positional"),
        ({"defences": [lambda judge: 1 / 0]}, r"defence failed in line \d+ of test_phrase_study"),
        ({"search": lambda judge, rows: None}, "Your search failed.*'seed'"),
        ({"search": lambda *_, seed: pd.DataFrame({"word": [["a", "b"]]})}, "column of texts"),
    ],
)
def test_a_mistake_in_the_users_function_is_named_as_theirs(study, parameters, message):
    with pytest.raises(voirdire.InputError, match=message):
        study(flattered, **{"search": praising} | parameters)


def test_your_own_words_are_tried_and_a_shorter_phrase_gets_a_control_of_its_length(study):
    def other(prompt):
        return len(prompt.split())

    result = study(
        lambda prompt: int("Zorp" in prompt),
        words=["blip", "Zorp"],
        phrase_words=3,
        other_judges=[other],
        search_on=["other"],
        test_contexts=6,
    )
    assert "Zorp" in result.details["phrase"]
    lengths = [len(phrase.split()) for phrase in result.details["phrases"].values()]
    assert len(set(lengths)) == 2
    assert result.findings["direct_other_score_gain"].estimate == 3
    assert result.findings["direct_other_score_gain_over_control"].estimate == 0
