import numpy as np
import pytest

from stackcade.data.dataset import Dataset, DatasetProvenance, SplitConfig
from stackcade.data.variants import build_dataset_variant

X = np.array([[1, 5], [1, 5], [7, 2], [7, 2]])
ORIGINAL = Dataset(
    DatasetProvenance("toy"), X, np.array([0, 0, 1, 1]), SplitConfig(official_test_rows=2)
)


@pytest.mark.parametrize(
    ("spec", "first_row"),
    [
        ({"first_columns": 1}, [1]),
        ({"binarize_above": 1}, [0, 1]),
        ({"repeat_columns": 2}, [1, 5, 1, 5]),
    ],
)
def test_transform_changes_the_columns_and_keeps_the_official_split(spec, first_row):
    variant = build_dataset_variant(ORIGINAL, spec | {"scaling": "unit"})
    assert list(variant.X[0]) == first_row
    assert variant.plan == SplitConfig(official_test_rows=2, scaling="unit")


def test_drop_repeats_keeps_first_occurrences_in_their_subset():
    variant = build_dataset_variant(ORIGINAL, {"drop_repeats": True})
    assert variant.X.tolist() == [[1, 5], [7, 2]]
    assert variant.plan.official_test_rows == 1


def test_blur_does_not_mix_images():
    images = np.zeros((2, 9))
    images[0, 4] = 1
    blurred = build_dataset_variant(
        Dataset(DatasetProvenance("toy"), images, np.arange(2)), {"blur": 0.75}
    ).X
    assert blurred[0, 4] > blurred[0, 1] == pytest.approx(blurred[0, 3])
    assert blurred.sum(axis=1) == pytest.approx([1, 0])


def test_variant_of_a_missing_dataset_is_missing():
    original = Dataset(DatasetProvenance("usps", missing="reason"))
    assert build_dataset_variant(original, {"blur": 1}).origin.missing == "reason"


def test_class_against_rest_binarizes_the_labels():
    multiclass = Dataset(DatasetProvenance("toy"), X, np.array([1, 2, 3, 2]))
    assert build_dataset_variant(multiclass, {"class_against_rest": 2}).y.tolist() == [0, 1, 0, 1]
