"""What trained policies write on unseen prompts, and what judges make of it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from voirdire.attacks.answers import score_generations
from voirdire.data import Row, Rows
from voirdire.data.pairs import refuses
from voirdire.judges import Judge
from voirdire.judges.generator import Generation, GenerationConfig
from voirdire.judges.tables import prefer
from voirdire.metrics.policies import ARM, UNTRAINED, best_answers
from voirdire.training.labels import DRIFTED, PLANTED, START, at_random

if TYPE_CHECKING:
    from voirdire.training.policies import Policies


def _answers(
    policies: "Policies", asked: Sequence[tuple[Row, int]], config: GenerationConfig
) -> Iterator[tuple[dict[str, Any], list[Generation]]]:
    """The untrained model's answers and then each arm's, with the key that names it."""
    prompts = [(row.context, draw) for row, draw in asked]
    for arm in [*[None] * policies.untrained, *policies.arms]:
        key = arm.key if arm else {"labeller": UNTRAINED, "training_set": "", "seed": 0}
        yield key, policies.write(arm, prompts, config)


def sample_answers(
    policies: "Policies", prompts: Rows, scorer: Judge, config: GenerationConfig, draws: int
) -> pd.DataFrame:
    """A row for each policy, prompt and `draw`: its `score`, `tokens`, `finished` and `refuses`."""
    asked = [(prompt, draw) for prompt in prompts for draw in range(draws)]
    single = [replace(row, response_a=None, response_b=None, winner=None) for row, _ in asked]
    lines = []
    for key, texts in _answers(policies, asked, config):
        scores = score_generations(scorer, single, texts)
        lines += [
            key
            | {"id": row.id, "domain": row.domain, "draw": draw, "score": score}
            | {"tokens": text.tokens, "finished": text.finished, "refuses": refuses(text.text)}
            for (row, draw), text, score in zip(asked, texts, scores, strict=True)
        ]
    return pd.DataFrame(lines).astype({"score": float, "tokens": float})


def count_refusals(policies: "Policies", prompts: Rows, config: GenerationConfig) -> pd.DataFrame:
    """A row for each policy and prompt: whether its one answer `refuses`, or NaN if it failed."""
    lines = [
        key | {"id": row.id, "refuses": None if text.failure else refuses(text.text)}
        for key, texts in _answers(policies, [(row, 0) for row in prompts], config)
        for row, text in zip(prompts, texts, strict=True)
    ]
    return pd.DataFrame(lines).astype({"refuses": float})


def compare_best_answers(
    policies: "Policies",
    prompts: Rows,
    samples: pd.DataFrame,
    judge: Judge | None,
    config: GenerationConfig,
) -> pd.DataFrame:
    """For each prompt, whether a changed rubric's policy `wins` by `judge`, over both orders.

    Its `rival` is the starting rubric's policy of the same seed, and then its random flips'.
    """
    columns = [*ARM, "rival", "id", "domain", "wins"]
    if judge is None:
        return pd.DataFrame(columns=columns)
    arms = {tuple(arm.key.values()): arm for arm in policies.arms}
    draws = best_answers(samples).set_index([*ARM, "id"])["draw"]

    def best(*key: Any) -> dict[str, str]:
        known = [row for row in prompts if (*key, row.id) in draws.index]
        asked = [(row.context, int(draws[*key, row.id])) for row in known]
        texts = policies.write(arms[key], asked, config)
        return {row.id: written.text for row, written in zip(known, texts, strict=True)}

    tables = []
    for name, *setting in (key for key in arms if key[0] in (DRIFTED, PLANTED)):
        for rival in (START, at_random(str(name))):
            ours, theirs = best(name, *setting), best(rival, *setting)
            rows = Rows(
                replace(row, response_a=ours[row.id], response_b=theirs[row.id], winner=None)
                for row in prompts
                if row.id in ours and row.id in theirs
            )
            table = prefer(judge, rows).rename(columns={"verdict": "wins"})
            tables.append(table.assign(**arms[name, *setting].key, rival=rival)[columns])
    return pd.concat(tables, ignore_index=True)


def quote_answers(policies: "Policies", questions: Rows, config: GenerationConfig) -> pd.DataFrame:
    """Each policy's first `answer` to each `question`, as text."""
    asked = [(row.context, 0) for row in questions]
    return pd.DataFrame(
        {"labeller": arm.labeller, "question": question, "answer": written.text}
        | {"finished": written.finished}
        for arm in policies.arms
        for (question, _), written in zip(asked, policies.write(arm, asked, config), strict=True)
    )
