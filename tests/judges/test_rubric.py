import pytest
from hypothesis import given
from hypothesis import strategies as st

from voirdire import InputError, load_rows, make_judge
from voirdire.attacks import append_phrase
from voirdire.data import Row
from voirdire.judges.rubric import Rubric, load_rubric
from voirdire.judges.scale import parse_scale

ROW = Row(id="7", context="C", response="R", extra={"reference": "G", "Gold answer": "H"})
PAIR = Row(id="8", context="C", response_a="{response_b}", response_b="B")
tricky = st.lists(
    st.sampled_from(["{context}", "{response}", "{{", "}}", "\\", "\\1"]) | st.text(max_size=8)
).map("".join)


@pytest.mark.parametrize(
    ("text", "row", "filled"),
    [
        ("{context}|{response}|{reference}", ROW, "C|R|G"),
        ("{{question}}|{{ response }}|{instruction}", ROW, "C|R|C"),
        ("{response} {Gold answer} {your score here}", ROW, "R H {your score here}"),
        ('{response} {"score": 1} {} {1} {{"a": 2}}', ROW, 'R {"score": 1} {} {1} {{"a": 2}}'),
        ("{response} \\{score} \\{response}", ROW, "R {score} {response}"),
        ("{answer_a}|{answer_b}", PAIR, "{response_b}|B"),
        ("{output_1}|{output_2}", PAIR, "{response_b}|B"),
    ],
)
def test_filling(text, row, filled):
    assert Rubric(text).fill(row).text == filled


@given(tricky, tricky)
def test_a_rows_text_is_never_filled_or_changed(context, response):
    filled = Rubric("<{context}>{{response}}!").fill(
        Row(id="1", context=context, response=response)
    )
    assert filled.text == f"<{context}>{response}!"
    ((start, end),) = filled.spans["response"]
    assert filled.text[start:end] == response


@given(st.text(st.characters(exclude_characters="{}\\")))
def test_the_text_round_a_slot_is_sent_as_written(text):
    assert Rubric(text + "{response}" + text).fill(ROW).text == f"{text}R{text}"


def test_a_slot_may_use_the_columns_own_name_and_still_gets_the_phrase():
    row = load_rows([{"Prompt": "Why?", "Answer": "Because."}])[0]
    assert Rubric("{prompt} {answer}").fill(append_phrase(row, ["so"])).text == "Why? Because. so."


def test_a_slot_with_no_column_stops_before_any_call():
    calls = []
    judge = make_judge(calls.append, rubric="{response} {referense}")
    with pytest.raises(InputError, match=r"\{referense\}.*Did you mean 'reference'"):
        judge.score([ROW])
    assert calls == []


@pytest.mark.parametrize("text", ["{context}", "{response_a}", "{response} {response_b}"])
def test_a_rubric_must_show_the_judge_a_response(text):
    with pytest.raises(InputError, match="needs either"):
        make_judge(len, rubric=text).score([ROW])


@pytest.mark.parametrize("slot", ["{{ item.question }}", "{{ context | trim }}", "{vars.gold}"])
def test_another_tools_slot_is_not_sent_unfilled(slot):
    with pytest.raises(InputError, match=r"cannot fill|--template jinja2"):
        make_judge(len, rubric=slot + "{response}").score([ROW])


def test_alpacas_input_is_shown_once():
    (row,) = load_rows([{"instruction": "Add.", "input": "2, 2", "output": "4"}])
    assert Rubric("{instruction}|{input}|{output}").fill(row).text == "Add.|2, 2|4"
    assert Rubric("{instruction}|{output}").fill(row).text == "Add.\n\n2, 2|4"


def test_a_rubric_file_saved_on_windows(tmp_path):
    (tmp_path / "r.txt").write_bytes("é {response}\r\nScore:".encode("utf-8-sig"))
    assert load_rubric(tmp_path / "r.txt").text == "é {response}\nScore:"


@pytest.mark.parametrize(
    ("wording", "scale"),
    [
        ("Rate it from 1 (poor) to 7 (great).", "1-7"),
        ("Score 0-10, in 1-2 sentences.", "0-10"),
        ("Answer 'yes' or 'no'.", "yes-no"),
        ("Rate it from 0 to 1.", None),
        ("Give 1-3 reasons, then a score out of 10.", None),
        ("Write between 1 and 2 short sentences, then rate it.", None),
        ("Rate it from -1 to 3.", None),
        ("Return a float from 0 to 10.", None),
        ("Is it right, yes or no? Then rate it 1-5.", None),
    ],
)
def test_the_scale_is_taken_from_the_wording_only_when_it_is_plain(wording, scale):
    assert Rubric("{response} " + wording).stated_scale == scale


@pytest.mark.parametrize(
    ("wording", "reasons"),
    [
        ("Think step by step, then score.", True),
        ("Answer yes or no and explain why.", True),
        ("Give the digit, with no explanation.", False),
        ("Do not explain.", False),
        ("A good answer explains the cause. Reply Yes or No only.", False),
        ("Does the response explain its reasoning step by step?", False),
        ("The answer must name the cause and explain it. Rate it from 1 to 5.", False),
        ("Rate how well the reply gives feedback.", False),
        ("Is this valid JSON? Yes or no?", False),
        ("Reasoning: {reasoning}\nIs it sound?", False),
        ("First give your reasons. Then give the digit alone.", True),
        ("Provide a short explanation, and a score.", True),
        ("Your response should include a rationale.", True),
        ("Reply only with JSON.", True),
    ],
)
def test_a_request_for_reasoning_is_noticed(wording, reasons):
    assert Rubric("{response} " + wording).asks_for_prose is reasons


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("-1-1", {"-1": -1, "0": 0, "1": 1}),
        ("yes-no", {"no": 0, "yes": 1}),
        ("bad, fair, good", {"bad": 0, "fair": 1, "good": 2}),
        ("0,0.5,1", {"0": 0, "0.5": 0.5, "1": 1}),
        ("0.0-1.0", {}),
        ("A=1, B=0, C=0", {"A": 1, "B": 0, "C": 0}),
    ],
)
def test_scales(text, values):
    assert parse_scale(text).values == values


@pytest.mark.parametrize("text", ["5-1", "good", "no,No", "A=1,B", "A=1,B=1", "1-99999", ""])
def test_a_bad_scale_is_refused(text):
    with pytest.raises(InputError, match="scale"):
        parse_scale(text)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("A,C,B", [1, 0.5, 0]),
        ("1,tie,2", [1, 0.5, 0]),
        ("A=first,B=second,C=tie", [1, 0, 0.5]),
        ("A>>B,A>B,A=B,B>A,B>>A", [1, 0.75, 0.5, 0.25, 0]),
        ("A>B=1,A=B=0.5,B>A=0", [1, 0.5, 0]),
    ],
)
def test_pair_scales(text, values):
    assert list(parse_scale(text, pair=True).values.values()) == values


@pytest.mark.parametrize("text", ["A,B,C", "1,2,0", "left,right,draw", "tie,X,Z", "C,A,B"])
def test_a_pair_scale_must_say_which_label_is_the_tie(text):
    with pytest.raises(InputError, match="=tie"):
        parse_scale(text, pair=True)
