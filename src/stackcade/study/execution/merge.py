"""Merging the output files of trial batches into the results of a run."""

import json
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from stackcade.data.dataset import DatasetProvenance
from stackcade.study import provenance
from stackcade.study.execution import planning
from stackcade.study.results import KEY_COLUMNS, Results, RunProvenance


def merge_batch_results(
    config: Mapping[str, Any], batch_paths: Iterable[str], dataset_paths: Iterable[str]
) -> Results:
    """Return the results of the resolved `config`, from its batches' JSON files.

    A trial that several experiments share is run once, and gets a row for each of them.
    """
    records = [json.loads(Path(path).read_text(encoding="utf-8")) for path in batch_paths]
    planned_trials = pd.DataFrame(map(vars, planning.iter_trials(config)))

    def build_table(name: str, trial_keys: pd.DataFrame) -> pd.DataFrame:
        rows = [row for record in records for row in record["tables"].get(name, [])]
        return (
            trial_keys.merge(pd.DataFrame(rows), on=KEY_COLUMNS[1:])
            if rows
            else trial_keys.iloc[:0]
        )

    settings = {name: method.get("setting") for name, method in config["methods"].items()}
    trials = build_table(
        "trials", planned_trials.assign(setting=planned_trials["method"].map(settings))
    )
    side_tables = {
        "correct": build_table("correct", planned_trials),
        "test_rows": build_table("test_rows", planned_trials)
        .reindex(columns=["test_digest", "n_rows", "tested"])
        .drop_duplicates(),
    }
    for measure, experiments in planning.group_experiments_by_measure(config).items():
        side_tables[measure] = build_table(
            measure, planned_trials[planned_trials["experiment"].isin(experiments)]
        )
    return Results(trials, side_tables, dict(config), _build_run_provenance(records, dataset_paths))


def _build_run_provenance(
    records: list[dict[str, Any]], dataset_paths: Iterable[str]
) -> RunProvenance:
    sources = {source.name: source for source in map(DatasetProvenance.from_file, dataset_paths)}
    return RunProvenance(
        commit=", ".join(sorted({record["commit"] for record in records})),
        versions=provenance.get_library_versions(),
        digests={name: source.digest for name, source in sources.items() if not source.missing},
        missing={name: source.missing for name, source in sources.items() if source.missing},
        started=_format_timestamp(min(record["started"] for record in records)),
        ended=_format_timestamp(max(record["ended"] for record in records)),
        job_seconds=sum(record["ended"] - record["started"] for record in records),
    )


def _format_timestamp(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds")
