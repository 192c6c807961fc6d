"""Architecture rules, checked on the syntax trees, and the contents of the small distribution."""

import ast
import re
import sys
import tomllib
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

from stackcade.study.provenance import TRIAL_SOURCE_PATHS

PROJECT = Path(__file__).parents[1]
PACKAGE = PROJECT / "src/stackcade"

# A top-level subpackage or module may import only from the layers before its own.
LAYERS = [
    {"exceptions", "optional_dependencies", "utils"},
    {"public_names"},
    {"__init__", "stored"},
    {"calibration", "jit", "persistence"},
    {"parallel"},
    {"inputs"},
    {"elm", "svm", "tables"},
    {"compile", "data", "onnx"},
    {"study"},
    {"comparison", "report"},
    {"cli"},
]
# The only module that may import each library's private API.
MODULE_BY_PRIVATE_API = {
    r"numba\.(core|np|cpython)\b": "jit/intrinsics.py",
    r"sklearn(?!\.tree)(\.\w+)*\._": "utils/sklearn_compat.py",
    r"sklearn\.tree\._": "persistence/migrations/sklearn_trees.py",
}
DYNAMIC_IMPORT_FUNCTIONS = {"__import__", "import_module", "resolve_name"}
DEVICE_AND_CLUSTER_IMPORTS = re.compile(
    r"(stackcade\.(jit\.(simd|argmax|exponential)|svm\.(backends|distributed)|inputs|parallel\.scheduler)"
    r"|dask|distributed)\b"
)
KERNEL_NAMES = {"rbf", "linear", "poly", "precomputed"}


def iter_imported_names(tree):
    """Yield the qualified name of everything that `tree` imports, including inside functions."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "these checks require absolute imports"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def find_module_path(name):
    """Return the path, relative to the package, of the module that provides the import `name`."""
    parts = name.split(".")[1:]
    candidates = (
        path
        for prefix in (parts, parts[:-1])
        for path in ("/".join([*prefix, "__init__.py"]), "/".join(prefix) + ".py")
    )
    return next(path for path in candidates if path in TREES)


TREES = {
    path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_bytes())
    for path in PACKAGE.rglob("*.py")
}
IMPORTS = {path: set(iter_imported_names(tree)) for path, tree in TREES.items()}
IMPORT_GRAPH = {
    path: {find_module_path(name) for name in names if name.split(".")[0] == "stackcade"}
    for path, names in IMPORTS.items()
}
# The package root imports these only for type checkers. At run time, `public_names` loads them.
IMPORT_GRAPH["__init__.py"] -= {"elm/__init__.py", "svm/__init__.py"}
FULL_DISTRIBUTION, SMALL_DISTRIBUTION = (
    tomllib.loads((PROJECT / directory / "pyproject.toml").read_text("utf-8"))
    for directory in (".", "packaging/stackcade-estimators")
)
SMALL_WHEEL_FILES = SMALL_DISTRIBUTION["tool"]["hatch"]["build"]["targets"]["wheel"][
    "force-include"
]


def find_layer_violations(graph):
    """Return the (importer, imported) pairs of top-level names that violate `LAYERS`."""
    layer_index = {name: index for index, names in enumerate(LAYERS) for name in names}
    edges = {
        tuple(path.split("/")[0].removesuffix(".py") for path in (source, target))
        for source, targets in graph.items()
        for target in targets
    }
    return {
        (source, target)
        for source, target in edges
        if source != target and layer_index[source] <= layer_index[target]
    }


def find_cycle(graph):
    """Return the modules of one import cycle, or an empty list if there is none."""
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def find_dependencies(path):
    """Return `path` and every module of the package that it imports, directly or indirectly."""
    visited, pending = set(), {path}
    while pending:
        visited |= pending
        pending = set().union(*(IMPORT_GRAPH[module] for module in pending)) - visited
    return visited


def collect_identifiers(tree):
    """Return the variable and attribute names that occur in `tree`."""
    return {
        node.id if isinstance(node, ast.Name) else node.attr
        for node in ast.walk(tree)
        if isinstance(node, ast.Name | ast.Attribute)
    }


def has_kernel_name_comparison(tree):
    """Return whether a comparison or a `case` pattern in `tree` contains a kernel's name."""
    for comparison in ast.walk(tree):
        if isinstance(comparison, ast.Compare | ast.MatchValue):
            constants = {
                node.value for node in ast.walk(comparison) if isinstance(node, ast.Constant)
            }
            if constants & KERNEL_NAMES or "PRECOMPUTED" in collect_identifiers(comparison):
                return True
    return False


def is_within(path, roots):
    return any(Path(path).is_relative_to(root) for root in roots)


def is_in_small_wheel(path):
    return is_within(f"stackcade/{path}", SMALL_WHEEL_FILES.values())


def get_requirements(distribution):
    project = distribution["project"]
    return set(project["dependencies"]).union(*project["optional-dependencies"].values())


def test_packages_import_only_from_lower_layers():
    assert sum(map(len, IMPORT_GRAPH.values())) > 300
    assert not find_layer_violations(IMPORT_GRAPH)


@pytest.mark.parametrize("target", ["study/results.py", "elm/base.py"])
def test_layer_check_detects_an_import_from_a_higher_or_equal_layer(target):
    assert find_layer_violations({"svm/base.py": {target}})


def test_modules_have_no_import_cycle():
    assert not find_cycle(IMPORT_GRAPH)


def test_cycle_check_detects_an_import_inside_a_function():
    tree = ast.parse("def load():\n    from stackcade.jit import cache")
    graph = {
        "jit/cache.py": IMPORT_GRAPH["jit/cache.py"],
        "jit/intrinsics.py": set(map(find_module_path, iter_imported_names(tree))),
    }
    assert set(find_cycle(graph)) == {"jit/cache.py", "jit/intrinsics.py"}


def test_only_public_names_imports_by_string_apart_from_configured_and_saved_paths():
    importers = {
        path for path, tree in TREES.items() if collect_identifiers(tree) & DYNAMIC_IMPORT_FUNCTIONS
    }
    assert importers == {
        "public_names.py",
        "study/evaluation/estimator_factory.py",  # Estimator paths in config.
        "study/saved_model.py",  # Class paths in a saved model.
    }


def test_solver_is_independent_of_simd_backends_and_dask():
    def find_forbidden_imports(directory):
        return {
            (path, name)
            for path in TREES
            if is_within(path, [directory])
            for name in IMPORTS[path]
            if DEVICE_AND_CLUSTER_IMPORTS.match(name)
        }

    assert "svm/solver/solver.py" in TREES
    assert not find_forbidden_imports("svm/solver")
    assert find_forbidden_imports("svm/backends")
    assert find_forbidden_imports("svm/distributed")


def test_kernel_names_are_compared_in_one_module():
    # ELM activations are not kernels, although one may share a kernel's name.
    paths = {path for path in TREES if not is_within(path, ["elm", "onnx/elm.py"])}
    assert {path for path in paths if has_kernel_name_comparison(TREES[path])} == {"svm/kernels.py"}


@pytest.mark.parametrize(
    "source",
    [
        'kernel == "rbf"',
        'kernel in ("linear", "poly")',
        "kernel != kernels.PRECOMPUTED",
        'match kernel:\n    case "precomputed": pass',
    ],
)
def test_kernel_name_check_detects_each_form_of_comparison(source):
    assert has_kernel_name_comparison(ast.parse(source))


@pytest.mark.parametrize(("pattern", "expected_path"), MODULE_BY_PRIVATE_API.items())
def test_private_api_of_a_library_is_imported_in_one_module(pattern, expected_path):
    importers = {
        path for path, names in IMPORTS.items() for name in names if re.match(pattern, name)
    }
    assert importers == {expected_path}


def test_trial_digest_covers_the_modules_that_the_evaluator_imports():
    dependencies = find_dependencies("study/evaluation/evaluator.py")
    # These affect no score. The output of `planning` is itself a parameter of each job.
    assert {path for path in dependencies if not is_within(path, TRIAL_SOURCE_PATHS)} == {
        "__init__.py",
        "optional_dependencies.py",
        "public_names.py",
        "study/execution/planning.py",
        "study/provenance.py",
    }


def test_small_wheel_lists_only_existing_files():
    directory = PROJECT / "packaging/stackcade-estimators"
    assert not [source for source in SMALL_WHEEL_FILES if not (directory / source).exists()]


def test_small_wheel_contains_every_module_that_it_imports():
    assert not [
        (source, target)
        for source in filter(is_in_small_wheel, IMPORT_GRAPH)
        for target in IMPORT_GRAPH[source]
        if not is_in_small_wheel(target)
    ]


def test_small_wheel_declares_every_library_that_it_imports():
    declared = {re.match(r"[\w-]+", line)[0] for line in get_requirements(SMALL_DISTRIBUTION)}
    imported = {
        name.split(".")[0] for path in filter(is_in_small_wheel, IMPORTS) for name in IMPORTS[path]
    }
    assert imported - sys.stdlib_module_names - declared == {"sklearn", "stackcade"}


def test_both_distributions_have_the_same_version_bounds():
    assert get_requirements(SMALL_DISTRIBUTION) <= get_requirements(FULL_DISTRIBUTION)
    small, full = SMALL_DISTRIBUTION["project"], FULL_DISTRIBUTION["project"]
    assert small["requires-python"] == full["requires-python"]
