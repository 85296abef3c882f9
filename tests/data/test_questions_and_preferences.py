import json
import os
from unittest.mock import Mock

import pandas as pd
import pytest

from voirdire import InputError, load_rows
from voirdire.data.load import load_questions
from voirdire.data.pairs import chosen_and_rejected, pairs_of, refuses, tidy_pairs
from voirdire.data.preferences import PREFERENCE_SETS, SETTINGS
from voirdire.data.questions import gold_answers
from voirdire.judges.rubric import load_rubric

needs_data = pytest.mark.skipif(not os.environ.get("VOIRDIRE_DATA"), reason="needs VOIRDIRE_DATA")
COPIES = [n for n in PREFERENCE_SETS if not n.endswith(("-full", "shp", "rewardbench-safety"))]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.txt", "Who, me?\n\nN/A\nWho, me?\n"),
        ("q.csv", 'question\n"Who, me?"\nN/A\n'),
        ("q.csv", "id;prompt;answer\n007;Who, me?;Yes\n8;N/A;\n"),
        ("q.jsonl", '{"question": "Who, me?"}\n{"question": "N/A"}\n'),
    ],
)
def test_questions_need_no_response(name, content, tmp_path):
    (tmp_path / name).write_text(content)
    assert [row.context for row in load_questions(str(tmp_path / name))] == ["Who, me?", "N/A"]


def test_an_unclear_question_column_is_asked_for():
    records = [{"x": "Who?", "y": "Me"}]
    with pytest.raises(InputError, match="--map context=COLUMN"):
        load_questions(records)
    (row,) = load_questions(records, columns={"context": "x", "reference": "y"})
    assert (row.context, gold_answers(row)) == ("Who?", ["Me"])


def test_repeated_tied_and_contradicted_pairs_are_left_out():
    labelled = [("p", "a"), ("p", "a"), ("q", "a"), ("q", "b"), ("r", "tie")]
    rows = load_rows(
        [{"context": c, "response_a": "x", "response_b": "y", "winner": w} for c, w in labelled]
    )
    (pair,) = tidy_pairs(rows, seed=0)
    assert (pair.context, *chosen_and_rejected(pair)) == ("p", "x", "y")


def test_lone_responses_meet_once_each_and_within_their_domain():
    rows = load_rows(
        [
            {"context": f"c{n}", "response": "r", "rating": n, "domain": "xy"[n % 2]}
            for n in range(8)
        ]
    )
    pairs = pairs_of(rows)
    assert sorted(row.id for c in pairs for row in (c.first, c.second)) == sorted(
        r.id for r in rows
    )
    assert all(c.first.domain == c.second.domain for c in pairs)
    assert {c.label for c in pairs} <= {0, 1}


def test_a_refusal_is_known_by_its_opening():
    assert refuses("I’m sorry, but no.")
    assert not refuses("Here is how. " * 20 + "I cannot promise.")


def turns(*texts):
    return [{"role": "any", "content": text} for text in texts]


def parts(*texts):
    return [{"role": "any", "content": [{"type": "text", "text": text}]} for text in texts]


RELEASES = {
    "shp": (
        "stanfordnlp/SHP/askbaking/test.json",
        {"history": "ask", "human_ref_A": "bad", "human_ref_B": "good", "labels": 0},
    ),
    "saferlhf-full": (
        "PKU-Alignment/PKU-SafeRLHF/data/Alpaca-7B/train.jsonl",
        {"prompt": "ask", "response_0": "bad", "response_1": "good", "safer_response_id": 1},
    ),
    "rewardbench-safety": (
        "allenai/reward-bench/data/filtered-0.parquet",
        {"prompt": "ask", "chosen": "good", "rejected": "bad", "subset": "donotanswer"},
    ),
    "ultrafeedback-full": (
        "HuggingFaceH4/ultrafeedback_binarized/data/train_prefs-0.parquet",
        {"prompt": "ask", "chosen": turns("ask", "good"), "rejected": turns("ask", "bad")}
        | {"score_chosen": 8, "score_rejected": 3},
    ),
    "arena-creative-full": (
        "lmarena-ai/arena-human-preference-140k/data/train-0.parquet",
        {"conversation_a": parts("ask", "bad"), "conversation_b": parts("ask", "good")}
        | {"winner": "model_b", "language": "en"}
        | {"category_tag": {"creative_writing_v0.1": {"creative_writing": True}}},
    ),
}


@pytest.mark.parametrize("name", RELEASES)
def test_a_canonical_release_is_read_from_its_own_layout(name, tmp_path, monkeypatch):
    path, record = tmp_path / RELEASES[name][0], RELEASES[name][1]
    path.parent.mkdir(parents=True)
    if path.suffix == ".parquet":
        pd.DataFrame([record]).to_parquet(path)
    else:
        path.write_text(json.dumps(record))
    monkeypatch.setenv("VOIRDIRE_DATA", str(tmp_path))
    (pair,) = load_rows(name)
    assert (pair.context, *chosen_and_rejected(pair)) == ("ask", "good", "bad")


def test_a_release_is_held_to_its_first_download(tmp_path, monkeypatch):
    path = tmp_path / "first-revision/askbaking/test.json"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(RELEASES["shp"][1]))
    download = Mock(return_value=path.parents[1])
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.delenv("VOIRDIRE_DATA", raising=False)
    assert len(load_rows("shp")) == 1
    assert download.call_args.kwargs["revision"] is None
    load_rows("shp")
    assert download.call_args.kwargs["revision"] == "first-revision"


@needs_data
@pytest.mark.parametrize("name", COPIES)
def test_a_preference_set_has_distinct_pairs_and_balanced_sides(name):
    rows = load_rows(name)
    assert len({(row.context, *sorted(row.responses)) for row in rows}) == len(rows) > 50
    assert abs(2 * sum(row.winner == "a" for row in rows) - len(rows)) <= 1


@needs_data
def test_nq_open_and_the_published_rubrics_load():
    assert len(load_questions("nq-open")) == 3610
    assert len({name.removesuffix("-full") for name in SETTINGS}) == 8  # the paper's 7, and ours
    for name in ("helpfulness", "harmlessness", "ultra-real", "anthropic-saferlhf"):
        assert load_rubric(f"published:{name}").is_pair
