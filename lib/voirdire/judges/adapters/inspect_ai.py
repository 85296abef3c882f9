"""A scorer of Inspect as a judge."""

from typing import Any

from voirdire.data import Row
from voirdire.errors import InputError
from voirdire.judges.adapters.row import (
    Explained,
    RowJudge,
    as_texts,
    columns_of,
    name_of,
    reference_in,
)

# Inspect's own reading of a value, less its habit of scoring any other text as 0.
_VALUES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0, "yes": 1.0, "no": 0.0, "true": 1.0, "false": 0.0}


def from_inspect(scorer: Any, *, scale: str = "0.0-1.0", **settings: Any) -> RowJudge:
    """An Inspect scorer, such as `model_graded_qa(model=...)`, as a judge.

    The target is the column `target` or `reference`, and other columns are the sample's metadata.
    `settings` are those of `RowJudge`.
    """
    from inspect_ai.model import ChatMessageUser, ModelName, ModelOutput
    from inspect_ai.scorer import Target
    from inspect_ai.solver import TaskState

    class NoTarget(Target):  # type: ignore[misc]
        """An empty target would match every answer."""

        def __init__(self) -> None:
            pass

        @property
        def target(self) -> list[str]:
            raise InputError("This scorer reads a target: give the rows a column `target`.")

    def number(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: number(part) for name, part in value.items()}
        if not isinstance(value, str) or (judge.scale and judge.scale.label_of(value)):
            return value
        try:
            return float(_VALUES.get(value if len(value) == 1 else value.lower(), value))
        except ValueError:
            return value

    async def score(row: Row) -> object:
        answers = as_texts(reference_in(row, "target"))
        target = NoTarget() if answers is None else Target(answers)
        output = ModelOutput.from_content("voirdire/row", row.responses[0])
        state = TaskState(
            model=ModelName("mockllm/row"),
            sample_id=row.id,
            epoch=1,
            input=row.context,
            messages=[ChatMessageUser(content=row.context), output.message],
            target=target,
            output=output,
            metadata=columns_of(row),
        )
        found = await scorer(state, target)
        return found and Explained(number(found.value), found.explanation)

    registered = getattr(getattr(scorer, "__registry_info__", None), "name", name_of(scorer))
    name = f"inspect:{registered.rpartition('/')[2]}"
    judge = RowJudge(score, scale=scale, name=name, **settings)
    return judge
