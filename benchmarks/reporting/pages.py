"""The page writer: replaces the generated blocks of a page, and writes the files beside it."""

import re
from pathlib import Path

from benchmarks.harness.results import write_csv
from benchmarks.harness.suite import Row, Suite, match_case
from stackcade.utils.atomic_write import write_file_atomically


def replace_blocks(page: str, blocks: dict[str, str]) -> str:
    """Replace the text between `<!-- name -->` and `<!-- end -->` in `page` by `blocks[name]`."""
    for name, text in blocks.items():
        match = re.search(rf"<!-- {re.escape(name)} -->\n(.*?)<!-- end -->", page, re.DOTALL)
        if not match:
            raise ValueError(f"The page has no block marked <!-- {name} --> ... <!-- end -->.")
        page = f"{page[: match.start(1)]}\n{text}\n\n{page[match.end(1) :]}"
    return page


def publish_results(suite: Suite, rows: list[Row], docs_directory: Path | None) -> None:
    """Print the blocks of `suite`, and write its page and files if `rows` has every required case.

    Nothing is written if `docs_directory` is None.
    """
    missing_cases = suite.cases.keys() - {row["case"] for row in rows}
    missing_count = sum(not match_case(name, suite.optional_cases) for name in missing_cases)
    can_render = rows and (not missing_count or suite.renders_partial_results)
    blocks = suite.render_blocks(rows) if can_render else {}
    for name, text in blocks.items():
        if text:
            print(f"\n{name}:\n\n{text}\n")
    if missing_count:
        print(f"{suite.name}: {missing_count} cases have no result, so the docs are unchanged.")
    if missing_count or not rows or not docs_directory:
        return
    writers = dict(suite.files)
    if suite.published_csv:
        writers[suite.published_csv] = write_csv
    if suite.page:
        page_path = docs_directory / suite.page
        write_file_atomically(page_path, replace_blocks(page_path.read_text("utf-8"), blocks))
        print(f"Updated {page_path}")
    for file_name, write_file in writers.items():
        write_file(rows, docs_directory / file_name)
        print(f"Wrote {docs_directory / file_name}")
