"""Save a fitted estimator or pipeline, and load it without running any code from the file.

The file is a skops archive, whose `schema.json` is a tree with a node for each object. The node of
a stackcade estimator has its public name, and the state that `stackcade.stored` defines.
"""

import io
import json
import pkgutil
import warnings
from collections.abc import Callable, Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from sklearn.base import BaseEstimator
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.pipeline import Pipeline

import stackcade
from stackcade.exceptions import InputError, format_value_list
from stackcade.optional_dependencies import NotInstalledError, require_extra
from stackcade.persistence.migrations import sklearn_trees, v1
from stackcade.persistence.serializable import (
    DistributionPlaceholder,
    copy_serializable,
    restore_distribution,
)
from stackcade.persistence.skops_schema import SchemaNode
from stackcade.stored import FORMAT_VERSION, StoredEstimator, is_public_estimator
from stackcade.utils.atomic_write import use_atomic_path
from stackcade.utils.callbacks import exclude_nested_callbacks

with require_extra("skops", "Saving or loading a model"):
    import skops.io

# A member of the archive that can be read before any object is built.
METADATA_FILENAME = "stackcade.json"
RECORDED_LIBRARIES = ("scikit-learn", "skops", "numpy", "scipy")

# skops trusts plain data, arrays and scikit-learn's estimators. These modules define components of
# those estimators, and nothing that reads a file or executes other code.
TRUSTED_MODULES = frozenset(
    {
        "sklearn._loss._loss",
        "sklearn._loss.link",
        "sklearn._loss.loss",
        "sklearn.calibration",
        "sklearn.ensemble._hist_gradient_boosting.binning",
        "sklearn.ensemble._hist_gradient_boosting.predictor",
        "sklearn.feature_selection._mutual_info",
        "sklearn.feature_selection._univariate_selection",
        "sklearn.gaussian_process._gpc",
        "sklearn.gaussian_process.kernels",
        "sklearn.metrics._classification",
        "sklearn.metrics._dist_metrics",
        "sklearn.metrics._ranking",
        "sklearn.metrics._regression",
        "sklearn.metrics._scorer",
        "sklearn.metrics.cluster._supervised",
        "sklearn.metrics.pairwise",
        "sklearn.model_selection._search_successive_halving",
        "sklearn.model_selection._split",
        "sklearn.neighbors._ball_tree",
        "sklearn.neighbors._kd_tree",
        "sklearn.neural_network._stochastic_optimizers",
        "sklearn.tree._tree",
    }
)
# Files name `restore_distribution` by this module, whose path is stable.
_RESTORE_DISTRIBUTION = {"__module__": __name__, "__class__": restore_distribution.__name__}
TRUSTED_TYPE_PATHS = (
    ".".join(_RESTORE_DISTRIBUTION.values()),
    "builtins.range",
    "numpy.dtype",
    "numpy.mean",
    "numpy.median",
    "scipy.interpolate._bsplines.BSpline",
    "scipy.interpolate._bsplines._BSpline",
    "scipy.sparse._csc.csc_array",
    "scipy.sparse._csc.csc_matrix",
    "scipy.sparse._csr.csr_array",
    "scipy.sparse._csr.csr_matrix",
    "sklearn.cluster._bisect_k_means._BisectingTree",
    "sklearn.cluster._kmeans._kmeans_single_elkan",
    "sklearn.cluster._kmeans._kmeans_single_lloyd",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.impute._iterative.IterativeImputer",
    "sklearn.impute._iterative._ImputerTriplet",
    "sklearn.multiclass._ConstantPredictor",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
)

# scikit-learn 1.8 saved its compiled losses under a module that can't be imported.
_MODULE_ALIASES = {"_loss": "sklearn._loss._loss"}


def save_model(model: BaseEstimator, path: str | Path, trusted: Iterable[str] = ()) -> None:
    """Save a stackcade estimator, or a scikit-learn estimator or pipeline that may contain some.

    Raise `ValueError` if the file would not load. Warn if loading it needs types that are neither
    trusted by default nor in `trusted`, which is the list that you will pass to `load_model`.
    Callbacks are not saved.
    """
    versions = {"stackcade": stackcade.__version__} | {
        name: version(name) for name in RECORDED_LIBRARIES
    }
    metadata = {"format_version": FORMAT_VERSION, "versions": versions}
    try:
        archive_file = io.BytesIO()
        content = skops.io.dumps(copy_serializable(exclude_nested_callbacks(model)))
        _copy_archive(content, archive_file, _set_public_module_name, ZIP_DEFLATED)
        with ZipFile(archive_file, "a") as archive:
            archive.writestr(METADATA_FILENAME, json.dumps(metadata, indent=2))
        content = archive_file.getvalue()
        type_paths = skops.io.get_untrusted_types(data=content)
        skops.io.loads(content, trusted=type_paths)
    except MemoryError:
        raise
    except Exception as error:  # The model's own classes can raise anything here.
        raise ValueError(
            f"{type(model).__name__} cannot be saved in a form that loads: {error}. Classes and "
            "functions must be importable, so a lambda or a local definition can't be saved."
        ) from error
    if untrusted_paths := _select_untrusted(type_paths, set(trusted)):
        warnings.warn(
            f"{path} will load only with load_model(path, trusted={untrusted_paths}). Pass the "
            "same list to save_model to silence this warning.",
            stacklevel=2,
        )
    with use_atomic_path(path) as temporary_path:
        temporary_path.write_bytes(content)


def load_model(path: str | Path, trusted: Iterable[str] = ()) -> Any:
    """Load a file that `save_model` wrote, in this or any earlier version of stackcade.

    `trusted` lists the import paths of additional classes and functions that the file may use.
    Raise `InputError` if the file cannot be loaded, or uses any other untrusted type.
    """
    remedy = ""
    try:
        content = Path(path).read_bytes()
        with ZipFile(io.BytesIO(content)) as archive:
            metadata = json.loads(archive.read(METADATA_FILENAME))
        saved_versions = metadata["versions"]
        if metadata["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format {metadata['format_version']}, and this version reads formats "
                f"up to {FORMAT_VERSION}. Install stackcade=={saved_versions['stackcade']} or "
                "later."
            )
        mismatched_libraries = [
            name for name in ("scikit-learn", "skops") if saved_versions[name] != version(name)
        ]
        if mismatched_libraries:
            requirements = " ".join(
                f"{name}=={saved_versions[name]}" for name in mismatched_libraries
            )
            remedy = f" It was saved with other library versions: try `pip install {requirements}`."
        model = _deserialize_model(content, metadata, set(trusted))
    except InputError, NotInstalledError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except _UntrustedTypesError as error:
        raise InputError(
            f"{path} contains types that are not trusted: {format_value_list(error.args)}. "
            f"If you trust them, list them in load_model's `trusted`.{remedy}"
        ) from None
    except Exception as error:  # A corrupt file can raise anything, in zipfile, json or skops.
        description = "can't be loaded" if remedy else "is damaged, or is not a saved model"
        raise InputError(f"{path} {description}.{remedy}") from error
    if "scikit-learn" in mismatched_libraries:
        warnings.warn(
            f"{path} was saved with scikit-learn {saved_versions['scikit-learn']}, but "
            f"{version('scikit-learn')} is installed. Check its predictions, or install the "
            "version that saved it.",
            stacklevel=2,
        )
    return model


def load_table_model(path: str | Path) -> Pipeline:
    """Load a pipeline whose first step is a `TableEncoder`, as `stackcade compare` saves."""
    model = load_model(path)
    if not isinstance(model, Pipeline) or not isinstance(model[0], stackcade.TableEncoder):
        raise InputError(
            f"{path} is not a model from `stackcade compare`: it has no TableEncoder step, so it "
            "can't read a table. Load it in Python with stackcade.load_model."
        )
    return model


class _UntrustedTypesError(Exception):
    """A file uses untrusted types. `args` holds their import paths."""


def _deserialize_model(content: bytes, metadata: dict[str, Any], trusted: set[str]) -> Any:
    """Migrate the archive `content` as `metadata` requires, check its types, and load it."""
    if metadata["format_version"] == 1:
        content = _migrate_archive(content, v1.migrate_schema_node)
        trusted = trusted | {v1.MIGRATION_FUNCTION_PATH}
    if sklearn_trees.should_migrate_trees(metadata["versions"]["scikit-learn"]):
        content = _migrate_archive(content, sklearn_trees.migrate_schema_node)
        trusted = trusted | sklearn_trees.MIGRATION_FUNCTION_PATHS
    type_paths = skops.io.get_untrusted_types(data=content)
    if untrusted_paths := _select_untrusted(type_paths, trusted):
        raise _UntrustedTypesError(*untrusted_paths)
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        return skops.io.loads(content, trusted=type_paths)


def _migrate_archive(content: bytes, transform_node: Callable[[SchemaNode], SchemaNode]) -> bytes:
    _copy_archive(content, migrated := io.BytesIO(), transform_node, ZIP_STORED)
    return migrated.getvalue()


def _select_untrusted(type_paths: list[str], trusted: set[str]) -> list[str]:
    return [path for path in type_paths if path not in trusted and not _is_trusted(path)]


def _is_trusted(path: str) -> bool:
    """Return whether the class or function with the import path `path` is trusted by default."""
    module, _, name = path.rpartition(".")
    if module == "stackcade":
        attribute = getattr(stackcade, name, None)
        return isinstance(attribute, type) and issubclass(attribute, StoredEstimator)
    if module in TRUSTED_MODULES:  # Trust only names that it defines, not those that it imports.
        defining_module = getattr(pkgutil.resolve_name(f"{module}:{name}"), "__module__", "")
        return _MODULE_ALIASES.get(defining_module, defining_module) == module
    return path in TRUSTED_TYPE_PATHS


def _set_public_module_name(node: SchemaNode) -> SchemaNode:
    """Replace the internal import path in `node` by its stable public path, if it has one."""
    module, name = node["__module__"], node["__class__"]
    if (module, name) == (DistributionPlaceholder.__module__, DistributionPlaceholder.__name__):
        return node | _RESTORE_DISTRIBUTION
    is_internal = module.startswith("stackcade.")
    if is_internal and is_public_estimator(pkgutil.resolve_name(f"{module}:{name}")):
        return node | {"__module__": "stackcade"}
    return node


def _copy_archive(
    content: bytes,
    file: BinaryIO,
    transform_node: Callable[[SchemaNode], SchemaNode],
    compression: int,
) -> None:
    """Copy the skops archive `content` to `file`, applying `transform_node` to each node."""

    def visit_object(json_object: SchemaNode) -> SchemaNode:
        if not isinstance(json_object.get("__loader__"), str):
            return json_object
        module = json_object["__module__"]
        return transform_node(json_object | {"__module__": _MODULE_ALIASES.get(module, module)})

    with (
        ZipFile(io.BytesIO(content)) as source,
        ZipFile(file, "w", compression, compresslevel=1) as destination,
    ):
        for name in source.namelist():
            member = source.read(name)
            if name == "schema.json":
                member = json.dumps(json.loads(member, object_hook=visit_object)).encode()
            destination.writestr(name, member)
