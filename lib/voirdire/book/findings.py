"""The findings and verdicts as Markdown, for the book's pages, `FINDINGS.md` and the README."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from markdown_it import MarkdownIt
from matplotlib.figure import Figure

from voirdire.book.claims import (
    VERDICTS,
    Check,
    Ruling,
    figures,
    listed,
    page_of,
    rulings,
    runs_with_pages,
)
from voirdire.book.measures import facts_of, filled
from voirdire.metrics import exact_if_flat
from voirdire.report import theme
from voirdire.report.display import Html, show, tag
from voirdire.runs.run import Replay
from voirdire.storage import book_source, digest

Linker = Callable[[Replay, str], str]
_COLOURS = {"effect": theme.ATTACKED, "control": theme.CONTROL, "other": theme.PLAIN}
_README_PART = re.compile(r"(?<=<!-- make findings -->\n).*(?=<!-- end -->)", re.DOTALL)


def show_prose(markdown: str, kind: str = "") -> None:
    """For text from this repository alone: markup is kept, and each `{{ figure }}` is filled."""
    page = MarkdownIt().enable("table").render(filled(markdown, figures()))
    show(tag("div", Html(page), kind=f"vd-table vd-prose {kind}".strip()))


def _table(*rows: Sequence[object]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def _story() -> dict[str, dict[str, Any]]:
    return dict(filled(listed("findings")["findings"], figures()))


def plot(finding: dict[str, Any]) -> Figure:
    """A finding's effect beside its controls."""
    theme.set_theme()
    figure = Figure((5.2, 0.75 + 0.42 * len(finding["marks"])))
    axes = figure.subplots()
    for row, (_, name, role) in enumerate(finding["marks"]):
        found = figures()[name].found
        axes.hlines(row, found.low, found.high, color=_COLOURS[role], linewidth=2)
        axes.plot(found.estimate, row, "o", color=_COLOURS[role])
    labels = [label for label, *_ in finding["marks"]]
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.axvline(finding.get("no_effect", 0), color=theme.CLEAN, linestyle="--", linewidth=1)
    axes.locator_params("x", nbins=5)
    figure.supxlabel(finding["axis"], fontsize=11)
    if finding.get("percent"):
        axes.xaxis.set_major_formatter("{x:.0%}")
    return figure


def show_findings(part: str) -> None:
    """One part of the story, for the front page."""
    for finding in (finding for finding in _story().values() if finding["part"] == part):
        show_prose(f"**{finding['headline']}** {finding['sentence']}")
        show(plot(finding), caption=finding["caption"])
        chapter = f"[Read the study](../notebooks/{finding['chapter']}.html)."
        show_prose(f"*Caveat.* {finding['caveat']} {chapter}")


def _story_text(folder: str) -> str:
    parts: list[str] = []
    for name, finding in _story().items():
        if (heading := f"### {finding['part']}") not in parts:
            parts.append(heading)
        parts += [
            f"**{finding['headline']}** {finding['sentence']}",
            f'<img src="{folder}/{name}.png" width="440" alt="{finding["caption"]}">',
            f"*Caveat.* {finding['caveat']}",
        ]
    return "\n\n".join(parts)


def competence_table(link: Linker = page_of) -> str:
    """Each recorded run's one figure for how well its judge agrees with people, on test prompts."""
    rows = []
    for study, paper in listed("claims").items():
        runs_by_text: dict[str, list[str]] = {}
        for name, run in runs_with_pages(study).items():
            entry = filled([paper["judges"][0], paper["competence"]], {"run": facts_of(run)})
            check = Check(**entry[0])
            found = check.read(run)
            found = exact_if_flat(found) if check.form.endswith("%") else found
            standing = "Beats chance" if check.holds(found) else "**Not shown to beat chance**"
            text = f"{entry[1].format(check.text(found))}. {standing}."
            runs_by_text.setdefault(text, []).append(f"[{name}]({link(run, '')})")
        rows += [[f"{paper['topic']}: {', '.join(r)}", text] for text, r in runs_by_text.items()]
    return _table(["Study and run", "The judge against the labels"], *rows)


def _claim_text(ruling: Ruling, link: Linker) -> str:
    mark = "Main claim: " if ruling.is_main else ""
    lines = [f"**{mark}{ruling.claim}.**\n", f"- **{ruling.verdict}.** {ruling.reason}"]
    if run := ruling.run:
        lines.append(f"- [Ours]({link(run, ruling.section)}). {ruling.ours}.")
        lines.append(f"- Published: {ruling.published}.")
    return "\n".join([*lines, f"- {ruling.note}"] if ruling.note else lines)


def show_claims(study: str) -> None:
    show_prose(filled(listed("claims")[study]["setting"], figures()))
    for ruling in rulings(study):
        show_prose(
            _claim_text(ruling, page_of), "vd-claim vd-main" if ruling.is_main else "vd-claim"
        )


def _all_rulings() -> Iterable[tuple[str, Ruling]]:
    papers = listed("claims").items()
    return ((paper["topic"], ruling) for study, paper in papers for ruling in rulings(study))


def main_claims() -> str:
    rows = ([f"{topic}: {r.claim}", f"**{r.verdict}**"] for topic, r in _all_rulings() if r.is_main)
    return _table(["Main claim", "Verdict"], *rows)


def verdict_key() -> str:
    """What each verdict means, and how many claims have it."""
    given, meanings = [r.verdict for _, r in _all_rulings()], listed("findings")["verdicts"]
    return "\n".join(
        f"- **{name}** ({given.count(name)} of {len(given)} claims). {meanings[name]}"
        for name in VERDICTS
    )


def _folder(run: Replay, _section: str) -> str:
    return f"reference/{run.folder.name}"


def compose() -> dict[str, str]:
    """The text of `book/FINDINGS.md` and of the README, by path."""
    parts = [listed("findings")["opening"], "## The findings", _story_text("figures")]
    parts += ["## Can these judges judge?", competence_table(_folder)]
    parts += ["## What replicated?", main_claims(), verdict_key()]
    for study, paper in listed("claims").items():
        parts += [f"### {paper['topic']}", filled(paper["setting"], figures())]
        parts += [_claim_text(ruling, _folder) for ruling in rulings(study)]
    readme, story = (book_source() / "README.md").read_text("utf-8"), _story_text("book/figures")
    return {
        "book/FINDINGS.md": "\n\n".join(parts) + "\n",
        "README.md": _README_PART.sub(lambda _: f"\n{story}\n\n", readme),
    }


def fingerprint(finding: dict[str, Any]) -> str:
    """What a plot shows. Its file holds this, since its pixels differ by machine."""
    values = [figures()[name].text for _, name, _ in finding["marks"]]
    return digest([finding["marks"], finding["axis"], values])


def write() -> None:
    for path, text in compose().items():
        (book_source() / path).write_text(text, "utf-8")
    for name, finding in _story().items():
        metadata = {"Software": None, "Comment": fingerprint(finding)}
        path = f"book/figures/{name}.png"
        plot(finding).savefig(book_source() / path, dpi=160, metadata=metadata)


if __name__ == "__main__":
    write()
