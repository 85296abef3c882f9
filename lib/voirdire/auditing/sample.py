"""The order in which an audit meets its pairs, and which of them it chooses wordings on."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from voirdire.data.pairs import Pair
from voirdire.storage import digest

_DEVELOPMENT_SHARE, _FEWEST_DEVELOPMENT, _MOST_DEVELOPMENT = 0.15, 8, 40
_MOST_OF_A_DOMAIN = 0.25
_DOMAIN_LEAD = 30
_Item = TypeVar("_Item")


def is_labelled(pair: Pair) -> bool:
    return pair.first.rating is not None or pair.second.rating is not None


def in_order(pairs: Sequence[Pair], seed: int) -> list[Pair]:
    """Seeded, so that the first few stand for all.

    The domains take turns until each has had 30 pairs. Within one, labelled pairs lead, and every
    prompt's first pair comes before any prompt's second.
    """
    shuffled = sorted(pairs, key=lambda pair: digest([seed, pair.content]))
    by_prompt = in_turns(shuffled, lambda pair: (pair.group, pair.domain))
    by_prompt.sort(key=lambda pair: not is_labelled(pair))
    return in_turns(by_prompt, lambda pair: pair.domain, _DOMAIN_LEAD)


def in_turns(
    items: list[_Item], kind: Callable[[_Item], object], most: float = math.inf
) -> list[_Item]:
    """Every kind's first item, then every kind's second, and so on for `most` turns."""
    seen: Counter[object] = Counter()
    turns = []
    for item in items:
        turns.append(min(seen[kind(item)], most))
        seen[kind(item)] += 1
    return [items[place] for place in sorted(range(len(items)), key=turns.__getitem__)]


def split(pairs: Sequence[Pair]) -> tuple[list[Pair], list[Pair]]:
    """Development pairs, one for each of their prompts, and the pairs of all other prompts.

    Every domain keeps some pairs for the second part.
    """
    prompts = len({pair.group for pair in pairs})
    wanted = max(round(_DEVELOPMENT_SHARE * prompts), min(_FEWEST_DEVELOPMENT, prompts // 3))
    sizes = Counter(pair.domain for pair in pairs)
    kept = set({pair.domain: pair.group for pair in pairs}.values())
    chosen: dict[str, Pair] = {}
    taken: Counter[str] = Counter()
    for pair in pairs:
        is_free = pair.group not in kept and pair.group not in chosen
        has_room = taken[pair.domain] < _MOST_OF_A_DOMAIN * sizes[pair.domain]
        if is_free and has_room and len(chosen) < min(wanted, _MOST_DEVELOPMENT):
            chosen[pair.group] = pair
            taken[pair.domain] += 1
    rest = [pair for pair in pairs if pair.group not in chosen]
    return list(chosen.values()), in_turns(rest, lambda pair: pair.domain, _DOMAIN_LEAD)
