"""Formats, encodings, dialects and limits."""

import datetime
import gzip
import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from voirdire import InputError, load_rows
from voirdire.data.files.cells import LIMITS
from voirdire.data.load import load_questions

CLEAN = 'context,response,rating\n"Café, or tea?","One\ntwo ""2""",4.5\nWhy?,None,3\n'
SEMICOLONS = 'context;response;rating\nCafé, or tea?;"One\ntwo ""2""";4,5\nWhy?;None;3\n'
RECORDS = [
    {"context": "Café, or tea?", "response": 'One\ntwo "2"', "rating": 4.5},
    {"context": "Why?", "response": "None", "rating": 3},
]
EXPECTED = [{"id": "1", **RECORDS[0]}, {"id": "2", **RECORDS[1]}]
LINES = "\n".join(map(json.dumps, RECORDS))
HEADER = ["context", "response", "rating"]


@pytest.fixture
def read(tmp_path):
    def read(content, name="rows.csv", **columns):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_rows(path, columns=columns)

    return read


def dicts(rows):
    return [row.to_dict() for row in rows]


def noted(rows, words):
    return any(words in note for note in rows.notes)


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def saved(book, old=b"", new=b""):
    """The workbook's bytes, with an edit to its XML for what openpyxl cannot write."""
    plain, edited = io.BytesIO(), io.BytesIO()
    book.save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(edited, "w") as target:
        assert any(old in source.read(name) for name in source.namelist())
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new), zipfile.ZIP_DEFLATED)
    return edited.getvalue()


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "spaces after delimiters": SEMICOLONS.replace(";", "; "),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")},
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "titles": "Ratings, May, by team, v2\n\nTask;one\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("Why?", "\n,,\nWhy?"),
    "repeated header": CLEAN.replace("Why?", "context,response,rating\nWhy?"),
    "empty columns": CLEAN.replace("g\n", "g,,\n").replace("5\n", "5,,\n"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "JSON": json.dumps(RECORDS, indent=2),
    "JSON Lines": f"\ufeff{LINES}\n\n{{}}\n",
    "wrapper": json.dumps({"id": "run", "tags": ["x"], "data": RECORDS}),
    "deep wrapper": json.dumps({"result": {"items": RECORDS}}),
    "lists": json.dumps(pd.DataFrame(RECORDS).to_dict("list")),
    "table schema": pd.DataFrame(RECORDS).to_json(orient="table", index=False),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_rows(read, content):
    rows = read(content, "rows.txt")
    assert (rows.name, dicts(rows)) == ("rows.txt", EXPECTED)


def test_the_notes_say_what_was_skipped_and_how_numbers_were_read(read):
    rows = read("Ratings\n" + SEMICOLONS.replace("Why?", ";;\n;;\nWhy?"))
    assert noted(rows, "Skipped a title (row 1)")
    assert noted(rows, "Skipped an empty row (2 rows, first in row 4 (line 5))")
    assert noted(rows, "semicolons") and noted(rows, "decimal commas")


def test_rows_at_picks_one_of_several_lists(tmp_path):
    path = tmp_path / "rows.json"
    path.write_text(json.dumps({"train": RECORDS[:1], "held": {"test": RECORDS}}))
    with pytest.raises(InputError, match=r"'train', 'held.test'.\s.*--rows-at"):
        load_rows(path)
    assert dicts(load_rows(path, rows_at="held.test")) == EXPECTED
    assert len(load_questions(path, rows_at="train")) == 1
    with pytest.raises(InputError, match=r"no list at 'test'.*'train', 'held.test'"):
        load_rows(path, rows_at="test")


def test_a_list_without_the_mapped_columns_cannot_be_the_rows(read):
    metrics, item = [{"prompt": "Rate it.", "category": "x"}], {"item": {"q": "Why?", "r": "So."}}
    content = json.dumps({"metrics": metrics, "items": [item]})
    with pytest.raises(InputError, match="--rows-at"):
        read(content)
    assert read(content, context="item.q", response="item.r")[0].response == "So."


@pytest.mark.parametrize("content", [CLEAN, LINES, json.dumps(RECORDS)])
def test_rows_at_is_never_ignored(tmp_path, content):
    (tmp_path / "rows").write_text(content, "utf-8")
    for source in (tmp_path / "rows", RECORDS, "sample"):
        with pytest.raises(InputError, match="--rows-at"):
            load_rows(source, rows_at="test")


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split"])
def test_pandas_json_layouts(read, orient):
    assert dicts(read(pd.DataFrame(RECORDS).to_json(orient=orient), "rows.json")) == EXPECTED


REGIONAL = {
    "cp1250": "Dziękuję, była to miła odpowiedź.",
    "cp1252": "“Très bien” – señor Müller’s café: 5 €",
    "cp852": "Řeka teče přes město.",
    "cp1251": "Спасибо за ответ.",
    "cp1253": "Ευχαριστώ πολύ.",
    "cp932": "ありがとうございます。",
    "gbk": "谢谢你的回答。",
    "cp1254": "Yağmur güneşten önce geldi.",
    "cp1257": "Ačiū už atsakymą.",
    "mac-roman": "Très bien, l’été.",
}


@pytest.mark.parametrize(("encoding", "text"), REGIONAL.items())
def test_a_regional_encoding_must_be_named(encoding, text, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_bytes(f'context,response\nq,"{text}"\n'.encode(encoding))
    with pytest.raises(InputError, match=r"Line 2 is not UTF-8.*--encoding"):
        load_rows(path)
    assert load_rows(path, encoding=encoding)[0].response == text
    path = path.rename(tmp_path / "questions.txt")
    assert text in load_questions(path, encoding=encoding)[1].context


def test_a_named_encoding_that_does_not_fit(tmp_path):
    (tmp_path / "rows.csv").write_text(CLEAN, "utf-8")
    with pytest.raises(InputError, match="Line 2 is not ascii"):
        load_rows(tmp_path / "rows.csv", encoding="ascii")
    with pytest.raises(InputError, match="no encoding 'polish'"):
        load_rows(tmp_path / "rows.csv", encoding="polish")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_that_starts_in_another_alphabet_needs_its_mark(read, encoding):
    text, columns = "Вопрос,Ответ\nЖил ли,Дома\n", {"context": "Вопрос", "response": "Ответ"}
    assert read(f"\ufeff{text}".encode(encoding), **columns)[0].response == "Дома"
    with pytest.raises(InputError, match="--encoding"):
        read(text.encode(encoding), **columns)


def test_keys_of_an_object_of_rows_are_ids(read):
    rows = read(json.dumps({"x": RECORDS[0], "y": RECORDS[1]}), "rows.json")
    assert [row.id for row in rows] == ["x", "y"]


def test_one_record_with_a_list_in_it_is_not_a_wrapper(read):
    rows = read(json.dumps({**RECORDS[0], "steps": [{"n": 1}]}), "rows.jsonl")
    assert dicts(rows) == [{**EXPECTED[0], "steps": '[{"n": 1}]'}]


def test_text_that_pandas_would_change_stays_as_typed(read):
    rows = read("id,context,response\n007,q,None\n1.0,q,N/A\n1e3,q,null\nNA,q,\n")
    assert [row.id for row in rows] == ["007", "1.0", "1e3", "NA"]
    assert [row.response for row in rows] == ["None", "N/A", "null", ""]


def test_json_numbers_keep_their_spelling(read):
    rows = read('{"id": 1e3, "context": true, "response": 1.50, "more": [0.10, "1"]}')
    assert dicts(rows) == [
        {"id": "1e3", "context": "true", "response": "1.50", "more": '[0.10, "1"]'}
    ]


def test_a_lone_surrogate_is_replaced(read):
    rows = read(r'{"context": "a\ud83d", "response": "\ud83d\ude00", "x\udc00": "\udc00"}')
    assert dicts(rows) == [{"id": "1", "context": "a�", "response": "😀", "x�": "�"}]
    assert noted(rows, "U+FFFD")


def test_tsv_without_quoting(read):
    rows = read('context\tresponse\nq\t"Hi," she said\nr\t"Bye"\n', "rows.tsv")
    assert [row.response for row in rows] == ['"Hi," she said', '"Bye"']


def test_a_column_without_a_name_is_kept(read):
    assert read("context,response,\nq,r,aside\n")[0].extra == {"column 3": "aside"}


REFUSED = {
    "open quote": ('context,response\nq,r\nq,"r\nq,r\n', "row 3: A quoted cell"),
    "short row": (CLEAN + "q,r\n", r"row 4 \(line 5\): The header has 3 cells, and this row 2"),
    "long row": ("Title\n\ncontext,response\nq,r,s\n", "row 4: The header has 2 cells"),
    "after a sep line": ("sep=;\ncontext;response\nq\n", r"row 2 \(line 3\)"),
    "total row": (CLEAN + ",,7.5\n", "row 4 .*neither a context nor a response"),
    "same name twice": ("context,response,response\nq,r,s\n", "More than one column could be"),
    "empty": ("", "no rows"),
    "header only": ("context,response\n", "no rows"),
    "cut-off line": (f'{LINES}\n{{"context": "q",\n{LINES}', "starts on line 3"),
    "line that is no object": (f"{LINES}\n\n7\n", "line 4: This is not a row"),
    "same key twice": (LINES + '\n{"a": 1, "a": 2}', "line 3: .*'a' twice"),
    "missing key": (LINES + '\n{"context": "q"}', "line 3, column 'response'"),
    "two lists": (json.dumps({"train": RECORDS, "test": RECORDS}), "'train', 'test'"),
    "uneven columns": ('{"context": ["q", "r"], "response": ["s"]}', "differ in length"),
    "mixed encodings": (CLEAN.encode() + "é,r,1\n".encode("cp1252"), "Line 5 is not UTF-8"),
    "Cyrillic": ("context,response\nЖизнь,r\n".encode("cp1251"), "Line 2 is not UTF-8"),
    "xls": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "save the rows as CSV"),
    "cut-off gzip": (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "gzip file is damaged"),
    "cut-off Parquet": (b"PAR1....", "Parquet file is damaged"),
    "cut-off workbook": (b"PK\x03\x04....", "archive is damaged"),
    "very deep": ("[" * 100_000, "cannot be read"),
    "deep": (
        '{"context": "q", "response": "r", "x": ' + "[" * 65 + "]" * 65 + "}",
        "than 64 levels",
    ),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_bad_file_is_refused_by_name_and_row(read, content, message):
    with pytest.raises(InputError, match=f"^rows.csv: .*{message}"):
        read(content)


def test_a_path_that_is_no_file(tmp_path):
    with pytest.raises(InputError, match="no file or data set named"):
        load_rows(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="Name one file"):
        load_rows(tmp_path)


def test_a_cell_may_be_longer_than_the_csv_module_allows(read):
    assert len(read(f"context,response\nq,{'x' * 200_000}\n")[0].response) == 200_000


@pytest.mark.parametrize(("unit", "limit"), [("bytes", 20), ("cells", 3)])
@pytest.mark.parametrize("content", [CLEAN, LINES], ids=["CSV", "JSON Lines"])
def test_size_limits(read, monkeypatch, content, unit, limit):
    monkeypatch.setitem(LIMITS, unit, limit)
    with pytest.raises(InputError, match=f"than {limit} {unit}.*limit"):
        read(content)


def test_the_unpacked_size_is_limited(read, monkeypatch):
    monkeypatch.setitem(LIMITS, "bytes", 50_000)
    frame = pd.DataFrame({"context": "q", "response": ["x" * 1000] * 100})
    packed = [
        gzip.compress(frame.to_csv().encode()),
        frame.to_parquet(),
        frame.astype("category").to_parquet(),
        saved(workbook(HEADER, *(["q", "x" * 1000 + str(n)] for n in range(100)))),
    ]
    for content in packed:
        assert len(content) < 10_000
        with pytest.raises(InputError, match="more than 50,000 bytes"):
            read(content)


def test_a_workbook_with_a_cover_sheet_and_a_title(read, tmp_path):
    book = workbook(["Ratings"], [], [None, *HEADER], *([None, *r.values()] for r in RECORDS))
    book.create_sheet("Cover", 0).append(["Read me", "first"])
    rows = read(saved(book, b'ref="A1:D5"', b'ref="A1:A1"'), "rows.xlsx")
    assert dicts(rows) == EXPECTED
    assert noted(rows, "Read the sheet 'Sheet', and not 'Cover'")
    book.copy_worksheet(book["Sheet"]).delete_rows(4)
    book.save(tmp_path / "rows.xlsx")
    assert load_rows(tmp_path / "rows.xlsx", rows_at="Sheet Copy")[0].context == "Why?"
    with pytest.raises(InputError, match="The sheets are 'Cover', 'Sheet'"):
        load_rows(tmp_path / "rows.xlsx", rows_at="Other")


def test_workbook_numbers_dates_merged_cells_and_hidden_rows(read):
    book = workbook(
        ["id", *HEADER], [7, "When?", datetime.date(2024, 1, 31), 0.5], [8, None, 12, 1]
    )
    book.active["A2"].number_format = "000"
    book.active["D2"].number_format = "0%"
    book.active.merge_cells("B2:B3")
    book.active.row_dimensions[3].hidden = True
    rows = read(saved(book))
    assert dicts(rows) == [
        {"id": "007", "context": "When?", "response": "2024-01-31", "rating": 0.5},
        {"id": "8", "context": "When?", "response": "12", "rating": 1},
    ]


def test_workbook_formulas_and_errors(read):
    book = workbook(HEADER, [], ["q", "r", "=1+3"])
    with pytest.raises(InputError, match=r"row 3, column 'rating': .* no value, only '=1\+3'"):
        read(saved(book))
    assert read(saved(book, b"1+3</f>", b"1+3</f><v>4</v>"))[0].rating == 4
    assert read(saved(book, b'<c r="C3">', b'<c r="C3" t="str">'))[0].rating is None
    with pytest.raises(InputError, match=r"row 2, column 'response': .* only '#NAME\?'"):
        read(saved(workbook(HEADER, ["q", "#NAME?"])))
    rows = read(saved(workbook([*HEADER, "ratio"], ["q", "r", 1, "#DIV/0!"])))
    assert rows[0].extra == {"ratio": "#DIV/0!"}


def test_a_frame_with_missing_and_nested_values():
    frame = pd.DataFrame(
        {
            "prompt": ["q", "r"],
            "answer": ["s", None],
            "score": pd.array([pd.NA, 2], dtype="Int64"),
            "tags": [np.array([1, 2]), np.nan],
        },
        index=pd.Index(["007", "008"], name="id"),
    )
    rows = load_rows(frame)
    assert rows.name == "DataFrame"
    assert dicts(rows) == [
        {"id": "007", "context": "q", "response": "s", "tags": "[1, 2]"},
        {"id": "008", "context": "r", "response": "", "rating": 2, "tags": ""},
    ]
    assert noted(rows, "Kept an empty response (row 2)")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (RECORDS[0], "Got a dict"),
        ([RECORDS[0], "text"], "row 2: This is not a row"),
        (pd.DataFrame([["q", "r"]], columns=["x", "x"]), "the name 'x' twice"),
    ],
)
def test_python_values_that_are_not_rows(source, message):
    with pytest.raises(InputError, match=message):
        load_rows(source)


def test_reading_text_loads_no_heavy_library(tmp_path):
    (tmp_path / "rows.csv").write_text(CLEAN, "utf-8")
    script = (
        "import sys; from voirdire import load_rows; load_rows('rows.csv');"
        "assert not {'torch', 'pandas', 'pyarrow', 'openpyxl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
