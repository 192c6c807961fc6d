"""The elements of a page. A `str` element is a plain-text paragraph in every output format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from matplotlib.axes import Axes

from stackcade.report.document.table import Table


@dataclass(frozen=True)
class MarkupParagraph:
    """A paragraph with inline markup, as parsed by `stackcade.report.document.markup`."""

    text: str


@dataclass(frozen=True)
class Figure:
    """A single plot with a caption. Adjacent figures share a row if the page is wide enough."""

    name: str
    caption: str
    axes: Axes


@dataclass(frozen=True)
class MultiPanelFigure:
    """Several `panels` with one `caption` in inline markup. They stack on a narrow screen."""

    name: str
    caption: str
    panels: Sequence[Figure]


@dataclass(frozen=True)
class Reference:
    """A bibliography entry, which inline markup cites as [@name]."""

    name: str
    text: str


@dataclass(frozen=True)
class Section:
    """`elements` under a heading. `is_numbered` applies only to the sections of an article."""

    name: str
    title: str
    elements: Sequence[PageElement]
    is_numbered: bool = True


PageElement = str | MarkupParagraph | Table | Figure | MultiPanelFigure | Reference | Section


@dataclass(frozen=True)
class Page:
    """A complete document. `notices` are warnings that are highlighted before any result.

    If `article` is not empty, it precedes `sections`, which then form its appendix.
    """

    title: str
    lead: str
    notices: Sequence[str]
    sections: Sequence[Section]
    article: Sequence[Section] = ()


def iter_elements(elements: Sequence[PageElement]) -> Iterator[PageElement]:
    """Yield `elements` and their descendants in pre-order, which is the reading order."""
    for element in elements:
        yield element
        if isinstance(element, Section):
            yield from iter_elements(element.elements)


def remove_empty_sections[Element: PageElement](elements: Sequence[Element]) -> list[Element]:
    """Return `elements` without the sections, at any depth, that contain only empty sections."""
    pruned_elements = [
        replace(element, elements=remove_empty_sections(element.elements))
        if isinstance(element, Section)
        else element
        for element in elements
    ]
    return [
        element
        for element in pruned_elements
        if not isinstance(element, Section) or element.elements
    ]
