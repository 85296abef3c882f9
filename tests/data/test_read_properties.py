"""Any rows survive any format, and any bytes give rows or an InputError."""

import csv
import gzip
import io
import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from voirdire import InputError, load_rows

# Shrinking a failure would write thousands of workbooks.
FEW = settings(max_examples=20, phases=[Phase.generate])
TRICKY = [*" ,;|\t\n\"'\\{}[]=é€😀\u2028", "None", "N/A", "null", "007", "1,5", "sep=", "score"]
TEXT = st.lists(
    st.sampled_from(TRICKY) | st.characters(categories=["L", "N", "P"]), max_size=6
).map("".join)
RECORD = st.fixed_dictionaries(
    {
        "context": TEXT.filter(str.strip),
        "response": TEXT,
        "rating": st.none() | st.integers(-40, 40).map(lambda quarters: quarters / 4),
        "reference": TEXT,
    }
)
RECORDS = st.lists(RECORD, min_size=1, max_size=4)
NAMES = st.sampled_from(
    [
        *("id", "prompt", "response", "label", "a", "b", "chosen", "rejected", "messages"),
        *("role", "content", "text", "columns", "data", "input", "instruction", "", "\ud800"),
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers(0, 2) | NAMES | st.just("assistant"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=10,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "rows"


def as_delimited(records, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(records[0]), **dialect)
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


def as_xlsx(records):
    book, content = openpyxl.Workbook(), io.BytesIO()
    header = list(records[0])
    for row in [header, *([record[name] for name in header] for record in records)]:
        book.active.append(row)
        for cell in book.active[book.active.max_row]:
            cell.data_type = "s" if cell.data_type == "f" else cell.data_type
    book.save(content)
    return content.getvalue()


WRITERS = {
    "CSV": lambda records: as_delimited(records).encode(),
    "JSON": lambda records: json.dumps(records).encode(),
    "JSON Lines": lambda records: "\n".join(
        json.dumps(record, ensure_ascii=False) for record in records
    ).encode(),
    "gzip": lambda records: gzip.compress(json.dumps(records).encode()),
    "Parquet": lambda records: pd.DataFrame(records).to_parquet(),
    "xlsx": as_xlsx,
}


def assert_same(rows, records):
    assert [row.to_dict() for row in rows] == [
        {"id": str(number), **{name: value for name, value in record.items() if value is not None}}
        for number, record in enumerate(records, 1)
    ]


def assert_rows_or_input_error(path, content):
    path.write_bytes(content)
    try:
        rows = load_rows(path)
    except InputError as error:
        assert len(str(error).encode().splitlines()) <= 2
    else:
        assert rows
        assert json.dumps(
            [rows.notes, *(row.to_dict() for row in rows)], ensure_ascii=False
        ).encode()


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@FEW
@given(records=RECORDS)
def test_rows_survive_each_format(path, write, records):
    path.write_bytes(write(records))
    assert_same(load_rows(path), records)


@given(records=RECORDS)
def test_rows_survive_as_python_values(records):
    assert_same(load_rows(records), records)
    assert_same(load_rows(pd.DataFrame(records)), records)


@given(
    records=RECORDS,
    delimiter=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]),
    title=st.sampled_from(["", "\n", "Ratings, second round\n\n"]),
)
def test_rows_survive_each_dialect(path, records, delimiter, line_end, quoting, encoding, title):
    text = title + as_delimited(records, delimiter=delimiter, quoting=quoting, lineterminator="\n")
    path.write_bytes(text.replace("\n", line_end).encode(encoding))
    assert_same(load_rows(path), records)


@given(
    start=st.sampled_from([b"", b"context,response\n", b'{"', b"\xff\xfe", b"\x1f\x8b", b"sep="]),
    rest=st.binary(max_size=60) | TEXT.map(str.encode),
)
def test_any_bytes(path, start, rest):
    assert_rows_or_input_error(path, start + rest)


@given(value=JSON | st.lists(st.dictionaries(NAMES, JSON), max_size=3))
def test_any_json(path, value):
    assert_rows_or_input_error(path, json.dumps(value).encode())


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@FEW
@given(where=st.floats(0, 1), length=st.integers(0, 3), patch=st.binary(max_size=3))
def test_any_damage(path, write, where, length, patch):
    content = write([{"context": "q", "response": "r", "rating": 1}] * 2)
    start = int(where * len(content))
    assert_rows_or_input_error(path, content[:start] + patch + content[start + length :])
