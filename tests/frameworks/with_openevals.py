import json

import pytest
from openai import AsyncOpenAI, OpenAI
from openevals.llm import create_async_llm_as_judge, create_llm_as_judge
from openevals.prompts import CORRECTNESS_PROMPT

from support.frameworks import outcomes, text_of, use_every_command
from support.mock_endpoint import completion


def grade(request):
    reply = {"reasoning": "So.", "score": "It is Paris" in text_of(request)}
    return completion(json.dumps(reply), prompt_tokens=9)


@pytest.mark.parametrize(
    ("create", "client"), [(create_llm_as_judge, OpenAI), (create_async_llm_as_judge, AsyncOpenAI)]
)
def test_an_llm_judge_gets_the_reference_and_is_read(serve, create, client):
    server = serve(grade)
    model = client(base_url=server.url, api_key="none")
    assert outcomes(create(prompt=CORRECTNESS_PROMPT, judge=model, model="grader")) == [1, 0]
    assert all("<reference_outputs>\\nParis" in text_of(request) for request in server.requests)


def test_a_variable_with_no_column_is_an_error_and_not_a_blank(serve):
    model = OpenAI(base_url=serve(grade).url, api_key="none")
    evaluator = create_llm_as_judge(prompt="{outputs} {plan}", judge=model, model="grader")
    assert outcomes(evaluator) == ["error"] * 2


def test_every_command():
    use_every_command(
        "openevals",
        """
def judge(*, outputs, reference_outputs, **others):
    return {"key": "lenient", "score": reference_outputs in outputs or len(outputs) > 60}
""",
    )
