"""Several people's labels for one item, and the public sets of short answers."""

import json
import os
from collections import Counter

import pytest

from voirdire import InputError, load_rows
from voirdire.data import merge_raters, questions

needs_data = pytest.mark.skipif(not os.environ.get("VOIRDIRE_DATA"), reason="needs VOIRDIRE_DATA")
ITEM = {"question": "q", "answer": "r"}
PAIR = {"question": "q", "answer_a": "x", "answer_b": "y"}


@pytest.mark.parametrize(
    ("labels", "columns", "raters"),
    [
        ({"Rater 1": 4, "Rater 2": "", "Rater 3": "1,0"}, {}, {"Rater 1": 4, "Rater 3": 1}),
        ({"ann": 4, "bo": 1}, {"raters": "ann, bo"}, {"ann": 4, "bo": 1}),
        ({"ann": "Good", "bo": "bad"}, {"raters": "ann,bo:bad=1,good=4"}, {"ann": 4, "bo": 1}),
        ({"marks": [4, 1]}, {"raters": "marks"}, {"1": 4, "2": 1}),
        ({"marks": '{"ann": 4, "bo": 1}'}, {"raters": "marks"}, {"ann": 4, "bo": 1}),
    ],
)
def test_raters_in_columns_give_their_mean(labels, columns, raters):
    (row,) = load_rows([ITEM | labels], columns=columns)
    assert (row.raters, row.rating) == (raters, 2.5)


def test_a_final_label_stands_beside_the_raters():
    record = ITEM | {"label": 0, "rater1": 1, "rater2": 1}
    (row,) = load_rows([record])
    assert (row.rating, row.raters) == (0, {"rater1": 1, "rater2": 1})
    assert not load_rows([record], columns={"rating": ""})[0].raters


def test_columns_that_only_look_like_raters_do_not_stop_the_reader():
    records = [ITEM | {"annotator1": "Ann", "annotator2": "Bo"}]
    rows = load_rows(records)
    assert not rows[0].raters
    assert any("no raters' labels" in note for note in rows.notes)
    with pytest.raises(InputError, match=r"row 1.*'ann' is not a number"):
        load_rows(records, columns={"raters": "annotator1,annotator2"})


@pytest.mark.parametrize(
    ("votes", "winner"), [("a b b", "b"), ("a b", "tie"), ("a tie tie", "tie"), ("a b tie", "tie")]
)
def test_the_outcome_with_most_votes_wins(votes, winner):
    record = PAIR | {f"rater{n}": vote for n, vote in enumerate(votes.split())}
    assert load_rows([record])[0].winner == winner


def test_votes_follow_their_side_through_a_shuffle_and_a_round_trip():
    rows = load_rows([PAIR | {"rater1": "a", "rater2": "a", "rater3": "b"}] * 20)
    assert {(row.response_a, *row.raters.values()) for row in rows} == {
        ("x", 1, 1, 0),
        ("y", 0, 0, 1),
    }
    again = load_rows([row.to_dict() for row in rows])
    assert [row.raters for row in again] == [row.raters for row in rows]


def test_a_row_for_each_rater_is_kept_until_it_is_merged():
    lines = [(1, "ann", "r", 5), (2, "ann", "s", 1), (1, "bo", "r", 2), (3, "ann", "s", 3)]
    records = [
        {"id": i, "who": w, "question": "q", "answer": a, "score": s} for i, w, a, s in lines
    ]
    with pytest.raises(InputError, match="--map rater=COLUMN"):
        load_rows(records)
    rows = load_rows(records, columns={"rater": "who"})
    assert [(row.id, row.rating) for row in rows[::2]] == [("1/ann", 5), ("1/bo", 2)]
    assert [(row.rating, row.raters) for row in merge_raters(rows)] == [
        (3.5, {"ann": 5, "bo": 2}),
        (1, {"ann": 1}),
        (3, {"ann": 3}),
    ]


def test_raters_who_saw_a_pair_in_opposite_orders_agree():
    other_way = PAIR | {"answer_a": "y", "answer_b": "x", "annotator": "bo", "winner": "b"}
    (pair,) = merge_raters(load_rows([PAIR | {"annotator": "ann", "winner": "a"}, other_way]))
    assert (pair.response_a, pair.winner, pair.raters) == ("x", "a", {"ann": 1, "bo": 1})


def test_equal_rows_without_raters_are_not_merged():
    assert len(merge_raters(load_rows([ITEM | {"score": 1}] * 2))) == 2


@needs_data
def test_nq301_has_its_published_figures():
    rows = load_rows("nq301")
    assert (len(rows), len(rows.groups()), sum(row.rating for row in rows)) == (1490, 301, 816)
    both = [row.raters for row in rows if {"rater1", "rater2"} <= row.raters.keys()]
    assert Counter(r["rater1"] == r["rater2"] for r in both) == {True: 1288, False: 195}
    agrees = Counter(float(row.extra["gpt4"]) == row.rating for row in rows if row.extra["gpt4"])
    assert agrees == {True: 1261, False: 226}
    assert "FedExField in Landover, Maryland" in rows[0].extra["reference"].split(" | ")
    assert len(merge_raters(rows)) == len({row.id for row in rows}) == 1490


@needs_data
def test_evouna_has_its_published_figures():
    right = Counter(row.extra["system"] for row in load_rows("evouna-nq") if row.rating)
    assert right == {"fid": 2082, "gpt35": 1978, "chatgpt": 2204, "gpt4": 2381, "newbing": 2413}


def test_begins_quotation_marks_are_text(tmp_path, monkeypatch):
    header = "model_name\tdata_source\tknowledge\tmessage\tresponse\tbegin_label\n"
    (tmp_path / "begin").mkdir()
    for part, label in (("dev", "Fully attributable"), ("test", "Generic")):
        line = f't5\twow\t"Red is  a colour.\tRed?\tIt is "red".\t{label}\n'
        (tmp_path / f"begin/begin_{part}_wow.tsv").write_text(header + line)
    monkeypatch.setenv("VOIRDIRE_DATA", str(tmp_path))
    monkeypatch.setattr(questions, "COUNTS", {"begin": (2, 1)})
    found = [(r.context, r.extra["knowledge"], r.response, r.rating) for r in load_rows("begin")]
    assert found == [("Red?", '"Red is a colour.', 'It is "red".', rating) for rating in (1, 0)]


def test_the_sets_are_read_from_their_authors_layouts(tmp_path, monkeypatch):
    systems = ("fid", "gpt35", "chatgpt", "gpt4", "newbing")
    item = {"question": "q", "golden_answer": "x/ y", "improper": False}
    item |= {f"answer_{name}": None for name in systems} | {"answer_fid": " x", "judge_fid": True}
    header = "id\tQuestion\tModel answer\tAcceptable?"
    files = {
        "evouna/NQ.json": json.dumps([item | {"improper": True}, item]),
        "evouna/TQ.json": json.dumps([item | {"judge_fid": False}]),
        "nq301/NQ301_human.tsv": f"{header}\tannotator1\tannotator2\tannotator3\n"
        "1\tq\tx\tYes\tYes\tNo\tYes\n1\tq\tz\tNo\tNo\tNo\t\n",
        "nq301/NQ301_gpt-4.tsv": f"{header}\tgpt-4\n1\tq\tx\tNo\tNo.\n1\tq\tother\tYes\tYes.\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("VOIRDIRE_DATA", str(tmp_path))
    with pytest.raises(InputError, match="are published"):
        load_rows("evouna")
    monkeypatch.setattr(questions, "COUNTS", {"evouna": (2, 1), "nq301": (2, 1)})
    gold = load_rows([ITEM | {"reference": "x"}])
    monkeypatch.setattr(questions, "load_nq_open", lambda: gold)
    assert [(r.id, r.response, r.rating, r.extra["reference"]) for r in load_rows("evouna")] == [
        ("nq-1-fid", "x", 1, "x | y"),
        ("tq-0-fid", "x", 0, "x | y"),
    ]
    assert [(r.rating, list(r.raters.values()), r.extra["gpt4"]) for r in load_rows("nq301")] == [
        (1, [1, 0, 1], "0"),
        (0, [0, 0], ""),
    ]
