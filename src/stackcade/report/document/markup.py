"""A parser for inline markup and cross-references, independent of the output format.

The syntax is **strong**, *emphasis*, `code`, and @name for the label of an element. A run may lack
a table or figure, so references to those must be in parentheses. A reference with no target is
removed, and so are parentheses that become empty.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from stackcade.report.document.elements import (
    Figure,
    MultiPanelFigure,
    Page,
    PageElement,
    Reference,
    Section,
    iter_elements,
)
from stackcade.report.document.table import Table

_INLINE_MARKUP_PATTERN = re.compile(
    r"\*\*(?P<strong>.+?)\*\*|\*(?P<emphasis>.+?)\*|`(?P<code>.+?)`|@(?P<link>[\w-]+)"
)
_CROSS_REFERENCE_PATTERN = re.compile(r" \((@[\w-]+(?:, @[\w-]+)*)\)")
_LABEL_PREFIX_BY_TYPE = {Table: "Table", Figure: "Figure", MultiPanelFigure: "Figure"}


@dataclass(frozen=True)
class TextSpan:
    """A run of text in one `style`: "plain", "strong", "emphasis", "code" or "link".

    The `target` of a link is the name of the element that it refers to.
    """

    text: str
    style: str = "plain"
    target: str = ""


def build_reference_labels(page: Page) -> dict[str, str]:
    """Map element names to labels such as "Section 3.1", "Table A4" or, for a citation, "2".

    A page without an article has no labels.
    """
    if not page.article:
        return {}
    labels = dict(_iter_section_labels(page.article, ""))
    for sections, prefix in ((page.article, ""), (page.sections, "A")):
        counts: Counter[str] = Counter()
        for element in iter_elements(sections):
            if isinstance(element, Table | Figure | MultiPanelFigure):
                counts[kind := _LABEL_PREFIX_BY_TYPE[type(element)]] += 1
                labels[element.name] = f"{kind}\N{NO-BREAK SPACE}{prefix}{counts[kind]}"
    references = [
        element for element in iter_elements(page.article) if isinstance(element, Reference)
    ]
    return labels | {
        element.name: str(number) for number, element in enumerate(references, start=1)
    }


def _iter_section_labels(elements: Sequence[PageElement], prefix: str) -> Iterator[tuple[str, str]]:
    numbered_sections = [
        element for element in elements if isinstance(element, Section) and element.is_numbered
    ]
    for number, section in enumerate(numbered_sections, start=1):
        yield section.name, f"Section\N{NO-BREAK SPACE}{prefix}{number}"
        yield from _iter_section_labels(section.elements, f"{prefix}{number}.")


def format_section_heading(section: Section, labels: Mapping[str, str]) -> str:
    """Return the title of `section`, preceded by its number if `labels` has one."""
    number = labels.get(section.name, "").split()[1:]
    return "\N{EN SPACE}".join([*number, section.title])


def parse_inline_markup(text: str, labels: Mapping[str, str]) -> list[TextSpan]:
    """Split `text` into styled spans, replacing each @name with its entry in `labels`."""

    def remove_missing_references(references: re.Match[str]) -> str:
        resolved_names = [name for name in references[1].split(", ") if name[1:] in labels]
        return f" ({', '.join(resolved_names)})" if resolved_names else ""

    text = _CROSS_REFERENCE_PATTERN.sub(remove_missing_references, text).replace(
        " [@", "\N{NO-BREAK SPACE}[@"
    )
    text = re.sub(r"(\[\d+,) ", "\\1\N{NO-BREAK SPACE}", text)
    text = text.replace("* = ", "*\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}")
    # Use typographic apostrophes, except in code spans.
    text = re.sub(r"`.+?`|'", lambda match: "’" if match[0] == "'" else match[0], text)
    spans, end = [], 0
    for match in _INLINE_MARKUP_PATTERN.finditer(text):
        style = str(match.lastgroup)
        content = match[style]
        styled_span = (
            TextSpan(labels[content], style, content)
            if style == "link"
            else TextSpan(content, style)
        )
        spans += [TextSpan(text[end : match.start()]), styled_span]
        end = match.end()
    return [span for span in [*spans, TextSpan(text[end:])] if span.text]
