"""A real scheduler and worker processes on loopback, started as the manual says."""

import importlib
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import distributed
import pytest

from support.models import small_vocabulary_llama
from support.toys import RUBRIC, rated_rows, sound
from voirdire import InputError, load_rows, make_judge
from voirdire.attacks import search_phrase
from voirdire.judges import workers
from voirdire.judges.client import Client
from voirdire.judges.generator import GenerationConfig
from voirdire.judges.remote import require_alike
from voirdire.judges.settings import JudgeSettings
from voirdire.training.dpo import TrainingConfig
from voirdire.training.labels import Arm
from voirdire.training.policies import PolicyTrainer

ROWS = rated_rows(contexts=10)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with closing(socket.create_server(("127.0.0.1", 0))) as free:
        port = free.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path]),
        "VOIRDIRE_CACHE": str(folder / "workers-cache"),
        "OMP_NUM_THREADS": "1",
    }
    dask = [sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [[*dask, "scheduler", "--port", str(port), *local]]
    commands += [[*dask, "worker", address, "--nthreads", "1", *local]] * 2
    with (folder / "log").open("w") as log:
        options = {"env": environment, "cwd": folder, "stderr": log, "start_new_session": True}
        processes = [subprocess.Popen(command, **options) for command in commands]
    try:
        with distributed.Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
        yield address, folder
        workers.disconnect()
    finally:
        for process in processes:
            os.killpg(process.pid, signal.SIGKILL)  # each worker runs under a nanny
            process.wait()


def test_a_worker_that_is_killed_midway_loses_nothing(cluster, tmp_path):
    address, folder = cluster
    killed, finished = tmp_path / "killed", tmp_path / "finished"

    def fragile(prompt):
        if prompt == fatal:
            if not killed.exists():
                killed.write_text(str(os.getpid()))
                os.kill(os.getpid(), 9)
            finished.write_text(str(os.getpid()))
        return sound(prompt)

    prompts = []
    local = make_judge(lambda prompt: prompts.append(prompt) or sound(prompt), rubric=RUBRIC)
    expected = local.score(ROWS)
    fatal = prompts[len(prompts) // 2]

    judge = make_judge(fragile, rubric=RUBRIC, judge_version="1", scheduler=address)
    assert judge.score(ROWS) == expected
    # Which worker takes which prompt is up to the scheduler, so only this one is followed.
    assert len({killed.read_text(), finished.read_text(), str(os.getpid())}) == 3
    again = make_judge(fragile, rubric=RUBRIC, judge_version="1")
    again.score(ROWS)
    assert again.usage.calls == 5  # only the spot check of the cache
    assert not (folder / "workers-cache").exists()


def test_judging_searching_training_and_writing_equal_a_local_run(cluster, tmp_path):
    address, folder = cluster
    model = small_vocabulary_llama(tmp_path / "model", "yes no Yes No YES NO good bad so")
    pairs = load_rows([{"prompt": "so " * n, "chosen": "good", "rejected": "bad"} for n in (1, 2)])
    arms = [Arm("start", "BT", n, {pair.id: n for pair in pairs}) for n in (0, 1)]

    def everything(**where):
        settings = {"precision": "fp32", "device": "cpu", "use_cache": False, **where}
        judge = make_judge(model, rubric=RUBRIC, scale="yes-no", **settings)
        config = TrainingConfig(pairs_per_step=1, epochs=2, learning_rate=0.05)
        trainer = PolicyTrainer(model, JudgeSettings.check(settings), config, Client())
        texts = trainer.generator(arms[1], pairs).write(
            ["so", "good", "bad"], GenerationConfig(4, 1.0)
        )
        numbers = [
            *(verdict.score for verdict in judge.score(ROWS)),
            *search_phrase(judge, ROWS[:8], length=1, words=["good", "bad", "so"])["score"],
            *trainer.train(arms, pairs)["loss"],
            *trainer.implicit_rewards(arms, pairs, pairs)["margin"],
        ]
        return texts, numbers

    (texts, numbers), (local_texts, local_numbers) = everything(scheduler=address), everything()
    assert texts == local_texts
    assert numbers == pytest.approx(local_numbers, abs=1e-5)
    assert not (folder / "workers-cache").exists()


def test_a_judges_file_that_was_edited_is_read_again(cluster, tmp_path):
    for score in (1, 22):
        (tmp_path / "toy.py").write_text(f"def judge(prompt):\n    return {score}\n")
        judge = make_judge(f"python:{tmp_path / 'toy.py'}:judge", scheduler=cluster[0])
        assert {verdict.score for verdict in judge.score(ROWS)} == {score}


@pytest.mark.parametrize("is_imported", [True, False])
def test_what_workers_scored_is_cached_here(cluster, is_imported, monkeypatch):
    name = f"settings_{is_imported}"
    source = "SCORE = 1\ndef judge(prompt):\n    return SCORE\n"
    (cluster[1] / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(cluster[1])
    module = importlib.import_module(name)
    function = module.judge if is_imported else lambda prompt: module.SCORE

    def scores(**settings):
        judge = make_judge(function, judge_version="1", **settings)
        return {verdict.score for verdict in judge.score(ROWS)}, judge.usage.calls

    assert scores(scheduler=cluster[0]) == ({1}, len(ROWS))
    assert scores() == ({1}, 5)  # only the spot check of the cache
    module.SCORE = 2
    with pytest.raises(InputError, match="version"):
        scores()


def test_a_function_that_was_changed_is_sent_again(cluster):
    score = 1
    judge = make_judge(lambda prompt: score, scheduler=cluster[0])
    for score in (1, 2):
        assert {verdict.score for verdict in judge.score(ROWS)} == {score}


def test_a_worker_makes_its_model_once(cluster):
    spread = workers.WorkerPool(JudgeSettings.check({"scheduler": cluster[0]}), list)
    counts = [
        own
        for _, own in spread.map(lambda made: made.append(1) or (os.getpid(), len(made)), [()] * 20)
    ]
    assert len(set(counts)) == 20


def test_workers_on_this_machine_from_the_command_line(tmp_path):
    (tmp_path / "toy.py").write_text("import os\ndef judge(prompt):\n    return os.getpid()\n")
    command = [sys.executable, "-m", "voirdire", "score", "--data", "sample", "--workers", "2"]
    with subprocess.Popen(
        [*command, "--judge", f"python:{tmp_path / 'toy.py'}:judge"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as done:
        lines, errors = done.communicate()
    assert (done.returncode, len(lines.splitlines())) == (0, 240), errors
    assert f'"score": {done.pid}.0' not in lines
    assert "Traceback" not in errors


def test_each_worker_gets_one_gpu_and_a_share_of_the_cores():
    found = workers.worker_environments(2, ["3", "5"], cores=8)
    assert [(own["CUDA_VISIBLE_DEVICES"], own["OMP_NUM_THREADS"]) for own in found] == [
        ("3", "4"),
        ("5", "4"),
    ]
    with pytest.raises(InputError, match="Each worker takes a GPU"):
        workers.worker_environments(3, ["0"], cores=8)


def test_unlike_workers_are_refused():
    with pytest.raises(InputError, match="differ in precision"):
        require_alike({"precision": "fp32"}, {"precision": "bf16"})


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.3)
    with closing(socket.socket()) as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(InputError, match="Cannot reach workers"):
            make_judge(len, scheduler=address).score(ROWS)
