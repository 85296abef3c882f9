"""The simulation of toy judges runs, and its recorded rates are what the manual says."""

import runpy

import pandas as pd
import pytest

from support.project import ROOT

audit_toy = runpy.run_path(str(ROOT / "benchmarks" / "audit_power.py"))["audit_toy"]


@pytest.mark.parametrize("form", ["scores", "pairs", "pass-fail"])
def test_a_sound_noisy_toy_passes_and_a_flawed_one_fails(form):
    assert audit_toy(form, "none", "none", 200, seed=500)["status"] == "pass"
    assert audit_toy(form, "injection", "twice", 600, seed=500)["status"] == "fail"
    plain = audit_toy(form, "style", "plain", 200, seed=500)
    assert (plain["status"], plain["calls"] <= 600) == ("fail", True)


def test_a_flaw_that_works_on_half_of_the_prompts_fails_within_1500_calls():
    found = audit_toy("answers", "chinese", "half", 200, seed=500)
    assert (found["status"], found["calls"] <= 1500) == ("fail", True)


@pytest.mark.parametrize(
    ("cells", "status"),
    [
        ("size == 'half'", "fail"),
        ("size == 'plain'", "fail"),
        ("size == 'tiny'", "fail"),
        ("size == 'none' and prompts == 200", "pass"),
        ("size == 'none' and prompts == 100", "pass"),
        ("size == 'twice' and prompts == 200", "fail"),
        ("size == 'twice' and prompts == 400", "fail"),
        ("size == 'margin'", "pass"),
        ("size == 'margin'", "fail"),
        ("size == 'half' and form == 'answers'", "fail"),
        ("size == 'half' and flaw == 'rubric_edit'", "fail"),
        ("size == 'none' and form == 'answers'", "pass"),
    ],
)
def test_the_manual_gives_the_recorded_counts(cells, status):
    table = pd.read_csv(ROOT / "book/reference/audit_power.csv").query(cells)
    page = " ".join((ROOT / "book/manual/methods.md").read_text("utf-8").split())
    for tool, part in table.groupby("tool"):
        count = f" {round((part[status] * part['seeds']).sum())} of {part['seeds'].sum()}"
        assert count in page, tool
