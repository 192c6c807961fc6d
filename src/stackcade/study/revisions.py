"""Changes of claim status since the first published run, attributed to rules or to trials.

config/first-verdicts.csv holds each status as first published (column `first`), and as evaluated by
the current rules on that run's trials (column `rejudged`). After a rule change, update the second
column with:

    python -m stackcade.study.revisions tests/study/stored_results/format-1 config
"""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from stackcade.study.claims.decision_rules import ClaimStatus
from stackcade.study.claims.definitions import ClaimResult, evaluate_claim, read_claims
from stackcade.study.claims.estimates import TrialStatistics
from stackcade.study.claims.published_values import PublishedValues
from stackcade.study.results import Results

INITIAL_STATUS_FILENAME = "first-verdicts.csv"


@dataclass(frozen=True)
class ClaimStatusChange:
    """A claim's status as first published, as reevaluated on the same trials, and in this run.

    If a revised rule requires trials that the first run lacked, the change is attributed to both
    the rules and the trials.
    """

    claim_result: ClaimResult
    initial_status: ClaimStatus
    reevaluated_status: ClaimStatus

    @property
    def is_changed_by_rules(self) -> bool:
        return self.initial_status != self.reevaluated_status

    @property
    def is_changed_by_trials(self) -> bool:
        return self.reevaluated_status != self.claim_result.status


def load_status_changes(
    claim_results: Iterable[ClaimResult], path: Path
) -> list[ClaimStatusChange]:
    """Return a `ClaimStatusChange`, changed or not, for each result listed in the CSV at `path`."""
    initial_statuses = _read_initial_statuses(path)
    return [
        ClaimStatusChange(
            result,
            *map(ClaimStatus, initial_statuses.loc[_get_result_key(result), ["first", "rejudged"]]),
        )
        for result in claim_results
        if _get_result_key(result) in initial_statuses.index
    ]


def reevaluate_initial_results(results_directory: Path, config_directory: Path) -> pd.DataFrame:
    """Return the claims' initial statuses, with the column `rejudged` set by the current rules.

    `results_directory` holds the results of the first published run.
    """
    rules, claims = read_claims(config_directory / "claims.yaml")
    statistics = TrialStatistics(
        Results.read(results_directory),
        PublishedValues.from_directory(config_directory / "published"),
        rules,
    )
    statuses = {
        _get_result_key(result): result.status
        for claim in claims
        for result in evaluate_claim(claim, statistics)
    }
    initial_statuses = _read_initial_statuses(config_directory / INITIAL_STATUS_FILENAME)
    return initial_statuses.assign(rejudged=[statuses[key].value for key in initial_statuses.index])


def _read_initial_statuses(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, keep_default_na=False).set_index(["claim", "reading"])


def _get_result_key(result: ClaimResult) -> tuple[str, str]:
    return result.claim.name, result.variant.dataset if result.variant else ""


def main() -> None:
    """Update the stored statuses. The arguments are the results and config directories."""
    results_directory, config_directory = map(Path, sys.argv[1:])
    statuses = reevaluate_initial_results(results_directory, config_directory)
    statuses.to_csv(config_directory / INITIAL_STATUS_FILENAME)


if __name__ == "__main__":
    main()
