"""The layouts of other tools' exports, each known by its columns and made into a plain table."""

import re
from collections.abc import Mapping

from voirdire.data.files.chat import is_message
from voirdire.data.files.columns import could_be
from voirdire.data.files.table import (
    HEADER_SEARCH_ROWS,
    Cell,
    Record,
    Table,
    any_text,
    follow,
    key,
    listed,
    unpacked,
)

_GRADED_OUTPUT = re.compile(
    r"(?s)\[(?:PASS|FAIL|ERROR)\] (?:\([^\n]*\)\n\n)?(.*?)(?:\n\n(?:Pass|Fail) Reason: .*)?"
)
_ONE_HOT = {"winner_model_a": "a", "winner_model_b": "b", "winner_tie": "tie"}


def adapt(table: Table, mapped: Mapping[str, str]) -> dict[str, str]:
    """The --map that a known export implies. Its records are changed in place."""
    has = set(table.columns).issuperset
    implied: dict[str, str] = {}
    _open_calls(table, mapped)
    if has({"id", "epoch"}) and len({any_text(row.get("epoch")) for row in table.records}) > 1:
        ids = [any_text(row.get("id")) for row in table.records]
        if len(set(ids)) < len(ids):  # Inspect repeats a sample's id in each epoch
            for row, name in zip(table.records, ids, strict=True):
                row["id"] = f"{name}_epoch_{any_text(row.get('epoch'))}"
    if has({"prompt", "response", "gradingResult"}):
        implied = {"context": "prompt.raw", "response": "response.output", "rating": ""}
    elif outputs := [name for name in table.columns if re.match(r"\[[^]]+\] .*\{\{", name)]:
        implied = _promptfoo_table(table, outputs)
    elif has({"Status", "Score", "Grader Reason"}) and (at := table.columns.index("Status")):
        implied = _promptfoo_table(table, [table.columns[at - 1]])
    elif has({"conversation_a", "conversation_b", "turn"}):
        implied = _mt_bench(table)
    elif has({"prompt", "response_a", "response_b", *_ONE_HOT}):
        _arena(table)
    elif has({"data", "annotations"}):
        implied = _offer(table, mapped, _label_studio(table))
    elif questions := [name for name in table.columns if f"{name}.users" in table.columns]:
        implied = _offer(table, mapped, [_argilla(table, name) for name in questions])
    if implied.get("rating") == "" and "rating" not in mapped:
        table.notes.append("promptfoo's score is its grader's verdict, so it is not the label.")
    table.columns = list(dict.fromkeys(name for row in table.records for name in row))
    return implied


def _open_calls(table: Table, mapped: Mapping[str, str]) -> None:
    """LangSmith and Langfuse save a call's arguments and result in a CSV cell as JSON."""
    names = {key(name): name for name in table.columns}
    for pair in (("inputs", "outputs"), ("input", "output")):
        asked, said = (names.get(name, name) for name in pair)
        top = table.records[:HEADER_SEARCH_ROWS]
        calls = [call for row in top if isinstance(call := unpacked(row.get(asked)), dict)]
        # Other objects may be the very thing that the model was given.
        unknown = {n for call in calls for n in call if not could_be("context", n)}
        is_call = calls and (pair[0] == "inputs" or unknown <= {"args", "kwargs", "tools"})
        if is_call or all(is_message(unpacked(row.get(said))) for row in top):
            for row in table.records:
                whole = (n for n in (asked, said) if n in row and n not in mapped.values())
                row.update({name: unpacked(row[name]) for name in whole})


def _promptfoo_table(table: Table, outputs: list[str]) -> dict[str, str]:
    """Older releases put the grader's verdict and reason round the output, in the same cell."""
    for row in table.records:
        for name in outputs:
            if graded := _GRADED_OUTPUT.fullmatch(any_text(row.get(name))):
                row[name] = graded[1]
    return {"rating": ""} | ({"response": outputs[0]} if len(outputs) == 1 else {})


def _mt_bench(table: Table) -> dict[str, str]:
    """Each row has both whole conversations, but its vote is on them as far as `turn`."""
    for row in table.records:
        for side in ("conversation_a", "conversation_b"):
            chat, turn = unpacked(row.get(side)), any_text(row.get("turn")).removesuffix(".0")
            if isinstance(chat, list) and turn.isdecimal():
                replies = [
                    i for i, said in enumerate(chat) if follow(said, ["role"]) == "assistant"
                ]
                if 0 < int(turn) <= len(replies):
                    row[side] = chat[: replies[int(turn) - 1] + 1]
    table.notes.append("Read each conversation as far as the turn in 'turn'.")
    return {"rater": "judge"} if "judge" in table.columns else {}


def _arena(table: Table) -> None:
    """Chatbot Arena on Kaggle: a column for each outcome, and each text as a list of its turns."""
    for row in table.records:
        won = [side for name, side in _ONE_HOT.items() if any_text(row.get(name)) in ("1", "1.0")]
        row.setdefault("winner", " and ".join(won))
        if isinstance(prompts := unpacked(row.get("prompt")), list) and prompts:
            row["prompt"] = prompts[0]
            for side in ("response_a", "response_b"):
                chat: list[Cell] = []
                for turn, prompt in enumerate(prompts):
                    reply = follow(row.get(side), [str(turn)])
                    chat.append({"role": "user", "content": prompt})
                    chat.append({"role": "assistant", "content": reply})
                row[side] = chat


def _label_studio(table: Table) -> list[str]:
    """The new columns of labels by rater, one for each question. A task's data becomes columns."""
    questions: dict[str, None] = {}
    for row in table.records:
        labels: dict[str, Record] = {}
        for annotation in _items(row.get("annotations")):
            by = follow(annotation, ["completed_by", "id"]) or follow(annotation, ["completed_by"])
            cancelled = follow(annotation, ["was_cancelled"]) is True
            for result in [] if cancelled else _items(follow(annotation, ["result"])):
                for kind in ("rating", "number", "selected", "choices"):
                    if (value := follow(result, ["value", kind])) is not None:
                        name = f"{any_text(follow(result, ['from_name']))}.labels"
                        only = value[0] if isinstance(value, list) and len(value) == 1 else value
                        labels.setdefault(name, {})[any_text(by)] = only
        data = row.get("data")
        row.update({**(data if isinstance(data, dict) else {}), **labels, **row})
        questions |= dict.fromkeys(labels)
    return list(questions)


def _argilla(table: Table, responses: str) -> str:
    """The new column of a question's submitted labels by rater."""
    name = f"{responses.removesuffix('.responses')}.labels"
    for row in table.records:
        values, users, states = (
            _items(row.get(responses + end)) for end in ("", ".users", ".status")
        )
        answers = zip(values, users, states or ["submitted"] * len(values), strict=False)
        row[name] = {
            any_text(by): value
            for value, by, state in answers
            if state not in ("draft", "discarded")
        }
    return name


def _offer(table: Table, mapped: Mapping[str, str], questions: list[str]) -> dict[str, str]:
    if not mapped.keys().isdisjoint(("rating", "winner", "raters")):
        return {}
    if len(questions) > 1:
        table.notes.append(f"Choose among the labels {listed(questions)} with --map raters=COLUMN.")
    return {"raters": questions[0]} if len(questions) == 1 else {}


def _items(cell: Cell) -> list[Cell]:
    return items if isinstance(items := unpacked(cell), list) else []
