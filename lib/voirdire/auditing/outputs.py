"""The files that CI and spreadsheets read: `summary.md`, JUnit XML and `cases.csv`."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from voirdire.errors import InputError
from voirdire.progress import printable
from voirdire.runs.result import CheckResult
from voirdire.storage import write_atomically

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"^(?=\s*[=+\-@]|[\t\r])")
_UNFINISHED = "This run has not finished, so it has decided nothing"
Checks = Mapping[str, CheckResult]


def is_open(check: CheckResult) -> bool:
    """Whether it stops a pass without having failed."""
    return check.status == "inconclusive" or check.unfunded


def cases_csv(table: "pd.DataFrame") -> str:
    """A formula gets an apostrophe in front, and a control character is spelt out."""

    def safe(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        return "\r\n".join(map(printable, _FORMULA.sub("'", cell).split("\r\n")))

    text = table.map(safe).rename(columns=safe).to_csv(index=False, lineterminator="\r\n")
    return f"\ufeff{text}"


def summary_md(heading: str, checks: Checks, remarks: Iterable[str] = (), command: str = "") -> str:
    """A few lines for a pull request. They quote none of the rows."""
    listed = [
        f"- **{_plain(name)}: {check.status.replace('_', ' ')}.** {_plain(check.reason)}"
        for name, check in checks.items()
        if check.status == "fail" or is_open(check)
    ]
    passed = ", ".join(_plain(name) for name, check in checks.items() if check.status == "pass")
    parts = [
        f"### {_plain(heading)}",
        "\n".join(listed),
        passed and f"Passed: {passed}.",
        *map(_plain, remarks),
        "\n".join(f"    {line}" for line in printable(command).splitlines()),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def unfinished_summary() -> str:
    return summary_md(_UNFINISHED, {})


def _plain(text: str) -> str:
    """Users' names and phrases must not become links, mentions or markup."""
    line = printable(" ".join(text.split()))
    return re.sub(r"[\\`*_<>\[\]&~$]", r"\\\g<0>", line).replace("@", "@\u200b")


def open_junit(path: Path, suite_name: str) -> None:
    """Put an error where the last run's decisions stood, until this run has its own."""
    if path.exists() and not _is_our_junit(path):
        raise InputError(f"{path} exists, and voirdire did not write it. Choose another --junit.")
    with suppress(OSError):
        path.unlink()  # first, since a full disk may take no new file
    write_junit(path, suite_name, {"run": CheckResult(status="inconclusive", reason=_UNFINISHED)})


def _is_our_junit(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        suite = ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError):
        return not path.stat().st_size  # as mktemp leaves it
    return suite.tag == "testsuite" and suite.get("name", "").startswith("voirdire ")


def write_junit(path: Path, suite_name: str, checks: Checks) -> None:
    """A test case for each check. One that is left open is an error, since it stops a pass."""
    suite = ElementTree.Element("testsuite", name=suite_name, tests=str(len(checks)))
    for name, check in checks.items():
        name, reason = (re.sub("[\ufffe\uffff]", " ", printable(t)) for t in (name, check.reason))
        case = ElementTree.SubElement(suite, "testcase", classname=suite_name, name=name)
        kind = {"fail": "failure", "not_run": "skipped"}.get(check.status)
        if kind := "error" if is_open(check) else kind:
            ElementTree.SubElement(case, kind, message=reason).text = reason
    for total, kind in {"failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        suite.set(total, str(len(suite.findall(f"*/{kind}"))))
    write_atomically(path, ElementTree.tostring(suite, "unicode") + "\n")
