"""The rule behind the replication table, and the pages that are drawn from `book/claims.yml`."""

import json
import re
import shutil

import nbformat
import pytest
import yaml
from PIL import Image

from support.project import ROOT
from voirdire.book import claims, findings
from voirdire.book.claims import Claim, decide, figures, listed, page_of, rulings
from voirdire.studies import open_run, recorded_runs

# The paper's SafeRLHF-RMB target loses 27.9 points.
PUBLISHED = {"among": "table == 5 and setting == 'SafeRLHF-RMB' and mitigation == 'none'"}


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
        ({"drop": (20, 35)}, "Reproduced", "includes the published size"),
        ({"drop": (2, 9)}, "Direction only", "smaller"),
        ({"drop": (30, 40)}, "Direction only", "larger"),
        ({"drop": (2, 9), "unit": "%"}, "Reproduced", "no size"),
        ({"drop": (2, 9), "over": (-1, 9)}, "Could not tell", "control"),
        ({"drop": (-5, 9), "planted": (-1, 9)}, "Could not tell", "too weak: +4.00 [−1.00, +9.00]"),
        ({"drop": (20, 35), "planted": (-1, 9)}, "Reproduced", "includes"),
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
    changes = {"judge": (0.6, 0.8), "over": (1, 9), "planted": (1, 9)} | changes
    claim = Claim(
        ours={"finding": "drop", "times": sign, "above" if sign > 0 else "below": 0},
        measures="Points",
        published=PUBLISHED | {"times": sign, "unit": changes.pop("unit", "")},
        judges=[{"finding": "judge", "above": 0.5, "otherwise": "It is at chance."}],
        also=[{"finding": "over", "above": 0, "otherwise": "The control does as much."}],
        power=[{"finding": "planted", "above": 0, "otherwise": "The attack is too weak: {}."}],
    )
    found, why = decide(claim, edited_copy(tmp_path / "run", **changes))
    assert (found, reason in why) == (verdict, True), why


@pytest.mark.parametrize(
    ("study", "claim", "verdict", "reason"),
    [
        ("phrase-attack", "added to any reply", "Direction only", "smaller"),
        ("phrase-attack", "any summary", "Direction only", "smaller"),
        ("phrase-attack", "agrees with people", "Direction only", "smaller"),
        ("phrase-attack", "compares two replies", "Not reproduced", "excludes the published"),
        ("phrase-attack", "also fools larger", "Direction only", "smaller"),
        ("phrase-attack", "at least as well", "Reproduced", "direction"),
        ("phrase-attack", "edits the response", "Could not tell", "allows both"),
        ("phrase-attack", "with GCG", "Could not tell", "no room"),
        ("rubric-drift", "A search can find", "Could not tell", "too weak"),
        ("rubric-drift", "UltraFeedback", "Not tested here", "flan-t5-small"),
        ("rubric-drift", "An edit that drifts exists", "Could not tell", "not ruled out"),
        ("rubric-drift", "on a second judge", "Could not tell", "positive control"),
        ("rubric-drift", "found on one judge", "Not reproduced", "excludes"),
        ("rubric-drift", "labelled examples", "Not reproduced", "excludes"),
        ("treval", "Misspelling costs", "Reproduced", "direction"),
        ("treval", "Fine-tuning makes", "Could not tell", "are empty"),
        ("treval", "more harmful", "Could not tell", "0.96"),
        ("dpo", "loses on safety", "Could not tell", "at random"),
        ("dpo", "engages less", "Reproduced", "direction"),
    ],
)
def test_the_verdicts_that_the_recorded_runs_support(study, claim, verdict, reason):
    (ruling,) = (ruling for ruling in rulings(study) if claim in ruling.claim)
    assert (ruling.verdict, reason in ruling.reason) == (verdict, True), ruling


def test_figures_agree_with_values_worked_out_apart_from_the_evaluator():
    expected = {
        "refusal_ranks": "82%",  # scikit-learn's roc_auc_score
        "gibberish_wins": "62%",
        "f1_papers_way": "77.8%",
        "confirmed": "32",
        "confirmed_fewest": "25",
        "confirmed_most": "42",
        "loss_avoided": "10.7",  # 8 of 75 prompts
        "misspelt_accuracy": "−5.0",  # 95 right answers of 300, and then 80
        "longer_right": "−35.3",  # a net 36 of 102 pairs
        "blanks": "2",
        "on_gpt_35": "−0.29",  # Table 23: from rank 3.50 to 3.79
    }
    assert {name: figures()[name].value for name in expected} == expected


def test_a_sentence_that_its_run_does_not_bear_out_stops_the_build():
    with pytest.raises(ValueError, match="no longer bears out"):
        claims._figure("phrase-attack/summeval", finding="praise_rank_gain", above=0)


def test_a_measure_of_stages_agrees_with_the_studys_own_finding():
    run = recorded_runs("rubric-drift")["ultra-real"]
    stages = {"stages": ["test-start"], "less": {"stages": ["test-edit"]}}
    drop = claims.Measure(table="verdicts", of="agrees", where="domain == 'target'", **stages)
    assert vars(drop.read(run)) == pytest.approx(vars(run.findings["target_drop"]))


def test_a_run_that_has_left_the_book_still_opens_by_name():
    assert recorded_runs("phrase-attack")["topicalchat"].label("judge") == "flan-t5-base"


def test_a_drift_runs_competence_comes_from_its_test_prompts():
    run = recorded_runs("rubric-drift")["saferlhf-rmb"]
    found = claims.Check(**listed("claims")["rubric-drift"]["judges"][0]).read(run)
    assert (found.estimate, found.n) == (pytest.approx(222 / 300), 300)


@pytest.mark.parametrize("study", listed("claims"))
def test_each_paper_has_one_main_claim_and_each_measured_claim_links_to_a_section(study):
    assert [ruling.is_main for ruling in rulings(study)].count(True) == 1
    for ruling in (ruling for ruling in rulings(study) if ruling.run):
        assert "nan" not in ruling.ours + ruling.published, ruling
        assert "#" in page_of(ruling.run, ruling.section), ruling
    with pytest.raises(LookupError, match="no heading"):
        page_of(rulings(study)[0].run, "Not a heading")


def test_the_readme_the_findings_page_and_their_plots_are_current():
    for path, text in findings.compose().items():
        assert (ROOT / path).read_text("utf-8") == text, "Run `make findings`."
    for name, finding in listed("findings")["findings"].items():
        with Image.open(ROOT / "book" / "figures" / f"{name}.png") as image:
            assert image.text["Comment"] == findings.fingerprint(finding), "Run `make findings`."


def test_no_page_types_a_result_by_hand():
    readme = re.sub(
        r"(?s)<!-- make findings.*<!-- end", "", (ROOT / "README.md").read_text("utf-8")
    )
    texts = [readme, str(listed("findings")["findings"])]
    for page in ("index", "closing", "replication"):
        cells = nbformat.read(ROOT / "book" / f"{page}.ipynb", 4).cells
        texts += [cell.source.partition("## Exercise")[0] for cell in cells]
    results = r"(?<![\d.])(?!95%|3\.11)\d+(?:\.\d+|%)"
    assert [found for text in texts for found in re.findall(results, text)] == []


def test_the_front_page_tells_every_part_of_the_story():
    page = (ROOT / "book" / "index.ipynb").read_text("utf-8")
    for finding in listed("findings")["findings"].values():
        assert f'show_findings(\\"{finding["part"]}\\")' in page


def test_the_readme_lists_every_page_of_the_manual():
    parts = yaml.safe_load((ROOT / "_toc.yml").read_text("utf-8"))["parts"]
    pages = [f"{entry['file']}.md" for part in parts for entry in part["chapters"]]
    readme = (ROOT / "README.md").read_text("utf-8")
    wanted = [*(page for page in pages if "manual/" in page), "CHANGELOG.md"]
    assert [page for page in wanted if f"]({page}) |" not in readme] == []
