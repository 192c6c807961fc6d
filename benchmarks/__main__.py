"""Measure the cases that have no saved result, and update the docs of each complete suite."""

import argparse
import sys
from pathlib import Path

from benchmarks.harness.datasets import PROJECT_DIRECTORY
from benchmarks.harness.results import ResultsTable, merge_published_rows, read_csv
from benchmarks.harness.runner import run_cases
from benchmarks.harness.suite import Suite, match_case
from benchmarks.reporting.pages import publish_results
from benchmarks.suites import load_suites

DEFAULT_RESULTS_PATH = PROJECT_DIRECTORY / "benchmarks/results.jsonl"
SHORT_LIMIT_SECONDS = 5


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", default=["performance"], help="suites, case prefixes or globs")
    add("--skip", action="append", default=[], metavar="PATTERN", help="exclude these cases")
    add("--short", action="store_true", help="exclude the longest cases, and stop peers at 5 s")
    add("--limit", type=float, help="time limit in seconds (default: that of each suite)")
    add("--again", action="store_true", help="also measure the cases that have a saved result")
    add("--only-ours", action="store_true", help="fit no peer; results are saved only to --results")
    add("--list", action="store_true", help="print the names of the selected cases")
    add("--page-only", action="store_true", help="update the docs, and measure nothing")
    add("--no-docs", action="store_true", help="print the tables instead of updating the docs")
    add("--update", action="store_true", help="use the published results for the other cases")
    add("--results", type=Path, default=DEFAULT_RESULTS_PATH, help="path of the results table")
    add("--docs", type=Path, default=PROJECT_DIRECTORY / "docs", help="directory of the pages")
    return parser


def select_cases(suite: Suite, options: argparse.Namespace) -> list[str]:
    """Return the cases of `suite` that `options.patterns` match and no option excludes."""
    excluded = [*options.skip, *(suite.long_cases if options.short else ())]
    return [name for name in suite.find_cases(options.patterns) if not match_case(name, excluded)]


def run_suite(suite: Suite, table: ResultsTable, options: argparse.Namespace) -> bool:
    """Measure the selected cases of `suite`, and return whether none of them failed.

    Cases that `table` already has are skipped, unless `options.again` or `options.only_ours` is
    set.
    """
    names = select_cases(suite, options)
    if not (options.again or options.only_ours):
        if saved_count := sum(name in table for name in names):
            print(f"Keeping {saved_count} saved results. --again measures them again.")
        names = [name for name in names if name not in table]
    limit = options.limit or (SHORT_LIMIT_SECONDS if options.short else suite.limit_seconds)
    return run_cases(suite, names, table, limit, options.only_ours)


def main(arguments: list[str] | None = None, suites: list[Suite] | None = None) -> int:
    """Run the command on `suites` (default: all registered ones), and return its exit status."""
    parser, suites = build_parser(), suites or load_suites()
    options = parser.parse_args(arguments)
    if options.limit is not None and options.limit <= 0:
        parser.error(f"--limit must be positive, got {options.limit:g}")
    for pattern in *options.patterns, *options.skip:
        if not any(suite.is_selected([pattern]) for suite in suites):
            parser.error(f"no suite or case matches {pattern!r}; --list '*' prints all cases")
    suites = [suite for suite in suites if suite.is_selected(options.patterns)]
    if options.list:
        print(*(name for suite in suites for name in select_cases(suite, options)), sep="\n")
        return 0
    # Results without their peers would count as complete in the default table.
    is_saved = not options.only_ours or options.results != DEFAULT_RESULTS_PATH
    table, exit_status = ResultsTable(options.results if is_saved else None), 0
    for suite in suites:
        if not options.page_only and not run_suite(suite, table, options):
            exit_status = 1
        if not options.only_ours:
            rows = table.get_rows(suite.cases)
            if options.update and suite.published_csv:
                published_rows = read_csv(options.docs / suite.published_csv)
                rows = merge_published_rows(rows, published_rows, suite.cases)
            publish_results(suite, rows, None if options.no_docs else options.docs)
    return exit_status


if __name__ == "__main__":
    sys.exit(main())
