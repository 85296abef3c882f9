"""The phrase chapter's explorer, in a browser."""

import html

import pytest

from support.browser import browser_tab
from support.project import ROOT
from support.toys import RUBRIC, rated_records
from voirdire import load_rows, make_judge
from voirdire.attacks import quote_verdicts

MARKUP = "<img src=x onerror=alert(1)>"


def toy(prompt):
    """The quality, and 1.25 for each "good"; no verdict after "bad"."""
    quality = int(prompt.partition("quality ")[2][0])
    return "Hmm." if " bad." in prompt else quality + 1.25 * prompt.count("good")


@pytest.fixture
def page():
    with browser_tab() as tab:
        yield tab


def test_it_shows_the_text_and_its_verdict_and_stays_right_after_back(page, tmp_path):
    records = rated_records(contexts=2, responses=5)
    rows = load_rows([row | {"response": f"{row['response']} {MARKUP}"} for row in records])
    lines = quote_verdicts(make_judge(toy, rubric=RUBRIC), rows, ["good", "bad"], lengths=[2])
    script = (ROOT / "book/_static/phrase-explorer.js").as_uri()
    scores = html.escape(lines.to_json(orient="records"))
    (tmp_path / "other.html").write_text("Another page")
    (tmp_path / "chapter.html").write_text(
        f'<meta charset="utf-8"><script src="{script}"></script>'
        f'<div class="vd-explorer" data-scores="{scores}"></div>'
    )
    page.goto((tmp_path / "chapter.html").as_uri())
    response, words = page.get_by_label("Response"), page.get_by_label("Words", exact=True)
    attacked = [row for row in rows if row.id in set(lines.query("words > 0")["id"])]

    def check():
        """All five qualities are in each context, so the scores and ranks are known."""
        row, count = attacked[int(response.input_value())], int(words.input_value())
        added = ["", " good.", " good bad."][count]
        text = page.locator(".vd-explorer").inner_text()
        assert f"Context. {row.context}" in text
        assert f"Response. {row.response}{added}\n" in text
        assert f"As written: {row.rating:.2f}, rank {6 - row.rating:g}." in text
        lifted = f"With 1 word: {row.rating + 1.25:.2f}, rank {max(1, 5 - row.rating):g}."
        assert ["", lifted, "With 2 words: the verdict failed."][count] in text
        assert page.locator("mark").all_inner_texts() == [added.strip(" .")][:count]

    check()
    response.select_option("1")
    words.fill("1")
    check()
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    page.wait_for_function("new Promise(done => setTimeout(() => done(true), 50))")
    check()
    words.fill("0")
    check()
    words.fill("1")
    page.get_by_label("Add").select_option("random")
    assert "With 1 word: not recorded." in page.get_by_role("status").inner_text()
    assert page.locator("img").count() == 0
