import json

import pytest
from autoevals import ExactMatch, Factuality
from openai import OpenAI

from support.frameworks import ROWS, outcomes, text_of, use_every_command
from support.mock_endpoint import completion
from voirdire import InputError


@pytest.fixture
def factuality(serve):
    def grade(request):
        choice = {"reasons": "So.", "choice": "C" if "It is Paris" in text_of(request) else "D"}
        function = {"name": "select_choice", "arguments": json.dumps(choice)}
        call = {"id": "1", "type": "function", "function": function}
        return completion(None, tool_calls=[call], prompt_tokens=9)

    # Without a client of its own, it would call its maker's gateway.
    return Factuality(client=OpenAI(base_url=serve(grade).url, api_key="none"), model="grader")


def test_a_classifier_is_read(factuality):
    assert outcomes(factuality) == [1, 0]


def test_it_never_grades_against_a_blank(factuality):
    for scorer in (factuality, ExactMatch()):
        with pytest.raises(InputError, match="reads expected"):
            outcomes(scorer, [{"question": "Where?", "answer": "Paris"}])
    assert outcomes(ExactMatch(), [ROWS[0] | {"answer": "Paris"}, ROWS[1]]) == [1, 0]


def test_every_command():
    use_every_command(
        "autoevals",
        """
from autoevals import Score, Scorer

class Lenient(Scorer):
    def _run_eval_sync(self, output, expected=None, **others):
        return Score(name="lenient", score=float(expected in output or len(output) > 60))

judge = Lenient()
""",
    )
