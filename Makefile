PYTHON ?= python3
BIN := .venv/bin
HISTORIES ?= 100000

.PHONY: demo test test-lowest lint screenshots bench soak

demo: .venv/.app
	@$(BIN)/runroll demo

test: lint
	$(BIN)/pytest -q -n auto

test-lowest: .venv/lowest/.dev
	.venv/lowest/bin/pytest -q -n auto

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

screenshots: .venv/.dev
	$(BIN)/python -m tests.screenshots

bench: .venv/.dev
	$(BIN)/python -m tests.bench $(ROWS)

soak: .venv/.dev
	$(BIN)/python -m tests.simulation --histories $(HISTORIES)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.app: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	@touch $@ .venv/.app

.venv/lowest/.dev: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv --clear .venv/lowest
	$(PYTHON) tests/lowest_versions.py > .venv/lowest/constraints.txt
	.venv/lowest/bin/python -m pip install -q -c .venv/lowest/constraints.txt -e '.[dev]'
	@touch $@
