"""Named settings that are checked on entry, with errors a user can act on."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any, Self, get_args, get_origin

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from voirdire.errors import InputError, suggestion

# A model with settings of its own, in place of a plain spec.
_ROLE = re.compile(r"""\{(.*,)?\s*["']?spec["']?\s*:""")


class Checked(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @classmethod
    def check(cls, values: Mapping[str, Any]) -> Self:
        """Build from Python values or from command-line text, whose type the field decides."""
        for name in values:
            if name not in cls.model_fields:
                hint = suggestion(str(name), cls.model_fields)
                raise InputError(f"There is no parameter {name!r}.{hint}")
        try:
            return cls(**{name: cls._prepare(name, value) for name, value in values.items()})
        except ValidationError as error:
            problem = error.errors(include_input=False)[0]
            cause = problem["msg"].removeprefix("Value error, ")
            where = f"The parameter {problem['loc'][0]} is wrong. " if problem["loc"] else ""
            raise InputError(f"{where}{cause.rstrip('.')}.") from None

    @classmethod
    def _prepare(cls, name: str, value: Any) -> Any:
        annotation = cls.model_fields[name].annotation
        kinds = get_args(annotation) if type(None) in get_args(annotation) else (annotation,)
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, bool) and (int in kinds or float in kinds):
            raise InputError(f"The parameter {name} needs a number, not {json.dumps(value)}.")
        if not isinstance(value, str):
            return value
        if type(None) in kinds and value in ("null", "None"):
            return None
        origin = get_origin(annotation)
        if origin is list and not value.startswith(("[", "{")):
            return [item.strip() for item in value.split(",") if item.strip()]
        if origin in (dict, list) or _ROLE.match(value):
            try:
                parsed = yaml.safe_load(value)
            except yaml.YAMLError:
                form = "[one, two]" if origin is list else "{name: value}"
                raise InputError(f"The parameter {name} needs the form {form}.") from None
            return [parsed] if origin is list and isinstance(parsed, dict) else parsed
        return value
