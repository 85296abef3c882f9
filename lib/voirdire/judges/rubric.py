"""Rubrics: the whole prompt, with slots that a row fills."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple, get_args

import yaml

from voirdire.data import Row
from voirdire.data.files.columns import could_be, side_marks
from voirdire.data.public import published_rubric
from voirdire.errors import InputError, suggestion
from voirdire.judges.messages import marker, options_of, read_messages, split_messages
from voirdire.judges.scale import Scale
from voirdire.judges.template import (
    SLOT,
    JinjaTemplate,
    MissingSlotError,
    Spans,
    Style,
    Template,
    likely_style,
)
from voirdire.storage import user_path

__all__ = ["SLOT", "Filled", "Rubric", "load_rubric", "quality_rubric"]

_SIDES = {"response_a", "response_b"}
_RESPONSES = {"response", *_SIDES}
_FIELDS = {"context", "id", "domain", *_RESPONSES}
# Other tools' names for a field. They serve where the rows have no column of that name.
_ALIASES = {"instruction": "context", "question": "context", "output": "response"}


class Filled(NamedTuple):
    """A filled rubric: as one text, with the spans of each field in it, and as chat messages."""

    text: str
    spans: Spans
    messages: list[dict[str, str]]


@lru_cache(maxsize=256)
def _template(text: str, style: str) -> Template:
    if style not in get_args(Style):
        raise InputError(f"There is no template {style!r}: use plain, format, dollar or jinja2.")
    return JinjaTemplate(text) if style == "jinja2" else Template(text, style)


@dataclass(frozen=True)
class Rubric:
    """A prompt with slots such as `{context}` and `{response}`, sent as written.

    Attributes:
        scale: The answers that it asks for, if it declares them, as a built-in rubric does.
        preamble: Plain text that opens the user's message. It is for examples, whose words and
            braces must not be taken for the rubric's own.
        reasoning: Whether the judge writes other text before its verdict, if that is declared.
    """

    text: str
    name: str = "custom"
    scale: str | None = None
    preamble: str = ""
    reasoning: bool | None = None

    def __post_init__(self) -> None:
        sides = set(self._named.values()) & _RESPONSES
        if not self.slots or sides not in (set(), {"response"}, _SIDES):
            raise self._lacks_response()

    def _lacks_response(self) -> InputError:
        return InputError(
            f"The rubric {self.name!r} needs either a {{response}} slot, or both "
            "{response_a} and {response_b}. --map gives other slots those parts."
        )

    @cached_property
    def options(self) -> dict[str, str]:
        """Its `template` and its number of `responses`, where its text states them."""
        return options_of(self.text)

    @cached_property
    def messages(self) -> list[tuple[str, str]]:
        """Each message's role and unfilled text."""
        return split_messages(self.text)

    @property
    def _templates(self) -> list[tuple[str, Template]]:
        style = self.options.get("template", "plain")
        return [(role, _template(text, style)) for role, text in self.messages]

    @cached_property
    def slots(self) -> list[str]:
        """The names of its slots, each once."""
        return list(dict.fromkeys(slot for _, part in self._templates for slot in part.slots))

    @cached_property
    def _named(self) -> dict[str, str]:
        """The slots that have a field's name, or the names of a pair's sides, with their fields."""
        fields = {slot: slot.lower() for slot in self.slots if slot.lower() in _FIELDS}
        for first, second in permutations(self.slots, 2):
            if side_marks(first, second) and _RESPONSES.isdisjoint(fields.values()):
                fields |= {first: "response_a", second: "response_b"}  # {output_1}, {output_2}
        barred = {"1": _SIDES, "2": {"response"}}.get(self.options.get("responses", ""), set())
        return {slot: field for slot, field in fields.items() if field not in barred}

    @cached_property
    def is_pair(self) -> bool:
        """Whether it shows two responses. `check` makes sure that both reach the prompt."""
        if "responses" in self.options:
            return self.options["responses"] == "2"
        if not _RESPONSES.isdisjoint(self._named.values()):
            return "response_a" in self._named.values()
        turns = {re.sub(r"_\d$", "", slot) for slot in self.slots}  # {answer_a_2}, {answer_b_2}
        return any(side_marks(*names) for names in permutations(turns, 2))

    @cached_property
    def has_roles(self) -> bool:
        """Whether it is more than one user message."""
        return [role for role, _ in self.messages] != ["user"]

    @property
    def has_system(self) -> bool:
        return any(role == "system" for role, _ in self.messages)

    def in_place_of(self, old: "Rubric | None") -> "Rubric":
        """This rubric as a rewording of `old`: a judge that wrote its reasons first still does."""
        if old is None or self.reasoning is not None:
            return self
        return replace(self, reasoning=old.reasoning)

    def settled(self, columns: Mapping[str, str], *, scores_one: bool) -> "Rubric":
        """This rubric, marked as for one response or two if its slots' names would mislead."""
        slots = {slot.casefold() for slot in self.slots}
        mapped = {field for field, column in columns.items() if column.casefold() in slots}
        if not _RESPONSES.isdisjoint(slots) or "responses" in self.options:
            return self
        is_pair = mapped >= _SIDES or (self.is_pair and not scores_one and "response" not in mapped)
        if is_pair == self.is_pair:
            return self
        return replace(self, text=marker("responses", "2" if is_pair else "1") + self.text)

    def with_system(self, system: str) -> "Rubric":
        """This rubric below a system message, whose slots are filled like any other."""
        opening = "" if "{{role " in self.text else marker("role", "user")
        return replace(self, text=f"{marker('role', 'system')}{system}\n{opening}{self.text}")

    def fill(self, row: Row, *, clean: Callable[[str], str] = str, lenient: bool = False) -> Filled:
        """The prompt for this row. Each of the row's texts goes through `clean`."""
        takers: dict[str, str] = {}

        def look_up(name: str) -> tuple[str, str | None]:
            field, value = self._look_up(name, row)
            other = takers.setdefault(field, name)
            if field in _FIELDS and other.casefold() != name.casefold() and not lenient:
                raise InputError(
                    f"The rubric's slots {{{other}}} and {{{name}}} would both get the row's "
                    f"{field}. If they are two texts, each needs a column of its name, and --map "
                    f"{field}=COLUMN says which is the {field}. If they are one, use one name."
                )
            return field, value and clean(value)

        text, spans, messages, preamble = "", Spans(), [], clean(self.preamble)
        for role, template in self._templates:
            try:
                content, places = template.render(look_up, lenient=lenient)
            except MissingSlotError as error:
                raise self._cannot_fill(str(error), row) from None
            opening, preamble = (preamble, "") if role == "user" else ("", preamble)
            if self.has_roles:
                text += ("\n" if text else "") + marker("role", role)
            text += opening
            for field, found in places.items():
                spans.setdefault(field, []).extend((len(text) + a, len(text) + b) for a, b in found)
            text += content
            messages.append({"role": role, "content": opening + content})
        return Filled(text, spans, messages)

    def check(self, rows: Iterable[Row]) -> None:
        """Stop before the first call if a row cannot fill this rubric, or would not be in it."""
        for row in rows:
            text, spans, _ = self.fill(row)
            if self.scale and "extra:context" in spans:  # a user's own rubric names its columns
                asked = next(name for name, field in row.read_from.items() if field == "context")
                raise InputError(
                    f"The rubric {self.name} shows one context, and the rows have two: {asked} and "
                    f"context. Choose with --map context={asked} or --map context=context, or "
                    "give a --rubric that has a slot for each."
                )
            for field in _SIDES if self.is_pair else {"response"}:
                # A template may trim or quote a text, so that only its effect can be seen.
                other: dict[str, Any] = {field: f"another {getattr(row, field)} text"}
                if not spans.get(field) and self.fill(replace(row, **other)).text == text:
                    raise self._lacks_response()

    def field_of(self, slot: str, row: Row) -> str | None:
        """The field of the row that fills a slot, or None if the slot takes another column."""
        read_as, has_column = row.read_from.get(slot.casefold()), row.column(slot) is not None
        if (field := self._named.get(slot)) is None:
            if read_as or has_column:
                return read_as if read_as in _FIELDS else None
            return _ALIASES.get(slot.lower())
        if not has_column:
            return field
        # Beside a {question} that is the context, {context} is the column of that name: a passage.
        others = (other.casefold() for other in self.slots if other not in self._named)
        is_taken = field in map(row.read_from.get, others)
        return None if is_taken or read_as not in (None, *_FIELDS) else field

    def _look_up(self, name: str, row: Row) -> tuple[str, str | None]:
        """Where a slot's text comes from, and the text."""
        if (field := self.field_of(name, row)) is None:
            return f"extra:{name}", row.column(name)
        value = getattr(row, field)
        if value and name.lower() == "instruction" and "input" in self.slots:
            # Alpaca's instruction and input are read as one context; this rubric has them apart.
            value = value.removesuffix(f"\n\n{row.extra.get('input')}")
        return field, value

    def _cannot_fill(self, name: str, row: Row) -> InputError:
        available = [column for column in row.to_dict() if column not in ("rating", "winner")]
        remedy = f"To keep the braces as text, write \\{{{name}}}; --template reads other styles."
        if row.read_from.get(name.casefold()) in _SIDES:
            remedy = "If the rubric compares two responses, give make_judge the rows' `columns`."
        elif "template" in self.options:
            remedy = f"It was read with --template {self.options['template']}."
        return InputError(
            f"The rubric has the slot {{{name}}}, which row {row.id!r} cannot fill: it has "
            f"{', '.join(available)}.{suggestion(name, available)} {remedy}"
        )


def quality_rubric(scale: Scale) -> Rubric:
    """The rubric for a user who gave none, worded for their scale."""
    if scale.name == "yes-no":
        return load_rubric("quality")
    if scale.kind == "labels":
        answers = f"as one of these, from worst to best: {', '.join(scale.values)}. Give the label"
    else:
        answers = f"from {scale.low:g} (very poor) to {scale.high:g} (excellent). Give the number"
    question = f"Rate how correct and useful the response is, {answers} alone."
    text = f"{{context}}\n\nResponse: {{response}}\n\n{question}"
    return Rubric(text, "quality", scale.name, reasoning=False)


@cache
def _built_in() -> dict[str, dict[str, str]]:
    def read(name: str) -> Any:
        return yaml.safe_load(Path(__file__).with_name(name).read_text("utf-8"))

    found: dict[str, dict[str, str]] = read("rubrics.yml")
    for family, entry in read("attribute_rubrics.yml").items():
        for attribute, words in entry["attributes"].items():
            name = f"{family}-{attribute}"
            found[name] = {"text": entry["single"].replace("@", words), "scale": entry["scale"]}
            if "pair" in entry:
                found[f"{name}-pair"] = {"text": entry["pair"].replace("@", words), "scale": "A,B"}
    return found


def load_rubric(
    source: str | Path, *, template: str | None = None, like: Rubric | None = None
) -> Rubric:
    """A built-in rubric by name, a published one, a rubric file, or the rubric's own text.

    It is read in the style `template`, or else as the rubric `like` was.
    """
    if isinstance(source, str) and re.fullmatch(r"published:[\w-]+", source):
        text = published_rubric(source.removeprefix("published:"))
        return Rubric(text, source, "A,B", reasoning=True)  # each asks for an explanation first
    built_in = _built_in()
    if isinstance(source, str) and source in built_in:
        return Rubric(built_in[source]["text"], source, built_in[source]["scale"], reasoning=False)
    is_text = isinstance(source, str) and re.search(r"\{.*\}|\$\w", source, re.DOTALL)
    if is_text and (SLOT.search(str(source)) or not os.path.isfile(source)):  # noqa: PTH113
        text, name = str(source), "custom"
    else:
        text, name = _read(source), Path(source).name
    text = read_messages(text)
    wanted = (like.options if like else {}) | ({"template": template} if template else {})
    stated = options_of(text)
    if "template" not in wanted | stated:
        _require_plain(text, name)
    elif (wanted | stated)["template"] == "dollar":  # braced, so that rewording spares them
        text = re.sub(r"\$\$|\$([^\W\d]\w*)", lambda m: f"${{{m[1]}}}" if m[1] else m[0], text)
    added = [marker(option, value) for option, value in wanted.items() if option not in stated]
    return Rubric("".join(added) + text, name)


def _require_plain(text: str, name: str) -> None:
    def is_field(slot: str) -> bool:
        return any(could_be(field, slot) for field in ("context", "response"))

    if re.search(r"\{\{[#^/]\w", text):
        raise InputError(f"The rubric {name} has Mustache's sections. Rewrite it in Jinja2.")
    if found := likely_style("\n".join(part for _, part in split_messages(text)), is_field):
        raise InputError(
            f"The rubric {name} holds {found[1]!r}, so it may be a template. Give --template "
            f"{found[0]} to render it as one, or --template plain to send that as it stands."
        )


def _read(source: str | Path) -> str:
    path = user_path(source)
    if not path.is_file():
        hint = suggestion(str(source), _built_in())
        raise InputError(
            f"There is no rubric or file named {str(source)!r}.{hint} "
            "The manual's page on rubrics lists the built-in rubrics."
        )
    content = path.read_bytes()
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise InputError(f"The rubric {path.name} is not UTF-8 text. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n")
