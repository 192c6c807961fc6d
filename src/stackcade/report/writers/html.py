"""HTML and Markdown output of a page, with its tables and figures as separate files.

Every output format escapes all text, so a page can safely contain a user's column names.
"""

import re
from base64 import b64encode
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from stackcade.report.document.elements import Figure, MultiPanelFigure, Page, iter_elements
from stackcade.report.document.markup import (
    build_reference_labels,
    format_section_heading,
    parse_inline_markup,
)
from stackcade.report.document.table import Table, write_csv
from stackcade.report.style import save_figure

LATEX_ESCAPE_TABLE = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "[": "{[}", "−": "$-$", "′": "$'$", "✗": r"$\times$", "≥": r"$\ge$"}
    | {"γ": r"$\gamma$", "σ": r"$\sigma$", "√": r"$\surd$", "₂": "$_2$", "\xa0": "~", "|": "$|$"}
    | {"ε": r"$\varepsilon$", "²": "$^2$", "±": r"$\pm$", "×": r"$\times$", "÷": r"$\div$"}
)


def write_page(page: Page, output_directory: Path) -> None:
    """Write a self-contained index.html, README.md, tables/ and figures/ to `output_directory`."""
    tables_directory, figures_directory = output_directory / "tables", output_directory / "figures"
    for directory in (tables_directory, figures_directory):
        directory.mkdir(parents=True, exist_ok=True)
    labels = build_reference_labels(page)
    environment = _create_template_environment(labels)
    images = {}
    for element in iter_elements([*page.article, *page.sections]):
        if isinstance(element, Table):
            write_csv(
                element.display_frame if element.data is None else element.data,
                tables_directory / f"{element.name}.csv",
            )
            latex = environment.get_template("table.tex").render(table=element)
            (tables_directory / f"{element.name}.tex").write_text(latex, encoding="utf-8")
            (tables_directory / f"{element.name}.txt").write_text(
                element.caption + "\n", encoding="utf-8"
            )
        elif isinstance(element, Figure | MultiPanelFigure):
            for panel in element.panels if isinstance(element, MultiPanelFigure) else [element]:
                svg = save_figure(panel.axes, figures_directory / panel.name)
                images[panel.name] = b64encode(svg).decode()
                (figures_directory / f"{panel.name}.txt").write_text(
                    panel.caption + "\n", encoding="utf-8"
                )
    for template_name, filename in (("page.md", "README.md"), ("page.html", "index.html")):
        text = environment.get_template(template_name).render(
            page=page, images=images, labels=labels
        )
        (output_directory / filename).write_text(text, encoding="utf-8")


def _escape_markdown(text: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", re.sub(r"\s+", " ", str(text)))


def _create_template_environment(labels: Mapping[str, str]) -> Environment:
    environment = Environment(
        loader=PackageLoader("stackcade.report"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["md"] = _escape_markdown
    environment.filters["tex"] = lambda text: str(text).translate(LATEX_ESCAPE_TABLE)
    environment.filters["type_name"] = lambda element: type(element).__name__
    environment.filters["spans"] = partial(parse_inline_markup, labels=labels)
    environment.filters["heading"] = partial(format_section_heading, labels=labels)
    return environment
