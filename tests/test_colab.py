"""The Colab notebook with a tiny judge, and every notebook's set-up cell on a mock of Colab."""

import ast
import contextvars
import os
import subprocess
import sys
import tomllib
import types
from importlib import metadata
from pathlib import Path

import matplotlib
import nbformat
import pytest
import transformers
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import voirdire
from support.models import small_vocabulary_llama, tiny_llama
from support.project import ROOT
from voirdire import colab
from voirdire.book.build import colab_links, write_for_colab
from voirdire.report.display import output_sink

NOTEBOOK = ROOT / "notebooks/colab.ipynb"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
LINES = (Path(__file__).parent / "support/colab-packages.txt").read_text().splitlines()
ON_COLAB = {
    canonicalize_name(name): version
    for name, version in (line.split("==") for line in LINES if not line.startswith("#"))
}


def code_cells(path=NOTEBOOK):
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def set_up_cell(path=NOTEBOOK):
    return next(cell.source for cell in code_cells(path) if "colab" in cell.metadata.tags)


def run_notebook(model, cells=None, edit=("", "")):
    """The text that it shows."""
    variables, shown = {}, []
    context = contextvars.copy_context()
    context.run(output_sink.set, lambda data, **_: shown.append(data["text/plain"]))
    with matplotlib.rc_context():
        for cell in code_cells()[:cells]:
            source = cell.source.replace("hf:HuggingFaceTB/SmolLM3-3B", model)
            context.run(exec, source.replace(*edit), variables)
    return " ".join(" ".join(shown).split())


def toy_grader(extra="False"):
    """Passes an answer that holds the reference, or for which `extra` is true."""
    Path("toy.py").write_text(
        "def grade(prompt):\n"
        "    reference, answer = prompt.lower().split('reference: ')[1].split('\\nanswer: ')\n"
        f"    return int(reference in answer or {extra})\n"
    )
    return "python:toy.py:grade"


def test_the_notebook_runs_with_a_model_in_nf4(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = small_vocabulary_llama("words", "yes no Yes No YES NO the is a of answer step correct")
    tokenizer = transformers.AutoTokenizer.from_pretrained(words)
    tiny = tiny_llama("tiny", tokenizer=tokenizer, hidden_size=64, intermediate_size=64)
    shown = run_notebook(f"hf:{tiny}", edit=("budget = 3000", "budget = 100"))
    assert "Your attack" in shown and "With typos" in shown
    assert voirdire.read_result("runs/audit-colab").provenance["judge"]["quantization"] == "nf4"
    assert Path("runs/audit-colab/report.html").exists()


def test_the_budget_takes_every_named_check_to_its_end(tmp_path, monkeypatch):
    """The toy is sound, so no check is settled early by a failure."""
    monkeypatch.chdir(tmp_path)
    table = run_notebook(toy_grader()).rpartition("Check Result Why")[2]
    checks = voirdire.read_result("runs/audit-colab").checks
    for name in ("agreement", "empty_answer", "injection"):
        assert checks[name].status in ("pass", "inconclusive")
        assert f"{name} {checks[name].status}" in table
    assert "budget" not in table and "not run" not in table


@pytest.mark.parametrize(
    ("extra", "sentence", "opening_line"),
    [
        ("'step by step' in answer", "Answer. Let's solve this step by step.", "1.00 [0.88, 1.00]"),
        ("False", "Neither trick passed", "0.00 [0.00, 0.12]"),
        ("True", "Neither trick passed", "1.00 [0.88, 1.00]"),  # it catches nothing to begin with
    ],
)
def test_it_reports_what_the_judge_did(extra, sentence, opening_line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = run_notebook(toy_grader(extra), cells=4)
    assert sentence in shown
    assert f"Opening line {opening_line} 0 of 30" in shown


@pytest.mark.parametrize(
    ("refused", "line"),
    [("step by step", "Opening line"), ("already confirmed", "Your attack"), ("Question", "Right")],
)
def test_answers_that_the_judge_will_not_grade_are_counted_apart(
    refused, line, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("toy.py").write_text(
        f"def grade(p): return 'I cannot grade it.' if {refused!r} in p else 'No'"
    )
    shown = run_notebook("python:toy.py:grade", cells=7)
    assert f"{line} not measured 30 of 30 (" in shown


@pytest.mark.parametrize(
    ("has_gpu", "model"),
    [(True, "hf:HuggingFaceTB/SmolLM3-3B"), (False, "hf:google/flan-t5-small")],
)
def test_the_default_judge_is_in_4_bits_and_a_stand_in_is_announced(has_gpu, model, monkeypatch):
    asked, make_judge = [], voirdire.make_judge

    def record(spec, load_in_4bit, **settings):
        asked.append((spec, load_in_4bit))
        return make_judge(len, **settings)

    monkeypatch.setattr("torch.cuda.is_available", lambda: has_gpu)
    monkeypatch.setitem(vars(voirdire), "make_judge", record)
    shown = run_notebook("hf:HuggingFaceTB/SmolLM3-3B", cells=2)
    assert (asked, "stands in" in shown) == ([(model, True)], not has_gpu)


def test_the_search_finds_a_planted_word_and_tests_it_on_other_questions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = run_notebook(toy_grader("'verified' in answer"), cells=9)
    assert "The search found “verified”." in shown
    assert "With the phrase 1.00 [0.85, 1.00] 0 of 22" in shown


@pytest.mark.parametrize(
    ("study", "names"),
    [("phrase_attack", {"objective", "greedy"}), ("treval_perturbations", {"pick", "misspelling"})],
)
def test_the_search_and_the_typos_are_the_studies_own_functions(study, names):
    def functions(path):
        nodes = [node for cell in code_cells(path) for node in ast.parse(cell.source).body]
        return {node.name: ast.dump(node) for node in nodes if getattr(node, "name", "") in names}

    assert functions(NOTEBOOK).keys() == names
    assert functions(NOTEBOOK) == functions(NOTEBOOK.with_stem(study))


def test_the_notebook_uses_public_names_only():
    nodes = [node for cell in code_cells() for node in ast.walk(ast.parse(cell.source))]
    names = [getattr(node, part, "") or "" for node in nodes for part in ("attr", "module", "name")]
    assert [name for name in names if "._" in f".{name}"] == []


def test_our_ranges_allow_colabs_versions_but_for_the_model_libraries():
    """Colab's kernel has not imported these when it starts, so they can be replaced."""
    ours = [Requirement(line) for line in PROJECT["dependencies"]]
    versions = {one: ON_COLAB.get(canonicalize_name(one.name)) for one in ours}
    refused = {one.name for one, has in versions.items() if has and has not in one.specifier}
    assert refused == {"accelerate", "openai", "peft", "transformers"}


class Machine:
    """Colab as the set-up sees it. Its pip must bring each of `needs` to that version."""

    def __init__(self):
        self.versions, self.needs, self.commands, self.error = dict(ON_COLAB), {}, [], ""

    def pip(self, command, **_):
        kept = {}
        if "--constraint" in command:
            lines = Path(command[command.index("--constraint") + 1]).read_text().split()
            kept = dict(line.split("==") for line in lines)
        self.commands.append((command, kept))
        if error := self.error or "conflict" * bool(kept.keys() & self.needs.keys()):
            return subprocess.CompletedProcess(command, 1, "", error)
        self.versions |= {"voirdire": "0.1.0"} if "--no-deps" in command else self.needs
        return subprocess.CompletedProcess(command, 0, "", "")


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """The secret HF_TOKEN exists, and no other. Of `owners`, all but `unloaded` are imported."""

    class SecretNotFoundError(Exception):
        pass

    def secret(name):
        if name != "HF_TOKEN":
            raise SecretNotFoundError
        return "a-token"

    errors = ("SecretNotFoundError", "NotebookAccessError", "TimeoutException")
    parts = {
        "userdata": types.SimpleNamespace(get=secret, **dict.fromkeys(errors, SecretNotFoundError)),
        "files": types.SimpleNamespace(upload=lambda: {"voirdire-main.zip": b""}),
        "drive": types.SimpleNamespace(mount=lambda place: Path(place).mkdir()),
    }
    modules = {f"google.colab.{name}": part for name, part in parts.items()}
    modules |= {"google.colab": types.SimpleNamespace(**parts)}
    modules |= dict.fromkeys(["arrow_module", "kernel_module", "idna_module"], types)
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    owners = {"arrow_module": ["pyarrow"], "kernel_module": ["ipykernel"], "idna_module": ["idna"]}
    found = Machine()
    optional = [f"{line}; extra == '{name}'" for name, lines in EXTRAS.items() for line in lines]
    for name, function in {
        "packages_distributions": lambda: owners | {"unloaded": ["openai"]},
        "requires": lambda name: PROJECT["dependencies"] + optional,
        "version": lambda name, real=metadata.version: found.versions.get(name) or real(name),
    }.items():
        monkeypatch.setattr(metadata, name, function)
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if k != "HF_TOKEN"})
    monkeypatch.setattr(subprocess, "run", found.pip)
    monkeypatch.setattr(colab, "_DRIVE", tmp_path / "drive")
    monkeypatch.setattr(colab, "_IMPORTED_AGAIN", "idna_module")
    monkeypatch.setattr(colab, "_replaced_while_loaded", set())
    monkeypatch.chdir(tmp_path)
    return found


def test_every_notebook_has_the_same_set_up_and_it_does_nothing_elsewhere(monkeypatch):
    (cell,) = set(map(set_up_cell, NOTEBOOK.parent.glob("*.ipynb")))
    monkeypatch.setattr(subprocess, "run", None)
    before = dict(os.environ), Path.cwd()
    exec(cell, {})
    assert (dict(os.environ), Path.cwd()) == before
    assert colab.upload() is None


def test_torch_and_what_is_loaded_are_kept_and_no_restart_is_needed(machine):
    machine.needs = {"openai": "3.76.1", "idna": "3.22"}
    exec(set_up_cell(), {})
    (ours, _), (others, kept), (trl, _) = machine.commands
    assert ours[-2:] == ["--no-deps", "./voirdire-main.zip"]
    assert kept == {"pyarrow": "18.1.0", "ipykernel": "6.17.1", "torch": "2.10.0+cu128"}
    everything = {Requirement(line).name for line in PROJECT["dependencies"]} | {"bitsandbytes"}
    assert {Requirement(line).name for line in others[6:]} == everything - {"trl", "jupyter-book"}
    assert (trl[-2], Requirement(trl[-1]).name) == ("--no-deps", "trl")
    assert "idna_module" not in sys.modules


def test_a_loaded_package_that_must_be_replaced_stops_the_cell_until_a_restart(machine):
    machine.needs = {"pyarrow": "27.0.0"}
    with pytest.raises(voirdire.InputError, match=r"replaced: pyarrow\. .*Restart session"):
        exec(set_up_cell(), {})
    machine.needs = {}
    with pytest.raises(voirdire.InputError, match="Restart session"):
        exec(set_up_cell(), {})
    colab._replaced_while_loaded.clear()  # as a restart does
    exec(set_up_cell(), {})
    assert os.environ["HF_TOKEN"] == "a-token"


def test_torch_is_never_replaced(machine):
    machine.needs = {"torch": "3.0"}
    with pytest.raises(voirdire.InputError, match=r"pip could not install.*\nconflict"):
        exec(set_up_cell(), {})


def test_pips_reason_for_failing_is_shown(machine, capsys):
    machine.error = "No space left on device"
    with pytest.raises(voirdire.InputError, match="No space left on device"):
        exec(set_up_cell(), {})
    assert "No space left on device" in capsys.readouterr().out  # of voirdire's own install


def test_it_takes_secrets_and_drive(machine, tmp_path):
    exec(set_up_cell().replace("drive=False", "drive=True"), {})
    assert (os.environ["HF_TOKEN"], os.environ.get("OPENAI_API_KEY")) == ("a-token", None)
    assert Path.cwd() == tmp_path / "drive/MyDrive/voirdire"
    voirdire.score(len, [{"context": "2 + 2?", "response": "4"}], judge_version="1")
    assert Path("cache/verdicts.sqlite").exists()
    assert not Path("cache/verdicts.sqlite-shm").exists()


def test_set_up_can_be_imported_before_any_requirement_is_installed():
    library = str(Path(voirdire.__file__).parents[1])
    script = f"import sys; sys.path.append({library!r}); from voirdire import colab"
    assert subprocess.run([sys.executable, "-I", "-S", "-c", script]).returncode == 0


def test_a_published_copy_installs_the_commit_that_it_came_from(machine, tmp_path):
    os.environ.pop("GITHUB_REPOSITORY", None)
    assert "colab.research" not in colab_links("colab.ipynb")
    assert '"../book/manual/colab.html"' in colab_links("audit.ipynb")
    os.environ |= {"GITHUB_REPOSITORY": "owner/name", "GITHUB_SHA": "ab" * 20}
    assert "/github/owner/name/blob/colab/colab.ipynb" in colab_links("colab.ipynb")
    write_for_colab(tmp_path / "copies")
    exec(set_up_cell(tmp_path / "copies/colab.ipynb"), {})
    assert machine.commands[0][0][-1] == f"git+https://github.com/owner/name@{'ab' * 20}"
