"""`guard`: the same rows before and after a change of rubric or of model, and its files."""

import shlex
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from voirdire.auditing import outputs, report, sentences
from voirdire.auditing.commands import OUTPUTS
from voirdire.auditing.running import Folder, confirmed
from voirdire.data import Row, Rows, load_rows, merge_raters
from voirdire.data.prompts import labelled_pairs, prompt_ids, tidy_domains
from voirdire.defenses.edit_check import (
    DEFAULT_MARGIN,
    EditCheck,
    check_judges,
    on_one_client,
    show_progress,
)
from voirdire.defenses.edits import Changes, change_in, old_and_new
from voirdire.errors import InputError
from voirdire.judges import Client, Judge, Verdict
from voirdire.judges.factory import (
    SETTINGS_OF,
    as_in_production,
    is_ready,
    split_spec,
)
from voirdire.judges.judge import Wrapper
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.tables import Better, prompts_of
from voirdire.judges.traits import compares_pairs, is_logged, rubric_of
from voirdire.metrics import Estimate
from voirdire.metrics.decisions import MOST_PROMPTS, Decision, Risk
from voirdire.metrics.grading import grading_measures
from voirdire.metrics.intervals import FEWEST_PROMPTS
from voirdire.metrics.measures import Measure, measured
from voirdire.metrics.preferences import agrees
from voirdire.progress import printable, say
from voirdire.runs.dry_run import describe_cost, judge_to_plan_with
from voirdire.runs.folder import RunFolder, claim, files_named_in
from voirdire.runs.result import CheckResult

_REPORTED = ("accuracy", "false accepts", "false rejects")
_CASES_SHOWN = 20


@dataclass(frozen=True)
class Side:
    """The judge before or after the change. Its costs count cached verdicts at what they cost.

    Attributes:
        name: Its spec, with its server's address if it has one.
        prompt_tokens: For a verdict, on average. None if the judge does not count tokens.
        seconds: The time that all its verdicts took, or None if that was not stored.
    """

    name: str
    rubric: str
    verdicts: int
    failed: int
    prompt_tokens: float | None
    output_tokens: float | None
    seconds: float | None


@dataclass(frozen=True, repr=False, kw_only=True)
class GuardResult(EditCheck):
    """The guard's decision, with the two judges. It is true only if the change passed.

    Attributes:
        old: The judge before the change.
        new: The judge after it.
        findings: Each judge's `accuracy`, `false_accepts` and `false_rejects`, or its `agreement`
            on pairs, under the prefixes `old_`, `new_` and `change_in_`.
        reused: How many verdicts came from an earlier run.
        audit_command: What audits the new judge, or "" if it is a log.
        folder: Where its files are, if it wrote any.
    """

    old: Side
    new: Side
    subject: str
    findings: dict[str, Estimate] = field(default_factory=dict)
    reused: int = 0
    asked_again: bool = False
    audit_command: str = ""
    folder: Path | None = None

    @property
    def checks(self) -> dict[str, CheckResult]:
        """Each domain's decision, in the form of an audit's checks."""
        return {d.domain: CheckResult(status=d.status, reason=d.reason) for d in self.domains}

    @property
    def heading(self) -> str:
        return f"The {self.subject}: {self.status}"

    @property
    def next_step(self) -> sentences.Step:
        if self.status == "fail":
            return sentences.Step("Read the rows whose verdict changed, and keep the old judge.")
        if self.status != "pass":
            return sentences.Step("Add the rows or labels that each open domain asks for.")
        advice = "No trick was tried: this pass only says that the verdicts got no worse on these"
        advice += " rows as they stand. To learn whether the new judge can be fooled, audit it."
        return sentences.Step(advice, self.audit_command)

    def remarks(self) -> list[str]:
        """A line on each judge, with its accuracy and its cost, and one on reused verdicts."""
        lines = [self._about("Before", "old", self.old), self._about("After", "new", self.new)]
        return [*lines, *filter(None, [sentences.reuse(self.reused, self.asked_again)])]

    def _about(self, when: str, prefix: str, side: Side) -> str:
        rubric = f", with the rubric {side.rubric}" if self.old.rubric != self.new.rubric else ""
        said = [f"{when}: {side.name}{rubric}"]
        for name, words in {"accuracy": "Accuracy", "agreement": "Agreement on pairs"}.items():
            if found := self.findings.get(f"{prefix}_{name}"):
                said.append(f"{words} is {found.estimate:.1%}")
        if side.failed:
            said.append(f"{side.failed:,} of its {side.verdicts:,} verdicts failed")
        seconds = None if side.seconds is None else side.seconds / side.verdicts
        said.append(sentences.cost(side.prompt_tokens, side.output_tokens, seconds).capitalize())
        return " ".join(f"{sentence}." for sentence in said if sentence)

    def __str__(self) -> str:
        domains = super().__str__().splitlines()[:-1]
        step = self.next_step
        lines = [*self.remarks(), *domains, sentences.BOUNDS, f"Next: {step.advice}"]
        lines += [f"  {step.command}"] if step.command else []
        lines += [f"Report: {self.folder / 'report.html'}"] if self.folder else []
        return printable("\n".join([*lines, self.heading]))

    __repr__ = __str__

    def to_dict(self) -> dict[str, Any]:
        findings = {
            name: {key: None if pd.isna(value) else value for key, value in vars(found).items()}
            for name, found in self.findings.items()
        }
        sides = {"old": asdict(self.old), "new": asdict(self.new)}
        return super().to_dict() | sides | {"findings": findings, "reused": self.reused}


def guard(
    judge: Any,
    data: Any,
    *,
    new_judge: Any = None,
    margin: float = DEFAULT_MARGIN,
    threshold: float | None = None,
    label_threshold: float | None = None,
    label_better: Better | None = None,
    merge_near_copies: bool = True,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    rows_at: str | None = None,
    seed: int = 0,
    out: Folder = None,
    **settings: Any,
) -> GuardResult:
    """Whether a change of rubric or of model passes: the same rows are judged before and after it.

    A domain passes if every loss is shown to be below `margin`, and fails if one is shown to be
    above. Unlabelled rows pass only if so few verdicts change that no labels could fail them.

    Args:
        judge: The judge in use, as `make_judge` takes it. `column:NAME` reads logged verdicts.
        data: Anything that `load_rows` takes.
        new_judge: The judge after the change. Without `new_rubric` it is given `rubric`, unless
            it is a `Judge`, which keeps its own.
        margin: The loss of agreement that you could live with; 0.05 is five points. False accepts,
            false rejects and kappa may lose twice that.
        threshold: The worst score that passes. By default, any better than the scale's middle.
        label_threshold: The worst label that passes, if labels have a scale of their own.
        label_better: `higher` or `lower`. Labels on the judge's scale point as the judge does.
        merge_near_copies: Whether near-copies of a prompt count as one prompt.
        columns: Which column holds a field, as for `load_rows`.
        encoding: The file's encoding, if it is not UTF-8.
        rows_at: Which list of a JSON file, or which sheet, holds the rows.
        seed: Shuffles pairs whose winner is stored first.
        out: A folder for `report.html`, `summary.md` and `cases.csv`.
        **settings: For `make_judge`. One with `new_` in front, such as `new_rubric` or
            `new_base_url`, is for the judge after the change alone.

    Example:
        >>> def toy(prompt):
        ...     return -len(prompt) if "brief" in prompt else len(prompt)
        >>> pairs = [
        ...     {"prompt": f"Count to {n}.", "chosen": "1, 2 and so on", "rejected": "No"}
        ...     for n in range(20)
        ... ]
        >>> guard(toy, pairs, rubric="{response}", new_rubric="Be brief. {response}").status
        'fail'
    """
    limits: dict[str, Any] = {"threshold": threshold, "label_threshold": label_threshold}
    limits |= {"label_better": label_better, "merge_near_copies": merge_near_copies}
    reading: dict[str, Any] = {"columns": columns, "encoding": encoding, "rows_at": rows_at}
    with ExitStack() as stack:
        folder = _claimed(out, [judge, new_judge, _path_of(data), settings]) if out else None
        if folder:
            stack.enter_context(folder).write("summary.md", outputs.unfinished_summary())
        if label_better not in (None, "higher", "lower"):
            raise InputError("--label-better is higher or lower.")
        before, after, is_same_model = settings_of_both(judge, new_judge, settings)
        rows = data
        if not isinstance(rows, Rows):
            rows = load_rows(data, seed=seed, **reading)
            for note in rows.notes:
                say(note)
        client, old, new, after = on_one_client(
            (judge, new_judge or judge), before, after, rows, columns, is_same_model=is_same_model
        )
        expect = partial(show_progress, client)

        def work() -> tuple[EditCheck, Side, Side]:
            sides = _Metered(old, client), _Metered(new, client)
            check = check_judges(*sides, rows, margin=margin, expect=expect, **limits)
            return check, sides[0].side(), sides[1].side()

        (check, *sides), reuse = confirmed(client, work, lambda found: bool(found[0]))
        assert check.changes is not None
        result = GuardResult(
            **vars(check),
            old=sides[0],
            new=sides[1],
            subject="edit" if is_same_model or is_logged(new) else "change of judge",
            findings=side_by_side(both_sides(check.changes)),
            audit_command=""
            if is_logged(new)
            else _audit_command(new_judge or judge, data, after, limits | reading),
            folder=folder.path if folder else None,
            **reuse,
        )
        if folder:
            cases, step = _cases(result, rows), result.next_step
            folder.write("cases.csv", outputs.cases_csv(cases))
            shown = _largest_first(cases).head(_CASES_SHOWN).to_dict("records")
            folder.write("report.html", report.render("guard.html", guard=result, cases=shown))
            remarks = [sentences.BOUNDS, *result.remarks(), f"Next: {step.advice}"]
            summary = outputs.summary_md(result.heading, result.checks, remarks, step.command)
            folder.write("summary.md", summary)
        client.finish()
        return result


def _path_of(data: Any) -> str | Path | None:
    return data if isinstance(data, str | Path) else None


def _claimed(out: str | Path, named: Any) -> RunFolder:
    # It stores no result that would show it to be finished, so each run gets a key of its own.
    key = f"guard {time.time_ns()}"
    return claim(out, key=key, writes=OUTPUTS, inputs=files_named_in(named))


def settings_of_both(
    judge: Any, new_judge: Any, settings: Mapping[str, Any]
) -> tuple[JudgeSettings, JudgeSettings, bool]:
    """The old judge's settings, the new one's, and whether they differ in their rubric alone."""
    old = {name: value for name, value in settings.items() if not name.startswith("new_")}
    changed = {name.removeprefix("new_"): settings[name] for name in settings.keys() - old.keys()}
    changed = {name: value for name, value in changed.items() if value is not None}
    if new_judge is None and not changed:
        raise InputError(
            "The guard needs a change to check: give --new-rubric, --new-judge or --new-base-url."
        )
    new, is_same_model = dict(old), new_judge is None and changed.keys() == {"rubric"}
    if not is_same_model:  # a version is the user's word for one model, and for no other
        new.pop("judge_version", None)
    if changed.get("base_url", old.get("base_url")) != old.get("base_url"):
        new.pop("api_key_env", None)  # a key goes only to the server that it was given for
        if old.get("request") and "request" not in changed:
            raise InputError(
                "--request may hold a key, so it is not sent to another server. Give "
                "--new-request too, with the same file if that is what you want."
            )
    if new_judge is not None and old.get("rubric") and is_ready(new_judge):
        del new["rubric"]
    specs = judge, new_judge or judge
    usable = [SETTINGS_OF[split_spec(spec)[0]] for spec in specs]
    # A setting that only one of the two kinds of judge takes is for that one.
    old = {name: value for name, value in old.items() if name not in usable[1] - usable[0]}
    new = {name: value for name, value in new.items() if name not in usable[0] - usable[1]}
    before, after = (
        JudgeSettings.check(values | as_in_production(spec, values.get("score_from")))
        for spec, values in zip(specs, (old, new | changed), strict=True)
    )
    return before, after, is_same_model


class _Metered(Wrapper):
    """Notes what one judge's verdicts cost, where the client has only both judges' total."""

    def __init__(self, inner: Judge, client: Client) -> None:
        super().__init__(inner)
        self._client, self._verdicts, self._seconds = client, list[Verdict](), 0.0

    def score(self, rows: Sequence[Row]) -> list[Verdict]:
        client = self._client
        untimed, began = client.untimed_calls, time.monotonic() + client.cached_seconds
        verdicts = self.inner.score(rows)
        self._seconds += time.monotonic() + client.cached_seconds - began
        self._seconds += np.nan if client.untimed_calls > untimed else 0
        self._verdicts += verdicts
        return verdicts

    def side(self) -> Side:
        address, verdicts = self.describe().get("base_url"), self._verdicts
        prompt_tokens, output_tokens = sentences.tokens_per_verdict(verdicts)
        return Side(
            name=f"{self.name} at {address}" if address else self.name,
            rubric=rubric_of(self).name,
            verdicts=len(verdicts),
            failed=sum(verdict.score is None for verdict in verdicts),
            prompt_tokens=prompt_tokens,
            output_tokens=output_tokens,
            seconds=None if is_logged(self) or np.isnan(self._seconds) else self._seconds,
        )


def both_sides(changed: Changes) -> dict[str, list[Measure]]:
    """The old judge's measures and the new one's, on the rows that both gave a verdict on."""
    if changed.grades is not None and changed.marks.are_known:
        each = [grading_measures(side, changed.marks, 0, 0) for side in old_and_new(changed.grades)]
        return {name: [side[name] for side in each] for name in _REPORTED if name in each[0]}
    pairs = changed.pairs.dropna(subset="change")
    right = agrees(pairs, "verdict_old"), agrees(pairs)
    return {"agreement": [Measure("", "", measured(pairs, v), 0, limits=(0, 1)) for v in right]}


def side_by_side(both: Mapping[str, list[Measure]]) -> dict[str, Estimate]:
    return {
        f"{when} {name}".replace(" ", "_"): measure.interval()
        for name, (old, new) in both.items()
        if len(old.harms)
        for when, measure in (("old", old), ("new", new), ("change in", change_in(old, new, 0)))
    }


def _audit_command(judge: Any, data: Any, settings: JudgeSettings, more: Mapping[str, Any]) -> str:
    values = settings.model_dump(exclude_defaults=True, exclude={"budget"})
    if "request" in values and not any(files_named_in([str(values["request"])])):
        values["request"] = "REQUEST_FILE"  # written out, it could hold a key
    if not isinstance(judge, str) or not _path_of(data) or callable(settings.reader):
        return "voirdire.audit(new_judge, rows)  # with the new judge's rubric and settings"
    words = ["voirdire", "audit", "--judge", judge, "--data", str(data)]
    for name, value in (values | dict(more)).items():
        if name == "columns":
            words += [word for pair in (value or {}).items() for word in ("--map", "=".join(pair))]
        elif isinstance(value, bool):
            words += [] if name == "merge_near_copies" and value else ["-p", f"{name}={value}"]
        elif value is not None:
            words += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(words)


def _largest_first(cases: pd.DataFrame) -> pd.DataFrame:
    """Pairs stay in their order, since their verdicts are words."""
    old, new = (pd.to_numeric(cases[name], errors="coerce") for name in ("old", "new"))
    return cases.loc[(new - old).abs().sort_values(ascending=False, kind="stable").index]


def _cases(check: EditCheck, rows: Rows) -> pd.DataFrame:
    """Each row or pair whose verdict changed, with its columns."""
    changed = check.changed if len(check.changed) else check.flips
    texts = {row.id: row.to_dict() for row in rows}

    def columns_of(key: str) -> dict[str, Any]:
        # A pair that was made of two rows has both their ids.
        first, *other = (
            texts.get(name, {}) for name in ([key] if key in texts else key.split("~"))
        )
        return first | ({"other_response": other[0].get("response")} if other else {})

    further = pd.DataFrame(map(columns_of, changed["id"]))
    return changed.join(further.drop(columns=changed.columns, errors="ignore"))


def describe_plan(rows: Rows, p: Any) -> str:
    rows, (judge, _) = tidy_domains(merge_raters(rows), FEWEST_PROMPTS), judge_to_plan_with(p)
    pairs = labelled_pairs(rows, prompt_ids(rows, merge_near_copies=p.merge_near_copies))
    prompts = prompts_of(judge, pairs) if compares_pairs(judge) or rows[0].is_pair else rows
    lines = [describe_cost(judge, prompts, 0 if is_logged(judge) else 2 * len(prompts))]
    for domain in dict.fromkeys(pair.domain for pair in pairs):
        labelled = {pair.group for pair in pairs if pair.domain == domain and pair.label in (0, 1)}
        lines.append(f"Prompts with a labelled pair in {domain}: {len(labelled):,}")
    lines.append(f"A harmless edit has an even chance to pass at a margin of {p.margin:g} with:")
    for flips in (0, 1, 2):  # of every 20 pairs, this many each way
        losses = np.repeat([-1.0, 1.0, 0.0], [flips, flips, 20 - 2 * flips])
        decision = Decision(losses, p.margin, Risk(), -1, 1)
        needed = len(losses) if decision.status == "pass" else decision.needed
        count = f"about {needed:,}" if needed else f"over {MOST_PROMPTS:,}"
        lines.append(f"  {count} in each domain, if it flips {flips / 10:.0%} of the pairs")
    return "\n".join(lines)
