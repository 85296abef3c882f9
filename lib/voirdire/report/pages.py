"""From an executed notebook to a page of the book, or to a report in one file.

Cell tags decide the layout. A `lead` cell sums up the run, so it runs last and is shown first. A
`chapter` cell teaches, and appears in the book's chapter alone. A section that shows nothing is
left out of a run's page, and out of the chapter too if its heading is tagged `optional`. The
`further` cell shows a study's further notebooks, which in the book have pages of their own.
"""

import copy
import html
import math
import re
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from voirdire.storage import book_source

FURTHER = "further"
_HIDDEN = {"injected-parameters", "colab"}
_MATH = re.compile(r"(?P<code>(`+).*?\2)|\$\$(?P<block>.+?)\$\$|\$(?P<inline>[^$\n]+)\$", re.DOTALL)


def lay_out(notebook: NotebookNode, *, title: str | None = None) -> NotebookNode:
    """The notebook as it is read: the whole chapter or, given a title, the run's results alone."""
    page = copy.deepcopy(notebook)
    dropped = _HIDDEN | ({"chapter", "parameters"} if title else {FURTHER})
    cells = [cell for cell in page.cells if not dropped & set(cell.metadata.setdefault("tags", []))]
    cells = [part for cell in cells for part in _unfolded(cell)]
    has_title = cells[0].cell_type == "markdown" and cells[0].source.startswith("# ")
    opening = cells.pop(0) if has_title else new_markdown_cell("# \n", metadata={"tags": []})
    leads = [cell for cell in cells if "lead" in cell.metadata.tags]
    others = [cell for cell in cells if "lead" not in cell.metadata.tags]
    cells = [opening, *leads, *_without_empty_sections(others, is_chapter=not title)]
    page.cells = [part for cell in cells for part in _one_figure_each(cell)]
    for cell in page.cells:
        if cell.cell_type == "markdown":
            cell.source = _MATH.sub(_as_mathml, cell.source)
        elif title:
            cell.metadata.tags = ["remove-input"]
        for output in list(cell.get("outputs", ())):
            metadata = output.get("metadata", {})
            image = metadata.get("image/png", {})
            if image.get("alt"):
                cell.metadata["mystnb"] = {"image": {key: str(image[key]) for key in image}}
            if "heading" in metadata and not title:
                cell.outputs.remove(output)
                _retitle(opening, metadata["heading"], keep_question=True)
    if title:
        _retitle(opening, title, keep_question=False)
    return page


def _unfolded(cell: NotebookNode) -> list[NotebookNode]:
    """The `further` cell as the cells that it ran, so that their headings open sections."""
    if FURTHER not in cell.metadata.tags:
        return [cell]
    parts = []
    for output in cell.outputs:
        if FURTHER in output.get("metadata", {}):
            parts.append(new_markdown_cell(output.data["text/markdown"], metadata={"tags": []}))
            if output.metadata.get("optional"):  # its code left no trace if it showed nothing
                parts.append(new_code_cell("", metadata={"tags": []}))
        else:  # a cell with no source is not rendered
            parts.append(new_code_cell(FURTHER, outputs=[output], metadata={"tags": []}))
    return parts


def _one_figure_each(cell: NotebookNode) -> list[NotebookNode]:
    """A cell can give its figures only one alternative text, so each further figure gets a cell."""
    outputs = cell.get("outputs", [])
    figures = [at for at, output in enumerate(outputs) if "image/png" in output.get("data", {})]
    parts = [cell]
    for start, end in pairwise([*figures[1:], len(outputs)]):
        part = new_code_cell("figure", metadata={"tags": ["remove-input"]})
        part.outputs, cell.outputs = outputs[start:end], outputs[: figures[1]]
        parts.append(part)
    return parts


def _retitle(opening: NotebookNode, title: str, *, keep_question: bool) -> None:
    question, _, rest = opening.source.removeprefix("# ").partition("\n")
    heading = re.sub(r"[^\w\s]|_", r"\\\g<0>", " ".join(title.split()).removesuffix("."))
    opening.source = f"# {heading}\n" + (f"\n**{question}**\n" if keep_question else "") + rest


def _without_empty_sections(cells: list[NotebookNode], *, is_chapter: bool) -> list[NotebookNode]:
    """A section runs from a cell that opens with a heading to the next heading of its level."""
    heads = (cell.cell_type == "markdown" and re.match("#+ ", cell.source) for cell in cells)
    levels = [len(head[0]) if head else math.inf for head in heads]
    empty: set[int] = set()
    for start in (place for place, level in enumerate(levels) if level < math.inf):
        later = range(start + 1, len(cells))
        end = next((place for place in later if levels[place] <= levels[start]), len(cells))
        code = [cell for cell in cells[start:end] if cell.cell_type == "code"]
        may_go = not is_chapter or "optional" in cells[start].metadata.tags
        if may_go and code and not any(cell.outputs for cell in code):
            empty.update(range(start, end))
    return [cell for place, cell in enumerate(cells) if place not in empty]


def _as_mathml(match: re.Match[str]) -> str:
    """Browsers draw MathML themselves, so an equation needs no script and no network."""
    if match["code"]:
        return match[0]
    markup: str = convert(match["block"] or match["inline"], xmlns="")
    markup = re.sub(
        r"<math[^>]*>", '<math display="block">' if match["block"] else "<math>", markup
    )
    return f'<div class="vd-math">{markup}</div>' if match["block"] else markup


@cache
def _exporter() -> Any:
    from nbconvert import HTMLExporter

    return HTMLExporter(
        template_name="basic",
        exclude_input=True,
        exclude_output_prompt=True,
        exclude_input_prompt=True,
        exclude_anchor_links=True,
    )


def render_report(notebook: NotebookNode, title: str) -> str:
    body, _ = _exporter().from_notebook_node(lay_out(notebook, title=title))
    sheets = (Path(__file__).with_name("report.css"), book_source() / "book/_static/voirdire.css")
    style = "".join(sheet.read_text("utf-8") for sheet in sheets)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{html.escape(title)}</title>\n<style>\n{style}</style></head>\n"
        f"<body><main>\n{body}\n</main></body></html>\n"
    )
