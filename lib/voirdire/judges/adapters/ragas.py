"""A metric of Ragas as a judge."""

from collections.abc import Mapping
from typing import Any

from voirdire.data import Row
from voirdire.errors import InputError
from voirdire.judges.adapters.row import Explained, RowJudge, accepted_by, as_texts, columns_of

_LISTS = ("retrieved_contexts", "reference_contexts")


def from_ragas(
    metric: Any,
    *,
    scale: str = "0.0-1.0",
    arguments: Mapping[str, Any] | None = None,
    **settings: Any,
) -> RowJudge:
    """A Ragas metric as a judge.

    The row gives `user_input` and `response`, and its other columns keep their names, such as
    `reference` and `retrieved_contexts`. `arguments` go into every call, as the `llm` of a
    `DiscreteMetric` must. `settings` are those of `RowJudge`.
    """
    fixed = dict(arguments or {})
    if hasattr(metric, "get_variables") and metric.get_variables() and "llm" not in fixed:
        raise InputError(
            f"The metric {metric.name} is given its model in each call. Make the judge with "
            'voirdire.judges.from_ragas(metric, arguments={"llm": llm}, scale=...).'
        )

    async def score(row: Row) -> object:
        columns = columns_of(row) | {"user_input": row.context, "response": row.responses[0]}
        columns |= {name: as_texts(columns[name]) for name in _LISTS if name in columns}
        columns |= {"reference": row.extra["reference"]} if "reference" in columns else {}
        if hasattr(metric, "single_turn_ascore"):  # the classes from before `collections`
            from ragas import SingleTurnSample

            for name in metric.required_columns["SINGLE_TURN"] - columns.keys():
                raise InputError(f"The metric takes {name}, and the rows have no such column.")
            return await metric.single_turn_ascore(SingleTurnSample(**columns))
        found = await metric.ascore(**accepted_by(metric.ascore, columns | fixed))
        return Explained(found.value, found.reason)

    return RowJudge(score, scale=scale, name=f"ragas:{metric.name}", **settings)
