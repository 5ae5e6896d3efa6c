PYTHON ?= python3
BIN := .venv/bin
PYTEST := -m pytest --numprocesses 2 --dist loadfile
# What to run in `make oldest` and `make newest`. By default, every test.
TESTS ?=

.PHONY: demo test lint site oldest newest bench clean

demo: .venv/.ready
	$(BIN)/qladder demo

test: .venv/.dev-ready
	$(BIN)/python $(PYTEST)

lint: .venv/.dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

site: .venv/.dev-ready
	$(BIN)/mkdocs build

# The package as users install it, with its libraries at their lower bounds or at their newest.
oldest newest:
	$(PYTHON) -m venv --clear .venv-$@
	sed -n 's/^    "\([a-z-]*\)>=\(.*\)",$$/\1==\2/p' pyproject.toml > .venv-$@/oldest.txt
	touch .venv-$@/newest.txt
	.venv-$@/bin/pip install --quiet --no-compile --constraint .venv-$@/$@.txt '.[test]'
	cd .venv-$@ && bin/qladder demo
	.venv-$@/bin/python $(PYTEST) $(TESTS)

# The peers get environments of their own. Those for planning need Python 3.12 or later.
bench: .venv-bench/.ready .venv-dqn/.ready
	for part in everything planning planning_extras learning studies dqn; do \
		.venv-bench/bin/python benchmarks/$$part.py || exit; \
	done

clean:
	rm -rf .venv .venv-* qladder-demo site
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
	.venv-bench/bin/pip install --quiet --requirement benchmarks/requirements.txt \
		--editable '.[atari,box2d,dask,mujoco]'
	touch $@

.venv-dqn/.ready: benchmarks/requirements-dqn.txt
	$(PYTHON) -m venv .venv-dqn
	.venv-dqn/bin/pip install --quiet --requirement benchmarks/requirements-dqn.txt
	touch $@
