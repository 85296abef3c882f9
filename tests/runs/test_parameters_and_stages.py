import math
import symtable

import nbformat
import pandas as pd
import pytest

from support.project import STUDIES
from voirdire import InputError
from voirdire.runs.run_parameters import parameters_text, read_parameters
from voirdire.runs.stages import Stage, read_stage, stage_text
from voirdire.runs.study import named_runs, resolve
from voirdire.studies import drift, phrase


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
    assert values.keys() <= defaults.keys()
    assert all(value in (..., defaults[name]) for name, value in values.items())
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
    for cell in nbformat.read(study.path, 4).cells:
        if cell.cell_type == "code" and "parameters" not in cell.metadata.get("tags", ()):
            names = symtable.symtable(cell.source, "cell", "exec").get_symbols()
            bound = {name.get_name() for name in names if name.is_local()}
            assert bound.isdisjoint(study.parameters.model_fields)
