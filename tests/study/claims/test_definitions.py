"""Every claim of config/claims.yaml, on synthetic trials that support, refute or leave it open."""

from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

import pytest

from stackcade.study.claims.decision_rules import ClaimStatus, ClaimTestOutcome
from stackcade.study.claims.definitions import evaluate_claim, read_claims
from stackcade.study.claims.estimates import TrialStatistics
from stackcade.study.claims.published_values import PublishedValues

CONFIG_DIRECTORY = Path(__file__).parents[3] / "config"
RULES, CLAIM_LIST = read_claims(CONFIG_DIRECTORY / "claims.yaml")
CLAIM_BY_NAME = {claim.name: claim for claim in CLAIM_LIST}
PUBLISHED = PublishedValues.from_directory(CONFIG_DIRECTORY / "published")
LIBSVM_EXPERIMENTS = ["svm-libsvm", "svm-libsvm-nodes", "svm-libsvm-converged"]


def override_all(**overrides):
    return lambda trial: overrides


def override_method(method, **overrides):
    return lambda trial: overrides if trial.method.endswith(method) else {}


def offset_published_value(field, table, offset):
    def get_overrides(trial):
        value = PUBLISHED.get_cell_value(table, trial.size or trial.dataset, trial.method)
        return {field: value + offset} if value > 0 else {}

    return get_overrides


def scale_published_size(factor):
    return lambda trial: {
        "cost": factor * PUBLISHED.get_cell_value("table5", trial.dataset, trial.method)
    }


def scale_published_c(factor):
    return lambda trial: {
        "chosen_C": factor * 2 ** PUBLISHED.get_cell_value("table5", trial.dataset, "log2_C")
    }


def favor_wide_deep_models(trial):
    first_accuracy = 0.5 + int(trial.method.rpartition("-")[2]) / 5000
    return {
        "at_module_1": first_accuracy,
        "at_module_30": first_accuracy + 0.05,
        "accuracy": first_accuracy + 0.1,
    }


def favor_narrow_models(trial):
    return {field: 1.3 - value for field, value in favor_wide_deep_models(trial).items()}


def simulate_saturation(trial):
    is_unsaturated = trial.method == "fdsn-scaled" or (
        trial.method == "fdsn" and "satimage" in trial.dataset
    )
    return {"accuracy": 0.9} if is_unsaturated and trial.dataset != "satimage-repeated" else {}


def vary_knn_fraction(slope):
    return lambda trial: {"deferred_share": 0.5 + slope * trial.size / 1e6}


# Claim name -> (experiments, trial overrides that support it, trial overrides that refute it).
SCENARIOS = {
    "elm-accuracies": (
        ["elm"],
        *(offset_published_value("accuracy", "table3", offset) for offset in (-0.01, -0.08)),
    ),
    "fdsn-similar": (
        ["elm"],
        override_method("fdsn", accuracy=0.79),
        override_method("fdsn", accuracy=0.75),
    ),
    "fdsn-above-relm": (
        ["elm"],
        override_method("fdsn", accuracy=0.82),
        override_method("fdsn", accuracy=0.78),
    ),
    "stacks-match-relm": (
        ["elm"],
        override_method("3000", accuracy=0.81),
        override_method("3000", accuracy=0.85),
    ),
    "stacks-faster": (
        ["elm-literal"],
        override_method("3000", cost=1.1),
        override_method("3000", cost=0.9),
    ),
    "fdsn-fastest": (
        ["elm-literal"],
        override_method("fdsn", cost=0.9),
        override_method("aeselm", cost=0.9),
    ),
    "elm-sizes": (["elm"], scale_published_size(1.015), scale_published_size(1.15)),
    "fdsn-smallest": (
        ["elm"],
        override_method("fdsn", cost=0.9),
        override_method("fdsn", cost=1.1),
    ),
    "fdsn-a-third": (["elm"], override_method("fdsn", cost=0.3), override_method("fdsn", cost=0.4)),
    "fdsn-smaller-than-relm": (
        ["elm"],
        override_method("3000", cost=1.1),
        override_method("3000", cost=0.9),
    ),
    "fdsn-least-memory": (
        ["elm-memory"],
        override_method("fdsn", cost=0.9),
        override_method("fdsn", cost=1.1),
    ),
    "dsn-levels-off": (["elm-depth"], override_all(accuracy=0.801), override_all(accuracy=0.82)),
    "selm-still-gains": (["elm-depth"], override_all(accuracy=0.82), override_all(accuracy=0.8)),
    "rises-with-l": (["elm-grid"], favor_wide_deep_models, favor_narrow_models),
    "rises-with-s": (["elm-grid"], favor_wide_deep_models, override_all(accuracy=0.7)),
    "modules-improve": (
        ["elm-depth"],
        *(override_all(at_module_1=accuracy) for accuracy in (0.78, 0.82)),
    ),
    "worse-on-digits": (
        ["elm"],
        override_method("dsn", accuracy=0.78),
        override_method("dsn", accuracy=0.82),
    ),
    "fdsn-faster-than-relm": (
        ["elm-literal"],
        override_method("fdsn", cost=0.9),
        override_method("fdsn", cost=1.1),
    ),
    "search-finds-c": (["elm-search"], scale_published_c(1), scale_published_c(0.5)),
    "selm-needs-outputs": (["elm-directions"], override_all(), override_all(directions=1)),
    "cascade-slower-when-small": (
        LIBSVM_EXPERIMENTS,
        override_method("one-pass", cost=1.1),
        override_method("one-pass", cost=0.9),
    ),
    "cascade-accuracy-levels": (["svm-layers"], override_all(), override_all(before_root=0.78)),
    "binary-inputs": (["elm-saturation"], override_all(), simulate_saturation),
    "half-of-isolated": (
        LIBSVM_EXPERIMENTS,
        override_method("knn", cost=0.4),
        override_method("knn", cost=0.6),
    ),
    "half-of-one-pass": (
        LIBSVM_EXPERIMENTS,
        override_method("one-pass", cost=2.1),
        override_method("one-pass", cost=1.9),
    ),
    "half-of-converged": (
        LIBSVM_EXPERIMENTS,
        override_method("converged", cost=2.1),
        override_method("converged", cost=1.9),
    ),
    "one-pass-overtakes": (
        LIBSVM_EXPERIMENTS,
        override_method("svc", cost=1.1),
        override_method("svc", cost=0.9),
    ),
    "converged-overtakes": (
        ["svm"],
        override_method("svc", cost=1.1),
        override_method("svc", cost=0.9),
    ),
    "prediction-as-fast": (
        LIBSVM_EXPERIMENTS,
        override_method("knn", cost=1.5),
        override_method("knn", cost=2.5),
    ),
    "cascade-idles": (
        LIBSVM_EXPERIMENTS,
        override_all(root_seconds=3),
        override_all(root_seconds=1),
    ),
    "cascade-stops-filtering": (
        LIBSVM_EXPERIMENTS,
        override_all(root_support=60),
        override_all(root_support=40),
    ),
    "cascade-slows": (
        LIBSVM_EXPERIMENTS,
        override_all(root_seconds=2),
        override_all(root_seconds=0.5),
    ),
    "cascade-less-accurate": (["svm"], override_method("one-pass", accuracy=0.78), override_all()),
    "svm-accuracies": (
        ["svm"],
        *(offset_published_value("accuracy", "chart1", offset) for offset in (0.01, 0.02)),
    ),
    "close-to-knn": (
        ["svm"],
        override_method("-knn", accuracy=0.79),
        override_method("-knn", accuracy=0.75),
    ),
    "ends-close": (
        ["svm"],
        override_method("-knn", accuracy=0.79),
        override_method("-knn", accuracy=0.75),
    ),
    "knn-raises-accuracy": (
        ["svm-vote"],
        *(override_all(vote_accuracy=accuracy) for accuracy in (0.78, 0.82)),
    ),
    "knn-shares": (
        ["svm-vote"],
        *(offset_published_value("deferred_share", "chart2", offset) for offset in (0.01, 0.02)),
    ),
    "knn-share-falls": (["svm-vote"], vary_knn_fraction(-1), vary_knn_fraction(1)),
}


def evaluate_named_claim(name, results):
    return evaluate_claim(CLAIM_BY_NAME[name], TrialStatistics(results, PUBLISHED, RULES))


def is_beyond_libsvm_budget(result):
    """The full study does not time LIBSVM on the second variant at the largest size."""
    return (
        result.claim.name == "one-pass-overtakes"
        and result.variant.dataset == "covertype-inferred"
        and not result.condition
    )


def evaluate_statuses(name, results):
    return {
        result.status
        for result in evaluate_named_claim(name, results)
        if not is_beyond_libsvm_budget(result)
    }


@pytest.mark.parametrize("name", CLAIM_BY_NAME)
def test_claim_status_follows_supporting_refuting_and_ambiguous_trials(
    name, make_synthetic_results
):
    experiments, *scenarios = SCENARIOS[name]
    seeds = 4 if experiments == ["elm-search"] else 2  # Two seeds cannot bound a proportion.
    supporting_results, refuting_results = (
        make_synthetic_results(experiments, overrides, seeds) for overrides in scenarios
    )
    assert evaluate_statuses(name, supporting_results) == {ClaimStatus.HOLDS}
    assert evaluate_statuses(name, refuting_results) == {ClaimStatus.DOES_NOT_HOLD}

    test = evaluate_named_claim(name, supporting_results)[0].tests[0]
    if test.is_exact:
        iris_tables = {
            key: rows.query("dataset == 'iris'")
            for key, rows in select_dataset_tables(supporting_results).items()
        }
        ambiguous_results = replace(
            supporting_results, trials=iris_tables.pop("trials"), side_tables=iris_tables
        )
    elif test.kind != "value":
        ambiguous_results = make_synthetic_results(
            experiments, lambda trial: scenarios[trial.seed % 2](trial), seeds
        )
    else:
        ambiguous_results = make_synthetic_results(experiments, scenarios[0], seeds=1)
    assert evaluate_statuses(name, ambiguous_results) == {ClaimStatus.INCONCLUSIVE}


def select_dataset_tables(results):
    dataset_tables = {name: rows for name, rows in results.side_tables.items() if "dataset" in rows}
    return dataset_tables | {"trials": results.trials}


def test_claims_are_not_tested_without_their_experiments(make_synthetic_results):
    results = make_synthetic_results(["elm-segment-repeats"])
    claim_results = [
        result for name in CLAIM_BY_NAME for result in evaluate_named_claim(name, results)
    ]
    claim_results += [
        conditional for result in claim_results for conditional in result.conditional_results
    ]
    assert {result.status for result in claim_results} == {ClaimStatus.NOT_TESTED}


def test_full_study_covers_every_claim_with_two_seeds_per_test(make_synthetic_results):
    statistics = TrialStatistics(make_synthetic_results(), PUBLISHED, RULES)
    claim_results = [result for claim in CLAIM_LIST for result in evaluate_claim(claim, statistics)]
    claim_results += [
        conditional for result in claim_results for conditional in result.conditional_results
    ]
    for result in filterfalse(is_beyond_libsvm_budget, claim_results):
        executed_tests = [test for test in result.tests if test.outcome != ClaimTestOutcome.NOT_RUN]
        assert len(executed_tests) >= max(1, RULES.min_share_run * len(result.tests)), (
            result.claim.name
        )
        assert all(test.is_exact or test.estimate.seeds == 2 for test in executed_tests), (
            result.claim.name
        )


@pytest.mark.parametrize("name", ["fdsn-above-relm", "fdsn-fastest", "half-of-isolated"])
def test_accuracy_and_time_claims_are_inconclusive_with_one_seed(name, make_synthetic_results):
    experiments, *scenarios = SCENARIOS[name]
    for overrides in scenarios:
        assert evaluate_statuses(name, make_synthetic_results(experiments, overrides, seeds=1)) == {
            ClaimStatus.INCONCLUSIVE
        }


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("fdsn-similar", override_method("fdsn", accuracy=0.9)),
        ("stacks-match-relm", override_method("3000", accuracy=0.7)),
        ("close-to-knn", override_method("-knn", accuracy=0.9)),
        ("prediction-as-fast", override_method("knn", cost=0.1)),
    ],
)
def test_similarity_claim_holds_if_method_is_better(name, overrides, make_synthetic_results):
    assert evaluate_statuses(name, make_synthetic_results(SCENARIOS[name][0], overrides)) == {
        ClaimStatus.HOLDS
    }


def test_early_peak_supports_an_increase_but_not_a_linear_trend(make_synthetic_results):
    results = make_synthetic_results(
        ["elm-grid"], override_all(at_module_1=0.79, at_module_30=0.9, accuracy=0.8)
    )
    (result,) = evaluate_named_claim("rises-with-s", results)
    assert result.status == ClaimStatus.HOLDS
    assert result.conditional_results[0].status == ClaimStatus.DOES_NOT_HOLD


@pytest.mark.parametrize(
    ("support", "status"), [(101, ClaimStatus.HOLDS), (99, ClaimStatus.DOES_NOT_HOLD)]
)
def test_kernel_count_condition_has_separate_status(make_synthetic_results, support, status):
    results = make_synthetic_results(["svm", "svm-nodes"], override_method("svc", support=support))
    for result in evaluate_named_claim("converged-overtakes", results):
        assert result.conditional_results[0].status == status


def test_optimized_estimator_times_do_not_affect_status(make_synthetic_results):
    def get_overrides(trial):
        return {"cost": {"fdsn": 0.1, "literal-fdsn": 2}.get(trial.method, 1)}

    results = make_synthetic_results(["elm", "elm-literal"], get_overrides)
    assert evaluate_statuses("fdsn-fastest", results) == {ClaimStatus.DOES_NOT_HOLD}


@pytest.mark.parametrize("name", ["svm-accuracies", "half-of-isolated", "knn-shares"])
def test_preprocessing_variants_are_evaluated_separately(name, make_synthetic_results):
    experiments, supporting, refuting = SCENARIOS[name]
    results = make_synthetic_results(
        experiments, lambda trial: (refuting if trial.dataset == "covertype" else supporting)(trial)
    )
    assert {
        result.variant.dataset: result.status for result in evaluate_named_claim(name, results)
    } == {
        "covertype": ClaimStatus.DOES_NOT_HOLD,
        "covertype-inferred": ClaimStatus.HOLDS,
    }


def test_tuned_condition_has_separate_status(make_synthetic_results):
    results = make_synthetic_results(
        ["svm", "svm-tuned"], override_method("tuned-cascade-one-pass", accuracy=0.78)
    )
    for result in evaluate_named_claim("cascade-less-accurate", results):
        assert (result.status, result.conditional_results[0].status) == (
            ClaimStatus.DOES_NOT_HOLD,
            ClaimStatus.HOLDS,
        )
