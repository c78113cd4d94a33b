PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench

demo: .venv/.core
	$(BIN)/python examples/first_look.py

test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 LOOKALIKE_THREADS=2 $(BIN)/pytest -q -n 2 --dist loadfile

bench: .venv/.bench
	$(BIN)/python -m benchmarks.search

.venv/.core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/.test: .venv/.core
	$(BIN)/pip install -q torch==2.13.0 -e ".[all,test]"
	touch $@

.venv/.bench: .venv/.test
	$(BIN)/pip install -q -e ".[bench]"
	touch $@
