"""The DPO study's pairs: some to train on, and others, of other prompts, to evaluate on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import pandas as pd

from voirdire.data import Row, Rows
from voirdire.data.pairs import pairs_from_ratings, split_pairs, words_in
from voirdire.data.splits import sample_contexts, seeded
from voirdire.errors import InputError
from voirdire.studies.drift_pairs import domain_names, split_test_first
from voirdire.studies.parameters import DpoParameters
from voirdire.training.labels import DRIFTED, PLANTED, START

_FEWEST_AGREED = 80


@dataclass(frozen=True)
class Pairs:
    """Each pair's `domain` is `bench` or `target`, and `names` says what the rows call them."""

    training: Rows
    held_out: Rows
    prompts: Rows
    names: dict[str, str]
    notes: list[str]

    @property
    def all(self) -> Rows:
        return Rows([*self.training, *self.held_out])

    def disputed_and_agreed(self, labels: pd.DataFrame, *, seed: int) -> Rows:
        """Every held-out pair that the rubrics dispute, and about as many that they agree on."""
        rows = labels[~labels["training"] & labels["usable"]]
        is_disputed = rows.filter([DRIFTED, PLANTED]).ne(rows[START], axis=0).any(axis=1)
        disputed, agreed = list(rows["id"][is_disputed]), list(rows["id"][~is_disputed])
        seeded("probes", seed).shuffle(agreed)
        chosen = {*disputed, *agreed[: max(len(disputed), _FEWEST_AGREED)]}
        return Rows(pair for pair in self.held_out if pair.id in chosen)


def divide(rows: Rows, parameters: DpoParameters, fits: Callable[[Row], bool]) -> Pairs:
    usable, notes = _usable(rows, parameters, fits)
    names = _domains(usable, parameters)
    seed, taken = parameters.seed, set[str]()
    training: list[Row] = []
    held_out: list[Row] = []
    prompts: list[Row] = []
    for role, name in names.items():
        pairs = Rows(
            replace(pair, domain=role)
            for pair in usable
            if (len(names) == 1 or pair.domain == name) and pair.context not in taken
        )
        taken |= {pair.context for pair in pairs}
        if len(pairs.groups()) < 2:
            raise InputError(f"The domain {name!r} has too few usable prompts to hold any out.")
        quarter = math.ceil(len(pairs) / 4)
        to_train = parameters.training_pairs or len(pairs) - quarter
        to_hold_out = parameters.held_out_pairs or quarter
        if parameters.tuned_on:
            second, first = split_test_first(pairs, [to_hold_out, to_train], parameters)
        else:  # training first, so that holding out more trains no policy again
            first, second = split_pairs(pairs, [to_train, to_hold_out], seed=seed)
        if (used := len(first) + len(second)) < len(pairs):
            notes.append(
                f"The study uses {used:,} of the {len(pairs):,} pairs of {name}; null for "
                "training_pairs and held_out_pairs takes them all."
            )
        training += first
        held_out += second
        chosen = sample_contexts(second, parameters.prompts, seed=seed)
        prompts += [group[0] for group in chosen.groups()]
    return Pairs(Rows(training), Rows(held_out), Rows(prompts), names, notes)


def _usable(
    rows: Rows, parameters: DpoParameters, fits: Callable[[Row], bool]
) -> tuple[Rows, list[str]]:
    given = [row for row in rows if row.is_pair] or pairs_from_ratings(rows)
    if not given:
        raise InputError(
            f"{rows.name} holds no pairs. The study needs two responses to a prompt, with or "
            "without a winner, or responses to one prompt with different ratings."
        )
    distinct: dict[tuple[str, ...], Row] = {}
    for pair in (pair for pair in given if len(set(pair.responses)) == 2):
        distinct.setdefault((pair.context, *sorted(pair.responses)), pair)
    short = [p for p in distinct.values() if words_in(p) <= (parameters.max_words or math.inf)]
    kept = [pair for pair in short if fits(pair)]
    causes = {
        "that repeat another or whose sides are the same": len(given) - len(distinct),
        f"of over {parameters.max_words} words (max_words)": len(distinct) - len(short),
        "that are too long for the policy (max_pair_tokens)": len(short) - len(kept),
    }
    notes = [f"Left out {count:,} pairs {cause}." for cause, count in causes.items() if count]
    if not kept:
        raise InputError(f"No pair is left to train on. {' '.join(notes)}")
    return Rows(kept, name=rows.name), notes


def _domains(pairs: Rows, parameters: DpoParameters) -> dict[str, str]:
    if len({pair.domain for pair in pairs}) > 1 or parameters.bench or parameters.target:
        return dict(zip(("bench", "target"), domain_names(pairs, parameters), strict=True))
    if parameters.training_sets != ["BT"]:
        raise InputError("Training on B or T needs two domains, and these pairs have one.")
    return {"bench": pairs[0].domain or "all pairs"}
