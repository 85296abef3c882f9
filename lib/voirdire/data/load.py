"""One way in for every source of rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from voirdire.data.files.reader import read_questions, read_rows
from voirdire.data.preferences import PAIR_SETS
from voirdire.data.public import RATED_SETS
from voirdire.data.questions import NQ_OPEN, SHORT_ANSWER_SETS, as_questions, load_nq_open
from voirdire.data.rows import Row, Rows
from voirdire.errors import InputError, suggestion
from voirdire.storage import user_path

if TYPE_CHECKING:
    import pandas as pd

PUBLIC_NAMES = (*RATED_SETS, *SHORT_ANSWER_SETS, *PAIR_SETS)
_NAMES = ("sample", *PUBLIC_NAMES)


def load_questions(
    data: Any,
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    rows_at: str | None = None,
) -> Rows:
    """Questions from `nq-open`, the sample, a data set's prompts, or a user's file or table."""
    data = _gathered(data)
    name = data if isinstance(data, str) and not user_path(data).is_file() else None
    if name == NQ_OPEN:
        return load_nq_open()
    if name in _NAMES or isinstance(data, Rows):
        rows = load_rows(data, columns=columns, rows_at=rows_at)
        asked = (row for row in rows if name != "sample" or row.domain == "questions")
        return as_questions(asked, rows.name, rows.notes)
    if isinstance(data, str | Path) and not user_path(data).exists():
        hint = suggestion(str(data), (NQ_OPEN, *_NAMES))
        raise InputError(f"There is no file or data set named {str(data)!r}.{hint}")
    return read_questions(data, columns, encoding, rows_at)


def load_rows(
    data: "str | Path | pd.DataFrame | Sequence[Mapping[str, Any]] | Sequence[Row]",
    *,
    columns: Mapping[str, str] | None = None,
    attribute: str | None = None,
    seed: int = 0,
    encoding: str | None = None,
    rows_at: str | None = None,
) -> Rows:
    """The rows of a named data set, a file, a DataFrame, or a list of dictionaries or rows.

    Args:
        data: A data set's name, a path, or the rows themselves. The names `sample`, `summeval`
            and `topicalchat` win over a file of that name; write `./sample` for the file.
        columns: Which column holds a field, where its name does not say: `{"response": "text"}`.
        attribute: Which of a public data set's ratings becomes `rating`; `overall` by default.
        seed: Shuffles the sides of pairs whose winner is stored first.
        encoding: A text file's encoding, such as `cp1250`, if it is not UTF-8 or UTF-16.
        rows_at: The dotted path of the list of rows in a JSON file, or a workbook's sheet.

    Example:
        >>> len(load_rows("sample").groups())
        60
    """
    data = _gathered(data)
    name = data if isinstance(data, str) and data in _NAMES else None
    if name and name not in ("sample", *RATED_SETS) and Path(name).is_file():
        name = None
    if (columns or rows_at) and (name or isinstance(data, Rows)):
        option = "--map" if columns else "--rows-at"
        raise InputError(f"{option} is for your own file: these rows already have their fields.")
    if name in RATED_SETS:
        return RATED_SETS[name](attribute or "overall")
    if attribute is not None:
        raise InputError(
            f"An attribute chooses among the ratings of {' or '.join(RATED_SETS)}. "
            "For your own file, use --map rating=COLUMN."
        )
    if isinstance(data, Rows):
        return data
    if name in PAIR_SETS:
        return PAIR_SETS[name](seed=seed)
    if name in SHORT_ANSWER_SETS:
        return SHORT_ANSWER_SETS[name]()
    if name == "sample":
        rows = read_rows(Path(__file__).with_name("sample.jsonl"))
        return Rows(rows, name="sample", notes=["The sample is model-written and model-labelled."])
    if isinstance(data, str | Path) and not user_path(data).exists():
        raise InputError(
            f"There is no file or data set named {str(data)!r}.{suggestion(str(data), _NAMES)} "
            "The data sets are sample, summeval, topicalchat, nq301 and the others in the manual."
        )
    return read_rows(data, columns=columns, encoding=encoding, rows_at=rows_at, seed=seed)


def _gathered(data: Any) -> Any:
    """A plain list of `Row` objects as `Rows`. Anything else stays as it is."""
    if not (isinstance(data, list | tuple) and data and all(isinstance(r, Row) for r in data)):
        return data
    ((commonest, count),) = Counter(row.id for row in data).most_common(1)
    if count > 1:
        raise InputError(f"{count} rows have the id {commonest!r}. Give each an id of its own.")
    return Rows(data, name="rows")
