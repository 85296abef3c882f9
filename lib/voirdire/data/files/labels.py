"""Ratings, winners and raters. A label that could mean two things stops the reader."""

import copy
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from voirdire.data.files.cells import Cell, field_text, is_blank, listed, shown, unpacked
from voirdire.data.files.columns import SIDE_NOUNS, Column, look_up, map_option, side_marks
from voirdire.data.files.table import Table, key
from voirdire.data.rows import FOR_A, OPPOSITE, Winner
from voirdire.errors import InputError

_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:e[+-]?[0-9]+)?")
_COULD_BE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_WHOLE_FLOAT = re.compile(r"^(-?[0-9]+)[.,]0$")
# Full-width characters and the minus sign. Unicode's NFKC would also turn 4² into 42.
_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {ord("−"): ord("-")}
BINARY = dict.fromkeys(("true", "yes", "y", "pass", "passed"), 1.0) | dict.fromkeys(
    ("false", "no", "n", "fail", "failed"), 0.0
)
_NOUN = f"(?:model|{'|'.join(SIDE_NOUNS.split())})"
_SIDE = re.compile(rf"{_NOUN}?(a|b|first|second|left|right|[012]){_NOUN}?(?:wins|(?:is)?better)?")
_WORDS: dict[str, Winner] = {
    **dict.fromkeys(("a", "first", "left", "a>b", "a>>b"), "a"),
    **dict.fromkeys(("b", "second", "right", "b>a", "b>>a"), "b"),
    **dict.fromkeys(("tie", "tied", "draw", "equal", "same", "both", "neither", "a=b"), "tie"),
    **dict.fromkeys(("bothbad", "bothgood", "tiebothbad", "tiebothgood", "tieinconsistent"), "tie"),
}


def read_labels(
    table: Table, field: str, column: Column, cells: Sequence[Cell], chosen: Mapping[str, Column]
) -> list[float | None]:
    """Each cell's rating, or for a pair its preference for side a: 1, 0 or a half."""
    labels = table.convert(column.name, cells, lambda cell: _plain(field_text(_bare(cell))))
    table.note_rows(f"No label in {shown(column.name)}", (not label for label in labels))
    if column.codes is not None:
        codes = {"": ""} | {_plain(code): _plain(label) for code, label in column.codes.items()}
        for index, label in enumerate(labels):
            if label not in codes:
                problem = f"The code {shown(label)} is not among those in --map. Add it there."
                raise table.error(index, column.name, problem)
        labels = [codes[label] for label in labels]
    if "response" in chosen:
        return _ratings(table, field, column, labels)
    sides = (chosen["response_a"].name, chosen["response_b"].name)
    return [FOR_A[winner] for winner in _winners(table, field, column, labels, sides)]


def read_raters(table: Table, text: str, chosen: Mapping[str, Column]) -> list[dict[str, float]]:
    """Each row's labels by rater, from A,B,C or from one column of lists or objects."""
    names = re.sub(r":[^:]*=.*", "", text)
    codes = text[len(names) :]
    columns = [look_up(table, "raters", name.strip() + codes) for name in names.split(",")]
    votes: list[tuple[int, str, Cell]] = []
    for column in columns:
        for index, cell in enumerate(map(unpacked, column.cells(table))):
            if len(columns) > 1 or not isinstance(cell, list | dict):
                cell = {column.name: cell}
            named = cell.items() if isinstance(cell, dict) else enumerate(cell, 1)
            votes += [(index, str(rater), vote) for rater, vote in named if not is_blank(vote)]
    together = replace(columns[0], header=names, path=())
    each = copy.copy(table)  # with a record for each vote, which errors place in its row
    each.records = [table.records[index] for index, _, _ in votes]
    each.place = lambda at: table.place(votes[at][0])
    labels = read_labels(each, "raters", together, [vote for _, _, vote in votes], chosen)
    raters: list[dict[str, float]] = [{} for _ in table.records]
    for (index, rater, _), label in zip(votes, labels, strict=True):
        if label is not None:
            raters[index][rater] = label
    return raters


def _bare(cell: Cell) -> Cell:
    """A label without Label Studio's wrapping, as in [{"rating": 4}]."""
    match unpacked(cell):
        case [dict(result)] if len(result) == 1:
            return next(iter(result.values()))
    return cell


def _plain(text: str) -> str:
    """A label without case or padding, and 1.0 as 1, since pandas makes floats of codes."""
    return _WHOLE_FLOAT.sub(r"\1", text.translate(_TO_ASCII).strip().casefold())


def _ratings(table: Table, field: str, column: Column, labels: list[str]) -> list[float | None]:
    numbers = {label for label in set(labels) if _NUMBER.fullmatch(label)}
    commas = {label for label in numbers if "," in label}
    comma_is_decimal = any(not _COULD_BE_THOUSANDS.fullmatch(label) for label in commas)
    graded = any(float(label.replace(",", ".")) not in (0, 1) for label in numbers)

    def rating(label: str) -> float | None:
        if not label:
            return None
        if label in BINARY and not graded:
            return BINARY[label]
        if label not in numbers or not math.isfinite(value := float(label.replace(",", "."))):
            raise InputError(
                f"The rating {shown(label)} is not a number. Correct it or leave it empty.\n"
                f"To give words a value: {map_option(field, f'{column.name}:bad=0,good=1')}. "
                f"To read no ratings: --map {field}="
            )
        if _COULD_BE_THOUSANDS.fullmatch(label) and ("," in label) != comma_is_decimal:
            raise InputError(
                f"The rating {shown(label)} could be a decimal or in the thousands. "
                "Write the column with decimal points and no thousands separators."
            )
        return value

    ratings = table.convert(column.name, labels, rating)
    if commas:
        table.notes.append(f"Read the commas in {shown(column.name)} as decimal commas.")
    if words := sorted(BINARY.keys() & set(labels)):
        meanings = ", ".join(f"{word} as {BINARY[word]:g}" for word in words)
        table.notes.append(f"In {shown(column.name)}, read {meanings}.")
    return ratings


def _winners(
    table: Table, field: str, column: Column, labels: list[str], sides: tuple[str, str]
) -> list[Winner | None]:
    meanings = _meanings(field, column, labels, *sides)
    # Arena-style files may give the winning model's name in place of its side.
    models = {key(name): name for name in table.columns}

    def winner(index: int) -> Winner | None:
        label = labels[index]
        if not label or label in meanings:
            return meanings.get(label)
        names = [table.records[index].get(models.get(name, name)) for name in ("modela", "modelb")]
        matches = [isinstance(name, str) and _plain(name) == label for name in names]
        if sum(matches) == 1:
            return "a" if matches[0] else "b"
        raise InputError(
            f"The winner {shown(label)} is not a, b or tie. Correct it or leave it empty.\n"
            f"To give codes a meaning: {map_option(field, f'{column.name}:x=a,y=b,z=tie')}. "
            f"To read no winners: --map {field}="
        )

    winners = table.convert(column.name, range(len(labels)), winner)
    read = [f"{shown(label)} as {side}" for label, side in meanings.items() if label != side][:12]
    if read:
        table.notes.append(f"In {shown(column.name)}, read {', '.join(read)}.")
    return winners


def _meanings(
    field: str, column: Column, labels: list[str], first: str, second: str
) -> dict[str, Winner]:
    """The side that each distinct label stands for, as far as that is certain."""
    words = {label: _word(label) for label in sorted(set(labels)) if label}
    if column.codes is not None:
        return {label: _WORDS[word] for label, word in words.items() if word in _WORDS}
    # Labels speak of the file's own columns, even where --map puts its second one first.
    swapped = side_marks(second, first)
    marks = side_marks(first, second) or swapped
    headers: dict[str, Winner] = {_plain(first): "a", _plain(second): "b"}
    codes = {word for label, word in words.items() if word.isdigit() and label not in headers}
    sides = dict(_WORDS)
    if marks == ("0", "1") and codes <= {"0", "1"}:
        sides |= {"0": "a", "1": "b"}
    elif marks != ("0", "1") and "0" not in codes and (codes != {"1"} or marks == ("1", "2")):
        sides |= {"1": "a", "2": "b"}
    elif codes <= {"0", "1", "2"}:
        readings = ("0=a,1=b,2=tie", "1=a,2=b,0=tie") if "2" in codes else ("0=a,1=b", "1=a,0=b")
        options = " or ".join(map_option(field, f"{column.name}:{text}") for text in readings)
        raise InputError(
            f"Data sets use the codes {listed(sorted(codes))} in different ways.\n"
            f"Say what they mean in {shown(column.name)}, such as with {options}."
        )
    meanings: dict[str, Winner] = {}
    for label, word in words.items():
        side = OPPOSITE[sides.get(word)] if swapped else sides.get(word)
        if side := headers.get(label, side):
            meanings[label] = side
    return meanings


def _word(label: str) -> str:
    """The part of a label that names a side: "b" for "Response B" or "[[B]]"."""
    word = re.sub(r"[\s_()\[\]]|(?<=[a-z])-", "", label)
    return side[1] if (side := _SIDE.fullmatch(word)) else word
