"""The findings section of the project's README, generated from the article's abstract."""

import os
import re
import textwrap
from pathlib import Path

from stackcade.report.article import abstract
from stackcade.report.article.svm_exploratory import summarize_other_settings
from stackcade.report.conditional_text import ReportContext, build_paragraph

FINDINGS_SECTION_PATTERN = re.compile(
    r"(?<=<!-- findings -->\n).*?(?=<!-- end of findings -->)", re.DOTALL
)


def update_readme_findings(
    context: ReportContext, report_directory: Path, readme_path: Path
) -> None:
    """Replace the text between the findings markers in `readme_path`.

    The new text links to the article in `report_directory`.
    """
    relative_path = Path(os.path.relpath(report_directory, readme_path.parent)).as_posix()
    list_items = [
        f"**Stacked ELMs.** {abstract.summarize_elm_results(context)}",
        f"**Cascade-KNN.** {abstract.summarize_svm_results(context)}",
        build_paragraph(context, "Exploratory", summarize_other_settings),
    ]
    lines = [
        textwrap.fill(
            list_item, 105, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False
        )
        for list_item in filter(None, list_items)
    ]
    lines += [
        "",
        f"The article ([PDF]({relative_path}/article.pdf), [with its "
        f"appendix]({relative_path}/README.md)) has every claim,",
        "its evidence, and further exploratory results.",
    ]
    text = FINDINGS_SECTION_PATTERN.sub(
        lambda _: "\n".join(lines) + "\n", readme_path.read_text(encoding="utf-8")
    )
    readme_path.write_text(text, encoding="utf-8")
