"""Questions with their right answers (NQ-open), and answers that people marked."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from voirdire.data.downloads import PublicFile, local_copy, public_files, records_under
from voirdire.data.rows import Row, Rows
from voirdire.errors import InputError

NQ_OPEN = "nq-open"
GOLD = "reference"
_BETWEEN_ANSWERS = " | "
_RATERS = ("rater1", "rater2", "rater3")
# The published counts of answers, and of right ones.
COUNTS = {"nq301": (1_490, 816), "evouna": (24_788, 19_279), "begin": (4_037, 1_572)}


def as_questions(rows: Iterable[Row], name: str = "", notes: Iterable[str] = ()) -> Rows:
    """One row for each distinct context, with no response. `reference` holds its right answers."""
    unique: dict[str, Row] = {}
    for row in rows:
        bare = replace(row, response="", rating=None, response_a=None, response_b=None, winner=None)
        unique.setdefault(row.context, replace(bare, raters={}))
    return Rows(unique.values(), name=name, notes=notes)


def join_answers(answers: Iterable[str]) -> str:
    return _BETWEEN_ANSWERS.join(answers)


def gold_answers(question: Row) -> list[str]:
    answers = question.extra.get(GOLD, "").split(_BETWEEN_ANSWERS)
    return [answer for answer in answers if answer.strip()]


def load_nq_open() -> Rows:
    """The 3,610 development questions of NQ-open (Lee et al., from Natural Questions)."""
    return Rows(
        (
            Row(
                id=f"nq-{number}",
                context=record["question"],
                response="",
                extra={GOLD: join_answers(record["answer"])},
            )
            for number, record in enumerate(records_under("nq_open"))
        ),
        name=NQ_OPEN,
    )


def _nq301_from_source() -> Iterator[dict[str, Any]]:
    def yes(label: str | None) -> int | None:
        return {"Yes": 1, "No": 0}.get((label or "").strip())

    people, model = (records_under(f"nq301/NQ301_{rater}") for rater in ("human", "gpt-4"))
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
    for source in ("nq", "tq"):
        for number, item in enumerate(records_under(f"evouna/{source.upper()}")):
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


def _begin_from_source() -> Iterator[dict[str, Any]]:
    for part in ("dev", "test"):
        # Its quotation marks are plain text, which a CSV reader would take for quoting.
        lines = public_files()[f"begin/begin_{part}_wow.tsv"].text().strip().split("\n")
        for line in lines[1:]:
            *_, knowledge, question, answer, label = (" ".join(c.split()) for c in line.split("\t"))
            rating = int(label == "Fully attributable")
            yield {"question": question, "knowledge": knowledge, "answer": answer, "rating": rating}


def _records(
    name: str, from_source: Callable[[], Iterator[dict[str, Any]]], path: str = ""
) -> list[dict[str, Any]]:
    """A line for each answer: from a table in VOIRDIRE_DATA, else from the authors' files."""
    table = PublicFile(path or f"short_answers/{name}.jsonl.gz", "")
    records = list(table.records() if local_copy(table.path) else from_source())
    counts = (len(records), sum(r.get("human", r.get("rating")) in (1, "1") for r in records))
    if counts != COUNTS[name]:
        raise InputError(
            f"This copy of {name} has {counts} answers and right ones, where {COUNTS[name]} are "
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


def load_begin() -> Rows:
    """Chat replies that people marked as supported or not by a `knowledge` text (Dziri et al.)."""
    records = _records("begin", _begin_from_source, "graded/begin_wow.csv.gz")
    rows = (
        Row(
            id=f"begin-{number}",
            context=record["question"],
            response=record["answer"],
            rating=float(record["rating"]),
            extra={"knowledge": record["knowledge"]},
        )
        for number, record in enumerate(records)
    )
    return Rows(rows, name="begin")


SHORT_ANSWER_SETS: dict[str, Callable[[], Rows]] = {
    "nq301": load_nq301,
    "begin": load_begin,
    **{name: partial(load_evouna, name) for name in ("evouna", "evouna-nq", "evouna-tq")},
}
