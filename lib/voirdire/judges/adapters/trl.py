"""A reward function of TRL as a judge."""

import inspect
from typing import Any

from voirdire.data import Row
from voirdire.data.conversations import as_messages
from voirdire.judges.adapters.row import Missing, RowJudge, accepted_by, columns_of, name_of

_NO_TOKENS = Missing(
    "This reward reads completion_ids, and only your policy's tokenizer can give them. Write a "
    "function of a row that tokenizes row.response and calls it, and give that as row:FILE.py:NAME."
)


def from_trl(reward: Any, *, chat: bool | None = None, **settings: Any) -> RowJudge:
    """A reward function for TRL's trainers as a judge. It is called with one row at a time.

    Other columns are passed by name, as TRL passes a data set's. With `chat`, the prompt and the
    completion are lists of messages; by default they are if the rows were conversations.
    `settings` are those of `RowJudge`.
    """

    def is_chat(row: Row) -> bool:
        return row.is_chat if chat is None else chat

    def call(row: Row) -> Any:
        prompt: object = row.context
        completion: object = row.responses[0]
        if is_chat(row):
            prompt = as_messages(row.context, "user")
            completion = as_messages(row.responses[0], "assistant")
        given = columns_of(row) | {"prompts": prompt, "completions": completion}
        batch = {name: [value] for name, value in (given | {"completion_ids": _NO_TOKENS}).items()}
        trainers = {"trainer_state": None, "log_extra": _ignore, "log_metric": _ignore}
        return reward(**accepted_by(reward, batch | trainers))

    def only(rewards: Any) -> object:
        (value,) = rewards.tolist() if hasattr(rewards, "tolist") else rewards
        return value

    def score(row: Row) -> object:
        try:
            return only(call(row))
        except (TypeError, AttributeError) as error:
            form = "text, give --no-chat" if is_chat(row) else "messages, give --chat"
            hint = "A CSV file's columns are text, and JSON's keep their types"
            raise TypeError(f"{error}. {hint}. If the reward takes {form}.") from error

    async def score_async(row: Row) -> object:
        return only(await call(row))

    is_async = any(map(inspect.iscoroutinefunction, (reward, type(reward).__call__)))
    return RowJudge(score_async if is_async else score, name=f"trl:{name_of(reward)}", **settings)


def _ignore(*_: object, **__: object) -> None:
    """In place of a trainer's logs."""
