"""Reevaluation of the first published run (results format 1) under the current rules."""

from pathlib import Path

import pandas as pd
import pytest
import yaml

from stackcade.study.claims.decision_rules import ClaimStatus
from stackcade.study.claims.definitions import ClaimResult, read_claims
from stackcade.study.revisions import (
    INITIAL_STATUS_FILENAME,
    load_status_changes,
    reevaluate_initial_results,
)

pytestmark = pytest.mark.end_to_end

FIRST_RESULTS_DIRECTORY = Path(__file__).parent / "stored_results/format-1"
CONFIG_DIRECTORY = Path(__file__).parents[2] / "config"
CLAIM_BY_NAME = {claim.name: claim for claim in read_claims(CONFIG_DIRECTORY / "claims.yaml")[1]}


def test_first_run_reevaluates_to_stored_statuses():
    """After a rule change, run the command in the docstring of `stackcade.study.revisions`."""
    stored = pd.read_csv(CONFIG_DIRECTORY / INITIAL_STATUS_FILENAME, keep_default_na=False)
    assert list(
        reevaluate_initial_results(FIRST_RESULTS_DIRECTORY, CONFIG_DIRECTORY)["rejudged"]
    ) == list(stored["rejudged"])


def test_status_change_is_attributed_to_rules_trials_or_both(tmp_path):
    (tmp_path / "first.csv").write_text(
        "claim,reading,first,rejudged\n"
        "fdsn-fastest,,holds in part,holds\n"
        "ends-close,covertype,does not hold,inconclusive\n"
        "ends-close,covertype-inferred,does not hold,does not hold\n"
    )
    claim_results = [
        ClaimResult(CLAIM_BY_NAME[name], [], ClaimStatus.HOLDS, variant)
        for name in ("fdsn-fastest", "ends-close", "modules-improve")
        for variant in CLAIM_BY_NAME[name].variants or [None]
    ]
    causes = [
        (change.is_changed_by_rules, change.is_changed_by_trials)
        for change in load_status_changes(claim_results, tmp_path / "first.csv")
    ]
    assert causes == [(True, False), (True, True), (False, True)]


def test_revisions_reference_existing_claims():
    revisions = yaml.safe_load((CONFIG_DIRECTORY / "claims.yaml").read_text(encoding="utf-8"))[
        "revisions"
    ]
    assert {name for revision in revisions.values() for name in revision.get("claims", ())} <= set(
        CLAIM_BY_NAME
    )
