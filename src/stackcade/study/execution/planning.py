"""Expanding the config's experiments into trials, and grouping the trials into jobs."""

import difflib
import itertools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

ALL_ROWS = 0
BATCH_STEM_TEMPLATE = "{dataset}/{method}/{size}-{block}"


@dataclass(frozen=True)
class TrialKey:
    """The key columns of one row of the trials table."""

    experiment: str
    dataset: str
    size: int
    method: str
    seed: int


@dataclass(frozen=True)
class TrialBatch:
    """One Snakemake job: several seeds of one method, data set and size.

    All experiments that include these trials share the job. It contains nothing about other jobs,
    so Snakemake reruns it only if its own fields change.
    """

    dataset: str
    size: int
    method: str
    estimator_spec: dict[str, Any]
    """The method's config entry, with `params` resolved for this data set."""
    measures: dict[int, dict[str, Any]] = field(default_factory=dict)
    """The options of each measure to compute, by seed and measure name."""
    is_interleaved: bool = False
    """Whether this is a single seed that `get_interleaved_order` schedules."""


def resolve_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return `config` with the experiments to run, and with parameter sweeps expanded.

    Those are the experiments in `only` or, without that key, all that are not in `skip`.
    Raises ValueError for an unknown experiment, data set or method, or a duplicate method name.
    """
    variants = {
        name: _expand_parameter_sweep(name, method) for name, method in config["methods"].items()
    }
    experiments = {}
    unskipped_names = [name for name in config["experiments"] if name not in config.get("skip", ())]
    for name in config.get("only", unskipped_names):
        _validate_name(name, config["experiments"], "`only` names the unknown experiment")
        experiment = {"sizes": [ALL_ROWS], "measures": []} | config["experiments"][name]
        for dataset in experiment["datasets"]:
            _validate_name(
                dataset, config["datasets"], f"Experiment {name} names the unknown data set"
            )
        for method in experiment["methods"]:
            _validate_name(method, variants, f"Experiment {name} names the unknown method")
        for limit in ("max_seeds", "max_size"):
            for key in experiment.get(limit, {}):
                if isinstance(key, str):
                    _validate_name(
                        key, config["datasets"], f"{limit} of {name} names the unknown data set"
                    )
        method_names = [variant for method in experiment["methods"] for variant in variants[method]]
        experiments[name] = experiment | {"methods": method_names}
    for key in ("interleave", "skip"):
        for name in config.get(key, ()):
            _validate_name(name, config["experiments"], f"`{key}` names the unknown experiment")
    methods: dict[str, Any] = {}
    for method_variants in variants.values():
        if duplicates := method_variants.keys() & methods.keys():
            raise ValueError(f"A sweep and another method are both named {duplicates.pop()!r}.")
        methods |= method_variants
    return {**config, "methods": methods, "experiments": experiments}


def iter_trials(config: Mapping[str, Any]) -> Iterator[TrialKey]:
    """Yield the trials of a resolved `config`, once for each experiment that includes them."""
    for name, experiment in config["experiments"].items():
        axes = [experiment[axis] for axis in ("datasets", "sizes", "methods")]
        for dataset, size, method in itertools.product(*axes):
            if size > experiment.get("max_size", {}).get(dataset, size):
                continue
            limits = experiment.get("max_seeds", {})
            seed_counts = [
                experiment["seeds"],
                *(limits[key] for key in limits.keys() & {dataset, size}),
            ]
            first_seed = experiment.get("first_seed", 0)
            for seed in range(first_seed, first_seed + min(seed_counts)):
                yield TrialKey(name, dataset, size, method, seed)


def build_trial_batches(config: Mapping[str, Any]) -> dict[str, TrialBatch]:
    """Group the distinct trials of a resolved `config` into batches, keyed by output file stem."""
    batches: dict[str, TrialBatch] = {}
    interleaved_keys = {
        _get_deduplication_key(trial)
        for trial in iter_trials(config)
        if trial.experiment in config.get("interleave", ())
    }
    for trial in iter_trials(config):
        is_interleaved = _get_deduplication_key(trial) in interleaved_keys
        block_label = f"seed{trial.seed}" if is_interleaved else trial.seed // config["block_size"]
        stem = BATCH_STEM_TEMPLATE.format(**vars(trial), block=block_label)
        if stem not in batches:
            estimator_spec = _build_estimator_spec(config["methods"][trial.method], trial)
            batches[stem] = TrialBatch(
                trial.dataset, trial.size, trial.method, estimator_spec, {}, is_interleaved
            )
        measures = batches[stem].measures
        measure_names = {
            *measures.get(trial.seed, ()),
            *config["experiments"][trial.experiment]["measures"],
        }
        measures[trial.seed] = {
            name: config["measures"].get(name, {}) for name in sorted(measure_names)
        }
    return batches


def get_interleaved_order(batches: Mapping[str, TrialBatch]) -> list[str]:
    """Return the stems of the interleaved `batches` in execution order.

    All methods run one seed of a data set and size before any runs the next, and the first method
    rotates with the seed. A drift in the machine's speed then affects all methods equally.
    """
    stems_by_seed: dict[tuple[str, int, int], list[str]] = {}
    for stem, batch in batches.items():
        if batch.is_interleaved:
            (seed,) = batch.measures
            stems_by_seed.setdefault((batch.dataset, batch.size, seed), []).append(stem)
    order = []
    for (*_, seed), stems in sorted(stems_by_seed.items()):
        rotation = seed % len(stems)
        order += stems[rotation:] + stems[:rotation]
    return order


def group_experiments_by_measure(config: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return the names of the experiments that request each measure."""
    experiments_by_measure: dict[str, list[str]] = {}
    for name, experiment in config["experiments"].items():
        for measure in experiment["measures"]:
            experiments_by_measure.setdefault(measure, []).append(name)
    return experiments_by_measure


def _get_deduplication_key(trial: TrialKey) -> tuple[str, int, str, int]:
    """Return a key that is equal for the same trial in different experiments."""
    return trial.dataset, trial.size, trial.method, trial.seed


def _expand_parameter_sweep(name: str, method: Mapping[str, Any]) -> dict[str, Any]:
    """Return one method per value of `method`'s sweep, named `<name>-<value>`."""
    if "sweep" not in method:
        return {name: method}
    ((parameter, values),) = method["sweep"].items()
    return {
        f"{name}-{value}": {
            **{key: method[key] for key in method if key != "sweep"},
            "params": method.get("params", {}) | {parameter: value},
            "setting": value,
        }
        for value in values
    }


def _build_estimator_spec(method: Mapping[str, Any], trial: TrialKey) -> dict[str, Any]:
    """Return the config entry `method`, with its `params` resolved for `trial`'s data set.

    A parameter with no `by_dataset` value for that data set is left to its `search`, if it has
    one. That search becomes the method's `tune`, unless the method already has one.
    """
    spec = {key: method[key] for key in method if key != "setting"}
    params = {}
    for name, value in method.get("params", {}).items():
        match value:
            case {"by_dataset": choices, "search": search} if trial.dataset not in choices:
                spec.setdefault("tune", search)
            case _:
                params[name] = _resolve_dataset_parameters(value, trial)
    return spec | {"params": params}


def _resolve_dataset_parameters(value: Any, trial: TrialKey) -> Any:
    """Return `value` with each nested `by_dataset` mapping replaced by `trial`'s entry."""
    match value:
        case {"by_dataset": choices}:
            message_prefix = f"Method {trial.method} has no by_dataset value for"
            _validate_name(trial.dataset, choices, message_prefix)
            return choices[trial.dataset]
        case dict():
            return {key: _resolve_dataset_parameters(item, trial) for key, item in value.items()}
        case list():
            return [_resolve_dataset_parameters(item, trial) for item in value]
    return value


def _validate_name(name: str, valid_names: Collection[str], message_prefix: str) -> None:
    if name not in valid_names:
        close_matches = difflib.get_close_matches(name, valid_names, n=1)
        hint = (
            f"Did you mean {close_matches[0]!r}?"
            if close_matches
            else f"Known: {', '.join(valid_names)}."
        )
        raise ValueError(f"{message_prefix} {name!r}. {hint}")
