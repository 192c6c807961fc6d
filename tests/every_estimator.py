"""Run every estimator on many input types. Fail if one imports Dask or triggers a compilation.

This needs only stackcade-estimators. Run it after `python -m stackcade.compile`, or pass --warm-up
to run the warm-ups in this process and fail on any signature that they did not compile.
"""

import pickle
import sys
import warnings
from contextlib import suppress

import numpy as np
import scipy.sparse as sp
from numba.core.registry import CPUDispatcher
from sklearn.base import clone, is_classifier

import stackcade
from stackcade.jit.decorators import compile_all


def make_read_only(array):
    array = array.copy()
    array.setflags(write=False)
    return array


def make_unaligned(array):
    return np.ndarray(array.shape, array.dtype, bytearray(b"0" + array.tobytes()), offset=1)


def make_sparse(X, convert):
    X = sp.csr_array(X)
    X.data, X.indices, X.indptr = map(convert, (X.data, X.indices, X.indptr))
    return X


def add_outliers(X):
    X = X.copy()
    X[::97, 0] = -9999
    return X


LAYOUTS = [
    np.asarray,
    np.asfortranarray,
    make_read_only,
    make_unaligned,
    add_outliers,
    lambda X: X.astype(np.float32),
    lambda X: make_read_only(add_outliers(X).astype(np.float32)),
    lambda X: X.astype(np.float16),
    lambda X: X.astype(">f8"),
    lambda X: (8 * X).astype(np.int8),
    lambda X: X > 0,
    lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    lambda X: X[:, :1],
    sp.csr_array,
    lambda X: sp.csc_matrix(add_outliers(X)),
    lambda X: sp.csc_matrix(add_outliers(X), dtype=np.float32),
    lambda X: sp.csr_array(X > 0),
    lambda X: make_sparse(X, make_read_only),
    lambda X: make_sparse(
        X, lambda array: array.astype(np.int64) if array.dtype.kind == "i" else array
    ),
    lambda X: make_sparse(X, lambda array: np.repeat(array, 2)[::2]),
]
with suppress(ModuleNotFoundError):
    import pandas as pd

    LAYOUTS.append(lambda X: pd.DataFrame(X).add_prefix("x"))
OPTIONS = [
    {"kernel": "linear", "dtype": "float32"},
    {"kernel": "poly", "degree": 2, "probability": True, "dtype": "float64"},
    {"tol": 1e-8, "class_weight": {0: 2}, "C": 2, "gamma": 1, "cache_size": 1},
    {"kernel": "precomputed"},
]
FAST_PARAMS = {"n_nodes": 2, "cell_size": 400, "n_modules": 2, "n_hidden": 70}
METHODS = ("predict", "decision_function", "predict_proba", "transform")


def run_estimator(model, X, y, sample_weight=None):
    """Fit a clone of `model`, and call every prediction method before and after pickling."""
    model = clone(model).fit(X, y, sample_weight=sample_weight)
    if hasattr(model, "partial_fit"):
        classes = {"classes": np.unique(y)} if is_classifier(model) else {}
        clone(model).partial_fit(X, y, **classes).partial_fit(X, y)
    # Loaded arrays are read-only, as when joblib maps them for its workers.
    buffers = []
    pickled = pickle.dumps(model, 5, buffer_callback=buffers.append)
    for fitted_model in (
        model,
        pickle.loads(pickled, buffers=[bytes(buffer.raw()) for buffer in buffers]),
    ):
        for method in METHODS:
            if hasattr(fitted_model, method):
                assert len(getattr(fitted_model, method)(X)) == len(y)
        fitted_model.predict(X[:1])


def configure_estimator(model, options):
    """Return a clone of `model` with those `options` that it has, or None if they are invalid."""
    valid_params = model.get_params()
    model = clone(model).set_params(
        **{name: value for name, value in options.items() if name in valid_params}
    )
    with suppress(ValueError):  # Some estimators reject a precomputed kernel.
        model._validate_params()
        return model
    return None


def iter_cases(estimator_index, model, rng):
    """Yield arguments for `run_estimator`: each layout, each option, then special solver paths.

    The row and class counts of a layout vary with `estimator_index`.
    """
    X = rng.normal(size=(900, 40)).clip(np.repeat([-9, 1.8], 20), None) - np.repeat([0, 1.8], 20)
    y = np.digitize(X[:, 0] + X[:, 1], [-0.6, 0.6])
    for case_index, layout in enumerate(LAYOUTS, estimator_index):
        row_count = 900 if case_index % 2 else 60
        yield (
            model,
            layout(X[:row_count]),
            make_read_only(y[:row_count] % (2 + case_index // 2 % 2)),
        )
    for options in OPTIONS:
        variant = configure_estimator(model, options)
        if variant is not None and variant.get_params() != model.get_params():
            inputs = X @ X.T / 40 if options.get("kernel") == "precomputed" else X
            yield variant, inputs, y, make_read_only(rng.uniform(0.5, 1, len(y)).astype(np.float32))
            yield variant, make_read_only(inputs.astype(np.float32)), y % 2
    if hasattr(model, "gamma"):  # Many rows and a narrow kernel select the spatial block solver.
        X = rng.uniform(size=(6000, 2))
        narrow_model, y = (
            configure_estimator(model, {"gamma": 3000, "tol": 0.1}),
            (9 * X[:, 0]).astype(int),
        )
        yield (
            narrow_model,
            make_read_only(X.astype(np.float32)),
            y % 2,
            make_read_only(np.ones(len(y))),
        )
        yield narrow_model, np.asfortranarray(X), y % 3
        X = rng.normal(size=(1200, 600))  # Many features select the symmetric Gram precomputation.
        yield model, X, y[:1200] % 2


def get_compiled_functions():
    modules = [module for name, module in sys.modules.items() if name.startswith("stackcade.")]
    values = [value for module in modules for value in vars(module).values()]
    return {value for value in values if isinstance(value, CPUDispatcher)}


def collect_overloads(get_signatures):
    """Return a (function, signature) pair for each of `get_signatures(function)`."""
    return {
        (function, signature)
        for function in get_compiled_functions()
        for signature in get_signatures(function)
    }


def main():
    exports = [getattr(stackcade, name) for name in stackcade.__all__]
    if should_warm_up := "--warm-up" in sys.argv:
        compile_all()
    warm_overloads = collect_overloads(lambda function: function.signatures)
    estimators = [
        configure_estimator(export(), FAST_PARAMS)
        for export in exports
        if hasattr(export, "predict")
    ]
    warnings.simplefilter("ignore")
    for index, model in enumerate(estimators):
        for case in iter_cases(index, model, np.random.default_rng(index)):
            run_estimator(*case)
    assert "dask" not in sys.modules
    used_overloads = collect_overloads(lambda function: function.signatures)
    cache_misses = collect_overloads(lambda function: function.stats.cache_misses)
    if unexpected := used_overloads - warm_overloads if should_warm_up else cache_misses:
        messages = [
            f"{function.__name__} was compiled for {signature}"
            for function, signature in unexpected
        ]
        sys.exit("\n".join(sorted(messages)))
    print(f"{len(estimators)} estimators used {len(used_overloads)} compiled overloads.")


if __name__ == "__main__":
    main()
