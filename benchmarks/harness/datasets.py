"""The data sources of the cases: the papers' data sets, other public ones, and generated ones."""

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import yaml
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.preprocessing import MinMaxScaler, StandardScaler, normalize, scale

from benchmarks.harness.suite import MissingRequirementError
from stackcade.data.dataset import Dataset, DatasetProvenance, SplitConfig
from stackcade.data.sources import DatasetDownloadSpec, fetch_dataset
from stackcade.data.splits import split
from stackcade.data.variants import build_dataset_variant

PROJECT_DIRECTORY = Path(__file__).parents[2]
EXTRA_DATA_ENV_VAR = "STACKCADE_BENCH_DATA"
EXTRA_DATASETS = {
    "drybean": "Dry Bean, by Koklu and Ozkan, in the UCI repository",
    "shuttle": "Statlog (Shuttle), in the UCI repository",
    "california_housing": "California housing, by Pace and Barry, which scikit-learn can fetch",
    "concrete": "Concrete Compressive Strength, by Yeh, in the UCI repository",
}
# Covertype's names in config/datasets.yaml: its 10 continuous columns, and all 54.
COVERTYPE_10, COVERTYPE_54 = "covertype-inferred", "covertype"
# A `test_row_count` above the size of every test set.
ALL_ROWS = 10**6

# X_train, y_train, X_test, y_test
type DataSplit = tuple[Any, np.ndarray, Any, np.ndarray]


class DataSource(Protocol):
    """The base class of benchmark data sets.

    `load` always returns the same training and test rows.
    """

    name: str

    def load(self) -> DataSplit: ...


@cache
def load_config(name: str) -> dict[str, Any]:
    return yaml.safe_load((PROJECT_DIRECTORY / "config" / f"{name}.yaml").read_text())


def split_at(X: Any, y: np.ndarray, train_row_count: int) -> DataSplit:
    """Return the first `train_row_count` rows as the training set, and the rest as the test set."""
    return X[:train_row_count], y[:train_row_count], X[train_row_count:], y[train_row_count:]


@dataclass(frozen=True)
class PublicData:
    """A sample of `size` rows (default: all) of a public data set.

    It is split by the data set's training fraction.
    """

    name: str
    size: int | None = None
    test_row_count: int = 5000

    def load(self) -> DataSplit:
        dataset = (_load_extra if self.name in EXTRA_DATASETS else _load_variant)(self.name)
        split_config = replace(dataset.plan, max_test_rows=self.test_row_count)
        data = split(replace(dataset, plan=split_config), self.size, seed=0)
        return data.X_train, data.y_train, data.X_test, data.y_test


@dataclass(frozen=True)
class GeneratedData:
    """Overlapping Gaussian classes or, if `is_text`, 50-word documents with Zipf frequencies.

    If `is_imbalanced`, each odd class is 99 times rarer than each even one.
    """

    size: int = 5000
    column_count: int = 50
    class_count: int = 2
    is_imbalanced: bool = False
    is_text: bool = False
    test_row_count: int = 1000
    name: str = "generated"

    def load(self) -> DataSplit:
        generate = self._generate_documents if self.is_text else self._generate_gaussians
        return split_at(*generate(self.size + self.test_row_count), self.size)

    def _generate_gaussians(self, row_count: int) -> tuple[np.ndarray, np.ndarray]:
        weights = np.resize([99, 1] if self.is_imbalanced else [1], self.class_count)
        X, y = make_classification(
            row_count,
            self.column_count,
            n_informative=min(self.column_count, 10),
            n_redundant=0,
            n_classes=self.class_count,
            weights=list(weights / weights.sum()),
            class_sep=1.5,
            random_state=0,
        )
        return scale(X), y

    def _generate_documents(self, row_count: int) -> tuple[sparse.csr_matrix, np.ndarray]:
        rng, length = np.random.default_rng(0), 50
        y = rng.integers(self.class_count, size=row_count)
        words = (self.column_count ** rng.uniform(size=(row_count, length))).astype(np.int32)
        words[:, :3] = (words[:, :3] + 100 * y[:, None]) % self.column_count  # Class-specific.
        documents = np.repeat(np.arange(row_count, dtype=np.int32), length)
        counts = (np.ones(words.size), (documents, words.ravel()))
        return normalize(sparse.csr_matrix(counts, shape=(row_count, self.column_count))), y


@dataclass(frozen=True)
class CovertypeData:
    """The first `size` of Covertype's shuffled rows for training, and the last ones for testing.

    `column_count` is 54 (all, scaled to [0, 1] as in the large-scale SVM literature) or 10 (the
    continuous ones, standardized). The target is class 2 against the rest or, if
    `is_regression`, the standardized elevation.
    """

    size: int
    column_count: int
    is_regression: bool = False
    test_row_count: int = 5000
    name: str = "covertype"

    def load(self) -> DataSplit:
        dataset = _require_rows(_fetch_original_dataset("covertype"))
        order = np.random.default_rng(0).permutation(len(dataset.y))
        order = np.append(order[: self.size], order[-self.test_row_count :])
        X, y = dataset.X[order, : self.column_count].astype(np.float64), dataset.y[order] == 2
        if self.is_regression:
            X, y = X[:, 1:], scale(X[:, 0])
        scaler = StandardScaler() if self.column_count == 10 else MinMaxScaler()
        return split_at(scaler.fit(X[: self.size]).transform(X), y, self.size)


@dataclass(frozen=True)
class EmbeddingData:
    """Synthetic embeddings: unit vectors that mix 32 latent factors with an equal amount of noise.

    Three of the factors determine the class.
    """

    size: int = 10_000
    column_count: int = 768
    test_row_count: int = 1000
    name: str = "generated"

    def load(self) -> DataSplit:
        rng, row_count = np.random.default_rng(0), self.size + self.test_row_count
        Z = rng.normal(size=(row_count, 32))
        y = Z[:, 0] * Z[:, 1] + Z[:, 2] + rng.normal(size=row_count) / 2 > 0
        X = Z @ rng.normal(size=(32, self.column_count)) / 32**0.5
        X += rng.normal(size=X.shape)
        return split_at(normalize(X).astype(np.float32), y, self.size)


@cache
def _fetch_original_dataset(name: str) -> Dataset:
    config = load_config("datasets")
    return fetch_dataset(DatasetDownloadSpec(name, **config["originals"][name]), config["sources"])


def _require_rows(dataset: Dataset) -> Dataset:
    if dataset.origin.missing:
        raise MissingRequirementError(dataset.origin.missing)
    return dataset


def _load_variant(name: str) -> Dataset:
    variant = load_config("datasets")["datasets"][name]
    return _require_rows(
        build_dataset_variant(_fetch_original_dataset(variant["original"]), variant)
    )


def _load_extra(name: str) -> Dataset:
    directory = os.environ.get(EXTRA_DATA_ENV_VAR)
    if not directory or not (path := Path(directory, f"{name}.npz")).is_file():
        raise MissingRequirementError(
            f"it needs {name}.npz, with arrays X and y, in the directory named by "
            f"{EXTRA_DATA_ENV_VAR}. The data set is {EXTRA_DATASETS[name]}."
        )
    with np.load(path) as arrays:
        split_config = SplitConfig(test_share=0.2, scaling="standard")
        return Dataset(DatasetProvenance(name), arrays["X"], arrays["y"], split_config)
