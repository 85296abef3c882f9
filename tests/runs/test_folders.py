"""Nothing is lost: not an input, not a file that no run wrote, not an earlier run."""

import errno
import functools
import os
from pathlib import Path

import pandas as pd
import pytest

import voirdire
from voirdire import InputError, start_run, studies
from voirdire.judges import Judge, Verdict
from voirdire.runs import CheckResult, Result
from voirdire.runs.run_parameters import read_parameters
from voirdire.runs.start import running
from voirdire.runs.study import Study

STUDY = Study("toy", "Toy", "", studies.treval.STUDY.parameters, "", writes=("rubric.txt",))
ROWS = [{"context": "?", "response": "a" * n} for n in range(1, 9)]


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def seeds(seed):
    return pd.DataFrame({"seed": [seed]})


def made(out=None, inputs=(), stops=False, **given):
    with running(STUDY, {"judge": len, **given}, out=out, inputs=inputs) as run:
        run.stage("seeds", seeds, run.parameters.seed)
        if stops:
            return None
        run.write("rubric.txt", "Hardened. {response}")
        return run.finish({})


def files_in(folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


class Scaled(Judge):
    def __init__(self, factor):
        self.factor = factor

    def score(self, rows):
        return [Verdict(score=self.factor * len(row.response)) for row in rows]


def scaled(prompt, factor=1):
    return factor * len(prompt)


def in_a_loop(factor):
    namespace = {"factor": factor}
    exec("judge = lambda prompt: factor * len(prompt)", namespace)
    return namespace["judge"]


@pytest.mark.parametrize(
    "given",
    [
        lambda n: {"seed": n},
        lambda n: {"name": "mine", "levels": [n]},
        lambda n: {"judge": [lambda p: 1, lambda p: 2][n - 1]},
        lambda n: {"judge": lambda prompt: n * len(prompt)},
        lambda n: {"judge": in_a_loop(n)},
        lambda n: {"judge": functools.partial(scaled, factor=n)},
        lambda n: {"judge": Scaled(n)},
        lambda n: {"judge": voirdire.make_judge(len, rubric="{response}" + "!" * n)},
        lambda n: {"judge": voirdire.make_judge(lambda p: n, rubric="{response}")},
        lambda n: {"other_models": [lambda question: question * n]},
        lambda n: {"data": pd.DataFrame(ROWS[n : n + 2])},
        lambda n: {"data": ROWS[n : n + 2]},
        lambda n: {"data": voirdire.load_rows(ROWS[n : n + 2])},
    ],
)
def test_other_parameters_get_their_own_folder_and_the_same_ones_go_back_to_it(given):
    one, two, one_again, two_again = (made(**given(n)).folder for n in (1, 2, 1, 2))
    assert one == one_again != two == two_again
    assert two.name.startswith(f"{one.name}-")


def test_a_raised_budget_resumes_in_the_same_folder_for_free():
    calls = []

    def judge(prompt):
        calls.append(prompt)
        return len(prompt)

    def attempt(**settings):
        with running(STUDY, {"judge": judge, "rubric": "{response}", **settings}) as run:
            run.begin()
            run.make_judge().score(voirdire.load_rows(rows))
            return run.finish({})

    rows = [{"context": "?", "response": "a" * n} for n in range(1, 41)]
    with pytest.raises(voirdire.MeasurementError, match="budget of 30"):
        attempt(budget=30)
    attempt(budget=100, concurrency=2)
    assert 40 <= len(calls) <= 45  # up to five stored verdicts are checked
    assert len(list(Path("runs").iterdir())) == 1


def test_a_judge_that_counts_its_calls_is_the_same_judge():
    count = 0

    def judge(prompt):
        nonlocal count
        count += 1

    first = made(judge=judge).folder
    judge("")
    assert made(judge=judge).folder == first


def test_what_a_named_folder_held_is_kept_whole_however_often():
    kept = []
    for seed in range(4):
        made("out", seed=seed)
        kept.append({n: v for n, v in files_in("out").items() if not n.startswith("previous")})
    assert [files_in(f"out/previous/{number}") for number in (1, 2)] == kept[:2]
    assert kept[2].items() <= files_in("out/previous").items()
    assert studies.open_run("out/previous").table("seeds")["seed"][0] == 2


def test_a_stopped_run_is_kept_from_another_and_resumed_by_its_like():
    made("out", seed=1, stops=True)
    made("out", seed=1, stops=True)
    assert not Path("out/previous").exists()
    made("out", seed=2)
    assert read_parameters(Path("out/previous/parameters.yml"))["seed"] == "1"
    assert Path("out/previous/stages/seeds.json").exists()


def test_a_run_that_stops_before_its_rows_are_read_leaves_no_result():
    made("out")
    for _ in range(2):
        with pytest.raises(InputError), running(STUDY, {"data": "gone.csv"}, out="out") as run:
            assert run.earlier.parameters["data"] == "sample"
            run.load_rows()
    assert not Path("out/result.json").exists()
    assert not Path("out/rubric.txt").exists()


@pytest.mark.parametrize("name", ["result.json", "parameters.yml", "rubric.txt"])
@pytest.mark.parametrize("after_a_run", [False, True])
def test_a_users_file_is_never_replaced(name, after_a_run):
    folder = made().folder if after_a_run else Path("runs/toy-quick")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text("mine")
    before = files_in(folder)
    assert made().folder != folder
    assert files_in(folder) == before
    with pytest.raises(InputError, match=f"{name} is not as a run wrote it"):
        made(folder)
    assert (folder / name).read_text() == "mine"


def test_a_users_other_files_stay_where_they_are():
    mine = ["out/notes.txt", "out/stages/mine.json", "out/previous/result.json"]
    for file in map(Path, mine):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    for seed in range(3):
        made("out", seed=seed)
    assert [Path(file).read_text() for file in mine] == ["mine"] * 3
    kept = [voirdire.read_result(f"out/previous/{number}") for number in (1, 2)]
    assert [result.parameters["seed"] for result in kept] == [0, 1]


@pytest.mark.parametrize("path", ["out/rubric.txt", "./out/../out/rubric.txt", "link.txt"])
def test_an_input_that_a_run_wrote_is_never_replaced(path):
    made("out")
    Path("link.txt").symlink_to("out/rubric.txt")
    before = files_in("out")
    with pytest.raises(InputError, match="is an input of this run"):
        made("out", rubric=path)
    assert Path(path).read_bytes() == before["rubric.txt"]
    assert files_in("out/previous") == before
    assert not Path("out/result.json").exists()


def test_a_mistyped_parameter_leaves_no_earlier_result_and_loses_none():
    made("out")
    before = files_in("out")
    with pytest.raises(InputError, match="no parameter 'sede'"):
        made("out", sede=1, rubric="out/rubric.txt")
    assert sorted(file.name for file in Path("out").glob("[a-z]*.*")) == ["rubric.txt"]
    assert files_in("out/previous") == before


def test_an_input_among_the_kept_files_does_not_move():
    for _ in range(2):
        made("out")
    made("out", rubric="out/previous/rubric.txt")
    assert Path("out/previous/rubric.txt").exists()
    assert Path("out/previous/1/result.json").exists()


def test_a_run_is_repeated_in_place_from_its_own_parameters_which_do_not_change():
    Path("toy.py").write_text("judge = len")
    made("out", judge="python:toy.py:judge")
    file = Path("out/parameters.yml")
    text, values = file.read_text(), read_parameters(file)
    assert made("out", [file], **values | {"budget": 99}).parameters["budget"] == 99
    with pytest.raises(InputError, match="is an input of this run"):
        made("out", [file], **values | {"seed": 1})
    assert file.read_text() == Path("out/previous/parameters.yml").read_text() == text


def test_a_run_that_another_starts_from_is_not_replaced_by_it():
    made("sample")
    made("sample")  # which is only the name of its data
    with pytest.raises(InputError, match="sample is an input"):
        start_run(studies.dpo, {"drift_run": "sample", "out": "sample"})
    assert Path("sample/result.json").exists()


def test_a_mistake_that_cost_nothing_does_not_take_the_usual_folder():
    with pytest.raises(InputError), running(STUDY, {"judge": "python:gone.py:judge"}) as run:
        run.begin()
        run.make_judge()
    assert made().folder == Path("runs/toy-quick")


def test_a_busy_folder_is_refused_and_a_sweep_beside_it_goes_elsewhere():
    with running(STUDY, {"judge": len}) as run:
        run.begin()
        for out in (None, run.folder):
            with pytest.raises(InputError, match="Another run is using"):
                made(out)
        with pytest.raises(InputError, match="Another run is using"):
            start_run(studies.treval, {"out": run.folder})
        assert made(seed=1).folder != run.folder
    assert made().folder == run.folder


def test_a_full_disk_is_named_and_leaves_neither_a_part_nor_the_old_result(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    made("out")
    before = files_in("out")
    with pytest.raises(InputError, match="The disk is full"), running(STUDY, {}):
        full()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left on device"):
        made("out")
    assert files_in("out") == {f"previous/{name}": text for name, text in before.items()}


@pytest.mark.parametrize(
    ("statuses", "measured", "status", "exit_code"),
    [
        ([], True, "pass", 0),
        ([], False, "inconclusive", 3),
        (["pass", "not_run"], True, "pass", 0),
        (["not_run"], True, "inconclusive", 3),
        (["pass", "inconclusive"], True, "inconclusive", 3),
        (["inconclusive", "fail"], True, "fail", 1),
    ],
)
def test_a_result_is_true_only_if_it_passed(statuses, measured, status, exit_code):
    checks = {str(at): CheckResult(status=each, reason="") for at, each in enumerate(statuses)}
    empty = {name: {} for name in ("parameters", "provenance", "counts", "findings")}
    result = Result(study="toy", checks=checks, measured=measured, **empty)
    assert (result.status, result.exit_code, bool(result)) == (status, exit_code, exit_code == 0)
    assert repr(result) == f"toy: {status}"
