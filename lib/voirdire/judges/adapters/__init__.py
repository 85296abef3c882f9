"""Judges that already exist as another tool's objects. None of those tools is a dependency."""

import inspect
from collections.abc import Callable
from typing import Any

from voirdire.errors import InputError
from voirdire.judges.adapters.autoevals import from_autoevals
from voirdire.judges.adapters.deepeval import from_deepeval
from voirdire.judges.adapters.inspect_ai import from_inspect
from voirdire.judges.adapters.openevals import from_openevals
from voirdire.judges.adapters.ragas import from_ragas
from voirdire.judges.adapters.row import RowJudge, name_of
from voirdire.judges.adapters.trl import from_trl
from voirdire.judges.judge import Judge

# By the prefix of a judge's spec.
ADAPTERS: dict[str, Callable[..., RowJudge]] = {
    "row": RowJudge,
    "inspect": from_inspect,
    "deepeval": from_deepeval,
    "ragas": from_ragas,
    "openevals": from_openevals,
    "autoevals": from_autoevals,
    "trl": from_trl,
}
_ANSWERS = ("output", "outputs", "completions")


def tool_of(judge: object) -> str | None:
    """The prefix of the tool that this object is for, where its class or its arguments show it."""
    kinds = judge.__mro__ if isinstance(judge, type) else type(judge).__mro__
    packages = {kind.__module__.partition(".")[0] for kind in kinds}
    for tool in packages & {"deepeval", "ragas", "autoevals"}:
        return tool
    arguments = _arguments(judge)
    if arguments[:2] == ["state", "target"]:
        return "inspect"
    if arguments[1:] and "outputs" in arguments and arguments[0] in ("inputs", "outputs"):
        return "openevals"
    is_reward = "completions" in arguments and arguments[0] in ("prompts", "completions")
    return "trl" if is_reward and arguments[1:] else None


def _arguments(function: Any) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return []


def _needs_no_argument(function: Any) -> bool:
    try:
        inspect.signature(function).bind()
    except (TypeError, ValueError):
        return False
    return True


def adapt(prefix: str, judge: Any, target: str, **settings: Any) -> Any:
    """The object that `PREFIX:TARGET` names, as a judge. A wrong prefix is refused."""
    if (tool := tool_of(judge)) and tool != prefix:
        raise InputError(f"{prefix}:{target} is an object for {tool}. Write {tool}:{target}.")
    if prefix == "python" or isinstance(judge, Judge):
        return judge
    names = _arguments(judge)
    is_factory = prefix == "inspect" and not tool and _needs_no_argument(judge)
    if isinstance(judge, type) or is_factory:
        name = name_of(judge)
        raise InputError(f"{name} makes a judge, and is not one. Name what {name}(...) returns.")
    # The other tools' judges are any function with their arguments, so only this can be told.
    is_for_prompts = prefix != "row" and len(names) == 1 and names[0] not in _ANSWERS
    if tool is None and (is_for_prompts or prefix in ("deepeval", "ragas")):
        raise InputError(
            f"{prefix}:{target} is not an object for {prefix}. For a function of the prompt, write "
            f"python:{target}, and for a function of a row, row:{target}."
        )
    return ADAPTERS[prefix](judge, **settings)
