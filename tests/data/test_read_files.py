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
from voirdire.data.files.table import LIMITS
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
    "clean": (CLEAN, "commas"),
    "semicolons": (SEMICOLONS, "decimal commas"),
    "sep line": ("sep=;\n" + SEMICOLONS, "semicolons"),
    "tabs": (SEMICOLONS.replace(";", "\t"), "tabs"),
    "spaces after delimiters": (SEMICOLONS.replace(";", "; "), "without the spaces"),
    "BOM": (CLEAN.encode("utf-8-sig"), "commas"),
    "UTF-16": (CLEAN.encode("utf-16"), "UTF-16"),
    "UTF-16 LE without BOM": (CLEAN.encode("utf-16-le"), "UTF-16-LE"),
    "UTF-16 BE without BOM": (CLEAN.encode("utf-16-be"), "UTF-16-BE"),
    "UTF-32": (CLEAN.encode("utf-32"), "UTF-32"),
    "CRLF": (CLEAN.replace("\n", "\r\n"), "commas"),
    "CR": (CLEAN.replace("\n", "\r"), "commas"),
    "titles": ("Ratings, May, by team, v2\n\nTask;one\n" + SEMICOLONS, "2 title rows"),
    "empty rows": (CLEAN.replace("Why?", "\n,,\nWhy?"), "2 empty rows"),
    "repeated header": (CLEAN.replace("Why?", "context,response,rating\nWhy?"), "(row 3"),
    "empty columns": (CLEAN.replace("g\n", "g,,\n").replace("5\n", "5,,\n"), "commas"),
    "code fence": (f"```csv\n{CLEAN}```\n", "code fence"),
    "gzip": (gzip.compress(CLEAN.encode(), mtime=0), "gzip"),
    "JSON": (json.dumps(RECORDS, indent=2), "rating from 'rating'"),
    "JSON Lines": (f"\ufeff{LINES}\n\n{{}}\n", "1 empty row"),
    "wrapper": (json.dumps({"id": "run", "tags": ["x"], "data": RECORDS}), "under 'data'"),
    "deep wrapper": (json.dumps({"result": {"items": RECORDS}}), "under 'result.items'"),
    "lists": (json.dumps(pd.DataFrame(RECORDS).to_dict("list")), "rating from 'rating'"),
}


@pytest.mark.parametrize(("content", "note"), SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_rows(read, content, note):
    rows = read(content, "rows.txt")
    assert dicts(rows) == EXPECTED
    assert rows.name == "rows.txt"
    assert noted(rows, note)


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split"])
def test_pandas_json_layouts(read, orient):
    assert dicts(read(pd.DataFrame(RECORDS).to_json(orient=orient), "rows.json")) == EXPECTED


REGIONAL = {
    "cp1250": "Dziękuję, była to miła odpowiedź.",
    "cp1251": "Спасибо за ответ.",
    "cp1253": "Ευχαριστώ πολύ.",
    "cp932": "ありがとうございます。",
    "gbk": "谢谢你的回答。",
    "cp1254": "Yağmur güneşten önce geldi.",
    "cp1257": "Ačiū už atsakymą.",
    "mac-roman": "Très bien, l’été.",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("encoding", "text"), REGIONAL.items())
def test_a_regional_encoding_is_never_garbled_in_silence(encoding, text, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_bytes(f'context,response\nq,"{text}"\n'.encode(encoding))
    with pytest.raises((InputError, UnicodeWarning), match="--encoding"):
        load_rows(path)
    assert load_rows(path, encoding=encoding)[0].response == text
    path = path.rename(tmp_path / "questions.txt")
    assert text in load_questions(path, encoding=encoding)[1].context


@pytest.mark.parametrize("encoding", ["cp1250", "cp1251", "cp1253", "cp1254", "cp932", "gbk"])
def test_bytes_that_cannot_be_western_text_are_refused(read, encoding):
    with pytest.raises(InputError, match=r"Line 2 is not UTF-8.*--encoding"):
        read(f'context,response\nq,"{REGIONAL[encoding]}"\n'.encode(encoding))


def test_western_text_from_windows_is_still_read_with_a_warning(read, tmp_path):
    text = "“Très bien” – señor Müller’s café: 5 €, São João, 3 m³, Þórður í Hveragerði"
    with pytest.warns(UnicodeWarning, match="Windows-1252.*--encoding"):
        assert read(f'context,response\nq,"{text}"\n'.encode("cp1252"))[0].response == text
    with pytest.raises(InputError, match="Line 2 is not ascii"):
        load_rows(tmp_path / "rows.csv", encoding="ascii")
    with pytest.raises(InputError, match="no encoding 'polish'"):
        load_rows(tmp_path / "rows.csv", encoding="polish")


@pytest.mark.parametrize("text", ["Os nºs 3 e 4", "Expand x³y", "Herr Novotný", "The rune þorn"])
def test_western_text_that_looks_regional_is_still_read(read, text):
    with pytest.warns(UnicodeWarning, match="Windows-1252"):
        assert read(f"context,response\nq,{text}\n".encode("cp1252"))[0].response == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_needs_neither_a_mark_nor_a_latin_header(read, encoding):
    content = "Вопрос,Ответ\nЖизнь ли,Это я\nЖил ли,Дома\n".encode(encoding)
    assert read(content, context="Вопрос", response="Ответ")[1].response == "Дома"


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


def test_stray_quotes_that_swallow_a_row_are_pointed_out(read):
    rows = read('context,response\nq,"one\nr,two"\ns,three\n')
    assert noted(rows, "check its quotation marks (row 2)")


def test_a_column_without_a_name_is_kept(read):
    assert read("context,response,\nq,r,aside\n")[0].extra == {"column 3": "aside"}


REFUSED = {
    "open quote": ('context,response\nq,r\nq,"r\nq,r\n', "row 3: A quoted cell"),
    "short row": (CLEAN + "q,r\n", r"row 4 \(line 5\): It has 2 cells"),
    "long row": ("Title\n\ncontext,response\nq,r,s\n", "row 4: It has 3 cells"),
    "after a sep line": ("sep=;\ncontext;response\nq\n", r"row 2 \(line 3\)"),
    "total row": (CLEAN + ",,7.5\n", "row 4 .*neither a context nor a response"),
    "same name twice": ("context,response,response\nq,r,s\n", "2 columns are named 'response'"),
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
    "xls": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", r"\.xls"),
    "HTML": ("<html><table>", "HTML"),
    "cut-off gzip": (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "gzip file is damaged"),
    "cut-off Parquet": (b"PAR1....", "Parquet file is damaged"),
    "cut-off workbook": (b"PK\x03\x04....", "archive is damaged"),
    "very deep": ("[" * 100_000, "nested too deep"),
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
    with pytest.raises(InputError, match="folder"):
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


def test_a_workbook_with_a_cover_sheet_and_a_title(read):
    book = workbook(["Ratings"], [], [None, *HEADER], *([None, *r.values()] for r in RECORDS))
    book.create_sheet("Cover", 0).append(["Read me", "first"])
    rows = read(saved(book, b'ref="A1:D5"', b'ref="A1:A1"'), "rows.xlsx")
    assert dicts(rows) == EXPECTED
    assert noted(rows, "Read the sheet 'Sheet', and not 'Cover'")
    assert noted(rows, "the header is row 3")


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
    assert all(noted(rows, words) for words in ("ISO", "50% is 0.5", "merged", "Hidden"))


def test_workbook_formulas_and_errors(read):
    book = workbook(HEADER, [], ["q", "r", "=1+3"])
    with pytest.raises(InputError, match=r"row 3, column 'rating': The formula '=1\+3' has no"):
        read(saved(book))
    assert read(saved(book, b"1+3</f>", b"1+3</f><v>4</v>"))[0].rating == 4
    assert read(saved(book, b'<c r="C3">', b'<c r="C3" t="str">'))[0].rating is None
    with pytest.raises(InputError, match=r"row 2, column 'response': .* error '#NAME\?'"):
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
