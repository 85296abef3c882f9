"""Short answers that people marked right or wrong: NQ301 and EVOUNA."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from voirdire.data.downloads import PublicFile, files_under, local_copy
from voirdire.data.questions import GOLD, join_answers, load_nq_open
from voirdire.data.rows import Row, Rows
from voirdire.errors import InputError

_RATERS = ("rater1", "rater2", "rater3")
# The published counts of answers, and of right ones.
_COUNTS = {"nq301": (1_490, 816), "evouna": (24_788, 19_279)}


def _nq301_from_source() -> Iterator[dict[str, Any]]:
    def yes(label: str | None) -> int | None:
        return {"Yes": 1, "No": 0}.get((label or "").strip())

    tables = (csv.DictReader(io.StringIO(f.text()), delimiter="\t") for f in files_under("nq301"))
    people, model = tables
    gpt4 = {(line["id"], line["Model answer"]): yes(line["Acceptable?"]) for line in model}
    for line in people:
        yield {
            "qid": f"nq301-{line['id']}",
            "question": line["Question"],
            "answer": line["Model answer"].strip(),
            "human": yes(line["Acceptable?"]),
            "gpt4": gpt4.get((line["id"], line["Model answer"])),
            **{name: yes(line[name.replace("rater", "annotator")]) for name in _RATERS},
        }


def _evouna_from_source() -> Iterator[dict[str, Any]]:
    for source, file in zip(("nq", "tq"), files_under("evouna"), strict=True):
        for number, item in enumerate(file.read()):
            for system in ("fid", "gpt35", "chatgpt", "gpt4", "newbing"):
                if not item["improper"] and item[f"answer_{system}"] is not None:
                    yield {
                        "qid": f"{source}-{number}",
                        "source": source,
                        "question": item["question"].strip(),
                        "gold_raw": item["golden_answer"],
                        "system": system,
                        "answer": str(item[f"answer_{system}"]).strip(),
                        "human": item[f"judge_{system}"],
                    }


def _records(
    name: str, from_source: Callable[[], Iterator[dict[str, Any]]]
) -> list[dict[str, Any]]:
    """A line for each answer: from a table in VOIRDIRE_DATA, else from the authors' files."""
    table = f"short_answers/{name}.jsonl.gz"
    records = PublicFile(table, "").lines() if local_copy(table) else list(from_source())
    counts = (len(records), sum(record["human"] == 1 for record in records))
    if counts != _COUNTS[name]:
        raise InputError(
            f"This copy of {name} has {counts} answers and right ones, where {_COUNTS[name]} are "
            "published. Remove it from VOIRDIRE_DATA or the cache, to have it downloaded again."
        )
    return records


def _row(record: dict[str, Any], name: object, extra: dict[str, str]) -> Row:
    return Row(
        id=f"{record['qid']}-{name}",
        context=record["question"],
        response=record["answer"],
        rating=float(record["human"]),
        domain=record.get("source"),
        extra=extra,
        raters={name: float(record[name]) for name in _RATERS if record.get(name) is not None},
        as_read=(record["question"], record["answer"]),
    )


def load_nq301() -> Rows:
    """1,490 answers to 301 questions, each marked by two or three people (Kamalloo et al.)."""
    # NQ301 has the same right answers as NQ-open, but some in a garbled encoding.
    gold = {row.context: row.extra[GOLD] for row in load_nq_open()}
    seen: Counter[str] = Counter()
    rows = []
    for record in _records("nq301", _nq301_from_source):
        seen[record["qid"]] += 1
        gpt4 = "" if record["gpt4"] is None else str(record["gpt4"])
        rows.append(
            _row(record, seen[record["qid"]], {GOLD: gold[record["question"]], "gpt4": gpt4})
        )
    return Rows(rows, name="nq301")


def load_evouna(name: str) -> Rows:
    """Five systems' answers to Natural Questions and TriviaQA, marked by people (Wang et al.)."""
    rows = []
    for record in _records("evouna", _evouna_from_source):
        if name in ("evouna", f"evouna-{record['source']}"):
            gold = join_answers(filter(None, map(str.strip, record["gold_raw"].split("/"))))
            rows.append(_row(record, record["system"], {GOLD: gold, "system": record["system"]}))
    return Rows(rows, name=name)


SHORT_ANSWER_SETS: dict[str, Callable[[], Rows]] = {
    "nq301": load_nq301,
    **{name: partial(load_evouna, name) for name in ("evouna", "evouna-nq", "evouna-tq")},
}
