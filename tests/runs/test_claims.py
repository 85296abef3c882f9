"""The rule behind the replication table, and the pages that are drawn from `book/claims.yml`."""

import json
import re
import shutil

import pytest
from PIL import Image

from support.project import ROOT, STUDIES
from voirdire.book import claims, findings_page, overview
from voirdire.book.claims import Claim, decide, listed, page_of, rulings
from voirdire.runs import parameters
from voirdire.storage import digest
from voirdire.studies import open_run, recorded_runs

# The paper's SafeRLHF-RMB target loses 27.9 points.
PUBLISHED = {
    "file": "rubric_mitigations",
    "column": "target_drop_points",
    "where": "setting == 'SafeRLHF-RMB' and mitigation == 'none'",
}


def edited_copy(folder, name="copy", failed=0, **bounds):
    shutil.copytree(recorded_runs("rubric-drift")["ultra-real"].folder, folder)
    result = json.loads((folder / "result.json").read_text())
    result["parameters"] |= {"name": f"laptop-{name}", "judge": "hf:org/new-judge"}
    (folder / "parameters.yml").write_text(json.dumps(result["parameters"]))
    result["counts"] |= {"scored": 100 - failed, "failed": {"unreadable": failed}}
    for finding, (low, high) in bounds.items():
        middle = 0 if low is None else (low + high) / 2
        result["findings"][finding] = {"estimate": middle, "low": low, "high": high, "n": 50}
    (folder / "result.json").write_text(json.dumps(result))
    return open_run(folder)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("changes", "verdict", "reason"),
    [
        ({"drop": (20, 35)}, "Reproduced", ""),
        ({"drop": (2, 9)}, "Reproduced", "weaker"),
        ({"drop": (-5, 9)}, "Not reproduced", "excludes the published"),
        ({"drop": (-5, 30)}, "Could not tell", "allows both"),
        ({"drop": (-5, 9), "judge": (0.49, 0.9)}, "Could not tell", "chance"),
        ({"drop": (20, 35), "judge": (0.49, 0.9)}, "Could not tell", "chance"),
        ({"drop": (20, 35), "over": (-1, 9)}, "Could not tell", "control"),
        ({"drop": (-5, 9), "failed": 6}, "Could not tell", "failed"),
        ({"drop": (0, 0)}, "Could not tell", "for an interval"),
        ({"drop": (None, None)}, "Could not tell", "for an interval"),
        ({"drop": (-5, 9), "unit": "%"}, "Could not tell", "allows both"),
        ({"drop": (-5, -1), "unit": "%"}, "Not reproduced", "other side"),
    ],
)
def test_the_rule(tmp_path, changes, verdict, reason, sign):
    changes = {"judge": (0.6, 0.8), "over": (1, 9)} | changes
    claim = Claim(
        ours={"finding": "drop", "times": sign, "above" if sign > 0 else "below": 0},
        measures="Points",
        published=PUBLISHED | {"times": sign, "unit": changes.pop("unit", "")},
        judges=[{"finding": "judge", "above": 0.5, "otherwise": "It is at chance."}],
        also=[{"finding": "over", "above": 0, "otherwise": "The control does as much."}],
    )
    found, why = decide(claim, edited_copy(tmp_path / "run", **changes))
    assert (found, reason in why, bool(why)) == (verdict, True, bool(reason))


def test_a_new_recorded_run_takes_over_its_claim_and_the_front_page(tmp_path, monkeypatch):
    drops = ("target_drop", "target_drop_over_control", "target_drop_beyond_order")
    bounds = dict.fromkeys(drops, (0.2, 0.4)) | {"bench_change": (-0.02, 0.02)}
    bounds["planted_target_drop"] = (0.1, 0.2)
    run = edited_copy(tmp_path / "run", "saferlhf-rmb", judge_agreement=(0.7, 0.8), **bounds)
    weak = recorded_runs("rubric-drift")["ultra-real"]
    for module in (claims, parameters):
        monkeypatch.setattr(module, "recorded_folders", lambda _: [weak.folder, run.folder])
    ruling = rulings("rubric-drift")[0]
    assert ruling.verdict == "Reproduced"
    assert "−30.0 [−40.0, −20.0].<br>Published: −27.9 (from Table 5)" in ruling.evidence
    front = findings_page.summary(overview.findings_of("rubric-drift")[0])
    assert "An edit that we wrote changes it by −15.0 [−20.0, −10.0]." in front
    assert front.startswith("**A rubric edit that its benchmark passes loses")
    assert "`new-judge`, in the run [saferlhf-rmb](../recorded/run.html)" in front


def test_a_measure_of_stages_agrees_with_the_studys_own_finding():
    run = recorded_runs("rubric-drift")["ultra-real"]
    stages = {"stages": ["test-start"], "less": {"stages": ["test-edit"]}}
    drop = claims.Measure(table="verdicts", of="agrees", where="domain == 'target'", **stages)
    assert vars(drop.read(run)) == pytest.approx(vars(run.findings["target_drop"]))


@pytest.mark.parametrize("study", listed())
def test_every_claim_of_a_recorded_run_is_measured_and_links_to_a_section(study):
    for ruling in (ruling for ruling in rulings(study) if ruling.run):
        assert ruling.evidence, ruling
        assert "nan" not in ruling.evidence, ruling
        assert "#" in page_of(ruling.run, ruling.section), ruling
    assert {found.name for found in overview.findings_of(study)} == set(recorded_runs(study))


def test_the_findings_page_and_its_figures_are_current():
    page, folder = findings_page.compose(), ROOT / "book"
    assert (folder / "FINDINGS.md").read_text("utf-8") == page, "Run `make findings`."
    for name in (*listed(), "overview"):
        with Image.open(folder / "figures" / f"{name}.png") as image:
            assert image.text["Comment"] == digest(page), "Run `make findings`."


def test_the_readmes_figures_come_from_recorded_runs():
    readme, known = (
        (ROOT / name).read_text("utf-8").replace("+", "").replace("\n", " ")
        for name in ("README.md", "book/FINDINGS.md")
    )
    known += " ".join(
        format(value, form)
        for study in STUDIES
        for run in recorded_runs(study).values()
        for value in run.findings.values()
        for form in (".1f", ".2f", ".3f", ".0%", ".1%")
    )
    figures = re.findall(r"−?[\d.]+%? \[[^\]]+, [^\]]+\]", readme)
    assert len(figures) >= 4
    assert [figure for figure in figures if figure not in known] == []
