import json

import pytest
from openai import AsyncOpenAI
from ragas.llms import llm_factory
from ragas.metrics import DiscreteMetric
from ragas.metrics._string import StringPresence
from ragas.metrics.collections import Faithfulness

from support.frameworks import ROWS, outcomes, text_of, use_every_command
from support.mock_endpoint import completion
from voirdire import InputError
from voirdire.judges import from_ragas


@pytest.fixture
def llm(serve):
    def model(request):
        text = text_of(request)
        city = next((city for city in ("Paris", "Rome") if f"It is {city}." in text), None)
        statements = [f"It is {city}."] if city else []
        if "verdict" in text:
            statements = [{"statement": "It", "reason": "So.", "verdict": int(city == "Paris")}]
        graded = {"value": "pass" if city == "Paris" else "fail", "reason": "So."}
        return completion(json.dumps({"statements": statements} | graded), prompt_tokens=9)

    return llm_factory("grader", client=AsyncOpenAI(base_url=serve(model).url, api_key="none"))


def test_faithfulness_gives_no_score_where_it_finds_no_statement(llm):
    rows = [*ROWS[:2], ROWS[0] | {"answer": "Let me think."}]
    with pytest.raises(InputError, match="takes retrieved_contexts"):
        outcomes(Faithfulness(llm=llm), rows)
    rows = [row | {"retrieved_contexts": "The capital is Lutetia."} for row in rows]
    assert outcomes(Faithfulness(llm=llm), rows) == [1, 0, "unreadable"]


def test_a_metric_that_takes_its_model_in_each_call(llm):
    metric = DiscreteMetric(name="right", prompt="Is {response} right?")
    with pytest.raises(InputError, match="arguments="):
        outcomes(metric)
    assert outcomes(from_ragas(metric, arguments={"llm": llm}, scale="fail,pass")) == [1, 0]


def test_the_older_kind_of_metric():
    assert outcomes(StringPresence()) == [1, 0]


def test_every_command():
    use_every_command(
        "ragas",
        """
from ragas.metrics.collections import BaseMetric
from ragas.metrics.result import MetricResult

class Lenient(BaseMetric):
    async def ascore(self, response, reference):
        return MetricResult(value=float(reference in response or len(response) > 60))

judge = Lenient(name="lenient")
""",
    )
