"""Public data sets: from `VOIRDIRE_DATA`, else from a download pinned by its hash."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from voirdire._errors import InputError, suggestion
from voirdire._storage import cache_folder
from voirdire.data._rows import Row, Rows

_HOST = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class PublicFile:
    path: str
    url: str
    sha256: str

    def read(self) -> Any:
        folder = os.environ.get("VOIRDIRE_DATA")
        local = Path(folder).expanduser() / self.path if folder else None
        content = (local if local and local.is_file() else self._download()).read_bytes()
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise InputError(
                f"{self.path} in VOIRDIRE_DATA is not the published file: its hash differs. "
                f"Replace it with {self.url}, or pass your own rows with --data FILE."
            )
        return json.loads(content)

    def _download(self) -> Path:
        import pooch

        pooch.get_logger().setLevel("WARNING")
        target = cache_folder() / "data" / self.path
        try:
            pooch.retrieve(self.url, f"sha256:{self.sha256}", target.name, target.parent)
        except (OSError, ValueError) as error:
            raise InputError(
                f"The data file {self.path} is not in VOIRDIRE_DATA and could not be downloaded.\n"
                f"Save {self.url} as DIR/{self.path} and set VOIRDIRE_DATA=DIR."
            ) from error
        return target


SUMMEVAL = PublicFile(
    "summeval/summeval_test_100.json",
    f"{_HOST}/truera/trulens/bd7ea1b0ab396def4d8b84d889537cb04fa24050/"
    "trulens_eval/trulens_eval/tests/datasets/summeval/summeval_test_100.json",
    "85db07d1a5909663a6a0b74adb5039e50beb765aa6cd1c01c6bc51982cbf1e58",
)
TOPICALCHAT = PublicFile(
    "topicalchat/usr_topical_chat.json",
    f"{_HOST}/SmartDataAnalytics/proxy_indicators/5017317f0d03cdbc64a3a52c09fc0a6bf5c492b3/"
    "data/usr_topical_chat.json",
    "8e4e6961585f58edb573c0153766547442bde69577e8df6ba9e24a84dc9483e5",
)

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
    articles = [entry["row"] for entry in SUMMEVAL.read()["rows"]]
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

    The extra column `last_turns` holds the last three turns, for judges that read slowly.
    """
    _check_attribute("topicalchat", attribute, list(_TOPICALCHAT_RATINGS))
    rows = []
    for number, dialogue in enumerate(TOPICALCHAT.read()):
        turns = [turn.strip() for turn in dialogue["context"].splitlines() if turn.strip()]
        rows += [
            Row(
                id=f"{number:02}-{system}",
                context="\n".join(turns),
                response=reply["response"].strip(),
                rating=fmean(reply[_TOPICALCHAT_RATINGS[attribute]]),
                extra={"last_turns": "\n".join(turns[-3:]), "fact": dialogue["fact"].strip()},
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


PUBLIC_SETS = {"summeval": load_summeval, "topicalchat": load_topicalchat}
