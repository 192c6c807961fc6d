"""The parsers of LIBSVM's files, on valid, irregularly formatted and corrupted text."""

import gzip
import io
import re
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import load_svmlight_file

from stackcade import load_libsvm
from stackcade.svm.interop import svmlight_format
from stackcade.svm.interop.svmlight_format import (
    LibsvmFormatError,
    read_data_file,
    read_svmlight_rows,
    write_svmlight_rows,
)

DATA_TEXT = "+1 1:0.5 3:-2e-1\n-1\n2.5 0:1 2:.5 7:3.\n"
MODEL_TEXT = """svm_type c_svc
kernel_type polynomial
degree 2
gamma 0.5
coef0 1
nr_class 3
total_sv 4
rho 0.1 -0.2 0.3
label 5 -1 2
probA -1 -2 -3
probB 0.1 0 -0.1
nr_sv 2 1 1
SV
1 0.5 1:0.25 3:1
0 0.5 2:-1
-1 1 1:1 2:1
-1 -1 3:0.125
"""
FUZZ_TOKENS = [
    *"0123456789.-+e: \t\n\r#\0\x0c,é",
    "nan",
    "1e999",
    "1e200",
    "9" * 12,
    "qid:",
    "SV\n",
]
FUZZ_TOKENS += ["rbf", "linear", "precomputed", "one_class", "nu_svr"]


@pytest.fixture(scope="module")
def write_file(tmp_path_factory):
    """Return a function that overwrites one temporary file, and returns its path."""

    def write_content(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    path = tmp_path_factory.mktemp("libsvm") / "file"
    return write_content


@st.composite
def mutate_text(draw, text):
    """Replace one to three substrings of `text` by `FUZZ_TOKENS`, or delete them."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        stop = start + draw(st.sampled_from([0, 1, 1, 2, 5, 10]))
        text = text[:start] + draw(st.sampled_from(["", *FUZZ_TOKENS])) + text[stop:]
    return text


@settings(max_examples=1000)
@given(mutate_text(DATA_TEXT))
def test_corrupted_data_raises_or_matches_sklearn_parser(write_file, text):
    try:
        X, y = read_data_file(path := write_file(text))
    except ValueError as error:
        assert str(error).startswith(f"Cannot read {path}: ")
        assert str(error).isprintable()
        return
    lines = [line.partition("#")[0] for line in text.replace("\r", "\n").split("\n")]
    lines = [re.sub(r":[ \t]+", ":", line) for line in lines]
    expected, labels = load_svmlight_file(io.BytesIO("\n".join(lines).encode()), zero_based=True)
    np.testing.assert_array_equal(y, labels)
    for name in "data", "indices", "indptr":
        np.testing.assert_array_equal(getattr(X, name), getattr(expected, name))


@settings(max_examples=1000)
@given(mutate_text(MODEL_TEXT))
def test_corrupted_model_raises_or_predicts_valid_outputs(write_file, text):
    try:
        model = load_libsvm(path := write_file(text))
    except ValueError as error:
        assert str(path) in str(error)
        assert str(error).isprintable()
        return
    X = sp.eye_array(3, model.n_features_in_, format="csr")
    assert np.isin(model.predict(X), model.classes_).all()
    assert np.isfinite(model.predict_proba(X)).all()


@given(arrays(float, (4, 6), elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_finite_floats_round_trip_exactly(numbers):
    write_svmlight_rows(text := io.StringIO(), numbers[:, :2], sp.csr_array(numbers[:, 2:]))
    rows = read_svmlight_rows(io.StringIO(text.getvalue()), leading_count=2)
    rows.X.resize(4, 4)
    np.testing.assert_array_equal(np.c_[rows.leading_values, rows.X.toarray()], numbers)


def test_model_truncated_at_any_byte_raises(write_file):
    assert load_libsvm(write_file(MODEL_TEXT)).classes_.tolist() == [-1, 2, 5]
    for length in range(len(MODEL_TEXT)):
        with pytest.raises(ValueError, match="Cannot read"):
            load_libsvm(write_file(MODEL_TEXT[:length]))


@pytest.mark.parametrize(
    "text",
    [
        DATA_TEXT.replace("\n", "\r\n"),
        DATA_TEXT.replace("\n", "\r"),
        DATA_TEXT.replace(" ", " \t"),
        DATA_TEXT.replace("+1 ", "  1.0 qid:4 "),
        DATA_TEXT.replace(":", ":  \t"),
        DATA_TEXT.replace(" 3:", " +03:"),
        DATA_TEXT.rstrip(),
        f"\ufeff{DATA_TEXT}\n \n",
        "# From: a tool\n" + DATA_TEXT.replace("\n", " # é: 3\n"),
    ],
)
def test_formatting_variants_parse_to_same_rows(write_file, text, monkeypatch):
    monkeypatch.setattr(svmlight_format, "_CHARACTERS_PER_CHUNK", 7)
    X, y = read_data_file(write_file(text))
    assert y.tolist() == [1, -1, 2.5]
    assert dict(X.todok().items()) == {(0, 1): 0.5, (0, 3): -0.2, (2, 0): 1, (2, 2): 0.5, (2, 7): 3}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        (DATA_TEXT + "1 2:", "line 4 has '2:' where index:value"),
        (DATA_TEXT + "1 2: 3:4", "line 4 has '2:' where index:value"),
        (DATA_TEXT + "1 2:nan", "line 4 has '2:nan'"),
        (DATA_TEXT + "1 2:0,5", "line 4 has '2:0,5'"),
        (DATA_TEXT + "1:2 2:3", "line 4 has '1:2' where a number"),
        (DATA_TEXT + "\n1 2:1e999", "line 5 has a number that overflows"),
        (DATA_TEXT + "1 2:1 2:1", "line 4 has indices that are not strictly increasing"),
        (DATA_TEXT + "1 2147483648:1", "line 4 has an index above the limit"),
        (DATA_TEXT.encode("utf-16"), "not plain text"),
        (gzip.compress(DATA_TEXT.encode(), mtime=0), "not plain text"),
    ],
)
@pytest.mark.parametrize("chunk_size", [5, 1000])
def test_invalid_data_error_describes_cause(write_file, content, message, chunk_size, monkeypatch):
    monkeypatch.setattr(svmlight_format, "_CHARACTERS_PER_CHUNK", chunk_size)
    with pytest.raises(ValueError, match=message):
        read_data_file(write_file(content))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("nr_class 3", "nr_class 2000000000", "nr_class line must have integers from 1 to"),
        ("nr_class 3", "nr_class 2000", "rho line has 3 numbers, not 1,999,000"),
        ("total_sv 4", "total_sv 2000000000", "nr_sv sums to 4"),
        ("degree 2", "degree 2000000000", "degree line must have integers from 0 to 1,000"),
        ("gamma 0.5", "gamma -1", "gamma is negative"),
        ("gamma 0.5\n", "", "no gamma line"),
        ("gamma 0.5", "gamma 1\ngamma 2", "duplicate key"),
        ("rho 0.1", "rho nan", "rho line must have finite numbers"),
        ("label 5", "label 2", "duplicate class"),
        ("probB 0.1 0 -0.1\n", "", "no probB line"),
        ("c_svc", "c_svm", "svm_type is 'c_svm'"),
        ("svm_type", "solver_type", "line 1 starts with 'solver_type'"),
        ("0 0.5 2:-1", "0", "line 15 has fewer than 2 coefficients"),
        ("0 0.5 2:-1", "0 0.5\n0 0.5", "more than the 4 rows"),
        ("3:0.125", "3:1e200", "overflow"),
        ("polynomial", "precomputed", "needs 0:N first"),
    ],
)
def test_invalid_model_error_describes_cause(write_file, old, new, message):
    with pytest.raises(ValueError, match=message):
        load_libsvm(write_file(MODEL_TEXT.replace(old, new)))


def test_memory_is_independent_of_highest_index(write_file):
    load_libsvm(write_file(MODEL_TEXT))
    tracemalloc.start()
    model = load_libsvm(write_file(MODEL_TEXT.replace("3:0.125", "2147483647:0.125")))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert model.n_features_in_ == 2**31 - 1
    assert peak_bytes < 2**22


def test_oversized_file_stream_or_line_raises(write_file, monkeypatch):
    monkeypatch.setattr(svmlight_format, "MAX_FILE_BYTES", 20)
    with pytest.raises(ValueError, match="larger than the limit"):
        load_libsvm(write_file(MODEL_TEXT))
    with pytest.raises(LibsvmFormatError, match="larger than the limit"):
        read_svmlight_rows(io.StringIO(DATA_TEXT), 1)
    monkeypatch.setattr(svmlight_format, "MAX_LINE_LENGTH", 10)
    with pytest.raises(ValueError, match="line 1 is longer than the limit"):
        read_data_file(write_file("1" * 15))
