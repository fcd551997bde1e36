PYTHON ?= python3
# For the peers that have no build for Python 3.15.
OLDER_PYTHON ?= python3.14
BIN := .venv/bin
# A file's tests stay in one process, so that its kernels are compiled once.
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
BENCHMARKS ?= planning undiscounted sources interfaces wide offline learning ppo defaults sweeps \
	ranks bandits games reports figures wide_learning

.PHONY: demo test test-long test-install test-bounds lint bench

demo: .venv/ready
	$(BIN)/bellmark solve examples/machine.csv --discount 0.95

test: .venv/ready
	$(PYTEST) -m "not long"

test-long: .venv/ready
	$(PYTEST) -m long

test-install: .venv/ready
	$(BIN)/pytest tests/installation/check_installation.py

# Compiled code checks no indices, so the kernels' tests run once more with checks on.
test-bounds: .venv/ready
	NUMBA_BOUNDSCHECK=1 $(PYTEST) tests/model tests/planning tests/learning tests/bandits \
		tests/offline tests/formats/test_drn.py tests/formats/test_fuzzing.py \
		tests/worlds/test_grids.py tests/worlds/test_pacman.py tests/mpi/test_split_solve.py

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

bench: export BELLMARK_REFERENCE ?= $(abspath $(wildcard ../shared/reference))
bench: .venv-bench/ready
	set -e; for name in $(BENCHMARKS); do .venv-bench/bin/python benchmarks/$$name.py; done

.venv-bench/ready: pyproject.toml $(wildcard benchmarks/requirements*.txt)
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --editable ".[dask]" --requirement benchmarks/requirements.txt
	PYENV_VERSION=3.14 $(OLDER_PYTHON) -m venv .venv-bench/older
	.venv-bench/older/bin/python -m pip install --quiet --requirement benchmarks/requirements-3.14.txt
	touch $@
