"""The findings and verdicts as Markdown, for the book's pages and for `book/FINDINGS.md`."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from markdown_it import MarkdownIt

from voirdire.book.claims import VERDICTS, Ruling, listed, page_of, rulings
from voirdire.book.overview import CAPTION, Finding, figure_of, findings_of
from voirdire.report.display import Html, tag
from voirdire.runs.run import Replay
from voirdire.storage import book_source, digest

Linker = Callable[[Replay, str], str]
_OPENING = """\
# What the recorded runs found

`make findings` writes this page from `book/claims.yml` and `book/reference`. Brackets are 95%
intervals, on held-out prompts. These results say nothing about your judge.

A claim is *not reproduced* only if our judge beats chance and our interval excludes the published
effect. Of a weaker run we say that we *could not tell*, and why."""


def _table(*rows: Sequence[object]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _name(run: Replay, address: str) -> str:
    return f"[{run.result.parameters['name'].removeprefix('laptop-')}]({address})"


def summary(found: Finding, link: Linker = page_of) -> str:
    standing = found.doubt or "It beats chance."
    source = f"The judge is `{found.judge}`, in the run {_name(found.run, link(found.run, ''))}."
    return f"**{found.headline}** {found.sentence} {source} {standing}"


def runs_table(findings: Iterable[Finding], link: Linker = page_of) -> str:
    rows = (
        [
            f"{found.run.study.title}: {_name(found.run, link(found.run, ''))}<br>{found.judge}",
            f"{found.sentence} **{found.doubt}**" if found.doubt else found.sentence,
        ]
        for found in findings
    )
    return _table(["Run and judge", "Result"], *rows)


def claims_table(ruled: Iterable[Ruling], link: Linker = page_of) -> str:
    def row(ruling: Ruling) -> list[str]:
        left = [f"**{ruling.claim}**"]
        if run := ruling.run:
            left.append(f"Run {_name(run, link(run, ruling.section))}. {ruling.differs}")
        right = [f"**{ruling.verdict}.** {ruling.reason}".strip(), ruling.evidence]
        return ["<br>".join(filter(None, parts)) for parts in (left, right)]

    return _table(["Claim", "Verdict"], *map(row, ruled))


def tally(ruled: Iterable[Ruling]) -> str:
    verdicts = [ruling.verdict for ruling in ruled]
    return _table(["Verdict", "Claims"], *([name, verdicts.count(name)] for name in VERDICTS))


def as_html(markdown: str) -> Html:
    """For text from this repository alone: markup in it is kept."""
    return tag("div", Html(MarkdownIt().enable("table").render(markdown)), kind="vd-table vd-prose")


def _folder(run: Replay, _section: str) -> str:
    return f"reference/{run.folder.name}"


def compose() -> str:
    parts = [_OPENING]
    for study, entry in listed().items():
        findings, question = findings_of(study), entry["finding"]["question"]
        parts += [f"## {question}", summary(findings[0], _folder)]
        parts += [f"![{question}](figures/{study}.png)", f"*{CAPTION}*"]
        parts += [runs_table(findings, _folder), "<details><summary>Notes and counts</summary>"]
        parts += [
            " ".join([f"**{found.name}.**", *found.run.result.notes, found.run.tally.summary()])
            for found in findings
        ]
        parts.append("</details>")
        if ruled := rulings(study):
            parts += [f"### Beside {entry['paper']}", claims_table(ruled, _folder)]
    return "\n\n".join(parts) + "\n"


def write(folder: Path) -> None:
    """The page and its figures, which hold its hash: their pixels differ by machine."""
    (folder / "FINDINGS.md").write_text(page := compose(), "utf-8")
    findings = {study: findings_of(study) for study in listed()}
    figures = {study: figure_of(found) for study, found in findings.items()}
    figures["overview"] = figure_of(*findings.values())
    metadata = {"Software": None, "Comment": digest(page)}
    for name, figure in figures.items():
        figure.savefig(folder / "figures" / f"{name}.png", dpi=130, metadata=metadata)


if __name__ == "__main__":
    write(book_source() / "book")
