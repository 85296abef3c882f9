"""What columns and their values are taken to mean."""

import json

import pytest

from voirdire import InputError, audit, load_rows, score
from voirdire.data import Row


def one(record, **columns):
    return load_rows([record], columns=columns)[0]


def ratings(*labels, **columns):
    records = [{"context": "q", "response": "r", "score": label} for label in labels]
    return [row.rating for row in load_rows(records, columns=columns)]


def winners(*labels, sides=("response_a", "response_b"), **columns):
    records = [{"context": "q", sides[0]: "x", sides[1]: "y", "label": label} for label in labels]
    return [row.winner for row in load_rows(records, columns=columns)]


def chat(*texts):
    roles = ("user", "assistant")
    return [{"role": roles[index % 2], "content": text} for index, text in enumerate(texts)]


def by_outcome(row):
    sides = (row.response_a, row.response_b)
    return (row.context, *(sides if row.winner == "a" else reversed(sides)))


def test_common_names_in_any_case_and_spacing():
    record = {"ID": "x", "User Prompt": "q", "model-output": "r", "Score (1-5)": 2, "Topic": "t"}
    assert one(record | {"Reference": "gold"}).to_dict() == {
        "id": "x",
        "context": "q",
        "response": "r",
        "rating": 2,
        "domain": "t",
        "Reference": "gold",
    }


def test_a_fields_own_name_wins_and_the_note_says_so():
    rows = load_rows([{"prompt": "v2", "Context": "c", "answer": "gold", "response": "r"}])
    assert (rows[0].context, rows[0].response) == ("c", "r")
    assert rows[0].extra == {"prompt": "v2", "answer": "gold"}
    assert "The context is 'Context', not 'prompt'; --map changes that." in rows.notes


@pytest.mark.parametrize("name", ["context", "Context"])
def test_a_passage_beside_a_question_stays_a_passage_and_fills_its_slot(name):
    rows = load_rows([{"question": "Who?", name: "A passage.", "answer": "Ann"}])
    assert rows[0].context == "Who?"
    prompts = []
    score(lambda text: prompts.append(text) or 1, rows, rubric="{context}|{question}|{response}")
    assert prompts == ["A passage.|Who?|Ann"]


def test_an_empty_column_of_passages_does_not_hide_the_question():
    prompts, record = [], {"input": "Who?", "actual_output": "Ann", "context": None}
    score(lambda text: prompts.append(text) or 1, [record], rubric="{context}|{response}")
    assert prompts == ["Who?|Ann"]


def test_a_context_that_holds_its_input_is_no_passage():
    assert one({"context": "Add.\n\n1, 2", "input": "1, 2", "response": "3"}).context[:3] == "Add"


def test_ambiguity_lists_the_columns_and_map_settles_it():
    record = {"prompt": "q", "answer": "gold", "Model Output": "r"}
    with pytest.raises(InputError) as refusal:
        one(record)
    assert str(refusal.value).endswith(
        "The columns are 'prompt', 'answer', 'Model Output'.\n"
        "Choose with --map response=answer or --map 'response=Model Output'."
    )
    assert one(record, response="model_output").response == "r"


@pytest.mark.parametrize(
    ("names", "columns", "message"),
    [
        ("prompt question response", {}, "could be the context"),
        ("prompt response score label", {}, "could be the rating"),
        ("prompt response chosen rejected", {}, "could be what is judged"),
        ("prompt output_0 output_1 output_2", {}, "could be what is judged"),
        ("prompt llama", {}, "--map response=COLUMN"),
        ("llama response", {}, "--map context=COLUMN"),
        ("prompt x y", {"response_a": "x"}, "--map response_b=COLUMN"),
        ("prompt x y", {"response": "x", "chosen": "y"}, "mixes kinds"),
        ("prompt response x", {"winner": "x"}, "take no winner"),
        ("prompt response", {"respones": "x"}, "Did you mean 'response'"),
        ("prompt response", {"context": "promt"}, "Did you mean 'prompt'"),
        ("prompt response", {"context": "prompt.text"}, "No row has a value"),
    ],
)
def test_columns_that_cannot_be_settled(names, columns, message):
    with pytest.raises(InputError, match=message):
        one(dict.fromkeys(names.split(), "1"), **columns)


def test_dotted_paths_and_objects_with_one_fitting_key():
    record = {"in": {"turns": ["p", "q"]}, "output": {"model": "m", "text": "r"}, "a.b": {"c": 2}}
    row = one(record, context="in.turns.-1", rating="a.b.c")
    assert (row.context, row.response, row.rating) == ("q", "r", 2)
    with pytest.raises(InputError, match=r"a list, not one value.*'0', '1'"):
        one(record, context="in.turns")


def test_a_displaced_column_never_passes_for_the_field():
    row = one({"context": "q", "response": "r", "rating": 1, "mine": ""}, rating="mine")
    assert row.to_dict() == {"id": "1", "context": "q", "response": "r", "original_rating": "1"}
    assert row.column("rating") == "1"


def test_instruction_and_input_make_one_context():
    records = [{"input": text, "instruction": "Add.", "output": "3"} for text in ("1, 2", "")]
    assert [row.context for row in load_rows(records)] == ["Add.\n\n1, 2", "Add."]


def test_ids():
    def ids(name, *values, **columns):
        records = [{name: value, "context": "q", "response": "r"} for value in values]
        return [row.id for row in load_rows(records, columns=columns)]

    assert ids("id", "x", None, "z") == ["x", "2", "z"]
    assert ids("question_id", 7, 8) == ["7", "8"]
    assert ids("question_id", 7, 7) == ["1", "2"]
    assert ids("id", "x", "x", id="") == ["1", "2"]
    with pytest.raises(InputError, match=r"row 3, column 'id': The id 'x' is also that of row 1"):
        ids("id", "x", "y", "x")


def test_ratings():
    assert ratings(4, " 2.50 ", "", None, "−1", "1e1", "\uff14") == [4, 2.5, None, None, -1, 10, 4]
    assert ratings("4,5", "4,333") == [4.5, 4.333]
    assert ratings(4.333) == [4.333]
    assert ratings(True, "FAIL", "Yes", 0) == [1, 0, 1, 0]
    assert ratings("Good", "bad", "", rating="score:bad=0,good=2.5") == [2.5, 0, None]


@pytest.mark.parametrize("label", ["N/A", "4/5", "nan", "1e999", "1_0", "4²", "yes", "1,234", [4]])
def test_anything_else_is_no_rating(label):
    with pytest.raises(InputError, match="row 2, column 'score'"):
        ratings(3, label)


def test_a_point_among_decimal_commas_may_mark_thousands():
    with pytest.raises(InputError, match=r"row 2.*thousands"):
        ratings("4,5", "1.234")


@pytest.mark.parametrize(
    "labels",
    [
        ("a", "b", "tie"),
        (" A", "[[B]]", "Draw"),
        ("model_a", "Model B", "tie (bothbad)"),
        ("response_a", "Response-B", "both_bad"),
        (1, "2.0", "tie"),
        ("first", "second", "equal"),
        ("left", "B is better", "A=B"),
        ("A>B", "B>>A", "neither"),
    ],
)
def test_spellings_of_a_winner(labels):
    assert winners(*labels, "") == ["a", "b", "tie", None]


def test_a_winner_named_by_its_column_or_model():
    sides = {"response_a": "llama", "response_b": "other"}
    assert winners("other", "Llama", sides=("llama", "other"), **sides) == ["b", "a"]
    record = {"prompt": "q", "answer_a": "x", "answer_b": "y", "model_a": "m", "model_b": "n"}
    assert one(record | {"winner": "n"}).winner == "b"


def test_winners_follow_the_files_own_column_names():
    assert winners(0, 1, sides=("response_0", "response_1")) == ["a", "b"]
    assert winners(1, sides=("output_1", "output_2")) == ["a"]
    assert winners("a", "b", response_a="response_b", response_b="response_a") == ["b", "a"]


@pytest.mark.parametrize("labels", [(0, 1), (1, 2, 0), (1, 1), (0, "tie")])
def test_unclear_codes_are_not_guessed(labels):
    with pytest.raises(InputError, match="--map winner=label:0=a,1=b"):
        winners(*labels)


def test_codes_given_with_map():
    assert winners(0, 1, 2, winner="label:0=a,1=b,2=tie") == ["a", "b", "tie"]
    assert winners(0, 1.0, -1, winner="label:1=a,-1=b,0=tie") == ["tie", "a", "b"]
    with pytest.raises(InputError, match=r"row 2.*code '2' is not among"):
        winners(0, 2, winner="label:0=a,1=b")


@pytest.mark.parametrize("label", ["c", -1, "A<B", True, 1.5, 3])
def test_anything_else_is_no_winner(label):
    with pytest.raises(InputError, match=r"row 2.*is not a, b or tie"):
        winners("a", label)


def test_chosen_and_rejected_are_shuffled_by_seed():
    records = [{"prompt": str(n), "chosen": "good", "rejected": "bad"} for n in range(200)]
    rows = load_rows(records, seed=1)
    assert [by_outcome(row) for row in rows] == [(str(n), "good", "bad") for n in range(200)]
    assert 70 < sum(row.winner == "a" for row in rows) < 130
    assert rows.digest == load_rows(records, seed=1).digest != load_rows(records, seed=2).digest


@pytest.mark.parametrize(("first", "second"), [("_a", "_b"), ("1", "2")])
def test_a_winner_that_is_always_first_is_shuffled_with_its_columns(first, second):
    record = {f"answer{first}": "good", f"answer{second}": "bad", "prompt": "q", "winner": "a"}
    record |= {f"model{first}": "good", f"model{second}": "bad"}
    rows = load_rows([record] * 40)
    assert {row.winner for row in rows} == {"a", "b"}
    assert {by_outcome(row) for row in rows} == {("q", "good", "bad")}
    assert all(row.extra[f"model{first}"] == row.response_a for row in rows)
    mixed = load_rows([record] * 40 + [record | {"winner": "b"}])
    assert {row.response_a for row in mixed} == {"good"}


PARTS = [{"type": "text", "text": "q"}]
CONVERSATIONS = {
    "as context": {"messages": chat("q"), "response": "r"},
    "whole": {"messages": chat("q", "r")},
    "whole beside its prompt": {"prompt": "q", "messages": chat("q", "r")},
    "whole beside its reply": {"messages": chat("q", "r"), "response": "r"},
    "reply only": {"prompt": chat("q"), "completion": chat("q", "r")[1:]},
    "content parts": {"messages": chat(PARTS, "r")},
    "ShareGPT": {"conversations": [{"from": "human", "value": "q"}, {"from": "gpt", "value": "r"}]},
    "JSON in a cell": {"conversation": json.dumps(chat("q", "r"))},
    "as pandas writes it": {"conversation": repr(chat("q", "r"))},
    "transcript": {"text": "\n\nHuman: q\n\nAssistant: r"},
    "tight transcript": {"text": "Human: q\nAssistant: r"},
}


@pytest.mark.parametrize("record", CONVERSATIONS.values(), ids=CONVERSATIONS)
def test_conversations(record):
    assert one(record).to_dict() == {"id": "1", "context": "q", "response": "r"}


def test_earlier_turns_are_the_context():
    row = one({"messages": [{"role": "system", "content": "s"}, *chat("p", "o", "q", "r")]})
    assert row.context == "System: s\n\nUser: p\n\nAssistant: o\n\nUser: q"
    assert row.response == "r"


def test_pairs_of_conversations():
    start = "\n\nHuman: p\n\nAssistant: o\n\nHuman: q\n\nAssistant: "
    expected = ("User: p\n\nAssistant: o\n\nUser: q", "good", "bad")
    assert by_outcome(one({"chosen": start + "good", "rejected": start + "bad"})) == expected
    record = {"chosen": chat("p", "o", "q", "good"), "rejected": chat("p", "o", "q", "bad")}
    assert by_outcome(one(record | {"prompt": "p"})) == expected


def test_conversations_that_part_early_keep_all_their_turns():
    rows = load_rows(
        [{"conversation_a": chat("p", "x", "q", "y"), "conversation_b": chat("p", "z")}]
    )
    assert (rows[0].context, rows[0].response_b) == ("p", "z")
    assert rows[0].response_a == "x\n\nUser: q\n\nAssistant: y"


def test_one_response_that_looks_like_a_conversation_stays_text():
    texts = [json.dumps(chat("q", "r")), "Human: q\n\nAssistant: r", "plain"]
    assert [r.response for r in load_rows([{"prompt": "q", "output": t} for t in texts])] == texts


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"messages": chat("p", "o", "q")}, "does not end with an assistant turn"),
        ({"messages": json.dumps(chat("q", "r"))[:-5]}, "cut off"),
        ({"messages": chat([{"type": "image_url"}], "r")}, "'image_url'"),
        ({"chosen": chat("p", "x"), "rejected": chat("q", "y")}, "differ before"),
    ],
)
def test_broken_conversations(record, message):
    with pytest.raises(InputError, match=f"row 1.*{message}"):
        one(record)


def test_a_plain_list_of_rows_is_taken_as_it_is(tmp_path):
    rows = [Row(id=f"r{n}", context=f"q{n // 2}", response="x" * n, rating=n) for n in range(4)]
    table = score(len, rows, rubric="{response}")
    assert dict(zip(table["id"], table["score"], strict=True)) == {f"r{n}": n for n in range(4)}
    assert audit(len, rows, rubric="{response}", checks=["length"], out=tmp_path).checks
    with pytest.raises(InputError, match="2 rows have the id 'r0'"):
        score(len, [*rows, rows[0]], rubric="{response}")
