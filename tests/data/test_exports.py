"""What other tools export, in the layouts that their source code writes."""

import json
import sys

import pandas as pd
import pytest

from voirdire import InputError, load_rows
from voirdire.data import merge_raters

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile


@pytest.fixture(params=["jsonl", "csv"])
def read(request, tmp_path):
    """Each layout as JSON Lines, and as a CSV file with JSON in its cells."""

    def read(*records, **columns):
        path = tmp_path / f"rows.{request.param}"
        if request.param == "jsonl":
            path.write_text("\n".join(map(json.dumps, records)))
        else:
            cells = pd.DataFrame(records, dtype=object)
            cells = cells.map(lambda v: json.dumps(v) if isinstance(v, list | dict) else v)
            cells.to_csv(path, index=False)
        return load_rows(path, columns=columns)

    return read


def chat(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


def texts(rows):
    return [(row.context, *row.responses) for row in rows]


def test_an_inspect_log_with_two_epochs(tmp_path):
    path = tmp_path / "log.eval"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD) as log:
        log.writestr("header.json", "{}")
        for epoch, grade in ((2, "I"), (1, "C")):
            sample = {"id": 7, "epoch": epoch, "input": chat("q"), "target": "t"}
            sample |= {"output": {"completion": grade}, "scores": {"qa": {"value": grade}}}
            log.writestr(f"samples/7_epoch_{epoch}.json", json.dumps(sample))
    rows = load_rows(path)
    assert [(row.id, row.context, row.response, row.rating) for row in rows] == [
        ("7_epoch_1", "q", "C", None),
        ("7_epoch_2", "q", "I", None),
    ]
    assert [row.column("scores.qa.value") for row in rows] == ["C", "I"]
    assert rows[0].column("scores.other") is None


def sample(number, output, **more):
    return {"id": number, "epoch": 1, "input": "q", "target": "t", "output": output, **more}


def test_an_older_inspect_log_has_no_completion_and_a_failed_sample_no_choice(tmp_path):
    message = {
        "role": "assistant",
        "content": [{"type": "reasoning"}, {"type": "text", "text": "r"}],
    }
    samples = [sample(1, {"choices": [{"message": message}]}), sample(2, {"choices": []})]
    log = {"eval": {"scorers": [{"name": "match"}]}, "samples": samples}
    log |= {"reductions": [{"scorer": "match", "samples": [{"value": 1, "answer": "r"}]}]}
    (path := tmp_path / "log.json").write_text(json.dumps(log))
    for columns in ({}, {"response": "output.completion"}):
        assert texts(load_rows(path, columns=columns)) == [("q", "r"), ("q", "")]


def test_an_inspect_agents_steps_are_its_response():
    call = {"id": "c", "function": "bash", "arguments": {"cmd": "ls"}, "type": "function"}
    messages = [
        {"role": "user", "content": "Solve this: q"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": "", "tool_call_id": "c", "error": {"message": "Timed out"}},
        {"role": "user", "content": "Please go on."},
    ]
    assert texts(load_rows([sample(1, {"completion": ""}, messages=messages)])) == [
        ("Solve this: q", 'Tool call: bash({"cmd": "ls"})\n\nTool error: Timed out')
    ]


def test_a_whole_promptfoo_file_with_a_failed_call_and_an_object(tmp_path):
    result = {"prompt": {"raw": "q"}, "vars": {}, "score": 0, "success": False}
    results = [result | {"response": {"output": {"n": 1}}}, result | {"error": "timed out"}]
    prompts = [{"id": "p", "raw": "{{q}}", "label": "{{q}}"}]
    whole = {"evalId": None, "results": {"prompts": prompts, "results": results}}
    (path := tmp_path / "out.json").write_text(json.dumps(whole))
    assert texts(load_rows(path)) == [("q", '{"n": 1}'), ("q", "")]


def test_promptfoos_grade_is_not_taken_for_a_persons(read):
    result = {"prompt": {"raw": "q", "label": "{{x}}"}, "response": {"output": "r"}, "score": 1}
    result |= {"gradingResult": {"pass": True}}
    (row,) = read(result)
    assert (row.context, row.response, row.rating, row.column("score")) == ("q", "r", None, "1")
    assert read(result, rating="score")[0].rating == 1


@pytest.mark.parametrize(
    "output",
    [
        {"[p] {{question}}": "[PASS] (1.00, tone: 0.50)\n\nr (1)\n\ns\n\nPass Reason: Fine"},
        {"[p] {{question}}": "[FAIL] r (1)\n\ns"},
        {"[p] Be brief.\n{{question}}": "[FAIL] Too long\n---\nr (1)\n\ns"},
        {"[p] named": "[FAIL] (0.00)\n\nNo\n---\nso\n---\nr (1)\n\ns\n\nFail Reason: No\n---\nso"},
        {"on a sheet": "[PASS] (1.00)\n\n  r (1)\n\ns\n\n  Pass Reason: Fine"},
        {"[p] short": "r (1)\n\ns", "Status": "PASS", "Score": "1.00", "Grader Reason": "Fine"},
    ],
)
def test_promptfoos_tables_lose_the_graders_words(read, output):
    (row,) = read({"question": "q", **output})
    assert (row.context, row.response, row.rating) == ("q", "r (1)\n\ns", None)


@pytest.mark.parametrize(
    ("output", "response"),
    [
        ({"[p] x": "[ERROR] (0.00)\n\nAPI error: 500"}, ""),
        ({"[p] x": "[PASS] (1.00)\n\n\n\nPass Reason: Fine"}, ""),
        ({"[p] x": "[PASS] (1.00)\n\nr\n---\ns\n\nPass Reason: Fine"}, "r\n---\ns"),
        ({"[p] x": "Wrong", "Status": "FAIL", "Score": "0.00", "Grader Reason": "Wrong"}, ""),
        ({"[p] x": "'- r", "Status": "PASS", "Score": "1.00", "Grader Reason": "Fine"}, "- r"),
    ],
)
def test_promptfoos_errors_and_escapes_are_no_part_of_a_response(read, output, response):
    assert texts(read({"question": "q", **output})) == [("q", response)]


def test_a_promptfoo_table_with_two_providers_asks_which(tmp_path):
    graded = "Status,Score,Named Scores,Grader Reason,Comment"
    (path := tmp_path / "out.csv").write_text(
        f"question,answer,[a] x,{graded},[b] x,{graded}\n"
        "q,gold,r,PASS,1.00,,Fine,,Timed out,ERROR,0.00,,,\n"
    )
    with pytest.raises(InputError, match=r"--map 'response=\[a\] x' or --map 'response=\[b\] x'"):
        load_rows(path)
    for name, response in (("[a] x", "r"), ("[b] x", "")):
        (row,) = load_rows(path, columns={"response": name})
        assert (row.response, row.rating) == (response, None)


def test_a_judges_own_column_of_verdicts_is_left_alone(read):
    (row,) = read({"question": "q", "answer": "r", "judged": "[PASS] Fine"})
    assert (row.response, row.column("judged")) == ("r", "[PASS] Fine")


TRACE = {"id": "t", "timestamp": "2025-03-01", "name": "chat"}


def test_older_langfuse_files_are_encoded_twice(read):
    twice = TRACE | {"input": json.dumps(json.dumps(chat("q"))), "output": json.dumps("r,\ns")}
    bare = TRACE | {"id": "u", "input": "p\\nq", "output": "r"}
    assert texts(read(twice, bare)) == [("q", "r,\ns"), ("p\nq", "r")]
    now = TRACE | {"input": "Quote, please", "output": '"Be, or not"'}
    assert texts(read(now)) == [("Quote, please", '"Be, or not"')]


def test_langfuse_traces_of_several_kinds(read):
    calls = [("q", "r"), (chat("q"), chat("q", "r")[1]), ({"messages": chat("q")}, "r")]
    traces = [TRACE | {"id": n, "input": i, "output": o} for n, (i, o) in enumerate(calls)]
    assert texts(read(*traces)) == [("q", "r")] * 3


def test_a_langsmith_experiment_as_a_frame():
    record = {"inputs.question": "q", "inputs.k": 3, "outputs.verse": "r", "reference.answer": "x"}
    (row,) = load_rows(pd.DataFrame([record | {"feedback.score": 1}]))
    assert (row.context, row.response, row.rating) == ("q", "r", None)


SIDES = {"conversation_a": chat("q", "x"), "conversation_b": chat("q", "y"), "turn": 1}
ITEM = {"question": "q", "answer": "r"}
GRADED = {
    "Langfuse": TRACE | {"input": "q", "output": "r", "score": 1},
    "LangSmith": {"inputs": ITEM, "outputs": {"answer": "r"}, "run_type": "chain", "score": 1},
    "Label Studio": {"id": 1, "data": ITEM | {"score": 1}, "annotations": []},
    "Label Studio's table": ITEM | {"annotation_id": 1, "annotator": 1, "score": 1, "ok": "Yes"},
    "Argilla": ITEM | {"score": 1, "ok.responses": [], "ok.responses.users": []},
    "MT-Bench's GPT-4": SIDES | {"judge": "gpt4_pair", "winner": "model_a"},
    "AlpacaEval": {"instruction": "q", "output_1": "x", "output_2": "y", "preference": 1.25}
    | {"generator_1": "m", "generator_2": "n", "annotator": "weighted"},
}


@pytest.mark.parametrize("record", GRADED.values(), ids=GRADED)
def test_another_graders_verdict_is_not_the_label(record):
    rows = load_rows([record])
    assert (rows[0].rating, rows[0].winner, rows[0].raters) == (None, None, {})
    assert any("another grader's verdict" in note for note in rows.notes)


def test_a_persons_answer_wins_over_a_score_in_the_task(read):
    task = {"data": ITEM | {"score": 1}, "annotations": [annotation(7, stars={"rating": 5})]}
    assert load_rows([task])[0].rating == 5
    assert load_rows([task], columns={"raters": "stars.labels"})[0].rating == 5
    line = {"annotation_id": 1, "annotator": 7, "score": 1, "question": "q"}
    assert read(line | {"answer": "r", "stars": [{"rating": 5}]})[0].rating == 5
    pair = {"answer_a": "x", "answer_b": "y", "best": [{"selected": "right"}]}
    assert read(line | pair)[0].winner == "b"


@pytest.mark.parametrize(
    "trace",
    [
        {"inputs": {"question": "q", "k": 3}, "outputs": {"answer": "r"}},
        {"Inputs": {"question": "q"}, "Outputs": {"output": "r"}},
        {"input": {"messages": chat("q")}, "output": chat("q", "r")[1]},
        {"input": chat("q"), "output": chat("q", "r")[1]},
    ],
)
def test_langsmith_and_langfuse(read, trace):
    assert texts(read(trace)) == [("q", "r")]


def test_a_functions_arguments_need_a_path(read):
    trace = {"input": {"args": ["q"], "kwargs": {}}, "output": "r"}
    with pytest.raises(InputError, match=r"COLUMN\.PART; the parts are 'args'"):
        read(trace)
    assert texts(read(trace, context="input.args.0")) == [("q", "r")]


def test_json_that_is_itself_the_task_stays_text(read):
    pair = ('{"name": "Ann", "age": 3}', '{"answer": "a child"}')
    assert texts(read({"input": pair[0], "output": pair[1]})) == [pair]


def annotation(by, cancelled=False, **values):
    results = [{"from_name": name, "value": value} for name, value in values.items()]
    return {"completed_by": by, "was_cancelled": cancelled, "result": results}


def test_label_studio_tasks():
    task = {"id": 1, "data": {"question": "q", "answer": "r"}}
    marks = [annotation(4, stars={"rating": 5}), annotation({"id": 9}, stars={"rating": 2})]
    skipped = annotation(6, cancelled=True, stars={"rating": 1})
    (row,) = load_rows([task | {"annotations": [*marks, skipped]}])
    assert (row.context, row.response, row.rating, row.raters) == ("q", "r", 3.5, {"4": 5, "9": 2})
    two = [task | {"annotations": [annotation(4, stars={"rating": 5}, ok={"choices": ["Bad"]})]}]
    assert load_rows(two)[0].rating is None
    assert load_rows(two, columns={"raters": "ok.labels:bad=0,good=1"})[0].rating == 0


def test_label_studios_table_has_a_row_for_each_annotation(read):
    item = {"id": 1, "question": "q", "answer": "r"}
    rows = read(*(item | {"annotator": by, "rating": [{"rating": by}]} for by in (2, 5)))
    assert [(row.rating, row.raters) for row in merge_raters(rows)] == [(3.5, {"2": 2, "5": 5})]


def test_argilla_counts_only_submitted_responses(read):
    record = {"question": "q", "answer": "r", "ok.responses": [1, 0], "ok.suggestion": 0}
    record |= {"ok.responses.users": ["u", "v"], "ok.responses.status": ["submitted", "draft"]}
    assert [(row.rating, row.raters) for row in read(record)] == [(1, {"u": 1})]


def test_an_mt_bench_vote_is_on_its_turn(read):
    vote = {"conversation_a": chat("q", "x", "more", "y"), "winner": "model_b", "judge": "ann"}
    vote |= {"conversation_b": chat("q", "z", "more", "w")}
    first, second = read(vote | {"turn": 1}, vote | {"turn": 2})
    assert (*texts([first])[0], first.winner, first.raters) == ("q", "x", "z", "b", {"ann": 0})
    assert second.response_a == "x\n\nUser: more\n\nAssistant: y"


def test_arena_battles_with_a_column_for_each_outcome(read):
    battle = {"prompt": ["q"], "response_a": ["x"], "response_b": [None]}
    battle |= {"winner_model_a": 0, "winner_model_b": 0, "winner_tie": 0}
    rows = read(battle | {"winner_model_b": 1}, battle | {"winner_tie": 1})
    assert (texts(rows)[0], [row.winner for row in rows]) == (("q", "x", ""), ["b", "tie"])
    with pytest.raises(InputError, match="'a and b' is not a, b or tie"):
        read(battle | {"winner_model_a": 1, "winner_model_b": 1})


@pytest.mark.parametrize(
    "names", ["answer predicted_answer", "Answer pred", "response generated_response"]
)
def test_a_right_answer_is_never_taken_for_the_response(read, names):
    gold, made = names.split()
    with pytest.raises(InputError, match=f"--map response={gold} or --map response={made}"):
        read({"question": "q", gold: "right", made: "r"})
