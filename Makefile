PYTHON ?= python3
NEWEST_PYTHON ?= python3.15
VENV ?= .venv
CORES ?= all
DIST ?= dist

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.txt --editable
LOWEST := $(VENV)-lowest

# Quick tests that reach every compiled function, for the targets that repeat them in other conditions.
COMPILED_CODE_TESTS := tests/svm/backends/cpu tests/svm/cascade tests/svm/test_svc.py \
	tests/parallel/test_thread_team.py \
	tests/elm/linalg/test_matmul.py tests/elm/test_defaults.py tests/elm/test_stream.py
# Together with those, tests that reach each dependency.
LIBRARY_TESTS := tests/svm/test_dask_collections.py tests/parallel/test_blas_limits.py tests/jit/test_cache.py \
	tests/svm/interop/test_scikit_learn.py \
	tests/tables/test_readers.py tests/tables/test_encoder.py \
	tests/study/test_saved_model.py tests/cli/test_output_directory.py \
	tests/test_workflow.py::test_run_writes_every_trial_and_the_report
# Each file stays in one process, so that the fixtures which its tests share are built once.
# Idle OpenMP and OpenBLAS threads sleep, since spinning would take a core from another process.
PARALLEL_PYTEST := OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=4 \
	$(BIN)/pytest --numprocesses auto --dist loadfile

# Snakemake needs `immutables`, which has no wheel for Python 3.14 or newer, so pip compiles it.
define CHECK_COMPILER
import importlib.util, os, shlex, shutil, sys, sysconfig
if not importlib.util.find_spec("immutables"):
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))[0]
    header = os.path.join(sysconfig.get_path("include"), "Python.h")
    if not shutil.which(compiler) or not os.path.exists(header):
        sys.exit(
            f"Error: {header if shutil.which(compiler) else compiler} was not found. Snakemake's dependency "
            "`immutables` needs a C compiler and Python's headers. Install them (Debian: apt install gcc "
            "python3-dev; macOS: xcode-select --install), set CC to another compiler, or use conda, "
            "which needs neither: conda env create -f environment.yml"
        )
endef
export CHECK_COMPILER

.PHONY: quick test test-end-to-end test-other-machine test-lowest test-bounds lint bench install slurm wheels pins

# Both studies at small scale, into reports/quick/.
quick: install
	$(BIN)/stackcade reproduce --quick $(addprefix --cores=,$(filter-out all,$(CORES))) $(ARGS)

test: install
	$(PARALLEL_PYTEST) -m "not end_to_end" $(ARGS)

test-end-to-end: install
	$(PARALLEL_PYTEST) -m end_to_end $(ARGS)

# With the SIMD width that this processor does not use, and with five threads.
test-other-machine: $(VENV)/installed-test
	STACKCADE_TEST_OTHER_MACHINE=1 $(BIN)/pytest $(COMPILED_CODE_TESTS) $(ARGS)

# Both wheels in turn, in an environment of their own: the newest Python, with every dependency at
# its lower bound. Every test module must import there, and a selection of tests runs.
test-lowest:
	$(NEWEST_PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) .ci/lowest.py > $(LOWEST)/lowest.txt
	$(MAKE) wheels VENV=$(LOWEST) DIST=$(LOWEST)
	.ci/small-install.sh $(LOWEST) $(LOWEST)/stackcade_estimators-*.whl $(LOWEST)/lowest.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/lowest.txt $(LOWEST)/stackcade-*.whl \
		hypothesis openpyxl pytest skl2onnx
	PYTHONPATH= $(LOWEST)/bin/pytest --collect-only -qqq
	PYTHONPATH= $(LOWEST)/bin/pytest $(COMPILED_CODE_TESTS) $(LIBRARY_TESTS) $(ARGS)

# With Numba checking each index into an array. It can't check the SIMD loads and stores.
test-bounds: install
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest $(COMPILED_CODE_TESTS) $(ARGS)

lint: $(VENV)/installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

bench: $(VENV)/installed-peers
	$(BIN)/python -m benchmarks $(ARGS)

install: $(VENV)/compiled

slurm: $(VENV)/installed-slurm

# dist/stackcade-*.whl, and dist/stackcade_estimators-*.whl with the estimators alone.
wheels: | $(BIN)/pip
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir $(DIST) . packaging/stackcade-estimators

# Needs uv. Run it after changing the dependencies in pyproject.toml.
pins:
	uv pip compile pyproject.toml --all-extras --universal --upgrade --python-version 3.14 \
		--no-annotate --custom-compile-command "make pins" --quiet --output-file requirements.txt

# Without this, each test process and cluster worker would compile the same code.
$(VENV)/compiled: $(VENV)/installed-test
	@echo "Compiling the estimators. This takes about a minute, once."
	$(BIN)/python -m stackcade.compile
	@touch $@

# Installs the package with one extra, at the pinned versions.
$(VENV)/installed-%: pyproject.toml requirements.txt | $(BIN)/pip
	@$(BIN)/python -c "$$CHECK_COMPILER"
	@echo "Installing stackcade[$*] into $(VENV). This takes a few minutes, once."
	$(INSTALL) ".[$*]"
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("Python 3.14 or newer is needed: try make PYTHON=python3.14")'
	$(PYTHON) -m venv $(VENV)
