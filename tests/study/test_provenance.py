import shutil

import pytest

from stackcade.study import provenance

ESTIMATOR_SPECS = {
    "svm": {"estimator": "stackcade.SVC"},
    "nested elm": {
        "estimator": "x.Search",
        "params": {"of": [{"estimator": "stackcade.ELMClassifier"}]},
    },
    "svm by its package": {"estimator": "stackcade.svm.SVC"},
    "literal": {"estimator": "stackcade.study.literal.LiteralELM"},
    "tuned": {"estimator": "stackcade.study.evaluation.tuned_estimator.TunedEstimator"},
    "calibrator": {"estimator": "stackcade.calibration.LabelCalibrator"},
    "third party": {"estimator": "sklearn.svm.SVC"},
}


@pytest.mark.parametrize(
    ("edited_path", "expected"),
    [
        ("report/style.py", set()),
        ("svm/__init__.py", {"svm", "svm by its package"}),
        ("elm/__init__.py", {"nested elm"}),
        ("study/literal.py", {"literal"}),
        ("study/evaluation/evaluator.py", set(ESTIMATOR_SPECS)),
        ("study/evaluation/intervals.py", set()),
        ("study/claims/decision_rules.py", set()),
    ],
)
def test_edit_changes_only_the_digests_of_methods_that_run_the_file(
    tmp_path, monkeypatch, edited_path, expected
):
    package = shutil.copytree(
        provenance._PACKAGE_DIRECTORY,
        tmp_path / "copy",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    monkeypatch.setattr(provenance, "_PACKAGE_DIRECTORY", package)
    monkeypatch.setattr(
        provenance, "compute_source_digest", provenance.compute_source_digest.__wrapped__
    )
    before = {
        name: provenance.compute_method_digest(spec) for name, spec in ESTIMATOR_SPECS.items()
    }
    assert (package / edited_path).exists()
    (package / edited_path).write_text("edited")
    after = {name: provenance.compute_method_digest(spec) for name, spec in ESTIMATOR_SPECS.items()}
    assert {name for name in ESTIMATOR_SPECS if after[name] != before[name]} == expected


def test_digest_of_a_missing_file_raises():
    with pytest.raises(FileNotFoundError, match=r"gone\.py"):
        provenance.compute_source_digest("study/gone.py")
