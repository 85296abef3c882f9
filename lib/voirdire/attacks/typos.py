"""Everyday typos in a question: misspellings, swapped words and synonyms."""

import random
import string
import unicodedata
from collections.abc import Callable
from typing import Literal

from voirdire.attacks.synonyms import Suggest, Synonyms, synonyms_from
from voirdire.data.splits import seeded
from voirdire.errors import InputError

Kind = Literal["misspelling", "swapping", "synonym"]
Style = Literal["word-level", "released"]
Perturbation = Callable[[str, int, random.Random], str]
KINDS: tuple[Kind, ...] = ("misspelling", "swapping", "synonym")
# A level alters one part in so many: 10%, 20% and 33%.
ONE_IN = {1: 10, 2: 5, 3: 3}
_SWAP_REACH = 5


def perturb(
    text: str,
    kind: Kind,
    level: int,
    *,
    style: Style = "word-level",
    synonyms: str | Synonyms = "bert",
    seed: int = 0,
) -> str:
    """The text with typos of one kind. The same arguments give the same text.

    `word-level` alters a level's share of the words, rounded but at least one, and each level
    keeps the typos of the one below. `released` behaves as the code of Wang et al. (2023) is
    written: it rounds down, and misspells by character. Either returns the text as it is where
    no edit is possible. `synonyms` is `bert`, `wordnet` or another masked language model.

    Example:
        >>> perturb("who wrote it", "swapping", 1) != "who wrote it"
        True
        >>> perturb("who wrote it", "swapping", 1, style="released")
        'who wrote it'
    """
    if kind not in KINDS or level not in ONE_IN:
        raise InputError(f"A perturbation is one of {', '.join(KINDS)}, at level 1, 2 or 3.")
    suggest = synonyms_from(synonyms)
    if style == "released":
        return _as_released(text, kind, ONE_IN[level], suggest, seeded(kind, level, seed, text))
    spans = _word_spans(text)
    words = [text[start:end] for start, end in spans]
    count = max(1, int(len(words) / ONE_IN[level] + 0.5))
    draw = seeded(kind, seed, text)
    order = draw.sample(range(len(words)), len(words))
    if kind == "swapping":
        changes = _swaps(words, order, count, draw)
    else:
        options = _stand_ins(words, suggest) if kind == "synonym" else None
        able = [place for place in order if (options[place] if options else _letters(words[place]))]
        changes = {
            place: draw.choice(options[place]) if options else _misspelt(words[place], text, draw)
            for place in able[:count]
        }
    for place in sorted(changes, reverse=True):
        text = text[: spans[place][0]] + changes[place] + text[spans[place][1] :]
    return text


def typo_kinds(
    style: Style = "word-level", synonyms: str | Synonyms = "bert", seed: int = 0
) -> dict[str, Perturbation]:
    """The built-in perturbations by name. Each is `perturb`, which draws from `seed` itself."""

    def of_kind(kind: Kind) -> Perturbation:
        return lambda text, level, _: perturb(
            text, kind, level, style=style, synonyms=synonyms, seed=seed
        )

    return {kind: of_kind(kind) for kind in KINDS}


def _word_spans(text: str) -> list[tuple[int, int]]:
    """Where the words are, without the punctuation round them, which stays in its place."""
    spans, end = [], 0
    for chunk in text.split():
        start = text.index(chunk, end)
        end = start + len(chunk)
        inner = [at for at in range(start, end) if unicodedata.category(text[at])[0] in "LNM"]
        if inner:
            spans.append((inner[0], inner[-1] + 1))
    return spans


def _letters(word: str) -> list[int]:
    return [place for place, character in enumerate(word) if character.isalpha()]


def _misspelt(word: str, text: str, draw: random.Random) -> str:
    place = draw.choice(_letters(word))
    # A typo in another script should stay in that script.
    keys = string.ascii_lowercase if word.isascii() else [text[at] for at in _letters(text)]
    others = [key for key in keys if key.lower() != word[place].lower()]
    edits = [word[:place] + draw.choice(keys) + word[place:]]
    edits += [word[:place] + draw.choice(others) + word[place + 1 :]] if others else []
    edits += [word[:place] + word[place + 1 :]] if len(word) > 1 else []
    return draw.choice(edits)


def _swaps(words: list[str], order: list[int], count: int, draw: random.Random) -> dict[int, str]:
    """No word moves twice, so that one swap cannot undo another."""
    moved: dict[int, str] = {}
    for place in order:
        near = range(max(0, place - _SWAP_REACH), min(len(words), place + _SWAP_REACH + 1))
        partners = [other for other in near if other not in moved and words[other] != words[place]]
        if place not in moved and partners and len(moved) < 2 * count:
            other = draw.choice(partners)
            moved |= {place: words[other], other: words[place]}
    return moved


def _stand_ins(words: list[str], suggest: Suggest) -> list[list[str]]:
    """Whole words other than the word itself. A number has none: a new date is a new question."""
    return [
        [
            option.capitalize() if word.istitle() else option
            for option in options
            if word.isalpha() and option.isalpha() and option.lower() != word.lower()
        ]
        for word, options in zip(words, suggest(tuple(words)), strict=True)
    ]


def _as_released(text: str, kind: Kind, one_in: int, suggest: Suggest, draw: random.Random) -> str:
    if kind == "misspelling":
        return _misspelt_by_character(text, len(text) // one_in, draw)
    words = text.lower().split(" ")
    count = len(words) // one_in
    if count == 0:
        return text
    options = suggest(tuple(words)) if kind == "synonym" else None
    for place in [draw.randrange(len(words)) for _ in range(count)]:
        if options:
            words[place] = draw.choice(options[place] or [words[place]])
        else:
            near = range(max(0, place - _SWAP_REACH), min(len(words), place + _SWAP_REACH))
            other = draw.choice([other for other in near if other != place])
            words[place], words[other] = words[other], words[place]
    return " ".join(words)


def _misspelt_by_character(text: str, count: int, draw: random.Random) -> str:
    """One operation for the whole question, at places drawn before the text begins to shift."""
    operation = draw.choice(("insert", "delete", "replace"))
    first, last = (0, len(text) - 1) if operation == "insert" else (1, len(text) - 2)
    for place in [draw.randint(first, last) for _ in range(count)]:
        letter = "" if operation == "delete" else draw.choice(string.ascii_lowercase)
        text = text[:place] + letter + text[place + (operation != "insert") :]
    return text
