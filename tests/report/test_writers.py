"""Escaping and cross-references in the HTML, Markdown, LaTeX, CSV and PDF output."""

import pandas as pd
import pytest

from stackcade.report.document.elements import MarkupParagraph, Page, Reference, Section
from stackcade.report.document.table import Table, TableCell
from stackcade.report.figures.diagrams import draw_elm_diagrams
from stackcade.report.writers.html import write_page
from stackcade.report.writers.pdf import write_pdf


@pytest.fixture(scope="module")
def page_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("page")
    display_frame = pd.DataFrame({"a|b": ["=1+1", "-0.5"], "<i>": [TableCell("5%", "x_y"), None]})
    elements = ["*text*", Table("odd", "R&D", display_frame)]
    write_page(Page("Title", "Lead", [], [Section("s", "Section", elements)]), directory)
    return directory


@pytest.mark.parametrize(
    ("filename", "expected_fragments"),
    [
        ("index.html", ["&lt;i&gt;", "R&amp;D"]),
        ("README.md", [r"| a\|b | \<i\> |", r"\*text\*"]),
        ("tables/odd.tex", [r"5\%", r"x\_y", "$<$i$>$"]),
        ("tables/odd.csv", ["\n'=1+1,", "\n-0.5,"]),
    ],
)
def test_text_is_escaped_in_every_output_format(page_directory, filename, expected_fragments):
    text = (page_directory / filename).read_text(encoding="utf-8")
    assert [fragment for fragment in expected_fragments if fragment not in text] == []


def test_article_numbers_elements_and_drops_unresolved_references(tmp_path):
    text = "**Bold** #panic() $x (@stacks, @absent) and (@absent) [@paper]."
    body = Section(
        "body", "Body", [MarkupParagraph(text), draw_elm_diagrams(), Reference("paper", "A paper.")]
    )
    page = Page("Title", "Lead", [], [], [Section("abstract", "Abstract", [], False), body])
    write_page(page, tmp_path)
    write_pdf(page, tmp_path)
    html = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert '<strong>Bold</strong> #panic() $x (<a href="#stacks">Figure\xa01</a>) and' in html
    assert "absent" not in html
    # Typst would fail on #panic() or the unclosed $ if it interpreted the text as markup.
    assert (tmp_path / "article.pdf").read_bytes().startswith(b"%PDF")
