"""`stackcade svm-train` and `stackcade svm-predict`, checked against LIBSVM's programs."""

import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from libsvm_tools import (
    ESTIMATOR_NAMES,
    KERNELS,
    make_dataset,
    requires_libsvm,
    run_libsvm,
    write_data_file,
)
from sklearn.datasets import load_iris

from stackcade import load_libsvm
from stackcade.svm.interop.libsvm_one_class import compute_density_marks

NUMBER_PATTERN = r"-?\d+\.?\d*(?:e[-+]\d+)?"


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_program(run_command):
    """Return a function that runs a command, asserts success, and returns its standard output."""

    def run_and_check(*arguments):
        result = run_command(*arguments)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    return run_and_check


def write_train_and_test_files(estimator_name="SVC", kernel="rbf", n_classes=4):
    X, y, _ = make_dataset(estimator_name, kernel, n_classes)
    write_data_file(Path("train"), X[:200, :200], y[:200], kernel)
    write_data_file(Path("test"), X[200:, :200], y[200:], kernel)


def read_header(path):
    lines = Path(path).read_text().partition("\nSV\n")[0].splitlines()
    return dict(line.split(maxsplit=1) for line in lines)


def assert_same_text(actual, expected, **tolerances):
    """Assert that two texts are equal, except that numbers may differ within `tolerances`."""
    assert re.sub(NUMBER_PATTERN, "N", actual) == re.sub(NUMBER_PATTERN, "N", expected)
    numbers = (np.array(re.findall(NUMBER_PATTERN, text), float) for text in (actual, expected))
    np.testing.assert_allclose(*numbers, **tolerances)


def assert_same_summary(actual, expected):
    """Compare each `name = value`, except iteration counts, which depend on the solver."""
    actual, expected = (
        re.findall(rf"(?<![#\w])(\w+) = ({NUMBER_PATTERN})", text) for text in (actual, expected)
    )
    assert [name for name, _ in actual] == [name for name, _ in expected]
    for (name, value), (_, expected_value) in zip(actual, expected, strict=True):
        assert float(value) == pytest.approx(float(expected_value), rel=1e-3, abs=1e-3), name


@requires_libsvm
@pytest.mark.parametrize(
    ("estimator_name", "kernel", "flags"),
    [
        *((estimator_name, "rbf", "") for estimator_name in ESTIMATOR_NAMES),
        *(("SVC", kernel, "-d 2 -g 0.05 -r 0.3 -c 4 -w7 2 -w-3 0.5 -h 0") for kernel in KERNELS),
        ("SVR", "precomputed", "-p 0.3 -m 10"),
        ("NuSVR", "linear", "-n 0.2 -c 0.5"),
    ],
)
def test_train_and_predict_match_libsvm(run_program, estimator_name, kernel, flags):
    write_train_and_test_files(estimator_name, kernel)
    flags = [
        "-s",
        ESTIMATOR_NAMES.index(estimator_name),
        "-t",
        KERNELS.index(kernel),
        "-e",
        1e-6,
        *flags.split(),
    ]
    summary = run_program("svm-train", *flags, Path("train").resolve())
    assert_same_summary(summary, run_libsvm("svm-train", *flags, "train", "reference"))
    actual_header, expected_header = read_header("train.model"), read_header("reference")
    assert list(actual_header) == list(expected_header)
    for key in actual_header.keys() - {"total_sv", "nr_sv"}:
        assert_same_text(actual_header[key], expected_header[key], atol=1e-3)
    expected = run_libsvm("svm-predict", "test", "reference", "expected")
    assert_same_text(run_program("svm-predict", "test", "reference", "out"), expected, rtol=1e-4)
    np.testing.assert_allclose(np.loadtxt("out"), np.loadtxt("expected"), atol=5e-4)
    run_libsvm("svm-predict", "test", "train.model", "out")
    np.testing.assert_allclose(np.loadtxt("out"), np.loadtxt("expected"), atol=1e-3)


@requires_libsvm
@pytest.mark.parametrize(("estimator_name", "n_classes"), [("SVC", 2), ("SVC", 4), ("SVR", 4)])
def test_probability_models_and_outputs_match_libsvm(run_program, estimator_name, n_classes):
    write_train_and_test_files(estimator_name, n_classes=n_classes)
    flags = "-s", ESTIMATOR_NAMES.index(estimator_name), "-b", 1, "-q", "train"
    assert (
        run_program("svm-train", *flags, "model")
        == run_libsvm("svm-train", *flags, "reference")
        == ""
    )
    assert list(read_header("model")) == list(read_header("reference"))
    if estimator_name == "SVR":  # The folds differ.
        assert_same_text(read_header("model")["probA"], read_header("reference")["probA"], rtol=0.1)
    for model, probability_flag in ("model", 1), ("reference", 1), ("reference", 0):
        expected = run_libsvm("svm-predict", "-b", probability_flag, "test", model, "expected")
        assert_same_text(
            run_program("svm-predict", "-b", probability_flag, "test", model, "out"),
            expected,
            rtol=1e-4,
        )
        assert_same_text(Path("out").read_text(), Path("expected").read_text(), atol=2e-4)


@requires_libsvm
@pytest.mark.parametrize(("estimator_name", "kernel"), [("SVC", "precomputed"), ("SVR", "rbf")])
def test_leave_one_out_matches_libsvm_and_writes_no_model(run_program, estimator_name, kernel):
    X, y, _ = make_dataset(estimator_name, kernel)
    write_data_file(Path("train"), X[:40], y, kernel)
    flags = (
        "-s",
        ESTIMATOR_NAMES.index(estimator_name),
        "-t",
        KERNELS.index(kernel),
        "-v",
        40,
        "-q",
        "-e",
        1e-6,
    )
    expected = run_libsvm("svm-train", *flags, "train")
    assert_same_text(run_program("svm-train", *flags, "train"), expected, rtol=1e-4)
    assert not Path("train.model").exists()


@requires_libsvm
def test_libsvm_grid_script_runs_svm_train(run_program):
    write_train_and_test_files()
    script = Path("svm-train-wrapper").resolve()
    script.write_text(f"#!{sys.executable}\nfrom stackcade.cli import app\nimport sys\n")
    script.write_text(script.read_text() + "app(['svm-train', *sys.argv[1:]])\n")
    script.chmod(0o755)
    grid_options = "-log2c", "2,2,1", "-log2g", "-1,-1,1", "-gnuplot", "null", "-out", "null"
    actual = run_libsvm(
        sys.executable, shutil.which("svm-grid"), "-svmtrain", script, *grid_options, "train"
    )
    expected = run_program("svm-train", "-c", 4, "-g", 0.5, "-v", 5, "train")
    assert expected == f"Cross Validation Accuracy = {float(actual.split()[-1]):g}%\n"


def test_positive_label_is_first_and_large_indices_are_supported(run_program):
    Path("train").write_text("-1 5:1\n+1 2000000000:1\n")
    Path("test").write_text("1 7:1 2000000000:2\n1 5:2 2147483647:1\n")
    assert run_program("svm-train", "-t", 0, "train").endswith("nSV = 2, nBSV = 2\nTotal nSV = 2\n")
    assert read_header("train.model")["label"] == "1 -1"
    output = run_program("svm-predict", "test", "train.model", "out")
    assert output == "Accuracy = 50% (1/2) (classification)\n"
    assert Path("out").read_text() == "1\n-1\n"


def test_cross_validation_accepts_missing_class_and_unknown_weight_label(run_command):
    Path("train").write_text("1 1:1\n1 1:2\n1 1:3\n2 1:9\n")
    result = run_command("svm-train", "-v", 9, "-w5", 2, "train")
    assert result.stdout == "Cross Validation Accuracy = 75%\n"
    assert [line[:22] for line in result.stderr.splitlines()] == [
        "Warning: class label 5",
        "Warning: There are mor",
    ]


@pytest.mark.parametrize(
    ("flags", "equivalent_flags"),
    [
        ("-s 0.0 -t 1.0 -d 2.0 -h 0.0 -b 0.0", "-t 1 -d 2"),
        ("-t 1 -d 2.7", "-t 1 -d 2"),
        ("-w7.0 2 -w+7 3", "-w7 6"),
        ("-t 0 -d -1 -g -1", "-t 0"),
    ],
)
def test_equivalent_options_produce_same_model(run_program, flags, equivalent_flags):
    write_train_and_test_files()
    run_program("svm-train", *flags.split(), "train", "actual")
    run_program("svm-train", *equivalent_flags.split(), "train", "expected")
    assert Path("actual").read_text() == Path("expected").read_text()


@pytest.mark.parametrize(
    ("flags", "min_accuracy", "max_accuracy"),
    [
        ("-s 1 -t 3 -g 8 -v 5", 100 / 3, 100 / 3),  # The kernel is constant, so the margin is 0.
        ("-s 1 -n 1 -v 3.0", 90, 100),  # Feasible on all rows, but not on each fold.
        ("-w0 0 -w1 0 -v 5", 100 / 3, 100 / 3),
        ("-t 1 -d 200 -g 8 -v 2", 0, 0),  # The kernel overflows.
    ],
)
def test_degenerate_folds_report_accuracy(run_program, flags, min_accuracy, max_accuracy):
    write_data_file(Path("train"), *load_iris(return_X_y=True))
    output = run_program("svm-train", *flags.split(), "train")
    accuracy = float(re.fullmatch(r"Cross Validation Accuracy = (.*)%\n", output)[1])
    assert min_accuracy - 1e-3 <= accuracy <= max_accuracy + 1e-3


@requires_libsvm
@pytest.mark.parametrize(
    ("n_classes", "flags"),
    [(2, "-w7 0"), (2, "-w-3 0 -b 1"), (2, "-w7 0 -w-3 0"), (4, "-w7 0"), (1, ""), (1, "-b 1")],
)
def test_zero_weights_and_single_class_predict_as_libsvm(run_program, n_classes, flags):
    write_train_and_test_files(n_classes=n_classes)
    run_program("svm-train", *flags.split(), "train", "model")
    run_libsvm("svm-train", *flags.removesuffix("-b 1").split(), "train", "reference")
    run_libsvm("svm-predict", "test", "reference", "expected")
    for predict in run_program, run_libsvm:
        for model in "model", "reference":
            predict("svm-predict", "test", model, "out")
            np.testing.assert_array_equal(np.loadtxt("out"), np.loadtxt("expected"))
        if "-b" in flags:
            predict("svm-predict", "-b", 1, "test", "model", "out")
            table = np.loadtxt("out", skiprows=1)
            np.testing.assert_array_equal(table[:, 0], np.loadtxt("expected"))
            np.testing.assert_allclose(table[:, 1:].max(axis=1), 1, atol=1e-6)


def test_density_marks_are_midpoints_of_equal_count_bins():
    marks = compute_density_marks(np.arange(19.0, -11, -1))
    np.testing.assert_array_equal(marks, [-9, -7, -5, -3, -1, 1.5, 5, 9, 13, 17])


def test_one_class_probabilities_follow_density_marks(run_program):
    write_train_and_test_files("OneClassSVM")
    run_program("svm-train", "-s", 2, "-b", 1, "train", "model")
    run_program("svm-predict", "-b", 1, "test", "model", "out")
    assert Path("out").read_text().startswith("label normal outlier\n")
    labels, normal, outlier = np.loadtxt("out", skiprows=1).T
    decisions = load_libsvm("model").decision_function(make_dataset("OneClassSVM")[0][200:])
    marks = np.array(read_header("model")["prob_density_marks"].split(), float)
    expected = (decisions[:, None] >= marks).mean(axis=1).clip(0.001, 0.999)
    assert len(set(expected)) == 11
    np.testing.assert_allclose(np.c_[normal, outlier], np.c_[expected, 1 - expected])
    np.testing.assert_array_equal(labels, np.sign(decisions))


def test_one_class_probabilities_need_five_rows_on_each_side(run_command):
    Path("train").write_text("1 1:1\n1 1:2\n1 1:3\n1 1:9\n")
    result = run_command("svm-train", "-s", 2, "-b", 1, "train", "model")
    assert result.exit_code == 0
    assert "has no probabilities" in result.stderr
    assert "prob_density_marks" not in read_header("model")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_model_is_written_to_named_pipe(run_program):
    write_train_and_test_files()
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(Path("pipe").read_text)
        run_program("svm-train", "train", "pipe")
    assert received.result().startswith("svm_type c_svc\n")
    assert Path("pipe").is_fifo()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("svm-train", "Expected a training file"),
        ("svm-train -z 1 train", "Unknown option -z"),
        ("svm-train -c", "-c needs a value"),
        ("svm-train train -q", "must come before the files"),
        ("svm-train -c 1,5 train", "-c must be greater than 0, not '1,5'"),
        ("svm-train -s 5 train", "-s must be an integer from 0 to 4"),
        ("svm-train -v 1 train", "-v must be an integer greater than 1"),
        ("svm-train -s 1 -n 1 train", "nu is infeasible"),
        ("svm-train -s 1 -n 1 -v 2 train", "nu is infeasible"),
        ("svm-train -t 1 -d 2x train", "-d must be an integer"),
        ("svm-train -t 4 train", "every kernel value"),
        ("svm-train absent", "absent"),
        ("svm-train numbers", "For regression use -s 3"),
        ("svm-train train.model", "line 1 has 'svm_type' where a number is expected"),
        ("svm-train train train", "would overwrite train"),
        ("svm-train train absent/model", "Cannot write absent/model"),
        ("svm-predict train train.model", "Expected a test file, a model file and an output file"),
        ("svm-predict train train out", "line 1 starts with '1'"),
        ("svm-predict -b 1 train train.model out", "trained with -b 1"),
        ("svm-predict train train.model train.model", "would overwrite train.model"),
    ],
)
def test_invalid_command_prints_one_line_error(run_program, run_failing_command, command, message):
    Path("train").write_text("1 1:1\n1 1:2\n2 1:9\n")
    Path("numbers").write_text("0.5 1:1\n1.5 1:2\n")
    run_program("svm-train", "train")
    assert message in run_failing_command(*command.split())
    assert not Path("out").exists()
