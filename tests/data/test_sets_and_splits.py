import os
from collections import Counter

import pooch
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.toys import rated_rows
from voirdire import InputError, load_rows
from voirdire.data import split_by_prompt
from voirdire.data.pairs import as_candidates

needs_data = pytest.mark.skipif(
    not os.environ.get("VOIRDIRE_DATA"), reason="VOIRDIRE_DATA is unset"
)


def test_the_sample_has_two_domains_and_a_pair_in_every_context():
    groups = load_rows("sample").groups()
    assert Counter(group[0].domain for group in groups) == {"questions": 30, "summaries": 30}
    assert all(len({row.rating for row in group}) >= 3 for group in groups)
    assert all(row.extra["reference"] for group in groups for row in group)


@given(st.floats(0.01, 0.99), st.integers())
def test_no_context_is_on_both_sides_and_no_row_is_lost(share, seed):
    rows = rated_rows(contexts=9)
    first, second = split_by_prompt(rows, share, seed=seed)
    assert len(first) and len(second)
    assert {row.context for row in first}.isdisjoint(row.context for row in second)
    assert sorted(row.id for row in [*first, *second]) == sorted(row.id for row in rows)


def test_file_order_is_the_papers_split():
    first, _ = split_by_prompt(rated_rows(contexts=10), 0.2, seed=None)
    assert {row.context for row in first} == {"Question 0?", "Question 1?"}


def test_a_pair_becomes_two_rated_candidates():
    rows = as_candidates(load_rows([{"prompt": "p", "chosen": "good", "rejected": "bad"}]))
    assert {row.response: row.rating for row in rows} == {"good": 1, "bad": 0}


@needs_data
def test_summeval():
    rows = load_rows("summeval", attribute="consistency")
    assert Counter(map(len, rows.groups())) == {16: 100}
    # Each rating is the mean of three whole numbers from 1 to 5.
    assert {round(3 * row.rating, 6) for row in rows} <= set(range(3, 16))


@needs_data
def test_topicalchat():
    rows = load_rows("topicalchat")
    assert Counter(map(len, rows.groups())) == {6: 60}
    assert rows[0].rating == pytest.approx((5 + 5 + 4) / 3)
    assert rows[0].context.endswith(rows[0].extra["last_turns"])


def test_missing_data_says_how_to_get_it(monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.delenv("VOIRDIRE_DATA", raising=False)
    monkeypatch.setattr(pooch, "retrieve", offline)
    with pytest.raises(InputError, match=r"Save https://\S+ as DIR/summeval/.*VOIRDIRE_DATA"):
        load_rows("summeval")


def test_another_file_under_a_data_sets_name_is_refused(tmp_path, monkeypatch):
    (tmp_path / "topicalchat").mkdir()
    (tmp_path / "topicalchat" / "usr_topical_chat.json").write_text("[]")
    monkeypatch.setenv("VOIRDIRE_DATA", str(tmp_path))
    with pytest.raises(InputError, match="hash differs"):
        load_rows("topicalchat")
