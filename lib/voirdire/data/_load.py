"""One way in for every source of rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from voirdire._errors import InputError, suggestion
from voirdire._storage import user_path
from voirdire.data._public import PUBLIC_SETS
from voirdire.data._reader import read_rows
from voirdire.data._rows import Rows

if TYPE_CHECKING:
    import pandas as pd

_NAMES = ("sample", *PUBLIC_SETS)


def load_rows(
    data: "str | Path | pd.DataFrame | Sequence[Mapping[str, Any]] | Rows",
    *,
    columns: Mapping[str, str] | None = None,
    attribute: str | None = None,
    seed: int = 0,
) -> Rows:
    """Read rows from a data set's name, a file, a DataFrame or a list of dictionaries.

    Args:
        data: `sample`, `summeval`, `topicalchat`, a path, or the rows themselves. A name wins
            over a file of that name; write `./sample` for the file.
        columns: Which column holds a field, where its name does not say: `{"response": "text"}`.
        attribute: Which of a public data set's ratings becomes `rating`; `overall` by default.
        seed: Shuffles the sides of pairs whose winner is stored first.

    Example:
        >>> len(load_rows("sample").groups())
        60
    """
    name = data if isinstance(data, str) and data in _NAMES else None
    if columns and (name or isinstance(data, Rows)):
        raise InputError("--map is for your own file: these rows already have their fields.")
    if name in PUBLIC_SETS:
        return PUBLIC_SETS[name](attribute or "overall")
    if attribute is not None:
        raise InputError(
            f"An attribute chooses among the ratings of {' or '.join(PUBLIC_SETS)}. "
            "For your own file, use --map rating=COLUMN."
        )
    if isinstance(data, Rows):
        return data
    if name == "sample":
        rows = read_rows(Path(__file__).with_name("sample.jsonl"))
        return Rows(rows, name="sample", notes=["The sample is model-written and model-labelled."])
    if isinstance(data, str | Path) and not user_path(data).exists():
        raise InputError(
            f"There is no file or data set named {str(data)!r}.{suggestion(str(data), _NAMES)} "
            f"The data sets are {', '.join(_NAMES)}."
        )
    return read_rows(data, columns=columns, seed=seed)
