import pytest
from inspect_ai.model import get_model
from inspect_ai.scorer import Score, includes, model_graded_qa

from support.frameworks import ROWS, outcomes, text_of, use_every_command
from support.mock_endpoint import completion
from voirdire import InputError, make_judge


def test_a_model_graded_scorer_is_read_and_no_grade_is_no_score(serve):
    def grade(request):
        said = {"It is Paris": "GRADE: C", "It is Rome": "GRADE: I", "Maybe": "Hard to say."}
        reply = next(reply for mark, reply in said.items() if mark in text_of(request))
        return completion(reply) | {"usage": None}

    server = serve(grade)
    grader = get_model("openai-api/mock/grader", base_url=server.url, api_key="none")
    rows = [*ROWS[:2], ROWS[0] | {"answer": "Maybe."}]
    assert outcomes(model_graded_qa(model=grader), rows) == [1, 0, "unreadable"]
    assert all(ROWS[0]["question"] in text_of(request) for request in server.requests)


def test_any_of_several_targets_will_do_and_none_is_refused():
    several = [row | {"reference": '["Lyon", "Paris"]'} for row in ROWS[:2]]
    assert outcomes(includes(), several) == [1, 0]
    with pytest.raises(InputError, match="column `target`"):
        outcomes(includes(), [{"question": "Where?", "answer": "Paris"}])


@pytest.mark.parametrize(
    ("value", "settings", "expected"),
    [
        ("P", {}, 0.5),
        ("Yes", {}, 1),
        ("excellent", {}, "off_scale"),  # which Inspect's own conversion scores as 0
        ("4", {"scale": "1-5"}, 4),
        ({"tone": "I", "facts": "C"}, {"score_field": "facts"}, 1),
    ],
)
def test_values(value, settings, expected):
    async def scorer(state, target):
        return Score(value=value)

    assert outcomes(scorer, **settings) == [expected] * 2


def test_a_scorer_that_was_not_called_is_named(tmp_path):
    (tmp_path / "mine.py").write_text("from inspect_ai.scorer import includes")
    with pytest.raises(InputError, match=r"includes\(\.\.\.\) returns"):
        make_judge("inspect:mine.py:includes")


def test_every_command():
    use_every_command(
        "inspect",
        """
from inspect_ai.scorer import Score, accuracy, scorer

@scorer(metrics=[accuracy()])
def lenient():
    async def score(state, target):
        text = state.output.completion
        return Score(value="C" if target.text in text or len(text) > 60 else "I")
    return score

judge = lenient()
""",
    )
