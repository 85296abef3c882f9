"""A scorer of autoevals as a judge."""

import asyncio
import re
from typing import Any

from voirdire.data import Row
from voirdire.errors import InputError
from voirdire.judges.adapters.row import Explained, RowJudge, columns_of, name_of

_VARIABLE = re.compile(r"\{\{\{? *(\w+)")


def from_autoevals(scorer: Any, *, scale: str = "0.0-1.0", **settings: Any) -> RowJudge:
    """An autoevals scorer, such as `Factuality(client=...)`, as a judge.

    The row gives `input` and `output`. `expected` is the column of that name or `reference`, and
    other columns fill the prompt's own variables. `settings` are those of `RowJudge`.
    """
    # Its templates leave a variable blank when it is missing, and the judge then grades blind.
    prompts = " ".join(str(message["content"]) for message in getattr(scorer, "messages", ()))
    needed = set(_VARIABLE.findall(prompts)) - set(getattr(scorer, "render_args", ()))
    needed |= {"expected"} if name_of(scorer) == "ExactMatch" else set()

    async def score(row: Row) -> object:
        given = columns_of(row) | {"input": row.context, "output": row.responses[0]}
        if (expected := row.extra.get("expected", row.extra.get("reference"))) is not None:
            given["expected"] = expected
        for name in sorted(needed - given.keys()):
            raise InputError(f"The scorer reads {name}, and the rows have no such column.")
        found = await asyncio.to_thread(scorer, **given)
        if getattr(found, "error", None):
            raise found.error
        if not hasattr(found, "score"):
            return found
        return Explained(found.score, found.metadata.get("rationale"))

    return RowJudge(score, scale=scale, name=f"autoevals:{name_of(scorer)}", **settings)
