"""The estimator cases of the performance suite. The first level of a case's name is its group."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import yaml

from benchmarks.harness.datasets import (
    ALL_ROWS,
    COVERTYPE_10,
    COVERTYPE_54,
    PROJECT_DIRECTORY,
    CovertypeData,
    DataSource,
    EmbeddingData,
    GeneratedData,
    PublicData,
    load_config,
)
from benchmarks.harness.estimators import (
    CLASSIFIER_PEERS,
    HPELM_CLASSIFIERS,
    HPELM_REGRESSORS,
    REGRESSOR_PEERS,
    SVC_PEERS,
    EstimatorCase,
)
from benchmarks.suites.special_data import PreparedData

SVMS = ("SVC", "CascadeSVC", "CascadeKNNClassifier", "CellSVC")
STACKS = ("DSNClassifier", "FDSNClassifier", "S-ELM", "AE-S-ELM")
ELM_CLASSIFIERS = ("ELMClassifier", *STACKS)
ELM_REGRESSORS = ("ELMRegressor", "DSNRegressor", "FDSNRegressor")
ELMS = (*ELM_CLASSIFIERS, *ELM_REGRESSORS)
EXACT_SVCS = ("SVC", *SVC_PEERS)
LIBSVM_CASCADES = ("CascadeSVC on LIBSVM", "CascadeKNNClassifier on LIBSVM")
REFERENCE_STACKS = ("literal dsn", "literal fdsn", "literal selm", "literal aeselm")
ALL_SVMS = (*SVMS, *SVC_PEERS, *LIBSVM_CASCADES)
FAST_ESTIMATORS = (*SVMS, *ELMS, *SVC_PEERS, *HPELM_CLASSIFIERS, *HPELM_REGRESSORS)
ALL_ESTIMATORS = (*FAST_ESTIMATORS, *LIBSVM_CASCADES, *REFERENCE_STACKS)
DASK_ESTIMATORS = (*SVMS[1:], "ELMClassifier", "FDSNClassifier", "ELMRegressor", "FDSNRegressor")

_METHODS = load_config("methods")["methods"]
PAPER_SVM_PARAMS = {key: _METHODS["svc"]["params"][key] for key in ("C", "gamma")}
PAPER_ELM_C = _METHODS["relm-100"]["params"]["C"]["by_dataset"]
# The record benchmark of large-scale SVMs: 80% of Covertype for training, and 20% for testing.
RECORD_DATA = CovertypeData(464_810, 54, test_row_count=116_202)
RECORD_PARAMS = {"C": 32, "gamma": 32}

# The data and the estimator of each problem whose hyperparameters are cross-validated.
TUNED_PROBLEMS = {
    "covertype54-binary": (CovertypeData(22_500, 54), "SVC"),
    "covertype10-binary": (CovertypeData(22_500, 10), "SVC"),
    "covertype54": (PublicData(COVERTYPE_54, 25_000), "SVC"),
    "covertype10": (PublicData(COVERTYPE_10, 25_000), "SVC"),
    "mnist": (PublicData("mnist", 17_500, test_row_count=2000), "SVC"),
    **{name: (PublicData(name), "SVC") for name in ("usps", "satimage", "drybean", "shuttle")},
    "california": (PublicData("california_housing"), "SVR"),
    "elevation": (CovertypeData(20_000, 10, is_regression=True), "SVR"),
    **{name: (PublicData(name), "SVC") for name in ("segment", "vowel")},
    "concrete": (PublicData("concrete"), "SVR"),
    "covertype10-all": (replace(RECORD_DATA, column_count=10), "SVC"),  # For record/covertype10.
}
# No design or constant of the solver was chosen on these. benchmarks/README.md has their recipes.
HELD_OUT_PROBLEMS = {
    "fashion-mnist": (PreparedData("fashion_mnist", 15_000), "SVC"),
    "wordnet": (PreparedData("wordnet_categories", 5000), "SVC"),
    "chembl": (PreparedData("chembl_fingerprints", 8000), "SVC"),
    "letter": (PreparedData("letter", 16_000, float), "SVC"),
    "magic": (PreparedData("magic", 15_000, float), "SVC"),
    "diamonds": (PreparedData("diamonds", 20_000, float), "SVR"),
}
TUNED_PROBLEMS |= HELD_OUT_PROBLEMS
SMALL_PROBLEMS = "segment", "vowel", "concrete"  # Under 4,000 training rows.
TUNED_PARAMS = yaml.safe_load((PROJECT_DIRECTORY / "benchmarks/tuned.yaml").read_text())


def _iter_tuned_cases() -> Iterator[EstimatorCase]:
    """Yield the cases in the groups `tuned`, `tuned-small`, `held-out`, `record` and `rows`."""
    problems = dict(TUNED_PROBLEMS)
    continuous_record_data, _ = problems.pop("covertype10-all")
    for name, (data, estimator) in problems.items():
        group = "tuned-small" if name in SMALL_PROBLEMS else "tuned"
        group = "held-out" if name in HELD_OUT_PROBLEMS else group
        estimators, params = (estimator, *SVC_PEERS), TUNED_PARAMS.get(name, {})
        yield EstimatorCase(f"{group}/{name}", data, estimators, params, svm_class=estimator)
    define_case = partial(EstimatorCase, estimators=("SVC",), measure_memory=True)
    yield define_case("record/covertype54", RECORD_DATA, params=RECORD_PARAMS, verify_kkt_gap=True)
    params = TUNED_PARAMS.get("covertype10-all", {})
    yield define_case("record/covertype10", continuous_record_data, params=params)
    for size in 2_000, 5_000, 12_000, 30_000, 75_000, 190_000:
        estimators = EXACT_SVCS if size <= 30_000 else ("SVC",)
        yield EstimatorCase(f"rows/{size}", CovertypeData(size, 54), estimators, RECORD_PARAMS)


def _iter_family_cases() -> Iterator[EstimatorCase]:
    """Yield the cases in the group `family`: SVR, NuSVR, NuSVC and OneClassSVM."""

    def define_case(estimator: str, name: str, data: DataSource, **params: Any) -> EstimatorCase:
        peers = SVC_PEERS if estimator != "OneClassSVM" else ("scikit-learn",)  # Not in intelex.
        case = EstimatorCase(f"family/{estimator}-{name}", data, (estimator, *peers), params)
        case = replace(case, svm_class=estimator, repeat_seconds=0.4)
        return replace(case, compare_predictions=True, compare_objectives=True)

    for estimator in "SVR", "NuSVR":
        yield define_case(estimator, "california", PublicData("california_housing"), C=10)
        yield define_case(estimator, "elevation10", CovertypeData(15_000, 10, is_regression=True))
        yield define_case(estimator, "elevation54", CovertypeData(10_000, 54, is_regression=True))
        yield define_case(estimator, "small", CovertypeData(200, 10, is_regression=True))
    for estimator in "NuSVC", "OneClassSVM":
        for name, data, nu in [
            ("covertype", CovertypeData(22_500, 10), 0.6),
            ("drybean", PublicData("drybean"), 0.2),
            ("usps", PublicData("usps"), 0.1),
            ("small", CovertypeData(200, 10), 0.6),
        ]:
            yield define_case(estimator, name, data, nu=nu if estimator == "NuSVC" else 0.1)


def _iter_feature_cases() -> Iterator[EstimatorCase]:
    """Yield the cases in the group `features`, and the case on `EmbeddingData`."""
    estimators = "SVC with probabilities", "SVC", "scikit-learn with probabilities"
    for name, data, params in [
        ("drybean", PublicData("drybean"), {"C": 10}),
        ("mnist", PublicData("mnist", 4700, test_row_count=2000), {"C": 10}),
        ("covertype", PublicData(COVERTYPE_10, 11_000), PAPER_SVM_PARAMS),
    ]:
        case_name = f"features/probability-{name}"
        yield EstimatorCase(case_name, data, estimators, params, unlimited_estimators=estimators)
    yield EstimatorCase(
        "features/precomputed",
        CovertypeData(10_000, 10, test_row_count=1000),
        ("SVC", "scikit-learn"),
        {"kernel": "precomputed"},
        input_type="precomputed",
        compare_predictions=True,
        measure_memory=True,
    )
    data = CovertypeData(500_000, 10, is_regression=True, test_row_count=20_000)
    yield EstimatorCase(
        "features/cell-svr", data, ("SVR", "CellSVR"), unlimited_estimators=("SVR",)
    )
    yield EstimatorCase("shapes/embeddings", EmbeddingData(), EXACT_SVCS, repeat_seconds=3)


def _iter_paper_svm_cases() -> Iterator[EstimatorCase]:
    """Yield the cases in the groups `svm` and `large`, at the SVM paper's settings or C = 10."""
    covertype10, covertype54 = partial(PublicData, COVERTYPE_10), partial(PublicData, COVERTYPE_54)
    with_approximations = *EXACT_SVCS, "CascadeSVC", "CellSVC"
    define_case = partial(EstimatorCase, params=PAPER_SVM_PARAMS)
    define_compared = partial(define_case, compare_predictions=True)
    define_exact = partial(define_compared, compare_objectives=True)
    for size in 200, 1000:
        yield define_exact(f"svm/small-{size}", covertype10(round(size / 0.9), 1000), EXACT_SVCS)
    yield define_exact("svm/covertype10-25k", covertype10(25_000), with_approximations)
    yield define_exact("svm/covertype54-25k", covertype54(25_000), with_approximations)
    mnist = PublicData("mnist", 17_500, test_row_count=2000)
    yield define_exact("svm/mnist-15k", mnist, EXACT_SVCS, params={"C": 10})
    for name in "usps", "drybean", "shuttle":
        yield define_exact(f"svm/{name}", PublicData(name), EXACT_SVCS, params={"C": 10})

    case = define_compared("large/covertype10-100k", covertype10(100_000), with_approximations)
    yield replace(case, unlimited_estimators=("scikit-learn",))
    yield define_case("large/covertype54-100k", covertype54(100_000), (*EXACT_SVCS, "CascadeSVC"))
    yield define_compared("large/cascade-200k", covertype10(200_000), ("SVC", "CascadeSVC"))
    # Resolving a difference of 0.3 points takes more test rows than the peers have time for.
    data = covertype10(100_000, ALL_ROWS)
    yield define_compared("large/cells-accuracy", data, ("SVC", "CellSVC"))
    yield define_case("large/cells-58k", covertype10(58_101), ("CellSVC",), measure_memory=True)
    yield define_case("large/cells-581k", covertype10(), ("CellSVC",), measure_memory=True)
    case = define_case("large/covertype10-all", covertype10(), ("SVC",), measure_memory=True)
    yield replace(case, params=case.params | {"cache_size": 1000}, unlimited_estimators=("SVC",))


def _iter_elm_cases() -> Iterator[EstimatorCase]:
    """Yield the cases in the groups `elm` (the ELM paper's settings) and `defaults`."""
    for L, stacks in (100, (*STACKS, *REFERENCE_STACKS)), (3000, ()):
        for name in "iris", "wine", "vowel", "segment", "satimage", "usps", "mnist":
            yield EstimatorCase(
                f"elm/{name}-{L}",
                PublicData(name, test_row_count=ALL_ROWS),
                ("ELMClassifier", *HPELM_CLASSIFIERS, "literal relm", *stacks),
                {"init": "uniform", "C": PAPER_ELM_C[name], "n_hidden": L, "probability": False},
                compare_predictions=True,
                repeat_seconds={("mnist", 100): 1.0, ("mnist", 3000): 7.0}.get((name, L), 0.2),
            )
    for names, estimators in [
        (("mnist", "usps"), ("FDSNClassifier",)),
        (("drybean", "shuttle"), (*ELM_CLASSIFIERS, *CLASSIFIER_PEERS)),
        (("california_housing", "concrete"), (*ELM_REGRESSORS, *REGRESSOR_PEERS)),
    ]:
        for name in names:
            data = PublicData(name, test_row_count=ALL_ROWS)
            yield EstimatorCase(f"defaults/{name}", data, estimators, repeat_seconds=0.2)


def _iter_shape_cases() -> Iterator[EstimatorCase]:
    """Yield the cases in the group `shapes`. Each changes one property of a base problem."""

    def define_case(
        name: str, data: DataSource, estimators: tuple, input_type: str = "numpy", **params: Any
    ) -> EstimatorCase:
        case = EstimatorCase(f"shapes/{name}", data, estimators, {"C": 1.0} | params, input_type)
        return replace(case, repeat_seconds=0.15)

    # Its 10 columns are standardized, so gamma="scale" is 0.1.
    base = PublicData(COVERTYPE_10, 5000, test_row_count=1000)
    yield define_case("base", base, ALL_ESTIMATORS)
    yield define_case("rows-200", replace(base, size=222), ALL_ESTIMATORS)
    for count in 2, 50:
        yield define_case(f"columns-{count}", GeneratedData(column_count=count), ALL_ESTIMATORS)
    yield define_case(
        "columns-2000", GeneratedData(2000, 2000, test_row_count=200), FAST_ESTIMATORS
    )
    documents = GeneratedData(column_count=10_000, is_text=True)
    yield define_case("sparse-text", documents, (*ALL_SVMS, *ELMS))
    yield define_case("classes-2-skewed", GeneratedData(is_imbalanced=True), ALL_ESTIMATORS)
    for count in 26, 100:
        data = GeneratedData(class_count=count)
        yield define_case(f"classes-{count}", data, FAST_ESTIMATORS)
        yield define_case(
            f"classes-{count}-skewed", replace(data, is_imbalanced=True), FAST_ESTIMATORS
        )
    for C in 0.01, 100:
        yield define_case(f"C-{C}", base, ALL_SVMS, C=C)
    yield define_case("C-10000", base, (*SVMS, *SVC_PEERS), C=10_000)
    for factor in 0.01, 100:
        yield define_case(f"gamma-x{factor}", base, ALL_SVMS, gamma=0.1 * factor)
    for kernel in "linear", "poly", "sigmoid":
        yield define_case(kernel, base, ALL_SVMS, kernel=kernel)
    yield define_case("pandas", base, FAST_ESTIMATORS, "pandas")
    yield define_case("dask", base, (*DASK_ESTIMATORS, *LIBSVM_CASCADES), "dask")
    yield define_case("grid-search", base, FAST_ESTIMATORS, "search")


def _iter_scaling_cases() -> Iterator[EstimatorCase]:
    """Yield the cases in the groups `scale` and `predict`."""
    define_case = partial(EstimatorCase, measure_memory=True)
    for size in 20, 200:
        data = GeneratedData(1000 * size, 10)
        yield define_case(f"scale/{size}k", data, FAST_ESTIMATORS, {"C": 1.0}, repeat_seconds=0.2)
    for size in 20, 200:
        yield define_case(
            f"scale/wide-{size}k", GeneratedData(1000 * size, 100), ("ELMClassifier",)
        )
    for count in 10, 50, 300, 2000:
        data = GeneratedData(4000, count, test_row_count=10_000)
        yield EstimatorCase(f"predict/columns-{count}", data, ("SVC", *SVC_PEERS[:2]))


ESTIMATOR_CASES = {
    case.name: case
    for case in (
        *_iter_tuned_cases(),
        *_iter_family_cases(),
        *_iter_feature_cases(),
        *_iter_paper_svm_cases(),
        *_iter_elm_cases(),
        *_iter_shape_cases(),
        *_iter_scaling_cases(),
    )
}
