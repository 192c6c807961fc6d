import numpy as np
import pandas as pd
import pytest

from stackcade.data.dataset import Dataset, DatasetProvenance, SplitConfig
from stackcade.data.splits import split

ROWS = np.arange(100)
X = np.column_stack([ROWS, ROWS**2, np.full(100, 0.1)])


def make_dataset(X=X, y=ROWS % 2, groups=None, **split_options):
    return Dataset(DatasetProvenance("toy"), X, y, SplitConfig(**split_options), groups)


def test_split_is_determined_by_the_seed():
    first, repeated, other = (split(make_dataset(), None, seed) for seed in (1, 1, 2))
    assert sorted([*first.train_rows, *first.test_rows]) == list(ROWS)
    assert len(first.test_rows) == 50
    assert list(first.test_rows) == list(repeated.test_rows) != list(other.test_rows)


def test_sizes_of_one_seed_are_nested_and_have_the_same_test_rows():
    dataset = make_dataset(test_share=0.1, max_test_rows=7)
    small, large = split(dataset, 20, 3), split(dataset, 100, 3)
    assert (len(small.y_train), len(large.y_train), len(large.y_test)) == (18, 90, 7)
    assert set(small.train_rows) < set(large.train_rows)
    assert list(small.test_rows) == list(large.test_rows)


@pytest.mark.parametrize(("size", "train_row_count"), [(None, 80), (50, 40)])
def test_official_test_set_is_kept(size, train_row_count):
    result = split(make_dataset(official_test_rows=20), size, 5)
    assert list(result.test_rows) == list(range(80, 100))
    assert len(result.train_rows) == train_row_count
    assert result.train_rows.max() < 80


@pytest.mark.parametrize(
    ("scaling", "expected"),
    [
        ("none", 99),
        ("unit", 99 / 79),
        ("symmetric", 2 * 99 / 79 - 1),
        ("standard", (99 - 39.5) / np.arange(80).std()),
    ],
)
def test_scaling_is_fitted_on_training_rows_and_does_not_clip(scaling, expected):
    X_shifted = X.copy()
    X_shifted[-1, 2] = 1.1
    last_row = split(
        make_dataset(X_shifted, official_test_rows=20, scaling=scaling), None, 0
    ).X_test[-1]
    assert last_row[0] == pytest.approx(expected)
    assert last_row[2] == pytest.approx(1.1 if scaling == "none" else 1)


@pytest.mark.parametrize("seed", range(5))
def test_stratification_keeps_proportions_and_trains_on_a_singleton_class(seed):
    y = np.repeat([0, 1, 2], [79, 20, 1])
    result = split(make_dataset(y=y, stratify=True, test_share=0.25), None, seed)
    assert 2 in result.y_train
    assert abs(np.sum(result.y_test == 1) - 5) <= 1


def test_no_group_is_in_both_training_and_test_set():
    groups = ROWS % 10
    result = split(make_dataset(groups=groups, test_share=0.3), None, 0)
    assert len(result.test_rows) == 30
    assert not set(groups[result.train_rows]) & set(groups[result.test_rows])


def test_impossible_splits_raise():
    with pytest.raises(ValueError, match="toy has 100"):
        split(make_dataset(), 101, 0)
    with pytest.raises(ValueError, match="too few rows or groups"):
        split(make_dataset(groups=np.zeros(100)), None, 0)


def test_table_round_trips_through_storage_and_is_encoded_by_split(tmp_path):
    table = pd.DataFrame({"mass": ROWS * 1.5, "island": ["north", None] * 50})
    y = np.array(["a", "b"] * 50, dtype=object)
    make_dataset(table, y, test_share=0.2).write(tmp_path / "toy.npz")
    loaded = Dataset.read(tmp_path / "toy.npz")
    pd.testing.assert_frame_equal(loaded.X, table)
    result = split(loaded, None, 0)
    assert np.isfinite(result.X_test).all()
    assert list(result.y_test) == list(y[result.test_rows])
    assert len(result.y_test) == 20
