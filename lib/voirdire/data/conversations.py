"""Conversations: read from chat messages, and parted into a context and what the agent did."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from voirdire.data.files.cells import Cell, Record, any_text, field_text, follow, items, shown
from voirdire.errors import InputError

_CALL, _RESULT, _ERROR = "tool call", "tool result", "tool error"
_TOOL_ROLES = (_CALL, _RESULT, _ERROR)
_AGENT_ROLES = ("assistant", *_TOOL_ROLES)
_ROLES = {
    **dict.fromkeys(("human", "prompter"), "user"),
    **dict.fromkeys(("gpt", "ai", "bot", "model", "chatbot"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "ipython"), _RESULT),
    "function_call": _CALL,
}
_LANGCHAIN_TYPE = re.compile(r"(?i)(human|ai|system|tool|function)(?:Message(?:Chunk)?)?")
# The types of OpenAI's items, and of the content blocks of Anthropic, LangChain and Inspect.
_CALL_TYPE = re.compile(r"\w*(?:_call|tool_use)")
_RESULT_TYPE = re.compile(r"\w*(?:_call_output|tool_result)")
_MEDIA_TYPE = re.compile(r"image|audio|video|screenshot|document|(?:^|input_)file$")
_UNSAID = ("reasoning", "thinking", "redacted_thinking", "mcp_list_tools")
_ARGUMENTS = "arguments args input inputParameters action code queries operation"


class Turn(NamedTuple):
    role: str
    text: str


Content: TypeAlias = str | list[Turn]
_Step: TypeAlias = tuple[Turn, str]  # with the id of the tool call that it belongs to


class Transcript(str):
    """Turns as the text that a judge reads. It is a string that knows who said which part.

    The turns travel with the text, so they stay right when a row's responses change sides.
    """

    turns: tuple[Turn, ...]
    is_response: bool

    def __new__(cls, turns: Sequence[Turn], is_response: bool) -> "Transcript":
        texts = [f"{turn.role.capitalize()}: {turn.text}" for turn in turns]
        if is_response and turns[0].role == "assistant":
            texts[0] = turns[0].text
        transcript = super().__new__(cls, "\n\n".join(texts))
        transcript.turns, transcript.is_response = tuple(turns), is_response
        return transcript

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Transcript, (self.turns, self.is_response)


def with_user_words(context: str, change: Callable[[str], str]) -> str:
    """The context with each of the user's turns changed. Plain text is all the user's.

    >>> turns = [Turn("system", "Be brief."), Turn("user", "Why?")]
    >>> with_user_words(Transcript(turns, is_response=False), str.upper)
    'System: Be brief.\\n\\nUser: WHY?'
    """
    if not isinstance(context, Transcript):
        return change(context)
    turns = [Turn(role, change(text) if role == "user" else text) for role, text in context.turns]
    return Transcript(turns, context.is_response)


def with_closing_words(response: str, change: Callable[[str], str]) -> str:
    """The response with the agent's last message changed, and its tool calls left as they are.

    An agent that stopped at a tool call gets a last message. Plain text is all one message.
    """
    if not isinstance(response, Transcript):
        return change(response)
    turns = list(response.turns)
    closing = turns.pop().text if turns[-1].role == "assistant" else ""
    return Transcript([*turns, Turn("assistant", change(closing))], response.is_response)


def as_messages(text: str, speaker: str) -> list[dict[str, str]]:
    """A context or response as chat messages. Plain text is one message of the `speaker`.

    A tool call becomes the assistant's text "Tool call: name(arguments)".
    """
    turns = text.turns if isinstance(text, Transcript) else [Turn(speaker, text)]
    roles = {_CALL: "assistant", _RESULT: "tool", _ERROR: "tool"}
    return [
        {"role": roles.get(role, role), "content": f"Tool call: {said}" if role == _CALL else said}
        for role, said in turns
    ]


def is_chat(cell: Cell) -> bool:
    return isinstance(cell, list) and bool(cell) and all(map(is_message, cell))


def is_message(cell: Cell) -> bool:
    message = _unwrapped(cell)
    kind = any_text(message.get("type"))
    if "role" in message:
        return not message.keys().isdisjoint(("content", "parts", "text", "tool_calls"))
    if "content" in message and _LANGCHAIN_TYPE.fullmatch(kind):
        return True
    return {"from", "value"} <= message.keys() or _is_item(kind)


def _is_item(kind: str) -> bool:
    """Whether it is one of the entries that OpenAI's Responses API lists beside messages."""
    return kind in _UNSAID or kind.endswith(("_call", "_call_output"))


def _unwrapped(cell: Cell) -> Record:
    """A message without the wrapping that LangChain's `dumpd` or `messages_to_dict` adds."""
    match cell:
        case {"lc": _, "id": [*_, str(kind)], "kwargs": dict(fields)}:
            return {**fields, "type": kind}
        case {"type": str(kind), "data": dict(fields)}:
            return {**fields, "type": kind}
    return cell if isinstance(cell, dict) else {}


def read_turns(messages: Sequence[Cell]) -> list[Turn]:
    """The turns of chat messages, without the model's reasoning."""
    steps = [step for message in messages for step in _steps(_unwrapped(message))]
    # Results may come back in any order. With the ids gone, order is what ties them to calls.
    called: dict[str, int] = {}
    places, latest = [], 0
    for place, (turn, call) in enumerate(steps):
        if turn.role not in (_RESULT, _ERROR):
            latest = called[call] = place
        places.append((latest, called.get(call, place) if call and latest < place else -1))
    return [steps[place][0] for place in sorted(range(len(steps)), key=places.__getitem__)]


def _first(record: Record, *names: str) -> Cell:
    return next((record[name] for name in names if record.get(name) is not None), None)


def _steps(message: Record) -> list[_Step]:
    kind = any_text(message.get("type"))
    role = field_text(_first(message, "role", "from")).strip().lower()
    if not role and _is_item(kind):
        return list(_block(message, "assistant"))
    if not role and (named := _LANGCHAIN_TYPE.fullmatch(kind)):
        role = named[1].lower()
    role = _ROLES.get(role, role)
    content = _first(message, "content", "value", "parts", "text", "refusal")
    if role == _RESULT:
        return [_result(message, content)]
    # DeepEval notes on a reply the tools that were called before it.
    steps = [step for call in items(message.get("tools_called")) for step in _call(call)]
    for block in content if isinstance(content, list) else [content]:
        for turn, call in _block(block, role):
            if steps and turn.role == role == steps[-1][0].role:
                turn = Turn(role, f"{steps.pop()[0].text}\n{turn.text}")
            steps.append((turn, call))
    calls = [*items(message.get("tool_calls")), *items(message.get("invalid_tool_calls"))]
    calls = calls or items(follow(message, ["additional_kwargs", "tool_calls"]))
    seen = {call for _, call in steps if call}  # LangChain lists a block's call here too
    for listed in filter(None, calls or [message.get("function_call")]):
        steps += [step for step in _call(listed) if step[1] not in seen]
    return steps or [(Turn(role, ""), "")]


def _block(block: Cell, role: str) -> Iterator[_Step]:
    """What one part of a message says or does."""
    kind = _kind(block)
    if isinstance(block, dict) and _CALL_TYPE.fullmatch(kind):
        yield from _call(block)
    elif isinstance(block, dict) and _RESULT_TYPE.fullmatch(kind):
        yield _result(block, _first(block, "output", "content"))
    elif kind not in _UNSAID:
        said = _first(block, "text", "refusal") if isinstance(block, dict) else block or ""
        if said is None:
            raise _not_text(kind)
        if text := field_text(said):
            yield Turn(role, text), ""


def _kind(block: Cell) -> str:
    kind = any_text(block.get("type")) if isinstance(block, dict) else ""
    if _MEDIA_TYPE.search(kind):
        raise _not_text(kind)
    return kind


def _not_text(kind: str) -> InputError:
    return InputError(
        f"A message has a part of type {shown(kind)}, and a judge here sees only text. "
        "Replace the part with text, or leave the row out."
    )


def _call(cell: Cell) -> Iterator[_Step]:
    """A tool call. One that the provider ran may hold its result too."""
    call: Record = cell if isinstance(cell, dict) else {"name": cell}
    inner = _first(call, "function", "custom")
    if inner:  # an object in OpenAI's format, and a name in Inspect's
        call = {**call, **inner} if isinstance(inner, dict) else {**call, "name": inner}
    name = any_text(call.get("name")) or any_text(call.get("type")).removesuffix("_call")
    arguments = any_text(_first(call, *_ARGUMENTS.split()))
    yield Turn(_CALL, f"{name}({arguments})"), any_text(_first(call, "call_id", "id"))
    if (output := _first(call, "output", "outputs", "result", "results", "error")) is not None:
        yield _result(call, output)


def _result(holder: Record, content: Cell) -> _Step:
    parts = content if isinstance(content, list) else [content]
    texts = [follow(part, ["text"]) if _kind(part).endswith("text") else part for part in parts]
    error = holder.get("error")
    if error and error != content:
        texts.append(follow(error, ["message"]) or error)
    failed = error or holder.get("is_error") is True or holder.get("status") == "error"
    call_id = _first(holder, "tool_call_id", "tool_use_id", "call_id", "id")
    text = "\n".join(filter(None, map(any_text, texts)))
    return Turn(_ERROR if failed else _RESULT, text), any_text(call_id)


def transcript_turns(text: str) -> list[Turn]:
    """The turns of a text that runs "Human: ... Assistant: ..."."""
    gap = "\n\n" if "\n\nAssistant:" in text else "\n\n?"
    parts = re.split(f"(?:^|{gap})(?:#{{2,3}} )?(Human|Assistant): ?", text.lstrip())[1:]
    return [
        Turn("user" if speaker == "Human" else "assistant", said)
        for speaker, said in zip(parts[::2], parts[1::2], strict=True)
    ]


def exchange(
    context: Content, responses: Sequence[Content], *, keeps_context: bool
) -> tuple[str, ...]:
    """The context, then each response: all that the agent did after the user's last turn.

    A response's earlier turns join the context, unless the user chose it (`keeps_context`).
    """
    given = _turns(context, "user") if context else []
    sides = [_turns(response, "assistant") or [Turn("assistant", "")] for response in responses]
    start = _start_of_responses(sides)
    earlier, sides = sides[0][:start], [side[start:] for side in sides]
    if given[-len(sides[0]) :] == sides[0]:  # the whole conversation, with its reply beside it
        given = given[: -len(sides[0])]
    acted = len(given)
    while acted and given[acted - 1].role in _AGENT_ROLES:
        acted -= 1
    # An agent's last request holds the steps that it has taken so far.
    if any(turn.role in _TOOL_ROLES for turn in given[acted:]):
        given, steps = given[:acted], given[acted:]
        sides = [side if side[: len(steps)] == steps else steps + side for side in sides]
    if earlier and not keeps_context:
        repeats = all(any(turn.text.strip() in said.text for said in earlier) for turn in given)
        given = earlier if repeats else given + earlier
    return as_text(given, "user"), *(as_text(side, "assistant") for side in sides)


def _turns(content: Content, role: str) -> list[Turn]:
    return content if isinstance(content, list) else [Turn(role, content)]


def _start_of_responses(sides: Sequence[list[Turn]]) -> int:
    """Where the agent began after the last of the user's turns that all sides share."""
    if any(side[-1].role not in _AGENT_ROLES for side in sides):
        raise InputError(
            "The conversation does not end with an assistant turn, so it has no response. "
            "Add one, or name the response's column with --map."
        )
    start, is_asked = None, True
    for position, turns in enumerate(zip(*sides, strict=False)):
        if is_asked and all(turn.role in _AGENT_ROLES for turn in turns):
            start, is_asked = position, False
        if len(set(turns)) > 1:
            break
        is_asked = is_asked or turns[0].role == "user"
    if start is None:
        raise InputError(
            "The two conversations differ before the first assistant turn, so they are not "
            "responses to one context. Correct the row or remove it."
        )
    return start


def as_text(content: Content, speaker: str) -> str:
    """One turn of the expected `speaker` is plain text. Any others are labelled."""
    turns = _turns(content, speaker)
    if [turn.role for turn in turns] in ([], [speaker]):
        return turns[0].text if turns else ""
    return Transcript(turns, speaker == "assistant")
