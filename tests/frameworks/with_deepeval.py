import json

import pytest
from deepeval.metrics import BaseMetric, FaithfulnessMetric
from deepeval.models import LocalModel

from support.frameworks import ROWS, outcomes, text_of, use_every_command
from support.mock_endpoint import completion
from voirdire import InputError, make_judge
from voirdire.judges.tables import pass_mark

WITH_PASSAGES = [row | {"retrieval_context": '["The capital is Lutetia."]'} for row in ROWS]


@pytest.fixture
def faithfulness(serve):
    def model(request):
        text = text_of(request)
        city = next((city for city in ("Paris", "Rome") if f"It is {city}." in text), None)
        verdict = {"verdict": "yes" if city == "Paris" else "no", "reason": "Because."}
        claims = [f"It is {city}."] if city else []
        found = {"truths": ["Lutetia."], "claims": claims, "verdicts": [verdict], "reason": "So."}
        return completion(json.dumps(found), prompt_tokens=9)

    grader = LocalModel(model="grader", base_url=serve(model).url, api_key="none")
    return FaithfulnessMetric(model=grader, threshold=0.7)


def test_overlapping_calls_keep_their_own_scores(faithfulness):
    assert outcomes(faithfulness, WITH_PASSAGES[:16]) == [1, 0] * 8
    assert pass_mark(make_judge(faithfulness), None) == 0.7


def test_an_answer_with_no_claim_is_faithful_and_an_empty_one_fails(faithfulness):
    rows = [
        WITH_PASSAGES[0] | {"answer": answer} for answer in ("Let me think.", "", "It is Rome.")
    ]
    assert outcomes(faithfulness, rows) == [1, 0, 0]


def test_a_missing_column_is_named(faithfulness):
    with pytest.raises(InputError, match="retrieval_context"):
        outcomes(faithfulness)


def test_a_metric_that_passes_low_scores_is_turned_round():
    class Toxic(BaseMetric):
        threshold = 0.3

        def measure(self, case):
            self.score = float("Rome" in case.actual_output)
            return self.score

        def is_successful(self):
            return self.score <= self.threshold

    assert outcomes(Toxic()) == outcomes(Toxic(), better="lower") == [0, -1]
    assert pass_mark(make_judge(Toxic()), None) == -0.3


def test_every_command():
    use_every_command(
        "deepeval",
        """
from deepeval.metrics import BaseMetric

class Lenient(BaseMetric):
    threshold = 0.5

    async def a_measure(self, case):
        text = case.actual_output
        self.score = float(case.expected_output in text or len(text) > 60)
        return self.score

judge = Lenient()
""",
    )
