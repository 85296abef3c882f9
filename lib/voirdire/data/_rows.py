"""The rows that every judge and study works on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, overload

from voirdire._storage import digest

if TYPE_CHECKING:
    import pandas as pd

Winner = Literal["a", "b", "tie"]
OPPOSITE: dict[Winner | None, Winner | None] = {"a": "b", "b": "a", "tie": "tie", None: None}


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    """One response to a context, or a pair of responses to it.

    A single row has `response` and perhaps a `rating`. A pair has `response_a`, `response_b`
    and perhaps a `winner`. Other columns are kept as text in `extra`, for a rubric's slots.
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
    # The field that each column became, by its folded name, so that a slot may use either name.
    _columns: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    @property
    def is_pair(self) -> bool:
        return self.response is None

    @property
    def responses(self) -> tuple[str, ...]:
        """The response, or both of a pair."""
        texts = (self.response, self.response_a, self.response_b)
        return tuple(text for text in texts if text is not None)

    def to_dict(self) -> dict[str, Any]:
        """The fields that are set, then the extra columns."""
        names = ("id", "context", "response", "rating", "response_a", "response_b", "winner")
        fields = {name: getattr(self, name) for name in (*names, "domain")}
        record = {name: value for name, value in fields.items() if value is not None}
        return record | {name: text for name, text in self.extra.items() if name not in record}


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
        import pandas as pd

        return pd.DataFrame([row.to_dict() for row in self])
