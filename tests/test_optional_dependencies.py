"""The errors that stackcade-estimators raises when an optional dependency is missing."""

import sys

import pytest

import stackcade
from stackcade import optional_dependencies


@pytest.fixture(autouse=True)
def emulate_estimators_distribution(monkeypatch):
    monkeypatch.setattr(optional_dependencies, "IS_FULL_DISTRIBUTION", False)
    monkeypatch.setattr(optional_dependencies, "DISTRIBUTION_NAME", "stackcade-estimators")


@pytest.mark.parametrize("name", ["CascadeSVC", "ELMClassifier"])
def test_dask_input_error_names_dask_extra(name, monkeypatch):
    import dask.array as da

    X = da.eye(4)
    monkeypatch.setitem(sys.modules, "dask.array", None)
    with pytest.raises(ImportError, match=r'^A Dask .* "stackcade-estimators\[dask\]"$'):
        getattr(stackcade, name)().fit(X, [0, 1, 0, 1])


def test_save_model_import_error_names_skops_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "skops.io", None)
    monkeypatch.delitem(sys.modules, "stackcade.study.saved_model", raising=False)
    with pytest.raises(ImportError, match=r'"stackcade-estimators\[skops\]"$'):
        from stackcade import save_model  # noqa: F401


def test_table_model_error_names_full_distribution(project_directory):
    with pytest.raises(ImportError, match="install stackcade in place of"):
        stackcade.load_model(project_directory / "tests/study/stored_models/format-1/SVC.skops")
    assert "TableEncoder" not in dir(stackcade)
