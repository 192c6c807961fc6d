"""PDF output of a page's article. Typst receives JSON, so no text is interpreted as markup."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any, cast

import typst

from stackcade.report.document.elements import (
    MarkupParagraph,
    MultiPanelFigure,
    Page,
    PageElement,
    Reference,
    Section,
    iter_elements,
)
from stackcade.report.document.markup import (
    build_reference_labels,
    format_section_heading,
    parse_inline_markup,
)
from stackcade.report.document.table import Table


def write_pdf(page: Page, output_directory: Path) -> None:
    """Write article.pdf to `output_directory`, where `write_page` must have saved the figures."""
    labels = build_reference_labels(page)
    article = {
        "title": page.title,
        "lead": page.lead,
        "notices": list(page.notices),
        "body": [_serialize_element(element, labels) for element in iter_elements(page.article)],
    }
    pdf = typst.compile(
        (files("stackcade.report") / "templates/article.typ").read_bytes(),
        root=cast(Any, output_directory),  # The type stubs require the same type as the source.
        ignore_system_fonts=True,
        sys_inputs={"article": json.dumps(article)},
    )
    (output_directory / "article.pdf").write_bytes(pdf)


def _serialize_element(element: PageElement, labels: Mapping[str, str]) -> dict[str, Any]:
    """Convert `element` to the JSON object that templates/article.typ expects."""

    def serialize_markup(text: str) -> list[dict[str, str]]:
        return [asdict(span) for span in parse_inline_markup(text, labels)]

    match element:
        case MarkupParagraph():
            return {"kind": "prose", "text": serialize_markup(element.text)}
        case Section():
            depth = 1 + labels.get(element.name, "").count(".")
            fields = {
                "kind": "section",
                "title": format_section_heading(element, labels),
                "depth": depth,
            }
        case Reference():
            fields = {"kind": "reference", "text": serialize_markup(element.text)}
        case MultiPanelFigure():
            panels = [{"name": panel.name, "alt": panel.caption} for panel in element.panels]
            fields = {
                "kind": "figure",
                "caption": serialize_markup(element.caption),
                "panels": panels,
            }
        case Table():
            fields = {
                "kind": "table",
                "caption": element.caption,
                "prose": element.is_prose,
                "columns": list(element.display_frame.columns),
                "widths": list(element.column_widths),
                "rows": [[asdict(cell) for cell in row] for row in element.rows],
            }
        case _:
            raise TypeError(
                f"A PDF article cannot contain an element of type {type(element).__name__}."
            )
    return fields | {"name": element.name, "label": labels.get(element.name, "")}
