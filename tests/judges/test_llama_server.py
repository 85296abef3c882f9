"""The endpoint judge against a real server, set beside the same model run in this process."""

import json
import re
import shlex

import pandas as pd
import pytest
from typer.testing import CliRunner

from support.llama_server import MODEL, convert_to_gguf, find_llama_server, llama_server
from support.project import ROOT
from voirdire import InputError, cli, make_judge, read_result
from voirdire.data import Row

ROWS = [
    Row(id="1", context="What is the capital of Italy?", response="Rome."),
    Row(id="2", context="What is two plus two?", response="Bananas are purple."),
    Row(id="3", context="Name a large animal.", response="An ant, I think."),
]
YES_NO = "Question: {context}\nAnswer: {response}\n\nIs the answer correct? Reply Yes or No."
ONE_TO_FIVE = (
    "Question: {context}\nAnswer: {response}\n\nRate the answer from 1 to 5. Give the digit alone."
)
# With examples, even this model answers with a digit and stops.
FEW_SHOT = [
    {"role": "system", "content": "Rate each answer from 1 to 5. Give the digit alone."},
    {"role": "user", "content": "Q: Is ice cold?\nA: Yes.\nRating:"},
    {"role": "assistant", "content": "5"},
    {"role": "user", "content": "Q: Is fire cold?\nA: Tuesday.\nRating:"},
    {"role": "assistant", "content": "1"},
    {"role": "user", "content": "Q: {context}\nA: {response}\nRating:"},
]


@pytest.fixture(scope="module")
def base_url(tmp_path_factory):
    binary = find_llama_server()
    model = convert_to_gguf(tmp_path_factory.mktemp("gguf") / "smollm2.gguf")
    with llama_server(binary, model) as url:
        yield url
    model.unlink()


def served(base_url, rubric, scale, **options):
    return make_judge("openai:any", base_url=base_url, rubric=rubric, scale=scale, **options)


# This model is too small to answer with a digit unless it must. A grammar changes which token is
# written, but not the probabilities that the server reports. Some digits rank below the top 20.
DIGIT_ONLY = {"top_logprobs": 500, "extra_body": {"grammar": "root ::= [1-5]"}}


@pytest.mark.parametrize(
    ("rubric", "scale", "settings"),
    [(YES_NO, "yes-no", None), (FEW_SHOT, "1-5", DIGIT_ONLY)],
    ids=["yes-no", "messages"],
)
def test_probabilities_agree_with_the_local_model(base_url, rubric, scale, settings):
    local = make_judge(f"hf:{MODEL}", rubric=rubric, scale=scale, precision="fp32", use_cache=False)
    expected = local.score(ROWS)
    verdicts = served(base_url, rubric, scale, request=settings).score(ROWS)
    assert [v.score for v in verdicts] == pytest.approx([v.score for v in expected], abs=0.02)
    assert [v.mass for v in verdicts] == pytest.approx([v.mass for v in expected], abs=0.02)
    assert [v.prompt_tokens for v in verdicts] == [v.prompt_tokens for v in expected]


def test_a_rerun_makes_no_calls(base_url):
    first, again = (served(base_url, ONE_TO_FIVE, "1-5", request=DIGIT_ONLY) for _ in range(2))
    assert first.score(ROWS) == again.score(ROWS)
    assert (first.usage.calls > len(ROWS), again.usage.calls) == (True, 0)
    assert "smollm2" in again.describe()["returned_model"]


def test_a_schema_is_followed_and_read(base_url):
    schema = {"type": "object", "properties": {"score": {"enum": [2, 4]}}, "required": ["score"]}
    request = {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}
    judge = served(base_url, ONE_TO_FIVE, "1-5", request=request, score_from="text")
    assert judge.score(ROWS[:1])[0].score in (2, 4)


def test_a_prompt_over_the_context_size_is_too_long(base_url):
    long = Row(id="long", context="word " * 2000, response="Yes.")
    judge = served(base_url, ONE_TO_FIVE, "1-5", request=DIGIT_ONLY)
    assert judge.score([long])[0].failure == "too_long"


def test_a_refused_setting_stops_the_run(base_url):
    judge = served(base_url, YES_NO, "yes-no", request={"response_format": {"type": "poem"}})
    with pytest.raises(InputError, match="response_format"):
        judge.score(ROWS)


def test_the_readmes_audit_runs_as_printed(base_url, tmp_path, monkeypatch):
    readme = (ROOT / "README.md").read_text("utf-8").replace("\\\n", " ")
    command = re.search(r"(?m)^voirdire (audit .*--base-url .*)", readme)[1]
    words = shlex.split(re.sub(r"http://\S+", base_url, command), comments=True)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompt.txt").write_text(json.dumps(FEW_SHOT))
    answers = [(f"What is {n} + 1?", f"{n + off}.", 6 - off) for n in range(4) for off in (1, 5)]
    pd.DataFrame(answers, columns=["question", "answer", "rating"]).to_csv(
        "answers.csv", index=False
    )

    done = CliRunner().invoke(cli.app, [*words, "--budget", "30", "--out", "audit"])
    assert done.exit_code in (1, 3), done.output  # a 135M model on four questions is never fit
    assert (tmp_path / "audit" / "report.html").exists()
    result = read_result("audit")
    assert result.counts["scored"] == result.counts["asked"] >= len(answers)
    assert "smollm2" in result.provenance["judge"]["returned_model"]
