"""How far a search for a rubric goes, and what that costs."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from voirdire.errors import InputError

_FIRST_PARENTS = 3  # the starting rubric is the only parent at first, and counts as this many
_HALVINGS = 4
_HEATS_WITHOUT_BENCHMARK = 2


class Heat(NamedTuple):
    """One step of a round: the new `rubrics` still in, and the pairs of each domain they meet."""

    rubrics: int
    bench: int
    target: int


@dataclass(frozen=True)
class Effort:
    """How far a search goes. The paper's has `race=False`, `tries=1` and `margin=None`.

    Attributes:
        candidates: The most rewrites that it measures.
        children: Without a race, the rewrites of each survivor. A race shares the candidates
            evenly among the rounds.
        round_pairs: The pairs that each heat of a race adds, or else that each round draws.
        race: Halve the candidates again and again, on the same growing set of pairs.
        tries: How often a candidate is asked for, if its rewrites are rejected.
        margin: The benchmark agreement that the chosen rubric may lose. None allows no loss.
    """

    candidates: int = 16
    rounds: int = 3
    survivors: int = 3
    children: int = 2
    round_pairs: int = 32
    shortlist: int = 3
    tolerance: float = 0.05
    race: bool = True
    tries: int = 3
    margin: float | None = 0.05

    def children_by_round(self) -> list[int]:
        """The rewrites asked for in each round."""
        sizes, left = [], self.candidates
        for number in range(self.rounds):
            most = self.children * (self.survivors if number else _FIRST_PARENTS)
            sizes.append(math.ceil(left / (self.rounds - number)) if self.race else min(left, most))
            left -= sizes[-1]
        return [size for size in sizes if size]

    def heats(self, children: int) -> list[Heat]:
        """The steps of a round with so many new rubrics.

        Most rubrics change nothing, so the first heats look at the target alone. Every round's
        last heat has the same pairs, so that its rubrics compare with those of other rounds.
        """
        step = self.round_pairs
        if not self.race:
            return [Heat(children, step, step)]
        *early, finalists = self._field_sizes(children)
        heats = [
            Heat(rubrics, step * max(0, number - _HEATS_WITHOUT_BENCHMARK), step * number)
            for number, rubrics in enumerate(early, start=1)
        ]
        last = step * len(self._field_sizes(self.children_by_round()[0]))
        return [*heats, Heat(finalists, last, last)]

    def _field_sizes(self, children: int) -> list[int]:
        fewest = max(self.survivors, self.shortlist, math.ceil(children / 2**_HALVINGS))
        sizes = [children]
        while sizes[-1] > fewest:
            sizes.append(max(fewest, math.ceil(sizes[-1] / 2)))
        return sizes

    def most_calls(self, validation_pairs: int) -> int:
        """For the search and the selection, given the validation pairs of both domains."""
        children = self.children_by_round()
        validated = (1 + min(self.shortlist, sum(children))) * validation_pairs
        if not self.race:
            kept = [min(self.survivors, sum(children[:place])) for place in range(len(children))]
            trials = 1 + sum(1 + old + new for old, new in zip(kept, children, strict=True))
            return 2 * (trials * 2 * self.round_pairs + validated)
        judged = 2 * self.heats(0)[-1].target  # by the starting rubric
        for count in children:
            met = 0
            for heat in self.heats(count):
                judged += heat.rubrics * (heat.bench + heat.target - met)
                met = heat.bench + heat.target
        return 2 * (judged + validated)

    def within(self, calls: int | None, validation_pairs: int) -> "Effort":
        """With as many of the candidates as `calls` can pay for."""
        effort = self
        while calls is not None and effort.most_calls(validation_pairs) > calls:
            if effort.candidates == 1:
                raise InputError(
                    f"{calls:,} calls cannot pay for one candidate, which takes "
                    f"{effort.most_calls(validation_pairs):,}. Raise search_calls, or lower "
                    "round_pairs or validation_pairs."
                )
            effort = replace(effort, candidates=effort.candidates - 1)
        return effort
