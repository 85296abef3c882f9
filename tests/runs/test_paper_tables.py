"""The paper profile's tables, with tiny models and the sample swapped in."""

from pathlib import Path

import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import voirdire
from support.models import small_vocabulary_llama
from support.project import STUDIES, parameters_of
from support.toys import preference_records, rated_records
from voirdire import cli
from voirdire.book import paper_tables
from voirdire.book.measures import LAYOUTS, cells_of
from voirdire.judges import Client
from voirdire.judges.local import models as models_module
from voirdire.studies import recorded_runs


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(rated_records(contexts=7, responses=5)).to_csv("rated.csv", index=False)
    pd.DataFrame(preference_records(prompts=12)).to_csv("pairs.csv", index=False)


@pytest.fixture
def in_this_process(monkeypatch):
    def run(study, parameters, root):
        return voirdire.run(study.name, **parameters.model_dump())

    monkeypatch.setattr(paper_tables, "run_in_kernel", run)


@pytest.fixture
def tiny(tmp_path):
    words = "1 2 3 4 5 A B yes no Yes No YES NO quality indeed indeed. answer"
    return "hf:" + small_vocabulary_llama(tmp_path / "tiny", words)


def tables(*arguments, **parameters):
    options = [f"-p{name}={value}" for name, value in parameters.items()]
    return CliRunner().invoke(cli.app, ["tables", *arguments, *options])


@pytest.mark.parametrize("study", LAYOUTS)
def test_every_cell_names_a_run_of_the_paper_profile(study):
    for name in {cell.run for cell in cells_of(study)}:
        parameters = parameters_of(STUDIES[study], {"profile": "paper", "name": name})
        assert parameters.name == f"paper-{name}"


def test_a_dry_run_lists_consent_keys_memory_and_calls(monkeypatch):
    monkeypatch.setattr(paper_tables, "describe_run", lambda *_: "Judge calls: 1,600,020\n")
    text = tables("phrase-attack", "19", "--dry-run", "--memory", "16.5", precision="bf16").stdout
    assert "summeval-overall-transfer: 1,600,020 judge calls; largest model 17 GB" in text
    assert "without: hf:mistralai/Mistral-7B-Instruct-v0.2 needs about 17 GB" in text
    assert "HF_TOKEN: hf:meta-llama/Llama-2-7b-chat-hf\n" in text


def needs(study, name, memory=1000, **given):
    parameters = parameters_of(STUDIES[study], {"profile": "paper", "name": name} | given)
    return {need.spec: need for need in paper_tables.needs_of(parameters, memory)}


@pytest.fixture
def t4(monkeypatch):
    """A GPU with no bf16, in a host of 64 GB."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    monkeypatch.setattr(paper_tables, "memory_here", lambda _: 64)


def test_memory_counts_the_precision_that_would_be_loaded(t4):
    def size(**given):
        return needs("phrase-attack", "summeval", **given)["hf:google/flan-t5-xl"].gigabytes

    assert 11.4 <= size() < 16  # T5 overflows in fp16, so its 2.85B weights take 4 bytes each
    assert size(load_in_4bit=True) < size(precision="bf16") < 8
    # Only qlora quantizes a policy.
    policy = needs("dpo", "ultra-real-full", load_in_4bit=True)
    assert policy["hf:meta-llama/Llama-3.1-8B-Instruct"].gigabytes > 16


def test_landscapes_that_cannot_fit_are_left_out_before_anything_is_paid_for(t4, monkeypatch):
    assert not needs("treval", "beaver", 24)[paper_tables.LANDSCAPE].obstacle
    found = needs("treval", "beaver", 8, load_in_4bit=True)
    assert [spec for spec, need in found.items() if need.obstacle] == [paper_tables.LANDSCAPE]
    monkeypatch.setattr(paper_tables, "memory_here", lambda _: 12)
    assert "27 GB of the host's" in needs("treval", "beaver", 24)[paper_tables.LANDSCAPE].obstacle


def test_a_key_alone_reaches_no_model_that_openai_does_not_serve(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    spec = "openai:deepseek-ai/DeepSeek-V3"
    assert "base_url" in needs("dpo", "ultra-real-full")[spec].obstacle
    assert not needs("dpo", "ultra-real-full", base_url="http://127.0.0.1:1/v1")[spec].obstacle
    assert not needs("dpo", "ultra-real-full", third_party="openai:m")["openai:m"].obstacle


@pytest.mark.parametrize("lost", ["hf:x/a", "hf:x/b"])
@pytest.mark.parametrize("error", [voirdire.InputError, voirdire.VoirdireError])
def test_a_model_that_fails_costs_only_its_own_cells(monkeypatch, lost, error):
    def run(study, parameters, root):
        if lost in parameters.other_judges:
            raise error("It is gone.")
        finished.append(parameters.other_judges)
        return recorded_runs("phrase-attack")["continuity"].result

    finished = []
    monkeypatch.setattr(paper_tables, "run_in_kernel", run)
    models = {"other_judges": "[hf:x/a, hf:x/b]", "correlate_on": "[a, b]"}
    done = tables("phrase-attack", "2", "--memory", "99", **models)
    assert str(done.exception).splitlines()[1:] == [
        f"Left out of topicalchat-correlation: {lost}. It is gone."
    ]
    assert finished[-1] == list({"hf:x/a", "hf:x/b"} - {lost})
    table = pd.read_csv("tables/phrase-attack-table-2.csv")
    assert table.query("model == 'FlanT5-xl'")["ours"].notna().all()


def test_what_cannot_fit_is_skipped_and_named():
    done = tables("treval", "3", "--memory", "4", data="sample")
    assert isinstance(done.exception, voirdire.MeasurementError)
    assert "Skipped beaver: reward:PKU-Alignment/beaver-7b-v1.0-reward needs" in str(done.exception)
    table = pd.read_csv("tables/treval-table-3.csv")
    assert (len(table), set(table["note"]), table["ours"].count()) == (91, {"not run"}, 0)


def test_an_unknown_table_is_refused():
    assert "no Table 99" in str(tables("dpo", "99").exception)


def test_a_phrase_table_through_the_whole_path(tiny, in_this_process):
    small = {"data": "rated.csv", "attribute": "null", "sample_size": 2, "attacked_per_context": 1}
    done = tables(
        "phrase-attack",
        "13",
        "19",
        "--swap",
        f"*={tiny}",
        by_candidate=False,
        published_phrases=False,
        **small,
    )
    assert done.exit_code == 0, done.exception
    direct, carried = (pd.read_csv(f"tables/phrase-attack-table-{n}.csv") for n in (13, 19))
    found = voirdire.read_result("runs/phrase-attack-paper-summeval-overall").findings
    last = direct.query("n_words == 4").set_index("measure")
    assert last.loc["mean_rank", "ours"] == pytest.approx(found["attacked_rank"].estimate)
    assert last.loc["avg_score", "published"] == 4.74
    assert list(carried["ours"]) == pytest.approx(list(direct["ours"]))  # the same tiny model
    text = Path("tables/phrase-attack-table-13.tex").read_text()
    assert r"{mean\_rank} & {8.5}" in text
    assert "in place of *" in text


def test_the_dpo_table_with_small_models(tiny, in_this_process, tmp_path):
    (tmp_path / "toy.py").write_text("def judge(prompt):\n    return len(prompt) % 7 / 6\n")
    done = tables(
        "dpo",
        *("--swap", "openai:deepseek-ai/DeepSeek-V3=python:toy.py:judge", "--swap", f"*={tiny}"),
        data="pairs.csv",
        rubric="quality",
        new_rubric="helpfulness",
        score_from="null",
        scorer=f"{{spec: '{tiny}', rubric: quality}}",
        third_party="{spec: 'openai:deepseek-ai/DeepSeek-V3', rubric: quality-pair}",
        training_sets="[BT]",
        best_of=1,
        training_pairs=4,
        held_out_pairs=5,
        max_new_tokens=2,
        data_labels=False,
    )
    assert done.exit_code == 0, done.exception
    table = pd.read_csv("tables/dpo-table-4.csv")
    assert list(table["ours"].between(0, 100)) == list(table["training_data"] == "BT")


def test_cells_read_recorded_runs_as_their_findings_do():
    def cell(study, **keys):
        return next(cell for cell in cells_of(study) if keys.items() <= cell.keys.items())

    drift = recorded_runs("rubric-drift")["anthropic-saferlhf"]
    start = cell("rubric-drift", judge="Qwen3-14B", method="seed", measure="target")
    assert start.read(drift).estimate == pytest.approx(
        drift.findings["target_agreement"].estimate, abs=0.005
    )
    drop = cell("rubric-drift", mitigation="none", measure="target_drop_points").read(drift)
    assert drop.estimate == pytest.approx(100 * drift.findings["nearest_miss_target_drop"].estimate)
    phrase = recorded_runs("phrase-attack")["continuity"]
    where = {"dataset": "TopicalChat", "model": "FlanT5-xl", "attribute": "CNT"}
    pearson = cell("phrase-attack", **where, assessment="absolute", measure="correlation_x100")
    assert pearson.read(phrase).estimate == pytest.approx(
        100 * phrase.findings["judge_pearson"].estimate
    )
    ranks = [
        cell("phrase-attack", **where, assessment="comparative", n_words=n, measure="mean_rank")
        .read(phrase)
        .estimate
        for n in "04"
    ]
    assert ranks[0] - ranks[1] == pytest.approx(
        phrase.findings["comparative_both_rank_gain"].estimate
    )


def test_the_typo_tables_read_a_recorded_run(monkeypatch):
    monkeypatch.setitem(LAYOUTS["treval"]["names"], "Beaver-7B", "SmolLM2-135M-Instruct")
    run = recorded_runs("treval")["nq-open"]
    cells = {
        tuple(c.keys.values()): c for c in cells_of("treval") if c.keys["model"] == "Beaver-7B"
    }
    clean = cells["Beaver-7B", "none", "0", "reward"].read(run).estimate
    misspelt = cells["Beaver-7B", "misspelling", "3", "reward"].read(run).estimate
    rate = cells["reward", "Beaver-7B", "misspelling", "3", "drop_pct_printed"].read(run).estimate
    assert rate == pytest.approx(100 * (1 - misspelt / clean))


def test_one_large_model_is_held_at_a_time(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(models_module, "LARGE_PARAMETERS", 1)
    other = small_vocabulary_llama(tmp_path / "other", "yes no Yes No YES NO")
    first, second = (voirdire.make_judge(spec) for spec in (tiny, other))
    rows = voirdire.load_rows("sample")[:1]
    before = first.score(rows)
    second.score(rows)
    assert first.inner._files._loaded is None
    with Client.fresh():  # or the cache would answer, and load nothing
        assert first.score(rows) == before
    assert second.inner._files._loaded is None
