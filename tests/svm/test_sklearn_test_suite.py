"""The installed scikit-learn's tests of `sklearn.svm`, run on the drop-in replacements."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PRIVATE_ATTRIBUTE = "uses a private attribute"
MESSAGE_TEXT = "matches the text of a message"
NOT_DEPRECATED = "`probability` is not deprecated in stackcade"
# Each expected failure's number of failing cases, and its reason. docs/svm.md has the differences.
EXPECTED_FAILURES = {
    "test_tweak_params": (1, PRIVATE_ATTRIBUTE),
    "test_gamma_scale": (1, PRIVATE_ATTRIBUTE),
    "test_svc_raises_error_internal_representation": (1, PRIVATE_ATTRIBUTE),
    "test_svc_nonfinite_params": (1, MESSAGE_TEXT),
    "test_libsvm_convergence_warnings": (1, MESSAGE_TEXT),
    "test_timeout": (2, MESSAGE_TEXT),
    "test_negative_weights_svc_leave_just_one_label": (2, MESSAGE_TEXT),
    "test_probability_raises_futurewarning": (4, NOT_DEPRECATED),
    "test_svc_nusvc_probA_probB_deprecated": (2, NOT_DEPRECATED),
    "test_bad_input": (2, "improvement: a model fitted on dense X accepts sparse X"),
    "test_svr_errors": (1, "improvement: `fit` rejects a kernel matrix of the wrong shape"),
}


@pytest.mark.end_to_end
def test_sklearn_svm_tests_have_only_expected_failures(tmp_path):
    modules = [f"sklearn.svm.tests.test_{name}" for name in ("svm", "sparse")]
    options = ["-q", "--tb=no", "-rfE", "-p", "patched_sklearn", "-p", "no:cacheprovider"]
    python_path = [str(Path(__file__).parents[1] / "support"), os.environ.get("PYTHONPATH", "")]
    output = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "--pyargs", *modules],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(python_path)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    ).stdout
    failed = re.findall(r"^(?:FAILED|ERROR) \S*?::(\w+)", output, re.MULTILINE)
    assert {name: failed.count(name) for name in failed} == {
        name: count for name, (count, _) in EXPECTED_FAILURES.items()
    }
    assert int(re.search(r"(\d+) passed", output)[1]) > 250
