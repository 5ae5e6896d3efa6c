PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench clean

demo: .venv/.ready
	$(BIN)/qladder demo

test: .venv/.dev-ready
	$(BIN)/pytest

lint: .venv/.dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers need Python 3.12 or later, and get an environment of their own.
bench: .venv-bench/.ready
	.venv-bench/bin/python benchmarks/planning.py
	.venv-bench/bin/python benchmarks/planning_extras.py
	.venv-bench/bin/python benchmarks/learning.py

clean:
	rm -rf .venv .venv-bench qladder-demo
	find src -name __pycache__ -prune -exec rm -r {} +

.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.dev-ready: .venv/.ready
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

.venv-bench/.ready: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --requirement benchmarks/requirements.txt --editable .
	touch $@
