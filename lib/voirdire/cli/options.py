"""Command-line flags made from declared settings, so that each is described in one place."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from voirdire.errors import InputError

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
