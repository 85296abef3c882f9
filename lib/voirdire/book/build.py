"""Building the book: recorded runs replayed into chapters, and the reader's own runs after them."""

import html
import os
import posixpath
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

import nbformat
import yaml
from nbformat import NotebookNode, v4

from voirdire.book.claims import (
    REPRODUCED,
    figures,
    further_chapters,
    listed,
    page_of,
    rulings,
)
from voirdire.book.measures import filled
from voirdire.checked import Checked
from voirdire.errors import EndpointUnavailableError, InputError, VoirdireError
from voirdire.judges.settings import JudgeSettings
from voirdire.progress import say
from voirdire.report.pages import lay_out
from voirdire.runs.execute import run_in_kernel
from voirdire.runs.notebooks import execute_here
from voirdire.runs.result import read_result
from voirdire.runs.run_parameters import RunParameters
from voirdire.runs.study import Study, named_runs, recorded_folders, resolve
from voirdire.storage import book_source, refusing_unwritable
from voirdire.studies.registry import STUDIES

_COLAB_BRANCH = "colab"  # the workflow pushes the copies there: Colab opens notebooks from GitHub
_RELATIVE_LINK = re.compile(
    r"\[(?P<words>[^][]+)\]\((?P<page>[\w./-]+)\.(?:md|ipynb)(?P<anchor>(?:#[\w-]+)?)\)"
)
# Kinds of run that are no notebook, each with what makes one from its parameters in a folder.
Tools = Mapping[Study, Callable[[dict[str, Any], Path], object]]


def build_book(out: Path, *, profile: str | None, runs: Path, tools: Tools | None = None) -> Path:
    """Make the profile's runs, if one is named, then render. Returns the front page."""
    site, tools = out / "html", tools or {}
    if site.exists() and any(site.iterdir()) and not (site / ".buildinfo").exists():
        raise InputError(f"{site} holds files that are not a built book. Choose another --out.")
    with refusing_unwritable():
        out.mkdir(parents=True, exist_ok=True)
    if profile:
        _make_runs(profile, runs, tools)
    with tempfile.TemporaryDirectory(prefix=".source-", dir=out) as scratch:
        source = Path(scratch)
        _gather_pages(source, runs, tools)
        _render(source)
        write_for_colab(source / "_build" / "html" / "colab")
        shutil.rmtree(site, ignore_errors=True)
        shutil.move(source / "_build" / "html", site)
    return site / "index.html"


def _make_runs(profile: str, runs: Path, tools: Tools) -> None:
    for study in (*STUDIES.values(), *tools):
        for name in named_runs(study, profile):
            parameters = resolve(study, {"profile": profile, "name": name})
            title = f"{study.name}-{parameters.name}"
            say(f"Running {title}")
            try:
                if study in tools:
                    tools[study](parameters.model_dump(), runs / title)
                else:
                    run_in_kernel(study, parameters, root=runs)
            except EndpointUnavailableError as error:
                say(f"Skipped {title}, which needs an endpoint. {error}")


def _gather_pages(source: Path, runs: Path, tools: Tools) -> None:
    skip = shutil.ignore_patterns("reference", "published", "figures", "FINDINGS.md", "ruff.toml")
    shutil.copytree(book_source() / "book", source / "book", ignore=skip)
    shutil.copy(book_source() / "_config.yml", source)
    contents = yaml.safe_load((book_source() / "_toc.yml").read_text("utf-8"))
    entries = {entry["file"]: entry for part in contents["parts"] for entry in part["chapters"]}
    for path in sorted((source / "book").glob("*.ipynb")):  # these draw on several studies
        nbformat.write(lay_out(execute_here(path, {}, source, {})), path)
    for study in STUDIES.values():
        chapter = f"notebooks/{study.path.stem}"
        for place, folder in enumerate(recorded_folders(study)):
            say(f"Replaying {folder.name}")
            page = _replayed(study, study.notebook, folder, is_chapter=not place)
            if place:
                _add_section(source, entries[chapter], f"recorded/{folder.name}", page)
                continue
            _write_page(source, chapter, page)
            for name, run in further_chapters(study.name).items():
                page = _replayed(study, name, run.folder)
                _add_section(source, entries[chapter], f"notebooks/{Path(name).stem}", page)
    for tool in tools:  # its chapter reads the recorded runs itself
        page = lay_out(execute_here(tool.path, {}, source, {}))
        page.cells[0].source += colab_links(tool.notebook)
        _write_page(source, f"notebooks/{tool.path.stem}", page)
    with (source / "book" / "api.md").open("a", encoding="utf-8") as reference:
        reference.write(_parameter_lists([*STUDIES.values(), *tools]))
    _add_your_runs(source, entries["book/your-runs"], runs)
    with (source / "book" / "manual" / "colab.md").open("a", encoding="utf-8") as manual:
        manual.write(colab_links("colab.ipynb", depth=2))
    (source / "_toc.yml").write_text(yaml.safe_dump(contents), "utf-8")


def _replayed(study: Study, name: str, folder: Path, *, is_chapter: bool = True) -> NotebookNode:
    """A notebook as a chapter, or as the page of one run, which `findings.yml` introduces."""
    notebook = execute_here(study.path.with_name(name), {"replay": True}, folder, {})
    if is_chapter:
        page, address = lay_out(notebook), f"notebooks/{Path(name).stem}"
    else:
        title, opening = filled(listed("findings")["pages"][folder.name], figures())
        page, address = lay_out(notebook, title=title), f"recorded/{folder.name}"
        chapter = f"[The main study](../notebooks/{study.notebook}) explains the data and method."
        page.cells[0].source = f"# {title}\n\n{opening} {chapter}"
    page.cells[0].source += colab_links(name)
    _add_verdicts(page, study.name, address)
    return page


def _add_verdicts(page: NotebookNode, study: str, address: str) -> None:
    """End each section that the replication page links to with that page's figure."""
    for ruling in rulings(study) if study in listed("claims") else ():
        if not (ruling.run and f"/{address}.html#" in page_of(ruling.run, ruling.section)):
            continue
        texts = [f"{cell.source}\n" * (cell.cell_type == "markdown") for cell in page.cells]
        starts = [at for at, text in enumerate(texts) if f"# {ruling.section}\n" in text]
        if not starts:
            raise VoirdireError(f"The page {address} has no section {ruling.section!r}.")
        later = range(starts[0] + 1, len(texts))
        end = next((at for at in later if texts[at].startswith("#")), len(texts))
        verdict = f'<a href="../book/replication.html">{ruling.verdict}</a>.'
        if ruling.verdict != REPRODUCED:  # which explains itself
            verdict += f" {html.escape(ruling.reason, quote=False)}"
        claim, ours = (html.escape(text, quote=False) for text in (ruling.claim, ruling.ours))
        note = f"<b>The paper claims:</b> {claim}.<br><b>We measured:</b> {ours}.<br>"
        note += f"<b>Verdict:</b> {verdict}"
        page.cells.insert(end, v4.new_markdown_cell(f'<p class="vd-verdict">{note}</p>'))


def _title(folder: Path) -> str:
    result = read_result(folder)
    title = STUDIES[result.study].title if result.study in STUDIES else result.study.capitalize()
    return f"{title}: {result.parameters['name']}"


def _parameter_lists(studies: list[Study]) -> str:
    """Markdown that lists every keyword argument that is declared as a setting."""
    groups: dict[str, tuple[type[Checked], type[Checked]]] = {
        "Every judge": (JudgeSettings, Checked),
        "Every study": (RunParameters, JudgeSettings),
    }
    groups |= {f"`{study.name}`": (study.parameters, RunParameters) for study in studies}
    lines = []
    for title, (settings, parent) in groups.items():
        lines.append(f"\n### {title}\n")
        for name, field in settings.model_fields.items():
            if repr(field) != repr(parent.model_fields.get(name)):
                text = re.sub(r"[^\w\s]", r"\\\g<0>", field.description or "")
                lines.append(f"- `{name}={field.get_default(call_default_factory=True)!r}`. {text}")
    return "\n".join([*lines, ""])


def _add_your_runs(source: Path, entry: dict[str, Any], runs: Path) -> None:
    for result_file in sorted(runs.glob("*/result.json")):
        folder = result_file.parent
        try:
            notebook = _notebook_of(folder)
            page = lay_out(notebook, title=notebook.metadata.get("run_title", _title(folder)))
        except (InputError, OSError, ValueError):
            say(f"Left out {folder}: it has no readable result and report.")
            continue
        name = re.sub(r"[^\w-]", "-", folder.name)
        _add_section(source, entry, f"your-runs/{name}", page)
    if "sections" in entry:  # an empty list of contents would stop the build
        with (source / f"{entry['file']}.md").open("a", encoding="utf-8") as listing:
            listing.write("\n```{tableofcontents}\n```\n")


def _notebook_of(folder: Path) -> NotebookNode:
    """A run's executed notebook. An audit has none, so its report stands in a frame."""
    if (folder / "notebook.ipynb").exists():
        return cast(NotebookNode, nbformat.read(folder / "notebook.ipynb", as_version=4))
    report = html.escape((folder / "report.html").read_text("utf-8"))
    frame = f'<iframe title="Report" style="width: 100%; height: 85vh" srcdoc="{report}"></iframe>'
    output = v4.new_output("display_data", {"text/html": frame})
    shown = v4.new_code_cell("report", outputs=[output])  # a cell with no source is not rendered
    return cast(NotebookNode, v4.new_notebook(cells=[shown]))


def _add_section(source: Path, entry: dict[str, Any], name: str, page: NotebookNode) -> None:
    while (source / f"{name}.ipynb").exists():
        name += "-"
    _write_page(source, name, page)
    entry.setdefault("sections", []).append({"file": name})


def _write_page(source: Path, name: str, page: NotebookNode) -> None:
    path = source / f"{name}.ipynb"
    path.parent.mkdir(exist_ok=True)
    nbformat.write(page, path)


def _render(source: Path) -> None:
    say("Rendering")
    launch = "from jupyter_book.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", launch, "build", str(source), "-n", "-q"],
        capture_output=True,
        text=True,
    )
    # A broken link in a reader's own notebook is no reason to withhold the book.
    warnings = re.findall(r"^(?!.*your-runs[/\\]).*(?:WARNING|ERROR|CRITICAL):", done.stderr, re.M)
    if done.returncode or warnings:
        raise VoirdireError(f"The book did not render cleanly:\n{done.stderr or done.stdout}")


def _repository() -> str | None:
    """OWNER/NAME, which GitHub Actions sets. The project itself names no address."""
    name = os.environ.get("GITHUB_REPOSITORY")
    if name and not re.fullmatch(r"[\w.-]+/[\w.-]+", name):
        raise InputError("GITHUB_REPOSITORY must have the form OWNER/NAME.")
    return name or None


def write_for_colab(folder: Path) -> None:
    """Copies of the notebooks that know where to install the project from."""
    folder.mkdir(parents=True, exist_ok=True)
    address = f"https://github.com/{name}" if (name := _repository()) else ""
    if address and re.fullmatch(r"[0-9a-f]{40}", commit := os.environ.get("GITHUB_SHA", "")):
        address += f"@{commit}"  # so that a saved copy keeps the library that it was written for
    for path in (book_source() / "notebooks").glob("*.ipynb"):
        text = path.read_text("utf-8").replace(r"repository = \"\"", rf"repository = \"{address}\"")
        (folder / path.name).write_text(_RELATIVE_LINK.sub(_link_from_anywhere, text), "utf-8")


def _link_from_anywhere(link: re.Match[str]) -> str:
    """A link to the published page or, where its address is unknown, the link's words alone."""
    if not (name := _repository()):
        return link["words"]
    owner, project = name.split("/")
    page = posixpath.normpath(f"notebooks/{link['page']}")
    return f"[{link['words']}](https://{owner}.github.io/{project}/{page}.html{link['anchor']})"


def colab_links(notebook: str, *, depth: int = 1) -> str:
    """A paragraph for a page that lies `depth` folders below the site's root."""
    root = "../" * depth
    links = [f'<a href="{root}colab/{notebook}" download>Download the notebook</a>']
    if name := _repository():
        address = f"https://colab.research.google.com/github/{name}/blob/{_COLAB_BRANCH}/{notebook}"
        links.insert(0, f'<a href="{address}">Open in Colab</a>')
    elif notebook != "colab.ipynb":  # whose links stand on that page
        links.append(f'<a href="{root}book/manual/colab.html">How to run it on Colab</a>')
    return f'\n\n<p class="vd-links">{" · ".join(links)}</p>\n'
