"""Rows or questions from a user's file, DataFrame or list of dicts."""

import gc
import os
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from voirdire.data.files.chat import read_exchanges
from voirdire.data.files.columns import (
    FIELDS,
    PAIR,
    RANKED,
    Column,
    choose_columns,
    could_be,
    header_names,
    look_up,
    side_marks,
)
from voirdire.data.files.exports import adapt
from voirdire.data.files.formats import decode, is_frame, read_bytes, read_table
from voirdire.data.files.labels import read_labels, read_raters
from voirdire.data.files.table import Reading, Record, Table, any_text, key, listed, shown
from voirdire.data.questions import GOLD, as_questions, join_answers
from voirdire.data.rows import WINNERS, Row, Rows, consensus, turned
from voirdire.errors import InputError

_GOLD_NAMES = ("reference", "references", "gold", "goldanswer", "groundtruth", "answers", "answer")
_ONE_RATER = re.compile(r"(?:rater|annotator|human|reviewer|labell?er)(?:\d+|[a-e])")
_ONE_SIDED_PAIRS = 8  # by chance, one side wins this many pairs in a row once in 128 times


def read_rows(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    seed: int = 0,
) -> Rows:
    """The rows, with notes on what was decided. What cannot be settled is an `InputError`.

    >>> read_rows([{"Question": "2 + 2?", "Answer": "4", "Score": "4,5"}])[0].to_dict()
    {'id': '1', 'context': '2 + 2?', 'response': '4', 'rating': 4.5}
    """
    mapped = dict(columns or {})
    reading = Reading(header_names(mapped, FIELDS), encoding)
    return _named(source, reading, lambda: _rows(read_table(source, reading), mapped, seed))


def read_questions(source: Any, columns: Mapping[str, str] | None, encoding: str | None) -> Rows:
    """Questions from any file or table that rows come from, a list of texts, or a `.txt` file."""
    mapped = dict(columns or {})
    reading = Reading(header_names(mapped, ("context", "id", GOLD)), encoding)

    def build() -> Sequence[Row]:
        given = source
        if isinstance(given, str | os.PathLike) and str(given).lower().endswith(".txt"):
            given = decode(read_bytes(Path(given), reading), reading).splitlines()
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
    if not mapped.keys().isdisjoint((*PAIR, *RANKED)):
        implied.pop("response", None)
    chosen = choose_columns(table, {**implied, **mapped})
    extra_names = _extra_names(table, chosen, mapped)
    exchanges = read_exchanges(table, chosen, context_mapped=bool(mapped.get("context")))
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
        _note_lookalikes(table, "domain", fields["domain"], key)
    _note_lookalikes(table, "context", fields["context"], lambda text: " ".join(text.split()))

    def extra(record: Record) -> dict[str, str]:
        return {extra_names[n]: any_text(cell) for n, cell in record.items() if n in extra_names}

    fields["extra"] = table.convert("", table.records, extra)
    fields["as_read"] = exchanges
    slots = ("id", "context", "domain", label, *sides)
    became = {chosen[field].name.casefold(): field for field in slots if field in chosen}
    if "context" in extra_names and "context" not in mapped:
        became["context"] = extra_names["context"]
    rows = [
        Row(**dict(zip(fields, values, strict=True)), read_from=became)
        for values in zip(*fields.values(), strict=True)
    ]
    return _shuffled_if_one_sided(rows, chosen, seed, table.notes)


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


def _extra_names(
    table: Table, chosen: Mapping[str, Column], mapped: Mapping[str, str]
) -> dict[str, str]:
    """The name in `Row.extra` of each column that is no field. Notes what became of them all."""
    sources = {field: shown(chosen[field].name) for field in FIELDS if field in chosen}
    if joined := chosen.get("input"):
        sources["context"] += f" followed by {shown(joined.name)}"
    table.notes.append(f"Read {', '.join(f'{f} from {name}' for f, name in sources.items())}.")
    used = {c.header for f, c in chosen.items() if f not in ("input", "rater") and not c.path}
    # Under a field's name, an extra column would pass for that field in `Row.to_dict`.
    reserved = set(FIELDS) - {*RANKED, "rater", "raters"}
    names = {
        name: f"original_{name}" if name in reserved else any_text(name)
        for name in table.columns
        if name not in used
    }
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


def _note_lookalikes(
    table: Table, field: str, texts: Sequence[str | None], simplify: Callable[[str], str]
) -> None:
    """Rows are grouped by exact text, so a slip of the keyboard makes two groups of one."""
    first: dict[str, str] = {}
    spelling = {t: first.setdefault(simplify(t), t) for t in dict.fromkeys(texts) if t}
    table.note_rows(
        f"A {field} is nearly the same as an earlier one, but counts as another",
        (text and spelling[text] != text for text in texts),
    )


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
