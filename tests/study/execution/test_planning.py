from collections import Counter

import pytest
import yaml
from snakemake.utils import update_config

from stackcade.study.evaluation.estimator_factory import build_estimator
from stackcade.study.execution import planning


def make_config(**experiments):
    return {
        "block_size": 2,
        "datasets": {"iris": {}, "wine": {}},
        "measures": {"redraws": {"draws": 3}},
        "methods": {
            "plain": {"estimator": "a.B"},
            "per-dataset": {
                "estimator": "a.B",
                "params": {"steps": [{"C": {"by_dataset": {"iris": 4}}}]},
            },
            "wide": {"estimator": "a.B", "params": {"C": 1}, "sweep": {"width": [10, 20]}},
        },
        "experiments": {
            name: {"datasets": ["iris"], "methods": ["plain"], "seeds": 1} | changes
            for name, changes in experiments.items()
        },
    }


def plan_batches(config):
    return planning.build_trial_batches(planning.resolve_config(config))


def load_project_config(project_directory, *overrides):
    config = {}
    for name in ("datasets", "methods", "config", *overrides):
        update_config(
            config, yaml.safe_load((project_directory / f"config/{name}.yaml").read_text("utf-8"))
        )
    return config


def test_shared_trial_is_fitted_once_with_the_measures_of_both_experiments():
    batches = plan_batches(
        make_config(a={"seeds": 2, "measures": ["stages"]}, b={"measures": ["redraws"]})
    )
    assert list(batches) == ["iris/plain/0-0"]
    assert batches["iris/plain/0-0"].measures == {
        0: {"redraws": {"draws": 3}, "stages": {}},
        1: {"stages": {}},
    }


@pytest.mark.parametrize("seeds", range(1, 7))
def test_more_seeds_change_at_most_one_batch(seeds):
    before, after = (
        plan_batches(make_config(a={"seeds": seeds})),
        plan_batches(make_config(a={"seeds": 9})),
    )
    assert sum(after[stem] != batch for stem, batch in before.items()) == seeds % 2


def test_sweep_creates_one_method_per_value():
    batches = plan_batches(make_config(a={"methods": ["wide"]}))
    assert {batch.method: batch.estimator_spec["params"] for batch in batches.values()} == {
        "wide-10": {"C": 1, "width": 10},
        "wide-20": {"C": 1, "width": 20},
    }


def test_by_dataset_resolves_to_the_value_of_the_batch_dataset():
    (batch,) = plan_batches(make_config(a={"methods": ["per-dataset"]})).values()
    assert batch.estimator_spec["params"] == {"steps": [{"C": 4}]}


def test_paper_method_uses_the_paper_search_only_on_a_new_dataset(project_directory):
    config = load_project_config(project_directory) | {"only": ["mine"]}
    config["experiments"]["mine"] = {
        "datasets": ["iris", "covertype"],
        "methods": ["fdsn"],
        "seeds": 1,
    }
    known, new = (batch.estimator_spec for batch in plan_batches(config).values())
    assert (known["params"]["C"], "tune" in known) == (32, False)
    assert "C" not in new["params"]
    assert new["tune"] == config["methods"]["relm-100-search"]


def test_skip_excludes_experiments_unless_only_names_them():
    config = make_config(a={}, b={"datasets": ["wine"]}) | {"skip": ["a"]}
    assert list(plan_batches(config)) == ["wine/plain/0-0"]
    assert list(plan_batches(config | {"only": ["a"]})) == ["iris/plain/0-0"]


def test_first_seed_offsets_the_seeds():
    config = planning.resolve_config(make_config(a={"seeds": 2, "first_seed": 100}))
    assert [trial.seed for trial in planning.iter_trials(config)] == [100, 101]


def test_max_size_limits_one_data_set():
    changes = {"datasets": ["iris", "wine"], "sizes": [50, 90], "max_size": {"wine": 50}}
    assert list(plan_batches(make_config(a=changes))) == [
        "iris/plain/50-0",
        "iris/plain/90-0",
        "wine/plain/50-0",
    ]


def test_only_excludes_the_other_experiments():
    config = make_config(a={}, b={"datasets": ["wine"]}) | {"only": ["b"]}
    assert list(plan_batches(config)) == ["wine/plain/0-0"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (make_config(a={"methods": ["plane"]}), "unknown method 'plane'. Did you mean 'plain'"),
        (make_config(a={"datasets": ["irs"]}), "unknown data set 'irs'. Did you mean 'iris'"),
        (
            make_config(a={"max_seeds": {"irs": 1}}),
            "max_seeds of a names the unknown data set 'irs'",
        ),
        (
            make_config(a={}) | {"interleave": ["z"]},
            "`interleave` names the unknown experiment 'z'",
        ),
        (make_config(a={}) | {"only": ["z"]}, "unknown experiment 'z'. Known: a"),
        (
            make_config(a={"methods": ["per-dataset"], "datasets": ["wine"]}),
            "per-dataset has no .* for 'wine'",
        ),
    ],
)
def test_unknown_name_is_rejected_by_name(config, message):
    with pytest.raises(ValueError, match=message):
        plan_batches(config)


def test_sweep_name_collision_raises():
    config = make_config(a={})
    config["methods"]["wide-10"] = {"estimator": "c.D"}
    with pytest.raises(ValueError, match="wide-10"):
        plan_batches(config)


def test_every_configured_method_can_be_built(project_directory):
    specs = {
        batch.method: batch.estimator_spec
        for batch in plan_batches(load_project_config(project_directory)).values()
    }
    assert all(hasattr(build_estimator(spec, 0), "fit") for spec in specs.values())
    assert set(specs) == set(
        planning.resolve_config(load_project_config(project_directory))["methods"]
    )


def test_quick_config_reduces_every_experiment(project_directory):
    full, quick = (
        planning.resolve_config(load_project_config(project_directory, *extra))
        for extra in [(), ("quick",)]
    )
    overrides = yaml.safe_load((project_directory / "config/quick.yaml").read_text("utf-8"))
    assert set(overrides["experiments"]) == set(full["experiments"])
    assert len(list(planning.iter_trials(quick))) < len(list(planning.iter_trials(full))) / 5


def test_equal_size_baseline_has_as_many_parameters_as_fdsn(project_directory):
    config = load_project_config(project_directory)
    fdsn = config["methods"]["fdsn"]["params"]
    L, S = fdsn["n_hidden"], fdsn["n_modules"]
    widths = config["methods"]["relm-equal-size"]["params"]["n_hidden"]["by_dataset"]
    for name, width in widths.items():
        d, m = config["datasets"][name]["columns"], config["datasets"][name]["classes"]
        assert width == round(L + 2 * (S - 1) * m * L / (d + m + 1))


def test_max_seeds_limits_a_data_set_or_a_size():
    changes = {"datasets": ["iris", "wine"], "sizes": [50, 90], "max_seeds": {"wine": 2, 90: 1}}
    trials = planning.iter_trials(planning.resolve_config(make_config(a={"seeds": 3} | changes)))
    assert Counter((trial.dataset, trial.size) for trial in trials) == {
        ("iris", 50): 3,
        ("wine", 50): 2,
        ("iris", 90): 1,
        ("wine", 90): 1,
    }


def test_interleaved_order_alternates_methods_and_rotates_the_first():
    experiments = {
        "a": {"seeds": 2},
        "b": {"methods": ["per-dataset"], "seeds": 2},
        "c": {"methods": ["wide"]},
    }
    assert planning.get_interleaved_order(
        plan_batches(make_config(**experiments) | {"interleave": ["a", "b"]})
    ) == [
        "iris/plain/0-seed0",
        "iris/per-dataset/0-seed0",
        "iris/per-dataset/0-seed1",
        "iris/plain/0-seed1",
    ]
