"""Fixtures and settings for the whole test suite."""

import gc
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import dask
import numpy as np
import pytest
import yaml
from distributed import LocalCluster
from hypothesis import settings

from stackcade.study.execution import planning
from stackcade.study.execution.merge import merge_batch_results
from stackcade.study.results import pack_boolean_mask

PROJECT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Dask's profiler samples every process of a cluster 100 times a second.
dask.config.set({"distributed.worker.profile.enabled": False})


def pytest_collection_finish():
    """Exclude the imported modules and the collected tests from every later garbage collection."""
    gc.freeze()


def simulate_other_machine(thread_count):
    """Use `thread_count` threads and the SIMD width of the other CPU type, in this process only."""
    from stackcade.jit import intrinsics
    from stackcade.parallel import thread_limits

    is_wide = not intrinsics.has_cpu_feature("avx512f")
    with patch.object(intrinsics, "has_cpu_feature", lambda _: is_wide):
        from stackcade.jit.simd import VECTOR_BYTES
    assert (256 if is_wide else 64) == VECTOR_BYTES, "the width was fixed by an earlier import"
    thread_limits.count_available_cores = lambda: thread_count
    thread_limits._process_limit = thread_count


if os.environ.get("STACKCADE_TEST_OTHER_MACHINE"):
    simulate_other_machine(thread_count=5)


@pytest.fixture(autouse=True)
def install_sigint_handler():
    """A shell starts a background job with SIGINT ignored, which subprocesses would inherit too."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.fixture(scope="session")
def project_directory():
    return PROJECT


@pytest.fixture(scope="module")
def cluster():
    """Two one-thread workers in this process, on loopback."""
    with (
        # A worker's own client shares our config, and would leave it naming a closed cluster.
        dask.config.set(scheduler=None),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=False,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
    ):
        yield cluster


@pytest.fixture(scope="session")
def run_snakemake():
    """Return a function that runs the workflow in `directory`, with `config` merged in.

    Downloads are disabled unless `config` sets `sources`.
    """

    def run(directory, config, *arguments):
        (directory / "test.yaml").write_text(yaml.safe_dump({"sources": []} | config))
        command = [sys.executable, "-m", "snakemake", "--snakefile", PROJECT / "Snakefile"]
        return subprocess.run(
            [*command, *arguments, "--configfile", "test.yaml", "--cores", "2"],
            cwd=directory,
            env={
                name: value for name, value in os.environ.items() if name != "STACKCADE_DATA_MIRROR"
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return run


@pytest.fixture(scope="session")
def make_synthetic_results(tmp_path_factory):
    """Return a function that builds results for the real experiments, without fitting anything.

    `overrides` maps a trial (its dataset, size, method and seed) to the values that differ from
    `DEFAULT_TRIAL_VALUES`.
    """
    config = {}
    for name in ("datasets", "methods", "config"):
        config |= yaml.safe_load((PROJECT / f"config/{name}.yaml").read_text(encoding="utf-8"))

    def make_results(only=None, overrides=lambda trial: {}, seeds=2):
        resolved_config = planning.resolve_config(config | ({"only": only} if only else {}))
        for experiment in resolved_config["experiments"].values():
            experiment["seeds"] = min(seeds, experiment["seeds"])
        tables = {}
        for batch in planning.build_trial_batches(resolved_config).values():
            for seed, measures in batch.measures.items():
                key = {"dataset": batch.dataset, "size": batch.size, "method": batch.method}
                trial_tables = _build_trial_tables(
                    **DEFAULT_TRIAL_VALUES | overrides(SimpleNamespace(**key, seed=seed))
                )
                for table in ("trials", "correct", "test_rows", *measures):
                    rows = [key | {"seed": seed} | row for row in trial_tables[table]]
                    tables.setdefault(table, []).extend(rows)
        path = tmp_path_factory.mktemp("synthetic") / "block.json"
        path.write_text(json.dumps({"commit": "abc", "started": 0, "ended": 60, "tables": tables}))
        merged = merge_batch_results(resolved_config, [path], [])
        return replace(merged, provenance=replace(merged.provenance, digests={"iris": "0f"}))

    return make_results


TEST_ROW_COUNT = 2000
DEFAULT_TRIAL_VALUES = {
    "accuracy": 0.8,
    "at_module_1": 0.8,
    "at_module_30": 0.8,
    "vote_accuracy": 0.8,
    "deferred_share": 0.5,
    "cost": 1.0,
    "root_seconds": 1.0,
    "root_support": 50,
    "before_root": 0.8,
    "support": 50,
    "chosen_C": 32.0,
    "directions": 0,
    "processor": "Abacus",
}


def _build_score_columns(accuracy):
    return {
        "accuracy": accuracy,
        "correct": pack_boolean_mask(np.arange(TEST_ROW_COUNT) < accuracy * TEST_ROW_COUNT),
    }


def _build_trial_tables(accuracy, cost, deferred_share, **overrides):
    """Return one trial's rows of every table. Its cascade has four equal leaves and a root."""
    task = {"round": 1, "n_rows": 100, "bytes_in": 800, "worker": "w"}
    leaf = {"after": "", "layer": 0, "n_support": 50, "cpu_seconds": cost, "started": 0, "ended": 1}
    work = [task | leaf | {"name": name, "node": node} for node, name in enumerate("abcd")]
    root = {"name": "root", "after": "a;b;c;d", "layer": 1, "node": 0, "started": 1, "ended": 2}
    work += [task | root | {"n_support": overrides["root_support"]}]
    work[-1]["cpu_seconds"] = cost * overrides["root_seconds"]
    stages = {1: overrides["at_module_1"], 30: overrides["at_module_30"], 100: accuracy}
    rules = {"node": 0.5, "vote": overrides["vote_accuracy"], "knn": accuracy, "paper": accuracy}
    shapes = {"n_train": 100, "n_test": TEST_ROW_COUNT, "n_features": 4, "n_classes": 3}
    costs = dict.fromkeys(["fit_seconds", "fit_cpu_seconds", "predict_seconds"], cost)
    machine = {"processor": overrides["processor"], "threads": 2, "versions": "numpy 2"}
    scores = {"accuracy": accuracy, "test_digest": "d", "n_parameters": cost * 2**17}
    scores |= {"n_support": overrides["support"], "C": 4.0, "gamma": 2.0}
    layers = [0.7, 0.75, overrides["before_root"], accuracy]
    deferred = {"deferred_share": deferred_share, "deferred_accuracy": 0.5}
    sweep_scores = {"accuracy": accuracy, "deferred_share": deferred_share}
    critical_path = {"critical_seconds": cost + work[-1]["cpu_seconds"], "bytes_moved": 4000}
    return {
        "trials": [shapes | costs | machine | scores],
        "correct": [{"correct": _build_score_columns(accuracy)["correct"]}],
        "test_rows": [
            {
                "test_digest": "d",
                "n_rows": TEST_ROW_COUNT,
                "tested": _build_score_columns(1)["correct"],
            }
        ],
        "stages": [
            {"module": module} | _build_score_columns(value) for module, value in stages.items()
        ],
        "ballot": [
            {"rule": rule} | _build_score_columns(value) | deferred for rule, value in rules.items()
        ],
        "work": work,
        "critical_path": [
            critical_path | {"node_cpu_seconds": sum(row["cpu_seconds"] for row in work)}
        ],
        "memory": [{"traced_bytes": cost * 2**20}],
        "redraws": [{"draw": draw, "accuracy": accuracy + draw / 100} for draw in range(2)],
        "saturation": [{"saturated_share": 0.5}],
        "search": [
            {"C": 2.0**power, "cv_accuracy": accuracy, "chosen": 2**power == overrides["chosen_C"]}
            for power in range(-10, 11)
        ],
        "rounds": [{"kind": "local", "rounds": 3, "bytes_moved": 4000, "cpu_seconds": cost}],
        "directions": [
            {"outputs": 1, "directions": overrides["directions"]},
            {"outputs": 3, "directions": 2},
        ],
        "layers": [
            {"layer": layer} | _build_score_columns(value) for layer, value in enumerate(layers)
        ],
        "stream": [
            {"order": order, "rows_seen": 1000 * batch_number, "rows": 1000, "accuracy": accuracy}
            for order in ("steady", "drifting")
            for batch_number in (1, 2)
        ],
        "thresholds": [{"threshold": threshold} | sweep_scores for threshold in (0.5, 0.75)],
        "margins": [
            {"deferred_side": side, "threshold": 1.0} | sweep_scores for side in ("below", "above")
        ],
    }
