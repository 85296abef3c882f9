"""The context and the responses of each row, whether they came as text or as conversations."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from voirdire.data.files.columns import PAIR, RANKED, SINGLE, Column, could_be
from voirdire.data.files.table import (
    Cell,
    Record,
    Table,
    all_blank,
    any_text,
    field_text,
    is_blank,
    listed,
    shown,
    unpacked,
)
from voirdire.errors import InputError

_ROLES = {"human": "user", "prompter": "user"} | dict.fromkeys(
    ("gpt", "ai", "bot", "model", "chatbot"), "assistant"
)
_CHAT_AS_TEXT = re.compile(
    r"""(?s)(?=\s*\[\s*\{\s*["'](?:role|content|from|value)["']\s*:).*?["'](?:role|from)["']\s*:"""
)
_TRANSCRIPT = re.compile(r"(?s)\s*(?:#{2,3} )?Human:.*?Assistant:")


class Turn(NamedTuple):
    role: str
    text: str


_Content: TypeAlias = str | list[Turn]


def is_chat(cell: Cell) -> bool:
    return isinstance(cell, list) and bool(cell) and all(map(is_message, cell))


def is_message(cell: Cell) -> bool:
    return isinstance(cell, dict) and (
        ("role" in cell and not cell.keys().isdisjoint(("content", "parts", "text", "tool_calls")))
        or ("from" in cell and "value" in cell)
    )


def read_exchanges(
    table: Table, chosen: Mapping[str, Column], *, context_mapped: bool
) -> list[tuple[str, ...]]:
    """For each record its context, then its one or two responses."""
    columns = [chosen[field] for field in (*SINGLE, *PAIR, *RANKED) if field in chosen]
    sides = [_contents(table, column, "response") for column in columns]
    contexts: list[_Content] = [""] * len(table.records)
    if "context" in chosen:
        contexts = _contents(table, chosen["context"], "context")
    elif not any(isinstance(side, list) and len(side) > 1 for side in sides[0]):
        raise InputError(
            f"No column is recognised as the context. The columns are {listed(table.columns)}.\n"
            "Name the one that holds the prompt with --map context=COLUMN."
        )
    if "input" in chosen:
        both = zip(contexts, chosen["input"].texts(table), strict=True)
        contexts = ["\n\n".join(filter(None, (_text(one, "user"), two))) for one, two in both]
    continued: list[bool] = []

    def exchange(row: tuple[_Content, ...]) -> tuple[str, ...]:
        context, *responses = row
        if any(isinstance(response, list) for response in responses):
            whole = [_turns(response, "assistant") for response in responses]
            start = _start_of_responses(whole)
            responses = [turns[start:] for turns in whole]
            context = context if context_mapped else _join(context, whole[0][:start])
        elif "context" not in chosen:
            raise InputError("It is not a conversation like the other rows. Correct or remove it.")
        elif isinstance(context, list) and [context[-1]] == _turns(responses[0], "assistant"):
            context = context[:-1]  # a log of the whole conversation, with its reply beside it
        continued.append(any(isinstance(rest, list) and len(rest) > 1 for rest in responses))
        texts = (_text(context, "user"), *(_text(rest, "assistant") for rest in responses))
        if all_blank(texts):
            raise InputError("It has neither a context nor a response. Fill it in or remove it.")
        return texts

    exchanges = table.convert("", zip(contexts, *sides, strict=True), exchange)
    table.note_rows(
        "The two conversations part before their last turn, so a response runs on from there",
        continued,
    )
    table.note_rows(
        "The context is empty, and such rows form one group", (is_blank(e[0]) for e in exchanges)
    )
    table.note_rows("Kept an empty response", (any(map(is_blank, e[1:])) for e in exchanges))
    table.note_rows(
        "The text has U+FFFD, which stands for a character that was lost",
        (any("\ufffd" in text for text in texts) for texts in exchanges),
    )
    return exchanges


def _contents(table: Table, column: Column, field: str) -> list[_Content]:
    column = _look_inside(table, column, field)
    name, cells = column.name, column.cells(table)
    for index, record in enumerate(table.records):
        if column.header not in record:
            raise table.error(index, name, "The key is missing. Add it, or remove the row.")

    def describes_column(pattern: re.Pattern[str]) -> Callable[[Cell], object]:
        """One response that looks like a conversation is just text."""
        matches = sum(isinstance(cell, str) and bool(pattern.match(cell)) for cell in cells)
        mostly = 2 * matches > sum(not is_blank(cell) for cell in cells)
        return lambda cell: mostly and isinstance(cell, str) and pattern.match(cell)

    is_chat_as_text, is_transcript = map(describes_column, (_CHAT_AS_TEXT, _TRANSCRIPT))

    def content(cell: Cell) -> _Content:
        if is_chat_as_text(cell) and not is_chat(cell := unpacked(cell)):
            raise InputError("The list of chat messages is cut off or malformed. Correct it.")
        if is_chat(cell) or is_message(cell):
            messages = cell if isinstance(cell, list) else [cell]
            return [_turn(message) for message in messages if isinstance(message, dict)]
        text = field_text(cell)
        return _transcript_turns(text) if field == "response" and is_transcript(text) else text

    contents = table.convert(name, cells, content)
    if any(isinstance(item, list) for item in contents):
        ending = ", whose last assistant turn is the response" if field == "response" else ""
        table.notes.append(f"Read {shown(name)} as a conversation{ending}.")
    return contents


def _look_inside(table: Table, column: Column, field: str) -> Column:
    """For cells such as {"model": ..., "answer": ...}, the one key with a fitting name."""
    objects = [cell for cell in column.cells(table) if not is_blank(cell)]
    if not objects or not isinstance(objects[0], dict) or is_message(objects[0]):
        return column
    keys = [name for name in objects[0] if name == "content" or could_be(field, name)]
    if len(keys) != 1 or not all(isinstance(cell, dict) and keys[0] in cell for cell in objects):
        return column
    inner = Column(column.header, (*column.path, keys[0]))
    table.notes.append(f"Read only {shown(inner.name)} of the objects in {shown(column.name)}.")
    return inner


def _turn(message: Record) -> Turn:
    role = field_text(message.get("role") or message.get("from")).strip().lower()
    contents = (message.get(name) for name in ("content", "value", "parts", "text"))
    content = next((cell for cell in contents if cell is not None), None)
    texts = [_part_text(part) for part in (content if isinstance(content, list) else [content])]
    texts.append(any_text(message.get("tool_calls") or None))
    return Turn(_ROLES.get(role, role), "\n".join(filter(None, texts)))


def _part_text(part: Cell) -> str:
    if not isinstance(part, dict):
        return field_text(part)
    if part.get("text") is None and part.get("type") not in ("reasoning", "thinking"):
        raise InputError(
            f"A message has a part of type {shown(any_text(part.get('type')))}, and a judge here "
            "sees only text. Replace the part with text, or leave the row out."
        )
    return field_text(part.get("text"))


def _transcript_turns(text: str) -> list[Turn]:
    gap = "\n\n" if "\n\nAssistant:" in text else "\n\n?"
    parts = re.split(f"(?:^|{gap})(?:#{{2,3}} )?(Human|Assistant): ?", text.lstrip())[1:]
    return [
        Turn("user" if speaker == "Human" else "assistant", said)
        for speaker, said in zip(parts[::2], parts[1::2], strict=True)
    ]


def _start_of_responses(sides: Sequence[list[Turn]]) -> int:
    """The position of the latest assistant turn before which all sides are the same."""
    if any(side[-1].role != "assistant" for side in sides):
        raise InputError(
            "The conversation does not end with an assistant turn, so it has no response. "
            "Add one, or name the response's column with --map."
        )
    start = None
    for position, turns in enumerate(zip(*sides, strict=False)):
        if all(turn.role == "assistant" for turn in turns):
            start = position
        if len(set(turns)) > 1:
            break
    if start is None:
        raise InputError(
            "The two conversations differ before the first assistant turn, so they are not "
            "responses to one context. Correct the row or remove it."
        )
    return start


def _turns(content: _Content, role: str) -> list[Turn]:
    return content if isinstance(content, list) else [Turn(role, content)]


def _join(context: _Content, shared: list[Turn]) -> _Content:
    """The context column and the conversation's earlier turns, which often repeat it."""
    said = {turn.text.strip() for turn in shared} | {""}
    given = _turns(context, "user")
    return shared if all(turn.text.strip() in said for turn in given) else given + shared


def _text(content: _Content, opening: str) -> str:
    """Turns as text. The `opening` role needs no label in a context of one turn, or a response."""
    if isinstance(content, str):
        return content
    texts = [f"{turn.role.capitalize()}: {turn.text}" for turn in content]
    if content and content[0].role == opening and (opening == "assistant" or len(content) == 1):
        texts[0] = content[0].text
    return "\n\n".join(texts)
