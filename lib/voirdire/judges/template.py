"""A prompt's slots, in each style of template, filled as the style's own tool fills them."""

import json
import re
import string
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from voirdire.errors import InputError, first_line

Style = Literal["plain", "format", "dollar", "jinja2"]
Spans = dict[str, list[tuple[int, int]]]
# From a slot's name to the field that fills it and its text, which is None if the row has none.
LookUp = Callable[[str], tuple[str, str | None]]

# Wide enough to catch other tools' slots, such as {{ item.text | trim }}, and so to refuse them.
_NAME = r"[^\W\d]\w*(?:(?:[ .-]| ?\| ?)\w+){0,3}"
SLOT = re.compile(
    rf"(?P<escape>\\)?(?:\{{\{{ *(?P<double>{_NAME}) *\}}\}}|\{{ *(?P<single>{_NAME}) *\}})"
)
_DOLLAR = re.compile(r"\$(?:\$|(?P<bare>[^\W\d]\w*)|\{(?P<braced>[^\W\d][\w.]*)\})")
_FORMATTER = string.Formatter()


class MissingSlotError(Exception):
    """Its argument is the slot that the row cannot fill."""


class _Slot(NamedTuple):
    name: str
    shown: Callable[[str], str] = str
    otherwise: str | None = None  # the text that stands if the row has no such column


class Template:
    """Text with slots, filled in one pass, so that a slot's name inside a row stays text."""

    def __init__(self, text: str, style: str) -> None:
        self._parts = list({"plain": _plain, "format": _format, "dollar": _dollar}[style](text))
        self.slots = [part.name for part in self._parts if isinstance(part, _Slot)]

    def render(self, look_up: LookUp, *, lenient: bool = False) -> tuple[str, Spans]:
        text, spans = "", Spans()
        for part in self._parts:
            if isinstance(part, str):
                text += part
                continue
            field, value = look_up(part.name)
            if value is not None:
                start, text = len(text), text + part.shown(value)
                spans.setdefault(field, []).append((start, len(text)))
            elif part.otherwise is not None:
                text += part.otherwise
            else:
                raise MissingSlotError(part.name)
        return text, spans


def _plain(text: str) -> Iterator[str | _Slot]:
    position = 0
    for match in SLOT.finditer(text):
        yield text[position : match.start()]
        position, name = match.end(), match["double"] or match["single"]
        # "{your score here}" is text, unless a column has that name.
        is_prose = not name.isidentifier() and not re.search(r"\.\w|\|", name)
        yield match[0][1:] if match["escape"] else _Slot(name, str, match[0] if is_prose else None)
    yield text[position:]


def _format(text: str) -> Iterator[str | _Slot]:
    try:
        for literal, name, spec, conversion in _FORMATTER.parse(text):
            yield literal
            if name is not None:

                def shown(value: str, spec: Any = spec, conversion: Any = conversion) -> str:
                    return format(_FORMATTER.convert_field(value, conversion), spec)

                shown("")  # a row's values are text, so a number's format fails here
                yield _Slot(re.sub(r"\[(\w+)\]", r".\1", name), shown)
    except ValueError as error:
        raise InputError(f"The rubric is no format string for text: {error}.") from None


def _dollar(text: str) -> Iterator[str | _Slot]:
    position = 0
    for match in _DOLLAR.finditer(text):
        yield text[position : match.start()]
        position, name = match.end(), match["bare"] or match["braced"]
        yield _Slot(name) if name else "$"
    yield text[position:]


class JinjaTemplate(Template):
    """Rendered by Jinja2 in its sandbox. A slot that is only tested may be missing."""

    def __init__(self, text: str) -> None:
        import jinja2.meta
        import jinja2.sandbox
        from jinja2 import nodes

        class Missing(jinja2.StrictUndefined):
            def __bool__(self) -> bool:  # type: ignore[override]
                return False

        def path(node: Any) -> str:
            if isinstance(node, nodes.Getattr):
                return f"{path(node.node)}.{node.attr}"
            if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const):
                return f"{path(node.node)}.{node.arg.value}"
            return node.name if isinstance(node, nodes.Name) else ""

        strict, lenient = (
            jinja2.sandbox.ImmutableSandboxedEnvironment(undefined=undefined)
            for undefined in (Missing, jinja2.ChainableUndefined)
        )
        try:
            tree = strict.parse(text)
            roots = jinja2.meta.find_undeclared_variables(tree)
            self._compiled = {False: strict.from_string(text), True: lenient.from_string(text)}
        except jinja2.TemplateSyntaxError as error:
            where = f"line {error.lineno}: {error.message}"
            raise InputError(f"The rubric is not valid Jinja2 ({where})") from None
        paths = map(path, tree.find_all((nodes.Name, nodes.Getattr, nodes.Getitem)))
        self.slots = sorted({name for name in paths if name.partition(".")[0] in roots})
        printed: list[Any] = [
            part for output in tree.find_all(nodes.Output) for part in output.nodes
        ]
        printed += [part.node for part in tree.find_all(nodes.Filter) if part.name == "trim"]
        self._printed = set(map(path, printed))
        self._compared_with_text = {
            path(test.expr)
            for test in tree.find_all(nodes.Compare)
            if any(isinstance(const.value, str) for const in test.ops[0].find_all(nodes.Const))
        }

    def render(self, look_up: LookUp, *, lenient: bool = False) -> tuple[str, Spans]:
        values: dict[str, Any] = {}
        used = {}
        for name in self.slots:  # sorted, so that a column comes before the paths into it
            field, value = look_up(name)
            if value is not None:
                used[field] = value
                is_text = name in self._compared_with_text or not field.startswith("extra:")
                typed = value if is_text else _structured(value)
                prints_otherwise = name in self._printed and str(typed) != value
                _set(values, name.split("."), value if prints_otherwise else typed)
        try:
            text = self._compiled[lenient].render(values)
        except Exception as error:  # a template can raise anything, as by dividing by zero
            if lenient:
                return "\n".join(used.values()), {}
            if missing := re.fullmatch(r"'(\w+)' is undefined", str(error)):
                raise MissingSlotError(missing[1]) from None
            raise InputError(f"Jinja2 cannot render the rubric: {first_line(error)}.") from None
        spans = Spans()
        for field, value in used.items():  # a value that was trimmed or only tested is not found
            start = text.rfind(value)
            spans[field] = [(start, start + len(value))] if start >= 0 else []
        return text, spans


def _set(values: Any, path: list[str], value: object) -> None:
    with suppress(TypeError, ValueError, AttributeError):  # a text has no parts to set
        for step in path[:-1]:
            values = values[int(step)] if isinstance(values, list) else values.setdefault(step, {})
        values[int(path[-1]) if isinstance(values, list) else path[-1]] = value


def _structured(text: str) -> object:
    """The list, mapping, number or truth value that a cell's text stands for, or else the text."""
    with suppress(ValueError):
        value = json.loads(text.lower() if text in ("True", "False") else text)
        if isinstance(value, list | dict | int | float):
            return value
    return text


def likely_style(text: str, is_field: Callable[[str], bool]) -> tuple[str, str] | None:
    """The style that this text seems to be written in, if not plain, and the sign of it."""
    slots = [match for match in SLOT.finditer(text) if not match["escape"]]
    rest = SLOT.sub(" ", text)
    dollars = [match for match in _DOLLAR.finditer(text) if match.lastgroup]
    all_dollars = sum(match.lastgroup == "braced" for match in dollars) >= len(slots)
    for match in dollars:
        name = match["bare"] or match["braced"]
        is_placeholder = slots and match["bare"] and name.isupper()  # as in "ANSWER: $ANSWER"
        if (is_field(name) and not is_placeholder) or (all_dollars and match["braced"]):
            return "dollar", match[0]
    if sign := re.search(r"\{%.{1,200}?%\}|\{#.{1,200}?#\}|\{\{-? *\w+[.\[(| ]", rest, re.DOTALL):
        return "jinja2", sign[0][:40]
    if piped := next((match for match in slots if "|" in (match["double"] or "")), None):
        return "jinja2", piped[0]
    if sign := re.search(r"\{\{.{0,20}|\{\w+(?:![rsa]|\[\w+\]|:[<>^.]\d\w*)\}", rest):
        return "format", sign[0]
    if sign := re.search(r"\{\{\{ *\w+ *\}\}\}", text):
        return "format", sign[0]
    return None
