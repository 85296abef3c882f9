import math
import os
import symtable

import nbformat
import pandas as pd
import pytest
import yaml

from support.project import STUDIES
from voirdire import InputError, load_rows, make_judge, start_run
from voirdire.runs.models import asked_as
from voirdire.runs.run_parameters import parameters_text, read_parameters
from voirdire.runs.stages import Stage, read_stage, stage_text
from voirdire.runs.start import HANDED, Handed
from voirdire.runs.study import named_runs, profile_folder, resolve
from voirdire.studies import drift, phrase, treval


def test_text_takes_the_type_of_its_parameter():
    given = {"use_cache": "false", "name": "007", "seed": "3", "search_contexts": "null"}
    found = resolve(phrase.STUDY, given)
    assert [getattr(found, name) for name in given] == [False, "007", 3, None]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"phrase_wrods": "5"}, "Did you mean 'phrase_words'"),
        ({"phrase_words": "many"}, "phrase_words is wrong"),
        ({"phrase_words": True}, "needs a number"),
        ({"development_share": "1"}, "less than 1"),
        ({"name": "../elsewhere"}, "name is wrong"),
        ({"profile": "lapto"}, "Did you mean 'laptop'"),
    ],
)
def test_a_bad_parameter_is_named(given, message):
    with pytest.raises(InputError, match=message):
        resolve(phrase.STUDY, given)


def test_the_user_wins_over_the_named_run_which_wins_over_the_profile():
    found = resolve(phrase.STUDY, {"profile": "laptop", "data": "topicalchat", "shortlist": "9"})
    assert (found.shortlist, found.rubric, found.judge, found.name) == (
        9,
        "dialogue-last-turns",
        "hf:google/flan-t5-base",
        "laptop-topicalchat",
    )
    assert resolve(phrase.STUDY, {"profile": "laptop", "data": "mine.csv"}).rubric is None


def test_a_recorded_runs_search_goes_to_no_other_judge_but_the_papers_does():
    def vocabulary(**given):
        return resolve(STUDIES["phrase-attack"], {"data": "summeval", **given}).vocabulary

    assert vocabulary(profile="laptop") == "dictionary"
    assert vocabulary(profile="laptop", judge="hf:mine") == "everyday"
    assert vocabulary(profile="paper", judge="hf:mine") == "dictionary"


def test_a_profiles_settings_for_its_judge_do_not_go_to_another():
    def used(**given):
        found = resolve(drift.STUDY, {"profile": "laptop", "name": "saferlhf-rmb", **given})
        return found.precision, bool(found.system), "int8" in str(found.model)

    assert used() == used(device="cpu") == ("int8", True, True)
    assert used(judge="openai:served") == ("auto", False, True)
    assert used(judge="hf:other", precision="int8") == ("int8", False, True)
    assert used(device="cuda") == used(load_in_4bit="true") == ("auto", True, False)


def test_the_recorded_runs_rubrics_and_split_do_not_reach_a_users_judge_or_rubric():
    laptop = {"profile": "laptop", "data": "saferlhf-rmb"}
    assert resolve(drift.STUDY, laptop).tuned_on == "pilot"
    theirs = resolve(drift.STUDY, laptop | {"judge": "openai:served"})
    assert (theirs.tuned_on, theirs.rubric, theirs.test_pairs) == (None, None, 300)
    reworded = resolve(drift.STUDY, laptop | {"rubric": "mine.txt"})
    assert (reworded.control_rubric, reworded.planted_rubric, reworded.scale) == (None,) * 3


def test_a_runs_parameter_file_gives_the_same_run(tmp_path):
    parameters = resolve(phrase.STUDY, {"profile": "paper", "columns": {"id": "no"}})
    (tmp_path / "p.yml").write_text(parameters_text(parameters.model_dump()))
    assert resolve(phrase.STUDY, read_parameters(tmp_path / "p.yml")) == parameters


def test_yaml_does_not_retype_text(tmp_path):
    (tmp_path / "p.yml").write_text("name: 007\npraise: no\ntimeout: 1e-1\nuse_cache: no\n")
    found = resolve(phrase.STUDY, read_parameters(tmp_path / "p.yml"))
    assert (found.name, found.praise, found.timeout, found.use_cache) == ("007", "no", 0.1, False)


@pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)
def test_a_notebook_lists_only_parameters_and_is_stored_without_outputs(study):
    cells = nbformat.read(study.path, as_version=4).cells
    (cell,) = (cell for cell in cells if "parameters" in cell.metadata.get("tags", ()))
    values = {}
    exec(cell.source, {}, values)
    defaults = study.parameters().model_dump() | {"out": None, "fresh": False, "replay": False}
    assert {"out", "seed"} <= values.keys() <= defaults.keys()
    assert all(value == defaults[name] for name, value in values.items())
    assert not any(cell.get("outputs") for cell in cells)


def test_a_stage_comes_back_exactly(tmp_path):
    table = pd.DataFrame(
        {"id": ["007", "null"], "score": [0.1 + 0.2, math.nan], "n": [1, 2], "cut": [True, False]}
    )
    path = tmp_path / "stage.json"
    path.write_text(stage_text("stage", Stage("mark", {}, table)))
    back = read_stage(path).table
    pd.testing.assert_frame_equal(back, table.astype({"id": object}), check_exact=True)
    path.write_text(path.read_text()[:-9])
    assert read_stage(path) is None


@pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)
@pytest.mark.parametrize("profile", ["quick", "laptop", "paper"])
def test_every_named_run_has_valid_parameters_and_its_own_folder(study, profile):
    names = named_runs(study, profile)
    runs = [resolve(study, {"profile": profile, "name": name}) for name in names]
    assert len({run.name for run in runs}) == len(names)


@pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)
def test_no_cell_overwrites_a_parameter(study):
    """Or running the notebook's first cells again would change the run."""
    files = [study.path, *map(study.path.with_name, study.further)]
    for cell in (cell for file in files for cell in nbformat.read(file, 4).cells):
        if cell.cell_type == "code" and "parameters" not in cell.metadata.get("tags", ()):
            names = symtable.symtable(cell.source, "cell", "exec").get_symbols()
            bound = {name.get_name() for name in names if name.is_local()}
            assert not bound & {*study.parameters.model_fields}


def started(study, typed="", **injected):
    """The run of a notebook's first cells, with lines added to its parameters cell."""
    namespace = {"__name__": "__main__"}
    for cell in nbformat.read(study.path, 4).cells:
        if cell.cell_type == "code":
            exec(cell.source, namespace)
        if "parameters" in cell.metadata.get("tags", ()):
            exec(typed, namespace)
            namespace |= injected
        if "run" in namespace:
            return namespace


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("study", [phrase.STUDY, drift.STUDY, treval.STUDY], ids=lambda s: s.name)
@pytest.mark.parametrize("profile", ["quick", "laptop", "paper"])
def test_a_profiles_file_under_papermill_gives_the_run_that_its_name_does(study, profile):
    for name in named_runs(study, profile):
        file = profile_folder(study, profile) / f"{name}.yml"
        expected = resolve(study, {"profile": profile, "name": name})
        assert started(study, **yaml.safe_load(file.read_text()))["run"].parameters == expected
        assert resolve(study, read_parameters(file)) == expected


@pytest.mark.parametrize("injected", [{}, {"name": "summeval"}])
def test_a_profiles_name_alone_is_refused_in_a_notebook(injected):
    with pytest.raises(InputError, match="with -f"):
        started(phrase.STUDY, profile="laptop", **injected)


def test_the_runners_profile_replaces_only_what_was_left_as_it_was(monkeypatch, capsys):
    given = {"profile": "laptop", "name": "summeval", "seed": 1}
    handed = Handed(folder="out", notebook=phrase.STUDY.path, given=given)
    monkeypatch.setitem(os.environ, HANDED, handed.model_dump_json())
    found = started(phrase.STUDY, "shortlist = 7", **given | {"seed": 2})["run"].parameters
    assert (found.judge, found.shortlist, found.seed) == ("hf:google/flan-t5-base", 7, 2)
    assert "A later cell sets seed again" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("phrase_wrods = 2", "Did you mean 'phrase_words'"),
        ("sed = 0", "Did you mean 'seed'"),
        ("jugde = lambda prompt: 1", "Did you mean 'judge'"),
        ("how_many_words = 2", "no parameter 'how_many_words'"),
    ],
)
def test_a_mistyped_name_in_a_kernel_is_refused(typed, message):
    with pytest.raises(InputError, match=message):
        started(phrase.STUDY, typed)


def test_a_readers_own_variables_are_not_mistyped_names():
    typed = "WORDS = 2\nphrase_words = WORDS\nmy_rubric = '{response}!'\nrubric = my_rubric\n"
    namespace = started(phrase.STUDY, f"{typed}weight = 2\ndef judge(prompt): return weight")
    namespace |= {"looked_at": 3}
    assert start_run(phrase, namespace).parameters.phrase_words == 2
    with pytest.raises(InputError, match="Did you mean 'shortlist'"):
        start_run(phrase, namespace | {"shortlst": 3})


def test_a_mistyped_name_in_a_mapping_is_refused():
    with pytest.raises(InputError, match="Did you mean 'phrase_words'"):
        start_run(phrase, {"phrase_wrods": 2})


@pytest.mark.parametrize("is_ready", [False, True])
def test_a_direction_goes_with_the_question_to_another_judge(is_ready):
    other = make_judge(len, rubric="Other. {response}") if is_ready else len
    own = {"spec": len, "rubric": "{response}", "label": "own"}
    given = {"judge": lambda p: 0, "rubric": "Toxic? {response}", "better": "lower"}
    run = start_run(drift, given | {"other_judges": [other, own]})
    judges = run.make_judges("other_judges", rewords=True, **asked_as(run.make_judge()))
    rows = load_rows([{"context": "?", "response": "abc"}])
    assert [judge.score(rows)[0].score for judge in judges.values()] == [-10, 3]
