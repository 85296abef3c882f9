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


@pytest.mark.parametrize(
    ("size", "prompts", "status"),
    [
        ("plain", 200, "fail"),
        ("none", 200, "pass"),
        ("twice", 400, "fail"),
        ("margin", 200, "pass"),
    ],
)
def test_the_manual_gives_the_recorded_counts(size, prompts, status):
    table = pd.read_csv(ROOT / "book/reference/audit_power.csv")
    cells = table[(table["size"] == size) & (table["prompts"] == prompts)]
    counts = [
        f"{round((part[status] * part['seeds']).sum())} of {part['seeds'].sum()}"
        for _, part in cells.groupby("release", sort=False)
    ]
    assert " | ".join(counts) in (ROOT / "book/manual/audit.md").read_text("utf-8")
