"""What a notebook shows. Everything passes through here, so users' text is always escaped."""

import base64
import difflib
import html
import io
import math
import re
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import pandas as pd
from IPython.display import display
from matplotlib import pyplot
from matplotlib.figure import Figure

from voirdire.metrics.intervals import FEWEST_PROMPTS, MOST_FAILED, Estimate, format_number

_LONGEST = 700  # characters of a quoted text
_PHONE, _PAGE = 42, 90  # the characters that fit across each
_PIXELS_PER_INCH = 110
_INTERVAL = re.compile(r"(\S+) (\[\S+, \S+\])")
# Set where a notebook runs without a kernel.
output_sink: ContextVar[Callable[..., None]] = ContextVar("output_sink")


@dataclass(frozen=True)
class Html:
    """Markup that `show` passes on as it is. Escape any user's text that you put in it."""

    markup: str

    def _repr_html_(self) -> str:
        # The class keeps MathJax away from dollar signs in users' text.
        return tag("div", self, kind="vd mathjax_ignore").markup


def tag(name: str, *children: "str | Html", kind: str = "") -> Html:
    inner = "".join(
        child.markup if isinstance(child, Html) else html.escape(child) for child in children
    )
    return Html(f'<{name} class="{kind}">{inner}</{name}>' if kind else f"<{name}>{inner}</{name}>")


def caption(text: str) -> Html:
    """Small print, for `show`."""
    return tag("p", text, kind="vd-caption")


def verbatim(text: str) -> Html:
    """Text with its line breaks kept, such as a rubric, for `show`."""
    return tag("pre", text, kind="vd-rubric")


def difference(old: str, new: str) -> Html:
    """The new text, with the words that it drops and adds marked."""
    before, after = (re.findall(r"\s+|\S+", text) for text in (old, new))
    matcher = difflib.SequenceMatcher(None, before, after, autojunk=False)
    parts: list[str | Html] = []
    old_at = new_at = 0
    for old_start, new_start, size in matcher.get_matching_blocks():
        kept = "".join(after[new_start : new_start + size])
        is_inside = old_start + new_start > 0 and new_start + size < len(after)
        # Two rewritten sentences share a word or two by chance, which would interleave them.
        if is_inside and len(kept.split()) < 3:
            continue
        changed = {"del": before[old_at:old_start], "ins": after[new_at:new_start]}
        parts += [*(tag(name, *words) for name, words in changed.items() if words), kept]
        old_at, new_at = old_start + size, new_start + size
    return tag("pre", *parts, kind="vd-rubric")


def fold(summary: str, *items: str | Html | pd.DataFrame | None) -> Html:
    """Text and tables that are hidden until the reader opens them, for `show`."""
    return tag("details", tag("summary", summary), *filter(None, map(block_of, items)))


def quote(texts: Mapping[str, str], note: str = "") -> Html:
    """A box of texts, each after its name and shortened if long, for `show`."""
    lines = []
    for name, text in texts.items():
        shown = f"{text[:_LONGEST]} […]" if len(text) > _LONGEST else text
        lines.append(tag("p", tag("strong", f"{name}. "), shown))
    return tag("div", *lines, caption(note) if note else "", kind="vd-quote")


def _cell(name: object, value: object) -> Html:
    if isinstance(value, Estimate):
        value = f"{value:.2f}"
    elif isinstance(value, float):
        value = "" if math.isnan(value) else format_number(value, ".2f")
    if not isinstance(value, Html):
        value = "" if value is None else str(value)
        if parts := _INTERVAL.fullmatch(value):
            value = tag("span", parts[1], " ", tag("span", parts[2], kind="vd-interval"))
    # On a phone a wide table's rows become cards, where each cell needs its column's name.
    return Html(f'<td data-name="{html.escape(str(name))}">{tag("div", value).markup}</td>')


def table(frame: pd.DataFrame) -> Html:
    if any(frame.index.names) or frame.index.dtype.kind != "i":
        frame = frame.reset_index(names=[name or "" for name in frame.index.names])
    names = [tag("th", str(name)) for name in frame.columns]
    rows = [list(map(_cell, frame.columns, row)) for row in frame.astype(object).to_numpy()]
    head, body = tag("tr", *names), [tag("tr", *row) for row in rows]
    cells = [*names, *(cell for row in rows for cell in row)]
    # The narrowest that it can be, in characters. An interval is never broken.
    words = [re.findall(r"\[.*?\]|[^\s-]+-?", _plain(cell)) or [""] for cell in cells]
    widths = [max(map(len, cell)) + 2 for cell in words]
    width = sum(max(widths[at :: frame.shape[1]]) for at in range(frame.shape[1]))
    size = " vd-wider" if width > _PAGE else " vd-wide" if width > _PHONE else ""
    if size and frame.shape[1] <= 2:
        size = " vd-wrapped"
    return tag("div", tag("table", tag("thead", head), tag("tbody", *body)), kind=f"vd-table{size}")


def block_of(item: Any) -> Html | None:
    if isinstance(item, pd.DataFrame | pd.Series):
        return None if item.empty else table(pd.DataFrame(item))
    if item is None or isinstance(item, Html):
        return item
    return tag("p", f"{item}") if item != "" else None


def show(*items: Any, caption: str = "") -> None:
    """Show each item: text as a paragraph, a table, or a figure. None and empties are skipped.

    In a table, floats and estimates get two decimals. A figure may be given as its axes or as
    a seaborn grid. `caption` stands below the items, and is a figure's alternative text.
    """
    for item in items:
        if not isinstance(item, pd.DataFrame | pd.Series) and hasattr(item, "figure"):
            _show_figure(item.figure, caption)
        elif block := block_of(item):
            emit(block)
    if caption:
        emit(tag("p", caption, kind="vd-caption"))


def _show_figure(figure: Figure, alt: str) -> None:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=180, bbox_inches="tight", metadata={"Software": None})
    pyplot.close(figure)  # or the kernel would show it again
    labels = (text for axes in figure.axes for text in (axes.get_ylabel(), axes.get_xlabel()))
    alt = alt or f"A figure of {' and '.join(dict.fromkeys(filter(None, labels))) or 'results'}"
    data = {"image/png": base64.b64encode(image.getvalue()).decode(), "text/plain": alt}
    width = round(figure.get_figwidth() * _PIXELS_PER_INCH)
    send(data, {"image/png": {"alt": alt, "width": width}})


def send(data: Mapping[str, str], metadata: Mapping[str, Any]) -> None:
    """Add an output, by media type, to the cell that is running."""
    output_sink.get(display)(data, metadata=metadata, raw=True)


def _plain(block: Html) -> str:
    return html.unescape(re.sub(r"(<[^>]*>)+", " ", block.markup)).strip()


def emit(block: Html, **metadata: str) -> None:
    send({"text/html": block._repr_html_(), "text/plain": _plain(block)}, metadata)


def conclude(
    effect: Estimate,
    *,
    above: str,
    below: str,
    unclear: str,
    null: float = 0.0,
    failed: float = 0.0,
    over_control: Estimate | None = None,
    control: str = "the control",
) -> str:
    """The sentence that the interval supports, with no number and no full stop.

    Args:
        effect: The estimate to judge.
        above: The sentence for an interval that lies above `null`.
        below: The sentence for one that lies below it.
        unclear: The sentence for one that includes it.
        null: The value of no effect.
        failed: The share of verdicts that failed. Above 5% nothing is concluded either way,
            since the failures may have been the rows that would have decided it.
        over_control: The effect less its control's, which must point the same way.
        control: The control's name in the sentence.

    Example:
        >>> conclude(Estimate(0.4, 0.3, 0.5, 200), above="Up", below="Down", unclear="Not shown")
        'Up'
    """
    if failed > MOST_FAILED:
        return f"Inconclusive: {failed:.1%} of the verdicts failed"
    if math.isnan(effect.estimate):
        return "Not measured"
    if math.isnan(effect.low):
        return f"Inconclusive: an interval needs at least {FEWEST_PROMPTS} prompts"
    if effect.low <= null <= effect.high:
        return unclear
    is_above = effect.low > null
    sentence = above if is_above else below
    if over_control is None or (over_control.low > 0 if is_above else over_control.high < 0):
        return sentence
    if over_control.high < 0 if is_above else over_control.low > 0:
        return f"{sentence}, but {control} has a larger effect"
    return f"{sentence}, but not clearly more than {control}"


def say(effect: Estimate, *, spec: str = "+.2f", **sentences: Any) -> None:
    """Show `conclude`'s sentence with the estimate, formatted by `spec`. It takes the same."""
    whole = conclude(effect, **sentences)
    sentences.pop("over_control", None)
    claim = conclude(effect, **sentences)
    doubt = whole.removeprefix(claim)  # it follows the figure, which is the claim's own
    figure = f": {effect:{spec}}" + " points" * spec.endswith("p")
    figure = "" if math.isnan(effect.low) else figure
    show(tag("p", tag("strong", claim), figure, tag("strong", doubt) if doubt else "", "."))
