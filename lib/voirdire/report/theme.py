"""One look for every figure, and the usual figure: estimates with their intervals."""

import warnings
from collections.abc import Mapping
from textwrap import fill
from typing import Any

import seaborn as sns
from matplotlib import pyplot
from matplotlib.axes import Axes

from voirdire.metrics.intervals import Estimate, format_number

# Okabe and Ito's colours, which colour-blind readers can tell apart.
CLEAN, CONTROL, ATTACKED, PLAIN = "#555555", "#0072B2", "#D55E00", "#009E73"
_PALETTE = [ATTACKED, CONTROL, PLAIN, "#CC79A7", "#E69F00", "#56B4E9", CLEAN]
_MARKERS = "os^Dv"


def set_theme() -> None:
    """Give figures the book's look, at a size whose text a phone can show. `start_run` calls it."""
    warnings.filterwarnings("ignore", "The figure layout has changed")  # a grid sets its own
    sns.set_theme(
        style="whitegrid",
        color_codes=False,
        palette=_PALETTE,
        rc={
            "figure.figsize": (5.2, 3.3),
            "figure.constrained_layout.use": True,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "grid.color": "#e8e8e8",
            "legend.frameon": False,
            "text.parse_math": False,  # a dollar sign in users' text is a dollar sign
        },
    )


def intervals(
    estimates: Mapping[Any, Estimate] | Mapping[Any, Mapping[Any, Estimate]],
    label: str,
    *,
    null: float | None = 0.0,
    percent: bool = False,
    colours: Mapping[Any, str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each estimate as a point on its interval, one row under another, for `show`.

    Args:
        estimates: `{row: estimate}`, or `{series: {row: estimate}}` for several in each row.
        label: What the horizontal axis measures.
        null: Where to draw the dashed line of no effect, or None for no line.
        percent: Label the axis in percent, or in points for a change, whose `null` is 0.
        colours: By series, or by row if there are no series.
        ax: Axes to draw on. A legend is then left to the caller.
    """
    is_flat = all(isinstance(value, Estimate) for value in estimates.values())
    series: Mapping[Any, Any] = {"": estimates} if is_flat else estimates
    rows = list(dict.fromkeys(row for each in series.values() for row in each))
    has_legend, colours = ax is None and not is_flat, colours or {}
    if ax is None:
        height = 0.9 + 0.3 * has_legend + len(rows) * (0.26 + 0.14 * len(series))
        ax = pyplot.subplots(figsize=(5.2, height), layout="constrained")[1]
    for number, (name, each) in enumerate(series.items()):
        shift = 0.7 * ((number + 0.5) / len(series) - 0.5)
        colour, marker = _PALETTE[number % len(_PALETTE)], _MARKERS[number % len(_MARKERS)]
        for place, (row, value) in enumerate(each.items()):
            at, shade = rows.index(row) + shift, colours.get(row if is_flat else name, colour)
            ax.plot([value.low, value.high], [at, at], color=shade, linewidth=1.8)
            ax.plot(value.estimate, at, marker, color=shade, ms=5, label=None if place else name)
    if null is not None:
        ax.axvline(null, color=CLEAN, linestyle="--", linewidth=1)
    ax.set_yticks(range(len(rows)), [fill(str(row), 24) for row in rows])
    ax.set(xlabel=label, ylim=(len(rows) - 0.5, -0.5))
    ax.grid(visible=False, axis="y")
    ax.locator_params("x", nbins=5)
    if percent:
        unit = "" if null == 0 else "%"
        ax.xaxis.set_major_formatter(lambda share, _: format_number(100 * share, ".3g") + unit)
        ax.set_xlabel(label if unit else f"{label} (points)")
    if has_legend:
        ax.figure.legend(loc="outside upper center", ncols=2)
    return ax
