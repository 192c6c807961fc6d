"""`stackcade svm-predict`: a drop-in replacement for LIBSVM's program."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from stackcade.cli.libsvm_options import (
    compute_regression_metrics,
    parse_choice_flag,
    parse_flags,
    reindex_sparse_columns,
)
from stackcade.parallel.thread_pool import use_thread_pool
from stackcade.svm.interop.libsvm_coupling import couple_libsvm_probabilities
from stackcade.svm.interop.libsvm_model_format import (
    REGRESSOR_SVM_TYPES,
    LibsvmModelFile,
    read_model_file,
)
from stackcade.svm.interop.libsvm_one_class import predict_one_class_probabilities
from stackcade.svm.interop.svmlight_format import read_data_file


def run_svm_predict(arguments: Sequence[str]) -> None:
    """Write predictions and print metrics, given LIBSVM's command-line `arguments`."""
    options, paths = parse_flags(arguments, "-[bq]")
    flags = dict(options)
    if len(paths) != 3:
        raise ValueError("Expected a test file, a model file and an output file. See --help.")
    test_path, model_path, output_path = map(Path, paths)
    if output_path.is_file() and any(map(output_path.samefile, (test_path, model_path))):
        raise ValueError(f"The output would overwrite {output_path}.")
    print_message: Callable[[str], None] = (lambda _: None) if "-q" in flags else print
    use_probabilities = bool(parse_choice_flag(flags, "-b", 2, 0))
    model_file = read_model_file(model_path)
    has_probabilities = any(
        parameters is not None
        for parameters in (
            model_file.model.sigmoids,
            model_file.laplace_scale,
            model_file.density_marks,
        )
    )
    if use_probabilities and not has_probabilities:
        raise ValueError(
            f"-b 1 needs a model that was trained with -b 1, and {model_path} was not."
        )

    y, predicted, probabilities = _predict_test_file(model_file, test_path, use_probabilities)
    with output_path.open("w", encoding="ascii") as file:
        if probabilities is None:
            file.writelines(f"{value:.17g}\n" for value in predicted.tolist())
        else:
            header = (
                ["label normal outlier"]
                if model_file.labels is None
                else ["labels", *model_file.labels]
            )
            print(*header, file=file)
            np.savetxt(file, np.c_[predicted, probabilities], "%d" + " %g" * probabilities.shape[1])

    if has_probabilities and not use_probabilities:
        print_message("Model supports probability estimates, but disabled in prediction.")
    if model_file.svm_type not in REGRESSOR_SVM_TYPES:
        correct_count = np.count_nonzero(predicted == y)
        accuracy = 100 * correct_count / len(y)
        print_message(f"Accuracy = {accuracy:g}% ({correct_count}/{len(y)}) (classification)")
        return
    if use_probabilities:
        print_message("Prob. model for test data: target value = predicted value + z,")
        print_message(
            f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={model_file.laplace_scale:g}"
        )
    for name, value in compute_regression_metrics(predicted, y).items():
        print_message(f"{name} = {value:g} (regression)")


def _predict_test_file(
    model_file: LibsvmModelFile, test_path: Path, use_probabilities: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return y of `test_path`, the predictions, and the class probabilities or None."""
    X, y = read_data_file(test_path)
    vectors = model_file.model.vectors
    probabilities: np.ndarray | None = None
    if model_file.labels is not None and len(model_file.labels) == 1:
        probabilities = np.ones((len(y), 1)) if use_probabilities else None
        return y, model_file.labels.repeat(len(y)), probabilities
    if model_file.model.kernel.is_precomputed and X.shape[1] <= vectors.indices.max(initial=0):
        raise ValueError(
            f"The model needs kernel values up to index {vectors.indices.max():,}, and those of "
            f"{test_path} end at {X.shape[1] - 1:,}."
        )
    columns = np.union1d(X.indices, vectors.indices)
    X = reindex_sparse_columns(X, columns)
    model = replace(model_file.model, vectors=reindex_sparse_columns(vectors, columns))
    with use_thread_pool(None, len(y) * model.flops_per_row):
        if model_file.labels is None:
            values = model.compute_values(X)
            if model_file.svm_type in REGRESSOR_SVM_TYPES:
                return y, values, None
            if use_probabilities and model_file.density_marks is not None:
                probabilities = predict_one_class_probabilities(values, model_file.density_marks)
            return y, np.where(values > 0, 1, -1), probabilities
        if not use_probabilities:
            return y, model_file.labels[model.predict_class_indices(X)], None
        assert model.sigmoids is not None
        couple_probabilities = partial(
            couple_libsvm_probabilities, sigmoids=model.sigmoids, n_classes=len(model_file.labels)
        )
        probabilities = model.map_decisions(X, lambda decisions, _: couple_probabilities(decisions))
        return y, model_file.labels[probabilities.argmax(axis=1)], probabilities
