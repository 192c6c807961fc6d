"""End-to-end tests of the workflow, on the two data sets bundled with scikit-learn."""

import copy
import re
import shutil
from types import SimpleNamespace

import pytest

from stackcade.study.results import Results, unpack

pytestmark = pytest.mark.end_to_end

CONFIG = {
    "name": "tiny",
    "block_size": 2,
    "only": ["elm", "cascades", "timed"],
    "interleave": ["timed"],
    "experiments": {
        "elm": {"datasets": ["iris", "usps"], "methods": ["fdsn", "knn"], "seeds": 3},
        "cascades": {
            "datasets": ["iris"],
            "methods": ["cascade-knn", "knn"],
            "seeds": 1,
            "measures": ["confusion"],
        },
        # More jobs than the scheduler considers at a time.
        "timed": {"datasets": ["wine"], "methods": ["literal-dsn", "literal-fdsn"], "seeds": 12},
    },
}


@pytest.fixture(scope="module")
def completed_workflow(tmp_path_factory, run_snakemake):
    directory = tmp_path_factory.mktemp("workflow")
    process = run_snakemake(directory, CONFIG)
    assert process.returncode == 0, process.stdout
    return SimpleNamespace(directory=directory, output=process.stdout)


@pytest.fixture
def get_planned_jobs(completed_workflow, run_snakemake):
    """Return a function that lists the trial jobs caused by `changes` to the `elm` experiment."""

    def run_dry_run(**changes):
        config = copy.deepcopy(CONFIG)
        config["experiments"]["elm"] |= changes
        process = run_snakemake(completed_workflow.directory, config, "--dry-run")
        assert process.returncode == 0, process.stdout
        return set(re.findall(r"Fitting (\S+) on iris .*block (\d+)", process.stdout))

    return run_dry_run


def test_run_writes_every_trial_and_the_report(completed_workflow):
    results = Results.read(completed_workflow.directory / "results/tiny")
    counts = results.trials.groupby("experiment").size().to_dict()
    assert counts == {"elm": 6, "cascades": 2, "timed": 24}
    assert results.trials["accuracy"].min() > 0.7
    assert results.trials[["processor", "threads", "versions"]].notna().all(axis=None)
    for trial in results.trials.merge(results.get_table("correct")).itertuples():
        assert unpack(trial.correct, trial.n_test).mean() == pytest.approx(trial.accuracy)
    assert set(results.get_table("confusion")["experiment"]) == {"cascades"}
    assert (completed_workflow.directory / "reports/tiny/index.html").exists()


def test_interleaved_methods_alternate(completed_workflow):
    jobs = re.findall(r"Fitting (\S+) on wine .*block seed(\d+)", completed_workflow.output)
    assert [int(seed) for _, seed in jobs] == sorted(2 * list(range(12)))
    assert [method for method, _ in jobs[::2]] == 6 * ["literal-dsn", "literal-fdsn"]


def test_trial_shared_by_two_experiments_is_fitted_once(completed_workflow):
    trials = Results.read(completed_workflow.directory / "results/tiny").trials
    shared_trials = trials.query("method == 'knn' and seed == 0")
    assert (len(shared_trials), shared_trials["fit_seconds"].nunique()) == (2, 1)


def test_missing_dataset_is_reported_in_the_last_lines(completed_workflow):
    assert list(Results.read(completed_workflow.directory / "results/tiny").provenance.missing) == [
        "usps"
    ]
    assert re.search(
        "MISSING DATA.*usps", "".join(completed_workflow.output.splitlines()[-4:]), re.IGNORECASE
    )


def test_second_run_does_nothing(completed_workflow, run_snakemake):
    assert "Nothing to be done" in run_snakemake(completed_workflow.directory, CONFIG).stdout


def test_more_seeds_rerun_only_the_last_batch(get_planned_jobs):
    assert get_planned_jobs(seeds=5) == {
        (method, block) for method in ("fdsn", "knn") for block in "12"
    }


def test_new_method_runs_only_its_own_trials(get_planned_jobs):
    assert get_planned_jobs(methods=["fdsn", "knn", "dsn"]) == {("dsn", "0"), ("dsn", "1")}


def test_editing_variants_reruns_normalize_but_not_fetch(
    completed_workflow, run_snakemake, project_directory, tmp_path, monkeypatch
):
    ignore_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(project_directory / "src", tmp_path / "src", ignore=ignore_caches)
    with (tmp_path / "src/stackcade/data/variants.py").open("a") as source:
        print("# edited", file=source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "src"))
    jobs = re.findall(
        r"^(\w+) +\d+$",
        run_snakemake(completed_workflow.directory, CONFIG, "--dry-run").stdout,
        re.M,
    )
    assert {"normalize", "trials"} <= set(jobs)
    assert "fetch" not in jobs


def test_failed_trial_error_names_the_trial_and_its_log(tmp_path, run_snakemake):
    config = {
        "only": ["elm"],
        "methods": {"knn": {"params": {"n_neighbors": 500}}},
        "experiments": {"elm": {"datasets": ["wine"], "methods": ["knn"], "seeds": 1}},
    }
    process = run_snakemake(tmp_path, config)
    assert process.returncode != 0
    log_path = re.search(
        r"method knn on data set wine, seed 0 failed.*See (\S+\.log)", process.stdout
    )[1]
    assert "n_neighbors = 500" in (tmp_path / log_path).read_text()


def test_unknown_config_key_is_rejected_by_name(tmp_path, run_snakemake):
    process = run_snakemake(tmp_path, {"experiments": {"elm": {"seds": 3}}}, "--dry-run")
    assert process.returncode != 0
    assert "'seds' was unexpected" in process.stdout
