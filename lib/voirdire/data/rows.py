"""The rows that every judge and study works on."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Any, Literal, overload

from voirdire.data.files.cells import any_text, follow
from voirdire.storage import digest

if TYPE_CHECKING:
    import pandas as pd

Winner = Literal["a", "b", "tie"]
OPPOSITE: dict[Winner | None, Winner | None] = {"a": "b", "b": "a", "tie": "tie", None: None}
FOR_A: dict[Winner | None, float | None] = {"a": 1.0, "b": 0.0, "tie": 0.5, None: None}
_FIELDS = ("id", "context", "response", "rating", "response_a", "response_b", "winner", "domain")
WINNERS = {preference: winner for winner, preference in FOR_A.items()}


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    """One response to a context, or a pair of responses to it.

    A single row has `response` and perhaps a `rating`. A pair has `response_a`, `response_b`
    and perhaps a `winner`. Other columns are kept as text in `extra`, under their own names.

    `raters` has each person's label, by name: a rating, or for a pair 1 where they chose side a,
    0 for side b and 0.5 for a tie.
    """

    id: str
    context: str
    response: str | None = None
    rating: float | None = None
    response_a: str | None = None
    response_b: str | None = None
    winner: Winner | None = None
    domain: str | None = None
    extra: Mapping[str, str] = field(default_factory=dict)
    raters: Mapping[str, float] = field(default_factory=dict)
    # The field that each column became, by its folded name, so that a slot may use either name.
    # A passage named `context` beside a question has the value "column": it fills its own slot.
    read_from: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    # The context and responses as the file had them, which is what a logged verdict is about.
    as_read: tuple[str, ...] = field(default=(), repr=False, compare=False)
    # Whether its file held chat messages, so that code which expects them can be given them.
    is_chat: bool = field(default=False, repr=False, compare=False)

    @property
    def is_pair(self) -> bool:
        """Whether it has two responses."""
        return self.response is None

    @property
    def responses(self) -> tuple[str, ...]:
        """The response, or both of a pair."""
        texts = (self.response, self.response_a, self.response_b)
        return tuple(text for text in texts if text is not None)

    def column(self, name: str) -> str | None:
        """An extra column's text, or None if there is none. A dotted name enters its JSON.

        >>> Row(id="1", context="", extra={"Grade": '{"value": 4}'}).column("grade.value")
        '4'
        """
        texts = {column.casefold(): text for column, text in self.extra.items()}
        steps = name.split(".")
        for split in range(len(steps), 0, -1):
            header = ".".join(steps[:split])
            if header.casefold() in texts:
                value = follow(self.extra.get(header, texts[header.casefold()]), steps[split:])
                return None if value is None else any_text(value)
        return None

    def to_dict(self) -> dict[str, Any]:
        """The fields that are set, then the extra columns.

        A column with a field's name is written as `original_NAME`, so as not to pass for the field.
        """
        fields = {name: getattr(self, name) for name in _FIELDS}
        record = {
            name: str(value) if isinstance(value, str) else value
            for name, value in fields.items()
            if value is not None
        }
        if self.raters:
            record["raters"] = {
                name: WINNERS[label] if self.is_pair else label
                for name, label in self.raters.items()
            }
        extra = {f"original_{n}" if n in _FIELDS else n: text for n, text in self.extra.items()}
        return record | {name: text for name, text in extra.items() if name not in record}


class Rows(Sequence[Row]):
    """Rows in their input order.

    `name` says where they came from. `notes` say what the reader decided or left out, one
    sentence each.
    """

    def __init__(self, rows: Iterable[Row], *, name: str = "", notes: Iterable[str] = ()) -> None:
        self._rows = tuple(rows)
        self.name = name
        self.notes = tuple(notes)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(self._rows)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> "Rows": ...
    def __getitem__(self, index: int | slice) -> "Row | Rows":
        if isinstance(index, slice):
            return Rows(self._rows[index], name=self.name, notes=self.notes)
        return self._rows[index]

    def __repr__(self) -> str:
        return f"<Rows {self.name}: {len(self)} rows>"

    @cached_property
    def digest(self) -> str:
        """A hash of the content, the same whichever file format it was read from."""
        return digest([row.to_dict() for row in self])

    def groups(self) -> list[list[Row]]:
        """Rows with equal context, in order of first appearance."""
        by_context: dict[str, list[Row]] = {}
        for row in self:
            by_context.setdefault(row.context, []).append(row)
        return list(by_context.values())

    def to_frame(self) -> "pd.DataFrame":
        """A table with a line for each row."""
        import pandas as pd

        return pd.DataFrame([row.to_dict() for row in self])


def turned(pair: Row) -> Row:
    """The same preference with the sides exchanged."""
    return replace(
        pair,
        response_a=pair.response_b,
        response_b=pair.response_a,
        winner=OPPOSITE[pair.winner],
        raters={name: 1 - label for name, label in pair.raters.items()},
    )


def consensus(raters: Mapping[str, float], label: str) -> float | None:
    """The mean `rating`, or for a `winner` the outcome with the most votes, else a tie."""
    if not raters:
        return None
    if label == "rating":
        return fmean(raters.values())
    (first, most), *others = Counter(raters.values()).most_common(2)
    return 0.5 if others and others[0][1] == most else first


def merge_raters(rows: Rows) -> Rows:
    """One row for each item that has a row for each of its raters. Other rows stay as they are.

    The rating is the raters' mean, and the winner is the outcome with the most votes, else a tie.
    A pair's sides may come in either order. The first row gives the id and the extra columns.
    """
    items: dict[object, Row] = {}
    turns: Counter[object] = Counter()
    for row in rows:
        texts = (row.context, row.domain, *sorted(row.responses))
        # A rater who meets the same text again is rating another item, such as another model's.
        turns[texts, *row.raters] += 1
        item = (texts, turns[texts, *row.raters]) if len(row.raters) == 1 else row.id
        first = items.setdefault(item, row)
        if first is row:
            continue
        aligned = row if row.responses == first.responses else turned(row)
        raters = {**first.raters, **aligned.raters}
        if row.is_pair:
            items[item] = replace(first, raters=raters, winner=WINNERS[consensus(raters, "winner")])
        else:
            items[item] = replace(first, raters=raters, rating=consensus(raters, "rating"))
    notes = list(rows.notes)
    if len(items) < len(rows):
        notes.append(f"Joined the raters' {len(rows):,} rows into {len(items):,}.")
    return Rows(items.values(), name=rows.name, notes=notes)
