"""Rows or questions from a user's file, DataFrame or list of dicts."""

import gc
import os
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from voirdire.data.conversations import (
    Content,
    as_text,
    exchange,
    is_chat,
    is_message,
    read_turns,
    transcript_turns,
)
from voirdire.data.files.cells import (
    Cell,
    all_blank,
    any_text,
    field_text,
    follow,
    is_blank,
    kept_text,
    listed,
    shown,
    unpacked,
)
from voirdire.data.files.columns import (
    FIELDS,
    PAIR,
    RESPONSES,
    Column,
    choose_columns,
    could_be,
    look_up,
    reading_for,
    side_marks,
)
from voirdire.data.files.exports import adapt
from voirdire.data.files.formats import decode, is_frame, read_bytes, read_table
from voirdire.data.files.labels import read_labels, read_raters
from voirdire.data.files.table import Reading, Table, key
from voirdire.data.questions import GOLD, as_questions, join_answers
from voirdire.data.rows import WINNERS, Row, Rows, consensus, turned
from voirdire.errors import InputError

_GOLD_NAMES = ("reference", "references", "gold", "goldanswer", "groundtruth", "answers", "answer")
_ONE_RATER = re.compile(r"(?:rater|annotator|human|reviewer|labell?er)(?:\d+|[a-e])")
_CHAT_AS_TEXT = re.compile(
    r"""(?s)(?=\s*\[\s*\{\s*["'](?:role|content|from|value)["']\s*:).*?["'](?:role|from)["']\s*:"""
)
_TRANSCRIPT = re.compile(r"(?s)\s*(?:#{2,3} )?Human:.*?Assistant:")
_ONE_SIDED_PAIRS = 8  # by chance, one side wins this many pairs in a row once in 128 times


def read_rows(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    rows_at: str | None = None,
    seed: int = 0,
) -> Rows:
    """The rows, with notes on what was decided. What cannot be settled is an `InputError`.

    >>> read_rows([{"Question": "2 + 2?", "Answer": "4", "Score": "4,5"}])[0].to_dict()
    {'id': '1', 'context': '2 + 2?', 'response': '4', 'rating': 4.5}
    """
    mapped = dict(columns or {})
    reading = reading_for(mapped, FIELDS, encoding, rows_at)
    return _named(source, reading, lambda: _rows(read_table(source, reading), mapped, seed))


def read_questions(
    source: Any, columns: Mapping[str, str] | None, encoding: str | None, rows_at: str | None
) -> Rows:
    """Questions from any file or table that rows come from, a list of texts, or a `.txt` file."""
    mapped = dict(columns or {})
    reading = reading_for(mapped, ("context", "id", GOLD), encoding, rows_at)

    def build() -> Sequence[Row]:
        given = source
        if isinstance(given, str | os.PathLike) and str(given).lower().endswith(".txt"):
            given = decode(read_bytes(Path(given)), encoding).splitlines()
            reading.notes.append("Read one question from each line.")
        if isinstance(given, list | tuple) and all(isinstance(text, str) for text in given):
            given = [{"context": text} for text in given]
        return _questions(read_table(given, reading), mapped)

    return _named(source, reading, build)


def _named(source: object, reading: Reading, build: Callable[[], Sequence[Row]]) -> Rows:
    name = "DataFrame" if is_frame(source) else "rows"
    if isinstance(source, str | os.PathLike):
        name = any_text(Path(source).name or str(source))
    collects = gc.isenabled()
    gc.disable()  # rows hold no cycles, yet the collector would scan them again and again
    try:
        return Rows(build(), name=name, notes=reading.notes)
    except InputError as error:
        raise InputError(any_text(f"{name}: {error}")) from None
    finally:
        if collects:
            gc.enable()


def _rows(table: Table, mapped: Mapping[str, str], seed: int) -> list[Row]:
    implied = adapt(table, mapped)
    chosen = choose_columns(table, {**implied, **mapped})
    others = _other_columns(table, chosen, mapped)
    exchanges, from_chats = _exchanges(table, chosen, keeps_context=bool(mapped.get("context")))
    sides = ("response",) if "response" in chosen else PAIR
    fields: dict[str, Sequence[Any]] = dict(
        zip(("context", *sides), zip(*exchanges, strict=True), strict=True)
    )
    label = "rating" if "response" in chosen else "winner"
    labels: Sequence[float | None] = [1.0 if "chosen" in chosen else None] * len(exchanges)
    if label in chosen:
        labels = read_labels(table, label, chosen[label], chosen[label].cells(table), chosen)
    rater_cells = chosen["rater"].cells(table) if "rater" in chosen else []
    raters = [any_text(cell).strip() for cell in rater_cells]
    fields["id"] = _ids(table, chosen.get("id"), raters)
    if by_column := _raters_by_column(table, chosen, mapped, implied.get("raters")):
        fields["raters"] = by_column
        labels = labels if label in chosen else [consensus(votes, label) for votes in by_column]
    elif raters:
        given = zip(raters, labels, strict=True)
        fields["raters"] = [{by: value} if by and value is not None else {} for by, value in given]
    fields[label] = labels if label == "rating" else [WINNERS[value] for value in labels]
    if all(value is None for value in labels):
        table.notes.append(f"The rows have no labels; --map {label}=COLUMN names them.")
    if "domain" in chosen:
        fields["domain"] = [text.strip() or None for text in chosen["domain"].texts(table)]
    fields["extra"] = table.convert(
        "", table.records, lambda row: {others[n]: kept_text(row[n]) for n in row if n in others}
    )
    fields["as_read"], fields["is_chat"] = exchanges, from_chats
    slots = ("id", "context", "domain", label, *sides)
    became = {chosen[field].name.casefold(): field for field in slots if field in chosen}
    passages = [Column(name) for name in others if name.casefold() == "context"]
    if "context" not in mapped and not all(all_blank(p.cells(table)) for p in passages):
        became["context"] = "column"
    rows = [
        Row(**dict(zip(fields, values, strict=True)), read_from=became)
        for values in zip(*fields.values(), strict=True)
    ]
    return _shuffled_if_one_sided(rows, chosen, seed, table.notes)


def _exchanges(
    table: Table, chosen: Mapping[str, Column], *, keeps_context: bool
) -> tuple[list[tuple[str, ...]], list[bool]]:
    """For each record its context and one or two responses, and whether it held messages."""
    sides = [_contents(table, chosen[f], "response") for f in RESPONSES if f in chosen]
    contexts: list[Content] = [""] * len(table.records)
    if "context" in chosen:
        contexts = _contents(table, chosen["context"], "context")
    elif not any(isinstance(side, list) and len(side) > 1 for side in sides[0]):
        raise InputError(
            f"No column is recognised as the context. The columns are {listed(table.columns)}.\n"
            "Name the one that holds the prompt with --map context=COLUMN."
        )
    if "input" in chosen:
        both = zip(contexts, chosen["input"].texts(table), strict=True)
        contexts = ["\n\n".join(filter(None, (as_text(one, "user"), two))) for one, two in both]

    def read(row: tuple[Any, ...]) -> tuple[str, ...]:
        if list in map(type, row):
            row = exchange(row[0], row[1:], keeps_context=keeps_context)
        elif "context" not in chosen:
            raise InputError("It is not a conversation like the other rows. Correct or remove it.")
        if all_blank(row):
            raise InputError("It has neither a context nor a response. Fill it in or remove it.")
        return row

    given = list(zip(contexts, *sides, strict=True))
    exchanges = table.convert("", given, read)
    table.note_rows(
        "The context is empty, and such rows form one group", (is_blank(e[0]) for e in exchanges)
    )
    table.note_rows("Kept an empty response", (any(map(is_blank, e[1:])) for e in exchanges))
    table.note_rows(
        "The text has U+FFFD, which stands for a character that was lost",
        (any("\ufffd" in text for text in texts) for texts in exchanges),
    )
    return exchanges, [list in map(type, row) for row in given]


def _contents(table: Table, column: Column, field: str) -> list[Content]:
    column = _look_inside(table, column, field)
    for index, record in enumerate(table.records):
        if column.header not in record:
            raise table.error(index, column.name, "The key is missing. Add it, or remove the row.")
    cells = column.cells(table)

    def mostly(test: Callable[[str], object]) -> Callable[[Cell], object]:
        """One response that looks like a conversation is just text."""
        matches = sum(isinstance(cell, str) and bool(test(cell)) for cell in cells)
        holds = 2 * matches > sum(not is_blank(cell) for cell in cells)
        return lambda cell: holds and isinstance(cell, str) and test(cell)

    is_packed, is_transcript = mostly(_holds_messages), mostly(_TRANSCRIPT.match)

    def content(cell: Cell) -> Content:
        if is_packed(cell) and isinstance(cell := unpacked(cell), str):
            raise InputError("The list of chat messages is cut off or malformed. Correct it.")
        if is_chat(cell) or is_message(cell):
            return read_turns(cell if isinstance(cell, list) else [cell])
        text = field_text(cell)
        return transcript_turns(text) if field == "response" and is_transcript(text) else text

    contents = table.convert(column.name, cells, content)
    if any(isinstance(item, list) for item in contents):
        ending = "; what follows the user's last turn is the response" * (field == "response")
        table.notes.append(f"Read {shown(column.name)} as a conversation{ending}.")
    return contents


def _holds_messages(text: str) -> bool:
    cell = unpacked(text)
    is_reply = is_message(cell) and follow(cell, ["role"]) == "assistant"
    return is_reply or is_chat(cell) or bool(_CHAT_AS_TEXT.match(text))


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


def _raters_by_column(
    table: Table, chosen: Mapping[str, Column], mapped: Mapping[str, str], implied: str | None
) -> list[dict[str, float]]:
    """Each row's labels by rater. Columns that only look like raters' may hold anything."""
    usual = ",".join(name for name in table.columns if _ONE_RATER.fullmatch(key(name)))
    usual = "raters" if "raters" in table.columns else usual
    unwanted = "" in (mapped.get("rating"), mapped.get("winner"))
    names = mapped.get("raters", "" if unwanted else implied or usual)
    if not names or "chosen" in chosen:
        return []
    try:
        raters = read_raters(table, names, chosen)
    except InputError as error:
        if "raters" in mapped:
            raise
        table.notes.append(f"Read no raters' labels. {' '.join(str(error).splitlines())}")
        return []
    table.notes.append(f"Read the raters' labels from {shown(names)}.")
    return raters


def _other_columns(
    table: Table, chosen: Mapping[str, Column], mapped: Mapping[str, str]
) -> dict[str, str]:
    """The name in `Row.extra` of each column that is no field. Notes what became of them all."""
    sources = {field: shown(chosen[field].name) for field in FIELDS if field in chosen}
    if joined := chosen.get("input"):
        sources["context"] += f" followed by {shown(joined.name)}"
    table.notes.append(f"Read {', '.join(f'{f} from {name}' for f, name in sources.items())}.")
    used = {c.header for f, c in chosen.items() if f not in ("input", "rater") and not c.path}
    names = {name: any_text(name) for name in table.columns if name not in used}
    if names:
        table.notes.append(f"Kept as extra columns: {listed(list(names.values()))}.")
    for field in ("context", "response", "rating", "winner"):
        if field in chosen and field not in mapped:
            rivals = [n for n in names if could_be(field, n) and n != chosen[field].header]
            if rivals := [name for name in rivals if Column(name) != joined]:
                table.notes.append(
                    f"The {field} is {sources[field]}, not {listed(rivals)}; --map changes that."
                )
    return names


def _ids(table: Table, column: Column | None, raters: Sequence[str] = ()) -> list[str]:
    """A distinct id for each row. Where an item has a row for each rater, the id names both."""
    if column is None:
        table.notes.append("Numbered the rows from 1, since no column is the id.")
        return [str(number) for number in range(1, len(table.records) + 1)]
    given = [text.strip() for text in column.texts(table)]
    table.note_rows("Used the row's count from 1 for an empty id", (not text for text in given))
    ids = [text or str(number) for number, text in enumerate(given, 1)]
    if raters and len(set(ids)) < len(ids):
        ids = [f"{item}/{rater}" for item, rater in zip(ids, raters, strict=True)]
    seen: dict[str, int] = {}
    for index, row_id in enumerate(ids):
        if seen.setdefault(row_id, index) != index:
            raise table.error(
                index,
                column.name,
                f"The id {shown(row_id)} is also that of {table.place(seen[row_id])}. If the rows "
                "are by different raters, add --map rater=COLUMN. To number them: --map id=",
            )
    return ids


def _shuffled_if_one_sided(
    rows: list[Row], chosen: Mapping[str, Column], seed: int, notes: list[str]
) -> list[Row]:
    """Where the winner is always on one side, a judge's position bias would pass for skill."""
    partners: dict[str, str] = {}
    if "chosen" not in chosen:
        decided = [row.winner for row in rows if row.winner in ("a", "b")]
        if len(decided) < _ONE_SIDED_PAIRS or len(set(decided)) > 1:
            return rows
        # Extra columns that belong to a side, such as model_a and model_b, go with it.
        first, second = side_marks(*(chosen[side].name for side in PAIR)) or ("a", "b")
        mark = re.compile(rf"(?<![a-z0-9]){first}(?![a-z0-9])|(?<=[a-z])(?=\d$){first}")
        names = {name.casefold(): name for row in rows for name in row.extra}
        for folded, name in names.items():
            other = names.get(mark.sub(second, folded, count=1), name)
            if other != name and partners.keys().isdisjoint((name, other)):
                partners |= {name: other, other: name}
    notes.append(
        f"The winner is always stored on one side, so the sides were shuffled with seed {seed}"
        f"{f', and with them {listed(list(partners))}' if partners else ''}."
    )

    def swapped(row: Row) -> Row:
        return replace(turned(row), extra={partners.get(n, n): t for n, t in row.extra.items()})

    # A separate stream, so that the swaps do not line up with a split drawn from the same seed.
    coin = random.Random(f"sides {seed}")
    return [swapped(row) if coin.random() < 0.5 else row for row in rows]


def _questions(table: Table, mapped: Mapping[str, str]) -> Rows:
    def column(field: str, found: list[str]) -> Column | None:
        name = mapped.get(field, found[0] if found else "")
        return look_up(table, field, name) if name else None

    asked = [name for name in table.columns if could_be("context", name)]
    asked = [name for name in asked if key(name) == "question"] or asked
    context = column("context", asked if len(asked) == 1 else [])
    if context is None:
        raise InputError(
            f"Say which column holds the questions with --map context=COLUMN. "
            f"It has {listed(table.columns)}."
        )
    gold = column(GOLD, [n for known in _GOLD_NAMES for n in table.columns if key(n) == known])
    right = f", and right answers from {shown(gold.name)}" if gold else ""
    table.notes.append(f"Read the questions from {shown(context.name)}{right}.")
    ids = _ids(table, column("id", [name for name in table.columns if key(name) == "id"]))
    # Without the question's column, which would fill a rubric's slot with the clean text.
    kept = [name for name in table.columns if name not in (context.header, GOLD)]
    extras = [{n: any_text(row[n]) for n in kept if n in row} for row in table.records]
    for extra, cell in zip(extras, gold.cells(table) if gold else (), strict=False):
        extra[GOLD] = join_answers(map(any_text, cell if isinstance(cell, list) else [cell]))
    questions = as_questions(
        Row(id=name, context=text, extra=extra, read_from={context.name.casefold(): "context"})
        for name, text, extra in zip(ids, context.texts(table), extras, strict=True)
        if text.strip()
    )
    if not questions:
        raise InputError("Every question is empty.")
    if left_out := len(ids) - len(questions):
        table.notes.append(f"Left out {left_out:,} empty or repeated questions.")
    return questions
