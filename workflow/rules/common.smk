import hashlib

from snakemake.logging import logger
from snakemake.utils import validate

from stackcade.data.dataset import DatasetProvenance
from stackcade.study.execution import planning
from stackcade.study.execution.planning import BATCH_STEM_TEMPLATE
from stackcade.study.execution.resources import estimate_job_resources
from stackcade.study.execution.runner import TrialRunner
from stackcade.study.execution.termination import start_launcher_watchdog
from stackcade.study.provenance import compute_method_digest, compute_source_digest

validate(config, "../schemas/config.schema.yaml")

# dask-jobqueue installs a signal handler on import, which works only on the main thread.
# Trials run on other threads, so import it here.
if config.get("cluster", {}).get("kind") == "slurm":
    import dask_jobqueue

ENVIRONMENT = str(PROJECT / "environment.yml")
STUDY = planning.resolve_config(config)
BATCHES = planning.build_trial_batches(STUDY)
# Snakemake starts the job of highest priority first. Jobs that are not interleaved have 0.
PRIORITIES = {
    stem: priority
    for priority, stem in enumerate(
        reversed(planning.get_interleaved_order(BATCHES)), start=1
    )
}
DATA_FILES = {
    batch.dataset: f"resources/data/{batch.dataset}.npz" for batch in BATCHES.values()
}
RESULTS = f"results/{config['name']}"
RESULT_FILES = [
    f"{RESULTS}/trials.csv",
    f"{RESULTS}/config.yaml",
    f"{RESULTS}/provenance.json",
    *(
        f"{RESULTS}/{name}.csv.gz"
        for name in [
            "correct",
            "test_rows",
            *planning.group_experiments_by_measure(STUDY),
        ]
    ),
]

# Only the main process runs the handlers that close a cluster left open.
RUNNER = TrialRunner(config.get("cluster", {}), keep_open=IS_MAIN_PROCESS)


def get_batch(wildcards):
    return BATCHES[BATCH_STEM_TEMPLATE.format(**wildcards)]


def get_resource_request(wildcards, attempt=1):
    batch = get_batch(wildcards)
    dataset = config["datasets"][batch.dataset]
    return estimate_job_resources(
        dataset,
        batch.size,
        batch.estimator_spec["params"],
        len(batch.measures),
        attempt,
    )


def compute_table_digests(wildcards):
    """Digest a user's files. They are not `input`, where braces in a path would be wildcards."""
    entry = config["datasets"][wildcards.dataset]
    files = [Path(entry[key]) for key in ("table", "test") if key in entry]
    return [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]


def get_refit_requests(attempt=1):
    """Return a resource request for every method, since the best one is not known in advance."""
    return [
        estimate_job_resources(
            config["datasets"]["table"],
            None,
            batch.estimator_spec["params"],
            2,
            attempt,
        )
        for batch in BATCHES.values()
    ]


def get_job_thread_count(request):
    """Return all cores in a local run, so that no job runs concurrently with a timed trial."""
    if is_local_execution():
        return workflow.cores
    return request.threads


def log_missing_datasets():
    provenances = [
        DatasetProvenance.from_file(path)
        for path in DATA_FILES.values()
        if Path(path).exists()
    ]
    for message in sorted({provenance.missing for provenance in provenances} - {""}):
        logger.warning(f"MISSING DATA: {message}")
