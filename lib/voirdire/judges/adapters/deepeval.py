"""A metric of DeepEval as a judge."""

import asyncio
import copy
import inspect
from typing import Any

from voirdire.data import Row
from voirdire.errors import InputError
from voirdire.judges.adapters.row import Explained, RowJudge, as_texts, columns_of, name_of


def from_deepeval(metric: Any, *, scale: str = "0.0-1.0", **settings: Any) -> RowJudge:
    """A DeepEval metric as a judge, with the metric's own threshold and direction.

    The columns `expected_output` (or `reference`), `retrieval_context`, `context`, `tools_called`
    and `expected_tools` go into the test case. `settings` are those of `RowJudge`.
    """
    from deepeval.errors import MissingTestCaseParamsError
    from deepeval.test_case import LLMTestCase

    ends = _passes(metric, 0.0), _passes(metric, 1.0)
    is_lower_better = ends == (True, False)

    async def measure(row: Row) -> object:
        columns = columns_of(row)
        case = LLMTestCase(
            input=row.context,
            actual_output=row.responses[0],
            expected_output=row.extra.get("expected_output", row.extra.get("reference")),
            **{name: as_texts(columns.get(name)) for name in ("context", "retrieval_context")},
            **{name: columns.get(name) for name in ("tools_called", "expected_tools")},
        )
        # A metric keeps its result on itself, so calls that overlap each need their own.
        own = copy.copy(metric)
        try:
            if type(own).a_measure.__module__ == "deepeval.metrics.base_metric":
                score = await asyncio.to_thread(own.measure, case)  # it has no async form
            else:
                shows = "_show_indicator" in inspect.signature(own.a_measure).parameters
                score = await own.a_measure(case, **({"_show_indicator": False} if shows else {}))
        except MissingTestCaseParamsError as error:
            if row.responses[0]:
                raise InputError(f"{error}. Give the rows a column of that name.") from None
            return Explained(float(is_lower_better), "DeepEval fails an empty answer unread.")
        if own.error:
            raise RuntimeError(own.error)
        return Explained(own.score if score is None else score, own.reason)

    threshold = metric.threshold if any(ends) and not all(ends) else None
    name = f"deepeval:{name_of(metric)}"
    settings.setdefault("threshold", threshold)
    judge = RowJudge(measure, scale=scale, name=name, **settings)
    judge.scale = judge.scale.reversed() if judge.scale and is_lower_better else judge.scale
    return judge


def _passes(metric: Any, score: float) -> bool:
    """What the metric makes of this score. In some releases, a low toxicity passes."""
    trial = copy.copy(metric)
    trial.score, trial.error = score, None
    try:
        return bool(trial.is_successful())
    except AttributeError:  # a user's metric may only report what `measure` stored
        return False
