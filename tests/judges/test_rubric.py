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
        ("{{question}}|{{ response }}", ROW, "C|R"),
        ("{instruction}|{output}", ROW, "C|R"),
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


@pytest.mark.parametrize("kind", ["hf:google/flan-t5-small", "openai:any"])
@pytest.mark.parametrize(
    "rubric",
    ["{response} Rate it from 1 to 5.", "{response} Yes or no?", "{answer_a} {answer_b} A or B?"],
)
def test_no_scale_is_taken_from_the_wording(kind, rubric):
    with pytest.raises(InputError, match=r"--scale.*--reasoning"):
        make_judge(kind, rubric=rubric)


def test_a_function_that_compares_a_pair_returns_a_probability():
    def outcome(value, **settings):
        judge = make_judge(lambda _: value, rubric="{response_a} {response_b}", **settings)
        (verdict,) = judge.score([PAIR])
        return verdict.failure or verdict.score

    assert [outcome(0.75), outcome(0.75, better="lower"), outcome(2)] == [0.75, 0.25, "off_scale"]


def test_reasoning_is_declared_and_outlives_a_rewording():
    text = "{response} Explain step by step, then give [[1]] to [[5]]."
    assert not make_judge(len, rubric=text).rubric.reasoning
    judge = make_judge(len, rubric=text, reasoning=True)
    assert judge.with_rubric(Rubric(f"Be fair. {text}")).rubric.reasoning
    assert not judge.with_rubric(load_rubric("summary")).rubric.reasoning


@pytest.mark.parametrize(
    "text", ["{question} {context} {answer}", "{question} {answer} {response}", "{output} {answer}"]
)
def test_two_slots_never_get_the_same_text(text):
    rows = load_rows([{"question": "Why?", "answer": "So."}])
    with pytest.raises(InputError, match=r"would both get.*--map"):
        make_judge(len, rubric=text).score(rows)


@pytest.mark.parametrize(
    ("text", "columns", "filled"),
    [
        ("{question}|{context}|{answer}", None, "Q|P|A"),
        ("{question}|{context}|{answer}", {"context": "question"}, "Q|P|A"),
        ("{question}|{context}|{answer}", {"context": "context"}, "Q|P|A"),
        ("{context}|{response}", {"context": "question"}, "Q|A"),
        ("{context}|{response}", None, "P|A"),
        ("{answer} {answer}", None, "A A"),
    ],
)
def test_a_slot_is_a_field_or_a_column(text, columns, filled):
    (row,) = load_rows([{"question": "Q", "context": "P", "answer": "A"}], columns=columns)
    assert Rubric(text).fill(row).text == filled


def test_a_built_in_rubric_does_not_choose_between_a_question_and_a_passage():
    records = [{"question": "Why?", "context": "P", "answer": "A"}]
    judge = make_judge(len, rubric="quality")
    with pytest.raises(InputError, match="--map context=question or --map context=context"):
        judge.score(load_rows(records))
    for column in ("question", "context"):
        judge.rubric.check(load_rows(records, columns={"context": column}))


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


@pytest.mark.parametrize(
    "text", ["5-1", "5,4,3,2,1", "1,3,2", "good", "no,No", "A=1,B", "A=1,B=1", "1-99999", ""]
)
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
