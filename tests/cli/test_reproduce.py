"""The progress display and the closing summary of `stackcade reproduce`."""

import json
import os

from stackcade.cli.progress import parse_study_progress
from stackcade.cli.reproduce import build_summary_lines
from stackcade.cli.workflow import extract_error_message


def test_progress_has_the_latest_job_and_job_count():
    assert parse_study_progress("Building DAG of jobs...\n") == ("Starting", "Starting", 0, None)
    log_text = "localrule fetch:\n1 of 40 steps (2%) done\n"
    assert parse_study_progress(log_text).description == "fetch"
    log_text += "11 of 40 steps (28%) done\nJob 7: Fitting svc on iris (size 0, block 0)\n"
    assert parse_study_progress(log_text) == ("Fitting svc on iris", "20% of 40 jobs done", 11, 40)


def test_summary_has_notes_missing_data_and_only_a_current_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for directory in ("results/run", "reports/run"):
        (tmp_path / directory).mkdir(parents=True)
    missing = dict.fromkeys(["usps", "usps-blurred"], "Supply USPS.")
    (tmp_path / "results/run/provenance.json").write_text(json.dumps({"missing": missing}))
    (tmp_path / "results/run/trials.csv").touch()
    (page_path := tmp_path / "reports/run/index.html").touch()
    assert build_summary_lines("Job 1: x\nNote on data set mine: 3 rows dropped.\n", "run") == [
        "Note on data set mine: 3 rows dropped.",
        "Log:     logs/snakemake.log",
        "Trials:  results/run/trials.csv",
        "Report:  reports/run/index.html and reports/run/article.pdf",
        "Missing: Supply USPS.",
    ]
    os.utime(page_path, (0, 0))
    assert "Report" not in "".join(build_summary_lines("", "run"))


def test_error_message_names_the_invalid_config_key():
    log_text = (
        "WorkflowError in file common.smk, line 14:\nError validating config file.\n"
        "ValidationError: Additional properties are not allowed ('seds' was unexpected)\n"
    )
    assert "'seds' was unexpected" in extract_error_message(log_text)
