"""Notices about a run's limitations, our decisions on the papers' ambiguities, and provenance."""

from collections.abc import Iterator

import pandas as pd

from stackcade.report.document.table import Table, TableCell
from stackcade.report.table_helpers import PageElementIterator
from stackcade.study.claims.estimates import TrialStatistics
from stackcade.study.results import KEY_COLUMNS, Results

ENVIRONMENT_COLUMNS = ["processor", "threads", "versions"]
ELM_PAPER_SEED_COUNT = 100  # The ELM paper's section 4.2.


def count_distinct_trials(results: Results) -> int:
    """Return the number of fits. A trial that several experiments share counts once."""
    return len(results.trials.drop_duplicates(KEY_COLUMNS[1:]))


def iter_run_notices(results: Results) -> Iterator[str]:
    """Yield notices of missing data, a reduced run, too few seeds or mixed environments."""
    for message in dict.fromkeys(results.provenance.missing.values()):
        yield f"Missing data. {message}"
    elm_experiment = results.config["experiments"].get("elm")
    if results.config["reduced"]:
        yield (
            "This is the reduced run, with fewer seeds and smaller samples than the papers. Its "
            "verdicts are provisional. For the full study, run: stackcade reproduce"
        )
    elif elm_experiment and (seed_count := elm_experiment["seeds"]) < ELM_PAPER_SEED_COUNT:
        yield (
            f"The ELM tables use {seed_count} seeds, where the paper has {ELM_PAPER_SEED_COUNT}."
        )
    if (environment_count := len(results.trials.drop_duplicates(ENVIRONMENT_COLUMNS))) > 1:
        yield (
            f"The trials ran on {environment_count} different combinations of processor, threads "
            "and libraries, which Provenance lists. Times, and verdicts about time, may mix them."
        )


def iter_design_decision_elements(statistics: TrialStatistics) -> PageElementIterator:
    yield (
        "The ELM conventions come from reading the authors' MATLAB toolbox "
        "(labcisne/ELMToolbox). No code was taken from it, and no author was contacted. Our own "
        "defaults were developed on the ELM paper's data sets and on Covertype, so their results "
        "here are no independent test of them."
    )
    rows = [
        {
            "Point": TableCell(note.point, f"{note.paper}: {note.where}"),
            "What we did": TableCell(
                note.choice, "Inferred after seeing the paper's numbers." if note.inferred else ""
            ),
        }
        for note in statistics.published.notes
    ]
    yield Table(
        "decisions-and-slips",
        "Ambiguities and errata in the papers.",
        pd.DataFrame(rows),
        is_prose=True,
    )


def iter_provenance_tables(statistics: TrialStatistics) -> PageElementIterator:
    results = statistics.results
    provenance, config = results.provenance, results.config
    run_details = {
        "Commit": provenance.commit,
        "Config": f"“{config['name']}”, resolved in config.yaml beside this page",
        "Trials": f"{count_distinct_trials(results):,}, in trials.csv beside this page, which "
        "has a row for each experiment that uses a trial",
        "Run time": f"{provenance.job_seconds / 60:,.1f} minutes in jobs of trials, "
        f"between {provenance.started} and {provenance.ended}",
        "Versions": ", ".join(f"{name} {version}" for name, version in provenance.versions.items()),
    }
    yield Table(
        "run",
        "The run.",
        pd.DataFrame(run_details.items(), columns=["Item", "Value"]),
        is_prose=True,
    )
    costs = results.trials.groupby("experiment", sort=False).agg(
        Seeds=("seed", "nunique"), Trials=("seed", "size"), Minutes=("fit_seconds", "sum")
    )
    costs["Minutes"] = (costs["Minutes"] / 60).round(1)
    caption = "Each experiment's seeds, and its minutes of fitting. A shared trial counts in each."
    yield Table("experiments", caption, costs.reset_index(names="Experiment"), is_collapsed=True)
    environments = results.trials.groupby(ENVIRONMENT_COLUMNS).size().reset_index(name="trials")
    yield Table(
        "machines", "Where the trials ran.", environments.rename(columns=str.title), is_prose=True
    )
    originals = {name: config["datasets"][name].get("original") for name in provenance.digests}
    data = [
        {
            "Data set": name,
            "Credit": config["originals"].get(originals[name], {}).get("credit", ""),
            "SHA-256 of the values": digest,
        }
        for name, digest in provenance.digests.items()
    ]
    yield Table("data", "The data, its credits and digests.", pd.DataFrame(data), is_collapsed=True)
