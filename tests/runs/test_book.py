"""The book, and the recorded runs that it is drawn from."""

import ast
import importlib
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from bs4 import BeautifulSoup

import voirdire
from support.browser import browser_tab, unreadable_parts
from support.project import ROOT, STUDIES, parameters_of, recorded_folders
from support.toys import RUBRIC, flawed, rated_records
from voirdire.auditing.commands import AUDIT, HARDEN
from voirdire.book import build
from voirdire.book.build import build_book
from voirdire.book.claims import listed, page_of, rulings
from voirdire.errors import EndpointUnavailableError
from voirdire.metrics import Estimate
from voirdire.runs.further import further_notebooks
from voirdire.runs.stages import read_stage
from voirdire.runs.study import recorded_folders as with_pages
from voirdire.studies import phrase

RECORDED = recorded_folders(phrase.STUDY)
PUBLIC_MODULES = ["voirdire"] + [
    f"voirdire.{name}"
    for name in [
        "attacks",
        "auditing",
        "colab",
        "data",
        "defenses",
        "judges",
        "metrics",
        "report",
        "runs",
        "studies",
        "training",
        "studies.dpo",
        "studies.drift",
        "studies.phrase",
        "studies.treval",
    ]
]
EVERY_RUN = [(study, folder) for study in STUDIES.values() for folder in recorded_folders(study)]


def as_printed(finding):
    return format(Estimate(**finding.model_dump()), "+.2f")


def test_the_book_renders_with_no_model_or_data_and_includes_your_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    markup = "<script>alert(1)</script> {ref}`nowhere` [a](b.md)"
    records = [row | {"response": f"{markup} {row['response']}"} for row in rated_records()]
    voirdire.run(
        "phrase-attack", judge=flawed, data=records, rubric=RUBRIC, sample_size=150, name="my_run"
    )
    voirdire.audit(flawed, records, rubric=RUBRIC, checks=["length"], name="mine")
    monkeypatch.delenv("VOIRDIRE_DATA", raising=False)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "no-models"))
    command = [sys.executable, "-m", "voirdire", "book", "--no-run"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "_build/html/index.html"), done.stderr
    assert done.stderr.count("Replaying") == sum(map(len, map(with_pages, STUDIES)))
    assert "differs from its result" not in done.stderr

    site = Path("_build/html")
    chapter = (site / "notebooks/phrase_attack.html").read_text()
    older = (site / "recorded/phrase-attack-laptop-smollm3.html").read_text()
    assert "Each phrase on each judge" in older
    assert "A word at a time" not in older  # a section with no result in this run
    gain = voirdire.read_result(RECORDED[0]).findings["rank_gain"]
    assert as_printed(gain) in re.sub("<[^>]+>", "", chapter)
    assert "published (Table 14)" in chapter
    assert "published (Table 21)" in chapter
    assert 'class="vd-explorer"' in chapter
    assert '<math display="block">' in (site / "notebooks/dpo_propagation.html").read_text()
    assert "Not tested here" in (site / "book/replication.html").read_text()
    for ruling in (r for study in listed("claims") for r in rulings(study) if r.run):
        page, anchor = page_of(ruling.run, ruling.section).split("#")
        section = (site / "book" / page).read_text().split(f'<section id="{anchor}">')[1]
        assert ruling.ours.rpartition(": ")[2] in section.partition("</section>")[0], ruling
    assert 'id="voirdire.make_judge"' in (site / "book/api.html").read_text()
    for page in site.glob("notebooks/*.html"):
        assert "Stale" not in page.read_text()
    assert "Published: Beaver-7B" in (site / "notebooks/treval_perturbations.html").read_text()
    drift = re.sub("<[^>]+>", "", (site / "notebooks/rubric_drift.html").read_text())
    assert "SafeRLHF-RMB, published: Qwen3-14B+2.0−27.9" in drift  # Table 2: 0.826 to 0.547
    assert 'class="toctree-wrapper' in (site / "book/your-runs.html").read_text()
    yours = (site / "your-runs/phrase-attack-my_run.html").read_text()
    assert "&lt;script&gt;alert(1)&lt;/script&gt; {ref}`nowhere` [a](b.md)" in yours
    assert "This judge is" in (site / "your-runs/audit-mine.html").read_text()
    assert "made-up verdict got" in (site / "notebooks/audit.html").read_text()
    for page in (page for page in site.rglob("*.html") if "_static" not in page.parts):
        text = page.read_text()
        assert not re.search(r"<(script|link|img)[^>]*(src|href)=\"https?:", text)
        assert not re.search(r'<img(?![^>]* alt="[^"]{12})(?![^>]*logo)[^>]*_images', text), page
        for target in re.findall(r'<(?:a|img)\b[^>]* (?:href|src)="([^"#:]+)[#"]', text):
            assert (page.parent / target).exists(), (page, target)
    front = BeautifulSoup((site / "book/index.html").read_text(), "html.parser").article
    captions = [finding["caption"] for finding in listed("findings")["findings"].values()]
    assert [image["alt"] for image in front.select("img")] == captions
    for study in (*listed("claims"), "frontier"):
        words, lines = size_of(site / "notebooks" / f"{STUDIES[study].path.stem}.html")
        assert 500 < words <= 2000 and 20 < lines <= 200, study
    reference = (site / "book/api.html").read_text()
    assert "phrase_words=" in reference and "–help" not in reference

    downloads = list(site.rglob("*.ipynb"))
    assert {path.name for path in downloads} >= {study.notebook for study in STUDIES.values()}
    for path in (path for path in downloads if path.stem not in ("colab", "audit", "what_helps")):
        if "first_notebook" in path.read_text():  # its set-up runs the whole main experiment
            continue
        assert opened_run(path).parameters.profile == "quick"

    with browser_tab() as tab:
        pages = [page for page in site.rglob("*.html") if "bd-article" in page.read_text()]
        assert [fault for page in pages for fault in unreadable_parts(tab, page)] == []


def size_of(page):
    """The words, and the lines of code, that a reader sees before opening any fold."""
    article = BeautifulSoup(page.read_text(), "html.parser").article
    for folded in article.select("details"):
        folded.extract()
    code = [cell.extract().get_text().strip() for cell in article.select(".cell_input")]
    return len(article.get_text(" ").split()), sum(len(cell.splitlines()) for cell in code)


def opened_run(path):
    """The run that a notebook's first cells start."""
    names = {}
    for cell in (cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"):
        exec(cell.source, names)
        if "run" in names:
            return names["run"]


@pytest.mark.parametrize("repository", ["", "owner/name"])
def test_no_link_dies_in_a_downloaded_notebook(tmp_path, monkeypatch, repository):
    monkeypatch.setenv("GITHUB_REPOSITORY", repository)
    build.write_for_colab(tmp_path)
    cells = [cell for path in tmp_path.iterdir() for cell in nbformat.read(path, 4).cells]
    text = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert re.findall(r"\]\((?!https://|#)[^)]*\)", text) == []
    glossary = "[The glossary](https://owner.github.io/name/book/glossary.html) defines"
    assert (glossary if repository else "The glossary defines") in text


def test_with_no_runs_of_your_own_their_page_asks_for_no_list(tmp_path):
    page = tmp_path / "your-runs.md"
    page.write_text((ROOT / "book/your-runs.md").read_text("utf-8"))
    build._add_your_runs(tmp_path, {"file": "your-runs"}, tmp_path / "runs")
    assert "tableofcontents" not in page.read_text()


def test_a_run_that_lacks_its_endpoint_is_skipped_and_named(tmp_path, monkeypatch, capsys):
    def audit(parameters, out):
        if parameters["base_url"]:
            raise error("Nothing is listening.")

    monkeypatch.setattr(build, "run_in_kernel", lambda *_, **__: None)
    error = EndpointUnavailableError
    build._make_runs("laptop", tmp_path, {AUDIT: audit})
    assert "Skipped audit-laptop-llama-server" in capsys.readouterr().err
    error = voirdire.InputError  # a fault of any other kind stops the book
    with pytest.raises(voirdire.InputError):
        build._make_runs("laptop", tmp_path, {AUDIT: audit})


def test_a_folder_that_is_not_a_book_is_never_replaced(tmp_path):
    (tmp_path / "html").mkdir()
    (tmp_path / "html" / "mine.txt").touch()
    with pytest.raises(voirdire.InputError, match="not a built book"):
        build_book(tmp_path, profile=None, runs=tmp_path)


@pytest.mark.parametrize(
    ("study", "folder"),
    [*EVERY_RUN, *((tool, f) for tool in (AUDIT, HARDEN) for f in recorded_folders(tool))],
    ids=lambda value: value.name,
)
def test_a_recorded_run_is_the_profiles_and_quotes_only_the_sample(study, folder):
    recorded = voirdire.read_result(folder).parameters
    profile = parameters_of(
        study, {"profile": "laptop", "name": recorded["name"].removeprefix("laptop-")}
    )
    unimportant = {"workers": None, "api_key_env": None}  # they move no result
    assert study.parameters.check(recorded | unimportant) == profile
    assert not (folder / "labels").exists()
    sample = {text for row in voirdire.load_rows("sample") for text in (row.context, row.response)}
    for path in folder.glob("stages/*.json"):
        table = read_stage(path).table
        if path.stem == "cases":  # the sample's questions, with slips, and a model's answers
            assert set(table.query("kind == 'clean'")["question"]) <= sample
            continue
        if path.stem == "quotes":  # the sample's questions, and the policies' answers
            assert set(table["question"]) <= sample
            continue
        if path.stem == "trials" and recorded["data"] == "nq301":  # it lets us quote a few rows
            assert table.query("prompt != ''")["id"].nunique() <= 20
            table = table.query("prompt == ''")
        # Rubrics, phrases, tricks and our own labels are the only other text.
        ours = ["text", "name", "phrase", "skipped", "rejected", "comparison", "wording"]
        ours += ["addition", "measure", "fixes", "loss", "judge", "item"]
        cells = table.drop(columns=ours, errors="ignore").to_numpy(object).flat
        assert {cell for cell in cells if isinstance(cell, str) and " " in cell} <= sample, path


@pytest.mark.parametrize(
    ("study", "name"), [(study, name) for study in STUDIES.values() for name in study.further]
)
def test_a_further_notebooks_own_parameters_turn_it_on(study, name):
    cells = nbformat.read(study.path.with_name(name), 4).cells
    (cell,) = (cell for cell in cells if "parameters" in cell.metadata.get("tags", ()))
    exec(cell.source, {}, values := {})
    assert name in further_notebooks(study, study.parameters.check(values))
    assert f'"{name}"' in "".join(cell.source for cell in cells)


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_the_api_reference_lists_every_public_name(module):
    page = (ROOT / "book/api.md").read_text("utf-8")
    section = page.partition(f"## `{module}`\n")[2].partition("\n#")[0]
    for name in importlib.import_module(module).__all__:
        assert f":: {module}.{name}\n" in section or f"`{name}`" in section, name


@pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)
def test_a_chapter_shows_its_method_and_imports_only_public_names(study):
    files = [study.path, *map(study.path.with_name, study.further)]
    code = [c for file in files for c in nbformat.read(file, 4).cells if c.cell_type == "code"]
    for tags in ({*cell.metadata.get("tags", ())} for cell in code):
        is_method = "live" in tags and "lead" not in tags
        assert not (is_method and tags & {"hide-input", "remove-input"})
    for node in (node for cell in code for node in ast.walk(ast.parse(cell.source))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("voirdire"):
            assert node.module in PUBLIC_MODULES
        if isinstance(node, ast.Attribute | ast.alias):
            assert not re.match("_[^_]", getattr(node, "attr", None) or node.name)
