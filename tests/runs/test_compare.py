import pytest

import voirdire
from support.project import STUDIES, recorded_folders
from voirdire.auditing.commands import AUDIT
from voirdire.auditing.compare import Comparison
from voirdire.studies import drift, phrase, recorded_runs


@pytest.mark.parametrize(
    "study", [*(s for s in STUDIES.values() if s.name != "frontier"), AUDIT], ids=lambda s: s.name
)
def test_the_values_that_are_paired_are_those_behind_the_findings(study):
    folder = recorded_folders(study)[0]
    result = voirdire.read_result(folder)
    shared = {
        name: rows
        for name, rows in Comparison([folder, folder]).runs[0].values.items()
        if name in result.findings
    }
    assert len(shared) >= 3
    for name, rows in shared.items():
        mean = rows.groupby("group")["value"].mean().mean()
        assert mean == pytest.approx(result.findings[name].estimate), name


def test_runs_on_other_rows_are_shown_but_not_paired():
    runs = recorded_runs("phrase-attack")
    table = voirdire.compare(*(runs[name].folder for name in ("smollm3", "summeval", "continuity")))
    assert table.loc[table["name"] == "rank_gain", "estimate"].count() == 3
    assert table["difference"].isna().all()


def test_different_studies_do_not_compare():
    folders = [recorded_folders(study)[0] for study in (phrase.STUDY, drift.STUDY)]
    with pytest.raises(voirdire.InputError, match="different studies"):
        voirdire.compare(*folders)
