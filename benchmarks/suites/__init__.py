"""The registry of suites. To add one, write a module with `build_suite()` and list it here."""

from importlib import import_module

from benchmarks.harness.suite import Suite

# In the order in which they run. `search` is last, because it imports its peers into the main
# process, where their idle threads would slow down later measurements.
SUITE_MODULES = (
    "hyperparameters",
    "performance",
    "distributed_svm",
    "out_of_core",
    "libsvm_cli",
    "probabilities",
    "kernels",
    "outputs",
    "streams",
    "search_quality",
    "search",
)


def load_suites() -> list[Suite]:
    return [import_module(f"{__name__}.{module}").build_suite() for module in SUITE_MODULES]
