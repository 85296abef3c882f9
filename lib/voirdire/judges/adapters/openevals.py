"""An evaluator of OpenEvals as a judge."""

import asyncio
import inspect
from typing import Any

from voirdire.data import Row
from voirdire.judges.adapters.row import Explained, RowJudge, accepted_by, columns_of, reference_in


def from_openevals(evaluator: Any, *, scale: str = "0.0-1.0", **settings: Any) -> RowJudge:
    """An OpenEvals evaluator, such as `create_llm_as_judge(...)` returns, as a judge.

    The row gives `inputs` and `outputs`. `reference_outputs` is the column of that name or
    `reference`, and other columns fill the prompt's own variables. `settings` are `RowJudge`'s.
    """

    async def evaluate(row: Row) -> object:
        given = columns_of(row) | {"inputs": row.context, "outputs": row.responses[0]}
        if (reference := reference_in(row, "reference_outputs")) is not None:
            given["reference_outputs"] = reference
        found = await asyncio.to_thread(evaluator, **accepted_by(evaluator, given))
        found = await found if inspect.isawaitable(found) else found
        if isinstance(found, list):  # several criteria, each with its key
            return {each["key"]: each["score"] for each in found}
        if isinstance(found, dict) and "score" in found and not settings.get("score_field"):
            return Explained(found["score"], found.get("comment"))
        return found

    return RowJudge(evaluate, scale=scale, name="openevals:evaluator", **settings)
