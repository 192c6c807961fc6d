"""Round trips of a results directory and of packed boolean masks."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stackcade.study.results import KEY_COLUMNS, Results, RunProvenance, pack_boolean_mask, unpack


@pytest.fixture
def results():
    key = dict(zip(KEY_COLUMNS, ["2019", "007", 0, "NA", 0], strict=True))
    return Results(
        pd.DataFrame([key | {"accuracy": 0.1 + 0.2, "test_digest": "12e4"}]),
        {"confusion": pd.DataFrame([key | {"actual": "01", "predicted": "None", "rows": 3}])},
        {"name": "γ"},
        RunProvenance("abc", {"numpy": "2"}, {"iris": "f00"}, {"usps": "why"}, "then", "now", 1.5),
    )


@given(st.lists(st.booleans(), min_size=1, max_size=100))
def test_packed_mask_round_trips(mask):
    assert unpack(pack_boolean_mask(np.array(mask)), len(mask)).tolist() == mask


def test_results_round_trip(results, tmp_path):
    results.write(tmp_path)
    loaded = Results.read(tmp_path)
    pd.testing.assert_frame_equal(loaded.trials, results.trials)
    pd.testing.assert_frame_equal(loaded.get_table("confusion"), results.get_table("confusion"))
    assert (loaded.config, loaded.provenance) == (results.config, results.provenance)
    assert loaded.get_table("stages").empty


def test_unsupported_format_version_is_rejected(results, tmp_path):
    results.write(tmp_path)
    path = tmp_path / "provenance.json"
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(ValueError, match="format 2"):
        Results.read(tmp_path)
