"""Domain kernels against precomputed matrices, and a callable, for docs/svm-benchmarks.md."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import combinations_with_replacement
from statistics import geometric_mean

import joblib
import numpy as np
import sklearn.svm
from sklearn.metrics.pairwise import chi2_kernel, cosine_similarity, laplacian_kernel, rbf_kernel
from sklearn.utils import gen_batches
from threadpoolctl import threadpool_limits

from benchmarks.harness.datasets import CovertypeData, DataSource, PublicData
from benchmarks.harness.suite import Row, RunContext, Suite, filter_rows
from benchmarks.harness.timing import measure_warm_seconds
from benchmarks.reporting.markdown import (
    format_megabytes,
    format_seconds,
    format_shape,
    format_table,
)
from benchmarks.suites.special_data import PreparedData
from benchmarks.suites.special_problems import (
    describe_training_rows,
    measure_fit,
    measure_interleaved_seconds,
    run_in_new_process,
)
from stackcade import SVC

type KernelFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]

PREFIX = "special-problems/kernels"
C = 10
TILE_ROW_COUNT = 1000
# The title and the source of each kernel's data.
PROBLEMS: dict[str, tuple[str, DataSource]] = {
    "tanimoto": ("ChEMBL fingerprints", PreparedData("chembl_fingerprints", 8000)),
    "chi2": ("Fashion-MNIST histograms", PreparedData("fashion_histograms", 8000)),
    "cosine": ("WordNet embeddings", PreparedData("wordnet_categories", 5000)),
    "laplacian": ("Dry Bean", PublicData("drybean")),
}
CALLABLE_DATA: DataSource = CovertypeData(50_000, 10, test_row_count=2000)


def compute_tanimoto_kernel(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    products = X @ Y.T
    unions = np.vecdot(X, X)[:, None] + np.vecdot(Y, Y) - products
    return np.divide(products, unions, out=np.ones_like(products), where=unions > 0)


def build_kernel_function(kernel: str, gamma: float) -> KernelFunction:
    return {
        "tanimoto": compute_tanimoto_kernel,
        "chi2": partial(chi2_kernel, gamma=gamma),
        "cosine": cosine_similarity,
        "laplacian": partial(laplacian_kernel, gamma=gamma),
    }[kernel]


def compute_gram_matrix(kernel_function: KernelFunction, X: np.ndarray) -> np.ndarray:
    """Return `kernel_function(X, X)` in float64, from the upper triangle's tiles, on all cores.

    `pairwise_kernels(n_jobs=-1)` would evaluate both triangles, and then copy the matrix.
    """
    K = np.empty((len(X), len(X)))

    def fill_tile(slices: tuple[slice, slice]) -> None:
        rows, columns = slices
        tile = kernel_function(X[rows], X[columns])
        K[rows, columns], K[columns, rows] = tile, tile.T

    tiles = combinations_with_replacement(gen_batches(len(X), TILE_ROW_COUNT), 2)
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(joblib.cpu_count()) as executor:
        list(executor.map(fill_tile, tiles))
    return K


def measure_kernel(kernel: str, context: RunContext) -> list[Row]:
    """Compare `SVC(kernel=kernel)` with scikit-learn's, whose time includes its Gram matrix."""
    title, source = PROBLEMS[kernel]
    X, y, X_test, _ = data = source.load()
    model, peer = SVC(C=C, kernel=kernel), sklearn.svm.SVC(C=C, kernel="precomputed")
    kernel_function = build_kernel_function(kernel, model.fit(X, y).gamma_)
    seconds, peer_seconds = measure_interleaved_seconds(
        lambda: model.fit(X, y), lambda: peer.fit(compute_gram_matrix(kernel_function, X), y)
    )
    row, labels = run_in_new_process(measure_fit, SVC(C=C, kernel=kernel), data)
    row |= {"kernel": kernel, "data": title, "fit": seconds, "peer_fit": peer_seconds}
    row["agreement"] = np.mean(labels == peer.predict(kernel_function(X_test, X)))
    return [row | describe_training_rows(X)]


def measure_callable_kernel(context: RunContext) -> list[Row]:
    """Fit with scikit-learn's `rbf_kernel`, and compare with the built-in kernel at the same γ."""
    X, y, X_test, _ = data = CALLABLE_DATA.load()
    row, labels = run_in_new_process(measure_fit, SVC(kernel=rbf_kernel), data)
    reference = SVC(gamma="auto")  # The default of `rbf_kernel`: 1 / n_features.
    row["built_in_fit"] = measure_warm_seconds(lambda: reference.fit(X, y), 0)
    row["agreement"] = np.mean(labels == reference.predict(X_test))
    return [row | describe_training_rows(X)]


def render_blocks(rows: list[Row]) -> dict[str, str]:
    kernel_rows = filter_rows(rows, f"{PREFIX}/built-in")
    ratios = [row["peer_fit"] / row["fit"] for row in kernel_rows]
    lines = [
        (
            f"`{row['kernel']}`",
            f"{row['data']}, {format_shape((row['row_count'], row['column_count']))}",
            format_seconds(row["fit"]),
            format_seconds(row["peer_fit"]),
            f"{ratio:.1f}×",
            f"{row['agreement']:.2%}",
            format_megabytes(row["rise_bytes"]),
            format_megabytes(row["input_bytes"]),
        )
        for row, ratio in zip(kernel_rows, ratios, strict=True)
    ]
    header = "Kernel", "Data", "Fit", "scikit-learn, with its matrix", "Ratio", "Same test labels"
    table = format_table((*header, "Peak memory added by the fit", "Size of X"), lines)
    (row,) = filter_rows(rows, f"{PREFIX}/callable")
    text = (
        f"{table}\n\nThe geometric mean of the ratios is {geometric_mean(ratios):.1f}×.\n\n"
        f"With scikit-learn's `rbf_kernel` as a callable, `SVC` fits {row['row_count']:,} rows of "
        f"Covertype in {format_seconds(row['fit'])}, and the process peaks at "
        f"{format_megabytes(row['peak_bytes'])}, of which the fit adds "
        f"{format_megabytes(row['rise_bytes'])}. The whole kernel matrix would take "
        f"{format_megabytes(8 * row['row_count'] ** 2)}. The built-in RBF kernel takes "
        f"{format_seconds(row['built_in_fit'])}, and {row['agreement']:.2%} of the test labels "
        "are the same."
    )
    return {"kernel-speed": text}


def build_suite() -> Suite:
    cases = {f"{PREFIX}/built-in/{kernel}": partial(measure_kernel, kernel) for kernel in PROBLEMS}
    cases[f"{PREFIX}/callable"] = measure_callable_kernel
    return Suite("kernels", cases, "svm-benchmarks.md", render_blocks)
