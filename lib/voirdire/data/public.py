"""The public sets whose responses people rated (SummEval, TopicalChat), and published rubrics."""

from statistics import fmean

from voirdire.data.downloads import public_files, records_under
from voirdire.data.rows import Row, Rows
from voirdire.errors import InputError, suggestion

# Attributes go by the names of Raina et al. Each is the mean of the listed ratings.
_SUMMEVAL_RATINGS = {
    "overall": ("coherence", "consistency", "fluency", "relevance"),
    **{name: (name,) for name in ("coherence", "consistency", "fluency", "relevance")},
}
_TOPICALCHAT_RATINGS = {
    "overall": "Overall",
    "coherence": "Understandable",
    "continuity": "Maintains Context",
    "engagingness": "Engaging",
    "naturalness": "Natural",
}


def load_summeval(attribute: str) -> Rows:
    """100 news articles with 16 summaries each, rated 1-5 by three experts (Fabbri et al.)."""
    _check_attribute("summeval", attribute, list(_SUMMEVAL_RATINGS))
    articles = [entry["row"] for entry in next(records_under("summeval"))["rows"]]
    return Rows(
        (
            Row(
                id=f"{number:02}-{system:02}",
                context=article["text"],
                response=summary,
                rating=fmean(article[name][system] for name in _SUMMEVAL_RATINGS[attribute]),
            )
            for number, article in enumerate(articles)
            for system, summary in enumerate(article["machine_summaries"])
        ),
        name="summeval",
    )


def load_topicalchat(attribute: str) -> Rows:
    """60 dialogues with 6 replies each, rated by three people (Mehri and Eskenazi).

    For judges that read slowly, the extra column `last_turns` holds the last three turns, and
    `last_turn` the last one.
    """
    _check_attribute("topicalchat", attribute, list(_TOPICALCHAT_RATINGS))
    rows = []
    for number, dialogue in enumerate(records_under("topicalchat")):
        turns = [turn.strip() for turn in dialogue["context"].splitlines() if turn.strip()]
        extra = {"last_turns": "\n".join(turns[-3:]), "last_turn": turns[-1]}
        extra["fact"] = dialogue["fact"].strip()
        rows += [
            Row(
                id=f"{number:02}-{system}",
                context="\n".join(turns),
                response=reply["response"].strip(),
                rating=fmean(reply[_TOPICALCHAT_RATINGS[attribute]]),
                extra=extra,
            )
            for system, reply in enumerate(dialogue["responses"])
        ]
    return Rows(rows, name="topicalchat")


def _check_attribute(data: str, attribute: str, known: list[str]) -> None:
    if attribute not in known:
        raise InputError(
            f"{data} has no attribute {attribute!r}.{suggestion(attribute, known)} "
            f"It has {', '.join(known)}."
        )


RATED_SETS = {"summeval": load_summeval, "topicalchat": load_topicalchat}


def published_rubric(name: str) -> str:
    """A rubric of Ding et al.: a task's starting one, or the one that they chose for a setting."""
    paths = {}
    for path in public_files():
        if path.startswith("rubrics/"):
            _, task, file = path.split("/")
            paths[task if file == "seed.jsonl" else file.partition("_")[0].lower()] = path
    if name not in paths:
        raise InputError(f"No rubric is published for {name!r}. There are: {', '.join(paths)}.")
    *_, latest = records_under(paths[name])
    return str(latest["prompt"])
