import numpy as np
import pandas as pd
import pytest

from stackcade.data.dataset import SplitConfig
from stackcade.data.splits import build_validation_folds
from stackcade.tables.readers.types import RawTable
from stackcade.tables.scaler_selection import select_encoder
from stackcade.tables.schema_inference import infer_schema


@pytest.mark.parametrize("has_classes", [False, True])
@pytest.mark.parametrize("has_common_unit", [False, True])
def test_common_scale_is_selected_only_if_low_variance_columns_are_noise(
    has_common_unit, has_classes
):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.normal(size=(300, 20)) * np.repeat([100, 1], [2, 18])).add_prefix(
        "x"
    )
    signal = X["x0"] * X["x1"] if has_common_unit else X["x5"]
    y = np.where(signal > 0, "a", "b").astype(object) if has_classes else signal.to_numpy()
    X["flag"] = generator.integers(2, size=300).astype(float)
    folds = build_validation_folds(y, SplitConfig(stratify=has_classes))
    encoder = select_encoder(X, y, infer_schema(RawTable(X)), folds)
    assert encoder.one_scale_ == has_common_unit
    features = encoder.encode_values(X)
    assert features[:, 0].std() / features[:, 5].std() == pytest.approx(
        100**has_common_unit, rel=0.2
    )
    assert np.ptp(features[:, -1]) == pytest.approx(1)
