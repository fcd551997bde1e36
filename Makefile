PYTHON ?= python3
# For the peers that have no build for Python 3.15.
OLDER_PYTHON ?= python3.14
BIN := .venv/bin

.PHONY: demo test test-install lint bench

demo: .venv/ready
	$(BIN)/bellmark solve examples/machine.csv --discount 0.95

test: .venv/ready
	$(BIN)/pytest

test-install: .venv/ready
	$(BIN)/pytest tests/installation/check_installation.py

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
	.venv-bench/bin/python benchmarks/planning.py
	.venv-bench/bin/python benchmarks/undiscounted.py
	.venv-bench/bin/python benchmarks/sources.py
	.venv-bench/bin/python benchmarks/interfaces.py
	.venv-bench/bin/python benchmarks/offline.py
	.venv-bench/bin/python benchmarks/learning.py
	.venv-bench/bin/python benchmarks/ppo.py
	.venv-bench/bin/python benchmarks/defaults.py
	.venv-bench/bin/python benchmarks/sweeps.py
	.venv-bench/bin/python benchmarks/ranks.py
	.venv-bench/bin/python benchmarks/bandits.py
	.venv-bench/bin/python benchmarks/games.py
	.venv-bench/bin/python benchmarks/reports.py

.venv-bench/ready: pyproject.toml $(wildcard benchmarks/requirements*.txt)
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --editable ".[dask]" --requirement benchmarks/requirements.txt
	PYENV_VERSION=3.14 $(OLDER_PYTHON) -m venv .venv-bench/older
	.venv-bench/older/bin/python -m pip install --quiet --requirement benchmarks/requirements-3.14.txt
	touch $@
