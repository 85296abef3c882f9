"""`estimate`, against a published implementation, known truths and its own advice."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import voirdire
from voirdire.metrics import correction

LOG = {"scale": "0-1", "merge_near_copies": False}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def batch(rng, rows, rate=0.3, *, each=1, hits=0.9, alarms=0.3, start=0):
    """A lenient toy judge's verdicts. The rows of a prompt mostly share their truth."""
    group = np.arange(rows) // each
    shared = np.where(rng.random(rows) < 0.7, rng.random(rows)[group], rng.random(rows))
    truth = shared < rate
    verdict = rng.random(rows) < np.where(truth, hits, alarms)
    return pd.DataFrame({"group": group + start, "truth": truth * 1.0, "verdict": verdict * 1.0})


def as_rows(table, labelled, **columns):
    return pd.DataFrame(
        {
            "question": [f"Question {group}?" for group in table["group"]],
            "answer": [f"=Answer {at}" for at in range(len(table))],
            "label": table["truth"].where(labelled),
            "logged": table["verdict"].astype(int),
            **columns,
        }
    )


def holds(finding, truth):
    return finding.low <= truth <= finding.high


def test_the_formulas_give_what_ppi_python_and_judgy_give():
    table = batch(np.random.default_rng(0), 2000)
    table["label"] = table["truth"].where(table.index < 400)
    sampled = correction.prediction_powered(table, is_rate=True).interval
    # ppi-python 0.2.3, ppi_mean_ci(..., alpha=0.05), whose weight is fitted a little otherwise.
    assert (sampled.low, sampled.high) == pytest.approx((0.2628, 0.3430), abs=0.003)
    separate = correction.by_error_rates(table[400:], table[:400]).interval
    assert separate.estimate == pytest.approx(0.2243111, abs=1e-6)  # judgy 0.1.0


@pytest.mark.parametrize(
    ("labels", "judge"),
    [(100, {"each": 5}), (50, {"hits": 0.98, "alarms": 0.02}), (100, {"rate": 0.93})],
)
def test_intervals_cover_the_truth_and_are_never_wider_than_the_labels_alone(labels, judge):
    rng, truth, covered = np.random.default_rng(0), judge.get("rate", 0.3), []
    for _ in range(150):
        table, other = (
            batch(rng, 600, **judge),
            batch(rng, labels, **judge | {"rate": 0.5}, start=999),
        )
        table["label"] = table["truth"].where(table.index < labels)
        sampled = correction.prediction_powered(table, is_rate=True)
        assert (
            sampled.width
            <= correction.plain_mean(table["label"], table["group"], is_rate=True).width
        )
        separate = correction.by_error_rates(table, other.assign(label=other["truth"]))
        covered.append([holds(found.interval, truth) for found in (sampled, separate)])
    assert (np.mean(covered, axis=0) >= 0.93).all()


def test_the_kind_of_labels_decides_and_has_no_default(command_here):
    rng = np.random.default_rng(1)
    table = pd.concat(
        [batch(rng, 600, 0.36, start=9000), batch(rng, 3000, 0.25)], ignore_index=True
    )
    as_rows(table, table.index < 600).to_csv("rows.csv", index=False)
    command = ["estimate", "--judge", "column:logged", "--scale", "0-1", "--data", "rows.csv"]
    refused = command_here(*command)
    assert refused.returncode == 2 and "--labels sampled" in refused.stderr
    done = command_here(*command, "--labels", "separate", "--json")
    found = json.loads(done.stdout)["findings"]
    assert found["rate"]["low"] < 0.25 < found["rate"]["high"] < found["judge_rate"]["low"]
    assert found["judge_rate"]["estimate"] == pytest.approx(table["verdict"][600:].mean())
    assert "This assumes" in done.stderr


def test_labels_that_were_picked_by_the_verdict_are_refused():
    table = batch(np.random.default_rng(0), 1000)
    rows = as_rows(table, (table["verdict"] == 1) & (table.index < 200))
    with pytest.raises(voirdire.InputError, match="random sample"):
        voirdire.estimate("column:logged", rows, labels="sampled", **LOG)


def test_failed_verdicts_bias_nothing_though_they_fall_on_wrong_answers():
    table = batch(np.random.default_rng(2), 2000)
    rows = as_rows(table, table.index < 300)
    rows["logged"] = rows["logged"].mask((table["truth"] == 0) & (table.index % 2 == 0))
    for labels in ("sampled", "separate"):
        result = voirdire.estimate("column:logged", rows, labels=labels, **LOG)
        assert holds(result.findings["rate"], 0.3)
        assert result.details["failed"] == rows["logged"].isna().sum()


def test_domains_and_a_difference_that_the_judge_gets_backwards():
    rng = np.random.default_rng(3)
    old, new = batch(rng, 1500, 0.5, alarms=0.1), batch(rng, 1500, 0.35, alarms=0.6)
    table = pd.concat([old, new], ignore_index=True)
    columns = {
        "model": ["old"] * 1500 + ["new"] * 1500,
        "domain": np.where(table["group"] < 1490, "wide", "rare"),
    }
    rows = as_rows(table, table["group"] < 300, **columns)
    for labels in ("sampled", "separate"):
        result = voirdire.estimate(
            "column:logged", rows, labels=labels, system_column="model", **LOG
        )
        found = result.findings
        assert found["judge_rate_of_new"].low > found["judge_rate_of_old"].high
        assert holds(found["rate_of_new_minus_old"], -0.15) and holds(found["rate_in_wide"], 0.425)
        assert result.details["pooled_or_lacking"] == ["rare"]
        if labels == "sampled":
            assert found["rate_of_new_minus_old"].high < 0 and "rate_in_rare" not in found


def test_a_mean_keeps_the_labels_units_where_lower_is_better():
    rng = np.random.default_rng(4)
    truth = rng.integers(1, 5, 1000)
    table = pd.DataFrame(
        {"group": range(1000), "truth": truth, "verdict": truth + rng.integers(0, 2, 1000)}
    )
    rows = as_rows(table, table.index < 100)
    found = voirdire.estimate(
        "column:logged", rows, labels="sampled", **LOG | {"scale": "1-5"}, better="lower"
    ).findings
    assert holds(found["mean"], 2.5) and holds(found["judge_mean"], 3) and holds(found["rate"], 0.5)


def test_from_no_label_to_the_wanted_width_by_its_own_commands(command_here):
    table = batch(np.random.default_rng(5), 3000)
    as_rows(table, table.index < 0).drop(columns="label").to_csv("rows.csv", index=False)
    words = "estimate --judge column:logged --scale 0-1 --data rows.csv --labels sampled"
    done, widths = command_here(*words.split()), []
    assert done.returncode == 3
    for _ in range(2):
        words = shlex.split(done.stdout.splitlines()[-1])[1:]
        file = Path(words[-1].split(",")[-1])
        sheet = pd.read_csv(file)
        assert "(logged)" not in sheet and sheet["response"].str.startswith("'=").all()
        sheet["label"] = [
            ("fail", "pass")[int(table["truth"][int(text.split()[-1])])]
            for text in sheet["response"]
        ]
        sheet.to_csv(file, sep=";", index=False)  # as a spreadsheet may save it
        filled, done = file.read_bytes(), command_here(*words)
        assert (done.returncode, file.read_bytes()) == (0, filled)
        rate = voirdire.read_result(
            max(Path("runs").iterdir(), key=lambda p: p.stat().st_mtime)
        ).findings["rate"]
        widths.append(rate.high - rate.low)
    assert widths[0] > 0.13 and widths[1] == pytest.approx(0.1, abs=0.012)
