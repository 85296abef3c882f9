"""Rows as an audit counts them: which share a prompt or a domain, and which are compared."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from voirdire.data.pairs import Pair, pairs_of
from voirdire.data.rows import Row, Rows
from voirdire.storage import digest

# Signs stay, because "7 + 2" and "7 - 2" are two prompts.
_TOKEN = re.compile(r"\w+(?:-\w+)*|[^\w\s.,;:!?'\"()\[\]#]")
_LONG_TEXT, _MOST_NUMBERS = 8, 0.25
_ALIKE_WITH_LONG_RESPONSES, _ALIKE_WITH_SHORT_RESPONSES = 0.5, 0.7
# Both keep the work in proportion to the rows.
_MOST_COMPARED, _MOST_RIVALS = 20, 16


def tidy_domains(rows: Rows, fewest: int) -> Rows:
    """The rows, with domains that differ only in case or spacing under the commonest spelling.

    If several domains have under `fewest` contexts, they become one.
    """
    spellings: dict[str, str] = {}
    for name, _ in Counter(row.domain for row in rows if row.domain).most_common():
        spellings.setdefault(_folded(name), " ".join(name.split()))  # on one line, to be printed
    sizes = Counter(name for name, _ in {(_folded(r.domain), r.context) for r in rows if r.domain})
    small = [name for name, size in sizes.items() if size < fewest]
    if len(small) > 1:
        spellings |= dict.fromkeys(small, "small domains")
    tidied = (
        replace(row, domain=spellings[_folded(row.domain)]) if row.domain else row for row in rows
    )
    return Rows(tidied, name=rows.name, notes=rows.notes)


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def prompt_ids(rows: Rows, *, merge_near_copies: bool = True) -> dict[str, str]:
    """For each context, the id of the first row with that prompt.

    Contexts are near-copies if they differ only in case, spacing and punctuation, or are long and
    differ only in a few numbers, or share most of their words and have the same responses.
    """
    groups = rows.groups()
    if not merge_near_copies:
        return {group[0].context: group[0].id for group in groups}
    found: dict[str, str] = {}
    by_context: dict[str, str] = {}
    by_responses: dict[object, list[tuple[set[str], str]]] = defaultdict(list)
    for group in groups:
        words = _words(group[0].context)
        keys = [_key(_words(text)) for row in group for text in row.responses]
        responses = frozenset(map(" ".join, keys))  # as words they take ten times the memory
        # Short responses such as "yes" are equal by chance, so then only numbers may differ.
        is_long = max(map(len, keys)) >= _LONG_TEXT
        least = _ALIKE_WITH_LONG_RESPONSES if is_long else _ALIKE_WITH_SHORT_RESPONSES
        rivals, vocabulary = by_responses[responses, is_long or _masked(words)], set(words)
        alike = (
            name
            for seen, name in rivals
            if len(vocabulary & seen) >= least * len(vocabulary | seen)
        )
        name = by_context.setdefault(" ".join(_key(words)), next(alike, group[0].id))
        if name == group[0].id and len(rivals) < _MOST_COMPARED:
            rivals.append((vocabulary, name))
        found[group[0].context] = name
    return found


def _words(text: str) -> tuple[str, ...]:
    return tuple(_TOKEN.findall(text.casefold()))


def _masked(words: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(word for word in words if not re.search(r"\d", word))


def _key(words: tuple[str, ...]) -> tuple[str, ...]:
    """In a short text, or one full of numbers, the numbers are what it is about."""
    rest = _masked(words)
    return rest if len(rest) >= max(_LONG_TEXT, (1 - _MOST_NUMBERS) * len(words)) else words


def labelled_pairs(rows: Iterable[Row], prompts: Mapping[str, str]) -> list[Pair]:
    """Pairs that make the most of the labels. A response meets at most 15 others."""
    return list(_paired(rows, prompts, _MOST_RIVALS, by_label=True))


def blind_pairs(rows: Rows, prompts: Mapping[str, str]) -> list[Pair]:
    """About one pair for two responses, made blind to the labels. Every response is in one."""
    pairs = list(_paired(rows, prompts, 2, by_label=False))
    met = {name for pair in pairs for name in (pair.id, pair.first.id, pair.second.id)}
    partners = {(pair.first.context, pair.first.domain): pair.first for pair in pairs}
    for row in rows:
        if row.id not in met:
            other = partners.get((row.context, row.domain))
            odd = pairs_of(Rows([row, other]))[0] if other else Pair(row.id, "", row, row, math.nan)
            pairs.append(replace(odd, group=prompts[row.context]))
    return pairs


def _paired(
    rows: Iterable[Row], prompts: Mapping[str, str], size: int, *, by_label: bool
) -> Iterator[Pair]:
    """Within blocks of `size` responses to a context. Lone responses meet within their domain."""
    groups: dict[tuple[str, str | None], list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.context, row.domain].append(row)
    blocks: list[list[Row]] = []
    alone: dict[str | None, list[Row]] = defaultdict(list)
    for (_, domain), group in groups.items():
        if len(group) == 1 and not group[0].is_pair:
            alone[domain] += group
            continue
        if len(group) > size:  # files are often sorted by system or by label
            group.sort(key=lambda row: digest(row.responses))
        blocks += [group[start : start + size] for start in range(0, len(group), size)]
    for block in (*blocks, *alone.values()):
        for pair in pairs_of(Rows(block), by_label=by_label):
            yield replace(pair, group=prompts[pair.first.context])
