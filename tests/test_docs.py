"""Every Python example in the manual and in the docstrings runs, and the README is up to date."""

import doctest
import importlib
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from statistics import geometric_mean

import pytest

PROJECT = Path(__file__).parents[1]
CODE_BLOCK_PATTERN = re.compile(r"^ *```python\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)

PAGES = [
    page.relative_to(PROJECT).as_posix()
    for page in [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
    if CODE_BLOCK_PATTERN.search(page.read_text("utf-8"))
]
MODULES = [
    ".".join(path.relative_to(PROJECT / "src").with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PROJECT.glob("src/**/*.py"))
    if ">>> " in path.read_text("utf-8")
]


def extract_examples(page):
    """Join a page's blocks into one program, with each line at its line number in the page."""
    text, program = (PROJECT / page).read_text("utf-8"), ""
    for block in CODE_BLOCK_PATTERN.finditer(text):
        program += "\n" * (text.count("\n", 0, block.start(1)) - program.count("\n"))
        program += textwrap.dedent(block[1])
    return program


@pytest.mark.end_to_end
@pytest.mark.parametrize("page", PAGES)
def test_page_examples_run_in_order(page, tmp_path, monkeypatch):
    program = extract_examples(page)
    if sys.version_info >= (3, 15) and "import onnxruntime" in program:
        pytest.importorskip("onnxruntime", reason="onnxruntime has no build for this Python")
    monkeypatch.chdir(tmp_path)
    # A cluster changes Dask's global config, so it needs its own process. The other pages run in
    # this process, which saves the import time.
    if "from distributed import" in program:
        process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
    else:
        exec(compile(program, PROJECT / page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("module", MODULES)
def test_doctests_pass(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testmod(importlib.import_module(module), verbose=False)
    assert result.attempted
    assert not result.failed


def read_performance_table(heading):
    """Return the first table under `heading` of the performance page, as one dict per row."""
    text = (PROJECT / "docs/performance.md").read_text("utf-8").partition(heading)[2]
    lines = re.search(r"(^\|.*\n)+", text, re.MULTILINE)[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_readme_speedups_match_the_performance_page():
    def parse_seconds(cell):
        value, unit = cell.lstrip("> ").split()[:2]
        return float(value.replace(",", "")) * {"s": 1, "ms": 1e-3}[unit]

    phrases = [read_performance_table("# Performance")[0]["Value"]]
    for heading in "## At tuned settings", "## On held-out data sets":
        rows = read_performance_table(heading)
        speedups = [parse_seconds(row["Best peer"]) / parse_seconds(row["Fit"]) for row in rows]
        phrases.append(
            f"**{geometric_mean(speedups):.1f}× as fast** ({min(speedups):.1f}× at worst) "
            f"on {len(rows)} "
        )
    largest_row = read_performance_table("## Large problems")[0]
    row_count = largest_row["Rows × columns"].split()[0]
    phrases.append(f"{row_count} rows, takes {parse_seconds(largest_row['Fit']):.1f} s")
    readme = " ".join((PROJECT / "README.md").read_text("utf-8").split())
    assert [phrase for phrase in phrases if phrase not in readme] == []
