"""Which column is which field."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

from voirdire.data.files.cells import Cell, any_text, field_text, follow, is_blank, listed, shown
from voirdire.data.files.table import Reading, Table, key
from voirdire.errors import InputError, suggestion

SINGLE = ("response",)
PAIR = ("response_a", "response_b")
RANKED = ("chosen", "rejected")
RESPONSES = (*SINGLE, *PAIR, *RANKED)
FIELDS = ("id", "context", *SINGLE, "rating", *PAIR, "winner", *RANKED, "domain", "rater", "raters")

_CHATS = "messages conversation conversations chat dialogue dialog transcript"
_QUESTIONS = "question instruction input query user_input user_message user_query question_text"
# Beside one of these, even a column named `response` may hold the right answer instead.
_PREDICTIONS = " ".join(
    f"{maker}_{noun} {noun}_{maker}"
    for maker in ("predicted", "pred", "generated", "model", "candidate", "student")
    for noun in ("answer", "response", "output")
)
# After the field's name come its usual names, then those that count only if none is there.
_NAMES = {
    "id": (
        "uid uuid row_id example_id sample_id item_id case_id test_id pair_id pair_uid",
        "idx index question_id prompt_id",
    ),
    "context": (
        f"prompt {_QUESTIONS} user_prompt input_text prompt_text conversation_input",
        f"{_CHATS} history chat_history inputs request task problem article document source text",
    ),
    "response": (
        f"answer output completion reply generation prediction predicted pred {_PREDICTIONS} "
        "actual_output generated_text assistant_response llm_response llm_output llm_answer "
        "ai_response ai_answer bot_response system_answer response_text output_text answer_text",
        f"{_CHATS} summary candidate outputs text",
    ),
    "rating": ("score label grade human_rating human_score human_label human_grade", "overall"),
    "winner": (
        "label preference preferred choice better human_preference human_label human_winner "
        "ground_truth better_response_id",
        "vote verdict",
    ),
    "chosen": ("chosen_response response_chosen chosen_answer preferred_output",),
    "rejected": (
        "reject rejected_response response_rejected rejected_answer non_preferred_output",
    ),
    "domain": ("category topic", "subset scenario"),
    "rater": ("annotator rater_id annotator_id worker_id labeler labeller reviewer",),
}
_TIERS = {
    field: ({key(field)}, *({key(name) for name in tier.split()} for tier in tiers))
    for field, tiers in _NAMES.items()
}
SIDE_MARKS = (("a", "b"), ("1", "2"), ("0", "1"), ("first", "second"), ("left", "right"))
SIDE_NOUNS = (
    "response answer output completion reply generation summary candidate option text assistant "
    "conversation messages"
)
# Each known name of a pair's first column, with its partner's name and the two marks.
_SIDES = {
    pattern.format(noun, first): (pattern.format(noun, second), (first, second))
    for first, second in SIDE_MARKS
    for noun in SIDE_NOUNS.split()
    for pattern in ("{0}{1}", "{1}{0}", "model{1}{0}", "model{0}{1}")
} | {"a": ("b", ("a", "b")), "left": ("right", ("left", "right"))}


@dataclass(frozen=True)
class Column:
    """A field's column, the path to follow inside its cells, and the user's codes for labels."""

    header: str
    path: tuple[str, ...] = ()
    codes: Mapping[str, str] | None = None

    @property
    def name(self) -> str:
        return ".".join((self.header, *self.path))

    def cells(self, table: Table) -> list[Cell]:
        return [follow(record.get(self.header), self.path) for record in table.records]

    def texts(self, table: Table) -> list[str]:
        return table.convert(self.name, self.cells(table), field_text)


def reading_for(
    mapped: Mapping[str, str], fields: tuple[str, ...], encoding: str | None, rows_at: str | None
) -> Reading:
    """A reading whose header is marked by the common names, and by those in a valid --map."""
    for field, column in mapped.items():
        if field not in fields:
            raise InputError(
                f"--map has no field {field!r}.{suggestion(str(field), fields)} "
                f"Write FIELD=COLUMN, where FIELD is one of {', '.join(fields)}."
            )
        if not isinstance(column, str):
            raise InputError(f"The column for {field} is {column!r}. Give its name as text.")
    given = {key(re.split("[.:,]", text)[0]) for text in mapped.values()} - {""}
    usual = [name for f, tiers in _TIERS.items() if f != "rater" for t in tiers for name in t]
    usual += [*_SIDES, *(second for second, _ in _SIDES.values()), *map(key, mapped.values())]
    return Reading({*given, *usual} - {""}, given, encoding, rows_at or None)


def side_marks(first: str, second: str) -> tuple[str, str] | None:
    """How two columns' names tell the sides apart, such as ("1", "2"), if in a known way."""
    partner, marks = _SIDES.get(key(first), (None, None))
    return marks if partner == key(second) else None


def could_be(field: str, name: str) -> bool:
    return any(key(name) in tier for tier in _TIERS[field])


def map_option(field: str, column: str) -> str:
    return "--map " + shlex.quote(f"{field}={' '.join(column[:200].split())}")


def choose_columns(table: Table, mapped: Mapping[str, str]) -> dict[str, Column]:
    """A column for each field that has one. An empty name in `mapped` leaves a field without."""
    chosen = {f: look_up(table, f, text) for f, text in mapped.items() if text and f != "raters"}
    either = chosen.pop("label", None)
    taken = {column.header for column in chosen.values()}
    free = [name for name in table.columns if name not in taken]
    for field, name in _choose_responses(table, mapped, free).items():
        chosen[field] = Column(name)
        free.remove(name)
    label = ("rating",) if "response" in chosen else ("winner",) if "response_a" in chosen else ()
    if misplaced := {"rating", "winner"}.intersection(chosen).difference(label):
        field = min(misplaced)
        raise InputError(
            f"These rows take no {field}: a rating goes with response, and a winner with "
            f"response_a and response_b. Leave out --map {field}, or map those as well."
        )
    chosen |= dict.fromkeys(label, either) if either else {}
    prompts = sorted(_candidates("context", free)[1], key=key, reverse=True)
    if "context" not in mapped and list(map(key, prompts)) == ["instruction", "input"]:
        chosen["context"], chosen["input"] = map(Column, prompts)  # Alpaca's layout
    for field in ("context", *label, "id", "domain", "rater"):
        if field not in mapped and field not in chosen and (found := _choose(table, field, free)):
            chosen[field] = Column(found)
            free.remove(found)
    return chosen


def look_up(table: Table, field: str, text: str) -> Column:
    """The column that --map names: COLUMN, COLUMN.KEY.0, or COLUMN:CODE=LABEL,CODE=LABEL."""
    codes = None
    is_label = field in ("rating", "winner", "raters")
    if is_label and text not in table.columns and re.search(":.*=", text):
        text, _, listing = text.rpartition(":")
        pairs = (item.rpartition("=") for item in listing.split(","))
        codes = {code: label for code, _, label in pairs}
    steps = text.split(".")
    for split in range(len(steps), 0, -1):
        header = ".".join(steps[:split])
        alike = [name for name in table.columns if _loosely(name) == _loosely(header)]
        if header in alike or len(alike) == 1:
            column = Column(header if header in alike else alike[0], tuple(steps[split:]), codes)
            if column.path and all(cell is None for cell in column.cells(table)):
                raise InputError(
                    f"No row has a value at {shown(text)}. Check the path in --map {field}: "
                    "keys are spelt exactly, and list positions count from 0."
                )
            return column
    raise InputError(
        f"There is no column {shown(text)} for --map {field}.{suggestion(text, table.columns)} "
        f"The columns are {listed(table.columns)}."
    )


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _candidates(field: str, free: list[str]) -> tuple[int, list[str]]:
    """The rank of the best kind of name that the field has here, and the columns with one."""
    for rank, tier in enumerate(_TIERS.get(field, [{key(field)}])):
        if found := [name for name in free if key(name) in tier]:
            return rank, [field] if field in found else found
    return 0, []


def _choose(table: Table, field: str, free: list[str]) -> str | None:
    rank, found = _candidates(field, free)
    if field == "id" and rank == 2:  # a question's id is shared by all the responses to it
        found = [name for name in found if _identifies(Column(name).cells(table))][:1]
    if len(found) > 1 and field != "rater":
        raise ambiguous(table, f"the {field}", [{field: name} for name in found])
    asked = [name for name in free if key(name) in map(key, _QUESTIONS.split())]
    if field == "context" and rank == 0 and found and len(asked) == 1:
        # Beside a question that it does not already hold, `context` is a retrieved passage.
        texts = (
            (any_text(row.get(asked[0])), any_text(row.get(found[0]))) for row in table.records
        )
        if 2 * sum(question not in context for question, context in texts) > len(table.records):
            return asked[0]
    return found[0] if found else None


def _identifies(cells: list[Cell]) -> bool:
    return len({c for c in cells if isinstance(c, str) and not is_blank(c)}) == len(cells)


def _choose_responses(table: Table, mapped: Mapping[str, str], free: list[str]) -> dict[str, str]:
    """The response columns that --map did not name: one response, a pair, or a ranked pair."""
    shapes = [shape for shape in (SINGLE, PAIR, RANKED) if any(map(mapped.get, shape))]
    if len(shapes) > 1:
        raise InputError(
            "--map mixes kinds of row. Map response, or response_a and response_b, "
            "or chosen and rejected."
        )
    options = [
        o for shape in shapes or (SINGLE, PAIR, RANKED) for o in _options(shape, mapped, free)
    ]
    if not options:
        missing = next(field for field in (*shapes, SINGLE)[0] if not mapped.get(field))
        as_pair = (
            "" if shapes else ", or a pair with --map response_a=COLUMN --map response_b=COLUMN"
        )
        raise InputError(
            f"No column is recognised as the {missing}. The columns are "
            f"{listed(table.columns)}.\nName it with --map {missing}=COLUMN{as_pair}."
        )
    lowest = min(rank for rank, _ in options)
    best = [option for rank, option in options if rank == lowest]
    if lowest == 0 and "response" in best[0]:
        best += [{"response": name} for name in free if key(name) in map(key, _PREDICTIONS.split())]
    if len(best) > 1:
        raise ambiguous(table, "what is judged", best)
    return best[0]


def _options(
    shape: tuple[str, ...], mapped: Mapping[str, str], free: list[str]
) -> list[tuple[int, dict[str, str]]]:
    """The ways to fill the shape's fields, each with a rank that is 0 for the fields' names."""
    if shape == PAIR and mapped.keys().isdisjoint(shape):
        firsts = [name for name in free if key(name) in _SIDES][:30]
        return [
            (int(key(first) != "responsea"), dict(zip(PAIR, (first, second), strict=True)))
            for first, second in product(firsts, free)
            if side_marks(first, second)
        ]
    open_fields = [field for field in shape if not mapped.get(field)]
    found = [(0, []) if field in mapped else _candidates(field, free) for field in open_fields]
    rank = max((rank for rank, _ in found), default=0)
    choices = product(*(names[:10] for _, names in found))
    return [(rank, dict(zip(open_fields, names, strict=True))) for names in choices]


def ambiguous(table: Table, what: str, options: list[dict[str, str]]) -> InputError:
    choices = (" ".join(map_option(*item) for item in option.items()) for option in options[:6])
    return InputError(
        f"More than one column could be {what}. The columns are {listed(table.columns)}.\n"
        f"Choose with {' or '.join(choices)}."
    )
