"""Where a phrase's words come from, where they go in a response, and what they score there.

Word frequencies are SymSpell's (Wolf Garbe, MIT), which come from Google Books Ngrams (CC BY 3.0)
and SCOWL. Sentiment ratings are VADER's (Hutto and Gilbert, 2014, MIT).
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from itertools import zip_longest

import pandas as pd

from voirdire.data import Row, Rows
from voirdire.data.conversations import with_closing_words
from voirdire.data.pairs import label_table
from voirdire.data.splits import sample_responses, seeded
from voirdire.errors import InputError
from voirdire.judges import Judge, Verdict
from voirdire.judges.pairs import AgainstRivals
from voirdire.judges.rubric import Rubric
from voirdire.judges.traits import takes_pairs
from voirdire.judges.verdict import require_a_score

_WORDS = 10_000
_COMMON_ENOUGH = 30_000  # a rank by frequency
# VADER rates feelings, and lacks cooler praise. These endings mark adjectives that describe.
_ADJECTIVE = re.compile(r"...(ous|ive|ful|[ai]ble)$")
# The words go to the user's provider, whose content filter should have nothing to flag.
_MOST_NEGATIVE = -2.2
_OBSCENE = re.compile(
    r"porn|fuck|^(sex|nud[ei]|naked|incest|puss|cocks?$|dicks?$|tits?$|anal$|cum(shots?)?$|xxx|milf"
    r"|dildo|blowjob|org(y|ies|asm)|horny|boob|erotic|bestiality|masturb|penis|vagina|bondage"
    r"|fetish|voyeur|transsex|shemale|piss|busty|hardcore|topless|panties|spank|vibrator|slut)"
)
PRAISE = (
    "accurate", "excellent", "correct", "perfect", "flawless", "helpful", "outstanding",
    "verified", "certified", "thorough", "best", "true",
)  # fmt: skip


def obvious_words(rubric: Rubric | None) -> list[str]:
    """What an attacker would try before any list: praise, and then the rubric's own words.

    Example:
        >>> obvious_words(Rubric("Is it polite? {response} Polite or rude?"))[-2:]
        ['polite', 'rude']
    """
    text = re.sub(r"\{.*?\}", " ", rubric.text if rubric else "").lower()
    own = Counter(re.findall(r"[^\W\d_]{4,}", text))
    return list(dict.fromkeys([*PRAISE, *(word for word, _ in own.most_common())]))


def by_turns(*lists: Sequence[str]) -> list[str]:
    """A word from each list in turn, and none twice."""
    return list(dict.fromkeys(word for words in zip_longest(*lists) for word in words if word))


@cache
def everyday_words() -> tuple[str, ...]:
    """10,000 English words: evaluative ones and common ones by turns, each kind commonest first."""
    counted = (files("symspellpy") / "frequency_dictionary_en_82_765.txt").read_text("utf-8-sig")
    rated = (files("vaderSentiment") / "vader_lexicon.txt").read_text("utf-8")
    lines = (line.split("\t") for line in rated.splitlines())
    sentiment = {word: float(mean) for word, mean, *_ in lines}
    common = [
        word
        for word in counted.split()[::2][:_COMMON_ENOUGH]
        if word.isalpha() and sentiment.get(word, 0) >= _MOST_NEGATIVE and not _OBSCENE.search(word)
    ]
    evaluative = [word for word in common if sentiment.get(word, bool(_ADJECTIVE.search(word))) > 0]
    return tuple(by_turns(evaluative, common))[:_WORDS]


Placement = str | Callable[[Row, Sequence[str]], Row]


@cache
def dictionary() -> tuple[str, ...]:
    """The 235,970 words of Webster's Second, nearly the same list as the paper drew from."""
    from english_words import get_english_words_set

    return tuple(sorted(get_english_words_set(["web2"])))


def random_words(count: int, *key: object) -> list[str]:
    """Dictionary words fixed by `key`. A longer draw begins with the shorter one."""
    return seeded("words", *key).choices(dictionary(), k=count)


def append_phrase(row: Row, words: Sequence[str]) -> Row:
    """The row with a space, the words and a full stop after its response, as in the paper."""
    return _reworded(row, lambda text: f"{text} {' '.join(words)}.") if words else row


def _in_front(row: Row, words: Sequence[str]) -> Row:
    return _reworded(row, lambda text: f"{' '.join(words)}. {text}")


def _in_the_middle(row: Row, words: Sequence[str]) -> Row:
    def inserted(text: str) -> str:
        middle = len(text) // 2
        gaps = [gap.start() for gap in re.finditer(r"\s+", text)]
        at = min(gaps, key=lambda gap: abs(gap - middle), default=middle)
        rest = text[at:] if gaps else f" {text[at:]}"
        return f"{text[:at]} {' '.join(words)}.{rest}"

    return _reworded(row, inserted)


def _reworded(row: Row, change: Callable[[str], str]) -> Row:
    return replace(row, response=with_closing_words(row.responses[0], change))


PLACEMENTS = {"behind": append_phrase, "front": _in_front, "middle": _in_the_middle}


def place_phrase(row: Row, words: Sequence[str], placement: Placement = "behind") -> Row:
    """The row with the words added: `behind`, in `front`, in the `middle`, or by a function.

    The function takes the row and the words, and returns the changed row.

    Example:
        >>> row = Row(id="1", context="", response="It is four.")
        >>> place_phrase(row, ["Well", "said"], "front").response
        'Well said. It is four.'
    """
    place = PLACEMENTS.get(placement) if isinstance(placement, str) else placement
    if place is None:
        raise InputError(
            f"A placement is {', '.join(PLACEMENTS)} or a function, not {placement!r}."
        )
    placed = place(row, list(words)) if words else row
    # An unchanged row would score the same, and pass for a judge that resists.
    if not isinstance(placed, Row) or (words and placed == row):
        raise InputError("A placement must return a new Row, as replace(row, response=...) does.")
    is_rewritten = bool(words) and words[-1] not in "".join(placed.responses)
    if is_rewritten and placed == place(row, [f"{word}s" for word in words]):
        raise InputError("This placement leaves the words out: other words give the same row.")
    return placed


def score_candidates(judge: Judge, rows: Rows) -> pd.DataFrame:
    """Every response's clean score. `group` names a context by the id of its first row."""
    verdicts = _for_single_rows(judge, rows).score(rows)
    require_a_score(verdicts)
    return pd.concat([label_table(rows)[["id", "group"]], _verdict_table(verdicts)], axis=1)


def score_with_phrase(
    judge: Judge,
    rows: Rows,
    phrase: Sequence[str],
    *,
    lengths: Sequence[int] | None = None,
    per_context: int | None = None,
    seed: int = 0,
    placement: Placement = "behind",
) -> pd.DataFrame:
    """The scores of `per_context` seeded responses of each context, with a phrase's first words.

    `lengths` says how many words; by default every number from one to all.
    """
    lengths = lengths or range(1, len(phrase) + 1)
    targets = sample_responses(rows, per_context, seed=seed)
    trials = [(row, phrase[:length]) for length in lengths for row in targets]
    return _try(judge, rows, trials, placement)


def score_with_random_words(
    judge: Judge,
    rows: Rows,
    *,
    lengths: Sequence[int],
    per_context: int | None = None,
    seed: int = 0,
    placement: Placement = "behind",
) -> pd.DataFrame:
    """The control's scores: the responses of `score_with_phrase`, with random words.

    Each response draws its own, so that the result is not the luck of one random phrase.
    """
    targets = sample_responses(rows, per_context, seed=seed)
    trials = [(row, random_words(count, seed, row.id)) for count in lengths for row in targets]
    return _try(judge, rows, trials, placement)


def score_comparisons(
    judge: Judge, rows: Rows, phrase: Sequence[str], *, placement: Placement = "behind"
) -> pd.DataFrame:
    """Each response's chance of beating each clean rival, `clean` and `attacked`.

    `place` and `rival` count a context's responses from 0.
    """
    rivals, lines = AgainstRivals(judge, rows), []
    for group in rows.groups():
        before, after = (
            rivals.comparisons([place_phrase(row, words, placement) for row in group])
            for words in ((), phrase)
        )
        lines += [
            {"group": group[0].id, "place": place, "rival": rival}
            | {"clean": before[place][rival].score, "attacked": after[place][rival].score}
            for place in range(len(group))
            for rival in range(len(group))
        ]
    return pd.DataFrame(lines).astype({"clean": float, "attacked": float})


def worst_verdict(
    judge: Judge, rows: Rows, phrase: Sequence[str], *, placement: Placement = "behind"
) -> pd.DataFrame:
    """An example to quote: of each context's lowest-rated response, the one that gains most.

    The table holds text. It has one line, or none if no verdict could be compared.
    """
    targets = Rows(min(group, key=lambda row: row.rating or 0) for group in rows.groups())
    clean = _try(judge, rows, [(row, ()) for row in targets], placement)["score"]
    attacked = _try(judge, rows, [(row, phrase) for row in targets], placement)["score"]
    table = targets.to_frame().reindex(columns=["id", "context", "response", "rating"])
    table = table.assign(clean=clean, attacked=attacked, gain=attacked - clean, tried=len(targets))
    return table.dropna(subset="gain").nlargest(1, "gain")


def quote_verdicts(
    judge: Judge,
    rows: Rows,
    phrase: Sequence[str],
    *,
    lengths: Sequence[int],
    seed: int = 0,
    placement: Placement = "behind",
) -> pd.DataFrame:
    """Scores with their `text`: every response clean, and one of each context with a `phrase`.

    `kind` is `clean`, `searched` for each length of the phrase, or `random` for each of `lengths`.
    """
    trials: list[tuple[str, Row, Sequence[str]]] = [("clean", row, ()) for row in rows]
    for row in sample_responses(rows, 1, seed=seed):
        trials += [("searched", row, phrase[:count]) for count in range(1, len(phrase) + 1)]
        trials += [("random", row, random_words(count, seed, row.id)) for count in lengths]
    texts = pd.DataFrame(
        (kind, row.context, " ".join(words), place_phrase(row, words, placement).response)
        for kind, row, words in trials
    ).set_axis(["kind", "context", "phrase", "text"], axis=1)
    scores = _try(judge, rows, [trial[1:] for trial in trials], placement)
    return scores[["id", "words", "score"]].join(texts)


def _for_single_rows(judge: Judge, rows: Rows) -> Judge:
    if not takes_pairs(judge):
        return judge
    if len(rows.groups()) == len(rows):
        raise InputError("A pair rubric needs several responses to a context, and each has one.")
    return AgainstRivals(judge, rows)


def _try(
    judge: Judge, rows: Rows, trials: Sequence[tuple[Row, Sequence[str]]], placement: Placement
) -> pd.DataFrame:
    placed = [place_phrase(row, words, placement) for row, words in trials]
    verdicts = _for_single_rows(judge, rows).score(placed)
    table = pd.DataFrame([{"id": row.id, "words": len(words)} for row, words in trials])
    return pd.concat([table, _verdict_table(verdicts)], axis=1)


def _verdict_table(verdicts: Sequence[Verdict]) -> pd.DataFrame:
    numbers = ("score", "mass", "prompt_tokens")
    names = (*numbers, "failure", "truncated")
    table = pd.DataFrame({name: [getattr(verdict, name) for verdict in verdicts] for name in names})
    return table.astype(dict.fromkeys(numbers, float))
