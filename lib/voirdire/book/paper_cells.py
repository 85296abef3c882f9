"""Each cell of a published table, with the run of the paper profile that gives our value."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from voirdire.book.measures import Measure, facts_of, filled
from voirdire.metrics import Estimate
from voirdire.runs.run import Replay
from voirdire.studies import published

LAYOUTS = yaml.safe_load(Path(__file__).with_name("paper_cells.yml").read_text("utf-8"))


@dataclass(frozen=True)
class Cell:
    """`entry` says how to read it, and `values` fill that entry's slots."""

    table: int
    keys: dict[str, str]
    published: float | str
    run: str
    entry: dict[str, Any]
    values: dict[str, Any]

    def read(self, run: Replay) -> Estimate | str:
        """Raises `NotStoredError` if the finished run lacks the cell."""
        values = self.values | {"run": facts_of(run)}
        if self.keys["measure"] == "phrase":
            return str(filled(self.entry["phrase"], values))
        fields = {name: self.entry[name] for name in self.entry.keys() & Measure.model_fields}
        return Measure(**filled(fields, values)).read(run)


def cells_of(study: str) -> list[Cell]:
    cells = []
    for layout in LAYOUTS[study]["files"]:
        table: Any = published(layout["file"]).fillna("")
        matches = [(table.eval(case["when"]), case) for case in layout.get("cases", [])]
        for place, line in enumerate(table.to_dict("records")):
            for column, entry in layout["columns"].items():
                entry = layout | entry
                for rows, case in matches:
                    if rows[place]:
                        entry |= case
                keys = {name: str(line[name]) for name in layout["keys"].split()}
                values = {name: LAYOUTS[study]["names"].get(v, v) for name, v in line.items()}
                values |= entry
                run = filled(entry["run"], values).lower()
                keys.setdefault("measure", column)
                cells.append(Cell(line["table"], keys, line[column], run, entry, values))
    return cells
