"""The rows that a person should label next, and taking their labels back."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from voirdire.data import Row, Rows, load_rows, merge_raters
from voirdire.errors import InputError
from voirdire.storage import digest

FILE = "to_label.csv"
_KEY = "voirdire_key"


def _key(row: Row) -> str:
    """A spreadsheet may change an id or a text as it saves them, but leaves this alone."""
    return f"k{digest([row.id, row.context, row.response])[:16]}"


def draw(rows: Rows, table: pd.DataFrame, count: int, seed: int) -> list[Row]:
    """Unlabelled rows of the batch in a random order, so that any first part is a random sample."""
    waiting = (rows[at] for at in table.index[table["batch"] & table["label"].isna()])
    return sorted(waiting, key=lambda row: digest([seed, _key(row)]))[:count]


def sheet(rows: Sequence[Row], judge: str) -> pd.DataFrame:
    """With an empty `label`, and without the judge's logged verdict, which would sway a person."""
    logged = judge.removeprefix("column:").partition(".")[0].casefold()
    lines = (
        {_KEY: _key(row), "prompt": row.context, "response": row.response, "label": ""}
        | {f"({n})": text for n, text in row.extra.items() if n.casefold() != logged}
        for row in rows
    )
    return pd.DataFrame(lines)


def with_labels(
    rows: Rows, files: Sequence[str], columns: Mapping[str, str], encoding: str | None
) -> tuple[list[Row], list[Row]]:
    """The rows with the labels that these files give them, and the files' other labelled rows."""
    found, others = list(rows), list[Row]()
    places = {(row.context, row.response): at for at, row in enumerate(rows)}
    keyed = {_key(row): at for at, row in enumerate(rows)}
    for number, file in enumerate(files, start=1):
        labelled = [row for row in _read(file, columns, encoding) if row.rating is not None]
        if not labelled:
            raise InputError(f"{file} holds no label. Fill in its column `label`, and save it.")
        for row in labelled:
            key = row.extra.get(_KEY)
            at = keyed.get(key) if key else places.get((row.context, row.response))
            if at is None and key:
                raise InputError(f"Row {row.id} of {file} was drawn from another file than --data.")
            if at is None:
                others.append(replace(row, id=f"file {number}: {row.id}"))
            elif found[at].rating not in (None, row.rating):
                raise InputError(f"Row {row.id} of {file} already has another label. Keep one.")
            else:
                found[at] = replace(found[at], rating=row.rating)
    return found, others


def _read(file: str, columns: Mapping[str, str], encoding: str | None) -> Rows:
    """A sheet from `sheet` has columns of its own. Any other file is read as the batch is."""
    with suppress(InputError):
        own = {"context": "prompt", "response": "response", "rating": "label", "id": _KEY}
        return Rows(replace(row, extra={_KEY: row.id}) for row in load_rows(file, columns=own))
    return merge_raters(load_rows(file, columns=columns, encoding=encoding))
