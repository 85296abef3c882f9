"""The layouts of other tools' exports, each known by its columns and made into a plain table."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import product

from voirdire.data.conversations import is_chat, is_message
from voirdire.data.files.cells import Cell, Record, any_text, follow, items, listed, unpacked
from voirdire.data.files.columns import RESPONSES, ambiguous, could_be
from voirdire.data.files.table import Table, key

Map = Mapping[str, str]

# In these exports a column such as `score` may hold another grader's verdict.
_NO_LABEL = {"rating": "", "winner": ""}
_GRADED_OUTPUT = re.compile(
    r"(?s)\[(PASS|FAIL|ERROR)\] ?(\([^\n]*\)(?:\n\n *|$))?(.*?)"
    r"(?:(?:^|\n\n) *(?:Pass|Fail) Reason: ?(.*))?"
)
_ESCAPED_FORMULA = re.compile(r"^'(?=[\s\u200b-\u200d]*[=@+-])")
_ONE_HOT = {"winner_model_a": "a", "winner_model_b": "b", "winner_tie": "tie"}
_WRAPPED_ANSWER = re.compile(r'\[\{"(?:rating|number|selected)":')


def adapt(table: Table, mapped: Map) -> dict[str, str]:
    """The --map that a known export implies. Its records are changed in place.

    A `label` is the rating or the winner, whichever the rows turn out to take.
    """
    names = set(map(key, table.columns))
    layout = next((read for marks, read in _LAYOUTS if names >= set(marks.split())), _by_names)
    implied = dict(layout(table, mapped))
    table.columns = list(dict.fromkeys(name for row in table.records for name in row))
    if any(mapped.get(field) for field in RESPONSES):
        implied.pop("response", None)
    labels = [n for n in table.columns if could_be("rating", n) or could_be("winner", n)]
    graded = [name for name in labels if name not in (*implied.values(), *mapped.values())]
    if graded and _NO_LABEL.keys() <= implied.keys():
        table.notes.append(
            f"In this export {listed(graded)} may hold another grader's verdict, so it is not "
            "the label. If people gave it, name it with --map."
        )
    return implied


def _by_names(table: Table, mapped: Map) -> Map:
    """Exports whose columns are named after the user's own questions, keys or prompts."""
    if questions := [name for name in table.columns if f"{name}.users" in table.columns]:
        return _offer(table, mapped, [_argilla(table, name) for name in questions])
    if any(name.startswith("outputs.") for name in table.columns):
        return _langsmith_frame(table)
    return _older_promptfoo_table(table, mapped) or _open_calls(table, mapped)


def _inspect(table: Table, mapped: Map) -> Map:
    has_epochs = len({any_text(row.get("epoch")) for row in table.records}) > 1
    for row in table.records:
        if has_epochs:
            row["id"] = f"{any_text(row.get('id'))}_epoch_{any_text(row.get('epoch'))}"
        output = unpacked(row.get("output"))
        reply = follow(output, ["completion"])
        if not reply and (message := follow(output, ["choices", "0", "message"])):
            reply = [message]  # older logs have no completion
        messages = items(row.get("messages"))
        if "response" in mapped:
            row["output"] = {**(output if isinstance(output, dict) else {}), "completion": reply}
        elif any(follow(message, ["tool_calls"]) for message in messages):
            # A limit can stop a sample just after the solver has urged the agent on.
            while follow(messages[-1], ["role"]) == "user" and len(messages) > 1:
                messages = messages[:-1]
            row["output"] = messages
        else:
            row["output"] = reply
    return {"context": "input", "response": "output", **_NO_LABEL}


def _promptfoo_results(table: Table, mapped: Map) -> Map:
    for row in table.records:
        response = unpacked(row.get("response"))
        response = response if isinstance(response, dict) else {}  # a failed call has none
        output = response.get("output")
        row["response"] = {**response, "output": output if is_chat(output) else any_text(output)}
    return {"context": "prompt.raw", "response": "response.output", **_NO_LABEL}


def _promptfoo_table(table: Table, mapped: Map) -> Map:
    """Each prompt has a column of outputs, followed by its grader's columns."""
    places = {
        name: [at for at, column in enumerate(table.columns) if key(column) == name]
        for name in ("status", "score", "graderreason")
    }
    starts = [at for at in places["status"] if at and at + 1 in places["score"]]
    for row in table.records:
        row.update({n: _ESCAPED_FORMULA.sub("", c) for n, c in row.items() if isinstance(c, str)})
        for at, reason_at in zip(starts, places["graderreason"], strict=False):
            names = [table.columns[place] for place in (at - 1, at, reason_at)]
            text, status, reason = (any_text(row.get(name)) for name in names)
            row[names[0]] = _without_grader(text, status, reason)
    return _one_output(table, mapped, [table.columns[at - 1] for at in starts])


def _older_promptfoo_table(table: Table, mapped: Map) -> Map:
    """Older releases put the grader's verdict and reason round the output, in the same cell."""
    outputs = []
    for name in table.columns:
        filled = [row for row in table.records if row.get(name)]
        if not filled or not _GRADED_OUTPUT.match(any_text(filled[0][name])):
            continue
        found = [m for row in filled if (m := _GRADED_OUTPUT.fullmatch(any_text(row[name])))]
        if len(found) == len(filled) and (name.startswith("[") or all(m[2] for m in found)):
            outputs.append(name)
            for row, cell in zip(filled, found, strict=True):
                text = _without_grader(cell[3], cell[1], cell[4] or "")
                # A failed output follows the grader's reasons and a rule.
                has_reasons = cell[1] == "FAIL" and text == cell[3]
                row[name] = (
                    re.split(r"\n---(?:\n|$)", text, maxsplit=1)[-1] if has_reasons else text
                )
    return _one_output(table, mapped, outputs)


def _without_grader(text: str, status: str, reason: str) -> str:
    """A failed call's cell holds its error, and a failed test's may start with the reason."""
    if status == "ERROR" or (status == "FAIL" and text == reason):
        return ""
    return text.removeprefix(f"{reason}\n---\n") if status == "FAIL" else text


def _one_output(table: Table, mapped: Map, outputs: list[str]) -> Map:
    if len(outputs) > 1 and not any(mapped.get(field) for field in RESPONSES):
        raise ambiguous(table, "what is judged", [{"response": name} for name in outputs])
    return {"response": outputs[0], **_NO_LABEL} if outputs else {}


def _open_calls(table: Table, mapped: Map) -> Map:
    """LangSmith and Langfuse save a call's arguments and result in a CSV cell as JSON."""
    names = {key(name): name for name in table.columns}
    for pair in (("inputs", "outputs"), ("input", "output")):
        asked, said = (names.get(name, name) for name in pair)
        calls = [c for row in table.records if isinstance(c := unpacked(row.get(asked)), dict)]
        # Other objects may be the very thing that the model was given.
        unknown = {name for call in calls for name in call if not could_be("context", name)}
        if calls and (pair[0] == "inputs" or unknown <= {"args", "kwargs", "tools"}):
            for row in table.records:
                whole = (n for n in (asked, said) if n in row and n not in mapped.values())
                row.update({name: unpacked(row[name]) for name in whole})
    return {}


def _langsmith(table: Table, mapped: Map) -> Map:
    _open_calls(table, mapped)
    return _NO_LABEL


def _langfuse(table: Table, mapped: Map) -> Map:
    """Older releases wrote each CSV cell as JSON, and a text without a comma lost its quotes."""
    names = [name for name in table.columns if key(name) in ("input", "output")]
    cells = [
        (r, n, text) for r in table.records for n in names if isinstance(text := r.get(n), str)
    ]
    with_commas = [text for _, _, text in cells if "," in text]
    if any(text.startswith('"') for text in with_commas) and all(map(_is_json, with_commas)):
        for row, name, text in cells:
            quoted = text if text.startswith('"') else f'"{text}"'
            row[name] = json.loads(quoted) if _is_json(quoted) else text
    # One project's traces may mix plain text with messages.
    for row, name in product(table.records, names):
        cell = unpacked(row.get(name))
        if not any(column.startswith(f"{name}.") for column in mapped.values()):
            cell = follow(cell, ["messages"]) or cell
        if is_chat(cell) or is_message(cell):
            row[name] = cell
    return _langsmith(table, mapped)


def _is_json(text: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(text), str | list | dict)
    return False


def _langsmith_frame(table: Table) -> Map:
    """An experiment's table has a column for each key: `inputs.question`, `outputs.answer`."""
    implied = {}
    for field, start in (("context", "inputs?"), ("response", "outputs")):
        keys = {n: found[1] for n in table.columns if (found := re.match(rf"{start}\.(.+)", n))}
        fitting = [name for name in keys if len(keys) == 1 or could_be(field, keys[name])]
        if len(fitting) == 1:
            implied[field] = fitting[0]
    return implied


def _mt_bench(table: Table, mapped: Map) -> Map:
    """Each row has both whole conversations, but its vote is on them as far as `turn`."""
    for row in table.records:
        for side in ("conversation_a", "conversation_b"):
            chat, turn = items(row.get(side)), any_text(row.get("turn")).removesuffix(".0")
            replies = [at for at, said in enumerate(chat) if follow(said, ["role"]) == "assistant"]
            if turn.isdecimal() and 0 < int(turn) <= len(replies):
                row[side] = chat[: replies[int(turn) - 1] + 1]
    table.notes.append("Read each conversation as far as the turn in 'turn'.")
    if any("gpt" in any_text(row.get("judge")) for row in table.records):
        return _NO_LABEL
    return {"rater": "judge"} if "judge" in table.columns else {}


def _arena(table: Table, mapped: Map) -> Map:
    """Chatbot Arena on Kaggle: a column for each outcome, and each text as a list of its turns."""
    for row in table.records:
        won = [side for name, side in _ONE_HOT.items() if any_text(row.get(name)) in ("1", "1.0")]
        row.setdefault("winner", " and ".join(won))
        if prompts := items(row.get("prompt")):
            row["prompt"] = prompts[0]
            for side in ("response_a", "response_b"):
                chat: list[Cell] = []
                for turn, prompt in enumerate(prompts):
                    reply = follow(row.get(side), [str(turn)])
                    chat.append({"role": "user", "content": prompt})
                    chat.append({"role": "assistant", "content": reply})
                row[side] = chat
    return {}


def _label_studio(table: Table, mapped: Map) -> Map:
    """A task's data becomes columns, and so does each question, with its labels by rater."""
    questions: dict[str, None] = {}
    for row in table.records:
        labels: dict[str, Record] = {}
        for annotation in items(row.get("annotations")):
            by = follow(annotation, ["completed_by", "id"]) or follow(annotation, ["completed_by"])
            cancelled = follow(annotation, ["was_cancelled"]) is True
            for result in [] if cancelled else items(follow(annotation, ["result"])):
                for kind in ("rating", "number", "selected", "choices"):
                    if (value := follow(result, ["value", kind])) is not None:
                        name = f"{any_text(follow(result, ['from_name']))}.labels"
                        only = value[0] if isinstance(value, list) and len(value) == 1 else value
                        labels.setdefault(name, {})[any_text(by)] = only
        data = row.get("data")
        row.update({**(data if isinstance(data, dict) else {}), **labels, **row})
        questions |= dict.fromkeys(labels)
    return _offer(table, mapped, list(questions))


def _label_studio_table(table: Table, mapped: Map) -> Map:
    """A row for each annotation, in which people's answers stand among the task's own columns.

    An answer is known by its wrapping, as in [{"rating": 4}], or by differing within one task.
    """
    answers = []
    for name in table.columns:
        given = {(any_text(row.get("id")), any_text(row.get(name))) for row in table.records}
        differs = "id" in table.columns and len(given) > len(dict(given))
        is_label = could_be("rating", name) or could_be("winner", name)
        if (differs and is_label) or any(_WRAPPED_ANSWER.match(text) for _, text in given):
            answers.append(name)
    if len(answers) != 1 or not mapped.keys().isdisjoint((*_NO_LABEL, "raters")):
        return _NO_LABEL
    return _NO_LABEL | {"label": answers[0]}


def _argilla(table: Table, responses: str) -> str:
    """The new column of a question's submitted labels by rater."""
    name = f"{responses.removesuffix('.responses')}.labels"
    for row in table.records:
        values, users, states = (
            items(row.get(responses + end)) for end in ("", ".users", ".status")
        )
        answers = zip(values, users, states or ["submitted"] * len(values), strict=False)
        row[name] = {
            any_text(by): value
            for value, by, state in answers
            if state not in ("draft", "discarded")
        }
    return name


def _offer(table: Table, mapped: Map, questions: list[str]) -> Map:
    """The raters' answers are the labels, if they were asked one question."""
    if not questions or not mapped.keys().isdisjoint((*_NO_LABEL, "raters")):
        return _NO_LABEL
    if len(questions) == 1:
        return _NO_LABEL | {"raters": questions[0]}
    table.notes.append(f"Choose among the labels {listed(questions)} with --map raters=COLUMN.")
    return _NO_LABEL


# The columns that mark each layout, spelt as `key` spells them.
_LAYOUTS: tuple[tuple[str, Callable[[Table, Map], Map]], ...] = (
    ("id epoch input output target", _inspect),
    ("prompt gradingresult", _promptfoo_results),
    ("prompt vars success score", _promptfoo_results),
    ("status score graderreason", _promptfoo_table),
    ("conversationa conversationb turn", _mt_bench),
    ("prompt responsea responseb winnermodela winnermodelb winnertie", _arena),
    ("data annotations", _label_studio),
    ("annotationid annotator", _label_studio_table),
    ("generator1 generator2 annotator preference", lambda *_: _NO_LABEL),  # AlpacaEval
    ("inputs outputs runtype", _langsmith),
    ("inputs outputs referenceoutputs", _langsmith),
    ("id name timestamp input output", _langfuse),
    ("id traceid starttime input output", _langfuse),
)
