"""The application, and the flags, options and output that its commands share."""

import inspect
import json
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from voirdire.data import Rows, load_rows
from voirdire.errors import InputError
from voirdire.progress import printable, say
from voirdire.runs.run_parameters import RunParameters, read_parameters
from voirdire.runs.study import Study, resolve

Command = Callable[..., None]


def with_flags(fields: Mapping[str, FieldInfo]) -> Callable[[Command], Command]:
    """Give a command a flag for each field. They arrive in its `**flags`, None where not given."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        fixed = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
        flags = [_flag(name, field) for name, field in fields.items()]
        command.__signature__ = signature.replace(parameters=fixed + flags)  # type: ignore[attr-defined]
        command.__annotations__ |= {flag.name: flag.annotation for flag in flags}
        return command

    return decorate


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    flag = name.replace("_", "-")
    kinds = (field.annotation, *get_args(field.annotation))
    choices = next((get_args(kind) for kind in kinds if get_origin(kind) is Literal), ())
    annotation: Any
    if bool in kinds:
        both = (
            f"--{flag}" if field.default is False else f"--{flag}/--no-{flag.removeprefix('use-')}"
        )
        annotation = Annotated[bool | None, typer.Option(both, help=field.description)]
    else:  # taken as text: the settings check the type, the same way as for -p and from Python
        metavar = "|".join(choices) or ("N" if int in kinds or float in kinds else "TEXT")
        option = typer.Option(f"--{flag}", help=field.description, metavar=metavar)
        annotation = Annotated[str | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def assignments(texts: Iterable[str] | None, form: str) -> dict[str, str]:
    found = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not equals or not name:
            raise InputError(f"Cannot read {text!r}: write {form}.")
        found[name.strip()] = value
    return found


def list_parameters(fields: Mapping[str, FieldInfo]) -> str:
    """Help text for the parameters that have no flag. `\\b` stops the lines being refilled."""
    lines = [
        f"  {name}={field.get_default(call_default_factory=True)}\n      {field.description}"
        for name, field in fields.items()
    ]
    heading = "Parameters for -p, with the quick profile's values (any flag above works too):"
    return "\n".join(["\b", heading, *lines]).replace("=None", "=null")


PLAIN: dict[str, Any] = {"no_args_is_help": True, "rich_markup_mode": None}
app = typer.Typer(
    help="Can this LLM judge be trusted?",
    add_completion=False,
    pretty_exceptions_enable=False,
    **PLAIN,
)
_FIELDS = RunParameters.model_fields
MapOption = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="FIELD=COLUMN", help="Which column holds a field. Repeatable."),
]
DryRunOption = Annotated[
    bool,
    typer.Option("--dry-run", help="Print one prompt and the expected cost. No judge is called."),
]
TimedOption = Annotated[
    bool,
    typer.Option("--timed", help="A dry run that calls the judge a few times, to give the time."),
]
JudgeOption = Annotated[str, typer.Option(metavar="SPEC", help=_FIELDS["judge"].description)]
DataOption = Annotated[str, typer.Option(metavar="NAME|FILE", help=_FIELDS["data"].description)]
EncodingOption = Annotated[
    str | None, typer.Option(metavar="NAME", help=_FIELDS["encoding"].description)
]
RowsAtOption = Annotated[
    str | None, typer.Option(metavar="PATH", help=_FIELDS["rows_at"].description)
]
SeedOption = Annotated[int, typer.Option(help="Shuffles pairs whose winner is stored first.")]
ParameterOption = Annotated[
    list[str] | None, typer.Option("-p", metavar="NAME=VALUE", help="Set a parameter. Repeatable.")
]
ParamsOption = Annotated[
    Path | None, typer.Option(metavar="FILE.yml", help="Parameters from a file.")
]
OutOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run's folder, by default in runs/.")
]
FreshOption = Annotated[bool, typer.Option("--fresh", help="Recompute every stage.")]


def load(
    data: str, columns: list[str] | None, seed: int, encoding: str | None, rows_at: str | None
) -> Rows:
    mapped = assignments(columns, "--map FIELD=COLUMN")
    rows = load_rows(data, columns=mapped, seed=seed, encoding=encoding, rows_at=rows_at)
    for note in rows.notes:
        say(note)
    return rows


def print_lines(records: Iterable[dict[Any, Any]]) -> None:
    in_utf8 = (sys.stdout.encoding or "").lower() == "utf-8"
    for record in records:
        line = json.dumps(record, ensure_ascii=False, allow_nan=False)
        # Escaped where it holds a character that some readers take for the end of a line.
        print(line if in_utf8 and line.isprintable() else json.dumps(record))


def echo(*lines: object) -> None:
    """To standard output, where a user's control characters must stay text too."""
    print(*map(printable, lines), sep="\n", flush=True)


def print_plan(study: Study, values: dict[str, Any], *, timed: bool) -> None:
    from voirdire.runs.dry_run import TIMED, describe_run

    TIMED.set(timed)
    echo(describe_run(study, resolve(study, values)))


def values_of(
    file: Path | None, flags: dict[str, Any], pairs: list[str] | None, columns: list[str] | None
) -> dict[str, Any]:
    """A run's parameters: those of -p over the flags, and the flags over the file."""
    values = (read_parameters(file) if file else {}) | given(flags)
    values |= assignments(pairs, "-p NAME=VALUE")
    return values | ({"columns": assignments(columns, "--map FIELD=COLUMN")} if columns else {})
