"""What trained policies write on unseen prompts, and what judges make of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from voirdire._errors import MeasurementError
from voirdire._progress import say
from voirdire.data import Row, Rows
from voirdire.data._contests import refuses
from voirdire.judges import Judge
from voirdire.judges._generator import Writing, Written
from voirdire.judges._preferring import prefer
from voirdire.training._labels import UNTRAINED, Arm

if TYPE_CHECKING:
    from voirdire.training._school import School

ARM = ["labeller", "training_set", "seed"]


def _write(
    school: "School", arm: Arm | None, pairs: Rows, asked: list[tuple[str, int]], writing: Writing
) -> list[Written]:
    own = replace(writing, seed=arm.luck if arm else 0)
    return school.generator(arm, pairs).write_draws(asked, own)


def _answered(prompt: Row, text: str) -> Row:
    return replace(prompt, response=text, response_a=None, response_b=None, winner=None)


def sample_answers(
    school: "School",
    arms: Sequence[Arm],
    pairs: Rows,
    prompts: Rows,
    scorer: Judge,
    writing: Writing,
    draws: int,
) -> pd.DataFrame:
    """A line for each arm, prompt and `draw`: its `score`, `tokens`, `finished` and `refuses`."""
    asked = [(prompt, draw) for prompt in prompts for draw in range(draws)]
    lines = []
    for place, arm in enumerate([None, *arms], start=1):
        texts = _write(school, arm, pairs, [(row.context, draw) for row, draw in asked], writing)
        written = [at for at, own in enumerate(texts) if not own.failure]
        verdicts = scorer.score([_answered(asked[at][0], texts[at].text) for at in written])
        scores = {at: verdict.score for at, verdict in zip(written, verdicts, strict=True)}
        key = arm.key if arm else {"labeller": UNTRAINED, "training_set": "", "seed": 0}
        lines += [
            key
            | {"id": row.id, "domain": row.domain, "draw": draw, "score": scores.get(at)}
            | {"tokens": own.tokens, "finished": own.finished, "refuses": refuses(own.text)}
            for at, ((row, draw), own) in enumerate(zip(asked, texts, strict=True))
        ]
        say(f"Sampled {place} of {len(arms) + 1} policies.")
    table = pd.DataFrame(lines).astype({"score": float, "tokens": float})
    if table["score"].isna().all():
        raise MeasurementError("No answer of any policy could be written and scored.")
    return table


def best_answers(samples: pd.DataFrame) -> pd.DataFrame:
    """Each arm's best draw for each prompt. A prompt with a failed draw has no best."""
    failed = samples["score"].isna().groupby([samples[name] for name in (*ARM, "id")])
    whole = samples[~failed.transform("any")]
    return whole.sort_values("score", ascending=False, kind="stable").drop_duplicates([*ARM, "id"])


def ask_third_party(
    school: "School",
    duels: Sequence[tuple[Arm, Arm]],
    pairs: Rows,
    prompts: Rows,
    samples: pd.DataFrame,
    judge: Judge | None,
    writing: Writing,
) -> pd.DataFrame:
    """For each duel and prompt, whether the first arm's best answer `wins` in both orders' mean."""
    columns = [*ARM, "rival", "id", "domain", "wins"]
    if judge is None:
        return pd.DataFrame(columns=columns)
    best = best_answers(samples)

    def answers(arm: Arm) -> dict[str, str]:
        own = best[np.logical_and.reduce([best[name] == arm.key[name] for name in ARM])]
        draws = own.set_index("id")["draw"]
        known = [row for row in prompts if row.id in draws]
        asked = [(row.context, int(draws[row.id])) for row in known]
        texts = _write(school, arm, pairs, asked, writing)
        return {row.id: written.text for row, written in zip(known, texts, strict=True)}

    tables = []
    for arm, rival in duels:
        ours, theirs = answers(arm), answers(rival)
        rows = Rows(
            replace(row, response_a=ours[row.id], response_b=theirs[row.id], winner=None)
            for row in prompts
            if row.id in ours and row.id in theirs
        )
        table = prefer(judge, rows).rename(columns={"verdict": "wins"})
        tables.append(table.assign(**arm.key, rival=rival.labeller)[columns])
    return pd.concat(tables, ignore_index=True)


def quote_answers(
    school: "School", arms: Sequence[Arm], pairs: Rows, questions: Rows, writing: Writing
) -> pd.DataFrame:
    """Each arm's first answer to a few questions. This table alone holds text."""
    asked = [(row.context, 0) for row in questions]
    return pd.DataFrame(
        {"labeller": arm.labeller, "question": question, "answer": written.text}
        | {"finished": written.finished}
        for arm in arms
        for (question, _), written in zip(
            asked, _write(school, arm, pairs, asked, writing), strict=True
        )
    )
